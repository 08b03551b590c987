//! Background work: backfilling indexes, sweeping expired cells, trimming change logs and deleting
//! what was dropped.
//!
//! Each step is a small commit that also records how far the work has got, so any tab can take it
//! up after any other, and no read depends on its being done.

use std::rc::Rc;

use super::catalog::{Catalog, Index, Sweep, Table};
use super::engine::Engine;
use super::index::Scratch;
use super::keyspace::{self, Kind};
use super::record::Record;
use super::view::View;
use super::wide::Needed;
use super::write::{Job, Stored};
use crate::kv::{CONTINUE, Entries, KeyRange, STOP, Snapshot, Store};
use crate::model::reply::Reply;
use crate::model::runtime::{boxed, either};
use crate::model::time::DAY_MILLIS;
use crate::model::{Code, Result};

/// The entries and bytes that one step changes, and the rows that it may look at to find them.
pub const STEP_ENTRIES: usize = 2000;
const STEP_BYTES: usize = 1 << 20;
const STEP_RANGES: usize = 500;
const STEP_LOOKS: usize = 20_000;
/// The wall clock may jump, so no wait for it is longer than this.
pub const LONGEST_DOZE_MILLIS: f64 = 1000.0;
const RETRY_MILLIS: f64 = 5000.0;

type Picker<'a> = dyn FnMut(&[u8], &[u8]) -> Result<bool> + 'a;

pub enum Chores {
    /// Whatever is due. Gives way to other tabs, which will be doing the same.
    Due,
    /// The same, to the end, for a caller that is waiting.
    All,
    Backfills {
        table: String,
    },
}

impl Catalog {
    /// When there will be something to do; in the past if there is now.
    pub fn next_chore(&self) -> Option<i64> {
        let under_way = |table: &Table| {
            table.sweep.is_some()
                || table.adopting().is_some() && !table.is_staged
                || table.indexes.iter().any(|index| index.backfill.is_some())
        };
        let due = |table: &Rc<Table>| {
            [under_way(table).then_some(0), table.sweep_due, table.log_trim_due, table.abandoned_at]
        };
        let own =
            [self.root.garbage.first().map(|_| 0), self.root.ledger_sweep.as_ref().map(|sweep| sweep.0)];
        self.tables.iter().flat_map(due).chain(own).flatten().min()
    }
}

/// How late a pass over everything may come, for things that last `lifetime`. Passes then read a
/// few times what is written, however large the table.
pub fn slack(lifetime: i64) -> i64 {
    (lifetime / 4).clamp(1000, DAY_MILLIS)
}

impl<S: Store> Engine<S> {
    pub(super) async fn do_chores_in_background(self) {
        while !self.is_closed.get() {
            let wait =
                self.known_catalog().next_chore().map(|due| due.saturating_sub(self.runtime.now()) as f64);
            let pause = match wait {
                None => {
                    self.catalog_changed.notified().await;
                    continue;
                }
                Some(wait) if wait > 0.0 => wait.min(LONGEST_DOZE_MILLIS),
                Some(_) => match self.do_due_chore().await {
                    Ok(_) => {
                        self.runtime.yield_now().await;
                        continue;
                    }
                    Err(error) if error.code() == Code::Conflict => {
                        100.0 + (self.runtime.random() % 400) as f64
                    }
                    Err(_) => RETRY_MILLIS,
                },
            };
            let is_backing_off = wait.is_some_and(|wait| wait <= 0.0);
            let doze = self.runtime.doze(pause);
            if is_backing_off { doze.await } else { either(self.catalog_changed.notified(), doze).await }
        }
    }

    async fn do_due_chore(&self) -> Result<Reply> {
        let _running = self.running.try_read();
        self.submit(Job::Chores(Chores::Due)).await
    }

    pub(super) async fn finish_chores(&self, chores: impl Fn() -> Chores) -> Result<()> {
        while !matches!(self.submit(Job::Chores(chores())).await?, Reply::Count(0)) {
            self.runtime.yield_now().await;
        }
        Ok(())
    }
}

impl<S: Snapshot> View<S> {
    /// Does one step. Gives `false` if there was none to do.
    pub async fn do_chore(&mut self, chores: &Chores) -> Result<bool> {
        let (catalog, now) = (self.catalog.clone(), self.now);
        let only =
            if let Chores::Backfills { table } = chores { Some([catalog.table(table)?]) } else { None };
        for table in only.as_ref().map_or(&catalog.tables[..], |only| only) {
            if let Some(index) = table.indexes.iter().find(|index| index.backfill.is_some()) {
                return self.backfill(table, index).await.map(|()| true);
            }
            if let Some(from) = table.adopting().filter(|_| !table.is_staged) {
                return boxed(self.adopt_next_rows(table, from)).await.map(|()| true);
            }
        }
        let is_due = |due: Option<i64>| due.is_some_and(|due| due <= now);
        if only.is_some() {
            return Ok(false);
        } else if !catalog.root.garbage.is_empty() {
            self.purge().await?;
        } else if let Some(table) = catalog.tables.iter().find(|table| is_due(table.abandoned_at)) {
            self.edit_catalog().drop_table(table);
        } else if let Some(table) = catalog.tables.iter().find(|table| is_due(table.log_trim_due)) {
            self.trim_log_by_age(table).await?;
        } else if let Some(table) =
            catalog.tables.iter().find(|table| table.sweep.is_some() || is_due(table.sweep_due))
        {
            self.sweep(table).await?;
        } else if let Some((_, from)) = catalog.root.ledger_sweep.as_ref().filter(|sweep| sweep.0 <= now) {
            self.sweep_ledger(from).await?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Copies a step's worth of the entries in `range` that `wanted` picks. Gives with them the key
    /// to go on from, unless the range has ended.
    pub async fn take_step(
        &self,
        range: &KeyRange,
        wanted: &mut Picker<'_>,
    ) -> Result<(Entries, Option<Vec<u8>>)> {
        let (mut taken, mut looks, mut next) = (Entries::default(), 0, None);
        let mut take = |key: &[u8], value: &[u8]| {
            if taken.len() == STEP_ENTRIES || taken.size() >= STEP_BYTES || looks == STEP_LOOKS {
                next = Some(key.to_vec());
                return STOP;
            }
            looks += 1;
            if wanted(key, value)? {
                taken.push(key, Some(value));
                // A wide row is a step by itself.
                if Kind::Row.id_in(key).is_some() && Record::decode(value)?.is_wide() {
                    looks = STEP_LOOKS;
                }
            }
            CONTINUE
        };
        self.data.each(range, &mut take).await?;
        Ok((taken, next))
    }

    async fn purge(&mut self) -> Result<()> {
        for _ in 0..STEP_RANGES {
            let Some((start, end)) = self.edit_catalog().root.garbage.pop() else { break };
            let range = KeyRange { start, end };
            let (entries, next) = match self.take_step(&range, &mut |_, _| Ok(true)).await {
                // Dropping a damaged table must not stop all other chores for good.
                Err(error) if error.code() == Code::Corrupt => continue,
                step => step?,
            };
            entries.iter().for_each(|(key, _)| self.data.delete(key));
            self.data.discard(entries.size());
            self.edit_catalog().root.garbage.extend(next.map(|start| (start, range.end)));
            if self.data.writes().len() >= STEP_ENTRIES || entries.size() >= STEP_BYTES {
                break;
            }
        }
        Ok(())
    }

    async fn backfill(&mut self, table: &Table, index: &Index) -> Result<()> {
        let range =
            KeyRange { start: index.backfill.clone().unwrap_or_default(), ..Kind::Row.range(table.id) };
        let (rows, next) = self.take_step(&range, &mut |_, _| Ok(true)).await?;
        let mut scratch = Scratch::default();
        for (key, head) in rows.iter() {
            let head = Record::decode(head.unwrap_or_default())?;
            let gathered = self.gather_if_wide(table, key, Some(head), || Needed::newest_of([])).await?;
            let cells = Stored::new(table, head, &gathered)?.cells;
            self.reindex(
                (table, index),
                keyspace::rest(key),
                None,
                Some((head.header, &cells)),
                &mut scratch,
            );
        }
        self.edit_index(table, index, &mut |index| index.backfill.clone_from(&next));
        Ok(())
    }

    /// Makes sure that a sweep comes soon after `version` expires.
    pub fn expect_expiry(&mut self, table: &Table, version: i64) {
        let Some(ttl) = table.lifetime() else { return };
        let expiry = version.saturating_add(ttl);
        if table.sweep_due.is_none_or(|due| due > expiry.saturating_add(slack(ttl))) {
            self.edit_table(table.id, &mut |table| {
                table.sweep_due = Some(expiry.min(table.sweep_due.unwrap_or(expiry)))
            });
        }
    }

    /// Removes from the store what reads already hide.
    async fn sweep(&mut self, table: &Table) -> Result<()> {
        let (now, all) = (self.trusted_time(table).await?, Kind::Row.range(table.id));
        let (sweep, due) = match table.sweep.clone() {
            Some(sweep) => (sweep, table.sweep_due),
            None => (Sweep { began: self.next_revision(), next_key: all.start }, None),
        };
        let mut oldest = i64::MAX;
        let mut has_hidden = |_: &[u8], value: &[u8]| {
            let record = Record::decode(value)?;
            let retention = table.retention(record.header, now);
            let mut is_dirty = record.is_wide() || record.header.marker < retention.oldest;
            let mut first = record.header.marker;
            for (cell, age_rank) in record.cells(&table.dictionary) {
                is_dirty |= !retention.keeps(&cell, age_rank);
                first = first.min(cell.version);
            }
            oldest = if is_dirty { oldest } else { oldest.min(first) };
            Ok(is_dirty)
        };
        let (rows, next) =
            self.take_step(&KeyRange { start: sweep.next_key, end: all.end }, &mut has_hidden).await?;
        let mut scratch = Scratch::default();
        for (key, head) in rows.iter() {
            let head = Record::decode(head.unwrap_or_default())?;
            let gathered = self.gather_if_wide(table, key, Some(head), || Needed::EVERYTHING).await?;
            let stored = Stored::new(table, head, &gathered)?;
            let live = stored.live_cells(table, now);
            if let Some(cells) = &live {
                oldest = cells.iter().map(|cell| cell.version).fold(oldest.min(head.header.marker), i64::min);
            }
            if live.as_ref().is_none_or(|cells| cells.len() < stored.cells.len()) {
                self.store_row(
                    table,
                    key,
                    Some(&stored),
                    live.as_deref().map(|cells| (head.header, cells)),
                    &mut scratch,
                );
            }
        }
        let ttl = table.lifetime().filter(|_| oldest < i64::MAX);
        let due =
            due.into_iter().chain(ttl.map(|ttl| oldest.saturating_add(ttl).max(self.now + slack(ttl)))).min();
        self.edit_table(table.id, &mut |table| {
            table.sweep_due = due;
            table.sweep = next.clone().map(|next_key| Sweep { began: sweep.began, next_key });
            table.cuts.retain(|cut| next.is_some() || cut.before > sweep.began);
        });
        Ok(())
    }
}
