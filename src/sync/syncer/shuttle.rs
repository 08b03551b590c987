//! Keeps one table in step. Tables have their own tokens and outboxes, so none holds up another.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::{Mutex, Notify};

use super::Syncer;
use crate::kv::Store;
use crate::model::exchange::{Response, Ticket};
use crate::model::runtime::{boxed, either, unless};
use crate::model::value::Owned;
use crate::model::{Code, Error};
use crate::sync::backoff::Backoff;
use crate::sync::link::{Attempt, Wallet};
use crate::sync::listener::Subscription;
use crate::sync::status::{Health, State, differences};
use crate::sync::wire::{self, Route};
use crate::table::Backlog;

const MOST_BYTES: usize = 1 << 20;
const LEAST_BYTES: usize = 4 << 10;
/// A cursor that stood still for good would fall behind the server's log.
const REFRESH_MILLIS: f64 = 3_600_000.0;

pub struct Shuttle {
    pub id: u32,
    pub backlog: RefCell<Backlog>,
    pub health: RefCell<Health>,
    pub wake: Rc<Notify>,
    wallet: Wallet,
    turn: Mutex<()>,
    /// Of a push and of a page. It shrinks while a slow link or a proxy will not take them.
    bytes: Cell<usize>,
    /// A parcel that was refused for its size with no other beside it.
    too_large: Cell<Option<u64>>,
    /// Of the last exchange that left nothing to do, if the token may read.
    ticket: Cell<Option<Ticket>>,
    /// On the uptime clock: when the next exchange is wanted at the latest, and allowed at the earliest.
    due: Cell<f64>,
    paused_until: Cell<f64>,
    is_pause_asked_for: Cell<bool>,
    backoff: RefCell<Backoff>,
    is_retired: Cell<bool>,
}

impl Shuttle {
    pub fn set_backlog(&self, backlog: Backlog) {
        if backlog.pending > 0 {
            self.wake.notify_one();
        }
        self.backlog.replace(backlog);
    }

    pub fn nudge(&self) {
        if !self.is_pause_asked_for.get() {
            self.paused_until.set(0.0);
        }
        self.due.set(0.0);
        self.wake.notify_one();
    }

    pub fn retire(&self) {
        self.is_retired.set(true);
        self.wake.notify_one();
    }

    fn report(&self, state: State, last_error: Option<Error>) {
        let mut health = self.health.borrow_mut();
        (health.state, health.last_error) = (state, last_error);
    }
}

impl<S: Store> Syncer<S> {
    pub(super) fn launch(self: &Rc<Self>, backlog: Backlog) -> Rc<Shuttle> {
        let shuttle = Rc::new(Shuttle {
            id: backlog.id,
            wallet: Wallet::new(&backlog.table, self.tokens.clone()),
            backlog: RefCell::new(backlog),
            bytes: Cell::new(MOST_BYTES),
            health: RefCell::default(),
            wake: Rc::default(),
            turn: Mutex::default(),
            too_large: Cell::default(),
            ticket: Cell::default(),
            due: Cell::default(),
            paused_until: Cell::default(),
            is_pause_asked_for: Cell::default(),
            backoff: RefCell::default(),
            is_retired: Cell::default(),
        });
        let bell = self.engine.backlog_bell(Some(shuttle.id), &self.backlogs_changed);
        let (syncer, own) = (self.clone(), shuttle.clone());
        self.link.runtime.spawn(boxed(async move {
            syncer.keep_in_step(&own).await;
            drop(bell);
        }));
        shuttle
    }

    async fn keep_in_step(self: &Rc<Self>, shuttle: &Shuttle) {
        let runtime = &*self.link.runtime;
        let (mut subscription, mut deafness) = (None::<Subscription>, Backoff::default());
        while self.check_running().is_ok() && !shuttle.is_retired.get() {
            let now = runtime.uptime();
            if !self.election.is_leader() {
                subscription = None;
                shuttle.due.set(0.0);
                shuttle.wake.notified().await;
                continue;
            }
            if let Some(outcome) = subscription.as_ref().and_then(Subscription::outcome) {
                subscription = None;
                match outcome {
                    Ok(ticket) => {
                        deafness = Backoff::default();
                        // The news may be of this device's own push.
                        if !shuttle.ticket.get().is_some_and(|own| own.covers(ticket)) {
                            shuttle.due.set(0.0);
                        }
                    }
                    // Where waiting never works, this comes to polling.
                    Err(failure) => {
                        shuttle.ticket.set(None);
                        shuttle.due.set(
                            shuttle.due.get().min(now + deafness.next(failure.retry_after_millis, runtime)),
                        );
                    }
                }
            }
            let wanted = if shuttle.backlog.borrow().pending > 0 { 0.0 } else { shuttle.due.get() };
            let wait = wanted.max(shuttle.paused_until.get()) - now;
            if wait <= 0.0 {
                self.catch_up(shuttle).await.ok();
                continue;
            }
            if let (None, Some(ticket), Some(proof)) =
                (&subscription, shuttle.ticket.get(), shuttle.wallet.last())
            {
                let table = &shuttle.backlog.borrow().table;
                subscription = Some(self.listener.subscribe(table, Vec::new(), proof, ticket, &shuttle.wake));
            }
            either(shuttle.wake.notified(), runtime.doze(wait)).await;
        }
    }

    /// Exchanges until all that was waiting has been pushed and pulled, and notes how that went.
    pub(super) async fn catch_up(self: &Rc<Self>, shuttle: &Shuttle) -> Attempt<()> {
        let (_turn, runtime) = (shuttle.turn.lock().await, &*self.link.runtime);
        shuttle.due.set(runtime.uptime() + REFRESH_MILLIS);
        let outcome = async {
            while !self.exchange(shuttle).await? {
                shuttle.report(State::Syncing, None);
                self.publish();
            }
            Ok(self.survey(false).await?)
        };
        let outcome: Attempt<()> = outcome.await;
        match &outcome {
            Ok(()) => {
                shuttle.report(State::Idle, None);
                shuttle.backoff.take();
                shuttle.paused_until.take();
            }
            Err(failure) if matches!(failure.error.code(), Code::StorageCleared) => {
                self.end(failure.error.clone())
            }
            Err(failure) => {
                shuttle.report(State::after(&failure.error), Some(failure.error.clone()));
                let pause = shuttle.backoff.borrow_mut().next(failure.retry_after_millis, runtime);
                shuttle.paused_until.set(runtime.uptime() + pause);
                shuttle.is_pause_asked_for.set(failure.retry_after_millis.is_some());
                shuttle.ticket.set(None);
                shuttle.due.set(0.0);
            }
        }
        self.publish();
        outcome
    }

    /// Gives whether that was all.
    async fn exchange(&self, shuttle: &Shuttle) -> Attempt<bool> {
        // The app may take long over a token, and the request should be made of what is there by then.
        unless(self.until_stopped(), shuttle.wallet.proof(&self.link)).await.transpose()?;
        self.check_running()?;
        let mut outgoing = self.engine.outgoing(shuttle.id, shuttle.bytes.get()).await?;
        let parcels = &mut outgoing.request.parcels;
        if let Some(parcel) =
            parcels.first_mut().filter(|parcel| Some(parcel.number) == shuttle.too_large.get())
        {
            (parcel.steps, parcel.is_withdrawn) = (Owned::array([]), true);
            (parcel.mints, parcel.mentions) = Default::default();
        }
        let body = wire::encode(&outgoing.request);
        let (size, post) = (body.len(), shuttle.wallet.post(&self.link, Route::Sync, body.into()));
        let response = unless(self.until_stopped(), post).await;
        self.check_running()?;
        let response = match response.transpose() {
            Err(failure) if failure.may_be_too_large => {
                let is_refusal = failure.error.code() == Code::LimitExceeded;
                shuttle.bytes.set((if is_refusal { size } else { shuttle.bytes.get() } / 4).max(1));
                return match &outgoing.request.parcels[..] {
                    [only] if is_refusal && !only.is_withdrawn => {
                        shuttle.too_large.set(Some(only.number));
                        Ok(false)
                    }
                    [_, _, ..] if is_refusal => Ok(false),
                    _ => Err(failure),
                };
            }
            response => response?,
        };
        let Some(response) = response else { return Ok(false) };
        let mut ticket = None;
        if let Response::Done(outcome) = &response {
            ticket = Some(outcome.ticket).filter(|_| outcome.may_read);
            shuttle.health.borrow_mut().schema_differences =
                differences(&outgoing.request.table, outgoing.declared, outcome.settings);
        }
        shuttle.bytes.update(|bytes| (bytes + bytes / 4).clamp(LEAST_BYTES, MOST_BYTES));
        let installed = self.engine.install(outgoing, response).await?;
        self.announce(installed.news);
        if installed.is_complete {
            shuttle.ticket.set(ticket);
        }
        Ok(installed.is_complete)
    }
}
