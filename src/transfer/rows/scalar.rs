//! Values as text, and text as people and spreadsheets spell it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::fmt::strtime::BrokenDownTime;

use super::json;
use crate::error;
use crate::model::error::quoted;
use crate::model::time::{YEARS_0_TO_9999, date_text, parse_date};
use crate::model::value::{Owned, Value, guid_text, parse_guid};
use crate::model::{Result, limits};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    String,
    Number,
    Bigint,
    /// Stays a double even if it is whole.
    Double,
    Boolean,
    Date,
    Guid,
    Binary,
    Json,
}

/// One way to read numbers and dates.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Habits {
    pub has_decimal_comma: bool,
    pub is_day_first: bool,
}

/// Before the milliseconds since 1970 of a date that has no year of four digits.
const FAR_DATE: &str = "ms:";

impl Type {
    pub const NAMES: [(&str, Self); 9] = [
        ("string", Self::String),
        ("number", Self::Number),
        ("bigint", Self::Bigint),
        ("double", Self::Double),
        ("boolean", Self::Boolean),
        ("date", Self::Date),
        ("guid", Self::Guid),
        ("binary", Self::Binary),
        ("json", Self::Json),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// Its text may have anything in it that a spreadsheet would run.
    pub fn is_free_text(self) -> bool {
        matches!(self, Self::String | Self::Binary | Self::Json)
    }

    /// By its own name or by Azure's.
    pub fn named(given: &str) -> Result<Self> {
        let azure = [("Int32", Self::Number), ("Int64", Self::Bigint), ("DateTime", Self::Date)];
        let name = given.strip_prefix("Edm.").unwrap_or(given);
        let found = Self::NAMES.iter().chain(&azure).find(|known| known.0.eq_ignore_ascii_case(name));
        found.map(|known| known.1).ok_or_else(|| error!(InvalidValue, "there is no type {}", quoted(given)))
    }

    pub fn parse(self, given: &str, habits: Habits) -> Result<Owned> {
        let (text, bytes) = (given.trim(), &mut Vec::new());
        let double =
            || grouped_number(text, habits).and_then(|it| it.parse().ok()).or_else(|| text.parse().ok());
        let value = match self {
            Self::String => Some(Value::String(given.as_bytes())),
            Self::Number => double().map(Value::number),
            Self::Double => double().map(Value::Double),
            Self::Bigint => grouped_number(text, habits).and_then(|it| whole(&it)).map(Value::Int64),
            Self::Boolean => boolean(text).map(Value::Bool),
            Self::Date => date(text, habits),
            Self::Guid => parse_guid(text).map(Value::Guid),
            Self::Binary => STANDARD.decode_vec(text, bytes).ok().map(|()| Value::Binary(bytes)),
            Self::Json => return json::parse_value(text.as_bytes()),
        };
        let name = if self == Self::Bigint { "integer" } else { self.name() };
        value.map(Owned::from).ok_or_else(|| error!(InvalidValue, "{} is no {name}", quoted(text)))
    }
}

/// The text that [`Type::parse`] makes the same value of.
pub fn spell(value: Value<'_>) -> (Type, String) {
    match value {
        Value::String(text) => (Type::String, String::from_utf8_lossy(text).into()),
        Value::Int32(number) => (Type::Number, number.to_string()),
        Value::Int64(number) => (Type::Bigint, number.to_string()),
        Value::Double(number) => match (Value::number(number), serde_json::Number::from_f64(number)) {
            (Value::Double(_), Some(text)) if number != 0.0 => {
                (Type::Number, value.as_integer().map_or_else(|| text.to_string(), |whole| whole.to_string()))
            }
            _ => (Type::Double, number.to_string().replace("inf", "Infinity")),
        },
        Value::Bool(flag) => (Type::Boolean, flag.to_string()),
        Value::Date { millis, .. } if !YEARS_0_TO_9999.contains(&millis) => {
            (Type::Date, format!("{FAR_DATE}{millis}"))
        }
        Value::Date { millis, ticks: 0 } => (Type::Date, date_text(millis, 0).replace("0000Z", "Z")),
        Value::Date { millis, ticks } => (Type::Date, date_text(millis, ticks)),
        Value::Guid(bytes) => (Type::Guid, guid_text(bytes)),
        Value::Binary(bytes) => (Type::Binary, STANDARD.encode(bytes)),
        other => (Type::Json, json::to_json(other).to_string()),
    }
}

fn whole(number: &str) -> Option<i64> {
    let (digits, fraction) = number.split_once('.').unwrap_or((number, ""));
    digits.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
}

pub fn boolean(text: &str) -> Option<bool> {
    [("true", true), ("false", false)].iter().find(|it| it.0.eq_ignore_ascii_case(text)).map(|it| it.1)
}

/// As Rust reads it: with a point, and nothing between the thousands.
fn grouped_number(text: &str, habits: Habits) -> Option<String> {
    let (mark, separator) = if habits.has_decimal_comma { (',', '.') } else { ('.', ',') };
    let (sign, rest) = text.strip_prefix(['-', '\u{2212}']).map_or(("", text), |rest| ("-", rest));
    let (whole, fraction) =
        rest.split_once(mark).map_or((rest, None), |(whole, fraction)| (whole, Some(fraction)));
    let groups: Vec<&str> = whole.split([separator, '\u{a0}', '\u{202f}', '\'']).collect();
    let is_grouped = (1..=3).contains(&groups[0].len())
        && !whole.starts_with('0')
        && groups[1..].iter().all(|it| it.len() == 3);
    let number =
        [sign, &groups.concat(), fraction.map_or("", |_| "."), fraction.unwrap_or_default()].concat();
    (groups.len() == 1 || is_grouped).then_some(number)
}

/// Only what a number would give back: no leading zero or plus, and no digit that a double would lose.
pub fn sure_number(text: &str, habits: Habits) -> Option<f64> {
    let number = grouped_number(text, habits)?;
    let digits = number.trim_start_matches('-').as_bytes();
    let is_padded = matches!(digits, [b'0', b'0'..=b'9', ..]);
    let is_whole = digits.iter().all(u8::is_ascii_digit);
    let is_code = !is_whole && !digits.iter().any(|byte| b".+-".contains(byte));
    let value: f64 = number.parse().ok().filter(|_| digits.first().is_some_and(u8::is_ascii_digit))?;
    let is_exact = if is_whole { value.abs() <= limits::SAFE_INTEGER as f64 } else { value.is_finite() };
    (is_exact && !is_padded && !is_code && !number.ends_with('.')).then_some(value)
}

/// With no offset, it is in UTC.
pub fn date(text: &str, habits: Habits) -> Option<Value<'static>> {
    const CLEAR: [&str; 9] = [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d.%m.%Y",
        "%d %B %Y",
        "%d %b %Y",
        "%d-%b-%Y",
        "%B %d, %Y",
        "%b %d, %Y",
    ];
    const TIMES: [&str; 5] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];
    if let Some(millis) = text.strip_prefix(FAR_DATE).and_then(|millis| millis.parse::<i64>().ok()) {
        return (millis.unsigned_abs() <= limits::LATEST_TIME as u64)
            .then_some(Value::Date { millis, ticks: 0 });
    } else if let Some(date) = text.get(4..5).filter(|it| *it == "-").and_then(|_| parse_date(text)) {
        return Some(date);
    }
    let ordered = match habits.is_day_first {
        true => ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%b-%y"],
        false => ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%d-%b-%y"],
    };
    ordered.iter().chain(&CLEAR).find_map(|format| {
        let (day, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let day = day.to_date().ok().filter(|day| day.year() >= 1000)?;
        let time = TIMES.iter().find_map(|format| BrokenDownTime::parse(format, &text[length..]).ok())?;
        parse_date(&day.to_datetime(time.to_time().unwrap_or_default()).to_string())
    })
}
