//! Runs a plan on one view. Each operator pushes its rows to the next, so only a join, a group, a sort
//! and `DISTINCT` hold any.

mod group;
mod join;
mod memory;
mod scan;
mod sort;
mod subquery;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

pub use self::memory::{Lease, Memory};
pub use self::subquery::Consumer;
use super::datum::identify;
use super::expression::{Context, Expression};
use super::plan::{Join, Node};
use crate::error;
use crate::kv::{CONTINUE, Flow, STOP, Snapshot};
use crate::model::runtime::{Task, boxed};
use crate::model::value::Value;
use crate::model::{Code, Result};
use crate::search::Budget;
use crate::table::Traffic;
use crate::table::view::View;

/// A look at the clock comes after so many rows.
const STRIDE: u32 = 4096;
/// A join cannot rest between the rows that one of its input leads to.
const LONGEST_STRETCH: u32 = 4 << 20;
/// So much work of functions counts as a row.
const BYTES_PER_ROW: usize = 256;

type Emit<'e> = dyn FnMut(&[Value<'_>]) -> Result<Flow> + 'e;

/// What all of one statement shares.
pub struct Run<'a, S> {
    pub view: &'a View<S>,
    pub parameters: &'a [Expression],
    pub traffic: &'a Traffic,
    pub budget: &'a Budget<'a>,
    pub memory: &'a Memory<'a>,
    /// The hits of each of its searches.
    pub scores: &'a [HashMap<Vec<u8>, f32>],
    /// For a watch: when a row that was looked at next loses something.
    pub expiry: Option<Cell<i64>>,
    pub rows: Cell<u32>,
}

/// One attempt at a program.
struct Pass<'a, S> {
    run: &'a Run<'a, S>,
    context: &'a Context<'a>,
    /// It gives up once so many answers of subqueries are missing.
    patience: usize,
    /// The hashed side of each join, which a join above may read twice.
    hashed: RefCell<HashMap<*const Join, Rc<join::Hashed<'a>>>>,
}

impl<S: Snapshot> Pass<'_, S> {
    /// Counts a row that has been emitted, and passes over one that waits for a subquery.
    #[inline(always)]
    fn after(&self, emitted: Result<Flow>) -> Result<Flow> {
        self.run.rows.update(|rows| rows + 1 + (self.context.work.take() / BYTES_PER_ROW) as u32);
        match emitted {
            _ if self.run.rows.get() > 2 * LONGEST_STRETCH => {
                Err(error!(LimitExceeded, "one row leads to over 8 million joined rows, or as much work"))
            }
            Err(error)
                if error.code() == Code::Conflict && self.context.missing.borrow().len() < self.patience =>
            {
                CONTINUE
            }
            emitted => emitted,
        }
    }

    #[inline(always)]
    fn is_due_a_rest(&self) -> bool {
        self.run.rows.get() >= STRIDE
    }

    async fn rest(&self) -> Result<()> {
        self.run.rows.take();
        self.run.budget.spend().await
    }

    /// Emits what is in memory, with rests.
    async fn each<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        mut emit: impl FnMut(T) -> Result<Flow>,
    ) -> Result<Flow> {
        for item in items {
            if self.after(emit(item))?.is_break() {
                return STOP;
            } else if self.is_due_a_rest() {
                self.rest().await?;
            }
        }
        CONTINUE
    }

    /// Breaks only if `emit` has.
    fn rows<'r>(&'r self, node: &'r Node, emit: &'r mut Emit<'_>) -> Task<'r, Result<Flow>> {
        let context = self.context;
        match node {
            Node::Values(rows) => boxed(self.each(rows, |row| context.with_values(row, &[], &mut *emit))),
            Node::Scan(scan) => boxed(self.scan(scan, Vec::new(), None, emit)),
            Node::Filter(input, conditions) => boxed(async {
                self.rows(input, &mut |row| {
                    if context.all_hold(conditions, row)? { emit(row) } else { CONTINUE }
                })
                .await
            }),
            Node::Project(input, values) => boxed(async {
                self.rows(input, &mut |row| context.with_values(values, row, &mut *emit)).await
            }),
            Node::Join(join) => boxed(self.join(join, emit)),
            Node::Group(group) => boxed(self.group(group, emit)),
            Node::Distinct(input, width) => boxed(self.distinct(input, *width, emit)),
            Node::Sort(input, terms, wanted) => boxed(self.sort(input, terms, *wanted, emit)),
            Node::Limit(input, offset, limit) => {
                boxed(self.limit(input, *offset, limit.unwrap_or(u64::MAX), emit))
            }
            Node::Union(members) => boxed(async move {
                for member in members {
                    if self.rows(member, emit).await?.is_break() {
                        return STOP;
                    }
                }
                CONTINUE
            }),
        }
    }

    async fn distinct(&self, input: &Node, width: usize, emit: &mut Emit<'_>) -> Result<Flow> {
        let (mut seen, mut identity, mut lease) =
            (HashSet::<Vec<u8>>::new(), Vec::new(), self.run.memory.lease("DISTINCT or UNION"));
        let mut emit_if_new = |row: &[Value<'_>]| {
            identity.clear();
            row[..width].iter().for_each(|&value| identify(value, &mut identity));
            if seen.contains(&identity) {
                return CONTINUE;
            }
            lease.grow(identity.len() + 48)?;
            seen.insert(identity.clone());
            emit(row)
        };
        self.rows(input, &mut emit_if_new).await
    }

    async fn limit(&self, input: &Node, mut offset: u64, mut left: u64, emit: &mut Emit<'_>) -> Result<Flow> {
        let (mut flow, is_empty) = (Flow::Continue(()), left == 0);
        let mut count = |row: &[Value<'_>]| {
            if offset > 0 {
                offset -= 1;
                return CONTINUE;
            }
            (flow, left) = (emit(row)?, left - 1);
            if left == 0 { STOP } else { Ok(flow) }
        };
        if !is_empty {
            let _ = self.rows(input, &mut count).await?;
        }
        Ok(flow)
    }
}
