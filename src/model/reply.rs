//! What a command answers, apart from rows: those stream to a sink as they are found.

use serde::{Deserialize, Serialize};

use super::Result;
use super::access::{CorsRule, Policy};
use super::command::VersionedValue;
use super::key::KeyColumn;
use super::schema::{IndexSpec, Settings, TunnelSpec};
use super::value::{Owned, Value};

#[derive(Debug)]
pub enum Reply {
    /// Nothing, or nothing but the rows.
    Done,
    Count(u64),
    /// The count so far, of a job that goes on in another commit. No caller gets this.
    Unfinished(u64),
    /// Where the next page of rows or columns starts, if there is one.
    Page(Option<String>),
    Written(Vec<Written>),
    WrittenEach(Vec<Result<Written>>),
    History(Vec<VersionedValue>),
    Values(Vec<Owned>),
    Changes(TunnelPage),
    Report(Box<Report>),
    /// Already in the shape of the public API.
    Packed(Owned),
}

/// Replies that are plain data.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Report {
    Names(Vec<String>),
    Table(TableInfo),
    Plan(Explanation),
    Stats(Stats),
    Advice(Vec<Finding>),
    Policies(Vec<Policy>),
    Cors(Vec<CorsRule>),
}

impl From<Report> for Reply {
    fn from(report: Report) -> Self {
        Self::Report(Box::new(report))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Written {
    /// An object of the key columns.
    pub key: Owned,
    /// `None` if the write left no row.
    pub left: Option<(Revision, Etag)>,
    /// The new values of incremented columns.
    pub counters: Vec<(String, Owned)>,
}

/// Identifies one write of a row: microseconds on a clock that never repeats or steps back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision(pub i64);

impl Revision {
    pub fn time(self) -> Value<'static> {
        Value::Date { millis: self.millis(), ticks: (self.0 % 1000 * 10) as u16 }
    }

    pub fn millis(self) -> i64 {
        self.0 / 1000
    }
}

/// Names one state of a row. It is the revision, unless a device made the write: see [`Etag::after`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Etag(pub u64);

impl Etag {
    /// The etag that the write with `stamp` leaves on this one. A device and its server each work it
    /// out, and get the same exactly if no other write came between. It is odd, and no revision.
    pub fn after(self, stamp: u64) -> Self {
        Self(xxhash_rust::xxh64::xxh64(&self.0.to_le_bytes(), stamp) | 1 << 63 | 1)
    }

    pub fn text(self) -> String {
        format!("{:x}", self.0)
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TunnelPage {
    pub position: String,
    /// Nothing more can be read now.
    pub caught_up: bool,
    /// Nothing more will ever be read: the tunnel is in full mode and has given every row.
    pub ended: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TableInfo {
    pub name: String,
    pub key: Vec<KeyColumn>,
    pub settings: Settings,
    pub synced: bool,
    pub indexes: Vec<IndexInfo>,
    pub tunnels: Vec<TunnelSpec>,
    /// An object of their declarations.
    pub search_indexes: Owned,
}

#[derive(Debug, Serialize)]
pub struct IndexInfo {
    pub spec: IndexSpec,
    pub local: bool,
    pub ready: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Access {
    Point,
    Partition,
    Range,
    Index,
    Table,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub access: Access,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
    /// The index answered alone, with no row read.
    pub covered: bool,
    /// The rows were sorted in memory, because no key or index had their order.
    pub sorted: bool,
    pub ranges: usize,
    pub rows_scanned: u64,
    pub rows_returned: u64,
    pub read_units: u64,
}

#[derive(Debug, Serialize)]
pub struct Stats {
    pub storage: StorageStats,
    pub tables: Vec<TableStats>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StorageStats {
    pub stored_bytes: u64,
    pub log_bytes: u64,
    pub garbage_bytes: u64,
    pub cache: CacheStats,
    pub compaction: CompactionStats,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CacheStats {
    pub bytes: u64,
    pub limit_bytes: u64,
    pub hits: u64,
    pub misses: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CompactionStats {
    pub runs: usize,
    pub flushes: u64,
    pub merges: u64,
    pub written_bytes: u64,
    pub last_error: Option<String>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TableStats {
    pub name: String,
    pub rows: u64,
    pub partitions: u64,
    pub bytes: u64,
    pub index_bytes: u64,
    pub change_log_bytes: u64,
    pub read_units: u64,
    pub write_units: u64,
    pub largest_partitions: Vec<PartitionSize>,
    pub hottest_partitions: Vec<PartitionHeat>,
    pub search_indexes: Vec<SearchStats>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SearchStats {
    pub name: String,
    pub rows: u64,
    pub segments: usize,
    /// An object of the fields that rows have a value of the wrong type for, and how many rows do.
    pub mistyped: Owned,
}

#[derive(Debug, Serialize)]
pub struct PartitionSize {
    pub partition: Owned,
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct PartitionHeat {
    pub partition: Owned,
    pub operations: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum FindingKind {
    HotPartition,
    AppendOnly,
    TableScan,
    LowDensity,
    WideRead,
    SingleWrites,
    ReadThenWrite,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub table: String,
    pub message: String,
    pub remedy: String,
    /// The key of an index that would help.
    pub index: Option<Vec<String>>,
}
