//! Where everything lives in the store. A key is a kind, an id as a varint, and the rest.

use crate::kv::{FIRST_SCANNED_PREFIX, KeyRange};
use crate::model::codec::{Reader, put_varint};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// [`ROOT`] and [`CLOCK`].
    Shard = 0,
    /// By table: its definition.
    Table = 1,
    /// By table, then row key.
    Row = 2,
    /// By table: where its outbox ends, and how far it has been synced.
    Replica = 3,
    /// By table, then partition: the last automatic key.
    Counter = 4,
    /// By table: how far its change log has been trimmed.
    LogFloor = 5,
    /// By tunnel, then channel.
    Checkpoint = 6,
    /// By table, then number: the writes that wait for the server, or that it has lately accepted.
    Outbox = 7,
    /// By table, then row key: the server's state of a row that has writes in the outbox.
    Confirmed = 8,
    /// By table, then provisional key: the final one, and the writes that are waiting for it.
    Rename = 9,
    /// By table, then number.
    Rejected = 10,
    /// By the hash of a client's stream.
    Ledger = 11,
    /// By epoch: the last change in it.
    Epoch = 12,
    /// By search index: its state and its segments, which `search` alone reads.
    Search = 13,
    /// By index, then its columns and the row key.
    Index = FIRST_SCANNED_PREFIX,
    /// By table, then row key, column and version: the cells of wide rows.
    Cell,
    /// By table, then sequence number.
    Log,
    /// By table, then partition and sequence number: the change log's index.
    Feed,
    /// By table, then row key and number: the writes in the outbox that a row shows.
    Pending,
    /// By table, then number: when the writes up to there were accepted.
    Accepted,
    /// By search index, then change number: the keys of rows that it has yet to take up.
    Stale,
}

pub const ROOT: &[u8] = &[Kind::Shard as u8, 0];
pub const CLOCK: &[u8] = &[Kind::Shard as u8, 1];
/// Is there, and empty, at the edge. Receipts are kept by slot there, so its backups fit no native server.
#[cfg(feature = "edge")]
pub const SHARDED: &[u8] = &[Kind::Shard as u8, 2];

/// Tables, indexes and tunnels draw from one sequence, and no id is used twice.
pub type Id = u32;

impl Kind {
    /// No bell rings for this kind or a later one.
    pub const FIRST_UNHEARD: u8 = Self::Counter as u8;

    pub fn numbered(self, id: Id, number: u64) -> Vec<u8> {
        self.key(id, &number.to_be_bytes())
    }

    pub fn numbers(self, id: Id, numbers: std::ops::Range<u64>) -> KeyRange {
        KeyRange { start: self.numbered(id, numbers.start), end: self.numbered(id, numbers.end) }
    }

    #[inline]
    pub fn start_key(self, id: Id, out: &mut Vec<u8>) {
        out.clear();
        out.push(self as u8);
        put_varint(out, id.into());
    }

    pub fn key(self, id: Id, rest: &[u8]) -> Vec<u8> {
        let mut key = Vec::with_capacity(8 + rest.len());
        self.start_key(id, &mut key);
        key.extend_from_slice(rest);
        key
    }

    pub fn range(self, id: Id) -> KeyRange {
        KeyRange::prefixed(&self.key(id, &[]))
    }

    /// The id in a key of this kind.
    pub fn id_in(self, key: &[u8]) -> Option<Id> {
        let mut reader = Reader(key);
        (reader.byte()? == self as u8).then(|| reader.varint()?.try_into().ok())?
    }
}

/// The number that a key ends with.
pub fn last_number(key: &[u8]) -> u64 {
    key.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

/// What follows the kind and the id.
#[inline]
pub fn rest(key: &[u8]) -> &[u8] {
    let mut reader = Reader(key);
    reader.byte();
    reader.varint();
    reader.0
}
