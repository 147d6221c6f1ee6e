//! varve.

mod error;

pub mod output;
pub mod read;

pub use error::{Error, Result};
