//! The steps of a parcel: how a device writes them down, and how they are run again.
//!
//! A transaction's reads are among its steps, each with a digest of what it gave. Running the steps
//! in order thus tells whether the callback would have done the same on other data.

use std::collections::BTreeMap;
use std::rc::Rc;

use xxhash_rust::xxh64::xxh64;

use super::catalog::Table;
use super::digest::Digest;
use super::keyspace;
use super::read::row_key;
use super::row::key_object;
use super::traffic::TableTraffic;
use super::view::View;
use super::write::Applied;
use crate::kv::Snapshot;
use crate::model::access::Rights;
use crate::model::command::{Action, Answer, Command, Operation, Read, Write};
use crate::model::exchange::FIRST_PROVISIONAL;
use crate::model::pack::{Packer, Writer};
use crate::model::reply::Reply;
use crate::model::value::{Owned, Packed, Value};
use crate::model::{Code, Error, Result, limits, parse};
use crate::{bail, error};

/// A server repeats the reads while all other writers wait.
pub const MOST_READ_UNITS: u64 = 1 << 16;

pub type RenameMap = BTreeMap<i64, i64>;

/// Steps that are being written down.
#[derive(Default)]
pub struct Script {
    /// Packed, one after another.
    steps: Packer,
    pub mints: Vec<i64>,
    reads: usize,
    traffic: TableTraffic,
}

impl Script {
    pub fn size(&self) -> usize {
        self.steps.bytes.len()
    }

    pub fn steps(&self) -> Owned {
        Owned::array_of_encoded(&self.steps.bytes)
    }

    /// `key` is the store's key that the operation wrote to.
    pub fn add_operation(&mut self, table: &Table, operation: &Operation, key: &[u8]) {
        if table.automatic_position().is_none() || automatic_key(table, operation).is_some() {
            return operation.pack(&mut self.steps);
        }
        let mut pinned = operation.clone();
        pin_key(table, &mut pinned, keyspace::rest(key));
        self.mints.extend(automatic_key(table, &pinned));
        pinned.pack(&mut self.steps);
    }

    pub async fn add_read<S: Snapshot>(
        &mut self,
        view: &View<S>,
        table: &Table,
        call: Owned,
        partition: &Owned,
    ) -> Result<()> {
        if self.reads == limits::SYNCED_READS {
            bail!(
                LimitExceeded,
                "a transaction on a synced table makes at most {} reads",
                limits::SYNCED_READS
            );
        }
        let digest = view.digest_of(table, &call, partition, &self.traffic).await?;
        self.steps.packed(Owned::array([digest.pack(), call]).packed());
        self.reads += 1;
        Ok(())
    }

    /// A write also reads if it tells the caller a counter's value, or why it failed.
    pub async fn add_write<S: Snapshot>(
        &mut self,
        view: &View<S>,
        table: &Table,
        write: &Write,
        applied: std::result::Result<&Applied, &Error>,
        partition: &Owned,
    ) -> Result<()> {
        let get = |operation: &Operation, options: Owned| {
            let key = operation.row.fields().filter(|(name, _)| table.key_position(name).is_some());
            let key = Owned::object(key.map(|(name, value)| (name, value.into())));
            Owned::array([Owned::text("get"), Owned::text(""), key, options])
        };
        let mut reads = Vec::new();
        match applied {
            Ok(applied) => {
                for (operation, (key, _)) in write.operations.iter().zip(applied.keys.iter()) {
                    self.add_operation(table, operation, key);
                    if let Action::Update(update) = &operation.action
                        && !update.increment.is_empty()
                    {
                        let counters =
                            Owned::array(update.increment.iter().map(|(name, _)| Owned::text(name)));
                        reads.push(get(operation, Owned::object([("select", counters)])));
                    }
                }
            }
            Err(error) if matches!(error.code(), Code::ConditionFailed | Code::AlreadyExists) => {
                let failed = write.operations.get(error.index().unwrap_or(0));
                let has_key =
                    |operation: &&Operation| row_key(table, operation.row.fields(), &mut Vec::new()).is_ok();
                reads.extend(failed.filter(has_key).map(|operation| get(operation, Value::Absent.into())));
            }
            Err(_) => {}
        }
        for call in reads {
            self.add_read(view, table, call, partition).await?;
        }
        Ok(())
    }
}

pub fn is_read(step: &Owned) -> bool {
    matches!(step.value(), Value::Array(_))
}

/// The operations among `steps`, each with the store's key of its row.
pub fn operations(table: &Table, steps: &Owned) -> Result<Vec<(Vec<u8>, Operation)>> {
    let keyed = |step: Owned| {
        let (operation, mut key) = (parse::operation(&step)?, Vec::new());
        row_key(table, operation.row.fields(), &mut key).map(|()| (key, operation))
    };
    steps.items().filter(|step| !is_read(step)).map(keyed).collect()
}

pub fn automatic_key(table: &Table, operation: &Operation) -> Option<i64> {
    let column = &table.key[table.automatic_position()?];
    operation.row.fields().get(column.name.as_bytes())?.value().as_integer()
}

/// Writes an automatic key into the operation, so that running it again uses the one the caller was told.
pub fn pin_key(table: &Table, operation: &mut Operation, key: &[u8]) {
    let row = operation.row.fields();
    if table.key.iter().any(|column| row.get(column.name.as_bytes()).is_none()) {
        let key = key_object(table, key);
        let columns = key.fields().chain(row.filter(|(name, _)| table.key_position(name).is_none()));
        operation.row = Owned::object(columns.map(|(name, value)| (name, value.into())));
    }
}

pub fn rename_key(table: &Table, operation: &mut Operation, number: i64) {
    let is_automatic =
        |name: &[u8]| table.key_position(name).is_some_and(|at| Some(at) == table.automatic_position());
    let renamed = |(name, value): (_, Packed<'_>)| {
        (name, if is_automatic(name) { Value::integer(number).into() } else { value.into() })
    };
    operation.row = Owned::object(operation.row.fields().map(renamed));
}

/// Offers `rename` each number that may be a provisional key: an operation's own, and any in a read.
pub fn rename_steps(
    table: &Table,
    steps: &Owned,
    rename: &mut dyn FnMut(i64) -> Option<i64>,
) -> Result<Owned> {
    let mut out = Packer::default();
    out.open_array();
    for step in steps.items() {
        if is_read(&step) {
            rename_numbers(step.packed(), rename, &mut out);
            continue;
        }
        let mut operation = parse::operation(&step)?;
        if let Some(number) =
            automatic_key(table, &operation).filter(|&it| it >= FIRST_PROVISIONAL).and_then(&mut *rename)
        {
            rename_key(table, &mut operation, number);
        }
        operation.pack(&mut out);
    }
    out.close_array();
    Ok(out.finish())
}

fn rename_numbers(packed: Packed<'_>, rename: &mut dyn FnMut(i64) -> Option<i64>, out: &mut Packer) {
    match packed.value() {
        Value::Array(items) => out.list(items, |out, item| rename_numbers(item, rename, out)),
        Value::Object(fields) => {
            out.open_object();
            fields.for_each(|(name, field)| rename_numbers(field, rename, out.name(name)));
            out.close_object();
        }
        other => match other.as_integer().filter(|&number| number >= FIRST_PROVISIONAL).and_then(rename) {
            Some(number) => out.number(number),
            None => out.packed(packed),
        },
    }
}

impl<S: Snapshot> View<S> {
    async fn digest_of(
        &self,
        table: &Table,
        call: &Owned,
        partition: &Owned,
        traffic: &TableTraffic,
    ) -> Result<Digest> {
        if traffic.0.borrow().read_units > MOST_READ_UNITS {
            bail!(LimitExceeded, "the reads of a transaction on a synced table scan at most 256 MiB");
        }
        let mut read = match parse::command(&call.0)? {
            Command::Read { read, .. } if !matches!(read, Read::SplitPoints { .. }) => read,
            _ => bail!(InvalidArgument, "a transaction has a step that is neither a read nor a write"),
        };
        let mut is_ordered = true;
        if let Read::Query { query, answer } = &mut read {
            is_ordered = !query.order.is_empty();
            let mut may_use_index = query.index.take().is_some();
            query.filter.each_test(&mut |test| {
                may_use_index |= !is_ordered && table.key_position(test.column.as_bytes()).is_none()
            });
            query.require_equal(&table.key[0].name, partition);
            // Tokens and indexes belong to one database. Without them the query depends on no less.
            if may_use_index {
                query.limit = None;
            }
            *answer =
                if matches!(answer, Answer::Count | Answer::Explain) { Answer::Count } else { Answer::Rows };
        }
        let mut digest = Digest::new(table, is_ordered);
        match self.read(table, &read, &mut digest, traffic).await? {
            Reply::Count(count) => digest.add(count),
            Reply::History(cells) => cells.iter().for_each(|cell| digest.add(xxh64(&cell.value.0, 0))),
            _ => {}
        }
        Ok(digest)
    }

    /// Runs steps under the view's signer. On failure the caller has to undo what was staged.
    pub async fn run_steps(
        &mut self,
        table: &Rc<Table>,
        steps: &Owned,
        partition: Option<&Owned>,
        rights: Rights,
        traffic: &TableTraffic,
    ) -> Result<()> {
        let (mut table, mut steps) = (table.clone(), steps.items().peekable());
        while steps.peek().is_some() {
            let checked = |step| parse::operation(&step).and_then(|it| rights.check(&it).map(|()| it));
            let operations = std::iter::from_fn(|| steps.next_if(|step| !is_read(step))).map(checked);
            self.write_all(&table, operations.collect::<Result<_>>()?).await?;
            self.refresh(&mut table);
            while let Some(read) = steps.next_if(is_read) {
                rights.check_read()?;
                let mut parts = read.items();
                let (Some(digest), Some(call), Some(partition)) = (parts.next(), parts.next(), partition)
                else {
                    bail!(InvalidArgument, "a transaction's read is malformed");
                };
                if !self.digest_of(&table, &call, partition, traffic).await?.matches(&digest) {
                    return Err(error!(Conflict, "another write changed what the transaction had read"));
                }
            }
        }
        Ok(())
    }
}
