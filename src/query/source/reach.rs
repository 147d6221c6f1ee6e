//! How far a mapping may look from a row.
//!
//! A mapping runs over whatever is new, be that one batch or all. If one record's rows depended on another's, or one
//! batch's on another's, history would depend on what was loaded together.

use std::collections::HashSet;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

use crate::config::Source;
use crate::error::{Error, Result};

/// Refuses a window, a grouping or a limit over `input` that is not kept within a record, or with `per_batch` a batch.
pub(super) fn check(source: &Source, mapping: &LogicalPlan) -> Result<()> {
    let own = if source.per_batch { &["_record", "_batch"][..] } else { &["_record"] };
    let (mut bounds, mut is_within): (HashSet<_>, _) = (own.iter().map(ToString::to_string).collect(), true);
    let mut nodes = Vec::new();
    mapping.apply(|node| {
        nodes.push(node);
        Ok(TreeNodeRecursion::Continue)
    })?;
    let is_input =
        |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::TableScan(s) if s.table_name.table() == "input"));
    for node in nodes.into_iter().rev().filter(|node| node.exists(is_input).unwrap_or(true)) {
        let is_bound = |expr: &Expr| expr.column_refs().iter().any(|column| bounds.contains(&column.name));
        let is_kept_apart = |window: &Expr| match window.clone().unalias() {
            Expr::WindowFunction(window) => window.params.partition_by.iter().any(is_bound),
            _ => true,
        };
        is_within &= match node {
            LogicalPlan::Window(window) => window.window_expr.iter().all(is_kept_apart),
            LogicalPlan::Aggregate(groups) => groups.group_expr.iter().any(is_bound),
            LogicalPlan::Distinct(Distinct::On(distinct)) => distinct.on_expr.iter().any(is_bound),
            LogicalPlan::Limit(_) => false,
            _ => true,
        };
        if let LogicalPlan::Projection(projection) = node {
            let derived = projection.expr.iter().filter(|expr| is_bound(expr));
            bounds.extend(derived.map(|expr| expr.qualified_name().1).collect::<Vec<_>>());
        }
    }
    let advice = if source.per_batch {
        "it looks across batches; partition or group by _batch, and use no limit"
    } else {
        "it looks across records; partition or group by _record, and use no limit. To choose among rows with one key, \
         set `order_by`; to see a whole file, set `per_batch`"
    };
    if is_within { Ok(()) } else { Err(Error::Query(advice.into())) }
}
