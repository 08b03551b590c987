//! The ways to group hits. Within a segment a group is a number, its code; across them, its [`Key`].

use std::rc::Rc;

use hashbrown::HashMap;
use jiff::civil::date;

use crate::kv::Snapshot;
use crate::model::Result;
use crate::model::order::{self, from_sortable_bits, sortable_bits};
use crate::model::search::FieldKind;
use crate::model::value::Value;
use crate::search::fields::Named;
use crate::search::geo::Point;
use crate::search::index::{Column, Segment};
use crate::search::query::{Hit, Query, Scope};

pub const DAY_MILLIS: f64 = crate::model::time::DAY_MILLIS as f64;
/// Codes below this are dealt by array, which covers most keywords.
const SMALL_CODES: usize = 1 << 16;

pub enum Grouping<'a> {
    Field(Named<'a>),
    /// From the first of each pair up to but not including the second.
    Ranges(Named<'a>, Vec<(f64, f64)>),
    Rings(Named<'a>, Point, Vec<(f64, f64)>),
    Filters(Vec<Query>),
    /// With what a row that has no value counts as.
    Histogram(Named<'a>, Interval, Option<f64>),
    Grid(Named<'a>, u32),
}

pub struct Interval {
    pub length: Length,
    /// Where one of the buckets starts.
    pub offset: f64,
}

#[derive(Clone, Copy)]
pub enum Length {
    Fixed(f64),
    Months(i32),
}

impl Interval {
    fn start_for(&self, value: f64) -> f64 {
        let local = value - self.offset;
        self.offset
            + match self.length {
                Length::Fixed(length) => (local / length).floor() * length,
                Length::Months(months) => {
                    // The calendar repeats every 400 years, which is how it reaches all that a `Date` does.
                    let (days, epoch) = ((local / DAY_MILLIS).floor(), date(1970, 1, 1));
                    let day = epoch.saturating_add(jiff::SignedDuration::from_hours(
                        24 * days.rem_euclid(146_097.0) as i64,
                    ));
                    let first = date(day.year(), day.month() - (day.month() - 1) % months as i8, 1);
                    (days - day.duration_since(first).as_hours() as f64 / 24.0) * DAY_MILLIS
                }
            }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Code(u64),
    /// Encoded as in a row's key, which sorts as it should.
    Keyword(Vec<u8>),
}

impl Key {
    pub fn size(&self) -> usize {
        if let Self::Keyword(text) = self { text.len() } else { 0 }
    }
}

pub struct Dealer<'a> {
    by: &'a Grouping<'a>,
    column: Rc<Column>,
    /// For each filter, which rows pass it.
    passing: Vec<Vec<bool>>,
}

impl<'a> Grouping<'a> {
    pub fn filters(&self) -> &[Query] {
        if let Self::Filters(filters) = self { filters } else { &[] }
    }

    /// The number of its buckets, if it has the same whatever the hits.
    pub fn fixed_count(&self) -> usize {
        match self {
            Self::Ranges(_, ranges) | Self::Rings(_, _, ranges) => ranges.len(),
            _ => self.filters().len(),
        }
    }

    pub async fn dealer<'d, S: Snapshot>(&'d self, scope: &Scope<'_, S>) -> Result<Dealer<'d>> {
        let mut dealer = Dealer { by: self, column: Rc::default(), passing: Vec::new() };
        if let Self::Field(field)
        | Self::Ranges(field, _)
        | Self::Rings(field, ..)
        | Self::Histogram(field, ..)
        | Self::Grid(field, _) = self
        {
            dealer.column = scope.segment.column_by_row(field.id).await?;
        }
        for filter in self.filters() {
            let (hits, passes) =
                (scope.run(filter).await?, dealer.passing.push_mut(vec![false; scope.documents() as usize]));
            hits.iter().for_each(|hit| passes[hit.document as usize] = true);
        }
        Ok(dealer)
    }

    pub async fn key<S: Snapshot>(&self, segment: &Segment<'_, S>, code: u64) -> Result<Key> {
        match self {
            Self::Field(Named { id, kind: FieldKind::Keyword, .. }) => {
                Ok(Key::Keyword(order::encoded(Value::String(&segment.term_at(*id, code as u32).await?))))
            }
            _ => Ok(Key::Code(code)),
        }
    }
}

pub fn number_of(code: u64) -> f64 {
    from_sortable_bits(code)
}

/// A hit goes into a group once, however many of its values belong there.
#[derive(Default)]
struct Piles {
    by_small_code: Vec<u32>,
    by_code: HashMap<u64, u32>,
    piles: Vec<(u64, Vec<Hit>)>,
}

impl Piles {
    #[inline(always)]
    fn add(&mut self, code: u64, hit: Hit) {
        let slot = match self.by_small_code.get_mut(code.min(SMALL_CODES as u64) as usize) {
            Some(slot) => slot,
            None => self.by_code.entry(code).or_default(),
        };
        if *slot == 0 {
            self.piles.push((code, Vec::new()));
            *slot = self.piles.len() as u32;
        }
        let pile = &mut self.piles[*slot as usize - 1].1;
        if pile.last().is_none_or(|last| last.document != hit.document) {
            pile.push(hit);
        }
    }
}

impl Dealer<'_> {
    pub fn deal(&self, hits: &[Hit]) -> Vec<(u64, Vec<Hit>)> {
        let (column, mut piles) = (
            &*self.column,
            Piles { by_small_code: vec![0; hits.len().min(SMALL_CODES)], ..Piles::default() },
        );
        let mut by_range = |ranges: &[(f64, f64)], value: f64, hit| {
            (0..)
                .zip(ranges)
                .filter(|(_, range)| range.0 <= value && value < range.1)
                .for_each(|(code, _)| piles.add(code, hit))
        };
        match self.by {
            Grouping::Ranges(_, ranges) => hits
                .iter()
                .for_each(|&hit| column.values(hit.document).for_each(|it| by_range(ranges, it, hit))),
            Grouping::Rings(_, origin, ranges) => hits.iter().for_each(|&hit| {
                column.points(hit.document).for_each(|it| by_range(ranges, origin.meters_to(it), hit))
            }),
            Grouping::Field(Named { kind: FieldKind::Keyword, .. }) => {
                for &hit in hits {
                    column
                        .places(hit.document)
                        .for_each(|place| piles.add((column.at(place) as u32).into(), hit));
                }
            }
            Grouping::Field(_) => hits.iter().for_each(|&hit| {
                column.values(hit.document).for_each(|it| piles.add(sortable_bits(it), hit))
            }),
            Grouping::Histogram(_, interval, missing) => hits.iter().for_each(|&hit| {
                column
                    .values(hit.document)
                    .chain(missing.filter(|_| column.places(hit.document).is_empty()))
                    .for_each(|it| piles.add(sortable_bits(interval.start_for(it) + 0.0), hit))
            }),
            Grouping::Grid(_, length) => hits.iter().for_each(|&hit| {
                column.points(hit.document).for_each(|it| piles.add(it.geohash(*length), hit))
            }),
            Grouping::Filters(_) => {
                for (code, passes) in (0..).zip(&self.passing) {
                    hits.iter()
                        .filter(|hit| passes[hit.document as usize])
                        .for_each(|&hit| piles.add(code, hit));
                }
            }
        }
        piles.piles
    }
}
