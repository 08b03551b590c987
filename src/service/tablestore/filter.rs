//! Filters and column conditions. Unlike the native ones, they compare within a type only.

use bytes::Bytes;

use super::fault::{check, invalid};
use super::layout::{Layout, check_name, fits_key, kin_of};
use super::wire::plain_buffer::read_value;
use super::wire::tables::{self as wire, ColumnFilter, CompositeFilter, Extraction, PageFilter};
use super::wire::{choice, decode};
use crate::model::filter::{Capture, Cast, Comparison, Filter, Predicate, Test};
use crate::model::value::{Value, tag};
use crate::model::{Result, limits};

const MOST_NODES: usize = 32;
const PAGINATION: i32 = 3;

fn constant(holds: bool) -> Filter {
    if holds { Filter::All(Vec::new()) } else { Filter::Any(Vec::new()) }
}

/// What a read has in the place of a filter, if it pages through a row's columns.
pub fn column_page(bytes: &Bytes) -> Result<Option<(usize, usize)>> {
    let filter: wire::Filter = decode(bytes)?;
    let Some(page) = (filter.kind == PAGINATION).then(|| decode::<PageFilter>(&filter.body)).transpose()?
    else {
        return Ok(None);
    };
    check(
        page.offset >= 0 && page.limit > 0,
        "ColumnPaginationFilter needs an offset from 0 and a limit from 1.",
    )?;
    Ok(Some((page.offset as usize, page.limit as usize)))
}

/// A column that `is_shown` refuses counts as missing.
pub fn parse(bytes: &Bytes, layout: &Layout, is_shown: &dyn Fn(&[u8]) -> bool) -> Result<Filter> {
    Parser { layout, is_shown, nodes: 0 }.node(&decode(bytes)?)
}

struct Parser<'a> {
    layout: &'a Layout,
    is_shown: &'a dyn Fn(&[u8]) -> bool,
    nodes: usize,
}

impl Parser<'_> {
    fn node(&mut self, filter: &wire::Filter) -> Result<Filter> {
        self.nodes += 1;
        check(self.nodes <= MOST_NODES, "A filter has at most 32 nodes.")?;
        if choice(filter.kind, 1, &[true, false], "kind of filter for here:")? {
            return self.leaf(decode(&filter.body)?);
        }
        let CompositeFilter { combinator, filters } = decode(&filter.body)?;
        let mut children = filters.iter().map(|child| self.node(child)).collect::<Result<Vec<_>>>()?;
        match (combinator, children.len()) {
            (1, 1) => Ok(Filter::Not(children.remove(0).into())),
            (2, 2..) => Ok(Filter::All(children)),
            (3, 2..) => Ok(Filter::Any(children)),
            _ => Err(invalid("NOT takes one filter, and AND and OR two or more.")),
        }
    }

    fn leaf(&self, leaf: ColumnFilter) -> Result<Filter> {
        use Comparison::*;
        let (column, passes_missing) = (check_name(leaf.column.as_bytes(), "column")?, !leaf.drops_missing);
        let test = |predicates| Test {
            column: column.to_owned(),
            predicates,
            pass_if_missing: passes_missing,
            any_version: !leaf.newest_only,
            capture: None,
        };
        let predicate = match leaf.comparator {
            exists @ (7 | 8) if leaf.extraction.is_some() => Predicate::Exists(exists == 7),
            number => Predicate::Compare(
                choice(number, 1, &[Eq, Ne, Gt, Gte, Lt, Lte], "comparator")?,
                read_value(&leaf.value)?.into(),
            ),
        };
        let key = self.layout.table.key.iter().find(|key| key.name == column);
        if key.is_none() && !(self.is_shown)(column.as_bytes()) {
            return Ok(constant(passes_missing && leaf.extraction.is_none()));
        }
        let Predicate::Compare(comparison, operand) = predicate.clone() else {
            return extracted(test(vec![predicate]), &leaf);
        };
        Ok(match (key, operand.value()) {
            _ if leaf.extraction.is_some() => return extracted(test(vec![predicate]), &leaf),
            (Some(key), value) if !fits_key(key.kind, value) => constant(comparison == Ne),
            (None, value @ (Value::Int64(_) | Value::Double(_))) if comparison == Ne => {
                let other =
                    if kin_of(value) == [tag::DOUBLE] { kin_of(Value::Int64(0)) } else { &[tag::DOUBLE] };
                Filter::Any(
                    [predicate, Predicate::Tagged(other)].map(|it| Filter::Test(test(vec![it]))).into(),
                )
            }
            (None, value) if comparison != Ne => {
                Filter::Test(test(vec![Predicate::Tagged(kin_of(value)), predicate]))
            }
            _ => Filter::Test(test(vec![predicate])),
        })
    }
}

/// A row that lacks the column never passes.
fn extracted(test: Test, leaf: &ColumnFilter) -> Result<Filter> {
    let Extraction { regex, cast } = leaf.extraction.clone().unwrap_or_default();
    check(regex.len() <= limits::PATTERN_BYTES, "The regular expression is too long.")?;
    let pattern = regex_lite::RegexBuilder::new(&regex).size_limit(64 << 10).build();
    let cast = match cast {
        Some(0) => Cast::Integer,
        Some(1) => Cast::Number,
        None | Some(3) => Cast::String,
        Some(_) => {
            return Err(invalid("A regular expression's match is cast to an integer, a double or a string."));
        }
    };
    let capture = Some(Capture {
        pattern: pattern.map_err(|cause| invalid(format_args!("Invalid regular expression: {cause}.")))?,
        cast,
    });
    let present = Filter::Test(Test::new(&test.column, Predicate::Exists(true)));
    Ok(Filter::All(vec![present, Filter::Test(Test { capture, pass_if_missing: false, ..test })]))
}
