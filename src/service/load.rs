//! What a request will cost the engine, by partition, so that a hot one can be refused alone.

use hashbrown::HashMap;
use xxhash_rust::xxh64::xxh64;

use super::Service;
use super::admission::Share;
use crate::bail;
use crate::kv::Store;
use crate::model::access::Caller;
use crate::model::command::{Command, Read, TransactionStep, WatchStep, Write};
use crate::model::filter::Filter;
use crate::model::value::{Owned, Packed, Value};
use crate::model::{Result, exchange, limits, parse};
use crate::table::Engine;

/// A scan counts as this many operations.
const SCAN: usize = 64;
/// No request counts for more in the queue, or the largest could never be admitted.
const MOST_OPERATIONS: usize = 4096;

/// Roughly what parsing makes of a request, which for tiny items is far more than they took in it.
pub fn parsed_bytes(packed: Packed<'_>) -> usize {
    /// What follows these names is rows, whose values stay packed.
    fn depth_after(name: &[u8], depth: usize) -> usize {
        match name {
            b"put" | b"insert" | b"merge" | b"set" => depth.min(1),
            b"putMany" => depth.min(2),
            _ => depth,
        }
    }
    fn within(packed: Packed<'_>, depth: usize) -> usize {
        match packed.value() {
            Value::Array(items) if depth > 0 => {
                let third = match { items }.next().map(|name| name.value()) {
                    Some(Value::String(call)) => depth_after(call, depth - 1),
                    _ => depth - 1,
                };
                items
                    .enumerate()
                    .map(|(at, item)| 96 + within(item, if at == 2 { third } else { depth - 1 }))
                    .sum()
            }
            Value::Object(fields) if depth > 0 => {
                fields.map(|(name, field)| 24 + within(field, depth_after(name, depth - 1))).sum()
            }
            _ => 0,
        }
    }
    within(packed, limits::REQUEST_NESTING)
}

#[derive(Default)]
pub struct Load(HashMap<u64, usize>);

impl Load {
    /// With no partition, the table as a whole is charged.
    fn add(&mut self, table: &str, partition: Option<&[u8]>, operations: usize) {
        let party = xxh64(partition.unwrap_or_default(), xxh64(table.to_lowercase().as_bytes(), 0));
        *self.0.entry(party).or_default() += operations;
    }

    /// Many rows are charged to the partition of the first.
    fn add_rows<S: Store>(&mut self, engine: &Engine<S>, table: &str, first: Option<&Owned>, count: usize) {
        let partition = engine.layout(table, |_, key| first?.fields().get(key[0].name.as_bytes()));
        self.add(table, partition.ok().flatten().map(|value| value.0), count);
    }

    fn add_write<S: Store>(&mut self, engine: &Engine<S>, write: &Write) {
        self.add_rows(
            engine,
            &write.table,
            write.operations.first().map(|it| &it.row),
            write.operations.len(),
        );
    }

    fn add_scan<S: Store>(&mut self, engine: &Engine<S>, table: &str, filter: &Filter) {
        let mut partition = None;
        let _ = engine.layout(table, |_, key| {
            filter.each_test(&mut |test| {
                partition = partition.or(test.sole_encoding().filter(|_| test.column == key[0].name))
            })
        });
        self.add(table, partition, SCAN);
    }

    pub fn add_command<S: Store>(&mut self, engine: &Engine<S>, command: &Command) {
        match command {
            Command::Write(write) | Command::Transaction { step: TransactionStep::Write(write), .. } => {
                self.add_write(engine, write)
            }
            Command::WriteEach(writes) => {
                writes.iter().flatten().for_each(|write| self.add_write(engine, write))
            }
            Command::Read { table, read: Read::Query { query, .. } } => {
                self.add_scan(engine, table, &query.filter)
            }
            Command::Watch { step: WatchStep::Start { table, query }, .. } => {
                self.add_scan(engine, table, &query.filter)
            }
            Command::DeleteRange { table, filter } => self.add_scan(engine, table, filter),
            Command::Read { table, read } if !read.keys().is_empty() => {
                self.add_rows(engine, table, read.keys().first(), read.keys().len())
            }
            Command::Read { table, .. } | Command::Search { table, .. } | Command::Tunnel { table, .. } => {
                self.add(table, None, SCAN)
            }
            Command::Transaction { table, .. } => self.add(table, None, 1),
            _ => self.add("", None, SCAN),
        }
    }

    pub fn add_exchange<S: Store>(
        &mut self,
        engine: &Engine<S>,
        request: &exchange::Request,
        caller: &Caller,
    ) -> Result<()> {
        let steps = || request.parcels.iter().flat_map(|parcel| parcel.steps.items());
        if steps().nth(limits::REQUEST_ITEMS).is_some() {
            bail!(LimitExceeded, "a request has at most {} operations", limits::REQUEST_ITEMS);
        }
        match steps().next().and_then(|step| parse::operation(&step).ok()) {
            Some(first) => self.add_rows(engine, &request.table, Some(&first.row), steps().count()),
            None => {
                let partition =
                    caller.reach.as_ref().and_then(|reach| reach.start.first()).map(|it| Owned::text(it));
                self.add(&request.table, partition.as_ref().map(|it| &it.0[..]), 1);
            }
        }
        Ok(())
    }
}

impl<S: Store> Service<S> {
    /// A place in the queue, for as long as it is held.
    pub(super) fn take_turn(&self, load: &Load) -> Result<Vec<Share>> {
        let (total, uptime) = (load.0.values().sum::<usize>(), self.runtime.uptime());
        let most = MOST_OPERATIONS.min(self.queue.capacity / 8).max(1);
        let (mut rate, mut shares) = (self.rate.borrow_mut(), Vec::new());
        for (&party, &operations) in &load.0 {
            rate.check(party, uptime)?;
            shares.push(self.queue.take(party, operations * most.min(total) / total.max(1))?);
        }
        load.0.iter().for_each(|(&party, &operations)| rate.spend(party, operations, uptime));
        Ok(shares)
    }
}
