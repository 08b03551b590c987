//! Visits the rows of a plan that pass its filter, in the order of its keys.

use std::cell::Cell;

use super::plan::Plan;
use crate::kv::{CONTINUE, Direction, Entries, Flow, KeyRange, STOP, Snapshot};
use crate::model::Result;
use crate::model::reply::Access;
use crate::model::runtime::boxed;
use crate::table::index::split_entry;
use crate::table::keyspace::{self, Kind};
use crate::table::record::{Header, Record};
use crate::table::row::{Lens, Row};
use crate::table::view::View;

const FIRST_INDEX_CHUNK: usize = 64;
const LARGEST_INDEX_CHUNK: usize = 2048;

/// Takes the key at which the plan found a row, and the row.
pub type RowVisitor<'a> = dyn FnMut(&[u8], &Row<'_>) -> Result<Flow> + 'a;

/// What a query has looked at, returned or not.
#[derive(Default)]
pub struct Effort {
    pub rows: Cell<u64>,
    pub bytes: Cell<u64>,
    /// If set, falls to the oldest version in the rows that pass, and on request in the others too.
    pub oldest_version: Option<Cell<i64>>,
    pub minds_failing_rows: bool,
}

pub struct Walk<'a, S> {
    pub view: &'a View<S>,
    pub lens: &'a Lens<'a>,
    pub plan: &'a Plan<'a>,
    pub effort: &'a Effort,
}

impl<S: Snapshot> Walk<'_, S> {
    /// Starts after the key `after`, if there is one. `wanted` is a hint of when `visit` will stop.
    pub async fn run(&self, after: Option<&[u8]>, wanted: usize, visit: &mut RowVisitor<'_>) -> Result<()> {
        let plan = self.plan;
        let mut ranges = plan.ranges.clone();
        if plan.direction == Direction::Backward {
            ranges.reverse();
        }
        after
            .iter()
            .for_each(|after| ranges.iter_mut().for_each(|range| range.resume_after(after, plan.direction)));
        match &self.view.bounds {
            Some(bounds) if plan.access == Access::Point => {
                ranges.retain(|range| bounds.rows.contains(&range.start))
            }
            Some(bounds) if plan.index.is_none() => {
                ranges.iter_mut().for_each(|range| range.intersect(&bounds.rows))
            }
            _ => {}
        }
        if plan.access == Access::Point {
            // A look-up can skip a run by its filter, which a scan cannot.
            let mut keys = Entries::default();
            let is_ahead = |range: &&KeyRange| {
                !range.is_empty() && after.is_none_or(|after| !after.starts_with(&range.start))
            };
            ranges.iter().filter(is_ahead).for_each(|range| keys.push(&range.start, Some(&range.start)));
            return self.fetch(&keys, visit).await.map(drop);
        }
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            let flow = match plan.index {
                None => self.scan_rows(range, visit).await?,
                Some(_) if plan.is_covered => self.scan_entries(range, visit).await?,
                Some(_) => self.scan_and_fetch(range, wanted, visit).await?,
            };
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn offer(&self, position: &[u8], row: Option<&Row<'_>>, visit: &mut RowVisitor<'_>) -> Result<Flow> {
        let Some(row) = row.filter(|row| self.view.reaches(row.key)) else { return CONTINUE };
        let effort = self.effort;
        effort.rows.set(effort.rows.get() + 1);
        effort.bytes.set(effort.bytes.get() + row.size());
        let passes = self.plan.matcher.matches(Some(row));
        if let Some(oldest) = effort.oldest_version.as_ref().filter(|_| passes || effort.minds_failing_rows) {
            oldest.set(oldest.get().min(row.oldest_version()));
        }
        if passes { visit(position, row) } else { CONTINUE }
    }

    /// Fetches the rows whose keys are in `keys`, each with its position as the value.
    async fn fetch(&self, keys: &Entries, visit: &mut RowVisitor<'_>) -> Result<Flow> {
        let mut offer =
            |at: usize, row: Option<&Row<'_>>| self.offer(keys.value(at).unwrap_or_default(), row, visit);
        self.view.each_row_at(self.lens, keys, &self.plan.needed, &mut offer).await
    }

    /// For one wide row, which is gathered whole only if it passes.
    async fn fetch_wide(&self, key: &Entries, visit: &mut RowVisitor<'_>) -> Result<Flow> {
        if let Some(tested) = &self.plan.tested {
            let mut probe = |_, row: Option<&Row<'_>>| match self.plan.matcher.matches(row) {
                true => STOP,
                false => self.offer(key.key(0), row, visit),
            };
            if self.view.each_row_at(self.lens, key, tested, &mut probe).await?.is_continue() {
                return CONTINUE;
            }
        }
        self.fetch(key, visit).await
    }

    async fn scan_rows(&self, mut range: KeyRange, visit: &mut RowVisitor<'_>) -> Result<Flow> {
        loop {
            // A visitor cannot wait, so the scan stops for a wide row's cells and then goes on.
            let mut wide = Entries::default();
            let mut offer = |key: &[u8], value: &[u8]| {
                let record = Record::decode(value)?;
                if record.is_wide() {
                    wide.push(key, Some(key));
                    return STOP;
                }
                self.offer(key, self.lens.row(keyspace::rest(key), record).as_ref(), visit)
            };
            let flow = self.view.data.scan(&range, self.plan.direction, &mut offer).await?;
            if wide.is_empty() || boxed(self.fetch_wide(&wide, visit)).await?.is_break() {
                return Ok(flow);
            }
            range.resume_after(wide.key(0), self.plan.direction);
        }
    }

    async fn scan_entries(&self, range: KeyRange, visit: &mut RowVisitor<'_>) -> Result<Flow> {
        let mut bare = Vec::new();
        Record::encode(Header::default(), &[], &mut bare);
        let mut offer = |entry_key: &[u8], value: &[u8]| {
            let (key, covered) = split_entry(entry_key, value)?;
            let record = Record::decode(if covered.is_empty() { &bare } else { covered })?;
            self.offer(entry_key, self.lens.row(key, record).as_ref(), visit)
        };
        self.view.data.scan(&range, self.plan.direction, &mut offer).await
    }

    async fn scan_and_fetch(
        &self,
        mut range: KeyRange,
        wanted: usize,
        visit: &mut RowVisitor<'_>,
    ) -> Result<Flow> {
        let (mut keys, mut row_key, mut chunk) =
            (Entries::default(), Vec::new(), wanted.min(FIRST_INDEX_CHUNK));
        loop {
            keys.clear();
            let mut collect = |entry_key: &[u8], value: &[u8]| {
                Kind::Row.start_key(self.lens.table.id, &mut row_key);
                row_key.extend_from_slice(split_entry(entry_key, value)?.0);
                keys.push(&row_key, Some(entry_key));
                if keys.len() < chunk { CONTINUE } else { STOP }
            };
            let has_more = self.view.data.scan(&range, self.plan.direction, &mut collect).await?.is_break();
            let flow = self.fetch(&keys, visit).await?;
            if flow.is_break() || !has_more {
                return Ok(flow);
            }
            range.resume_after(keys.value(chunk - 1).unwrap_or_default(), self.plan.direction);
            chunk = LARGEST_INDEX_CHUNK.min(4 * chunk);
        }
    }
}
