//! Sorts in memory, and under a limit keeps only the rows that may still be wanted.

use std::cell::RefCell;
use std::cmp::Ordering;

use super::memory::unpack;
use super::{Emit, Pass};
use crate::kv::{CONTINUE, Entries, Flow, Snapshot};
use crate::model::value::{Owned, Value};
use crate::model::{Result, order};
use crate::sql::expression::with_slots;
use crate::sql::plan::Node;
use crate::table::matcher::Source;
use crate::table::{Column, Row};

const ENTRY_BYTES: usize = 24;

/// Lets a scan pass over a row by the sort's first column alone, before it decodes the others.
pub struct Cutoff<'a> {
    column: Column<'a>,
    /// How a row that comes after the last compares with it.
    beyond: Ordering,
    last: &'a RefCell<Option<Owned>>,
}

impl Cutoff<'_> {
    #[inline(always)]
    pub fn excludes(&self, row: &Row<'_>) -> bool {
        let last = self.last.borrow();
        let Some((value, last)) = row.newest(self.column).zip(last.as_ref()) else { return false };
        match value.as_int32().zip(last.packed().as_int32()) {
            Some((value, last)) => value.cmp(&last) == self.beyond,
            None => order::compare(value.value(), last.value()) == Some(self.beyond),
        }
    }
}

impl<S: Snapshot> Pass<'_, S> {
    pub(super) async fn sort(
        &self,
        input: &Node,
        terms: &[(usize, bool)],
        wanted: Option<u64>,
        emit: &mut Emit<'_>,
    ) -> Result<Flow> {
        let (wanted, mut lease) = (
            wanted.and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX),
            self.run.memory.lease("ORDER BY"),
        );
        let (mut rows, mut cutoff, mut arrivals) = (Entries::default(), None::<Vec<u8>>, 0u64);
        let (mut key, mut packed, mut width) = (Vec::new(), Vec::new(), 0);
        let last = RefCell::new(None);
        let mut add = |row: &[Value<'_>]| {
            key.clear();
            for &(at, descends) in terms {
                let start = key.len();
                order::encode(row[at], &mut key);
                key[start..].iter_mut().for_each(|byte| *byte ^= if descends { 0xff } else { 0 });
            }
            // Ties stay in the order in which they came.
            (arrivals, width) = (arrivals + 1, row.len());
            key.extend(arrivals.to_be_bytes());
            if cutoff.as_ref().is_some_and(|cutoff| key > *cutoff) {
                return CONTINUE;
            }
            packed.clear();
            row.iter().for_each(|value| value.write(&mut packed));
            rows.push(&key, Some(&packed));
            if rows.len() / 2 < wanted.max(32) {
                return lease.grow(key.len() + packed.len() + ENTRY_BYTES).and(CONTINUE);
            }
            rows.sort();
            let all = std::mem::take(&mut rows);
            all.iter().take(wanted).for_each(|(key, row)| rows.push(key, row));
            cutoff = rows.iter().next_back().map(|(key, _)| key.to_vec());
            last.replace(
                rows.iter().next_back().and_then(|(_, row)| unpack(row?).nth(terms[0].0)).map(Owned::from),
            );
            lease.clear();
            lease.grow(rows.size() + rows.len() * ENTRY_BYTES).and(CONTINUE)
        };
        let _ = match input {
            Node::Project(source, values)
                if let (Node::Scan(scan), conditions) = source.unfiltered()
                    && let Some(Source::Cell(column)) =
                        scan.column_of(&values[terms[0].0]).map(|name| Source::of(&scan.table, name)) =>
            {
                let (context, beyond) =
                    (self.context, if terms[0].1 { Ordering::Less } else { Ordering::Greater });
                let mut project = |row: &[Value<'_>]| {
                    if context.all_hold(conditions, row)? {
                        context.with_values(values, row, &mut add)
                    } else {
                        CONTINUE
                    }
                };
                self.scan(scan, Vec::new(), Some(&Cutoff { column, beyond, last: &last }), &mut project)
                    .await?
            }
            _ => self.rows(input, &mut add).await?,
        };
        rows.sort();
        let emit_row = |(_, row): (&[u8], Option<&[u8]>)| {
            with_slots(width, |slots| {
                slots.iter_mut().zip(unpack(row.unwrap_or_default())).for_each(|(slot, value)| *slot = value);
                emit(slots)
            })
        };
        self.each(rows.iter(), emit_row).await
    }
}
