//! Chooses how to answer a query: by the table's key or by which index, and whether to sort.

use super::ranges::{self, Narrowed, Part};
use crate::kv::{Direction, KeyRange};
use crate::model::Result;
use crate::model::command::{ALL_VERSIONS, Query};
use crate::model::filter::Filter;
use crate::model::reply::Access;
use crate::table::catalog::{Index, Table};
use crate::table::keyspace::{Id, Kind};
use crate::table::matcher::Matcher;
use crate::table::read::needed_for;
use crate::table::wide::Needed;

pub struct Plan<'a> {
    pub index: Option<&'a Index>,
    pub access: Access,
    /// In key order.
    pub ranges: Vec<KeyRange>,
    pub direction: Direction,
    /// What the ranges leave of the filter.
    pub matcher: Matcher<'a>,
    /// The keys do not give the order that was asked for.
    pub must_sort: bool,
    /// The index entries hold all that the query needs.
    pub is_covered: bool,
    pub needed: Needed<'a>,
    /// If that is all of a wide row's columns, the few that decide whether it passes.
    pub tested: Option<Needed<'a>>,
}

/// The part of a plan that later pages have to keep, whatever has changed meanwhile.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Route {
    pub index: Option<Id>,
    pub must_sort: bool,
}

pub struct Planner<'a> {
    table: &'a Table,
    query: &'a Query,
    conjuncts: Vec<&'a Filter>,
}

struct Candidate<'a> {
    index: Option<&'a Index>,
    narrowed: Narrowed,
    /// The direction of the scan that gives the order asked for, if one does.
    direction: Option<Direction>,
    is_covered: bool,
}

impl Candidate<'_> {
    /// With no statistics, narrower ranges are taken to beat a sort, and a sort to outweigh look-ups.
    fn merit(&self) -> (usize, bool, bool) {
        let narrowness = 2 * self.narrowed.fixed + usize::from(self.narrowed.is_bounded);
        (narrowness, self.direction.is_some(), self.is_covered || self.index.is_none())
    }
}

impl<'a> Planner<'a> {
    pub fn new(table: &'a Table, query: &'a Query) -> Result<Self> {
        check_key_operands(table, &query.filter)?;
        let mut conjuncts = Vec::new();
        query.filter.conjuncts(&mut conjuncts);
        Ok(Self { table, query, conjuncts })
    }

    /// The ranges of the table's own keys that hold every row of the query, and how they narrow it.
    pub fn key_ranges(&self) -> Narrowed {
        self.candidate(None).narrowed
    }

    /// By the table's own keys if there is no index, or if it may lack rows of the query.
    pub fn through(&self, index: Option<&'a Index>) -> Plan<'a> {
        self.plan(self.candidate(index.filter(|index| self.can_use(index))))
    }

    pub fn best(&self) -> Result<Plan<'a>> {
        if let Some(name) = &self.query.index {
            return Ok(self.through(Some(self.table.index(name)?)));
        }
        let mut best = self.candidate(None);
        if best.narrowed.fixed < self.table.key.len() {
            for index in self
                .table
                .indexes
                .iter()
                .filter(|index| self.mentions(&index.spec.key) && self.can_use(index))
            {
                let candidate = self.candidate(Some(index));
                if candidate.merit() > best.merit() {
                    best = candidate;
                }
            }
        }
        Ok(self.plan(best))
    }

    /// `None` if the route's index has been dropped.
    pub fn along(&self, route: Route) -> Option<Plan<'a>> {
        let find = |id| self.table.indexes.iter().find(|index| index.id == id);
        let index = match route.index {
            Some(id) => Some(find(id)?),
            None => None,
        };
        let direction = (!route.must_sort).then(|| self.scan_direction());
        Some(self.plan(Candidate { direction, ..self.candidate(index) }))
    }

    /// An index none of whose columns the query tests or sorts by cannot beat the table.
    fn mentions(&self, columns: &[String]) -> bool {
        let mut is_mentioned = self.query.order.iter().any(|term| columns.contains(&term.column));
        self.query.filter.each_test(&mut |test| is_mentioned |= columns.contains(&test.column));
        is_mentioned
    }

    /// Whether the index has an entry for every row that the query could return.
    fn can_use(&self, index: &Index) -> bool {
        let is_whole = !index.has_gaps && !self.query.is_confined && !self.table.can_expire();
        index.backfill.is_none()
            && self.query.view.versions == ALL_VERSIONS
            && index
                .required_column(self.table)
                .is_none_or(|column| is_whole || self.query.filter.requires(column))
    }

    fn candidate(&self, index: Option<&'a Index>) -> Candidate<'a> {
        let index_columns = index.iter().flat_map(|index| &index.spec.key);
        let parts: Vec<Part<'_>> = (index_columns.chain(self.table.key.iter().map(|column| &column.name)))
            .map(|column| Part { column, is_cell: self.table.key_position(column.as_bytes()).is_none() })
            .collect();
        let prefix =
            index.map_or_else(|| Kind::Row.key(self.table.id, &[]), |index| Kind::Index.key(index.id, &[]));
        let mut narrowed = ranges::narrow(&prefix, &parts, &self.conjuncts);
        #[cfg(feature = "tablestore")]
        if let Some([start, end]) = self.query.keys.as_deref() {
            let [start, end] = [start, end].map(|key| [&prefix[..], key].concat());
            narrowed
                .ranges
                .iter_mut()
                .for_each(|range| range.intersect(&KeyRange { start: start.clone(), end: end.clone() }));
            narrowed.is_bounded = true;
        }
        if index.is_some() {
            // A column that is in the index and in the key narrows once, not twice.
            narrowed.fixed = distinct(&parts[..narrowed.fixed]).count();
            if self.table.can_expire() {
                narrowed.implied.clear();
            }
        }
        let is_covered = index.is_some_and(|index| self.is_covered_by(index, &narrowed));
        let direction = self.is_ordered_by(&parts, index).then(|| self.scan_direction());
        Candidate { index, narrowed, direction, is_covered }
    }

    /// The terms of the order that the filter does not make moot.
    fn order(&self) -> impl Iterator<Item = &crate::model::command::OrderBy> {
        self.query.order.iter().filter(|term| !ranges::is_constant(&term.column, &self.conjuncts))
    }

    fn scan_direction(&self) -> Direction {
        let is_descending = self.order().next().is_some_and(|term| term.descending);
        if is_descending == self.query.reverse { Direction::Forward } else { Direction::Backward }
    }

    fn is_ordered_by(&self, parts: &[Part<'_>], index: Option<&Index>) -> bool {
        let is_descending = self.order().next().is_some_and(|term| term.descending);
        let varying = distinct(parts).filter(|part| !ranges::is_constant(part.column, &self.conjuncts));
        // Terms beyond the last part change nothing: no two rows share a key.
        self.order().zip(varying).all(|(term, part)| {
            // An entry stays where its value put it, even once that has expired.
            let is_misplaced = index.is_some_and(|index| index.is_clipped)
                || self.table.can_expire() && !self.query.filter.requires(part.column);
            term.column == part.column && term.descending == is_descending && !(part.is_cell && is_misplaced)
        })
    }

    fn residual(&self, narrowed: &Narrowed) -> impl Iterator<Item = &'a Filter> {
        let left =
            self.conjuncts.iter().enumerate().filter(|(at, _)| narrowed.implied.binary_search(at).is_err());
        left.map(|(_, conjunct)| *conjunct)
    }

    fn is_covered_by(&self, index: &Index, narrowed: &Narrowed) -> bool {
        let has = |column: &String| {
            self.table.key_position(column.as_bytes()).is_some()
                || index.covered_columns().is_some_and(|mut covered| covered.any(|name| name == column))
        };
        let mut is_covered = self.query.view.select.as_ref().is_some_and(|select| select.iter().all(has))
            && self.query.order.iter().all(|term| has(&term.column))
            && (index.spec.include.is_some() || !self.table.can_expire());
        for conjunct in self.residual(narrowed) {
            conjunct.each_test(&mut |test| is_covered &= has(&test.column) && !test.any_version);
        }
        is_covered
    }

    fn plan(&self, candidate: Candidate<'a>) -> Plan<'a> {
        let Candidate { index, narrowed, direction, is_covered } = candidate;
        let access = match (narrowed.fixed, narrowed.is_bounded) {
            _ if index.is_some() => Access::Index,
            (0, false) => Access::Table,
            (0, true) => Access::Range,
            (fixed, _) if fixed == self.table.key.len() => Access::Point,
            _ => Access::Partition,
        };
        let mut needed = needed_for(&self.query.view);
        self.query.order.iter().for_each(|term| needed.add(term.column.as_bytes()));
        needed.add_tested_by(&self.query.filter);
        let mut tested = Needed::newest_of([]);
        self.residual(&narrowed).for_each(|conjunct| tested.add_tested_by(conjunct));
        let has_filter = self.residual(&narrowed).next().is_some();
        let tested = Some(tested).filter(|_| has_filter && needed.others > 0 && !needed.is_everything());
        let matcher = Matcher::all(self.table, &mut self.residual(&narrowed));
        let (must_sort, direction) = (direction.is_none(), direction.unwrap_or(Direction::Forward));
        Plan {
            index,
            access,
            ranges: narrowed.ranges,
            direction,
            matcher,
            must_sort,
            is_covered,
            needed,
            tested,
        }
    }
}

impl Plan<'_> {
    pub fn route(&self) -> Route {
        Route { index: self.index.map(|index| index.id), must_sort: self.must_sort }
    }
}

fn distinct<'p>(parts: &'p [Part<'p>]) -> impl Iterator<Item = &'p Part<'p>> {
    let is_first =
        |(at, part): &(usize, &Part<'_>)| parts[..*at].iter().all(|earlier| earlier.column != part.column);
    parts.iter().enumerate().filter(is_first).map(|(_, part)| part)
}

/// A key column compared with another type is a mistake, which would otherwise just find nothing.
pub fn check_key_operands(table: &Table, filter: &Filter) -> Result<()> {
    let mut outcome = Ok(());
    filter.each_test(&mut |test| {
        let Some(position) = table.key_position(test.column.as_bytes()).filter(|_| test.capture.is_none())
        else {
            return;
        };
        for operand in test.predicates.iter().flat_map(|predicate| predicate.operands()) {
            if let (Ok(()), Err(error)) = (&outcome, table.key[position].check_comparable(operand.value())) {
                outcome = Err(error.in_column(&test.column));
            }
        }
    });
    outcome
}
