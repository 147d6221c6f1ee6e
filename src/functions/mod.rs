//! The SQL functions that mappings and views use, by subject. `docs/functions.md` is their manual.
//!
//! Each takes any of Arrow's text types and gives `Utf8View`. Text that is a part of its input is not copied.

mod arg_min;
mod codes;
mod column;
pub(crate) mod function;
mod identity;
mod json_read;
mod json_shape;
mod json_walk;
mod json_write;
mod number;
mod rules;
mod text;
mod time;

use std::sync::{Arc, LazyLock};

use datafusion::logical_expr::{AggregateUDF, ScalarUDF};

pub use identity::{content_id, content_ids};
pub use number::{DecimalMark, is_mangled_key, parse_decimal};
pub use text::{clean, parse_bool};
pub use time::{DateOrder, parse_time};

/// Part of every cache fingerprint. Raise it when a function's answer changes.
pub const VERSION: u32 = 2;

/// A setting of a source that tells a parsing function how to read an ambiguous value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Convention {
    /// The decimal mark: `.`, `,` or empty.
    Decimal,
    /// `dmy`, `mdy` or empty.
    DateOrder,
    /// The IANA zone of times that state none.
    Zone,
}

static ALL: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
    let subjects = [
        codes::FUNCTIONS,
        identity::FUNCTIONS,
        json_read::FUNCTIONS,
        json_shape::FUNCTIONS,
        json_write::FUNCTIONS,
        number::FUNCTIONS,
        rules::FUNCTIONS,
        text::FUNCTIONS,
        time::FUNCTIONS,
    ];
    subjects.into_iter().flatten().map(|function| Arc::new(function.udf())).collect()
});

/// Every function, to register with a session.
pub fn all() -> Vec<Arc<ScalarUDF>> {
    ALL.clone()
}

/// Every aggregate function.
pub fn aggregates() -> Vec<Arc<AggregateUDF>> {
    vec![Arc::new(arg_min::udaf())]
}

/// The function of this name.
pub fn udf(name: &str) -> Option<Arc<ScalarUDF>> {
    ALL.iter().find(|udf| udf.name() == name).cloned()
}

/// The settings that a function takes after the text that it parses, in order.
pub fn conventions(name: &str) -> &'static [Convention] {
    match name {
        "parse_number" | "parse_money" | "parse_integer" => &[Convention::Decimal],
        "parse_date" | "parse_time" => &[Convention::DateOrder, Convention::Zone],
        _ => &[],
    }
}

#[cfg(test)]
mod tests;
