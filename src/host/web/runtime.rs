//! Clocks and timers.

use std::cell::{Cell, OnceCell};

use js_sys::{Function, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::executor;
use crate::model::limits;
use crate::model::runtime::{Runtime, Task};

#[wasm_bindgen]
extern "C" {
    /// What differs between a browser and Node. See `js/instance.ts`.
    pub type Platform;

    /// Has `runTasks` called in a microtask.
    #[wasm_bindgen(method)]
    pub(super) fn schedule(this: &Platform);

    #[wasm_bindgen(method)]
    fn sleep(this: &Platform, millis: f64, keeps_alive: bool) -> Pending;

    #[wasm_bindgen(method)]
    pub(super) fn post(
        this: &Platform,
        url: &str,
        headers: Vec<String>,
        body: Uint8Array,
        on_chunk: &JsValue,
    ) -> Pending;

    #[wasm_bindgen(method, js_name = yieldNow)]
    fn yield_now(this: &Platform) -> Promise;

    #[wasm_bindgen(method, js_name = defineName)]
    pub(super) fn define_name(this: &Platform, code: u32, name: &str);

    /// Hands over something that has to be closed if this instance traps.
    #[wasm_bindgen(method)]
    pub(super) fn adopt(this: &Platform, closable: &JsValue);

    #[wasm_bindgen(method)]
    pub(super) fn release(this: &Platform, closable: &JsValue);

    /// See `js/pending.ts`.
    pub type Pending;

    #[wasm_bindgen(method, getter)]
    fn promise(this: &Pending) -> Promise;

    #[wasm_bindgen(method)]
    fn cancel(this: &Pending);

    type Performance;

    /// Looked up once: the global is a getter that costs as much as `now` itself.
    #[wasm_bindgen(thread_local_v2, js_name = performance)]
    static PERFORMANCE: Performance;

    #[wasm_bindgen(method)]
    fn now(this: &Performance) -> f64;

    #[wasm_bindgen(js_namespace = crypto, js_name = getRandomValues)]
    fn fill_randomly(bytes: &mut [u8]);
}

thread_local! {
    static PLATFORM: OnceCell<Platform> = const { OnceCell::new() };
}

pub fn install(platform: Platform) {
    PLATFORM.with(|installed| drop(installed.set(platform)));
}

pub fn with_platform<T>(call: impl FnOnce(&Platform) -> T) -> T {
    PLATFORM.with(|platform| call(platform.get().unwrap_throw()))
}

pub struct WebRuntime {
    /// The user's clock, if they gave one.
    clock: Option<Function>,
    last_time: Cell<i64>,
}

impl WebRuntime {
    pub fn new(clock: Option<Function>) -> Self {
        Self { clock, last_time: Cell::new(0) }
    }
}

struct CancelOnDrop(Option<Pending>);

impl CancelOnDrop {
    fn disarm(&mut self) {
        self.0 = None;
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(Pending::cancel);
    }
}

impl Pending {
    pub fn outcome(self) -> impl Future<Output = Result<JsValue, JsValue>> {
        let (promise, mut guard) = (self.promise(), CancelOnDrop(Some(self)));
        async move {
            let outcome = JsFuture::from(promise).await;
            guard.disarm();
            outcome
        }
    }
}

fn settled<T>(work: impl Future<Output = T> + 'static) -> Task<'static, ()> {
    Box::pin(async { drop(work.await) })
}

impl Runtime for WebRuntime {
    /// Time stands still while the user's clock throws or gives something that is not a time.
    fn now(&self) -> i64 {
        let time = match &self.clock {
            Some(clock) => clock.call0(&JsValue::UNDEFINED).ok().and_then(|time| time.as_f64()),
            None => Some(js_sys::Date::now()),
        };
        if let Some(time) = time.filter(|time| (0.0..=limits::LATEST_TIME as f64).contains(time)) {
            self.last_time.set(time as i64);
        }
        self.last_time.get()
    }

    fn uptime(&self) -> f64 {
        PERFORMANCE.with(Performance::now)
    }

    fn sleep(&self, millis: f64) -> Task<'static, ()> {
        settled(with_platform(|platform| platform.sleep(millis, true)).outcome())
    }

    fn doze(&self, millis: f64) -> Task<'static, ()> {
        settled(with_platform(|platform| platform.sleep(millis, false)).outcome())
    }

    fn yield_now(&self) -> Task<'static, ()> {
        settled(JsFuture::from(with_platform(Platform::yield_now)))
    }

    fn spawn(&self, task: Task<'static, ()>) {
        executor::spawn(task);
    }

    fn random(&self) -> u64 {
        let mut bytes = [0; 8];
        fill_randomly(&mut bytes);
        u64::from_le_bytes(bytes)
    }
}
