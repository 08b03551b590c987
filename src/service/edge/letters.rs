//! What routers, shards and the directory tell each other. They trust one another.

use std::net::IpAddr;
use std::rc::Rc;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Request, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::broadcast::Order;
use super::cluster::ClusterSnapshot;
use super::{Site, Slots};
use crate::auth::Peer;
use crate::error;
use crate::kv::{Entries, Store};
use crate::model::access::{Reach, Rights};
use crate::model::codec::{deserialize, serialize};
use crate::model::runtime::{Task, boxed};
use crate::model::{Error, Result, exchange};
use crate::service::{Admitted, Front, Service, Visit};
use crate::sync::wire::Answer;
use crate::table::Tally;
use crate::table::catalog::Catalog;
use crate::table::feed::Purpose;
use crate::table::shard::Slot;
use crate::table::view::{Clock, Shard};

/// An HTTP request, or with a `status` its response.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Envelope {
    pub method: String,
    /// The whole URL.
    pub url: String,
    pub address: String,
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

impl Envelope {
    pub fn open(&self) -> Result<(Parts, Peer)> {
        let request = Request::builder().method(&self.method[..]).uri(&self.url);
        let request = self
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value.as_bytes()));
        let head = request
            .body(())
            .map_err(|_| error!(InvalidArgument, "the request's head is malformed"))?
            .into_parts()
            .0;
        let address = self.address.parse().unwrap_or(IpAddr::from([0; 16]));
        Ok((head, Peer { address, is_secure: self.url.starts_with("https:") }))
    }

    pub fn admit(&self, front: &Front, now: i64) -> Result<Admitted> {
        let (head, peer) = self.open()?;
        let mut visit = Visit::new(&head, front.route(&head), peer);
        front.admit(head, &mut visit, now)
    }

    pub fn with_body(&self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self.clone() }
    }

    pub fn of(response: Response<Bytes>) -> Self {
        let text = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
        };
        let (status, headers) = (response.status().as_u16(), response.headers().iter().map(text).collect());
        Self { status, headers, body: response.into_body(), ..Self::default() }
    }

    pub fn into_response(self) -> Response<Bytes> {
        let mut response = Response::new(self.body);
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_GATEWAY);
        let headers = self
            .headers
            .into_iter()
            .filter_map(|(name, value)| name.parse::<HeaderName>().ok().zip(value.parse().ok()));
        response.headers_mut().extend(headers);
        response
    }

    /// Fails if a call in a native response was refused.
    pub fn check(&self) -> Result<()> {
        self.read::<Vec<Result<Answer>>>()?.into_iter().try_for_each(|answer| answer.map(drop))
    }

    /// The message in a native response.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        match self.status {
            200 => crate::sync::wire::decode(&self.body),
            _ => Err(crate::sync::wire::parse_refusal(&self.body)
                .unwrap_or_else(|| Error::corrupt("a shard's answer cannot be decoded"))),
        }
    }
}

impl<S: Store> Service<S> {
    pub(super) async fn serve(&self, request: Envelope, abandoned: Task<'_, ()>) -> Result<Envelope> {
        let admitted = request
            .admit(&self.front, self.runtime.now())
            .and_then(|it| it.memory.grow(request.body.len()).map(|()| it));
        Ok(Envelope::of(match admitted {
            Ok(admitted) => boxed(self.handle(admitted, request.body, abandoned)).await,
            Err(error) => self.front.refuse(self.front.route(&request.open()?.0), &error, self.runtime.now()),
        }))
    }
}

/// Entries on their way. A value of `None` deletes.
pub type Pairs = Vec<(Bytes, Option<Bytes>)>;

pub fn pair(key: &[u8], value: Option<&[u8]>) -> (Bytes, Option<Bytes>) {
    (Bytes::copy_from_slice(key), value.map(Bytes::copy_from_slice))
}

pub fn entries_of(pairs: &Pairs) -> Entries {
    let mut entries = Entries::default();
    pairs.iter().for_each(|(key, value)| entries.push(key, value.as_deref()));
    entries.sort();
    entries
}

/// What the sender takes a shard to be. One that is otherwise answers `Moved`, and does nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub slots: Slots,
    /// Counts the changes of schema, of policies and of CORS rules.
    pub schema: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub id: u32,
    pub slots: Slots,
}

/// All that a router needs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Map {
    pub schema: u64,
    pub epoch: u64,
    /// In order of their slots.
    pub members: Vec<Member>,
    /// One shard's shared entries, for its catalog.
    pub shared: Pairs,
}

impl Map {
    pub async fn catalog(self: &Rc<Self>) -> Result<Rc<Catalog>> {
        Ok(Shard::load(&ClusterSnapshot::outline(self.clone()), Rc::default()).await?.catalog)
    }

    pub fn owner(&self, slot: Slot) -> usize {
        self.members.partition_point(|member| member.slots.end <= slot).min(self.members.len() - 1)
    }

    pub fn stamp(&self, at: usize) -> Stamp {
        Stamp { slots: self.members[at].slots.clone(), schema: self.schema }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Letter {
    pub stamp: Option<Stamp>,
    pub test_time: Option<i64>,
    pub ask: Ask,
}

/// How far a move has copied: first by key, and then through the log of what has been written meanwhile.
#[derive(Clone, Serialize, Deserialize)]
pub enum Copied {
    UpTo(Bytes),
    /// The number of a commit, and how many of its keys are done.
    Logged(u64, usize),
}

#[derive(Serialize, Deserialize)]
pub enum Ask {
    /// Answered with an [`Envelope`].
    Serve(Envelope),
    /// The same, for a request that waits for a change. One of its shards counts it.
    Wait {
        request: Envelope,
        is_counted: bool,
    },
    /// The same, for a request that changes the schema to its version `schema`.
    Define {
        request: Envelope,
        schema: u64,
        floor: Clock,
    },
    /// Finishes the indexes of this table.
    Build(String),
    /// Answered with each request's verdicts.
    Push {
        requests: Vec<exchange::Request>,
        reach: Option<Reach>,
        rights: Rights,
        purpose: Purpose,
    },
    Clock,
    /// The same, once the requests under way have ended. It then takes none until its next `Pin`.
    StandStill,
    /// Adds this to its own, and answers with a [`Report`].
    Report(Tally),
    /// Answered with the snapshot's id and its shared entries. The search indexes of `searched` are made current first.
    Pin {
        floor: Clock,
        searched: Vec<String>,
        is_lasting: bool,
        is_still: bool,
        /// Of the router's earlier reads.
        traffic: Tally,
    },
    Get {
        pin: u64,
        keys: Vec<Bytes>,
    },
    /// Answered with entries, and whether there may be more.
    Scan {
        pin: u64,
        range: [Bytes; 2],
        is_backward: bool,
        most: usize,
    },
    Size,
    /// See [`super::moving`] for these.
    Offer(Slots),
    Copy(Copied),
    Load {
        slots: Slots,
        entries: Pairs,
    },
    Release(Slots),
    Adopt {
        slots: Slots,
        shared: Pairs,
        schema: u64,
    },
    Forget,
    /// For the directory, as are the rest.
    Map,
    Split(Slot),
    /// With the shard after it.
    Merge(Slot),
    /// Answered with the responses that count, and the map after it.
    Broadcast(Order),
    Restore {
        number: u64,
        entries: Bytes,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub stored_bytes: u64,
    pub waiting_clients: i64,
    pub traffic: Tally,
}

pub fn object_name(id: u32) -> String {
    format!("shard {id}")
}

impl Site {
    pub(super) fn letter(&self, stamp: Option<Stamp>, ask: Ask) -> Vec<u8> {
        serialize(&Letter { stamp, test_time: self.test_time.get(), ask })
    }

    pub(super) fn read_letter(&self, bytes: &[u8]) -> Result<Letter> {
        deserialize(bytes, "a letter")
            .inspect(|letter: &Letter| self.test_time.update(|time| letter.test_time.or(time)))
    }

    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        object: &str,
        stamp: Option<Stamp>,
        ask: Ask,
    ) -> Result<T> {
        answer_in(&self.post.ask(object, self.letter(stamp, ask)).await?)
    }

    pub(super) async fn serve_on_all(&self, map: &Map, request: &Envelope) -> Result<Vec<Envelope>> {
        fan_out((0..map.members.len()).map(|at| self.ask_member(map, at, Ask::Serve(request.clone())))).await
    }

    pub(super) async fn ask_member<T: DeserializeOwned>(&self, map: &Map, at: usize, ask: Ask) -> Result<T> {
        self.ask(&object_name(map.members[at].id), Some(map.stamp(at)), ask).await
    }
}

pub fn answer_in<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    deserialize::<Result<T>>(bytes, "an answer")?
}

pub fn answer<T: Serialize>(outcome: Result<T>) -> Vec<u8> {
    serialize(&outcome)
}

pub fn moved() -> Error {
    error!(Moved, "the shards are changing; try again shortly")
}

/// A Worker has six connections at a time.
const FAN_OUT: usize = 6;

/// In order, and all to their end, even if one fails.
pub async fn fan_out<T>(work: impl Iterator<Item = impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    use futures_util::StreamExt;
    futures_util::stream::iter(work).buffered(FAN_OUT).collect::<Vec<_>>().await.into_iter().collect()
}
