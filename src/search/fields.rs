//! Which values each kind of field takes, and how a request names a field.

use std::borrow::Cow;

use crate::error;
use crate::model::error::quoted;
use crate::model::parse::Input;
use crate::model::search::{FieldKind, SearchSpec};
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
        Ok(Self { id, name: &field.name, kind: &field.kind, scope: field.scope })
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
        number(self.kind, input.value()).ok_or_else(|| self.unfit(input))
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
