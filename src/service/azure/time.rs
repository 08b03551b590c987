//! Times to 100 ns, and the ETags that are made of them.

use std::ops::Range;

use super::fault::invalid;
use crate::model::Result;
use crate::model::reply::Revision;
pub use crate::model::time::date_text as text;
use crate::model::time::{YEARS_0_TO_9999, parse_date, parse_instant};
use crate::model::value::Value;

/// The years 1601 to 9999, in milliseconds since 1970.
pub const MILLIS: Range<i64> = -11_644_473_600_000..YEARS_0_TO_9999.end;

/// With no zone, the time is in UTC.
pub fn parse(text: &str) -> Option<Value<'static>> {
    parse_date(text).filter(|date| matches!(date, Value::Date { millis, .. } if MILLIS.contains(millis)))
}

pub fn timestamp(revision: Revision) -> String {
    if let Value::Date { millis, ticks } = revision.time() { text(millis, ticks) } else { String::new() }
}

pub fn etag(timestamp: &str) -> String {
    format!("W/\"datetime'{}'\"", timestamp.replace(':', "%3A"))
}

/// A weak tag that names no revision stands for one that no row has.
pub fn parse_etag(etag: &str) -> Result<Revision> {
    let tag = etag.strip_prefix("W/\"").and_then(|tag| tag.strip_suffix('"'));
    let tag = tag.ok_or_else(|| invalid("If-Match must be * or an ETag that starts with W/"))?;
    let time = tag.strip_prefix("datetime'").and_then(|tag| tag.strip_suffix('\''));
    let nanos = time.and_then(|time| parse_instant(&time.replace("%3A", ":").replace("%3a", ":")));
    Ok(Revision(nanos.filter(|nanos| nanos % 1000 == 0).map_or(-1, |nanos| (nanos / 1000) as i64)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_and_the_last_time_come_back() {
        for given in
            ["1601-01-01T00:00:00.0000000Z", "1969-12-31T23:59:59.9999999Z", "9999-12-31T23:59:59.9999999Z"]
        {
            let Some(Value::Date { millis, ticks }) = parse(given) else { panic!("{given}") };
            assert_eq!(text(millis, ticks), given);
        }
        assert!(parse("1600-12-31T23:59:59Z").is_none());
        let revision = Revision(1_651_797_312_807_880);
        assert_eq!(etag(&timestamp(revision)), "W/\"datetime'2022-05-06T00%3A35%3A12.8078800Z'\"");
        assert_eq!(parse_etag(&etag(&timestamp(revision))), Ok(revision));
    }
}
