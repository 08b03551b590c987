//! Azure Table Storage's REST protocol. It only translates: each request becomes a command, which is
//! authorized and run as any other. `docs/azure.md` lists where it differs from the real service.

mod batch;
mod entity;
mod fault;
mod filter;
mod multipart;
mod output;
mod rows;
mod settings;
mod tables;
mod time;
mod url;

use bytes::Bytes;
use http::{HeaderMap, Method, Response};

pub use self::entity::{Members, string};
use self::fault::fault;
pub use self::fault::render as render_fault;
use self::url::{Resource, Target};
pub use self::url::{entity_path, escaped};
use super::Service;
use super::front::{Admitted, text_of};
use crate::auth::Grant;
use crate::kv::Store;
use crate::model::Result;
use crate::model::runtime::boxed;

pub const VERSION: &str = "2019-02-02";
const BODY_BYTES: usize = 4 << 20;

/// One request, or one part of a batch.
struct Ask<'a> {
    /// The one that `X-HTTP-Method` names, if it names one.
    method: &'a str,
    target: Target<'a>,
    headers: &'a HeaderMap,
    body: &'a [u8],
}

/// What the parts of a batch share.
struct Context<'a> {
    request: &'a Admitted,
    grant: Grant<'a>,
    /// The account's URL, as the client knows it.
    base: String,
}

impl<'a> Ask<'a> {
    fn new(method: &'a str, target: Target<'a>, headers: &'a HeaderMap, body: &'a [u8]) -> Self {
        let method = text_of(headers, "x-http-method").filter(|_| method == Method::POST).unwrap_or(method);
        Self { method, target, headers, body }
    }

    fn header(&self, name: &str) -> Option<&'a str> {
        text_of(self.headers, name)
    }
}

impl<S: Store> Service<S> {
    pub(super) async fn speak_azure(&self, request: &Admitted, body: &[u8]) -> Result<Response<Bytes>> {
        let (head, grant) = (&request.head, self.grant(&request.credential)?);
        let host =
            text_of(&head.headers, "host").or(head.uri.authority().map(|it| it.as_str())).unwrap_or_default();
        let target = Target::parse(
            &request.account.name,
            host,
            head.uri.path(),
            head.uri.query().unwrap_or_default(),
        )?;
        let base = format!(
            "{}://{host}{}",
            if request.peer.is_secure { "https" } else { "http" },
            target.account_path
        );
        let (ask, context) =
            (Ask::new(head.method.as_str(), target, &head.headers, body), Context { request, grant, base });
        if body.len() > BODY_BYTES {
            return Err(fault("RequestBodyTooLarge", "a request's body takes at most 4 MiB"));
        }
        if ask.target.is_secondary && ask.method != "GET" {
            return Err(fault("InsufficientAccountPermissions", "the secondary endpoint only reads"));
        }
        match (&ask.target.resource, ask.target.parameter("comp")) {
            (Resource::Service, _) | (_, Some(_)) => boxed(self.settings(&context, &ask)).await,
            (Resource::Tables | Resource::Table(_), _) => boxed(self.tables(&context, &ask)).await,
            (Resource::Batch, _) => boxed(self.batch(&context, &ask)).await,
            (Resource::Beyond(table), _) => {
                self.layout(&context, &Resource::Entities(table.clone()))?;
                check_json(&ask).and(Err(fault::invalid(
                    "Request url is invalid. It has more than an account and a table",
                )))
            }
            _ if ask.method == "GET" => self.read(&context, &ask).await,
            _ => self.write(&context, &ask).await,
        }
    }
}

fn check_json(ask: &Ask<'_>) -> Result<()> {
    match ask.header("content-type") {
        Some(kind) if kind.contains("atom") => Err(fault("AtomFormatNotSupported", "send JSON")),
        Some(kind) if kind.starts_with("multipart/") => Err(fault("MediaTypeNotSupported", "send JSON")),
        _ => Ok(()),
    }
}
