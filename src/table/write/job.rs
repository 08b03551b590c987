//! The kinds of work that wait in the write queue.

use std::cell::Cell;
use std::rc::Rc;

use super::Applied;
use crate::error;
use crate::kv::Store;
use crate::model::Result;
use crate::model::access::Caller;
use crate::model::command::{Operation, SchemaChange, Write, WriteKind};
use crate::model::filter::Filter;
use crate::model::reply::Reply;
use crate::model::runtime::{Task, boxed};
use crate::table::chores::Chores;
use crate::table::engine::Engine;
use crate::table::transaction::Transaction;
use crate::table::view::View;

type Work<S> = dyn for<'a> Fn(&'a mut View<S>) -> Task<'a, Result<Reply>>;

/// What a statement will write is not known beforehand. This lets 256 share a commit.
const STATEMENT_WEIGHT: usize = 4096;

pub enum Job<S> {
    Write(Write),
    Schema(SchemaChange),
    DeleteRange {
        table: String,
        filter: Filter,
        /// By its earlier commits.
        deleted: u64,
    },
    Transaction(Box<Transaction<S>>),
    /// One step of background work. Answers with a count of 0 if there is none to do.
    Chores(Chores),
    /// See [`Engine::transact`].
    Other {
        weight: Option<usize>,
        work: Box<Work<S>>,
    },
}

impl<S> Job<S> {
    pub(super) fn operations(&self) -> &[Operation] {
        match self {
            Self::Write(write) => &write.operations,
            Self::Transaction(transaction) => &transaction.write.operations,
            _ => &[],
        }
    }

    /// The bytes and operations of a job that can share a commit.
    pub(super) fn weight(&self) -> Option<(usize, usize)> {
        let operations = self.operations();
        match self {
            Self::Write(_) | Self::Transaction(_) => {
                Some((operations.iter().map(Operation::size).sum(), operations.len()))
            }
            Self::Other { weight, .. } => weight.map(|bytes| (bytes, 1)),
            _ => None,
        }
    }

    pub(super) fn reply(&self, applied: &Applied) -> Reply {
        match self {
            Self::Write(write) if write.kind != (WriteKind::Bulk { with_results: false }) => {
                Reply::Written(applied.results())
            }
            _ => Reply::Done,
        }
    }
}

impl<S: Store> Engine<S> {
    /// Like [`Self::transact`], for a caller's write that takes effect once and answers with a count.
    pub fn write_counted(
        &self,
        caller: &Caller,
        work: impl AsyncFn(&mut View<S::Snapshot>) -> Result<u64> + 'static,
    ) -> impl Future<Output = Result<Reply>> {
        let shared = Rc::new(work);
        let work: Box<Work<S::Snapshot>> = Box::new(move |view| {
            let own = shared.clone();
            boxed(async move { own(view).await.map(Reply::Count) })
        });
        self.submit_as(Job::Other { weight: Some(STATEMENT_WEIGHT), work }, caller.clone())
    }

    /// Commits what `work` stages, in its turn. It runs again if another tab commits first. With a
    /// `weight`, in bytes, it may share its commit and so see what others have staged.
    pub(crate) async fn transact<T: 'static>(
        &self,
        weight: Option<usize>,
        work: impl AsyncFn(&mut View<S::Snapshot>) -> Result<T> + 'static,
    ) -> Result<T> {
        let shared = Rc::new((work, Cell::new(None)));
        let own = shared.clone();
        let work: Box<Work<S::Snapshot>> = Box::new(move |view| {
            let own = own.clone();
            boxed(
                async move { own.0(view).await.map(|outcome| own.1.set(Some(outcome))).map(|()| Reply::Done) },
            )
        });
        self.submit(Job::Other { weight, work }).await?;
        shared.1.take().ok_or_else(|| error!(OutcomeUnknown, "the engine lost an answer"))
    }
}
