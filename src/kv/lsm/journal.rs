//! The journal's entries, and how they advance a [`Version`].
//!
//! Writes and manifests share one sequence. Entry `n` is the records from `n << 16` on:
//!
//! ```text
//! format u8 | kind u8 | author u64 | garbage varint, block    (writes)
//!                                  | block with the manifest  (manifest, note)
//! ```

use std::rc::Rc;

use super::frame::{self, Frame};
use super::manifest::{LARGEST_BYTES, Manifest};
use super::policy::Config;
use super::version::Version;
use super::{FORMAT, block};
use crate::bail;
use crate::kv::{Batch, Entries};
use crate::model::codec::{self, Reader, put_varint};
use crate::model::{Error, Result};

const PART_BITS: u32 = 16;
const WRITES: u8 = 0;
const MANIFEST: u8 = 1;
const NOTE: u8 = 2;

pub fn first_key(entry: u64) -> u64 {
    entry << PART_BITS
}

pub struct Entry {
    pub number: u64,
    pub author: u64,
    pub body: Body,
}

pub enum Body {
    /// Sorted.
    Writes(Batch),
    Manifest(Manifest),
    /// A manifest that leaves out its runs, which are as before. Claims and leases are frequent.
    Note(Manifest),
}

impl Body {
    pub fn manifest(new: &Manifest, old: &Manifest) -> Self {
        // A flush trims the older manifests, so it must list the runs even if it adds none.
        match new.flushed == old.flushed
            && new.runs.iter().map(|run| run.id).eq(old.runs.iter().map(|run| run.id))
        {
            true => Self::Note(Manifest { runs: Vec::new(), ..new.clone() }),
            false => Self::Manifest(new.clone()),
        }
    }
}

impl Entry {
    pub fn encode(&self) -> Vec<Vec<u8>> {
        let kind = match self.body {
            Body::Writes(_) => WRITES,
            Body::Manifest(_) => MANIFEST,
            Body::Note(_) => NOTE,
        };
        let mut payload = [&[FORMAT, kind][..], &self.author.to_le_bytes()].concat();
        match &self.body {
            Body::Writes(batch) => {
                put_varint(&mut payload, batch.garbage);
                block::encode(&batch.writes, &mut payload);
            }
            Body::Manifest(manifest) | Body::Note(manifest) => {
                let mut block = Entries::default();
                block.push(&[], Some(&codec::serialize(manifest)));
                block::encode(&block, &mut payload);
            }
        }
        let mut records = Vec::new();
        frame::cut(&payload, first_key(self.number), &mut records);
        records
    }

    fn decode(frames: &[Frame<'_>], number: u64) -> Result<Self> {
        let payload = frame::join(frames, first_key(number), "journal")?;
        let damaged = || Error::corrupt("a journal entry cannot be decoded");
        let mut reader = Reader(&payload);
        let [format, kind] = reader.array().ok_or_else(damaged)?;
        if format != FORMAT {
            bail!(UnsupportedFormat, "the database has format {format}, and this Tabletide reads {FORMAT}");
        }
        let author = u64::from_le_bytes(reader.array().ok_or_else(damaged)?);
        let body = if kind == WRITES {
            let garbage = reader.varint().ok_or_else(damaged)?.min(LARGEST_BYTES);
            Body::Writes(Batch { writes: block::decode(reader.0)?, garbage })
        } else {
            let block = block::decode(reader.0)?;
            let manifest: Manifest = codec::deserialize(
                block.iter().find_map(|entry| entry.1).unwrap_or_default(),
                "the manifest",
            )?;
            if !manifest.is_sound(number) {
                return Err(damaged());
            }
            if kind == NOTE { Body::Note(manifest) } else { Body::Manifest(manifest) }
        };
        Ok(Self { number, author, body })
    }
}

/// The entries that bring a tab at `head` up to date, oldest first, out of the journal's end.
///
/// They are read from the newest back, because the newest manifest says where the journal really
/// starts. Below that lie entries not deleted yet, and strays that a stale tab added in the gap.
pub fn decode_after(head: u64, records: &[Vec<u8>]) -> Result<Vec<Entry>> {
    let frames: Option<Vec<Frame<'_>>> = records.iter().map(|record| Frame::verify(record)).collect();
    let frames = frames.ok_or_else(|| Error::corrupt("a journal record fails its checksum"))?;
    let keys = [first_key(head + 1) - 1].into_iter().chain(frames.iter().map(|frame| frame.key));
    if !keys.is_sorted_by(|earlier, later| earlier < later) {
        return Err(Error::corrupt("a journal record is out of place"));
    }
    let (mut number, mut start) = (frames.last().map_or(0, |last| last.key >> PART_BITS), head);
    let mut entries = Vec::new();
    while number > start {
        let entry = Entry::decode(&frames, number)?;
        if let Body::Manifest(manifest) = &entry.body {
            start = start.max(manifest.flushed);
        }
        entries.push(entry);
        number -= 1;
    }
    entries.reverse();
    Ok(entries)
}

/// What applying some entries did, besides making the next version.
#[derive(Default)]
pub struct Effects {
    pub writes: Vec<Rc<Entries>>,
    /// Some writes were flushed before this tab saw them.
    pub skipped_writes: bool,
    pub foreign_writes: bool,
    /// Another tab lost its lease, and may not know yet.
    pub revoked_lease: bool,
}

/// Applies consecutive entries, as the tab `tab`.
pub fn apply(version: &mut Version, entries: Vec<Entry>, tab: u64, config: &Config) -> Effects {
    let mut effects = Effects::default();
    let head = version.head;
    for entry in entries.into_iter().filter(|entry| entry.number > head) {
        effects.skipped_writes |= entry.number > version.head + 1;
        version.head = entry.number;
        match entry.body {
            Body::Manifest(manifest) => version.adopt(manifest),
            Body::Note(note) => version.adopt(Manifest { runs: version.manifest.runs.clone(), ..note }),
            Body::Writes(batch) => {
                effects.foreign_writes |= entry.author != tab;
                effects.revoked_lease |=
                    version.leases.iter().any(|&holder| holder != entry.author && holder != tab);
                version.leases.retain(|&holder| holder == entry.author);
                effects.writes.push(version.add_writes(entry.number, batch));
                // After a gap, the runs from before it must stay apart until a manifest drops them.
                if !effects.skipped_writes {
                    version.tidy_memory(config);
                }
            }
        }
    }
    if effects.skipped_writes {
        version.tidy_memory(config);
    }
    effects
}
