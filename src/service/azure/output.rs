//! Entities as JSON, at the three levels of metadata.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};

use super::entity::{KEYS, Layout};
use super::fault::fault;
use super::url::{entity_path, escaped};
use super::{Ask, Context, time};
use crate::model::error::quoted;
use crate::model::reply::Revision;
use crate::model::value::{Packed, Value, guid_text};
use crate::model::{Result, order};
use crate::service::calls::meter;
use crate::service::front::respond;
use crate::table::{Change, Row, Sink};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Level {
    None,
    Minimal,
    Full,
}

impl Level {
    pub(super) fn of(ask: &Ask<'_>) -> Result<Self> {
        let wanted = ask.target.parameter("$format").or(ask.header("accept")).unwrap_or_default();
        Ok(match wanted {
            _ if wanted.contains("odata=nometadata") => Self::None,
            _ if wanted.contains("odata=fullmetadata") => Self::Full,
            _ if wanted.contains("atom") && !wanted.contains("json") => {
                return Err(fault("AtomFormatNotSupported", "ask for JSON"));
            }
            _ => Self::Minimal,
        })
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::None => "application/json;odata=nometadata;streaming=true;charset=utf-8",
            Self::Minimal => "application/json;odata=minimalmetadata;streaming=true;charset=utf-8",
            Self::Full => "application/json;odata=fullmetadata;streaming=true;charset=utf-8",
        }
    }
}

/// Is left out if it cannot be a header's value, as a `Location` under a strange `Host` may not.
pub fn set_header(response: &mut Response<Bytes>, name: &'static str, value: String) {
    if let Ok(value) = HeaderValue::try_from(value) {
        response.headers_mut().insert(name, value);
    }
}

pub fn empty(status: StatusCode) -> Response<Bytes> {
    let mut response = Response::new(Bytes::new());
    *response.status_mut() = status;
    response
}

/// The answer to a creation, which has a body unless the client prefers none.
pub(super) fn created(
    ask: &Ask<'_>,
    location: String,
    body: impl FnOnce(Level) -> Result<Vec<u8>>,
) -> Result<Response<Bytes>> {
    let preference = ["return-no-content", "return-content"]
        .into_iter()
        .find(|it| ask.header("prefer").is_some_and(|all| all.contains(it)));
    let mut response = match (preference, Level::of(ask)?) {
        (Some("return-no-content"), _) => {
            let mut response = empty(StatusCode::NO_CONTENT);
            set_header(&mut response, "dataserviceid", location.clone());
            response
        }
        (_, level) => respond(StatusCode::CREATED, level.content_type(), body(level)?),
    };
    response.headers_mut().extend(
        preference
            .map(|it| (header::HeaderName::from_static("preference-applied"), HeaderValue::from_static(it))),
    );
    set_header(&mut response, "location", location);
    Ok(response)
}

pub struct Json(pub Vec<u8>);

impl Json {
    pub fn raw(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(text.as_ref());
        self
    }

    fn escaped(&mut self, text: &[u8]) -> &mut Self {
        // With no early exit, this is checked many bytes at a time.
        if !text.iter().fold(false, |found, &byte| found | (byte < 0x20) | (byte == b'"') | (byte == b'\\')) {
            return self.raw(text);
        }
        let whole = serde_json::to_vec(&String::from_utf8_lossy(text)).unwrap_or_default();
        self.raw(whole.get(1..whole.len() - 1).unwrap_or_default())
    }

    fn string(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.raw("\"").escaped(text.as_ref()).raw("\"")
    }

    /// Adds a comma, unless an object or a list has just begun.
    pub fn next(&mut self) -> &mut Self {
        if matches!(self.0.last(), None | Some(b'{' | b'[')) { self } else { self.raw(",") }
    }

    pub fn name(&mut self, name: impl AsRef<[u8]>) -> &mut Self {
        self.next().string(name).raw(":")
    }

    pub fn member(&mut self, name: impl AsRef<[u8]>, text: impl AsRef<[u8]>) -> &mut Self {
        self.name(name).string(text)
    }

    /// The members with which an item starts. `path` is its own, relative to the account.
    pub(super) fn describe(
        &mut self,
        context: &Context<'_>,
        level: Level,
        set: &str,
        path: impl FnOnce() -> String,
    ) {
        if level == Level::Full {
            let path = path();
            self.member("odata.type", format!("{}.{set}", context.request.account.name));
            self.member("odata.id", format!("{}/{path}", context.base)).member("odata.editLink", path);
        }
    }

    /// Opens the outermost object, of one item of `set` or of a list of them.
    pub(super) fn begin(context: &Context<'_>, level: Level, set: &str, is_list: bool) -> Self {
        let mut json = Self(Vec::with_capacity(2048));
        json.raw("{");
        if level >= Level::Minimal {
            json.member(
                "odata.metadata",
                format!(
                    "{}/$metadata#{}{}",
                    context.base,
                    escaped(set),
                    if is_list { "" } else { "/@Element" }
                ),
            );
        }
        if is_list {
            json.raw(if level >= Level::Minimal { ",\"value\":[" } else { "\"value\":[" });
        }
        json
    }

    fn property(
        &mut self,
        name: &[u8],
        value: Value<'_>,
        level: Level,
    ) -> std::result::Result<(), &'static str> {
        let (kind, text) = match value {
            Value::String(text) => return Ok(_ = self.member(name, text)),
            Value::Bool(flag) => return Ok(_ = write!(self.name(name).0, "{flag}")),
            Value::Int32(number) => return Ok(_ = serde_json::to_writer(&mut self.name(name).0, &number)),
            Value::Double(number) if number.is_finite() => {
                return Ok(_ = serde_json::to_writer(&mut self.name(name).0, &number));
            }
            Value::Double(number) if number.is_nan() => ("Edm.Double", "NaN".to_owned()),
            Value::Double(number) => {
                ("Edm.Double", if number > 0.0 { "Infinity" } else { "-Infinity" }.to_owned())
            }
            Value::Int64(number) => ("Edm.Int64", number.to_string()),
            Value::Guid(bytes) => ("Edm.Guid", guid_text(bytes)),
            Value::Binary(bytes) => ("Edm.Binary", STANDARD.encode(bytes)),
            Value::Date { millis, ticks } if time::MILLIS.contains(&millis) => {
                let text = time::text(millis, ticks);
                (
                    "Edm.DateTime",
                    format!("{}Z", text.trim_end_matches('Z').trim_end_matches('0').trim_end_matches('.')),
                )
            }
            Value::Date { .. } => return Err("a date outside the years 1601 to 9999"),
            Value::Array(_) => return Err("an array"),
            _ => return Err("an object"),
        };
        if level >= Level::Minimal {
            self.next().raw("\"").escaped(name).raw("@odata.type\":").string(kind);
        }
        self.member(name, text);
        Ok(())
    }
}

/// Takes rows, and writes them as one entity or as a list.
pub(super) struct Entities<'a> {
    context: &'a Context<'a>,
    layout: &'a Layout,
    level: Level,
    select: Option<&'a [&'a str]>,
    is_list: bool,
    json: Json,
    meter: Box<dyn FnMut(usize) -> Result<()>>,
    /// Of the last entity.
    pub etag: Option<String>,
}

impl<'a> Entities<'a> {
    pub fn new(
        context: &'a Context<'a>,
        layout: &'a Layout,
        level: Level,
        select: Option<&'a [&'a str]>,
        is_list: bool,
    ) -> Self {
        let (json, meter) =
            (Json::begin(context, level, &layout.table, is_list), Box::new(meter(&context.request.memory)));
        Self { context, layout, level, select, is_list, json, meter, etag: None }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.json.raw(if self.is_list { "]}" } else { "}" });
        self.json.0
    }

    pub fn add(&mut self, keys: [&str; 2], revision: Revision, cells: &[(&[u8], Packed<'_>)]) -> Result<()> {
        let (json, level, timestamp) = (&mut self.json, self.level, time::timestamp(revision));
        let is_selected = |name: &str| self.select.is_none_or(|select| select.contains(&name));
        if self.is_list {
            json.next().raw("{");
        }
        json.describe(self.context, level, &self.layout.table, || entity_path(&self.layout.table, keys));
        let etag = self.etag.insert(time::etag(&timestamp));
        if level >= Level::Minimal {
            json.member("odata.etag", etag);
        }
        KEYS.iter()
            .zip(keys)
            .filter(|(name, _)| is_selected(name))
            .for_each(|(name, key)| _ = json.member(name, key));
        if is_selected("Timestamp") {
            if level == Level::Full {
                json.member("Timestamp@odata.type", "Edm.DateTime");
            }
            json.member("Timestamp", timestamp);
        }
        let has_value = |cell: &&(&[u8], Packed<'_>)| !matches!(cell.1.value(), Value::Null);
        for (name, value) in cells.iter().filter(has_value) {
            let is_taken = matches!(*name, b"PartitionKey" | b"RowKey" | b"Timestamp")
                || name.starts_with(b"odata.")
                || name.contains(&b'@');
            let written = if is_taken {
                Err("a name that has a meaning of its own here")
            } else {
                json.property(name, value.value(), level)
            };
            written.map_err(|what| {
                let entity = format_args!("the entity ({}, {})", quoted(keys[0]), quoted(keys[1]));
                fault(
                    "InvalidValueType",
                    format_args!(
                        "{entity} has {what}, which this protocol cannot show; $select can leave it out"
                    ),
                )
                .in_column(name)
            })?;
        }
        for name in self
            .select
            .unwrap_or_default()
            .iter()
            .filter(|name| !KEYS.contains(name) && !["Timestamp", "odata.etag"].contains(name))
        {
            if !cells.iter().filter(has_value).any(|cell| cell.0 == name.as_bytes()) {
                json.name(name).raw("null");
            }
        }
        if self.is_list {
            json.raw("}");
        }
        Ok(())
    }
}

impl Sink for Entities<'_> {
    fn row(&mut self, row: Option<&Row<'_>>, _: bool) -> Result<()> {
        let Some(row) = row else { return Ok(()) };
        let (mut keys, mut cells) = ([Vec::new(), Vec::new()], Vec::with_capacity(16));
        row.key_parts().zip(&mut keys).for_each(|((_, part), key)| _ = order::append_key_text(part, key));
        row.each_cell(|column, value| cells.push((column.name, value)))?;
        self.add(keys.each_ref().map(|key| str::from_utf8(key).unwrap_or_default()), row.revision(), &cells)?;
        (self.meter)(self.json.0.len())
    }

    fn change(&mut self, _: &Change<'_>) -> Result<()> {
        Ok(())
    }

    fn reset(&mut self) {
        (self.json, self.etag) =
            (Json::begin(self.context, self.level, &self.layout.table, self.is_list), None);
    }
}
