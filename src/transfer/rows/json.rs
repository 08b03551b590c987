//! Rows as JSON objects, in an array or one after another. A value that JSON lacks is an object with
//! one field, such as `{ "$date": "2027-01-02T00:00:00.000Z" }`.

use serde_json::{Map, Value as Json};

use super::scalar::{Habits, Type, spell};
use super::{AZURE_KEYS, Emit, Layout, ROW_BYTES};
use crate::model::json::from_json;
use crate::model::value::{Owned, Value};
use crate::model::{Error, Result};
use crate::{bail, error};

/// Around a stored object that would pass for one of the others.
const LITERAL: &str = "$object";

fn wrapped_type(name: &str) -> Option<Type> {
    let name = name.strip_prefix('$')?;
    [Type::Bigint, Type::Double, Type::Date, Type::Guid, Type::Binary]
        .into_iter()
        .find(|kind| kind.name() == name)
}

pub fn fields_to_json(object: crate::model::value::Fields<'_>) -> Map<String, Json> {
    object.map(|(name, field)| (String::from_utf8_lossy(name).into(), to_json(field.value()))).collect()
}

pub fn to_json(value: Value<'_>) -> Json {
    let wrap = |name: String, inner: Json| Json::Object(Map::from_iter([(name, inner)]));
    match value {
        Value::Null | Value::Absent => Json::Null,
        Value::Bool(flag) => flag.into(),
        Value::Array(items) => items.map(|item| to_json(item.value())).collect(),
        Value::Object(fields) => match fields_to_json(fields) {
            fields
                if fields.len() == 1
                    && fields.keys().all(|name| name == LITERAL || wrapped_type(name).is_some()) =>
            {
                wrap(LITERAL.to_owned(), fields.into())
            }
            fields => fields.into(),
        },
        _ => match spell(value) {
            (Type::String, text) => text.into(),
            (Type::Number, _) => value.as_integer().map_or(value.as_number().into(), Json::from),
            (kind, text) => wrap(format!("${}", kind.name()), text.into()),
        },
    }
}

fn object_of(fields: &Map<String, Json>) -> Result<Owned> {
    fields
        .iter()
        .map(|(name, field)| Ok((name, value_of(field)?)))
        .collect::<Result<Vec<_>>>()
        .map(Owned::object)
}

fn value_of(json: &Json) -> Result<Owned> {
    match json {
        Json::Array(items) => items.iter().map(value_of).collect::<Result<Vec<_>>>().map(Owned::array),
        Json::Object(fields) => match fields.iter().next().filter(|_| fields.len() == 1) {
            Some((name, Json::Object(inner))) if name == LITERAL => object_of(inner),
            Some((name, Json::String(text))) if let Some(kind) = wrapped_type(name) => {
                kind.parse(text, Habits::default())
            }
            _ => object_of(fields),
        },
        _ => Ok(from_json(json)),
    }
}

fn malformed(cause: serde_json::Error) -> Error {
    let cause = cause.to_string();
    error!(InvalidFile, "it is not JSON: {}", cause.split(" at line ").next().unwrap_or_default())
}

pub fn parse_value(text: &[u8]) -> Result<Owned> {
    value_of(&serde_json::from_slice(text).map_err(malformed)?)
}

/// Takes Azure's entities too: `name@odata.type` gives a type, and its other metadata is left out.
fn parse_row(text: &[u8], layout: &Layout) -> Result<Owned> {
    let fields: Map<String, Json> = serde_json::from_str(super::utf8(text)?).map_err(malformed)?;
    let is_entity = AZURE_KEYS.iter().all(|key| fields.contains_key(*key))
        && fields.keys().any(|it| it.contains("odata."));
    let is_metadata = |name: &str| is_entity && (name.contains("odata.") || name == "Timestamp");
    let column = |(name, json): (&String, &Json)| {
        let noted = is_entity.then(|| fields.get(&format!("{name}@odata.type"))?.as_str()).flatten();
        let name = if fields.contains_key(layout.key_named(name)) { name } else { layout.key_named(name) };
        let value = match (noted.map(Type::named).transpose()?.or(layout.type_of(name)), json) {
            (Some(Type::Json), _) | (None, _) | (_, Json::Null | Json::Object(_) | Json::Array(_)) => {
                value_of(json)
            }
            (Some(kind), Json::String(text)) => kind.parse(text, layout.habits()),
            (Some(kind), other) => kind.parse(&other.to_string(), Habits::default()),
        };
        value.map(|value| (name.to_owned(), value)).map_err(|error| error.in_column(name))
    };
    fields
        .iter()
        .filter(|field| !is_metadata(field.0))
        .map(column)
        .collect::<Result<Vec<_>>>()
        .map(Owned::object)
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Outer {
    #[default]
    Nothing,
    Lines,
    InArray,
    AfterArray,
}

/// Finds where each row ends, so that no more than one is held.
#[derive(Default)]
pub struct Splitter {
    outer: Outer,
    row: Vec<u8>,
    /// Counted from 0, like `lines`.
    row_line: usize,
    lines: usize,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Splitter {
    pub fn feed(&mut self, chunk: &[u8], layout: &Layout, emit: &mut Emit<'_>) -> Result<()> {
        for &byte in chunk {
            if self.depth == 0 {
                self.row_line = self.lines;
            }
            self.take(byte, layout, emit).map_err(|error| error.on_line(self.row_line + 1))?;
            self.lines += usize::from(byte == b'\n');
        }
        Ok(())
    }

    #[inline]
    fn take(&mut self, byte: u8, layout: &Layout, emit: &mut Emit<'_>) -> Result<()> {
        if self.depth == 0 {
            self.outer = match (byte, self.outer) {
                (b' ' | b'\t' | b'\r' | b'\n', _) | (b',', Outer::InArray | Outer::Lines) => return Ok(()),
                (b'[', Outer::Nothing) => Outer::InArray,
                (b']', Outer::InArray) => Outer::AfterArray,
                (b'{', Outer::Nothing) => Outer::Lines,
                (b'{', Outer::Lines | Outer::InArray) => self.outer,
                _ => bail!(InvalidFile, "each row must be a JSON object, in one array or one on each line"),
            };
            if byte != b'{' {
                return Ok(());
            }
        }
        self.row.push(byte);
        match byte {
            _ if self.row.len() > ROW_BYTES => bail!(LimitExceeded, "the row is not closed within 30 MiB"),
            b'\n' if self.is_in_string => bail!(InvalidFile, "a string is not closed"),
            _ if std::mem::take(&mut self.is_escaped) => {}
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => self.is_escaped = byte == b'\\',
            b'{' => self.depth += 1,
            b'}' => self.depth -= 1,
            _ => {}
        }
        if self.depth == 0 {
            emit(parse_row(&self.row, layout)?)?;
            self.row.clear();
        }
        Ok(())
    }

    pub fn end(&mut self) -> Result<()> {
        let ended = std::mem::take(self);
        match ended.outer {
            _ if ended.depth > 0 => {
                Err(error!(InvalidFile, "the row is not closed").on_line(ended.row_line + 1))
            }
            Outer::InArray => {
                Err(error!(InvalidFile, "the file ends before its array does").on_line(ended.lines + 1))
            }
            _ => Ok(()),
        }
    }
}
