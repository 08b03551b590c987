//! The vocabulary that every layer shares. Nothing here does I/O.

pub mod access;
pub mod codec;
pub mod command;
pub mod error;
pub mod exchange;
pub mod filter;
#[cfg(feature = "full")]
pub mod json;
pub mod key;
pub mod limits;
pub mod order;
pub mod pack;
pub mod parse;
pub mod pattern;
pub mod reply;
pub mod runtime;
pub mod schema;
pub mod search;
pub mod time;
pub mod value;

pub use error::{Code, Error, Result};
