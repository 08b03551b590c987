//! A browser profile: one disk, one skewed clock, and tabs that sync it.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use serde_json::{Value as Json, json};
use tabletide::auth::{DEV_ACCOUNT, Terms};
use tabletide::kv::lsm::{Config, Lsm};
use tabletide::model::runtime::{Runtime, Task};
use tabletide::sync::{Link, Syncer, Tabs, Tokens};

use super::network::{Connection, URL, Wire, key};
use crate::support::{Client, Disk, Tab};

pub fn schema() -> Json {
    json!({
        "t": { "key": { "p": "string", "id": "integer" }, "maxVersions": 3, "synced": true, "indexes": { "byV": { "key": ["v"] } } },
        "log": { "key": { "p": "string", "id": "autoIncrement" }, "synced": true },
    })
}

/// The first and the last partition.
pub type Range = (&'static str, &'static str);

pub struct Device {
    pub wire: Rc<Wire>,
    /// Has the true time.
    main: Rc<Tab>,
    pub disk: Rc<Disk>,
    skew: i64,
    pub is_offline: Rc<Cell<bool>>,
    pub range: Cell<Range>,
    pub may_read: Cell<bool>,
    /// Every partition that one of its tokens has let it read.
    pub seen: RefCell<Vec<Range>>,
    windows: RefCell<Vec<Weak<Channel>>>,
}

pub struct Window {
    pub tab: Rc<Tab>,
    pub client: Client,
    pub syncer: Rc<Syncer<Lsm>>,
}

type Listener = Box<dyn Fn(&[u8])>;

struct Channel {
    device: Rc<Device>,
    tab: Rc<Tab>,
    listener: RefCell<Option<Listener>>,
}

impl Device {
    pub fn new(wire: &Rc<Wire>, main: &Rc<Tab>, disk: Rc<Disk>, range: Range) -> Rc<Self> {
        let skew = main.pick(&[0, 0, 365 * 86_400_000, -365 * 86_400_000, 5000]);
        let (wire, main, (is_offline, seen, windows)) = (wire.clone(), main.clone(), Default::default());
        Rc::new(Self {
            wire,
            main,
            disk,
            skew,
            is_offline,
            range: Cell::new(range),
            may_read: Cell::new(true),
            seen,
            windows,
        })
    }

    pub async fn open(self: &Rc<Self>) -> Window {
        let tab = self.main.world.tab();
        tab.skew.set(self.skew);
        let client =
            Client::open(&self.disk, &tab, Config { flush_bytes: 32 << 10, ..Config::with_cache(1 << 20) })
                .await
                .unwrap();
        client.call(json!(["declare", schema()])).await.unwrap();
        let channel =
            Rc::new(Channel { device: self.clone(), tab: tab.clone(), listener: RefCell::default() });
        self.windows.borrow_mut().push(Rc::downgrade(&channel));
        let syncer = Syncer::start(client.0.clone(), self.link(&tab), self.clone(), channel);
        Window { tab, client, syncer }
    }

    pub fn link(&self, tab: &Rc<Tab>) -> Rc<Link> {
        let network = Connection { wire: self.wire.clone(), is_offline: self.is_offline.clone() };
        Link::new(URL, Rc::new(network), tab.clone()).unwrap()
    }
}

/// Tokens last two seconds at most.
impl Tokens for Device {
    fn fetch(&self, table: &str) -> Task<'static, Result<String, String>> {
        let (first, last) = self.range.get();
        self.seen.borrow_mut().extend(self.may_read.get().then_some((first, last)));
        let terms = Terms {
            table: Some(if table.is_empty() { "t" } else { table }.into()),
            permissions: Some(if self.may_read.get() { "raud" } else { "aud" }.into()),
            expires_on: Some(self.main.now() + 2000),
            start_partition: Some(first.into()),
            end_partition: Some(last.into()),
            ..Terms::default()
        };
        let token = terms.sign(DEV_ACCOUNT, &key()).unwrap();
        Box::pin(std::future::ready(Ok(token)))
    }
}

impl Tabs for Channel {
    fn announce(&self, message: &[u8]) {
        for peer in self
            .device
            .windows
            .borrow()
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|peer| !std::ptr::eq(&**peer, self))
        {
            let message = message.to_vec();
            peer.tab.clone().start(async move {
                // Taken out, because it may end its own listening.
                let listener = peer.listener.take();
                listener.iter().for_each(|listener| listener(&message));
                peer.listener.replace(listener);
            });
        }
    }

    fn listen(&self, listener: Option<Listener>) {
        self.listener.replace(listener);
    }
}
