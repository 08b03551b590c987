//! The engine's store, on fjall.
//!
//! A commit is written and synced on another thread, so that reads go on meanwhile. They are given
//! the new state only once that is done, and so never see what a crash could take back.

use std::cell::{Cell, RefCell};
use std::io::ErrorKind;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use fjall::{Keyspace, Readable};

use super::disk::{Disk, io_cause};
use crate::error;
use crate::kv::{
    Batch, CONTINUE, Commit, Direction, Finder, Flow, KeyRange, Observed, Observer, STOP, Snapshot, Store,
    Visitor,
};
use crate::model::reply::{CacheStats, CompactionStats, StorageStats};
use crate::model::{Code, Error, Result};
use crate::table::archive::{malformed, pairs};
use crate::table::keyspace::{Kind, SHARDED};

/// Fjall takes no longer key. None that is stored comes near, but one that is looked for may.
const LONGEST_KEY: usize = 60_000;
/// A read lets others have a turn after this much.
const SLICE_BYTES: usize = 256 << 10;
const ENTRY_BYTES: usize = 128;

pub struct FjallStore {
    disk: Arc<Disk>,
    current: RefCell<FjallSnapshot>,
    is_committing: Cell<bool>,
    observer: Observed,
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

fn failure(cause: fjall::Error) -> Error {
    tracing::error!(%cause, "the store failed");
    match (io_cause(&cause).map(std::io::Error::kind), &cause) {
        (Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded), _) => full(),
        (Some(_), _) => error!(StorageUnavailable, "the server cannot use its disk"),
        (_, fjall::Error::Poisoned) => stopped(),
        _ => Error::corrupt("a block on the server's disk fails its check"),
    }
}

fn full() -> Error {
    error!(QuotaExceeded, "the server's disk is nearly full")
}

fn stopped() -> Error {
    error!(
        StorageUnavailable,
        "a write to the server's disk has failed, and it takes no more until it is restarted"
    )
}

/// Makes a new store of a backup's entries.
pub fn restore(path: &Path, mut pieces: impl Iterator<Item = anyhow::Result<Bytes>>) -> anyhow::Result<()> {
    let add = |disk: &Disk, entries: &[u8]| {
        let mut batch = disk.database.batch();
        for entry in pairs(entries) {
            match entry? {
                (SHARDED, _) => anyhow::bail!(
                    "the file is a backup of the edge, and restores there only: give --endpoint"
                ),
                (key @ [0..=0xfe, ..], value) if key.len() <= LONGEST_KEY => {
                    batch.insert(&disk.keyspace, key, value)
                }
                _ => return Err(malformed().into()),
            }
        }
        Ok(batch.commit()?)
    };
    Disk::create(path, |disk| pieces.try_for_each(|entries| add(disk, &entries?)))
}

impl FjallStore {
    pub fn open(path: &Path, cache_bytes: u64, is_healthy: Arc<AtomicBool>) -> anyhow::Result<Self> {
        let disk = Arc::new(Disk::open(path, cache_bytes)?);
        Ok(Self {
            current: RefCell::new(FjallSnapshot::of(&disk, 0)),
            disk,
            is_committing: Cell::new(false),
            observer: Observed::default(),
            is_healthy,
        })
    }

    /// Runs what may block on a thread that is there for that.
    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Disk) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !self.is_healthy.load(Relaxed) {
            return Err(stopped());
        }
        let disk = self.disk.clone();
        let outcome =
            tokio::task::spawn_blocking(move || work(&disk)).await.unwrap_or_else(|_| Err(stopped()));
        let has_stopped = |error: &Error| error.code() == Code::OutcomeUnknown || *error == stopped();
        self.is_healthy.fetch_and(!outcome.as_ref().is_err_and(has_stopped), Relaxed);
        outcome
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
        let version = base.version() + 1;
        let commit = move |disk: &Disk| {
            let is_data =
                |key| [Kind::Row, Kind::Cell, Kind::Index].iter().any(|kind| kind.id_in(key).is_some());
            let adds_data = writes.iter().any(|(key, value)| value.is_some() && is_data(key));
            // The first is the start's own, without which nobody could read.
            if version > 1 && !disk.has_room_for(2 * writes.size() as u64, !adds_data) {
                return Err(full());
            }
            disk.commit(version, &mut writes).map(|()| writes).map_err(|cause| {
                error!(OutcomeUnknown, "the write may not have reached the disk: {}", failure(cause))
            })
        };
        self.is_committing.set(true);
        let outcome = self.off_thread(commit).await;
        self.is_committing.set(false);
        let writes = outcome?;
        self.current.replace(FjallSnapshot::of(&self.disk, version));
        self.observer.applied(Some(&writes));
        Ok(Commit::Done { version })
    }

    fn observe(&self, observer: Weak<dyn Observer>) {
        self.observer.set(observer);
    }

    async fn compact(&self) -> Result<()> {
        let merge = |disk: &Disk| match disk.has_room_to_merge().map_err(failure)? {
            true => disk.merge().map_err(failure),
            false => Err(error!(QuotaExceeded, "compacting takes as much free space as the rows do")),
        };
        self.off_thread(merge).await?;
        // The snapshot is from before, and holds the old files. One taken during a commit would show it early.
        if !self.is_committing.get() {
            self.current.replace_with(|old| FjallSnapshot::of(&self.disk, old.version()));
        }
        self.off_thread(|disk| disk.delete_old_files().map_err(failure)).await
    }

    fn stats(&self) -> StorageStats {
        let (database, snapshot) = (&self.disk.database, self.last_seen());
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

    /// Flushing lets fjall drop its older journals.
    async fn close(&self) {
        self.off_thread(|disk| disk.flush().map_err(failure)).await.ok();
    }
}

impl FjallSnapshot {
    fn of(disk: &Disk, version: u64) -> Self {
        Self(Rc::new(Pinned {
            state: disk.database.snapshot(),
            keyspace: disk.keyspace.clone(),
            version,
            work: Cell::new(0),
        }))
    }

    fn is_due_to_yield(&self, bytes: usize) -> bool {
        let work = self.0.work.get() + bytes + ENTRY_BYTES;
        self.0.work.set(work % SLICE_BYTES);
        work >= SLICE_BYTES
    }

    fn get(&self, key: &[u8]) -> Result<Option<fjall::UserValue>> {
        if key.len() > LONGEST_KEY {
            Ok(None)
        } else {
            self.0.state.get(&self.0.keyspace, key).map_err(failure)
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
            let (key, value) = entry.into_inner().map_err(failure)?;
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
