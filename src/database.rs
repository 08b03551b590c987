//! An engine with the layers above it that this build has.

#[cfg(feature = "full")]
use std::rc::Rc;

use crate::kv::Store;
use crate::model::Result;
use crate::model::access::Caller;
use crate::model::command::Command;
use crate::model::reply::Reply;
use crate::table::{Engine, Sink};
#[cfg(feature = "full")]
use crate::{
    model::command::{SchemaChange, WatchStep},
    model::reply::Report,
    model::{
        pack::Packer,
        parse,
        runtime::{Task, boxed},
        value::Owned,
    },
    search::Searcher,
    sql::Statements,
    table::Output,
    transfer::{Archivist, Port},
};

pub struct Database<S: Store> {
    pub engine: Engine<S>,
    #[cfg(feature = "full")]
    pub searcher: Rc<Searcher<S>>,
    #[cfg(feature = "full")]
    pub statements: Statements<S>,
    #[cfg(feature = "full")]
    archivist: Archivist<S>,
}

#[cfg(not(feature = "full"))]
impl<S: Store> Database<S> {
    pub fn new(engine: Engine<S>) -> Self {
        Self { engine }
    }

    pub async fn execute(&self, command: Command, caller: &Caller, sink: &mut dyn Sink) -> Result<Reply> {
        self.engine.execute(command, caller, sink).await
    }
}

#[cfg(feature = "full")]
impl<S: Store> Database<S> {
    pub fn new(engine: Engine<S>) -> Self {
        let searcher = Searcher::start(engine.clone());
        Self {
            statements: Statements::new(engine.clone(), searcher.clone()),
            archivist: Archivist::new(engine.clone()),
            searcher,
            engine,
        }
    }

    /// Writes take effect in the order in which their futures are first polled.
    pub async fn execute(&self, command: Command, caller: &Caller, sink: &mut dyn Sink) -> Result<Reply> {
        match command {
            Command::Search { table, call, options } => {
                boxed(self.searcher.execute(&table, call, &options, caller, sink)).await
            }
            Command::Sql(arguments) => boxed(self.statements.execute(&arguments, caller, sink)).await,
            Command::Archive { call, arguments } => {
                boxed(self.archivist.execute(call, arguments, caller)).await
            }
            Command::Watch { id, step }
                if matches!(step, WatchStep::Statement(_)) || self.statements.is_watching(id) =>
            {
                boxed(self.statements.step_watch(id, step, sink)).await
            }
            Command::Schema(_) | Command::Stats | Command::Compact => {
                boxed(self.execute_with_indexes(command, caller, sink)).await
            }
            _ => self.engine.execute(command, caller, sink).await,
        }
    }

    async fn execute_with_indexes(
        &self,
        command: Command,
        caller: &Caller,
        sink: &mut dyn Sink,
    ) -> Result<Reply> {
        let indexed = match &command {
            Command::Schema(SchemaChange::AlterTable { table, change })
                if !change.add_search_indexes.is_empty() && !self.engine.is_sharded() =>
            {
                Some(table.clone())
            }
            Command::Compact => self.searcher.build(None).await.map(|()| None)?,
            _ => None,
        };
        let mut reply = self.engine.execute(command, caller, sink).await?;
        if let Reply::Report(report) = &mut reply
            && let Report::Stats(stats) = &mut **report
        {
            self.searcher.add_stats(stats).await?;
        }
        if let Some(table) = indexed {
            // The change has taken effect. If building stops, on a full disk say, it resumes later.
            self.searcher.build(Some(&table)).await.ok();
        }
        Ok(reply)
    }
}

#[cfg(feature = "full")]
impl<S: Store> Port for Database<S> {
    fn call(self: Rc<Self>, request: Owned) -> Task<'static, Result<(Owned, Option<Owned>)>> {
        boxed(async move {
            let mut output = Output { tape: Packer::default() };
            let reply = self.execute(parse::command(&request.0)?, &Caller::default(), &mut output).await?;
            output.finish(reply).map(|extra| (Owned::array_of_encoded(&output.tape.bytes), extra))
        })
    }
}
