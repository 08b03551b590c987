//! Local transactions: the engine's own, under a lock that keeps this protocol's other writers out.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hashbrown::HashMap;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Call;
use super::fault::{check, fault, invalid};
use super::layout::Layout;
use super::wire::plain_buffer::{self, Content, read_row};
use super::wire::tables::{Empty, Named, StartTransaction};
use crate::kv::Store;
use crate::model::access::Rights;
use crate::model::command::{Command, Operation, TransactionStep, Write, WriteKind};
use crate::model::{Result, limits, order};
use crate::table::catalog::Table;
use crate::table::keyspace::Id;
use crate::{bail, error};

const LIFETIME_MILLIS: i64 = 60_000;

type Partition = (Id, Vec<u8>);

struct Lock {
    id: u64,
    table: Rc<Table>,
    /// Encoded.
    partition: Vec<u8>,
    until: i64,
    bytes: Cell<u64>,
    turn: std::sync::Arc<Mutex<()>>,
}

#[derive(Default)]
pub struct Locks {
    by_id: RefCell<HashMap<u64, Rc<Lock>>>,
    by_partition: RefCell<HashMap<Partition, Rc<Lock>>>,
}

impl Locks {
    pub(super) fn check_free(&self, table: &Table, partition: &[u8], now: i64) -> Result<()> {
        let locks = self.by_partition.borrow();
        if !locks.is_empty()
            && locks.get(&(table.id, partition.to_vec())).is_some_and(|lock| now < lock.until)
        {
            bail!(Conflict, "Data is being modified by the other request.");
        }
        Ok(())
    }

    fn release(&self, lock: &Lock) {
        self.by_id.borrow_mut().remove(&lock.id);
        if let hashbrown::hash_map::Entry::Occupied(held) =
            self.by_partition.borrow_mut().entry((lock.table.id, lock.partition.clone()))
            && held.get().id == lock.id
        {
            held.remove();
        }
    }

    pub fn forget_expired(&self, now: i64) {
        self.by_id.borrow_mut().retain(|_, lock| now < lock.until);
        self.by_partition.borrow_mut().retain(|_, lock| now < lock.until);
    }
}

/// One request's use of a transaction.
pub struct Session<'a> {
    lock: Rc<Lock>,
    charge: Box<dyn Fn(usize) -> Result<()> + 'a>,
    _turn: OwnedMutexGuard<()>,
}

impl Session<'_> {
    pub fn command(&self, step: TransactionStep) -> Command {
        Command::Transaction { id: self.lock.id, table: self.lock.table.name.clone(), step }
    }

    pub fn holds(&self, partition: &plain_buffer::Cell<'_>) -> bool {
        matches!(partition.content, Content::Value(value) if order::encoded(value) == self.lock.partition)
    }

    pub fn check_room(&self, bytes: u64) -> Result<()> {
        if self.lock.bytes.get() + bytes > limits::BATCH_BYTES as u64 {
            return Err(fault("OTSOutOfTransactionDataSizeLimit", "A transaction writes at most 4 MB."));
        }
        (self.charge)(bytes as usize)
    }

    pub fn account_for(&self, bytes: u64) {
        self.lock.bytes.update(|sum| sum + bytes);
    }
}

impl<S: Store> Call<'_, S> {
    pub(super) fn session(&self, id: &str, table: Option<&Table>) -> Result<Session<'_>> {
        let id = u64::from_str_radix(id, 16)
            .ok()
            .filter(|_| id.len() == 16)
            .ok_or_else(|| invalid("TransactionID is invalid."))?;
        let lock = self.service.locks.by_id.borrow().get(&id).filter(|lock| self.now() < lock.until).cloned();
        let lock = lock.ok_or_else(|| error!(TransactionEnded, "Session not exist or timeout."))?;
        if table.is_some_and(|table| table.id != lock.table.id) {
            bail!(CrossPartition, "The transaction is on another table.");
        }
        let turn = lock
            .turn
            .clone()
            .try_lock_owned()
            .map_err(|_| fault("OTSSessionBusy", "Another request of the transaction is under way."))?;
        Ok(Session {
            lock,
            charge: Box::new(move |bytes| self.charge(id, &TransactionStep::Write(barrier("")), bytes)),
            _turn: turn,
        })
    }

    /// For a statement, whose writes are known only once it has its turn.
    pub(super) fn lock_check(&self) -> impl Fn(&Table, &Operation) -> Result<()> + use<S> {
        let (locks, runtime) = (self.service.locks.clone(), self.service.engine.runtime.clone());
        move |table, operation| {
            let partition = operation.row.fields().get(table.key[0].name.as_bytes());
            partition.map_or(Ok(()), |it| locks.check_free(table, &order::encoded(it.value()), runtime.now()))
        }
    }

    fn charge(&self, id: u64, step: &TransactionStep, bytes: usize) -> Result<()> {
        self.service.account_for(self.request, (id, Rights::ALL), step, bytes)
    }

    pub(super) async fn start_transaction(&self, request: StartTransaction) -> Result<Named> {
        let (mut layout, key) = (Layout::of(self.table(&request.table)?), read_row(&request.key)?.key);
        check(key.len() == 1, "A transaction starts with the partition key alone.")?;
        layout.key.truncate(1);
        let (value, locks) = (layout.key_values(&key, false)?[0].1, &self.service.locks);
        let (id, partition, now) = (self.service.runtime.random(), order::encoded(value), self.now());
        locks.check_free(&layout.table, &partition, now)?;
        let (bytes, turn) = Default::default();
        let lock =
            Rc::new(Lock { id, table: layout.table, partition, until: now + LIFETIME_MILLIS, bytes, turn });
        locks.by_id.borrow_mut().insert(id, lock.clone());
        locks.by_partition.borrow_mut().insert((lock.table.id, lock.partition.clone()), lock.clone());
        let begin = async {
            // Writes that were queued before the lock have to be in the snapshot.
            self.run(Command::Write(barrier(&lock.table.name)), &mut ()).await?;
            let step =
                TransactionStep::Begin { partition: value.into(), timeout_millis: LIFETIME_MILLIS as f64 };
            self.charge(id, &step, 0)?;
            self.run(Command::Transaction { id, table: lock.table.name.clone(), step }, &mut ()).await
        };
        begin.await.inspect_err(|_| locks.release(&lock))?;
        Ok(Named { name: format!("{id:016x}") })
    }

    pub(super) async fn end_transaction(&self, request: Named, step: TransactionStep) -> Result<Empty> {
        let session = self.session(&request.name, None)?;
        let ended = self.run(session.command(step), &mut ()).await;
        if !ended.as_ref().is_err_and(|error| error.code() == crate::model::Code::Overloaded) {
            self.service.locks.release(&session.lock);
        }
        ended.map(|_| Empty {})
    }
}

fn barrier(table: &str) -> Write {
    Write { table: table.to_owned(), operations: Vec::new(), kind: WriteKind::Bulk { with_results: false } }
}
