//! Readers: bytes into records.

pub mod pdf;
mod sink;

pub use sink::{JSON_COLUMN, Omission, Row, Sink, Table};
