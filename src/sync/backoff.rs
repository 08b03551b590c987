//! Pauses between attempts.

use crate::model::runtime::Runtime;

const FIRST_MILLIS: f64 = 200.0;
const LONGEST_MILLIS: f64 = 30_000.0;
const LONGEST_ASKED_MILLIS: f64 = 3_600_000.0;

#[derive(Default)]
pub struct Backoff {
    failures: i32,
}

impl Backoff {
    /// Doubles each time, and is never shorter than the server `asked`. Its random part keeps the
    /// clients of a server that has just come back from all arriving at once.
    pub fn next(&mut self, asked: Option<f64>, runtime: &dyn Runtime) -> f64 {
        let full = (FIRST_MILLIS * 2f64.powi(self.failures)).min(LONGEST_MILLIS);
        self.failures = (self.failures + 1).min(16);
        let jitter = full / 2.0 * (runtime.random() % 1000) as f64 / 1000.0;
        asked.unwrap_or(0.0).min(LONGEST_ASKED_MILLIS).max(full / 2.0) + jitter
    }
}
