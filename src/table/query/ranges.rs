//! Turns a filter into the key ranges of a table or an index that can hold its rows.

use std::collections::BTreeSet;

use crate::kv::{KeyRange, successor};
use crate::model::filter::{Comparison, Filter, Predicate, Test};
use crate::model::order::{self, rank};
use crate::model::value::Value;
use crate::table::index::LONGEST_VALUE;

/// Lists of values on several columns multiply. Past this, the later ones are left to the filter.
const MOST_COMBINATIONS: usize = 4096;

/// A column in the keys of a table or an index.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub column: &'a str,
    /// Not one of the table's key columns, so it may be missing or cut short.
    pub is_cell: bool,
}

#[derive(Default)]
pub struct Narrowed {
    /// In order, and apart from one another.
    pub ranges: Vec<KeyRange>,
    /// How many leading parts are held to single values.
    pub fixed: usize,
    /// The part after those is held to an interval.
    pub is_bounded: bool,
    /// The positions of the conjuncts that every key in the ranges passes, in order.
    pub implied: Vec<usize>,
}

pub fn narrow(prefix: &[u8], parts: &[Part<'_>], conjuncts: &[&Filter]) -> Narrowed {
    let mut direct = narrow_by_tests(prefix, parts, conjuncts);
    direct.implied.sort_unstable();
    direct.implied.dedup();
    if direct.fixed > 0 || direct.is_bounded {
        return direct;
    }
    let union = |(at, conjunct): (usize, &&Filter)| match conjunct {
        Filter::Any(branches) => narrow_by_branches(prefix, parts, branches, at),
        _ => None,
    };
    conjuncts.iter().enumerate().find_map(union).unwrap_or(direct)
}

fn narrow_by_tests(prefix: &[u8], parts: &[Part<'_>], conjuncts: &[&Filter]) -> Narrowed {
    let (mut narrowed, mut prefixes) = (Narrowed::default(), vec![prefix.to_vec()]);
    for part in parts {
        let span = Span::of(*part, conjuncts);
        let Some(points) = &span.points else {
            narrowed.is_bounded = span.is_bounded;
            narrowed.implied.extend(span.implied);
            let within = |prefix: &Vec<u8>| KeyRange {
                start: [prefix, &span.interval.start[..]].concat(),
                end: [prefix, &span.interval.end[..]].concat(),
            };
            narrowed.ranges = prefixes.iter().map(within).filter(|range| !range.is_empty()).collect();
            return narrowed;
        };
        if prefixes.len() > 1
            && points.len() > 1
            && prefixes.len().saturating_mul(points.len()) > MOST_COMBINATIONS
        {
            break;
        }
        let extend =
            |prefix: &Vec<u8>| points.iter().map(|point| [&prefix[..], point].concat()).collect::<Vec<_>>();
        prefixes = prefixes.iter().flat_map(extend).collect();
        narrowed.fixed += 1;
        narrowed.implied.extend(span.implied);
    }
    narrowed.ranges = prefixes.iter().map(|prefix| KeyRange::prefixed(prefix)).collect();
    narrowed
}

/// `None` unless every branch of the `$or` at `position` narrows the keys.
fn narrow_by_branches(
    prefix: &[u8],
    parts: &[Part<'_>],
    branches: &[Filter],
    position: usize,
) -> Option<Narrowed> {
    let (mut union, mut ranges) = (Narrowed { fixed: parts.len(), ..Narrowed::default() }, BTreeSet::new());
    union.implied.push(position);
    for branch in branches {
        let mut conjuncts = Vec::new();
        branch.conjuncts(&mut conjuncts);
        let narrowed = Some(narrow(prefix, parts, &conjuncts)).filter(|it| it.fixed > 0 || it.is_bounded)?;
        if narrowed.implied.len() < conjuncts.len() {
            union.implied.clear();
        }
        union.fixed = union.fixed.min(narrowed.fixed);
        ranges.extend(narrowed.ranges);
    }
    union.is_bounded = union.fixed == 0;
    for range in ranges {
        match union.ranges.last_mut() {
            Some(last) if range.start < last.end => last.end = range.end.max(std::mem::take(&mut last.end)),
            _ => union.ranges.push(range),
        }
    }
    Some(union)
}

/// Whether the filter holds `column` to one value, so that ordering by it changes nothing.
pub fn is_constant(column: &str, conjuncts: &[&Filter]) -> bool {
    let is_single = |predicate: &Predicate| {
        matches!(predicate, Predicate::Compare(Comparison::Eq, _) | Predicate::In(_))
            && predicate.operands().len() == 1
    };
    plain_tests(column, conjuncts).any(|(_, test)| test.predicates.iter().any(is_single))
}

/// The conjuncts that test the value of `column` as an index holds it, with their positions.
pub fn plain_tests<'a>(column: &'a str, conjuncts: &'a [&Filter]) -> impl Iterator<Item = (usize, &'a Test)> {
    conjuncts.iter().enumerate().filter_map(move |(at, conjunct)| match conjunct {
        Filter::Test(test) if test.column == column && test.is_plain() => Some((at, test)),
        _ => None,
    })
}

/// The encoded values that one column may have.
struct Span {
    /// In order.
    points: Option<Vec<Vec<u8>>>,
    interval: KeyRange,
    is_bounded: bool,
    implied: Vec<usize>,
}

impl Span {
    fn of(part: Part<'_>, conjuncts: &[&Filter]) -> Self {
        let mut span =
            Self { points: None, interval: KeyRange::all(), is_bounded: false, implied: Vec::new() };
        for (at, test) in plain_tests(part.column, conjuncts) {
            let exact = test.predicates.iter().filter(|predicate| span.restrict(predicate)).count();
            span.implied.extend((exact == test.predicates.len()).then_some(at));
        }
        if let Some(points) = &mut span.points {
            points.retain(|point| span.interval.contains(point));
        }
        if part.is_cell {
            span.clip();
        }
        span
    }

    /// Gives whether the span now says all that the predicate does.
    fn restrict(&mut self, predicate: &Predicate) -> bool {
        match predicate {
            Predicate::Compare(Comparison::Eq, _) | Predicate::In(_) => {
                let points = predicate.operands().iter().map(|operand| order::encoded(operand.value()));
                let before = self.points.take();
                let is_allowed =
                    |point: &Vec<u8>| before.as_ref().is_none_or(|all| all.binary_search(point).is_ok());
                self.points = Some(points.filter(is_allowed).collect());
            }
            Predicate::Compare(Comparison::Ne, _)
            | Predicate::Matches(_)
            | Predicate::Tagged(_)
            | Predicate::Exists(false) => {
                return false;
            }
            Predicate::Compare(comparison, operand) => self.bound(*comparison, operand.value()),
            Predicate::Prefix(operand) => {
                let mut start = Vec::new();
                order::encode_start(operand.value(), &mut start);
                self.interval.intersect(&KeyRange::prefixed(&start));
                self.is_bounded = true;
            }
            Predicate::Exists(true) => self.interval.raise_start(&[rank::MISSING + 1]),
        }
        true
    }

    fn bound(&mut self, comparison: Comparison, operand: Value<'_>) {
        let encoded = order::encoded(operand);
        self.is_bounded = true;
        self.interval.intersect(&KeyRange::prefixed(&encoded[..1]));
        match comparison {
            Comparison::Gt => self.interval.raise_start(&successor(&encoded)),
            Comparison::Gte => self.interval.raise_start(&encoded),
            Comparison::Lt => self.interval.lower_end(&encoded),
            _ => self.interval.lower_end(&successor(&encoded)),
        }
    }

    /// Widens the span to whatever an index cannot tell from it.
    fn clip(&mut self) {
        let KeyRange { start, end } = &mut self.interval;
        if self.points.iter().flatten().chain([&*start, &*end]).all(|bytes| bytes.len() <= LONGEST_VALUE) {
            return;
        }
        self.implied.clear();
        start.truncate(LONGEST_VALUE);
        if end.len() > LONGEST_VALUE {
            *end = successor(&end[..LONGEST_VALUE]);
        }
        if let Some(points) = &mut self.points {
            points.iter_mut().for_each(|point| point.truncate(LONGEST_VALUE));
            points.dedup();
        }
    }
}
