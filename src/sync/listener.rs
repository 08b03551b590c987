//! One long request that waits on behalf of all a client's tables and live queries.
//!
//! Its answer only says what has changed. That costs a round trip more than a stream of changes, but
//! no proxy can buffer it, a slow reader holds nothing on the server, and every ring is followed by a
//! request that is authorized anew.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::Notify;

use super::link::{Attempt, Link, Proof};
use super::wire::{self, Heard, Route, Topic, Topics};
use crate::model::Result;
use crate::model::exchange::Ticket;
use crate::model::runtime::{boxed, unless};

/// Those who were woken soon subscribe again. Waiting for them saves abandoning a request, and with
/// it a connection.
const LINGER_MILLIS: f64 = 100.0;

pub struct Listener {
    link: Rc<Link>,
    waiting: RefCell<Vec<Rc<Slot>>>,
    has_newcomers: Cell<bool>,
    changed: Notify,
    is_running: Cell<bool>,
}

struct Slot {
    table: String,
    partition: Vec<u8>,
    proof: Proof,
    since: Cell<Ticket>,
    outcome: RefCell<Option<Attempt<Ticket>>>,
    wake: Rc<Notify>,
}

/// Waits for one change, or one failure.
pub struct Subscription(Rc<Listener>, Rc<Slot>);

impl Subscription {
    /// A change comes with a ticket that covers it.
    pub fn outcome(&self) -> Option<Attempt<Ticket>> {
        self.1.outcome.borrow().clone()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.0.remove(&self.1);
        self.0.changed.notify_one();
    }
}

impl Listener {
    pub fn new(link: Rc<Link>) -> Rc<Self> {
        let (waiting, has_newcomers, changed, is_running) = Default::default();
        Rc::new(Self { link, waiting, has_newcomers, changed, is_running })
    }

    pub fn subscribe(
        self: &Rc<Self>,
        table: &str,
        partition: Vec<u8>,
        proof: Proof,
        since: Ticket,
        wake: &Rc<Notify>,
    ) -> Subscription {
        let (table, since, wake) = (table.to_owned(), Cell::new(since), wake.clone());
        let slot = Rc::new(Slot { table, partition, proof, since, outcome: RefCell::default(), wake });
        self.waiting.borrow_mut().push(slot.clone());
        self.has_newcomers.set(true);
        self.changed.notify_one();
        if !self.is_running.replace(true) {
            self.link.runtime.spawn(boxed(self.clone().listen()));
        }
        Subscription(self.clone(), slot)
    }

    fn remove(&self, slot: &Rc<Slot>) {
        self.waiting.borrow_mut().retain(|other| !Rc::ptr_eq(other, slot));
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        while !holds() {
            self.changed.notified().await;
        }
    }

    async fn listen(self: Rc<Self>) {
        loop {
            self.has_newcomers.set(false);
            let slots = self.waiting.borrow().clone();
            if slots.is_empty() {
                return self.is_running.set(false);
            }
            let is_outdated = self.until(|| self.has_newcomers.get() || self.waiting.borrow().is_empty());
            if let Some(attempt) = unless(is_outdated, self.ask(&slots)).await {
                self.deliver(&slots, attempt);
                let are_back = self.until(|| self.waiting.borrow().len() >= slots.len());
                unless(self.link.runtime.doze(LINGER_MILLIS), are_back).await;
            }
        }
    }

    async fn ask(&self, slots: &[Rc<Slot>]) -> Attempt<Vec<Result<Heard>>> {
        let token =
            |slot: &Slot| if let Proof::Token(token) = &slot.proof { Some(token.clone()) } else { None };
        let topic = |slot: &Rc<Slot>| Topic {
            table: slot.table.clone(),
            token: token(slot).filter(|own| Some(own) != token(&slots[0]).as_ref()),
            partition: slot.partition.clone(),
            since: slot.since.get(),
        };
        let body = wire::encode(&Topics(slots.iter().map(topic).collect()));
        self.link.post(Route::Wait, &slots[0].proof, body.into()).await
    }

    fn deliver(&self, slots: &[Rc<Slot>], attempt: Attempt<Vec<Result<Heard>>>) {
        for (at, slot) in slots.iter().enumerate() {
            let outcome = match attempt.as_ref().map(|answers| answers.get(at)) {
                Ok(Some(Ok(Heard { has_changed: false, ticket }))) => {
                    slot.since.set(*ticket);
                    continue;
                }
                Ok(Some(Ok(heard))) => Ok(heard.ticket),
                Ok(Some(Err(error))) => Err(error.clone().into()),
                Ok(None) => Err(crate::error!(Unreachable, "the server's answer is garbled").into()),
                Err(failure) => Err(failure.clone()),
            };
            slot.outcome.replace(Some(outcome));
            slot.wake.notify_one();
            self.remove(slot);
        }
    }
}
