//! The integration tests: one binary, a module per subject.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod ceasa;
mod documents;
mod faults;
pub mod harness;
mod kills;
mod links;
mod pdf;
mod commands;
mod docs;
mod export;
mod model;
mod printer;
mod procurement;
mod procurement_links;
mod pull;
mod sources;
pub mod stock;
mod upkeep;
mod scenarios;
