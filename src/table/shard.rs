//! What lets tables be spread over shards, and be read as one again.
//!
//! A partition hashes to a slot, and a shard has a range of slots. Each entry of a store either
//! belongs to a slot and moves with it, or is kept by every shard, or is one shard's own.
//!
//! Changes are numbered `millisecond | lane | position`, where the lane is the shard's first slot.
//! No two shards thus give the same number, and their logs merge into one by it. Once every shard's
//! clock has been raised to a number, none will give a lower, so that one number is a cursor for all.

use std::collections::BTreeMap;
use std::rc::Rc;

use xxhash_rust::xxh64::xxh64;

use super::bounds::Bounds;
use super::catalog::{Catalog, Root, Table};
use super::engine::Engine;
use super::feed::Purpose;
use super::index::split_entry;
use super::keyspace::{self, Kind};
use super::ledger::{self, Account};
use super::query::Planner;
use super::tunnel::log::LogRecord;
use super::view::{Clock, Shard, View};
use crate::kv::{CONTINUE, KeyRange, Snapshot, Store};
use crate::model::access::{Caller, Rights, Stream};
use crate::model::codec::{deserialize, serialize};
use crate::model::command::Query;
use crate::model::exchange::{Request, Verdict};
use crate::model::value::{Fields, Value};
use crate::model::{Result, key};

pub type Slot = u16;
pub const SLOTS: Slot = 1 << 12;
/// In the place of a slot, for the receipts of calls that every shard runs.
pub const EVERY_SLOT: Slot = Slot::MAX;
/// The same, for the verdicts in the backup of a native server, which has no slots.
pub const INHERITED: Slot = Slot::MAX - 1;

const POSITIONS: u64 = 1 << 11;
/// What a change's number grows by in a millisecond.
const TICK: u64 = POSITIONS * SLOTS as u64;
/// A native server counts its changes one by one, and a restore brings those along.
const NATIVE_CHANGES: u64 = 1 << 40;
const START_OF_2026: i64 = 1_767_225_600_000;

pub fn earliest_change(now: i64, lane: Slot) -> u64 {
    (now - START_OF_2026).max(0) as u64 * TICK + u64::from(lane) * POSITIONS
}

pub(super) fn change_after(last: u64, earliest: u64) -> u64 {
    let lane = earliest % TICK;
    let has_room = (lane..lane + POSITIONS - 1).contains(&(last % TICK));
    earliest.max(if has_room { last + 1 } else { last - last % TICK + TICK + lane })
}

/// A commit that fills its millisecond goes on in the next, after other shards' changes. This is
/// the last number that it may then have reached.
pub(super) fn spill_of(change: u64) -> u64 {
    if change % POSITIONS == POSITIONS - 1 && change >= NATIVE_CHANGES { change + TICK } else { 0 }
}

/// Of the key of a row, or of its start.
pub fn slot_of(row_key: &[u8]) -> Slot {
    (xxh64(key::partition(row_key), 1) >> 52) as Slot
}

/// A client's receipts for one slot move with it.
pub fn stream_in(mut stream: Stream, slot: Slot) -> Stream {
    stream[14..].copy_from_slice(&slot.to_be_bytes());
    stream
}

fn slot_of_receipt(key: &[u8]) -> Option<Slot> {
    keyspace::rest(key).get(14..)?.first_chunk().copied().map(Slot::from_be_bytes)
}

/// The key at the edge of an entry in a native server's backup.
pub fn inherited(key: &[u8]) -> Vec<u8> {
    match keyspace::rest(key).split_first_chunk().filter(|_| Kind::Ledger.id_in(key).is_some()) {
        Some((stream, number)) => Kind::Ledger.key(0, &[&stream_in(*stream, INHERITED), number].concat()),
        None => key.to_vec(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Slot(Slot),
    /// Each shard has its own version, and [`merged`] makes one of two.
    Shared,
    /// A search index is built of the rows that a shard has, and its receipt for a call to all is for those.
    Own,
}

const SHARED: [Kind; 5] = [Kind::Shard, Kind::Table, Kind::LogFloor, Kind::Checkpoint, Kind::Epoch];

/// All shared entries but inherited verdicts lie in these.
pub fn shared_ranges() -> impl Iterator<Item = KeyRange> {
    SHARED.into_iter().map(|kind| KeyRange::prefixed(&[kind as u8]))
}

pub fn home_of(key: &[u8], value: &[u8]) -> Home {
    let (rest, is) =
        (keyspace::rest(key), |kinds: &[Kind]| kinds.iter().any(|kind| key.first() == Some(&(*kind as u8))));
    match () {
        _ if is(&[Kind::Row, Kind::Cell, Kind::Counter, Kind::Feed]) => Home::Slot(slot_of(rest)),
        _ if is(&[Kind::Index]) => {
            split_entry(key, value).map_or(Home::Own, |entry| Home::Slot(slot_of(entry.0)))
        }
        _ if is(&[Kind::Log]) => {
            LogRecord::decode(value).map_or(Home::Own, |record| Home::Slot(slot_of(record.key)))
        }
        _ if is(&[Kind::Ledger]) => match slot_of_receipt(key) {
            Some(slot @ ..SLOTS) => Home::Slot(slot),
            Some(INHERITED) => Home::Shared,
            _ => Home::Own,
        },
        _ if is(&SHARED) => Home::Shared,
        _ => Home::Own,
    }
}

/// The slot that has every key in `range`, if that is plain from its ends.
pub fn slot_of_range(range: &KeyRange) -> Option<Slot> {
    let rest = keyspace::rest(&range.start);
    let prefix = &range.start[..range.start.len() - rest.len() + key::partition(rest).len()];
    let is_by_partition =
        [Kind::Row, Kind::Cell, Kind::Feed].iter().any(|kind| kind.id_in(&range.start).is_some());
    (is_by_partition && !key::partition(rest).is_empty() && range.end <= crate::kv::successor(prefix))
        .then(|| slot_of(rest))
}

/// Whether the entry is of a change after the one numbered `last`.
pub fn is_after(key: &[u8], last: u64) -> bool {
    [Kind::Log, Kind::Feed].iter().any(|kind| kind.id_in(key).is_some()) && keyspace::last_number(key) > last
}

fn earlier<T: Ord>(left: Option<T>, right: Option<T>) -> Option<T> {
    left.into_iter().chain(right).min()
}

/// All shards have had the same changes of schema, so their tables differ only in what their rows have caused.
fn merge_tables(table: &mut Table, other: Table) {
    for (index, other) in table.indexes.iter_mut().zip(other.indexes) {
        (index.has_gaps, index.is_clipped) =
            (index.has_gaps || other.has_gaps, index.is_clipped || other.is_clipped);
        index.backfill = earlier(index.backfill.take(), other.backfill);
    }
    table
        .tunnels
        .iter_mut()
        .zip(other.tunnels)
        .for_each(|(tunnel, other)| tunnel.start = tunnel.start.min(other.start));
    let is_sweeping = table.sweep.take().or(other.sweep).is_some();
    table.sweep_due =
        earlier(table.sweep_due, other.sweep_due).filter(|_| !is_sweeping).or(is_sweeping.then_some(0));
    table.log_trim_due = earlier(table.log_trim_due, other.log_trim_due);
    table.feed_start = table.feed_start.zip(other.feed_start).map(|(own, other)| own.max(other));
    table.cuts.extend(other.cuts);
    other.spelt.names().for_each(|name| Rc::make_mut(&mut table.spelt).learn(name));
}

/// One version of a shared entry that holds for the rows of two shards.
pub fn merged(key: &[u8], own: &[u8], other: &[u8]) -> Result<Vec<u8>> {
    const WHAT: &str = "a shard's state";
    Ok(if key == keyspace::ROOT {
        let (mut root, other): (Root, Root) = (deserialize(own, WHAT)?, deserialize(other, WHAT)?);
        root.version = xxh64(&root.version.to_le_bytes(), other.version) >> 1;
        root.garbage.extend(other.garbage);
        root.ledger_sweep = earlier(root.ledger_sweep, other.ledger_sweep).map(|(due, _)| (due, Vec::new()));
        serialize(&root)
    } else if key == keyspace::CLOCK {
        let (own, other): (Clock, Clock) = (deserialize(own, WHAT)?, deserialize(other, WHAT)?);
        serialize(&Clock {
            revision: own.revision.max(other.revision),
            change: own.change.max(other.change),
            ..own
        })
    } else if Kind::Table.id_in(key).is_some() {
        let mut table = Table::decode(own)?;
        merge_tables(&mut table, Table::decode(other)?);
        serialize(&table)
    } else if Kind::LogFloor.id_in(key).is_some() {
        serialize(&deserialize::<u64>(own, WHAT)?.max(deserialize(other, WHAT)?))
    } else if Kind::Checkpoint.id_in(key).is_some() {
        super::tunnel::later_checkpoint(own, other)?
    } else {
        own.to_vec()
    })
}

impl Clock {
    pub fn entry(self) -> (Vec<u8>, Vec<u8>) {
        (keyspace::CLOCK.to_vec(), serialize(&self))
    }

    pub fn decode(value: Option<&[u8]>) -> Result<Self> {
        value.map_or(Ok(Self::default()), |value| deserialize(value, "the clock"))
    }

    pub fn later(self, other: Self) -> Self {
        Self { revision: self.revision.max(other.revision), change: self.change.max(other.change), ..self }
    }
}

impl Table {
    /// `None` if the value cannot be a partition key of this table.
    pub fn slot_of_partition(&self, value: Value<'_>) -> Option<Slot> {
        let mut key = Vec::new();
        self.key[0].encode(value, &mut key).ok().map(|()| slot_of(&key))
    }

    pub fn slot_of_row(&self, row: Fields<'_>) -> Option<Slot> {
        self.slot_of_partition(row.get(self.key[0].name.as_bytes())?.value())
    }

    /// The slots that can have rows of the query, unless any can.
    pub fn slots_of_query(&self, query: &Query) -> Option<Vec<Slot>> {
        let narrowed = Planner::new(self, query).ok()?.key_ranges();
        (narrowed.fixed > 0)
            .then(|| narrowed.ranges.iter().map(|range| slot_of(keyspace::rest(&range.start))).collect())
    }

    /// For a caller that reaches one partition only, or that `partition` is encoded for.
    pub fn only_slot(&self, caller: &Caller, partition: &[u8]) -> Option<Slot> {
        let reached =
            Bounds::of(self, caller).ok().flatten().and_then(|bounds| bounds.partition_prefix().map(slot_of));
        reached.or((!partition.is_empty()).then(|| slot_of(partition)))
    }

    /// Whether the caller reaches the row, which may lack an automatic key.
    pub fn is_in_reach(&self, caller: &Caller, row: Fields<'_>) -> bool {
        Bounds::of(self, caller)
            .is_ok_and(|bounds| bounds.is_none_or(|bounds| bounds.has(keyspace::rest(&self.key_of(row)))))
    }

    /// The store's, as far as the row has its columns.
    pub fn key_of(&self, row: Fields<'_>) -> Vec<u8> {
        let mut key = Vec::new();
        super::read::row_key(self, row, &mut key).ok();
        key
    }
}

impl<S: Snapshot> View<S> {
    /// The stream's account with each slot that has one.
    async fn accounts(&self, stream: &Stream) -> Result<Vec<(Slot, Account)>> {
        let mut accounts = Vec::new();
        let mut add = |key: &[u8], value: &[u8]| {
            if let Some(slot) = slot_of_receipt(key).filter(|_| keyspace::rest(key).len() == stream.len()) {
                accounts.push((slot, ledger::decode(value)?));
            }
            CONTINUE
        };
        self.data.each(&KeyRange::prefixed(&Kind::Ledger.key(0, &stream[..14])), &mut add).await?;
        Ok(accounts)
    }

    /// The number from which no slot has decided anything of the stream.
    pub async fn watermark(&self, stream: &Stream) -> Result<u64> {
        Ok(self.accounts(stream).await?.iter().map(|it| it.1.decided_below).max().unwrap_or(0))
    }

    /// The slots that have taken writes of the stream, and how many.
    pub async fn written_by_slot(&self, stream: &Stream) -> Result<BTreeMap<Slot, u64>> {
        let written = self.accounts(stream).await?.into_iter().map(|(slot, it)| (slot, it.written));
        Ok(written.filter(|it| it.1 > 0).collect())
    }
}

impl<S: Store> Engine<S> {
    /// Lets an engine that has read nothing yet answer what needs only the catalog.
    pub fn assume(&self, catalog: Rc<Catalog>) {
        self.known.replace(Some((0, Shard { catalog, clock: Clock::default() })));
    }

    /// `last` is the store's.
    pub fn count_bells_by_change(&self, last: u64) {
        self.bells.count_by_change(last);
    }

    pub async fn finish_due_chores(&self) -> Result<()> {
        let _running = self.enter()?;
        self.finish_chores(|| super::chores::Chores::All).await
    }

    /// Every change and revision from now on comes after those of `floor`.
    pub async fn raise_clock(&self, floor: Clock) -> Result<()> {
        let clock = self.view().await?.clock;
        let raise = async move |view: &mut View<S::Snapshot>| {
            view.clock = view.clock.later(floor);
            view.data.put(keyspace::CLOCK, &serialize(&view.clock));
            Ok(())
        };
        if clock.later(floor) == clock { Ok(()) } else { self.transact(None, raise).await }
    }

    /// The part of an exchange that writes.
    pub async fn decide_parcels(
        &self,
        request: Request,
        caller: Caller,
        rights: Rights,
        purpose: Purpose,
    ) -> Result<Vec<Verdict>> {
        let _running = self.enter()?;
        self.push(request.into(), caller, rights, purpose).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_that_pass_a_clock_on_never_repeat_a_number_or_leave_their_lane() {
        let (mut random, mut last, mut now) = (fastrand::Rng::with_seed(1), 0, START_OF_2026);
        for _ in 0..2000 {
            now += random.i64(-2..4);
            let lane = random.u16(..SLOTS);
            for _ in 0..random.usize(..3000) {
                let next = change_after(last, earliest_change(now, lane));
                assert!(next > last && next % TICK / POSITIONS == u64::from(lane));
                last = next;
            }
        }
    }
}
