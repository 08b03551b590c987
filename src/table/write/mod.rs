//! Writes: from a command's operations to staged entries, and from the queue to a commit.

mod job;
mod mutation;
mod operation;
mod queue;
mod store;

use std::rc::Rc;

pub use self::job::Job;
pub use self::mutation::{Edits, newest};
use self::operation::Outcome;
pub use self::operation::Target;
pub use self::queue::Queue;
pub use self::store::Stored;
use super::catalog::Table;
use super::index::Scratch;
use super::keyspace::{self, Kind};
use super::query::{Effort, Planner, Walk, check_key_operands};
use super::record::Record;
use super::row::{Lens, key_object};
use super::view::View;
use crate::kv::{CONTINUE, Entries, Found, Snapshot};
use crate::model::codec::{deserialize, serialize};
use crate::model::command::{ALL_VERSIONS, Action, Operation, Query, RowView, Write, WriteKind};
use crate::model::exchange::FIRST_PROVISIONAL;
use crate::model::filter::Filter;
use crate::model::key::{self, KeyType};
use crate::model::reply::{Revision, Written};
use crate::model::runtime::boxed;
use crate::model::value::Value;
use crate::model::{Error, Result, limits};
use crate::{bail, error};

/// A write whose keys have been checked and encoded.
pub struct Keyed<'a> {
    pub write: &'a Write,
    pub table: Rc<Table>,
    /// The store's key of each operation. Until an automatic key is assigned, it stops before that
    /// column and has a tombstone as its value.
    pub keys: Entries,
}

/// What a write did.
pub struct Applied {
    pub table: Rc<Table>,
    pub keys: Entries,
    revision: Revision,
    pub outcomes: Vec<Outcome>,
}

impl Applied {
    pub fn results(&self) -> Vec<Written> {
        let written = |(at, outcome): (usize, &Outcome)| Written {
            key: key_object(&self.table, keyspace::rest(self.keys.key(at))),
            left: outcome.etag.map(|etag| (self.revision, etag)),
            counters: outcome.counters.clone(),
        };
        self.outcomes.iter().enumerate().map(written).collect()
    }
}

impl<'a> Keyed<'a> {
    pub fn new(table: Rc<Table>, write: &'a Write) -> Result<Self> {
        if write.kind == WriteKind::Batch {
            check_batch_size(&write.operations)?;
        }
        let count = write.operations.len();
        let (mut keys, mut key) = (Entries::with_capacity(count, 32 * count), Vec::new());
        for (at, operation) in write.operations.iter().enumerate() {
            let is_whole =
                encode_key(&table, operation, None, &mut key).map_err(|error| write.blame(at, error))?;
            keys.push(&key, is_whole.then_some(&[]));
            if let Some(filter) = operation.filter() {
                check_key_operands(&table, filter).map_err(|error| write.blame(at, error))?;
            }
        }
        let keyed = Self { write, table, keys };
        if write.kind == WriteKind::Batch && count > 0 {
            keyed.check_partition(key::partition(keyspace::rest(keyed.keys.key(0))), "batch")?;
        }
        Ok(keyed)
    }

    pub fn check_partition(&self, partition: &[u8], unit: &str) -> Result<()> {
        match self.keys.iter().position(|(key, _)| !keyspace::rest(key).starts_with(partition)) {
            Some(at) => Err(self.write.blame(at, outside_partition(&self.table, unit))),
            None => Ok(()),
        }
    }
}

pub fn outside_partition(table: &Table, unit: &str) -> Error {
    error!(CrossPartition, "a {unit} stays within one partition, and this is another")
        .in_column(&table.key[0].name)
}

pub fn check_batch_size<'a>(operations: impl IntoIterator<Item = &'a Operation>) -> Result<()> {
    let (count, bytes) =
        operations.into_iter().fold((0, 0), |sum, operation| (sum.0 + 1, sum.1 + operation.size()));
    if count > limits::BATCH_OPERATIONS {
        bail!(
            LimitExceeded,
            "{count} operations are too many for one batch or transaction; the limit is 1,000"
        );
    }
    if bytes > limits::BATCH_BYTES {
        bail!(LimitExceeded, "{bytes} bytes are too many for one batch or transaction; the limit is 4 MiB");
    }
    Ok(())
}

/// Builds the store's key in `out`. Gives `false` if it stops at an automatic column with no value.
fn encode_key(
    table: &Table,
    operation: &Operation,
    automatic: Option<i64>,
    out: &mut Vec<u8>,
) -> Result<bool> {
    Kind::Row.start_key(table.id, out);
    let row = operation.row.fields();
    let may_assign = !matches!(operation.action, Action::Update(_) | Action::Delete);
    for column in &table.key {
        if column.kind == KeyType::AutoIncrement && may_assign && row.get(column.name.as_bytes()).is_none() {
            let Some(number) = automatic else { return Ok(false) };
            column.encode(Value::Int64(number), out)?;
        } else {
            column.encode_from(row, out)?;
        }
    }
    Ok(true)
}

/// Leaves the counter room below the provisional keys.
const HIGHEST_GUEST_KEY: i64 = 4_000_000_000_000_000 - 1;

/// The key of the counter behind a partition's automatic keys.
fn counter_key(table: &Table, row_key: &[u8]) -> Vec<u8> {
    // Provisional keys are told apart by their number alone.
    let partition = if table.replica.is_some() { &[] } else { key::partition(keyspace::rest(row_key)) };
    Kind::Counter.key(table.lineage, partition)
}

impl<S: Snapshot> View<S> {
    /// Stages a whole write, or nothing.
    pub async fn write(&mut self, keyed: Keyed<'_>) -> Result<Applied> {
        let stored = self.data.get_all(&keyed.keys.iter().map(|(key, _)| key).collect::<Vec<_>>()).await?;
        let undo = self.savepoint();
        let outcome = boxed(self.write_over(keyed, &stored, 0)).await;
        self.keep_if_ok(undo, outcome)
    }

    /// Stages operations that no caller is waiting to hear about.
    pub async fn write_all(&mut self, table: &Rc<Table>, operations: Vec<Operation>) -> Result<Applied> {
        let kind =
            if operations.len() == 1 { WriteKind::Single } else { WriteKind::Bulk { with_results: false } };
        self.write(Keyed::new(table.clone(), &Write { table: String::new(), operations, kind })?).await
    }

    /// `stored` has the rows, from position `first` on, as they were when looked up. On failure the
    /// caller has to undo what was staged.
    pub async fn write_over(&mut self, keyed: Keyed<'_>, stored: &Found, first: usize) -> Result<Applied> {
        if keyed.table.replica.is_some() && self.signer.is_none() {
            return boxed(self.write_and_queue(keyed, stored, first)).await;
        }
        let Keyed { write, mut table, mut keys } = keyed;
        if let Some(position) = table.automatic_position() {
            keys = boxed(self.assign_keys(&table, position, write, &keys)).await?;
        }
        let (revision, mut scratch) = (self.next_revision(), Scratch::default());
        let mut outcomes = Vec::with_capacity(keys.len());
        for (at, operation) in write.operations.iter().enumerate() {
            let key = keys.key(at);
            self.check_reach(key).map_err(|error| write.blame(at, error))?;
            let staged = self.data.pending(key).map(|staged| staged.map(<[u8]>::to_vec));
            let head = staged
                .as_ref()
                .map_or(stored.get(first + at), Option::as_deref)
                .map(Record::decode)
                .transpose()?;
            let outcome =
                self.apply(&mut table, Target { operation, key, head, revision }, &mut scratch).await;
            outcomes.push(outcome.map_err(|error| write.blame(at, error))?);
            self.check_size()?;
        }
        Ok(Applied { table, keys, revision, outcomes })
    }

    pub(super) fn check_size(&self) -> Result<()> {
        if self.data.writes().size() > limits::COMMIT_BYTES {
            bail!(LimitExceeded, "one call writes at most 560 MiB, with its index entries and its outbox");
        }
        Ok(())
    }

    /// Completes the keys that lack their automatic column, and keeps the counters above the others.
    async fn assign_keys(
        &mut self,
        table: &Table,
        position: usize,
        write: &Write,
        keys: &Entries,
    ) -> Result<Entries> {
        let (mut assigned, mut key, mut buffer) = (Entries::default(), Vec::new(), Vec::new());
        for (at, (operation, (given, whole))) in write.operations.iter().zip(keys.iter()).enumerate() {
            let number = match key::parts(keyspace::rest(given)).nth(position).filter(|_| whole.is_some()) {
                Some(part) => {
                    crate::model::order::decode_key_part(part, &mut buffer).as_integer().unwrap_or(0)
                }
                None => self.next_automatic_key(table, given).await?,
            };
            if number > limits::SAFE_INTEGER {
                let complaint = error!(InvalidKey, "an automatic key must be below 2^53");
                return Err(write.blame(at, complaint.in_column(&table.key[position].name)));
            }
            // The counter is shared with rows that a range's token does not reach.
            if self.bounds.is_some()
                && whole.is_some()
                && number > HIGHEST_GUEST_KEY
                && number > self.last_automatic_key(table, given).await?
            {
                let complaint =
                    error!(InvalidKey, "under a token for a range, a new automatic key must be below 4e15");
                return Err(write.blame(at, complaint.in_column(&table.key[position].name)));
            }
            if whole.is_none() && table.replica.is_some() {
                self.mint(table, number).await?;
            } else if table.replica.is_none() && !matches!(operation.action, Action::Delete) {
                self.raise_counter(table, given, number).await?;
            }
            encode_key(table, operation, Some(number), &mut key).map_err(|error| write.blame(at, error))?;
            assigned.push(&key, Some(&[]));
        }
        Ok(assigned)
    }

    pub async fn raise_counter(&mut self, table: &Table, row_key: &[u8], number: i64) -> Result<()> {
        if number > self.last_automatic_key(table, row_key).await? {
            self.data.put(&counter_key(table, row_key), &serialize(&number));
        }
        Ok(())
    }

    pub async fn last_automatic_key(&self, table: &Table, row_key: &[u8]) -> Result<i64> {
        self.data
            .get(&counter_key(table, row_key))
            .await?
            .map_or(Ok(0), |last| deserialize(&last, "a counter"))
    }

    /// Takes the next number in the partition of the store's key `row_key`.
    pub async fn next_automatic_key(&mut self, table: &Table, row_key: &[u8]) -> Result<i64> {
        let least = match table.replica {
            Some(_) => FIRST_PROVISIONAL + (self.now * 1000).min(FIRST_PROVISIONAL / 2),
            None => (self.now * 1000).min(FIRST_PROVISIONAL - 1),
        };
        let number = self.last_automatic_key(table, row_key).await?.saturating_add(1).max(least);
        self.data.put(&counter_key(table, row_key), &serialize(&number));
        Ok(number)
    }

    /// Deletes up to [`limits::RANGE_DELETE_ROWS`] rows that pass `filter`. Gives how many.
    pub async fn delete_range(&mut self, table: &str, filter: &Filter) -> Result<u64> {
        let mut table = self.catalog.table(table)?;
        let view = RowView { select: Some(Vec::new()), versions: ALL_VERSIONS };
        let query = Query { filter: filter.clone(), view, ..Query::default() };
        let query = self.expand(&table, &query)?;
        let mut keys = Entries::default();
        let mut collect = |_: &[u8], row: &super::Row<'_>| {
            keys.push(&Kind::Row.key(table.id, row.key), None);
            CONTINUE
        };
        let (lens, plan) = (Lens::whole(&table, self.now), Planner::new(&table, &query)?.best()?);
        let walk = Walk { view: self, lens: &lens, plan: &plan, effort: &Effort::default() };
        let count = walk.in_order(&query, None, Some(limits::RANGE_DELETE_ROWS as u64), &mut collect).await?;
        drop((plan, lens));
        if table.replica.is_some() {
            // The server deletes the rows that this device saw, not whatever passes the filter by then.
            let delete = |(key, _)| Operation::new(Action::Delete, key_object(&table, keyspace::rest(key)));
            return boxed(self.write_all(&table, keys.iter().map(delete).collect())).await.map(|_| count);
        }
        let operation = Operation::new(Action::Delete, Value::Null.into());
        let (revision, mut scratch) = (self.next_revision(), Scratch::default());
        for chunk in keys.iter().map(|(key, _)| key).collect::<Vec<_>>().chunks(64) {
            let stored = self.data.get_all(chunk).await?;
            for (at, key) in chunk.iter().enumerate() {
                let head = stored.get(at).map(Record::decode).transpose()?;
                self.apply(&mut table, Target { operation: &operation, key, head, revision }, &mut scratch)
                    .await?;
            }
        }
        Ok(count)
    }
}
