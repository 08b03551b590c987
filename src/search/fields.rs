//! Which values each kind of field takes, and how a request names a field.

use std::borrow::Cow;

use crate::error;
use crate::model::error::quoted;
use crate::model::json::from_json;
use crate::model::parse::Input;
use crate::model::search::{Field, FieldKind, SearchSpec};
use crate::model::time::parse_instant;
use crate::model::value::{Owned, Value};
use crate::model::{Error, Result, limits};

const LONGEST_KEYWORD: usize = 4096;

/// What a number, date or boolean field's column holds for `value`, if it takes it.
pub fn number(kind: &FieldKind, value: Value<'_>) -> Option<f64> {
    match (kind, value) {
        (FieldKind::Number, Value::Int64(number)) if number.unsigned_abs() > limits::SAFE_INTEGER as u64 => {
            None
        }
        // Adding zero turns -0 into 0.
        (FieldKind::Number, _) => {
            value.as_number().filter(|number| number.is_finite()).map(|number| number + 0.0)
        }
        (FieldKind::Date, Value::Date { millis, .. }) => Some(millis as f64),
        (FieldKind::Boolean, Value::Bool(flag)) => Some(u8::from(flag).into()),
        _ => None,
    }
}

/// By the first of `formats` that fits: `iso`, a unit since 1970, or a pattern of `strptime`. With no offset it is in UTC.
pub fn as_date<'a>(formats: &[String], value: Value<'a>) -> Value<'a> {
    const UNITS: [(&str, i128); 4] =
        [("seconds", 1_000_000_000), ("milliseconds", 1_000_000), ("microseconds", 1000), ("nanoseconds", 1)];
    let read = |format: &String| match (UNITS.iter().find(|unit| unit.0 == format), value.as_str()) {
        (Some(unit), text) => Some(i128::from(value.as_integer().or_else(|| text?.parse().ok())?) * unit.1),
        (None, text) if format == "iso" => parse_instant(text?),
        (None, text) => {
            let parts = jiff::fmt::strtime::parse(format, text?).ok()?;
            let local = parts.to_date().ok()?.to_datetime(parts.to_time().unwrap_or_default());
            Some(parts.offset().unwrap_or(jiff::tz::Offset::UTC).to_timestamp(local).ok()?.as_nanosecond())
        }
    };
    let millis = formats
        .iter()
        .find_map(read)
        .map(|nanos| nanos.div_euclid(1_000_000))
        .filter(|it| it.abs() <= limits::LATEST_TIME.into());
    millis.map_or(value, |millis| Value::Date { millis: millis as i64, ticks: 0 })
}

/// What the text in a column stands for, if the field takes JSON and it is an array or an object.
pub fn as_json(field: &Field, value: Value<'_>) -> Option<Owned> {
    let text = Some(value)
        .filter(|_| field.is_json)?
        .as_str()
        .filter(|text| text.trim_start().starts_with(['[', '{']))?;
    serde_json::from_str(text).ok().map(|json| from_json(&json))
}

/// The reverse of [`number`].
pub fn value(kind: &FieldKind, number: f64) -> Owned {
    match kind {
        FieldKind::Date => Value::Date { millis: number as i64, ticks: 0 },
        FieldKind::Boolean => Value::Bool(number != 0.0),
        _ => Value::number(number),
    }
    .into()
}

pub fn keyword(value: Value<'_>) -> Option<Cow<'_, [u8]>> {
    match value {
        Value::String(text) if text.len() <= LONGEST_KEYWORD => Some(text.into()),
        Value::Guid(bytes) => Some(crate::model::value::guid_text(bytes).into_bytes().into()),
        _ => None,
    }
}

pub fn vector(value: Value<'_>, dimensions: usize) -> Option<Vec<f32>> {
    let Value::Array(items) = value else { return None };
    let numbers = items.map(|item| item.value().as_number().map(|it| it as f32).filter(|it| it.is_finite()));
    numbers.collect::<Option<Vec<_>>>().filter(|vector| vector.len() == dimensions)
}

/// A field that a request has named.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub id: usize,
    pub name: &'a str,
    pub kind: &'a FieldKind,
    pub scope: Option<usize>,
    formats: &'a [String],
}

impl<'a> Named<'a> {
    /// `kinds` are the types that will do; with none, any.
    pub fn parse(spec: &'a SearchSpec, input: Input<'_>, kinds: &[&str]) -> Result<Self> {
        let name = input.str()?;
        let unknown = || {
            error!(InvalidArgument, "search index {} has no such field", quoted(&spec.name)).in_column(name)
        };
        let (id, field) =
            spec.fields.iter().enumerate().find(|(_, field)| field.name == name).ok_or_else(unknown)?;
        if !kinds.is_empty() && !kinds.contains(&field.kind.name()) {
            let (own, kinds) = (field.kind.name(), kinds.join(" or "));
            return Err(error!(InvalidArgument, "it is a {own} field, and this needs a {kinds} field")
                .in_column(name));
        }
        Ok(Self { id, name: &field.name, kind: &field.kind, scope: field.scope, formats: &field.formats })
    }

    fn unfit(self, input: Input<'_>) -> Error {
        input
            .refuse(format_args!(
                "must be a value that a {} field takes, and {} is not",
                self.kind.name(),
                input.value().describe()
            ))
            .in_column(self.name)
    }

    pub fn number(self, input: Input<'_>) -> Result<f64> {
        number(self.kind, as_date(self.formats, input.value())).ok_or_else(|| self.unfit(input))
    }

    /// Like [`Self::number`], and it may be infinite.
    pub fn bound(self, input: Input<'_>) -> Result<f64> {
        input.value().as_number().filter(|it| it.is_infinite()).map_or_else(|| self.number(input), Ok)
    }

    pub fn keyword(self, input: Input<'_>) -> Result<Vec<u8>> {
        keyword(input.value()).map(Cow::into_owned).ok_or_else(|| self.unfit(input))
    }
}

/// The kinds that can be sorted and grouped by.
pub const ORDERED: &[&str] = &["keyword", "number", "date", "boolean"];
pub const NUMERIC: &[&str] = &["number", "date"];

/// The one name in an object such as `{ term: { … } }`, and what it has.
pub fn sole_entry<'a>(input: Input<'a>, kinds: &[&str]) -> Result<(&'a str, Input<'a>)> {
    let mut entries = input.entries()?.filter(|entry| !entry.1.is_absent());
    match (entries.next(), entries.next()) {
        (Some(entry), None) if kinds.contains(&entry.0) => Ok(entry),
        (Some((name, _)), None) => {
            Err(input.refuse(format_args!("has no kind {}; there are {}", quoted(name), kinds.join(", "))))
        }
        _ => Err(input.refuse(format_args!("must have exactly one of {}", kinds.join(", ")))),
    }
}
