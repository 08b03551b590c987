//! The engine's store, on fjall.
//!
//! A commit is written and synced on another thread, so that reads go on meanwhile. They are given
//! the new state only once that is done, and so never see what a crash could take back.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fjall::config::{BlockSizePolicy, CompressionPolicy};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode, Readable};

use crate::kv::{
    Batch, CONTINUE, Commit, Direction, Entries, Finder, Flow, KeyRange, Observer, STOP, Snapshot, Store,
    Visitor,
};
use crate::model::reply::{CacheStats, CompactionStats, StorageStats};
use crate::model::{Error, Result};
use crate::table::archive::{malformed, pairs};
use crate::{bail, error};

/// Fjall takes no longer key. None that is stored comes near, but one that is looked for may.
const LONGEST_KEY: usize = 60_000;
/// A read lets others have a turn after this much.
const SLICE_BYTES: usize = 256 << 10;
/// Fjall's first worker only flushes, and spins for as long as no other is free to take a compaction.
const WORKERS: usize = 4;
/// A range of rows costs a read of the disk for each block.
const BLOCK_BYTES: u32 = 16 << 10;
const ENTRY_BYTES: usize = 128;

pub struct FjallStore {
    database: Database,
    current: RefCell<FjallSnapshot>,
    observer: RefCell<Option<Weak<dyn Observer>>>,
    /// Cleared by a failed write, after which the journal's end is in doubt until the next start.
    is_healthy: Arc<AtomicBool>,
}

#[derive(Clone)]
pub struct FjallSnapshot(Rc<Pinned>);

struct Pinned {
    state: fjall::Snapshot,
    keyspace: Keyspace,
    version: u64,
    /// Since a read last yielded.
    work: Cell<usize>,
}

fn read_error(cause: fjall::Error) -> Error {
    tracing::error!(%cause, "a read failed");
    match cause {
        fjall::Error::Io(_) | fjall::Error::Storage(fjall::LsmError::Io(_)) => {
            error!(StorageUnavailable, "the server cannot read its disk")
        }
        _ => Error::corrupt("a block on the server's disk fails its check"),
    }
}

impl FjallStore {
    pub fn open(path: &Path, cache_bytes: u64, is_healthy: Arc<AtomicBool>) -> fjall::Result<Self> {
        let database = Database::builder(path).cache_size(cache_bytes).worker_threads(WORKERS).open()?;
        let options = || {
            KeyspaceCreateOptions::default()
                .data_block_size_policy(BlockSizePolicy::all(BLOCK_BYTES))
                .data_block_compression_policy(CompressionPolicy::all(CompressionType::Lz4))
        };
        let keyspace = database.keyspace("tables", options)?;
        let first = Pinned { state: database.snapshot(), keyspace, version: 0, work: Cell::new(0) };
        Ok(Self {
            database,
            current: RefCell::new(FjallSnapshot(Rc::new(first))),
            observer: RefCell::default(),
            is_healthy,
        })
    }

    /// Runs what may block on a thread that is there for that.
    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database, &Keyspace) -> fjall::Result<T> + Send + 'static,
    ) -> Result<T> {
        if !self.is_healthy.load(Relaxed) {
            bail!(
                StorageUnavailable,
                "a write to the server's disk has failed, and it takes no more until it is restarted"
            );
        }
        let (database, keyspace) = (self.database.clone(), self.last_seen().0.keyspace.clone());
        let outcome = tokio::task::spawn_blocking(move || work(&database, &keyspace)).await;
        outcome.unwrap_or_else(|cause| Err(std::io::Error::other(cause).into())).map_err(|cause| {
            tracing::error!(%cause, "a write failed");
            self.is_healthy.store(false, Relaxed);
            error!(OutcomeUnknown, "the server could not write to its disk, which may be full")
        })
    }
}

fn write(database: &Database, keyspace: &Keyspace, writes: &mut Entries) -> fjall::Result<()> {
    // Fjall gives all of a batch one sequence number, so each key may be in it only once.
    writes.sort();
    let mut batch = fjall::OwnedWriteBatch::with_capacity(database.clone(), writes.len())
        .durability(Some(PersistMode::SyncData));
    for (key, value) in writes.iter() {
        match value {
            Some(value) => batch.insert(keyspace, key, value),
            None => batch.remove(keyspace, key),
        }
    }
    batch.commit()
}

/// A new store that is being filled from a backup.
pub struct Restoration(FjallStore);

impl Restoration {
    pub fn begin(path: &Path) -> fjall::Result<Self> {
        FjallStore::open(path, 16 << 20, Arc::default()).map(Self)
    }

    pub fn add(&self, entries: &[u8]) -> anyhow::Result<()> {
        let (mut batch, snapshot) = (self.0.database.batch(), self.0.last_seen());
        for entry in pairs(entries) {
            match entry? {
                (crate::table::keyspace::SHARDED, _) => anyhow::bail!(
                    "the file is a backup of the edge, and restores there only: give --endpoint"
                ),
                (key, value) if (1..=LONGEST_KEY).contains(&key.len()) => {
                    batch.insert(&snapshot.0.keyspace, key, value)
                }
                _ => return Err(malformed().into()),
            }
        }
        Ok(batch.commit()?)
    }

    pub fn finish(self) -> fjall::Result<()> {
        self.0.last_seen().0.keyspace.rotate_memtable_and_wait()?;
        self.0.database.persist(PersistMode::SyncAll)
    }
}

impl Store for FjallStore {
    type Snapshot = FjallSnapshot;

    fn last_seen(&self) -> FjallSnapshot {
        self.current.borrow().clone()
    }

    /// The engine's queue is the only writer, and makes one commit at a time.
    async fn commit(&self, base: &FjallSnapshot, Batch { mut writes, .. }: Batch) -> Result<Commit> {
        if writes.is_empty() {
            return Ok(Commit::Done { version: base.version() });
        }
        let writes = self
            .off_thread(move |database, keyspace| write(database, keyspace, &mut writes).map(|()| writes))
            .await?;
        let (keyspace, version) = (base.0.keyspace.clone(), base.version() + 1);
        self.current.replace(FjallSnapshot(Rc::new(Pinned {
            state: self.database.snapshot(),
            keyspace,
            version,
            work: Cell::new(0),
        })));
        self.observer
            .borrow()
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|observer| observer.applied(Some(&writes)));
        Ok(Commit::Done { version })
    }

    fn observe(&self, observer: Weak<dyn Observer>) {
        self.observer.replace(Some(observer));
    }

    async fn compact(&self) -> Result<()> {
        self.off_thread(|_, keyspace| {
            keyspace.rotate_memtable_and_wait().and_then(|()| keyspace.major_compact())
        })
        .await
    }

    fn stats(&self) -> StorageStats {
        let (database, snapshot) = (&self.database, self.last_seen());
        let (runs, merges) = (snapshot.0.keyspace.table_count(), database.compactions_completed() as u64);
        StorageStats {
            stored_bytes: snapshot.0.keyspace.disk_space(),
            log_bytes: database.journal_disk_space().unwrap_or(0),
            garbage_bytes: 0,
            cache: CacheStats {
                bytes: database.cache_size(),
                limit_bytes: database.cache_capacity(),
                ..CacheStats::default()
            },
            compaction: CompactionStats { runs, merges, ..CompactionStats::default() },
        }
    }

    /// Flushing leaves the next start no journal to replay.
    async fn close(&self) {
        self.off_thread(|_, keyspace| keyspace.rotate_memtable_and_wait()).await.ok();
    }
}

impl FjallSnapshot {
    fn is_due_to_yield(&self, bytes: usize) -> bool {
        let work = self.0.work.get() + bytes + ENTRY_BYTES;
        self.0.work.set(work % SLICE_BYTES);
        work >= SLICE_BYTES
    }

    fn get(&self, key: &[u8]) -> Result<Option<fjall::UserValue>> {
        if key.len() > LONGEST_KEY {
            Ok(None)
        } else {
            self.0.state.get(&self.0.keyspace, key).map_err(read_error)
        }
    }
}

impl Snapshot for FjallSnapshot {
    fn version(&self) -> u64 {
        self.0.version
    }

    fn get_now(&self, key: &[u8], found: &mut Finder<'_>) -> Result<bool> {
        self.get(key)?.map_or(Ok(()), |value| found(0, &value)).map(|()| true)
    }

    async fn get_each(&self, keys: &[&[u8]], found: &mut Finder<'_>) -> Result<()> {
        for (at, key) in keys.iter().enumerate() {
            let value = self.get(key)?;
            value.as_ref().map_or(Ok(()), |value| found(at, value))?;
            if at > 0 && self.is_due_to_yield(value.map_or(0, |value| value.len())) {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    async fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visitor<'_>) -> Result<Flow> {
        let [start, end] = [&range.start, &range.end].map(|key| &key[..key.len().min(LONGEST_KEY)]);
        if start >= end {
            return CONTINUE;
        }
        let mut entries = self.0.state.range(&self.0.keyspace, start..end);
        while let Some(entry) = direction.take_next(&mut entries) {
            let (key, value) = entry.into_inner().map_err(read_error)?;
            if visit(&key, &value)?.is_break() {
                return STOP;
            }
            if self.is_due_to_yield(value.len()) {
                tokio::task::yield_now().await;
            }
        }
        CONTINUE
    }
}
