//! Aggregations and group-bys. Each is translated along with the way to translate its result back.

use bytes::Bytes;
use serde_json::{Map, Value as Json, json};

use super::intervals::{Calendar, Intervals, Length};
use super::query::{Translator, direction, scalar, scalar_if_any, sort};
use super::schema::{DOUBLE, Index};
use super::{field, integer};
use crate::model::Result;
use crate::model::value::{Owned, Value};
use crate::service::tablestore::fault::{check, invalid, unsupported};
use crate::service::tablestore::rows::key_value;
use crate::service::tablestore::tables::are_distinct;
use crate::service::tablestore::wire::plain_buffer::{self, RowWriter, write_value};
use crate::service::tablestore::wire::search::*;
use crate::service::tablestore::wire::{decode, encode};

const MOST_GROUPS: i32 = 2000;
/// What the native search can give, of which a page or a field range is then taken.
const ALL_GROUPS: i32 = 65_536;
const DEEPEST: usize = 3;

type Render<'a> = Box<dyn Fn(&Owned) -> Result<Bytes> + 'a>;
type Parts = Vec<(String, Json)>;
type Within = (Option<Aggregations>, Option<Aggregations>);

/// The aggregations and group-bys of one level.
pub struct Level<'a> {
    pub native: Json,
    /// These take the results of the whole level.
    metrics: Vec<(Aggregation, Render<'a>)>,
    groupings: Vec<(Aggregation, Render<'a>)>,
}

/// A user's name could be `key` or `count`, which a group has of its own.
fn slot(name: &str) -> String {
    format!(":{name}")
}

fn in_slot<'a>(name: &str, (native, render): (Json, Render<'a>)) -> (Parts, Render<'a>) {
    let own = slot(name);
    (vec![(own.clone(), native)], Box::new(move |results| render(&field(results, &own))))
}

/// Interpolates among values in order, each with how often it occurs.
fn percentile(values: &[(f64, i64)], percent: f64) -> Option<f64> {
    let rank = percent / 100.0 * (values.iter().map(|it| it.1).sum::<i64>() - 1) as f64;
    let at = |rank: f64| {
        let mut passed = 0;
        values.iter().find(|(_, count)| (passed += count, passed as f64 > rank).1).map(|it| it.0)
    };
    let (low, high) = (at(rank.floor())?, at(rank.ceil())?);
    Some(low + (high - low) * rank.fract())
}

fn number(value: Value<'_>) -> Option<f64> {
    if let Value::Date { millis, .. } = value { Some(millis as f64) } else { value.as_number() }
}

fn list(items: impl Iterator<Item = Result<Bytes>>) -> Result<Bytes> {
    items.collect::<Result<_>>().map(|items| encode(&List { items }))
}

impl Level<'_> {
    /// `results` is an object of them by name.
    pub fn render(&self, results: &Owned) -> Result<Within> {
        let render = |all: &[(Aggregation, Render<'_>)]| {
            let one = |(asked, render): &(Aggregation, Render<'_>)| {
                Ok(Aggregation { body: render(results)?, ..asked.clone() })
            };
            Result::Ok(
                Some(Aggregations { all: all.iter().map(one).collect::<Result<_>>()? })
                    .filter(|it| !it.all.is_empty()),
            )
        };
        Ok((render(&self.metrics)?, render(&self.groupings)?))
    }
}

#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub index: &'a Index,
    pub queries: Translator,
    pub depth: usize,
    pub empty_intervals: &'a std::cell::Cell<usize>,
}

impl<'a> Planner<'a> {
    pub fn level(self, (metrics, groupings): Within) -> Result<Level<'a>> {
        let [metrics, groupings] = [metrics, groupings].map(|it| it.unwrap_or_default().all);
        check(groupings.is_empty() || self.depth < DEEPEST, "Group-bys are nested at most 3 deep.")?;
        check(
            are_distinct(metrics.iter().chain(&groupings).map(|it| &it.name)),
            "Two aggregations or group-bys have the same name.",
        )?;
        let mut native = Map::new();
        let mut add = |asked: Aggregation, (parts, render): (Parts, Render<'a>)| {
            native.extend(parts);
            (asked, render)
        };
        let metrics = metrics.into_iter().map(|asked| self.filled_metric(&asked).map(|it| add(asked, it)));
        let metrics = metrics.collect::<Result<_>>()?;
        let groupings = groupings
            .into_iter()
            .map(|asked| self.grouping(&asked).map(|it| in_slot(&asked.name, it)).map(|it| add(asked, it)));
        let groupings = groupings.collect::<Result<_>>()?;
        Ok(Level { native: native.into(), metrics, groupings })
    }

    /// A number as the field's own type.
    fn typed(self, name: &str) -> impl Fn(f64) -> Result<Bytes> + use<> {
        let is_double = self.index.kind_of(name) == Some(DOUBLE);
        move |number| {
            let mut out = Vec::new();
            write_value(
                if is_double { Value::Double(number) } else { Value::Int64(number.round() as i64) },
                &mut out,
            )
            .map(|()| out.into())
        }
    }

    fn key_text(self, name: &str) -> impl Fn(&Owned) -> String + use<> {
        let kind = self.index.kind_of(name);
        move |group| match (field(group, "key").value(), kind) {
            (Value::Bool(flag), _) => flag.to_string(),
            (key, Some(DOUBLE)) => format!("{:?}", number(key).unwrap_or_default()),
            (key, _) => key
                .as_str()
                .map_or_else(|| (number(key).unwrap_or_default() as i64).to_string(), str::to_owned),
        }
    }

    /// The native distinct count and percentiles take no `missing`, so the rows that lack a value are counted beside them.
    fn filled_metric(self, asked: &Aggregation) -> Result<(Parts, Render<'a>)> {
        let (mut parts, render) = in_slot(&asked.name, self.metric(asked)?);
        let (name, missing, percents) = match asked.kind {
            6 => decode(&asked.body).map(|it: Metric| (it.field, it.missing, None))?,
            8 => decode(&asked.body).map(|it: Percentiles| (it.field, it.missing, Some(it.percents)))?,
            _ => Default::default(),
        };
        let Some(missing) = missing else { return Ok((parts, render)) };
        let [own, beside, spread] =
            [slot(&asked.name), format!("?{}", asked.name), format!("*{}", asked.name)];
        let filters = json!([
            { "bool": { "mustNot": { "exists": { "field": name } } } },
            { "term": { "field": name, "value": scalar(&missing)? } },
        ]);
        parts.push((beside.clone(), json!({ "groupByFilter": { "filters": filters } })));
        let lacking_and_equal = move |results: &Owned| {
            [0, 1].map(|at| {
                field(results, &beside).items().nth(at).map_or(0, |it| integer(&field(&it, "count")))
            })
        };
        let Some(percents) = percents else {
            let render = move |results: &Owned| {
                let [lacking, equal] = lacking_and_equal(results);
                Ok(encode(&Whole {
                    value: integer(&field(results, &own)) + i64::from(lacking > 0 && equal == 0),
                }))
            };
            return Ok((parts, Box::new(render)));
        };
        parts.push((spread.clone(), json!({ "groupByField": { "field": name, "size": i32::MAX } })));
        let (missing, typed) = (self.index.number_in(&name, &missing)?, self.typed(&name));
        let render = move |results: &Owned| {
            let counted = |group: Owned| {
                Some((number(field(&group, "key").value())?, integer(&field(&group, "count"))))
            };
            let mut values: Vec<_> = field(results, &spread).items().filter_map(counted).collect();
            values.push((missing, lacking_and_equal(results)[0]));
            values.retain(|it| it.1 > 0);
            values.sort_by(|left, right| left.0.total_cmp(&right.0));
            let known = percents.iter().filter_map(|&percent| Some((percent, percentile(&values, percent)?)));
            list(known.map(|(percent, value)| Ok(encode(&Percentile { percent, value: typed(value)? }))))
        };
        Ok((parts, Box::new(render)))
    }

    fn metric(self, Aggregation { kind, body, .. }: &Aggregation) -> Result<(Json, Render<'a>)> {
        Ok(match *kind {
            1..=4 => {
                let (name, none) = [
                    ("avg", f64::INFINITY),
                    ("max", f64::NEG_INFINITY),
                    ("min", f64::INFINITY),
                    ("sum", 0.0),
                ][*kind as usize - 1];
                let Metric { field, missing } = decode(body)?;
                let render =
                    move |result: &Owned| Ok(encode(&Real { value: number(result.value()).unwrap_or(none) }));
                (json!({ name: { "field": field, "missing": scalar_if_any(&missing)? } }), Box::new(render))
            }
            5 | 6 => {
                let (Metric { field, .. }, name) =
                    (decode(body)?, if *kind == 5 { "count" } else { "distinctCount" });
                (
                    json!({ name: { "field": field } }),
                    Box::new(|result| Ok(encode(&Whole { value: integer(result) }))),
                )
            }
            7 => {
                let TopRows { limit, sort: order } = decode(body)?;
                let native = json!({ "topRows": { "limit": limit, "sort": sort(&order.unwrap_or_default())?, "select": self.index.columns() } });
                (native, Box::new(move |rows| list(rows.items().map(|row| self.top_row(&row)))))
            }
            8 => {
                let Percentiles { field, percents, .. } = decode(body)?;
                let (native, typed) =
                    (json!({ "percentiles": { "field": field, "percents": percents } }), self.typed(&field));
                let render =
                    move |values: &Owned| {
                        let known = percents
                            .iter()
                            .zip(values.items())
                            .filter_map(|(&percent, value)| Some((percent, number(value.value())?)));
                        list(known.map(|(percent, value)| {
                            Ok(encode(&Percentile { percent, value: typed(value)? }))
                        }))
                    };
                (native, Box::new(render))
            }
            other => return Err(unsupported(format_args!("the aggregation type {other}"))),
        })
    }

    fn top_row(self, row: &Owned) -> Result<Bytes> {
        let (mut out, mut fields) = (Vec::new(), row.fields());
        let mut writer = RowWriter::new(&mut out);
        for (column, (name, value)) in self.index.layout.key.iter().zip(&mut fields) {
            writer.key(plain_buffer::Cell::of(name, key_value(column, value.value())))?;
        }
        fields.try_for_each(|(name, value)| writer.column(plain_buffer::Cell::of(name, value.value())))?;
        writer.end();
        Ok(out.into())
    }

    /// `one` makes a group's message of the group, its count and its own results.
    fn groups(
        self,
        (name, mut options): (&str, Json),
        within: Within,
        one: impl Fn(&Owned, i64, Within) -> Bytes + 'a,
    ) -> Result<(Json, Render<'a>)> {
        let level = Self { depth: self.depth + 1, ..self }.level(within)?;
        options["aggregations"] = level.native.clone();
        let render = move |groups: &Owned| {
            let render =
                |group: Owned| Ok(one(&group, integer(&field(&group, "count")), level.render(&group)?));
            list(groups.items().map(render))
        };
        Ok((json!({ name: options }), Box::new(render)))
    }

    /// Like [`Self::groups`], and `one` takes the start of an interval.
    fn histogram(
        self,
        (name, mut options): (&str, Json),
        within: Within,
        intervals: Intervals,
        one: impl Fn(f64, i64, Within) -> Result<Bytes> + 'a,
    ) -> Result<(Json, Render<'a>)> {
        let level = Self { depth: self.depth + 1, ..self }.level(within)?;
        options["aggregations"] = level.native.clone();
        let render = move |groups: &Owned| {
            let keyed = groups.items().map(|it| (number(field(&it, "key").value()).unwrap_or_default(), it));
            let render = |(start, group)| one(start, integer(&field(&group, "count")), level.render(&group)?);
            list(intervals.complete(keyed.collect(), self.empty_intervals)?.into_iter().map(render))
        };
        Ok((json!({ name: options }), Box::new(render)))
    }

    fn grouping(self, asked: &Aggregation) -> Result<(Json, Render<'a>)> {
        let in_range = |group: &Owned, count, (metrics, groupings)| {
            let end = |name, none| number(field(group, name).value()).unwrap_or(none);
            let (from, to) = (end("from", f64::NEG_INFINITY), end("to", f64::INFINITY));
            encode(&RangeGroup { from, to, count, metrics, groupings })
        };
        let (body, (native, within)) = (&asked.body, source(asked)?);
        match asked.kind {
            1 => {
                let text = self.key_text(&decode::<ByField>(body)?.field);
                self.groups(native, within, move |group, count, (metrics, groupings)| {
                    encode(&KeyedGroup { key: text(group).into(), count, metrics, groupings })
                })
            }
            2 | 4 => self.groups(native, within, in_range),
            3 => {
                let options = json!({ "filters": self.queries.all(&decode::<ByFilter>(body)?.filters)? });
                self.groups((native.0, options), within, |_, count, (metrics, groupings)| {
                    encode(&FilterGroup { count, metrics, groupings })
                })
            }
            5 => {
                let it: ByInterval = decode(body)?;
                let (length, bounds) = (Length::of_numbers(&it)?, self.index.bounds(&it.field, it.bounds)?);
                let (intervals, typed) =
                    (Intervals { length, bounds, least: it.least, sort: it.sort }, self.typed(&it.field));
                self.histogram(native, within, intervals, move |start, count, (metrics, groupings)| {
                    Ok(encode(&KeyedGroup { key: typed(start)?, count, metrics, groupings }))
                })
            }
            6 => {
                let it: ByDate = decode(body)?;
                let (length, bounds) = (Calendar::of(&it)?.length, self.index.bounds(&it.field, it.bounds)?);
                let intervals = Intervals { length, bounds, least: it.least, sort: it.sort };
                self.histogram(native, within, intervals, |start, count, (metrics, groupings)| {
                    Ok(encode(&DatedGroup { millis: start as i64, count, metrics, groupings }))
                })
            }
            7 => self.groups(native, within, |group, count, (metrics, groupings)| {
                let key = field(group, "key").value().as_str().unwrap_or_default().to_owned();
                encode(&GridGroup { cell: cell_of(&key), key, count, metrics, groupings })
            }),
            _ => self.composite(decode(body)?),
        }
    }

    /// One grouping within the other, spread out into a list. Its token is a place in that.
    fn composite(self, asked: ByMany) -> Result<(Json, Render<'a>)> {
        let (size, sources) = (
            asked.size.or(asked.suggested_size).filter(|&size| size > 0).unwrap_or(10).min(MOST_GROUPS)
                as usize,
            asked.sources.all,
        );
        let skipped: usize = asked
            .token
            .map_or(Ok(0), |token| token.parse())
            .map_err(|_| invalid("The group-by's token is malformed."))?;
        check(
            (1..=4).contains(&sources.len()) && sources.iter().all(|it| [1, 5, 6].contains(&it.kind)),
            "A composite has 1 to 4 fields or histograms.",
        )?;
        let level = Self { depth: self.depth + 1, ..self }.level((asked.metrics, asked.groupings))?;
        let (mut native, mut texts) = (level.native.clone(), Vec::new());
        for each in sources.iter().rev() {
            let ((name, mut options), _) = source(each)?;
            let order = options["sort"].get("key").cloned().unwrap_or("asc".into());
            (options["sort"], options["size"], options["aggregations"]) =
                (json!({ "key": order }), ALL_GROUPS.into(), native);
            texts.insert(0, self.key_text(options["field"].as_str().unwrap_or_default()));
            native = json!({ "inner": { name: options } });
        }
        let render = move |outermost: &Owned| {
            let mut all = vec![(Vec::new(), Owned::object([("inner", outermost.clone())]))];
            for text in &texts {
                let spread = |(keys, group): &(Vec<String>, Owned)| {
                    field(group, "inner")
                        .items()
                        .map(|inner| ([&keys[..], &[text(&inner)]].concat(), inner))
                        .collect::<Vec<_>>()
                };
                all = all.iter().flat_map(spread).collect();
            }
            let token =
                skipped.checked_add(size).filter(|&next| next < all.len()).map(|next| next.to_string());
            let one = |(keys, group): (Vec<String>, Owned)| {
                let (metrics, groupings) = level.render(&group)?;
                Ok(ManyGroup {
                    are_null: vec![false; keys.len()],
                    keys,
                    count: integer(&field(&group, "count")),
                    metrics,
                    groupings,
                })
            };
            let groups = all.into_iter().skip(skipped).take(size).map(one).collect::<Result<_>>()?;
            Ok(encode(&ManyGroups {
                groups,
                names: sources.iter().map(|it| it.name.clone()).collect(),
                token,
            }))
        };
        Ok((native["inner"].take(), Box::new(render)))
    }
}

/// The native grouping with its options, and what is within it.
fn source(Aggregation { kind, body, .. }: &Aggregation) -> Result<((&'static str, Json), Within)> {
    let ranges = |ranges: &[Interval]| {
        ranges.iter().map(|it| json!({ "from": it.from, "to": it.to })).collect::<Json>()
    };
    let least = |least: Option<i64>| least.filter(|&count| count != 0);
    let size = |size: Option<i32>| {
        check(size <= Some(MOST_GROUPS), "A group-by gives at most 2000 groups.").map(|()| size)
    };
    Ok(match kind {
        1 => {
            let it: ByField = decode(body)?;
            let options = json!({ "field": it.field, "size": size(it.size)?, "minCount": least(it.least), "sort": group_sort(&it.sort)? });
            (("groupByField", options), (it.metrics, it.groupings))
        }
        2 => decode(body).map(|it: ByRange| {
            (
                ("groupByRange", json!({ "field": it.field, "ranges": ranges(&it.ranges) })),
                (it.metrics, it.groupings),
            )
        })?,
        3 => decode(body).map(|it: ByFilter| (("groupByFilter", Json::Null), (it.metrics, it.groupings)))?,
        4 => {
            let it: ByDistance = decode(body)?;
            let options = json!({ "field": it.field, "origin": { "lat": it.origin.lat, "lon": it.origin.lon }, "ranges": ranges(&it.ranges) });
            (("groupByGeoDistance", options), (it.metrics, it.groupings))
        }
        5 => {
            let it: ByInterval = decode(body)?;
            let (interval, offset, missing) =
                (scalar(&it.interval)?, scalar_if_any(&it.offset)?, scalar_if_any(&it.missing)?);
            let options = json!({ "field": it.field, "interval": interval, "offset": offset, "missing": missing, "minCount": least(it.least), "sort": group_sort(&it.sort)? });
            (("histogram", options), (it.metrics, it.groupings))
        }
        6 => {
            let it: ByDate = decode(body)?;
            let Calendar { interval, shift, .. } = Calendar::of(&it)?;
            let (missing, sort) = (scalar_if_any(&it.missing)?, group_sort(&it.sort)?);
            let options = json!({ "field": it.field, "interval": interval, "offset": shift, "missing": missing, "minCount": least(it.least), "sort": sort });
            (("dateHistogram", options), (it.metrics, it.groupings))
        }
        7 => {
            let it: ByGrid = decode(body)?;
            (
                (
                    "groupByGeoGrid",
                    json!({ "field": it.field, "precision": it.precision, "size": size(it.size)? }),
                ),
                (it.metrics, it.groupings),
            )
        }
        8 => (("", Json::Null), (None, None)),
        other => return Err(unsupported(format_args!("the group-by type {other}"))),
    })
}

fn group_sort(sort: &Option<GroupSort>) -> Result<Json> {
    let term = |sorter: &GroupSorter| {
        let (name, order) = match sorter {
            GroupSorter { key: Some(it), .. } => ("key".to_owned(), it.order),
            GroupSorter { count: Some(it), .. } => ("count".to_owned(), it.order.or(Some(1))),
            GroupSorter { inner: Some(it), .. } => (slot(&it.name), it.order),
            _ => return Err(invalid("A sorter is empty.")),
        };
        Ok((name, direction(order)?.unwrap_or("asc").into()))
    };
    let terms: Map<_, _> = sort.iter().flat_map(|sort| &sort.sorters).map(term).collect::<Result<_>>()?;
    Ok(Some(terms).filter(|terms| !terms.is_empty()).into())
}

fn cell_of(geohash: &str) -> Cell {
    let [(west, east), (south, north)] = crate::search::geohash_bounds(geohash);
    Cell { top_left: Point { lat: north, lon: west }, bottom_right: Point { lat: south, lon: east } }
}

impl Index {
    /// A date is in milliseconds.
    fn number_in(&self, name: &str, bytes: &Bytes) -> Result<f64> {
        let field = self.spec()?.fields.iter().find(|field| field.name == name);
        let formats = field.map_or(&[][..], |field| &field.formats);
        number(crate::search::as_date(formats, plain_buffer::read_value(bytes)?))
            .ok_or_else(|| invalid("The value is neither a number nor a date.").in_column(name))
    }

    fn bounds(&self, name: &str, bounds: Option<Bounds>) -> Result<[Option<f64>; 2]> {
        let Bounds { min, max } = bounds.unwrap_or_default();
        let [min, max] = [min, max].map(|end| end.map(|bytes| self.number_in(name, &bytes)).transpose());
        Ok([min?, max?])
    }
}
