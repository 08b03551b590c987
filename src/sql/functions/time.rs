//! Functions of dates, all in UTC. They also take ISO 8601 text, and milliseconds since 1970.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{Span, Timestamp};

use super::{Function, Outcome, strict};
use crate::error;
use crate::model::error::quoted;
use crate::model::time::DAY_MILLIS;
use crate::model::value::Value;
use crate::model::{limits, time};
use crate::sql::datum::Datum;

fn millis(value: Value<'_>) -> Option<i64> {
    match value {
        Value::Date { millis, .. } => Some(millis),
        Value::String(_) => time::parse_time(value.as_str()?),
        _ => value.as_integer().filter(|millis| millis.unsigned_abs() <= limits::LATEST_TIME as u64),
    }
}

fn date(millis: i64) -> Outcome {
    (millis.unsigned_abs() <= limits::LATEST_TIME as u64)
        .then_some(Ok(Datum::Borrowed(Value::Date { millis, ticks: 0 })))
}

pub fn shift(value: Value<'_>, by_millis: i64) -> Outcome {
    date(millis(value)?.checked_add(by_millis)?)
}

fn civil(value: Value<'_>) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(Timestamp::from_millisecond(millis(value)?).ok()?))
}

fn part(value: Value<'_>, pick: fn(DateTime) -> i16) -> Outcome {
    Some(Ok(Datum::integer(pick(civil(value)?).into())))
}

fn add(arguments: &[Value<'_>], sign: i64) -> Outcome {
    let (count, unit) = (arguments[1].as_integer()?.checked_mul(sign)?, arguments[2].as_str()?);
    let later = |months: i64| {
        let later = civil(arguments[0])?
            .checked_add(Span::new().try_months(count.checked_mul(months)?).ok()?)
            .ok()?;
        date(Offset::UTC.to_timestamp(later).ok()?.as_millisecond())
    };
    let length = match unit.to_ascii_lowercase().trim_end_matches('s') {
        "year" => return later(12),
        "quarter" => return later(3),
        "month" => return later(1),
        "week" => 7 * DAY_MILLIS,
        "day" => DAY_MILLIS,
        "hour" => 3_600_000,
        "minute" => 60_000,
        "second" => 1000,
        _ => return Some(Err(error!(InvalidSql, "{} is not a unit from SECOND to YEAR", quoted(unit)))),
    };
    shift(arguments[0], count.checked_mul(length)?)
}

fn format(arguments: &[Value<'_>]) -> Outcome {
    let (time, mut letters, mut text) = (civil(arguments[0])?, arguments[1].as_str()?.chars(), String::new());
    while let Some(letter) = letters.next() {
        let (number, digits) = match (letter == '%').then(|| letters.next().unwrap_or('%')) {
            None | Some('%') => {
                text.push(letter);
                continue;
            }
            Some('Y') => (time.year(), 4),
            Some('y') => (time.year() % 100, 2),
            Some('m') => (time.month().into(), 2),
            Some('d') => (time.day().into(), 2),
            Some('j') => (time.day_of_year(), 3),
            Some('H') => (time.hour().into(), 2),
            Some('i') => (time.minute().into(), 2),
            Some('s' | 'S') => (time.second().into(), 2),
            Some(other) => {
                return Some(Err(error!(
                    InvalidSql,
                    "date_format knows %Y %y %m %d %j %H %i and %s, and not %{other}"
                )));
            }
        };
        text += &format!("{number:0digits$}");
    }
    Some(Datum::text(&text))
}

pub static FUNCTIONS: &[Function] = &[
    strict("as_time timestamp", 1..=1, |it| shift(it[0], 0)),
    strict("date", 1..=1, |it| date(millis(it[0])?.div_euclid(DAY_MILLIS) * DAY_MILLIS)),
    strict("year", 1..=1, |it| part(it[0], |time| time.year())),
    strict("month", 1..=1, |it| part(it[0], |time| time.month().into())),
    strict("day dayofmonth", 1..=1, |it| part(it[0], |time| time.day().into())),
    strict("dayofweek", 1..=1, |it| part(it[0], |time| time.weekday().to_sunday_one_offset().into())),
    strict("dayofyear", 1..=1, |it| part(it[0], |time| time.day_of_year())),
    strict("hour", 1..=1, |it| part(it[0], |time| time.hour().into())),
    strict("minute", 1..=1, |it| part(it[0], |time| time.minute().into())),
    strict("second", 1..=1, |it| part(it[0], |time| time.second().into())),
    strict("date_add", 3..=3, |it| add(it, 1)),
    strict("date_sub", 3..=3, |it| add(it, -1)),
    strict("date_format", 2..=2, format),
    strict("datediff", 2..=2, |it| {
        Some(Ok(Datum::integer(
            millis(it[0])?.div_euclid(DAY_MILLIS) - millis(it[1])?.div_euclid(DAY_MILLIS),
        )))
    }),
    strict("unix_timestamp", 1..=1, |it| Some(Ok(Datum::integer(millis(it[0])?.div_euclid(1000))))),
    strict("from_unixtime", 1..=1, |it| {
        date(Some(it[0].as_number()? * 1000.0).filter(|it| it.is_finite())?.round() as i64)
    }),
];
