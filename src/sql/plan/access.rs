//! What is handed down to a table: filters, columns, order and limit. Its own planner picks the keys or the index.

use std::rc::Rc;

use super::Node;
use super::scope::Content;
use crate::model::Result;
use crate::model::command::{OrderBy, Query, RowView};
use crate::model::filter::{Comparison, Filter, Predicate, Test};
use crate::model::value::{Owned, Value};
use crate::sql::datum::is_null;
use crate::sql::expression::{Context, Expression, Operator};
use crate::sql::functions;
use crate::sql::syntax::Question;
use crate::table::catalog::Table;
use crate::table::query::{Plan, Planner};

pub struct Scan {
    pub table: Rc<Table>,
    /// From `USE INDEX`. An empty name stands for none.
    index: Option<String>,
    is_confined: bool,
    /// For each slot.
    pub contents: Vec<Option<Content>>,
    conditions: Vec<Condition>,
    /// A search that every row must be a hit of.
    pub search: Option<usize>,
    order: Vec<OrderBy>,
    pub limit: Option<u64>,
}

/// A condition that a table's filter can say exactly, once the values in it are known.
enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    /// The column is the first operand of the expression, or for a subquery the last.
    Test(String, Expression),
}

fn searched(condition: &Expression) -> Option<usize> {
    let (Operator::Not, [test]) = (&condition.operator, &condition.operands[..]) else { return None };
    let is_null_test = test.operator == Operator::Call(&functions::IS);
    if let Operator::Score(search) = test.operands.first().filter(|_| is_null_test)?.operator {
        Some(search)
    } else {
        None
    }
}

impl Scan {
    pub(super) fn plan(
        table: Rc<Table>,
        index: Option<String>,
        is_confined: bool,
        contents: Vec<Option<Content>>,
        mut filter: Vec<Expression>,
    ) -> Node {
        let search = filter.iter().find_map(searched);
        let mut scan = Self {
            table,
            index,
            is_confined,
            contents,
            conditions: Vec::new(),
            search,
            order: Vec::new(),
            limit: None,
        };
        filter.retain(|it| scan.condition(it).map(|condition| scan.conditions.push(condition)).is_none());
        Node::Scan(Box::new(scan)).filtered(filter)
    }

    pub fn column_of(&self, expression: &Expression) -> Option<&String> {
        let Operator::Slot(slot) = expression.operator else { return None };
        if let Some(Content::Column(name)) = &self.contents[slot] { Some(name) } else { None }
    }

    fn condition(&self, expression: &Expression) -> Option<Condition> {
        let inner =
            || expression.operands.iter().map(|operand| self.condition(operand)).collect::<Option<_>>();
        let (column, others) = match &expression.operator {
            Operator::And => return inner().map(Condition::All),
            Operator::Or => return inner().map(Condition::Any),
            Operator::Compare(Comparison::Ne) => return None,
            Operator::Compare(_) | Operator::In(_) => expression.operands.split_first()?,
            Operator::Call(function) if function.is("starts_with") => expression.operands.split_first()?,
            Operator::Subquery(_, Question::Contains) => expression.operands.split_last()?,
            _ => return None,
        };
        let column = self.column_of(column).filter(|_| !others.iter().any(Expression::reads_row))?;
        Some(Condition::Test(column.clone(), expression.clone()))
    }

    /// A key can be compared with its own type only.
    fn suits(&self, column: &str, value: Value<'_>) -> bool {
        let key = self.table.key_position(column.as_bytes()).map(|at| &self.table.key[at]);
        !is_null(value) && key.is_none_or(|key| key.check_comparable(value).is_ok())
    }

    pub fn one_of<'v>(&self, column: &str, values: impl Iterator<Item = Value<'v>>) -> Filter {
        let mut values: Vec<Owned> =
            values.filter(|&value| self.suits(column, value)).map(Owned::from).collect();
        let predicate = if values.len() == 1 {
            Predicate::Compare(Comparison::Eq, values.swap_remove(0))
        } else {
            Predicate::one_of(values)
        };
        Filter::Test(Test::new(column, predicate))
    }

    fn filter(&self, condition: &Condition, context: &Context<'_>) -> Result<Filter> {
        let inner = |conditions: &[Condition]| {
            conditions.iter().map(|it| self.filter(it, context)).collect::<Result<_>>()
        };
        let (column, test) = match condition {
            Condition::All(all) => return inner(all).map(Filter::All),
            Condition::Any(any) => return inner(any).map(Filter::Any),
            Condition::Test(column, test) => (column, test),
        };
        let comparison = match &test.operator {
            Operator::In(set) => return Ok(self.one_of(column, set.values.iter().map(Owned::value))),
            Operator::Subquery(..) => {
                return Ok(
                    self.one_of(column, context.answer(test, &[])?.all.values.iter().map(Owned::value))
                );
            }
            Operator::Compare(comparison) => Some(*comparison),
            _ => None,
        };
        let (operand, value) = (context.settled(&test.operands[1]), context.value(&test.operands[1], &[])?);
        let values = [Some(value.value()), comparison.and_then(|it| operand.twin(it))].into_iter().flatten();
        let is_written_out = matches!(operand.operator, Operator::Constant(..)) && !is_null(value.value());
        if let Some(at) = self
            .table
            .key_position(column.as_bytes())
            .filter(|_| is_written_out && !values.clone().any(|it| self.suits(column, it)))
        {
            self.table.key[at].check_comparable(value.value()).map_err(|error| error.in_column(column))?;
        }
        let predicate = |value: Value<'_>| match comparison {
            Some(comparison) => Some(Predicate::Compare(comparison, value.into())),
            None => value.as_str().map(|start| Predicate::Prefix(Owned::text(start))),
        };
        let tests = values.clone().filter(|&value| self.suits(column, value)).filter_map(predicate);
        let mut tests: Vec<_> = tests.map(|predicate| Filter::Test(Test::new(column, predicate))).collect();
        Ok(match tests.len() {
            0 => self.one_of(column, std::iter::empty()),
            1 => tests.swap_remove(0),
            _ if comparison == Some(Comparison::Eq) => self.one_of(column, values),
            _ => Filter::Any(tests),
        })
    }

    /// With no `context`, it leaves out the conditions whose values are not known yet.
    pub fn query(&self, context: Option<&Context<'_>>) -> Result<Query> {
        let mut filters = Vec::with_capacity(self.conditions.len());
        for condition in &self.conditions {
            match context {
                Some(context) => filters.push(self.filter(condition, context)?),
                None if condition.is_known() => {
                    filters.push(Context::empty(|context| self.filter(condition, context))?)
                }
                None => {}
            }
        }
        let is_whole = self.contents.contains(&Some(Content::Whole));
        let names = self
            .contents
            .iter()
            .filter_map(|it| if let Some(Content::Column(name)) = it { Some(name.clone()) } else { None });
        let view = RowView { select: (!is_whole).then(|| names.collect()), ..RowView::default() };
        Ok(Query {
            filter: Filter::All(filters),
            view,
            order: self.order.clone(),
            limit: self.limit,
            is_confined: self.is_confined,
            ..Query::default()
        })
    }

    pub fn table_plan<'q>(&'q self, query: &'q Query) -> Result<Plan<'q>> {
        let planner = Planner::new(&self.table, query)?;
        match self.index.as_deref().map(|name| (name, self.table.index(name))) {
            _ if self.search.is_some() => Ok(planner.through(None)),
            Some(("", _)) => Ok(planner.through(None)),
            Some((_, Ok(index))) => Ok(planner.through(Some(index))),
            _ => planner.best(),
        }
    }
}

impl Condition {
    fn is_known(&self) -> bool {
        match self {
            Self::All(inner) | Self::Any(inner) => inner.iter().all(Self::is_known),
            Self::Test(_, test) => {
                !test.any(&mut |it| matches!(it, Operator::Outer(_) | Operator::Subquery(..)))
            }
        }
    }
}

impl Node {
    /// Hands the order to the table if that is the better place for it, and gives whether it was.
    pub(super) fn take_order(
        &mut self,
        order: &[(usize, bool)],
        values: &[Expression],
        wanted: Option<u64>,
    ) -> Result<bool> {
        let scan = match self {
            Self::Filter(input, _) => return input.take_order(order, values, None),
            Self::Scan(scan) if scan.search.is_none() => scan,
            _ => return Ok(false),
        };
        let term = |&(at, descending): &(usize, bool)| {
            Some(OrderBy { column: scan.column_of(&values[at])?.clone(), descending })
        };
        let Some(terms) = order.iter().map(term).collect::<Option<Vec<_>>>() else { return Ok(false) };
        if terms.is_empty() {
            scan.limit = wanted;
            return Ok(true);
        }
        let query = Query { order: terms, ..scan.query(None)? };
        // A table puts a missing column before a null, and here the next term has to decide between them.
        let is_there = |term: &OrderBy| {
            scan.table.key_position(term.column.as_bytes()).is_some() || query.filter.requires(&term.column)
        };
        let is_taken = query.order[..order.len() - 1].iter().all(is_there)
            && (wanted.is_some() || !scan.table_plan(&query)?.must_sort);
        if is_taken {
            (scan.order, scan.limit) = (query.order, wanted);
        }
        Ok(is_taken)
    }
}
