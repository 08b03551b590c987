//! Reads by key: rows, the history of a column, and ranges of columns.

use std::ops::Range;

use super::Sink;
use super::catalog::Table;
use super::keyspace::{self, Kind};
use super::record::{Cell, Record};
use super::row::{Lens, Row};
use super::traffic::TableTraffic;
use super::view::View;
use super::wide::{self, Gathered, Needed};
use crate::kv::{CONTINUE, Entries, Flow, KeyRange, STOP, Snapshot};
use crate::model::command::{ALL_VERSIONS, ColumnRange, Read, RowView, VersionedValue};
use crate::model::reply::Reply;
use crate::model::runtime::boxed;
use crate::model::value::{Fields, Owned, Value};
use crate::model::{Result, order};

const FIRST_FETCH: usize = 64;
const FETCH_BYTES: usize = 1 << 20;

/// Builds in `out` the store's key for the row that has the key columns of `row`.
pub fn row_key(table: &Table, row: Fields<'_>, out: &mut Vec<u8>) -> Result<()> {
    Kind::Row.start_key(table.id, out);
    table.key.iter().try_for_each(|column| column.encode_from(row, out))
}

pub fn row_keys(table: &Table, rows: &[Owned]) -> Result<Entries> {
    let (mut keys, mut key) = (Entries::default(), Vec::with_capacity(64));
    for (at, row) in rows.iter().enumerate() {
        row_key(table, row.fields(), &mut key)
            .map_err(|error| if rows.len() > 1 { error.at_index(at) } else { error })?;
        keys.push(&key, None);
    }
    Ok(keys)
}

/// See [`super::Engine::get_now`].
pub fn get_now(
    snapshot: &impl Snapshot,
    lens: &Lens<'_>,
    key: Fields<'_>,
    sink: &mut dyn Sink,
    traffic: &TableTraffic,
) -> Result<bool> {
    let mut stored_key = Vec::with_capacity(64);
    row_key(lens.table, key, &mut stored_key)?;
    let (key, mut is_wide, mut size) = (keyspace::rest(&stored_key), false, None);
    let mut emit = |_, stored: &[u8]| {
        let record = Record::decode(stored)?;
        is_wide = record.is_wide();
        let row = lens.row(key, record).filter(|_| !is_wide);
        size = row.as_ref().map(Row::size);
        row.map_or(Ok(()), |row| sink.row(Some(&row), false))
    };
    if !snapshot.get_now(&stored_key, &mut emit)? || is_wide {
        return Ok(false);
    }
    traffic.got(key, size, false);
    size.map_or_else(|| sink.row(None, false), |_| Ok(())).map(|()| true)
}

/// The cells of a wide row that `view` shows. Whether a time range holds any depends on them all.
pub fn needed_for(view: &RowView) -> Needed<'_> {
    match &view.select {
        _ if view.versions != ALL_VERSIONS => Needed::EVERYTHING,
        Some(select) => Needed::newest_of(select.iter().map(String::as_bytes)),
        None => Needed::newest_of([]).with(1, 1),
    }
}

/// Takes a key's position in a look-up, and its row if it has one.
pub type KeyedVisitor<'a> = dyn FnMut(usize, Option<&Row<'_>>) -> Result<Flow> + 'a;

impl<S: Snapshot> View<S> {
    pub async fn read(
        &self,
        table: &Table,
        read: &Read,
        sink: &mut dyn Sink,
        traffic: &TableTraffic,
    ) -> Result<Reply> {
        if self.bounds.is_some() {
            row_keys(table, read.keys())?.iter().try_for_each(|(key, _)| self.check_reach(key))?;
        }
        match read {
            Read::Get { keys, view, with_meta } => {
                let (keys, lens) = (row_keys(table, keys)?, Lens::new(table, self.now, view));
                let mut emit = |at: usize, row: Option<&Row<'_>>| {
                    traffic.got(keyspace::rest(keys.key(at)), row.map(Row::size), view.select.is_some());
                    sink.row(row, *with_meta).and(CONTINUE)
                };
                self.each_row_at(&lens, &keys, &needed_for(view), &mut emit).await.map(|_| Reply::Done)
            }
            Read::Query { query, answer } => boxed(self.query(table, query, answer, sink, traffic)).await,
            Read::History { key, column, versions, limit } => {
                boxed(self.history(table, key, column, versions, *limit)).await
            }
            Read::Columns { key, range, versions } => {
                boxed(self.columns(table, key, range, versions, sink)).await
            }
            Read::SplitPoints { parts } => boxed(self.split_points(table, *parts)).await,
        }
    }

    /// Visits the rows at `keys` in order, fetching as many at a time as fit a bounded buffer.
    pub async fn each_row_at(
        &self,
        lens: &Lens<'_>,
        keys: &Entries,
        needed: &Needed<'_>,
        visit: &mut KeyedVisitor<'_>,
    ) -> Result<Flow> {
        let (mut first, mut count) = (0, FIRST_FETCH);
        while first < keys.len() {
            let chunk: Vec<&[u8]> = (first..keys.len()).take(count).map(|at| keys.key(at)).collect();
            let (found, mut bytes) = (self.data.get_all(&chunk).await?, 1);
            for (at, key) in chunk.iter().map(|key| keyspace::rest(key)).enumerate() {
                let gathered;
                let mut record =
                    found.get(at).inspect(|stored| bytes += stored.len()).map(Record::decode).transpose()?;
                if let Some(head) = record.filter(Record::is_wide) {
                    gathered = boxed(self.gather(lens.table, key, head.header, needed)).await?;
                    record = Some(Record::decode(&gathered)?);
                }
                if visit(first + at, record.and_then(|record| lens.row(key, record)).as_ref())?.is_break() {
                    return STOP;
                }
            }
            first += chunk.len();
            count = (FETCH_BYTES / bytes.div_ceil(chunk.len())).clamp(1, 8 * count.min(512));
        }
        CONTINUE
    }

    async fn history(
        &self,
        table: &Table,
        key: &Owned,
        name: &str,
        versions: &Range<i64>,
        limit: usize,
    ) -> Result<Reply> {
        let (lens, column) = (Lens::whole(table, self.now), table.dictionary.column(name.as_bytes()));
        let mut history = Vec::new();
        let mut collect = |_, row: Option<&Row<'_>>| {
            let cells = row.into_iter().flat_map(|row| row.versions_of(column));
            history.extend(cells.filter(|cell| versions.contains(&cell.version)).take(limit).map(|cell| {
                VersionedValue { column: name.to_owned(), version: cell.version, value: cell.value.into() }
            }));
            CONTINUE
        };
        let keys = row_keys(table, std::slice::from_ref(key))?;
        let newest = u32::try_from(limit).ok().filter(|_| versions.end == ALL_VERSIONS.end);
        let needed = Needed::newest_of([column.name]).with(newest.unwrap_or(u32::MAX), 0);
        let _ = self.each_row_at(&lens, &keys, &needed, &mut collect).await?;
        Ok(Reply::History(history))
    }

    async fn columns(
        &self,
        table: &Table,
        key: &Owned,
        range: &ColumnRange,
        versions: &Range<i64>,
        sink: &mut dyn Sink,
    ) -> Result<Reply> {
        let keys = row_keys(table, std::slice::from_ref(key))?;
        let (stored, key) = (self.data.get(keys.key(0)).await?, keyspace::rest(keys.key(0)));
        let lens = Lens::whole(table, self.now);
        let Some(row) =
            stored.as_deref().map(Record::decode).transpose()?.and_then(|record| lens.row(key, record))
        else {
            return sink.row(None, false).map(|()| Reply::Page(None));
        };
        let retention = table.retention(row.record.header, self.now);
        let (mut page, mut seen, mut next, mut is_shown) = (Gathered::default(), 0, None, false);
        let mut take = |cell: Cell<'_>, age_rank: u32| {
            is_shown &= age_rank > 0;
            if !is_shown && retention.keeps(&cell, age_rank) && versions.contains(&cell.version) {
                match usize::checked_sub(seen, range.offset) {
                    Some(taken) if taken == range.limit => {
                        next = Some(String::from_utf8_lossy(cell.column.name).into())
                    }
                    Some(_) => page.push(&cell),
                    None => {}
                }
                (is_shown, seen) = (true, seen + 1);
            }
            next.is_none()
        };
        let mut names = wide::row_range(table, key);
        let address = |name: &[u8]| wide::column_prefix(table, key, name);
        range.from.iter().for_each(|from| names.raise_start(&address(from.as_bytes())));
        range.to.iter().for_each(|to| names.lower_end(&address(to.as_bytes())));
        if row.record.is_wide() {
            self.each_wide_cell(table, key, &names, &mut take).await?;
        } else {
            each_by_name(table, &row, &names, &mut take);
        }
        let record = page.into_record(row.record.header);
        sink.row(lens.row(key, Record::decode(&record)?).as_ref(), false).map(|()| Reply::Page(next))
    }
}

/// What [`View::each_wide_cell`] does, for a row whose cells are in its record.
fn each_by_name(
    table: &Table,
    row: &Row<'_>,
    names: &KeyRange,
    visit: &mut dyn FnMut(Cell<'_>, u32) -> bool,
) {
    let by_name: std::collections::BTreeMap<_, _> = (row.record.cells(&table.dictionary))
        .filter(|(cell, _)| names.contains(&wide::column_prefix(table, row.key, cell.column.name)))
        .map(|(cell, age_rank)| ((order::encoded(Value::String(cell.column.name)), age_rank), cell))
        .collect();
    by_name.into_iter().all(|((_, age_rank), cell)| visit(cell, age_rank));
}
