//! Optimistic transactions on one partition.
//!
//! A transaction works on a private view of the snapshot at its start, and notes the key ranges that
//! it reads. To commit, its operations run again as one batch, provided that those ranges hold what
//! they held. It locks nothing, so its callback may wait for anything.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::hash::Hasher;
use std::rc::Rc;

use hashbrown::HashMap;
use tokio::sync::Mutex;
use xxhash_rust::xxh64::Xxh64;

use super::Sink;
use super::catalog::Table;
use super::engine::Engine;
use super::index::split_entry;
use super::keyspace::{self, Kind};
use super::parcel::{Script, pin_key};
use super::query::Planner;
use super::read::row_keys;
use super::record::Record;
use super::row::Lens;
use super::view::{Signer, View};
use super::wide;
use super::write::{Applied, Job, Keyed, check_batch_size, outside_partition};
use crate::kv::{CONTINUE, KeyRange, Snapshot, Store};
use crate::model::access::Caller;
use crate::model::command::{Action, Operation, Read, TransactionStep, Write, WriteKind};
use crate::model::reply::Reply;
use crate::model::runtime::boxed;
use crate::model::value::Owned;
use crate::model::{Code, Error, Result};
use crate::{bail, error};

pub struct Transaction<S> {
    view: View<S>,
    table: Rc<Table>,
    partition: Owned,
    /// The partition's encoding, with which all its row keys start.
    prefix: Vec<u8>,
    deadline: f64,
    /// The number on the receipt of its last step.
    last_step: Option<u64>,
    /// The operations that have succeeded so far.
    pub write: Write,
    /// On a synced table, what the server needs to run it again.
    script: Option<Script>,
}

type Slot<S> = Rc<Mutex<Option<Transaction<S>>>>;

/// The transactions that are open. Each one's steps take turns.
pub struct Transactions<S>(RefCell<HashMap<u64, Slot<S>>>);

impl<S> Default for Transactions<S> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<S> Transactions<S> {
    pub fn abandon_all(&self) {
        self.0.take();
    }

    /// Drops those whose clients have gone without ending them. Each holds a snapshot.
    fn reap(&self, uptime: f64) {
        let is_late = |slot: &Slot<S>| {
            slot.try_lock().is_ok_and(|it| it.as_ref().is_none_or(|it| it.deadline < uptime))
        };
        self.0.borrow_mut().retain(|_, slot| !is_late(slot));
    }
}

fn conflict() -> Error {
    error!(Conflict, "another write changed what the transaction had read")
}

/// On a server, which may have been restarted or have dropped a transaction that was left open.
fn lost() -> Error {
    error!(Conflict, "the server no longer has the transaction, and nothing of it was written")
}

/// The snapshot has been compacted away, and only a new attempt can get another.
fn busy_as_conflict(error: Error) -> Error {
    if error.code() == Code::Busy { conflict() } else { error }
}

impl<S: Store> Engine<S> {
    /// Ends the transactions that are past their time limit. Gives those that remain.
    pub fn reap_transactions(&self) -> Vec<u64> {
        self.transactions.reap(self.runtime.uptime());
        self.transactions.0.borrow().keys().copied().collect()
    }

    pub(super) async fn step_transaction(
        &self,
        id: u64,
        table: String,
        step: TransactionStep,
        caller: &Caller,
        sink: &mut dyn Sink,
    ) -> Result<Reply> {
        let number = caller.receipt.map(|receipt| receipt.number);
        let ended =
            || number.map_or_else(|| error!(TransactionEnded, "the transaction has ended"), |_| lost());
        if let TransactionStep::Begin { partition, timeout_millis } = step {
            let deadline = self.runtime.uptime() + timeout_millis;
            let transaction =
                Transaction::begin(self.view().await?, table, partition, deadline, self.runtime.random())?;
            self.transactions.0.borrow_mut().entry(id).or_insert(Rc::new(Mutex::new(Some(transaction))));
            return Ok(Reply::Done);
        }
        let slot = match step {
            TransactionStep::Commit | TransactionStep::Abort => self.transactions.0.borrow_mut().remove(&id),
            _ => self.transactions.0.borrow().get(&id).cloned(),
        };
        let mut slot = match &slot {
            Some(slot) => Some(slot.lock().await),
            None => None,
        };
        let Some(slot) = slot.as_deref_mut().filter(|slot| slot.is_some()) else {
            // Only the ledger knows whether this is a commit that has arrived before.
            let unknown =
                Job::Other { weight: Some(0), work: Box::new(move |_| boxed(async { Err(lost()) })) };
            return match (&step, caller.receipt) {
                (TransactionStep::Commit, Some(_)) => self.submit_as(unknown, caller.clone()).await,
                _ => Err(ended()),
            };
        };
        let transaction = slot.as_mut().ok_or_else(ended)?;
        if number.is_some() && std::mem::replace(&mut transaction.last_step, number) >= number {
            // A step has come twice, so its client has not heard how the first one went.
            return Err(slot.take().map_or_else(ended, |_| lost()));
        }
        if transaction.view.catalog.find(&table).is_none_or(|named| named.id != transaction.table.id) {
            bail!(InvalidArgument, "the transaction is on another table");
        }
        transaction.view.confine(&transaction.table, caller)?;
        let outcome = match step {
            TransactionStep::Begin { .. } | TransactionStep::Abort => {
                return slot.take().map(|_| Reply::Done).ok_or_else(ended);
            }
            _ if self.runtime.uptime() > transaction.deadline => {
                bail!(
                    TransactionEnded,
                    "the transaction ran past its time limit, and nothing of it was written"
                )
            }
            TransactionStep::Read(read, call) => transaction.read(*read, call, sink, self).await,
            TransactionStep::Write(write) => transaction.stage(write).await,
            // Reads alone all saw one snapshot, and need no check.
            TransactionStep::Commit => match slot.take().filter(|it| !it.write.operations.is_empty()) {
                Some(transaction) => {
                    self.submit_as(Job::Transaction(Box::new(transaction)), caller.clone()).await
                }
                None => Ok(Reply::Done),
            },
        };
        outcome.map_err(busy_as_conflict)
    }
}

impl<S: Snapshot> Transaction<S> {
    fn begin(mut view: View<S>, table: String, partition: Owned, deadline: f64, stamp: u64) -> Result<Self> {
        let (write, mut prefix) =
            (Write { table, operations: Vec::new(), kind: WriteKind::Batch }, Vec::new());
        let table = view.catalog.table(&write.table)?;
        table.key[0].encode(partition.value(), &mut prefix)?;
        view.data.reads.replace(Some(Vec::new()));
        let script = table.replica.as_ref().map(|_| Script::default());
        view.signer = script.as_ref().map(|_| Signer { stamp, is_pending: true, revision: None });
        Ok(Self { view, table, partition, prefix, deadline, last_step: None, write, script })
    }

    async fn read<T: Store>(
        &mut self,
        mut read: Read,
        call: Owned,
        sink: &mut dyn Sink,
        engine: &Engine<T>,
    ) -> Result<Reply> {
        let table = &*self.table;
        match &mut read {
            Read::SplitPoints { .. } => bail!(InvalidArgument, "splitPoints cannot be part of a transaction"),
            Read::Query { query, .. } => {
                let asked = Planner::new(table, query)?.key_ranges();
                let own = KeyRange::prefixed(&Kind::Row.key(table.id, &self.prefix));
                if asked.fixed > 0 && asked.ranges.iter().any(|range| !own.contains(&range.start)) {
                    return Err(outside_partition(table, "transaction"));
                }
                query.require_equal(&table.key[0].name, &self.partition);
            }
            _ => {}
        }
        if row_keys(table, read.keys())?.iter().any(|(key, _)| !keyspace::rest(key).starts_with(&self.prefix))
        {
            return Err(outside_partition(table, "transaction"));
        }
        if let Some(script) = &mut self.script {
            boxed(script.add_read(&self.view, table, call, &self.partition)).await?;
        }
        self.view.read(table, &read, sink, &engine.traffic.of(table)).await
    }

    async fn stage(&mut self, write: Write) -> Result<Reply> {
        let mut write = boxed(self.view.follow_renames(&self.table, &write)).await?.unwrap_or(write);
        let keyed = Keyed::new(self.table.clone(), &write)?;
        keyed.check_partition(&self.prefix, "transaction")?;
        check_batch_size([&self.write.operations, &write.operations].into_iter().flatten())?;
        let is_blind = keyed.keys.iter().all(|(_, whole)| whole.is_some())
            && !write.operations.iter().any(|operation| reads_its_row(&self.table, operation));
        // A write that tells the caller nothing depends on nothing, whatever it has to look up.
        let paused = if is_blind { self.view.data.reads.take() } else { None };
        let applied = self.view.write(keyed).await;
        if is_blind {
            self.view.data.reads.replace(paused);
        }
        self.view.refresh(&mut self.table);
        if let Some(script) = &mut self.script {
            boxed(script.add_write(&self.view, &self.table, &write, applied.as_ref(), &self.partition))
                .await?;
        }
        let applied = applied?;
        for (operation, (key, _)) in write.operations.iter_mut().zip(applied.keys.iter()) {
            // The condition has held, on a row that the commit checks. Its etag may be a private one.
            operation.condition = None;
            pin_key(&self.table, operation, keyspace::rest(key));
        }
        self.write.operations.append(&mut write.operations);
        Ok(Reply::Written(applied.results()))
    }

    /// Stages the transaction on the view that is about to be committed.
    pub async fn replay(&self, view: &mut View<S>, caller: &Caller) -> Result<Applied> {
        let shape = |table: &Table| {
            let indexes: Vec<_> = table.indexes.iter().map(|index| index.id).collect();
            (table.settings, indexes, table.replica.is_some())
        };
        let is_same = |table: &&Rc<Table>| shape(table) == shape(&self.table);
        let table = view.catalog.by_id(self.table.id).filter(is_same).ok_or_else(conflict)?.clone();
        let then = self.view.pristine();
        let is_untouched =
            view.data.base().version() == then.data.base().version() && view.data.writes().is_empty();
        if (!is_untouched || table.can_expire())
            && self.digest(&then).await.map_err(busy_as_conflict)? != self.digest(view).await?
        {
            return Err(conflict());
        }
        view.confine(&table, caller)?;
        let keyed = Keyed::new(table, &self.write)?;
        match self.script.as_ref().zip(self.view.signer) {
            Some((script, signer)) => {
                boxed(view.write_script(keyed, script, signer.stamp, &self.partition)).await
            }
            None => view.write(keyed).await,
        }
    }

    /// Sums up what is live in the ranges that were read.
    async fn digest(&self, view: &View<S>) -> Result<u64> {
        let (lens, mut hasher) = (Lens::whole(&self.table, view.now), Xxh64::new(0));
        let oldest = self.table.current_retention(view.now).oldest;
        let mut add = |key: &[u8], value: &[u8]| {
            let record = match Kind::Index.id_in(key) {
                Some(_) => split_entry(key, value)?.1,
                None => Kind::Row.id_in(key).map_or(&[][..], |_| value),
            };
            if !record.is_empty() {
                let Some(row) = lens.row(key, Record::decode(record)?) else { return CONTINUE };
                hasher.write_i64(row.revision().0);
                hasher.write_usize(row.versions().count());
            } else if Kind::Cell.id_in(key).is_some() && wide::version_in(key) < Some(oldest) {
                return CONTINUE;
            } else {
                hasher.write(value);
            }
            hasher.write(key);
            CONTINUE
        };
        let mut ranges = BTreeSet::new();
        ranges.extend(self.view.data.reads.borrow().iter().flatten().cloned());
        for range in &ranges {
            view.data.each(range, &mut add).await?;
        }
        Ok(hasher.finish())
    }
}

/// Whether the operation can tell the caller something about the row as it was: by its outcome, or by
/// index entries made of columns that it does not write.
fn reads_its_row(table: &Table, operation: &Operation) -> bool {
    let is_indexed = !table.indexes.is_empty();
    operation.condition.is_some()
        || match &operation.action {
            Action::Insert => true,
            Action::Delete => false,
            Action::Put => is_indexed && operation.version.is_some(),
            #[cfg(feature = "tablestore")]
            Action::Overwrite(_) => false,
            Action::Merge => is_indexed,
            Action::Update(update) => {
                is_indexed
                    || !(update.increment.is_empty()
                        && update.remove.is_empty()
                        && update.remove_versions.is_empty())
            }
        }
}
