//! One pass over a JSON text that finds the values at many paths.
//!
//! A path is keys joined by dots. A number in it picks an item of an array, and `*` stands for every item. A key
//! in another letter case matches where the exact one is absent. Numbers keep their spelling.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The wanted paths, as a tree.
#[derive(Default)]
pub(super) struct Node {
    /// The numbers of the paths that end here.
    pub ends: Vec<usize>,
    /// Whether to report each value here as [`ITEM`], ahead of what is found within it.
    pub is_item: bool,
    children: Vec<(String, Node)>,
}

/// Stands for a path's number where an item begins.
pub(super) const ITEM: usize = usize::MAX;

impl Node {
    /// The tree of these paths, numbered from 0.
    pub fn of(paths: &[&str]) -> Self {
        let mut root = Self::default();
        for (number, path) in paths.iter().enumerate() {
            root.at(path).ends.push(number);
        }
        root
    }

    /// The node at `path` below this one, made if need be.
    pub fn at(&mut self, path: &str) -> &mut Self {
        path.split('.').fold(self, |node, key| {
            let index = node.children.iter().position(|(name, _)| name == key).unwrap_or_else(|| {
                node.children.push((key.to_owned(), Self::default()));
                node.children.len() - 1
            });
            &mut node.children[index].1
        })
    }

    /// Leaves in `found` the values of `json` that are not null, in its order. Text that is not JSON has none.
    pub fn find<'a>(&self, json: Option<&'a str>, found: &mut Vec<Found<'a>>) {
        found.clear();
        if json.is_some_and(|json| Walk { node: self, place: Place::ROOT, found }.text(json).is_err()) {
            found.clear();
        }
    }

    fn exact(&self, key: &str) -> Option<&Self> {
        self.children.iter().find(|(name, _)| name == key).map(|(_, child)| child)
    }

    /// The node of an object's key, and whether it is spelled exactly so. The key may itself hold dots.
    fn member(&self, key: &str) -> Option<(&Self, bool)> {
        let lower = |text| str::chars(text).flat_map(char::to_lowercase);
        let is_ascii = key.is_ascii();
        let is_alike = |name| {
            str::len(name) == key.len()
                && if is_ascii { key.eq_ignore_ascii_case(name) } else { lower(name).eq(lower(key)) }
        };
        let alike = || self.children.iter().find(|(name, _)| is_alike(name)).map(|(_, child)| (child, false));
        self.exact(key).map(|child| (child, true)).or_else(alike).or_else(|| {
            let (first, rest) = key.split_at(key.bytes().position(|byte| byte == b'.')?);
            self.exact(first)?.member(&rest[1..])
        })
    }
}

/// How a value was reached.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Whether every key on the way had the letter case of the path.
    pub is_exact: bool,
    /// Its position, from 1, in the outermost array and in the next. It is 0 where there is none.
    pub positions: [u32; 2],
}

impl Place {
    const ROOT: Self = Self { is_exact: true, positions: [0; 2] };
}

/// A value at one of the paths.
pub(super) struct Found<'a> {
    pub path: usize,
    pub place: Place,
    pub json: &'a str,
}

/// A JSON string without its quotes and escapes; any other value as it is written.
pub(super) fn unquote(json: &str) -> Cow<'_, str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if memchr::memchr(b'\\', inner.as_bytes()).is_none() => inner.into(),
        // Half a surrogate pair is no text, so such a string keeps its escapes.
        Some(inner) => serde_json::from_str::<String>(json).map_or(inner.into(), Cow::Owned),
        None => json.into(),
    }
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct Walk<'w, 'a> {
    node: &'w Node,
    place: Place,
    found: &'w mut Vec<Found<'a>>,
}

impl<'a> Walk<'_, 'a> {
    fn text(self, json: &'a str) -> serde_json::Result<()> {
        let mut parser = serde_json::Deserializer::from_str(json);
        parser.deserialize_any(self)?;
        parser.end()
    }
}

impl<'a> DeserializeSeed<'a> for Walk<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, parser: D) -> Result<(), D::Error> {
        let Self { node, place, .. } = self;
        if node.is_item {
            self.found.push(Found { path: ITEM, place, json: "" });
        }
        if node.ends.is_empty() {
            return parser.deserialize_any(self);
        }
        let json = <&RawValue>::deserialize(parser)?.get();
        if json != "null" {
            self.found.extend(node.ends.iter().map(|&path| Found { path, place, json }));
        }
        if node.children.is_empty() { Ok(()) } else { self.text(json).map_err(Error::custom) }
    }
}

/// A path that leads into a plain value finds nothing there.
macro_rules! nothing_within {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'a> Visitor<'a> for Walk<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    nothing_within!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(Key(key)) = object.next_key()? {
            match self.node.member(&key) {
                Some((node, is_exact)) => {
                    let place = Place { is_exact: is_exact && self.place.is_exact, ..self.place };
                    object.next_value_seed(Walk { node, place, found: self.found })?;
                }
                None => drop(object.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<(), A::Error> {
        for index in 0u32.. {
            let mut place = self.place;
            if let Some(position) = place.positions.iter_mut().find(|position| **position == 0) {
                *position = index + 1;
            }
            let mut wanted = self.node.children.iter().filter(|(name, _)| name == "*" || name.parse() == Ok(index));
            let item = match (wanted.next(), wanted.next()) {
                (None, _) => array.next_element::<IgnoredAny>()?.map(drop),
                (Some((_, node)), None) => array.next_element_seed(Walk { node, place, found: self.found })?,
                (Some(one), Some(other)) => {
                    let Some(item) = array.next_element::<&RawValue>()? else { break };
                    for (_, node) in [one, other] {
                        Walk { node, place, found: self.found }.deserialize(item).map_err(Error::custom)?;
                    }
                    Some(())
                }
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }
}
