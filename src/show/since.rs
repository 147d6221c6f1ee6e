//! What has happened to all entities since some time.

use chrono::TimeDelta;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::common::ScalarValue;
use datafusion::prelude::{col, lit};
use futures::TryStreamExt;

use crate::error::Result;
use crate::lake::Lake;
use crate::query::Snapshot;

/// The changes of one source or of all, oldest first. `since` is a time, or a number of days ago such as `7d`.
pub async fn changes_since(lake: &Lake, snapshot: &Snapshot, only: Option<&str>, since: &str) -> Result<RecordBatch> {
    only.map(|name| lake.config().source(name)).transpose()?;
    let days = since.strip_suffix('d').and_then(|days| days.parse::<u16>().ok());
    let (start, mut wanted) = (days.map(|days| lake.now() - TimeDelta::days(days.into())), lit(false));
    // A day starts at another moment in each source's zone.
    for source in lake.config().sources.values().filter(|s| s.entities && only.is_none_or(|name| name == s.name)) {
        let start = start.map_or_else(|| source.parse_time(since), Ok)?;
        let start = ScalarValue::TimestampMicrosecond(Some(start.timestamp_micros()), Some("UTC".into()));
        wanted = wanted.or(col("source_system").eq(lit(&source.name)).and(col("changed_at").gt_eq(lit(start))));
    }
    let frame = snapshot.sql(include_str!("since.sql")).await?.filter(wanted)?.drop_columns(&["source_system"])?;
    let rows = frame.sort_by(["changed_at", "canonical_key", "field"].map(col).into())?.execute_stream().await?;
    Ok(concat_batches(&rows.schema(), &rows.try_collect::<Vec<_>>().await?)?)
}
