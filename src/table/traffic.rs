//! Counts what this connection does to each table, in bounded memory, for `stats` and `advise`.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use hashbrown::HashMap;
use xxhash_rust::xxh64::xxh64;

use super::catalog::Table;
use super::keyspace::{self, Id};
use super::query::{Effort, Plan, is_constant, plain_tests};
use super::sizes::{TOP_PARTITIONS, partition_value};
use super::write::Applied;
use crate::model::command::{Action, Operation, Query};
use crate::model::filter::{Comparison, Filter, Predicate};
use crate::model::reply::{Access, PartitionHeat};
use crate::model::{key, limits};

const UNIT_BYTES: u64 = 4096;
const COUNTED_PARTITIONS: usize = 64;
const COUNTED_QUERIES: usize = 64;
const REMEMBERED_READS: usize = 8;
/// Single writes this close together could have been one.
const BACK_TO_BACK_MILLIS: f64 = 100.0;
/// A query that looks at fewer rows costs too little to advise on.
const NOTABLE_SCAN: u64 = 200;

/// Capacity units, as Tablestore meters them.
pub fn units(bytes: u64) -> u64 {
    bytes.div_ceil(UNIT_BYTES).max(1)
}

#[derive(Default)]
pub struct Traffic(RefCell<HashMap<Id, Rc<TableTraffic>>>);

impl Traffic {
    pub fn of(&self, table: &Table) -> Rc<TableTraffic> {
        self.0.borrow_mut().entry(table.lineage).or_default().clone()
    }

    pub fn usage(&self, table: &Table) -> Usage {
        let traffic = self.of(table);
        let counts = traffic.0.borrow();
        let heat =
            |(partition, operations)| PartitionHeat { partition: partition_value(partition), operations };
        let hottest_partitions = counts.hottest().take(TOP_PARTITIONS).map(heat).collect();
        let (read_units, write_units) = (counts.read_units, counts.write_units);
        Usage { table: table.name.clone(), read_units, write_units, hottest_partitions }
    }
}

/// Traffic on its way between a router and a shard.
#[cfg(feature = "edge")]
pub type Tally = Vec<(Id, Counts)>;

#[cfg(feature = "edge")]
impl Traffic {
    pub fn tally(&self) -> Tally {
        self.0.borrow().iter().map(|(&id, traffic)| (id, traffic.0.borrow().clone())).collect()
    }

    pub fn take(&self) -> Tally {
        self.0.take().into_iter().map(|(id, traffic)| (id, traffic.0.take())).collect()
    }

    pub fn absorb(&self, tally: Tally) {
        for (id, counts) in tally {
            self.0.borrow_mut().entry(id).or_default().0.borrow_mut().absorb(counts);
        }
    }
}

/// What a table has been asked to do since the engine started.
pub struct Usage {
    pub table: String,
    pub read_units: u64,
    pub write_units: u64,
    pub hottest_partitions: Vec<PartitionHeat>,
}

#[derive(Default)]
pub struct TableTraffic(pub RefCell<Counts>);

#[derive(Default)]
#[cfg_attr(feature = "edge", derive(Clone, serde::Serialize, serde::Deserialize))]
pub struct Counts {
    pub read_units: u64,
    pub write_units: u64,
    /// Reads and writes that named a partition.
    pub operations: u64,
    /// Misra and Gries's summary: each count is low by at most a 64th of `operations`.
    heat: HashMap<Vec<u8>, u64>,
    pub created: u64,
    /// New rows that went after, and before, the new row before them.
    pub rising: u64,
    pub falling: u64,
    last_created: Vec<u8>,
    pub whole_rows_read: u64,
    pub whole_row_bytes: u64,
    pub back_to_back_writes: u64,
    last_single_write_at: Option<f64>,
    pub writes_after_read: u64,
    recent_reads: [u64; REMEMBERED_READS],
    pub scans: BTreeMap<Scan, ScanCounts>,
}

/// A kind of query that looked at many rows.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "edge", derive(Clone, serde::Serialize, serde::Deserialize))]
pub struct Scan {
    pub is_table_scan: bool,
    /// The key of an index that would narrow it; empty if none would.
    pub wants: Vec<String>,
}

#[derive(Default)]
#[cfg_attr(feature = "edge", derive(Clone, serde::Serialize, serde::Deserialize))]
pub struct ScanCounts {
    pub runs: u64,
    pub scanned: u64,
    pub returned: u64,
}

impl Counts {
    fn touch(&mut self, key: &[u8]) {
        let partition = key::partition(key);
        self.operations += 1;
        if let Some(count) = self.heat.get_mut(partition) {
            *count += 1;
        } else if self.heat.len() < COUNTED_PARTITIONS {
            self.heat.insert(partition.to_vec(), 1);
        } else {
            self.heat.values_mut().for_each(|count| *count -= 1);
            self.heat.retain(|_, count| *count > 0);
        }
    }

    fn add_scan(&mut self, scan: Scan, more: &ScanCounts) {
        if self.scans.len() < COUNTED_QUERIES || self.scans.contains_key(&scan) {
            let sums = self.scans.entry(scan).or_default();
            sums.runs += more.runs;
            sums.scanned += more.scanned;
            sums.returned += more.returned;
        }
    }

    #[cfg(feature = "edge")]
    fn absorb(&mut self, other: Self) {
        self.read_units += other.read_units;
        self.write_units += other.write_units;
        self.operations += other.operations;
        self.created += other.created;
        self.rising += other.rising;
        self.falling += other.falling;
        self.whole_rows_read += other.whole_rows_read;
        self.whole_row_bytes += other.whole_row_bytes;
        self.back_to_back_writes += other.back_to_back_writes;
        self.writes_after_read += other.writes_after_read;
        other.scans.into_iter().for_each(|(scan, sums)| self.add_scan(scan, &sums));
        other
            .heat
            .into_iter()
            .for_each(|(partition, count)| *self.heat.entry(partition).or_default() += count);
        self.heat = self
            .hottest()
            .take(COUNTED_PARTITIONS)
            .map(|(partition, count)| (partition.to_vec(), count))
            .collect();
    }

    /// Hottest first.
    pub fn hottest(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let by_count: BTreeSet<_> =
            self.heat.iter().map(|(partition, &count)| (Reverse(count), &partition[..])).collect();
        by_count.into_iter().map(|(Reverse(count), partition)| (partition, count))
    }
}

impl TableTraffic {
    /// `size` is that of the row found at `key`, if any.
    pub fn got(&self, key: &[u8], size: Option<u64>, is_projected: bool) {
        let counts = &mut *self.0.borrow_mut();
        counts.touch(key);
        counts.read_units += units(size.unwrap_or(0));
        counts.recent_reads[counts.operations as usize % REMEMBERED_READS] = xxh64(key, 0);
        if let (Some(size), false) = (size, is_projected) {
            (counts.whole_rows_read, counts.whole_row_bytes) =
                (counts.whole_rows_read + 1, counts.whole_row_bytes + size);
        }
    }

    pub fn queried(&self, table: &Table, query: &Query, plan: &Plan<'_>, effort: &Effort, returned: u64) {
        let (counts, scanned) = (&mut *self.0.borrow_mut(), effort.rows.get());
        counts.read_units += units(effort.bytes.get());
        if let (Access::Point | Access::Partition, Some(range)) = (plan.access, plan.ranges.first()) {
            counts.touch(keyspace::rest(&range.start));
        }
        if query.view.select.is_none() {
            counts.whole_rows_read += returned;
            counts.whole_row_bytes += effort.bytes.get() / scanned.max(1) * returned;
        }
        if scanned >= NOTABLE_SCAN && scanned > returned {
            let scan =
                Scan { is_table_scan: plan.access == Access::Table, wants: wanted_index(table, query) };
            counts.add_scan(scan, &ScanCounts { runs: 1, scanned, returned });
        }
    }

    /// Counts a row that a device has pushed or pulled, or that a search has found.
    pub fn moved(&self, key: &[u8], size: usize, is_write: bool) {
        let counts = &mut *self.0.borrow_mut();
        counts.touch(key);
        *(if is_write { &mut counts.write_units } else { &mut counts.read_units }) += units(size as u64);
    }

    /// `alone_at` is the time, if this was a single write with a commit to itself.
    pub fn wrote(&self, operations: &[Operation], applied: &Applied, alone_at: Option<f64>) {
        let counts = &mut *self.0.borrow_mut();
        for ((operation, outcome), (key, _)) in
            operations.iter().zip(&applied.outcomes).zip(applied.keys.iter())
        {
            let key = keyspace::rest(key);
            counts.touch(key);
            counts.write_units += units(operation.size() as u64);
            if outcome.etag.is_some() && !outcome.existed {
                counts.created += 1;
                let is_rising = crate::model::codec::compare(key, &counts.last_created).is_gt();
                counts.rising += u64::from(is_rising);
                counts.falling += u64::from(!is_rising);
                key.clone_into(&mut counts.last_created);
            }
            let is_blind = operation.condition.is_none() && !matches!(operation.action, Action::Delete);
            if operations.len() == 1 && is_blind && counts.recent_reads.contains(&xxh64(key, 0)) {
                counts.writes_after_read += 1;
                counts.recent_reads = Default::default();
            }
        }
        let previous = std::mem::replace(&mut counts.last_single_write_at, alone_at);
        counts.back_to_back_writes +=
            u64::from(previous.zip(alone_at).is_some_and(|(then, now)| now - then < BACK_TO_BACK_MILLIS));
    }
}

/// The columns held to values, then one held to an interval or else those of the order.
fn wanted_index(table: &Table, query: &Query) -> Vec<String> {
    let mut conjuncts: Vec<&Filter> = Vec::new();
    query.filter.conjuncts(&mut conjuncts);
    let mut columns = BTreeSet::new();
    query.filter.each_test(&mut |test| columns.extend([&test.column]));
    let narrows = |column: &str, is_wanted: fn(&Predicate) -> bool| {
        plain_tests(column, &conjuncts).any(|(_, test)| test.predicates.iter().any(is_wanted))
    };
    let is_listed = |predicate: &Predicate| matches!(predicate, Predicate::In(_));
    let is_bound = |predicate: &Predicate| match predicate {
        Predicate::Compare(comparison, _) => !matches!(comparison, Comparison::Eq | Comparison::Ne),
        other => matches!(other, Predicate::Prefix(_)),
    };
    let fixed = columns
        .iter()
        .copied()
        .filter(|column| is_constant(column, &conjuncts) || narrows(column, is_listed));
    let (local, others): (Vec<&String>, Vec<&String>) =
        fixed.partition(|column| **column == table.key[0].name);
    let last: Vec<&String> = match columns.iter().find(|column| narrows(column, is_bound)) {
        Some(bounded) => vec![bounded],
        None => query.order.iter().map(|term| &term.column).collect(),
    };
    let mut key: Vec<String> = Vec::new();
    for column in local.into_iter().chain(others).chain(last) {
        key.extend((!key.contains(column) && key.len() < limits::INDEX_COLUMNS).then(|| column.clone()));
    }
    key
}
