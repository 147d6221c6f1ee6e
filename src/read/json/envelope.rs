//! Finding things inside a JSON document, without changing their text.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::read::{fold_name, mark_number};

fn members(object: &str) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(object).unwrap_or_default()
}

/// An array's elements. Null has none, and any other value is its own only element.
pub fn elements(value: &str) -> Vec<&str> {
    match serde_json::from_str::<Option<Vec<&RawValue>>>(value) {
        Ok(elements) => elements.into_iter().flatten().map(RawValue::get).collect(),
        Err(_) => vec![value],
    }
}

/// The values at a dotted path, which passes through arrays. None if the path does not exist.
pub fn at<'a>(value: &'a str, path: &str) -> Option<Vec<&'a str>> {
    if path.is_empty() || path == "." {
        return Some(elements(value));
    }
    if value.starts_with('[') {
        let objects = elements(value);
        let found = objects.iter().filter(|object| object.starts_with('{')).filter_map(|object| at(object, path));
        let found: Vec<_> = found.collect();
        return (objects.is_empty() || !found.is_empty()).then(|| found.concat());
    }
    let members = members(value);
    // A key may itself hold dots, as `@odata.value` does.
    let mut splits = path.match_indices('.').map(|(dot, _)| (&path[..dot], &path[dot + 1..])).chain([(path, "")]);
    splits.find_map(|(key, rest)| {
        let alike = || members.iter().find(|(name, _)| fold_name(name) == fold_name(key)).map(|(_, member)| member);
        at(members.get(key).or_else(alike)?.get(), rest)
    })
}

/// The paths of the arrays of objects in a document: where its records may be.
pub fn record_paths(document: &str) -> Vec<String> {
    fn search(object: &str, prefix: &str, depth: usize, found: &mut Vec<String>) {
        for (key, value) in members(object) {
            match value.get().strip_prefix('[') {
                Some(rest) if rest.trim_start().starts_with('{') => found.push(format!("{prefix}{key}")),
                None if depth > 0 => search(value.get(), &format!("{prefix}{key}."), depth - 1, found),
                _ => {}
            }
        }
    }
    let mut found = Vec::new();
    search(document, "", 4, &mut found);
    found
}

/// A value as a table's cell. A number keeps its digits.
pub fn json_cell(value: &str, decimal: Option<char>) -> Cow<'_, str> {
    match value.as_bytes().first() {
        Some(b'"') => crate::json::unquote(value),
        Some(b'n') => "".into(),
        Some(b'-' | b'0'..=b'9') => {
            let mut number = value.into();
            mark_number(&mut number, 0, decimal);
            Cow::Owned(number)
        }
        _ => value.into(),
    }
}
