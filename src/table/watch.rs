//! Live queries. Each commit, from any tab, is checked against the watchers of the partitions that
//! it wrote to; a query runs again only if a changed row was in its result or now passes its filter.

use std::cell::{Cell, RefCell};
use std::hash::Hasher;
use std::ops::Range;
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};
use tokio::sync::Notify;
use xxhash_rust::xxh64::{Xxh64, xxh64};

use super::Sink;
use super::bell::Bell;
use super::catalog::Table;
use super::chores::LONGEST_DOZE_MILLIS;
use super::engine::Engine;
use super::keyspace::{self, Id, Kind};
use super::matcher::Matcher;
use super::query::{Effort, Planner, Walk};
use super::record::Record;
use super::row::{Lens, Row};
use super::view::View;
use crate::error;
use crate::kv::{CONTINUE, Entries, KeyRange, Snapshot, Store};
use crate::model::access::Caller;
use crate::model::command::{Query, WatchStep};
use crate::model::reply::Reply;
use crate::model::runtime::{boxed, either};
use crate::model::{Result, key};

/// A tab that dies between its commit and its announcement is noticed within this time.
const POLL_MILLIS: f64 = 2000.0;
const LEAST_REST_MILLIS: f64 = 5.0;
const REST_PER_WORK: f64 = 10.0;

#[derive(Default)]
pub struct Watchers {
    by_id: RefCell<HashMap<u32, Rc<Watcher>>>,
    /// By the start of the row keys that they watch: a table's prefix, or one partition's.
    by_scope: RefCell<HashMap<Vec<u8>, Vec<Rc<Watcher>>>>,
    is_polling: Cell<bool>,
    /// The last look for other tabs' commits met an error that will not pass.
    pub has_failed: Cell<bool>,
}

#[derive(Default)]
struct Watcher {
    table: String,
    query: Query,
    /// With none, any write in its scopes concerns the watcher.
    last: RefCell<Option<Outcome>>,
    scopes: RefCell<Vec<Vec<u8>>>,
    /// The pause before a run for expiry, so that a stream of expiring rows cannot hog the page.
    rest_millis: Cell<f64>,
    is_stale: Cell<bool>,
    is_stopped: Cell<bool>,
    wake: Notify,
}

/// What a client needs to know when to run its live query again.
pub struct Followed {
    pub digest: u64,
    /// The encoding of the one partition that matters, or empty if any may.
    pub partition: Vec<u8>,
    pub expires_in: Option<i64>,
}

/// What a run of the query found.
struct Outcome {
    table: Rc<Table>,
    digest: u64,
    /// The hashes of the keys in the result.
    keys: HashSet<u64>,
    /// When a row that was looked at next loses something.
    expiry: Option<i64>,
    now: i64,
}

impl Watcher {
    fn mark_stale(&self) {
        self.is_stale.set(true);
        self.wake.notify_one();
    }

    /// Looks at a commit's writes to rows within one of the watcher's scopes.
    fn note_rows(&self, writes: &Entries, mut rows: Range<usize>) {
        let last = self.last.borrow();
        let Some(last) = last.as_ref().filter(|_| !self.is_stale.get()) else { return self.mark_stale() };
        let (lens, matcher) = (
            Lens::new(&last.table, last.now, &self.query.view),
            Matcher::new(&last.table, &self.query.filter),
        );
        // A row that fails now may pass once a cell has expired, and the watcher must know when.
        let minds_all = last.table.can_expire() && self.query.filter.gains_by_loss();
        let is_affected = |at| {
            let key = keyspace::rest(writes.key(at));
            let passes = |record: Record<'_>| {
                record.is_wide() || lens.row(key, record).is_some_and(|row| matcher.matches(Some(&row)))
            };
            writes.value(at).is_some_and(|value| minds_all || Record::decode(value).ok().is_none_or(passes))
                || !last.keys.is_empty() && last.keys.contains(&xxh64(key, 0))
        };
        if rows.any(is_affected) {
            self.mark_stale();
        }
    }

    /// Takes up the table's new definition, which is `None` if it has been dropped.
    fn note_table(&self, id: Id, new: Option<&Rc<Table>>) {
        let has_index =
            |table: &Table| self.query.index.as_ref().is_none_or(|name| table.index(name).is_ok());
        match (&mut *self.last.borrow_mut(), new) {
            (Some(last), _) if last.table.id != id => {}
            (Some(last), Some(new))
                if (new.settings, new.skew()) == (last.table.settings, last.table.skew())
                    && has_index(new) =>
            {
                last.table = new.clone()
            }
            _ => self.mark_stale(),
        }
    }
}

impl Watchers {
    pub fn is_empty(&self) -> bool {
        self.by_scope.borrow().is_empty()
    }

    fn set_scopes(&self, watcher: &Rc<Watcher>, scopes: Vec<Vec<u8>>) {
        if *watcher.scopes.borrow() == scopes {
            return;
        }
        let mut by_scope = self.by_scope.borrow_mut();
        for scope in watcher.scopes.replace(scopes) {
            let others = by_scope.entry(scope.clone()).or_default();
            others.retain(|other| !Rc::ptr_eq(other, watcher));
            if others.is_empty() {
                by_scope.remove(&scope);
            }
        }
        for scope in watcher.scopes.borrow().iter() {
            by_scope.entry(scope.clone()).or_default().push(watcher.clone());
        }
    }

    fn stop(&self, watcher: &Rc<Watcher>) {
        self.set_scopes(watcher, Vec::new());
        watcher.is_stopped.set(true);
        watcher.mark_stale();
    }

    pub fn stop_all(&self) {
        self.by_id.take().values().for_each(|watcher| self.stop(watcher));
        self.note_writes(None);
    }

    /// `None` stands for writes unknown.
    pub fn note_writes(&self, writes: Option<&Entries>) {
        let by_scope = self.by_scope.borrow();
        let everyone = || by_scope.values().flatten();
        let Some(writes) = writes.filter(|_| !by_scope.is_empty()) else {
            return everyone().for_each(|watcher| watcher.mark_stale());
        };
        let [tables, rows, others] =
            [Kind::Table, Kind::Row, Kind::Replica].map(|kind| writes.seek(&[kind as u8]));
        for at in tables..rows {
            let Some(id) = Kind::Table.id_in(writes.key(at)) else { continue };
            let table = writes.value(at).and_then(|value| Table::decode(value).ok()).map(Rc::new);
            everyone().for_each(|watcher| watcher.note_table(id, table.as_ref()));
        }
        for by_partition in [false, true] {
            let mut start = rows;
            while start < others {
                let (key, rest) = (writes.key(start), keyspace::rest(writes.key(start)));
                let scope = &key
                    [..key.len() - rest.len() + if by_partition { key::partition(rest).len() } else { 0 }];
                let end = (start..others).find(|&at| !writes.key(at).starts_with(scope)).unwrap_or(others);
                by_scope
                    .get(scope)
                    .into_iter()
                    .flatten()
                    .for_each(|watcher| watcher.note_rows(writes, start..end));
                start = end;
            }
        }
    }
}

impl<S: Store> Engine<S> {
    pub(super) async fn step_watch(&self, id: u32, step: WatchStep, sink: &mut dyn Sink) -> Result<Reply> {
        let stopped = || error!(Closed, "the live query has been stopped");
        let watcher = match step {
            WatchStep::Start { table, query } => {
                let watcher = Rc::new(Watcher {
                    table,
                    query: *query,
                    is_stale: Cell::new(true),
                    ..Watcher::default()
                });
                self.watchers.by_id.borrow_mut().insert(id, watcher.clone());
                watcher
            }
            WatchStep::Statement(_) => return Err(super::engine::needs_full()),
            WatchStep::Next => self.watchers.by_id.borrow().get(&id).cloned().ok_or_else(stopped)?,
            WatchStep::Stop => {
                self.watchers
                    .by_id
                    .borrow_mut()
                    .remove(&id)
                    .iter()
                    .for_each(|watcher| self.watchers.stop(watcher));
                return Ok(Reply::Done);
            }
        };
        loop {
            self.wait_until_stale(&watcher).await;
            if watcher.is_stopped.get() {
                return Err(stopped());
            }
            let started = self.runtime.uptime();
            let shown = watcher.last.borrow().as_ref().map(|last| last.digest);
            let mut run = async |view: View<S::Snapshot>, sink: &mut dyn Sink| {
                Ok((
                    view.run_watched(&watcher.table, &watcher.query, sink).await?,
                    view.data.base().version(),
                ))
            };
            // What woke the watcher has been applied already, so only the first run checks for more.
            let ((outcome, scopes), version) = self.retrying(shown.is_none(), sink, &mut run).await?;
            if watcher.is_stopped.get() {
                return Err(stopped());
            }
            let rest = (REST_PER_WORK * (self.runtime.uptime() - started)).max(LEAST_REST_MILLIS);
            watcher.rest_millis.set(rest);
            let is_new = shown != Some(outcome.digest);
            watcher.last.replace(Some(outcome));
            watcher.is_stale.set(self.store.last_seen().version() != version);
            self.watch_scopes(&watcher, scopes);
            if is_new {
                return Ok(Reply::Done);
            }
            sink.reset();
        }
    }

    /// One run of a live query that a client keeps, so that the server need not.
    pub async fn follow(
        &self,
        table: &str,
        query: &Query,
        caller: &Caller,
        sink: &mut dyn Sink,
    ) -> Result<Followed> {
        let mut run = async |mut view: View<S::Snapshot>, sink: &mut dyn Sink| {
            view.confine(&*view.catalog.table(table)?, caller)?;
            view.run_watched(table, query, sink).await
        };
        let (Outcome { digest, expiry, now, .. }, scopes) = self.retrying(true, sink, &mut run).await?;
        let partition = if let [only] = &scopes[..] { keyspace::rest(only).to_vec() } else { Vec::new() };
        Ok(Followed { digest, partition, expires_in: expiry.map(|expiry| expiry - now) })
    }

    async fn wait_until_stale(&self, watcher: &Watcher) {
        while !watcher.is_stale.get() {
            let expiry = watcher.last.borrow().as_ref().and_then(|last| last.expiry);
            match expiry.map(|expiry| (expiry - self.runtime.now()) as f64) {
                None => watcher.wake.notified().await,
                Some(wait) if wait <= 0.0 => {
                    return either(watcher.wake.notified(), self.runtime.doze(watcher.rest_millis.get()))
                        .await;
                }
                Some(wait) => {
                    either(watcher.wake.notified(), self.runtime.doze(wait.min(LONGEST_DOZE_MILLIS))).await
                }
            }
        }
    }

    /// Waits at most `millis` for a write to `table` after the store's `version`.
    pub(super) async fn wait_for_write(&self, table: Id, version: u64, millis: f64) {
        if self.store.last_seen().version() == version {
            let wake = Rc::default();
            let _bell = self.hang_bell(Kind::Row.range(table), None, &wake);
            either(wake.notified(), self.runtime.sleep(millis)).await;
        }
    }

    fn watch_scopes(&self, watcher: &Rc<Watcher>, scopes: Vec<Vec<u8>>) {
        self.watchers.set_scopes(watcher, scopes);
        self.keep_up_with_other_tabs();
    }

    pub(crate) fn hang_bell(&self, range: KeyRange, since: Option<u64>, wake: &Rc<Notify>) -> Bell {
        self.keep_up_with_other_tabs();
        self.bells.hang(range, since, wake)
    }

    pub(super) fn is_watched(&self) -> bool {
        !(self.is_closed.get() || self.watchers.is_empty() && self.bells.is_empty())
    }

    fn keep_up_with_other_tabs(&self) {
        if !self.watchers.is_polling.replace(true) {
            let engine = self.clone();
            self.runtime.spawn(boxed(async move {
                while engine.is_watched() {
                    engine.runtime.doze(POLL_MILLIS).await;
                    engine.catch_up_for_watchers().await;
                }
                engine.watchers.is_polling.set(false);
            }));
        }
    }

    pub(super) async fn catch_up_for_watchers(&self) {
        let failure = if self.is_watched() { self.store.refresh().await.err() } else { None };
        self.watchers
            .has_failed
            .set(failure.is_some_and(|error| error.code() != crate::model::Code::StorageUnavailable));
        if self.watchers.has_failed.get() {
            self.bells.note_writes(None);
            // Each watcher then meets the error itself, and reports it.
            for watcher in self.watchers.by_id.borrow().values() {
                watcher.last.take();
                watcher.mark_stale();
            }
        }
    }
}

impl<S: Snapshot> View<S> {
    /// Streams the query's rows, and gives what it found with the scopes to watch.
    async fn run_watched(
        &self,
        table: &str,
        query: &Query,
        sink: &mut dyn Sink,
    ) -> Result<(Outcome, Vec<Vec<u8>>)> {
        let table = self.catalog.table(table)?;
        let query = self.expand(&table, query)?;
        let (planner, lens) = (Planner::new(&table, &query)?, Lens::new(&table, self.now, &query.view));
        let ttl = table.lifetime();
        let effort = Effort {
            oldest_version: ttl.map(|_| Cell::new(i64::MAX)),
            minds_failing_rows: query.filter.gains_by_loss(),
            ..Effort::default()
        };
        let (mut digest, mut keys) = (Xxh64::new(0), HashSet::new());
        let mut emit = |_: &[u8], row: &Row<'_>| {
            keys.insert(xxh64(row.key, 0));
            digest.write(row.key);
            // Summed, because the same cells may be stored in another order.
            let mut cells: u64 = 0;
            row.each_cell(|column, value| cells = cells.wrapping_add(xxh64(value.0, xxh64(column.name, 0))))?;
            digest.write_u64(cells);
            sink.row(Some(row), false).and(CONTINUE)
        };
        let walk = Walk { view: self, lens: &lens, plan: &planner.best()?, effort: &effort };
        walk.in_order(&query, None, query.limit, &mut emit).await?;

        let narrowed = planner.key_ranges();
        let partition =
            |range: &KeyRange| Kind::Row.key(table.id, key::partition(keyspace::rest(&range.start)));
        let mut scopes: Vec<_> =
            narrowed.ranges.iter().filter(|_| narrowed.fixed > 0).map(partition).collect();
        scopes.dedup();
        if scopes.is_empty() {
            scopes.push(Kind::Row.key(table.id, &[]));
        }
        let expiry = effort.oldest_version.zip(ttl).and_then(|(oldest, ttl)| oldest.get().checked_add(ttl));
        Ok((Outcome { table: table.clone(), digest: digest.finish(), keys, expiry, now: self.now }, scopes))
    }
}
