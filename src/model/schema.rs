//! What a caller says about tables, indexes and tunnels.

use serde::{Deserialize, Serialize};

use super::key::KeyColumn;
use super::limits;
use super::search::SearchSpec;

#[derive(Clone, Debug)]
pub struct TableSpec {
    pub name: String,
    pub key: Vec<KeyColumn>,
    pub change: TableChange,
}

/// Settings to change. `None` leaves a setting alone; `Some(None)` lifts a limit.
#[derive(Clone, Debug, Default)]
pub struct TableChange {
    pub max_versions: Option<u32>,
    pub ttl_seconds: Option<Option<i64>>,
    pub max_version_offset_seconds: Option<Option<i64>>,
    pub allow_updates: Option<bool>,
    pub synced: Option<bool>,
    pub add_indexes: Vec<IndexSpec>,
    pub drop_indexes: Vec<String>,
    pub add_search_indexes: Vec<SearchSpec>,
    pub drop_search_indexes: Vec<String>,
    /// What another protocol keeps with the table, by name. `None` drops it, here and below.
    pub foreign: Vec<(String, Option<Vec<u8>>)>,
    /// One that exists takes the new options, and keeps its place in the log.
    pub tunnels: Vec<(String, Option<TunnelSpec>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub max_versions: u32,
    pub ttl_seconds: Option<i64>,
    /// How far from the present an explicit version may lie.
    pub max_version_offset_seconds: Option<i64>,
    pub allow_updates: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_versions: 1, ttl_seconds: None, max_version_offset_seconds: None, allow_updates: true }
    }
}

impl Settings {
    pub fn changed(self, change: &TableChange) -> Self {
        Self {
            max_versions: change.max_versions.unwrap_or(self.max_versions),
            ttl_seconds: change.ttl_seconds.unwrap_or(self.ttl_seconds),
            max_version_offset_seconds: (change.max_version_offset_seconds)
                .unwrap_or(self.max_version_offset_seconds),
            allow_updates: change.allow_updates.unwrap_or(self.allow_updates),
        }
    }

    /// Whether a caller could have asked for them. Stored ones, a file's and a server's pass no parser.
    pub fn is_sound(&self) -> bool {
        let mut seconds = self.ttl_seconds.iter().chain(&self.max_version_offset_seconds);
        self.max_versions > 0 && seconds.all(|seconds| limits::SECONDS.contains(seconds))
    }

    pub fn ttl_millis(&self) -> Option<i64> {
        self.ttl_seconds.map(|seconds| seconds * 1000)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexSpec {
    pub name: String,
    pub key: Vec<String>,
    /// Columns copied into the index, so that a query for them alone reads no rows.
    pub include: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TunnelMode {
    Full,
    Incremental,
    FullThenIncremental,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TunnelSpec {
    pub name: String,
    pub mode: TunnelMode,
    pub channels: u32,
    pub old_values: bool,
    pub retention_seconds: i64,
}

impl TunnelSpec {
    pub fn is_sound(&self) -> bool {
        (1..=limits::TUNNEL_CHANNELS).contains(&(self.channels as usize))
            && limits::SECONDS.contains(&self.retention_seconds)
    }
}
