//! Runs statements on an engine.

use std::cell::Cell;
use std::rc::Rc;

use hashbrown::HashMap;

use super::call::Call;
use super::change::Operations;
use super::expression::Expression;
use super::inspect::{self, Explanation};
use super::output::Objects;
use super::plan::{Planner, Search};
use super::prepared::{Plans, Prepared};
use super::run::{Memory, Run};
use super::syntax::{Select, Statement};
use super::watch::Watches;
use crate::error;
use crate::kv::Store;
use crate::model::access::Caller;
use crate::model::command::Operation;
use crate::model::reply::Reply;
use crate::model::runtime::boxed;
use crate::model::value::Owned;
use crate::model::{Code, Result};
use crate::search::{Budget, Reader, Searcher};
use crate::table::catalog::Table;
use crate::table::view::View;
use crate::table::{Engine, Sink};

/// On a server, since all other writers wait for a change.
const CHANGE_MILLIS: f64 = 2000.0;

/// May refuse a change for one of its writes.
type Vet = dyn Fn(&Table, &Operation) -> Result<()>;

pub struct Statements<S: Store> {
    pub(super) engine: Engine<S>,
    searcher: Rc<Searcher<S>>,
    /// What all running statements hold.
    memory: Rc<Cell<usize>>,
    plans: Plans,
    pub(super) watches: Watches,
}

/// What a watch needs to know of a run.
pub(super) struct Seen {
    pub digest: u64,
    pub expires_in: Option<i64>,
}

/// What a select's run takes besides its view and its plan.
struct Inputs<'a> {
    parameters: &'a [Expression],
    scores: &'a [HashMap<Vec<u8>, f32>],
    memory: &'a Memory<'a>,
    budget: &'a Budget<'a>,
}

impl<S: Store> Statements<S> {
    pub fn new(engine: Engine<S>, searcher: Rc<Searcher<S>>) -> Self {
        Self { engine, searcher, memory: Rc::default(), plans: Plans::default(), watches: Watches::default() }
    }

    /// A change takes its place among the writes when this is first polled.
    pub async fn execute(&self, arguments: &Owned, caller: &Caller, sink: &mut dyn Sink) -> Result<Reply> {
        let (_running, (text, values)) = (self.engine.enter()?, Call::unpack(arguments)?);
        if self.plans.has(text) && self.repeat(text, values, caller, sink).await? {
            return Ok(Reply::Done);
        }
        self.execute_parsed(Call::parse(arguments)?, caller, sink).await
    }

    pub async fn execute_parsed(&self, call: Call, caller: &Caller, sink: &mut dyn Sink) -> Result<Reply> {
        match &call.statement {
            Statement::Select(select) => {
                self.select(&call, select, caller, sink, false).await.map(|_| Reply::Done)
            }
            Statement::Change(_) => boxed(self.change(call, caller, Rc::new(|_, _| Ok(())))).await,
            _ => boxed(self.inspect(&call, caller)).await.map(Reply::Values),
        }
    }

    /// Runs a select by the plan that it had before. Gives `false` if that no longer holds.
    async fn repeat(
        &self,
        text: &str,
        values: Vec<Owned>,
        caller: &Caller,
        sink: &mut dyn Sink,
    ) -> Result<bool> {
        let view = self.engine.view().await?;
        let fits =
            |it: &Rc<Prepared>| (it.parameters, it.is_confined) == (values.len(), caller.reach.is_some());
        let Some(prepared) = self.plans.get(&view.catalog, text).filter(fits) else { return Ok(false) };
        let parameters: Vec<_> = values.into_iter().rev().map(Expression::constant).collect();
        let (memory, budget) = self.allowance(caller);
        let inputs = Inputs { parameters: &parameters, scores: &[], memory: &memory, budget: &budget };
        match self
            .run(view, &prepared, inputs, caller, Objects::new(&prepared.program.columns, sink, false))
            .await
        {
            Err(error) if error.code() == Code::Busy => sink.reset(),
            seen => return seen.map(|_| true),
        }
        Ok(false)
    }

    fn allowance(&self, caller: &Caller) -> (Memory<'_>, Budget<'_>) {
        (
            Memory { own: Cell::new(0), shared: &self.memory },
            Budget::new(&*self.engine.runtime, caller.time_limit_millis),
        )
    }

    async fn inspect(&self, call: &Call, caller: &Caller) -> Result<Vec<Owned>> {
        let (View { catalog, now, .. }, is_confined) = (self.engine.view().await?, caller.reach.is_some());
        Ok(match &call.statement {
            Statement::Describe(table) => inspect::columns(&*catalog.table(table)?, is_confined),
            Statement::ShowIndexes(table) => inspect::indexes(&*catalog.table(table)?),
            Statement::Explain(select) => {
                let mut planner = Planner::new(&call.text, &catalog, now, is_confined);
                let program = planner.program(select)?;
                let mut explanation = Explanation { searches: &planner.searches, lines: Vec::new() };
                explanation.program(&program, 0).map(|()| explanation.lines)?
            }
            _ => inspect::tables(&catalog),
        })
    }

    /// Reads and writes in one commit, so no other write comes between.
    pub async fn change(&self, call: Call, caller: &Caller, vet: Rc<Vet>) -> Result<Reply> {
        let (engine, shared, own) = (self.engine.clone(), self.memory.clone(), caller.clone());
        let work = async move |view: &mut View<S::Snapshot>| {
            let (table, operations) = Self::operations(&engine, &shared, view, &call, &own).await?;
            operations.iter().try_for_each(|operation| vet(&table, operation))?;
            if !operations.is_empty() {
                let applied = view.write_all(&table, operations.clone()).await?;
                engine.traffic.of(&table).wrote(&operations, &applied, None);
            }
            Ok(operations.len() as u64)
        };
        self.engine.write_counted(caller, work).await
    }

    /// What a change would write, each with the etag that its row has. Some of it may have been written.
    #[cfg(feature = "edge")]
    pub async fn rehearse(
        &self,
        call: Call,
        caller: &Caller,
        has_begun: bool,
    ) -> Result<(Rc<Table>, Vec<(Operation, Option<String>)>)> {
        let mut view = self.engine.view().await?;
        let (table, operations) =
            Self::operations(&self.engine, &self.memory, &mut view, &call, caller).await?;
        // Once some slots have taken their part, the statement would collide with its own rows.
        if !operations.is_empty() && !has_begun {
            view.write_all(&table, operations.clone()).await?;
        }
        let (mut keys, mut etags) = (crate::kv::Entries::default(), Vec::new());
        operations.iter().for_each(|operation| keys.push(&table.key_of(operation.row.fields()), None));
        let mut add = |_, row: Option<&crate::table::Row<'_>>| {
            (etags.push(row.map(|row| row.etag().text())), crate::kv::CONTINUE).1
        };
        let (lens, needed) =
            (crate::table::row::Lens::whole(&table, view.now), crate::table::wide::Needed::newest_of([]));
        let _ = view.pristine().each_row_at(&lens, &keys, &needed, &mut add).await?;
        Ok((table.clone(), operations.into_iter().zip(etags).collect()))
    }

    async fn operations(
        engine: &Engine<S>,
        shared: &Cell<usize>,
        view: &mut View<S::Snapshot>,
        call: &Call,
        caller: &Caller,
    ) -> Result<(Rc<Table>, Vec<Operation>)> {
        let Statement::Change(change) = &call.statement else {
            crate::bail!(InvalidSql, "the statement changes nothing")
        };
        let table = view.catalog.table(&change.table)?;
        view.confine(&table, caller)?;
        let plan = change
            .plan(&table, &mut Planner::new(&call.text, &view.catalog, view.now, caller.reach.is_some()))?;
        let (memory, budget) = (
            Memory { own: Cell::new(0), shared },
            Budget::new(&*engine.runtime, caller.time_limit_millis.map(|millis| millis.min(CHANGE_MILLIS))),
        );
        let mut operations =
            Operations::new(change, table.clone(), &plan, memory.lease("what is to be written"));
        let run = Run {
            view,
            parameters: &[],
            traffic: &engine.traffic,
            budget: &budget,
            memory: &memory,
            scores: &[],
            expiry: None,
            rows: Cell::new(0),
        };
        run.program(&plan.program, &[], &mut operations).await?;
        Ok((table.clone(), operations.all))
    }

    pub(super) async fn select(
        &self,
        call: &Call,
        select: &Select,
        caller: &Caller,
        sink: &mut dyn Sink,
        is_watched: bool,
    ) -> Result<Seen> {
        let mut attempt =
            async |sink: &mut dyn Sink| self.select_once(call, select, caller, sink, is_watched).await;
        self.searcher.retrying(sink, &mut attempt).await
    }

    async fn select_once(
        &self,
        call: &Call,
        select: &Select,
        caller: &Caller,
        sink: &mut dyn Sink,
        is_watched: bool,
    ) -> Result<Seen> {
        let plan = |view: &View<S::Snapshot>| -> Result<(Rc<Prepared>, Vec<Search>)> {
            let (is_confined, parameters) = (caller.reach.is_some(), call.parameters.unwrap_or(0));
            let mut planner = Planner::new(&call.text, &view.catalog, view.now, is_confined);
            let prepared = Rc::new(Prepared {
                program: planner.program(select)?,
                tables: call.tables.clone(),
                parameters,
                is_confined,
            });
            if call.parameters.is_some() && planner.is_worth_keeping(parameters) {
                self.plans.keep(&view.catalog, &call.text, prepared.clone());
            }
            Ok((prepared, planner.searches))
        };
        let (memory, budget) = self.allowance(caller);
        let (mut view, mut scores, mut lease) =
            (self.engine.view().await?, Vec::new(), memory.lease("a search"));
        let (mut prepared, searches) = plan(&view)?;
        if !searches.is_empty() {
            // The rows must be read as of the same write as the indexes, which may be a later one.
            let readers = boxed(self.readers(&searches)).await?;
            view = readers[0].view();
            let (again, same_searches) = plan(&view)?;
            prepared = Some(again).filter(|_| same_searches == searches).ok_or_else(unsettled)?;
            for (search, reader) in searches.iter().zip(&readers) {
                let mut hits = HashMap::new();
                let mut add =
                    |key: Vec<u8>, score| lease.grow(key.len() + 64).map(|()| _ = hits.insert(key, score));
                boxed(self.searcher.each_hit(reader, &search.query, caller, &budget, &mut add)).await?;
                scores.push(hits);
            }
        }
        let inputs = Inputs { parameters: &[], scores: &scores, memory: &memory, budget: &budget };
        self.run(view, &prepared, inputs, caller, Objects::new(&prepared.program.columns, sink, is_watched))
            .await
    }

    async fn run(
        &self,
        mut view: View<S::Snapshot>,
        prepared: &Prepared,
        inputs: Inputs<'_>,
        caller: &Caller,
        mut objects: Objects<'_>,
    ) -> Result<Seen> {
        // A token that has a range is for one table.
        if let Some(table) = prepared.tables.first().filter(|_| prepared.is_confined) {
            view.confine(&*view.catalog.table(table)?, caller)?;
        }
        let (Inputs { parameters, scores, memory, budget }, expiry) =
            (inputs, objects.digest.map(|_| Cell::new(i64::MAX)));
        let run = Run {
            view: &view,
            parameters,
            traffic: &self.engine.traffic,
            budget,
            memory,
            scores,
            expiry,
            rows: Cell::new(0),
        };
        run.program(&prepared.program, &[], &mut objects).await?;
        let expiry = run.expiry.map(Cell::into_inner).filter(|&expiry| expiry < i64::MAX);
        Ok(Seen { digest: objects.digest.unwrap_or(0), expires_in: expiry.map(|expiry| expiry - view.now) })
    }

    async fn readers(&self, searches: &[Search]) -> Result<Vec<Rc<Reader<S::Snapshot>>>> {
        let mut readers: Vec<Rc<Reader<S::Snapshot>>> = Vec::new();
        for search in searches {
            let earlier = searches
                .iter()
                .position(|it| (&it.table, &it.index) == (&search.table, &search.index))
                .and_then(|at| readers.get(at));
            readers.push(match earlier {
                Some(reader) => reader.clone(),
                None => self.searcher.reader(&search.table, Some(&search.index)).await?,
            });
        }
        let last_write = readers[0].view().clock.change;
        if readers.iter().all(|reader| reader.view().clock.change == last_write) {
            Ok(readers)
        } else {
            Err(unsettled())
        }
    }
}

fn unsettled() -> crate::model::Error {
    error!(Busy, "writes kept coming between the statement's searches")
}
