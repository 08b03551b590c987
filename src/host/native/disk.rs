//! Fjall's folder, and everything that may block on it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use fjall::config::{BlockSizePolicy, CompressionPolicy};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode};

use super::folder::sync_parent;
use super::integrity::{self, Tally};
use crate::kv::Entries;

/// Fjall's first worker only flushes, and spins for as long as no other is free to take a compaction.
const WORKERS: usize = 4;
/// A range of rows costs a read of the disk for each block.
const BLOCK_BYTES: u32 = 16 << 10;
/// For two flushes and a merge. Fjall takes no more writes once one of those has failed.
const RESERVE_BYTES: u64 = 256 << 20;
/// No key of the engine's starts with 0xff.
const COMMITS_KEY: &[u8] = &[0xff, 0];

pub struct Disk {
    pub database: Database,
    pub keyspace: Keyspace,
    path: PathBuf,
    tally: Tally,
    /// Before this start.
    pub commits: u64,
}

impl Disk {
    /// It is there only once it is whole, so whatever is missing from it later is damage.
    pub fn create(path: &Path, fill: impl FnOnce(&Self) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let draft = path.with_extension("new");
        std::fs::remove_dir_all(&draft).ok();
        let make = || {
            let disk = Self::open_unchecked(&draft, 16 << 20)?;
            fill(&disk)?;
            disk.flush()?;
            anyhow::Ok(disk.database.persist(PersistMode::SyncAll)?)
        };
        make().inspect_err(|_| drop(std::fs::remove_dir_all(&draft)))?;
        std::fs::rename(draft, path)?;
        Ok(sync_parent(path)?)
    }

    pub fn open(path: &Path, cache_bytes: u64) -> anyhow::Result<Self> {
        if !path.exists() {
            Self::create(path, |_| Ok(()))?;
        }
        let open = || Self::open_unchecked(path, cache_bytes);
        let opened =
            integrity::check_files(path).and_then(|()| open()).or_else(|error| match error.downcast_ref() {
                Some(fjall::Error::JournalRecovery(_)) => integrity::without_last_batch(path, open),
                _ => Err(error),
            });
        match opened.as_ref().err().and_then(|error| error.downcast_ref()).and_then(io_cause) {
            Some(_) => opened,
            None => opened.context("they are damaged; restore a backup"),
        }
    }

    fn open_unchecked(path: &Path, cache_bytes: u64) -> anyhow::Result<Self> {
        let database = Database::builder(path).cache_size(cache_bytes).worker_threads(WORKERS).open()?;
        let options = || {
            KeyspaceCreateOptions::default()
                .data_block_size_policy(BlockSizePolicy::all(BLOCK_BYTES))
                .data_block_compression_policy(CompressionPolicy::all(CompressionType::Lz4))
        };
        let keyspace = database.keyspace("tables", options)?;
        let commits = keyspace.get(COMMITS_KEY)?.and_then(|count| count.first_chunk().copied());
        let commits = commits.map_or(0, u64::from_le_bytes);
        Ok(Self { tally: Tally::open(path, commits)?, database, keyspace, path: path.into(), commits })
    }

    /// What frees space may use most of the reserve.
    pub fn has_room_for(&self, bytes: u64, frees_space: bool) -> bool {
        fs4::statvfs(&self.path).ok().is_none_or(|space| {
            let reserve = RESERVE_BYTES.min(space.total_space() / 2);
            space.available_space() >= bytes + if frees_space { reserve / 2 } else { reserve }
        })
    }

    /// A merge that fills the disk leaves its files behind.
    pub fn has_room_to_merge(&self) -> fjall::Result<bool> {
        let size =
            |entry: fjall::Guard| entry.into_inner().map(|(key, value)| (key.len() + value.len()) as u64);
        Ok(self.has_room_for(self.keyspace.disk_space(), true)
            || self.has_room_for(self.keyspace.iter().map(size).sum::<fjall::Result<_>>()?, true))
    }

    /// `number` counts the commits since this start.
    pub fn commit(&self, number: u64, writes: &mut Entries) -> fjall::Result<()> {
        // Fjall gives all of a batch one sequence number, so each key may be in it only once.
        writes.sort();
        let mut batch = OwnedWriteBatch::with_capacity(self.database.clone(), writes.len() + 1)
            .durability(Some(PersistMode::SyncData));
        for (key, value) in writes.iter() {
            match value {
                Some(value) => batch.insert(&self.keyspace, key, value),
                None => batch.remove(&self.keyspace, key),
            }
        }
        batch.insert(&self.keyspace, COMMITS_KEY, (self.commits + number).to_le_bytes());
        batch.commit().map(|()| self.tally.note(self.commits + number))
    }

    /// Fjall's own wait never ends if the flush fails.
    pub fn flush(&self) -> fjall::Result<()> {
        self.keyspace.rotate_memtable()?;
        while self.keyspace.sealed_memtable_count() > 0 {
            self.database.persist(PersistMode::Buffer)?;
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }

    /// A write that changes nothing.
    fn tick(&self) -> fjall::Result<()> {
        self.keyspace.remove([COMMITS_KEY, &[0]].concat())
    }

    /// Only a snapshot from after a further write does without the old files.
    pub fn merge(&self) -> fjall::Result<()> {
        self.flush().and_then(|()| self.keyspace.major_compact()).and_then(|()| self.tick())
    }

    /// Fjall deletes the files that no snapshot needs only when it flushes something.
    pub fn delete_old_files(&self) -> fjall::Result<()> {
        self.tick().and_then(|()| self.flush())
    }
}

pub fn io_cause(error: &fjall::Error) -> Option<&std::io::Error> {
    match error {
        fjall::Error::Io(cause) | fjall::Error::Storage(fjall::LsmError::Io(cause)) => Some(cause),
        _ => None,
    }
}
