//! Clocks and timers, for the thread that runs the engine.

use std::cell::Cell;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::model::runtime::{Runtime, Task};

pub fn wall_clock() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as i64)
}

pub struct NativeRuntime {
    started: Instant,
    /// Stops the wall clock, for tests.
    pub fixed_time: Cell<Option<i64>>,
}

impl Default for NativeRuntime {
    fn default() -> Self {
        Self { started: Instant::now(), fixed_time: Cell::new(None) }
    }
}

impl Runtime for NativeRuntime {
    fn now(&self) -> i64 {
        self.fixed_time.get().unwrap_or_else(wall_clock)
    }

    fn uptime(&self) -> f64 {
        self.started.elapsed().as_secs_f64() * 1000.0
    }

    fn sleep(&self, millis: f64) -> Task<'static, ()> {
        Box::pin(tokio::time::sleep(Duration::from_micros((millis * 1000.0) as u64)))
    }

    fn doze(&self, millis: f64) -> Task<'static, ()> {
        self.sleep(millis)
    }

    fn yield_now(&self) -> Task<'static, ()> {
        Box::pin(tokio::task::yield_now())
    }

    /// Tokio's forced yields would let a later write reach the queue before an earlier one.
    fn spawn(&self, task: Task<'static, ()>) {
        tokio::task::spawn_local(tokio::task::unconstrained(task));
    }

    fn random(&self) -> u64 {
        #[expect(clippy::expect_used, reason = "the server cannot run on a system with no randomness")]
        getrandom::u64().expect("the system gives no random numbers")
    }
}
