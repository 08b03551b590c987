//! Queries and sorts, in the terms of the native search.

use bytes::Bytes;
use serde_json::{Value as Json, json};

use crate::model::value::Value;
use crate::model::{Result, limits};
use crate::service::tablestore::fault::{check, invalid, unsupported};
use crate::service::tablestore::wire::plain_buffer::read_value;
use crate::service::tablestore::wire::search::{
    Bool, DateDecay, Decay, FieldScore, Function, Functions, GeoBox, GeoDecay, GeoDistance, GeoPolygon,
    Match, Nearest, Nested, NestedFilter, NumberDecay, Queries, Query, RangeQuery, Sort, Sorter, Span, Terms,
    TextQuery,
};
use crate::service::tablestore::wire::tables::Named;
use crate::service::tablestore::wire::{choice, decode};

const MATCH_ALL: i32 = 11;

pub fn scalar(bytes: &Bytes) -> Result<Json> {
    match read_value(bytes)? {
        Value::Int64(number) => Ok(number.into()),
        Value::Double(number) => Ok(number.into()),
        Value::Bool(flag) => Ok(flag.into()),
        value => value.as_str().map(Json::from).ok_or_else(|| invalid("A search takes no binary values.")),
    }
}

pub fn scalar_if_any(bytes: &Option<Bytes>) -> Result<Json> {
    bytes.as_ref().map_or(Ok(Json::Null), scalar)
}

fn refuse_if(is_given: bool, what: &str) -> Result<()> {
    if is_given { Err(unsupported(what)) } else { Ok(()) }
}

fn pick(number: Option<i32>, first: i32, names: &[&'static str], what: &str) -> Result<Option<&'static str>> {
    number.map(|number| choice(number, first, names, what)).transpose()
}

pub fn direction(order: Option<i32>) -> Result<Option<&'static str>> {
    pick(order, 0, &["asc", "desc"], "sort order")
}

impl Span {
    /// A year has 365 days here, and a month 30.
    pub fn millis(&self) -> Result<i64> {
        const DAY: i64 = crate::model::time::DAY_MILLIS;
        let units = [365 * DAY, 91 * DAY, 30 * DAY, 7 * DAY, DAY, 3_600_000, 60_000, 1000, 1];
        Ok(choice(self.unit, 1, &units, "unit of time")?.saturating_mul(self.count.into()))
    }
}

/// A number, or a share of `clauses` such as `75%`.
fn least(number: Option<i32>, text: &Option<String>, clauses: usize) -> Result<Option<i64>> {
    let Some(text) = text.as_deref().map(str::trim) else { return Ok(number.map(i64::from)) };
    let given: i32 = text
        .trim_end_matches('%')
        .parse()
        .map_err(|_| invalid("minimum_should_match is a number or a percentage."))?;
    let count = if text.ends_with('%') { clauses as i64 * i64::from(given) / 100 } else { given.into() };
    Ok(Some(if given < 0 { (clauses as i64 + count).max(0) } else { count }))
}

#[derive(Clone, Copy)]
pub struct Translator {
    /// The hits that the page needs.
    pub wanted: i32,
    pub seed: u32,
    pub depth: usize,
}

impl Translator {
    pub fn all(self, queries: &[Query]) -> Result<Json> {
        queries.iter().map(|query| self.query(query)).collect()
    }

    pub fn if_any(self, query: &Option<Query>) -> Result<Json> {
        query.as_ref().map_or(Ok(Json::Null), |query| self.query(query))
    }

    fn query(self, Query { kind, body }: &Query) -> Result<Json> {
        check(self.depth < limits::NESTING, "The query is nested too deeply.")?;
        let inner = Self { depth: self.depth + 1, ..self };
        Ok(match *kind {
            1 => {
                let Match { field, text, least: number, operator, weight, least_text } = decode(body)?;
                let operator = pick(operator, 1, &["or", "and"], "operator")?;
                let least = least(number, &least_text, text.split_whitespace().count())?.filter(|&it| it > 1 && operator != Some("and"));
                json!({ "match": { "field": field, "text": text, "operator": operator, "minimumShouldMatch": least, "weight": weight } })
            }
            2 => {
                let TextQuery { field, text, weight, slop } = decode(body)?;
                refuse_if(slop > Some(0), "slop")?;
                json!({ "phrase": { "field": field, "text": text, "weight": weight } })
            }
            3 | 15 => {
                let Terms { field, values, weight } = decode(body)?;
                json!({ "terms": { "field": field, "values": values.iter().map(scalar).collect::<Result<Json>>()?, "weight": weight } })
            }
            4 => {
                let RangeQuery { field, from, to, includes_from, includes_to } = decode(body)?;
                if from.is_none() && to.is_none() {
                    return Ok(json!({ "exists": { "field": field } }));
                }
                let (low, high) = (if includes_from { "gte" } else { "gt" }, if includes_to { "lte" } else { "lt" });
                json!({ "range": { "field": field, low: scalar_if_any(&from)?, high: scalar_if_any(&to)? } })
            }
            5 | 10 => {
                let (TextQuery { field, text, weight, .. }, name) = (decode(body)?, if *kind == 5 { "prefix" } else { "wildcard" });
                json!({ name: { "field": field, "value": text, "weight": weight } })
            }
            6 => {
                let Bool { must, must_not, filter, should, least: number, least_text, weight } = decode(body)?;
                let only_should = must.is_empty() && filter.is_empty() && must_not.is_empty() && !should.is_empty();
                let least = least(number, &least_text, should.len())?.unwrap_or(0).max(only_should.into());
                let (must, should, must_not, mut filter) = (inner.all(&must)?, inner.all(&should)?, inner.all(&must_not)?, inner.all(&filter)?);
                filter.as_array_mut().into_iter().for_each(|filter| filter.extend((!only_should).then(|| json!({ "matchAll": {} }))));
                json!({ "bool": { "must": must, "should": should, "mustNot": must_not, "filter": filter, "minimumShouldMatch": least, "weight": weight } })
            }
            7 => json!({ "constantScore": { "filter": inner.if_any(&decode::<Queries>(body)?.queries.pop())? } }),
            8 => {
                let FieldScore { query, field } = decode(body)?;
                json!({ "functionScore": { "query": inner.query(&query)?, "functions": [{ "fieldValue": { "field": field.name } }] } })
            }
            9 => {
                let Nested { path, query, score_mode, weight, .. } = decode(body)?;
                let mode = pick(score_mode, 1, &["none", "avg", "max", "sum", "min"], "score mode")?;
                json!({ "nested": { "path": path, "query": inner.query(&query)?, "scoreMode": mode, "weight": weight } })
            }
            MATCH_ALL => json!({ "matchAll": {} }),
            12 => decode(body).map(|it: GeoBox| json!({ "geoBox": { "field": it.field, "topLeft": it.top_left, "bottomRight": it.bottom_right } }))?,
            13 => decode(body).map(|it: GeoDistance| json!({ "geoDistance": { "field": it.field, "center": it.center, "meters": it.meters } }))?,
            14 => decode(body).map(|it: GeoPolygon| json!({ "geoPolygon": { "field": it.field, "points": it.points } }))?,
            16 => json!({ "exists": { "field": decode::<Named>(body)?.name } }),
            17 => {
                let Nearest { field, count, vector, filter, weight, min_score } = decode(body)?;
                check((1..=1000).contains(&count), "top_k is 1 to 1000.")?;
                let (count, filter) = (count.max(self.wanted), inner.if_any(&filter)?);
                json!({ "nearest": { "field": field, "vector": vector, "k": count, "filter": filter, "minScore": min_score, "weight": weight } })
            }
            18 => {
                let Functions { query, functions, score_mode, boost_mode, min, max } = decode(body)?;
                json!({ "functionScore": {
                    "query": inner.if_any(&query)?,
                    "functions": functions.iter().map(|function| inner.function(function)).collect::<Result<Json>>()?,
                    "scoreMode": pick(score_mode, 1, &["avg", "max", "sum", "min", "multiply", "first"], "score mode")?,
                    "boostMode": pick(boost_mode, 1, &["multiply", "avg", "max", "sum", "min", "replace"], "combine mode")?,
                    "minScore": min,
                    "maxScore": max,
                } })
            }
            20 => {
                let Queries { queries, tie_breaker, weight } = decode(body)?;
                json!({ "disMax": { "queries": inner.all(&queries)?, "tieBreaker": tie_breaker, "weight": weight } })
            }
            other => return Err(unsupported(format_args!("the query type {other}"))),
        })
    }

    fn function(self, function: &Function) -> Result<Json> {
        const MODIFIERS: [&str; 10] =
            ["none", "log", "log1p", "log2p", "ln", "ln1p", "ln2p", "square", "sqrt", "reciprocal"];
        let mut out = json!({ "filter": self.if_any(&function.filter)?, "weight": function.weight });
        if let Some(it) = &function.field {
            let modifier = pick(it.modifier, 1, &MODIFIERS, "modifier")?;
            out["fieldValue"] = json!({ "field": it.field, "factor": it.factor, "modifier": modifier, "missing": it.missing });
        }
        out["random"] = function.random.as_ref().map(|_| json!({ "seed": self.seed })).into();
        out["decay"] = function.decay.as_ref().map(decay).transpose()?.into();
        Ok(out)
    }
}

fn decay(Decay { field, curve, kind, body, decay }: &Decay) -> Result<Json> {
    let (origin, scale, offset): (Json, f64, Option<f64>) = match kind {
        1 => {
            let DateDecay { origin_millis, origin_text, scale, offset } = decode(body)?;
            let offset = offset.map(|span| span.millis()).transpose()?.map(|millis| millis as f64);
            (origin_text.map_or(origin_millis.into(), Json::from), scale.millis()? as f64, offset)
        }
        2 => decode(body).map(|it: NumberDecay| (it.origin.into(), it.scale, it.offset))?,
        _ => decode(body).map(|it: GeoDecay| (it.origin.into(), it.scale, it.offset))?,
    };
    let curve = pick(*curve, 1, &["gauss", "exp", "linear"], "decay function")?;
    Ok(
        json!({ "field": field, "origin": origin, "scale": scale, "offset": offset, "decay": decay, "curve": curve }),
    )
}

/// With no sorters, by key.
pub fn sort(sort: &Sort) -> Result<Json> {
    let mode = |mode| pick(mode, 0, &["min", "max", "avg"], "sort mode");
    let check_filter = |filter: &Option<NestedFilter>| {
        refuse_if(
            filter.as_ref().is_some_and(|it| it.query.kind != MATCH_ALL),
            "a sort's nested filter other than MatchAll",
        )
    };
    let term = |sorter: &Sorter| match sorter {
        Sorter { field: Some(it), .. } => {
            check_filter(&it.nested_filter)?;
            let missing = it
                .missing_field
                .as_ref()
                .map_or(scalar_if_any(&it.missing), |field| Ok(json!({ "field": field })))?;
            Ok(
                json!({ "field": it.field, "order": direction(it.order)?, "mode": mode(it.mode)?, "missing": missing }),
            )
        }
        Sorter { distance: Some(it), .. } => {
            check_filter(&it.nested_filter)?;
            refuse_if(it.points.len() != 1, "a sort by distance from several points")?;
            Ok(json!({ "field": it.field, "near": it.points[0], "order": direction(it.order)? }))
        }
        Sorter { score: Some(it), .. } => Ok(json!({ "field": "$score", "order": direction(it.order)? })),
        Sorter { key: Some(it), .. } | Sorter { document: Some(it), .. } => {
            Ok(json!({ "field": "$key", "order": direction(it.order)? }))
        }
        _ => Err(invalid("A sorter is empty.")),
    };
    if sort.sorters.is_empty() { Ok("$key".into()) } else { sort.sorters.iter().map(term).collect() }
}
