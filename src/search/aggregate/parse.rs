//! Aggregations as callers write them: an object of names, each with one kind.

use std::cell::Cell;

use super::group::{DAY_MILLIS, Grouping, Interval, Length};
use super::{Aggregation, Aggregations, Criterion, Groups, Statistic};
use crate::model::Result;
use crate::model::error::quoted;
use crate::model::parse::{Input, Options};
use crate::model::value::Value;
use crate::search::collect::Sort;
use crate::search::fields::{NUMERIC, Named, ORDERED, sole_entry};
use crate::search::geo::Point;
use crate::search::query::Parser;
use crate::search::request::row_view;
use crate::{bail, error};

const MOST_AGGREGATIONS: usize = 100;
const DEEPEST: usize = 5;
const MOST_RANGES: usize = 100;
const MOST_TOP_ROWS: i64 = 100;
const RANKED: &[&str] = &["field", "size", "minCount", "sort"];

const KINDS: [(&str, &[&str]); 15] = [
    ("min", &["field", "missing"]),
    ("max", &["field", "missing"]),
    ("sum", &["field", "missing"]),
    ("avg", &["field", "missing"]),
    ("count", &["field"]),
    ("distinctCount", &["field"]),
    ("percentiles", &["field", "percents"]),
    ("topRows", &["limit", "sort", "select"]),
    ("groupByField", RANKED),
    ("groupByRange", &["field", "ranges"]),
    ("groupByFilter", &["filters"]),
    ("histogram", &["field", "interval", "offset", "missing", "size", "minCount", "sort"]),
    ("dateHistogram", &["field", "interval", "timeZone", "offset", "missing", "size", "minCount", "sort"]),
    ("groupByGeoDistance", &["field", "origin", "ranges"]),
    ("groupByGeoGrid", &["field", "precision", "size", "minCount", "sort"]),
];
const FIRST_GROUPING: usize = 8;

impl<'a> Aggregations<'a> {
    pub fn parse(parser: &Parser<'a>, input: Input<'_>) -> Result<Self> {
        Self::parse_at(parser, input, 0, &Cell::new(0))
    }

    fn parse_at(parser: &Parser<'a>, input: Input<'_>, depth: usize, count: &Cell<usize>) -> Result<Self> {
        let parse = |(name, input): (&str, Input<'_>)| {
            if count.replace(count.get() + 1) == MOST_AGGREGATIONS || depth == DEEPEST {
                bail!(
                    LimitExceeded,
                    "a search has at most {MOST_AGGREGATIONS} aggregations, nested {DEEPEST} deep"
                );
            }
            let (kind, body) = sole_entry(input, &KINDS.map(|kind| kind.0))?;
            let at = KINDS.iter().position(|known| known.0 == kind).unwrap_or(0);
            if at < FIRST_GROUPING {
                return Ok((name.to_owned(), metric(parser, kind, body.options(KINDS[at].1)?)?));
            }
            let options = body.options(&[KINDS[at].1, &["aggregations"]].concat())?;
            let within = options
                .parse("aggregations", |it| Self::parse_at(parser, it, depth + 1, count))?
                .unwrap_or_default();
            Ok((
                name.to_owned(),
                Aggregation::Groups(groups(grouping(parser, kind, options)?, within, options)?),
            ))
        };
        input.entries()?.map(parse).collect::<Result<_>>().map(Self)
    }
}

fn metric<'a>(parser: &Parser<'a>, kind: &str, options: Options<'_>) -> Result<Aggregation<'a>> {
    let field = |kinds| Named::parse(parser.spec, options.required("field"), kinds);
    let statistic = |statistic, kinds| {
        let field = field(kinds)?;
        Ok(Aggregation::Statistic(statistic, field, options.parse("missing", |it| field.number(it))?))
    };
    match kind {
        "min" => statistic(Statistic::Min, NUMERIC),
        "max" => statistic(Statistic::Max, NUMERIC),
        "sum" => statistic(Statistic::Sum, &["number"]),
        "avg" => statistic(Statistic::Average, NUMERIC),
        "count" => field(&["text", "keyword", "number", "date", "boolean", "geoPoint", "vector"])
            .map(Aggregation::Count),
        "distinctCount" => field(ORDERED).map(Aggregation::Distinct),
        "percentiles" => match options.required("percents").list(Input::amount)? {
            percents if percents.len() <= MOST_RANGES && percents.iter().all(|&it| it <= 100.0) => {
                Ok(Aggregation::Percentiles(field(NUMERIC)?, percents))
            }
            _ => bail!(InvalidArgument, "percents must be up to {MOST_RANGES} numbers from 0 to 100"),
        },
        _ => {
            let sort =
                options.parse("sort", |it| Sort::parse(parser.spec, it))?.unwrap_or_else(Sort::by_score);
            let limit = options.parse("limit", |limit| limit.integer(1..=MOST_TOP_ROWS))?.unwrap_or(1);
            Ok(Aggregation::TopRows(sort, limit as usize, row_view(options)?))
        }
    }
}

fn ranges(options: Options<'_>, bound: &dyn Fn(Input<'_>) -> Result<f64>) -> Result<Vec<(f64, f64)>> {
    let ranges = options.required("ranges").list(|range| {
        let range = range.named("a range").options(&["from", "to"])?;
        Ok((
            range.parse("from", bound)?.unwrap_or(f64::NEG_INFINITY),
            range.parse("to", bound)?.unwrap_or(f64::INFINITY),
        ))
    })?;
    check_count(ranges)
}

fn check_count<T>(items: Vec<T>) -> Result<Vec<T>> {
    Some(items)
        .filter(|it| it.len() <= MOST_RANGES)
        .ok_or_else(|| error!(LimitExceeded, "a group-by has at most {MOST_RANGES} ranges or filters"))
}

fn positive(input: Input<'_>) -> Result<f64> {
    Some(input.amount()?)
        .filter(|&length| length > 0.0)
        .ok_or_else(|| input.refuse(format_args!("must be above 0")))
}

fn grouping<'a>(parser: &Parser<'a>, kind: &str, options: Options<'_>) -> Result<Grouping<'a>> {
    let field = |kinds| Named::parse(parser.spec, options.required("field"), kinds);
    Ok(match kind {
        "groupByField" => Grouping::Field(field(ORDERED)?),
        "groupByRange" => field(NUMERIC)
            .and_then(|field| Ok(Grouping::Ranges(field, ranges(options, &|it| field.bound(it))?)))?,
        "groupByFilter" => {
            Grouping::Filters(check_count(options.required("filters").list(|it| parser.query(it))?)?)
        }
        "histogram" => {
            let (length, offset) =
                (positive(options.required("interval"))?, options.parse("offset", Input::number)?);
            histogram(
                field(&["number"])?,
                Interval { length: Length::Fixed(length), offset: offset.unwrap_or(0.0) },
                options,
            )?
        }
        "dateHistogram" => histogram(field(&["date"])?, calendar(options)?, options)?,
        "groupByGeoDistance" => Grouping::Rings(
            field(&["geoPoint"])?,
            Point::parse(options.required("origin"))?,
            ranges(options, &|it| it.amount())?,
        ),
        _ => Grouping::Grid(field(&["geoPoint"])?, options.required("precision").integer(1..=12)? as u32),
    })
}

fn histogram<'a>(field: Named<'a>, interval: Interval, options: Options<'_>) -> Result<Grouping<'a>> {
    Ok(Grouping::Histogram(field, interval, options.parse("missing", |missing| field.number(missing))?))
}

fn calendar(options: Options<'_>) -> Result<Interval> {
    let days = |days: f64| Length::Fixed(days * DAY_MILLIS);
    let units = [
        ("second", Length::Fixed(1000.0)),
        ("minute", Length::Fixed(60_000.0)),
        ("hour", Length::Fixed(3_600_000.0)),
        ("day", days(1.0)),
        ("week", days(7.0)),
        ("month", Length::Months(1)),
        ("quarter", Length::Months(3)),
        ("year", Length::Months(12)),
    ];
    let interval = options.required("interval");
    let length = if let Value::String(_) = interval.value() {
        interval.choice(&units)?
    } else {
        Length::Fixed(positive(interval)?)
    };
    let minutes = |zone: &str| {
        let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_once(':')?;
        let (hours, minutes) =
            hours.parse::<u8>().ok().zip(minutes.parse::<u8>().ok()).filter(|it| it.0 < 24 && it.1 < 60)?;
        Some((f64::from(hours) * 60.0 + f64::from(minutes)) * if zone.starts_with('-') { -1.0 } else { 1.0 })
    };
    let zone = options.parse("timeZone", |it| {
        minutes(it.str()?).ok_or_else(|| it.refuse(format_args!("must be an offset such as \"+07:00\"")))
    })?;
    // Weeks start on Monday, and 1970 did on a Thursday.
    let first_day = if interval.value().as_str() == Some("week") { 4.0 * DAY_MILLIS } else { 0.0 };
    let offset = options.parse("offset", Input::number)?.unwrap_or(0.0);
    Ok(Interval { length, offset: first_day + offset - zone.unwrap_or(0.0) * 60_000.0 })
}

fn groups<'a>(by: Grouping<'a>, within: Aggregations<'a>, options: Options<'_>) -> Result<Groups<'a>> {
    if let Some((name, _)) = within.0.iter().find(|it| ["key", "count", "from", "to"].contains(&&*it.0)) {
        bail!(
            InvalidArgument,
            "an aggregation within a group-by cannot be named {}, which each group has already",
            quoted(name)
        );
    }
    let term = |(name, direction): (&str, Input<'_>)| {
        let is_number = |it: &Aggregation<'_>| {
            matches!(it, Aggregation::Statistic(..) | Aggregation::Count(_) | Aggregation::Distinct(_))
        };
        let criterion = match (name, within.0.iter().position(|it| it.0 == name && is_number(&it.1))) {
            ("key", _) => Criterion::Key,
            ("count", _) => Criterion::Count,
            (_, Some(at)) => Criterion::Within(at),
            _ => bail!(
                InvalidArgument,
                "groups sort by key, count or an aggregation within that gives a number, not by {}",
                quoted(name)
            ),
        };
        Ok((criterion, direction.choice(&[("asc", false), ("desc", true)])?))
    };
    let is_ranked = matches!(by, Grouping::Field(_) | Grouping::Grid(..));
    let order = options.parse("sort", |sort| sort.entries()?.take(MOST_AGGREGATIONS).map(term).collect())?;
    Ok(Groups {
        order: order.unwrap_or(if is_ranked { vec![(Criterion::Count, true)] } else { Vec::new() }),
        size: options.parse("size", |size| size.count(0))?.unwrap_or(if is_ranked { 10 } else { usize::MAX }),
        least: options.parse("minCount", |least| least.count(1))?.unwrap_or(0) as u64,
        by,
        within,
    })
}
