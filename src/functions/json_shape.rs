//! JSON in one spelling, so that it can be a material field.
//!
//! Spaces, the order of keys, escapes, trailing zeros, and a null in place of an absent key leave no trace.

use std::collections::BTreeMap;
use std::fmt::Write;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use serde_json::value::RawValue;

use super::column::{Derived, map_text};
use super::function::{Call, Function};
use super::json_walk::{ITEM, Node, unquote};
use super::json_write::quote;
use super::text::{clean, is_masked};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "json_items(json, items, name, path, ...)",
        arity: 4..=usize::MAX,
        returns: |_| DataType::Utf8View,
        run: json_items,
    },
    Function {
        usage: "json_without(json, path, ...)",
        arity: 1..=usize::MAX,
        returns: |_| DataType::Utf8View,
        run: json_without,
    },
];

/// Each level reads its text again, so what is nested deeper is left as it is written.
const MAX_DEPTH: usize = 32;

/// Appends `json` without the members at `omitted`. Appends nothing, and gives false, if no value is left.
fn respell(json: &str, omitted: &[&str], depth: usize, out: &mut String) -> bool {
    let start = out.len();
    match json.as_bytes().first() {
        None | Some(b'n') => {}
        Some(b'"') => clean(&unquote(json)).filter(|text| !is_masked(text)).iter().for_each(|text| quote(text, out)),
        Some(b'{') if depth < MAX_DEPTH => {
            for (key, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(json).unwrap_or_default() {
                let below = |path: &&'_ str| path.get(..key.len()).is_some_and(|head| head.eq_ignore_ascii_case(&key));
                let rests: Vec<_> = omitted.iter().copied().filter(below).map(|path| &path[key.len()..]).collect();
                let within: Vec<_> = rests.iter().filter_map(|rest| rest.strip_prefix('.')).collect();
                let before = out.len();
                out.push(if before == start { '{' } else { ',' });
                quote(&key, out);
                out.push(':');
                if rests.contains(&"") || !respell(value.get(), &within, depth + 1, out) {
                    out.truncate(before);
                }
            }
            out.extend((out.len() > start).then_some('}'));
        }
        Some(b'[') if depth < MAX_DEPTH => {
            for item in serde_json::from_str::<Vec<&RawValue>>(json).unwrap_or_default() {
                out.push(if out.len() == start { '[' } else { ',' });
                if !respell(item.get(), &[], depth + 1, out) {
                    out.push_str("null");
                }
            }
            out.extend((out.len() > start).then_some(']'));
        }
        Some(b'-' | b'0'..=b'9') if json.contains('.') && !json.contains(['e', 'E']) => {
            out.push_str(json.trim_end_matches('0').trim_end_matches('.'));
        }
        Some(_) => out.push_str(json),
    }
    out.len() > start
}

fn json_without(call: &Call) -> Result<ArrayRef> {
    let omitted = call.constants(1)?;
    Ok(map_text(&call.text(0)?, |json| {
        let mut rest = String::new();
        respell(serde_json::from_str::<&RawValue>(json).ok()?.get(), &omitted, 0, &mut rest).then_some(rest)
    }))
}

fn json_items(call: &Call) -> Result<ArrayRef> {
    let (texts, arguments) = (call.text(0)?, call.constants(2)?);
    let (fields, []) = arguments.as_chunks::<2>() else {
        return exec_err!("json_items takes pairs of a name and a path, but the last name has no path");
    };
    let (mut root, mut labels) = (Node::default(), Vec::new());
    let item = root.at(call.constant(1)?);
    item.is_item = true;
    for (number, [name, path]) in fields.iter().enumerate() {
        item.at(path).ends.push(number);
        let mut label = String::new();
        quote(name, &mut label);
        labels.push((label + ":", ["#", "##"].iter().position(|position| position == path)));
    }
    let (mut result, mut found, mut out) = (Derived::new(&texts), Vec::new(), String::new());
    for (row, json) in texts.iter().enumerate() {
        root.find(json, &mut found);
        out.clear();
        for item in found.chunk_by(|_, next| next.path != ITEM) {
            out.push_str(if out.is_empty() { "[{" } else { "},{" });
            let start = out.len();
            for (number, (label, position)) in labels.iter().enumerate() {
                let before = out.len();
                out.extend((before > start).then_some(','));
                out.push_str(label);
                let is_written = match position {
                    Some(level) => write!(out, "{}", item[0].place.positions[*level]).is_ok(),
                    None => item.iter().any(|value| value.path == number && respell(value.json, &[], 0, &mut out)),
                };
                if !is_written {
                    out.truncate(before);
                }
            }
        }
        out.push_str("}]");
        result.push(row, (!found.is_empty()).then_some(&out));
    }
    Ok(result.finish())
}
