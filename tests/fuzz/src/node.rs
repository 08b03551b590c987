//! A database in memory, as a device or a server has it. Each input gets a fresh copy.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;

use tabletide::database::Database;
use tabletide::kv::Store;
use tabletide::kv::lsm::{Config, Lsm, MemoryRecords};
use tabletide::model::Result;
use tabletide::model::runtime::{Runtime, unless};
use tabletide::model::value::{Owned, Value};
use tabletide::table::Engine;
use tabletide::transfer::Port;

use crate::server::Server;
use crate::world::{Tab, World};
use crate::{notation, script};

pub static IS_VERBOSE: LazyLock<bool> = LazyLock::new(|| std::env::var_os("FUZZ_VERBOSE").is_some());
pub static IMAGES: LazyLock<Images> = LazyLock::new(|| World::run(1, Images::make));

const PATIENCE_MILLIS: f64 = 30_000.0;

/// The journal and the blocks.
#[derive(Clone, Default)]
pub struct Image(pub [BTreeMap<u64, Vec<u8>>; 2]);

pub struct Images {
    pub server: Image,
    /// It has rows and has never synced.
    pub new_device: Image,
    /// It has synced, and since then both sides have written.
    pub device: Image,
}

#[derive(Clone)]
pub struct Node {
    pub tab: Rc<Tab>,
    pub store: Lsm,
    pub database: Rc<Database<Lsm>>,
    records: Rc<MemoryRecords>,
}

/// Shows an error if asked to, which tells whether a seed is as valid as it is meant to be.
pub fn seen<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| IS_VERBOSE.then(|| eprintln!("refused: {error}")).unwrap_or_default()).ok()
}

impl Image {
    pub fn of(records: &MemoryRecords) -> Self {
        Self([records.journal.borrow().clone(), records.blocks.borrow().clone()])
    }

    pub fn records(&self) -> Rc<MemoryRecords> {
        let [journal, blocks] = self.0.clone().map(Into::into);
        Rc::new(MemoryRecords { journal, blocks })
    }

    pub async fn open(&self, tab: &Rc<Tab>) -> Node {
        self.open_after(tab, async |_| {}).await
    }

    /// `prepare` has the store before any engine has seen it.
    pub async fn open_after(&self, tab: &Rc<Tab>, prepare: impl AsyncFnOnce(&Lsm)) -> Node {
        let records = self.records();
        // Small blocks, so that an input expands only what it reads.
        let config = Config { block_bytes: 1024, ..Config::with_cache(1 << 20) };
        let store = Lsm::open(records.clone(), tab.clone(), config).await.unwrap();
        prepare(&store).await;
        let database = Rc::new(Database::new(Engine::new(store.clone(), tab.clone())));
        Node { tab: tab.clone(), store, database, records }
    }
}

impl Images {
    async fn make(tab: Rc<Tab>) -> Self {
        let (origin, device) = (Image::default().open(&tab).await, Image::default().open(&tab).await);
        origin.must(&script::TABLES.replace("synced: true", "")).await;
        origin.must(&[script::ROWS, &script::wide_row(), "[compact]"].concat()).await;
        device.must(&[script::TABLES, script::ROWS, script::CHANGES].concat()).await;
        let (new_device, server) = (device.image().await, Server::start(&origin).await.unwrap());
        let device = Image::default().open(&tab).await;
        device
            .must(&[script::TABLES, "[put log { team: b }] [insert jobs { team: a id: 1 }]"].concat())
            .await;
        server.sync(&device).await;
        device.must(&["[compact]", script::CHANGES].concat()).await;
        origin.must(script::CHANGES).await;
        Self { server: origin.image().await, new_device, device: device.image().await }
    }

    pub fn pick(&self, choice: u8) -> &Image {
        [&self.server, &self.device][usize::from(choice & 1)]
    }
}

impl Node {
    /// Gives what it answers besides its values.
    pub async fn call(&self, request: Owned) -> Result<Option<Owned>> {
        let is_method = |name| request.items().next().is_some_and(|method| method == Owned::text(name));
        let may_wait = matches!(request.value(), Value::Array(_))
            && ["watch", "readTunnel"].map(is_method) != [false; 2];
        let patience = self.tab.sleep(if may_wait { 100.0 } else { PATIENCE_MILLIS });
        match unless(patience, self.database.clone().call(request)).await {
            Some(answer) => answer.map(|answer| answer.1),
            None if may_wait => Ok(None),
            None => panic!("a call is never answered"),
        }
    }

    /// Makes the calls. An argument or option `$last` is the last token that one has given.
    pub async fn run(&self, calls: impl AsRef<[u8]>, mut last: Owned) -> Owned {
        for request in notation::values(calls) {
            let answer = seen(self.call(with_token(request, &last)).await).flatten();
            last = answer.and_then(|answer| token_in(answer.value())).unwrap_or(last);
        }
        last
    }

    async fn must(&self, calls: &str) {
        for request in notation::values(calls) {
            self.call(request).await.unwrap();
        }
    }

    /// Runs one of the probes, and gives background work a turn.
    pub async fn probe(&self, choice: u8) {
        self.run(script::PROBES[usize::from(choice) % script::PROBES.len()], Owned::default()).await;
        self.tab.sleep(1500.0).await;
    }

    async fn image(&self) -> Image {
        self.store.compact().await.unwrap();
        Image::of(&self.records)
    }
}

fn token_in(answer: Value<'_>) -> Option<Owned> {
    match answer {
        Value::Object(fields) => token_in(fields.get(b"token").or(fields.get(b"position"))?.value()),
        Value::Array(items) => token_in(items.last()?.value()),
        other => Some(other.into()),
    }
}

fn with_token(value: Owned, token: &Owned) -> Owned {
    match value.value() {
        Value::String(b"$last") => token.clone(),
        Value::Array(items) => Owned::array(items.map(|item| with_token(item.into(), token))),
        Value::Object(fields) => Owned::object(fields.map(|(name, it)| (name, with_token(it.into(), token)))),
        _ => value,
    }
}
