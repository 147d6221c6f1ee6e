//! Ids that derive from content.
//!
//! What is hashed is each value in turn: its length plus one as a LEB128 number, then its bytes. A null is the
//! number zero alone. So no two lists of values are written alike.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, StringViewBuilder};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::ColumnarValue;
use sha2::{Digest, Sha256};

use super::function::Function;
use super::json_write::to_json;

pub(super) const FUNCTIONS: &[Function] = &[Function {
    usage: "content_id(value, ...)",
    arity: 1..=usize::MAX,
    returns: |_| DataType::Utf8View,
    run: |call| content_ids(call.args, call.rows),
}];

const DIGITS: usize = 32;

/// The id of these texts: what the SQL function of the same name gives.
pub fn content_id(values: &[&str]) -> String {
    let mut message = Vec::new();
    for value in values {
        append(&mut message, Some(value.as_bytes()));
    }
    digits(&message).into_iter().map(char::from).collect()
}

fn append(message: &mut Vec<u8>, value: Option<&[u8]>) {
    let mut length = value.map_or(0, |bytes| bytes.len() + 1);
    while length >= 0x80 {
        message.push(length as u8 | 0x80);
        length >>= 7;
    }
    message.push(length as u8);
    message.extend_from_slice(value.unwrap_or_default());
}

fn digits(message: &[u8]) -> [u8; DIGITS] {
    let mut digits = [0; DIGITS];
    for (pair, byte) in digits.as_chunks_mut::<2>().0.iter_mut().zip(Sha256::digest(message)) {
        *pair = [byte >> 4, byte & 15].map(|nibble| b"0123456789abcdef"[usize::from(nibble)]);
    }
    digits
}

/// Binary values count as their bytes, nested ones as their JSON and all others as their text.
fn bytes_of(array: &ArrayRef) -> Result<BinaryViewArray> {
    Ok(match array.data_type() {
        DataType::Dictionary(_, values) => bytes_of(&cast(array, values)?)?,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            cast(array, &DataType::BinaryView)?.as_binary_view().clone()
        }
        // Times are few, and slow to write out.
        time @ DataType::Timestamp(..) if array.len() > 1 => {
            let distinct = cast(array, &DataType::Dictionary(DataType::Int32.into(), time.clone().into()))?;
            let distinct = distinct.as_any_dictionary();
            let texts = cast(distinct.values(), &DataType::Utf8View)?;
            take(&texts, distinct.keys(), None)?.as_string_view().clone().to_binary_view()
        }
        nested if nested.is_nested() => to_json(array)?.to_binary_view(),
        _ => cast(array, &DataType::Utf8View)?.as_string_view().clone().to_binary_view(),
    })
}

/// The id of each row of these columns.
pub fn content_ids(columns: &[ColumnarValue], rows: usize) -> Result<ArrayRef> {
    let with_step = |argument: &ColumnarValue| match argument {
        ColumnarValue::Array(array) => Ok((bytes_of(array)?, 1)),
        ColumnarValue::Scalar(value) => Ok((bytes_of(&value.to_array()?)?, 0)),
    };
    let columns = columns.iter().map(with_step).collect::<Result<Vec<_>>>()?;
    let mut ids = StringViewBuilder::with_capacity(rows);
    let mut message = Vec::new();
    for row in 0..rows {
        message.clear();
        for (column, step) in &columns {
            append(&mut message, column.is_valid(row * step).then(|| column.value(row * step)));
        }
        ids.append_value(str::from_utf8(&digits(&message)).unwrap_or_default());
    }
    Ok(Arc::new(ids.finish()))
}
