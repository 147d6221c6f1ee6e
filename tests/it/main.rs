//! The integration tests: one binary, a module per subject.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod ceasa;
mod documents;
pub mod harness;
mod pdf;
mod printer;
mod procurement;
mod pull;
mod sources;
