//! GetRow, BatchGetRow and GetRange.

use super::Call;
use super::fault::{check, describe, fault, invalid};
use super::rows::{Asked, Shape};
use super::wire::plain_buffer::{Cell, Content, read_row};
use super::wire::tables::{
    BatchGet, BatchOutcomes, Capacity, GetRange, GetRow, GotRange, GotRow, RowOutcome, TableOutcomes,
};
use crate::kv::{KeyRange, Store};
use crate::model::command::{Answer, Command, Query, Read, TransactionStep};
use crate::model::value::Value;
use crate::model::{Result, order};
use crate::service::calls::meter;
use crate::table::{Row, Sink, units};

const BATCH_ROWS: usize = 100;
const PAGE_ROWS: usize = 5000;
const PAGE_BYTES: u64 = 4 << 20;
const ROOM_BYTES: usize = 256 << 10;

/// Takes rows into one buffer, up to the end of a page.
pub struct Page<'a> {
    shape: &'a Shape<'a>,
    limit: usize,
    out: Vec<u8>,
    rows: usize,
    scanned: usize,
    bytes: u64,
    next: Option<Vec<u8>>,
}

impl<'a> Page<'a> {
    fn new(shape: &'a Shape<'a>, limit: usize) -> Self {
        Self { shape, limit, out: Vec::new(), rows: 0, scanned: 0, bytes: 0, next: None }
    }

    fn consumed(&self) -> Capacity {
        Capacity::of(units(self.bytes).max(1), 0)
    }
}

impl Sink for Page<'_> {
    fn row(&mut self, row: Option<&Row<'_>>, _: bool) -> Result<()> {
        let Some(row) = row.filter(|row| self.shape.has_key(row)) else { return Ok(()) };
        if self.next.is_some() {
            // A sink has no other way to end a scan.
            return Err(invalid("The page is full."));
        } else if self.rows == self.limit || self.scanned == PAGE_ROWS || self.bytes >= PAGE_BYTES {
            return self.shape.start_row(row, self.next.insert(Vec::new())).map(|key| key.end());
        }
        let (is_shown, bytes) = self.shape.write(row, &mut self.out)?;
        if self.scanned == 0 {
            // The others are probably alike, and growing by steps would copy them again.
            self.out.reserve((self.limit - 1).saturating_mul(self.out.len() + 16).min(ROOM_BYTES));
        }
        (self.rows, self.scanned, self.bytes) =
            (self.rows + usize::from(is_shown), self.scanned + 1, self.bytes + bytes);
        Ok(())
    }

    fn reset(&mut self) {
        *self = Self::new(self.shape, self.limit);
    }
}

/// From the bound `start`, up to but not including `end`.
fn between(shape: &Shape<'_>, start: &[Cell<'_>], end: &[Cell<'_>], is_backward: bool) -> Result<KeyRange> {
    let ([from, past_from], [to, past_to]) =
        (shape.layout.encode_bound(start)?, shape.layout.encode_bound(end)?);
    let place = |cell: &Cell<'_>| match cell.content {
        Content::Value(value) => (1, order::encoded(value)),
        Content::Lowest => (0, Vec::new()),
        _ => (2, Vec::new()),
    };
    let ordering = start.iter().map(place).cmp(end.iter().map(place));
    match is_backward {
        false if ordering.is_lt() => Ok(KeyRange { start: from, end: to }),
        true if ordering.is_gt() => Ok(KeyRange { start: past_to, end: past_from }),
        false => Err(invalid("Begin key must less than end key in FORWARD.")),
        true => Err(invalid("Begin key must more than end key in BACKWARD.")),
    }
}

fn scan(shape: &Shape<'_>, keys: KeyRange, is_backward: bool, limit: Option<usize>) -> Read {
    let query = Query {
        view: shape.view(),
        reverse: is_backward,
        limit: limit.map(|limit| limit as u64),
        index: shape.layout.index.as_ref().map(|index| index.name.clone()),
        keys: Some([keys.start, keys.end].into()),
        ..Query::default()
    };
    Read::Query { query, answer: Answer::Rows }
}

impl<S: Store> Call<'_, S> {
    /// `partitions` are the first cells of the keys that it names.
    async fn read(
        &self,
        read: Read,
        partitions: &[&Cell<'_>],
        transaction: &Option<String>,
        page: &mut Page<'_>,
    ) -> Result<()> {
        let table = &page.shape.layout.table;
        let session = transaction.as_ref().map(|id| self.session(id, Some(table))).transpose()?;
        let command = match &session {
            Some(session)
                if page.shape.layout.index.is_none() && partitions.iter().all(|cell| session.holds(cell)) =>
            {
                session.command(TransactionStep::Read(read.into(), Value::Absent.into()))
            }
            Some(_) => {
                return Err(fault("OTSDataOutOfRange", "The key is outside the transaction's partition."));
            }
            None => Command::Read { table: table.name.clone(), read },
        };
        let outcome = self.run(command, page).await;
        if page.next.is_some() { Ok(()) } else { outcome.map(drop) }
    }

    async fn read_one(&self, shape: &Shape<'_>, key: &[u8], transaction: &Option<String>) -> Result<GotRow> {
        let (cells, mut page) = (read_row(key)?.key, Page::new(shape, 1));
        let key = shape.layout.key_object(&cells)?;
        let read = match shape.layout.index {
            None => Read::Get { keys: vec![key], view: shape.view(), with_meta: false },
            Some(_) => shape
                .layout
                .encode_bound(&cells)
                .map(|[start, end]| scan(shape, KeyRange { start, end }, false, Some(1)))?,
        };
        self.read(read, &[&cells[0]], transaction, &mut page).await?;
        Ok(GotRow { consumed: page.consumed(), row: page.out.into() })
    }

    pub(super) async fn get_row(&self, request: GetRow) -> Result<GotRow> {
        let GetRow { table, key, columns, time, max_versions, filter, start_column, end_column, transaction } =
            &request;
        let asked =
            Asked { columns, time, max_versions: *max_versions, filter, names: [start_column, end_column] };
        let got = self.read_one(&Shape::parse(&self.layout(table)?, asked)?, key, transaction).await?;
        meter(&self.request.memory)(got.row.len()).map(|()| got)
    }

    pub(super) async fn get_rows(&self, request: BatchGet) -> Result<BatchOutcomes> {
        check_batch(request.tables.iter().map(|each| (&each.table, each.keys.len())), BATCH_ROWS)?;
        let (mut tables, mut charge, mut bytes) = (Vec::new(), meter(&self.request.memory), 0);
        for each in &request.tables {
            let (layout, names) = (self.layout(&each.table)?, [&each.start_column, &each.end_column]);
            let asked = Asked {
                columns: &each.columns,
                time: &each.time,
                max_versions: each.max_versions,
                filter: &each.filter,
                names,
            };
            let (shape, mut rows) = (Shape::parse(&layout, asked)?, Vec::new());
            for key in &each.keys {
                read_row(key)?;
                rows.push(match self.read_one(&shape, key, &None).await {
                    Ok(GotRow { consumed, row }) => {
                        bytes += row.len();
                        RowOutcome { is_ok: true, error: None, consumed: Some(consumed), row: Some(row) }
                    }
                    Err(error) => RowOutcome { error: Some(describe(&error)), ..RowOutcome::default() },
                });
                charge(bytes)?;
            }
            tables.push(TableOutcomes { table: each.table.clone(), rows });
        }
        Ok(BatchOutcomes { tables })
    }

    pub(super) async fn get_range(&self, request: GetRange) -> Result<GotRange> {
        let (layout, GetRange { columns, time, filter, start_column, end_column, .. }) =
            (self.layout(&request.table)?, &request);
        let asked = Asked {
            columns,
            time,
            max_versions: request.max_versions,
            filter,
            names: [start_column, end_column],
        };
        let (shape, start, end) =
            (Shape::parse(&layout, asked)?, read_row(&request.start)?.key, read_row(&request.end)?.key);
        check(request.limit.is_none_or(|limit| limit > 0), "The limit must be greater than 0.")?;
        let is_backward = super::wire::choice(request.direction, 0, &[false, true], "direction")?;
        let (keys, limit) = (
            between(&shape, &start, &end, is_backward)?,
            request.limit.map_or(PAGE_ROWS, |limit| limit as usize),
        );
        let (mut page, scanned) =
            (Page::new(&shape, limit), shape.shows_every_row().then_some(limit.min(PAGE_ROWS) + 1));
        self.read(
            scan(&shape, keys, is_backward, scanned),
            &[&start[0], &end[0]],
            &request.transaction,
            &mut page,
        )
        .await?;
        meter(&self.request.memory)(page.out.len())?;
        Ok(GotRange { consumed: page.consumed(), rows: page.out.into(), next: page.next.map(Into::into) })
    }
}

/// Takes each table's name and its number of rows.
pub fn check_batch<'a>(tables: impl Iterator<Item = (&'a String, usize)>, most: usize) -> Result<()> {
    let (mut names, mut total) = (hashbrown::HashSet::new(), 0);
    for (name, rows) in tables {
        check(names.insert(name) && rows > 0, "A batch names each table once, with at least one row.")?;
        total += rows;
    }
    check((1..=most).contains(&total), &format!("A batch has 1 to {most} rows."))
}
