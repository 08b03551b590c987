//! Values, in the one encoding that requests and stored rows share, so that a write copies bytes
//! and a filter reads them in place. `docs/format.md` has the table of tags.

use bytes::Bytes;

use super::codec::{Reader, put_signed, put_sized};
use super::{Result, limits};
use crate::{bail, error};

/// The first byte of an encoded value. `js/tags.ts` has the same numbers.
pub mod tag {
    pub const NULL: u8 = 0;
    pub const FALSE: u8 = 1;
    pub const TRUE: u8 = 2;
    pub const INT32: u8 = 3;
    pub const INT64: u8 = 4;
    pub const DOUBLE: u8 = 5;
    pub const DATE: u8 = 6;
    pub const PRECISE_DATE: u8 = 7;
    pub const GUID: u8 = 8;
    pub const STRING: u8 = 9;
    pub const BINARY: u8 = 10;
    pub const ARRAY: u8 = 11;
    pub const OBJECT: u8 = 12;
    pub const ABSENT: u8 = 13;
    pub const PATTERN: u8 = 14;
    pub const REFUSED: u8 = 15;
    /// Plus the length of a string of under 128 bytes.
    pub const SHORT_STRING: u8 = 0x80;
}

/// Text is UTF-8, checked once where it enters and kept as bytes from there on.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int32(i32),
    Int64(i64),
    Double(f64),
    /// `ticks` counts 100 ns steps within the millisecond.
    Date {
        millis: i64,
        ticks: u16,
    },
    Guid([u8; 16]),
    String(&'a [u8]),
    Binary(&'a [u8]),
    Array(Items<'a>),
    Object(Fields<'a>),
    /// JavaScript's `undefined`. This and the next two occur in requests only.
    Absent,
    /// The source of a regular expression.
    Pattern(&'a [u8]),
    /// Stands for something that the caller could not encode, and describes it.
    Refused(&'a [u8]),
}

/// The bytes of exactly one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packed<'a>(pub &'a [u8]);

impl<'a> Packed<'a> {
    pub const ABSENT: Packed<'static> = Packed(&[tag::ABSENT]);

    /// Splits the next value off `reader` without decoding it.
    #[inline(always)]
    pub fn read(reader: &mut Reader<'a>) -> Option<Self> {
        let length = match *reader.0.first()? {
            short @ tag::SHORT_STRING.. => 1 + usize::from(short - tag::SHORT_STRING),
            tag::NULL | tag::FALSE | tag::TRUE | tag::ABSENT => 1,
            tag::INT32 | tag::INT64 => 2 + reader.0[1..].iter().position(|&byte| byte < 0x80)?,
            tag::DOUBLE | tag::DATE => 9,
            _ => Self::rarer_length(reader.0)?,
        };
        reader.take(length).map(Self)
    }

    #[inline(never)]
    fn rarer_length(bytes: &[u8]) -> Option<usize> {
        let mut body = Reader(bytes);
        let length = match body.byte()? {
            tag::PRECISE_DATE => 10,
            tag::GUID => 16,
            tag::STRING | tag::BINARY | tag::PATTERN | tag::REFUSED => body.length()?,
            tag::ARRAY | tag::OBJECT => u32::from_le_bytes(body.array()?) as usize,
            _ => return None,
        };
        (bytes.len() - body.0.len()).checked_add(length)
    }

    #[inline]
    pub fn value(self) -> Value<'a> {
        self.decode().unwrap_or(Value::Refused(b"bytes that are not a value"))
    }

    #[inline]
    fn decode(self) -> Option<Value<'a>> {
        let mut body = Reader(self.0);
        Some(match body.byte()? {
            tag::SHORT_STRING.. => Value::String(body.0),
            tag::NULL => Value::Null,
            tag::FALSE => Value::Bool(false),
            tag::TRUE => Value::Bool(true),
            tag::INT32 => Value::Int32(body.signed()?.try_into().ok()?),
            tag::INT64 => Value::Int64(body.signed()?),
            tag::DOUBLE => Value::Double(f64::from_le_bytes(body.array()?)),
            tag::DATE | tag::PRECISE_DATE => Value::Date {
                // A damaged one stays out of range, but not so far that a difference overflows.
                millis: (f64::from_le_bytes(body.array()?) as i64)
                    .clamp(-limits::SAFE_INTEGER, limits::SAFE_INTEGER),
                ticks: body.array().map_or(0, u16::from_le_bytes),
            },
            tag::GUID => Value::Guid(body.array()?),
            tag::STRING => Value::String(body.sized()?),
            tag::BINARY => Value::Binary(body.sized()?),
            tag::ARRAY => Value::Array(Items(Reader(body.0.get(4..)?))),
            tag::OBJECT => Value::Object(Fields(Reader(body.0.get(4..)?))),
            tag::ABSENT => Value::Absent,
            tag::PATTERN => Value::Pattern(body.sized()?),
            tag::REFUSED => Value::Refused(body.sized()?),
            _ => return None,
        })
    }

    /// The commonest number, with no other type's code in the way.
    #[inline(always)]
    pub fn as_int32(self) -> Option<i64> {
        match self.0 {
            [tag::INT32, digits @ ..] => Reader(digits).signed(),
            _ => None,
        }
    }

    pub fn is_absent(self) -> bool {
        self.0.first() == Some(&tag::ABSENT)
    }

    /// Checks bytes from outside: one value, whole at every level, with its text in UTF-8.
    pub fn verify(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        Self::read(&mut reader)
            .filter(|packed| reader.0.is_empty() && packed.is_well_formed(limits::REQUEST_NESTING))
            .ok_or_else(|| error!(InvalidArgument, "the request is malformed or nested too deeply"))
    }

    fn is_well_formed(self, depth: usize) -> bool {
        let is_text = |bytes: &[u8]| bytes.is_ascii() || str::from_utf8(bytes).is_ok();
        match self.decode() {
            Some(Value::String(text) | Value::Pattern(text) | Value::Refused(text)) => is_text(text),
            Some(Value::Date { millis, ticks }) => {
                millis.unsigned_abs() <= limits::LATEST_TIME as u64 && ticks < 10_000
            }
            Some(Value::Array(mut items)) => {
                depth > 0 && items.all(|item| item.is_well_formed(depth - 1)) && items.0.0.is_empty()
            }
            Some(Value::Object(mut fields)) => {
                depth > 0
                    && fields.all(|(name, value)| is_text(name) && value.is_well_formed(depth - 1))
                    && fields.0.0.is_empty()
            }
            other => other.is_some(),
        }
    }

    /// Checks that the value can be stored and will come back the same.
    #[inline]
    pub fn check_storable(self) -> Result<()> {
        match self.0.first() {
            Some(tag::NULL..=tag::GUID | tag::SHORT_STRING..) => Ok(()),
            _ => self.check_within(limits::NESTING),
        }
    }

    fn check_within(self, depth: usize) -> Result<()> {
        let value = self.value();
        let size = match value {
            Value::String(bytes) | Value::Binary(bytes) => bytes.len(),
            _ => self.0.len(),
        };
        match value {
            _ if size > limits::VALUE_BYTES => {
                bail!(InvalidValue, "the value takes {size} bytes; the limit is 2 MiB")
            }
            Value::Absent | Value::Pattern(_) | Value::Refused(_) => {
                bail!(InvalidValue, "cannot store {}", value.describe())
            }
            Value::Array(_) | Value::Object(_) if depth == 0 => {
                bail!(InvalidValue, "the value is nested more than {} levels deep", limits::NESTING)
            }
            Value::Array(mut items) => items.try_for_each(|item| item.check_within(depth - 1)),
            Value::Object(mut fields) => fields.try_for_each(|(_, field)| field.check_within(depth - 1)),
            _ => Ok(()),
        }
    }
}

impl<'a> Value<'a> {
    /// Names the kind of value, for messages.
    pub fn describe(self) -> &'a str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int32(_) | Self::Double(_) => "a number",
            Self::Int64(_) => "a bigint",
            Self::Date { .. } => "a Date",
            Self::Guid(_) => "a Guid",
            Self::String(_) => "a string",
            Self::Binary(_) => "a Uint8Array",
            Self::Array(_) => "an array",
            Self::Object(_) => "an object",
            Self::Absent => "undefined",
            Self::Pattern(_) => "a RegExp",
            Self::Refused(what) => str::from_utf8(what).unwrap_or_default(),
        }
    }

    /// All strings have [`tag::STRING`] here.
    pub fn tag(self) -> u8 {
        match self {
            Self::Null => tag::NULL,
            Self::Bool(flag) => tag::FALSE + u8::from(flag),
            Self::Int32(_) => tag::INT32,
            Self::Int64(_) => tag::INT64,
            Self::Double(_) => tag::DOUBLE,
            Self::Date { ticks, .. } => tag::DATE + u8::from(ticks > 0),
            Self::Guid(_) => tag::GUID,
            Self::String(_) => tag::STRING,
            Self::Binary(_) => tag::BINARY,
            Self::Array(_) => tag::ARRAY,
            Self::Object(_) => tag::OBJECT,
            Self::Absent => tag::ABSENT,
            Self::Pattern(_) => tag::PATTERN,
            Self::Refused(_) => tag::REFUSED,
        }
    }

    /// The value of any of the three numeric types, if it is exactly a whole number.
    pub fn as_integer(self) -> Option<i64> {
        match self {
            Self::Int32(number) => Some(number.into()),
            Self::Int64(number) => Some(number),
            Self::Double(number) if number.fract() == 0.0 && number.abs() <= limits::SAFE_INTEGER as f64 => {
                Some(number as i64)
            }
            _ => None,
        }
    }

    /// Of any of the three numeric types, as near as a double gets.
    #[inline]
    pub fn as_number(self) -> Option<f64> {
        match self {
            Self::Int32(number) => Some(number.into()),
            Self::Int64(number) => Some(number as f64),
            Self::Double(number) => Some(number),
            _ => None,
        }
    }

    /// As JavaScript would have stored it, so that it reads back as a plain `number`.
    pub fn number(number: f64) -> Self {
        if f64::from(number as i32).to_bits() == number.to_bits() {
            Self::Int32(number as i32)
        } else {
            Self::Double(number)
        }
    }

    pub fn as_str(self) -> Option<&'a str> {
        match self {
            Self::String(text) => str::from_utf8(text).ok(),
            _ => None,
        }
    }

    /// A JavaScript `number` where that is exact, else a `bigint`.
    pub fn integer(number: i64) -> Self {
        match i32::try_from(number) {
            Ok(small) => Self::Int32(small),
            Err(_) if number.unsigned_abs() <= limits::SAFE_INTEGER as u64 => Self::Double(number as f64),
            Err(_) => Self::Int64(number),
        }
    }

    pub fn write(self, out: &mut Vec<u8>) {
        let mut tagged = |tag: u8, payload: &[u8]| {
            out.push(tag);
            match tag {
                tag::STRING | tag::BINARY | tag::PATTERN | tag::REFUSED => return put_sized(out, payload),
                tag::ARRAY | tag::OBJECT => out.extend((payload.len() as u32).to_le_bytes()),
                _ => {}
            }
            out.extend_from_slice(payload);
        };
        match self {
            Self::Null => tagged(tag::NULL, &[]),
            Self::Absent => tagged(tag::ABSENT, &[]),
            Self::Bool(flag) => tagged(if flag { tag::TRUE } else { tag::FALSE }, &[]),
            Self::Int32(number) => {
                tagged(tag::INT32, &[]);
                put_signed(out, number.into());
            }
            Self::Int64(number) => {
                tagged(tag::INT64, &[]);
                put_signed(out, number);
            }
            Self::Double(number) => tagged(tag::DOUBLE, &number.to_le_bytes()),
            Self::Date { millis, ticks: 0 } => tagged(tag::DATE, &(millis as f64).to_le_bytes()),
            Self::Date { millis, ticks } => {
                tagged(tag::PRECISE_DATE, &(millis as f64).to_le_bytes());
                out.extend(ticks.to_le_bytes());
            }
            Self::Guid(bytes) => tagged(tag::GUID, &bytes),
            Self::String(text) if text.len() < 0x80 => tagged(tag::SHORT_STRING + text.len() as u8, text),
            Self::String(text) => tagged(tag::STRING, text),
            Self::Binary(bytes) => tagged(tag::BINARY, bytes),
            Self::Pattern(source) => tagged(tag::PATTERN, source),
            Self::Refused(what) => tagged(tag::REFUSED, what),
            Self::Array(items) => tagged(tag::ARRAY, items.0.0),
            Self::Object(fields) => tagged(tag::OBJECT, fields.0.0),
        }
    }
}

#[cfg(feature = "full")]
pub fn parse_guid(text: &str) -> Option<[u8; 16]> {
    uuid::Uuid::try_parse(text).ok().map(uuid::Uuid::into_bytes)
}

pub fn guid_text(bytes: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Items<'a>(Reader<'a>);

impl Items<'_> {
    pub fn size(self) -> usize {
        self.0.0.len()
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Packed<'a>;

    #[inline]
    fn next(&mut self) -> Option<Packed<'a>> {
        Packed::read(&mut self.0)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Fields<'a>(Reader<'a>);

impl<'a> Fields<'a> {
    pub fn size(self) -> usize {
        self.0.0.len()
    }

    /// The named field, unless it is missing or `undefined`.
    pub fn get(mut self, name: &[u8]) -> Option<Packed<'a>> {
        self.find(|field| field.0 == name).map(|field| field.1).filter(|value| !value.is_absent())
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], Packed<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        // A broken field stays unread, which is how `verify` sees it.
        let mut rest = self.0;
        let field = (rest.sized()?, Packed::read(&mut rest)?);
        self.0 = rest;
        Some(field)
    }
}

/// An encoded value that keeps its bytes alive; often a slice of the request it came in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owned(pub Bytes);

impl Owned {
    pub fn packed(&self) -> Packed<'_> {
        Packed(&self.0)
    }

    #[inline]
    pub fn value(&self) -> Value<'_> {
        self.packed().value()
    }

    /// The fields of an object. Any other value has none.
    pub fn fields(&self) -> Fields<'_> {
        match self.value() {
            Value::Object(fields) => fields,
            _ => Fields::default(),
        }
    }

    /// The items of an array, sharing its bytes. Any other value has none.
    pub fn items(&self) -> impl Iterator<Item = Owned> {
        let items = if let Value::Array(items) = self.value() { items } else { Items::default() };
        items.map(|item| Self(self.0.slice_ref(item.0)))
    }

    pub fn text(text: &str) -> Self {
        Value::String(text.as_bytes()).into()
    }

    pub fn array(items: impl IntoIterator<Item = Owned>) -> Self {
        let mut body = Vec::new();
        items.into_iter().for_each(|item| body.extend_from_slice(&item.0));
        Self::array_of_encoded(&body)
    }

    pub fn array_of_encoded(items: &[u8]) -> Self {
        Value::Array(Items(Reader(items))).into()
    }

    pub fn object<N: AsRef<[u8]>>(fields: impl IntoIterator<Item = (N, Owned)>) -> Self {
        let mut body = Vec::new();
        for (name, value) in fields {
            put_sized(&mut body, name.as_ref());
            body.extend_from_slice(&value.0);
        }
        Value::Object(Fields(Reader(&body))).into()
    }
}

/// `undefined`.
impl Default for Owned {
    fn default() -> Self {
        Self(Bytes::from_static(Packed::ABSENT.0))
    }
}

impl From<Value<'_>> for Owned {
    fn from(value: Value<'_>) -> Self {
        let mut bytes = Vec::new();
        value.write(&mut bytes);
        Self(bytes.into())
    }
}

impl From<Packed<'_>> for Owned {
    fn from(packed: Packed<'_>) -> Self {
        Self(Bytes::copy_from_slice(packed.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_date_is_refused_and_safe_to_subtract() {
        let bytes = [&[tag::DATE][..], &f64::MIN.to_le_bytes()].concat();
        assert!(Packed::verify(&bytes).is_err());
        assert!(
            matches!(Packed(&bytes).value(), Value::Date { millis, .. } if millis == -limits::SAFE_INTEGER)
        );
    }
}
