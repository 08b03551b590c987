//! The scalar functions and operators. One that is given a value of a type it has no use for gives NULL,
//! since a column may hold any.

mod json;
mod number;
mod text;
mod time;

use std::cell::Cell;
use std::ops::RangeInclusive;

pub use self::json::{FIELD, to_json};
pub use self::number::{PLUS, add};
use super::datum::{self, Datum, NULL, is_null};
use crate::error;
use crate::model::Result;
use crate::model::filter::Comparison;
use crate::model::value::Value;

/// `None` is NULL.
type Outcome = Option<Result<Datum<'static>>>;
type Body = fn(&[Value<'_>]) -> Outcome;

const MOST_WORK: usize = 64 << 20;
const MANY: usize = 127;

pub struct Function {
    /// With spaces between them.
    names: &'static str,
    pub arity: RangeInclusive<usize>,
    takes_null: bool,
    body: Body,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.names == other.names
    }
}

/// A function that gives NULL if any argument is.
const fn strict(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Function {
    Function { names, arity, takes_null: false, body }
}

const fn lenient(names: &'static str, arity: RangeInclusive<usize>, body: Body) -> Function {
    Function { names, arity, takes_null: true, body }
}

fn is_equal(left: Value<'_>, right: Value<'_>) -> bool {
    datum::compare(Comparison::Eq, datum::numeric(left), datum::numeric(right)) == Some(true)
}

fn extreme(values: &[Value<'_>], beats: Comparison) -> Outcome {
    let better = |best, &next| Some(if datum::compare(beats, next, best)? { next } else { best });
    values.iter().try_fold(values[0], better).map(|best| Ok(Datum::copy(best)))
}

pub const IS: Function = lenient("is", 2..=2, |it| {
    Some(Ok(Datum::truth(Some(is_null(it[0]) && is_null(it[1]) || is_equal(it[0], it[1])))))
});

static GENERAL: &[Function] = &[
    IS,
    lenient("nullif", 2..=2, |it| (!is_equal(it[0], it[1])).then(|| Ok(Datum::copy(it[0])))),
    strict("greatest", 1..=MANY, |it| extreme(it, Comparison::Gt)),
    strict("least", 1..=MANY, |it| extreme(it, Comparison::Lt)),
    strict("as_boolean", 1..=1, |it| {
        let spelt = || it[0].as_str()?.trim().to_ascii_lowercase().parse().ok();
        Some(Ok(Datum::truth(spelt().or_else(|| datum::truth(number::parsed(it[0])?)))))
    }),
    lenient("typeof", 1..=1, |it| {
        Some(Datum::text(match it[0] {
            Value::Bool(_) => "boolean",
            whole if whole.as_integer().is_some() => "integer",
            Value::Double(_) => "real",
            Value::String(_) => "text",
            Value::Binary(_) => "blob",
            Value::Date { .. } => "timestamp",
            Value::Guid(_) => "guid",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
            _ => "null",
        }))
    }),
];

impl Function {
    pub fn named(name: &str) -> Option<&'static Self> {
        let all = [number::FUNCTIONS, GENERAL, text::FUNCTIONS, time::FUNCTIONS, json::FUNCTIONS];
        all.into_iter().flatten().find(|function| function.names.split(' ').any(|own| own == name))
    }

    pub fn is(&self, name: &str) -> bool {
        self.names == name
    }

    /// Adds to `work`, which bounds both the time and the memory that one row can take.
    #[inline]
    pub fn call(&self, arguments: &[Value<'_>], work: &Cell<usize>) -> Result<Datum<'static>> {
        let spend = |bytes: usize| match work.replace(work.get().saturating_add(bytes)).saturating_add(bytes)
        {
            ..=MOST_WORK => Ok(()),
            _ => Err(error!(LimitExceeded, "the functions for one row read and make at most 64 MiB")),
        };
        if !self.takes_null && arguments.iter().any(|&argument| is_null(argument)) {
            return Ok(NULL);
        }
        match arguments {
            // Matching may take up to the product of the lengths, though it seldom does.
            [text, pattern, ..] if self.is("like") => {
                spend(size(*text).saturating_mul(1 + size(*pattern) / 8))?
            }
            _ => spend(arguments.iter().map(|&argument| size(argument)).sum())?,
        }
        let result = (self.body)(arguments).unwrap_or(Ok(NULL))?;
        spend(if let Datum::Made(made) = &result { made.0.len() } else { 0 }).map(|()| result)
    }
}

#[inline]
pub fn size(value: Value<'_>) -> usize {
    match value {
        Value::String(bytes) | Value::Binary(bytes) => bytes.len(),
        Value::Array(items) => items.size(),
        Value::Object(fields) => fields.size(),
        _ => 0,
    }
}
