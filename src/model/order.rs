//! The one order of values, and an encoding whose bytes sort in that order.
//!
//! Row keys, index keys and sort keys are all runs of these encodings. Each starts with the rank
//! of its type, and none is a prefix of another, so a run sorts column by column.

use std::cmp::Ordering;

use super::codec::{self, Reader, common_prefix};
use super::value::Value;

/// Values of different ranks are never equal, and a range never reaches beyond its own rank.
pub mod rank {
    /// Ends an array or object, and so sorts before any further item.
    pub const END: u8 = 0;
    pub const MISSING: u8 = 1;
    pub const NULL: u8 = 2;
    pub const BOOL: u8 = 3;
    pub const NUMBER: u8 = 4;
    pub const NAN: u8 = 5;
    pub const DATE: u8 = 6;
    pub const STRING: u8 = 7;
    pub const BINARY: u8 = 8;
    pub const GUID: u8 = 9;
    pub const ARRAY: u8 = 10;
    pub const OBJECT: u8 = 11;
}

#[inline]
pub fn rank_of(value: Value<'_>) -> u8 {
    match value {
        Value::Absent | Value::Pattern(_) | Value::Refused(_) => rank::MISSING,
        Value::Null => rank::NULL,
        Value::Bool(_) => rank::BOOL,
        Value::Double(number) if number.is_nan() => rank::NAN,
        Value::Int32(_) | Value::Int64(_) | Value::Double(_) => rank::NUMBER,
        Value::Date { .. } => rank::DATE,
        Value::String(_) => rank::STRING,
        Value::Binary(_) => rank::BINARY,
        Value::Guid(_) => rank::GUID,
        Value::Array(_) => rank::ARRAY,
        Value::Object(_) => rank::OBJECT,
    }
}

/// How `left` compares with `right`, or `None` if they are of different ranks.
#[inline]
pub fn compare(left: Value<'_>, right: Value<'_>) -> Option<Ordering> {
    match (left, right) {
        (Value::Int32(left), Value::Int32(right)) => Some(left.cmp(&right)),
        (Value::String(left), Value::String(right)) => Some(compare_text(left, right)),
        _ => compare_any(left, right),
    }
}

fn compare_any(left: Value<'_>, right: Value<'_>) -> Option<Ordering> {
    if rank_of(left) != rank_of(right) {
        return None;
    }
    Some(match (left, right, Number::of(left), Number::of(right)) {
        (_, _, Some(left), Some(right)) => left.cmp(&right),
        (Value::Bool(left), Value::Bool(right), ..) => left.cmp(&right),
        (Value::Binary(left), Value::Binary(right), ..) => codec::compare(left, right),
        (Value::Null, ..) => Ordering::Equal,
        _ => encoded(left).cmp(&encoded(right)),
    })
}

/// Orders UTF-8 text by UTF-16 code unit, as JavaScript does.
#[inline]
pub fn compare_text(left: &[u8], right: &[u8]) -> Ordering {
    let shared = common_prefix(left, right);
    let weight = |text: &[u8]| text.get(shared).map(|&byte| to_sortable(byte));
    weight(left).cmp(&weight(right))
}

/// UTF-16 puts U+E000..=U+FFFF after the surrogate pairs, so their two lead bytes move to values
/// that UTF-8 never uses. Adding one frees zero to end the string, with no escapes.
#[inline]
fn to_sortable(byte: u8) -> u8 {
    byte.wrapping_add(if byte & 0xfe == 0xee { 8 } else { 1 })
}

#[inline(always)]
fn from_sortable(byte: u8) -> u8 {
    byte.wrapping_sub(if byte >= 0xf6 { 8 } else { 1 })
}

pub fn encoded(value: Value<'_>) -> Vec<u8> {
    let mut out = Vec::with_capacity(16);
    encode(value, &mut out);
    out
}

pub fn encode(value: Value<'_>, out: &mut Vec<u8>) {
    encode_start(value, out);
    match value {
        Value::String(_) | Value::Array(_) | Value::Object(_) => out.push(rank::END),
        Value::Binary(_) => out.extend([0, 0]),
        _ => {}
    }
}

/// All but the terminator: what the encodings of everything that starts with `value` start with.
pub fn encode_start(value: Value<'_>, out: &mut Vec<u8>) {
    out.push(rank_of(value));
    match value {
        Value::String(text) => out.extend(text.iter().map(|&byte| to_sortable(byte))),
        Value::Binary(bytes) => {
            for &byte in bytes {
                out.push(byte);
                out.extend((byte == 0).then_some(0xff));
            }
        }
        Value::Bool(flag) => out.push(flag.into()),
        Value::Guid(bytes) => out.extend(bytes),
        Value::Array(items) => items.for_each(|item| encode(item.value(), out)),
        Value::Object(fields) => {
            // The order in which an object's fields were written does not make it another object.
            let mut fields: Vec<Vec<u8>> = fields
                .map(|(name, field)| [encoded(Value::String(name)), encoded(field.value())].concat())
                .collect();
            fields.sort_unstable();
            out.extend(fields.concat());
        }
        _ => Number::of(value).into_iter().for_each(|number| number.encode(out)),
    }
}

/// Splits off the encoding of one key column: an integer, a string or a binary.
#[inline]
pub fn split_key_part<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let (&rank, body) = reader.0.split_first()?;
    let length = match rank {
        rank::STRING => body.iter().position(|&byte| byte == 0)? + 1,
        rank::NUMBER => body.iter().position(|byte| byte & Number::MORE == 0)? + 1,
        rank::BINARY => body.windows(2).position(|pair| pair == [0, 0])? + 2,
        _ => return None,
    };
    reader.take(1 + length)
}

/// Decodes what [`split_key_part`] gave. Strings and binaries are rebuilt in `buffer`.
#[inline]
pub fn decode_key_part<'a>(part: &[u8], buffer: &'a mut Vec<u8>) -> Value<'a> {
    buffer.clear();
    match part {
        [rank::STRING, ..] => {
            append_key_text(part, buffer);
            Value::String(buffer)
        }
        [rank::BINARY, escaped @ .., _, _] => {
            let mut bytes = escaped.iter();
            while let Some(&byte) = bytes.next() {
                buffer.push(byte);
                if byte == 0 {
                    bytes.next();
                }
            }
            Value::Binary(buffer)
        }
        [rank::NUMBER, groups @ ..] => Value::integer(Number::decode(groups).to_integer()),
        _ => Value::Absent,
    }
}

/// Appends the text of a key part, if it is a string. Gives whether that is all ASCII.
#[inline(always)]
pub fn append_key_text(part: &[u8], out: &mut Vec<u8>) -> Option<bool> {
    let [rank::STRING, text @ .., _] = part else { return None };
    let (start, mut all_bits) = (out.len(), 0);
    out.extend_from_slice(text);
    for byte in &mut out[start..] {
        *byte = from_sortable(*byte);
        all_bits |= *byte;
    }
    Some(all_bits < 0x80)
}

/// Sorts as the number does.
#[inline(always)]
pub fn sortable_bits(number: f64) -> u64 {
    let bits = number.to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

pub fn from_sortable_bits(bits: u64) -> f64 {
    f64::from_bits(bits ^ ((!bits as i64 >> 63) as u64 | 1 << 63))
}

/// Any number or time, exactly: the largest double not above it, and what that leaves over.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Number {
    /// The double's magnitude, added to or taken from the middle of the range.
    bits: u64,
    remainder: u16,
}

impl Number {
    const ZERO: u64 = 1 << 63;
    /// The low bit of each seven-bit group says whether another follows.
    const MORE: u8 = 1;

    #[inline]
    fn of(value: Value<'_>) -> Option<Self> {
        let (floor, remainder) = match value {
            Value::Int32(number) => (number.into(), 0),
            Value::Double(number) if !number.is_nan() => (number, 0),
            Value::Date { millis, ticks } => (millis as f64, ticks),
            Value::Int64(number) => {
                let nearest = number as f64;
                let is_above = nearest >= i64::MAX as f64 || nearest as i64 > number;
                let floor = if is_above { nearest.next_down() } else { nearest };
                (floor, (number - floor as i64) as u16)
            }
            _ => return None,
        };
        let magnitude = floor.abs().to_bits();
        let bits = if floor < 0.0 { Self::ZERO - magnitude } else { Self::ZERO + magnitude };
        Some(Self { bits, remainder })
    }

    /// Trailing zeros are left out, so a small integer takes three or four bytes.
    fn encode(self, out: &mut Vec<u8>) {
        let mut rest = (u128::from(self.bits) << 64) | (u128::from(self.remainder) << 48);
        loop {
            let group = (rest >> 120) as u8 & !Self::MORE;
            rest <<= 7;
            if rest == 0 {
                return out.push(group);
            }
            out.push(group | Self::MORE);
        }
    }

    fn decode(groups: &[u8]) -> Self {
        if groups.len() <= 9 {
            let bits =
                groups.iter().rfold(0, |all, group| (all >> 7) | (u64::from(group & !Self::MORE) << 56));
            return Self { bits, remainder: 0 };
        }
        let all = groups.iter().rfold(0, |all, group| (all >> 7) | (u128::from(group & !Self::MORE) << 120));
        Self { bits: (all >> 64) as u64, remainder: (all >> 48) as u16 }
    }

    fn to_integer(self) -> i64 {
        let magnitude = f64::from_bits(self.bits.abs_diff(Self::ZERO));
        let floor = if self.bits < Self::ZERO { -magnitude } else { magnitude };
        (floor as i64).saturating_add(self.remainder.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::value::Owned;

    fn text(text: &str) -> Value<'_> {
        Value::String(text.as_bytes())
    }

    #[test]
    fn encodings_sort_as_values_do() {
        let (short, long) =
            (Owned::array([text("a").into()]), Owned::array([text("a").into(), text("").into()]));
        let rising = [
            Value::Absent,
            Value::Null,
            Value::Bool(false),
            Value::Bool(true),
            Value::Double(f64::NEG_INFINITY),
            Value::Int64(i64::MIN),
            Value::Int64(i64::MIN + 1),
            Value::Double(-1.5),
            Value::Int32(-1),
            Value::Int32(0),
            Value::Double(f64::MIN_POSITIVE),
            Value::Double(9_007_199_254_740_992.0),
            Value::Int64(9_007_199_254_740_993),
            Value::Int64(i64::MAX),
            Value::Double(i64::MAX as f64),
            Value::Double(f64::INFINITY),
            Value::Double(f64::NAN),
            Value::Date { millis: -1, ticks: 9999 },
            Value::Date { millis: 0, ticks: 0 },
            Value::Date { millis: 0, ticks: 1 },
            text(""),
            text("\0"),
            text("a"),
            text("a\0"),
            text("\u{d7ff}"),
            text("\u{1f600}"),
            text("\u{10ffff}"),
            text("\u{e000}"),
            text("\u{ffff}"),
            Value::Binary(&[]),
            Value::Binary(&[0]),
            Value::Binary(&[0, 0]),
            Value::Binary(&[0, 255]),
            Value::Binary(&[1]),
            short.value(),
            long.value(),
        ];
        for (i, &left) in rising.iter().enumerate() {
            for (j, &right) in rising.iter().enumerate() {
                assert_eq!(encoded(left).cmp(&encoded(right)), i.cmp(&j), "{left:?} {right:?}");
                assert_eq!(compare(left, right), (rank_of(left) == rank_of(right)).then(|| i.cmp(&j)));
                assert_eq!(encoded(left).starts_with(&encoded(right)), i == j);
            }
        }
    }

    #[test]
    fn equal_values_share_an_encoding() {
        assert_eq!(encoded(Value::Int32(5)), encoded(Value::Double(5.0)));
        assert_eq!(encoded(Value::Int64(0)), encoded(Value::Double(-0.0)));
        let object = |names: [&str; 2]| Owned::object(names.map(|name| (name, text(name).into())));
        assert_eq!(encoded(object(["a", "b"]).value()), encoded(object(["b", "a"]).value()));
    }

    #[test]
    fn key_parts_round_trip() {
        let mut random = fastrand::Rng::with_seed(2);
        let integers: Vec<_> = (0..5000).map(|i| random.i64(..) >> (i % 64)).collect();
        let others =
            [text(""), text("a\0é\u{ffff}\u{e000}😀"), Value::Binary(&[0, 0, 255, 0]), Value::Binary(&[])];
        for value in integers.into_iter().chain([i64::MIN, i64::MAX]).map(Value::integer).chain(others) {
            let bytes = [encoded(value), vec![0, 0, 7]].concat();
            let part = split_key_part(&mut Reader(&bytes)).unwrap();
            assert_eq!(part, encoded(value));
            assert_eq!(Owned::from(decode_key_part(part, &mut Vec::new())), Owned::from(value));
        }
    }
}
