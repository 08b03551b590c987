//! Chooses the one tab that holds the connection. It only saves work: two tabs that sync at once do no harm.
//!
//! It needs no Web Lock, which a page on plain HTTP lacks and a frozen tab keeps. Followers ask and
//! the leader answers, because a hidden tab gets its messages at once and its timers late.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::status::Health;
use super::wire;
use crate::model::runtime::Runtime;
use crate::table::News;

pub const ASK_MILLIS: f64 = 1500.0;

pub type Hear = Box<dyn Fn(&[u8])>;

/// The other tabs that sync the same database.
pub trait Tabs {
    fn announce(&self, message: &[u8]);
    /// `None` ends listening for good.
    fn listen(&self, listener: Option<Hear>);
}

/// A tab that took over beats one that did not, and an older tab a newer.
type Rank = (u64, Reverse<i64>, u64);

#[derive(Serialize, Deserialize)]
enum Message {
    Ask,
    Lead(Rank, Health),
    Resign,
    Nudge,
    News(Vec<News>),
}

/// What a message leaves for the syncer to do.
pub enum Heard {
    Nothing,
    Nudge,
    News(Vec<News>),
}

pub struct Election {
    tabs: Rc<dyn Tabs>,
    rank: Cell<Rank>,
    highest_term: Cell<u64>,
    is_leader: Cell<bool>,
    has_answer: Cell<bool>,
    /// The leader's, whichever tab that is.
    pub health: RefCell<Health>,
}

impl Election {
    /// Leads until it hears of a better tab, so that a tab by itself loses no time.
    pub fn new(tabs: Rc<dyn Tabs>, runtime: &dyn Runtime) -> Self {
        let (highest_term, has_answer, health) = Default::default();
        let rank = Cell::new((0, Reverse(runtime.now()), runtime.random()));
        Self { tabs, rank, highest_term, is_leader: Cell::new(true), has_answer, health }
    }

    pub fn is_leader(&self) -> bool {
        self.is_leader.get()
    }

    fn send(&self, message: &Message) {
        self.tabs.announce(&wire::encode(message));
    }

    pub fn proclaim(&self) {
        if self.is_leader() {
            self.send(&Message::Lead(self.rank.get(), self.health.borrow().clone()));
        }
    }

    pub fn nudge_leader(&self) {
        if !self.is_leader() {
            self.send(&Message::Nudge);
        }
    }

    pub fn spread(&self, news: &[News]) {
        self.send(&Message::News(news.to_vec()));
    }

    /// Called every [`ASK_MILLIS`].
    pub fn check_on_leader(&self) {
        match (self.is_leader(), self.has_answer.take()) {
            (true, _) => {}
            (false, true) => self.send(&Message::Ask),
            (false, false) => self.take_over(),
        }
    }

    fn take_over(&self) {
        let (_, age, chance) = self.rank.get();
        self.rank.set((self.highest_term.get() + 1, age, chance));
        self.is_leader.set(true);
        self.proclaim();
    }

    pub fn resign(&self) {
        if self.is_leader.take() {
            self.has_answer.set(true);
            self.send(&Message::Resign);
        }
    }

    pub fn leave(&self) {
        self.resign();
        self.tabs.listen(None);
    }

    pub fn hear(&self, message: &[u8]) -> Heard {
        match wire::decode(message) {
            Ok(Message::Lead(rank, health)) if !self.is_leader() || rank > self.rank.get() => {
                self.highest_term.update(|term| term.max(rank.0));
                self.is_leader.set(false);
                self.has_answer.set(true);
                self.health.replace(health);
            }
            Ok(Message::Ask | Message::Lead(..)) => self.proclaim(),
            Ok(Message::Resign) if !self.is_leader() => self.take_over(),
            Ok(Message::News(news)) => return Heard::News(news),
            Ok(Message::Nudge) if self.is_leader() => return Heard::Nudge,
            _ => {}
        }
        Heard::Nothing
    }
}
