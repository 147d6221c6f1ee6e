//! Raw records in, versioned entities out: an append-only Parquet lake with SQL views.
//!
//! A [`Lake`] stores what sources sent, unchanged, as batches. A [`Snapshot`] is one commit of it as SQL views, from
//! which DataFusion derives entities, their versions and the links between them.
//!
//! ```
//! use varve::{Intake, Lake, Original, Progress, QueryOptions};
//!
//! # #[tokio::main]
//! # async fn main() -> varve::Result<()> {
//! # let folder = tempfile::tempdir()?;
//! # let location = &folder.path().to_string_lossy();
//! Lake::init(location, &["procurement"]).await?;
//! let lake = Lake::open(location).await?;
//!
//! let leads = Original::bytes("leads_2026-03-01.jsonl", r#"{"id": "L-1", "title": "Grain terminal"}"#);
//! lake.ingest(vec![Intake::new("investment", vec![leads])], &Progress::default()).await?;
//!
//! let snapshot = lake.snapshot(QueryOptions::default()).await?;
//! let frame = snapshot.sql("select * from entities where canonical_key = 'investment:L-1'").await?;
//! assert_eq!(frame.count().await?, 1);
//! # Ok(())
//! # }
//! ```
//!
//! The library's interface is what this page lists. The hidden modules serve the `varve` command, its tests and its
//! benches, and may change in any release.

pub mod export;
pub mod refresh;

#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod link;
#[doc(hidden)]
pub mod output;
#[doc(hidden)]
pub mod read;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod upkeep;

#[cfg(feature = "cluster")]
mod cluster;
mod config;
mod declare;
mod documents;
mod error;
mod functions;
mod ingest;
mod json;
mod lake;
mod parquet;
mod pull;
mod query;
mod review;
mod serve;
mod show;
mod time;

/// The DataFusion whose frames and batches queries give.
pub use datafusion;
pub use error::{Error, Result};
pub use ingest::{Intake, Original, Outcome, Progress};
pub use lake::{Batch, Lake, LakeOptions, Mode, Status};
pub use query::{AsOf, QueryOptions, Snapshot};
#[doc(inline)]
pub use store::Store;

/// What a mutex guards. Nothing here leaves such a value half changed, so a panic elsewhere does not spoil it.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
