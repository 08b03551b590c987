//! The real routers, shards and directory on simulated objects. Letters are late or lost, and an
//! object may die before or after any write.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use bytes::Bytes;
use http::Response;
use http::request::Parts;
use serde_json::{Value as Json, json};
use tabletide::auth::{DEV_ACCOUNT, DEV_KEY, Terms};
use tabletide::error;
use tabletide::kv::{Direction, Entries, KeyRange};
use tabletide::model::Result;
use tabletide::model::runtime::{Runtime, Task, unless};
use tabletide::service::edge::{Disk, Envelope, Object, Post, Router, Settings, Site};
use tokio::sync::{Notify, oneshot};

use super::network::{Host, URL, key};
use crate::support::Tab;

#[derive(Default)]
struct Storage {
    entries: RefCell<BTreeMap<Vec<u8>, Vec<u8>>>,
    alarm: Cell<Option<i64>>,
}

/// One life of an object or of a router.
struct Life {
    cloud: Rc<Cloud>,
    tab: Rc<Tab>,
    storage: Rc<Storage>,
    ended: Notify,
}

pub struct Cloud {
    main: Rc<Tab>,
    settings: Rc<Settings>,
    routers: [Rc<Router>; 3],
    storages: RefCell<BTreeMap<String, Rc<Storage>>>,
    awake: RefCell<BTreeMap<String, (Rc<Life>, Object)>>,
    /// The chance of each mishap, for one letter or write.
    pub trouble: Cell<f64>,
}

impl Cloud {
    pub fn new(main: &Rc<Tab>) -> Rc<Self> {
        let settings = json!({ "account": DEV_ACCOUNT, "keys": [DEV_KEY], "shards": main.pick(&[1, 2, 5]) });
        let (routers, storages, awake, trouble) = Default::default();
        let settings = serde_json::from_value(settings).unwrap();
        let cloud = Rc::new(Self { main: main.clone(), settings, routers, storages, awake, trouble });
        main.start(cloud.clone().ring_alarms());
        cloud
    }

    fn begin_life(self: &Rc<Self>, storage: Rc<Storage>) -> (Rc<Life>, Site) {
        let tab = self.main.world.tab();
        tab.skew.set(self.main.below(40) as i64 - 20);
        let life = Rc::new(Life { cloud: self.clone(), tab: tab.clone(), storage, ended: Notify::new() });
        let site = Site {
            settings: self.settings.clone(),
            post: life.clone(),
            runtime: tab,
            test_time: Rc::default(),
        };
        (life, site)
    }

    fn wake(self: &Rc<Self>, name: &str) -> (Rc<Life>, Object) {
        self.awake.borrow_mut().retain(|_, (life, _)| !life.tab.is_dead.get());
        let open = || {
            let (life, site) =
                self.begin_life(self.storages.borrow_mut().entry(name.into()).or_default().clone());
            (life.clone(), Object::open(name, site, life).unwrap())
        };
        self.awake.borrow_mut().entry(name.into()).or_insert_with(open).clone()
    }

    async fn ring_alarms(self: Rc<Self>) {
        loop {
            self.main.sleep(200.0).await;
            let storages = self.storages.borrow().clone();
            for (name, storage) in storages {
                if storage.alarm.get().is_some_and(|due| due <= self.main.now()) {
                    storage.alarm.set(None);
                    let ((life, object), main) = (self.wake(&name), self.main.clone());
                    self.main.start(async move {
                        // As Cloudflare does, for an alarm that failed.
                        if life.run(async move { object.tend().await }).await != Some(Ok(())) {
                            storage.alarm.update(|due| due.or(Some(main.now() + 2000)));
                        }
                    });
                }
            }
        }
    }

    async fn travel(&self) -> Option<()> {
        let longest = if self.main.chance(self.trouble.get()) { 1000 } else { 3 };
        self.main.sleep(self.main.below(longest) as f64).await;
        (!self.main.chance(self.trouble.get())).then_some(())
    }

    async fn deliver(
        self: Rc<Self>,
        name: String,
        letter: Vec<u8>,
        abandoned: Option<Task<'static, ()>>,
    ) -> Option<Vec<u8>> {
        self.travel().await?;
        let (life, object) = self.wake(&name);
        let answer = life.run(async move { object.receive(&letter, abandoned).await }).await?;
        self.travel().await.map(|()| answer)
    }

    /// Lists the shards, after the move that `query` asks for.
    pub async fn shards(self: Rc<Self>, query: &str) -> Option<Vec<Json>> {
        let (resource_types, permissions) = (Some("s".into()), Some("rw".into()));
        let terms = Terms {
            resource_types,
            permissions,
            expires_on: Some(self.main.now() + 60_000),
            ..Terms::default()
        };
        let request = http::Request::post(format!("{URL}/$tabletide/shards?{query}")).header(
            "authorization",
            format!("SharedAccessSignature {}", terms.sign(DEV_ACCOUNT, &key()).unwrap()),
        );
        let response = self.serve(request.body(()).unwrap().into_parts().0, Bytes::new()).await?;
        serde_json::from_slice(response.body()).ok()
    }

    /// Those that hold more than their own state.
    pub fn objects_in_use(&self) -> usize {
        self.storages.borrow().values().filter(|storage| storage.entries.borrow().len() > 1).count()
    }
}

impl Host for Cloud {
    fn serve(self: Rc<Self>, head: Parts, body: Bytes) -> Task<'static, Option<Response<Bytes>>> {
        let ((life, site), router) = (self.begin_life(Rc::default()), self.main.pick(&self.routers));
        let headers =
            head.headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()));
        let (method, url) = (head.method.to_string(), head.uri.to_string());
        let request = Envelope { method, url, headers: headers.collect(), ..Envelope::default() };
        let work = async move { router.handle(site, request, Box::pin(async { Ok(body) })).await };
        Box::pin(async move { life.run(work).await.map(Envelope::into_response) })
    }

    /// Ends an object, or starts a split or a merge.
    fn upset(self: Rc<Self>) -> Task<'static, ()> {
        let lives: Vec<_> = self.awake.borrow().values().map(|awake| awake.0.clone()).collect();
        match self.main.pick(&["kill", "trouble", "split", "split", "merge", "merge"]) {
            "kill" => lives.get(self.main.below(lives.len() + 1)).iter().for_each(|life| life.end()),
            "trouble" => self.trouble.set(self.main.pick(&[0.0, 0.003, 0.02])),
            reshape => {
                let (query, cloud) = (format!("{reshape}={}", self.main.below(4096)), self.clone());
                self.main.start(async move { drop(cloud.shards(&query).await) });
            }
        }
        Box::pin(async {})
    }

    fn calm(&self) {
        self.trouble.set(0.0);
    }
}

impl Life {
    fn end(&self) {
        self.tab.is_dead.set(true);
        self.ended.notify_waiters();
    }

    async fn run<T: 'static>(&self, work: impl Future<Output = T> + 'static) -> Option<T> {
        let (sender, outcome) = oneshot::channel();
        self.tab.start(async move { drop(sender.send(work.await)) });
        unless(self.ended.notified(), outcome).await?.ok().filter(|_| !self.tab.is_dead.get())
    }

    fn survive(&self) -> Result<()> {
        if self.tab.chance(self.cloud.trouble.get()) {
            self.end();
        }
        if self.tab.is_dead.get() { Err(error!(StorageUnavailable, "the object has died")) } else { Ok(()) }
    }

    fn send(
        &self,
        name: &str,
        letter: Vec<u8>,
        abandoned: Option<Task<'static, ()>>,
    ) -> Task<'static, Result<Vec<u8>>> {
        let ((sender, answer), delivery) =
            (oneshot::channel(), self.cloud.clone().deliver(name.into(), letter, abandoned));
        if !self.tab.is_dead.get() {
            self.cloud.main.start(async move { drop(delivery.await.map(|answer| sender.send(answer))) });
        }
        Box::pin(async { answer.await.map_err(|_| error!(StorageUnavailable, "a shard did not answer")) })
    }
}

impl Post for Life {
    fn ask(&self, object: &str, letter: Vec<u8>) -> Task<'static, Result<Vec<u8>>> {
        self.send(object, letter, None)
    }

    fn await_answer(&self, object: &str, letter: Vec<u8>) -> Task<'static, Result<Vec<u8>>> {
        let (socket, closed) = oneshot::channel::<()>();
        let answer = self.send(object, letter, Some(Box::pin(async { drop(closed.await) })));
        Box::pin(async move { (answer.await, socket).0 })
    }
}

impl Disk for Life {
    fn get(&self, keys: &[&[u8]]) -> Result<Entries> {
        let (entries, mut found) = (self.storage.entries.borrow(), Entries::default());
        keys.iter().for_each(|key| found.push(key, entries.get(*key).map(Vec::as_slice)));
        Ok(found)
    }

    fn scan(&self, range: &KeyRange, direction: Direction, most: usize) -> Result<Entries> {
        let (entries, mut page) = (self.storage.entries.borrow(), Entries::default());
        let mut inside = entries.range(range.start.clone()..range.end.clone().max(range.start.clone()));
        let taken =
            std::iter::from_fn(|| direction.take_next(&mut inside)).take(most.min(1 + self.tab.below(60)));
        taken.for_each(|(key, value)| page.push(key, Some(value)));
        Ok(page)
    }

    fn write(&self, writes: &Entries) -> Result<()> {
        self.survive()?;
        for (key, value) in writes.iter() {
            let mut entries = self.storage.entries.borrow_mut();
            match value {
                Some(value) => entries.insert(key.into(), value.into()),
                None => entries.remove(key),
            };
        }
        self.survive()
    }

    fn size(&self) -> u64 {
        self.storage.entries.borrow().len() as u64
    }

    fn wake_at(&self, millis: i64) {
        if !self.tab.is_dead.get() {
            self.storage.alarm.set(Some(millis));
        }
    }
}
