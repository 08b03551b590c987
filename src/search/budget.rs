//! The time that a call may take.

use crate::bail;
use crate::model::Result;
use crate::model::runtime::{Pacer, Runtime};

/// Lets other work have its turn during a long call, and on a server ends one that takes too long.
pub struct Budget<'a> {
    runtime: &'a dyn Runtime,
    deadline: f64,
    pacer: Pacer,
}

impl<'a> Budget<'a> {
    pub fn new(runtime: &'a dyn Runtime, millis: Option<f64>) -> Self {
        let deadline = millis.map_or(f64::INFINITY, |millis| runtime.uptime() + millis);
        Self { runtime, deadline, pacer: Pacer::default() }
    }

    pub async fn spend(&self) -> Result<()> {
        if self.pacer.pace(self.runtime).await > self.deadline {
            bail!(LimitExceeded, "the call ran past the server's time limit");
        }
        Ok(())
    }
}
