//! Sources and their joins. Each condition goes as far down as it may.

use super::scope::{Bound, Content, Origin, Planner, Scope};
use super::{Column, Join, Node, Scan, Side};
use crate::bail;
use crate::model::Result;
use crate::model::error::quoted;
use crate::model::filter::Comparison;
use crate::model::value::Value;
use crate::sql::expression::{Expression, Operator};
use crate::sql::syntax::{JoinKind, Relation, Select, Source};

/// For each source, how it joins those before it, and on what.
type Joins = Vec<(JoinKind, Vec<Expression>)>;

impl Node {
    /// What a filter reads, and its conditions. Any other node has none.
    pub fn unfiltered(&self) -> (&Self, &[Expression]) {
        if let Self::Filter(input, conditions) = self { (input, conditions) } else { (self, &[]) }
    }

    pub(super) fn filtered(self, conditions: Vec<Expression>) -> Self {
        if conditions.is_empty() { self } else { Self::Filter(Box::new(self), conditions) }
    }
}

impl<'a> Planner<'a> {
    pub(super) fn bind_sources(&mut self, sources: &'a [Source]) -> Result<Joins> {
        let mut joins = Vec::new();
        for Source { relation, alias, join, on } in sources {
            if !alias.is_empty()
                && self.frame.scope.sources.iter().any(|it| it.alias.eq_ignore_ascii_case(alias))
            {
                bail!(InvalidSql, "FROM has {} twice; give one an alias", quoted(alias));
            }
            let origin = self.origin(relation)?;
            self.frame.scope.sources.push(Bound { alias: alias.clone(), origin });
            joins.push((*join, self.conjuncts(on.as_ref())?));
        }
        Ok(joins)
    }

    fn origin(&mut self, relation: &'a Relation) -> Result<Origin> {
        Ok(match relation {
            Relation::Table { name, index } => {
                let table = self.catalog.table(name)?;
                if let Some(name) =
                    index.as_ref().filter(|name| !name.is_empty() && table.search_index(Some(name)).is_err())
                {
                    table.index(name)?;
                }
                Origin::Table { table, index: index.clone() }
            }
            Relation::Selects(members) => self.union(members)?,
            Relation::Values(rows) => {
                let row = |row: &'a Vec<_>| row.iter().map(|term| self.expression(term)).collect();
                let unnamed = Column { name: String::new(), source: String::new(), spread: None };
                Origin::Select(
                    Node::Values(rows.iter().map(row).collect::<Result<_>>()?),
                    vec![unnamed; rows[0].len()],
                )
            }
        })
    }

    fn union(&mut self, members: &'a [(Select, bool)]) -> Result<Origin> {
        let (first, columns) = self.select(&members[0].0, &[])?;
        let (mut nodes, last_distinct) =
            (vec![first], members.iter().rposition(|(_, keeps_duplicates)| !keeps_duplicates));
        for (at, (select, _)) in members.iter().enumerate().skip(1) {
            let (node, others) = self.select(select, &[])?;
            if !columns.iter().map(|it| it.spread.is_some()).eq(others.iter().map(|it| it.spread.is_some())) {
                bail!(
                    InvalidSql,
                    "the selects of a UNION must have as many columns, and any * in the same place"
                );
            }
            nodes.push(node);
            if Some(at) == last_distinct {
                nodes = vec![Node::Distinct(Box::new(Node::Union(nodes)), columns.len())];
            }
        }
        Ok(Origin::Select(if nodes.len() == 1 { nodes.swap_remove(0) } else { Node::Union(nodes) }, columns))
    }
}

impl Scope<'_> {
    /// Whether the expression reads the sources before `last`, and whether it reads that one.
    fn sides_of(&self, expression: &Expression, last: usize) -> [bool; 2] {
        [false, true].map(|is_last| {
            expression
                .any(&mut |it| matches!(it, Operator::Slot(slot) if (self.slots[*slot].0 == last) == is_last))
        })
    }

    /// Takes the sources, last first.
    pub(super) fn join_sources(&mut self, mut joins: Joins, filter: Vec<Expression>) -> Result<Node> {
        let Some((source, (kind, on))) = self.sources.pop().zip(joins.pop()) else {
            let nothing = vec![Expression::constant(Value::Null.into()); self.slots.len()];
            return Ok(Node::Values(vec![nothing]).filtered(filter));
        };
        let last = self.sources.len();
        if last == 0 {
            return Ok(self.read(source.origin, 0, filter));
        }
        let is_kept = [kind == JoinKind::Left, kind == JoinKind::Right];
        let (mut below, mut keys, mut conditions, mut above): ([Vec<_>; 2], [Vec<_>; 2], Vec<_>, Vec<_>) =
            Default::default();
        for (condition, is_on) in
            on.into_iter().map(|it| (it, true)).chain(filter.into_iter().map(|it| (it, false)))
        {
            let reads = self.sides_of(&condition, last);
            // ON must not remove a row that is kept, and WHERE must see the NULLs that stand beside one.
            let may_sink = |&side: &usize| !reads[1 - side] && !is_kept[if is_on { side } else { 1 - side }];
            if let Some(side) = [0, 1].into_iter().find(may_sink) {
                below[side].push(condition);
            } else if !is_on && kind != JoinKind::Inner {
                above.push(condition);
            } else if let Some(pair) = self.as_keys(&condition, last) {
                keys.iter_mut().zip(pair).for_each(|(keys, key)| keys.push(key.clone()));
            } else {
                conditions.push(condition);
            }
        }
        let slots_of = |sources: std::ops::Range<usize>| {
            (0..self.slots.len()).filter(|&it| sources.contains(&self.slots[it].0)).collect()
        };
        let ([left_keys, right_keys], [left_filter, right_filter], left_slots) =
            (keys, below, slots_of(0..last));
        let right = Side {
            slots: slots_of(last..last + 1),
            node: self.read(source.origin, last, right_filter),
            keys: right_keys,
        };
        let left = Side { node: self.join_sources(joins, left_filter)?, slots: left_slots, keys: left_keys };
        Ok(Node::Join(Box::new(Join { kind, sides: [left, right], conditions, width: self.slots.len() }))
            .filtered(above))
    }

    /// The left and the right side's half of an equality between them.
    fn as_keys<'e>(&self, condition: &'e Expression, last: usize) -> Option<[&'e Expression; 2]> {
        let (Operator::Compare(Comparison::Eq), [one, other]) =
            (&condition.operator, &condition.operands[..])
        else {
            return None;
        };
        let fits = |pair: &[&Expression; 2]| {
            pair.map(|key| self.sides_of(key, last)) == [[true, false], [false, true]]
        };
        [[one, other], [other, one]].into_iter().find(fits)
    }

    fn read(&self, origin: Origin, source: usize, filter: Vec<Expression>) -> Node {
        let contents = self.slots.iter().map(|(owner, content)| (*owner == source).then(|| content.clone()));
        match origin {
            Origin::Table { table, index } => {
                Scan::plan(table, index, self.is_confined, contents.collect(), filter)
            }
            Origin::Select(node, _) => {
                let pick = |content| match content {
                    Some(Content::Position(position)) => Operator::Slot(position).into(),
                    _ => Expression::constant(Value::Null.into()),
                };
                Node::Project(Box::new(node), contents.map(pick).collect()).filtered(filter)
            }
        }
    }
}
