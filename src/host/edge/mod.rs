//! The service in a Cloudflare Worker and its Durable Objects. See `js/edge/` for the other half.

mod disk;
mod runtime;

use std::cell::Cell;
use std::rc::Rc;

use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use self::disk::{Sql, SqlDisk};
use self::runtime::ObjectRuntime;
use super::web::{Pending, WebRuntime, start_task};
use crate::error;
use crate::model::runtime::{Task, boxed};
use crate::model::{Error, Result, limits};
use crate::service::edge::{Envelope, Object, Post, Router, Settings, Site};

#[wasm_bindgen]
extern "C" {
    /// The other objects.
    pub type Namespace;

    #[wasm_bindgen(method)]
    fn ask(this: &Namespace, object: &str, letter: Uint8Array) -> Promise;

    #[wasm_bindgen(method, js_name = awaitAnswer)]
    fn await_answer(this: &Namespace, object: &str, letter: Uint8Array) -> Pending;

    /// One request to the Worker.
    pub type Exchange;

    /// Gives nothing if the body, once decompressed, takes more than `most` bytes.
    #[wasm_bindgen(method, js_name = readBody)]
    fn read_body(this: &Exchange, most: usize) -> Promise;

    #[wasm_bindgen(method)]
    fn respond(this: &Exchange, status: u16, headers: Vec<String>, body: Uint8Array);

    /// One letter to an object.
    pub type Delivery;

    #[wasm_bindgen(method)]
    fn answer(this: &Delivery, answer: Uint8Array);

    /// For a letter that may wait. It settles if its sender goes away.
    #[wasm_bindgen(method, getter)]
    fn abandoned(this: &Delivery) -> Option<Promise>;
}

fn bytes_of(answer: std::result::Result<JsValue, JsValue>) -> Result<Vec<u8>> {
    let failed = |cause: JsValue| {
        error!(StorageUnavailable, "a shard did not answer: {}", js_sys::Object::from(cause).to_string())
    };
    answer.map(|bytes| Uint8Array::new(&bytes).to_vec()).map_err(failed)
}

impl Post for Namespace {
    fn ask(&self, object: &str, letter: Vec<u8>) -> Task<'static, Result<Vec<u8>>> {
        let answer = JsFuture::from(self.ask(object, letter[..].into()));
        Box::pin(async { bytes_of(answer.await) })
    }

    fn await_answer(&self, object: &str, letter: Vec<u8>) -> Task<'static, Result<Vec<u8>>> {
        let answer = self.await_answer(object, letter[..].into()).outcome();
        Box::pin(async { bytes_of(answer.await) })
    }
}

fn settings(json: &str) -> Result<Rc<Settings>> {
    serde_json::from_str(json)
        .map(Rc::new)
        .map_err(|cause| error!(InvalidArgument, "the settings are malformed: {cause}"))
}

fn thrown(error: Error) -> JsError {
    JsError::new(&error.to_string())
}

#[wasm_bindgen]
pub struct Gateway {
    router: Rc<Router>,
    settings: Rc<Settings>,
    test_time: Rc<Cell<Option<i64>>>,
}

#[wasm_bindgen]
impl Gateway {
    #[wasm_bindgen(constructor)]
    pub fn new(json: &str) -> std::result::Result<Gateway, JsError> {
        Ok(Self {
            router: Rc::default(),
            settings: settings(json).map_err(thrown)?,
            test_time: Rc::default(),
        })
    }

    /// `headers` has each name and then its value.
    pub fn handle(
        &self,
        method: String,
        url: String,
        address: String,
        headers: Vec<String>,
        namespace: Namespace,
        exchange: Exchange,
    ) {
        let headers =
            headers.as_chunks().0.iter().map(|[name, value]| (name.clone(), value.clone())).collect();
        let (request, router) =
            (Envelope { method, url, address, headers, ..Envelope::default() }, self.router.clone());
        let (settings, test_time) = (self.settings.clone(), self.test_time.clone());
        let site =
            Site { settings, post: Rc::new(namespace), runtime: Rc::new(WebRuntime::new(None)), test_time };
        start_task(boxed(async move {
            let body = async {
                match JsFuture::from(exchange.read_body(limits::REQUEST_BYTES)).await {
                    Ok(body) if body.is_undefined() => Err(crate::service::too_large()),
                    Ok(body) => Ok(Uint8Array::from(body).to_vec().into()),
                    Err(_) => Err(error!(
                        InvalidArgument,
                        "the body broke off, or is not the gzip that it is said to be"
                    )),
                }
            };
            let Envelope { status, headers, body, .. } = router.handle(site, request, boxed(body)).await;
            exchange.respond(
                status,
                headers.into_iter().flat_map(|(name, value)| [name, value]).collect(),
                body[..].into(),
            );
        }));
    }
}

#[wasm_bindgen]
pub struct Tenant {
    object: Object,
    runtime: Rc<ObjectRuntime>,
}

impl Drop for Tenant {
    fn drop(&mut self) {
        self.runtime.end();
    }
}

#[wasm_bindgen]
impl Tenant {
    #[wasm_bindgen(constructor)]
    pub fn new(
        name: &str,
        json: &str,
        sql: Sql,
        namespace: Namespace,
    ) -> std::result::Result<Tenant, JsError> {
        let runtime = Rc::new(ObjectRuntime::new());
        let open = || {
            let site = Site {
                settings: settings(json)?,
                post: Rc::new(namespace),
                runtime: runtime.clone(),
                test_time: Rc::default(),
            };
            Object::open(name, site, Rc::new(SqlDisk::open(sql)?))
        };
        Ok(Self { object: open().map_err(thrown)?, runtime })
    }

    /// With no letter, the alarm has rung, and the answer is empty unless that failed.
    pub fn deliver(&self, letter: Option<Vec<u8>>, delivery: Delivery) {
        let (object, runtime) = (self.object.clone(), self.runtime.clone());
        start_task(boxed(async move {
            let abandoned =
                delivery.abandoned().map(|gone| boxed(async { drop(JsFuture::from(gone).await) }));
            let _awake = abandoned.is_none().then(|| runtime.stay_awake());
            let answer = match letter {
                Some(letter) => object.receive(&letter, abandoned).await,
                None => object.tend().await.map_or_else(|error| error.to_string().into(), |()| Vec::new()),
            };
            delivery.answer(answer[..].into());
        }));
    }
}
