//! Checks JSON records, and gathers the dotted paths that they hold.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::read::limits;

/// A tree of the keys seen so far. Node 0 is the record itself.
pub struct Paths {
    nodes: Vec<Node>,
}

#[derive(Default)]
struct Node {
    key: String,
    path: String,
    children: HashMap<String, usize>,
    /// The children in the order of the latest record, which the next one nearly always repeats.
    order: Vec<usize>,
}

impl Default for Paths {
    fn default() -> Self {
        Self { nodes: vec![Node::default()] }
    }
}

impl Paths {
    /// Fails unless `record` is one JSON object. It must have passed [`is_too_deep`].
    pub fn add(&mut self, record: &str) -> serde_json::Result<()> {
        let known = self.nodes.len();
        let result = self.walk(0, record);
        if result.is_err() && self.nodes.len() > known {
            self.nodes.truncate(known);
            for node in &mut self.nodes {
                node.children.retain(|_, child| *child < known);
                node.order.clear();
            }
        }
        result
    }

    pub fn into_list(self) -> Vec<String> {
        self.nodes.into_iter().skip(1).map(|node| node.path).collect()
    }

    fn walk(&mut self, node: usize, object: &str) -> serde_json::Result<()> {
        let mut parser = serde_json::Deserializer::from_str(object);
        parser.deserialize_map(Members { paths: self, node })?;
        parser.end()
    }

    /// None once the tree is full, as it gets when an object's keys are data.
    fn child(&mut self, parent: usize, position: usize, key: &str) -> Option<usize> {
        let expected = self.nodes[parent].order.get(position).copied();
        if let Some(child) = expected.filter(|&child| self.nodes[child].key == key) {
            return Some(child);
        }
        let child = match self.nodes[parent].children.get(key) {
            Some(&child) => child,
            None if self.nodes.len() > limits::COLUMNS * if parent == 0 { 2 } else { 1 } => return None,
            None => {
                let child = self.nodes.len();
                let path = if parent == 0 { key.into() } else { format!("{}.{key}", self.nodes[parent].path) };
                self.nodes.push(Node { key: key.into(), path, ..Node::default() });
                self.nodes[parent].children.insert(key.into(), child);
                child
            }
        };
        let order = &mut self.nodes[parent].order;
        match order.get_mut(position) {
            Some(slot) => *slot = child,
            None => order.push(child),
        }
        Some(child)
    }
}

struct Members<'a> {
    paths: &'a mut Paths,
    node: usize,
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Members<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut position = 0;
        while let Some((Key(key), value)) = members.next_entry::<Key, &RawValue>()? {
            if let Some(child) = self.paths.child(self.node, position, &key)
                && value.get().starts_with('{')
            {
                self.paths.walk(child, value.get()).map_err(serde::de::Error::custom)?;
            }
            position += 1;
        }
        Ok(())
    }
}

pub fn is_too_deep(json: &str) -> bool {
    if memchr::memchr2_iter(b'{', b'[', json.as_bytes()).nth(limits::JSON_DEPTH).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    json.bytes().any(|byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > limits::JSON_DEPTH
    })
}
