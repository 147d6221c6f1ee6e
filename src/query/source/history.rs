//! A source's versions: `sql/core/source/fold.sql`, run from the last checkpoint.
//!
//! ```text
//! fold(fold(nothing, Mon Tue), Wed) = fold(nothing, Mon Tue Wed)
//! ```
//!
//! That holds wherever the later batches are all later in time. So each result is cached under the list of batches
//! that went in, a new batch folds into the last result, and a late or retracted one restarts from the result before it.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::prelude::{cast, ident};
use futures::FutureExt;

use super::nothing;
use crate::config::Source;
use crate::error::Result;
use crate::lake::{Batch, Status};
use crate::query::cache::Chain;
use crate::query::internal::time_type;
use crate::query::lazy::Lazy;
use crate::query::planner::{Planner, Scope, Table, scan, view};

/// A fold takes batches until it has this many rows, so that a long history needs no more memory than a short one.
const ROWS_PER_FOLD: u64 = 2_000_000;

const COLUMNS: [&str; 15] = [
    "key1",
    "key2",
    "version",
    "valid_from",
    "valid_to",
    "is_last",
    "is_retired",
    "material",
    "scope",
    "first_record",
    "first_state",
    "first_discovered_at",
    "last_record",
    "last_state",
    "last_seen_at",
];

fn schema() -> SchemaRef {
    let kind = |name: &str| match name {
        _ if name.starts_with("valid_") || name.ends_with("_at") => time_type(),
        _ if name.starts_with("is_") => DataType::Boolean,
        _ => DataType::Int64,
    };
    Arc::new(Schema::new(COLUMNS.map(|name| Field::new(name, kind(name), true)).to_vec()))
}

/// The batches that make a source's history, in its order.
pub(super) fn timeline(planner: &Planner, source: &Source) -> Vec<Arc<Batch>> {
    planner.batches.get(&source.name).into_iter().flatten().filter(|b| b.status == Status::Accepted).cloned().collect()
}

pub(super) async fn versions(scope: Scope, source: &Arc<Source>) -> Result<Table> {
    let planner = &scope.planner;
    let timeline = timeline(planner, source);
    if timeline.is_empty() || !source.entities {
        return Ok(view(nothing(schema())?));
    }
    let name = planner.cache_name(&format!("{}.versions", source.name));
    let chain = Chain::new(name, planner.fingerprint_of_states(source)?, timeline.iter().map(|batch| batch.slot));
    if let Some(entry) = planner.cache.exact(&chain).await? {
        return planner.cache.table(&entry);
    }
    let source = Arc::clone(source);
    Ok(Lazy::files(planner, schema(), move |planner| {
        let (source, timeline, chain) = (Arc::clone(&source), timeline.clone(), chain.clone());
        async move { fold(&planner, &source, &timeline, &chain).await }.boxed()
    }))
}

async fn fold(planner: &Arc<Planner>, source: &Source, timeline: &[Arc<Batch>], chain: &Chain) -> Result<Table> {
    let may_end =
        |at: usize| at == 0 || timeline.get(at).is_none_or(|next| timeline[at - 1].observed_at < next.observed_at);
    let (mut done, entry) = planner.cache.longest(chain, may_end).await?;
    let mut earlier = entry.map_or_else(|| nothing(schema()).map(view), |entry| planner.cache.table(&entry))?;
    while done < timeline.len() {
        let mut rows = 0;
        let is_enough = |&end: &usize| {
            rows += timeline[end - 1].rows.read;
            rows >= ROWS_PER_FOLD && may_end(end)
        };
        let end = (done + 1..timeline.len()).find(is_enough).unwrap_or(timeline.len());
        let mut scope = planner.scope().of_source(source).over(timeline[done..end].to_vec()).bind("earlier", earlier);
        for step in ["scopes", "calendar"].into_iter().skip(source.scope.is_empty().into()) {
            scope = scope.clone().bind(step, scope.computed(step).await?);
        }
        let typed: Vec<_> =
            schema().fields().iter().map(|f| cast(ident(f.name()), f.data_type().clone()).alias(f.name())).collect();
        let plan = scan("fold", scope.table_named("fold").await?)?.project(typed)?.build()?;
        earlier =
            planner.cache.table(&planner.cache.extend(&scope.session(), &chain.prefix(end), None, plan).await?)?;
        done = end;
    }
    Ok(earlier)
}
