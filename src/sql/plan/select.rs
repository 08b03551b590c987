//! The clauses of one select, from its sources up to its limit.

use super::scope::{Content, Origin, Planner};
use super::{Column, Group, Node, Program};
use crate::bail;
use crate::model::Result;
use crate::model::error::quoted;
use crate::sql::expression::{Expression, Operator};
use crate::sql::syntax::{Item, Select, Term, TermKind};

impl<'a> Planner<'a> {
    pub fn program(&mut self, select: &'a Select) -> Result<Program> {
        self.program_with(select, &[])
    }

    /// The rows also have these columns of the first source, after those that the select lists.
    pub fn program_with(&mut self, select: &'a Select, extra: &[String]) -> Result<Program> {
        let (root, columns) = self.select(select, extra)?;
        Ok(Program { root, columns, subqueries: std::mem::take(&mut self.frame.subqueries) })
    }

    pub(super) fn select(&mut self, select: &'a Select, extra: &[String]) -> Result<(Node, Vec<Column>)> {
        let around = std::mem::take(&mut self.frame.scope);
        self.frame.scope.is_confined = self.is_confined;
        self.count_terms(16 * (1 + select.from.len()))?;
        self.frame.scope.is_in_filter = true;
        let joins = self.bind_sources(&select.from)?;
        self.frame.scope.items = &select.items;
        let filter = self.conjuncts(select.filter.as_ref())?;
        let scope = &mut self.frame.scope;
        (scope.items, scope.takes_aggregates, scope.is_in_filter) = (&[], true, false);
        let (mut values, mut columns) = self.items(&select.items)?;
        for name in extra {
            values.push(self.frame.scope.slot(0, Content::Column(name.clone())));
            columns.push(Column { name: name.clone(), source: String::new(), spread: None });
        }
        self.frame.scope.items = &select.items;
        let (having, mut order) = (self.conjuncts(select.having.as_ref())?, Vec::new());
        for (term, descends) in &select.order {
            let value = self.listed_or_own(term, &values, &columns, true)?;
            let position = values.iter().position(|listed| *listed == value).unwrap_or(values.len());
            values.extend((position == values.len()).then_some(value));
            order.push((position, *descends));
        }
        self.frame.scope.takes_aggregates = false;
        let keys = select
            .groups
            .iter()
            .map(|term| self.listed_or_own(term, &values, &columns, false))
            .collect::<Result<Vec<_>>>()?;

        let mut scope = std::mem::replace(&mut self.frame.scope, around);
        let (mut node, width) = (scope.join_sources(joins, filter)?, scope.slots.len());
        let wanted = select.limit.map(|limit| limit.saturating_add(select.offset));
        if !keys.is_empty() || !scope.aggregates.is_empty() {
            let is_aggregate = |operator: &Operator| matches!(operator, Operator::Slot(slot) if scope.slots[*slot].1 == Content::Aggregate);
            if keys.iter().any(|key| key.any(&mut |operator| is_aggregate(operator))) {
                bail!(InvalidSql, "GROUP BY cannot name an aggregate");
            }
            values.iter().chain(&having).try_for_each(|value| check_grouped(value, &keys, &scope.slots))?;
            node = Node::Group(Box::new(Group { input: node, keys, aggregates: scope.aggregates, width }));
        } else if having.is_empty()
            && node.take_order(&order, &values, wanted.filter(|_| !select.is_distinct))?
        {
            order.clear();
        }
        node = Node::Project(Box::new(node.filtered(having)), values);
        if select.is_distinct {
            node = Node::Distinct(Box::new(node), columns.len());
        }
        if !order.is_empty() {
            node = Node::Sort(Box::new(node), order, wanted);
        }
        if select.offset > 0 || wanted.is_some() {
            node = Node::Limit(Box::new(node), select.offset, select.limit);
        }
        Ok((node, columns))
    }

    pub(super) fn conjuncts(&mut self, condition: Option<&'a Term>) -> Result<Vec<Expression>> {
        let mut conjuncts = Vec::new();
        condition
            .map(|term| self.expression(term))
            .transpose()?
            .into_iter()
            .for_each(|it| it.into_conjuncts(&mut conjuncts));
        Ok(conjuncts)
    }

    fn items(&mut self, items: &'a [Item]) -> Result<(Vec<Expression>, Vec<Column>)> {
        let mut listed = Vec::new();
        for item in items {
            match item {
                Item::All(table) => listed.extend(self.all_of(table.as_deref())?),
                Item::Named(term, name) => {
                    let table =
                        if let TermKind::Column { table, .. } = &term.kind { table.clone() } else { None };
                    let source = table.unwrap_or_else(|| (listed.len() + 1).to_string());
                    listed
                        .push((self.expression(term)?, Column { name: name.clone(), source, spread: None }));
                }
            }
            if listed.len() > 2000 {
                bail!(LimitExceeded, "a select gives at most 2,000 columns");
            }
        }
        self.count_terms(listed.len()).map(|()| listed.into_iter().unzip())
    }

    fn all_of(&mut self, table: Option<&str>) -> Result<Vec<(Expression, Column)>> {
        let (scope, mut all) = (&mut self.frame.scope, Vec::new());
        for (at, source) in scope.sources.iter().enumerate() {
            match &source.origin {
                _ if table.is_some_and(|table| !table.eq_ignore_ascii_case(&source.alias)) => {}
                Origin::Table { table, .. } => all.push((
                    at,
                    Content::Whole,
                    Column { name: String::new(), source: source.alias.clone(), spread: Some(table.clone()) },
                )),
                Origin::Select(_, columns) => all.extend(
                    columns
                        .iter()
                        .enumerate()
                        .map(|(position, column)| (at, Content::Position(position), column.clone())),
                ),
            }
        }
        if all.is_empty() {
            bail!(InvalidSql, "FROM has no table {} for *", quoted(table.unwrap_or_default()));
        }
        Ok(all.into_iter().map(|(source, content, column)| (scope.slot(source, content), column)).collect())
    }

    /// A term of `ORDER BY` or `GROUP BY`, which may give the position of a listed column, or its name.
    fn listed_or_own(
        &mut self,
        term: &'a Term,
        values: &[Expression],
        columns: &[Column],
        prefers_alias: bool,
    ) -> Result<Expression> {
        let position = match &term.kind {
            TermKind::Column { table: None, name, .. } if prefers_alias => {
                columns.iter().position(|it| it.name.eq_ignore_ascii_case(name))
            }
            TermKind::Constant(_) if self.text[term.at..].starts_with('?') => {
                return Err(
                    self.complain(term.at, format_args!("a parameter is a value, and cannot name a column"))
                );
            }
            TermKind::Constant(value) if let Some(number) = value.value().as_integer() => {
                let named = columns.iter().take_while(|column| column.spread.is_none()).count();
                if !(1..=named as i64).contains(&number) {
                    return Err(self
                        .complain(term.at, format_args!("the select has no column {number} before any *")));
                }
                Some(number as usize - 1)
            }
            _ => None,
        };
        match position {
            Some(position) => self.count_terms(values[position].size()).map(|()| values[position].clone()),
            None => self.expression(term),
        }
    }
}

/// A column that differs within a group would give the value of whichever row came first.
fn check_grouped(value: &Expression, keys: &[Expression], slots: &[(usize, Content)]) -> Result<()> {
    match value.operator {
        _ if keys.contains(value) => Ok(()),
        Operator::Slot(slot) => match &slots[slot].1 {
            Content::Aggregate => Ok(()),
            Content::Column(name) => {
                bail!(InvalidSql, "column {} must be in GROUP BY or within an aggregate", quoted(name))
            }
            _ => bail!(InvalidSql, "each column must be in GROUP BY or within an aggregate"),
        },
        _ => value.operands.iter().try_for_each(|operand| check_grouped(operand, keys, slots)),
    }
}
