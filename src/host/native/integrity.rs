//! What fjall does not check when it opens.
//!
//! It takes a keyspace with a file missing for a half-made one, and deletes it. It takes damage to its
//! journal for a torn end, and cuts the journal there. Neither may pass for a good start.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::xxh3_128;

/// Fjall's own, and ours.
const KEYSPACES: [&str; 2] = ["0", "1"];

fn newest_journal(store: &Path) -> Result<PathBuf> {
    let paths = fs::read_dir(store)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    let journals = paths.into_iter().filter(|path| path.extension().is_some_and(|it| it == "jnl"));
    let number = |path: &PathBuf| path.file_stem()?.to_str()?.parse::<u64>().ok();
    journals.max_by_key(number).context("the journal is missing")
}

/// `current` has the number and the checksum of the file that lists a keyspace's tables.
fn is_listed(keyspace: &Path) -> Option<bool> {
    let current = fs::read(keyspace.join("current")).ok()?;
    let (number, rest) = current.split_first_chunk()?;
    let list = fs::read(keyspace.join(format!("v{}", u64::from_le_bytes(*number)))).ok()?;
    Some(xxh3_128(&list) == u128::from_le_bytes(*rest.first_chunk()?))
}

pub fn check_files(store: &Path) -> Result<()> {
    for keyspace in KEYSPACES.map(|id| store.join("keyspaces").join(id)) {
        ensure!(
            is_listed(&keyspace) == Some(true),
            "the list in {} is missing or altered",
            keyspace.display()
        );
    }
    newest_journal(store).map(drop)
}

/// A power cut may leave holes in the last batch, which fjall refuses. Without its last byte, it is
/// a torn end. The [`Tally`] tells whether that batch had been acknowledged.
pub fn without_last_batch<T>(store: &Path, open: impl FnOnce() -> Result<T>) -> Result<T> {
    let path = newest_journal(store)?;
    let journal = fs::read(&path)?;
    let end = journal.iter().rposition(|&byte| byte != 0).unwrap_or(0);
    File::options().write(true).open(&path)?.set_len(end as u64)?;
    open().inspect_err(|_| drop(fs::write(&path, journal)))
}

/// The number of commits, in a file beside the store that has it too. It is written after the
/// commit and never synced, so it can only be behind.
pub struct Tally(File);

impl Tally {
    pub fn open(store: &Path, stored: u64) -> Result<Self> {
        let path = store.join("commits");
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        let acknowledged = fs::read(&path)?.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        ensure!(
            stored >= acknowledged,
            "the last {} of its commits are lost (to go on without them, delete {})",
            acknowledged - stored,
            path.display()
        );
        Ok(Self(file))
    }

    /// If this fails, the file is only further behind.
    pub fn note(&self, commits: u64) {
        (&self.0).rewind().and_then(|()| (&self.0).write_all(&commits.to_le_bytes())).ok();
    }
}
