//! What names mean. A table has every column, so one that no table is known to have is just NULL.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt::Arguments;
use std::rc::Rc;

use super::{Aggregate, Column, Node, Search, Subquery};
use crate::model::error::quoted;
use crate::model::value::Owned;
use crate::model::{Error, Result};
use crate::sql::expression::{Expression, Operator};
use crate::sql::functions;
use crate::sql::syntax::{Item, locate};
use crate::table::catalog::{Catalog, Table};

/// What a source puts into a slot.
#[derive(Clone, PartialEq)]
pub enum Content {
    Column(String),
    /// The row as an object.
    Whole,
    /// The row's key as it is stored.
    Key,
    /// A value of a select in `FROM`.
    Position(usize),
    Aggregate,
}

pub enum Origin {
    Table { table: Rc<Table>, index: Option<String> },
    Select(Node, Vec<Column>),
}

pub struct Bound {
    pub alias: String,
    pub origin: Origin,
}

/// Of one select.
#[derive(Default)]
pub struct Scope<'a> {
    pub sources: Vec<Bound>,
    /// Each with its source's position.
    pub slots: Vec<(usize, Content)>,
    pub aggregates: Vec<Aggregate>,
    pub takes_aggregates: bool,
    pub is_in_filter: bool,
    pub is_confined: bool,
    /// Those whose aliases may be used.
    pub items: &'a [Item],
    /// The scores that `SCORE()` adds up.
    pub scores: Vec<Expression>,
}

/// Of one program.
#[derive(Default)]
pub struct Frame<'a> {
    pub scope: Scope<'a>,
    /// What it takes from the frame around it.
    pub outer: Vec<Expression>,
    pub subqueries: Vec<Subquery>,
}

pub struct Planner<'a> {
    pub(super) text: &'a str,
    pub(super) catalog: &'a Catalog,
    pub(super) now: i64,
    /// The names in a table's dictionary may be from rows that the caller does not reach.
    pub(super) is_confined: bool,
    pub(super) frame: Frame<'a>,
    pub(super) outer_frames: Vec<Frame<'a>>,
    pub(super) terms: usize,
    pub(super) depth: usize,
    /// Of functions of constants.
    pub(super) work: Cell<usize>,
    pub searches: Vec<Search>,
    /// Those that the plan takes any value for.
    pub(super) open_parameters: BTreeSet<usize>,
    /// The plan depends on the time, or on the value of a parameter.
    pub(super) is_particular: bool,
}

impl Scope<'_> {
    pub fn slot(&mut self, source: usize, content: Content) -> Expression {
        let wanted = (source, content);
        Operator::Slot(self.slots.iter().position(|slot| *slot == wanted).unwrap_or_else(|| {
            self.slots.push(wanted);
            self.slots.len() - 1
        }))
        .into()
    }
}

pub fn field_of(object: Expression, name: &str) -> Expression {
    let name = Expression::constant(Owned::text(name));
    Operator::Call(&functions::FIELD).of([object, name])
}

impl<'a> Planner<'a> {
    pub fn new(text: &'a str, catalog: &'a Catalog, now: i64, is_confined: bool) -> Self {
        let (frame, outer_frames, terms, depth, work, searches, open_parameters, is_particular) =
            Default::default();
        Self {
            text,
            catalog,
            now,
            is_confined,
            frame,
            outer_frames,
            terms,
            depth,
            work,
            searches,
            open_parameters,
            is_particular,
        }
    }

    /// Whether the plan is small, and good for any values of its parameters.
    pub fn is_worth_keeping(&self, parameters: usize) -> bool {
        let is_small = self.terms < 1000 && self.work.get() < 4096;
        is_small
            && !self.is_particular
            && self.searches.is_empty()
            && self.open_parameters.len() == parameters
    }

    pub(super) fn complain(&self, at: usize, complaint: Arguments<'_>) -> Error {
        locate(self.text, at, complaint)
    }

    /// The column's name as the table has it, if the table is known to have it in some letter case.
    pub fn spelling(&self, table: &Table, name: &str) -> Option<String> {
        let known =
            || table.known_columns().take(if self.is_confined { table.key.len() } else { usize::MAX });
        let found = known()
            .find(|&it| it == name.as_bytes())
            .or_else(|| known().find(|it| it.eq_ignore_ascii_case(name.as_bytes())));
        found.map(|found| String::from_utf8_lossy(found).into_owned())
    }

    fn frame_at(&mut self, level: usize) -> &mut Frame<'a> {
        self.outer_frames.get_mut(level).unwrap_or(&mut self.frame)
    }

    /// The column in each source of one frame that is known to have it, or if not `is_strict` that may.
    fn candidates(
        &mut self,
        level: usize,
        table: Option<&str>,
        name: &str,
        is_strict: bool,
    ) -> Vec<Expression> {
        let spelt = |table: &Table| self.spelling(table, name).or((!is_strict).then(|| name.to_owned()));
        let mut found = Vec::new();
        for (at, source) in
            self.outer_frames.get(level).unwrap_or(&self.frame).scope.sources.iter().enumerate()
        {
            match &source.origin {
                _ if table.is_some_and(|table| !table.eq_ignore_ascii_case(&source.alias)) => {}
                Origin::Table { table, .. } => {
                    found.extend(spelt(table).map(|name| (at, Content::Column(name), None)))
                }
                Origin::Select(_, columns) => {
                    match columns.iter().position(|it| it.name.eq_ignore_ascii_case(name)) {
                        Some(position) => found.push((at, Content::Position(position), None)),
                        None => found.extend(columns.iter().enumerate().filter_map(|(position, column)| {
                            Some((at, Content::Position(position), Some(spelt(column.spread.as_ref()?)?)))
                        })),
                    }
                }
            }
        }
        let scope = &mut self.frame_at(level).scope;
        let express =
            |(source, content, field): (_, _, Option<String>)| match (scope.slot(source, content), field) {
                (whole, Some(field)) => field_of(whole, &field),
                (slot, None) => slot,
            };
        found.into_iter().map(express).collect()
    }

    /// A table of a subquery that lies within the frame at `level`.
    fn table_within(&self, level: usize) -> Option<&Table> {
        let frames = self.outer_frames.iter().chain([&self.frame]).skip(level + 1);
        frames.flat_map(|frame| &frame.scope.sources).find_map(|source| match &source.origin {
            Origin::Table { table, .. } => Some(&**table),
            Origin::Select(_, columns) => columns.iter().find_map(|column| column.spread.as_deref()),
        })
    }

    /// Looks from the innermost select outwards.
    pub(super) fn column(
        &mut self,
        table: Option<&str>,
        name: &str,
        is_strict: bool,
        at: usize,
    ) -> Result<Option<Expression>> {
        let innermost = self.outer_frames.len();
        for level in (0..=innermost).rev() {
            let mut found = self.candidates(level, table, name, is_strict);
            let mut expression = match found.len() {
                0 => continue,
                // Else the meaning would change with the first row that has the column.
                _ if table.is_none()
                    && let Some(inner) = self.table_within(level) =>
                {
                    if inner.known_columns().nth(inner.key.len()).is_none() {
                        return Ok(None);
                    }
                    return Err(self.complain(
                        at,
                        format_args!(
                            "{} may be of the subquery's table or of one outside; say which is meant",
                            quoted(name)
                        ),
                    ));
                }
                1 => found.swap_remove(0),
                _ if is_strict => {
                    return Err(self.complain(
                        at,
                        format_args!("several tables have {}; say which is meant", quoted(name)),
                    ));
                }
                _ => Operator::Coalesce.of(found),
            };
            for inner in level + 1..=innermost {
                let outer = &mut self.frame_at(inner).outer;
                let position = outer.iter().position(|known| *known == expression).unwrap_or(outer.len());
                outer.extend((position == outer.len()).then_some(expression));
                expression = Operator::Outer(position).into();
            }
            return Ok(Some(expression));
        }
        Ok(None)
    }
}
