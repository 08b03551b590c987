//! Tabletide: sorted, partitioned, versioned tables.
//!
//! Each layer imports only from those listed after it:
//!
//! - [`host`] binds the engine to a platform's clock, storage, network and calling convention.
//! - `service` answers HTTP requests, with no sockets.
//! - [`sync`] is a server's clients: `db.sync()` and `connect()`.
//! - [`auth`] has keys, tokens and CORS.
//! - [`database`] gives each command to the layer that runs it.
//! - `transfer`, `sql` and `search` are in the full build only.
//! - [`table`] is the one implementation of table semantics.
//! - [`kv`] is an ordered key-value store with snapshots and atomic batches.
//! - [`model`] has values, keys, schemas, filters, commands and errors, and does no I/O.

pub mod auth;
pub mod database;
pub mod host;
pub mod kv;
pub mod model;
#[cfg(feature = "full")]
pub mod search;
#[cfg(feature = "service")]
pub mod service;
#[cfg(feature = "full")]
pub mod sql;
pub mod sync;
pub mod table;
#[cfg(feature = "full")]
pub mod transfer;
