//! Readers: bytes into records.

mod sink;

pub use sink::{JSON_COLUMN, Omission, Row, Sink, Table};
