//! The parameters of a prepared statement.

use std::ops::ControlFlow;

use datafusion::common::metadata::ScalarAndMetadata;
use datafusion::common::{ParamValues, ScalarValue};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{Expr, Statement, Value, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion_postgres::arrow_pg::datatypes::df::deserialize_parameters_with_server_types;
use datafusion_postgres::pgwire::api::Type;
use datafusion_postgres::pgwire::api::portal::Portal;
use datafusion_postgres::pgwire::error::{PgWireError, PgWireResult};

/// The values that a client has bound, as the types that the plan expects.
pub fn values<S: Clone>(portal: &Portal<S>, plan: &LogicalPlan, wire: &[Type]) -> PgWireResult<ParamValues> {
    let inferred = plan.get_parameter_types().map_err(|error| PgWireError::ApiError(error.into()))?;
    let inferred: Vec<_> = (1..=wire.len()).map(|n| inferred.get(&format!("${n}"))?.as_ref()).collect();
    let wire: Vec<_> = wire.iter().map(Some).collect();
    let mut values = deserialize_parameters_with_server_types(portal, &inferred, &wire)?;
    // pgwire unescapes a text parameter as if it were a literal, which would turn two quotes into one.
    if let ParamValues::List(values) = &mut values {
        for (index, (ScalarAndMetadata { value, .. }, sent)) in values.iter_mut().zip(&portal.parameters).enumerate() {
            if let ScalarValue::Utf8(Some(text))
            | ScalarValue::Utf8View(Some(text))
            | ScalarValue::LargeUtf8(Some(text)) = value
                && portal.parameter_format.is_text(index)
                && let Some(Ok(sent)) = sent.as_deref().map(str::from_utf8)
            {
                sent.clone_into(text);
            }
        }
    }
    Ok(values)
}

/// Casts each parameter whose type the plan leaves open, as in `select $1`, to the type that the client declared, or
/// else to text. A client is told the result's types before it binds any value.
pub fn settle_types(statement: &mut Statement, plan: &LogicalPlan, declared: &[Option<Type>]) {
    let inferred = plan.get_parameter_types().unwrap_or_default();
    let cast = |name: &str| {
        let index = name.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)?;
        let kind = declared.get(index).and_then(Option::as_ref).filter(|kind| **kind != Type::UNKNOWN);
        let text = format!("cast({name} as {})", kind.map_or("text", Type::name));
        Parser::new(&PostgreSqlDialect {}).try_with_sql(&text).ok()?.parse_expr().ok()
    };
    let _ = visit_expressions_mut(statement, |expr| {
        if let Expr::Value(value) = &*expr
            && let Value::Placeholder(name) = &value.value
            && inferred.get(name) == Some(&None)
            && let Some(cast) = cast(name)
        {
            *expr = cast;
        }
        ControlFlow::<()>::Continue(())
    });
}
