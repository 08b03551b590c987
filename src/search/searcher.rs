//! Runs search commands on an engine, and keeps its indexes up to date in the background.

use std::cell::RefCell;
use std::collections::BTreeMap;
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
use crate::table::pins::Pins;
use crate::table::view::View;
use crate::table::{Engine, Sink, again_if_busy};

const SNAPSHOT_MILLIS: f64 = 60_000.0;
/// What making and committing the largest segment takes.
const STEP_BYTES: usize = 16 << 20;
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

pub struct Searcher<S: Store> {
    engine: Engine<S>,
    cache: Cache,
    /// Of all tables, for as long as the store does not change.
    readers: RefCell<BTreeMap<Id, Rc<Reader<S::Snapshot>>>>,
    snapshots: Rc<Pins<Reader<S::Snapshot>>>,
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
        let (cache, (readers, turns)) =
            (Cache::new(engine.usage().0.cache.limit_bytes / 3), Default::default());
        let snapshots = Pins::new(engine.runtime.clone());
        let searcher = Rc::new(Self { engine, cache, readers, snapshots, turns });
        if searcher.engine.can_write() {
            searcher.engine.runtime.spawn(boxed(searcher.clone().tend()));
        }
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
        let mut attempt = async |sink: &mut dyn Sink| match (call, scan_options(options)?) {
            (SearchCall::Status, _) => boxed(self.status(table, name)).await,
            (SearchCall::Snapshot, _) => {
                let id = self.snapshots.pin(self.reader(table, name).await?, SNAPSHOT_MILLIS);
                Ok(Value::integer(id as i64).into())
            }
            (_, Some(scan)) => self.search(&*self.pinned(table, scan)?, options, caller, sink).await,
            _ => self.search(&*self.reader(table, name).await?, options, caller, sink).await,
        };
        self.retrying(sink, &mut attempt).await.map(Reply::Packed)
    }

    /// Starts again with new readers if their snapshot has been compacted away.
    pub async fn retrying<T>(
        &self,
        sink: &mut dyn Sink,
        attempt: &mut impl AsyncFnMut(&mut dyn Sink) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = async |sink: &mut dyn Sink| {
            let outcome = attempt(sink).await;
            if outcome.as_ref().is_err_and(|error| error.code() == Code::Busy) {
                self.readers.take();
            }
            self.engine.lend_memory(self.cache.weight());
            outcome
        };
        again_if_busy(sink, &mut attempt).await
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
            self.engine.lend_memory(self.cache.weight() + if step.is_complete { 0 } else { STEP_BYTES });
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

                self.engine.catalog_changes().await;
                continue;
            }
            self.engine.runtime.doze(TICK_MILLIS).await;
            let version = Some(self.engine.last_version());
            self.readers.borrow_mut().retain(|_, reader| Some(reader.view.data.base().version()) == version);
            busy_ticks = if std::mem::replace(&mut seen, version) == version { 0 } else { busy_ticks + 1 };
            if version != tended && busy_ticks % MOST_BUSY_TICKS == 0 {
                // After a failure, the next search meets the same and reports it.
                self.build(None).await.ok();
                tended = version;
            }
        }
    }

    fn pinned(&self, table: &str, scan: Options<'_>) -> Result<Rc<Reader<S::Snapshot>>> {
        let (id, table) =
            (scan.required("snapshot").integer(0..=i64::MAX)?, self.engine.known_catalog().table(table)?);
        let reader =
            self.snapshots.renew(id as u64, SNAPSHOT_MILLIS).filter(|it| it.table.lineage == table.lineage);
        reader.ok_or_else(|| {
            error!(InvalidToken, "the scan's snapshot has expired, a minute after it was last read")
        })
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
