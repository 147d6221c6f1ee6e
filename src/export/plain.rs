//! The types that BI tools read.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::{Expr, cast};

use crate::error::Result;

/// The same rows, with each column in its plainest type.
pub(super) fn columns(frame: DataFrame) -> Result<DataFrame> {
    let column = |(table, field): (_, &datafusion::arrow::datatypes::FieldRef)| {
        let column = Expr::from((table, field));
        match plain(field.data_type()) {
            plain if plain == *field.data_type() => column,
            plain => cast(column, plain).alias(field.name()),
        }
    };
    let columns: Vec<_> = frame.schema().iter().map(column).collect();
    Ok(frame.select(columns)?)
}

/// String views stay, since Parquet stores them as plain strings.
fn plain(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Timestamp(..) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        DataType::Date64 => DataType::Date32,
        DataType::UInt8 | DataType::UInt16 => DataType::Int32,
        DataType::UInt32 | DataType::UInt64 => DataType::Int64,
        DataType::Null | DataType::Duration(_) | DataType::Interval(_) => DataType::Utf8,
        DataType::Dictionary(_, values) => plain(values),
        other => other.clone(),
    }
}
