//! A watched select runs again after any write to one of its tables, and answers if its rows differ.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hashbrown::HashMap;
use tokio::sync::Notify;

use super::call::Call;
use super::statements::{Seen, Statements};
use super::syntax::Statement;
use crate::kv::Store;
use crate::model::Result;
use crate::model::access::Caller;
use crate::model::command::WatchStep;
use crate::model::reply::Reply;
use crate::model::runtime::either;
use crate::model::value::Owned;
use crate::table::keyspace::Kind;
use crate::table::{Bell, Followed, Sink};
use crate::{bail, error};

/// A clock may jump, so a wait for an expiry looks at it this often.
const TICK_MILLIS: f64 = 1000.0;
/// So that a stream of writes or of expiring rows cannot hog the page.
const REST_PER_WORK: f64 = 2.0;

#[derive(Default)]
pub struct Watches(RefCell<HashMap<u32, Rc<Watch>>>);

struct Watch {
    call: Call,
    last: RefCell<Last>,
    wake: Rc<Notify>,
    is_stopped: Cell<bool>,
}

#[derive(Default)]
struct Last {
    digest: Option<u64>,
    bells: Vec<Bell>,
    expiry: Option<i64>,
    rest_millis: f64,
}

impl<S: Store> Statements<S> {
    pub fn is_watching(&self, id: u32) -> bool {
        self.watches.0.borrow().contains_key(&id)
    }

    async fn run_watched(&self, call: &Call, caller: &Caller, sink: &mut dyn Sink) -> Result<Seen> {
        let Statement::Select(select) = &call.statement else {
            bail!(InvalidSql, "only a SELECT can be watched")
        };
        let _running = self.engine.enter()?;
        self.select(call, select, caller, sink, true).await
    }

    /// One run of a watch that a client keeps. Also gives the tables to wait on.
    pub async fn follow(
        &self,
        arguments: &Owned,
        caller: &Caller,
        sink: &mut dyn Sink,
    ) -> Result<(Followed, Vec<String>)> {
        let call = Call::parse(arguments)?;
        let Seen { digest, expires_in } = self.run_watched(&call, caller, sink).await?;
        Ok((Followed { digest, partition: Vec::new(), expires_in }, call.tables))
    }

    pub async fn step_watch(&self, id: u32, step: WatchStep, sink: &mut dyn Sink) -> Result<Reply> {
        if let WatchStep::Statement(arguments) = &step {
            let (call, (last, wake, is_stopped)) = (Call::parse(arguments)?, Default::default());
            self.watches.0.borrow_mut().insert(id, Rc::new(Watch { call, last, wake, is_stopped }));
        }
        let stopped = || error!(Closed, "the live query has been stopped");
        let watch = self.watches.0.borrow().get(&id).cloned().ok_or_else(stopped)?;
        if let WatchStep::Stop = step {
            self.watches.0.borrow_mut().remove(&id);
            watch.is_stopped.set(true);
            watch.wake.notify_one();
            return Ok(Reply::Done);
        }
        loop {
            self.wait_until_stale(&watch).await;
            if watch.is_stopped.get() {
                return Err(stopped());
            }
            let (bells, runtime) = (self.hang_bells(&watch).await?, &self.engine.runtime);
            let (started, now) = (runtime.uptime(), runtime.now());
            let Seen { digest, expires_in } = self.run_watched(&watch.call, &Caller::default(), sink).await?;
            let (expiry, rest_millis) =
                (expires_in.map(|millis| now + millis), REST_PER_WORK * (runtime.uptime() - started));
            if watch.last.replace(Last { digest: Some(digest), bells, expiry, rest_millis }).digest
                != Some(digest)
            {
                return Ok(Reply::Done);
            }
            sink.reset();
        }
    }

    async fn hang_bells(&self, watch: &Watch) -> Result<Vec<Bell>> {
        drop((self.engine.enter()?, self.engine.view().await?));
        let (catalog, mut bells) = (self.engine.known_catalog(), Vec::new());
        for table in &watch.call.tables {
            let id = catalog.table(table)?.id;
            bells.extend(
                [Kind::Table, Kind::Row].map(|kind| self.engine.hang_bell(kind.range(id), None, &watch.wake)),
            );
        }
        Ok(bells)
    }

    async fn wait_until_stale(&self, watch: &Watch) {
        let runtime = &self.engine.runtime;
        while !watch.is_stopped.get() {
            let (is_stale, left, rest_millis) = {
                let last = watch.last.borrow();
                let left = last.expiry.map(|expiry| (expiry - runtime.now()) as f64);
                (
                    last.digest.is_none()
                        || last.bells.iter().any(Bell::has_rung)
                        || left.is_some_and(|it| it <= 0.0),
                    left,
                    last.rest_millis,
                )
            };
            match left {
                _ if is_stale && rest_millis < 1.0 => return runtime.yield_now().await,
                _ if is_stale => return runtime.sleep(rest_millis).await,
                Some(left) => either(watch.wake.notified(), runtime.doze(left.min(TICK_MILLIS))).await,
                None => watch.wake.notified().await,
            }
        }
    }
}
