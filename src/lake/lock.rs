//! Keeps `gc` and `purge` from removing files that a writer has stored and not yet committed.
//!
//! In a folder, writers share a lock on `log/` and a remover takes it alone. The system drops a dead process's lock.
//! Commits do not depend on it. An object store has no locks, and there [`super::Action::Fence`] stands in.

use std::fs::File;

use super::Lake;
use crate::error::Result;

impl Lake {
    /// While the result lives, no stored file is removed.
    pub(crate) async fn keep_files(&self) -> Result<Option<File>> {
        self.lock(File::lock_shared).await
    }

    /// Waits until no write is in flight, and lets none start while the result lives. None if there are no locks.
    pub(crate) async fn exclude_writers(&self) -> Result<Option<File>> {
        self.lock(File::lock).await
    }

    async fn lock(&self, take: fn(&File) -> std::io::Result<()>) -> Result<Option<File>> {
        let Some(path) = self.store().local_root().map(|root| root.join("log")) else { return Ok(None) };
        Ok(tokio::task::spawn_blocking(move || File::open(path).ok().filter(|folder| take(folder).is_ok())).await?)
    }
}
