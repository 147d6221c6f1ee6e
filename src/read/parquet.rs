//! Parquet. Typed values become text, and nested ones JSON.

use std::fs;

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{File, Omission, Row, Sink, Table, damaged, limits, mark_number, names};
use crate::error::{Error, Result};

/// Appends the value at a position of its column.
type Writer<'a> = Box<dyn FnMut(usize, &mut String) -> Result<(), ArrowError> + 'a>;

pub fn read(file: File, bytes: fs::File, sink: &mut dyn Sink) -> Result<()> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(bytes).map_err(unreadable)?;
    let columns = names::distinct(builder.schema().fields().iter().map(|field| field.name()));
    if columns.len() > limits::COLUMNS {
        return Err(limits::too_wide(columns.len()));
    }
    sink.table(Table { part: file.part.into(), columns, title: String::new() })?;
    let (mut row, mut number, options) = (Row::default(), 0, EncoderOptions::default());
    for batch in builder.build().map_err(unreadable)? {
        let batch = batch.map_err(unreadable)?;
        let mut writers = writers(&batch, &options, file.settings.decimal).map_err(unreadable)?;
        for position in 0..batch.num_rows() {
            number += 1;
            row.clear();
            for (write, column) in writers.iter_mut().zip(batch.columns()) {
                if column.is_valid(position) {
                    write(position, &mut row.text).map_err(unreadable)?;
                }
                row.end_cell();
            }
            file.allowance.spend_on(&row)?;
            match limits::check_cells(&row) {
                Ok(()) => sink.row(number, &row)?,
                Err(error) => sink.omit(number, Omission::Rejected, &error.to_string(), super::excerpt(row.text()))?,
            }
        }
    }
    Ok(())
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    damaged("Parquet file", error)
}

fn writers<'a>(
    batch: &'a RecordBatch,
    options: &'a EncoderOptions,
    decimal: Option<char>,
) -> Result<Vec<Writer<'a>>, ArrowError> {
    const TEXT: FormatOptions = FormatOptions::new().with_display_error(false);
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let writers = columns.map(|(field, column)| -> Result<Writer, ArrowError> {
        if field.data_type().is_nested() {
            let (mut encoder, mut json) = (make_encoder(field, column, options)?, Vec::new());
            return Ok(Box::new(move |position, out| {
                json.clear();
                encoder.encode(position, &mut json);
                out.push_str(&String::from_utf8_lossy(&json));
                Ok(())
            }));
        }
        // Older writers store text as bytes without saying so.
        if let DataType::Binary = field.data_type()
            && let Ok(text) = cast(column, &DataType::Utf8)
            && text.null_count() == column.null_count()
        {
            return Ok(Box::new(move |position, out| {
                ArrayFormatter::try_new(&text, &TEXT)?.value(position).write(out)
            }));
        }
        let formatter = ArrayFormatter::try_new(column, &TEXT)?;
        let is_float = field.data_type().is_floating();
        let is_number = field.data_type().is_numeric();
        Ok(Box::new(move |position, out| {
            let start = out.len();
            formatter.value(position).write(out)?;
            // A column of whole numbers with a gap is stored as floats by pandas.
            if is_float && out[start..].ends_with(".0") {
                out.truncate(out.len() - 2);
            } else if is_number {
                mark_number(out, start, decimal);
            }
            Ok(())
        }))
    });
    writers.collect()
}
