//! Keeps the first hits in an order.
//!
//! Within a segment every sort value is a number: a keyword is its place among the terms, and a key is
//! its row's. Only the few hits that are best there are spelt out, to be compared with other segments'.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::fields::{Named, ORDERED};
use super::geo::Point;
use super::index::{Collation, Segment, own_field};
use super::query::{Fold, Hit};
use crate::bail;
use crate::kv::Snapshot;
use crate::model::order::sortable_bits;
use crate::model::parse::Input;
use crate::model::search::{FieldKind, SearchSpec};
use crate::model::value::Value;
use crate::model::{Result, limits};

/// Comes last in either direction.
const MISSING: u64 = u64::MAX;

#[derive(Clone, Copy)]
enum By {
    Score,
    Number(usize, Fold, Fallback),
    /// A keyword field, or the rows' keys.
    Term(usize, Fold),
    Distance(usize, Point),
}

/// What a row with no value sorts by.
#[derive(Clone, Copy)]
enum Fallback {
    Nothing,
    Value(f64),
    Field(usize),
}

/// Its last term is always the key.
pub struct Sort(Vec<(By, bool)>);

impl Sort {
    pub fn by_score() -> Self {
        Self(vec![(By::Score, true), (By::Term(own_field::KEY, Fold::Min), false)])
    }

    pub fn parse(spec: &SearchSpec, input: Input<'_>) -> Result<Self> {
        let mut terms = input.one_or_more(|term| Self::term(spec, term.named("a sort term")))?;
        if terms.len() > limits::ORDER_COLUMNS {
            bail!(LimitExceeded, "sort has more than {} terms", limits::ORDER_COLUMNS);
        }
        terms.push(Self::by_score().0[1]);
        Ok(Self(terms))
    }

    fn term(spec: &SearchSpec, input: Input<'_>) -> Result<(By, bool)> {
        let is_short = matches!(input.value(), Value::String(_));
        let options = if is_short { input.absent() } else { input }
            .options(&["field", "order", "mode", "near", "missing"])?;
        let name = if is_short { input } else { options.required("field") };
        let descends = options
            .parse("order", |order| order.choice(&[("asc", false), ("desc", true)]))?
            .unwrap_or(name.str()? == "$score");
        let by = match (name.str()?, options.parse("near", Point::parse)?) {
            ("$score", None) => By::Score,
            ("$key", None) => By::Term(own_field::KEY, Fold::Min),
            (_, Some(origin)) => By::Distance(Named::parse(spec, name, &["geoPoint"])?.id, origin),
            _ => {
                let field = Named::parse(spec, name, ORDERED)?;
                let (modes, is_keyword) = (
                    [("min", Fold::Min), ("max", Fold::Max), ("avg", Fold::Average)],
                    *field.kind == FieldKind::Keyword,
                );
                let mode = options
                    .parse("mode", |mode| mode.choice(&modes[..3 - usize::from(is_keyword)]))?
                    .unwrap_or(modes[usize::from(descends)].1);
                match options.get("missing") {
                    None if is_keyword => By::Term(field.id, mode),
                    None => By::Number(field.id, mode, Fallback::Nothing),
                    Some(missing) if is_keyword => {
                        return Err(missing.refuse(format_args!("is not for a keyword field")));
                    }
                    Some(missing) if matches!(missing.value(), Value::Object(_)) => {
                        let other = Named::parse(spec, missing.field("field")?, &[field.kind.name()])?;
                        By::Number(field.id, mode, Fallback::Field(other.id))
                    }
                    Some(missing) => By::Number(field.id, mode, Fallback::Value(field.number(missing)?)),
                }
            }
        };
        Ok((by, descends))
    }

    /// The same for two sorts only if a token of one is good for the other.
    pub fn shape(&self) -> u64 {
        let code = |&(by, descends): &(By, bool)| match by {
            By::Score => [0, 0, descends.into()],
            By::Number(field, fold, _) | By::Term(field, fold) => {
                [1 + field as u64, fold as u64, descends.into()]
            }
            By::Distance(field, near) => {
                [1 + field as u64, near.lat.to_bits() ^ near.lon.to_bits().rotate_left(31), descends.into()]
            }
        };
        self.0
            .iter()
            .flat_map(code)
            .fold(0, |shape, code| xxhash_rust::xxh64::xxh64(&code.to_le_bytes(), shape))
    }

    fn compare(&self, left: &[SortValue], right: &[SortValue]) -> Ordering {
        let compare = |((left, right), &(by, descends)): ((&SortValue, &SortValue), &(By, bool))| match (
            left, right, by,
        ) {
            (SortValue::Term(left), SortValue::Term(right), By::Term(field, _)) => {
                let order = Collation::of(field).compare(left, right);
                if descends { order.reverse() } else { order }
            }
            _ => left.cmp(right),
        };
        left.iter()
            .zip(right)
            .zip(&self.0)
            .map(compare)
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }
}

/// A rank has its direction in it already.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SortValue {
    Term(Vec<u8>),
    Rank(u64),
}

#[derive(Clone)]
pub struct Ranked {
    pub values: Vec<SortValue>,
    pub score: f32,
    group: Option<SortValue>,
}

impl Ranked {
    pub fn at(key: Vec<u8>, score: f32) -> Self {
        Self { values: vec![SortValue::Term(key)], score, group: None }
    }

    pub fn key(&self) -> &[u8] {
        if let Some(SortValue::Term(key)) = self.values.last() { key } else { &[] }
    }
}

#[inline(always)]
fn rank(value: Option<f64>, descends: bool) -> u64 {
    value.map_or(MISSING, |value| sortable_bits(if descends { 0.0 - value } else { value + 0.0 }))
}

pub struct Collector<'a> {
    pub sort: &'a Sort,
    pub wanted: usize,
    pub after: Option<&'a [SortValue]>,
    /// Only the first hit with each value of this field is kept.
    pub collapse: Option<usize>,
}

impl Collector<'_> {
    async fn ranks<S: Snapshot>(
        segment: &Segment<'_, S>,
        (by, descends): (By, bool),
        hits: &[Hit],
    ) -> Result<Vec<u64>> {
        let hits = hits.iter();
        Ok(match by {
            By::Score => hits.map(|hit| rank(Some(hit.score.into()), descends)).collect(),
            By::Term(own_field::KEY, _) => {
                hits.map(|hit| rank(Some(hit.document.into()), descends)).collect()
            }
            By::Number(field, fold, _) | By::Term(field, fold) => {
                let column = segment.column_by_row(field).await?;
                let (other, value) = match by {
                    By::Number(.., Fallback::Field(other)) => (segment.column_by_row(other).await?, None),
                    By::Number(.., Fallback::Value(value)) => (Default::default(), Some(value)),
                    _ => Default::default(),
                };
                let of = |row| fold.of(column.values(row)).or_else(|| fold.of(other.values(row))).or(value);
                hits.map(|hit| rank(of(hit.document), descends)).collect()
            }
            By::Distance(field, origin) => {
                let column = segment.column_by_row(field).await?;
                hits.map(|hit| {
                    rank(Fold::Min.of(column.points(hit.document).map(|it| origin.meters_to(it))), descends)
                })
                .collect()
            }
        })
    }

    /// A term that the segment lacks lies between two that it has.
    async fn rank_in<S: Snapshot>(
        segment: &Segment<'_, S>,
        (by, descends): (By, bool),
        value: &SortValue,
    ) -> Result<u64> {
        match (value, by) {
            (SortValue::Term(term), By::Term(field, _)) => {
                let (place, found) = segment.seek(field, term).await?;
                Ok(rank(Some(f64::from(place) - found.map_or(0.5, |_| 0.0)), descends))
            }
            (SortValue::Rank(rank), _) => Ok(*rank),
            _ => Ok(MISSING),
        }
    }

    async fn spell<S: Snapshot>(segment: &Segment<'_, S>, by: By, rank: u64) -> Result<SortValue> {
        match by {
            By::Term(field, _) if rank != MISSING => segment
                .term_at(field, crate::model::order::from_sortable_bits(rank).abs() as u32)
                .await
                .map(SortValue::Term),
            _ => Ok(SortValue::Rank(rank)),
        }
    }

    /// Drops the hits that cannot be among the first, judging by the first sort term alone.
    async fn shortlist<S: Snapshot>(
        &self,
        segment: &Segment<'_, S>,
        hits: &[Hit],
        best: &[Ranked],
    ) -> Result<Vec<Hit>> {
        let (term, mut worst) = (self.sort.0[0], MISSING);
        let ranks = Self::ranks(segment, term, hits).await?;
        if let Some(last) = best.get(self.wanted - 1) {
            worst = Self::rank_in(segment, term, &last.values[0]).await?;
        }
        let start = match self.after.and_then(<[_]>::first) {
            Some(value) => Some(Self::rank_in(segment, term, value).await?),
            None => None,
        };
        if self.collapse.is_none() {
            let mut open: Vec<u64> =
                ranks.iter().copied().filter(|&rank| rank <= worst && Some(rank) > start).collect();
            if open.len() > self.wanted {
                worst = *open.select_nth_unstable(self.wanted - 1).1;
            }
        }
        Ok(hits
            .iter()
            .zip(ranks)
            .filter(|&(_, rank)| rank <= worst && Some(rank) >= start)
            .map(|(hit, _)| *hit)
            .collect())
    }

    /// Merges a segment's hits into `best`.
    pub async fn collect<S: Snapshot>(
        &self,
        segment: &Segment<'_, S>,
        hits: &[Hit],
        best: &mut Vec<Ranked>,
    ) -> Result<()> {
        let hits = if self.wanted == 0 || hits.is_empty() {
            return Ok(());
        } else {
            self.shortlist(segment, hits, best).await?
        };
        let (terms, mut columns, mut start) = (&self.sort.0, Vec::new(), Vec::new());
        for (at, &term) in terms.iter().enumerate() {
            columns.push(Self::ranks(segment, term, &hits).await?);
            if let Some(value) = self.after.and_then(|after| after.get(at)) {
                start.push(Self::rank_in(segment, term, value).await?);
            }
        }
        let ranks_of = |at: usize| columns.iter().map(move |column| column[at]);
        let mut order: Vec<usize> =
            (0..hits.len()).filter(|&at| ranks_of(at).gt(start.iter().copied())).collect();
        order.sort_by(|&left, &right| ranks_of(left).cmp(ranks_of(right)));
        let group_by = self.collapse.map(|field| match segment.spec.fields[field].kind {
            FieldKind::Keyword => By::Term(field, Fold::Min),
            _ => By::Number(field, Fold::Min, Fallback::Nothing),
        });
        let mut groups = Vec::new();
        if let Some(by) = group_by {
            groups = Self::ranks(segment, (by, false), &hits).await?;
            let mut seen = HashSet::new();
            order.retain(|&at| seen.len() < self.wanted && seen.insert(groups[at]));
        }
        for at in order.into_iter().take(self.wanted) {
            let mut ranked =
                Ranked { values: Vec::with_capacity(terms.len()), score: hits[at].score, group: None };
            for (term, rank) in terms.iter().zip(ranks_of(at)) {
                ranked.values.push(Self::spell(segment, term.0, rank).await?);
            }
            if let Some(by) = group_by {
                ranked.group = Some(Self::spell(segment, by, groups[at]).await?);
            }
            best.push(ranked);
        }
        best.sort_by(|left, right| self.sort.compare(&left.values, &right.values));
        let mut seen = BTreeSet::new();
        best.retain(|ranked| ranked.group.clone().is_none_or(|group| seen.insert(group)));
        best.truncate(self.wanted);
        Ok(())
    }
}
