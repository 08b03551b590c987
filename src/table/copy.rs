//! Rows that are copied with their versions and etags, as opposed to written: from a server to a
//! device, and on a device to and from the confirmed state of a row with unsent writes.

use super::catalog::Table;
use super::dictionary::Dictionary;
use super::index::Scratch;
use super::keyspace::Kind;
use super::query::{Effort, Plan, Planner, RowVisitor, Walk};
use super::record::{self, Cell, Header, Record};
use super::row::Lens;
use super::tunnel::{ChangeKind, Logged};
use super::view::View;
use super::wide::Needed;
use super::write::{Edits, Stored, newest};
use crate::kv::Snapshot;
use crate::model::Result;
use crate::model::command::Query;

/// The bytes behind a [`Stored`].
pub struct Loaded {
    head: Option<Vec<u8>>,
    gathered: Option<(Vec<u8>, bool)>,
}

impl Loaded {
    pub fn stored<'a>(&'a self, table: &'a Table) -> Result<Option<Stored<'a>>> {
        self.head.as_deref().map(|head| Stored::new(table, Record::decode(head)?, &self.gathered)).transpose()
    }
}

/// Numbers cells by another dictionary, and sorts them.
pub fn renumber(cells: &mut [Cell<'_>], dictionary: &Dictionary) {
    let mut likely = 0;
    for cell in cells.iter_mut() {
        cell.column = dictionary.column_near(cell.column.name, likely);
        likely = cell.column.number.wrapping_add(1);
    }
    record::sort(cells);
}

impl<S: Snapshot> View<S> {
    /// Visits the live rows whose keys come after `after`, with all their versions.
    pub async fn each_whole_row(
        &self,
        table: &Table,
        after: &[u8],
        visit: &mut RowVisitor<'_>,
    ) -> Result<()> {
        let (query, lens) = (Query::default(), Lens::whole(table, self.now));
        let plan = Plan { needed: Needed::EVERYTHING, ..Planner::new(table, &query)?.best()? };
        let walk = Walk { view: self, lens: &lens, plan: &plan, effort: &Effort::default() };
        walk.run(Some(&Kind::Row.key(table.id, after)), usize::MAX, visit).await
    }

    /// `key` is the store's, here and below.
    pub async fn load<'a>(&self, table: &'a Table, key: &[u8], needed: Needed<'a>) -> Result<Loaded> {
        let head = self.data.get(key).await?;
        let record = head.as_deref().map(Record::decode).transpose()?;
        let gathered = self.gather_if_wide(table, key, record, || needed).await?;
        Ok(Loaded { head, gathered })
    }

    /// Makes the row what `record` says, or deletes it.
    pub async fn replace_row(&mut self, table: &Table, key: &[u8], record: Option<&[u8]>) -> Result<()> {
        let loaded = self.load(table, key, Needed::EVERYTHING).await?;
        let record = record.map(Record::decode).transpose()?;
        let cells = record.map(|record| record.sorted_cells(&table.dictionary)).transpose()?;
        let new = record.map(|record| record.header).zip(cells.as_deref());
        self.store_copy(table, key, loaded.stored(table)?.as_ref(), new, &mut Scratch::default());
        Ok(())
    }

    pub fn store_copy(
        &mut self,
        table: &Table,
        key: &[u8],
        old: Option<&Stored<'_>>,
        new: Option<(Header, &[Cell<'_>])>,
        scratch: &mut Scratch,
    ) {
        self.store_row(table, key, old, new, scratch);
        if let Some((header, cells)) = new.filter(|_| table.settings.ttl_seconds.is_some()) {
            self.expect_expiry(table, cells.iter().map(|cell| cell.version).fold(header.marker, i64::min));
        }
    }

    /// Logs the one change that takes a row from how `earlier` has it to how this view does.
    pub async fn log_difference(
        &mut self,
        table: &Table,
        earlier: (&Self, &Table),
        row_key: &[u8],
    ) -> Result<()> {
        let key = Kind::Row.key(table.id, row_key);
        let old =
            earlier.0.load(earlier.1, &Kind::Row.key(earlier.1.id, row_key), Needed::EVERYTHING).await?;
        let new = self.load(table, &key, Needed::EVERYTHING).await?;
        let (old, new) = (old.stored(earlier.1)?, new.stored(table)?);
        let mut before = old.as_ref().and_then(|old| old.live_cells(earlier.1, self.now));
        before.iter_mut().for_each(|cells| renumber(cells, &table.dictionary));
        let after = new.as_ref().and_then(|new| new.live_cells(table, self.now));
        let edits = difference(before.as_deref().unwrap_or_default(), after.as_deref().unwrap_or_default());
        let kind = match (&before, &after) {
            (None, None) => return Ok(()),
            (_, None) => ChangeKind::Delete,
            (None, _) => ChangeKind::Put,
            _ if edits.writes.is_empty() && !edits.only_removes() => return Ok(()),
            _ => ChangeKind::Update,
        };
        let header = match new.as_ref().filter(|_| after.is_some()) {
            Some(new) => new.record.header,
            None => Header { marker: self.now, revision: self.next_revision(), signature: 0 },
        };
        let edits = after.as_deref().map(|cells| (&edits, cells));
        let before = before.clone().filter(|_| table.followers().any(|tunnel| tunnel.spec.old_values));
        self.log_change(table, &Logged { kind, key: &key, header, edits, before });
        Ok(())
    }
}

fn difference<'a>(before: &[Cell<'a>], after: &[Cell<'a>]) -> Edits<'a> {
    let twin = |cells: &[Cell<'a>], cell: &Cell<'_>| {
        cells.binary_search_by(|it| it.order(cell)).ok().map(|at| cells[at].value)
    };
    let gone = before.iter().filter(|cell| twin(after, cell).is_none());
    let gone = gone.map(|cell| Cell { value: crate::model::value::Packed::ABSENT, ..*cell });
    let (removed_versions, mut removed): (Vec<_>, Vec<_>) =
        gone.partition(|cell| newest(after, cell.column).is_some());
    removed.dedup_by(|left, right| left.column.is(right.column));
    let writes = after.iter().filter(|cell| twin(before, cell) != Some(cell.value)).copied().collect();
    Edits { writes, removed, removed_versions, ..Edits::default() }
}
