//! A client of Azure's table protocol. No message here shows a key or a token.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use reqwest::{Client, Url};

use crate::auth::{AccountKey, DEV_ACCOUNT, DEV_KEY, shared_key_lite};
use crate::host::native::runtime::NativeRuntime;
use crate::model::runtime::Runtime;
use crate::service::text_of;
use crate::sync::{Backoff, Proof};

const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Endpoint {
    /// The account's.
    pub url: String,
    pub proof: Proof,
    pub client: Client,
    attempts: u32,
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    /// The first line of the service's own message, wherever in the body that is.
    pub fn complaint(&self) -> String {
        let body = String::from_utf8_lossy(&self.body);
        let error = body.find("{\"odata.error\"").and_then(|at| {
            serde_json::Deserializer::from_str(&body[at..]).into_iter::<serde_json::Value>().next()?.ok()
        });
        let text = |path| error.as_ref().and_then(|error| error.pointer(path)?.as_str()?.lines().next());
        match (text("/odata.error/code"), text("/odata.error/message/value")) {
            (Some(code), Some(message)) => format!("{code}: {message}"),
            _ => format!("{} {}", self.status, text_of(&self.headers, "x-ms-error-code").unwrap_or_default()),
        }
    }

    /// Of the parts of a batch. One that failed is accepted all the same, with its fault inside.
    pub fn inner_statuses(&self) -> impl Iterator<Item = StatusCode> {
        let lines = self.body.split(|&byte| byte == b'\n');
        lines.filter_map(|line| StatusCode::from_bytes(line.strip_prefix(b"HTTP/1.1 ")?.get(..3)?).ok())
    }

    pub fn checked(self) -> Result<Self> {
        if self.status.is_success() { Ok(self) } else { Err(anyhow!(self.complaint())) }
    }
}

fn parse_connection_string(text: &str) -> Result<(String, Proof)> {
    let setting = |name: &str| {
        let mut settings = text.split(';').filter_map(|setting| setting.split_once('='));
        settings.find(|it| it.0.trim().eq_ignore_ascii_case(name)).map(|it| it.1.trim())
    };
    let key = |account: &str, key| {
        Ok::<_, anyhow::Error>(Proof::Key {
            account: account.to_owned(),
            key: Box::new(AccountKey::parse(key)?),
        })
    };
    if setting("UseDevelopmentStorage").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        let host = setting("DevelopmentStorageProxyUri").unwrap_or("http://127.0.0.1").trim_end_matches('/');
        return Ok((format!("{host}:10002/{DEV_ACCOUNT}"), key(DEV_ACCOUNT, DEV_KEY)?));
    }
    let (protocol, suffix) = (
        setting("DefaultEndpointsProtocol").unwrap_or("https"),
        setting("EndpointSuffix").unwrap_or("core.windows.net"),
    );
    let url = setting("TableEndpoint")
        .map(str::to_owned)
        .or(setting("AccountName").map(|it| format!("{protocol}://{it}.table.{suffix}")));
    let url = url.context(
        "it is neither a URL with a SAS nor a connection string with TableEndpoint or AccountName",
    )?;
    match (setting("SharedAccessSignature"), setting("AccountName").zip(setting("AccountKey"))) {
        (Some(token), _) => Ok((url, Proof::Token(token.trim_start_matches('?').to_owned()))),
        (_, Some((account, secret))) => Ok((url, key(account, secret)?)),
        _ => bail!("it needs SharedAccessSignature, or AccountName and AccountKey"),
    }
}

impl Endpoint {
    pub fn parse(text: &str, attempts: u32) -> Result<Self> {
        let text = text.trim().trim_matches(['"', '\'']);
        let (url, proof) = match text.split_once('?') {
            Some((url, token)) if text.starts_with("http") => {
                (url.to_owned(), Proof::Token(token.to_owned()))
            }
            _ if text.starts_with("http") => {
                bail!("a URL needs a SAS as its query; for a key, give a connection string")
            }
            _ => parse_connection_string(text)?,
        };
        let url = Url::parse(&url).ok().filter(|url| url.has_host()).context("its URL is malformed")?;
        if url.query().is_some() || url.password().is_some() || !url.username().is_empty() {
            bail!("its URL has a query or a user; a SAS goes in SharedAccessSignature");
        }
        let client =
            Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
        let mut endpoint =
            Self { url: url.as_str().trim_end_matches('/').to_owned(), proof, client, attempts };
        // The URL that Azure's portal gives for a table ends with that table.
        if let Some((account, last)) = endpoint.url.rsplit_once('/')
            && url.path() != "/"
            && endpoint.table().is_some_and(|it| it.eq_ignore_ascii_case(last))
        {
            endpoint.url = account.to_owned();
        }
        Ok(endpoint)
    }

    /// The one that its token is for.
    pub fn table(&self) -> Option<String> {
        let Proof::Token(token) = &self.proof else { return None };
        form_urlencoded::parse(token.as_bytes())
            .find(|field| field.0 == "tn")
            .map(|field| field.1.into_owned())
    }

    pub async fn get(&self, path: &str, query: &[(String, String)]) -> Result<Answer> {
        self.send(Method::GET, path, query, "application/json", Bytes::new()).await?.checked()
    }

    /// Tries again while the failure may pass, so the request must be one that can be repeated.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        query: &[(String, String)],
        kind: &str,
        body: Bytes,
    ) -> Result<Answer> {
        let mut url = Url::parse(&format!("{}/{path}", self.url))?;
        if let Proof::Token(token) = &self.proof {
            url.set_query(Some(token));
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let (mut backoff, runtime, mut attempts_left) =
            (Backoff::default(), NativeRuntime::default(), self.attempts);
        loop {
            let outcome = self.attempt(method.clone(), url.clone(), kind, body.clone()).await;
            let may_pass = |it: &Answer| {
                matches!(it.status.as_u16(), 408 | 429 | 500 | 502..=504)
                    || it.complaint().starts_with("TableBeingDeleted")
            };
            attempts_left -= 1;
            if attempts_left == 0
                || outcome.as_ref().is_ok_and(|answer| answer.status.is_success() || !may_pass(answer))
            {
                return outcome
                    .map_err(reqwest::Error::without_url)
                    .with_context(|| format!("{} cannot be reached", self.url));
            }
            let asked =
                outcome.ok().and_then(|answer| text_of(&answer.headers, "retry-after")?.parse::<f64>().ok());
            runtime.sleep(backoff.next(asked.map(|seconds| seconds * 1000.0), &runtime)).await;
        }
    }

    async fn attempt(&self, method: Method, url: Url, kind: &str, body: Bytes) -> reqwest::Result<Answer> {
        let (date, path) = (httpdate::fmt_http_date(SystemTime::now()), url.path().to_owned());
        let mut request = self.client.request(method, url).header("content-type", kind).body(body);
        if let Proof::Key { account, key } = &self.proof {
            request = request.header("authorization", shared_key_lite(account, key, &date, &path));
        }
        for (name, value) in [
            ("x-ms-date", &*date),
            ("x-ms-version", crate::service::azure::VERSION),
            ("dataserviceversion", "3.0"),
            ("accept", "application/json;odata=minimalmetadata"),
        ] {
            request = request.header(name, value);
        }
        let mut response = request.send().await?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let answer = Answer { status, headers, body: response.bytes().await? };
        let parts = answer.inner_statuses().filter(|_| status == StatusCode::ACCEPTED);
        Ok(Answer { status: parts.fold(status, StatusCode::max), ..answer })
    }
}
