//! A stored row as a reader sees it: without what has expired, or was not asked for.

use std::ops::Range;

use hashbrown::HashSet;

use super::catalog::{Retention, Table};
use super::record::{self, Cell, Column, Record};
use crate::model::codec::Reader;
use crate::model::command::{ALL_VERSIONS, RowView};
use crate::model::reply::{Etag, Revision};
use crate::model::value::{Owned, Packed};
use crate::model::{Result, order};

/// How one call looks at the rows of one table.
pub struct Lens<'a> {
    pub table: &'a Table,
    pub now: i64,
    pub versions: Range<i64>,
    select: Option<HashSet<&'a [u8]>>,
}

impl<'a> Lens<'a> {
    /// Shows everything that is live.
    pub fn whole(table: &'a Table, now: i64) -> Self {
        Self { table, now, versions: ALL_VERSIONS, select: None }
    }

    pub fn new(table: &'a Table, now: i64, view: &'a RowView) -> Self {
        let select = view.select.as_ref().map(|names| names.iter().map(String::as_bytes).collect());
        Self { table, now, versions: view.versions.clone(), select }
    }

    /// `None` if the row has expired, or has nothing in the time range. `key` has no prefix.
    #[inline(always)]
    pub fn row(&'a self, key: &'a [u8], record: Record<'a>) -> Option<Row<'a>> {
        let retention = self.table.retention(record.header, self.now);
        let row = Row { lens: self, key, record, retention };
        let is_live = record.header.marker >= retention.oldest;
        (is_live && (self.versions.contains(&record.header.marker) || row.has_cells())).then_some(row)
    }

    /// Shows every cell of `record`, whatever the table's limits have become.
    pub fn as_recorded(&'a self, key: &'a [u8], record: Record<'a>) -> Row<'a> {
        Row { lens: self, key, record, retention: Retention { oldest: 0, max_versions: u32::MAX } }
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    lens: &'a Lens<'a>,
    pub(super) key: &'a [u8],
    pub(super) record: Record<'a>,
    retention: Retention,
}

impl<'a> Row<'a> {
    pub fn revision(&self) -> Revision {
        self.record.header.revision
    }

    /// Without its prefix.
    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    /// The row lasts until this has expired.
    pub fn expiring_version(&self) -> i64 {
        self.record.header.marker
    }

    /// It has unsent writes, and so does not expire.
    pub fn is_pending(&self) -> bool {
        self.record.header.is_pending()
    }

    pub fn etag(&self) -> Etag {
        self.record.header.etag()
    }

    #[cfg(feature = "tablestore")]
    pub fn passes(&self, filter: &crate::model::filter::Filter) -> bool {
        super::matcher::Matcher::new(self.lens.table, filter).matches(Some(self))
    }

    /// What the row counts for in capacity units.
    pub fn size(&self) -> u64 {
        self.key.len() as u64 + self.record.size()
    }

    /// Each key column's name, and its encoding for [`order::decode_key_part`].
    #[inline(always)]
    pub fn key_parts(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        key_parts(self.lens.table, self.key)
    }

    /// Visits the newest visible version of each selected column.
    #[inline(always)]
    pub fn each_cell(&self, mut visit: impl FnMut(Column<'a>, Packed<'a>)) -> Result<()> {
        let mut rest = self.record;
        if self.lens.select.is_none() {
            // A row is visible only if its marker is, and here that is every cell's version.
            while let Some((number, value)) = rest.take_plain_cell() {
                let name = self.lens.table.dictionary.name(number).ok_or_else(record::damaged)?;
                visit(Column { number, name }, value);
            }
        }
        if rest.size() == 0 { Ok(()) } else { self.each_cell_of(rest, &mut visit) }
    }

    #[inline(never)]
    fn each_cell_of(&self, record: Record<'a>, visit: &mut dyn FnMut(Column<'a>, Packed<'a>)) -> Result<()> {
        let (mut cells, mut is_shown) = (record.cells(&self.lens.table.dictionary), false);
        for (cell, age_rank) in &mut cells {
            is_shown &= age_rank > 0;
            if !is_shown && self.shows(&cell, age_rank) {
                is_shown = true;
                if self.lens.select.as_ref().is_none_or(|select| select.contains(cell.column.name)) {
                    visit(cell.column, cell.value);
                }
            }
        }
        cells.finish()
    }

    /// Every visible version of every column, selected or not.
    #[inline]
    pub fn versions(self) -> impl Iterator<Item = Cell<'a>> {
        let cells = self.record.cells(&self.lens.table.dictionary);
        cells.filter(move |(cell, age_rank)| self.shows(cell, *age_rank)).map(|(cell, _)| cell)
    }

    #[inline(always)]
    pub fn newest(&self, column: Column<'_>) -> Option<Packed<'a>> {
        self.record.uniform_value(column).or_else(|| self.versions_of(column).next().map(|cell| cell.value))
    }

    /// The visible versions of one column, newest first.
    #[inline]
    pub fn versions_of(self, column: Column<'_>) -> impl Iterator<Item = Cell<'a>> {
        let cells = self.record.cells(&self.lens.table.dictionary);
        let wanted =
            move |(cell, age_rank): &(Cell<'_>, u32)| cell.column.is(column) && self.shows(cell, *age_rank);
        cells.filter(wanted).map(|(cell, _)| cell)
    }

    #[inline(never)]
    fn has_cells(self) -> bool {
        self.versions().next().is_some()
    }

    /// The oldest version that is visible: the next thing about this row to expire.
    #[inline(never)]
    pub fn oldest_version(self) -> i64 {
        self.versions().map(|cell| cell.version).fold(self.record.header.marker, i64::min)
    }

    #[inline(always)]
    fn shows(&self, cell: &Cell<'_>, age_rank: u32) -> bool {
        self.retention.keeps(cell, age_rank) && self.lens.versions.contains(&cell.version)
    }
}

impl Retention {
    #[inline]
    pub fn keeps(self, cell: &Cell<'_>, age_rank: u32) -> bool {
        age_rank < self.max_versions && cell.version >= self.oldest
    }

    /// Drops from sorted cells the versions that do not count.
    pub fn trim(self, cells: &mut Vec<Cell<'_>>) {
        let (mut previous, mut age_rank) = (None::<Column<'_>>, 0);
        cells.retain(|cell| {
            let is_older = previous.replace(cell.column).is_some_and(|column| column.is(cell.column));
            age_rank = if is_older { age_rank + 1 } else { 0 };
            self.keeps(cell, age_rank)
        });
    }
}

#[inline(always)]
fn key_parts<'a>(table: &'a Table, key: &'a [u8]) -> impl Iterator<Item = (&'a str, &'a [u8])> {
    let (mut columns, mut rest) = (table.key.iter(), Reader(key));
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let name = columns.next()?.name.as_str();
            Some((name, if columns.len() == 0 { rest.0 } else { order::split_key_part(&mut rest)? }))
        },
    )
}

/// An object of the key's columns.
pub fn key_object(table: &Table, key: &[u8]) -> Owned {
    Owned::object(
        key_parts(table, key)
            .map(|(name, part)| (name, order::decode_key_part(part, &mut Vec::new()).into())),
    )
}
