//! A single-threaded executor with a virtual clock, which picks the next task at random.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use tabletide::model::runtime::{Runtime, Task};

pub const START_TIME: i64 = 1_800_000_000_000;
const STUCK_MICROS: u64 = 7200 * 1_000_000;

type OwnedTask = (Rc<Tab>, Task<'static, ()>);
type Ready = Arc<Mutex<Vec<u64>>>;

pub struct World {
    pub random: RefCell<fastrand::Rng>,
    micros: Cell<u64>,
    last_id: Cell<u64>,
    tasks: RefCell<BTreeMap<u64, OwnedTask>>,
    ready: Ready,
    timers: RefCell<BTreeMap<(u64, u64), Waker>>,
}

struct TaskWaker(u64, Ready);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.1.lock().unwrap().push(self.0);
    }
}

impl World {
    /// Runs `main` in a tab of its own until it ends.
    pub fn run<T: 'static>(seed: u64, main: impl AsyncFnOnce(Rc<Tab>) -> T + 'static) -> T {
        let world = Rc::new(Self {
            random: RefCell::new(fastrand::Rng::with_seed(seed)),
            micros: Cell::new(1000),
            last_id: Cell::new(0),
            tasks: RefCell::default(),
            ready: Ready::default(),
            timers: RefCell::default(),
        });
        let (tab, result) = (world.tab(), Rc::new(Cell::new(None)));
        let (own_tab, slot) = (tab.clone(), result.clone());
        tab.start(async move { slot.set(Some(main(own_tab).await)) });
        loop {
            world.step();
            if let Some(result) = result.take() {
                while !world.tasks.take().is_empty() {}
                return result;
            }
        }
    }

    pub fn tab(self: &Rc<Self>) -> Rc<Tab> {
        Rc::new_cyclic(|this| Tab {
            world: self.clone(),
            this: this.clone(),
            is_dead: Cell::new(false),
            frozen_until: Cell::new(0),
            lag_millis: Cell::new(0.0),
            wall_clock: Cell::new(None),
            skew: Cell::new(0),
        })
    }

    fn next_id(&self) -> u64 {
        self.last_id.replace(self.last_id.get() + 1)
    }

    fn wake_at(&self, micros: u64, waker: Waker) {
        self.timers.borrow_mut().insert((micros, self.next_id()), waker);
    }

    fn step(&self) {
        let mut timers = self.timers.borrow_mut();
        if self.ready.lock().unwrap().is_empty() {
            self.micros.set(self.micros.get().max(timers.first_key_value().expect("deadlock").0.0));
            assert!(self.micros.get() < STUCK_MICROS, "two hours have gone by");
        }
        while let Some(timer) = timers.first_entry().filter(|timer| timer.key().0 <= self.micros.get()) {
            timer.remove().wake();
        }
        drop(timers);
        let mut ready = self.ready.lock().unwrap();
        let at = self.random.borrow_mut().usize(..ready.len());
        let id = ready.swap_remove(at);
        drop(ready);
        self.micros.set(self.micros.get() + 5);
        let Some((tab, mut task)) = self.tasks.borrow_mut().remove(&id) else { return };
        let waker = Waker::from(Arc::new(TaskWaker(id, self.ready.clone())));
        if tab.frozen_until.get() > self.micros.get() {
            self.wake_at(tab.frozen_until.get(), waker);
        } else if tab.is_dead.get() || task.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
            return;
        }
        self.tasks.borrow_mut().insert(id, (tab, task));
    }
}

pub struct Tab {
    pub world: Rc<World>,
    this: std::rc::Weak<Tab>,
    pub is_dead: Cell<bool>,
    frozen_until: Cell<u64>,
    /// Added to each step of its transactions.
    pub lag_millis: Cell<f64>,
    /// Set to stop the wall clock.
    pub wall_clock: Cell<Option<i64>>,
    pub skew: Cell<i64>,
}

impl Tab {
    pub fn start(&self, task: impl Future<Output = ()> + 'static) {
        self.spawn(Box::pin(task));
    }

    pub fn freeze(&self, millis: u64) {
        self.frozen_until.set(self.world.micros.get() + millis * 1000);
    }

    pub fn below(&self, end: usize) -> usize {
        self.world.random.borrow_mut().usize(..end)
    }

    pub fn chance(&self, probability: f64) -> bool {
        (self.below(1 << 30) as f64) < probability * f64::from(1 << 30)
    }

    pub fn pick<T: Clone>(&self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }
}

impl Runtime for Tab {
    fn now(&self) -> i64 {
        self.wall_clock.get().unwrap_or(START_TIME + self.skew.get() + self.uptime() as i64)
    }

    fn uptime(&self) -> f64 {
        self.world.micros.get() as f64 / 1000.0
    }

    fn sleep(&self, millis: f64) -> Task<'static, ()> {
        let (world, mut is_set) = (self.world.clone(), false);
        let until = world.micros.get() + 1 + (millis * 1000.0) as u64;
        Box::pin(poll_fn(move |context| {
            if world.micros.get() >= until {
                return Poll::Ready(());
            }
            if !std::mem::replace(&mut is_set, true) {
                world.wake_at(until, context.waker().clone());
            }
            Poll::Pending
        }))
    }

    fn doze(&self, millis: f64) -> Task<'static, ()> {
        self.sleep(millis)
    }

    fn yield_now(&self) -> Task<'static, ()> {
        self.sleep(0.0)
    }

    fn spawn(&self, task: Task<'static, ()>) {
        let id = self.world.next_id();
        self.world.tasks.borrow_mut().insert(id, (self.this.upgrade().unwrap(), task));
        self.world.ready.lock().unwrap().push(id);
    }

    fn random(&self) -> u64 {
        self.world.random.borrow_mut().u64(..)
    }
}
