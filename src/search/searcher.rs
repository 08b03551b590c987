//! Runs search commands on an engine, and keeps its indexes up to date in the background.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use tokio::sync::Mutex;

use super::Budget;
use super::index::{Cache, Deletions, Effort, Postings, Segment, State, Step, own_field};
use super::query::{Parser, Scope};
use super::request::{OPTIONS, Request, scan_options};
use super::run::{Rows, Search};
use crate::error;
use crate::kv::{Snapshot, Store};
use crate::model::access::Caller;
use crate::model::command::SearchCall;
use crate::model::parse::{self, Input, Options};
use crate::model::reply::{Reply, SearchStats, Stats};
use crate::model::runtime::boxed;
use crate::model::value::{Owned, Value};
use crate::model::{Code, Result};
use crate::table::bounds::Bounds;
use crate::table::catalog::{SearchIndex, Table};
use crate::table::keyspace::Id;
use crate::table::view::View;
use crate::table::{Engine, READ_ATTEMPTS, Sink};

const SNAPSHOT_MILLIS: f64 = 60_000.0;
const MOST_SNAPSHOTS: usize = 256;
const TICK_MILLIS: f64 = 500.0;
/// Under steady writes, the background still catches up after so many ticks.
const MOST_BUSY_TICKS: u32 = 20;

/// An index with the view that it is up to date with.
pub struct Reader<S> {
    view: View<S>,
    table: Rc<Table>,
    index: SearchIndex,
    state: State,
    deletions: Vec<Deletions>,
}

/// With its id, and when it was last used.
type Pinned<S> = (u64, f64, Rc<Reader<S>>);

pub struct Searcher<S: Store> {
    engine: Engine<S>,
    cache: Cache,
    /// Of all tables, for as long as the store does not change.
    readers: RefCell<BTreeMap<Id, Rc<Reader<S::Snapshot>>>>,
    snapshots: RefCell<VecDeque<Pinned<S::Snapshot>>>,
    /// So that no two callers index the same rows.
    turns: RefCell<BTreeMap<Id, Rc<Mutex<()>>>>,
}

impl<S: Snapshot> Reader<S> {
    /// With the rows that the index has.
    pub fn view(&self) -> View<S> {
        self.view.pristine()
    }

    async fn segments<'a>(
        &'a self,
        cache: &'a Cache,
        bounds: Option<Bounds>,
        budget: Option<&'a Budget<'a>>,
    ) -> Result<Vec<Segment<'a, S>>> {
        let mut segments = Vec::with_capacity(self.deletions.len());
        for (summary, deletions) in self.state.segments.iter().zip(&self.deletions) {
            let (data, index, spec) = (&self.view.data, self.index.id, &*self.index.spec);
            let mut segment =
                Segment { data, cache, index, spec, summary, deletions, budget, reach: 0..summary.rows };
            if let Some(bounds) = &bounds {
                boxed(segment.confine(&bounds.keys)).await?;
            }
            segments.extend((!segment.reach.is_empty() && summary.deleted < summary.rows).then_some(segment));
        }
        Ok(segments)
    }
}

impl<S: Store> Searcher<S> {
    pub fn start(engine: Engine<S>) -> Rc<Self> {
        let (cache, (readers, snapshots, turns)) =
            (Cache::new(engine.usage().0.cache.limit_bytes / 4), Default::default());
        let searcher = Rc::new(Self { engine, cache, readers, snapshots, turns });
        searcher.engine.runtime.spawn(boxed(searcher.clone().tend()));
        searcher
    }

    pub async fn execute(
        &self,
        table: &str,
        call: SearchCall,
        options: &Owned,
        caller: &Caller,
        sink: &mut dyn Sink,
    ) -> Result<Reply> {
        let (_running, options) =
            (self.engine.enter()?, parse::arguments(&options.0)?.take("search").options(&OPTIONS)?);
        let name = options.parse("index", Input::str)?;
        let mut attempts = 0;
        loop {
            let answer = async {
                match (call, scan_options(options)?) {
                    (SearchCall::Status, _) => boxed(self.status(table, name)).await,
                    (SearchCall::Snapshot, _) => Ok(self.pin(self.reader(table, name).await?)),
                    (_, Some(scan)) => self.search(&*self.pinned(table, scan)?, options, caller, sink).await,
                    _ => self.search(&*self.reader(table, name).await?, options, caller, sink).await,
                }
            };
            match answer.await {
                Err(error) if error.code() == Code::Busy && attempts < READ_ATTEMPTS => attempts += 1,
                answer => return answer.map(Reply::Packed),
            }
            self.readers.take();
            sink.reset();
        }
    }

    async fn search(
        &self,
        reader: &Reader<S::Snapshot>,
        options: Options<'_>,
        caller: &Caller,
        sink: &mut dyn Sink,
    ) -> Result<Owned> {
        let (request, budget) = (
            Request::parse(&reader.index.spec, options)?,
            Budget::new(&*self.engine.runtime, caller.time_limit_millis),
        );
        let segments =
            reader.segments(&self.cache, Bounds::of(&reader.table, caller)?, Some(&budget)).await?;
        let rows = Rows { view: &reader.view, table: &reader.table };
        Search { request: &request, segments: &segments, rows, budget: &budget }.run(sink).await
    }

    /// Visits the key and the score of every hit, in no order.
    pub async fn each_hit(
        &self,
        reader: &Reader<S::Snapshot>,
        query: &Owned,
        caller: &Caller,
        budget: &Budget<'_>,
        visit: &mut dyn FnMut(Vec<u8>, f32) -> Result<()>,
    ) -> Result<()> {
        let arguments = Owned::array([query.clone()]);
        let query =
            Parser::new(&reader.index.spec).query(parse::arguments(&arguments.0)?.take("the search"))?;
        let segments = reader.segments(&self.cache, Bounds::of(&reader.table, caller)?, Some(budget)).await?;
        query.prepare(&segments, true, budget).await?;
        for (place, segment) in segments.iter().enumerate() {
            for hit in Scope::new(segment, place, None).await?.run(&query).await?.iter() {
                visit(segment.term_at(own_field::KEY, hit.document).await?, hit.score)?;
            }
            budget.spend().await?;
        }
        Ok(())
    }

    /// For when a snapshot has been compacted away.
    pub fn forget_readers(&self) {
        self.readers.take();
    }

    pub async fn reader(&self, table: &str, name: Option<&str>) -> Result<Rc<Reader<S::Snapshot>>> {
        let view = self.engine.view().await?;
        let (found, version) = (view.catalog.table(table)?, view.data.base().version());
        let known = self.readers.borrow().get(&found.search_index(name)?.id).cloned();
        match known.filter(|it| it.view.data.base().version() == version) {
            Some(reader) if !found.can_expire() || reader.view.now == view.now => Ok(reader),
            _ => boxed(self.catch_up(table, name, Effort::Hurried)).await,
        }
    }

    async fn catch_up(
        &self,
        table: &str,
        name: Option<&str>,
        effort: Effort,
    ) -> Result<Rc<Reader<S::Snapshot>>> {
        loop {
            let id = self.engine.known_catalog().table(table)?.search_index(name)?.id;
            let turn = self.turns.borrow_mut().entry(id).or_default().clone();
            let (_turn, _running, mut view) =
                (turn.lock().await, self.engine.enter()?, self.engine.view().await?);
            let table = view.catalog.table(table)?;
            let index = table.search_index(name)?.clone();
            let mut step =
                Step::take(&mut view, (&table, &index), &self.cache, &*self.engine.runtime, effort).await?;
            if step.is_worth_keeping {
                // On a full disk, a search that has all it needs goes on.
                step.commit(&self.engine).await.or_else(|error| {
                    if step.is_complete && effort == Effort::Hurried { Ok(()) } else { Err(error) }
                })?;
            }
            if step.is_complete {
                let (state, mut deletions) = (step.state, Vec::new());
                for summary in &state.segments {
                    deletions.push(Deletions::load(&view.data, index.id, summary).await?);
                }
                let reader = Rc::new(Reader { view, table, index, state, deletions });
                self.readers.borrow_mut().insert(reader.index.id, reader.clone());
                return Ok(reader);
            }
        }
    }

    /// Brings all of a table's search indexes up to date, or with none named those of every table.
    pub async fn build(&self, only: Option<&str>) -> Result<()> {
        let catalog = self.engine.view().await?.catalog;
        for table in catalog
            .visible()
            .filter(|table| only.is_none_or(|only| crate::table::is_same_name(only, &table.name)))
        {
            for index in &table.search_indexes {
                self.catch_up(&table.name, Some(&index.spec.name), Effort::Thorough).await?;
            }
        }
        Ok(())
    }

    async fn tend(self: Rc<Self>) {
        let (mut seen, mut tended, mut busy_ticks) = (None, None, 0);
        while self.engine.enter().is_ok() {
            if self.engine.known_catalog().visible().all(|table| table.search_indexes.is_empty()) {
                self.readers.take();
                self.snapshots.take();
                self.engine.catalog_changes().await;
                continue;
            }
            self.engine.runtime.doze(TICK_MILLIS).await;
            let (version, uptime) = (Some(self.engine.last_version()), self.engine.runtime.uptime());
            self.snapshots.borrow_mut().retain(|pinned| uptime - pinned.1 < SNAPSHOT_MILLIS);
            self.readers.borrow_mut().retain(|_, reader| Some(reader.view.data.base().version()) == version);
            busy_ticks = if std::mem::replace(&mut seen, version) == version { 0 } else { busy_ticks + 1 };
            if version != tended && busy_ticks % MOST_BUSY_TICKS == 0 {
                // After a failure, the next search meets the same and reports it.
                self.build(None).await.ok();
                tended = version;
            }
        }
    }

    fn pin(&self, reader: Rc<Reader<S::Snapshot>>) -> Owned {
        let (mut all, uptime) = (self.snapshots.borrow_mut(), self.engine.runtime.uptime());
        let known =
            all.iter().position(|pinned| Rc::ptr_eq(&pinned.2, &reader)).and_then(|at| all.remove(at));
        let id = known.map_or_else(|| self.engine.runtime.random() >> 11, |known| known.0);
        all.truncate(MOST_SNAPSHOTS - 1);
        all.push_front((id, uptime, reader));
        Value::integer(id as i64).into()
    }

    fn pinned(&self, table: &str, scan: Options<'_>) -> Result<Rc<Reader<S::Snapshot>>> {
        let (id, lineage) = (
            scan.required("snapshot").integer(0..=i64::MAX)? as u64,
            self.engine.known_catalog().table(table)?.lineage,
        );
        let found = self
            .snapshots
            .borrow()
            .iter()
            .find(|it| it.0 == id && it.2.table.lineage == lineage)
            .map(|it| it.2.clone());
        let reader = found.ok_or_else(|| {
            error!(InvalidToken, "the scan's snapshot has expired, a minute after it was last read")
        })?;
        self.pin(reader.clone());
        Ok(reader)
    }

    async fn status(&self, table: &str, name: Option<&str>) -> Result<Owned> {
        let view = self.engine.view().await?;
        let state = State::load(&view, view.catalog.table(table)?.search_index(name)?.id).await?;
        let (rows, total) = (state.rows(), if state.is_built() { 0 } else { state.total });
        let [rows, total] = [rows, total.max(rows)].map(|count| Value::integer(count as i64).into());
        Ok(Owned::object([("ready", Value::Bool(state.is_built()).into()), ("rows", rows), ("total", total)]))
    }

    pub async fn add_stats(&self, stats: &mut Stats) -> Result<()> {
        for table in &mut stats.tables {
            for index in self
                .engine
                .known_catalog()
                .find(&table.name)
                .map(|it| it.search_indexes.clone())
                .unwrap_or_default()
            {
                let (reader, mut mistyped) =
                    (self.reader(&table.name, Some(&index.spec.name)).await?, BTreeMap::new());
                for segment in reader.segments(&self.cache, None, None).await? {
                    for field in &index.spec.fields {
                        let Some(lists) = segment.seek(own_field::MISTYPED, field.name.as_bytes()).await?.1
                        else {
                            continue;
                        };
                        let rows = segment.postings(own_field::MISTYPED, &[lists.postings]).await?;
                        *mistyped.entry(&field.name).or_insert(0) +=
                            Postings::new(&rows).filter(|it| segment.shows(it.0)).count() as i64;
                    }
                }
                let mistyped = Owned::object(
                    mistyped
                        .into_iter()
                        .filter(|it| it.1 > 0)
                        .map(|(name, rows)| (name, Value::integer(rows).into())),
                );
                let (rows, segments) = (reader.state.rows(), reader.state.segments.len());
                table.search_indexes.push(SearchStats {
                    name: index.spec.name.clone(),
                    rows,
                    segments,
                    mistyped,
                });
            }
        }
        Ok(())
    }
}
