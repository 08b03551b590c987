//! The stored index: a [`State`], and the segments that it lists.
//!
//! A segment holds up to some tens of thousands of rows, numbered in key order, and never changes but
//! for the set of its rows that are deleted. A row that is written again is deleted where it was, and
//! goes into a new segment. Small segments are merged by indexing their rows again.

mod builder;
mod column;
mod dictionary;
mod segment;
mod update;

use serde::{Deserialize, Serialize};

pub use self::builder::each_value;
pub use self::column::Column;
pub use self::dictionary::{Block, Collation, Postings, Terms};
pub use self::segment::{Cache, Deletions, Segment};
pub use self::update::{Effort, Step};
use crate::kv::{KeyRange, Snapshot};
use crate::model::codec::{count, deserialize, put_varint};
use crate::model::{Error, Result};
use crate::table::keyspace::{Id, Kind};
use crate::table::view::View;

const WHAT: &str = "a search index's state";

/// Besides the declared fields, which are numbered from 0.
pub mod own_field {
    /// Its terms are the rows' keys.
    pub const KEY: usize = 1024;
    /// Its column has the version of each row that expires first.
    pub const OLDEST: usize = 1025;
    /// Its terms are the names of the fields for which a row has a value of the wrong type.
    pub const MISTYPED: usize = 1026;
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    /// Rises with each step. Of two tabs that take the same one, only the first commits it.
    #[serde(deserialize_with = "count")]
    generation: u64,
    /// The table's id and the analysis that it was built with. With others, it is built again.
    built_for: (Id, u32),
    /// The last change whose rows have been taken up.
    #[serde(deserialize_with = "count")]
    applied: u64,
    /// While the index is being built: the key of the last row so far.
    backfill: Option<Vec<u8>>,
    /// The rows that there were when building began.
    pub total: u64,
    /// Some rows have been deleted from their segments, and are yet to go into a new one.
    has_leftovers: bool,
    /// The newest version that was left out as expired. A clock that steps back brings it back.
    horizon: Option<i64>,
    pub segments: Vec<Summary>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    /// Random, so that what is cached under it can never be another segment's.
    pub id: u64,
    pub rows: u32,
    pub deleted: u32,
    /// Of the values that were indexed.
    bytes: u64,
    /// No row that is not deleted has an older version.
    oldest: i64,
}

impl Summary {
    /// Searches allocate by its rows.
    fn is_sound(&self) -> bool {
        (1..=builder::MOST_ROWS).contains(&(self.rows as usize)) && self.bytes < 1 << 40
    }

    fn live_rows(&self) -> usize {
        self.rows.saturating_sub(self.deleted) as usize
    }
}

impl State {
    pub async fn load<S: Snapshot>(view: &View<S>, index: Id) -> Result<Self> {
        let stored = view.data.get(&state_key(index)).await?;
        let state: Self = stored.map_or(Ok(Self::default()), |state| deserialize(&state, WHAT))?;
        if state.segments.iter().all(Summary::is_sound) { Ok(state) } else { Err(damaged()) }
    }

    pub fn is_built(&self) -> bool {
        self.generation > 0 && self.backfill.is_none()
    }

    pub fn rows(&self) -> u64 {
        self.segments.iter().map(|segment| segment.live_rows() as u64).sum()
    }

    /// Whether it shows just the cells that are live, if none older than `oldest` are.
    fn holds_at(&self, oldest: i64) -> bool {
        self.horizon < Some(oldest) && self.segments.iter().all(|segment| segment.oldest >= oldest)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u8)]
enum Part {
    Directory,
    Terms,
    Postings,
    Positions,
    Column,
    Vectors,
    Deletions,
}

/// One stored value of a segment.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Address {
    segment: u64,
    part: Part,
    field: usize,
    page: usize,
}

impl Address {
    fn key(self, index: Id) -> Vec<u8> {
        let mut key = segment_range(index, self.segment).start;
        put_varint(&mut key, self.field as u64);
        key.push(self.part as u8);
        key.extend((self.page as u32).to_be_bytes());
        key
    }
}

pub fn state_key(index: Id) -> Vec<u8> {
    Kind::Search.key(index, &[0])
}

/// The state of an index that has the segments of two shards'. Rows that either has yet to take up are taken up again.
#[cfg(feature = "edge")]
pub fn united(own: &[u8], other: &[u8]) -> Result<Vec<u8>> {
    let (mut state, other): (State, State) = (deserialize(own, WHAT)?, deserialize(other, WHAT)?);
    (state.applied, state.horizon) = (state.applied.min(other.applied), state.horizon.max(other.horizon));
    (state.total, state.backfill) = (state.total + other.total, state.backfill.or(other.backfill));
    state.built_for = state.built_for.min(other.built_for);
    state.segments.extend(other.segments);
    Ok(crate::model::codec::serialize(&state))
}

/// The state of an index that has to be built again, since its table's rows have changed unnoted.
#[cfg(feature = "edge")]
pub fn outdated(state: &[u8]) -> Result<Vec<u8>> {
    Ok(crate::model::codec::serialize(&State { built_for: (0, 0), ..deserialize(state, WHAT)? }))
}

fn leftovers_key(index: Id) -> Vec<u8> {
    Kind::Search.key(index, &[1])
}

fn segment_range(index: Id, segment: u64) -> KeyRange {
    KeyRange::prefixed(&Kind::Search.key(index, &[&[2][..], &segment.to_be_bytes()].concat()))
}

fn damaged() -> Error {
    Error::corrupt("a search index cannot be decoded")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_has_no_more_rows_than_a_segment() {
        let summary = |rows| Summary { id: 0, rows, deleted: 2, bytes: 0, oldest: 0 };
        assert_eq!([0, 1, u32::MAX].map(|rows| summary(rows).is_sound()), [false, true, false]);
        assert_eq!(summary(1).live_rows(), 0);
    }
}
