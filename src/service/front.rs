//! What is done for a request before and after its turn at the engine, on any thread: routing, CORS,
//! its signature, and room for it in memory. None of that needs its body.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use http::header::{self, AsHeaderName};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};

use super::admission::{Pool, Share};
use super::azure;
use super::metrics::Metrics;
use crate::auth::{Account, Credential, Peer, cors};
use crate::model::access::{CorsRule, Policy};
use crate::model::{Code, Error, Result};
use crate::sync::wire;
use crate::{bail, error};

/// What a request costs with no body: its head, its tasks and its connection's buffers.
const REQUEST_BYTES: usize = 16 << 10;
const REQUEST_ID: HeaderName = HeaderName::from_static("x-ms-request-id");
const CLIENT_REQUEST_ID: HeaderName = HeaderName::from_static("x-ms-client-request-id");
const AZURE_VERSION: HeaderName = HeaderName::from_static("x-ms-version");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Preflight,
    Health,
    Metrics,
    Native(wire::Route),
    Azure {
        is_xml: bool,
    },
    #[cfg(feature = "tablestore")]
    Tablestore,
}

impl Route {
    pub fn name(self) -> &'static str {
        match self {
            Self::Preflight => "preflight",
            Self::Health => "health",
            Self::Metrics => "metrics",
            Self::Native(route) => route.path().trim_start_matches("/$tabletide/"),
            Self::Azure { .. } => "azure",
            #[cfg(feature = "tablestore")]
            Self::Tablestore => "tablestore",
        }
    }
}

pub struct Front {
    account: RwLock<Arc<Account>>,
    /// From the command line. They come after those that are stored.
    fixed_rules: Vec<CorsRule>,
    rules: RwLock<Vec<CorsRule>>,
    /// By table. The engine has the last word, and this copy keeps a revoked token from taking memory.
    policies: RwLock<Vec<(String, Vec<Policy>)>>,
    pub(super) memory: Arc<Pool>,
    pub(super) metrics: Metrics,
    requests: AtomicU64,
    start: u64,
}

/// A request whose signature holds, and that has room.
pub struct Admitted {
    pub head: Parts,
    pub route: Route,
    pub peer: Peer,
    pub memory: Arc<Share>,
    pub(super) credential: Credential,
    pub(super) account: Arc<Account>,
}

pub fn text_of(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub fn body_length(head: &Parts) -> Option<usize> {
    text_of(&head.headers, header::CONTENT_LENGTH)?.parse().ok()
}

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn too_large() -> Error {
    error!(LimitExceeded, "a request's body takes at most 32 MiB, also once decompressed")
        .known_as("RequestBodyTooLarge")
}

pub const TEXT: &str = "text/plain; charset=utf-8";

impl Front {
    pub fn new(account: Account, cors_origins: Vec<String>, memory_bytes: usize, now: i64) -> Arc<Self> {
        let fixed_rules: Vec<_> =
            Some(cors_origins).filter(|it| !it.is_empty()).map(CorsRule::admitting).into_iter().collect();
        Arc::new(Self {
            account: RwLock::new(Arc::new(account)),
            rules: RwLock::new(fixed_rules.clone()),
            fixed_rules,
            policies: RwLock::default(),
            memory: Pool::new("memory", memory_bytes),
            metrics: Metrics::default(),
            requests: AtomicU64::new(0),
            start: now as u64,
        })
    }

    pub fn account(&self) -> Arc<Account> {
        self.account.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set_account(&self, account: Account) {
        *self.account.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(account);
    }

    pub(super) fn set_stored_rules(&self, rules: &[CorsRule]) {
        *self.rules.write().unwrap_or_else(PoisonError::into_inner) = [rules, &self.fixed_rules].concat();
    }

    pub(super) fn set_policies(&self, policies: Vec<(String, Vec<Policy>)>) {
        *self.policies.write().unwrap_or_else(PoisonError::into_inner) = policies;
    }

    fn policy(&self, table: &str, name: &str) -> Option<Policy> {
        let all = self.policies.read().unwrap_or_else(PoisonError::into_inner);
        all.iter()
            .find(|it| crate::table::is_same_name(&it.0, table))?
            .1
            .iter()
            .find(|it| it.name == name)
            .cloned()
    }

    pub fn route(&self, head: &Parts) -> Route {
        let path = head.uri.path();
        let native = wire::Route::ALL.into_iter().find(|route| path.ends_with(route.path()));
        match (&head.method, path, native) {
            (&Method::OPTIONS, ..) => Route::Preflight,
            (&Method::GET | &Method::HEAD, "/_health", _) => Route::Health,
            (&Method::GET, "/_metrics", _) => Route::Metrics,
            (&Method::POST, _, Some(route)) => Route::Native(route),
            #[cfg(feature = "tablestore")]
            _ if super::tablestore::is_tablestore(head) => Route::Tablestore,
            _ => Route::Azure {
                is_xml: head
                    .uri
                    .query()
                    .is_some_and(|query| query.split('&').any(|it| it.starts_with("comp="))),
            },
        }
    }

    pub fn admit(&self, head: Parts, visit: &mut Visit, now: i64) -> Result<Admitted> {
        let (account, route, peer) = (self.account(), visit.route, visit.peer);
        if let Route::Native(route) = route {
            let named = head.uri.path().strip_suffix(route.path()).and_then(|rest| rest.strip_prefix('/'));
            if named.is_some_and(|name| name != account.name) {
                bail!(InvalidArgument, "the URL must end with the name of the server's account");
            }
        }
        let credential = match route {
            #[cfg(feature = "tablestore")]
            Route::Tablestore => super::tablestore::authenticate(&account, &head, now)?,
            _ => authenticate(&account, &head, peer, now)?,
        };
        #[cfg(feature = "tablestore")]
        if let (Route::Tablestore, Some(key)) = (route, &credential.signing_key) {
            let (account, path) = (account.name.clone(), head.uri.path().to_owned());
            visit.seal = Some(super::tablestore::Seal { account, key: key.clone(), path });
        }
        // Each topic of a wait has a token of its own, and the answer tells which have lapsed.
        if route != Route::Native(wire::Route::Wait)
            || body_length(&head).is_none_or(|length| length > REQUEST_BYTES)
        {
            credential.grant(|table, name| self.policy(table, name), now)?;
        }
        let memory = Arc::new(self.memory.take(credential.client, REQUEST_BYTES)?);
        Ok(Admitted { head, route, peer, memory, credential, account })
    }

    #[cfg(feature = "edge")]
    pub(super) fn is_signed(&self, head: &Parts, peer: Peer, now: i64) -> bool {
        authenticate(&self.account(), head, peer, now).is_ok()
    }

    /// Counts up from a number that is different at each start.
    pub(super) fn request_id(&self) -> String {
        uuid::Uuid::from_u64_pair(self.requests.fetch_add(1, Relaxed).swap_bytes(), self.start).to_string()
    }

    pub fn refuse(&self, route: Route, error: &Error, now: i64) -> Response<Bytes> {
        self.metrics.count(error);
        let mut response = match route {
            Route::Azure { is_xml } => {
                let id = self.request_id();
                let mut response = azure::render_fault(error, None, is_xml, &id, now);
                response.headers_mut().extend(HeaderValue::try_from(id).ok().map(|id| (REQUEST_ID, id)));
                response
            }
            #[cfg(feature = "tablestore")]
            Route::Tablestore => super::tablestore::render_fault(error),
            _ => Self::refuse_natively(error),
        };
        response.extensions_mut().insert(error.code());
        response
    }

    fn refuse_natively(error: &Error) -> Response<Bytes> {
        let status = match error.code() {
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::TableNotFound => StatusCode::NOT_FOUND,
            Code::SchemaMismatch => StatusCode::CONFLICT,
            Code::LimitExceeded => StatusCode::PAYLOAD_TOO_LARGE,
            Code::Overloaded | Code::Busy | Code::Closed | Code::StorageUnavailable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Code::Corrupt | Code::OutcomeUnknown | Code::QuotaExceeded => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        respond(status, TEXT, wire::refusal_text(error))
    }

    pub fn preflight(&self, head: &Parts) -> Response<Bytes> {
        let wanted = text_of(&head.headers, header::ACCESS_CONTROL_REQUEST_METHOD);
        let Some((origin, method)) = text_of(&head.headers, header::ORIGIN).zip(wanted) else {
            return respond(
                StatusCode::BAD_REQUEST,
                TEXT,
                "a preflight needs Origin and Access-Control-Request-Method",
            );
        };
        let headers = text_of(&head.headers, header::ACCESS_CONTROL_REQUEST_HEADERS).unwrap_or_default();
        let mut names = headers.split(',').map(str::trim).filter(|name| !name.is_empty());
        let rules = self.rules.read().unwrap_or_else(PoisonError::into_inner);
        let rule = cors::rule_for(&rules, origin, method)
            .filter(|rule| names.all(|name| cors::is_listed(&rule.headers, name)));
        let Some(rule) = rule else {
            return respond(
                StatusCode::FORBIDDEN,
                TEXT,
                "no CORS rule allows this origin, method and headers",
            );
        };
        let mut response = Response::new(Bytes::new());
        for (name, value) in [
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
            (header::ACCESS_CONTROL_ALLOW_METHODS, method),
            (header::ACCESS_CONTROL_ALLOW_HEADERS, headers),
            (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, "true"),
            (header::ACCESS_CONTROL_MAX_AGE, &rule.max_age_seconds.to_string()),
        ] {
            response.headers_mut().extend(HeaderValue::from_str(value).ok().map(|value| (name, value)));
        }
        response
    }

    /// Adds what every response has, errors too, and takes note of it.
    #[cfg_attr(not(feature = "tablestore"), expect(unused_variables))]
    pub fn conclude(&self, visit: &Visit, response: &mut Response<Bytes>, (now, seconds): (i64, f64)) {
        #[cfg(feature = "tablestore")]
        if visit.route == Route::Tablestore {
            super::tablestore::conclude(response, visit.seal.as_ref(), self.request_id(), now);
        }
        let (status, code) = (response.status(), response.extensions().get::<Code>().copied());
        let headers = response.headers_mut();
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        if status == StatusCode::SERVICE_UNAVAILABLE {
            headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        if let Route::Azure { .. } = visit.route {
            if !headers.contains_key(REQUEST_ID) {
                headers.extend(HeaderValue::try_from(self.request_id()).ok().map(|id| (REQUEST_ID, id)));
            }
            headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
            headers.insert(
                AZURE_VERSION,
                visit.version.clone().unwrap_or(HeaderValue::from_static(azure::VERSION)),
            );
            headers.extend(visit.client_request_id.clone().map(|id| (CLIENT_REQUEST_ID, id)));
        }
        if visit.route != Route::Preflight {
            self.add_cors_headers(visit, headers);
        }
        let route = visit.route.name();
        self.metrics.time(route, seconds);
        // Nothing of the request's own text is logged, so no token or key can be.
        let (peer, code) = (tracing::field::display(visit.peer.address), code.map(tracing::field::debug));
        match status.as_u16() {
            status @ 500 => tracing::error!(route, status, code, peer, seconds, "request"),
            status @ (400..=403 | 413) => tracing::info!(route, status, code, peer, seconds, "request"),
            status => tracing::debug!(route, status, code, peer, seconds, "request"),
        }
    }

    fn add_cors_headers(&self, visit: &Visit, headers: &mut HeaderMap) {
        let rules = self.rules.read().unwrap_or_else(PoisonError::into_inner);
        if !rules.is_empty() {
            headers.append(header::VARY, HeaderValue::from_static("Origin"));
        }
        let Some(origin) = &visit.origin else { return };
        let Some(rule) = cors::rule_for(&rules, origin.to_str().unwrap_or_default(), visit.method.as_str())
        else {
            return;
        };
        let is_exposed =
            |name: &&str| *name == header::RETRY_AFTER || cors::is_listed(&rule.exposed_headers, name);
        let exposed: Vec<_> = headers.keys().map(|name| name.as_str()).filter(is_exposed).collect();
        let exposed = HeaderValue::from_str(&exposed.join(",")).ok();
        headers.extend(exposed.map(|exposed| (header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed)));
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
    }
}

/// What [`Front::conclude`] needs of a request that has since been given away.
pub struct Visit {
    pub route: Route,
    peer: Peer,
    method: Method,
    origin: Option<HeaderValue>,
    version: Option<HeaderValue>,
    client_request_id: Option<HeaderValue>,
    #[cfg(feature = "tablestore")]
    seal: Option<super::tablestore::Seal>,
}

impl Visit {
    pub fn new(head: &Parts, route: Route, peer: Peer) -> Self {
        let [origin, version, client_request_id] =
            [header::ORIGIN, AZURE_VERSION, CLIENT_REQUEST_ID].map(|name| head.headers.get(name).cloned());
        Self {
            route,
            peer,
            method: head.method.clone(),
            origin,
            version,
            client_request_id,
            #[cfg(feature = "tablestore")]
            seal: None,
        }
    }
}

pub(super) fn authenticate(account: &Account, head: &Parts, peer: Peer, now: i64) -> Result<Credential> {
    let header = |name: &str| text_of(&head.headers, name);
    let Some((scheme, proof)) =
        header("authorization").map(|value| value.split_once(' ').unwrap_or((value, "")))
    else {
        return account.check_token(head.uri.query().unwrap_or_default(), peer);
    };
    let date = header("x-ms-date").or(header("date")).unwrap_or_default();
    let start = match scheme {
        "SharedAccessSignature" | "Bearer" => return account.check_token(proof, peer),
        "SharedKeyLite" => String::new(),
        "SharedKey" => {
            let [digest, kind] = ["content-md5", "content-type"].map(|name| header(name).unwrap_or_default());
            format!("{}\n{digest}\n{kind}\n", head.method)
        }
        _ => return Err(error!(Unauthenticated, "the Authorization header has an unknown scheme")),
    };
    let component = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
        .find(|(name, _)| name == "comp");
    let component = component.map_or(String::new(), |(_, value)| format!("?comp={value}"));
    let (name, path) = (&account.name, head.uri.path());
    // Python signs first, and then puts the replica's name before the account's.
    let unmarked =
        path.strip_prefix('/').and_then(|rest| rest.strip_prefix(name)?.strip_prefix("-secondary"));
    let path = unmarked
        .filter(|rest| rest.strip_prefix('/').is_some_and(|rest| rest.split('/').next() == Some(name)))
        .unwrap_or(path);
    let text = format!("{start}{date}\n/{name}{path}{component}");
    let since_1970 =
        httpdate::parse_http_date(date).ok().and_then(|date| date.duration_since(UNIX_EPOCH).ok());
    account.check_key(proof, &text, since_1970.map(|time| time.as_millis() as i64), now)
}
