//! Reads a table's rows into slots.

use std::cell::Cell;

use super::sort::Cutoff;
use super::{Emit, Pass};
use crate::kv::{CONTINUE, Entries, Flow, STOP, Snapshot};
use crate::model::filter::Filter;
use crate::model::pack::Packer;
use crate::model::value::{Packed, Value};
use crate::model::{Result, key, limits, order};
use crate::sql::expression::with_slots;
use crate::sql::plan::{Content, Scan};
use crate::table::keyspace::Kind;
use crate::table::matcher::{Matcher, Source};
use crate::table::query::{Effort, Walk};
use crate::table::row::Lens;
use crate::table::{Column, Output, Row};

/// Where each slot's value is in a row.
#[derive(Default)]
struct Layout<'a> {
    /// By position in the key.
    keys: [Option<usize>; limits::KEY_COLUMNS],
    /// By number in the table's dictionary.
    numbered: Vec<Option<usize>>,
    named: Vec<(&'a [u8], usize)>,
    whole: Option<usize>,
    stored_key: Option<usize>,
    width: usize,
}

impl<'a> Layout<'a> {
    fn of(scan: &'a Scan) -> Self {
        let mut layout = Self { width: scan.contents.len(), ..Self::default() };
        for (slot, content) in scan.contents.iter().enumerate() {
            match content {
                Some(Content::Whole) => layout.whole = Some(slot),
                Some(Content::Key) => layout.stored_key = Some(slot),
                Some(Content::Column(name)) => match Source::of(&scan.table, name) {
                    Source::Key(position) => layout.keys[position] = Some(slot),
                    Source::Cell(Column { number, name }) => {
                        layout.named.push((name, slot));
                        if number != Column::UNNUMBERED {
                            layout.numbered.resize(layout.numbered.len().max(number as usize + 1), None);
                            layout.numbered[number as usize] = Some(slot);
                        }
                    }
                },
                _ => {}
            }
        }
        layout
    }

    #[inline(always)]
    fn emit(&self, row: &Row<'_>, buffers: &mut Buffers, emit: &mut Emit<'_>) -> Result<Flow> {
        if self.whole.is_some() {
            buffers.whole.tape.bytes.clear();
            buffers.whole.write_row(row)?;
        }
        with_slots(self.width, |slots| {
            if self.keys != [None; limits::KEY_COLUMNS] {
                for ((part, slot), buffer) in key::parts(row.key()).zip(self.keys).zip(&mut buffers.keys) {
                    if let Some(slot) = slot {
                        slots[slot] = order::decode_key_part(part, buffer);
                    }
                }
            }
            if !self.named.is_empty() {
                row.each_cell(
                    #[inline(always)]
                    |column, value| {
                        let slot = match column.number {
                            Column::UNNUMBERED => {
                                self.named.iter().find(|it| it.0 == column.name).map(|it| it.1)
                            }
                            number => self.numbered.get(number as usize).copied().flatten(),
                        };
                        if let Some(slot) = slot {
                            slots[slot] = value.value();
                        }
                    },
                )?;
            }
            self.whole.iter().for_each(|&slot| slots[slot] = Packed(&buffers.whole.tape.bytes).value());
            self.stored_key.iter().for_each(|&slot| slots[slot] = Value::Binary(row.key()));
            emit(slots)
        })
    }
}

struct Buffers {
    keys: [Vec<u8>; limits::KEY_COLUMNS],
    whole: Output<Packer>,
}

impl<S: Snapshot> Pass<'_, S> {
    /// Rows that fail `hints`, or lie beyond `cutoff`, are of no use to the caller.
    pub(super) async fn scan(
        &self,
        scan: &Scan,
        hints: Vec<Filter>,
        cutoff: Option<&Cutoff<'_>>,
        emit: &mut Emit<'_>,
    ) -> Result<Flow> {
        let (view, table, mut query) = (self.run.view, &*scan.table, scan.query(Some(self.context))?);
        if let Filter::All(filters) = &mut query.filter {
            filters.extend(hints);
        }
        let query = view.expand(table, &query)?;
        let (plan, lens, layout) = (scan.table_plan(&query)?, Lens::whole(table, view.now), Layout::of(scan));
        let lifetime = table.lifetime().zip(self.run.expiry.as_ref());
        let effort = Effort {
            oldest_version: lifetime.map(|_| Cell::new(i64::MAX)),
            minds_failing_rows: true,
            ..Effort::default()
        };
        let walk = Walk { view, lens: &lens, plan: &plan, effort: &effort };
        let mut buffers = Buffers { keys: Default::default(), whole: Output { tape: Packer::default() } };
        let (mut flow, mut returned, mut pause) = (Flow::Continue(()), 0, None::<Vec<u8>>);
        if let Some(search) = scan.search {
            let mut emit = |row: &Row<'_>| self.after(layout.emit(row, &mut buffers, emit));
            flow = self.fetch_hits(search, &walk, &Matcher::new(table, &query.filter), &mut emit).await?;
        }
        while scan.search.is_none() {
            let (after, left) = (pause.take(), query.limit.map(|limit| limit - returned));
            let mut visit = |position: &[u8], row: &Row<'_>| {
                let is_beyond = cutoff.is_some_and(|cutoff| cutoff.excludes(row));
                flow = self.after(if is_beyond { CONTINUE } else { layout.emit(row, &mut buffers, emit) })?;
                // To go on after a pause, a sort would have to read all again.
                if flow.is_continue()
                    && self.is_due_a_rest()
                    && (!plan.must_sort || self.run.rows.get() > super::LONGEST_STRETCH)
                {
                    pause = Some(position.to_vec());
                    return STOP;
                }
                Ok(flow)
            };
            returned += walk.in_order(&query, after.as_deref(), left, &mut visit).await?;
            if pause.is_none() {
                break;
            }
            self.rest().await?;
        }
        if let Some(((lifetime, expiry), oldest)) = lifetime.zip(effort.oldest_version.as_ref()) {
            expiry.update(|expiry| expiry.min(oldest.get().saturating_add(lifetime)));
        }
        self.run.traffic.of(table).queried(table, &query, &plan, &effort, returned);
        Ok(flow)
    }

    async fn fetch_hits(
        &self,
        search: usize,
        walk: &Walk<'_, S>,
        matcher: &Matcher<'_>,
        emit: &mut dyn FnMut(&Row<'_>) -> Result<Flow>,
    ) -> Result<Flow> {
        // Best first, which is the order to expect with no other.
        let mut hits: Vec<_> = self.run.scores[search].iter().collect();
        hits.sort_unstable_by(|left, right| right.1.total_cmp(left.1).then(left.0.cmp(right.0)));
        for hits in hits.chunks(256) {
            let mut keys = Entries::default();
            hits.iter().for_each(|(key, _)| keys.push(&Kind::Row.key(walk.lens.table.id, key), None));
            let mut visit = |_, row: Option<&Row<'_>>| {
                let Some(row) = row else { return CONTINUE };
                walk.effort
                    .oldest_version
                    .iter()
                    .for_each(|oldest| oldest.update(|it| it.min(row.oldest_version())));
                if matcher.matches(Some(row)) { emit(row) } else { CONTINUE }
            };
            if walk.view.each_row_at(walk.lens, &keys, &walk.plan.needed, &mut visit).await?.is_break() {
                return STOP;
            }
            self.rest().await?;
        }
        CONTINUE
    }
}
