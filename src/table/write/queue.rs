//! Group commit. Jobs take effect in the order they came, and those that wait together share a commit.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use tokio::sync::oneshot;

use super::job::Job;
use super::{Applied, Keyed};
use crate::error;
use crate::kv::{Commit, Found, Store};
use crate::model::access::Caller;
use crate::model::command::WriteKind;
use crate::model::reply::Reply;
use crate::model::runtime::boxed;
use crate::model::{Code, Result};
use crate::table::chores::Chores;
use crate::table::engine::{Engine, READ_ATTEMPTS};
use crate::table::ledger::is_verdict;
use crate::table::view::View;

/// A group stops growing here, so that evaluating it does not hold up the page.
const GROUP_BYTES: usize = 1 << 20;
const GROUP_OPERATIONS: usize = 4096;

type Entry<S> = (Job<S>, Caller);
type Answer = oneshot::Sender<Result<Reply>>;

pub struct Queue<S> {
    waiting: RefCell<VecDeque<(Entry<S>, Answer)>>,
    is_draining: Cell<bool>,
}

impl<S> Default for Queue<S> {
    fn default() -> Self {
        Self { waiting: RefCell::default(), is_draining: Cell::default() }
    }
}

impl<S> Queue<S> {
    fn next_group(&self) -> (Vec<Entry<S>>, Vec<Answer>) {
        let (mut waiting, mut bytes, mut count) = (self.waiting.borrow_mut(), 0, 0);
        let mut fits = |weight: (usize, usize)| {
            (bytes, count) = (bytes + weight.0, count + weight.1);
            bytes <= GROUP_BYTES && count <= GROUP_OPERATIONS
        };
        let length = waiting.iter().take_while(|((job, _), _)| job.weight().is_some_and(&mut fits)).count();
        let length = length.max(1).min(waiting.len());
        waiting.drain(..length).unzip()
    }
}

/// The writes of a group that are still to be staged, and the rows that they replace.
struct Group<'a> {
    keyed: std::vec::IntoIter<Result<Keyed<'a>>>,
    stored: Found,
    next_row: usize,
}

/// A write, and where its rows start among those that the group has looked up.
type Prepared<'a> = Result<(Keyed<'a>, usize)>;

impl<'a> Group<'a> {
    fn next_write(&mut self) -> Option<Prepared<'a>> {
        Some(self.keyed.next()?.map(|keyed| {
            let first = self.next_row;
            self.next_row += keyed.keys.len();
            (keyed, first)
        }))
    }
}

enum Done {
    Applied(Applied),
    Other(Reply),
}

impl<S: Store> Engine<S> {
    pub(in crate::table) fn submit(
        &self,
        job: Job<S::Snapshot>,
    ) -> impl Future<Output = Result<Reply>> + use<S> {
        self.submit_as(job, Caller::default())
    }

    /// Queues the job at once, whenever the answer is awaited.
    pub(in crate::table) fn submit_as(
        &self,
        job: Job<S::Snapshot>,
        caller: Caller,
    ) -> impl Future<Output = Result<Reply>> + use<S> {
        let (sender, answer) = oneshot::channel();
        self.queue.waiting.borrow_mut().push_back(((job, caller), sender));
        if !self.queue.is_draining.replace(true) {
            self.runtime.spawn(boxed(self.clone().drain()));
        }
        async {
            answer.await.unwrap_or_else(|_| Err(error!(OutcomeUnknown, "the engine stopped during a write")))
        }
    }

    async fn drain(self) {
        loop {
            let (jobs, senders) = self.queue.next_group();
            if jobs.is_empty() {
                return self.queue.is_draining.set(false);
            }
            let replies = match self.commit(&jobs).await {
                // Damage under one job is no reason to fail the others.
                Err(error) if error.code() == Code::Corrupt && jobs.len() > 1 => {
                    self.commit_one_by_one(&jobs).await
                }
                Err(error) => jobs.iter().map(|_| Err(error.clone())).collect(),
                Ok(replies) => replies,
            };
            for (((job, caller), sender), reply) in jobs.into_iter().zip(senders).zip(replies) {
                match (job, reply) {
                    // It goes on at the front, or it would delete what was written after it was called.
                    (Job::DeleteRange { table, filter, .. }, Ok(Reply::Unfinished(deleted))) => {
                        let rest = (Job::DeleteRange { table, filter, deleted }, caller);
                        self.queue.waiting.borrow_mut().push_front((rest, sender));
                    }
                    // A caller that has gone away needs no answer.
                    (_, reply) => drop(sender.send(reply)),
                }
            }
            if !self.queue.waiting.borrow().is_empty() {
                self.runtime.yield_now().await;
            }
        }
    }

    async fn commit_one_by_one(&self, jobs: &[Entry<S::Snapshot>]) -> Vec<Result<Reply>> {
        let mut replies = Vec::new();
        for job in jobs.chunks(1) {
            replies.extend(boxed(self.commit(job)).await.unwrap_or_else(|error| vec![Err(error)]));
        }
        replies
    }

    /// Evaluates the jobs on the last state seen, and again for as long as that proves out of date.
    /// Refusals go through the same check, so none rests on a stale read.
    async fn commit(&self, jobs: &[Entry<S::Snapshot>]) -> Result<Vec<Result<Reply>>> {
        let (mut attempts, mut losses) = (0, 0);
        loop {
            let started = self.runtime.uptime();
            let (view, done) = match self.evaluate(jobs).await {
                Err(error) if error.code() == Code::Busy && attempts < READ_ATTEMPTS => {
                    attempts += 1;
                    continue;
                }
                evaluated => evaluated?,
            };
            let (base, batch, shard) = view.finish();
            match boxed(self.store.commit(&base, batch)).await? {
                Commit::Done { version } => {
                    self.remember(version, shard);
                    return Ok(jobs
                        .iter()
                        .zip(done)
                        .map(|((job, _), done)| self.reply(job, done?, jobs.len()))
                        .collect());
                }
                Commit::Raced if matches!(jobs, [(Job::Chores(Chores::Due), _)]) => {
                    return Err(error!(Conflict, "another tab is writing"));
                }
                Commit::Raced => {
                    losses += 1;
                    self.store.insist(losses, self.runtime.uptime() - started);
                }
            }
        }
    }

    async fn evaluate(&self, jobs: &[Entry<S::Snapshot>]) -> Result<(View<S::Snapshot>, Vec<Result<Done>>)> {
        let mut view = self.view_of(self.store.last_seen()).await?;
        // One look-up for the whole group lets its writes share their loads.
        let writes =
            jobs.iter().filter_map(|(job, _)| if let Job::Write(write) = job { Some(write) } else { None });
        let keyed: Vec<_> =
            writes.map(|write| Keyed::new(view.catalog.table(&write.table)?, write)).collect();
        let keys = keyed.iter().flatten().flat_map(|keyed| keyed.keys.iter().map(|(key, _)| key));
        let stored = view.data.get_all(&keys.collect::<Vec<_>>()).await?;
        let mut group = Group { keyed: keyed.into_iter(), stored, next_row: 0 };
        let mut done = Vec::with_capacity(jobs.len());
        for entry in jobs {
            let write = if let Job::Write(_) = entry.0 { group.next_write() } else { None };
            match Self::stage_once(&mut view, entry, write, &group.stored).await {
                Err(error) if error.code() == Code::Busy => return Err(error),
                outcome => done.push(outcome),
            }
        }
        Ok((view, done))
    }

    /// Stages the job, or nothing if it fails, unless its receipt shows that it has had its answer.
    async fn stage_once(
        view: &mut View<S::Snapshot>,
        entry: &Entry<S::Snapshot>,
        write: Option<Prepared<'_>>,
        stored: &Found,
    ) -> Result<Done> {
        let (job, caller) = entry;
        // Only a server gets receipts, and this keeps their code out of a page.
        let receipt = caller.receipt.as_ref().filter(|_| cfg!(feature = "service"));
        if let Some(receipt) = receipt
            && let Some(reply) = boxed(view.recall(receipt)).await?
        {
            return reply.map(Done::Other);
        }
        let (before, undo) = (receipt.map(|_| view.savepoint()), view.savepoint());
        let outcome = Self::stage(view, entry, write, stored).await;
        (view.bounds, view.signer, view.is_silent) = (None, None, false);
        let outcome = view.keep_if_ok(undo, outcome);
        let Some((receipt, before)) = receipt.zip(before) else { return outcome };
        let recorded = match &outcome {
            Ok(Done::Other(Reply::Unfinished(_))) => Ok(()),
            Ok(Done::Other(reply)) => boxed(view.record(receipt, Ok(reply))).await,
            Ok(Done::Applied(applied)) => boxed(view.record(receipt, Ok(&job.reply(applied)))).await,
            Err(error) if is_verdict(error) => boxed(view.record(receipt, Err(error.clone()))).await,
            Err(_) => Ok(()),
        };
        view.keep_if_ok(before, recorded).and(outcome)
    }

    async fn stage(
        view: &mut View<S::Snapshot>,
        (job, caller): &Entry<S::Snapshot>,
        write: Option<Prepared<'_>>,
        stored: &Found,
    ) -> Result<Done> {
        if let Some((keyed, first)) = write.transpose()? {
            view.confine(&keyed.table, caller)?;
            return boxed(view.write_over(keyed, stored, first)).await.map(Done::Applied);
        }
        Ok(Done::Other(match job {
            Job::Write(_) => Reply::Done,
            Job::Transaction(transaction) => {
                return boxed(transaction.replay(view, caller)).await.map(Done::Applied);
            }
            Job::Schema(change) => boxed(view.change_schema(change)).await.map(|()| Reply::Done)?,
            Job::DeleteRange { table, filter, deleted } => {
                view.confine(&*view.catalog.table(table)?, caller)?;
                let count = boxed(view.delete_range(table, filter)).await?;
                let is_finished = count < crate::model::limits::RANGE_DELETE_ROWS as u64;
                if is_finished { Reply::Count(deleted + count) } else { Reply::Unfinished(deleted + count) }
            }
            Job::Chores(chores) => Reply::Count(boxed(view.do_chore(chores)).await?.into()),
            Job::Other { work, .. } => work(view).await?,
        }))
    }

    fn reply(&self, job: &Job<S::Snapshot>, done: Done, group_size: usize) -> Result<Reply> {
        let applied = match done {
            Done::Applied(applied) => applied,
            Done::Other(reply) => return Ok(reply),
        };
        let is_alone = group_size == 1 && matches!(job, Job::Write(write) if write.kind == WriteKind::Single);
        let alone_at = is_alone.then(|| self.runtime.uptime());
        self.traffic.of(&applied.table).wrote(job.operations(), &applied, alone_at);
        Ok(job.reply(&applied))
    }
}
