//! The views and their columns, in words.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::DataType;

use super::Snapshot;
use crate::error::{Error, Result};

impl Snapshot {
    /// One row per view: its name, where it comes from, and what one row of it is.
    pub fn describe_views(&self) -> Result<RecordBatch> {
        let rows = self.views().into_iter().map(|view| [view.name, view.origin, view.description]);
        table(["view", "origin", "description"], &rows.collect::<Vec<_>>())
    }

    /// One row per column of a view. The `[columns]` table describes them, by `view.column` or by `column`.
    pub async fn describe_columns(&self, view: &str) -> Result<RecordBatch> {
        let frame = self.view(view).await?;
        let notes: BTreeMap<String, String> = self.0.lake.config().section("columns")?;
        let rows = frame.schema().fields().iter().map(|field| {
            let note = notes.get(&format!("{view}.{}", field.name())).or(notes.get(field.name()));
            [field.name().clone(), sql_type(field.data_type()), note.cloned().unwrap_or_default()]
        });
        table(["column", "type", "description"], &rows.collect::<Vec<_>>())
    }

    /// All rows of one of [`Self::views`].
    pub async fn view(&self, name: &str) -> Result<datafusion::prelude::DataFrame> {
        if self.views().iter().all(|view| view.name != name) {
            return Err(self.no_such_view(name));
        }
        Ok(self.context().table(datafusion::common::TableReference::bare(name)).await?)
    }

    /// The same error in the lake's terms, where DataFusion's would mislead.
    pub(super) fn explained(&self, error: Error) -> Error {
        let Error::Query(message) = &error else { return error };
        let between = |start: &str, end: &str| {
            message.split_once(start).and_then(|(place, rest)| Some((place, rest.strip_suffix(end)?)))
        };
        if let Some((place, name)) = between("Error during planning: table 'datafusion.public.", "' not found") {
            return Error::Query(format!("{place}{}", self.no_such_view(name)));
        }
        if let Some((place, cause)) = between("SQL error: ParserError(\"", "\")") {
            return Error::Query(format!("{place}the SQL does not parse. {}", cause.replace("\\\"", "\"")));
        }
        if ["DML", "DDL", "Statement"].iter().any(|kind| message.contains(&format!("{kind} not supported"))) {
            return Error::Query(format!("queries only read, and a view is a file in the lake's sql/ ({message})"));
        }
        error
    }

    fn no_such_view(&self, name: &str) -> Error {
        let is_source = self.0.lake.config().sources.contains_key(name);
        let meant = if is_source { format!("{name}_current") } else { name.to_owned() };
        let near = self.views().into_iter().map(|view| (strsim::jaro_winkler(&meant, &view.name), view.name));
        let nearest = near.filter(|(likeness, _)| *likeness > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
        let guess = nearest.map(|(_, view)| format!(" (did you mean `{view}`?)")).unwrap_or_default();
        Error::Query(format!("there is no view `{name}`{guess}; `varve sql '\\d'` lists them"))
    }
}

fn sql_type(data_type: &DataType) -> String {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => "text".into(),
        DataType::Int64 => "bigint".into(),
        DataType::Int32 => "integer".into(),
        DataType::Float64 => "double".into(),
        DataType::Date32 => "date".into(),
        DataType::Timestamp(..) => "timestamp".into(),
        DataType::Decimal128(precision, scale) => format!("decimal({precision},{scale})"),
        other => other.to_string().to_lowercase(),
    }
}

fn table(names: [&str; 3], rows: &[[String; 3]]) -> Result<RecordBatch> {
    let column = |at: usize| Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row[at]))) as ArrayRef;
    Ok(RecordBatch::try_from_iter(names.into_iter().enumerate().map(|(at, name)| (name, column(at))))?)
}
