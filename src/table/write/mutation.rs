//! What an operation does to the cells of one row. No I/O, and no knowledge of where cells are kept.

use crate::model::command::{Action, Operation, Update, VersionedValue};
use crate::model::parse::check_column_name;
use crate::model::value::{Fields, Owned, Packed, Value};
use crate::model::{Code, Result, limits};
use crate::table::catalog::{Retention, Table};
use crate::table::record::{self, Cell, Column};
use crate::{bail, error};

/// The version of a cell that is to go on top of its column, until that is worked out.
const ON_TOP: i64 = i64::MAX;

/// An operation's writes and removals, checked.
#[derive(Default)]
pub struct Edits<'a> {
    /// Sorted.
    pub writes: Vec<Cell<'a>>,
    /// Sorted.
    pub removed: Vec<Cell<'a>>,
    pub removed_versions: Vec<Cell<'a>>,
    /// Columns that are not written go.
    pub replaces: bool,
    /// So do the earlier versions of those that are.
    pub forgets: bool,
}

impl<'a> Edits<'a> {
    /// `counters` holds the new values of the columns that the operation increments.
    pub fn new(
        table: &Table,
        operation: &'a Operation,
        counters: &'a [(String, Owned)],
        now: i64,
    ) -> Result<Self> {
        let mut edits =
            Self { replaces: matches!(operation.action, Action::Put | Action::Insert), ..Self::default() };
        let version = operation.version.map_or(Ok(ON_TOP), |version| checked_version(table, version, now))?;
        match &operation.action {
            Action::Delete => {}
            Action::Update(update) => edits.add_update(table, update, counters, version, now)?,
            #[cfg(feature = "tablestore")]
            Action::Overwrite(cells) => {
                (edits.replaces, edits.forgets) = (true, true);
                edits.add_columns(table, operation.row.fields(), version)?;
                edits.add_cells(table, cells, now)?
            }
            _ => edits.add_columns(table, operation.row.fields(), version)?,
        }
        Ok(edits)
    }

    fn add_columns(&mut self, table: &Table, columns: Fields<'a>, version: i64) -> Result<()> {
        self.writes.reserve(8);
        let mut likely = 0;
        for (name, value) in
            columns.filter(|(name, value)| !value.is_absent() && table.key_position(name).is_none())
        {
            let column = table.dictionary.column_near(name, likely);
            likely = column.number.wrapping_add(1);
            self.add(Cell { column, version, value })?;
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, cell: Cell<'a>) -> Result<()> {
        check_column_name(cell.column.name, Code::InvalidValue)?;
        cell.value.check_storable().map_err(|error| error.in_column(cell.column.name))?;
        self.writes.push(cell);
        Ok(())
    }

    fn add_cells(&mut self, table: &Table, cells: &'a [VersionedValue], now: i64) -> Result<()> {
        cells.iter().try_for_each(|each| {
            let version =
                checked_version(table, each.version, now).map_err(|error| error.in_column(&each.column))?;
            self.add(cell_of(table, each.column.as_bytes(), version, each.value.packed())?)
        })
    }

    fn add_update(
        &mut self,
        table: &Table,
        update: &'a Update,
        counters: &'a [(String, Owned)],
        version: i64,
        now: i64,
    ) -> Result<()> {
        let cell = |name, version, value| cell_of(table, name, version, value);
        for (name, value) in update.set.iter().flat_map(Owned::fields).filter(|(_, value)| !value.is_absent())
        {
            self.add(cell(name, version, value)?)?;
        }
        for (name, value) in counters {
            self.add(cell(name.as_bytes(), ON_TOP, value.packed())?)?;
        }
        for name in &update.remove {
            self.removed.push(cell(name.as_bytes(), 0, Packed::ABSENT)?);
        }
        record::sort(&mut self.removed);
        self.removed.dedup_by(|left, right| left.column.is(right.column));
        let mut touched = [&self.writes[..], &self.removed].concat();
        record::sort(&mut touched);
        if let Some(pair) = touched.windows(2).find(|pair| pair[0].column.is(pair[1].column)) {
            let complaint =
                error!(InvalidArgument, "an update may set, increment or remove it, but only one of them");
            return Err(complaint.in_column(pair[0].column.name));
        }
        self.add_cells(table, &update.cells, now)?;
        for (name, version) in &update.remove_versions {
            self.removed_versions.push(cell(name.as_bytes(), *version, Packed::ABSENT)?);
        }
        Ok(())
    }

    pub fn only_removes(&self) -> bool {
        self.writes.is_empty() && !(self.removed.is_empty() && self.removed_versions.is_empty())
    }

    /// Turns a row's live, sorted `cells` into its new ones. Leaves in `writes` what was really
    /// written, with its versions, and in `removed` every column that went.
    pub fn apply(&mut self, cells: &mut Vec<Cell<'a>>, table: &Table, now: i64, retention: Retention) {
        // Of two writes to one version the later wins, so it has to sort first.
        if !self.writes.is_sorted_by(|left, right| left.order(right).is_lt()) {
            self.writes.reverse();
            record::sort(&mut self.writes);
        }
        if !cells.is_empty() {
            self.remove_from(cells);
        }
        // With one version kept, an equal one replaces it, and versions need not run ahead of time.
        let (step, present) = (i64::from(table.settings.max_versions > 1), now + table.skew());
        for write in self.writes.iter_mut().filter(|write| write.version == ON_TOP) {
            write.version = newest(cells, write.column).map_or(present, |top| {
                present.max(top.version.saturating_add(step)).min(crate::model::limits::LATEST_TIME)
            });
        }
        let older = std::mem::replace(cells, self.writes.clone());
        cells.extend(older);
        record::sort(cells);
        cells.dedup_by(|older, newer| older.order(newer).is_eq());
        let before_trim = cells.len();
        retention.trim(cells);
        if cells.len() < before_trim {
            self.writes.retain(|write| cells.binary_search_by(|cell| cell.order(write)).is_ok());
        }
        self.writes.dedup_by(|older, newer| older.order(newer).is_eq());
    }

    fn remove_from(&mut self, cells: &mut Vec<Cell<'a>>) {
        if self.replaces {
            self.removed =
                cells.iter().filter(|cell| newest(&self.writes, cell.column).is_none()).copied().collect();
            self.removed.dedup_by(|left, right| left.column.is(right.column));
        }
        if self.forgets {
            self.removed_versions = cells
                .iter()
                .filter(|cell| newest(&self.writes, cell.column).is_some())
                .map(|cell| Cell { value: Packed::ABSENT, ..*cell })
                .collect();
        }
        record::sort(&mut self.removed_versions);
        cells.retain(|cell| {
            newest(&self.removed, cell.column).is_none()
                && self.removed_versions.binary_search_by(|gone| gone.order(cell)).is_err()
        });
    }
}

fn cell_of<'a>(table: &Table, name: &'a [u8], version: i64, value: Packed<'a>) -> Result<Cell<'a>> {
    match table.key_position(name) {
        Some(_) => Err(error!(InvalidKey, "an update cannot change a key column").in_column(name)),
        None => Ok(Cell { column: table.dictionary.column(name), version, value }),
    }
}

/// The first cell of `column` in sorted cells.
pub fn newest<'a, 'c>(cells: &'a [Cell<'c>], column: Column<'_>) -> Option<&'a Cell<'c>> {
    cells
        .get(cells.partition_point(|cell| cell.column.order(column).is_lt()))
        .filter(|cell| cell.column.is(column))
}

fn checked_version(table: &Table, version: i64, now: i64) -> Result<i64> {
    if version < table.current_retention(now).oldest {
        bail!(InvalidValue, "version {version} has already expired under the table's ttlSeconds");
    }
    let now = now + table.skew();
    match table.settings.max_version_offset_seconds {
        Some(offset) if !(now - offset * 1000..now + offset * 1000).contains(&version) => {
            bail!(
                InvalidValue,
                "version {version} is more than {offset} s (maxVersionOffsetSeconds) from now"
            )
        }
        _ => Ok(version),
    }
}

/// The new value of each counter, given the row's live, sorted cells.
pub fn count_up(table: &Table, operation: &Operation, cells: &[Cell<'_>]) -> Result<Vec<(String, Owned)>> {
    let Action::Update(update) = &operation.action else { return Ok(Vec::new()) };
    let add_to = |(name, step): &(String, Owned)| {
        let current = newest(cells, table.dictionary.column(name.as_bytes())).map(|cell| cell.value.value());
        if update.is_strict && matches!(current, Some(Value::Double(_))) {
            return Err(error!(InvalidValue, "cannot increment a double").in_column(name));
        }
        Ok((name.clone(), add(current, step.value()).map_err(|error| error.in_column(name))?.into()))
    };
    update.increment.iter().map(add_to).collect()
}

/// A counter keeps the type that it has: a `number` never turns into a `bigint` by growing.
fn add(current: Option<Value<'_>>, step: Value<'_>) -> Result<Value<'static>> {
    let Some(start) = current.map_or(Some(0), Value::as_integer) else {
        bail!(InvalidValue, "cannot increment a value that is not a whole number");
    };
    match (current.unwrap_or(step), step.as_integer().and_then(|step| start.checked_add(step))) {
        (Value::Int64(_), Some(sum)) => Ok(Value::Int64(sum)),
        (Value::Int64(_), None) => bail!(InvalidValue, "the counter would overflow 64 bits"),
        (_, Some(sum)) if sum.unsigned_abs() <= limits::SAFE_INTEGER as u64 => Ok(Value::integer(sum)),
        _ => bail!(InvalidValue, "the counter would overflow what a number holds exactly; store a bigint"),
    }
}
