//! The `tabletide` binary: the server, and the tools that go with it.

mod cli;
mod client;
mod copy;
mod disk;
mod endpoint;
mod folder;
mod http;
mod integrity;
mod listen;
mod runtime;
mod serve;
mod shell;
mod store;
mod transfer;
mod worker;

pub use cli::main;
