//! The headers of requests and responses: dates, digests and signatures.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response};
use md5::{Digest, Md5};

use super::fault::{fault, invalid};
use crate::auth::{Account, Credential, Scope, SigningKey};
use crate::model::Result;
use crate::model::time::{date_text, parse_time};
use crate::service::text_of;

const SIGNATURE: &str = "x-ots-signature";
const SIGNATURE_V4: &str = "x-ots-signaturev4";
const DIGEST: &str = "x-ots-contentmd5";

pub fn is_tablestore(head: &Parts) -> bool {
    head.headers.contains_key("x-ots-accesskeyid")
}

/// What a response is signed with.
#[derive(Clone)]
pub struct Seal {
    pub account: String,
    pub key: SigningKey,
    pub path: String,
}

fn signed_lines(headers: &HeaderMap) -> String {
    let signed = headers.iter().filter(|(name, _)| {
        name.as_str().starts_with("x-ots-") && *name != SIGNATURE && *name != SIGNATURE_V4
    });
    let mut lines: Vec<_> = signed
        .map(|(name, value)| [name.as_str(), ":", value.to_str().unwrap_or_default().trim(), "\n"].concat())
        .collect();
    lines.sort_unstable();
    lines.concat()
}

pub fn authenticate(account: &Account, head: &Parts, now: i64) -> Result<Credential> {
    if head.method != Method::POST {
        return Err(fault("OTSMethodNotAllowed", "Only POST method for requests is supported."));
    }
    let header = |name: &str| text_of(&head.headers, name).unwrap_or_default();
    let text = format!("{}\nPOST\n\n{}", head.uri.path(), signed_lines(&head.headers));
    let (signature, scope) = match header(SIGNATURE_V4) {
        "" => (header(SIGNATURE), None),
        signature => {
            (signature, Some(Scope { date: header("x-ots-signdate"), region: header("x-ots-signregion") }))
        }
    };
    account.check_secret(
        header("x-ots-accesskeyid"),
        (&text, signature),
        scope,
        parse_time(header("x-ots-date")),
        now,
    )
}

fn digest(body: &[u8]) -> String {
    STANDARD.encode(Md5::digest(body))
}

/// The signature covers the body only through this.
pub fn check_digest(head: &Parts, body: &[u8]) -> Result<()> {
    match text_of(&head.headers, DIGEST) {
        Some(given) if given == digest(body) => Ok(()),
        _ => Err(invalid("Mismatch between MD5 value of request body and x-ots-contentmd5 in header.")),
    }
}

pub fn conclude(response: &mut Response<Bytes>, seal: Option<&Seal>, request_id: String, now: i64) {
    let digest = digest(response.body());
    let (headers, date) = (response.headers_mut(), date_text(now, 0).replace("0000Z", "Z"));
    let own = [
        (DIGEST, digest),
        ("x-ots-requestid", request_id),
        ("x-ots-date", date),
        ("x-ots-contenttype", "protocol buffer".into()),
    ];
    for (name, value) in own {
        HeaderValue::try_from(value).into_iter().for_each(|value| _ = headers.insert(name, value));
    }
    if let Some(Seal { account, key, path }) = seal {
        let proof = format!("OTS {account}:{}", key.sign_response(&(signed_lines(headers) + path)));
        headers.extend(HeaderValue::try_from(proof).ok().map(|proof| (http::header::AUTHORIZATION, proof)));
    }
}
