//! The real service on a simulated disk.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use http::request::Parts;
use tabletide::auth::{Account, DEV_ACCOUNT, Peer};
use tabletide::kv::lsm::{Config, Lsm};
use tabletide::model::runtime::{Runtime, Task, unless};
use tabletide::service::{Front, Options, Service, Visit};
use tokio::sync::{Notify, oneshot};

use super::network::{Host, key};
use crate::support::{Client, Disk, Tab};

struct Process {
    tab: Rc<Tab>,
    front: Arc<Front>,
    service: Rc<Service<Lsm>>,
    client: Client,
    died: Notify,
}

pub struct Server {
    main: Rc<Tab>,
    disk: RefCell<Rc<Disk>>,
    backup: RefCell<Option<Rc<Disk>>>,
    process: RefCell<Option<Rc<Process>>>,
    restores: Cell<u32>,
}

impl Server {
    pub async fn new(main: &Rc<Tab>) -> Rc<Self> {
        let (disk, backup, process, restores) = Default::default();
        let server = Self { main: main.clone(), disk, backup, process, restores };
        server.start().await;
        Rc::new(server)
    }

    pub async fn start(&self) {
        let (tab, disk) = (self.main.world.tab(), self.disk.borrow().clone());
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

    /// Goes straight to the engine.
    pub fn client(&self) -> Client {
        self.process.borrow().as_ref().unwrap().client.clone()
    }
}

impl Host for Server {
    fn serve(self: Rc<Self>, head: Parts, body: Bytes) -> Task<'static, Option<Response<Bytes>>> {
        Box::pin(async move {
            let process = self.process.borrow().clone()?;
            let ((sender, response), own) = (oneshot::channel(), process.clone());
            process.tab.start(async move {
                let (route, peer) =
                    (own.front.route(&head), Peer { address: [127, 0, 0, 1].into(), is_secure: false });
                let mut visit = Visit::new(&head, route, peer);
                drop(sender.send(match own.front.admit(head, &mut visit, own.tab.now()) {
                    Ok(request) => own.service.handle(request, body, Box::pin(std::future::pending())).await,
                    Err(error) => own.front.refuse(route, &error, 0),
                }));
            });
            unless(process.died.notified(), response).await?.ok()
        })
    }

    /// A backup, a kill, or a kill and a restore.
    fn upset(self: Rc<Self>) -> Task<'static, ()> {
        Box::pin(async move {
            match self.main.below(5) {
                0 | 1 => {
                    self.backup.borrow_mut().get_or_insert_with(|| self.disk.borrow().copy());
                    return;
                }
                2 => self.backup.take().into_iter().for_each(|backup| {
                    self.disk.replace(backup);
                    self.restores.update(|count| count + 1);
                }),
                _ => {}
            }
            self.kill();
            self.main.sleep(self.main.below(300) as f64).await;
            self.start().await;
        })
    }

    fn restores(&self) -> u32 {
        self.restores.get()
    }
}
