//! Applies a page from the server. A snapshot fills a staged table, which no reader can see, and that
//! takes the visible one's place once it is whole. So each row is written once, and no call sees
//! half of a batch.

use std::rc::Rc;

use super::rebase::Rebase;
use crate::kv::{CONTINUE, Snapshot};
use crate::model::codec::Reader;
use crate::model::exchange::Page;
use crate::model::parse::check_column_name;
use crate::model::schema::Settings;
use crate::model::value::Packed;
use crate::model::{Code, Error, Result, key, limits, order};
use crate::table::catalog::Table;
use crate::table::copy::renumber;
use crate::table::dictionary::Dictionary;
use crate::table::index::Scratch;
use crate::table::keyspace::{self, Kind};
use crate::table::record::{Cell, Header, Record};
use crate::table::tunnel::ChangeKind;
use crate::table::tunnel::log::LogRecord;
use crate::table::view::View;
use crate::table::wide::Needed;
use crate::table::write::Edits;

pub fn garbled() -> Error {
    crate::error!(Unreachable, "the server's answer is garbled")
}

fn check_key(table: &Table, row_key: &[u8]) -> Result<()> {
    let (mut parts, mut length, mut buffer) = (key::parts(row_key), 0, Vec::new());
    for column in &table.key {
        let part = parts.next().ok_or_else(garbled)?;
        length += part.len();
        column.check_comparable(order::decode_key_part(part, &mut buffer)).map_err(|_| garbled())?;
    }
    if length == row_key.len() { Ok(()) } else { Err(garbled()) }
}

/// The record's cells, checked and sorted for `table`.
fn read_cells<'a>(
    table: &Table,
    record: Record<'a>,
    names: &'a Dictionary,
    out: &mut Vec<Cell<'a>>,
) -> Result<()> {
    let is_time = |time: i64| (0..=limits::LATEST_TIME).contains(&time);
    let mut cells = record.cells(names);
    out.clear();
    for (cell, _) in &mut cells {
        check_column_name(cell.column.name, Code::Unreachable)?;
        if !is_time(cell.version) || Packed::verify(cell.value.0).is_err() {
            return Err(garbled());
        }
        out.push(cell);
    }
    renumber(out, &table.dictionary);
    let is_sound = cells.finish().is_ok() && is_time(record.header.marker) && !record.header.is_pending();
    if is_sound { Ok(()) } else { Err(garbled()) }
}

impl<S: Snapshot> View<S> {
    pub(super) fn begin_snapshot(&mut self, rebase: &mut Rebase, settings: Settings) -> Result<Rc<Table>> {
        self.refresh(&mut rebase.table);
        let (catalog, table) = (self.edit_catalog(), &rebase.table);
        catalog.drop_staged(table);
        let mut staged = Table {
            id: catalog.new_id(),
            lineage: table.lineage,
            name: table.name.clone(),
            key: table.key.clone(),
            settings,
            dictionary: table.dictionary.clone(),
            replica: table.replica.clone(),
            is_staged: true,
            ..Table::default()
        };
        table.indexes.iter().try_for_each(|index| catalog.add_index(&mut staged, &index.spec))?;
        staged.indexes.iter_mut().for_each(|index| index.backfill = None);
        Ok(catalog.tables.push_mut(Rc::new(staged)).clone())
    }

    /// Gives how many rows of a snapshot the page had.
    pub(super) async fn apply_page(&mut self, rebase: &mut Rebase, page: &Page) -> Result<u64> {
        let (staged, names) = (self.catalog.staged(&rebase.table), Dictionary::from(page.names.clone()));
        let mut table = staged.unwrap_or_else(|| rebase.table.clone());
        self.refresh(&mut table);
        if page.names.iter().any(|name| table.dictionary.would_learn(table.dictionary.column(name))) {
            self.edit_table(table.id, &mut |table| {
                page.names.iter().for_each(|name| Rc::make_mut(&mut table.dictionary).learn(name))
            });
            self.refresh(&mut table);
        }
        let rows = self.add_rows_to(&mut table, &page.rows, &names)?;
        let (mut changes, mut reader) = (Vec::new(), Reader(&page.changes));
        while !reader.0.is_empty() {
            let change = reader.sized().and_then(|it| LogRecord::decode(it).ok()).ok_or_else(garbled)?;
            check_key(&table, change.key)?;
            changes.push((Kind::Row.key(table.id, change.key), change));
        }
        // One look-up for all lets the changes share their loads.
        self.data
            .get_each(&changes.iter().map(|(key, _)| &key[..]).collect::<Vec<_>>(), &mut |_, _| Ok(()))
            .await?;
        for (key, change) in &changes {
            if !table.is_staged {
                self.lift_if_pending(rebase, change.key).await?;
                rebase.touch(change.key);
            }
            self.refresh(&mut table);
            self.apply_change(&table, key, change, &names).await?;
        }
        Ok(rows)
    }

    /// A snapshot's rows come in order and before any change, so there is none to replace.
    fn add_rows_to(&mut self, table: &mut Rc<Table>, rows: &[u8], names: &Dictionary) -> Result<u64> {
        let (mut reader, mut count) = (Reader(rows), 0);
        let (mut key, mut cells, mut scratch) = (Vec::new(), Vec::new(), Scratch::default());
        while !reader.0.is_empty() {
            let (row_key, record) =
                reader.sized().zip(reader.sized()).filter(|_| table.is_staged).ok_or_else(garbled)?;
            let record = Record::decode(record).map_err(|_| garbled())?;
            check_key(table, row_key)?;
            read_cells(table, record, names, &mut cells)?;
            Kind::Row.start_key(table.id, &mut key);
            key.extend_from_slice(row_key);
            self.store_copy(table, &key, None, Some((record.header, &cells)), &mut scratch);
            self.refresh(table);
            count += 1;
        }
        Ok(count)
    }

    /// Does to the row what the server did, at the time when the server did it.
    async fn apply_change(
        &mut self,
        table: &Table,
        key: &[u8],
        change: &LogRecord<'_>,
        names: &Dictionary,
    ) -> Result<()> {
        let mut edits = Edits::default();
        read_cells(table, change.written, names, &mut edits.writes)?;
        read_cells(table, change.removed, names, &mut edits.removed)?;
        read_cells(table, change.removed_versions, names, &mut edits.removed_versions)?;
        let named = edits.writes.iter().chain(&edits.removed).chain(&edits.removed_versions);
        let needed = match change.kind {
            ChangeKind::Update => Needed::newest_of(named.map(|cell| cell.column.name)).with(u32::MAX, 0),
            _ => Needed::EVERYTHING,
        };
        let loaded = self.load(table, key, needed).await?;
        let (old, then) = (loaded.stored(table)?, change.time() - table.skew());
        let header = Header { marker: change.marker.clamp(0, limits::LATEST_TIME), ..change.written.header };
        // A snapshot's page may have been read after this change.
        if table.is_staged && old.as_ref().is_some_and(|old| old.record.header.revision > header.revision) {
            return Ok(());
        }
        let mut cells = old.as_ref().and_then(|old| old.live_cells(table, then)).unwrap_or_default();
        edits.apply(&mut cells, table, then, table.current_retention(then));
        let new = Some((header, &cells[..])).filter(|_| change.kind != ChangeKind::Delete);
        self.store_copy(table, key, old.as_ref(), new, &mut Scratch::default());
        Ok(())
    }

    /// Puts the staged table in the place of the visible one, with all its rows lifted.
    pub(super) async fn finish_snapshot(&mut self, rebase: &mut Rebase, staged: &Table) -> Result<()> {
        self.refresh(&mut rebase.table);
        let old = rebase.table.clone();
        let mut lift = |key: &[u8], _: &[u8]| {
            let row_key = keyspace::rest(key).split_last_chunk::<8>().map(|(row_key, _number)| row_key);
            rebase.lifted.extend(row_key.map(<[u8]>::to_vec));
            CONTINUE
        };
        self.data.each(&Kind::Pending.range(old.lineage), &mut lift).await?;
        for id in [old.id, staged.id].into_iter().filter(|_| old.has_log()) {
            let mut touch = |key: &[u8], _: &[u8]| {
                rebase.touch(keyspace::rest(key));
                CONTINUE
            };
            self.data.each(&Kind::Row.range(id), &mut touch).await?;
        }
        let mut new = Table { is_staged: false, indexes: Vec::new(), ..staged.clone() };
        (new.tunnels, new.log_trim_due, new.replica) =
            (old.tunnels.clone(), old.log_trim_due, old.replica.clone());
        new.search_indexes.clone_from(&old.search_indexes);
        new.replica.iter_mut().for_each(|replica| replica.is_governed = true);
        // The app may have added or dropped an index meanwhile.
        let catalog = self.edit_catalog();
        for index in &staged.indexes {
            match old.indexes.iter().any(|wanted| wanted.spec == index.spec) {
                true => new.indexes.push(index.clone()),
                false => catalog.discard(Kind::Index.range(index.id)),
            }
        }
        old.indexes.iter().try_for_each(|index| catalog.add_index(&mut new, &index.spec))?;
        catalog.drop_rows(&old);
        self.edit_table(new.id, &mut |table| table.clone_from(&new));
        rebase.table = self.catalog.synced(new.lineage)?;
        Ok(())
    }
}
