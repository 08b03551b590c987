//! Evaluates a filter on stored rows, decoding only the values that it tests.

use super::catalog::Table;
use super::record::Column;
use super::row::Row;
use crate::model::codec::compare;
use crate::model::filter::{Filter, TIMESTAMP, Test};
use crate::model::value::{Packed, Value};
use crate::model::{key, order};

/// Where a row keeps a column.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Key(usize),
    Cell(Column<'a>),
}

impl<'a> Source<'a> {
    pub fn of(table: &Table, name: &'a str) -> Self {
        let name = name.as_bytes();
        table.key_position(name).map_or_else(|| Self::Cell(table.dictionary.column(name)), Self::Key)
    }

    /// Appends the order-preserving encoding of the column's value in `row`.
    pub fn encode(self, row: &Row<'_>, out: &mut Vec<u8>) {
        match self {
            Self::Key(position) => {
                out.extend_from_slice(key::parts(row.key).nth(position).unwrap_or_default())
            }
            Self::Cell(column) => {
                order::encode(
                    row.versions_of(column).next().map_or(Value::Absent, |cell| cell.value.value()),
                    out,
                );
            }
        }
    }
}

/// A filter whose columns have been looked up.
pub enum Matcher<'a> {
    All(Vec<Matcher<'a>>),
    Any(Vec<Matcher<'a>>),
    Not(Box<Matcher<'a>>),
    Test(Source<'a>, &'a Test),
    /// A test of equality, with the bytes that a value of the operand's type must have.
    Equals(Column<'a>, &'a Test, &'a [u8]),
    /// A test that a small integer passes if it lies between these two, inclusive.
    Between(Column<'a>, &'a Test, i64, i64),
    Timestamp(&'a Test),
}

impl<'a> Matcher<'a> {
    pub fn new(table: &Table, filter: &'a Filter) -> Self {
        match filter {
            Filter::All(filters) => Self::all(table, &mut filters.iter()),
            Filter::Any(filters) => Self::Any(filters.iter().map(|each| Self::new(table, each)).collect()),
            Filter::Not(filter) => Self::Not(Box::new(Self::new(table, filter))),
            Filter::Test(test) if test.column == TIMESTAMP => Self::Timestamp(test),
            Filter::Test(test) => match (Source::of(table, &test.column), test.sole_encoding()) {
                (Source::Cell(column), Some(encoding)) => Self::Equals(column, test, encoding),
                (Source::Cell(column), _) if let Some((low, high)) = test.integer_range() => {
                    Self::Between(column, test, low, high)
                }
                (source, _) => Self::Test(source, test),
            },
        }
    }

    pub fn all(table: &Table, filters: &mut dyn Iterator<Item = &'a Filter>) -> Self {
        let mut all: Vec<_> = filters.map(|each| Self::new(table, each)).collect();
        if all.len() == 1 { all.swap_remove(0) } else { Self::All(all) }
    }

    /// With no row, every column is missing.
    #[inline(always)]
    pub fn matches(&self, row: Option<&Row<'_>>) -> bool {
        let all = if let Self::All(all) = self { all } else { std::slice::from_ref(self) };
        for each in all {
            if !each.matches_one(row) {
                return false;
            }
        }
        true
    }

    #[inline(always)]
    fn matches_one(&self, row: Option<&Row<'_>>) -> bool {
        match (self, row) {
            (&Self::Between(column, test, low, high), Some(row)) => {
                match row.record.uniform_value(column).and_then(Packed::as_int32) {
                    Some(number) => low <= number && number <= high,
                    None => passes(test, Source::Cell(column), row),
                }
            }
            (&Self::Equals(column, test, encoding), Some(row)) => match row.record.uniform_value(column) {
                Some(value) if value.0.first() == encoding.first() => compare(value.0, encoding).is_eq(),
                _ => passes(test, Source::Cell(column), row),
            },
            _ => self.matches_other(row),
        }
    }

    #[inline(never)]
    fn matches_other(&self, row: Option<&Row<'_>>) -> bool {
        match (self, row) {
            (Self::All(all), _) => all.iter().all(|each| each.matches(row)),
            (Self::Any(any), _) => any.iter().any(|each| each.matches(row)),
            (Self::Not(inner), _) => !inner.matches(row),
            (
                Self::Test(_, test)
                | Self::Equals(_, test, _)
                | Self::Between(_, test, ..)
                | Self::Timestamp(test),
                None,
            ) => test.accepts_missing(),
            (Self::Timestamp(test), Some(row)) => test.accepts(row.revision().time()),
            (&Self::Test(source, test), Some(row)) => passes(test, source, row),
            (&Self::Equals(column, test, _) | &Self::Between(column, test, ..), Some(row)) => {
                passes(test, Source::Cell(column), row)
            }
        }
    }
}

#[inline(never)]
fn passes(test: &Test, source: Source<'_>, row: &Row<'_>) -> bool {
    let column = match source {
        Source::Cell(column) => column,
        Source::Key(position) => {
            let part = key::parts(row.key).nth(position).unwrap_or_default();
            return test.accepts(order::decode_key_part(part, &mut Vec::new()));
        }
    };
    // A row is visible only if its marker is, and here that is every cell's version.
    if let Some(value) = row.record.uniform_value(column) {
        return test.accepts(value.value());
    }
    let mut is_missing = true;
    for cell in row.versions_of(column) {
        let is_accepted = test.accepts(cell.value.value());
        if is_accepted || !test.any_version {
            return is_accepted;
        }
        is_missing = false;
    }
    is_missing && test.accepts_missing()
}
