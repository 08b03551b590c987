//! What a device and its server tell each other about one table. `docs/sync-protocol.md` has the rules.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::access::Stream;
use super::codec::{checked_list, count, short_list};
use super::key::KeyColumn;
use super::schema::Settings;
use super::value::Owned;
use super::{Error, Result};

/// Keys that a device assigns start here, so they sort after those that the server has.
pub const FIRST_PROVISIONAL: i64 = 1 << 52;

fn provisional_keys<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Vec<i64>, D::Error> {
    checked_list(deserializer, |_, key| *key >= FIRST_PROVISIONAL)
}

/// A point in a server's history. Each start of the server begins a new epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub epoch: u64,
    pub change: u64,
}

/// What a client has seen, for a server to wake it at the next write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub epoch: u64,
    pub version: u64,
}

impl Ticket {
    pub fn covers(self, other: Self) -> bool {
        self.epoch == other.epoch && self.version >= other.version
    }
}

/// One write that a device has made, as it waits in the outbox and as it is pushed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Parcel {
    pub stream: Stream,
    /// Rises through the table's outbox.
    #[serde(deserialize_with = "count")]
    pub number: u64,
    /// Makes the etags of the rows that it writes.
    pub stamp: u64,
    /// By the device's clock, and only for people to read.
    pub made_at: i64,
    /// Operations as `batch` takes them. Among them, a transaction has its reads as `[digest, call]`.
    pub steps: Owned,
    /// A transaction's.
    pub partition: Option<Owned>,
    /// The provisional keys that the server is to replace.
    #[serde(deserialize_with = "provisional_keys")]
    pub mints: Vec<i64>,
    /// The provisional keys that earlier parcels have to have minted.
    #[serde(deserialize_with = "provisional_keys")]
    pub mentions: Vec<i64>,
    /// Sent without its steps, which something on the way refused for their size.
    pub is_withdrawn: bool,
    /// The device's confirmed rows have its effect already: from before a restore, or out of turn.
    pub is_shown: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub table: String,
    #[serde(deserialize_with = "short_list")]
    pub key: Vec<KeyColumn>,
    /// The latest that the device has heard of.
    pub position: Option<Position>,
    /// Streams that the device wants news of, each with a number below which it has all verdicts.
    #[serde(deserialize_with = "short_list")]
    pub streams: Vec<(Stream, u64)>,
    #[serde(deserialize_with = "short_list")]
    pub parcels: Vec<Parcel>,
    pub pull: Option<Pull>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Pull {
    pub cursor: Option<String>,
    pub page_bytes: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    /// The request's position is not in the server's history, so nothing was done. Has the end of
    /// each epoch that is, and then the present.
    Forked(Vec<Position>),
    Done(Box<Outcome>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Outcome {
    /// For the first parcels of the request, and usually for all.
    pub verdicts: Vec<Verdict>,
    /// For each of the request's streams, the number below which all is decided, as of `page`.
    pub watermarks: Vec<u64>,
    pub page: Option<Page>,
    pub may_read: bool,
    pub settings: Settings,
    pub position: Position,
    pub ticket: Ticket,
    pub time: i64,
}

/// Provisional keys, and the final ones.
pub type Renames = Vec<(i64, i64)>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    /// From where on the server shows the effect.
    pub position: Position,
    pub result: Result<Renames>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Page {
    /// A new snapshot starts here, and will replace all that the device has.
    pub is_fresh: bool,
    /// The rows of a fresh snapshot, if they were few enough to count.
    pub total: Option<u64>,
    /// The column names that the records refer to by number.
    pub names: Vec<Vec<u8>>,
    /// Rows of the snapshot: each a sized key and a sized record.
    pub rows: Bytes,
    /// Whole commits, as sized records of the change log.
    pub changes: Bytes,
    pub cursor: String,
    /// The device now has the server's rows as they were at this change.
    pub reached: Option<u64>,
    pub has_more: bool,
}

/// A write that no server has accepted, as the app sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unsent {
    pub table: String,
    pub id: u64,
    pub operations: Vec<Owned>,
    /// Why it was rejected, if it has been.
    pub error: Option<Error>,
    pub made_at: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyChange {
    pub table: String,
    pub from: Owned,
    pub to: Owned,
}
