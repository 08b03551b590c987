//! From terms to expressions.

use std::rc::Rc;

use super::scope::{Content, Frame, Origin, Planner};
use super::{Aggregate, Fold, Search, Subquery};
use crate::bail;
use crate::model::Result;
use crate::model::error::quoted;
use crate::model::filter::Comparison;
use crate::model::search::{Field, FieldKind};
use crate::model::value::{Owned, Value};
use crate::sql::datum::{self, Set};
use crate::sql::expression::{Expression, Operator};
use crate::sql::functions::{self, Function};
use crate::sql::syntax::{Item, Question, Select, Term, TermKind, check_depth};

/// `BETWEEN`, `CASE` and aliases repeat their operands, so the text's length is no bound.
const MOST_TERMS: usize = 1 << 20;
const ALIAS_DEPTH: usize = 160;
const MOST_SLOTS: usize = 4000;
const MOST_SEARCHES: usize = 16;
const FOLDS: [(&str, Fold); 5] = [
    ("count", Fold::Count),
    ("sum", Fold::Sum),
    ("avg", Fold::Average),
    ("min", Fold::Min),
    ("max", Fold::Max),
];

fn constant_of(expression: &Expression) -> Option<&Owned> {
    if let Operator::Constant(value, _) = &expression.operator { Some(value) } else { None }
}

/// A constant goes on the right, where its twin is looked for.
fn compare(comparison: Comparison, left: Expression, right: Expression) -> Expression {
    let is_text = |side| constant_of(side).map(|it| matches!(it.value(), Value::String(_)));
    match is_text(&left) > is_text(&right) || !left.reads_row() && right.reads_row() {
        true => Operator::Compare(comparison.mirrored()).of([right, left]),
        false => Operator::Compare(comparison).of([left, right]),
    }
}

impl<'a> Planner<'a> {
    fn expressions(&mut self, terms: &'a [Term]) -> Result<Vec<Expression>> {
        terms.iter().map(|term| self.expression(term)).collect()
    }

    pub(super) fn count_terms(&mut self, more: usize) -> Result<()> {
        self.terms += more;
        if self.terms > MOST_TERMS || self.frame.scope.slots.len().max(self.frame.outer.len()) > MOST_SLOTS {
            bail!(
                LimitExceeded,
                "a statement has at most a million terms, and a select 4,000 columns and aggregates"
            );
        }
        Ok(())
    }

    pub(super) fn expression(&mut self, term: &'a Term) -> Result<Expression> {
        self.count_terms(1)?;
        // An alias adds its own height to that of the term that names it.
        let levels = if let TermKind::Subquery { .. } = term.kind { 10 } else { 1 };
        self.depth += levels;
        check_depth(self.depth.saturating_sub(ALIAS_DEPTH))?;
        self.bind(term).inspect(|_| self.depth -= levels)
    }

    fn bind(&mut self, term: &'a Term) -> Result<Expression> {
        let operands = &term.operands[..];
        Ok(match &term.kind {
            TermKind::Constant(value) => {
                self.is_particular |= term.parameter.is_some();
                Expression::constant(value.clone())
            }
            TermKind::Column { table, name, may_be_text } => {
                self.named(table.as_deref(), name, *may_be_text, term.at)?
            }
            TermKind::Call { name, is_distinct } => self.call(name, *is_distinct, term)?,
            TermKind::Compare(comparison) => self.comparison(*comparison, &operands[0], &operands[1])?,
            TermKind::And => Operator::And.of(self.expressions(operands)?),
            TermKind::Or => Operator::Or.of(self.expressions(operands)?),
            TermKind::Not => Operator::Not.of(self.expressions(operands)?),
            TermKind::Between => Operator::And.of([
                self.comparison(Comparison::Gte, &operands[0], &operands[1])?,
                self.comparison(Comparison::Lte, &operands[0], &operands[2])?,
            ]),
            TermKind::In => self.membership(&operands[0], &operands[1..])?,
            TermKind::Case { has_subject: false } => Operator::Case.of(self.expressions(operands)?),
            TermKind::Case { .. } => {
                let bind = |at: usize| match at % 2 == 1 && at + 1 < operands.len() {
                    true => self.comparison(Comparison::Eq, &operands[0], &operands[at]),
                    false => self.expression(&operands[at]),
                };
                Operator::Case.of((1..operands.len()).map(bind).collect::<Result<Vec<_>>>()?)
            }
            TermKind::Subquery { question, select, .. } => self.subquery(*question, select, term)?,
        })
    }

    fn comparison(&mut self, comparison: Comparison, left: &'a Term, right: &'a Term) -> Result<Expression> {
        let left = self.expression(left)?;
        // Only in a filter: elsewhere two parameters of one value have to be the same expression.
        if let (TermKind::Constant(value), Some(at), true) =
            (&right.kind, right.parameter, self.frame.scope.is_in_filter && left.reads_row())
        {
            self.open_parameters.insert(at);
            return Ok(Operator::Compare(comparison)
                .of([left, Operator::Parameter(at).of([Expression::constant(value.clone())])]));
        }
        Ok(compare(comparison, left, self.expression(right)?))
    }

    fn membership(&mut self, subject: &'a Term, candidates: &'a [Term]) -> Result<Expression> {
        let (mut set, mut tests) = (Set::default(), Vec::new());
        for candidate in self.expressions(candidates)? {
            match constant_of(&candidate).map(Owned::value) {
                Some(value) => {
                    [Some(value), datum::twin(value)].into_iter().flatten().for_each(|it| _ = set.add(it))
                }
                None => tests.push(compare(Comparison::Eq, self.expression(subject)?, candidate)),
            }
        }
        tests.push(Operator::In(Rc::new(set)).of([self.expression(subject)?]));
        Ok(if tests.len() == 1 { tests.swap_remove(0) } else { Operator::Or.of(tests) })
    }

    /// A column that is known comes before an alias, and that before a column that is not.
    fn named(&mut self, table: Option<&str>, name: &str, may_be_text: bool, at: usize) -> Result<Expression> {
        if table.is_none() {
            if let Some(column) = self.column(None, name, true, at)? {
                return Ok(column);
            }
            let items = std::mem::take(&mut self.frame.scope.items);
            let is_meant = |item: &'a Item| match item {
                Item::Named(term, alias) if alias.eq_ignore_ascii_case(name) && !term.mentions(name) => {
                    Some(term)
                }
                _ => None,
            };
            let aliased = items.iter().find_map(is_meant).map(|term| self.expression(term));
            self.frame.scope.items = items;
            if let Some(aliased) = aliased {
                return aliased;
            }
        }
        if may_be_text && !self.is_confined {
            return Err(self.complain(
                at,
                format_args!(
                    "no column {} is known; text goes in single quotes, and any name in backticks",
                    quoted(name)
                ),
            ));
        }
        self.column(table, name, false, at)?.ok_or_else(|| match table {
            Some(table) => self
                .complain(at, format_args!("FROM has no {} with a column {}", quoted(table), quoted(name))),
            None => self.complain(at, format_args!("there is no column {}", quoted(name))),
        })
    }

    fn subquery(&mut self, question: Question, select: &'a Select, term: &'a Term) -> Result<Expression> {
        self.outer_frames.push(std::mem::take(&mut self.frame));
        let program = self.program(select)?;
        let Frame { outer: mut operands, .. } =
            std::mem::replace(&mut self.frame, self.outer_frames.pop().unwrap_or_default());
        if question != Question::Exists && !matches!(&program.columns[..], [only] if only.spread.is_none()) {
            return Err(self.complain(term.at, format_args!("this subquery must have one column")));
        }
        self.frame.subqueries.push(Subquery { program, question, is_correlated: !operands.is_empty() });
        let number = self.frame.subqueries.len() - 1;
        operands.extend(self.expressions(&term.operands)?);
        Ok(Operator::Subquery(number, question).of(operands))
    }

    fn call(&mut self, name: &str, is_distinct: bool, term: &'a Term) -> Result<Expression> {
        let count = term.operands.len();
        match FOLDS.iter().find(|fold| fold.0 == name) {
            Some(&(_, fold)) if count == 1 || count == 0 && fold == Fold::Count => {
                return self.aggregate(fold, is_distinct, term);
            }
            Some(_) => return Err(self.complain(term.at, format_args!("{name} takes one argument"))),
            None if is_distinct => {
                return Err(self.complain(term.at, format_args!("DISTINCT goes with an aggregate only")));
            }
            None => {}
        }
        let operands = self.expressions(&term.operands)?;
        let function = match (name, count) {
            ("coalesce" | "ifnull", 1..) => return Ok(Operator::Coalesce.of(operands)),
            ("if" | "iif", 3) => return Ok(Operator::Case.of(operands)),
            ("now", 0) => {
                self.is_particular = true;
                return Ok(Expression::constant(Value::Date { millis: self.now, ticks: 0 }.into()));
            }
            ("text_match", 2..=4) | ("text_match_phrase", 2) | ("search", 1) => {
                return self.search(name, &operands, term.at);
            }
            ("score", 0) => return self.score(term.at),
            _ => Function::named(name).filter(|function| function.arity.contains(&count)),
        };
        let unknown = || {
            self.complain(
                term.at,
                format_args!("there is no function {} with {count} arguments", quoted(name)),
            )
        };
        let function = function.ok_or_else(unknown)?;
        match operands.iter().map(|it| constant_of(it).map(Owned::value)).collect::<Option<Vec<_>>>() {
            Some(values) => Ok(Expression::constant(function.call(&values, &self.work)?.value().into())),
            None => Ok(Operator::Call(function).of(operands)),
        }
    }

    fn aggregate(&mut self, fold: Fold, is_distinct: bool, term: &'a Term) -> Result<Expression> {
        if !std::mem::take(&mut self.frame.scope.takes_aggregates) {
            return Err(self.complain(
                term.at,
                format_args!(
                    "an aggregate goes in the select list, HAVING or ORDER BY, and not within another"
                ),
            ));
        }
        let argument =
            self.expressions(&term.operands)?.pop().unwrap_or(Expression::constant(Value::Bool(true).into()));
        let scope = &mut self.frame.scope;
        scope.takes_aggregates = true;
        let is_same =
            |it: &&Aggregate| (it.fold, it.is_distinct) == (fold, is_distinct) && it.argument == argument;
        let slot = scope.aggregates.iter().find(is_same).map(|known| known.slot).unwrap_or_else(|| {
            scope.aggregates.push(Aggregate { fold, argument, is_distinct, slot: scope.slots.len() });
            scope.slots.push((usize::MAX, Content::Aggregate));
            scope.slots.len() - 1
        });
        Ok(Operator::Slot(slot).into())
    }

    /// Tests whether the row is a hit of a search on an index that has the column as a field.
    fn search(&mut self, name: &str, operands: &[Expression], at: usize) -> Result<Expression> {
        let refuse = |complaint| self.complain(at, format_args!("{name} {complaint}"));
        let (scope, is_native) = (&self.frame.scope, name == "search");
        let (source, column) = match &operands[0].operator {
            _ if is_native => (0, None),
            &Operator::Slot(slot) if let (source, Content::Column(column)) = &scope.slots[slot] => {
                (*source, Some(column))
            }
            _ => return Err(refuse("takes a table's column first")),
        };
        let constants = operands[usize::from(!is_native)..].iter().map(|it| constant_of(it).cloned());
        let mut constants = constants
            .collect::<Option<Vec<_>>>()
            .ok_or_else(|| refuse("takes constants or parameters for what it looks for"))?;
        let Some(Origin::Table { table, index: named }) = scope.sources.get(source).map(|it| &it.origin)
        else {
            return Err(refuse("needs a table"));
        };
        let is_for_column = |field: &&Field| {
            matches!(field.kind, FieldKind::Text(_) | FieldKind::Keyword)
                && field.scope.is_none()
                && field.path.iter().eq(column)
        };
        let named = named.as_ref().filter(|name| table.search_index(Some(name)).is_ok());
        let mut indexes = table
            .search_indexes
            .iter()
            .map(|index| &index.spec)
            .filter(|spec| named.is_none_or(|name| *name == spec.name));
        let found = indexes.find_map(|spec| {
            Some((spec, spec.fields.iter().find(|field| is_native || is_for_column(field))?))
        });
        let Some((spec, field)) = found else {
            bail!(
                IndexNotFound,
                "{name} needs a search index on table {} that has its field",
                quoted(&table.name)
            )
        };
        let query = match is_native {
            true => constants.swap_remove(0),
            false => {
                let options = ["text", "operator", "minimumShouldMatch"].into_iter().zip(constants);
                let body = Owned::object(options.chain([("field", Owned::text(&field.name))]));
                Owned::object([(if name == "text_match" { "match" } else { "phrase" }, body)])
            }
        };
        let search = Search { table: table.name.clone(), index: spec.name.clone(), query };
        let number = self.searches.iter().position(|known| *known == search).unwrap_or(self.searches.len());
        if number == MOST_SEARCHES {
            bail!(LimitExceeded, "a statement has at most {MOST_SEARCHES} searches");
        }
        self.searches.extend((number == self.searches.len()).then_some(search));
        let scope = &mut self.frame.scope;
        let score = Operator::Score(number).of([scope.slot(source, Content::Key)]);
        scope.scores.extend((!scope.scores.contains(&score)).then(|| score.clone()));
        Ok(Operator::Not
            .of([Operator::Call(&functions::IS).of([score, Expression::constant(Value::Null.into())])]))
    }

    fn score(&self, at: usize) -> Result<Expression> {
        let or_zero = |score: &Expression| {
            Operator::Coalesce.of([score.clone(), Expression::constant(Value::Int32(0).into())])
        };
        let sum = self
            .frame
            .scope
            .scores
            .iter()
            .map(or_zero)
            .reduce(|sum, score| Operator::Call(&functions::PLUS).of([sum, score]));
        sum.ok_or_else(|| self.complain(at, format_args!("score needs a search in WHERE")))
    }
}
