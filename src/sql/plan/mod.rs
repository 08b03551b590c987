//! From a select to a tree of operators.
//!
//! Each column that a select mentions gets a slot. Below the projection every operator passes on rows
//! with all the slots, of which a source fills its own and leaves the others NULL.

mod access;
mod from;
mod scope;
mod select;
mod term;

use std::rc::Rc;

pub use self::access::Scan;
pub use self::scope::{Content, Planner};
use super::expression::Expression;
use super::syntax::{JoinKind, Question};
use crate::model::value::Owned;
use crate::table::catalog::Table;

/// A select that runs by itself: a statement's, or a subquery.
pub struct Program {
    pub root: Node,
    pub columns: Vec<Column>,
    pub subqueries: Vec<Subquery>,
}

pub struct Subquery {
    pub program: Program,
    pub question: Question,
    pub is_correlated: bool,
}

/// Of a result. The rows may have further values, which they were sorted by.
#[derive(Clone)]
pub struct Column {
    pub name: String,
    /// Tells it from another column of the same name.
    pub source: String,
    /// For `*`, whose value is a whole row of this table.
    pub spread: Option<Rc<Table>>,
}

pub enum Node {
    Values(Vec<Vec<Expression>>),
    Scan(Box<Scan>),
    Filter(Box<Node>, Vec<Expression>),
    Join(Box<Join>),
    Group(Box<Group>),
    Project(Box<Node>, Vec<Expression>),
    /// By so many leading values.
    Distinct(Box<Node>, usize),
    /// By these values, each with whether it descends. Only so many rows are wanted.
    Sort(Box<Node>, Vec<(usize, bool)>, Option<u64>),
    /// The offset and the limit.
    Limit(Box<Node>, u64, Option<u64>),
    Union(Vec<Node>),
}

pub struct Join {
    pub kind: JoinKind,
    pub sides: [Side; 2],
    /// What must hold besides the equality of the keys.
    pub conditions: Vec<Expression>,
    pub width: usize,
}

pub struct Side {
    pub node: Node,
    pub slots: Vec<usize>,
    pub keys: Vec<Expression>,
}

pub struct Group {
    pub input: Node,
    pub keys: Vec<Expression>,
    pub aggregates: Vec<Aggregate>,
    pub width: usize,
}

#[derive(PartialEq)]
pub struct Aggregate {
    pub fold: Fold,
    pub argument: Expression,
    pub is_distinct: bool,
    pub slot: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    Count,
    Sum,
    Average,
    Min,
    Max,
}

/// A query for a search index, whose hits are found before the statement runs.
#[derive(Clone, PartialEq)]
pub struct Search {
    pub table: String,
    pub index: String,
    pub query: Owned,
}
