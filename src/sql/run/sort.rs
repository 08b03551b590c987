//! Sorts in memory, and under a limit keeps only the rows that may still be wanted.

use super::memory::unpack;
use super::{Emit, Pass};
use crate::kv::{CONTINUE, Entries, Flow, Snapshot};
use crate::model::value::Value;
use crate::model::{Result, order};
use crate::sql::expression::with_slots;
use crate::sql::plan::Node;

const ENTRY_BYTES: usize = 24;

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
            lease.clear();
            lease.grow(rows.size() + rows.len() * ENTRY_BYTES).and(CONTINUE)
        };
        let _ = self.rows(input, &mut add).await?;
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
