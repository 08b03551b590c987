//! A table's stream, which is a tunnel with one shard that nobody checkpoints.

use std::rc::Rc;

use super::Call;
use super::fault::{check, fault, invalid};
use super::layout::{Layout, note, note_of, noting};
use super::rows::Shape;
use super::wire::plain_buffer::{Cell, Content, operation};
use super::wire::tables::{
    Capacity, DescribedStream, GetIterator, GetRecords, ListStreams, Named, NewRow, Record, Records, Stream,
    StreamColumns, StreamDetails, StreamSpec, Streams,
};
use crate::kv::Store;
use crate::model::Result;
use crate::model::command::{Command, TunnelStep};
use crate::model::reply::Reply;
use crate::model::schema::{TableChange, TunnelMode, TunnelSpec};
use crate::model::value::Value;
use crate::table::catalog::Table;
use crate::table::{Change, ChangeKind, Row, Sink, units};

const TUNNEL: &str = "tablestore-stream";
const SHARD: &str = "shard-0";
const PAGE_RECORDS: usize = 1000;
const WITH_NEW_ROW: i32 = 2;

pub fn details(table: &Table) -> Option<StreamDetails> {
    note_of(table, note::STREAM).filter(|_| table.tunnel(TUNNEL).is_ok())
}

pub fn change(table: &Table, spec: &StreamSpec, now: i64, change: &mut TableChange) -> Result<()> {
    let StreamSpec { is_enabled, hours, columns, old, new } = spec.clone();
    if !is_enabled {
        change.tunnels.push((TUNNEL.to_owned(), None));
        change.foreign.push((note::STREAM.to_owned(), None));
        return Ok(());
    }
    check(
        hours.is_some_and(|hours| (1..=168).contains(&hours)),
        "A stream's expiration time is 1 to 168 hours.",
    )?;
    let enabled_at = details(table).and_then(|details| details.enabled_at).unwrap_or(now * 1000);
    let (id, retention_seconds) =
        (Some(format!("{}_{enabled_at}", table.name)), i64::from(hours.unwrap_or(0)) * 3600);
    // A reader may ask for old and new rows that the table's own settings do not.
    let tunnel = TunnelSpec {
        name: TUNNEL.to_owned(),
        mode: TunnelMode::Incremental,
        channels: 1,
        old_values: true,
        retention_seconds,
    };
    change.tunnels.push((TUNNEL.to_owned(), Some(tunnel)));
    change.foreign.push(noting(
        note::STREAM,
        &StreamDetails { is_enabled, id, hours, enabled_at: Some(enabled_at), columns, old, new },
    ));
    Ok(())
}

/// A native value of another type is left out, since an error would stop every reader at its record for good.
fn is_writable(cell: &Cell<'_>) -> bool {
    use Value::*;
    matches!(
        cell.content,
        Content::Nothing | Content::Value(Int32(_) | Int64(_) | Double(_) | Bool(_) | String(_) | Binary(_))
    )
}

struct Reader<'a> {
    shape: Shape<'a>,
    old: Option<StreamColumns>,
    new: Option<StreamColumns>,
    wants_new_row: bool,
    records: Vec<Record>,
    bytes: u64,
}

impl Reader<'_> {
    fn encode(&self, key: &Row<'_>, cells: &[Cell<'_>]) -> Result<bytes::Bytes> {
        let mut out = Vec::new();
        let mut row = self.shape.start_row(key, &mut out)?;
        cells.iter().try_for_each(|cell| row.column(*cell))?;
        row.end();
        Ok(out.into())
    }

    /// Those of `cells` that are wanted, if any are.
    fn image(
        &self,
        key: &Row<'_>,
        wanted: &Option<StreamColumns>,
        cells: &[Cell<'_>],
        input: &[Cell<'_>],
    ) -> Result<Option<bytes::Bytes>> {
        let is_wanted = |cell: &&Cell<'_>| match wanted {
            Some(StreamColumns { kind: 1, names }) => names.iter().any(|name| name.as_bytes() == cell.name),
            Some(StreamColumns { kind: 2, .. }) => input.iter().any(|changed| changed.name == cell.name),
            Some(StreamColumns { kind, .. }) => *kind == 3,
            None => false,
        };
        let cells: Vec<_> = cells.iter().filter(is_wanted).copied().collect();
        (!cells.is_empty()).then(|| self.encode(key, &cells)).transpose()
    }
}

impl Sink for Reader<'_> {
    fn row(&mut self, _: Option<&Row<'_>>, _: bool) -> Result<()> {
        Ok(())
    }

    fn change(&mut self, change: &Change<'_>) -> Result<()> {
        let (key, is_update) = (&change.row, change.kind == ChangeKind::Update);
        let written = key.versions().map(|cell| Cell {
            version: Some(cell.version),
            ..Cell::of(cell.column.name, cell.value.value())
        });
        let removal =
            |name, operation, version| Cell { name, operation: Some(operation), version, ..Cell::default() };
        let removed = change.removed_columns().map(|name| removal(name, operation::DELETE_ALL, None));
        let removed = removed.chain(
            change
                .removed_versions()
                .map(|cell| removal(cell.column.name, operation::DELETE_ONE, Some(cell.version))),
        );
        let mut input: Vec<_> = removed.filter(|_| is_update).chain(written).filter(is_writable).collect();
        input.sort_by_key(|cell| cell.name);

        let mut old = change.before.as_ref().map(|row| self.shape.cells(row)).unwrap_or_default();
        old.retain(is_writable);
        let is_kept = |cell: &&Cell<'_>| {
            let removes = |it: &Cell<'_>| {
                it.name == cell.name
                    && it.operation.is_some()
                    && it.version.is_none_or(|version| cell.version == Some(version))
            };
            is_update && !input.iter().any(removes)
        };
        let mut new: Vec<_> = input
            .iter()
            .filter(|cell| cell.operation.is_none())
            .chain(old.iter().filter(is_kept))
            .copied()
            .collect();
        new.sort_by_key(|cell| (cell.name, std::cmp::Reverse(cell.version)));
        new.dedup_by_key(|cell| cell.name);

        let (mut out, is_deleted) = (Vec::new(), change.kind == ChangeKind::Delete);
        let mut row = self.shape.start_row(key, &mut out)?;
        input.iter().try_for_each(|cell| row.column(*cell))?;
        row.end_record(
            is_deleted,
            Some((key.revision().0, (change.sequence.unwrap_or(0) % (1 << 31)) as i32)),
        );
        self.bytes += out.len() as u64;
        let columns = (self.wants_new_row && !is_deleted).then(|| self.encode(key, &new)).transpose()?;
        let record = Record {
            action: change.kind as i32 + 1,
            row: out.into(),
            old: self.image(key, &self.old, &old, &input)?,
            new: self.image(key, &self.new, &new, &input)?,
            new_row: self.wants_new_row.then_some(NewRow { exists: Some(!is_deleted), columns }),
        };
        self.records.push(record);
        Ok(())
    }

    fn reset(&mut self) {
        (self.records, self.bytes) = (Vec::new(), 0);
    }
}

impl<S: Store> Call<'_, S> {
    fn stream(&self, id: &str) -> Result<(Rc<Table>, StreamDetails)> {
        let table = id.rsplit_once('_').and_then(|(name, _)| self.table(name).ok());
        let found =
            table.and_then(|table| Some((details(&table).filter(|it| it.id.as_deref() == Some(id))?, table)));
        found
            .map(|(details, table)| (table, details))
            .ok_or_else(|| fault("OTSObjectNotExist", "Requested stream does not exist."))
    }

    pub(super) async fn list_streams(&self, request: ListStreams) -> Result<Streams> {
        let stream = |table: Rc<Table>| {
            details(&table).and_then(|it| {
                Some(Stream { id: it.id?, table: table.name.clone(), created_at: it.enabled_at? })
            })
        };
        Ok(Streams { streams: self.tables_or_all(&request.table)?.into_iter().filter_map(stream).collect() })
    }

    pub(super) async fn describe_stream(&self, request: Named) -> Result<DescribedStream> {
        let ((table, details), shards) =
            (self.stream(&request.name)?, vec![Named { name: SHARD.to_owned() }]);
        let (hours, created_at) = (details.hours.unwrap_or(0), details.enabled_at.unwrap_or(0));
        Ok(DescribedStream {
            id: request.name,
            hours,
            table: table.name.clone(),
            created_at,
            status: 2,
            shards,
        })
    }

    pub(super) async fn shard_iterator(&self, request: GetIterator) -> Result<Named> {
        let (table, _) = self.stream(&request.stream)?;
        if request.shard != SHARD {
            return Err(fault("OTSObjectNotExist", "Requested shard does not exist."));
        }
        let position = self
            .service
            .engine
            .tunnel_position(&table.name, TUNNEL, request.since_micros.unwrap_or(0))
            .await?;
        Ok(Named { name: format!("{}:{position}", request.stream) })
    }

    pub(super) async fn stream_records(&self, request: GetRecords) -> Result<Records> {
        let (id, position) =
            request.iterator.split_once(':').ok_or_else(|| invalid("The shard iterator is malformed."))?;
        check(request.limit.is_none_or(|limit| limit > 0), "The limit must be greater than 0.")?;
        let ((table, details), limit) =
            (self.stream(id)?, request.limit.map_or(PAGE_RECORDS, |limit| limit as usize).min(PAGE_RECORDS));
        let layout = Layout::of(table);
        let listed = Some(details.columns)
            .filter(|names| !names.is_empty())
            .map(|names| StreamColumns { kind: 1, names });
        let mut reader = Reader {
            shape: Shape::newest(&layout, None),
            old: request.old.or(details.old).or(listed),
            new: request.new.or(details.new),
            wants_new_row: request.new_row_policy >= Some(WITH_NEW_ROW),
            records: Vec::new(),
            bytes: 0,
        };
        let step =
            TunnelStep::Read { channel: None, position: Some(position.to_owned()), limit, wait: false };
        let command = Command::Tunnel { table: layout.table.name.clone(), tunnel: TUNNEL.to_owned(), step };
        let Reply::Changes(page) = self.run(command, &mut reader).await? else {
            return Ok(Records::default());
        };
        Ok(Records {
            next: Some(format!("{id}:{}", page.position)),
            consumed: Some(Capacity::of(units(reader.bytes).max(1), 0)),
            may_have_more: Some(!page.caught_up),
            records: reader.records,
        })
    }
}
