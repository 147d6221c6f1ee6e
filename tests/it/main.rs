//! The integration tests: one binary, a module per subject.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod ceasa;
pub mod harness;
mod pdf;
mod printer;
mod sources;
