//! Snapshots that outlast a call, for a reader that comes back for more.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use crate::model::runtime::{Runtime, boxed};

const MOST: usize = 256;
const TICK_MILLIS: f64 = 1000.0;

struct Pin<T> {
    id: u64,
    until: f64,
    held: Rc<T>,
}

pub struct Pins<T> {
    runtime: Rc<dyn Runtime>,
    is_lasting: bool,
    /// The last used comes first.
    all: RefCell<VecDeque<Pin<T>>>,
}

impl<T: 'static> Pins<T> {
    pub fn new(runtime: Rc<dyn Runtime>) -> Rc<Self> {
        Rc::new(Self { runtime, is_lasting: true, all: RefCell::default() })
    }

    /// For readers who come back at once or never, so an idle host may go to sleep and forget them.
    #[cfg(feature = "edge")]
    pub fn brief(runtime: Rc<dyn Runtime>) -> Rc<Self> {
        Rc::new(Self { runtime, is_lasting: false, all: RefCell::default() })
    }

    /// Holds it for `millis`. Its id cannot be guessed, and fits a JavaScript number.
    pub fn pin(self: &Rc<Self>, held: Rc<T>, millis: f64) -> u64 {
        let mut all = self.all.borrow_mut();
        if all.is_empty() {
            self.runtime.spawn(boxed(self.clone().let_go()));
        }
        let known = all.iter().position(|pin| Rc::ptr_eq(&pin.held, &held)).and_then(|at| all.remove(at));
        let id = known.map_or_else(|| self.runtime.random() >> 11, |known| known.id);
        all.truncate(MOST - 1);
        all.push_front(Pin { id, until: self.runtime.uptime() + millis, held });
        id
    }

    pub fn renew(self: &Rc<Self>, id: u64, millis: f64) -> Option<Rc<T>> {
        let held = self.all.borrow().iter().find(|pin| pin.id == id)?.held.clone();
        self.pin(held.clone(), millis);
        Some(held)
    }

    async fn let_go(self: Rc<Self>) {
        while !self.all.borrow().is_empty() {
            if self.is_lasting { self.runtime.hold(TICK_MILLIS) } else { self.runtime.doze(TICK_MILLIS) }
                .await;
            let uptime = self.runtime.uptime();
            self.all.borrow_mut().retain(|pin| pin.until > uptime);
        }
    }
}
