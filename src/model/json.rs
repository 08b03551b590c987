//! JSON as values.

use serde_json::Value as Json;

use super::value::{Owned, Value};

pub fn from_json(json: &Json) -> Owned {
    match json {
        Json::Null => Value::Null.into(),
        Json::Bool(flag) => Value::Bool(*flag).into(),
        Json::Number(number) => number
            .as_i64()
            .map(Value::integer)
            .or(number.as_f64().map(Value::number))
            .unwrap_or(Value::Null)
            .into(),
        Json::String(text) => Owned::text(text),
        Json::Array(items) => Owned::array(items.iter().map(from_json)),
        Json::Object(fields) => Owned::object(fields.iter().map(|(name, field)| (name, from_json(field)))),
    }
}
