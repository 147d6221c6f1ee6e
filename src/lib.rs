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
//! The library's interface is what this page lists. The hidden modules serve the `varve` command, and may change in
//! any release.

mod error;
mod json;
mod time;

#[cfg(feature = "cluster")]
#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod declare;
#[doc(hidden)]
pub mod documents;
pub mod export;
#[doc(hidden)]
pub mod functions;
#[doc(hidden)]
pub mod ingest;
#[doc(hidden)]
pub mod lake;
#[doc(hidden)]
pub mod link;
#[doc(hidden)]
pub mod output;
#[doc(hidden)]
pub mod parquet;
#[doc(hidden)]
pub mod pull;
#[doc(hidden)]
pub mod query;
#[doc(hidden)]
pub mod read;
pub mod refresh;
#[doc(hidden)]
pub mod review;
#[doc(hidden)]
pub mod serve;
#[doc(hidden)]
pub mod show;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod upkeep;

/// The DataFusion whose frames and batches queries give.
pub use datafusion;
pub use error::{Error, Result};
#[doc(inline)]
pub use ingest::{Intake, Original, Outcome, Progress};
#[doc(inline)]
pub use lake::{Batch, Lake, LakeOptions, Mode, Status};
#[doc(inline)]
pub use query::{AsOf, QueryOptions, Snapshot};
#[doc(inline)]
pub use store::Store;

/// What a mutex guards. Nothing here leaves such a value half changed, so a panic elsewhere does not spoil it.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
