//! Live queries and tunnels over `connect()`. The server keeps nothing of them: it says what to wait
//! for, and the client asks again when that has changed.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use bytes::Bytes;
use hashbrown::HashMap;
use tokio::sync::Notify;

use super::Remote;
use crate::error;
use crate::model::parse::Arguments;
use crate::model::runtime::{boxed, either};
use crate::model::{Code, Result, limits};
use crate::sync::backoff::Backoff;
use crate::sync::listener::Subscription;
use crate::sync::wire::{Answer, Call, Lead};

/// A tunnel's read gives its caller a chance to stop this often, and a clock may jump meanwhile.
const TICK_MILLIS: f64 = 1000.0;

#[derive(Default)]
pub struct Live {
    watches: RefCell<HashMap<i64, Rc<Watch>>>,
    /// By table. One outlasts the read that made it, or each tick would cost a connection.
    tunnel_waits: RefCell<HashMap<String, Weak<TunnelWait>>>,
}

struct Watch {
    request: Bytes,
    /// Of the last run, with the time at which one of its rows expires.
    lead: RefCell<(Lead, Option<i64>)>,
    is_stopped: Cell<bool>,
    wake: Rc<Notify>,
}

struct TunnelWait(Subscription, Rc<Notify>);

impl Watch {
    fn stop(&self) {
        self.is_stopped.set(true);
        self.wake.notify_one();
    }
}

impl Live {
    pub fn stop_all(&self) {
        self.watches.take().values().for_each(|watch| watch.stop());
    }
}

impl Remote {
    fn now(&self) -> i64 {
        self.clock.as_ref().unwrap_or(&self.link.runtime).now()
    }

    fn subscribe(&self, table: &str, lead: &Lead, wake: &Rc<Notify>) -> Option<Subscription> {
        Some(self.listener.subscribe(table, lead.partition.clone(), self.wallet.last()?, lead.ticket, wake))
    }

    pub(super) async fn step_watch(
        self: &Rc<Self>,
        mut arguments: Arguments<'_>,
        request: &Bytes,
    ) -> Result<Answer> {
        let stopped = || error!(Closed, "the live query has been stopped");
        let id = arguments.take("the id").integer(0..=limits::SAFE_INTEGER)?;
        let watch = match arguments.take("the step").str()? {
            "start" | "sql" => {
                let (lead, is_stopped, wake) = Default::default();
                let watch = Rc::new(Watch { request: request.clone(), lead, is_stopped, wake });
                self.live.watches.borrow_mut().insert(id, watch.clone());
                return Ok(self.run_watch(&watch, None).await?.unwrap_or_default());
            }
            "next" => self.live.watches.borrow().get(&id).cloned().ok_or_else(stopped)?,
            _ => {
                self.live.watches.borrow_mut().remove(&id).iter().for_each(|watch| watch.stop());
                return Ok(Answer::default());
            }
        };
        let (mut backoff, mut is_stale) = (Backoff::default(), false);
        loop {
            if is_stale || !self.await_change(&watch).await {
                either(
                    watch.wake.notified(),
                    self.link.runtime.sleep(backoff.next(None, &*self.link.runtime)),
                )
                .await;
            }
            if watch.is_stopped.get() {
                return Err(stopped());
            }
            let shown = watch.lead.borrow().0.digest;
            is_stale = match self.run_watch(&watch, Some(shown)).await {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => false,
                Err(error) if error.code().is_retryable() || error.code() == Code::Closed => true,
                Err(error) => return Err(error),
            };
        }
    }

    /// `None` if the rows are those that were `shown`.
    async fn run_watch(self: &Rc<Self>, watch: &Watch, shown: Option<u64>) -> Result<Option<Answer>> {
        let mut answer = self.send(false, Call { shown, ..Call::of(watch.request.clone()) }).await?;
        let lead = answer.lead.take().unwrap_or_default();
        let (is_new, expiry) =
            (Some(lead.digest) != shown, lead.expires_in.map(|millis| self.now().saturating_add(millis)));
        watch.lead.replace((lead, expiry));
        Ok(is_new.then_some(answer))
    }

    /// Gives `false` if waiting failed.
    async fn await_change(&self, watch: &Watch) -> bool {
        let expiry = watch.lead.borrow().1;
        let subscribe = |lead: &Lead| {
            lead.tables
                .iter()
                .map(|table| self.subscribe(table, lead, &watch.wake))
                .collect::<Option<Vec<_>>>()
        };
        let Some(subscriptions) = subscribe(&watch.lead.borrow().0) else { return false };
        loop {
            let left = expiry.map(|expiry| (expiry - self.now()) as f64);
            match (subscriptions.iter().find_map(Subscription::outcome), left) {
                (Some(outcome), _) => return outcome.is_ok(),
                _ if watch.is_stopped.get() || left.is_some_and(|left| left <= 0.0) => return true,
                (_, Some(left)) => {
                    either(watch.wake.notified(), self.link.runtime.doze(left.min(TICK_MILLIS))).await
                }
                (_, None) => watch.wake.notified().await,
            }
        }
    }

    /// The server gives a lead in the place of waiting itself.
    pub(super) async fn read_tunnel(
        self: &Rc<Self>,
        mut arguments: Arguments<'_>,
        request: &Bytes,
    ) -> Result<Answer> {
        let answer = self.send(false, Call::of(request.clone())).await?;
        let table = arguments.take("the table's name").str()?;
        let Some(wait) = answer.lead.as_ref().and_then(|lead| self.tunnel_wait(table, lead)) else {
            return Ok(answer);
        };
        let (tick, own) = (self.link.runtime.sleep(TICK_MILLIS), wait.clone());
        let rung = async {
            wait.1.notified().await;
            // Another tunnel on the table may be waiting too.
            wait.1.notify_one();
            if wait.0.outcome().is_some_and(|outcome| outcome.is_err()) {
                std::future::pending().await
            }
        };
        either(rung, tick).await;
        let linger = self.link.runtime.doze(TICK_MILLIS / 4.0);
        self.link.runtime.spawn(boxed(async move {
            linger.await;
            drop(own);
        }));
        Ok(answer)
    }

    fn tunnel_wait(&self, table: &str, lead: &Lead) -> Option<Rc<TunnelWait>> {
        let mut waits = self.live.tunnel_waits.borrow_mut();
        waits.retain(|_, wait| wait.upgrade().is_some_and(|wait| wait.0.outcome().is_none()));
        waits.get(table).and_then(Weak::upgrade).or_else(|| {
            let wake = Rc::default();
            let wait = Rc::new(TunnelWait(self.subscribe(table, lead, &wake)?, wake));
            waits.insert(table.to_owned(), Rc::downgrade(&wait));
            Some(wait)
        })
    }
}
