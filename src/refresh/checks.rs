//! The `[checks]` table: queries that must give no rows.

use std::collections::BTreeMap;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::functions::content_id;
use crate::lake::Lake;
use crate::query::Snapshot;

const ROWS_SHOWN: usize = 5;

/// A check that gave rows, or could not run.
#[derive(Debug, Serialize)]
pub struct FailedCheck {
    pub name: String,
    /// Why it could not run.
    pub error: Option<String>,
    /// Its first rows.
    #[serde(serialize_with = "as_objects")]
    pub rows: Vec<RecordBatch>,
}

fn as_objects<S: serde::Serializer>(rows: &[RecordBatch], out: S) -> Result<S::Ok, S::Error> {
    crate::output::rows::<serde_json::Value>(rows).map_err(serde::ser::Error::custom)?.serialize(out)
}

/// Runs each check that is not among those that `passed` on these same rows, and updates that list.
pub(super) async fn run(lake: &Lake, snapshot: &Snapshot, passed: &mut Vec<String>) -> Result<Vec<FailedCheck>> {
    let checks: BTreeMap<String, String> = lake.config().section("checks")?;
    let version = snapshot.version();
    let (mut passing, mut failed) = (Vec::new(), Vec::new());
    for (name, query) in checks {
        let id = content_id(&[&version, &query]);
        if passed.contains(&id) {
            passing.push(id);
            continue;
        }
        match first_rows(snapshot, &query).await {
            Ok((rows, timeless)) if rows.iter().all(|rows| rows.num_rows() == 0) => {
                passing.extend(timeless.then_some(id))
            }
            Ok((rows, _)) => failed.push(FailedCheck { name, error: None, rows }),
            Err(Error::Query(error)) => failed.push(FailedCheck { name, error: Some(error), rows: Vec::new() }),
            Err(error) => return Err(error),
        }
    }
    *passed = passing;
    Ok(failed)
}

/// The rows, and whether they would be the same at any other time.
async fn first_rows(snapshot: &Snapshot, query: &str) -> Result<(Vec<RecordBatch>, bool)> {
    let frame = snapshot.sql(query).await?;
    let timeless = is_timeless(frame.logical_plan())?;
    Ok((frame.limit(0, Some(ROWS_SHOWN))?.collect().await?, timeless))
}

/// A check such as "a dump came in the last two days" can start to fail while the lake stays the same.
fn is_timeless(plan: &LogicalPlan) -> Result<bool> {
    let varies = |expr: &Expr| {
        Ok(matches!(expr, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable))
    };
    let stop_if_varies =
        |expr: &Expr| Ok(if expr.exists(varies)? { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    Ok(plan.apply_with_subqueries(|node| node.apply_expressions(stop_if_varies))? != TreeNodeRecursion::Stop)
}
