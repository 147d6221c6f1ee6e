//! Window functions that mean the same after they are serialised.
//!
//! DataFusion 55 serialises a window function by its name. That silently drops `ignore nulls`, and the reversal by
//! which the optimiser saves a sort. So here `ignore nulls` moves into the name, and nothing is reversed.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::function::{ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Expr, PartitionEvaluator, ReversedUDWF, Signature, WindowFunctionDefinition, WindowUDF, WindowUDFImpl,
};
use datafusion::physical_expr::PhysicalExpr;

/// Lets a session read the names that [`MakePortable`] gives.
pub(super) fn register(state: &mut SessionState) -> Result<()> {
    for function in state.window_functions().clone().into_values() {
        state.register_udwf(Portable::of(function, true))?;
    }
    Ok(())
}

#[derive(Debug)]
pub(super) struct MakePortable;

impl FunctionRewrite for MakePortable {
    fn name(&self) -> &str {
        "MakePortable"
    }

    fn rewrite(&self, mut expr: Expr, _: &DFSchema, _: &ConfigOptions) -> Result<Transformed<Expr>> {
        if let Expr::WindowFunction(call) = &mut expr
            && let WindowFunctionDefinition::WindowUDF(function) = &mut call.fun
        {
            let ignores_nulls = call.params.null_treatment.take_if(|nulls| *nulls == NullTreatment::IgnoreNulls);
            if ignores_nulls.is_some() || matches!(function.reverse_expr(), ReversedUDWF::Reversed(_)) {
                *function = Portable::of(Arc::clone(function), ignores_nulls.is_some());
                return Ok(Transformed::yes(expr));
            }
        }
        Ok(Transformed::no(expr))
    }
}

/// A window function that cannot be reversed, and that knows by itself whether it ignores nulls.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Portable {
    name: String,
    function: Arc<WindowUDF>,
    ignores_nulls: bool,
}

impl Portable {
    fn of(function: Arc<WindowUDF>, ignores_nulls: bool) -> Arc<WindowUDF> {
        let name = format!("{}{}", function.name(), if ignores_nulls { " ignore nulls" } else { "" });
        Arc::new(Self { name, function, ignores_nulls }.into())
    }
}

impl WindowUDFImpl for Portable {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn expressions(&self, arguments: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        self.function.expressions(arguments)
    }

    fn partition_evaluator(&self, call: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        let call = PartitionEvaluatorArgs::new(call.input_exprs(), call.input_fields(), false, self.ignores_nulls);
        self.function.partition_evaluator_factory(call)
    }

    fn field(&self, arguments: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.function.field(arguments)
    }

    fn sort_options(&self) -> Option<SortOptions> {
        self.function.sort_options()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(types)
    }
}
