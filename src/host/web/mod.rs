//! The engine as a WebAssembly module, for pages, workers and Node.
//!
//! A call comes in as packed bytes and is polled at once, so one that needs no I/O has been answered
//! by the time it returns to JavaScript.

mod executor;
mod runtime;

// The edge needs only those two, and whatever is exported stays in a module.
#[cfg(not(feature = "edge"))]
mod call;
#[cfg(not(feature = "edge"))]
mod connection;
#[cfg(not(feature = "edge"))]
mod encryption;
#[cfg(not(feature = "edge"))]
mod indexed_db;
#[cfg(not(feature = "edge"))]
mod local;
#[cfg(not(feature = "edge"))]
mod network;
#[cfg(not(feature = "edge"))]
mod remote;
#[cfg(not(feature = "edge"))]
mod syncing;
#[cfg(not(feature = "edge"))]
mod tape;
#[cfg(all(feature = "full", not(feature = "edge")))]
mod transfer;

use wasm_bindgen::prelude::*;

pub use self::executor::start as start_task;
#[cfg(not(feature = "edge"))]
pub use self::indexed_db::IndexedDbRecords;
pub use self::runtime::{Pending, Platform, WebRuntime};

#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

/// Must be called once, before anything else.
#[wasm_bindgen]
pub fn start(platform: Platform) {
    runtime::install(platform);
}

/// Runs the tasks that have been woken. The platform calls this when asked to, and sees any trap.
#[wasm_bindgen(js_name = runTasks)]
pub fn run_tasks() {
    executor::run_woken();
}
