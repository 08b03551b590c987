//! The engine in a seeded simulation. `SEEDS=1000 cargo test` runs longer, and `SEED=7` one seed.

#![cfg(not(target_arch = "wasm32"))]
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod damage;
mod kills;
mod model;
mod store;
mod support;
mod sync;
mod tabs;
