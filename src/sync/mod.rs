//! A server's clients, as state machines over a [`Network`] that the host supplies.
//!
//! A [`Syncer`] keeps a local database's synced tables in step with a server. A [`Remote`] has no
//! local copy, and sends each call. Both learn of changes through one [`listener`] request.

mod backoff;
mod election;
mod link;
mod listener;
mod remote;
mod status;
mod syncer;
pub mod wire;

pub use backoff::Backoff;
pub use election::Tabs;
pub use link::{HttpRequest, HttpResponse, Link, Network, Proof, Tokens, Wallet};
pub use remote::Remote;
pub use status::{State, Status, Update};
pub use syncer::Syncer;
