//! A histogram's intervals. The native search knows no field range, and leaves out those without rows.

use std::cell::Cell;

use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::Value as Json;

use super::query::scalar;
use crate::model::Result;
use crate::model::value::{Owned, Value};
use crate::service::tablestore::fault::{check, invalid, unsupported};
use crate::service::tablestore::wire::search::{ByDate, ByInterval, GroupSort, GroupSorter};

const MINUTE_MILLIS: i64 = 60_000;
const MOST_EMPTY: usize = 65_536;

#[derive(Clone, Copy)]
pub enum Length {
    Fixed(f64),
    /// They start `shift` milliseconds after those of UTC.
    Months {
        count: i64,
        shift: i64,
    },
}

impl Length {
    pub fn of_numbers(asked: &ByInterval) -> Result<Self> {
        Ok(Self::Fixed(scalar(&asked.interval)?.as_f64().unwrap_or_default()))
    }

    /// The start of the interval that comes `steps` after the one at `start`.
    fn after(self, start: f64, steps: usize) -> f64 {
        match self {
            Self::Fixed(length) => start + length * steps as f64,
            Self::Months { count, shift } => {
                let later = || {
                    let local = Offset::UTC
                        .to_datetime(Timestamp::from_millisecond((start as i64).saturating_sub(shift))?);
                    Offset::UTC
                        .to_timestamp(local.checked_add(jiff::Span::new().try_months(count * steps as i64)?)?)
                };
                later().map_or(f64::INFINITY, |time| time.as_millisecond() as f64 + shift as f64)
            }
        }
    }
}

/// A date histogram's interval, with the native `interval` and `offset`.
pub struct Calendar {
    pub length: Length,
    pub interval: Json,
    pub shift: i64,
}

fn zone_millis(zone: &str) -> Option<i64> {
    let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_once(':')?;
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    let millis = (i64::from(hours) * 60 + i64::from(minutes)) * MINUTE_MILLIS;
    (hours < 24 && minutes < 60).then_some(if zone.starts_with('-') { -millis } else { millis })
}

impl Calendar {
    pub fn of(asked: &ByDate) -> Result<Self> {
        let (millis, count) = (asked.interval.millis()?, i64::from(asked.interval.count));
        check(millis > 0, "A histogram's interval must be positive.")?;
        let zone = asked.zone.as_deref().map_or(Some(0), zone_millis);
        let zone = zone.ok_or_else(|| invalid("A time zone is an offset such as +08:00."))?;
        let shift = asked.offset.as_ref().map_or(Ok(0), |span| span.millis())?.saturating_sub(zone);
        let months = [12, 3, 1].get(asked.interval.unit as usize - 1).map(|months| months * count);
        let interval = match months {
            None if (asked.interval.unit, count) == (4, 1) => "week".into(),
            None => millis.into(),
            Some(1) => "month".into(),
            Some(3) => "quarter".into(),
            Some(12) => "year".into(),
            Some(_) => return Err(unsupported("an interval of months other than 1, 3 or 12")),
        };
        let length = months.map_or(Length::Fixed(millis as f64), |count| Length::Months { count, shift });
        Ok(Self { length, interval, shift })
    }
}

pub struct Intervals {
    pub length: Length,
    /// The field range.
    pub bounds: [Option<f64>; 2],
    pub least: Option<i64>,
    pub sort: Option<GroupSort>,
}

impl Intervals {
    /// Takes and gives groups with their keys. `empty` counts those that a whole search has added.
    pub fn complete(&self, mut groups: Vec<(f64, Owned)>, empty: &Cell<usize>) -> Result<Vec<(f64, Owned)>> {
        let [min, max] = self.bounds;
        groups.retain(|&(start, _)| {
            min.is_none_or(|min| min < self.length.after(start, 1)) && max.is_none_or(|max| start <= max)
        });
        if self.least > Some(0) {
            return Ok(groups);
        }
        let (mut starts, filled): (Vec<_>, _) = (groups.iter().map(|group| group.0).collect(), groups.len());
        starts.sort_by(f64::total_cmp);
        for pair in starts.windows(2) {
            // The middle of an interval is safe from rounding.
            let middle =
                |steps| self.length.after(pair[0], steps).midpoint(self.length.after(pair[0], steps + 1));
            for steps in (1..).take_while(|&steps| middle(steps) < pair[1]) {
                check(
                    empty.replace(empty.get() + 1) < MOST_EMPTY,
                    "The histograms have too many empty intervals; set min_doc_count.",
                )?;
                groups.push((self.length.after(pair[0], steps), Value::Absent.into()));
            }
        }
        match self.sort.as_ref().and_then(|sort| sort.sorters.first()) {
            Some(GroupSorter { key: Some(it), .. }) if it.order == Some(1) => {
                groups.sort_by(|left, right| right.0.total_cmp(&left.0))
            }
            None | Some(GroupSorter { key: Some(_), .. }) => {
                groups.sort_by(|left, right| left.0.total_cmp(&right.0))
            }
            Some(GroupSorter { count: Some(it), .. }) if it.order == Some(0) => groups.rotate_left(filled),
            Some(_) => {}
        }
        Ok(groups)
    }
}
