//! Who is calling, as far as tables have to know, and the rules of access that are stored with them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Result;
use super::command::{Action, Operation};
use crate::error;

/// The default is a local call: it reaches everything, and nobody will repeat it.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub reach: Option<Arc<Reach>>,
    pub receipt: Option<Receipt>,
    /// For a search or a statement.
    pub time_limit_millis: Option<f64>,
}

/// The rows that a token is limited to. Each bound is inclusive, and has the text of the first
/// key column or of the first two. An empty one is no bound.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reach {
    pub start: Vec<String>,
    pub end: Vec<String>,
}

/// A client's secret, or the hash under which a server knows it.
pub type Stream = [u8; 16];

/// Makes a call take effect once, however often it arrives.
#[derive(Clone, Copy, Debug, Default)]
pub struct Receipt {
    pub stream: Stream,
    /// Rises with each call of the stream.
    pub number: u64,
    /// The caller has the answers to all calls below this number.
    pub answered_below: u64,
}

/// Terms that tokens refer to by name, so that they can be changed or revoked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub name: String,
    pub permissions: Option<String>,
    pub starts_on: Option<i64>,
    pub expires_on: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CorsRule {
    pub origins: Vec<String>,
    pub methods: Vec<String>,
    pub headers: Vec<String>,
    pub exposed_headers: Vec<String>,
    pub max_age_seconds: u32,
}

impl CorsRule {
    pub const METHODS: [&str; 8] = ["DELETE", "GET", "HEAD", "MERGE", "OPTIONS", "PATCH", "POST", "PUT"];

    /// Everything that a page on one of these origins may need. Chromium keeps no preflight for longer.
    pub fn admitting(origins: Vec<String>) -> Self {
        let (methods, any) = (Self::METHODS.map(String::from).into(), vec!["*".to_owned()]);
        Self { origins, methods, headers: any.clone(), exposed_headers: any, max_age_seconds: 7200 }
    }
}

/// What a server keeps about its account, besides tables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Properties {
    pub cors: Vec<CorsRule>,
    /// Settings of other protocols that are kept only to be given back, by name.
    pub foreign: Vec<(String, String)>,
}

impl Properties {
    pub fn change(&mut self, change: &PropertyChange) {
        change.cors.iter().for_each(|cors| self.cors.clone_from(cors));
        self.foreign.retain(|kept| change.foreign.iter().all(|given| given.0 != kept.0));
        self.foreign.extend_from_slice(&change.foreign);
    }
}

/// Leaves what it does not name as it is.
#[derive(Clone, Debug, Default)]
pub struct PropertyChange {
    pub cors: Option<Vec<CorsRule>>,
    pub foreign: Vec<(String, String)>,
}

/// What may be done to rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rights {
    pub read: bool,
    pub add: bool,
    pub update: bool,
    pub delete: bool,
}

impl Rights {
    pub const ALL: Self = Self { read: true, add: true, update: true, delete: true };

    pub fn of(letters: &str) -> Self {
        let [read, add, update, delete] = ['r', 'a', 'u', 'd'].map(|letter| letters.contains(letter));
        Self { read, add, update, delete }
    }

    pub fn check_read(self) -> Result<()> {
        require(self.read, "reading needs the permission r")
    }

    pub fn check(self, operation: &Operation) -> Result<()> {
        let condition = operation.condition.as_deref();
        let names_state = condition.is_some_and(|it| it.etag.is_some() || it.revision.is_some());
        let exists = condition.and_then(|it| it.exists).or(names_state.then_some(true));
        require(self.read || operation.filter().is_none(), "a condition on columns needs the permission r")?;
        // Whether it overflows would tell the value.
        let has_counters =
            matches!(&operation.action, Action::Update(update) if !update.increment.is_empty());
        require(self.read || !has_counters, "an increment needs the permission r")?;
        match (&operation.action, exists) {
            (Action::Delete, _) => require(self.delete, "deleting needs the permission d"),
            (Action::Insert, _) | (_, Some(false)) => {
                require(self.add, "adding a row needs the permission a")
            }
            (_, Some(true)) => require(self.update, "changing a row needs the permission u"),
            _ => require(
                self.add && self.update,
                "a write that may add or change a row needs the permissions a and u",
            ),
        }
    }
}

pub fn require(is_granted: bool, rule: &str) -> Result<()> {
    match is_granted {
        true => Ok(()),
        false => {
            Err(error!(Forbidden, "{rule}, which the token lacks")
                .known_as("AuthorizationPermissionMismatch"))
        }
    }
}
