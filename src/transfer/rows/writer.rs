//! Writes a query's rows, a page at a time.

use std::rc::Rc;

use hashbrown::HashMap;

use super::csv::TYPE_SUFFIX;
use super::guess::Guess;
use super::records::{defuse, write_record};
use super::scalar::{Type, spell};
use super::{BOM, Format, json, key_of};
use crate::model::Result;
use crate::model::parse::Input;
use crate::model::value::{Owned, Value};
use crate::transfer::{Port, Progress, ask};
use crate::{bail, error};

/// What a spreadsheet can hold.
const MOST_COLUMNS: usize = 16_384;

struct Column {
    name: String,
    /// That of its first value.
    kind: Option<Type>,
    guess: Guess,
    is_key: bool,
    /// An import would not give its values back without a column of their types.
    has_types: bool,
}

pub struct Writer {
    port: Rc<dyn Port>,
    table: Owned,
    query: Owned,
    format: Format,
    /// `undefined` at the start, and `None` after the end.
    token: Option<Owned>,
    columns: Vec<Column>,
    places: HashMap<Vec<u8>, usize>,
}

impl Writer {
    pub async fn start(port: Rc<dyn Port>, table: &str, options: Input<'_>) -> Result<Self> {
        let options = options.options(&["format", "where", "select", "onProgress"])?;
        let format = options.required("format").choice(&Format::NAMES)?;
        let query = Owned::object(
            ["where", "select"].into_iter().filter_map(|name| Some((name, options.get(name)?.owned()))),
        );
        let key = key_of(&port, table).await?;
        let (table, token) = (Owned::text(table), Some(Value::Absent.into()));
        let mut writer =
            Self { port, table, query, format, token, columns: Vec::new(), places: HashMap::new() };
        for column in key {
            writer.column(column.name.as_bytes())?.is_key = true;
        }
        for name in options.parse("select", Input::columns)?.unwrap_or_default() {
            writer.column(name.as_bytes())?;
        }
        Ok(writer)
    }

    fn column(&mut self, name: &[u8]) -> Result<&mut Column> {
        let place = *self.places.entry_ref(name).or_insert(self.columns.len());
        if place == MOST_COLUMNS {
            bail!(
                LimitExceeded,
                "a CSV file has at most {MOST_COLUMNS} columns; select some, or export JSON"
            );
        } else if place == self.columns.len() {
            let name = String::from_utf8_lossy(name).into();
            self.columns.push(Column {
                name,
                kind: None,
                guess: Guess::default(),
                is_key: false,
                has_types: false,
            });
        }
        Ok(&mut self.columns[place])
    }

    async fn page(&self, token: Owned) -> Result<(Owned, Option<Owned>)> {
        ask(&self.port, "page", [self.table.clone(), self.query.clone(), Owned::object([("token", token)])])
            .await
    }

    /// Reads all the rows, since any may have another column.
    async fn write_header(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let mut token = self.token.clone().or(Some(Value::Absent.into()));
        while let Some(next) = token {
            let rows;
            (rows, token) = self.page(next).await?;
            for row in rows.items() {
                for (name, value) in row.fields() {
                    let (column, (kind, text)) = (self.column(name)?, spell(value.value()));
                    column.has_types |=
                        text.trim().is_empty() || !column.is_key && *column.kind.get_or_insert(kind) != kind;
                    if !column.has_types && !column.is_key {
                        column.guess.add(0, &text, None);
                    }
                }
            }
        }
        for column in &mut self.columns {
            column.has_types |= column.name != column.name.trim() || column.name == "Timestamp";
            column.has_types |= column.kind.is_some_and(|kind| kind != column.guess.kind());
            if column
                .name
                .strip_suffix(TYPE_SUFFIX)
                .is_some_and(|base| self.places.contains_key(base.as_bytes()))
            {
                return Err(error!(InvalidArgument, "in CSV it would pass for another's types; export JSON")
                    .in_column(&column.name));
            }
        }
        let names = |column: &Column| {
            [Some(column.name.clone()), column.has_types.then(|| column.name.clone() + TYPE_SUFFIX)]
        };
        // Without it, Excel takes the file for a local encoding.
        out.extend(BOM.bytes());
        write_record(self.columns.iter().flat_map(names).flatten().map(|name| defuse(&name)), out);
        Ok(())
    }

    fn write_csv(&self, row: &Owned, out: &mut Vec<u8>) -> Result<()> {
        let mut cells = vec![None; self.columns.len()];
        for (name, value) in row.fields() {
            let added =
                || error!(Conflict, "it was first written during the export; export again").in_column(name);
            cells[*self.places.get(name).ok_or_else(added)?] = Some(spell(value.value()));
        }
        let fields = |(cell, column): (Option<(Type, String)>, &Column)| {
            let (kind, text) = cell.map_or(("", String::new()), |(kind, text)| {
                (kind.name(), if kind.is_free_text() { defuse(&text) } else { text })
            });
            [Some(text), column.has_types.then(|| kind.to_owned())]
        };
        write_record(cells.into_iter().zip(&self.columns).flat_map(fields).flatten(), out);
        Ok(())
    }

    pub async fn next(&mut self, progress: &mut Progress) -> Result<Option<Vec<u8>>> {
        let Some(token) = self.token.take() else { return Ok(None) };
        let mut out = Vec::new();
        match self.format {
            _ if !token.packed().is_absent() => {}
            Format::Csv => self.write_header(&mut out).await?,
            Format::Json => out.push(b'['),
            Format::JsonLines => {}
        }
        let rows;
        (rows, self.token) = self.page(token).await?;
        for row in rows.items() {
            let text = || serde_json::Value::from(json::fields_to_json(row.fields())).to_string();
            match self.format {
                Format::Csv => self.write_csv(&row, &mut out)?,
                Format::Json => {
                    out.extend([if progress.rows == 0 { "\n" } else { ",\n" }, &text()].concat().bytes())
                }
                Format::JsonLines => out.extend(text().bytes().chain(*b"\n")),
            }
            progress.rows += 1;
        }
        if self.format == Format::Json && self.token.is_none() {
            out.extend(b"\n]\n");
        }
        Ok(Some(out))
    }
}
