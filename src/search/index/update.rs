//! Brings an index up to date, a step at a time.
//!
//! A step is staged on a private view, outside the write queue. A search can use that view as it is, so
//! a few writes cost it no commit. To be kept, the same writes are committed later: whatever has been
//! written meanwhile is noted as stale, for the step after.

use std::collections::BTreeSet;

use super::builder::{Builder, MOST_BYTES, MOST_ROWS};
use super::segment::{Cache, Deletions, Segment};
use super::{State, Summary, leftovers_key, own_field, segment_range, state_key};
use crate::kv::{CONTINUE, Entries, KeyRange, STOP, Snapshot, Store};
use crate::model::Result;
use crate::model::codec::{Reader, put_sized, serialize};
use crate::model::command::{Query, RowView};
use crate::model::runtime::{Pacer, Runtime};
use crate::search::analysis;
use crate::table::catalog::{SearchIndex, Table};
use crate::table::keyspace::{Kind, last_number};
use crate::table::query::{self, Planner, Walk};
use crate::table::row::Lens;
use crate::table::view::View;
use crate::table::wide::Needed;
use crate::table::{Engine, Row};

/// Fewer rows are indexed anew by each search that needs them, until the database falls idle.
const WORTH_A_COMMIT: usize = 128;
/// A caller is not kept waiting for a merge of more.
const ROWS_MERGED_IN_A_HURRY: usize = 4096;
const ROWS_AT_ONCE: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Hurried,
    Thorough,
}

pub struct Step<'a, S> {
    view: &'a mut View<S>,
    table: &'a Table,
    index: &'a SearchIndex,
    cache: &'a Cache,
    runtime: &'a dyn Runtime,
    pub state: State,
    garbage: Vec<KeyRange>,
    /// The index now has all that the view does.
    pub is_complete: bool,
    pub is_worth_keeping: bool,
}

fn push_sized(keys: &mut Entries, mut sized: Reader<'_>) {
    std::iter::from_fn(|| sized.sized()).for_each(|key| keys.push(key, None));
}

impl<'a, S: Snapshot> Step<'a, S> {
    /// Stages nothing if there is nothing to do.
    pub async fn take(
        view: &'a mut View<S>,
        (table, index): (&'a Table, &'a SearchIndex),
        cache: &'a Cache,
        runtime: &'a dyn Runtime,
        effort: Effort,
    ) -> Result<Self> {
        let state = State::load(view, index.id).await?;
        let mut step = Self {
            view,
            table,
            index,
            cache,
            runtime,
            state,
            garbage: Vec::new(),
            is_complete: true,
            is_worth_keeping: true,
        };
        if step.state.built_for != (table.id, analysis::VERSION)
            || step.state.horizon >= Some(step.live_from())
        {
            step.start_afresh().await?;
        }
        let mut builder = Builder::new(&index.spec, step.live_from());
        if let Some(after) = step.state.backfill.take() {
            step.backfill(&after, &mut builder).await?;
        } else {
            let Some(keys) = step.gather(effort).await? else {
                return Ok(Self { is_worth_keeping: false, ..step });
            };
            step.add_rows(&keys, &mut builder).await?;
        }
        step.state.horizon = step.state.horizon.max(builder.horizon);
        if builder.rows() > 0 {
            let data = &mut step.view.data;
            step.state.segments.push(
                builder
                    .finish(runtime.random(), &mut |address, bytes| data.put(&address.key(index.id), bytes)),
            );
        }
        step.state.generation += 1;
        step.view.data.put(&state_key(index.id), &serialize(&step.state));
        Ok(step)
    }

    /// Does nothing if another step has been committed since this one's view.
    pub async fn commit<T: Store<Snapshot = S>>(&mut self, engine: &Engine<T>) -> Result<()> {
        let garbage = std::mem::take(&mut self.garbage);
        // No search goes on with the view of a step that is not the last.
        let writes = match self.is_complete {
            true => self.view.data.writes().clone(),
            false => std::mem::replace(self.view, self.view.pristine()).data.finish().1.writes,
        };
        let (id, generation) = (self.index.id, self.state.generation);
        if writes.is_empty() {
            return Ok(());
        }
        let work = async move |view: &mut View<S>| {
            let exists = view
                .catalog
                .tables
                .iter()
                .any(|table| table.search_indexes.iter().any(|index| index.id == id));
            if exists && State::load(view, id).await?.generation + 1 == generation {
                writes.iter().for_each(|(key, value)| view.data.put(key, value.unwrap_or_default()));
                garbage.iter().for_each(|range| view.edit_catalog().discard(range.clone()));
            }
            Ok(())
        };
        engine.transact(None, work).await
    }

    fn live_from(&self) -> i64 {
        self.table.current_retention(self.view.now).oldest
    }

    /// Shows what the TTL hides, and not what a cut does.
    fn lens(&self) -> Lens<'a> {
        Lens::whole(self.table, -self.table.skew())
    }

    fn columns(&self) -> impl Iterator<Item = &'a String> + use<'a, S> {
        self.index.spec.fields.iter().filter(|field| field.scope.is_none()).map(|field| &field.path[0])
    }

    fn take_up_to(&mut self, change: u64) {
        self.garbage.push(Kind::Stale.numbers(self.index.id, self.state.applied..change + 1));
        self.state.applied = change;
    }

    async fn start_afresh(&mut self) -> Result<()> {
        let (old, mut total) = (std::mem::take(&mut self.state), 0);
        self.garbage.extend(old.segments.iter().map(|segment| segment_range(self.index.id, segment.id)));
        let mut count = |_: &[u8], _: &[u8]| {
            total += 1;
            CONTINUE
        };
        self.view.data.each(&Kind::Row.range(self.table.id), &mut count).await?;
        let built_for = (self.table.id, analysis::VERSION);
        self.state = State {
            generation: old.generation,
            built_for,
            applied: old.applied,
            backfill: Some(Vec::new()),
            total,
            ..State::default()
        };
        self.take_up_to(self.view.clock.change);
        Ok(())
    }

    async fn backfill(&mut self, after: &[u8], builder: &mut Builder<'_>) -> Result<()> {
        let view = RowView { select: Some(self.columns().cloned().collect()), ..RowView::default() };
        let (query, lens, mut last) = (Query { view, ..Query::default() }, self.lens(), None);
        let mut add = |_: &[u8], row: &Row<'_>| {
            builder.add(row);
            last = builder.is_full().then(|| row.key().to_vec());
            if last.is_some() { STOP } else { CONTINUE }
        };
        let plan = Planner::new(self.table, &query)?.best()?;
        let walk = Walk { view: self.view, lens: &lens, plan: &plan, effort: &query::Effort::default() };
        walk.run(Some(&Kind::Row.key(self.table.id, after)), usize::MAX, &mut add).await?;
        self.is_complete = false;
        self.state.backfill = last;
        Ok(())
    }

    /// The keys of the rows for the next segment, in order, which by now are in no other. `None` if nothing has changed.
    async fn gather(&mut self, effort: Effort) -> Result<Option<Entries>> {
        let mut keys = Entries::default();
        if std::mem::take(&mut self.state.has_leftovers) {
            push_sized(
                &mut keys,
                Reader(&self.view.data.get(&leftovers_key(self.index.id)).await?.ok_or_else(super::damaged)?),
            );
            self.view.data.put(&leftovers_key(self.index.id), &[]);
            self.is_complete = false;
            return Ok(Some(keys));
        }
        let (mut applied, is_complete) = (None, &mut self.is_complete);
        let mut take = |key: &[u8], stale: &[u8]| {
            *is_complete = keys.len() + stale.len() / 8 < MOST_ROWS || keys.is_empty();
            if !*is_complete {
                return STOP;
            }
            push_sized(&mut keys, Reader(stale));
            applied = Some(last_number(key));
            CONTINUE
        };
        self.view
            .data
            .each(&Kind::Stale.numbers(self.index.id, self.state.applied + 1..u64::MAX), &mut take)
            .await?;
        let has_expired = !self.state.holds_at(self.live_from());
        if applied.is_none()
            && !has_expired
            && (effort == Effort::Hurried || self.to_merge(0, MOST_ROWS).is_empty())
        {
            return Ok(None);
        }
        applied.iter().for_each(|&change| self.take_up_to(change));
        keys.sort();
        let mut deletions = self.delete_stale(&mut keys).await?;
        self.is_worth_keeping =
            keys.len() >= WORTH_A_COMMIT || effort == Effort::Thorough || !self.is_complete;
        if self.is_worth_keeping {
            let most = if effort == Effort::Hurried { ROWS_MERGED_IN_A_HURRY } else { MOST_ROWS };
            for at in self.to_merge(keys.len(), most).into_iter().rev() {
                self.is_complete &= effort == Effort::Hurried;
                let (summary, deleted) = (self.state.segments.remove(at), deletions.remove(at));
                let mut add = |row, key: &[u8]| {
                    if !deleted.has(row) {
                        keys.push(key, None);
                    }
                };
                self.segment(&summary, &deleted).each_term(own_field::KEY, &[], &mut add).await?;
                self.garbage.push(segment_range(self.index.id, summary.id));
            }
        }
        keys.sort();
        Ok(Some(keys))
    }

    fn segment<'s>(&'s self, summary: &'s Summary, deletions: &'s Deletions) -> Segment<'s, S> {
        Segment {
            data: &self.view.data,
            cache: self.cache,
            index: self.index.id,
            spec: &self.index.spec,
            summary,
            deletions,
            budget: None,
            reach: 0..summary.rows,
        }
    }

    /// Deletes the rows with these sorted keys, and those that have lost a cell, whose keys it adds.
    async fn delete_stale(&mut self, keys: &mut Entries) -> Result<Vec<Deletions>> {
        let (written, live_from, mut all, pacer) =
            (keys.len(), self.live_from(), Vec::new(), Pacer::default());
        for at in 0..self.state.segments.len() {
            let mut summary = self.state.segments[at].clone();
            let before = Deletions::load(&self.view.data, self.index.id, &summary).await?;
            let (segment, mut after) = (self.segment(&self.state.segments[at], &before), before.clone());
            for row in segment.rows_with(keys, written).await? {
                summary.deleted = summary.deleted.saturating_add(after.add(row).into());
            }
            if summary.oldest < live_from && keys.len() >= MOST_ROWS {
                self.is_complete = false;
            } else if summary.oldest < live_from {
                let versions = segment.column(own_field::OLDEST).await?;
                summary.oldest = i64::MAX;
                for row in 0..summary.rows {
                    match versions.at(row as usize) as i64 {
                        _ if after.has(row) => {}
                        version if version >= live_from => summary.oldest = summary.oldest.min(version),
                        _ => {
                            keys.push(&segment.term_at(own_field::KEY, row).await?, None);
                            summary.deleted = summary.deleted.saturating_add(after.add(row).into());
                        }
                    }
                }
            }
            if after.0 != before.0 {
                self.view.data.put(&Deletions::key(self.index.id, &summary), &after.0);
            }
            self.state.segments[at] = summary;
            all.push(after);
            pacer.pace(self.runtime).await;
        }
        Ok(all)
    }

    /// The segments whose rows go into the next, beside `fresh` others. It takes those that are mostly
    /// deleted, and any that is no larger than what it has so far, so a row is merged a few times only.
    fn to_merge(&self, fresh: usize, most: usize) -> BTreeSet<usize> {
        let chosen = self.no_larger_than(fresh, most);
        if fresh > 0 || !chosen.is_empty() {
            return chosen;
        }
        // With nothing fresh, segments of about one size merge with each other.
        let sizes = BTreeSet::from_iter(self.state.segments.iter().map(Summary::live_rows));
        sizes
            .into_iter()
            .map(|size| self.alike(size, most))
            .find(|chosen| chosen.len() > 1)
            .unwrap_or_default()
    }

    fn no_larger_than(&self, fresh: usize, most: usize) -> BTreeSet<usize> {
        self.choose(fresh, most, &|live, deleted, rows| live <= rows || live < deleted)
    }

    fn alike(&self, size: usize, most: usize) -> BTreeSet<usize> {
        self.choose(0, most, &|live, _, rows| live >= size && live <= rows.max(2 * size))
    }

    /// Smallest first. `is_wanted` takes a segment's live and deleted rows, and the rows so far.
    fn choose(
        &self,
        fresh: usize,
        most: usize,
        is_wanted: &dyn Fn(usize, usize, usize) -> bool,
    ) -> BTreeSet<usize> {
        let segments = &self.state.segments;
        let by_size: BTreeSet<_> = segments.iter().enumerate().map(|(at, it)| (it.live_rows(), at)).collect();
        let (mut rows, mut bytes, mut chosen) = (fresh, 0, BTreeSet::new());
        for (live, at) in by_size {
            let own_bytes = segments[at].bytes * live as u64 / u64::from(segments[at].rows);
            let fits =
                rows + live <= most && bytes + own_bytes <= MOST_BYTES * most as u64 / MOST_ROWS as u64;
            if live == 0 || fits && is_wanted(live, segments[at].deleted as usize, rows) {
                (rows, bytes) = (rows + live, bytes + own_bytes);
                chosen.insert(at);
            }
        }
        chosen
    }

    async fn add_rows(&mut self, keys: &Entries, builder: &mut Builder<'_>) -> Result<()> {
        let (lens, needed) = (self.lens(), Needed::newest_of(self.columns().map(String::as_bytes)));
        let (mut done, pacer) = (0, Pacer::default());
        while done < keys.len() && !builder.is_full() {
            let mut chunk = Entries::default();
            (done..keys.len())
                .take(ROWS_AT_ONCE)
                .for_each(|at| chunk.push(&Kind::Row.key(self.table.id, keys.key(at)), None));
            let mut add = |_, row: Option<&Row<'_>>| {
                row.iter().for_each(|row| builder.add(row));
                done += 1;
                if builder.is_full() { STOP } else { CONTINUE }
            };
            let _ = self.view.each_row_at(&lens, &chunk, &needed, &mut add).await?;
            pacer.pace(self.runtime).await;
        }
        if done < keys.len() {
            let mut rest = Vec::new();
            (done..keys.len()).for_each(|at| put_sized(&mut rest, keys.key(at)));
            self.view.data.put(&leftovers_key(self.index.id), &rest);
            (self.state.has_leftovers, self.is_complete, self.is_worth_keeping) = (true, false, true);
        }
        Ok(())
    }
}

impl<S: Snapshot> Segment<'_, S> {
    /// The rows that have one of the first `count` of these keys, which are in order.
    async fn rows_with(&self, keys: &Entries, count: usize) -> Result<Vec<u32>> {
        let mut rows = Vec::new();
        if 8 * count < self.summary.rows as usize || count == 0 {
            for at in 0..count {
                let (row, found) = self.seek(own_field::KEY, keys.key(at)).await?;
                rows.extend(found.map(|_| row));
            }
        } else {
            let mut next = 0;
            let mut compare = |row, key: &[u8]| {
                while next < count && crate::model::codec::compare(keys.key(next), key).is_lt() {
                    next += 1;
                }
                rows.extend((next < count && keys.key(next) == key).then_some(row));
            };
            self.each_term(own_field::KEY, keys.key(0), &mut compare).await?;
        }
        Ok(rows)
    }
}
