//! Checks JSON records, and gathers the dotted paths that they hold.

use std::collections::HashMap;

use crate::json;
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
    /// Says whether `record` is one JSON object, within the limit of depth.
    pub fn add(&mut self, record: &str) -> bool {
        let known = self.nodes.len();
        let is_object = json::whole(record, |at| self.walk(0, record, at, limits::JSON_DEPTH)).is_some();
        if !is_object && self.nodes.len() > known {
            self.nodes.truncate(known);
            for node in &mut self.nodes {
                node.children.retain(|_, child| *child < known);
                node.order.clear();
            }
        }
        is_object
    }

    pub fn into_list(self) -> Vec<String> {
        self.nodes.into_iter().skip(1).map(|node| node.path).collect()
    }

    fn walk(&mut self, node: usize, record: &str, at: usize, depth: usize) -> Option<usize> {
        let (depth, mut position) = (depth.checked_sub(1)?, 0);
        json::members(record, at, |key, at| {
            position += 1;
            match self.child(node, position - 1, key) {
                Some(child) if record.as_bytes().get(at) == Some(&b'{') => self.walk(child, record, at, depth),
                _ => json::skip(record, at, depth),
            }
        })
    }

    /// None once the tree is full, as it gets when an object's keys are data.
    #[inline]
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
