//! A network that loses, repeats and reorders, and what is at its other end.

use std::cell::Cell;
use std::rc::Rc;

use bytes::Bytes;
use http::Response;
use http::request::Parts;
use tabletide::auth::{AccountKey, DEV_KEY};
use tabletide::model::runtime::{Runtime, Task};
use tabletide::sync::{HttpRequest, HttpResponse, Network};
use tokio::sync::oneshot;

use crate::support::Tab;

pub const URL: &str = "http://server/devstoreaccount1";

pub fn key() -> AccountKey {
    AccountKey::parse(DEV_KEY).unwrap()
}

pub trait Host {
    /// Gives nothing if it dies first.
    fn serve(self: Rc<Self>, head: Parts, body: Bytes) -> Task<'static, Option<Response<Bytes>>>;
    /// Has one of the mishaps of its kind.
    fn upset(self: Rc<Self>) -> Task<'static, ()>;
    /// Has no more of them.
    fn calm(&self) {}
    /// No message is in flight for as long as a restore takes.
    fn restores(&self) -> u32 {
        0
    }
}

pub struct Wire {
    tab: Rc<Tab>,
    pub host: Rc<dyn Host>,
    /// The chance of each mishap, for one message.
    pub trouble: Cell<f64>,
    /// A proxy refuses larger bodies.
    pub largest_body: Cell<usize>,
}

impl Wire {
    pub fn new(main: &Rc<Tab>, host: Rc<dyn Host>) -> Rc<Self> {
        Rc::new(Self {
            tab: main.world.tab(),
            host,
            trouble: Cell::new(0.0),
            largest_body: Cell::new(usize::MAX),
        })
    }

    async fn travel(&self) -> Option<()> {
        let longest = if self.tab.chance(self.trouble.get()) { 3000 } else { 8 };
        self.tab.sleep(self.tab.below(longest) as f64).await;
        (!self.tab.chance(self.trouble.get())).then_some(())
    }

    async fn deliver(self: Rc<Self>, head: Parts, body: Bytes) -> Option<HttpResponse> {
        let restores = self.host.restores();
        self.travel().await?;
        if body.len() > self.largest_body.get() {
            return Some(HttpResponse { status: 413, retry_after: None, body: Default::default() });
        }
        (restores == self.host.restores()).then_some(())?;
        let response = self.host.clone().serve(head, body).await?;
        self.travel().await?;
        Some(HttpResponse {
            status: response.status().as_u16(),
            retry_after: None,
            body: response.into_body(),
        })
    }
}

pub struct Connection {
    pub wire: Rc<Wire>,
    pub is_offline: Rc<Cell<bool>>,
}

impl Network for Connection {
    fn post(
        &self,
        HttpRequest { url, headers, body, .. }: HttpRequest,
    ) -> Task<'static, Result<HttpResponse, String>> {
        let request =
            headers.into_iter().fold(http::Request::post(url), |it, (name, value)| it.header(name, value));
        let (head, wire) = (request.body(()).unwrap().into_parts().0, &self.wire);
        let (sender, response) = oneshot::channel();
        if !self.is_offline.get() {
            if wire.tab.chance(wire.trouble.get()) {
                let (copy, pause) = (wire.clone().deliver(head.clone(), body.clone()), wire.tab.below(500));
                let (pause, own, restores) =
                    (wire.tab.sleep(pause as f64), wire.clone(), wire.host.restores());
                wire.tab.start(async move {
                    pause.await;
                    if own.host.restores() == restores {
                        copy.await;
                    }
                });
            }
            let delivery = wire.clone().deliver(head, body);
            wire.tab.start(async move { drop(delivery.await.map(|response| sender.send(response))) });
        }
        Box::pin(async { response.await.map_err(|_| "the connection broke".to_owned()) })
    }
}
