//! One search, on an index that has been brought up to its view.

use serde::{Deserialize, Serialize};

use super::Budget;
use super::aggregate::Meter;
use super::collect::{Collector, Ranked, SortValue};
use super::index::{Segment, own_field};
use super::query::Scope;
use super::request::Request;
use crate::kv::{CONTINUE, Entries, Snapshot};
use crate::model::command::RowView;
use crate::model::pack::{Packer, Writer};
use crate::model::runtime::boxed;
use crate::model::value::{Owned, Value};
use crate::model::{Error, Result};
use crate::table::catalog::Table;
use crate::table::keyspace::Kind;
use crate::table::row::Lens;
use crate::table::view::View;
use crate::table::{Output, Row, Sink, token};

fn check_size(bytes: usize) -> Result<()> {
    if bytes > 64 << 20 {
        crate::bail!(LimitExceeded, "the highlights and aggregations would take more than 64 MiB");
    }
    Ok(())
}

/// Fetches the rows of hits.
pub struct Rows<'a, S> {
    pub view: &'a View<S>,
    pub table: &'a Table,
}

impl<S: Snapshot> Rows<'_, S> {
    pub async fn each(
        &self,
        hits: &[Ranked],
        view: &RowView,
        visit: &mut dyn FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut keys, lens) = (Entries::default(), Lens::new(self.table, self.view.now, view));
        hits.iter().for_each(|hit| keys.push(&Kind::Row.key(self.table.id, hit.key()), None));
        let mut visit = |_, row: Option<&Row<'_>>| {
            visit(row.ok_or_else(|| Error::corrupt("a search index has a row that its table lacks"))?)
                .and(CONTINUE)
        };
        self.view.each_row_at(&lens, &keys, &crate::table::needed_for(view), &mut visit).await.map(drop)
    }
}

#[derive(Serialize, Deserialize)]
enum Position {
    After(Vec<SortValue>),
    /// Of a scan: the next segment, and the row among those within reach.
    At(usize, u32),
}

#[derive(Default)]
struct Page {
    hits: Vec<Ranked>,
    next: Option<Position>,
    total: u64,
}

pub struct Search<'a, S> {
    pub request: &'a Request<'a>,
    pub segments: &'a [Segment<'a, S>],
    pub rows: Rows<'a, S>,
    pub budget: &'a Budget<'a>,
}

impl<S: Snapshot> Search<'_, S> {
    /// Gives the hits' rows to `sink`, and the rest of the answer as an object.
    pub async fn run(&self, sink: &mut dyn Sink) -> Result<Owned> {
        let (request, mut out) = (self.request, Output { tape: Packer::metered(check_size) });
        let shape = request.sort.shape() ^ u64::from(self.rows.table.lineage) << 32;
        let position = request.token.map(|token| token::open(token, shape, "search")).transpose()?;
        out.tape.open_object();
        let page = match request.part {
            Some(part) => boxed(self.scan(part, position)).await?,
            None => self.rank(position, &mut out).await?,
        };
        self.rows.each(&page.hits, &request.view, &mut |row| sink.row(Some(row), false)).await?;
        out.tape.name("scores").list(&page.hits, |tape, hit| tape.value(Value::number(hit.score.into())));
        if let Some(highlight) = &request.highlight {
            let view = RowView { select: Some(highlight.columns()), ..RowView::default() };
            out.tape.name("highlights").open_array();
            for hit in page.hits.chunks(1) {
                let mut write = |row: &Row<'_>| {
                    out.tape.packed(highlight.of(&request.query, row)?.packed());
                    out.tape.end_item()
                };
                boxed(self.rows.each(hit, &view, &mut write)).await?;
                self.budget.spend().await?;
            }
            out.tape.close_array();
        }
        if request.wants_total {
            out.tape.name("total").number(page.total as i64);
        }
        page.next.iter().for_each(|next| out.tape.name("token").string(token::seal(next, shape)));
        out.tape.close_object();
        Ok(out.tape.finish())
    }

    async fn rank(&self, position: Option<Position>, out: &mut Output<Packer>) -> Result<Page> {
        let Request { query, sort, limit, offset, collapse, aggregations, .. } = self.request;
        let mut filters = Vec::new();
        aggregations.queries(&mut filters);
        for (query, is_scored) in [(query, true)].into_iter().chain(filters.into_iter().map(|it| (it, false)))
        {
            query.prepare(self.segments, is_scored, self.budget).await?;
        }
        let after = if let Some(Position::After(values)) = &position { Some(&values[..]) } else { None };
        // One more than the page tells whether there is another.
        let collector = Collector {
            sort,
            wanted: if *limit == 0 { 0 } else { offset + limit + 1 },
            after,
            collapse: *collapse,
        };
        let (mut page, mut partials, meter) = (Page::default(), aggregations.start(), Meter::default());
        for (place, segment) in self.segments.iter().enumerate() {
            let scope = Scope::new(segment, place, None).await?;
            let hits = scope.run(query).await?;
            page.total += hits.len() as u64;
            collector.collect(segment, &hits, &mut page.hits).await?;
            if !aggregations.is_empty() && !hits.is_empty() {
                aggregations.add(&scope, &mut [(&mut partials, &hits)], &meter).await?;
            }
            self.budget.spend().await?;
        }
        if page.hits.len() > offset + limit {
            page.hits.pop();
            page.next = page
                .hits
                .last()
                .filter(|_| collapse.is_none())
                .map(|last| Position::After(last.values.clone()));
        }
        page.hits.drain(..page.hits.len().min(*offset));
        if !aggregations.is_empty() {
            out.tape.name("aggregations").open_object();
            aggregations.write(partials, &self.rows, out, &meter).await?;
            out.tape.close_object();
        }
        Ok(page)
    }

    /// Each part has a stretch of every segment, so that its rows lie together in the table.
    async fn scan(&self, (part, parts): (u32, u32), position: Option<Position>) -> Result<Page> {
        let (mut page, (first, mut from)) = (
            Page::default(),
            if let Some(Position::At(place, row)) = position { (place, row) } else { (0, 0) },
        );
        self.request.query.prepare(self.segments, false, self.budget).await?;
        for (place, segment) in self.segments.iter().enumerate().skip(first) {
            let (reach, start) = (&segment.reach, std::mem::take(&mut from));
            let is_own = |row: u32| {
                row - reach.start >= start && (row - reach.start) * parts / reach.len() as u32 == part
            };
            for hit in Scope::new(segment, place, None)
                .await?
                .run(&self.request.query)
                .await?
                .iter()
                .filter(|hit| is_own(hit.document))
            {
                if page.hits.len() >= self.request.limit.max(1) {
                    return Ok(Page { next: Some(Position::At(place, hit.document - reach.start)), ..page });
                }
                page.hits.push(Ranked::at(segment.term_at(own_field::KEY, hit.document).await?, 0.0));
            }
            self.budget.spend().await?;
        }
        Ok(page)
    }
}
