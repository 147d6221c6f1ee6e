//! Values as JSON text.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::arrow::json::writer::{EncoderOptions, NullableEncoder, make_encoder};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::function::{Call, Function};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "json_object(name, value, ...)",
        arity: 2..=usize::MAX,
        returns: |_| DataType::Utf8View,
        run: json_object,
    },
    Function {
        usage: "to_json(value)",
        arity: 1..=1,
        returns: |_| DataType::Utf8View,
        run: |call| Ok(Arc::new(to_json(&call.array(0)?)?)),
    },
];

/// Writes the values of one column. Arrow's encoder serves all types but text, where it is the slower.
enum Values<'a> {
    Text(StringViewArray),
    Other(NullableEncoder<'a>, Vec<u8>),
}

impl<'a> Values<'a> {
    fn new(field: &'a FieldRef, array: &'a ArrayRef, options: &'a EncoderOptions) -> Result<Self> {
        Ok(match array.data_type() {
            DataType::Null | DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View | DataType::Dictionary(..) => {
                Self::Text(cast(array, &DataType::Utf8View)?.as_string_view().clone())
            }
            _ => Self::Other(make_encoder(field, array, options)?, Vec::new()),
        })
    }

    fn write(&mut self, row: usize, json: &mut String) -> Result<()> {
        match self {
            Self::Text(texts) if texts.is_valid(row) => quote(texts.value(row), json),
            Self::Other(encoder, bytes) if !encoder.is_null(row) => {
                bytes.clear();
                encoder.encode(row, bytes);
                json.push_str(str::from_utf8(bytes).map_err(|error| exec_datafusion_err!("{error}"))?);
            }
            _ => json.push_str("null"),
        }
        Ok(())
    }
}

fn field_of(array: &ArrayRef) -> FieldRef {
    Arc::new(Field::new("", array.data_type().clone(), true))
}

/// Appends `text` as a JSON string.
pub(super) fn quote(text: &str, json: &mut String) {
    json.push('"');
    if text.bytes().fold(0, |any, byte| any | u8::from(byte < b' ')) == 0 {
        let mut written = 0;
        for at in memchr::memchr2_iter(b'"', b'\\', text.as_bytes()) {
            json.push_str(&text[written..at]);
            json.push('\\');
            written = at;
        }
        json.push_str(&text[written..]);
    } else {
        let quoted = serde_json::Value::from(text).to_string();
        json.push_str(&quoted[1..quoted.len() - 1]);
    }
    json.push('"');
}

pub(super) fn to_json(array: &ArrayRef) -> Result<StringViewArray> {
    let (field, options) = (field_of(array), EncoderOptions::default());
    let mut values = Values::new(&field, array, &options)?;
    let (mut result, mut json) = (StringViewBuilder::with_capacity(array.len()), String::new());
    for row in 0..array.len() {
        json.clear();
        values.write(row, &mut json)?;
        result.append_option((json != "null").then_some(&json));
    }
    Ok(result.finish())
}

fn json_object(call: &Call) -> Result<ArrayRef> {
    if !call.args.len().is_multiple_of(2) {
        return exec_err!("json_object takes pairs of a name and a value, but the last name has no value");
    }
    let arrays = (1..call.args.len()).step_by(2).map(|index| call.array(index)).collect::<Result<Vec<_>>>()?;
    let (fields, options) = (arrays.iter().map(field_of).collect::<Vec<_>>(), EncoderOptions::default());
    let mut members = Vec::new();
    for (index, (field, array)) in fields.iter().zip(&arrays).enumerate() {
        let mut opening = String::from(if index == 0 { '{' } else { ',' });
        quote(call.constant(2 * index)?, &mut opening);
        members.push((opening + ":", Values::new(field, array, &options)?));
    }
    let (mut result, mut json) = (StringViewBuilder::with_capacity(call.rows), String::new());
    for row in 0..call.rows {
        json.clear();
        for (opening, values) in &mut members {
            json.push_str(opening);
            values.write(row, &mut json)?;
        }
        json.push('}');
        result.append_value(&json);
    }
    Ok(Arc::new(result.finish()))
}
