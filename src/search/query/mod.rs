//! Queries, and how one runs on a segment.
//!
//! Scores must not depend on how rows are spread over segments, nor on rows that are deleted or out of
//! the caller's reach. So a query is first [`prepare`]d on all segments: that counts, among the
//! documents that show, those that each text query matches, and finds the nearest vectors.

mod evaluate;
mod functions;
mod parse;
mod prepare;
mod text;
mod vector;

use std::cell::{Cell, RefCell};

pub use self::evaluate::{Hit, Scope};
pub use self::parse::Parser;
pub use self::text::{Selector, Wild, fits};
use super::geo::Shape;
use crate::model::search::Metric;

pub struct Query {
    pub kind: Kind,
    pub weight: f32,
}

pub enum Kind {
    All,
    Terms(TermQuery),
    /// Some number of the field lies in one of these closed ranges, which are in order.
    Numbers(usize, Vec<(f64, f64)>),
    Exists(usize),
    Within(usize, Shape),
    Bool(Bool),
    Constant(Box<Query>),
    Best(Vec<Query>, f32),
    Functions(Box<Query>, functions::Functions),
    Nested(usize, Box<Query>, Fold),
    Nearest(Nearest),
}

/// The terms that it selects count as one, so that a rare misspelling does not outscore the word.
pub struct TermQuery {
    pub field: usize,
    pub selector: Selector,
    pub is_text: bool,
    /// Set if its score is needed.
    statistics: Cell<Option<Statistics>>,
    /// What preparing found in each segment, as far as there was room to keep it.
    found: RefCell<Vec<Option<Vec<Hit>>>>,
}

#[derive(Clone, Copy)]
struct Statistics {
    rarity: f32,
    average_length: f32,
}

#[derive(Default)]
pub struct Bool {
    pub must: Vec<Query>,
    pub should: Vec<Query>,
    pub filter: Vec<Query>,
    pub must_not: Vec<Query>,
    pub least: usize,
}

pub struct Nearest {
    field: usize,
    metric: Metric,
    vector: Vec<f32>,
    count: usize,
    least_score: f32,
    filter: Option<Box<Query>>,
    /// By segment.
    found: RefCell<Vec<Vec<Hit>>>,
}

/// Makes one number of several.
#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    Sum,
    Average,
    Max,
    Min,
    Multiply,
    First,
    Last,
    None,
}

impl Fold {
    pub fn of(self, numbers: impl Iterator<Item = f64>) -> Option<f64> {
        let mut count = 0.0;
        let folded = numbers.inspect(|_| count += 1.0).reduce(|left, right| match self {
            Self::Sum | Self::Average => left + right,
            Self::Max => left.max(right),
            Self::Min => left.min(right),
            Self::Multiply => left * right,
            Self::First | Self::None => left,
            Self::Last => right,
        })?;
        Some(match self {
            Self::Average => folded / count,
            Self::None => 0.0,
            _ => folded,
        })
    }
}

impl From<Kind> for Query {
    fn from(kind: Kind) -> Self {
        Self { kind, weight: 1.0 }
    }
}

impl Query {
    /// Visits the queries within this one, each with whether it adds to the score, and whether it excludes.
    fn each_child<'a>(&'a self, visit: &mut dyn FnMut(&'a Query, bool, bool)) {
        match &self.kind {
            Kind::Bool(all) => {
                all.must.iter().chain(&all.should).for_each(|it| visit(it, true, false));
                all.filter.iter().for_each(|it| visit(it, false, false));
                all.must_not.iter().for_each(|it| visit(it, false, true));
            }
            Kind::Constant(inner) => visit(inner, false, false),
            Kind::Best(all, _) => all.iter().for_each(|it| visit(it, true, false)),
            Kind::Functions(inner, functions) => {
                visit(inner, true, false);
                functions.filters().for_each(|it| visit(it, false, true));
            }
            Kind::Nested(_, inner, _) => visit(inner, true, false),
            Kind::Nearest(nearest) => nearest.filter.iter().for_each(|it| visit(it, false, false)),
            _ => {}
        }
    }

    /// What the query looks for in a field, as opposed to what it rules out.
    pub fn sought<'a>(&'a self, field: usize, out: &mut Vec<&'a Selector>) {
        match &self.kind {
            Kind::Terms(terms) if terms.field == field => out.push(&terms.selector),
            _ => self.each_child(&mut |child, _, excludes| {
                if !excludes {
                    child.sought(field, out);
                }
            }),
        }
    }
}
