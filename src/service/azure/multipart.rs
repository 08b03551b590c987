//! `multipart/mixed`, with whole HTTP messages as its parts.

use std::io::Write;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response};
use memchr::memmem::Finder;

use super::fault::invalid;
use crate::model::Result;

const MOST_HEADERS: usize = 32;
/// These are all that a part's meaning depends on.
const READ: [&str; 6] = ["content-type", "content-id", "accept", "prefer", "if-match", "x-http-method"];

/// Headers, and what follows them.
pub struct Message<'a> {
    pub headers: HeaderMap,
    pub body: &'a [u8],
}

impl<'a> Message<'a> {
    fn parse(bytes: &'a [u8], mut headers: HeaderMap) -> Result<Self> {
        let mut slots = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let length = match httparse::parse_headers(bytes, &mut slots) {
            Ok(httparse::Status::Complete((length, _))) => length,
            // The line break before a boundary may be the only one after the last header.
            Ok(httparse::Status::Partial) if bytes.is_empty() || bytes.ends_with(b"\n") => bytes.len(),
            _ => return Err(invalid("a part of the batch has malformed headers")),
        };
        for header in slots.iter().take_while(|header| !header.name.is_empty()) {
            if let Some(name) = READ.into_iter().find(|name| name.eq_ignore_ascii_case(header.name)) {
                let value = HeaderValue::from_bytes(header.value)
                    .map_err(|_| invalid("a part of the batch has a malformed header"))?;
                headers.insert(HeaderName::from_static(name), value);
            }
        }
        Ok(Self { headers, body: &bytes[length..] })
    }

    /// The method, the URL and the rest of the request that is this part's body. It keeps the part's `Content-ID`.
    pub fn request(mut self) -> Result<(&'a str, &'a str, Self)> {
        let malformed = || invalid("a part of the batch does not start with a request line");
        let bytes = self.body.trim_ascii_start();
        let (line, rest) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1));
        // Some SDKs leave spaces in the URL as they are.
        let (method, url) = str::from_utf8(line)
            .ok()
            .and_then(|line| line.rsplit_once(" HTTP/")?.0.split_once(' '))
            .ok_or_else(malformed)?;
        self.headers.remove("content-type");
        Ok((method, url, Self::parse(rest, self.headers)?))
    }
}

/// `None` if the content type is another.
pub fn boundary(content_type: Option<&str>) -> Option<&str> {
    let (kind, parameters) = content_type?.split_once(';')?;
    let mut parameters = parameters.split(';').filter_map(|parameter| parameter.split_once('='));
    let (_, boundary) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("boundary"))?;
    Some(boundary.trim().trim_matches('"'))
        .filter(|it| !it.is_empty() && kind.trim().eq_ignore_ascii_case("multipart/mixed"))
}

/// Stops after `most` parts. Otherwise the closing boundary must be there, or the body was cut short.
pub fn split<'a>(body: &'a [u8], boundary: &str, most: usize) -> Result<Vec<Message<'a>>> {
    let marker = format!("--{boundary}");
    let (finder, mut parts, mut start) = (Finder::new(&marker), Vec::new(), None);
    for at in finder.find_iter(body).filter(|&at| at == 0 || body[at - 1] == b'\n') {
        let after = &body[at + marker.len()..];
        let padding = after.iter().take_while(|byte| b" \t\r".contains(byte)).count();
        let is_last = after.starts_with(b"--");
        if !is_last && after.get(padding) != Some(&b'\n') {
            continue;
        }
        let part = start.replace(at + marker.len() + padding + 1).map(|start: usize| &body[start..at]);
        if let Some(part) = part.filter(|part| !part.trim_ascii().is_empty()) {
            parts.push(Message::parse(part, HeaderMap::new())?);
        }
        if is_last || parts.len() == most {
            return Ok(parts);
        }
    }
    Err(invalid("the batch has no closing boundary"))
}

/// One part that holds a response. SDKs match the names of its headers by case.
pub fn write_response(
    out: &mut Vec<u8>,
    boundary: &str,
    content_id: Option<&HeaderValue>,
    response: &Response<Bytes>,
) {
    let names = [
        "Content-Type",
        "Preference-Applied",
        "Location",
        "DataServiceId",
        "ETag",
        "x-ms-continuation-NextPartitionKey",
        "x-ms-continuation-NextRowKey",
    ];
    let headers = names
        .into_iter()
        .map(|name| (name, response.headers().get(name)))
        .chain([("Content-ID", content_id)]);
    let _ = write!(
        out,
        "--{boundary}\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\r\nHTTP/1.1 {}\r\n",
        response.status()
    );
    for (name, value) in headers.filter_map(|(name, value)| Some((name, value?))) {
        [name.as_bytes(), b": ", value.as_bytes(), b"\r\n"]
            .iter()
            .for_each(|piece| out.extend_from_slice(piece));
    }
    [&b"DataServiceVersion: 3.0;\r\n\r\n"[..], response.body(), b"\r\n"]
        .iter()
        .for_each(|piece| out.extend_from_slice(piece));
}
