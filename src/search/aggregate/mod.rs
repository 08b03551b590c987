//! Aggregations. A group-by deals a segment's hits out to its buckets, and each bucket hands its share
//! on to the aggregations within it. So every column is read in runs, whatever the nesting.

mod group;
mod output;
mod parse;
mod sketch;

use std::cell::Cell;
use std::collections::BTreeMap;

use xxhash_rust::xxh64::xxh64;

use self::group::{Grouping, Key};
use self::sketch::{Distinct, Quantiles};
use super::collect::{Collector, Ranked, Sort};
use super::fields::Named;
use super::query::{Hit, Query, Scope};
use crate::bail;
use crate::kv::Snapshot;
use crate::model::Result;
use crate::model::command::RowView;
use crate::model::runtime::{Task, boxed};
use crate::model::search::FieldKind;

/// What a search's aggregations may hold between them.
const MOST_BYTES: usize = 64 << 20;
const BUCKET_BYTES: usize = 96;

#[derive(Default)]
pub struct Aggregations<'a>(Vec<(String, Aggregation<'a>)>);

enum Aggregation<'a> {
    Statistic(Statistic, Named<'a>, Option<f64>),
    Count(Named<'a>),
    Distinct(Named<'a>),
    Percentiles(Named<'a>, Vec<f64>),
    TopRows(Sort, usize, RowView),
    Groups(Groups<'a>),
}

#[derive(Clone, Copy)]
enum Statistic {
    Min,
    Max,
    Sum,
    Average,
}

struct Groups<'a> {
    by: Grouping<'a>,
    within: Aggregations<'a>,
    order: Vec<(Criterion, bool)>,
    size: usize,
    least: u64,
}

#[derive(Clone, Copy)]
enum Criterion {
    Key,
    Count,
    /// One of the aggregations within, by its place.
    Within(usize),
}

/// What one aggregation has found so far.
pub enum Partial {
    Summary(Summary),
    Distinct(Distinct),
    Quantiles(Quantiles),
    Rows(Vec<Ranked>),
    Buckets(BTreeMap<Key, Bucket>),
}

pub struct Summary {
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
}

pub struct Bucket {
    count: u64,
    within: Vec<Partial>,
}

/// Counts the memory and the work that aggregating has taken.
#[derive(Default)]
pub struct Meter {
    bytes: Cell<usize>,
    hits: Cell<usize>,
}

impl Meter {
    /// Rests after every so many hits, however they are shared out.
    async fn work<S: Snapshot>(&self, hits: usize, scope: &Scope<'_, S>) -> Result<()> {
        if self.hits.replace(self.hits.get() + hits + 1) < 1 << 14 {
            return Ok(());
        }
        self.hits.take();
        scope.rest().await
    }

    fn add(&self, bytes: usize) -> Result<()> {
        if self.bytes.replace(self.bytes.get() + bytes) > MOST_BYTES {
            bail!(LimitExceeded, "the aggregations would take more than 64 MiB; there are too many groups");
        }
        Ok(())
    }
}

impl<'a> Aggregations<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those of filter group-bys, which have to be prepared as the search's own is.
    pub fn queries<'q>(&'q self, out: &mut Vec<&'q Query>) {
        for (_, aggregation) in &self.0 {
            if let Aggregation::Groups(groups) = aggregation {
                out.extend(groups.by.filters());
                groups.within.queries(out);
            }
        }
    }

    pub fn start(&self) -> Vec<Partial> {
        let start = |(_, aggregation): &(String, Aggregation<'_>)| match aggregation {
            Aggregation::Distinct(_) => Partial::Distinct(Distinct::default()),
            Aggregation::Percentiles(..) => Partial::Quantiles(Quantiles::default()),
            Aggregation::TopRows(..) => Partial::Rows(Vec::new()),
            Aggregation::Groups(_) => Partial::Buckets(BTreeMap::new()),
            _ => Partial::Summary(Summary { count: 0, sum: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY }),
        };
        self.0.iter().map(start).collect()
    }

    /// Adds each share of a segment's hits to its own partial results. Taking all shares at once lets
    /// each column be looked up once.
    pub fn add<'s, S: Snapshot>(
        &'s self,
        scope: &'s Scope<'_, S>,
        shares: &'s mut [(&mut Vec<Partial>, &[Hit])],
        meter: &'s Meter,
    ) -> Task<'s, Result<()>> {
        boxed(async move {
            for (at, (_, aggregation)) in self.0.iter().enumerate() {
                let shares = shares.iter_mut().map(|(partials, hits)| (&mut partials[at], *hits)).collect();
                aggregation.add(scope, shares, meter).await?;
            }
            Ok(())
        })
    }
}

impl Aggregation<'_> {
    async fn add<S: Snapshot>(
        &self,
        scope: &Scope<'_, S>,
        shares: Vec<(&mut Partial, &[Hit])>,
        meter: &Meter,
    ) -> Result<()> {
        let (field, missing) = match self {
            Self::Groups(groups) => return groups.add(scope, shares, meter).await,
            Self::TopRows(sort, wanted, _) => {
                for (partial, hits) in shares {
                    let Partial::Rows(best) = partial else { continue };
                    meter.work(hits.len(), scope).await?;
                    let before = best.len();
                    Collector { sort, wanted: *wanted, after: None, collapse: None }
                        .collect(scope.segment, hits, best)
                        .await?;
                    meter.add((best.len() - before) * 2 * BUCKET_BYTES)?;
                }
                return Ok(());
            }
            Self::Statistic(_, field, missing) => (field, *missing),
            Self::Count(field) | Self::Distinct(field) | Self::Percentiles(field, _) => (field, None),
        };
        let (column, mut hashes) = (scope.segment.column_by_row(field.id).await?, Vec::new());
        if let (Self::Distinct(_), FieldKind::Keyword) = (self, field.kind) {
            scope.segment.each_term(field.id, &[], &mut |_, term| hashes.push(xxh64(term, 0))).await?;
        }
        for (partial, hits) in shares {
            meter.work(hits.len(), scope).await?;
            let values = hits.iter().flat_map(|hit| column.values(hit.document));
            match (partial, self) {
                (Partial::Summary(summary), Self::Count(_)) => {
                    summary.count +=
                        hits.iter().filter(|it| column.first(it.document).is_some()).count() as u64
                }
                (Partial::Summary(summary), _) => {
                    for hit in hits {
                        let places = column.places(hit.document);
                        missing
                            .filter(|_| places.is_empty())
                            .into_iter()
                            .for_each(|value| summary.add(value));
                        places.for_each(|place| summary.add(column.at(place)));
                    }
                }
                (Partial::Distinct(distinct), _) => {
                    let hash = |value: f64| {
                        hashes.get(value as usize).copied().unwrap_or_else(|| xxh64(&value.to_le_bytes(), 0))
                    };
                    meter.add(distinct.add(values.map(hash)))?
                }
                (Partial::Quantiles(quantiles), _) => meter.add(quantiles.add(values))?,
                _ => {}
            }
        }
        Ok(())
    }
}

impl Summary {
    #[inline(always)]
    fn add(&mut self, value: f64) {
        (self.count, self.sum) = (self.count + 1, self.sum + value);
        self.min = if value < self.min { value } else { self.min };
        self.max = if value > self.max { value } else { self.max };
    }
}

impl Groups<'_> {
    async fn add<S: Snapshot>(
        &self,
        scope: &Scope<'_, S>,
        shares: Vec<(&mut Partial, &[Hit])>,
        meter: &Meter,
    ) -> Result<()> {
        let dealer = self.by.dealer(scope).await?;
        for (partial, hits) in shares {
            let Partial::Buckets(buckets) = partial else { continue };
            meter.work(hits.len(), scope).await?;
            let (mut taken, mut keys) = (Vec::new(), Vec::new());
            for (code, hits) in dealer.deal(hits) {
                let key = self.by.key(scope.segment, code).await?;
                let mut bucket = match buckets.remove(&key) {
                    Some(bucket) => bucket,
                    None => {
                        meter.add(key.size() + BUCKET_BYTES * (1 + self.within.0.len()))?;
                        Bucket { count: 0, within: self.within.start() }
                    }
                };
                bucket.count += hits.len() as u64;
                keys.push(key);
                taken.push((bucket, hits));
            }
            let mut shares: Vec<_> =
                taken.iter_mut().map(|(bucket, hits)| (&mut bucket.within, &hits[..])).collect();
            self.within.add(scope, &mut shares, meter).await?;
            buckets.extend(keys.into_iter().zip(taken.into_iter().map(|(bucket, _)| bucket)));
        }
        Ok(())
    }
}
