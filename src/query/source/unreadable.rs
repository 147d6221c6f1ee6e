//! Lists the values that a mapping could not parse, without the mapping saying anything.
//!
//! Each projection that calls a `parse_*` function or `try_cast` gets one more column, with the arguments that gave
//! null. The column is handed up through the plan to become `_unreadable`. An aggregate ends it.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Projection, Union};
use datafusion::prelude::{Expr, cast, lit, when};

use crate::query::internal::{UNREADABLE, call, entries_type};

const HIDDEN: &str = "_unreadable ";

/// The plan, with the column `_unreadable` if it parses anything.
pub(super) fn listed(plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    let plan = thread(&plan, &mut 0)?;
    let Some(list) = gather(&plan, Vec::new()) else { return Ok(plan) };
    LogicalPlanBuilder::from(plan)
        .project(columns.into_iter().map(Expr::Column).chain([list.alias("_unreadable")]))?
        .build()
}

/// One list of what the input has found and of `failures`.
fn gather(input: &LogicalPlan, mut failures: Vec<Expr>) -> Option<Expr> {
    let hidden = input.schema().columns().into_iter().filter(|column| column.name.starts_with(HIDDEN));
    failures.extend(hidden.flat_map(|column| [lit(""), Expr::Column(column)]));
    match failures.as_slice() {
        [] => None,
        [_, Expr::Column(only)] => Some(Expr::Column(only.clone())),
        _ => Some(call(&UNREADABLE, failures)),
    }
}

fn thread(plan: &LogicalPlan, count: &mut usize) -> Result<LogicalPlan> {
    use LogicalPlan::{Filter, Join, Limit, Sort, SubqueryAlias, Unnest, Window};
    let passes = matches!(plan, Filter(_) | Join(_) | Limit(_) | Sort(_) | SubqueryAlias(_) | Unnest(_) | Window(_));
    if !passes && !matches!(plan, LogicalPlan::Projection(_) | LogicalPlan::Union(_)) {
        return Ok(plan.clone());
    }
    let mut inputs = plan.inputs().into_iter().map(|input| thread(input, count)).collect::<Result<Vec<_>>>()?;
    let is_changed = inputs.iter().any(|input| gather(input, Vec::new()).is_some());
    *count += 1;
    let name = format!("{HIDDEN}{count}");
    match plan {
        LogicalPlan::Projection(projection) => {
            let mut failures = Vec::new();
            projection.expr.iter().try_for_each(|expr| find(expr, &lit(true), &mut failures))?;
            let Some(list) = gather(&inputs[0], failures) else { return Ok(plan.clone()) };
            let columns = projection.expr.iter().cloned().chain([list.alias(name)]).collect();
            Projection::try_new(columns, Arc::new(inputs.remove(0))).map(LogicalPlan::Projection)
        }
        _ if !is_changed => Ok(plan.clone()),
        LogicalPlan::Union(_) => {
            let aligned = |input: LogicalPlan| {
                let list = gather(&input, Vec::new()).unwrap_or(lit(ScalarValue::try_from(entries_type())?));
                let own = input.schema().columns().into_iter().filter(|column| !column.name.starts_with(HIDDEN));
                let columns = own.map(Expr::Column).chain([list.alias(&name)]).collect();
                Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(input))?)))
            };
            Union::try_new_with_loose_types(inputs.into_iter().map(aligned).collect::<Result<_>>()?)
                .map(LogicalPlan::Union)
        }
        Unnest(_) => plan.with_new_exprs(Vec::new(), inputs),
        _ => plan.with_new_exprs(plan.expressions(), inputs),
    }
}

/// Adds a column's name and its value on failure for each parsing call in `expr`, which is evaluated where `guard` holds.
fn find(expr: &Expr, guard: &Expr, failures: &mut Vec<Expr>) -> Result<()> {
    let parsed = match expr {
        Expr::ScalarFunction(function) if function.name().starts_with("parse_") => function.args.first(),
        Expr::TryCast(attempt) => Some(attempt.expr.as_ref()),
        _ => None,
    };
    if let Some(text) = parsed {
        let column = text.column_refs().into_iter().map(|column| column.name.replace('\t', " ")).min();
        let has_failed = guard.clone().and(expr.clone().is_null());
        failures
            .extend([lit(column.unwrap_or_default()), when(has_failed, cast(text.clone(), DataType::Utf8View)).end()?]);
    }
    match expr {
        Expr::Case(Case { expr: subject, when_then_expr, else_expr }) => {
            let mut rest = guard.clone();
            for (test, value) in when_then_expr {
                let holds =
                    subject.as_ref().map_or(Expr::clone(test), |subject| Expr::clone(subject).eq(Expr::clone(test)));
                find(value, &rest.clone().and(holds.clone().is_true()), failures)?;
                rest = rest.and(holds.is_not_true());
            }
            else_expr.iter().try_for_each(|value| find(value, &rest, failures))
        }
        // A mapping that has a fallback, or only tests whether a value parses, has dealt with it.
        Expr::ScalarFunction(function) if function.name() == "coalesce" => {
            let guard = guard.clone().and(expr.clone().is_null());
            function.args.iter().try_for_each(|argument| find(argument, &guard, failures))
        }
        Expr::IsNull(_) | Expr::IsNotNull(_) => Ok(()),
        _ => expr.apply_children(|child| find(child, guard, failures).map(|()| TreeNodeRecursion::Continue)).map(drop),
    }
}
