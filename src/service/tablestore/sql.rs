//! SQLQuery. Statements name mapping tables, which say what columns a table or a search index has.

use std::rc::Rc;

use super::Call;
use super::fault::{check, fault, invalid};
use super::layout::{check_name, note};
use super::sql_result::{ResultSet, Type};
use super::tables::{are_distinct, throughput_of};
use super::wire::tables::{Capacity, SqlQuery, SqlResult, TableCapacity};
use crate::kv::Store;
use crate::model::Result;
use crate::model::codec::{deserialize, serialize};
use crate::model::error::quoted;
use crate::model::reply::Reply;
use crate::model::schema::TableChange;
use crate::model::value::{Owned, Value};
use crate::service::calls::meter;
use crate::sql::{self, Definition, Mapping};
use crate::table::catalog::Table;

const FLAT_BUFFERS: i32 = 2;

/// Read and written.
type Units = (u64, u64);

#[derive(Clone, Copy)]
enum Kind {
    Select = 1,
    Create,
    Show,
    Describe,
    Drop,
    Alter,
}

fn listing<'a>(names: &[&str], rows: impl Iterator<Item = Vec<&'a str>>) -> Option<ResultSet> {
    let mut result = ResultSet::new(names.iter().map(|name| (name.to_string(), None)));
    rows.for_each(|row| {
        result.add_row(names.iter().map(|name| name.as_bytes()).zip(row.into_iter().map(Owned::text)))
    });
    Some(result)
}

fn check_columns(mapping: &Mapping) -> Result<()> {
    let names: Vec<_> = mapping.columns.iter().map(|column| column.0.to_lowercase()).collect();
    check(
        !names.is_empty() && are_distinct(names.iter()),
        "A mapping table has columns, and names each once.",
    )?;
    mapping.columns.iter().try_for_each(|(name, kind)| {
        Type::declared(kind)
            .map(drop)
            .ok_or_else(|| invalid(format_args!("There is no type {}.", quoted(kind))).in_column(name))
    })
}

impl<S: Store> Call<'_, S> {
    fn mappings(&self) -> Result<Vec<Mapping>> {
        let catalog = self.service.engine.known_catalog();
        let notes = catalog
            .listed()
            .flat_map(|table| &table.foreign)
            .filter(|note| note.0.starts_with(note::MAPPING));
        notes.map(|note| deserialize(&note.1, "a mapping table")).collect()
    }

    fn mapping(&self, name: &str) -> Result<Option<Mapping>> {
        Ok(self.mappings()?.into_iter().find(|mapping| mapping.name == name))
    }

    fn mapped(&self, name: &str) -> Result<(Mapping, Rc<Table>)> {
        let mapping = self
            .mapping(name)?
            .ok_or_else(|| invalid(format_args!("Table {} doesn't exist.", quoted(name))))?;
        self.table(&mapping.table).map(|table| (mapping, table))
    }

    async fn keep(&self, mapping: &Mapping, is_kept: bool) -> Result<()> {
        let foreign = vec![([note::MAPPING, &mapping.name].concat(), is_kept.then(|| serialize(mapping)))];
        self.alter(&*self.table(&mapping.table)?, TableChange { foreign, ..TableChange::default() })
            .await
            .map(drop)
    }

    async fn create_mapping(&self, mapping: Mapping, key: &[String], may_exist: bool) -> Result<()> {
        if self.mapping(check_name(mapping.name.as_bytes(), "table")?)?.is_some() {
            return if may_exist {
                Ok(())
            } else {
                Err(fault("OTSObjectAlreadyExist", "The mapping table already exists."))
            };
        }
        let table = self.table(&mapping.table)?;
        check_columns(&mapping)?;
        match &mapping.index {
            Some(index) => table.search_index(Some(index)).map(drop)?,
            None => {
                let is_same = key.len() == table.key.len()
                    && key
                        .iter()
                        .zip(&table.key)
                        .all(|(name, column)| name.eq_ignore_ascii_case(&column.name));
                check(is_same, "The PRIMARY KEY must be the table's.")?
            }
        }
        self.keep(&mapping, true).await
    }

    async fn define(&self, definition: Definition) -> Result<(Kind, Option<ResultSet>)> {
        Ok(match definition {
            Definition::Create { mapping, key, may_exist } => {
                self.create_mapping(mapping, &key, may_exist).await.map(|()| (Kind::Create, None))?
            }
            Definition::Drop(names) => {
                for mapping in self.mappings()?.iter().filter(|mapping| names.contains(&mapping.name)) {
                    self.keep(mapping, false).await?;
                }
                (Kind::Drop, None)
            }
            Definition::Alter { name, column, kind } => {
                let ((mut mapping, table), is_other) =
                    (self.mapped(&name)?, |other: &str| !other.eq_ignore_ascii_case(&column));
                check(
                    table.key.iter().all(|key| is_other(&key.name)),
                    "A key column cannot be added or dropped.",
                )?;
                check(
                    kind.is_some() || !mapping.columns.iter().all(|it| is_other(&it.0)),
                    "The mapping table has no such column.",
                )?;
                mapping.columns.retain(|it| kind.is_some() || is_other(&it.0));
                mapping.columns.extend(kind.map(|kind| (column.clone(), kind)));
                check_columns(&mapping)?;
                self.keep(&mapping, true).await.map(|()| (Kind::Alter, None))?
            }
            Definition::ShowTables => {
                (Kind::Show, listing(&["Tables"], self.mappings()?.iter().map(|it| vec![&*it.name])))
            }
            Definition::Describe(name) => {
                let (mapping, table) = self.mapped(&name)?;
                let row = |(name, kind): &'_ (String, String)| match table
                    .key
                    .iter()
                    .any(|key| key.name.eq_ignore_ascii_case(name))
                {
                    true => (name.clone(), kind.clone(), "NO", "PRI"),
                    false => (name.clone(), kind.clone(), "YES", ""),
                };
                let rows: Vec<_> = mapping.columns.iter().map(row).collect();
                let names = ["Field", "Type", "Null", "Key", "Default", "Extra"];
                (Kind::Describe, listing(&names, rows.iter().map(|it| vec![&*it.0, &*it.1, it.2, it.3])))
            }
            Definition::ShowIndexes(name) => {
                let (_, table) = self.mapped(&name)?;
                let key = table.key.iter().map(|column| vec![&*name, "PRIMARY", &*column.name, ""]);
                let secondary = table.indexes.iter().flat_map(|it| {
                    it.spec.key.iter().map(|column| vec![&*name, &*it.spec.name, &**column, "SecondaryIndex"])
                });
                let search = table.search_indexes.iter().flat_map(|it| {
                    it.spec
                        .fields
                        .iter()
                        .map(|field| vec![&*name, &*it.spec.name, &*field.name, "SearchIndex"])
                });
                (
                    Kind::Show,
                    listing(
                        &["Table", "Key_name", "Column_name", "Index_type"],
                        key.chain(secondary).chain(search),
                    ),
                )
            }
        })
    }

    async fn query(&self, text: &str) -> Result<(ResultSet, Vec<TableCapacity>)> {
        let (service, arguments) = (self.service, Owned::array([Owned::text(text)]));
        let (call, columns) = sql::Call::through(&arguments, &self.mappings()?)?;
        let tables = call.tables.iter().map(|name| self.table(name)).collect::<Result<Vec<_>>>()?;
        let used = || {
            tables
                .iter()
                .map(|table| service.engine.traffic.usage(table))
                .map(|it| (it.read_units, it.write_units))
                .collect::<Vec<_>>()
        };
        let (mut result, before) = (
            ResultSet::new(
                columns.into_iter().map(|(name, kind)| (name, kind.as_deref().and_then(Type::declared))),
            ),
            used(),
        );
        result.charge = Some(Box::new(meter(&self.request.memory)));
        self.grant.check_call(&call)?;
        let (statements, caller) = (&service.database.statements, self.grant.caller());
        let reply = match call.need() {
            sql::Need::Write(..) => statements.change(call, &caller, Rc::new(self.lock_check())).await,
            _ => statements.execute_parsed(call, &caller, &mut result).await,
        };
        match reply? {
            Reply::Count(count) => {
                result.add_row([(&b"changes"[..], Value::Int64(count as i64).into())].into_iter())
            }
            Reply::Values(rows) => rows
                .iter()
                .for_each(|row| result.add_row(row.fields().map(|(name, value)| (name, value.into())))),
            _ => {}
        }
        let capacity = |((table, after), before): ((&Rc<Table>, Units), Units)| TableCapacity {
            table: Some(table.name.clone()),
            consumed: Some(Capacity::of(
                after.0.saturating_sub(before.0).max(1),
                after.1.saturating_sub(before.1),
            )),
            reserved: Some(Capacity { units: throughput_of(table).units }),
        };
        Ok((result, tables.iter().zip(used()).zip(before).map(capacity).collect()))
    }

    pub(super) async fn sql(&self, request: SqlQuery) -> Result<SqlResult> {
        check(
            request.encoding.is_none_or(|encoding| encoding == FLAT_BUFFERS),
            "Only SQL_FLAT_BUFFERS is supported.",
        )?;
        let ((kind, rows), consumed) = match Definition::parse(&request.text)? {
            Some(definition) => (self.define(definition).await?, Vec::new()),
            None => self
                .query(&request.text)
                .await
                .map(|(rows, consumed)| ((Kind::Select, Some(rows)), consumed))?,
        };
        Ok(SqlResult {
            consumed,
            rows: rows.map(|rows| rows.encode().into()),
            encoding: Some(FLAT_BUFFERS),
            kind: Some(kind as i32),
        })
    }
}
