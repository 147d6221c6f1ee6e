//! Lets one export at a time compare its commit with the manifest's and put its files in place.

use crate::error::{Error, Result};
use crate::store::Store;

const LOCK: &str = ".lock";

/// Does the work while no other export holds this target.
pub(super) async fn holding<T>(target: &Store, work: impl Future<Output = Result<T>>) -> Result<T> {
    let Some(root) = target.local_root().map(ToOwned::to_owned) else { return target.leasing(work).await };
    // The system drops this lock if the process dies.
    let lock = move || std::fs::File::create(root.join(LOCK)).and_then(|file| file.lock().map(|()| file));
    let locked = tokio::task::spawn_blocking(lock).await?;
    let _held = locked.map_err(|error| Error::Io(format!("cannot lock {target}: {error}")))?;
    work.await
}
