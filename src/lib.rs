//! varve.

mod error;

pub mod functions;
pub mod output;
pub mod parquet;
pub mod read;
pub mod store;

pub use error::{Error, Result};
