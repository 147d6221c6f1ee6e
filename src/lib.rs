//! Raw records in, versioned entities out: an append-only Parquet lake with SQL views.

mod error;
mod json;
mod time;

#[cfg(feature = "cluster")]
pub mod cluster;
pub mod config;
pub mod declare;
pub mod documents;
pub mod export;
pub mod functions;
pub mod ingest;
pub mod lake;
pub mod link;
pub mod output;
pub mod parquet;
pub mod pull;
pub mod query;
pub mod read;
pub mod refresh;
pub mod review;
pub mod serve;
pub mod show;
pub mod store;
pub mod upkeep;

pub use error::{Error, Result};
pub use ingest::{Intake, Original, Outcome, Progress};
pub use lake::{Batch, Lake, LakeOptions, Mode, Status};
pub use query::{AsOf, QueryOptions, Snapshot};

/// What a mutex guards. Nothing here leaves such a value half changed, so a panic elsewhere does not spoil it.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
