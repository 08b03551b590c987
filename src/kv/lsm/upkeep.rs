//! Decides when this tab flushes and merges.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::{Mutex, Notify};

use super::Tree;
use super::manifest::{Lane, Manifest, Run};
use super::policy::{self, Threshold};
use crate::error;
use crate::model::reply::CompactionStats;
use crate::model::runtime::{boxed, either};
use crate::model::{Code, Error, Result};

const LANES: [Lane; 2] = [Lane::Flush, Lane::Merge];
const IDLE_MILLIS: f64 = 500.0;
/// A claim with no sign of life for this long is taken over.
const PATIENCE_MILLIS: f64 = 1000.0;
const POLL_MILLIS: f64 = 20.0;
const RETRY_MILLIS: f64 = 5000.0;

#[derive(Default)]
pub struct Upkeep {
    lanes: [LaneState; 2],
    /// Merges leave out this run and all before it, because one of them is damaged.
    unmergeable: Cell<Option<u64>>,
    /// By scans, since the last merge of all runs.
    tombstones_passed: Cell<u64>,
    stirred: Notify,
    closing: Notify,
    pub stats: RefCell<CompactionStats>,
}

#[derive(Default)]
struct LaneState {
    turn: Mutex<()>,
    is_spawned: Cell<bool>,
    /// The run that another tab is building, and when that last showed.
    foreign: Cell<Option<(u64, f64)>>,
    retry_at: Cell<f64>,
}

impl Upkeep {
    /// There may be something to do at the next pause.
    pub fn stir(&self) {
        self.stirred.notify_one();
    }

    pub fn note_claims(&self, before: &Manifest, after: &Manifest, now: f64) {
        for lane in LANES.into_iter().filter(|&lane| before.claim(lane) != after.claim(lane)) {
            self.lanes[lane as usize].foreign.set(after.claim(lane).map(|claim| (claim.run, now)));
        }
    }

    pub fn saw_progress(&self, run: u64, now: f64) {
        for lane in self.lanes.iter().filter(|lane| lane.foreign.get().is_some_and(|claim| claim.0 == run)) {
            lane.foreign.set(Some((run, now)));
        }
    }

    pub fn own_claim(&self, lane: Lane, run: u64) {
        self.lanes[lane as usize].foreign.update(|foreign| foreign.filter(|claim| claim.0 != run));
    }

    pub fn count(&self, lane: Lane, run: &Run) {
        let mut stats = self.stats.borrow_mut();
        *(if lane == Lane::Flush { &mut stats.flushes } else { &mut stats.merges }) += 1;
        stats.written_bytes += run.stored_bytes;
    }
}

impl Tree {
    /// If `lane` has work, the position of the first stored run that goes into it.
    fn due(&self, lane: Lane, threshold: Threshold) -> Option<usize> {
        let version = self.current();
        let runs = &version.manifest.runs;
        match lane {
            _ if self.is_closed.get() => None,
            Lane::Flush => policy::is_flush_due(&version, &self.config, threshold).then_some(runs.len()),
            Lane::Merge => {
                let damaged = runs.iter().position(|run| Some(run.id) == self.upkeep.unmergeable.get());
                let sound = damaged.map_or(0, |at| at + 1);
                let is_in_the_way =
                    policy::are_tombstones_dear(self.upkeep.tombstones_passed.get(), &runs[sound..]);
                let threshold =
                    if is_in_the_way && threshold != Threshold::Overdue { Threshold::Any } else { threshold };
                policy::stored_merge(&runs[sound..], &self.config, threshold).map(|first| sound + first)
            }
        }
    }

    fn is_taken(&self, lane: Lane) -> bool {
        let foreign = self.upkeep.lanes[lane as usize].foreign.get();
        foreign.is_some_and(|(_, seen_at)| self.runtime.uptime() - seen_at < PATIENCE_MILLIS)
    }

    /// Compacts in `lane` until it is below `threshold`, or waits while another tab does.
    async fn work_off(self: &Rc<Self>, lane: Lane, threshold: Threshold) -> Result<()> {
        while self.due(lane, threshold).is_some() {
            let _turn = self.upkeep.lanes[lane as usize].turn.lock().await;
            let Some(first) = self.due(lane, threshold) else { break };
            if self.is_taken(lane) {
                self.runtime.sleep(POLL_MILLIS).await;
                self.read_journal().await?;
                continue;
            }
            if lane == Lane::Merge && self.due(lane, Threshold::Any) == Some(first) {
                self.upkeep.tombstones_passed.set(0);
            }
            let seen = self.current().manifest.clone();
            let oldest_input = seen.runs.get(first).map(|run| run.id);
            let outcome = boxed(self.compact(lane, first, seen)).await;
            self.sweep_in_background(outcome.as_ref().err());
            match outcome {
                // Other tabs may go on writing for ever, so "anything at all" means once.
                Ok(is_published) if is_published && threshold == Threshold::Any => break,
                Ok(_) => {}
                Err(error) => {
                    self.upkeep.stats.borrow_mut().last_error = Some(error.to_string());
                    if error.code() != Code::Corrupt || oldest_input.is_none() || threshold == Threshold::Any
                    {
                        return Err(not_in_doubt(error));
                    }
                    self.upkeep.unmergeable.set(oldest_input);
                }
            }
        }
        Ok(())
    }

    /// Holds a writer that has got too far ahead of compaction.
    pub(super) async fn make_room(self: &Rc<Self>) -> Result<()> {
        for lane in LANES {
            if self.due(lane, Threshold::Overdue).is_some() {
                boxed(self.work_off(lane, Threshold::Overdue)).await?;
            }
        }
        Ok(())
    }

    pub(super) fn after_write(self: &Rc<Self>, failure: Option<&Error>) {
        self.upkeep.stir();
        if failure.is_some_and(|error| error.code() == Code::QuotaExceeded) {
            self.sweep_in_background(failure);
        }
        self.start_due_work(Threshold::Normal);
    }

    pub(super) fn after_scan(self: &Rc<Self>, tombstones: u64) {
        let passed = &self.upkeep.tombstones_passed;
        passed.update(|count| count + tombstones);
        if tombstones > 0 && policy::are_tombstones_dear(passed.get(), &self.current().manifest.runs) {
            self.start_due_work(Threshold::Normal);
        }
    }

    fn start_due_work(self: &Rc<Self>, threshold: Threshold) {
        for lane in LANES {
            let state = &self.upkeep.lanes[lane as usize];
            let is_due = !state.is_spawned.get() && self.due(lane, threshold).is_some();
            if is_due && !self.is_taken(lane) && self.runtime.uptime() >= state.retry_at.get() {
                state.is_spawned.set(true);
                self.runtime.spawn(boxed(self.clone().work_in_background(lane, threshold)));
            }
        }
    }

    async fn work_in_background(self: Rc<Self>, lane: Lane, threshold: Threshold) {
        let state = &self.upkeep.lanes[lane as usize];
        if self.work_off(lane, threshold).await.is_err() {
            state.retry_at.set(self.runtime.uptime() + RETRY_MILLIS);
        }
        state.is_spawned.set(false);
        self.start_due_work(Threshold::Normal);
    }

    /// Ticks for as long as anything is left to tidy, and then sleeps until it is stirred.
    pub(super) async fn tend(self: Rc<Self>) {
        let activity = || (self.current().last_write, self.cache.uses());
        loop {
            let before = activity();
            either(self.upkeep.closing.notified(), self.runtime.doze(IDLE_MILLIS)).await;
            if self.is_closed.get() {
                return;
            }
            // Other merges cost a tab that is busy reading more than they save it, and wait for a pause.
            if policy::is_mostly_garbage(&self.current(), &self.config) {
                self.start_due_work(Threshold::Normal);
            }
            let is_swept = self.sweep_expired().await;
            if activity() == before && boxed(self.use_pause()).await && is_swept {
                self.reclaim().await;
                self.upkeep.stirred.notified().await;
            }
        }
    }

    /// Shortens the journal for the next `open`, and drops the claims of dead tabs, which keep their
    /// blocks from being swept. Gives whether both lanes are at rest.
    async fn use_pause(self: &Rc<Self>) -> bool {
        self.start_due_work(Threshold::Idle);
        let mut is_at_rest = true;
        for lane in LANES {
            let state = &self.upkeep.lanes[lane as usize];
            let turn = state.turn.try_lock().ok().filter(|_| !state.is_spawned.get() && !self.is_taken(lane));
            is_at_rest &= turn.is_some();
            let claim = self.current().manifest.claim(lane);
            if let (Some(_), Some(claim)) = (&turn, claim) {
                self.release(lane, claim).await;
                self.sweep_in_background(None);
            }
        }
        is_at_rest
    }

    pub(super) async fn compact_fully(self: &Rc<Self>) -> Result<()> {
        self.read_journal().await?;
        for lane in LANES {
            self.work_off(lane, Threshold::Any).await?;
        }
        self.sweep_without_grace().await?;
        self.reclaim().await;
        Ok(())
    }

    /// Leaves things tidy for the next `open`. None of it is needed for safety, so errors pass.
    pub(super) async fn wind_down(self: &Rc<Self>) {
        if self.records.is_shared() {
            if !self.is_taken(Lane::Flush) {
                self.work_off(Lane::Flush, Threshold::Idle).await.ok();
            }
            self.record_lease(false).await;
        }
        self.is_closed.set(true);
        self.upkeep.closing.notify_one();
        self.upkeep.stir();
        for lane in &self.upkeep.lanes {
            drop(lane.turn.lock().await);
        }
        if self.sweeper.has_work() {
            self.sweep_without_grace().await.ok();
        }
        self.reclaim().await;
    }
}

/// A manifest in doubt leaves no doubt about the caller's own writes: they have not been tried.
fn not_in_doubt(error: Error) -> Error {
    match error.code() {
        Code::OutcomeUnknown => error!(StorageUnavailable, "storage failed during compaction"),
        _ => error,
    }
}
