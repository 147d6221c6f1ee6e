//! A hook around each step of a store, through which tests watch it and make it fail.

use std::sync::Arc;
use std::{fmt, io};

/// A kind of step. An object store has no syncs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// Reading a file, or opening it to be read.
    Get,
    /// Listing a folder.
    List,
    /// Starting a staged file, or adding bytes to it.
    Write,
    /// Syncing a file's bytes.
    Sync,
    /// Giving a file its name: the moment when others can see it.
    Name,
    /// Syncing a folder's entries.
    SyncFolder,
    /// Removing a file.
    Delete,
}

/// Whether a step has taken effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Not yet: an error here prevents it.
    Before,
    /// It has: an error here is a lost reply.
    After,
}

/// What the hook is told.
#[derive(Debug, Clone, Copy)]
pub struct Step<'a> {
    /// What is being done.
    pub operation: Operation,
    /// To which file or folder, relative to the root.
    pub path: &'a str,
    /// Whether it has been done.
    pub phase: Phase,
}

type Hook = dyn Fn(Step<'_>) -> io::Result<()> + Send + Sync;

/// A hook that is called before and after each step. By default there is none.
#[derive(Clone, Default)]
pub struct Faults(Option<Arc<Hook>>);

impl Faults {
    /// An error from `hook` becomes the step's error.
    pub fn new(hook: impl Fn(Step<'_>) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(hook)))
    }

    pub(super) fn at(&self, operation: Operation, path: &str, phase: Phase) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |hook| hook(Step { operation, path, phase }))
    }

    pub(super) fn around<T>(
        &self,
        operation: Operation,
        path: &str,
        work: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        self.at(operation, path, Phase::Before)?;
        let value = work()?;
        self.at(operation, path, Phase::After)?;
        Ok(value)
    }
}

impl fmt::Debug for Faults {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Faults").field(&self.0.is_some()).finish()
    }
}
