//! Loads a row for a change and stages its new state. Every change to a row passes through here.

use crate::kv::Snapshot;
use crate::model::Result;
use crate::model::runtime::boxed;
use crate::table::catalog::Table;
use crate::table::index::Scratch;
use crate::table::keyspace;
use crate::table::record::{Cell, Header, Record};
use crate::table::view::View;
use crate::table::wide::{self, Needed};

/// A row as it is stored, expired or not.
pub struct Stored<'a> {
    head: Record<'a>,
    /// Like `head`, but for a wide row holding the columns that were gathered.
    pub record: Record<'a>,
    /// The cells of `record`, sorted.
    pub cells: Vec<Cell<'a>>,
    /// The row may have cells besides those in `cells`.
    is_partial: bool,
}

impl<'a> Stored<'a> {
    /// `gathered` is what [`View::gather_if_wide`] gave.
    pub fn new(table: &'a Table, head: Record<'a>, gathered: &'a Option<(Vec<u8>, bool)>) -> Result<Self> {
        let (record, is_partial) = match gathered {
            Some((bytes, is_partial)) => (Record::decode(bytes)?, *is_partial),
            None => (head, false),
        };
        Ok(Self { head, record, cells: record.sorted_cells(&table.dictionary)?, is_partial })
    }

    /// The sorted cells that count at `now`, or `None` if the row has expired.
    pub fn live_cells(&self, table: &Table, now: i64) -> Option<Vec<Cell<'a>>> {
        let retention = table.retention(self.head.header, now);
        (self.head.header.marker >= retention.oldest).then(|| {
            let mut cells = self.cells.clone();
            retention.trim(&mut cells);
            cells
        })
    }
}

impl<S: Snapshot> View<S> {
    /// For a wide row, a record of the columns that `needed` names and that indexes hold, and
    /// whether that leaves any out.
    pub async fn gather_if_wide<'a>(
        &self,
        table: &'a Table,
        key: &[u8],
        head: Option<Record<'_>>,
        needed: impl FnOnce() -> Needed<'a>,
    ) -> Result<Option<(Vec<u8>, bool)>> {
        let Some(head) = head.filter(Record::is_wide) else { return Ok(None) };
        // A new header would bring back what a cut or the old marker hides in the other columns.
        let retention = table.retention(head.header, self.now);
        let is_current =
            retention == table.current_retention(self.now) && head.header.marker >= retention.oldest;
        let mut needed = if is_current { needed() } else { Needed::EVERYTHING };
        for spec in table.indexes.iter().map(|index| &index.spec) {
            spec.key
                .iter()
                .chain(spec.include.iter().flatten())
                .for_each(|column| needed.add(column.as_bytes()));
        }
        let gathered = boxed(self.gather(table, keyspace::rest(key), head.header, &needed)).await?;
        Ok(Some((gathered, !needed.is_everything())))
    }

    /// Stages the row at the store's key `key`, with its cells and index entries.
    pub fn store_row(
        &mut self,
        table: &Table,
        key: &[u8],
        old: Option<&Stored<'_>>,
        new: Option<(Header, &[Cell<'_>])>,
        scratch: &mut Scratch,
    ) {
        let row_key = keyspace::rest(key);
        for index in &table.indexes {
            self.reindex((table, index), row_key, old.map(|old| &old.cells[..]), new, scratch);
        }
        if old.is_some() || new.is_some() {
            table.search_indexes.iter().for_each(|index| self.mark_stale(index.id, row_key));
        }
        let old_wide = old.filter(|old| old.head.is_wide());
        let new_wide =
            new.filter(|(_, cells)| old.is_some_and(|old| old.is_partial) || wide::is_too_wide(cells));
        let mut wide_size = old_wide.map_or(0, |old| old.head.size());
        if old_wide.is_some() || new_wide.is_some() {
            let (before, after) =
                (old_wide.map_or(&[][..], |old| &old.cells), new_wide.map_or(&[][..], |new| new.1));
            wide_size = wide_size.saturating_add_signed(self.store_wide_cells(table, row_key, before, after));
        }
        if let Some(old) = old {
            self.data.discard(key.len() + if old.head.is_wide() { 0 } else { old.head.size() as usize });
        }
        let record = &mut scratch.value;
        record.clear();
        match new {
            Some((header, _)) if new_wide.is_some() => Record::encode_wide(header, wide_size, record),
            Some((header, cells)) => Record::encode(header, cells, record),
            None if old.is_some() => return self.data.delete(key),
            None => return,
        }
        self.data.put(key, record);
    }
}
