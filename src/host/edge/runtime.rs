//! Timers for a Durable Object. Any pending one keeps it from hibernating, so those for background
//! work run only while it is in use anyway. Its alarm covers the rest.

use std::cell::Cell;
use std::rc::Rc;

use tokio::sync::Notify;

use crate::host::web::WebRuntime;
use crate::model::runtime::{Runtime, Task, unless};

const LINGER_MILLIS: f64 = 2000.0;

#[derive(Default)]
struct Activity {
    letters: Cell<usize>,
    last: Cell<f64>,
    resumed: Notify,
    has_ended: Cell<bool>,
    ended: Notify,
}

pub struct ObjectRuntime(Rc<WebRuntime>, Rc<Activity>);

pub struct Awake(Rc<WebRuntime>, Rc<Activity>);

impl ObjectRuntime {
    pub fn new() -> Self {
        Self(Rc::new(WebRuntime::new(None)), Rc::default())
    }

    /// Drops the object's tasks, and what they hold. Its isolate lives on.
    pub fn end(&self) {
        self.1.has_ended.set(true);
        self.1.ended.notify_waiters();
    }

    pub fn stay_awake(&self) -> Awake {
        if self.1.letters.replace(self.1.letters.get() + 1) == 0
            && self.uptime() - self.1.last.get() >= LINGER_MILLIS
        {
            self.1.resumed.notify_waiters();
        }
        Awake(self.0.clone(), self.1.clone())
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        self.1.letters.update(|letters| letters - 1);
        self.1.last.set(self.0.uptime());
    }
}

impl Runtime for ObjectRuntime {
    fn now(&self) -> i64 {
        self.0.now()
    }

    fn uptime(&self) -> f64 {
        self.0.uptime()
    }

    fn sleep(&self, millis: f64) -> Task<'static, ()> {
        self.0.sleep(millis)
    }

    fn doze(&self, millis: f64) -> Task<'static, ()> {
        let (runtime, activity, due) = (self.0.clone(), self.1.clone(), self.uptime() + millis);
        Box::pin(async move {
            while runtime.uptime() < due {
                if activity.letters.get() == 0 && runtime.uptime() - activity.last.get() >= LINGER_MILLIS {
                    activity.resumed.notified().await;
                } else {
                    runtime.sleep((due - runtime.uptime()).clamp(1.0, LINGER_MILLIS)).await;
                }
            }
        })
    }

    fn hold(&self, millis: f64) -> Task<'static, ()> {
        self.sleep(millis)
    }

    fn yield_now(&self) -> Task<'static, ()> {
        self.0.yield_now()
    }

    fn spawn(&self, task: Task<'static, ()>) {
        let activity = self.1.clone();
        self.0.spawn(Box::pin(async move {
            if !activity.has_ended.get() {
                unless(activity.ended.notified(), task).await;
            }
        }));
    }

    fn random(&self) -> u64 {
        self.0.random()
    }
}
