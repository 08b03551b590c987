//! Sizes, and the rules for when to flush and what to merge.

use std::rc::Rc;

use super::manifest::Run;
use super::version::Version;

#[derive(Clone, Debug)]
pub struct Config {
    /// For the block cache and the unflushed writes together.
    pub cache_bytes: usize,
    /// The unflushed writes that start a flush. Writers wait at twice this.
    pub flush_bytes: usize,
    /// The same in journal entries, which `open` has to read one by one.
    pub flush_entries: u64,
    pub block_bytes: usize,
    pub segment_bytes: usize,
}

impl Config {
    pub const DEFAULT_CACHE_BYTES: usize = 32 << 20;

    pub fn with_cache(cache_bytes: usize) -> Self {
        Self {
            cache_bytes,
            flush_bytes: (cache_bytes / 8).min(8 << 20),
            flush_entries: 512,
            // Reading a full record takes IndexedDB hardly longer than reading a small one.
            block_bytes: (cache_bytes / 64).min(48 << 10),
            segment_bytes: (cache_bytes / 4).min(1 << 20),
        }
    }

    pub(super) fn block_cache_bytes(&self) -> usize {
        self.cache_bytes - 2 * self.flush_bytes
    }

    /// Below this, garbage and unflushed writes are not worth a transaction.
    fn negligible_bytes(&self) -> usize {
        self.flush_bytes / 64
    }
}

/// How much there must be to do before it is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    /// Anything at all.
    Any,
    /// Enough to slow the next `open`.
    Idle,
    Normal,
    /// So much that writers have to wait.
    Overdue,
}

/// Runs of a size are merged once there are this many. Filters make a further stored run cheap to
/// read, while rewriting it is dear: the browser is slow to give back the space.
const FAN_IN: usize = 6;
const MEMORY_FAN_IN: usize = 4;
const OVERDUE_RUNS: usize = 32;
/// What a merge gets through while a scan passes one tombstone, and while it commits.
const MERGED_BYTES_PER_TOMBSTONE: u64 = 4;
const MERGE_OVERHEAD_BYTES: u64 = 1 << 20;

pub fn is_flush_due(version: &Version, config: &Config, threshold: Threshold) -> bool {
    let (bytes, entries) = match threshold {
        Threshold::Any => return !version.memory.is_empty(),
        Threshold::Idle if is_mostly_garbage(version, config) && !version.memory.is_empty() => {
            return true;
        }
        Threshold::Idle => (config.negligible_bytes(), (config.flush_entries / 16).max(8)),
        Threshold::Normal => (config.flush_bytes, config.flush_entries),
        Threshold::Overdue => (2 * config.flush_bytes, 4 * config.flush_entries),
    };
    version.memory_weight() > bytes || version.unflushed_entries() > entries
}

/// The position of the oldest run to merge with all that are newer.
pub fn stored_merge(runs: &[Rc<Run>], config: &Config, threshold: Threshold) -> Option<usize> {
    let sizes: Vec<u64> = runs.iter().map(|run| run.bytes).collect();
    let garbage: u64 = runs.iter().map(|run| run.garbage).sum();
    match threshold {
        _ if sizes.len() < 2 => None,
        Threshold::Any => Some(0),
        Threshold::Overdue if sizes.len() < OVERDUE_RUNS => None,
        _ if is_wasteful(garbage, runs, config) => Some(0),
        _ => Some(tier_start(&sizes, config.negligible_bytes() as u64))
            .filter(|first| sizes.len() - first >= FAN_IN)
            // Sizes that only ever fall make no tier, and must not pile up either.
            .or((sizes.len() >= OVERDUE_RUNS / 2).then(|| sizes.len() - FAN_IN)),
    }
}

/// The same for runs in memory. Their merges are not sliced, so they are kept small.
pub fn memory_merge(sizes: &[u64], config: &Config) -> Option<usize> {
    let small = config.negligible_bytes() as u64 / 16;
    let mut first = tier_start(sizes, small);
    while sizes[first..].iter().sum::<u64>() > config.flush_bytes as u64 / 4 {
        first += 1;
    }
    let enough = if sizes[first..].iter().sum::<u64>() <= small { 2 } else { MEMORY_FAN_IN };
    (sizes.len() - first >= enough).then_some(first)
}

/// Whether scans have spent as long on deleted entries as a merge would take to drop them.
pub fn are_tombstones_dear(passed: u64, runs: &[Rc<Run>]) -> bool {
    passed * MERGED_BYTES_PER_TOMBSTONE > MERGE_OVERHEAD_BYTES + runs.iter().map(|run| run.bytes).sum::<u64>()
}

/// Whether small commits were made between two versions. Those wait behind a merge's writes, and are
/// too small to get ahead of it.
pub fn is_in_the_way(before: &Version, after: &Version, config: &Config) -> bool {
    before.last_write != after.last_write
        && after.memory_weight().abs_diff(before.memory_weight()) < config.negligible_bytes()
}

pub fn is_mostly_garbage(version: &Version, config: &Config) -> bool {
    is_wasteful(version.garbage(), &version.manifest.runs, config)
}

fn is_wasteful(garbage: u64, runs: &[Rc<Run>], config: &Config) -> bool {
    let stored: u64 = runs.iter().map(|run| run.bytes).sum();
    garbage > (stored / 2).max(config.negligible_bytes() as u64)
}

/// Where the newest runs start of which none is much larger than all those after it. Merging them
/// nearly doubles the run that any entry is in, so an entry is rewritten O(log n) times.
fn tier_start(sizes: &[u64], small: u64) -> usize {
    let mut newer = 0;
    let outweighs = |&size: &u64| {
        let is_larger = newer > 0 && size > small.max(newer + newer / 4);
        newer += size;
        is_larger
    };
    sizes.iter().rposition(outweighs).map_or(0, |at| at + 1)
}
