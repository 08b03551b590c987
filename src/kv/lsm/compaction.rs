//! One flush or merge: claim a run id, write its blocks, publish it.
//!
//! Only the publishing manifest makes a run part of the tree, so a tab may die at any step. What it
//! leaves is under an id that no manifest names, and the next sweep deletes it.

use std::rc::Rc;

use super::builder::RunBuilder;
use super::cache::Use;
use super::manifest::{Claim, Lane, Manifest, Run};
use super::merge::Merge;
use super::version::{MemoryRun, Version};
use super::{Signal, Tree, policy};
use crate::bail;
use crate::kv::{CONTINUE, Direction, KeyRange, STOP};
use crate::model::Result;
use crate::model::runtime::Pacer;

/// A merge that holds up small commits rests this many times as long as its last write took.
const COURTESY: f64 = 8.0;
const LONGEST_REST_MILLIS: f64 = 200.0;
const HEARTBEAT_MILLIS: f64 = 200.0;

/// What goes into a new run.
struct Inputs<'a> {
    memory: &'a [Rc<MemoryRun>],
    stored: &'a [Rc<Run>],
    /// Nothing older remains for a tombstone to hide.
    are_oldest: bool,
}

impl Tree {
    /// Flushes everything in memory, or merges the runs from position `first` on. Gives `false` if
    /// any compaction has begun or ended since `seen`, or if another tab takes over.
    pub(super) async fn compact(&self, lane: Lane, first: usize, seen: Rc<Manifest>) -> Result<bool> {
        let claim_lane = |manifest: &mut Manifest, entry| {
            let is_as_seen = manifest.next_run == seen.next_run && manifest.claims == seen.claims;
            manifest.claims[lane as usize] = Some(Claim { run: manifest.next_run, entry });
            manifest.next_run += 1;
            is_as_seen
        };
        let Some(version) = self.append_manifest(&claim_lane).await? else { return Ok(false) };
        let Some(claim) = version.manifest.claim(lane) else { return Ok(false) };
        self.upkeep.own_claim(lane, claim.run);
        let built = self.build_and_publish(lane, claim, first, &version).await;
        if built != Ok(true) {
            self.cache.forget_run(claim.run);
            self.release(lane, claim).await;
        }
        built
    }

    /// Gives up a claim, so that its blocks get swept. If this fails, the next claim does as much.
    pub(super) async fn release(&self, lane: Lane, claim: Claim) {
        self.append_manifest(&|manifest, _| manifest.claims[lane as usize].take() == Some(claim)).await.ok();
    }

    async fn build_and_publish(
        &self,
        lane: Lane,
        claim: Claim,
        first: usize,
        version: &Version,
    ) -> Result<bool> {
        let runs = &version.manifest.runs;
        let inputs = match lane {
            Lane::Flush => Inputs { memory: &version.memory, stored: &[], are_oldest: runs.is_empty() },
            Lane::Merge => Inputs { memory: &[], stored: &runs[first..], are_oldest: first == 0 },
        };
        let built = self.build(lane, claim, &inputs).await;
        let Ok(Some(run)) = built else {
            // On a full disk this is what makes room for the manifest that releases the claim.
            self.records.delete(0..0, &[Run::keys(claim.run..claim.run + 1)]).await.ok();
            return built.map(|_| false);
        };
        let run = Rc::new(run);
        let publish = |manifest: &mut Manifest, _| {
            if manifest.claims[lane as usize].take() != Some(claim) {
                return false;
            }
            // The other lane may have published meanwhile: a flush adds at the end, and only there.
            let replaced = match lane {
                Lane::Flush => {
                    manifest.flushed = claim.entry;
                    manifest.runs.len()..manifest.runs.len()
                }
                Lane::Merge => first..runs.len(),
            };
            manifest.runs.splice(replaced, (!run.segments.is_empty()).then(|| run.clone()));
            true
        };
        let is_published = self.append_manifest(&publish).await?.is_some();
        if is_published {
            self.upkeep.count(lane, &run);
            self.sweeper.unreclaimed_bytes.update(|bytes| bytes + inputs.sum().0);
        }
        Ok(is_published)
    }

    /// `None` if the claim was lost on the way.
    async fn build(&self, lane: Lane, claim: Claim, inputs: &Inputs<'_>) -> Result<Option<Run>> {
        let (all, pacer) = (KeyRange::all(), Pacer::default());
        let mut merge = Merge::new(inputs.memory, inputs.stored, &all, Direction::Forward);
        let mut builder = RunBuilder::new(claim.run, &self.config, &self.cache);
        let (mut is_done, mut announced_at) = (false, self.runtime.uptime());
        while !is_done {
            // By the clock, because a long stretch of deleted rows makes no output.
            if self.runtime.uptime() - announced_at >= HEARTBEAT_MILLIS {
                announced_at = self.runtime.uptime();
                self.records.announce(Signal::Compacting { run: claim.run });
            }
            pacer.pace(&*self.runtime).await;
            if self.is_closed.get() || self.current().manifest.claim(lane) != Some(claim) {
                return Ok(None);
            }
            if let Err(error) = merge.fill(&self.cache, Use::Compaction).await {
                // A tab that took over the claim may have deleted the inputs.
                self.read_journal().await?;
                return if self.current().manifest.claim(lane) == Some(claim) {
                    Err(error)
                } else {
                    Ok(None)
                };
            }
            let add = |key: &[u8], value: Option<&[u8]>| {
                let is_kept = value.is_some() || !inputs.are_oldest;
                if is_kept && builder.add(key, value) { STOP } else { CONTINUE }
            };
            let Some(flow) = merge.drain(add)? else { continue };
            is_done = flow.is_continue();
            builder.finish_segment();
            let (start, records) = builder.take_records();
            if Run::owner_of(start + records.len() as u64) != claim.run {
                bail!(LimitExceeded, "the database is too large to compact");
            }
            if !records.is_empty() {
                let (before, started) = (self.current(), self.runtime.uptime());
                self.records.write_blocks(start, &records).await?;
                if lane == Lane::Merge && policy::is_in_the_way(&before, &self.current(), &self.config) {
                    self.runtime
                        .sleep((COURTESY * (self.runtime.uptime() - started)).min(LONGEST_REST_MILLIS))
                        .await;
                }
            }
        }
        let run = builder.into_run();
        Ok(Some(Run { garbage: inputs.garbage_left(run.bytes), ..run }))
    }
}

impl Inputs<'_> {
    /// Their bytes, and the garbage that they have made.
    fn sum(&self) -> (u64, u64) {
        let memory = self.memory.iter().map(|run| (run.entries.size() as u64, run.garbage));
        let all = memory.chain(self.stored.iter().map(|run| (run.bytes, run.garbage)));
        all.fold((0, 0), |sum, run| (sum.0 + run.0, sum.1 + run.1))
    }

    /// The garbage that the inputs made in older runs, as opposed to in one another.
    fn garbage_left(&self, output_bytes: u64) -> u64 {
        let (bytes, garbage) = self.sum();
        if self.are_oldest { 0 } else { garbage.saturating_sub(bytes.saturating_sub(output_bytes)) }
    }
}
