//! The grammar of statements and of their clauses.

use super::cursor::Cursor;
use super::lexer::{Kind, locate};
use super::{Change, ChangeKind, Item, JoinKind, Relation, Select, Source, Statement, Term, TermKind};
use crate::bail;
use crate::model::Result;
use crate::model::value::Owned;

const SELECT_DEPTH: usize = 10;
const MOST_SOURCES: usize = 16;
const MOST_COLUMNS: usize = 1000;

/// Gives the statement, and the tables that it reads.
pub fn parse(text: &str, parameters: Vec<Owned>) -> Result<(Statement, Vec<String>)> {
    let mut cursor = Cursor::new(text, parameters)?;
    let statement = cursor.statement()?;
    cursor.accept(";")?;
    if cursor.token.kind != Kind::End {
        return Err(cursor.expected("the end of the statement"));
    }
    match cursor.parameters.len() {
        0 => Ok((statement, cursor.tables)),
        extra => {
            bail!(InvalidSql, "{extra} of the parameters have no ? to go to; one within quotes is just text")
        }
    }
}

impl Cursor<'_> {
    fn statement(&mut self) -> Result<Statement> {
        if self.token.is("SELECT") || self.token.is("(") {
            return self.query().map(Statement::Select);
        }
        let wrong = self.token;
        Ok(match &*self.advance()?.text.to_ascii_uppercase() {
            "EXPLAIN" => Statement::Explain(self.query()?),
            "DESCRIBE" | "DESC" => Statement::Describe(self.name("a table")?),
            "SHOW" if self.accept("TABLES")? => Statement::ShowTables,
            "SHOW" if self.accept("INDEX")? || self.accept("INDEXES")? => {
                if !self.accept("IN")? {
                    self.expect("FROM")?;
                }
                Statement::ShowIndexes(self.name("a table")?)
            }
            "SHOW" => return Err(self.expected("TABLES or INDEX")),
            verb @ ("INSERT" | "REPLACE") => Statement::Change(self.insert(verb == "REPLACE")?),
            "UPDATE" => Statement::Change(self.update_or_delete(true)?),
            "DELETE" => {
                self.expect("FROM").and_then(|()| self.update_or_delete(false)).map(Statement::Change)?
            }
            _ => {
                self.token = wrong;
                return Err(
                    self.expected("SELECT, INSERT, REPLACE, UPDATE, DELETE, EXPLAIN, SHOW or DESCRIBE")
                );
            }
        })
    }

    fn insert(&mut self, replaces: bool) -> Result<Change> {
        self.expect("INTO")?;
        let (table, mut columns) = (self.name("a table")?, Vec::new());
        if !self.token.is("SELECT") {
            columns = self.in_parentheses(|it| it.list(|it| it.name("a column")))?;
        }
        let row = |cursor: &mut Self| {
            let (at, row) = (cursor.token.at, cursor.in_parentheses(|it| it.list(Self::term))?);
            match row.len() == columns.len() {
                true => Ok(row),
                false => Err(locate(
                    cursor.text,
                    at,
                    format_args!("expected {} values, not {}", columns.len(), row.len()),
                )),
            }
        };
        let rows = match self.accept("VALUES")? {
            true => Select::of(Relation::Values(self.list(row)?)),
            false if self.token.is("SELECT") => self.query()?,
            false => return Err(self.expected("VALUES or SELECT")),
        };
        check_count(columns.len())?;
        Ok(Change { table, kind: ChangeKind::Insert { columns, replaces }, rows })
    }

    fn update_or_delete(&mut self, is_update: bool) -> Result<Change> {
        let (table, mut rows, mut kind) = (self.token.unquoted(), Select::default(), ChangeKind::Delete);
        rows.from.push(self.table()?);
        if is_update {
            self.expect("SET")?;
            let assignment =
                |it: &mut Self| Ok((it.name("a column")?, it.expect("=").and_then(|()| it.term())?));
            let (columns, values): (Vec<_>, Vec<_>) = self.list(assignment)?.into_iter().unzip();
            check_count(columns.len())?;
            rows.items = values.into_iter().map(|value| Item::Named(value, String::new())).collect();
            kind = ChangeKind::Update(columns);
        }
        rows.filter = self.clause("WHERE")?;
        self.order_and_limit(&mut rows)?;
        Ok(Change { table, kind, rows })
    }

    /// A union becomes a select from it, which so takes the order and the limit.
    pub(super) fn query(&mut self) -> Result<Select> {
        self.deeper(SELECT_DEPTH, |cursor| {
            let (is_enclosed, mut select) = (cursor.token.is("("), cursor.member()?);
            if is_enclosed || cursor.token.is("UNION") {
                let mut members = vec![(select, true)];
                while cursor.accept("UNION")? {
                    let keeps_duplicates = !cursor.accept("DISTINCT")? && cursor.accept("ALL")?;
                    members.push((cursor.member()?, keeps_duplicates));
                }
                select = Select::of(Relation::Selects(members));
            }
            cursor.order_and_limit(&mut select).map(|()| select)
        })
    }

    fn member(&mut self) -> Result<Select> {
        if self.token.is("(") {
            return self.in_parentheses(Self::query);
        }
        self.expect("SELECT")?;
        let is_distinct = !self.accept("ALL")? && self.accept("DISTINCT")?;
        let mut select = Select { is_distinct, items: self.list(Self::item)?, ..Select::default() };
        if self.accept("FROM")? {
            select.from = self.sources()?;
        }
        select.filter = self.clause("WHERE")?;
        if self.accept("GROUP")? {
            select.groups = self.expect("BY").and_then(|()| self.list(Self::term))?;
        }
        select.having = self.clause("HAVING")?;
        check_count(select.items.len().max(select.groups.len())).map(|()| select)
    }

    fn clause(&mut self, keyword: &str) -> Result<Option<Term>> {
        self.accept(keyword)?.then(|| self.term()).transpose()
    }

    fn item(&mut self) -> Result<Item> {
        if self.accept("*")? {
            return Ok(Item::All(None));
        }
        let (start, next) = (self.token, self.peek()?);
        if next.is(".") && self.text[next.end()..].trim_start().starts_with('*') {
            let table = self.name("a table")?;
            return self.expect(".").and_then(|()| self.expect("*")).map(|()| Item::All(Some(table)));
        }
        let (term, end) = (self.term()?, self.last_end);
        let name = self.alias()?.unwrap_or_else(|| match &term.kind {
            TermKind::Column { name, .. } => name.clone(),
            _ => self.text[start.at..end].to_owned(),
        });
        Ok(Item::Named(term, name))
    }

    fn sources(&mut self) -> Result<Vec<Source>> {
        let mut sources = vec![self.source()?];
        loop {
            let kinds = [
                ("LEFT", JoinKind::Left),
                ("RIGHT", JoinKind::Right),
                ("INNER", JoinKind::Inner),
                ("CROSS", JoinKind::Inner),
            ];
            let named = kinds.into_iter().find(|kind| self.token.is(kind.0)).map(|kind| kind.1);
            if named.is_some() {
                self.advance()?;
                self.accept("OUTER")?;
                self.expect("JOIN")?;
            } else if !self.accept(",")? && !self.accept("JOIN")? {
                return Ok(sources);
            }
            if sources.len() == MOST_SOURCES {
                bail!(LimitExceeded, "a select joins at most {MOST_SOURCES} tables");
            }
            let (join, source) = (named.unwrap_or(JoinKind::Inner), self.source()?);
            if join != JoinKind::Inner && !self.token.is("ON") {
                return Err(self.expected("ON"));
            }
            sources.push(Source { join, on: self.clause("ON")?, ..source });
        }
    }

    fn source(&mut self) -> Result<Source> {
        if !self.token.is("(") {
            return self.table();
        }
        let relation = Relation::Selects(vec![(self.in_parentheses(Self::query)?, true)]);
        Ok(Source { relation, alias: self.alias()?.unwrap_or_default(), join: JoinKind::Inner, on: None })
    }

    fn table(&mut self) -> Result<Source> {
        let (name, mut index) = (self.name("a table")?, None);
        let alias = self.alias()?.unwrap_or_else(|| name.clone());
        if self.accept("USE")? {
            self.expect("INDEX")?;
            index = Some(self.in_parentheses(|it| {
                if it.token.is(")") { Ok(String::new()) } else { it.name("an index") }
            })?);
        }
        self.tables.push(name.clone());
        Ok(Source { relation: Relation::Table { name, index }, alias, join: JoinKind::Inner, on: None })
    }

    fn order_and_limit(&mut self, select: &mut Select) -> Result<()> {
        if self.accept("ORDER")? {
            self.expect("BY")?;
            select.order = self.list(|it| Ok((it.term()?, !it.accept("ASC")? && it.accept("DESC")?)))?;
            check_count(select.order.len())?;
        }
        if self.accept("LIMIT")? {
            let first = self.count()?;
            (select.offset, select.limit) = match self.accept(",")? {
                true => (first, Some(self.count()?)),
                false => (0, Some(first)),
            };
        }
        if select.offset == 0 && self.accept("OFFSET")? {
            select.offset = self.count()?;
        }
        Ok(())
    }

    fn count(&mut self) -> Result<u64> {
        let at = self.token.at;
        let count =
            if let TermKind::Constant(value) = self.term()?.kind { value.value().as_integer() } else { None };
        let count = count.and_then(|count| count.try_into().ok());
        count.ok_or_else(|| {
            locate(self.text, at, format_args!("expected a whole number that is not negative"))
        })
    }
}

fn check_count(columns: usize) -> Result<()> {
    if columns > MOST_COLUMNS {
        bail!(LimitExceeded, "a clause lists at most 1,000 columns");
    }
    Ok(())
}
