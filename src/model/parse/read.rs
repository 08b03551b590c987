//! The arguments of reads.

use std::ops::Range;

use super::filter::filter;
use super::input::Arguments;
use super::{Input, Options, check_column_name};
use crate::bail;
use crate::model::command::{ALL_VERSIONS, Answer, ColumnRange, OrderBy, Query, Read, RowView};
use crate::model::value::{Owned, Value};
use crate::model::{Code, Result, limits};

/// `None`, with no argument taken, if `method` is not a read.
pub fn call(method: &str, arguments: &mut Arguments<'_>) -> Result<Option<Read>> {
    let mut run = |answer: fn(&mut Arguments<'_>) -> Result<Answer>| {
        Ok(Some(Read::Query { query: query(arguments.take("query"))?, answer: answer(arguments)? }))
    };
    Ok(Some(match method {
        "query" => return run(|_| Ok(Answer::Rows)),
        "count" => return run(|_| Ok(Answer::Count)),
        "explain" => return run(|_| Ok(Answer::Explain)),
        "page" => return run(page),
        "get" | "getWithMeta" | "getMany" => {
            let keys = arguments.take("the keys");
            let keys = if method == "getMany" { keys.list(key)? } else { vec![key(keys)?] };
            let view = view(arguments.take("get").options(&["select", "timeRange"])?)?;
            Read::Get { keys, view, with_meta: method == "getWithMeta" }
        }
        "history" => {
            let (key, column) = (key(arguments.take("the key"))?, arguments.take("the column").column()?);
            let options = arguments.take("history").options(&["timeRange", "limit"])?;
            Read::History { key, column, versions: versions(options)?, limit: limit(options, 0)? }
        }
        "getColumns" => {
            let key = key(arguments.take("the key"))?;
            let options =
                arguments.take("getColumns").options(&["from", "to", "offset", "limit", "timeRange"])?;
            let range = ColumnRange {
                from: options.parse("from", Input::string)?,
                to: options.parse("to", Input::string)?,
                offset: options.parse("offset", |offset| offset.count(0))?.unwrap_or(0),
                limit: limit(options, 1)?,
            };
            Read::Columns { key, range, versions: versions(options)? }
        }
        "splitPoints" => {
            let parts = arguments.take("the number of parts").integer(1..=limits::SPLITS as i64)?;
            Read::SplitPoints { parts: parts as usize }
        }
        _ => return Ok(None),
    }))
}

pub fn key(input: Input<'_>) -> Result<Owned> {
    input.named("a key").coded(Code::InvalidKey).object()
}

pub fn query(input: Input<'_>) -> Result<Query> {
    let options = input.options(&["where", "select", "orderBy", "reverse", "limit", "index", "timeRange"])?;
    Ok(Query {
        filter: options.parse("where", filter)?.unwrap_or_default(),
        view: view(options)?,
        order: options.parse("orderBy", order)?.unwrap_or_default(),
        reverse: options.flag("reverse")?,
        limit: Some(limit(options, 0)?).filter(|&limit| limit < usize::MAX).map(|limit| limit as u64),
        index: options.parse("index", Input::string)?,
        ..Query::default()
    })
}

fn page(arguments: &mut Arguments<'_>) -> Result<Answer> {
    let options = arguments.take("page").options(&["size", "token"])?;
    Ok(Answer::Page {
        size: options.parse("size", |size| Ok(size.count(1)? as u64))?,
        bytes: None,
        token: options.parse("token", Input::string)?,
    })
}

fn limit(options: Options<'_>, least: i64) -> Result<usize> {
    options.get("limit").map_or(Ok(usize::MAX), |limit| limit.count(least))
}

fn view(options: Options<'_>) -> Result<RowView> {
    Ok(RowView { select: options.parse("select", Input::columns)?, versions: versions(options)? })
}

fn versions(options: Options<'_>) -> Result<Range<i64>> {
    let Some(range) = options.get("timeRange") else { return Ok(ALL_VERSIONS) };
    let range = range.options(&["start", "end"])?;
    let start = range.parse("start", Input::time)?.unwrap_or(ALL_VERSIONS.start);
    let end = range.parse("end", Input::time)?.unwrap_or(ALL_VERSIONS.end);
    if start > end {
        bail!(InvalidArgument, "timeRange starts after its end");
    }
    Ok(start..end)
}

/// `"a"`, `{ a: "desc", b: "asc" }`, or an array of either.
fn order(input: Input<'_>) -> Result<Vec<OrderBy>> {
    let term = |input: Input<'_>| match input.value() {
        Value::Object(_) => (input.entries()?)
            .map(|(column, direction)| {
                check_column_name(column.as_bytes(), Code::InvalidArgument)?;
                let descending = direction.named("a direction").choice(&[("asc", false), ("desc", true)])?;
                Ok(OrderBy { column: column.to_owned(), descending })
            })
            .collect(),
        _ => Ok(vec![OrderBy { column: input.column()?, descending: false }]),
    };
    let order = input.one_or_more(term)?.concat();
    if order.len() > limits::ORDER_COLUMNS {
        bail!(LimitExceeded, "orderBy has more than {} columns", limits::ORDER_COLUMNS);
    }
    Ok(order)
}
