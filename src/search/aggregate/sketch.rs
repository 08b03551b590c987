//! Summaries that are exact for small inputs, and stay small for large ones.

use std::collections::BTreeSet;

use hashbrown::HashSet;

use crate::model::order::{from_sortable_bits, sortable_bits};

const KEPT_HASHES: usize = 16_384;
const KEPT_VALUES: usize = 131_072;

/// Keeps the hashes that end in so many zero bits, and asks for one more whenever they are too many.
#[derive(Default)]
pub struct Distinct {
    hashes: HashSet<u64>,
    zeros: u32,
}

impl Distinct {
    /// Gives by how many bytes it grew.
    pub fn add(&mut self, hashes: impl Iterator<Item = u64>) -> usize {
        let before = self.hashes.capacity();
        for hash in hashes {
            if hash.trailing_zeros() >= self.zeros
                && self.hashes.insert(hash)
                && self.hashes.len() > 2 * KEPT_HASHES
            {
                self.zeros += 1;
                self.hashes.retain(|hash| hash.trailing_zeros() >= self.zeros);
            }
        }
        9 * self.hashes.capacity().saturating_sub(before)
    }

    pub fn count(&self) -> u64 {
        (self.hashes.len() as u64) << self.zeros
    }
}

/// A value on each level stands for twice as many as on the one below. A full level passes every other up.
#[derive(Default)]
pub struct Quantiles(Vec<Vec<u64>>);

impl Quantiles {
    /// Gives by how many bytes it grew.
    pub fn add(&mut self, values: impl Iterator<Item = f64>) -> usize {
        let size = |levels: &[Vec<u64>]| levels.iter().map(|level| 8 * level.capacity()).sum::<usize>();
        let (before, mut rising, mut at) = (size(&self.0), values.map(sortable_bits).collect::<Vec<_>>(), 0);
        while !rising.is_empty() {
            self.0.resize(self.0.len().max(at + 1), Vec::new());
            let level = &mut self.0[at];
            level.append(&mut rising);
            if level.len() > KEPT_VALUES {
                level.sort_unstable();
                rising = level.drain(level.len() % 2..).skip(at % 2).step_by(2).collect();
            }
            at += 1;
        }
        size(&self.0) - before
    }

    /// For each percentage: between the two values nearest to it, in proportion.
    pub fn at(&self, percents: &[f64]) -> Vec<Option<f64>> {
        let all: BTreeSet<_> = (0..)
            .zip(&self.0)
            .flat_map(|(level, values)| {
                values.iter().zip(0..).map(move |(&it, at): (_, u32)| (it, level, at))
            })
            .collect();
        let mut total = 0u64;
        let mut count_up = |&(value, level, _): &(u64, u8, u32)| {
            total += 1 << level;
            (total, from_sortable_bits(value))
        };
        let ends: Vec<_> = all.iter().map(&mut count_up).collect();
        let nth = |rank: f64| ends.get(ends.partition_point(|end| end.0 <= rank as u64)).map(|end| end.1);
        let at = |percent: &f64| {
            let rank = percent / 100.0 * (total as f64 - 1.0);
            let (low, high) = (nth(rank.floor())?, nth(rank.ceil())?);
            Some(low + (high - low) * rank.fract())
        };
        percents.iter().map(at).collect()
    }
}
