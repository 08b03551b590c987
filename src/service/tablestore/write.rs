//! PutRow, UpdateRow, DeleteRow and BatchWriteRow.

use bytes::Bytes;

use super::Call;
use super::fault::{check, describe, invalid};
use super::filter;
use super::layout::{Layout, check_name, kin_of};
use super::read::check_batch;
use super::rows::key_value;
use super::transaction::Session;
use super::wire::plain_buffer::{self, Cell, Content, RowWriter, operation, read_row};
use super::wire::tables::{
    self as wire, BatchOutcomes, BatchWrite, Capacity, Returning, RowOutcome, TableOutcomes, WriteRow,
    WrittenRow,
};
use super::wire::{choice, given};
use crate::kv::Store;
use crate::model::command::{
    Action, Command, Condition, Operation, TransactionStep, Update, VersionedValue, Write, WriteKind,
};
use crate::model::pack::{Packer, Writer};
use crate::model::reply::{Reply, Written};
use crate::model::value::{Owned, Value};
use crate::model::{Code, Result, limits, order};
use crate::table::{is_verdict, units};

const MOST_COLUMNS: usize = 1024;
const BATCH_ROWS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Put,
    Update,
    Delete,
}

/// One row's write, checked.
struct Change {
    operation: Operation,
    /// Encoded.
    partition: Vec<u8>,
    bytes: u64,
    consumed: Capacity,
    returning: Option<Returning>,
}

fn check_cell<'a>(layout: &Layout, cell: &Cell<'a>) -> Result<&'a str> {
    let name = check_name(cell.name, "column")?;
    let refuse = |cause| Err(invalid(cause).in_column(name));
    let defined = layout
        .defined
        .iter()
        .find(|column| column.name == name)
        .map(|column| column.example())
        .transpose()?;
    match (cell.content, cell.version) {
        _ if layout.table.key_position(cell.name).is_some() => {
            refuse("An attribute column may not have the name of a key column.")
        }
        (Content::Value(Value::Double(number)), _) if !number.is_finite() => {
            refuse("NaN and infinity cannot be stored.")
        }
        (Content::Value(value), _) if defined.is_some_and(|defined| kin_of(defined) != kin_of(value)) => {
            refuse("The value is not of the predefined column's type.")
        }
        (_, Some(version)) if !(0..=limits::LATEST_TIME).contains(&version) => {
            refuse("The timestamp is out of range.")
        }
        (_, Some(_)) if !layout.table.indexes.is_empty() => {
            refuse("A table with a secondary index takes no timestamps.")
        }
        _ => Ok(name),
    }
}

/// Puts the values that have no version into `plain`.
fn edits(layout: &Layout, cells: &[Cell<'_>], now: i64, plain: &mut Packer) -> Result<Update> {
    check(cells.len() <= MOST_COLUMNS, "One row's write has at most 1024 columns.")?;
    let mut update = Update { is_strict: true, ..Update::default() };
    for (at, cell) in cells.iter().enumerate() {
        let name = check_cell(layout, cell)?;
        // Of two things done to one column the later wins.
        let is_undone_by = |later: &Cell<'_>| {
            let covers = later.operation == Some(operation::DELETE_ALL) || later.version == cell.version;
            later.name == cell.name
                && covers
                && [cell, later].iter().all(|it| it.operation != Some(operation::INCREMENT))
        };
        match (cell.operation, cell.content, cell.version) {
            (None | Some(operation::DELETE_ONE), ..) if cells[at + 1..].iter().any(is_undone_by) => {}
            // Only a value with a version of its own can follow the removal of its column.
            (None, Content::Value(value), None) if !update.remove.iter().any(|removed| removed == name) => {
                plain.name(name).value(value)
            }
            (None, Content::Value(value), version) => {
                let version = version.unwrap_or(now);
                update.cells.push(VersionedValue { column: name.to_owned(), version, value: value.into() })
            }
            (Some(operation::DELETE_ALL), Content::Nothing, None) => update.remove.push(name.to_owned()),
            (Some(operation::DELETE_ONE), Content::Nothing, Some(version)) => {
                update.remove_versions.push((name.to_owned(), version))
            }
            (Some(operation::INCREMENT), Content::Value(step @ Value::Int64(_)), None) => {
                update.increment.push((name.to_owned(), step.into()))
            }
            _ => {
                return Err(
                    invalid("The operation, the value and the timestamp do not go together.").in_column(name)
                );
            }
        }
    }
    let is_counted =
        |cell: &&Cell<'_>| update.increment.iter().any(|counter| counter.0.as_bytes() == cell.name);
    check(
        cells.iter().filter(is_counted).count() == update.increment.len(),
        "A column that is incremented cannot be changed otherwise too.",
    )?;
    Ok(update)
}

fn condition(layout: &Layout, given: &wire::Condition) -> Result<Option<Box<Condition>>> {
    let exists = choice(given.existence, 0, &[None, Some(true), Some(false)], "row existence expectation")?;
    let filter = given.filter.as_ref().map(|bytes| filter::parse(bytes, layout, &|_| true)).transpose()?;
    let filter = filter.map(|filter| (filter, Value::Absent.into()));
    Ok((exists.is_some() || filter.is_some())
        .then(|| Condition { exists, filter, ..Condition::default() }.into()))
}

impl Change {
    fn new(
        layout: &Layout,
        kind: Kind,
        row: plain_buffer::Row<'_>,
        (expected, returning): (&wire::Condition, &Option<Returning>),
        now: i64,
    ) -> Result<Self> {
        let (key, condition) =
            (layout.key_values(&row.key, kind != Kind::Delete)?, condition(layout, expected)?);
        let is_assigned = key.len() < row.key.len();
        check(
            !is_assigned || condition.is_none(),
            "Condition must be IGNORE when the key has an auto-increment placeholder.",
        )?;
        check(row.is_deleted == (kind == Kind::Delete), "Only the row of a delete has the delete marker.")?;
        check(kind != Kind::Update || !row.columns.is_empty(), "No column specified while updating row.")?;
        check(kind != Kind::Delete || row.columns.is_empty(), "A delete has no columns.")?;
        let (mut packed, mut set) = (Packer::default(), Packer::default());
        packed.open_object();
        key.iter().for_each(|&(name, value)| packed.name(name).value(value));
        let action = if kind == Kind::Delete {
            Action::Delete
        } else if kind == Kind::Put || is_assigned {
            check(
                row.columns.iter().all(|cell| cell.operation.is_none()),
                "A new row's columns can only be put.",
            )?;
            Action::Overwrite(edits(layout, &row.columns, now, &mut packed)?.cells)
        } else {
            set.open_object();
            let update = edits(layout, &row.columns, now, &mut set)?;
            set.close_object();
            Action::Update(Update { set: Some(set.finish()), ..update }.into())
        };
        packed.close_object();
        if let (Some(Returning { kind: Some(2), columns }), action) = (returning, &action) {
            let is_counter = |name: &String| matches!(action, Action::Update(update) if update.increment.iter().any(|it| it.0 == *name));
            check(columns.iter().all(is_counter), "Only columns that are incremented can be returned.")?;
        }
        let [key_bytes, bytes] =
            [&row.key, &row.columns].map(|cells| cells.iter().map(Cell::size).sum::<u64>());
        let reads =
            condition.is_some() || matches!(&action, Action::Update(update) if !update.increment.is_empty());
        Ok(Self {
            operation: Operation { action, row: packed.finish(), condition, version: None },
            partition: order::encoded(key[0].1),
            bytes: key_bytes + bytes,
            consumed: Capacity::of(if reads { units(key_bytes) } else { 0 }, units(key_bytes + bytes)),
            returning: returning.clone().filter(|it| it.kind.is_some_and(|kind| kind != 0)),
        })
    }

    fn returned(&self, layout: &Layout, written: Option<&Written>) -> Result<Option<Bytes>> {
        let Some((returning, written)) = self.returning.as_ref().zip(written) else { return Ok(None) };
        let mut out = Vec::new();
        let mut row = RowWriter::new(&mut out);
        for (column, (name, value)) in layout.key.iter().zip(written.key.fields()) {
            row.key(Cell::of(name, key_value(column, value.value())))?;
        }
        for (name, value) in written.counters.iter().filter(|counter| returning.columns.contains(&counter.0))
        {
            let value = value.value().as_integer().map_or(value.value(), Value::Int64);
            row.column(Cell {
                version: written.left.map(|left| left.0.millis()),
                ..Cell::of(name.as_bytes(), value)
            })?;
        }
        row.end();
        Ok(Some(out.into()))
    }

    fn outcome(&self, layout: &Layout, written: Result<Option<&Written>>) -> RowOutcome {
        match written.and_then(|written| self.returned(layout, written)) {
            Ok(row) => RowOutcome { is_ok: true, error: None, consumed: Some(self.consumed.clone()), row },
            Err(error) => refusal(&error),
        }
    }
}

fn refusal(error: &crate::model::Error) -> RowOutcome {
    let consumed = (error.code() == Code::ConditionFailed).then(|| Capacity::of(1, 1));
    RowOutcome { is_ok: false, error: Some(describe(error)), consumed, row: None }
}

impl<S: Store> Call<'_, S> {
    /// All or nothing. It gives no results unless one of the changes returns something.
    async fn commit(
        &self,
        layout: &Layout,
        changes: &[&Change],
        kind: WriteKind,
        session: Option<&Session<'_>>,
    ) -> Result<Vec<Written>> {
        let operations = changes.iter().map(|change| change.operation.clone()).collect();
        let write = Write { table: layout.table.name.clone(), operations, kind };
        let reply = match session {
            Some(session) => {
                let bytes = changes.iter().map(|change| change.bytes).sum();
                session.check_room(bytes)?;
                self.run(session.command(TransactionStep::Write(write)), &mut ())
                    .await
                    .inspect(|_| session.account_for(bytes))?
            }
            None => {
                let (locks, now) = (&self.service.locks, self.now());
                changes
                    .iter()
                    .try_for_each(|change| locks.check_free(&layout.table, &change.partition, now))?;
                self.run(Command::Write(write), &mut ()).await?
            }
        };
        Ok(if let Reply::Written(written) = reply { written } else { Vec::new() })
    }

    pub(super) async fn write_row(&self, request: WriteRow, kind: Kind) -> Result<WrittenRow> {
        let layout = Layout::of(self.table(&request.table)?);
        let change = Change::new(
            &layout,
            kind,
            read_row(&request.row)?,
            (given(&request.condition, "condition")?, &request.returning),
            self.now(),
        )?;
        let session =
            request.transaction.as_ref().map(|id| self.session(id, Some(&layout.table))).transpose()?;
        let written = self.commit(&layout, &[&change], WriteKind::Single, session.as_ref()).await?;
        Ok(WrittenRow { row: change.returned(&layout, written.first())?, consumed: change.consumed })
    }

    pub(super) async fn write_rows(&self, request: BatchWrite) -> Result<BatchOutcomes> {
        check_batch(request.tables.iter().map(|each| (&each.table, each.rows.len())), BATCH_ROWS)?;
        let mut checked = Vec::new();
        for each in &request.tables {
            let layout = Layout::of(self.table(&each.table)?);
            checked.push((changes_of(&layout, &each.rows, self.now())?, layout));
        }
        let bytes: u64 = checked.iter().flat_map(|it| it.0.iter().flatten()).map(|change| change.bytes).sum();
        check(
            bytes <= limits::BATCH_BYTES as u64,
            "The total data size of BatchWriteRow request exceeds the limit of 4 MB.",
        )?;
        check(
            request.transaction.is_none() || checked.len() == 1,
            "A batch in a transaction is on one table.",
        )?;
        let session =
            request.transaction.as_ref().map(|id| self.session(id, Some(&checked[0].1.table))).transpose()?;
        let mut tables = Vec::new();
        for (changes, layout) in &checked {
            let rows =
                self.write_table(layout, changes, request.is_atomic == Some(true), session.as_ref()).await;
            tables.push(TableOutcomes { table: layout.table.name.clone(), rows });
        }
        Ok(BatchOutcomes { tables })
    }

    /// Most batches have no row that fails, so they are first tried as one write.
    async fn write_table(
        &self,
        layout: &Layout,
        changes: &[Result<Change>],
        is_atomic: bool,
        session: Option<&Session<'_>>,
    ) -> Vec<RowOutcome> {
        let together = async {
            let all: Vec<_> =
                changes.iter().map(|change| change.as_ref().map_err(Clone::clone)).collect::<Result<_>>()?;
            let with_results = all.iter().any(|change| change.returning.is_some());
            let written = self
                .commit(
                    layout,
                    &all,
                    if is_atomic { WriteKind::Batch } else { WriteKind::Bulk { with_results } },
                    session,
                )
                .await?;
            Result::Ok(
                all.iter()
                    .enumerate()
                    .map(|(at, change)| change.outcome(layout, Ok(written.get(at))))
                    .collect(),
            )
        };
        let alone = async |change: &Result<Change>| match change {
            Ok(change) => {
                let written = self.commit(layout, &[change], WriteKind::Single, session).await;
                change.outcome(layout, written.as_ref().map(|it| it.first()).map_err(Clone::clone))
            }
            Err(error) => refusal(error),
        };
        match together.await {
            Ok(outcomes) => outcomes,
            Err(error) if is_atomic || !is_verdict(&error) => vec![refusal(&error); changes.len()],
            Err(_) => futures_util::future::join_all(changes.iter().map(alone)).await,
        }
    }
}

/// Only a key of the wrong shape is one row's own fault.
fn changes_of(layout: &Layout, rows: &[wire::RowChange], now: i64) -> Result<Vec<Result<Change>>> {
    let mut changes = Vec::with_capacity(rows.len());
    for row in rows {
        let kind = choice(row.kind, 1, &[Kind::Put, Kind::Update, Kind::Delete], "type of operation")?;
        match Change::new(
            layout,
            kind,
            read_row(&row.row)?,
            (given(&row.condition, "condition")?, &row.returning),
            now,
        ) {
            Err(error) if error.code() != Code::InvalidKey => return Err(error),
            change => changes.push(change),
        }
    }
    let is_delicate =
        |change: &Change| change.consumed.units.read > Some(0) || !layout.table.indexes.is_empty();
    if changes.iter().flatten().any(is_delicate) {
        let mut seen = hashbrown::HashMap::new();
        for change in changes.iter().flatten() {
            let key = layout
                .key
                .iter()
                .map(|column| change.operation.row.fields().get(column.name.as_bytes()).map(Owned::from));
            let earlier = key
                .map(|part| part.map(|part| part.0))
                .collect::<Option<Vec<_>>>()
                .and_then(|key| seen.insert(key, is_delicate(change)));
            if earlier.is_some_and(|was_delicate| was_delicate || is_delicate(change)) {
                return Err(invalid("Duplicate rows detected in MultiPut."));
            }
        }
    }
    Ok(changes)
}
