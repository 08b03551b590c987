//! Nearest vectors, exactly: every one that passes the filter is compared.

use std::collections::BTreeSet;

use super::{Hit, Nearest, Scope};
use crate::kv::Snapshot;
use crate::model::search::Metric;
use crate::model::{Result, order};
use crate::search::Budget;
use crate::search::index::{Segment, own_field};

const BYTES_AT_ONCE: usize = 1 << 20;
const LANES: usize = 8;

/// Summed in lanes, which lets the compiler use vector instructions.
fn sum_over(wanted: &[f32], stored: &[u8], term: impl Fn(f32, f32) -> f32) -> f64 {
    let mut sums = [0.0; LANES];
    for (wanted, stored) in wanted.chunks(LANES).zip(stored.as_chunks().0.chunks(LANES)) {
        sums.iter_mut()
            .zip(wanted.iter().zip(stored))
            .for_each(|(sum, (&one, other))| *sum += term(one, f32::from_le_bytes(*other)));
    }
    sums.iter().map(|&sum| f64::from(sum)).sum()
}

impl Nearest {
    /// `lengths` is the product of the two vectors' lengths.
    fn score(&self, stored: &[u8], lengths: f64) -> f32 {
        let dot = || sum_over(&self.vector, stored, |one, other| one * other);
        let score = match self.metric {
            Metric::Euclidean => {
                1.0 / (1.0 + sum_over(&self.vector, stored, |one, other| (one - other).powi(2)))
            }
            Metric::Cosine if lengths == 0.0 => 0.5,
            Metric::Cosine => ((1.0 + dot() / lengths) / 2.0).clamp(0.0, 1.0),
            Metric::DotProduct => (1.0 + dot()) / 2.0,
        };
        if score.is_nan() { f32::MIN } else { (score as f32).clamp(f32::MIN, f32::MAX) }
    }

    /// Best first, and of equals the first.
    async fn best_in<S: Snapshot>(&self, scope: &Scope<'_, S>) -> Result<Vec<Hit>> {
        let (segment, dimensions) = (scope.segment, self.vector.len());
        let candidates = match &self.filter {
            Some(filter) => scope.run(filter).await?,
            None => scope.all_where(|_| true),
        };
        let (lengths, own_length) = (
            segment.column(self.field).await?,
            self.vector.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>().sqrt(),
        );
        let places: Vec<_> = candidates
            .iter()
            .flat_map(|it| lengths.places(it.document).map(|place| (it.document, place)))
            .collect();
        let mut hits: Vec<Hit> = Vec::with_capacity(candidates.len());
        for chunk in places.chunks(BYTES_AT_ONCE / (4 * dimensions)) {
            let vectors = segment
                .vectors(self.field, dimensions, &chunk.iter().map(|it| it.1).collect::<Vec<_>>())
                .await?;
            for (&(document, place), stored) in chunk.iter().zip(vectors.chunks(4 * dimensions)) {
                let score = self.score(stored, own_length * lengths.at(place));
                match hits.last_mut().filter(|last| last.document == document) {
                    Some(last) => last.score = last.score.max(score),
                    None => hits.push(Hit { document, score }),
                }
            }
        }
        hits.retain(|hit| hit.score >= self.least_score);
        hits.sort_by_key(|hit| descending(hit.score));
        hits.truncate(self.count);
        Ok(hits)
    }

    pub(super) async fn find<S: Snapshot>(
        &self,
        segments: &[Segment<'_, S>],
        budget: &Budget<'_>,
    ) -> Result<()> {
        // Ties go by the row's key, so that they do not depend on the segments.
        let mut best = BTreeSet::new();
        for (place, segment) in segments.iter().enumerate() {
            let scope = Scope::new(segment, place, segment.spec.fields[self.field].scope).await?;
            for Hit { document, score } in self.best_in(&scope).await? {
                if best.len() == self.count
                    && best.last().is_some_and(|last: &(u64, _, _, _, _)| last.0 < descending(score))
                {
                    break;
                }
                let key = segment.term_at(own_field::KEY, scope.row_of(document)).await?;
                best.insert((descending(score), key, document, place, score.to_bits()));
                if best.len() > self.count {
                    best.pop_last();
                }
            }
            budget.spend().await?;
        }
        let mut found = vec![Vec::new(); segments.len()];
        best.into_iter().for_each(|(_, _, document, place, score)| {
            found[place].push(Hit { document, score: f32::from_bits(score) })
        });
        found.iter_mut().for_each(|hits| hits.sort_by_key(|hit| hit.document));
        self.found.replace(found);
        Ok(())
    }
}

fn descending(score: f32) -> u64 {
    !order::sortable_bits(score.into())
}
