//! Pages for a device: first a snapshot of its rows, then whole commits from the change log.
//!
//! The snapshot's pages are read at different times. The log is then replayed from before the first,
//! and once it has passed the last, the device has one consistent state.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::xxh64;

use crate::kv::{CONTINUE, Flow, KeyRange, Role, STOP, Snapshot};
use crate::model::Result;
use crate::model::codec::put_sized;
use crate::model::exchange::{Page, Pull};
use crate::model::reply::Revision;
use crate::table::catalog::Table;
use crate::table::dictionary::Dictionary;
use crate::table::keyspace::{Kind, last_number};
use crate::table::record::{Cell, Column, Record};
use crate::table::row::Row;
use crate::table::token;
use crate::table::traffic::TableTraffic;
use crate::table::tunnel::log::{self, LogRecord};
use crate::table::view::View;

const PAGE_BYTES: std::ops::RangeInclusive<u32> = 1..=(4 << 20);
/// The changes that a page may look at, in its range or not.
const PAGE_LOOKS: usize = 50_000;
const COUNTED_ROWS: u64 = 1_000_000;

#[derive(Serialize, Deserialize)]
struct Cursor {
    /// The last change that the device has.
    since: u64,
    /// While there are rows to come, the key of the last.
    rows_after: Option<Vec<u8>>,
    /// When the last rows were read.
    must_reach: u64,
}

struct PageBuilder<'a> {
    table: &'a Table,
    /// The page's own, since the table's would show the names in rows that are out of reach.
    names: Dictionary,
    rows: Vec<u8>,
    changes: Vec<u8>,
    limit: usize,
    looks: usize,
    last_revision: Revision,
    /// In a log that is merged of several shards', a commit may go on up to here.
    whole_until: u64,
    #[cfg(feature = "edge")]
    is_merged: bool,
    /// The first change that was left for the next page.
    stopped_at: Option<u64>,
    traffic: &'a TableTraffic,
}

impl PageBuilder<'_> {
    fn is_full(&self) -> bool {
        self.rows.len() + self.changes.len() >= self.limit || self.looks >= PAGE_LOOKS
    }

    fn renumbered<'c>(&mut self, cells: impl Iterator<Item = Cell<'c>>) -> Vec<Cell<'c>> {
        let mut likely = 0;
        let renumber = |mut cell: Cell<'c>| {
            let name = cell.column.name;
            if cell.column.number != Column::UNNUMBERED
                && self.names.column_near(name, likely).number == Column::UNNUMBERED
            {
                self.names.learn(name);
            }
            cell.column = self.names.column_near(name, likely);
            likely = cell.column.number.wrapping_add(1);
            cell
        };
        cells.map(renumber).collect()
    }

    fn add_row(&mut self, row: &Row<'_>, record: &mut Vec<u8>) {
        record.clear();
        Record::encode(row.record.header, &self.renumbered(row.versions()), record);
        put_sized(&mut self.rows, row.key);
        put_sized(&mut self.rows, record);
        self.traffic.moved(row.key, record.len(), false);
    }

    fn offer_change(
        &mut self,
        sequence: u64,
        stored: &[u8],
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Flow> {
        let LogRecord { kind, key, written, removed, removed_versions, marker, .. } =
            LogRecord::decode(stored)?;
        let is_new_commit =
            std::mem::replace(&mut self.last_revision, written.header.revision) != written.header.revision;
        if is_new_commit && sequence > self.whole_until && self.is_full() {
            self.stopped_at = Some(sequence);
            return STOP;
        }
        #[cfg(feature = "edge")]
        if self.is_merged {
            self.whole_until = self.whole_until.max(crate::table::shard::spill_of(sequence));
        }
        self.looks += 1;
        if is_wanted(key) {
            let dictionary = &self.table.dictionary;
            let parts = [written, removed, removed_versions]
                .map(|it| self.renumbered(it.cells(dictionary).map(|(cell, _)| cell)));
            let if_any = |at: usize| Some(&parts[at][..]).filter(|cells| !cells.is_empty());
            let record = LogRecord::encode(
                kind,
                key,
                written.header,
                marker,
                [Some(&parts[0]), if_any(1), if_any(2), None],
            );
            put_sized(&mut self.changes, &record);
            self.traffic.moved(key, record.len(), false);
        }
        CONTINUE
    }
}

impl<S: Snapshot> View<S> {
    /// `None` if the table has no feed, having only just been created again.
    pub(super) async fn pull(
        &self,
        table: &Table,
        pull: &Pull,
        traffic: &TableTraffic,
    ) -> Result<Option<Page>> {
        let Some(feed_start) = table.feed_start else { return Ok(None) };
        let reach = self.rows_in_reach(table);
        let scope = xxh64(&reach.start, xxh64(&reach.end, 0));
        let oldest = self.log_floor(table).await?.max(feed_start);
        let given =
            pull.cursor.as_ref().and_then(|cursor| token::open::<Cursor>(cursor, scope, "table").ok());
        let given = given.filter(|cursor| (oldest..=self.clock.change).contains(&cursor.since));
        let is_fresh = given.is_none();
        let mut cursor =
            given.unwrap_or(Cursor { since: self.clock.change, rows_after: Some(Vec::new()), must_reach: 0 });
        let mut page = PageBuilder {
            table,
            names: Dictionary::default(),
            rows: Vec::new(),
            changes: Vec::new(),
            limit: pull.page_bytes.clamp(*PAGE_BYTES.start(), *PAGE_BYTES.end()) as usize,
            looks: 0,
            last_revision: Revision::default(),
            whole_until: 0,
            #[cfg(feature = "edge")]
            is_merged: !self.origin.role.is_whole(),
            stopped_at: None,
            traffic,
        };
        if let Some(after) = cursor.rows_after.take() {
            (cursor.rows_after, cursor.must_reach) =
                (self.add_rows(&mut page, &after).await?, self.rows_change());
        }
        let has_rows_to_come = cursor.rows_after.is_some();
        if !has_rows_to_come {
            self.add_changes(&mut page, cursor.since).await?;
            cursor.since = page.stopped_at.map_or(self.clock.change, |next| next - 1);
        }
        Ok(Some(Page {
            is_fresh,
            total: if is_fresh && has_rows_to_come { self.count_rows(&reach).await? } else { None },
            reached: Some(cursor.since).filter(|&since| !has_rows_to_come && since >= cursor.must_reach),
            has_more: has_rows_to_come || page.stopped_at.is_some() || cursor.since < cursor.must_reach,
            cursor: token::seal(&cursor, scope),
            names: page.names.into(),
            rows: page.rows.into(),
            changes: page.changes.into(),
        }))
    }

    fn rows_change(&self) -> u64 {
        match self.origin.role {
            Role::Gathering { rows_change } => rows_change.max(self.clock.change),
            _ => self.clock.change,
        }
    }

    /// Gives the last key, unless the rows have ended.
    async fn add_rows(&self, page: &mut PageBuilder<'_>, after: &[u8]) -> Result<Option<Vec<u8>>> {
        let (table, mut record, mut last) = (page.table, Vec::new(), None);
        let mut add = |_: &[u8], row: &Row<'_>| {
            page.add_row(row, &mut record);
            last = page.is_full().then(|| row.key.to_vec());
            if last.is_some() { STOP } else { CONTINUE }
        };
        self.each_whole_row(table, after, &mut add).await?;
        Ok(last)
    }

    async fn add_changes(&self, page: &mut PageBuilder<'_>, since: u64) -> Result<()> {
        let (table, is_wanted) = (page.table, |key: &[u8]| self.reaches(key));
        let Some(partition) = self.bounds.as_ref().and_then(|bounds| bounds.partition_prefix()) else {
            let mut offer = |key: &[u8], value: &[u8]| page.offer_change(last_number(key), value, is_wanted);
            return self.data.each(&log::range_after(table, since), &mut offer).await;
        };
        let mut index = KeyRange { start: Vec::new(), end: log::index_key(table, partition, u64::MAX) };
        let mut since = since;
        loop {
            let mut keys = Vec::new();
            let mut collect = |key: &[u8], _: &[u8]| {
                keys.push(Kind::Log.numbered(table.lineage, last_number(key)));
                if keys.len() < 256 { CONTINUE } else { STOP }
            };
            index.start = log::index_key(table, partition, since + 1);
            self.data.each(&index, &mut collect).await?;
            let found = self.data.get_all(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>()).await?;
            for (at, key) in keys.iter().enumerate() {
                since = last_number(key);
                if page.offer_change(since, found.get(at).unwrap_or_default(), is_wanted)?.is_break() {
                    return Ok(());
                }
            }
            if keys.len() < 256 {
                return Ok(());
            }
        }
    }

    async fn count_rows(&self, rows: &KeyRange) -> Result<Option<u64>> {
        let mut count = 0;
        let mut add = |_: &[u8], _: &[u8]| {
            count += 1;
            if count > COUNTED_ROWS { STOP } else { CONTINUE }
        };
        self.data.each(rows, &mut add).await?;
        Ok(Some(count).filter(|&count| count <= COUNTED_ROWS))
    }
}
