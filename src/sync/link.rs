//! One attempt at one request.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::wire::{self, Route};
use crate::auth::{AccountKey, shared_key_lite};
use crate::model::error::quoted;
use crate::model::runtime::{Runtime, Task, unless};
use crate::model::{Code, Error, Result};
use crate::{bail, error};

/// With the listener's, this leaves a page two of its six HTTP/1.1 connections to the host.
const EXCHANGES_AT_ONCE: usize = 3;
const PATIENCE_MILLIS: f64 = 60_000.0;
/// A large body gets time for at least this rate.
const SLOWEST_BYTES_PER_MILLI: f64 = 20.0;

pub struct HttpRequest {
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
    /// To be set whenever more of the response has arrived.
    pub is_arriving: Rc<Cell<bool>>,
}

pub struct HttpResponse {
    pub status: u16,
    pub retry_after: Option<String>,
    pub body: Bytes,
}

pub trait Network {
    /// Dropping the task abandons the request. An error says why there was no response.
    fn post(&self, request: HttpRequest) -> Task<'static, std::result::Result<HttpResponse, String>>;
}

/// The app's way to get a token from its backend.
pub trait Tokens {
    fn fetch(&self, table: &str) -> Task<'static, std::result::Result<String, String>>;
}

#[derive(Clone)]
pub enum Proof {
    Token(String),
    Key { account: String, key: Box<AccountKey> },
}

#[derive(Clone)]
pub struct Failure {
    pub error: Error,
    pub retry_after_millis: Option<f64>,
    /// The server may have acted on the request.
    pub is_in_doubt: bool,
    /// A smaller one may get through.
    pub may_be_too_large: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, retry_after_millis: None, is_in_doubt: false, may_be_too_large: false }
    }
}

pub type Attempt<T> = std::result::Result<T, Failure>;

pub struct Link {
    url: String,
    network: Rc<dyn Network>,
    exchanges: Semaphore,
    pub(super) runtime: Rc<dyn Runtime>,
}

impl Link {
    pub fn new(url: &str, network: Rc<dyn Network>, runtime: Rc<dyn Runtime>) -> Result<Rc<Self>> {
        if url.contains(['?', '#']) {
            bail!(
                InvalidArgument,
                "the url is the account's and has no query; a SAS goes in the option token"
            );
        }
        if !["http://", "https://"].iter().any(|scheme| url.starts_with(scheme)) {
            bail!(
                InvalidArgument,
                "the url must start with http:// or https://, and {} does not",
                quoted(url)
            );
        }
        Ok(Rc::new(Self {
            url: url.trim_end_matches('/').to_owned(),
            network,
            exchanges: Semaphore::new(EXCHANGES_AT_ONCE),
            runtime,
        }))
    }

    fn headers(&self, url: &str, proof: &Proof) -> Vec<(&'static str, String)> {
        match proof {
            Proof::Token(token) => vec![("authorization", format!("SharedAccessSignature {token}"))],
            Proof::Key { account, key } => {
                let date =
                    httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_millis(self.runtime.now() as u64));
                let path = url.match_indices('/').nth(2).map_or("", |(at, _)| &url[at..]);
                vec![("authorization", shared_key_lite(account, key, &date, path)), ("x-ms-date", date)]
            }
        }
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        route: Route,
        proof: &Proof,
        body: Bytes,
    ) -> Attempt<T> {
        let _turn = if route == Route::Sync { self.exchanges.acquire().await.ok() } else { None };
        let body = self.send(route, proof, body).await?;
        wire::decode(&body).map_err(|_| {
            in_doubt(error!(Unreachable, "what answers at {} is not a Tabletide server", self.url))
        })
    }

    async fn send(&self, route: Route, proof: &Proof, body: Bytes) -> Attempt<Bytes> {
        let (is_arriving, sending) = (Rc::new(Cell::new(false)), body.len() as f64 / SLOWEST_BYTES_PER_MILLI);
        let patience = async {
            self.runtime.doze(PATIENCE_MILLIS + sending).await;
            while is_arriving.take() {
                self.runtime.doze(PATIENCE_MILLIS).await;
            }
        };
        let url = format!("{}{}", self.url, route.path());
        let request =
            HttpRequest { headers: self.headers(&url, proof), url, body, is_arriving: is_arriving.clone() };
        let Some(response) = unless(patience, self.network.post(request)).await else {
            let silence = in_doubt(error!(Unreachable, "the server at {} did not answer in time", self.url));
            return Err(Failure { may_be_too_large: true, ..silence });
        };
        let HttpResponse { status, retry_after, body } = response.map_err(|cause| {
            in_doubt(error!(Unreachable, "the server at {} cannot be reached: {cause}", self.url))
        })?;
        if status == 200 {
            return Ok(body);
        }
        let own = wire::parse_refusal(&body);
        let is_in_doubt = status >= 500 && own.as_ref().is_none_or(|error| error.code() != Code::Overloaded);
        let code = match status {
            401 => Code::Unauthenticated,
            413 => Code::LimitExceeded,
            429 | 503 => Code::Overloaded,
            _ => Code::Unreachable,
        };
        Err(Failure {
            error: own.unwrap_or_else(|| {
                Error::new(code, format_args!("{} answered with status {status}", self.url))
            }),
            retry_after_millis: retry_after.and_then(|text| self.parse_retry_after(&text)),
            is_in_doubt,
            may_be_too_large: status == 413,
        })
    }

    fn parse_retry_after(&self, text: &str) -> Option<f64> {
        let until = || {
            Some(httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis() as i64)
        };
        let millis = text.parse::<u32>().ok().map(|seconds| i64::from(seconds) * 1000);
        millis.or_else(|| Some(until()? - self.runtime.now())).map(|millis| millis as f64)
    }
}

fn in_doubt(error: Error) -> Failure {
    Failure { is_in_doubt: true, ..error.into() }
}

/// Keeps a token for as long as the server takes it.
pub struct Wallet {
    table: String,
    tokens: Option<Rc<dyn Tokens>>,
    proof: RefCell<Option<Proof>>,
    is_untried: Cell<bool>,
}

impl Wallet {
    pub fn new(table: &str, tokens: Rc<dyn Tokens>) -> Self {
        Self {
            table: table.to_owned(),
            tokens: Some(tokens),
            proof: RefCell::default(),
            is_untried: Cell::default(),
        }
    }

    pub fn holding(proof: Proof) -> Self {
        Self {
            table: String::new(),
            tokens: None,
            proof: RefCell::new(Some(proof)),
            is_untried: Cell::default(),
        }
    }

    pub(super) fn last(&self) -> Option<Proof> {
        self.proof.borrow().clone()
    }

    async fn fetch(&self, tokens: &dyn Tokens, runtime: &dyn Runtime) -> Result<Proof> {
        let token = unless(runtime.doze(PATIENCE_MILLIS), tokens.fetch(&self.table)).await;
        let token = token.unwrap_or(Err("it took over a minute".to_owned()));
        let token = token.map_err(|cause| error!(Unauthenticated, "the app gave no token: {cause}"))?;
        if !token.trim().bytes().all(|byte| byte.is_ascii_graphic()) {
            bail!(Unauthenticated, "the token that the app gave is not a query string");
        }
        Ok(self.proof.borrow_mut().insert(Proof::Token(token.trim().to_owned())).clone())
    }

    pub(super) async fn proof(&self, link: &Link) -> Result<Proof> {
        match (self.last(), &self.tokens) {
            (None, Some(tokens)) => {
                self.fetch(&**tokens, &*link.runtime).await.inspect(|_| self.is_untried.set(true))
            }
            (proof, _) => proof.ok_or_else(|| error!(Unauthenticated, "there is no token")),
        }
    }

    /// Posts with the token that it has, and if the server refuses that, once more with a new one.
    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        link: &Link,
        route: Route,
        body: Bytes,
    ) -> Attempt<T> {
        let is_refused = |attempt: &Attempt<T>| {
            attempt
                .as_ref()
                .is_err_and(|it| matches!(it.error.code(), Code::Unauthenticated | Code::Forbidden))
        };
        loop {
            let is_new = self.is_untried.take() || self.last().is_none();
            let proof = self.proof(link).await?;
            self.is_untried.set(false);
            let attempt = link.post(route, &proof, body.clone()).await;
            if !is_refused(&attempt) || self.tokens.is_none() {
                return attempt;
            }
            self.proof.take();
            if is_new {
                return attempt;
            }
        }
    }
}
