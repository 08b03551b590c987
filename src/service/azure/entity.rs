//! An entity's JSON as a row, within Azure's limits.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::fault::{fault, invalid};
use super::time;
use crate::model::error::quoted;
use crate::model::key::{KeyColumn, KeyType, utf16_length};
use crate::model::pack::{Packer, Writer};
use crate::model::value::{Owned, Packed, Value, parse_guid};
use crate::model::{Error, Result, limits};

pub const KEYS: [&str; 2] = ["PartitionKey", "RowKey"];
const PROPERTIES: usize = 252;
const NAME_LENGTH: usize = 255;
const VALUE_BYTES: usize = 64 << 10;
const ENTITY_BYTES: usize = 1 << 20;
const ANNOTATION: &str = "@odata.type";

/// A table that Azure's model can show. Its two key columns are `PartitionKey` and `RowKey`, whatever their names.
pub struct Layout {
    pub table: String,
    pub keys: [String; 2],
}

impl Layout {
    pub fn of(table: &str, key: &[KeyColumn]) -> Result<Self> {
        match key {
            [first, second] if key.iter().all(|column| column.kind == KeyType::String) => {
                Ok(Self { table: table.to_owned(), keys: [first.name.clone(), second.name.clone()] })
            }
            _ => Err(invalid(format_args!(
                "table {} has a key other than two strings, which this protocol cannot show",
                quoted(table)
            ))),
        }
    }

    /// The column that holds a property.
    pub fn column<'a>(&'a self, property: &'a str) -> Result<&'a str> {
        match KEYS.iter().position(|key| *key == property) {
            Some(at) => Ok(&self.keys[at]),
            None if self.keys.iter().any(|key| key == property) => Err(fault(
                "PropertyNameInvalid",
                "it is a key column, and goes by PartitionKey or RowKey here",
            )
            .in_column(property)),
            None => Ok(property),
        }
    }

    pub fn key(&self, values: &[String; 2]) -> Owned {
        Owned::object(self.keys.iter().zip(values.iter().map(|value| Owned::text(value))))
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members in order, with their values unparsed, since `3.0` and `3` are not the same.
pub struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some((Text(name), value)) = map.next_entry()? {
            // Past this there are too many whatever they are, so the rest need not be kept.
            if self.0.len() < 8 * PROPERTIES {
                self.0.push((name, value));
            }
        }
        Ok(self)
    }
}

impl<'a> Members<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        let body = str::from_utf8(body)
            .map_err(|_| invalid("the body is not UTF-8"))?
            .trim_start_matches('\u{feff}');
        serde_json::from_str(body).map_err(|cause| {
            invalid(format_args!("the body is not a JSON object: {:.200}", cause.to_string()))
        })
    }
}

pub fn string(raw: &RawValue) -> Option<Cow<'_, str>> {
    let inner = raw.get().strip_prefix('"')?.strip_suffix('"')?;
    match memchr::memchr(b'\\', inner.as_bytes()) {
        None => Some(inner.into()),
        Some(_) => serde_json::from_str::<String>(raw.get()).ok().map(Cow::Owned),
    }
}

pub fn check_key(name: &str, key: &str) -> Result<()> {
    if utf16_length(key.as_bytes()) > limits::KEY_LENGTH {
        return Err(fault("PropertyValueTooLarge", "a key has at most 1,024 characters").in_column(name));
    }
    if key.contains(|it: char| matches!(it, '/' | '\\' | '#' | '?') || it.is_control()) {
        return Err(
            fault("OutOfRangeInput", "a key cannot have /, \\, #, ? or a control character").in_column(name)
        );
    }
    Ok(())
}

fn check_name(name: &str) -> Result<()> {
    if utf16_length(name.as_bytes()) > NAME_LENGTH {
        return Err(
            fault("PropertyNameTooLong", "a property's name has at most 255 characters").in_column(name)
        );
    }
    if !is_identifier(name) {
        return Err(fault(
            "PropertyNameInvalid",
            "a property's name is letters, digits and _, and starts with no digit",
        )
        .in_column(name));
    }
    Ok(())
}

pub fn is_identifier(name: &str) -> bool {
    let mut letters = name.chars();
    letters.next().is_some_and(|first| first == '_' || unicode_ident::is_xid_start(first))
        && letters.all(unicode_ident::is_xid_continue)
}

fn parse_double(text: &str) -> Option<f64> {
    let number = text.parse::<f64>().ok()?;
    // Digits that are too many for a double are not a way to say infinity. Adding zero turns -0 into 0.
    (number.is_finite() || !text.contains(|it: char| it.is_ascii_digit())).then_some(number + 0.0)
}

fn write_value(raw: &RawValue, kind: Option<&str>, out: &mut Packer) -> Result<()> {
    let quoted_text = string(raw);
    let (is_string, text) = (quoted_text.is_some(), quoted_text.as_deref().unwrap_or(raw.get()));
    let kind = kind.unwrap_or(match text.as_bytes().first() {
        _ if is_string => "Edm.String",
        Some(b't' | b'f') => "Edm.Boolean",
        Some(b'[' | b'{' | b'"') => {
            return Err(invalid("the value must be a well-formed string, a number or a boolean"));
        }
        _ if text.parse::<i32>().is_ok() => "Edm.Int32",
        _ => "Edm.Double",
    });
    let bytes;
    let value = match kind {
        "Edm.String" => is_string.then_some(Value::String(text.as_bytes())),
        "Edm.Int32" => text.parse().ok().map(Value::Int32),
        "Edm.Int64" => text.parse().ok().map(Value::Int64),
        "Edm.Double" => parse_double(text).map(Value::Double),
        "Edm.Boolean" => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
        "Edm.DateTime" => time::parse(text),
        "Edm.Guid" => parse_guid(text).map(Value::Guid),
        "Edm.Binary" => {
            bytes = STANDARD.decode(text).ok().filter(|_| is_string);
            bytes.as_deref().map(Value::Binary)
        }
        _ => return Err(invalid(format_args!("there is no type {}", quoted(kind)))),
    };
    let is_too_early = kind == "Edm.DateTime" && crate::model::time::parse_instant(text).is_some();
    let unfit = || {
        fault(
            if is_too_early { "OutOfRangeInput" } else { "InvalidInput" },
            format_args!("{} is no {kind}", quoted(text)),
        )
    };
    let value = value.ok_or_else(unfit)?;
    if size_of_value(value) > VALUE_BYTES + 4 {
        return Err(fault(
            "PropertyValueTooLarge",
            "a value takes at most 64 KiB, and text two bytes a character",
        ));
    }
    out.value(value);
    Ok(())
}

fn size_of_value(value: Value<'_>) -> usize {
    match value {
        Value::String(text) => 4 + 2 * utf16_length(text),
        Value::Binary(bytes) => 4 + bytes.len(),
        Value::Bool(_) => 1,
        Value::Int32(_) => 4,
        Value::Guid(_) => 16,
        _ => 8,
    }
}

/// Of a whole entity: its two keys, and then its other properties.
pub fn check_size(columns: &mut dyn Iterator<Item = (&[u8], Packed<'_>)>) -> Result<()> {
    let (mut count, mut bytes) = (0, 4);
    for (name, value) in columns {
        let size = size_of_value(value.value());
        bytes += if count < KEYS.len() { size - 4 } else { 8 + 2 * utf16_length(name) + size };
        count += 1;
    }
    match (count > KEYS.len() + PROPERTIES, bytes > ENTITY_BYTES) {
        (true, _) => Err(too_many_properties()),
        (_, true) => Err(fault("EntityTooLarge", "an entity takes at most 1 MiB")),
        _ => Ok(()),
    }
}

fn too_many_properties() -> Error {
    fault("TooManyProperties", "an entity has at most 252 properties besides its keys and its Timestamp")
}

/// The row has its keys first. Those `in_url` count, if the URL has any.
pub fn parse(body: &[u8], layout: &Layout, in_url: Option<&[String; 2]>) -> Result<Owned> {
    let Members(mut members) = Members::parse(body)?;
    if members.len() == 8 * PROPERTIES {
        return Err(too_many_properties());
    }
    let mut names: Vec<&str> = members.iter().map(|(name, _)| &**name).collect();
    names.sort_unstable();
    if let Some(twins) = names.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(fault("DuplicatePropertiesSpecified", "the entity has it twice").in_column(twins[0]));
    }
    let annotations: Vec<_> = members.extract_if(.., |(name, _)| name.ends_with(ANNOTATION)).collect();
    members
        .retain(|(name, value)| value.get() != "null" && name != "Timestamp" && !name.starts_with("odata."));
    let kind_of = |property: &str| {
        let annotation = annotations.iter().find(|(name, _)| name.strip_suffix(ANNOTATION) == Some(property));
        annotation.filter(|(_, kind)| kind.get() != "null").map(|(_, kind)| string(kind).unwrap_or_default())
    };
    let mut row = Packer::default();
    row.bytes.reserve(body.len() + 16);
    row.open_object();
    for (at, name) in KEYS.into_iter().enumerate() {
        let given = members.iter().position(|member| member.0 == name).map(|at| members.remove(at).1);
        let key = match (in_url, given) {
            (Some(keys), _) => Cow::from(&keys[at]),
            (None, None) => {
                return Err(fault("PropertiesNeedValue", format_args!("the entity has no {name}")));
            }
            (None, Some(raw)) => {
                let text = string(raw).filter(|_| kind_of(name).is_none_or(|kind| kind == "Edm.String"));
                text.ok_or_else(|| invalid("a key must be a string").in_column(name))?
            }
        };
        check_key(name, &key)?;
        row.name(&layout.keys[at]).string(&*key);
    }
    for (name, raw) in &members {
        check_name(name)?;
        write_value(raw, kind_of(name).as_deref(), row.name(layout.column(name)?))
            .map_err(|error| error.in_column(&**name))?;
    }
    row.close_object();
    let row = row.finish();
    check_size(&mut row.fields()).map(|()| row)
}
