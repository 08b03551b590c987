//! The real service on a simulated disk, behind a network that loses, repeats and reorders.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use tabletide::auth::{Account, AccountKey, DEV_ACCOUNT, DEV_KEY, Peer};
use tabletide::kv::lsm::{Config, Lsm};
use tabletide::model::runtime::{Runtime, Task, unless};
use tabletide::service::{Front, Options, Service};
use tabletide::sync::{HttpRequest, HttpResponse, Network};
use tokio::sync::{Notify, oneshot};

use crate::support::{Client, Disk, Tab};

pub const URL: &str = "http://server/devstoreaccount1";

pub fn key() -> AccountKey {
    AccountKey::parse(DEV_KEY).unwrap()
}

struct Process {
    tab: Rc<Tab>,
    front: Arc<Front>,
    service: Rc<Service<Lsm>>,
    client: Client,
    died: Notify,
}

pub struct Server {
    wire: Rc<Tab>,
    pub disk: RefCell<Rc<Disk>>,
    process: RefCell<Option<Rc<Process>>>,
    /// The chance of each mishap, for one message.
    pub trouble: Cell<f64>,
    /// A proxy refuses larger bodies.
    pub largest_body: Cell<usize>,
    /// No message is in flight for as long as a restore takes.
    restores: Cell<u32>,
}

impl Server {
    pub async fn new(main: &Rc<Tab>) -> Rc<Self> {
        let (disk, process, trouble, restores) = Default::default();
        let server = Self {
            wire: main.world.tab(),
            disk,
            process,
            trouble,
            largest_body: Cell::new(usize::MAX),
            restores,
        };
        server.start().await;
        Rc::new(server)
    }

    pub async fn start(&self) {
        let (tab, disk) = (self.wire.world.tab(), self.disk.borrow().clone());
        let client = Client::open(&disk, &tab, Config::with_cache(1 << 20)).await.unwrap();
        let front =
            Front::new(Account { name: DEV_ACCOUNT.into(), keys: vec![key()] }, Vec::new(), 1 << 30, 0);
        let service =
            Service::start(client.0.clone(), front.clone(), tab.clone(), Options::default()).await.unwrap();
        self.process.replace(Some(Rc::new(Process { tab, front, service, client, died: Notify::new() })));
    }

    pub fn kill(&self) {
        if let Some(process) = self.process.take() {
            process.tab.is_dead.set(true);
            process.died.notify_waiters();
        }
    }

    pub async fn restore(&self, backup: Rc<Disk>) {
        self.kill();
        self.restores.update(|count| count + 1);
        self.disk.replace(backup);
        self.start().await;
    }

    /// Goes straight to the engine.
    pub fn client(&self) -> Client {
        self.process.borrow().as_ref().unwrap().client.clone()
    }

    async fn travel(&self) -> Option<()> {
        let longest = if self.wire.chance(self.trouble.get()) { 3000 } else { 8 };
        self.wire.sleep(self.wire.below(longest) as f64).await;
        (!self.wire.chance(self.trouble.get())).then_some(())
    }

    async fn deliver(self: Rc<Self>, head: http::request::Parts, body: bytes::Bytes) -> Option<HttpResponse> {
        let restores = self.restores.get();
        self.travel().await?;
        if body.len() > self.largest_body.get() {
            return Some(HttpResponse { status: 413, retry_after: None, body: Default::default() });
        }
        let process = self.process.borrow().clone().filter(|_| restores == self.restores.get())?;
        let ((sender, response), own) = (oneshot::channel(), process.clone());
        process.tab.start(async move {
            let (route, peer) =
                (own.front.route(&head), Peer { address: [127, 0, 0, 1].into(), is_secure: false });
            let mut visit = tabletide::service::Visit::new(&head, route, peer);
            drop(sender.send(match own.front.admit(head, &mut visit, own.tab.now()) {
                Ok(request) => own.service.handle(request, body, Box::pin(std::future::pending())).await,
                Err(error) => own.front.refuse(route, &error, 0),
            }));
        });
        let response = unless(process.died.notified(), response).await?.ok()?;
        self.travel().await?;
        Some(HttpResponse {
            status: response.status().as_u16(),
            retry_after: None,
            body: response.into_body(),
        })
    }
}

pub struct Connection {
    pub server: Rc<Server>,
    pub is_offline: Rc<Cell<bool>>,
}

impl Network for Connection {
    fn post(
        &self,
        HttpRequest { url, headers, body, .. }: HttpRequest,
    ) -> Task<'static, Result<HttpResponse, String>> {
        let request =
            headers.into_iter().fold(http::Request::post(url), |it, (name, value)| it.header(name, value));
        let (head, server) = (request.body(()).unwrap().into_parts().0, &self.server);
        let (sender, response) = oneshot::channel();
        if !self.is_offline.get() {
            if server.wire.chance(server.trouble.get()) {
                let (copy, pause) =
                    (server.clone().deliver(head.clone(), body.clone()), server.wire.below(500));
                let (pause, own, restores) =
                    (server.wire.sleep(pause as f64), server.clone(), server.restores.get());
                server.wire.start(async move {
                    pause.await;
                    if own.restores.get() == restores {
                        copy.await;
                    }
                });
            }
            let delivery = server.clone().deliver(head, body);
            server.wire.start(async move { drop(delivery.await.map(|response| sender.send(response))) });
        }
        Box::pin(async { response.await.map_err(|_| "the connection broke".to_owned()) })
    }
}
