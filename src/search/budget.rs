//! The time that a call may take.

use std::cell::Cell;

use crate::bail;
use crate::model::Result;
use crate::model::runtime::Runtime;

const SLICE_MILLIS: f64 = 8.0;

/// Lets other work have its turn during a long call, and on a server ends one that takes too long.
pub struct Budget<'a> {
    runtime: &'a dyn Runtime,
    deadline: f64,
    slice_end: Cell<f64>,
}

impl<'a> Budget<'a> {
    pub fn new(runtime: &'a dyn Runtime, millis: Option<f64>) -> Self {
        let now = runtime.uptime();
        Self {
            runtime,
            deadline: now + millis.unwrap_or(f64::INFINITY),
            slice_end: Cell::new(now + SLICE_MILLIS),
        }
    }

    pub async fn spend(&self) -> Result<()> {
        let now = self.runtime.uptime();
        if now > self.deadline {
            bail!(LimitExceeded, "the call ran past the server's time limit");
        } else if now > self.slice_end.get() {
            self.runtime.yield_now().await;
            self.slice_end.set(self.runtime.uptime() + SLICE_MILLIS);
        }
        Ok(())
    }
}
