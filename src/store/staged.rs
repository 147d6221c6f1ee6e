//! A file that is being written and has no name yet.

use std::io::{self, BufWriter, Write};
use std::thread::JoinHandle;

use tempfile::NamedTempFile;

use super::{Backend, Durability, Existing, Operation, STAGED_PREFIX, STAGING, Store, stays_inside};
use crate::Result;

const BUFFER_BYTES: usize = 128 << 10;
/// After this many bytes the disk is set to work, so that the last sync has little left to wait for.
const WRITEBACK_BYTES: u64 = 16 << 20;

/// A file that nobody sees until [`Staged::finish`]. Dropped before that, it is gone.
///
/// For an object store it waits in the system's temporary folder.
#[derive(Debug)]
pub struct Staged {
    store: Store,
    file: BufWriter<NamedTempFile>,
    needs_sync: bool,
    size: u64,
    writeback_from: u64,
    writeback: Option<JoinHandle<io::Result<()>>>,
    /// After a failed write or sync the content is unknown, even if a later one succeeds.
    broken: bool,
}

impl Staged {
    pub(super) fn new(store: Store, durability: Durability) -> Result<Self> {
        let start = || match &store.backend {
            Backend::Local(folder) => folder.temporary(),
            Backend::Remote(_) => NamedTempFile::with_prefix(STAGED_PREFIX),
        };
        let file = store.faults.around(Operation::Write, STAGING, start);
        let file = file.map_err(|error| store.failed(Operation::Write, STAGING, &error))?;
        Ok(Self {
            needs_sync: durability == Durability::Synced && store.local_root().is_some(),
            store,
            file: BufWriter::with_capacity(BUFFER_BYTES, file),
            size: 0,
            writeback_from: 0,
            writeback: None,
            broken: false,
        })
    }

    /// Does the slow part of [`Self::finish`] now, so that several files can be named in quick succession.
    pub fn seal(&mut self) -> Result<()> {
        self.settle(STAGING).map_err(|error| self.store.failed(Operation::Sync, STAGING, &error))
    }

    /// Names the file, replacing any of that name, and gives its size.
    pub fn finish(self, rel: &str) -> Result<u64> {
        let size = self.size;
        self.name(rel, Existing::Replace).map(|_| size)
    }

    pub(super) fn name(mut self, rel: &str, existing: Existing) -> Result<bool> {
        let store = self.store.clone();
        let named = (|| {
            stays_inside(rel)?;
            self.settle(rel)?;
            let file = self.file.into_inner()?;
            let named = store.faults.around(Operation::Name, rel, || match &store.backend {
                Backend::Local(folder) => folder.name(file, rel, existing),
                Backend::Remote(bucket) => bucket.upload(file.into_file(), store.path(rel)).map(|()| true),
            })?;
            if let (Backend::Local(folder), true) = (&store.backend, self.needs_sync) {
                folder.sync_folders(rel, &store.faults)?;
            }
            Ok(named)
        })();
        named.map_err(|error| store.failed(Operation::Name, rel, &error))
    }

    fn settle(&mut self, rel: &str) -> io::Result<()> {
        if std::mem::replace(&mut self.broken, true) {
            return Err(io::Error::other("an earlier write to it failed"));
        }
        self.file.flush()?;
        self.await_writeback()?;
        if self.needs_sync {
            self.store.faults.around(Operation::Sync, rel, || self.file.get_ref().as_file().sync_all())?;
        }
        self.broken = false;
        Ok(())
    }

    fn await_writeback(&mut self) -> io::Result<()> {
        let Some(thread) = self.writeback.take() else { return Ok(()) };
        thread.join().map_err(|_| io::Error::other("the thread that syncs it stopped"))?
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.store.faults.around(Operation::Write, STAGING, || self.file.write_all(bytes))?;
        self.size += bytes.len() as u64;
        let due = self.needs_sync && self.size - self.writeback_from >= WRITEBACK_BYTES;
        if due && self.writeback.as_ref().is_none_or(JoinHandle::is_finished) {
            self.await_writeback()?;
            let file = self.file.get_ref().as_file().try_clone()?;
            self.writeback = Some(std::thread::Builder::new().spawn(move || file.sync_data())?);
            self.writeback_from = self.size;
        }
        Ok(())
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map(|()| bytes.len()).map_err(|error| {
            self.broken = true;
            io::Error::other(self.store.failed(Operation::Write, STAGING, &error))
        })
    }

    /// Nothing can read the file before it is finished, so there is nothing to hurry.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
