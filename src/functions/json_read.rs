//! Taking many values out of a JSON text in one pass.
//!
//! A path is keys joined by dots. A number in it picks an item of an array, and `*` stands for every item. A key
//! in another letter case matches where the exact one is absent. Numbers keep their spelling.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, ListArray, StructArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::column::Derived;
use super::function::{Call, Function};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "json_cells(json, path, ...)",
        arity: 2..=usize::MAX,
        returns: |arguments| DataType::Struct(cell_fields(arguments - 1)),
        run: json_cells,
    },
    Function {
        usage: "json_values(json, path, ...)",
        arity: 2..=usize::MAX,
        returns: |_| DataType::new_list(DataType::Utf8View, true),
        run: json_values,
    },
];

fn cell_fields(count: usize) -> Fields {
    (0..count).map(|index| Field::new(format!("c{index}"), DataType::Utf8View, true)).collect()
}

/// The wanted paths, as a tree.
#[derive(Default)]
struct Node {
    /// The positions, among the paths, of those that end here.
    ends: Vec<usize>,
    children: Vec<(String, Node)>,
}

impl Node {
    fn of(call: &Call) -> Result<Self> {
        let mut root = Self::default();
        for index in 1..call.args.len() {
            call.constant(index)?.split('.').fold(&mut root, Self::entry).ends.push(index - 1);
        }
        Ok(root)
    }

    fn entry(&mut self, key: &str) -> &mut Self {
        let index = self.children.iter().position(|(name, _)| name == key).unwrap_or_else(|| {
            self.children.push((key.to_owned(), Self::default()));
            self.children.len() - 1
        });
        &mut self.children[index].1
    }

    fn exact(&self, key: &str) -> Option<&Self> {
        self.children.iter().find(|(name, _)| name == key).map(|(_, child)| child)
    }

    /// The node of an object's key, and whether it is spelled exactly so. The key may itself hold dots.
    fn member(&self, key: &str) -> Option<(&Self, bool)> {
        let lower = |text| str::chars(text).flat_map(char::to_lowercase);
        let is_alike = |name| str::len(name) == key.len() && lower(name).eq(lower(key));
        let alike = || self.children.iter().find(|(name, _)| is_alike(name)).map(|(_, child)| (child, false));
        self.exact(key).map(|child| (child, true)).or_else(alike).or_else(|| {
            let (first, rest) = key.split_once('.')?;
            self.exact(first)?.member(rest)
        })
    }
}

/// A value at one of the paths.
struct Found<'a> {
    path: usize,
    is_exact: bool,
    json: &'a str,
}

impl<'a> Found<'a> {
    /// A string without its quotes and escapes; anything else as it is written.
    fn text(&self) -> Cow<'a, str> {
        match self.json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(inner) if memchr::memchr(b'\\', inner.as_bytes()).is_none() => inner.into(),
            // Half a surrogate pair is no text, so such a string keeps its escapes.
            Some(inner) => serde_json::from_str::<String>(self.json).map_or(inner.into(), Cow::Owned),
            None => self.json.into(),
        }
    }
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct Walk<'w, 'a> {
    node: &'w Node,
    is_exact: bool,
    found: &'w mut Vec<Found<'a>>,
}

impl<'a> Walk<'_, 'a> {
    /// Leaves in `found` the values of `json`, in its order. Text that is not JSON has none.
    fn whole(root: &Node, json: Option<&'a str>, found: &mut Vec<Found<'a>>) {
        found.clear();
        let mut parser = serde_json::Deserializer::from_str(json.unwrap_or("{}"));
        if parser.deserialize_any(Walk { node: root, is_exact: true, found }).and_then(|()| parser.end()).is_err() {
            found.clear();
        }
    }

    fn take(&mut self, node: &Node, is_exact: bool, value: &'a RawValue) -> serde_json::Result<()> {
        let (json, is_exact) = (value.get(), is_exact && self.is_exact);
        if json != "null" {
            self.found.extend(node.ends.iter().map(|&path| Found { path, is_exact, json }));
        }
        if node.children.is_empty() || !json.starts_with(['{', '[']) {
            return Ok(());
        }
        serde_json::Deserializer::from_str(json).deserialize_any(Walk { node, is_exact, found: self.found })
    }
}

impl<'a> Visitor<'a> for Walk<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<(), A::Error> {
        while let Some(Key(key)) = object.next_key()? {
            match self.node.member(&key) {
                Some((child, is_exact)) => {
                    self.take(child, is_exact, object.next_value()?).map_err(serde::de::Error::custom)?;
                }
                None => drop(object.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut array: A) -> Result<(), A::Error> {
        let (node, mut index) = (self.node, 0usize);
        while let Some(item) = array.next_element()? {
            for (name, child) in &node.children {
                if name == "*" || name.parse() == Ok(index) {
                    self.take(child, true, item).map_err(serde::de::Error::custom)?;
                }
            }
            index += 1;
        }
        Ok(())
    }
}

fn json_cells(call: &Call) -> Result<ArrayRef> {
    let (texts, root, count) = (call.text(0)?, Node::of(call)?, call.args.len() - 1);
    let mut columns: Vec<_> = (0..count).map(|_| Derived::new(&texts)).collect();
    let mut found = Vec::new();
    for (row, json) in texts.iter().enumerate() {
        Walk::whole(&root, json, &mut found);
        for value in found.iter().filter(|value| value.is_exact).chain(found.iter().filter(|value| !value.is_exact)) {
            if columns[value.path].len() == row {
                columns[value.path].push(row, Some(&value.text()));
            }
        }
        columns.iter_mut().filter(|column| column.len() == row).for_each(|column| column.push(row, None));
    }
    Ok(Arc::new(StructArray::try_new(cell_fields(count), columns.into_iter().map(Derived::finish).collect(), None)?))
}

fn json_values(call: &Call) -> Result<ArrayRef> {
    let (texts, root) = (call.text(0)?, Node::of(call)?);
    let (mut values, mut lengths, mut found) = (Derived::new(&texts), Vec::with_capacity(call.rows), Vec::new());
    for (row, json) in texts.iter().enumerate() {
        Walk::whole(&root, json, &mut found);
        found.iter().for_each(|value| values.push(row, Some(&value.text())));
        lengths.push(found.len());
    }
    let item = Arc::new(Field::new_list_field(DataType::Utf8View, true));
    Ok(Arc::new(ListArray::try_new(
        item,
        OffsetBuffer::from_lengths(lengths),
        values.finish(),
        texts.nulls().cloned(),
    )?))
}
