//! Lets one export at a time compare its commit with the manifest's and put its files in place.

use std::time::Duration;

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::store::{Durability, Store};

const LOCK: &str = ".lock";
const LEASE: &str = ".lease";
const RENEWAL: Duration = Duration::from_secs(5);
/// A lease that nobody renewed for this long belongs to a process that died.
const EXPIRY: Duration = Duration::from_secs(30);

/// Does the work while no other export holds this target.
pub(super) async fn holding<T>(target: &Store, work: impl Future<Output = Result<T>>) -> Result<T> {
    let Some(root) = target.local_root().map(ToOwned::to_owned) else { return leasing(target, work).await };
    // The system drops this lock if the process dies.
    let lock = move || std::fs::File::create(root.join(LOCK)).and_then(|file| file.lock().map(|()| file));
    let locked = tokio::task::spawn_blocking(lock).await?;
    let _held = locked.map_err(|error| Error::Io(format!("cannot lock {target}: {error}")))?;
    work.await
}

/// An object store has no locks, so the holder keeps rewriting a file that it made with put-if-absent.
async fn leasing<T>(target: &Store, work: impl Future<Output = Result<T>>) -> Result<T> {
    let token = || Bytes::from(rand::random::<u128>().to_string());
    let mine = token();
    let mut seen = (None, tokio::time::Instant::now());
    while !target.create(LEASE, mine.clone()).await? {
        let theirs = target.get(LEASE).await?;
        if theirs.as_ref() == Some(&mine) {
            break;
        } else if theirs != seen.0 {
            seen = (theirs, tokio::time::Instant::now());
        } else if seen.1.elapsed() > EXPIRY {
            target.delete(LEASE).await?;
        }
        tokio::time::sleep(RENEWAL / 20).await;
    }
    let mut work = std::pin::pin!(work);
    let result = loop {
        match tokio::time::timeout(RENEWAL, &mut work).await {
            Ok(result) => break result,
            Err(_) => target.put(LEASE, token(), Durability::Synced).await?,
        }
    };
    target.delete(LEASE).await?;
    result
}
