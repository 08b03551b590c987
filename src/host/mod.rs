//! The only code that touches a clock, randomness, storage, the network or the caller's language.

#[cfg(feature = "server")]
pub mod native;
#[cfg(target_arch = "wasm32")]
pub mod web;
