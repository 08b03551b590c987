//! The only code that touches a clock, randomness, storage, the network or the caller's language.

#[cfg(all(feature = "edge", target_arch = "wasm32"))]
pub mod edge;
#[cfg(feature = "server")]
pub mod native;
#[cfg(target_arch = "wasm32")]
pub mod web;
