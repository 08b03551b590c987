//! Which cells of a stored row a read shows, and what that costs.

use std::ops::Range;

use bytes::Bytes;
use hashbrown::HashSet;

use super::fault::{check, invalid};
use super::filter;
use super::layout::{Layout, check_name, fits_key};
use super::wire::plain_buffer::{Cell, RowWriter};
use super::wire::tables::TimeRange;
use crate::model::command::{ALL_VERSIONS, RowView};
use crate::model::filter::Filter;
use crate::model::key::{KeyColumn, KeyType};
use crate::model::value::Value;
use crate::model::{Result, order};
use crate::table::Row;

const MOST_COLUMNS: usize = 1024;

/// The options that all reads of rows share.
pub struct Asked<'a> {
    pub columns: &'a [String],
    pub time: &'a Option<TimeRange>,
    pub max_versions: Option<i32>,
    pub filter: &'a Option<Bytes>,
    pub names: [&'a Option<String>; 2],
}

pub struct Shape<'a> {
    pub layout: &'a Layout,
    /// `None` is all.
    columns: Option<HashSet<&'a [u8]>>,
    names: [Option<&'a [u8]>; 2],
    /// The offset and the limit, in columns.
    page: (usize, usize),
    times: Range<i64>,
    max_versions: usize,
    /// A row with none of the columns is no row.
    needs_cells: bool,
    pub filter: Option<Filter>,
}

fn times(asked: &Asked<'_>) -> Result<Range<i64>> {
    let range = match *asked.time {
        None if asked.max_versions.is_some() => ALL_VERSIONS,
        Some(TimeRange { start: Some(start), end: Some(end), exactly: None }) => start..end,
        Some(TimeRange { start: None, end: None, exactly: Some(time) }) if asked.max_versions.is_none() => {
            time..time.saturating_add(1)
        }
        None => return Err(invalid("No version condition is specified while querying row.")),
        _ => {
            return Err(invalid(
                "A time range has a start and an end, or else a specific time and no max_versions.",
            ));
        }
    };
    check(range.start >= 0 && !range.is_empty(), "A time range starts at 0 or later, and before its end.")
        .map(|()| range)
}

/// Integers in keys are stored by value, and come back as the smallest type that holds them.
pub fn key_value<'a>(column: &KeyColumn, value: Value<'a>) -> Value<'a> {
    let is_integer = matches!(column.kind, KeyType::Integer | KeyType::AutoIncrement);
    value.as_integer().filter(|_| is_integer).map_or(value, Value::Int64)
}

impl<'a> Shape<'a> {
    /// The newest version of these columns, or with `None` of all.
    pub fn newest(layout: &'a Layout, columns: Option<&'a [String]>) -> Self {
        let columns = columns.map(|names| names.iter().map(String::as_bytes).collect());
        let (names, page) = ([None; 2], (0, usize::MAX));
        Self {
            layout,
            columns,
            names,
            page,
            times: ALL_VERSIONS,
            max_versions: 1,
            needs_cells: false,
            filter: None,
        }
    }

    pub fn parse(layout: &'a Layout, asked: Asked<'a>) -> Result<Self> {
        check(asked.columns.len() <= MOST_COLUMNS, "columns_to_get has at most 1024 columns.")?;
        check(asked.max_versions.is_none_or(|count| count > 0), "The maximum versions must be positive.")?;
        asked.columns.iter().try_for_each(|name| check_name(name.as_bytes(), "column").map(drop))?;
        let mut shape = Self::newest(layout, Some(asked.columns).filter(|names| !names.is_empty()));
        let names_key = layout.key.iter().any(|column| asked.columns.contains(&column.name));
        shape.needs_cells = !names_key
            && (shape.columns.is_some() || asked.time.is_some() || asked.names.iter().any(|it| it.is_some()));
        (shape.times, shape.max_versions) =
            (times(&asked)?, asked.max_versions.map_or(usize::MAX, |count| count as usize));
        shape.names = asked.names.map(|name| name.as_deref().map(str::as_bytes));
        if let Some(index) = &layout.index {
            let covered = index.covered.iter().map(String::as_bytes);
            shape.columns = Some(
                covered
                    .filter(|name| shape.columns.as_ref().is_none_or(|asked| asked.contains(name)))
                    .collect(),
            );
        }
        if let Some(bytes) = asked.filter {
            let is_shown = |name: &[u8]| {
                shape.shows(name) || layout.key.iter().any(|column| column.name.as_bytes() == name)
            };
            match filter::column_page(bytes)? {
                Some(page) => shape.page = page,
                None => shape.filter = Some(filter::parse(bytes, layout, &is_shown)?),
            }
        }
        Ok(shape)
    }

    fn shows(&self, name: &[u8]) -> bool {
        let [from, to] = self.names;
        self.columns.as_ref().is_none_or(|columns| columns.contains(name))
            && from.is_none_or(|from| from <= name)
            && to.is_none_or(|to| name < to)
    }

    pub fn shows_every_row(&self) -> bool {
        self.filter.is_none() && !self.needs_cells && self.layout.index.is_none()
    }

    pub fn view(&self) -> RowView {
        let is_newest = self.layout.index.is_some()
            || self.times == ALL_VERSIONS
                && self.max_versions.min(self.layout.table.settings.max_versions as usize) == 1;
        let own = self.layout.key.iter().map(|column| column.name.clone());
        let select = self
            .columns
            .as_ref()
            .map(|names| names.iter().map(|name| String::from_utf8_lossy(name).into()).chain(own).collect());
        // Any range short of all versions has a wide row's older cells read too.
        RowView {
            select,
            versions: if is_newest {
                ALL_VERSIONS
            } else {
                self.times.start..self.times.end.min(i64::MAX - 1)
            },
        }
    }

    /// Visits the key's cells. Gives `false` for a row of an index that has a value of another type there.
    fn each_key_cell(&self, row: &Row<'_>, visit: &mut dyn FnMut(Cell<'_>) -> Result<()>) -> Result<bool> {
        let mut buffer = Vec::new();
        let mut parts = row.key_parts();
        for column in &self.layout.key {
            let part = match self.layout.index {
                None => parts.next(),
                Some(_) => row.key_parts().find(|part| part.0 == column.name),
            };
            let value = match part {
                Some((_, part)) => Some(order::decode_key_part(part, &mut buffer)),
                None => row
                    .newest(self.layout.table.dictionary.column(column.name.as_bytes()))
                    .map(|value| value.value()),
            };
            match value.map(|value| key_value(column, value)).filter(|value| fits_key(column.kind, *value)) {
                Some(value) => visit(Cell::of(column.name.as_bytes(), value))?,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    pub fn start_row<'o>(&self, row: &Row<'_>, out: &'o mut Vec<u8>) -> Result<RowWriter<'o>> {
        let mut writer = RowWriter::new(out);
        self.each_key_cell(row, &mut |cell| writer.key(cell)).map(|_| writer)
    }

    pub fn has_key(&self, row: &Row<'_>) -> bool {
        self.layout.index.is_none() || self.each_key_cell(row, &mut |_| Ok(())) == Ok(true)
    }

    /// By name, and newest first.
    pub fn cells<'r>(&self, row: &Row<'r>) -> Vec<Cell<'r>> {
        let shown =
            row.versions().filter(|cell| self.times.contains(&cell.version) && self.shows(cell.column.name));
        let mut cells = Vec::with_capacity(8);
        for cell in shown {
            cells
                .push(Cell { version: Some(cell.version), ..Cell::of(cell.column.name, cell.value.value()) });
        }
        cells.sort_by_key(|cell| cell.name);
        let (mut previous, mut place, mut age) = (None, 0usize, 0);
        cells.retain(|cell| {
            (place, age) = if previous.replace(cell.name) == Some(cell.name) {
                (place, age + 1)
            } else {
                (place + 1, 0)
            };
            age < self.max_versions
                && (place - 1).checked_sub(self.page.0).is_some_and(|taken| taken < self.page.1)
        });
        cells
    }

    /// Appends the row unless it is filtered out. Gives whether it did, and the bytes that were read.
    pub fn write(&self, row: &Row<'_>, out: &mut Vec<u8>) -> Result<(bool, u64)> {
        let cells = self.cells(row);
        let mut size: u64 = cells.iter().map(Cell::size).sum();
        let passes = self.filter.as_ref().is_none_or(|filter| row.passes(filter));
        if !passes || cells.is_empty() && self.needs_cells {
            self.each_key_cell(row, &mut |cell| {
                size += cell.size();
                Ok(())
            })?;
            return Ok((false, size));
        }
        let mut writer = RowWriter::new(out);
        self.each_key_cell(row, &mut |cell| writer.key(cell).map(|()| size += cell.size()))?;
        cells.into_iter().try_for_each(|cell| writer.column(cell))?;
        writer.end();
        Ok((true, size))
    }
}
