//! The shape of the tree, as recorded in the journal whenever it changes.

use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::kv::{Entries, KeyRange};
use crate::model::codec::{Reader, compare, put_varint};
use crate::model::{Error, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// Oldest first.
    pub runs: Vec<Rc<Run>>,
    /// Journal entries up to this one are in the runs. Whatever is still stored there is ignored.
    pub flushed: u64,
    /// The last journal entry with writes in it.
    pub last_write: u64,
    /// The run that each [`Lane`] is building. A newer claim fences off an older one.
    pub claims: [Option<Claim>; 2],
    /// Run ids are never used twice.
    pub next_run: u64,
    /// The tabs that hold a read lease.
    pub leases: Vec<u64>,
}

/// Flushing has a lane of its own, so that a long merge never holds up the writers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Flush,
    Merge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub run: u64,
    /// The journal entry that made the claim. A flush takes in all before it.
    pub entry: u64,
}

/// No true size is larger, and thousands of these add up without overflow.
pub const LARGEST_BYTES: u64 = 1 << 48;

impl Manifest {
    /// Whether the journal entry `number` could have recorded it.
    pub fn is_sound(&self, number: u64) -> bool {
        let is_run_sound = |run: &Rc<Run>| {
            run.id < self.next_run && run.bytes.max(run.stored_bytes).max(run.garbage) <= LARGEST_BYTES
        };
        self.flushed.max(self.last_write) < number
            && self.next_run < u64::MAX >> Run::RECORD_BITS
            && self.claims.iter().flatten().all(|claim| claim.run < self.next_run && claim.entry <= number)
            && self.runs.iter().all(is_run_sound)
    }

    pub fn run(&self, id: u64) -> Option<&Rc<Run>> {
        self.runs.iter().find(|run| run.id == id)
    }

    pub fn claim(&self, lane: Lane) -> Option<Claim> {
        self.claims[lane as usize]
    }
}

/// Sorted entries with distinct keys, written once by one flush or merge.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub id: u64,
    pub segments: Vec<Segment>,
    /// Of keys and values.
    pub bytes: u64,
    /// Of records.
    pub stored_bytes: u64,
    /// The bytes in older runs that this one makes obsolete.
    pub garbage: u64,
}

impl Run {
    const RECORD_BITS: u32 = 24;

    /// The block records that the runs with these ids own.
    pub fn keys(ids: Range<u64>) -> Range<u64> {
        ids.start << Self::RECORD_BITS..ids.end << Self::RECORD_BITS
    }

    pub fn owner_of(key: u64) -> u64 {
        key >> Self::RECORD_BITS
    }

    #[inline]
    pub fn segment_for(&self, key: &[u8]) -> Option<&Segment> {
        self.segments.get(self.seek(key)).filter(|segment| compare(&segment.first_key, key).is_le())
    }

    /// The position of the first segment that is not wholly below `key`.
    #[inline]
    pub fn seek(&self, key: &[u8]) -> usize {
        self.segments.partition_point(|segment| compare(&segment.last_key, key).is_lt())
    }
}

/// A stretch of a run with its own table of contents, so that the manifest stays small.
#[derive(Debug, Serialize, Deserialize)]
pub struct Segment {
    pub first_key: Vec<u8>,
    pub last_key: Vec<u8>,
    pub contents: Location,
}

/// Where a block is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub key: u64,
    pub records: u32,
    /// The size of its keys and values.
    pub bytes: u32,
}

impl Location {
    /// Of its records. A block has under 4 GiB, so a damaged count cannot make them millions.
    pub fn keys(self) -> Range<u64> {
        self.key..self.key.saturating_add(self.records.min(1 << 17).into())
    }

    pub fn encode(self) -> Vec<u8> {
        let mut out = Vec::new();
        [self.key, self.records.into(), self.bytes.into()]
            .into_iter()
            .for_each(|part| put_varint(&mut out, part));
        out
    }

    #[inline]
    fn decode(mut reader: Reader<'_>) -> Option<Self> {
        Some(Self { key: reader.varint()?, records: reader.varint()? as u32, bytes: reader.varint()? as u32 })
    }
}

/// A segment's table of contents is a block too: first the filter, under the empty key, then the
/// last key of each data block with its location.
#[derive(Clone, Copy)]
pub struct Contents<'a>(pub &'a Entries);

impl<'a> Contents<'a> {
    pub fn filter(self) -> &'a [u8] {
        self.0.iter().next().and_then(|first| first.1).unwrap_or_default()
    }

    /// The positions of the blocks that may have keys in `range`.
    pub fn overlapping(self, range: &KeyRange) -> Range<usize> {
        let start = self.seek(&range.start);
        start..self.block_count().min(self.0.seek_from(start + 1, &range.end))
    }

    pub fn block_count(self) -> usize {
        self.0.len().saturating_sub(1)
    }

    /// The position of the first block that is not wholly below `key`.
    #[inline]
    pub fn seek(self, key: &[u8]) -> usize {
        self.0.seek(key).saturating_sub(1)
    }

    #[inline]
    pub fn block(self, at: usize) -> Result<Location> {
        let location = (at < self.block_count()).then(|| Location::decode(Reader(self.0.value(at + 1)?)));
        location.flatten().ok_or_else(|| Error::corrupt("a segment's table of contents cannot be decoded"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_no_tab_could_have_written_are_noticed() {
        let sound = Manifest { flushed: 4, next_run: 1, runs: vec![Rc::default()], ..Manifest::default() };
        let huge = Rc::new(Run { bytes: u64::MAX, ..Run::default() });
        assert!(sound.is_sound(5) && !sound.is_sound(4));
        assert!(!Manifest { next_run: u64::MAX, ..sound.clone() }.is_sound(5));
        assert!(!Manifest { runs: vec![huge], ..sound }.is_sound(5));
        assert!(Location { key: u64::MAX - 9, records: u32::MAX, bytes: 0 }.keys().count() < 10);
    }
}
