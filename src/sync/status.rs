//! What sync tells the app.

use serde::{Deserialize, Serialize};

use crate::model::error::quoted;
use crate::model::schema::Settings;
use crate::model::{Code, Error};
use crate::table::News;

/// Of several tables' states, the last in this order is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Idle,
    Syncing,
    #[default]
    Connecting,
    Offline,
    Error,
    NeedsAuth,
}

impl State {
    pub(super) fn after(error: &Error) -> Self {
        match error.code() {
            Code::Unreachable | Code::Overloaded => Self::Offline,
            Code::Unauthenticated | Code::Forbidden => Self::NeedsAuth,
            _ => Self::Error,
        }
    }
}

/// What only the tab that holds the connection knows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub state: State,
    pub last_error: Option<Error>,
    pub schema_differences: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub state: State,
    pub pending: u64,
    pub rejected: u64,
    pub last_error: Option<Error>,
    pub progress: Option<Progress>,
    pub schema_differences: Vec<String>,
}

/// Of the snapshots that are arriving.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Progress {
    pub rows: u64,
    pub total: Option<u64>,
}

#[derive(Serialize)]
pub struct Update {
    pub status: Status,
    pub news: Vec<News>,
}

pub(super) fn differences(table: &str, here: Settings, there: Settings) -> Vec<String> {
    let spelt = |settings: Settings| {
        let seconds = |limit: Option<i64>| limit.map_or("null".to_owned(), |seconds| seconds.to_string());
        [
            ("maxVersions", settings.max_versions.to_string()),
            ("ttlSeconds", seconds(settings.ttl_seconds)),
            ("maxVersionOffsetSeconds", seconds(settings.max_version_offset_seconds)),
            ("allowUpdates", settings.allow_updates.to_string()),
        ]
    };
    let describe = |((name, here), (_, there))| {
        (here != there)
            .then(|| format!("table {}: {name} is {here} here and {there} on the server", quoted(table)))
    };
    spelt(here).into_iter().zip(spelt(there)).filter_map(describe).collect()
}
