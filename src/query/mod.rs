//! Queries: a commit of the lake as a catalogue of SQL views.
//!
//! ```text
//! raw rows, payloads ─► mapping ─► (assembly) ─► versions ─► entities, snapshots, changes, the lake's own views
//!                       └────────── cached ──────────┘
//! ```
//!
//! Only the views that a query names are planned, and only the cached results that it scans are brought up to date.

mod batches;
mod cache;
mod catalog;
mod describe;
mod fingerprint;
mod internal;
mod lazy;
mod memory;
mod pairs;
mod planner;
mod scan;
mod script;
mod session;
#[cfg(feature = "cluster")]
pub(crate) mod shipped;
mod sort;
mod source;
mod sweep;
mod window;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::context::SQLOptions;
use datafusion::prelude::{DataFrame, SessionContext};

pub use catalog::View;
pub(crate) use fingerprint::is_volatile;
pub use memory::parse_size;
pub use script::split;
pub(crate) use source::Needs;
pub(crate) use sweep::{clear as clear_cache, damaged as damaged_in_cache};

use crate::error::{Error, Result};
use crate::lake::{Batch, Lake, State, Write};
use crate::time::Moment;
use planner::Planner;

/// The time up to which batches count. A day means its end, in each source's zone; a bare time is UTC.
pub type AsOf = Moment;

/// How a lake is queried.
#[derive(Debug, Clone, Copy, Default)]
pub struct QueryOptions {
    /// Shows the lake as if it had only the batches observed up to this time.
    pub as_of: Option<AsOf>,
    /// Derives everything from raw, and neither reads nor writes the lake's cache.
    pub no_cache: bool,
}

/// The views of one commit. Later commits do not change it.
#[derive(Clone)]
pub struct Snapshot(Arc<Planner>);

impl Lake {
    /// The views of the newest commit, by the SQL that the lake has now.
    pub async fn snapshot(&self, options: QueryOptions) -> Result<Snapshot> {
        self.snapshot_of(self.state().await?, options).await
    }

    pub(crate) async fn snapshot_of(&self, state: Arc<State>, options: QueryOptions) -> Result<Snapshot> {
        Ok(Snapshot(Planner::new(self.clone(), state, options).await?))
    }

    /// The rows of a query on the newest commit.
    pub async fn query(&self, sql: &str, options: QueryOptions) -> Result<Vec<RecordBatch>> {
        retrying(|| async { Ok(self.snapshot(options).await?.sql(sql).await?.collect().await?) }).await
    }

    /// Drops the cache, and derives every source's history from raw again.
    pub async fn rebuild(&self) -> Result<()> {
        sweep::clear(self.store()).await?;
        retrying(|| async { self.snapshot(QueryOptions::default()).await?.0.derive().await }).await
    }

    /// Removes the cached results that newer ones have replaced, unless a query may still be reading them.
    pub async fn sweep_cache(&self) -> Result<()> {
        sweep::sweep(self.store(), self.now()).await
    }
}

/// Runs `attempt` again when it met a damaged cache file, which the next attempt does not use. One that
/// ran out of memory gets a second try, whose snapshot plans to need less.
pub async fn retrying<T, F: Future<Output = Result<T>>>(mut attempt: impl FnMut() -> F) -> Result<T> {
    const ATTEMPTS: usize = 32;
    let mut was_short = false;
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(Error::StaleCache(_)) => {}
            Err(error) if error.is_out_of_memory() && !was_short => was_short = true,
            outcome => return outcome,
        }
    }
    attempt().await
}

impl Snapshot {
    /// Plans a query. Statements that would write or change anything are refused.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        self.context().sql_with_options(sql, read_only).await.map_err(|error| self.explained(error.into()))
    }

    /// A DataFusion session of its own, whose default schema holds the views.
    pub fn context(&self) -> SessionContext {
        SessionContext::new_with_state(self.0.scope().session())
    }

    /// The views that users can query, by name.
    pub fn views(&self) -> Vec<View> {
        self.0.catalog.views(self.0.lake.config())
    }

    /// The number of the commit.
    pub fn commit(&self) -> u64 {
        self.0.state.commit
    }

    /// Differs whenever the settings, the SQL or the release differ.
    pub fn fingerprint(&self) -> String {
        format!("{:016x}", self.0.fingerprint_of_all_logic())
    }

    /// Differs whenever a view's rows may: with the lake, its commit and the [`Self::fingerprint`], and every time if
    /// a view reads the clock.
    pub(crate) fn version(&self) -> String {
        let clock = if self.0.catalog.all().any(|file| is_volatile(&file.text)) { self.0.nonce } else { 0 };
        let [salt, commit, clock] = [self.0.state.salt, self.commit(), clock].map(|number| number.to_string());
        crate::functions::content_id(&[&salt, &commit, &self.fingerprint(), &clock])
    }

    /// What a source's mapping makes of JSON records that are not stored. `_record` is each one's index, and
    /// `_reject` says why a row would be rejected.
    pub async fn map_json(&self, source: &str, records: &[&str]) -> Result<Vec<RecordBatch>> {
        source::map_json(&self.0, self.0.lake.config().source(source)?, records).await
    }

    /// The rows of one of the steps under `sql/core/source/`, over some batches of a source.
    pub(crate) async fn step(&self, source: &str, step: &str, batches: Vec<Arc<Batch>>) -> Result<DataFrame> {
        let scope = self.0.source_scope(source)?.over(batches);
        Ok(DataFrame::new(scope.session(), scope.plan_of(step).await?))
    }

    /// The pointer and the hash of each payload that these writes hold.
    pub(crate) fn payload_hashes(&self, writes: &[&Write]) -> Result<DataFrame> {
        Ok(DataFrame::new(self.0.scope().session(), source::hashes(&self.0, writes)?))
    }

    /// The columns that a source's mapping cannot do without.
    pub(crate) fn needs(&self, source: &str) -> Result<Needs> {
        Needs::of(&self.0, self.0.lake.config().source(source)?)
    }

    /// Differs whenever a source's settings or SQL differ.
    pub(crate) fn fingerprint_of_source(&self, source: &str) -> Result<u64> {
        self.0.fingerprint_of_states(self.0.lake.config().source(source)?)
    }
}
