//! The view `_matches`: the matcher's links for every pair of sources that `[links]` declares.
//!
//! Each pair is cached on its own, so a batch of one source reruns only the pairs that it is in.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, lit};
use datafusion::sql::sqlparser::ast;

use super::catalog::SqlFile;
use super::planner::{Planner, Scope, Table, scan, view};
use super::source::is_bookkeeping;
use crate::error::{Error, Result};
use crate::functions;
use crate::link::Pairing;

impl Planner {
    /// The declared pairs of which both sources have a batch.
    pub fn pairings(&self) -> Result<Vec<Pairing>> {
        let mut pairings = Pairing::all(self.lake.config())?;
        pairings.retain(|pairing| pairing.sources.iter().all(|source| self.batches.contains_key(source)));
        Ok(pairings)
    }

    /// The view that holds what is compared of a source.
    pub fn link_fields(&self, source: &str) -> String {
        let own = format!("{source}_link_fields");
        if self.catalog.file(&own).is_some() { own } else { format!("{source}_current") }
    }

    pub fn pair_template(&self) -> Result<&Arc<SqlFile>> {
        self.catalog.file("_pair").ok_or_else(|| Error::Query("there is no view _pair".into()))
    }
}

impl Scope {
    pub async fn matches(&self) -> Result<Table> {
        let mut all = LogicalPlanBuilder::from(self.plan_of("_no_links").await?);
        for pairing in self.planner.pairings()? {
            let name = format!("_matches.{}", pairing.sources.join("."));
            let (fingerprint, file) = (self.planner.fingerprint_of_pairing(&pairing)?, self.planner.pair_template()?);
            let table = self.cached(&name, fingerprint, file, self.pair(&pairing, file)).await?;
            all = all.union(scan(&name, table)?.build()?)?;
        }
        Ok(view(all.build()?))
    }

    async fn pair(&self, pairing: &Pairing, file: &SqlFile) -> Result<LogicalPlan> {
        let [from, to] = pairing.sources.each_ref().map(|source| self.planner.link_fields(source));
        let (from, to) = (self.plan_of(&from).await?, self.plan_of(&to).await?);
        let offered = |plan: &LogicalPlan| {
            let names = plan.schema().fields().iter().map(|field| field.name().clone());
            names.filter(|name| !is_bookkeeping(name)).collect()
        };
        let [from_columns, to_columns] = pairing.chosen(&[offered(&from), offered(&to)])?;
        let scope = self
            .clone()
            .bind("from_records", records(from, from_columns)?)
            .bind("to_records", records(to, to_columns)?);
        let settings = serde_json::to_string(&pairing.settings).unwrap_or_default();
        let fill = |expr: &mut ast::Expr| {
            if let ast::Expr::Value(ast::ValueWithSpan { value: value @ ast::Value::Placeholder(_), .. }) = expr {
                *value = ast::Value::SingleQuotedString(settings.clone());
            }
        };
        scope.plan_edited(file, fill).await
    }
}

/// The active rows of a view as `canonical_key` and `record`, a JSON object of these columns under these names.
fn records(plan: LogicalPlan, columns: Vec<(String, String)>) -> Result<Table> {
    let column = |name: &str| Expr::Column(Column::new_unqualified(name));
    let json_object = functions::udf("json_object").ok_or_else(|| Error::Query("there is no json_object".into()))?;
    let cells = columns.into_iter().flat_map(|(name, own)| [lit(name), cast(column(&own), DataType::Utf8View)]);
    let is_active =
        if plan.schema().has_column_with_unqualified_name("is_active") { column("is_active") } else { lit(true) };
    let outputs = [column("canonical_key"), json_object.call(cells.collect()).alias("record")];
    Ok(view(LogicalPlanBuilder::from(plan).filter(is_active)?.project(outputs)?.build()?))
}
