//! Runs a prepared query on one segment. Every query gives its hits in order of document.

use super::{Bool, Fold, Kind, Query, TermQuery};
use crate::kv::Snapshot;
use crate::model::Result;
use crate::model::runtime::{Task, boxed};
use crate::search::index::Segment;

/// BM25's two constants, as everyone has them.
const SATURATION: f32 = 1.2;
const LENGTH_WEIGHT: f32 = 0.75;

#[derive(Clone, Copy)]
pub struct Hit {
    pub document: u32,
    pub score: f32,
}

/// A segment's rows, or the objects of one of its nested fields.
pub struct Scope<'a, S> {
    pub segment: &'a Segment<'a, S>,
    /// The segment's place among all.
    pub place: usize,
    /// For nested objects, the row that each is in.
    rows: Option<Vec<u32>>,
}

/// Unites lists of hits: in an array of all documents if they are many, or else by sorting.
pub struct Tally {
    few: Vec<Hit>,
    /// For each document: the sum of its scores, the best of them, and their number.
    many: Vec<(f32, f32, u32)>,
    documents: usize,
    expected: usize,
    lists: usize,
}

impl Tally {
    pub fn new(documents: u32, expected: usize) -> Self {
        Self {
            few: Vec::with_capacity(expected.min(documents as usize)),
            many: Vec::new(),
            documents: documents as usize,
            expected,
            lists: 0,
        }
    }

    #[inline(always)]
    pub fn add_list(&mut self, hits: impl Iterator<Item = Hit>) {
        self.lists += 1;
        if self.lists > 1 && self.many.is_empty() && 16 * self.expected.max(self.few.len()) > self.documents {
            self.many = vec![(0.0, f32::MIN, 0); self.documents];
            std::mem::take(&mut self.few).into_iter().for_each(|hit| self.count(hit));
        }
        if self.many.is_empty() { self.few.extend(hits) } else { hits.for_each(|hit| self.count(hit)) }
    }

    #[inline(always)]
    fn count(&mut self, hit: Hit) {
        if let Some((sum, best, lists)) = self.many.get_mut(hit.document as usize) {
            (*sum, *best, *lists) = (*sum + hit.score, best.max(hit.score), *lists + 1);
        }
    }

    /// The documents in at least `least` lists, with their best score and that `share` of their others.
    pub fn finish(mut self, least: usize, share: f32) -> Vec<Hit> {
        if self.lists == 1 && least == 1 {
            return self.few;
        }
        let hit = |document, (sum, best, lists): (f32, f32, u32)| {
            let score = if share == 1.0 { finite(sum) } else { finite(best + share * finite(sum - best)) };
            (lists as usize >= least).then_some(Hit { document, score })
        };
        self.few.sort_by_key(|hit| hit.document);
        let sum_up = |same: &[Hit]| {
            hit(
                same[0].document,
                same.iter()
                    .fold((0.0, f32::MIN, 0), |all, it| (all.0 + it.score, it.score.max(all.1), all.2 + 1)),
            )
        };
        let few = self.few.chunk_by(|left, right| left.document == right.document).filter_map(sum_up);
        few.chain((0..).zip(self.many).filter_map(|(document, sums)| hit(document, sums))).collect()
    }
}

#[inline(always)]
fn finite(score: f32) -> f32 {
    score.clamp(f32::MIN, f32::MAX)
}

/// Keeps those of `hits` for which `keep` says so, given their score in `other` if they are there.
pub fn join(hits: &mut Vec<Hit>, other: &[Hit], mut keep: impl FnMut(&mut Hit, Option<f32>) -> bool) {
    let mut other = other.iter().peekable();
    hits.retain_mut(|hit| {
        while other.next_if(|it| it.document < hit.document).is_some() {}
        let score = other.peek().filter(|it| it.document == hit.document).map(|it| it.score);
        keep(hit, score)
    });
}

impl<'a, S: Snapshot> Scope<'a, S> {
    pub async fn new(segment: &'a Segment<'a, S>, place: usize, nested: Option<usize>) -> Result<Self> {
        let rows = match nested {
            Some(field) => Some(boxed(segment.rows_of(field)).await?),
            None => None,
        };
        Ok(Self { segment, place, rows })
    }

    pub fn documents(&self) -> u32 {
        self.rows.as_ref().map_or(self.segment.summary.rows, |rows| rows.len() as u32)
    }

    #[inline(always)]
    pub fn row_of(&self, document: u32) -> u32 {
        self.rows.as_ref().map_or(document, |rows| rows.get(document as usize).copied().unwrap_or(u32::MAX))
    }

    #[inline(always)]
    pub fn shows(&self, document: u32) -> bool {
        self.segment.shows(self.row_of(document))
    }

    #[inline(always)]
    pub(super) fn all_where(&self, mut passes: impl FnMut(u32) -> bool) -> Vec<Hit> {
        let documents = if self.rows.is_some() { 0..self.documents() } else { self.segment.reach.clone() };
        let mut hits = Vec::with_capacity(documents.len());
        hits.extend(
            documents.filter(|&it| self.shows(it) && passes(it)).map(|document| Hit { document, score: 1.0 }),
        );
        hits
    }

    pub fn run<'q>(&'q self, query: &'q Query) -> Task<'q, Result<Vec<Hit>>> {
        boxed(async move {
            let mut hits = match &query.kind {
                Kind::Terms(terms) => self.terms(terms).await?,
                _ => boxed(self.run_other(query)).await?,
            };
            if query.weight != 1.0 || !matches!(query.kind, Kind::Terms(_)) {
                hits.iter_mut().for_each(|hit| hit.score = finite(finite(hit.score) * query.weight));
            }
            self.rest().await.map(|()| hits)
        })
    }

    /// Between two steps, each of which may visit every document.
    pub async fn rest(&self) -> Result<()> {
        match self.segment.budget {
            Some(budget) => budget.spend().await,
            None => Ok(()),
        }
    }

    async fn run_other(&self, query: &Query) -> Result<Vec<Hit>> {
        Ok(match &query.kind {
            Kind::All => self.all_where(|_| true),
            Kind::Terms(terms) => self.terms(terms).await?,
            Kind::Numbers(field, ranges) => {
                let column = self.segment.column(*field).await?;
                let is_within = |value: f64| match ranges[..] {
                    [(low, high)] => low <= value && value <= high,
                    _ => ranges
                        .get(ranges.partition_point(|range| range.1 < value))
                        .is_some_and(|range| range.0 <= value),
                };
                self.all_where(|document| column.values(document).any(is_within))
            }
            Kind::Exists(field) => {
                let column = self.segment.column(*field).await?;
                self.all_where(|document| !column.places(document).is_empty())
            }
            Kind::Within(field, shape) => {
                let column = self.segment.column(*field).await?;
                self.all_where(|document| column.points(document).any(|point| shape.contains(point)))
            }
            Kind::Bool(all) => self.combine(all).await?,
            Kind::Constant(filter) => {
                self.run(filter).await?.into_iter().map(|hit| Hit { score: 1.0, ..hit }).collect()
            }
            Kind::Best(queries, share) => self.unite(queries, 1, *share).await?,
            Kind::Functions(inner, functions) => self.rescore(self.run(inner).await?, functions).await?,
            Kind::Nested(field, inner, fold) => self.nested(*field, inner, *fold).await?,
            Kind::Nearest(nearest) => nearest.found.borrow().get(self.place).cloned().unwrap_or_default(),
        })
    }

    async fn terms(&self, query: &TermQuery) -> Result<Vec<Hit>> {
        let found = query.found.borrow_mut().get_mut(self.place).and_then(Option::take);
        let mut hits = match found {
            Some(hits) => hits,
            None => self.frequencies(query.field, &query.selector).await?,
        };
        let Some(statistics) = query.statistics.get().filter(|_| !hits.is_empty()) else {
            hits.iter_mut().for_each(|hit| hit.score = 1.0);
            return Ok(hits);
        };
        let (lengths, most) =
            (self.segment.column(query.field).await?, statistics.rarity * (SATURATION + 1.0));
        let (base, slope) =
            (SATURATION * (1.0 - LENGTH_WEIGHT), SATURATION * LENGTH_WEIGHT / statistics.average_length);
        for hit in &mut hits {
            hit.score = most * hit.score
                / (hit.score + base + slope * lengths.first(hit.document).unwrap_or(0.0) as f32);
        }
        Ok(hits)
    }

    async fn unite(&self, queries: &[Query], least: usize, share: f32) -> Result<Vec<Hit>> {
        let mut tally = Tally::new(self.documents(), 0);
        for query in queries {
            tally.add_list(self.run(query).await?.into_iter());
        }
        Ok(tally.finish(least, share))
    }

    async fn combine(&self, Bool { must, should, filter, must_not, least }: &Bool) -> Result<Vec<Hit>> {
        let mut hits = if *least > 0 { Some(self.unite(should, *least, 1.0).await?) } else { None };
        for (query, weight) in must.iter().map(|it| (it, 1.0)).chain(filter.iter().map(|it| (it, 0.0))) {
            match &mut hits {
                Some(hits) if hits.is_empty() => break,
                Some(hits) => join(hits, &self.run(query).await?, |hit, score| {
                    score.map(|it| hit.score += weight * it).is_some()
                }),
                None => {
                    hits = Some(
                        self.run(query)
                            .await?
                            .into_iter()
                            .map(|hit| Hit { score: weight * hit.score, ..hit })
                            .collect(),
                    )
                }
            }
        }
        let mut hits = hits.unwrap_or_else(|| {
            self.all_where(|_| true).into_iter().map(|hit| Hit { score: 0.0, ..hit }).collect()
        });
        if !hits.is_empty() && !must_not.is_empty() {
            join(&mut hits, &self.unite(must_not, 1, 1.0).await?, |_, score| score.is_none());
        }
        if !hits.is_empty() && *least == 0 && !should.is_empty() {
            let add = |hit: &mut Hit, score: Option<f32>| {
                hit.score += score.unwrap_or(0.0);
                true
            };
            join(&mut hits, &self.unite(should, 1, 1.0).await?, add);
        }
        Ok(hits)
    }

    async fn nested(&self, field: usize, inner: &Query, fold: Fold) -> Result<Vec<Hit>> {
        let (objects, parents) =
            (Scope::new(self.segment, self.place, Some(field)).await?, self.segment.column(field).await?);
        let (hits, parent) =
            (objects.run(inner).await?, |hit: &Hit| parents.at(hit.document as usize) as u32);
        let sum_up = |family: &[Hit]| Hit {
            document: parent(&family[0]),
            score: fold.of(family.iter().map(|it| it.score.into())).unwrap_or(0.0) as f32,
        };
        Ok(hits.chunk_by(|left, right| parent(left) == parent(right)).map(sum_up).collect())
    }
}
