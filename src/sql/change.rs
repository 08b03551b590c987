//! `INSERT`, `UPDATE` and `DELETE`: each row of a select becomes one ordinary operation.

use std::rc::Rc;

use super::datum::is_null;
use super::output::fields;
use super::plan::{Planner, Program};
use super::run::{Consumer, Lease};
use super::syntax::{Change, ChangeKind, Item, Term, TermKind};
use crate::kv::{CONTINUE, Flow};
use crate::model::command::{Action, Condition, Operation, Update};
use crate::model::error::quoted;
use crate::model::parse::check_column_name;
use crate::model::value::{Owned, Value};
use crate::model::{Code, Result};
use crate::table::catalog::Table;
use crate::{bail, error};

pub struct Plan {
    /// That of an update or a delete ends with the key.
    pub program: Program,
    /// Those that are written, as the table spells them.
    columns: Vec<String>,
    /// For each, its [`step`].
    steps: Vec<Option<i64>>,
}

pub struct Operations<'a> {
    change: &'a Change,
    table: Rc<Table>,
    plan: &'a Plan,
    pub all: Vec<Operation>,
    lease: Lease<'a>,
}

impl Term {
    /// The `5` of `n = n + 5`. As an increment it adds up with other devices', where a new value would replace theirs.
    pub fn step(&self, is_own: impl Fn(&str) -> bool) -> Option<i64> {
        let TermKind::Call { name: sign, .. } = &self.kind else { return None };
        match (&**sign, &self.operands[..]) {
            (
                "+" | "-",
                [
                    Term { kind: TermKind::Column { name, .. }, .. },
                    Term { kind: TermKind::Constant(step), .. },
                ],
            ) if is_own(name) => step.value().as_integer()?.checked_mul(if sign == "+" { 1 } else { -1 }),
            _ => None,
        }
    }
}

fn step(item: &Item, is_own: impl Fn(&str) -> bool) -> Option<i64> {
    if let Item::Named(term, _) = item { term.step(is_own) } else { None }
}

impl Change {
    pub fn plan<'a>(&'a self, table: &Table, planner: &mut Planner<'a>) -> Result<Plan> {
        let (named, key) = match &self.kind {
            ChangeKind::Insert { columns, .. } => (&columns[..], &[][..]),
            ChangeKind::Update(columns) => (&columns[..], &table.key[..]),
            ChangeKind::Delete => (&[][..], &table.key[..]),
        };
        let mut columns: Vec<String> = Vec::new();
        for name in named.iter().map(|name| planner.spelling(table, name).unwrap_or_else(|| name.clone())) {
            check_column_name(name.as_bytes(), Code::InvalidSql)?;
            if columns.contains(&name) {
                return Err(error!(InvalidSql, "it is named twice").in_column(name));
            } else if key.iter().any(|column| column.name == name) {
                return Err(error!(InvalidKey, "a key cannot change; insert a new row, and delete the old")
                    .in_column(name));
            }
            columns.push(name);
        }
        let program = planner
            .program_with(&self.rows, &key.iter().map(|column| column.name.clone()).collect::<Vec<_>>())?;
        let given = program.columns.iter().filter(|column| column.spread.is_none()).count();
        if !planner.searches.is_empty() {
            bail!(InvalidSql, "only a SELECT can search; select the keys first");
        } else if !columns.is_empty() && (given, program.columns.len()) != (columns.len() + key.len(), given)
        {
            bail!(
                InvalidSql,
                "the select must list one value, and no *, for each of the {} columns of {}",
                columns.len(),
                quoted(&table.name)
            );
        }
        let step = |(column, item): (&String, _)| {
            step(item, |name| planner.spelling(table, name).as_deref().unwrap_or(name) == column)
        };
        Ok(Plan { steps: columns.iter().zip(&self.rows.items).map(step).collect(), columns, program })
    }
}

impl<'a> Operations<'a> {
    pub fn new(change: &'a Change, table: Rc<Table>, plan: &'a Plan, lease: Lease<'a>) -> Self {
        Self { change, table, plan, all: Vec::new(), lease }
    }

    /// NULL is no column.
    fn inserted(&self, row: &[Value<'_>]) -> Result<Owned> {
        let own = fields(&self.plan.program.columns, row).enumerate();
        let named: Vec<_> = own
            .map(|(at, (_, name, value))| (self.plan.columns.get(at).map_or(name, String::as_bytes), value))
            .collect();
        let mut names = hashbrown::HashSet::new();
        match named.iter().find(|(name, _)| self.plan.columns.is_empty() && !names.insert(*name)) {
            Some((name, _)) => Err(error!(InvalidSql, "the select gives it twice").in_column(name)),
            None => Ok(Owned::object(
                named.into_iter().filter(|it| !is_null(it.1)).map(|(name, value)| (name, value.into())),
            )),
        }
    }

    fn update(&self, row: &[Value<'_>]) -> Update {
        let (mut update, mut set) = (Update::default(), Vec::new());
        for ((name, &value), step) in self.plan.columns.iter().zip(row).zip(&self.plan.steps) {
            match step.filter(|_| value.as_integer().is_some()) {
                Some(step) => update.increment.push((name.clone(), Value::integer(step).into())),
                None if is_null(value) => update.remove.push(name.clone()),
                None => set.push((name, value.into())),
            }
        }
        Update { set: (!set.is_empty()).then(|| Owned::object(set)), ..update }
    }
}

impl Consumer for Operations<'_> {
    fn take(&mut self, row: &[Value<'_>]) -> Result<Flow> {
        let key = || {
            Owned::object(
                self.table
                    .key
                    .iter()
                    .zip(&row[self.plan.columns.len()..])
                    .map(|(column, &value)| (&column.name, value.into())),
            )
        };
        let operation = match self.change.kind {
            ChangeKind::Insert { replaces, .. } => {
                Operation::new(if replaces { Action::Put } else { Action::Insert }, self.inserted(row)?)
            }
            ChangeKind::Delete => Operation::new(Action::Delete, key()),
            ChangeKind::Update(_) => {
                // Once synced, it must not bring back a row that another device has deleted.
                let condition = Some(Box::new(Condition { exists: Some(true), ..Condition::default() }));
                Operation { condition, ..Operation::new(Action::Update(Box::new(self.update(row))), key()) }
            }
        };
        self.lease.grow(operation.size() + 128)?;
        self.all.push(operation);
        CONTINUE
    }

    fn restart(&mut self) {
        self.all.clear();
        self.lease.clear();
    }
}
