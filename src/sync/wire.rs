//! The native protocol: POSTs to three fixed paths, so that one CORS preflight serves for hours.
//!
//! A body is the protocol's version and a postcard message. A refusal of the whole request is text:
//! the error's code, a colon and its message. `model::exchange` has the messages of [`Route::Sync`].

use bytes::Bytes;
use serde::de::{DeserializeOwned, value::StrDeserializer};
use serde::{Deserialize, Serialize};

use crate::model::access::Stream;
use crate::model::codec::{serialize, short_list};
use crate::model::exchange::Ticket;
use crate::model::value::Owned;
use crate::model::{Code, Error, Result};
use crate::{bail, error};

const VERSION: u8 = 1;
/// How long a server holds a [`Route::Wait`]. Proxies commonly give up after 30 or 60 seconds.
pub const WAIT_MILLIS: f64 = 25_000.0;
/// Calls are numbered this far apart, which leaves a number for each write of a `batch` across tables.
pub const CALL_STRIDE: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// [`Calls`], answered with a `Vec<Result<Answer>>`.
    Call,
    Sync,
    /// [`Topics`], answered with a `Vec<Result<Heard>>`.
    Wait,
}

impl Route {
    pub const ALL: [Self; 3] = [Self::Call, Self::Sync, Self::Wait];

    /// After the account's URL. No table of Azure's has such a name.
    pub fn path(self) -> &'static str {
        match self {
            Self::Call => "/$tabletide/call",
            Self::Sync => "/$tabletide/sync",
            Self::Wait => "/$tabletide/wait",
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Calls {
    /// For calls that take effect in order and once: the client's secret.
    pub stream: Option<Stream>,
    /// It has had the answers to all that it numbered below this.
    pub answered_below: u64,
    /// Sets a test server's clock.
    pub now: Option<i64>,
    #[serde(deserialize_with = "short_list")]
    pub calls: Vec<Call>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Call {
    pub number: u64,
    /// Packed, as for a local database.
    pub request: Bytes,
    /// The digest of the rows that a live query has, which need not be sent again.
    pub shown: Option<u64>,
    /// That of the transaction which the call is a step of, for the edge to find its shard.
    pub partition: Option<Owned>,
    /// The edge's router fills this in.
    pub slot: u16,
}

impl Call {
    pub fn of(request: Bytes) -> Self {
        Self { request, ..Self::default() }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Answer {
    /// Packed, one after another.
    pub values: Bytes,
    pub extra: Option<Owned>,
    pub lead: Option<Lead>,
}

/// Tells a live query or a tunnel what to wait for.
#[derive(Default, Serialize, Deserialize)]
pub struct Lead {
    pub ticket: Ticket,
    /// Those of a live query.
    pub tables: Vec<String>,
    pub partition: Vec<u8>,
    pub digest: u64,
    pub expires_in: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct Topics(#[serde(deserialize_with = "short_list")] pub Vec<Topic>);

#[derive(Serialize, Deserialize)]
pub struct Topic {
    pub table: String,
    /// In the place of the request's own.
    pub token: Option<String>,
    /// Empty for all.
    pub partition: Vec<u8>,
    pub since: Ticket,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Heard {
    pub has_changed: bool,
    pub ticket: Ticket,
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    serialize(&(VERSION, message))
}

pub fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    match body.split_first() {
        Some((&VERSION, message)) => match postcard::take_from_bytes(message) {
            Ok((message, [])) => Ok(message),
            _ => bail!(
                InvalidArgument,
                "the body is malformed, nested too deeply, or has a list of over 4,096 calls, writes or topics"
            ),
        },
        _ => bail!(InvalidArgument, "the body is not in version {VERSION} of Tabletide's protocol"),
    }
}

pub fn refusal_text(error: &Error) -> String {
    format!("{:?}: {error}", error.code())
}

pub fn parse_refusal(body: &[u8]) -> Option<Error> {
    let (code, message) = str::from_utf8(body).ok()?.split_once(": ")?;
    let code = Code::deserialize(StrDeserializer::<Error>::new(code)).ok()?;
    Some(Error::new(code, format_args!("{message}")))
}

impl serde::de::Error for Error {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        error!(InvalidArgument, "{message}")
    }
}
