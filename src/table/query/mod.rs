//! Queries: plan, walk, sort if need be, and answer with rows, a page, a count or an explanation.

mod plan;
mod ranges;
mod sort;
mod walk;

use std::borrow::Cow;
use std::hash::Hasher;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::Xxh64;

use self::plan::Route;
pub use self::plan::{Plan, Planner, check_key_operands};
pub use self::ranges::{is_constant, plain_tests};
pub use self::walk::{Effort, RowVisitor, Walk};
use super::catalog::Table;
use super::row::{Lens, Row};
use super::traffic::{self, TableTraffic};
use super::view::View;
use super::{Sink, token};
use crate::error;
use crate::kv::{CONTINUE, STOP, Snapshot};
use crate::model::Result;
use crate::model::command::{Answer, OrderBy, Query};
use crate::model::filter::{Filter, Predicate, Test};
use crate::model::reply::{Explanation, Reply, Report};
use crate::model::runtime::boxed;

const PAGE_ROWS: u64 = 1000;
const PAGE_BYTES: u64 = 1 << 20;

/// Where a page ended.
#[derive(Serialize, Deserialize)]
struct Cursor {
    route: Route,
    returned: u64,
    after: Vec<u8>,
}

/// Spells out what naming an index means: the rows that have all its columns, in its order.
fn spell_out<'a>(table: &Table, query: &'a Query) -> Result<Cow<'a, Query>> {
    let Some(name) = &query.index else { return Ok(Cow::Borrowed(query)) };
    let (columns, mut query) = (&table.index(name)?.spec.key, query.clone());
    let present = columns.iter().map(|column| Filter::Test(Test::new(column, Predicate::Exists(true))));
    query.filter = Filter::All(present.chain([query.filter]).collect());
    if query.order.is_empty() {
        query.order =
            columns.iter().map(|column| OrderBy { column: column.clone(), descending: false }).collect();
    }
    Ok(Cow::Owned(query))
}

/// Identifies a query but for its operands, which may be `new Date()` and so differ between pages.
fn shape(table: &Table, query: &Query) -> u64 {
    let mut hasher = Xxh64::new(table.id.into());
    query.filter.each_test(&mut |test| hasher.write(test.column.as_bytes()));
    for term in &query.order {
        hasher.write_u8(term.descending.into());
        hasher.write(term.column.as_bytes());
    }
    hasher.write_u8(query.reverse.into());
    hasher.finish()
}

impl<S: Snapshot> Walk<'_, S> {
    /// Visits up to `limit` of the query's rows in its order. Gives how many.
    pub async fn in_order(
        &self,
        query: &Query,
        after: Option<&[u8]>,
        limit: Option<u64>,
        visit: &mut RowVisitor<'_>,
    ) -> Result<u64> {
        let (limit, mut visited) = (limit.unwrap_or(u64::MAX), 0);
        let mut count = |position: &[u8], row: &Row<'_>| {
            visited += 1;
            visit(position, row).and_then(|flow| if visited == limit { STOP } else { Ok(flow) })
        };
        let wanted = limit.try_into().unwrap_or(usize::MAX);
        match limit {
            0 => {}
            _ if self.plan.must_sort => boxed(sort::run(self, query, after, wanted, &mut count)).await?,
            _ => self.run(after, wanted, &mut count).await?,
        }
        Ok(visited)
    }

    async fn page(
        &self,
        query: &Query,
        (size, bytes): (Option<u64>, Option<u64>),
        cursor: Option<Cursor>,
        sink: &mut dyn Sink,
    ) -> Result<(u64, Reply)> {
        // Each page of a sort reads the whole input, so those pages are as large as a pass.
        let (most_rows, most_bytes) = match size {
            Some(size) => (size, bytes.unwrap_or(u64::MAX)),
            None if self.plan.must_sort => (u64::MAX, sort::PASS_BYTES as u64 / 2),
            // Each page also plans anew, which must not outweigh its rows.
            None if query.filter.size() as u64 > PAGE_ROWS => (query.filter.size() as u64, 4 * PAGE_BYTES),
            None => (PAGE_ROWS, PAGE_BYTES),
        };
        let returned = cursor.as_ref().map_or(0, |cursor| cursor.returned);
        let left = query.limit.map_or(u64::MAX, |limit| limit.saturating_sub(returned));
        let (mut rows, mut bytes, mut last, mut has_more) = (0, 0, Vec::new(), false);
        let mut emit = |position: &[u8], row: &Row<'_>| {
            has_more = rows == most_rows || bytes >= most_bytes;
            if has_more {
                return STOP;
            }
            (rows, bytes) = (rows + 1, bytes + row.size());
            position.clone_into(&mut last);
            sink.row(Some(row), false).and(CONTINUE)
        };
        let after = cursor.as_ref().map(|cursor| &cursor.after[..]);
        self.in_order(query, after, Some(left.min(most_rows.saturating_add(1))), &mut emit).await?;
        let next = Cursor { route: self.plan.route(), returned: returned.saturating_add(rows), after: last };
        Ok((rows, Reply::Page(has_more.then(|| token::seal(&next, shape(self.lens.table, query))))))
    }
}

impl<S: Snapshot> View<S> {
    /// The query as the planner should see it. A token for one partition is as good as a filter.
    pub fn expand<'a>(&self, table: &Table, query: &'a Query) -> Result<Cow<'a, Query>> {
        let mut query = spell_out(table, query)?;
        if let Some(bounds) = &self.bounds {
            let query = query.to_mut();
            query.is_confined = true;
            bounds.partition.iter().for_each(|partition| query.require_equal(&table.key[0].name, partition));
        }
        Ok(query)
    }

    pub async fn query(
        &self,
        table: &Table,
        query: &Query,
        answer: &Answer,
        sink: &mut dyn Sink,
        traffic: &TableTraffic,
    ) -> Result<Reply> {
        let mut query = self.expand(table, query)?;
        if matches!(answer, Answer::Count) {
            let query = query.to_mut();
            (query.view.select, query.order) = (Some(Vec::new()), Vec::new());
        }
        let cursor: Option<Cursor> = match answer {
            Answer::Page { token: Some(token), .. } => {
                Some(token::open(token, shape(table, &query), "query")?)
            }
            _ => None,
        };
        let planner = Planner::new(table, &query)?;
        let plan = match &cursor {
            Some(cursor) => (planner.along(cursor.route)).ok_or_else(|| {
                error!(InvalidToken, "the index that the earlier pages read has been dropped")
            })?,
            None => planner.best()?,
        };
        let (lens, effort) = (Lens::new(table, self.now, &query.view), Effort::default());
        let walk = Walk { view: self, lens: &lens, plan: &plan, effort: &effort };
        let (returned, reply) = match answer {
            Answer::Page { size, bytes, .. } => {
                boxed(walk.page(&query, (*size, *bytes), cursor, sink)).await?
            }
            _ => {
                let wants_rows = matches!(answer, Answer::Rows);
                let mut emit = |_: &[u8], row: &Row<'_>| {
                    if wants_rows { sink.row(Some(row), false).and(CONTINUE) } else { CONTINUE }
                };
                let returned = walk.in_order(&query, None, query.limit, &mut emit).await?;
                (returned, if wants_rows { Reply::Done } else { Reply::Count(returned) })
            }
        };
        if matches!(answer, Answer::Explain) {
            return Ok(Report::Plan(explain(&plan, &effort, returned)).into());
        }
        traffic.queried(table, &query, &plan, &effort, returned);
        Ok(reply)
    }
}

fn explain(plan: &Plan<'_>, effort: &Effort, rows_returned: u64) -> Explanation {
    Explanation {
        access: plan.access,
        index: plan.index.map(|index| index.spec.name.clone()),
        covered: plan.is_covered,
        sorted: plan.must_sort,
        ranges: plan.ranges.len(),
        rows_scanned: effort.rows.get(),
        rows_returned,
        read_units: traffic::units(effort.bytes.get()),
    }
}
