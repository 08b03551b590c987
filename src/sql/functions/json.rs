//! Functions of stored arrays and objects, and of text that holds JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use super::{Function, MANY, Outcome, lenient, strict};
use crate::error;
use crate::model::error::quoted;
use crate::model::json::from_json;
use crate::model::value::{Owned, Value};
use crate::sql::datum::{Datum, as_text};

pub fn to_json(value: Value<'_>) -> Json {
    match (value, value.as_integer()) {
        (_, Some(whole)) => whole.into(),
        (Value::Bool(flag), _) => flag.into(),
        (Value::Double(number), _) => number.into(),
        (Value::Binary(bytes), _) => STANDARD.encode(bytes).into(),
        (Value::Array(items), _) => items.map(|item| to_json(item.value())).collect(),
        (Value::Object(fields), _) => {
            fields.map(|(name, field)| (String::from_utf8_lossy(name), to_json(field.value()))).collect()
        }
        _ => as_text(value).into(),
    }
}

fn parsed(value: Value<'_>) -> Option<Datum<'_>> {
    match value {
        Value::String(text) => serde_json::from_slice(text).ok().map(|json| Datum::Made(from_json(&json))),
        _ => Some(Datum::Borrowed(value)),
    }
}

fn field<'a>(object: Value<'a>, name: &str) -> Option<Value<'a>> {
    if let Value::Object(fields) = object { Some(fields.get(name.as_bytes())?.value()) } else { None }
}

/// One step down `path`. `None` if that is malformed, and within it `None` if nothing is there.
fn step<'a, 'p>(value: Option<Value<'a>>, path: &'p str) -> Option<(Option<Value<'a>>, &'p str)> {
    if let Some(rest) = path.strip_prefix('[') {
        let (index, rest) = rest.split_once(']')?;
        let index = index.trim().parse().ok()?;
        let item = if let Some(Value::Array(mut items)) = value { items.nth(index) } else { None };
        return Some((item.map(|item| item.value()), rest));
    }
    let rest = path.strip_prefix('.')?;
    let (name, rest) = match rest.strip_prefix('"') {
        Some(rest) => rest.split_once('"')?,
        None => Some(rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())))
            .filter(|it| !["", "*"].contains(&it.0))?,
    };
    Some((value.and_then(|object| field(object, name)), rest))
}

/// Gives `then` what the path, if there is one, leads to.
fn at_path(arguments: &[Value<'_>], then: fn(Value<'_>) -> Outcome) -> Outcome {
    let (whole, path) = (parsed(arguments[0])?, arguments.get(1).map_or(Some("$"), |path| path.as_str())?);
    let mut place = path.strip_prefix('$').map(|rest| (Some(whole.value()), rest));
    loop {
        match place {
            Some((value, "")) => return then(value?),
            Some((value, rest)) => place = step(value, rest),
            None => return Some(Err(error!(InvalidSql, "{} is not a path such as $.a[0].b", quoted(path)))),
        }
    }
}

fn storable(value: Owned) -> Outcome {
    Some(value.packed().check_storable().map(|()| Datum::Made(value)))
}

pub const FIELD: Function =
    strict("field", 2..=2, |it| Some(Ok(Datum::copy(field(it[0], it[1].as_str()?)?))));

pub static FUNCTIONS: &[Function] = &[
    strict("-> ->> json_extract", 2..=2, |it| at_path(it, |found| Some(Ok(Datum::copy(found))))),
    strict("json_unquote", 1..=1, |it| {
        let inner = parsed(it[0]).filter(|inner| matches!(inner.value(), Value::String(_)));
        Some(Datum::text(&as_text(inner.as_ref().map_or(it[0], Datum::value))?))
    }),
    strict("json_valid", 1..=1, |it| Some(Ok(Datum::truth(Some(parsed(it[0]).is_some()))))),
    strict("json_length json_array_length", 1..=2, |it| {
        at_path(it, |found| match found {
            Value::Array(items) => Some(Ok(Datum::integer(items.count() as i64))),
            Value::Object(fields) => Some(Ok(Datum::integer(fields.count() as i64))),
            _ => None,
        })
    }),
    strict("json_contains", 2..=2, |it| {
        let list = parsed(it[0])?;
        let Value::Array(mut items) = list.value() else { return None };
        Some(Ok(Datum::truth(Some(items.any(|item| super::is_equal(item.value(), it[1]))))))
    }),
    lenient("json_array", 0..=MANY, |it| storable(Owned::array(it.iter().map(|&item| item.into())))),
    lenient("json_object", 0..=MANY, |it| {
        let mut fields: Vec<(&str, Owned)> = Vec::new();
        for pair in it.chunks(2) {
            let Some((name, &value)) = pair[0].as_str().zip(pair.get(1)) else {
                return Some(Err(error!(InvalidSql, "json_object takes a name and a value for each field")));
            };
            fields.retain(|field| field.0 != name);
            fields.push((name, value.into()));
        }
        storable(Owned::object(fields))
    }),
];
