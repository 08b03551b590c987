//! Tablestore's mapping tables: the statements that define them, and selects that go through them.

use serde::{Deserialize, Serialize};

use super::cursor::Cursor;
use super::lexer::Kind;
use super::{Change, ChangeKind, Item, Relation, Select, Source, Statement, Term, TermKind};
use crate::error;
use crate::model::Result;
use crate::model::error::quoted;
use crate::model::value::Value;

/// A name, and a list of columns, for a table or for one of its search indexes.
#[derive(Serialize, Deserialize)]
pub struct Mapping {
    pub name: String,
    pub table: String,
    pub index: Option<String>,
    /// With their types, in lower case.
    pub columns: Vec<(String, String)>,
}

pub enum Definition {
    Create {
        mapping: Mapping,
        key: Vec<String>,
        may_exist: bool,
    },
    /// With no `kind`, the column is dropped.
    Alter {
        name: String,
        column: String,
        kind: Option<String>,
    },
    Drop(Vec<String>),
    ShowTables,
    ShowIndexes(String),
    Describe(String),
}

/// A result's column, and its type if the mappings tell.
pub type Typed = (String, Option<String>);

impl Cursor<'_> {
    fn accept_all(&mut self, words: &str) -> Result<bool> {
        let mut words = words.split(' ');
        let is_there = self.accept(words.next().unwrap_or_default())?;
        words.filter(|_| is_there).try_for_each(|word| self.expect(word)).map(|()| is_there)
    }

    fn column_type(&mut self) -> Result<String> {
        let mut kind = self.advance()?.text.to_lowercase();
        if self.accept("(")? {
            kind = format!("{kind}({})", self.advance()?.text);
            self.expect(")")?;
        }
        self.accept_all("not null").map(|_| kind)
    }

    fn mapping(&mut self) -> Result<Definition> {
        let (may_exist, name) = (self.accept_all("if not exists")?, self.name("a table's name")?);
        let (mut mapping, mut key) =
            (Mapping { table: name.clone(), name, index: None, columns: Vec::new() }, Vec::new());
        let part = |it: &mut Self| {
            if it.accept_all("primary key")? {
                key = it.in_parentheses(|it| it.list(|it| it.name("a column")))?;
                return Ok(());
            }
            let column = (it.name("a column")?, it.column_type()?);
            key.extend(it.accept_all("primary key")?.then(|| column.0.clone()));
            mapping.columns.push(column);
            Ok(())
        };
        self.in_parentheses(|it| it.list(part))?;
        while self.token.kind == Kind::Word {
            let (option, _, value) = (self.advance()?, self.accept("=")?, self.advance()?.unquoted());
            let attributes = serde_json::from_str::<serde_json::Value>(&value)
                .ok()
                .filter(|_| option.is("engine_attribute"));
            let attribute = |name: &str| Some(attributes.as_ref()?.get(name)?.as_str()?.to_owned());
            (mapping.table, mapping.index) =
                (attribute("table_name").unwrap_or(mapping.table), attribute("index_name").or(mapping.index));
            self.accept(",")?;
        }
        Ok(Definition::Create { mapping, key, may_exist })
    }
}

impl Definition {
    /// `None` for any other statement.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let it = &mut Cursor::new(text, Vec::new())?;
        let definition = if it.accept_all("create table")? {
            it.mapping()?
        } else if it.accept_all("drop mapping table")? {
            it.accept_all("if exists")
                .and_then(|_| it.list(|it| it.name("a table's name")))
                .map(Self::Drop)?
        } else if it.accept_all("alter table")? {
            let (name, adds) =
                (it.name("a table's name")?, it.accept("add")? || it.expect("drop").map(|()| false)?);
            let column = it.accept("column").and_then(|_| it.name("a column"))?;
            Self::Alter { name, column, kind: adds.then(|| it.column_type()).transpose()? }
        } else if it.accept("describe")? || it.accept("desc")? {
            Self::Describe(it.name("a table's name")?)
        } else if !it.accept("show")? {
            return Ok(None);
        } else if it.accept("tables")? {
            Self::ShowTables
        } else {
            it.expect("index").and_then(|()| Ok(it.accept("in")? || it.accept("from")?))?;
            Self::ShowIndexes(it.name("a table's name")?)
        };
        it.accept(";")?;
        if it.token.kind == Kind::End {
            Ok(Some(definition))
        } else {
            Err(it.expected("the end of the statement"))
        }
    }
}

pub fn find<'a>(mappings: &'a [Mapping], name: &str) -> Result<&'a Mapping> {
    let found = mappings.iter().find(|mapping| mapping.name == name);
    found.ok_or_else(|| {
        error!(InvalidSql, "Table {} doesn't exist. CREATE TABLE makes a mapping for it.", quoted(name))
    })
}

impl Statement {
    /// Puts tables in the place of their mappings, and spells out each `*`. Gives a select's columns.
    pub fn map(&mut self, mappings: &[Mapping]) -> Result<Vec<Typed>> {
        match self {
            Self::Select(select) => select.map(mappings),
            Self::Explain(select) => select.map(mappings).map(|_| Vec::new()),
            Self::Change(change) => {
                let mapping = find(mappings, &change.table)?;
                change.table.clone_from(&mapping.table);
                change.type_constants(mapping);
                change.rows.map(mappings).map(|_| Vec::new())
            }
            _ => Ok(Vec::new()),
        }
    }
}

impl Change {
    /// Natively a number is stored as JavaScript would have it, and here its column's type decides.
    fn type_constants(&mut self, mapping: &Mapping) {
        let (ChangeKind::Insert { columns, .. } | ChangeKind::Update(columns)) = &self.kind else { return };
        let retype = |(term, name): (&mut Term, &String)| {
            let column = mapping.columns.iter().find(|column| column.0.eq_ignore_ascii_case(name));
            let Some(kind @ ("bigint" | "double")) = column.and_then(|column| column.1.split('(').next())
            else {
                return;
            };
            let Some((is_negative, value)) = term.literal() else { return term.convert(kind, name) };
            let sign = if is_negative { -1 } else { 1 };
            let typed = match kind {
                "bigint" => value.as_integer().and_then(|it| it.checked_mul(sign)).map(Value::Int64),
                _ => value.as_number().map(|it| Value::Double(it * sign as f64)),
            };
            if let Some(typed) = typed {
                (term.kind, term.operands) = (TermKind::Constant(typed.into()), Vec::new());
            }
        };
        if let [Source { relation: Relation::Values(rows), .. }] = &mut self.rows.from[..] {
            rows.iter_mut().flat_map(|row| row.iter_mut().zip(columns)).for_each(retype);
        }
        for (item, name) in self.rows.items.iter_mut().zip(columns) {
            if let Item::Named(term, _) = item {
                retype((term, name));
            }
        }
    }
}

impl Term {
    /// Gives a computed number the type of the `column` that it goes into.
    fn convert(&mut self, kind: &str, column: &str) {
        // That is an increment, which keeps the type.
        if kind == "bigint" && self.step(|name| name.eq_ignore_ascii_case(column)).is_some() {
            return;
        }
        let kind = TermKind::Call { name: format!("as:{kind}"), is_distinct: false };
        let call = Term { kind, operands: Vec::new(), at: self.at, parameter: None, height: self.height + 1 };
        let operand = std::mem::replace(self, call);
        self.operands.push(operand);
    }
}

impl Select {
    fn map(&mut self, mappings: &[Mapping]) -> Result<Vec<Typed>> {
        let mut known = Vec::new();
        for source in &mut self.from {
            let columns = match &mut source.relation {
                Relation::Table { name, index } => {
                    let mapping = find(mappings, name)?;
                    (*name, *index) = (mapping.table.clone(), index.take().or(mapping.index.clone()));
                    mapping.columns.iter().map(|(name, kind)| (name.clone(), Some(kind.clone()))).collect()
                }
                Relation::Selects(selects) => {
                    selects.iter_mut().rev().try_fold(Vec::new(), |_, (select, _)| select.map(mappings))?
                }
                Relation::Values(rows) => {
                    return rows
                        .iter_mut()
                        .flatten()
                        .try_for_each(|term| term.map(mappings))
                        .map(|()| Vec::new());
                }
            };
            known.extend(columns.into_iter().map(|column| (source.alias.clone(), column)));
        }
        let spell_out = |item| match item {
            Item::All(only) => {
                let listed = known
                    .iter()
                    .filter(|(alias, _)| only.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(alias)));
                listed
                    .map(|(alias, (name, _))| Item::Named(Term::column(alias, name), name.clone()))
                    .collect()
            }
            named => vec![named],
        };
        self.items = std::mem::take(&mut self.items).into_iter().flat_map(spell_out).collect();
        let named = self
            .items
            .iter_mut()
            .filter_map(|item| if let Item::Named(term, name) = item { Some((term, &*name)) } else { None });
        let columns = named
            .map(|(term, name)| term.map(mappings).map(|()| (name.clone(), term.kind_among(&known))))
            .collect();
        let (on, order) = (
            self.from.iter_mut().flat_map(|source| &mut source.on),
            self.order.iter_mut().map(|it| &mut it.0),
        );
        on.chain(order)
            .chain(&mut self.filter)
            .chain(&mut self.groups)
            .chain(&mut self.having)
            .try_for_each(|term| term.map(mappings))?;
        columns
    }
}

impl Term {
    fn column(alias: &str, name: &str) -> Self {
        let kind = TermKind::Column {
            table: Some(alias.to_owned()).filter(|it| !it.is_empty()),
            name: name.to_owned(),
            may_be_text: false,
        };
        Self { kind, operands: Vec::new(), at: 0, parameter: None, height: 1 }
    }

    fn map(&mut self, mappings: &[Mapping]) -> Result<()> {
        if let TermKind::Subquery { select, .. } = &mut self.kind {
            select.map(mappings)?;
        }
        self.operands.iter_mut().try_for_each(|operand| operand.map(mappings))
    }

    /// With whether a minus comes before it, which is parsed as a subtraction from 0.
    fn literal(&self) -> Option<(bool, Value<'_>)> {
        match (&self.kind, &self.operands[..]) {
            (TermKind::Constant(value), _) => Some((false, value.value())),
            (TermKind::Call { name, .. }, [Self { kind: TermKind::Constant(zero), .. }, inner])
                if name == "-" && zero.value().as_integer() == Some(0) =>
            {
                inner.literal().map(|(is_negative, value)| (!is_negative, value))
            }
            _ => None,
        }
    }

    fn kind_among(&self, known: &[(String, Typed)]) -> Option<String> {
        match &self.kind {
            TermKind::Column { table, name, .. } => {
                let is_it = |(alias, column): &&(String, Typed)| {
                    column.0.eq_ignore_ascii_case(name)
                        && table.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(alias))
                };
                known.iter().find(is_it)?.1.1.clone()
            }
            TermKind::Call { name, .. } => match &*name.to_lowercase() {
                "avg" | "score" => Some("double".to_owned()),
                "count" => Some("bigint".to_owned()),
                "sum" | "min" | "max" => self.operands.first()?.kind_among(known),
                _ => None,
            },
            _ => None,
        }
    }
}
