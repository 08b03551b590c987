//! Expressions whose names have been looked up, and their values on a row.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::datum::{self, Datum, NULL, Set, is_null};
use super::functions::Function;
use super::syntax::Question;
use crate::error;
use crate::model::filter::Comparison;
use crate::model::value::{Owned, Value};
use crate::model::{Result, order};

#[derive(Clone, PartialEq)]
pub struct Expression {
    pub operator: Operator,
    pub operands: Vec<Expression>,
}

#[derive(Clone, PartialEq)]
pub enum Operator {
    /// With its [`datum::twin`].
    Constant(Owned, Option<Owned>),
    /// By its place from the last. Its operand is the constant that it was when it was planned.
    Parameter(usize),
    Slot(usize),
    /// A value that this subquery has been given by the select around it.
    Outer(usize),
    Compare(Comparison),
    And,
    Or,
    Not,
    In(Rc<Set>),
    /// Each condition and its result, and the result otherwise.
    Case,
    Coalesce,
    Call(&'static Function),
    /// Its operands are the subquery's outer values, and for `IN` then the value that is looked for.
    Subquery(usize, Question),
    /// The score in one of the statement's searches of the row with this key, or NULL.
    Score(usize),
}

/// What a subquery gave for one set of outer values.
#[derive(Default)]
pub struct Answer {
    pub first: Option<Owned>,
    pub all: Set,
}

/// A subquery's number, and its outer values packed one after another.
pub type Query = (usize, Vec<u8>);

/// What expressions read besides their row.
///
/// Rows are visited with no way to wait, so a subquery cannot run when it is needed. It is noted as
/// missing and the row is passed over; the select runs again once those have been answered.
pub struct Context<'a> {
    /// As constants, last first. Empty for those that the plan was made with.
    pub parameters: &'a [Expression],
    pub outer: &'a [Value<'a>],
    pub answers: &'a HashMap<Query, Answer>,
    pub missing: RefCell<HashSet<Query>>,
    pub scores: &'a [HashMap<Vec<u8>, f32>],
    /// The bytes that functions have read and made for the present row.
    pub work: Cell<usize>,
}

impl From<Operator> for Expression {
    fn from(operator: Operator) -> Self {
        Self { operator, operands: Vec::new() }
    }
}

impl Operator {
    pub fn of(self, operands: impl Into<Vec<Expression>>) -> Expression {
        Expression { operator: self, operands: operands.into() }
    }
}

/// Calls `then` with room for `count` values, which for the usual few is on the stack.
#[inline(always)]
pub fn with_slots<'a, T>(count: usize, then: impl FnOnce(&mut [Value<'a>]) -> T) -> T {
    let (mut few, mut many) = ([Value::Null; 8], Vec::new());
    then(few.get_mut(..count).unwrap_or_else(|| {
        many.resize(count, Value::Null);
        &mut many
    }))
}

impl Expression {
    pub fn constant(value: Owned) -> Self {
        let twin = datum::twin(value.value()).map(Owned::from);
        Operator::Constant(value, twin).into()
    }

    pub fn any(&self, holds: &mut dyn FnMut(&Operator) -> bool) -> bool {
        holds(&self.operator) || self.operands.iter().any(|operand| operand.any(holds))
    }

    pub fn size(&self) -> usize {
        1 + self.operands.iter().map(Self::size).sum::<usize>()
    }

    pub fn reads_row(&self) -> bool {
        self.any(&mut |operator| matches!(operator, Operator::Slot(_)))
    }

    /// What it stands for besides its value. A boolean equals 0 or 1, and is not ordered among numbers.
    pub fn twin(&self, comparison: Comparison) -> Option<Value<'_>> {
        let Operator::Constant(_, Some(twin)) = &self.operator else { return None };
        let is_equality = matches!(comparison, Comparison::Eq | Comparison::Ne);
        Some(twin.value()).filter(|twin| is_equality || !matches!(twin, Value::Bool(_) | Value::Int32(_)))
    }

    pub fn into_conjuncts(self, out: &mut Vec<Self>) {
        match self.operator {
            Operator::And => self.operands.into_iter().for_each(|operand| operand.into_conjuncts(out)),
            _ => out.push(self),
        }
    }
}

impl Context<'_> {
    /// For expressions of constants.
    pub fn empty<T>(then: impl FnOnce(&Context<'_>) -> T) -> T {
        then(&Context {
            parameters: &[],
            outer: &[],
            answers: &HashMap::new(),
            missing: RefCell::default(),
            scores: &[],
            work: Cell::new(0),
        })
    }

    #[inline(always)]
    pub fn value<'v>(&'v self, expression: &'v Expression, row: &[Value<'v>]) -> Result<Datum<'v>> {
        match &expression.operator {
            Operator::Slot(slot) => Ok(Datum::Borrowed(row[*slot])),
            Operator::Constant(value, _) => Ok(Datum::Borrowed(value.value())),
            _ => self.compute(expression, row),
        }
    }

    /// The constant that a parameter is now, and any other expression as it is.
    #[inline(always)]
    pub fn settled<'v>(&'v self, expression: &'v Expression) -> &'v Expression {
        match expression.operator {
            Operator::Parameter(at) => self.parameters.get(at).unwrap_or(&expression.operands[0]),
            _ => expression,
        }
    }

    /// Calls `then` with the value of each expression.
    #[inline]
    pub fn with_values<T>(
        &self,
        expressions: &[Expression],
        row: &[Value<'_>],
        then: impl FnOnce(&[Value<'_>]) -> Result<T>,
    ) -> Result<T> {
        let mut made = Vec::new();
        with_slots(expressions.len(), |values| {
            for (at, expression) in expressions.iter().enumerate() {
                match self.value(expression, row)? {
                    Datum::Borrowed(value) => values[at] = value,
                    Datum::Made(owned) => made.push((at, owned)),
                }
            }
            made.iter().for_each(|(at, owned)| values[*at] = owned.value());
            then(values)
        })
    }

    #[inline(always)]
    pub fn all_hold(&self, conditions: &[Expression], row: &[Value<'_>]) -> Result<bool> {
        for condition in conditions {
            if self.truth(condition, row)? != Some(true) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn truth(&self, expression: &Expression, row: &[Value<'_>]) -> Result<Option<bool>> {
        Ok(match (&expression.operator, &expression.operands[..]) {
            (&Operator::Compare(comparison), [left, right]) => {
                let right = self.settled(right);
                let (left_value, right_value) = (self.value(left, row)?, self.value(right, row)?);
                let (left_value, right_value) = (left_value.value(), right_value.value());
                let suits = |twin: &Value<'_>| order::rank_of(*twin) == order::rank_of(left_value);
                datum::compare(
                    comparison,
                    left_value,
                    right.twin(comparison).filter(suits).unwrap_or(right_value),
                )
            }
            (Operator::And | Operator::Or, operands) => {
                let decisive = matches!(expression.operator, Operator::Or);
                let mut outcome = Some(!decisive);
                for operand in operands {
                    match self.truth(operand, row)? {
                        Some(truth) if truth == decisive => return Ok(Some(truth)),
                        truth => outcome = outcome.and(truth),
                    }
                }
                outcome
            }
            (Operator::Not, [operand]) => self.truth(operand, row)?.map(|truth| !truth),
            (Operator::In(set), [operand]) => set.contains(self.value(operand, row)?.value()),
            _ => datum::truth(self.value(expression, row)?.value()),
        })
    }

    fn compute<'v>(&'v self, expression: &'v Expression, row: &[Value<'v>]) -> Result<Datum<'v>> {
        let operands = &expression.operands[..];
        match &expression.operator {
            Operator::Slot(_) | Operator::Constant(..) => self.value(expression, row),
            Operator::Parameter(_) => self.value(self.settled(expression), row),
            Operator::Outer(at) => Ok(Datum::Borrowed(self.outer[*at])),
            Operator::Compare(_) | Operator::And | Operator::Or | Operator::Not | Operator::In(_) => {
                self.truth(expression, row).map(Datum::truth)
            }
            Operator::Call(function) => {
                self.with_values(operands, row, |values| function.call(values, &self.work))
            }
            Operator::Case => {
                for arm in operands.chunks(2) {
                    if arm.len() == 1 || self.truth(&arm[0], row)? == Some(true) {
                        return self.value(&arm[arm.len() - 1], row);
                    }
                }
                Ok(NULL)
            }
            Operator::Coalesce => {
                let mut values = operands.iter().map(|operand| self.value(operand, row));
                values.find(|found| !found.as_ref().is_ok_and(|it| is_null(it.value()))).unwrap_or(Ok(NULL))
            }
            Operator::Subquery(_, question) => {
                let answer = self.answer(expression, row)?;
                Ok(match (question, operands.last()) {
                    (Question::Contains, Some(sought)) => {
                        Datum::truth(answer.all.contains(self.value(sought, row)?.value()))
                    }
                    (Question::Exists, _) => Datum::truth(Some(answer.first.is_some())),
                    _ => answer.first.as_ref().map_or(NULL, |first| Datum::Borrowed(first.value())),
                })
            }
            Operator::Score(search) => self.with_values(operands, row, |key| {
                let score =
                    if let [Value::Binary(key)] = key { self.scores[*search].get(*key) } else { None };
                Ok(score.map_or(NULL, |&score| Datum::number(score.into())))
            }),
        }
    }

    pub fn answer(&self, subquery: &Expression, row: &[Value<'_>]) -> Result<&Answer> {
        let (mut query, mut outer) = ((0, Vec::new()), &subquery.operands[..]);
        if let Operator::Subquery(number, question) = subquery.operator {
            (query.0, outer) = (number, &outer[..outer.len() - usize::from(question == Question::Contains)]);
        }
        for operand in outer {
            self.value(operand, row)?.value().write(&mut query.1);
        }
        self.answers.get(&query).ok_or_else(|| {
            self.missing.borrow_mut().insert(query);
            error!(Conflict, "a subquery has not been answered yet")
        })
    }
}
