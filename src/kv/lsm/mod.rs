//! A log-structured merge tree on a store of small records, shared by any number of tabs.
//!
//! IndexedDB charges by the record, so entries are packed: a commit is one entry in the
//! [`journal`], the journal is flushed into sorted runs of compressed [`block`]s, and runs are
//! merged by [`compaction`]. There is no leader. The journal only takes the next number, and that
//! alone orders all tabs. `docs/architecture.md` has the argument, `docs/format.md` the bytes.

mod block;
mod bloom;
mod builder;
mod cache;
mod compaction;
mod cursor;
mod frame;
mod head;
mod journal;
mod lease;
mod lookup;
mod manifest;
mod memory;
mod merge;
mod policy;
mod records;
mod sweeper;
mod turns;
mod upkeep;
mod version;

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

pub use memory::MemoryRecords;
pub use policy::Config;
pub use records::{Records, Signal};

use self::cache::{Cache, Use};
use self::head::Head;
use self::lease::Lease;
use self::merge::Merge;
use self::sweeper::Sweeper;
use self::turns::Turns;
use self::upkeep::Upkeep;
use self::version::Version;
use super::{
    Batch, CONTINUE, Commit, Direction, Finder, Flow, KeyRange, Observed, Observer, Snapshot, Store, Visitor,
};
use crate::error;
use crate::model::reply::{CompactionStats, StorageStats};
use crate::model::runtime::{Pacer, Runtime, boxed};
use crate::model::{Code, Error, Result};

/// The version of everything stored, by this layer and those above it.
pub const FORMAT: u8 = 1;

#[derive(Clone)]
pub struct Lsm(Rc<Tree>);

/// One tab's handle on the tree. Its methods are spread over the modules by topic.
struct Tree {
    records: Rc<dyn Records>,
    runtime: Rc<dyn Runtime>,
    config: Config,
    /// Signs this tab's journal entries.
    tab: u64,
    current: RefCell<Rc<Version>>,
    cache: Cache,
    head: Head,
    lease: Lease,
    turns: Turns,
    upkeep: Upkeep,
    sweeper: Sweeper,
    observer: Observed,
    is_closed: Cell<bool>,
}

impl Lsm {
    /// Reads the journal, and nothing else.
    pub async fn open(records: Rc<dyn Records>, runtime: Rc<dyn Runtime>, config: Config) -> Result<Self> {
        let tree = Rc::new(Tree {
            cache: Cache::new(records.clone(), &config),
            turns: Turns::default(),
            upkeep: Upkeep::default(),
            sweeper: Sweeper::new(runtime.uptime()),
            tab: runtime.random(),
            records,
            runtime,
            config,
            current: RefCell::default(),
            head: Head::default(),
            lease: Lease::default(),
            observer: Observed::default(),
            is_closed: Cell::new(false),
        });
        let listener = Rc::downgrade(&tree);
        tree.records
            .listen(Box::new(move |signal| listener.upgrade().iter().for_each(|tree| tree.hear(signal))));
        tree.read_whole_journal().await.inspect_err(|_| tree.records.close())?;
        tree.runtime.spawn(boxed(tree.clone().tend()));
        Ok(Self(tree))
    }
}

impl Tree {
    fn current(&self) -> Rc<Version> {
        self.current.borrow().clone()
    }

    fn hear(&self, signal: Signal) {
        match signal {
            Signal::Committed { losses } => {
                self.turns.peer_committed(losses);
                self.observer.get().iter().for_each(|observer| observer.peer_committed());
            }
            Signal::Starving { losses, attempt_millis } => {
                self.turns.peer_is_starving(losses, attempt_millis, self.runtime.uptime())
            }
            Signal::Compacting { run } => self.upkeep.saw_progress(run, self.runtime.uptime()),
        }
    }
}

impl Store for Lsm {
    type Snapshot = LsmSnapshot;

    fn last_seen(&self) -> LsmSnapshot {
        LsmSnapshot { tree: self.0.clone(), version: self.0.current() }
    }

    async fn latest(&self) -> Result<LsmSnapshot> {
        if !self.0.is_trusted() {
            boxed(self.0.check_head(true)).await?;
        }
        Ok(self.last_seen())
    }

    fn is_current(&self) -> bool {
        self.0.is_trusted()
    }

    async fn refresh(&self) -> Result<()> {
        self.0.check_head(false).await
    }

    async fn commit(&self, base: &LsmSnapshot, batch: Batch) -> Result<Commit> {
        let (tree, has_writes) = (&self.0, !batch.writes.is_empty());
        let commit = if !has_writes {
            let version = self.latest().await?.version();
            if version == base.version() { Commit::Done { version } } else { Commit::Raced }
        } else {
            tree.make_room().await?;
            let commit = tree.append_writes(base.version(), batch).await;
            tree.after_write(commit.as_ref().err());
            commit?
        };
        if commit != Commit::Raced {
            tree.end_turn(has_writes);
            tree.outwait_revoked_leases().await;
        }
        Ok(commit)
    }

    fn insist(&self, losses: u32, attempt_millis: f64) {
        self.0.insist(losses, attempt_millis);
    }

    fn observe(&self, observer: Weak<dyn Observer>) {
        self.0.observer.set(observer);
    }

    async fn compact(&self) -> Result<()> {
        self.0.compact_fully().await
    }

    fn lend(&self, bytes: usize) {
        let whole = self.0.config.block_cache_bytes();
        self.0.cache.resize(whole.saturating_sub(bytes).max(whole / 4));
    }

    fn stats(&self) -> StorageStats {
        let (tree, version) = (&self.0, self.0.current());
        let runs = &version.manifest.runs;
        StorageStats {
            stored_bytes: runs.iter().map(|run| run.stored_bytes).sum(),
            log_bytes: version.memory.iter().map(|run| run.entries.size() as u64).sum(),
            garbage_bytes: version.garbage(),
            cache: tree.cache.stats(version.memory_weight(), tree.config.cache_bytes),
            compaction: CompactionStats { runs: runs.len(), ..tree.upkeep.stats.borrow().clone() },
        }
    }

    async fn close(&self) {
        self.0.wind_down().await;
        self.0.records.close();
    }
}

#[derive(Clone)]
pub struct LsmSnapshot {
    tree: Rc<Tree>,
    version: Rc<Version>,
}

impl LsmSnapshot {
    /// A block that cannot be read is damage only if its run is still part of the tree.
    async fn explain(&self, error: Error) -> Error {
        if error.code() != Code::Corrupt {
            return error;
        }
        if let Err(error) = self.tree.read_journal().await {
            return error;
        }
        let current = self.tree.current();
        match self.version.manifest.runs.iter().all(|run| current.manifest.run(run.id).is_some()) {
            true => error,
            false => error!(Busy, "another tab compacted the data while this call was reading it"),
        }
    }

    async fn scan_live(
        &self,
        range: &KeyRange,
        direction: Direction,
        visit: &mut Visitor<'_>,
    ) -> Result<Flow> {
        let (version, pacer) = (&self.version, Pacer::default());
        let mut merge = Merge::new(&version.memory, &version.manifest.runs, range, direction);
        let mut tombstones = 0;
        loop {
            merge.fill(&self.tree.cache, Use::Scan).await?;
            let flow = merge.drain(|key, value| match value {
                Some(value) => visit(key, value),
                None => {
                    tombstones += 1;
                    CONTINUE
                }
            })?;
            if let Some(flow) = flow {
                self.tree.after_scan(tombstones);
                return Ok(flow);
            }
            pacer.pace(&*self.tree.runtime).await;
        }
    }
}

impl Snapshot for LsmSnapshot {
    fn version(&self) -> u64 {
        self.version.last_write
    }

    fn get_now(&self, key: &[u8], found: &mut Finder<'_>) -> Result<bool> {
        Ok(lookup::in_memory(&self.version, &self.tree.cache, &[key], found)?.is_empty())
    }

    async fn get_each(&self, keys: &[&[u8]], found: &mut Finder<'_>) -> Result<()> {
        let misses = lookup::in_memory(&self.version, &self.tree.cache, keys, found)?;
        if misses.is_empty() {
            return Ok(());
        }
        boxed(async {
            match lookup::in_storage(&self.version, &self.tree.cache, keys, misses, found).await {
                Err(error) => Err(self.explain(error).await),
                done => done,
            }
        })
        .await
    }

    async fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visitor<'_>) -> Result<Flow> {
        boxed(async {
            match self.scan_live(range, direction, visit).await {
                Err(error) => Err(self.explain(error).await),
                done => done,
            }
        })
        .await
    }
}
