//! One table's rows as CSV, JSON or JSON Lines.

mod csv;
mod guess;
mod json;
mod reader;
mod records;
mod scalar;
mod writer;

use std::rc::Rc;

use self::guess::Leanings;
pub use self::reader::Reader;
use self::scalar::{Habits, Type};
pub use self::writer::Writer;
use super::{Port, ask};
use crate::error;
use crate::model::key::{KeyColumn, KeyType};
use crate::model::value::{Owned, Value};
use crate::model::{Result, limits, parse};

const ROW_BYTES: usize = limits::SYNCED_WRITE_BYTES;
const AZURE_KEYS: [&str; 2] = ["PartitionKey", "RowKey"];
const BOM: &str = "\u{feff}";

type Emit<'a> = dyn FnMut(Owned) -> Result<()> + 'a;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Csv,
    Json,
    JsonLines,
}

impl Format {
    const NAMES: [(&str, Self); 3] = [("csv", Self::Csv), ("json", Self::Json), ("jsonl", Self::JsonLines)];
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| error!(InvalidFile, "it is not UTF-8 text; save the file as UTF-8"))
}

async fn key_of(port: &Rc<dyn Port>, table: &str) -> Result<Vec<KeyColumn>> {
    parse::described_key(ask(port, "describeTable", [Owned::text(table)]).await?.1)
}

/// What a file's columns are matched with.
struct Layout {
    key: Vec<KeyColumn>,
    types: Vec<(String, Type)>,
    /// The columns of the table's first rows, and whether all their values are text.
    seen: std::collections::BTreeMap<String, bool>,
    leanings: Leanings,
}

impl Layout {
    fn learn_from(&mut self, rows: &Owned) {
        for row in rows.items() {
            for (name, value) in row.fields() {
                *self.seen.entry(String::from_utf8_lossy(name).into()).or_insert(true) &=
                    matches!(value.value(), Value::String(_));
            }
        }
    }

    /// Azure's names stand for a key of two columns.
    fn key_named<'a>(&'a self, name: &'a str) -> &'a str {
        let by_azure = AZURE_KEYS.iter().position(|key| *key == name).filter(|_| self.key.len() == 2);
        let own = self.key.iter().find(|column| crate::table::is_same_name(&column.name, name));
        own.or(by_azure.map(|at| &self.key[at])).map_or(name, |column| &column.name)
    }

    /// As the table spells it, if that differs only in case.
    fn column_named<'a>(&'a self, name: &'a str) -> &'a str {
        let mut known = self.types.iter().map(|it| &it.0).chain(self.seen.keys());
        match self.key_named(name) {
            same if same == name && !self.seen.contains_key(name) => {
                known.find(|known| crate::table::is_same_name(known, name)).map_or(name, |known| known)
            }
            key => key,
        }
    }

    fn type_of(&self, name: &str) -> Option<Type> {
        match self.key.iter().find(|column| column.name == name).map(|column| column.kind) {
            Some(KeyType::String) => Some(Type::String),
            Some(KeyType::Binary) => Some(Type::Binary),
            Some(_) => Some(Type::Bigint),
            None => self.types.iter().find(|it| it.0 == name).map(|it| it.1),
        }
    }

    fn holds_text(&self, name: &str) -> bool {
        self.seen.get(name) == Some(&true)
    }

    /// For a value that has no column of others to go by.
    fn habits(&self) -> Habits {
        let Leanings { has_decimal_comma, is_day_first } = self.leanings;
        Habits {
            has_decimal_comma: has_decimal_comma == Some(true),
            is_day_first: is_day_first == Some(true),
        }
    }
}
