//! The service on many objects, each with storage of its own: Cloudflare's Durable Objects.
//!
//! A [`Router`] checks a request and hands it to the shard that has its partition. What spans
//! shards it splits, or runs itself on a merged snapshot of them. One directory knows the shards,
//! orders changes of schema, and moves slots. `docs/edge.md` has the rules.

mod broadcast;
mod cluster;
mod directory;
mod either;
mod letters;
mod moving;
mod object;
mod place;
mod restore;
mod router;
mod shard;
mod store;

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use serde::Deserialize;

pub use self::letters::Envelope;
pub use self::object::Object;
pub(super) use self::place::Detour;
pub use self::router::Router;
use super::{Front, Options};
use crate::auth::{Account, AccountKey};
use crate::kv::{Direction, Entries, KeyRange};
use crate::model::runtime::{Runtime, Task};
use crate::model::{Result, parse};
use crate::table::shard::Slot;

type Slots = Range<Slot>;

/// One object's ordered storage. A call is a transaction, and is durable before any later message leaves.
pub trait Disk {
    /// In the order of `keys`. One that is missing has no value.
    fn get(&self, keys: &[&[u8]]) -> Result<Entries>;
    /// The first `most` entries, or fewer if they are large. None only at the end.
    fn scan(&self, range: &KeyRange, direction: Direction, most: usize) -> Result<Entries>;
    /// Each key is there once.
    fn write(&self, writes: &Entries) -> Result<()>;
    fn size(&self) -> u64;
    /// Has the object's `tend` called at this time or soon after, also if it has been put to sleep.
    fn wake_at(&self, millis: i64);
}

/// The way to the other objects.
pub trait Post {
    fn ask(&self, object: &str, letter: Vec<u8>) -> Task<'static, Result<Vec<u8>>>;
    /// The same for an answer that may take long. The object may sleep meanwhile, and dropping the task gives up.
    fn await_answer(&self, object: &str, letter: Vec<u8>) -> Task<'static, Result<Vec<u8>>>;
}

const DIRECTORY: &str = "directory";

/// The same for all objects of an account.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    pub account: String,
    pub keys: Vec<String>,
    #[serde(default)]
    pub cors_origins: Vec<String>,
    /// Are declared whenever they differ from the last time.
    pub tables: Option<serde_json::Value>,
    /// At the account's first request.
    pub shards: Option<Slot>,
    /// A shard splits above either.
    pub split_bytes: Option<u64>,
    pub split_requests_per_second: Option<u32>,
    #[serde(default)]
    pub test_clock: bool,
}

/// What the host gives a router or an object.
#[derive(Clone)]
pub struct Site {
    pub settings: Rc<Settings>,
    pub post: Rc<dyn Post>,
    pub runtime: Rc<dyn Runtime>,
    /// The tables' time, if a test has set it.
    pub test_time: Rc<Cell<Option<i64>>>,
}

/// An isolate has 128 MB for all that runs in it.
const REQUEST_MEMORY: usize = 72 << 20;

impl Site {
    fn front(&self) -> Result<std::sync::Arc<Front>> {
        let Settings { account, keys, cors_origins, .. } = &*self.settings;
        let account = Account {
            name: account.clone(),
            keys: keys.iter().map(|key| AccountKey::parse(key)).collect::<Result<_>>()?,
        };
        let origins = cors_origins.iter().map(|origin| parse::origin(origin)).collect::<Result<_>>()?;
        Ok(Front::new(account, origins, REQUEST_MEMORY, self.runtime.random() as i64))
    }

    fn options(&self) -> Options {
        let time = self.test_time.clone();
        Options {
            set_time: self.settings.test_clock.then(|| Box::new(move |now| time.set(Some(now))) as _),
            ..Options::default()
        }
    }

    fn table_clock(&self) -> Rc<dyn Runtime> {
        Rc::new(TableClock(self.clone()))
    }
}

struct TableClock(Site);

impl Runtime for TableClock {
    fn now(&self) -> i64 {
        self.0.test_time.get().unwrap_or_else(|| self.0.runtime.now())
    }

    fn uptime(&self) -> f64 {
        self.0.runtime.uptime()
    }

    fn sleep(&self, millis: f64) -> Task<'static, ()> {
        self.0.runtime.sleep(millis)
    }

    fn doze(&self, millis: f64) -> Task<'static, ()> {
        self.0.runtime.doze(millis)
    }

    fn hold(&self, millis: f64) -> Task<'static, ()> {
        self.0.runtime.hold(millis)
    }

    fn yield_now(&self) -> Task<'static, ()> {
        self.0.runtime.yield_now()
    }

    fn spawn(&self, task: Task<'static, ()>) {
        self.0.runtime.spawn(task);
    }

    fn random(&self) -> u64 {
        self.0.runtime.random()
    }
}
