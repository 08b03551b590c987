//! What a query has to know of all segments before it runs on any.

use std::cell::Cell;

use futures_util::future::join_all;

use super::{Kind, Query, Scope, Statistics, TermQuery};
use crate::kv::Snapshot;
use crate::model::Result;
use crate::model::runtime::{Task, boxed};
use crate::search::Budget;
use crate::search::index::Segment;

/// The hits that are kept from preparing. More are found again.
const KEPT_HITS: usize = 256 << 10;

/// Their loads from storage then overlap.
const SEGMENTS_AT_ONCE: usize = 6;

struct Preparation<'a, S> {
    segments: &'a [Segment<'a, S>],
    budget: &'a Budget<'a>,
    kept: Cell<usize>,
}

impl Query {
    pub async fn prepare<S: Snapshot>(
        &self,
        segments: &[Segment<'_, S>],
        is_scored: bool,
        budget: &Budget<'_>,
    ) -> Result<()> {
        Preparation { segments, budget, kept: Cell::new(0) }.visit(self, is_scored).await
    }
}

impl<S: Snapshot> Preparation<'_, S> {
    fn visit<'q>(&'q self, query: &'q Query, is_scored: bool) -> Task<'q, Result<()>> {
        boxed(async move {
            // A least score makes scores count even where only matching does.
            let is_scored = is_scored || matches!(&query.kind, Kind::Functions(..));
            let mut children = Vec::new();
            query.each_child(&mut |child, adds_to_score, _| children.push((child, adds_to_score)));
            for (child, adds_to_score) in children {
                self.visit(child, is_scored && adds_to_score).await?;
            }
            match &query.kind {
                Kind::Terms(terms) if is_scored && terms.is_text => self.count(terms).await,
                Kind::Nearest(nearest) => boxed(nearest.find(self.segments, self.budget)).await,
                _ => Ok(()),
            }
        })
    }

    async fn count(&self, query: &TermQuery) -> Result<()> {
        let (mut matching, mut documents, mut length) = (0, 0, 0.0);
        let measure = async |(place, segment): (usize, &Segment<'_, S>)| {
            let scope = Scope::new(segment, place, segment.spec.fields[query.field].scope).await?;
            let (hits, lengths) =
                (scope.frequencies(query.field, &query.selector).await?, segment.column(query.field).await?);
            if segment.shows_all() {
                return Result::Ok((hits, lengths.totals));
            }
            let shown =
                (0..scope.documents()).filter(|&it| scope.shows(it)).filter_map(|it| lengths.first(it));
            Ok((hits, shown.fold((0, 0.0), |(count, sum), length| (count + 1, sum + length))))
        };
        let mut segments = self.segments.iter().enumerate();
        while segments.len() > 0 {
            for measured in join_all(segments.by_ref().take(SEGMENTS_AT_ONCE).map(&measure)).await {
                let (hits, (count, sum)) = measured?;
                (matching, documents, length) = (matching + hits.len(), documents + count, length + sum);
                self.kept.update(|kept| kept + hits.capacity());
                query.found.borrow_mut().push((self.kept.get() <= KEPT_HITS).then_some(hits));
            }
            self.budget.spend().await?;
        }
        let (matching, documents) = (matching as f64, documents as f64);
        let rarity = (1.0 + (documents - matching + 0.5) / (matching + 0.5)).ln() as f32;
        query.statistics.set(Some(Statistics { rarity, average_length: (length / documents) as f32 }));
        Ok(())
    }
}
