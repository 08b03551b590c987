//! What the engine needs from its host besides storage. Simulations supply a seeded one.

use std::cell::Cell;
use std::future::{Future, poll_fn};
use std::pin::{Pin, pin};
use std::task::Poll;

/// The engine runs on one thread, so none of its futures is `Send`.
pub type Task<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// Puts a future on the heap and keeps its code out of its caller's. A browser compiles WebAssembly a
/// function at a time, so a hot path that had its rare branches inlined would pay for them all.
#[inline(never)]
pub fn boxed<'a, T>(future: impl Future<Output = T> + 'a) -> Task<'a, T> {
    std::hint::black_box(Box::pin(future))
}

pub trait Runtime {
    /// Milliseconds since 1970, for versions and expiry. It may jump either way.
    fn now(&self) -> i64;
    /// Milliseconds on a clock that only moves forward, for leases and time slices.
    fn uptime(&self) -> f64;
    /// A timer that a caller is waiting on.
    fn sleep(&self, millis: f64) -> Task<'static, ()>;
    /// A timer for background work, which does not keep the process alive.
    fn doze(&self, millis: f64) -> Task<'static, ()>;
    /// The same, while something is held for a caller who will come back. A host must not forget it meanwhile.
    fn hold(&self, millis: f64) -> Task<'static, ()> {
        self.doze(millis)
    }
    /// Lets the host handle its pending events.
    fn yield_now(&self) -> Task<'static, ()>;
    /// Starts `task` once the caller's current turn has ended.
    fn spawn(&self, task: Task<'static, ()>);
    fn random(&self) -> u64;
}

/// Cuts long work into slices, so that the page stays responsive.
#[derive(Default)]
pub struct Pacer {
    slice_start: Cell<Option<f64>>,
    /// Since the slice began.
    steps: Cell<u32>,
}

impl Pacer {
    const SLICE_MILLIS: f64 = 6.0;
    /// On Cloudflare the clock stands still until the code yields.
    const STEPS_WITHOUT_TIME: u32 = 256;

    /// Gives the uptime before any pause.
    pub async fn pace(&self, runtime: &dyn Runtime) -> f64 {
        let now = runtime.uptime();
        self.slice_start.update(|start| start.or(Some(now)));
        self.steps.update(|steps| steps + 1);
        let is_frozen = self.steps.get() > Self::STEPS_WITHOUT_TIME && self.slice_start.get() == Some(now);
        if is_frozen || self.slice_start.get() <= Some(now - Self::SLICE_MILLIS) {
            self.steps.set(0);
            runtime.yield_now().await;
            self.slice_start.set(Some(runtime.uptime()));
        }
        now
    }
}

pub fn random_stream(runtime: &dyn Runtime) -> super::access::Stream {
    (u128::from(runtime.random()) << 64 | u128::from(runtime.random())).to_le_bytes()
}

/// What `work` gives, unless `limit` finishes first.
pub async fn unless<T>(limit: impl Future<Output = ()>, work: impl Future<Output = T>) -> Option<T> {
    let mut outcome = None;
    either(async { outcome = Some(work.await) }, limit).await;
    outcome
}

/// Waits for whichever of the two finishes first.
pub async fn either(first: impl Future<Output = ()>, second: impl Future<Output = ()>) {
    let (mut first, mut second) = (pin!(first), pin!(second));
    poll_fn(|context| match first.as_mut().poll(context) {
        Poll::Pending => second.as_mut().poll(context),
        ready => ready,
    })
    .await;
}
