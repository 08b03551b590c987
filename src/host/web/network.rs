//! `fetch`, the app's token callback, and a channel to the other tabs that sync.

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::{Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{BroadcastChannel, MessageEvent};

use super::executor;
use super::runtime::with_platform;
use crate::model::runtime::Task;
use crate::sync::{HttpRequest, HttpResponse, Network, Tabs, Tokens};

#[wasm_bindgen]
extern "C" {
    /// See `js/network.ts`. Its promises reject with text.
    pub type TokenSource;

    #[wasm_bindgen(method, js_name = fetch)]
    fn ask(this: &TokenSource, table: &str) -> Promise;

    type Received;

    #[wasm_bindgen(method, getter)]
    fn status(this: &Received) -> u16;

    #[wasm_bindgen(method, getter, js_name = retryAfter)]
    fn retry_after(this: &Received) -> Option<String>;

    #[wasm_bindgen(method, getter)]
    fn chunks(this: &Received) -> Vec<Uint8Array>;
}

fn text(value: JsValue) -> String {
    value.as_string().unwrap_or_default()
}

pub struct Fetch;

impl Network for Fetch {
    fn post(
        &self,
        HttpRequest { url, headers, body, is_arriving }: HttpRequest,
    ) -> Task<'static, Result<HttpResponse, String>> {
        let headers = headers.into_iter().flat_map(|(name, value)| [name.to_owned(), value]).collect();
        let on_chunk = Closure::<dyn Fn()>::new(move || is_arriving.set(true));
        let pending = with_platform(|platform| {
            platform.post(&url, headers, Uint8Array::from(&body[..]), on_chunk.as_ref())
        });
        Box::pin(async move {
            let _on_chunk = on_chunk;
            let received: Received = pending.outcome().await.map_err(text)?.unchecked_into();
            Ok(HttpResponse {
                status: received.status(),
                retry_after: received.retry_after(),
                body: received.chunks().iter().map(Uint8Array::to_vec).collect::<Vec<_>>().concat().into(),
            })
        })
    }
}

impl Tokens for TokenSource {
    fn fetch(&self, table: &str) -> Task<'static, Result<String, String>> {
        let token = JsFuture::from(self.ask(table));
        Box::pin(async { token.await.map(text).map_err(text) })
    }
}

type OnMessage = Closure<dyn Fn(MessageEvent)>;

pub struct OtherTabs {
    channel: Option<BroadcastChannel>,
    on_message: RefCell<Option<OnMessage>>,
}

impl OtherTabs {
    /// With no name, there are none.
    pub fn new(name: Option<&str>) -> Self {
        let channel = name.and_then(|name| BroadcastChannel::new(name).ok());
        channel.iter().for_each(|channel| with_platform(|platform| platform.adopt(channel)));
        Self { channel, on_message: RefCell::default() }
    }
}

impl Tabs for OtherTabs {
    fn announce(&self, message: &[u8]) {
        self.channel.iter().for_each(|channel| drop(channel.post_message(&Uint8Array::from(message))));
    }

    fn listen(&self, listener: Option<Box<dyn Fn(&[u8])>>) {
        let Some(channel) = &self.channel else { return };
        let on_message = listener.map(Rc::<dyn Fn(&[u8])>::from).map(|listener| {
            Closure::new(move |event: MessageEvent| {
                if let Ok(message) = event.data().dyn_into::<Uint8Array>() {
                    let listener = listener.clone();
                    executor::spawn(Box::pin(async move { listener(&message.to_vec()) }));
                }
            })
        });
        channel.set_onmessage(on_message.as_ref().map(|closure| closure.as_ref().unchecked_ref()));
        if on_message.is_none() {
            channel.close();
            with_platform(|platform| platform.release(channel));
        }
        self.on_message.replace(on_message);
    }
}
