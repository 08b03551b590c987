//! Times as ISO 8601 text. With no offset they are in UTC.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::date;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::value::Value;

/// In milliseconds since 1970.
pub const YEARS_0_TO_9999: Range<i64> = -62_167_219_200_000..253_402_300_800_000;
pub const DAY_MILLIS: i64 = 24 * 3600 * 1000;

/// A date, or a date and time, as nanoseconds since 1970.
pub fn parse_instant(text: &str) -> Option<i128> {
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces
        .date()
        .to_datetime(pieces.time().unwrap_or_default())
        .duration_since(date(1970, 1, 1).at(0, 0, 0, 0));
    Some(local.as_nanos() - i128::from(pieces.to_numeric_offset().map_or(0, Offset::seconds)) * 1_000_000_000)
}

/// The same in milliseconds.
pub fn parse_time(text: &str) -> Option<i64> {
    parse_instant(text).map(|nanos| nanos.div_euclid(1_000_000) as i64)
}

/// The same as a value, to 100 ns.
pub fn parse_date(text: &str) -> Option<Value<'static>> {
    let ticks = parse_instant(text)?.div_euclid(100);
    Some(Value::Date { millis: ticks.div_euclid(10_000) as i64, ticks: ticks.rem_euclid(10_000) as u16 })
}

/// With all seven digits of the fraction.
pub fn date_text(millis: i64, ticks: u16) -> String {
    // A `Timestamp` ends a day before the year 9999 does.
    let day_before = Timestamp::from_millisecond(millis - 2 * DAY_MILLIS).unwrap_or_default();
    let time = Offset::UTC.to_datetime(day_before).saturating_add(jiff::SignedDuration::from_hours(48));
    format!("{time:.3}{ticks:04}Z")
}
