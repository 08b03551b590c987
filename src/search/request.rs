//! The options of one search.

use super::aggregate::Aggregations;
use super::collect::Sort;
use super::fields::{Named, ORDERED};
use super::highlight::Highlight;
use super::query::{Kind, Parser, Query};
use crate::bail;
use crate::model::Result;
use crate::model::command::RowView;
use crate::model::parse::{Input, Options};
use crate::model::search::SearchSpec;

pub const OPTIONS: [&str; 12] = [
    "index",
    "query",
    "sort",
    "limit",
    "offset",
    "token",
    "count",
    "collapse",
    "select",
    "highlight",
    "aggregations",
    "scan",
];
const MOST_HITS: usize = 10_000;
const DEEPEST_HIT: usize = 100_000;
const MOST_PARTS: i64 = 1024;

pub struct Request<'a> {
    pub query: Query,
    pub sort: Sort,
    pub limit: usize,
    pub offset: usize,
    pub token: Option<&'a str>,
    pub wants_total: bool,
    pub collapse: Option<usize>,
    pub view: RowView,
    pub highlight: Option<Highlight<'a>>,
    pub aggregations: Aggregations<'a>,
    /// For a parallel scan, which has no order: this part, and the number of them.
    pub part: Option<(u32, u32)>,
}

pub fn row_view(options: Options<'_>) -> Result<RowView> {
    Ok(RowView { select: options.parse("select", Input::columns)?, ..RowView::default() })
}

/// Of a parallel scan's page.
pub fn scan_options(options: Options<'_>) -> Result<Option<Options<'_>>> {
    options.parse("scan", |scan| scan.options(&["snapshot", "part", "parts"]))
}

impl<'a> Request<'a> {
    pub fn parse(spec: &'a SearchSpec, options: Options<'a>) -> Result<Self> {
        let (parser, count) = (Parser::new(spec), |name| options.parse(name, |it| it.count(0)));
        let part = |scan: Options<'_>| {
            let parts = scan.required("parts").integer(1..=MOST_PARTS)?;
            Ok((scan.required("part").integer(0..=parts - 1)? as u32, parts as u32))
        };
        let request = Self {
            query: options.parse("query", |it| parser.query(it))?.unwrap_or(Kind::All.into()),
            sort: options.parse("sort", |it| Sort::parse(spec, it))?.unwrap_or_else(Sort::by_score),
            limit: count("limit")?.unwrap_or(10),
            offset: count("offset")?.unwrap_or(0),
            token: options.parse("token", Input::str)?,
            wants_total: options.flag("count")?,
            collapse: options
                .parse("collapse", |name| Named::parse(spec, name, ORDERED))?
                .map(|field| field.id),
            view: row_view(options)?,
            highlight: options.parse("highlight", |it| Highlight::parse(spec, it))?,
            aggregations: options
                .parse("aggregations", |it| Aggregations::parse(&parser, it))?
                .unwrap_or_default(),
            part: scan_options(options)?.map(part).transpose()?,
        };
        if request.limit > MOST_HITS || request.offset > DEEPEST_HIT - request.limit {
            bail!(
                LimitExceeded,
                "limit is at most 10,000, and with offset 100,000; token goes on from there"
            );
        }
        if request.token.is_some() && (request.offset > 0 || request.collapse.is_some()) {
            bail!(InvalidArgument, "token goes with neither offset nor collapse");
        }
        Ok(request)
    }
}
