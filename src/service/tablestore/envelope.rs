//! The headers of requests and responses: dates, digests and signatures.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response};
use jiff::Timestamp;
use md5::{Digest, Md5};

use super::fault::{fault, invalid};
use crate::auth::{Account, Credential, Scope, SigningKey};
use crate::model::Result;
use crate::model::time::parse_time;
use crate::service::text_of;

const KEY_ID: HeaderName = HeaderName::from_static("x-ots-accesskeyid");
const SIGNATURE: HeaderName = HeaderName::from_static("x-ots-signature");
const SIGNATURE_V4: HeaderName = HeaderName::from_static("x-ots-signaturev4");
const DIGEST: HeaderName = HeaderName::from_static("x-ots-contentmd5");
const DATE: HeaderName = HeaderName::from_static("x-ots-date");
const REQUEST_ID: HeaderName = HeaderName::from_static("x-ots-requestid");
const CONTENT_TYPE: HeaderName = HeaderName::from_static("x-ots-contenttype");

pub fn is_tablestore(head: &Parts) -> bool {
    head.headers.contains_key(KEY_ID)
}

/// What a response is signed with.
#[derive(Clone)]
pub struct Seal {
    pub account: String,
    pub key: SigningKey,
    pub path: String,
}

/// What a signature is of: the protocol's own headers in order, between two texts.
fn signed_text(before: &[&str], headers: &HeaderMap, after: &str) -> Vec<u8> {
    let is_signed =
        |name: &HeaderName| name.as_str().starts_with("x-ots-") && name != SIGNATURE && name != SIGNATURE_V4;
    let (mut lines, mut text) = (Vec::with_capacity(headers.len()), Vec::with_capacity(512));
    lines.extend(
        headers.iter().filter(|it| is_signed(it.0)).map(|(name, value)| (name.as_str(), value.as_bytes())),
    );
    lines.sort_unstable();
    before.iter().for_each(|part| text.extend_from_slice(part.as_bytes()));
    for (name, value) in lines {
        [name.as_bytes(), b":", value.trim_ascii(), b"\n"]
            .iter()
            .for_each(|part| text.extend_from_slice(part));
    }
    text.extend_from_slice(after.as_bytes());
    text
}

pub fn authenticate(account: &Account, head: &Parts, now: i64) -> Result<Credential> {
    if head.method != Method::POST {
        return Err(fault("OTSMethodNotAllowed", "Only POST method for requests is supported."));
    }
    let header = |name: HeaderName| text_of(&head.headers, name).unwrap_or_default();
    let text = signed_text(&[head.uri.path(), "\nPOST\n\n"], &head.headers, "");
    let (signature, scope) = match header(SIGNATURE_V4) {
        "" => (header(SIGNATURE), None),
        signature => {
            let [date, region] =
                ["x-ots-signdate", "x-ots-signregion"].map(|name| header(HeaderName::from_static(name)));
            (signature, Some(Scope { date, region }))
        }
    };
    account.check_secret(header(KEY_ID), (&text, signature), scope, parse_time(header(DATE)), now)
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
    let (digest, date) = (digest(response.body()), Timestamp::from_millisecond(now).unwrap_or_default());
    let (headers, value) = (response.headers_mut(), |text: String| HeaderValue::try_from(text).ok());
    headers.reserve(8);
    for (name, text) in [(DIGEST, digest), (REQUEST_ID, request_id), (DATE, format!("{date:.3}"))] {
        headers.extend(value(text).map(|value| (name, value)));
    }
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("protocol buffer"));
    if let Some(Seal { account, key, path }) = seal {
        let proof = ["OTS ", account, ":", &key.sign_response(&signed_text(&[], headers, path))].concat();
        headers.extend(value(proof).map(|proof| (http::header::AUTHORIZATION, proof)));
    }
}
