//! A table's change log, written in the same commit as the rows for as long as a tunnel or a
//! device follows it.
//!
//! ```text
//! kind u8 | row key | written | removed | removed versions | row before | marker
//! ```
//!
//! The key and the four records after it are sized. The row before is empty if nobody asked for it.
//! The records have the time of the change as their marker; the row's own comes last, less that time.

use crate::kv::{CONTINUE, Entries, KeyRange, STOP, Snapshot};
use crate::model::codec::{Reader, deserialize, put_signed, put_sized, serialize};
use crate::model::{Result, key};
use crate::table::catalog::Table;
use crate::table::chores::{STEP_ENTRIES, slack};
use crate::table::keyspace::{self, Kind, last_number as sequence_of};
use crate::table::record::{self, Cell, Header, Record};
use crate::table::view::View;
use crate::table::write::{Edits, newest};

/// How long a server keeps changes for devices, and a device the writes that have been accepted.
pub const SYNC_RETENTION_MILLIS: i64 = 7 * 24 * 3600 * 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Put,
    Update,
    Delete,
}

/// A change on its way into the log.
pub struct Logged<'a> {
    pub kind: ChangeKind,
    pub key: &'a [u8],
    /// The row's new one.
    pub header: Header,
    /// What was applied, and the cells that it left.
    pub edits: Option<(&'a Edits<'a>, &'a [Cell<'a>])>,
    pub before: Option<Vec<Cell<'a>>>,
}

/// A change as it is read back.
pub struct LogRecord<'a> {
    pub kind: ChangeKind,
    pub key: &'a [u8],
    pub written: Record<'a>,
    pub removed: Record<'a>,
    pub removed_versions: Record<'a>,
    pub before: Option<Record<'a>>,
    pub marker: i64,
}

impl<'a> LogRecord<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let kinds = [ChangeKind::Put, ChangeKind::Update, ChangeKind::Delete];
        let kind =
            *reader.byte().and_then(|kind| kinds.get(usize::from(kind))).ok_or_else(record::damaged)?;
        let key = reader.sized().ok_or_else(record::damaged)?;
        let mut part = || match reader.sized().ok_or_else(record::damaged)? {
            [] => Ok(None),
            bytes => Record::decode(bytes).map(Some),
        };
        let (written, removed) = (part()?.unwrap_or_default(), part()?.unwrap_or_default());
        let (removed_versions, before) = (part()?.unwrap_or_default(), part()?);
        let marker = written.header.marker.wrapping_add(reader.signed().ok_or_else(record::damaged)?);
        Ok(Self { kind, key, written, removed, removed_versions, before, marker })
    }

    /// `parts` are the four records' cells, `header` has the time of the change, and `marker` is the row's.
    pub fn encode(
        kind: ChangeKind,
        key: &[u8],
        header: Header,
        marker: i64,
        parts: [Option<&[Cell<'_>]>; 4],
    ) -> Vec<u8> {
        let (mut out, mut part) = (vec![kind as u8], Vec::new());
        put_sized(&mut out, key);
        for cells in parts {
            part.clear();
            cells.iter().for_each(|cells| Record::encode(header, cells, &mut part));
            put_sized(&mut out, &part);
        }
        put_signed(&mut out, marker.wrapping_sub(header.marker));
        out
    }

    /// When the change was made, by the clock of the tab that made it.
    pub fn time(&self) -> i64 {
        self.written.header.marker
    }
}

/// The log's records after the one numbered `sequence`.
pub fn range_after(table: &Table, sequence: u64) -> KeyRange {
    KeyRange {
        start: Kind::Log.key(table.lineage, &sequence.saturating_add(1).to_be_bytes()),
        ..Kind::Log.range(table.lineage)
    }
}

/// Where the index of the log has the change numbered `sequence` to the row with `row_key`.
pub fn index_key(table: &Table, row_key: &[u8], sequence: u64) -> Vec<u8> {
    Kind::Feed.key(table.lineage, &[key::partition(row_key), &sequence.to_be_bytes()].concat())
}

fn retention_millis(table: &Table) -> i64 {
    let for_devices = table.feed_start.map_or(0, |_| SYNC_RETENTION_MILLIS);
    table.followers().map(|tunnel| tunnel.spec.retention_seconds * 1000).fold(for_devices, i64::max)
}

impl<S: Snapshot> View<S> {
    #[inline]
    pub fn log_change(&mut self, table: &Table, change: &Logged<'_>) {
        if table.has_log() && !self.is_silent {
            self.append_to_log(table, change);
        }
    }

    fn append_to_log(&mut self, table: &Table, change: &Logged<'_>) {
        let none = Edits::default();
        let (edits, cells) = change.edits.unwrap_or((&none, &[]));
        // Removing a version logs what is left of its column. A consumer that copied the table while
        // this went on may have trimmed those versions, and gets them back.
        let restated = cells.iter().filter(|cell| newest(&edits.removed_versions, cell.column).is_some());
        // A put shows the whole row, also where an older version has left a newer one on top.
        let columns = cells.chunk_by(|left, right| left.column.is(right.column));
        let on_top = columns
            .map(|versions| &versions[0])
            .filter(|_| edits.replaces && cells.len() != edits.writes.len());
        let mut written: Vec<Cell<'_>> = edits.writes.iter().chain(restated).chain(on_top).copied().collect();
        record::sort(&mut written);
        written.dedup_by(|left, right| left.order(right).is_eq());

        let (header, key) = (Header { marker: self.now, ..change.header }, keyspace::rest(change.key));
        let [removed, versions] = [&edits.removed, &edits.removed_versions]
            .map(|cells| Some(&cells[..]).filter(|it| !it.is_empty()));
        let parts = [Some(&written[..]), removed, versions, change.before.as_deref()];
        let record = LogRecord::encode(change.kind, key, header, change.header.marker, parts);
        self.next_change();
        self.data.put(&Kind::Log.numbered(table.lineage, self.clock.change), &record);
        if table.feed_start.is_some() {
            self.data.put(&index_key(table, key, self.clock.change), &[]);
        }
        if table.log_trim_due.is_none() {
            let due = self.now + retention_millis(table);
            self.edit_table(table.id, &mut |table| table.log_trim_due = Some(due));
        }
    }

    /// The last record that has been trimmed.
    pub async fn log_floor(&self, table: &Table) -> Result<u64> {
        let floor = self.data.get(&Kind::LogFloor.key(table.lineage, &[])).await?;
        floor.map_or(Ok(0), |floor| deserialize(&floor, "a change log's floor"))
    }

    /// Trims a step's worth of the records that are numbered up to `consumed` or were made before
    /// `made_before`. Gives the time of the first record that is left.
    pub async fn trim_log(&mut self, table: &Table, consumed: u64, made_before: i64) -> Result<Option<i64>> {
        let floor = self.log_floor(table).await?;
        let (mut doomed, mut bytes, mut first_left) = (Entries::default(), 0, None);
        let mut pick = |key: &[u8], value: &[u8]| {
            let record = LogRecord::decode(value)?;
            if doomed.len() == STEP_ENTRIES || sequence_of(key) > consumed && record.time() >= made_before {
                first_left = Some(record.time());
                return STOP;
            }
            doomed.push(key, Some(record.key));
            bytes += key.len() + value.len();
            CONTINUE
        };
        self.data.each(&range_after(table, floor), &mut pick).await?;
        for (key, row_key) in doomed.iter() {
            self.data.delete(key);
            if table.feed_start.is_some() {
                self.data.delete(&index_key(table, row_key.unwrap_or_default(), sequence_of(key)));
            }
        }
        self.data.discard(bytes);
        if let Some((last, _)) = doomed.iter().next_back() {
            for tunnel in table.followers().filter(|_| sequence_of(last) > consumed) {
                self.carry_past(tunnel, floor, &doomed).await?;
            }
            self.data.put(&Kind::LogFloor.key(table.lineage, &[]), &serialize(&sequence_of(last)));
        }
        Ok(first_left)
    }

    pub async fn trim_log_by_age(&mut self, table: &Table) -> Result<()> {
        let (now, retention) = (self.now, retention_millis(table));
        let consumed = self.consumed_by_all(table).await?;
        let due = self.trim_log(table, consumed, now - retention).await?.map(|time| {
            match time.saturating_add(retention) {
                _ if retention == 0 => now,
                expiry if expiry < now => now,
                expiry => expiry.max(now + slack(retention)),
            }
        });
        self.edit_table(table.id, &mut |table| table.log_trim_due = due);
        Ok(())
    }
}
