//! Values as SQL sees them: how they compare, hash and count as true.

use std::borrow::Cow;

use hashbrown::HashSet;

use crate::bail;
use crate::model::codec::put_sized;
use crate::model::filter::Comparison;
use crate::model::value::{Owned, Value, guid_text};
use crate::model::{Result, limits, order, time};

/// A value that is borrowed from a row, or that a function has made.
#[derive(Clone)]
pub enum Datum<'a> {
    Borrowed(Value<'a>),
    Made(Owned),
}

pub const NULL: Datum<'static> = Datum::Borrowed(Value::Null);

impl Datum<'_> {
    #[inline(always)]
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Borrowed(value) => *value,
            Self::Made(owned) => owned.value(),
        }
    }
}

impl Datum<'static> {
    pub fn copy(value: Value<'_>) -> Self {
        Self::Made(value.into())
    }

    pub fn text(text: &str) -> Result<Self> {
        check_size(text.len()).map(|()| Self::Made(Owned::text(text)))
    }

    pub fn integer(number: i64) -> Self {
        Self::Borrowed(Value::integer(number))
    }

    pub fn number(number: f64) -> Self {
        if number.is_nan() { NULL } else { Self::Borrowed(Value::number(number + 0.0)) }
    }

    pub fn truth(truth: Option<bool>) -> Self {
        truth.map_or(NULL, |truth| Self::Borrowed(Value::Bool(truth)))
    }
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > limits::VALUE_BYTES {
        bail!(LimitExceeded, "a function's result takes at most 2 MiB");
    }
    Ok(())
}

#[inline(always)]
pub fn is_null(value: Value<'_>) -> bool {
    matches!(value, Value::Null)
}

/// `None` is unknown.
#[inline]
pub fn truth(value: Value<'_>) -> Option<bool> {
    if let Value::Bool(truth) = value { Some(truth) } else { value.as_number().map(|number| number != 0.0) }
}

/// In arithmetic a boolean is 0 or 1.
#[inline]
pub fn numeric(value: Value<'_>) -> Value<'_> {
    if let Value::Bool(flag) = value { Value::Int32(flag.into()) } else { value }
}

/// Values of different types are unequal, and neither is the greater.
#[inline]
pub fn compare(comparison: Comparison, left: Value<'_>, right: Value<'_>) -> Option<bool> {
    if is_null(left) || is_null(right) {
        return None;
    }
    match (order::compare(left, right), comparison) {
        (None, Comparison::Eq | Comparison::Ne) => Some(comparison == Comparison::Ne),
        (ordering, _) => ordering.map(|ordering| comparison.admits(ordering)),
    }
}

/// What else a constant stands for, when it is compared with a value of that other type.
pub fn twin(constant: Value<'_>) -> Option<Value<'static>> {
    match constant {
        Value::Int32(number @ 0..=1) => Some(Value::Bool(number == 1)),
        Value::Bool(flag) => Some(Value::Int32(flag.into())),
        Value::String(text) if text.len() == 36 && text[8] == b'-' => {
            let text = constant.as_str()?;
            let bytes = u128::from_str_radix(&text.replace('-', ""), 16).ok()?.to_be_bytes();
            guid_text(bytes).eq_ignore_ascii_case(text).then_some(Value::Guid(bytes))
        }
        Value::String([_, _, _, _, b'-', _, _, b'-', ..]) => time::parse_date(constant.as_str()?),
        _ => None,
    }
}

pub fn as_text(value: Value<'_>) -> Option<Cow<'_, str>> {
    Some(match value {
        Value::String(_) => value.as_str()?.into(),
        Value::Bool(flag) => flag.to_string().into(),
        Value::Int64(number) => number.to_string().into(),
        Value::Int32(_) | Value::Double(_) => value.as_number()?.to_string().into(),
        Value::Date { millis, .. } => {
            format!("{:.3}", jiff::Timestamp::from_millisecond(millis).ok()?).into()
        }
        Value::Guid(bytes) => guid_text(bytes).into(),
        Value::Array(_) | Value::Object(_) => super::functions::to_json(value).to_string().into(),
        _ => return None,
    })
}

/// Appends bytes that are the same for equal values and for no others. Quicker than the order's encoding.
#[inline]
pub fn identify(value: Value<'_>, out: &mut Vec<u8>) {
    match (value, value.as_integer().and_then(|number| i32::try_from(number).ok())) {
        (_, Some(small)) => {
            out.push(0xff);
            out.extend(small.to_le_bytes());
        }
        (Value::String(text), _) => {
            out.push(0xfe);
            put_sized(out, text);
        }
        _ => order::encode(value, out),
    }
}

/// The right side of `IN`.
#[derive(Default, PartialEq)]
pub struct Set {
    identities: HashSet<Vec<u8>>,
    pub values: Vec<Owned>,
    has_null: bool,
}

impl Set {
    /// Gives about how many bytes that took.
    pub fn add(&mut self, value: Value<'_>) -> usize {
        self.has_null |= is_null(value);
        let mut identity = Vec::new();
        identify(value, &mut identity);
        let bytes = 2 * identity.len() + 96;
        if is_null(value) || !self.identities.insert(identity) {
            return 0;
        }
        self.values.push(value.into());
        bytes
    }

    pub fn contains(&self, value: Value<'_>) -> Option<bool> {
        let mut identity = Vec::with_capacity(24);
        identify(value, &mut identity);
        match self.identities.contains(&identity) {
            false if self.has_null || is_null(value) && !self.values.is_empty() => None,
            is_there => Some(is_there),
        }
    }
}
