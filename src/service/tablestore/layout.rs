//! A table, or an index that is read like one, as Tablestore sees it.

use std::rc::Rc;

use bytes::Bytes;
use prost::Message;

use super::Call;
use super::fault::{fault, invalid};
use super::wire::plain_buffer::{Cell, Content};
use super::wire::tables::{DefinedColumn, IndexMeta, TableMeta};
use super::wire::{choice, decode};
use crate::error;
use crate::kv::{Store, successor};
use crate::model::error::quoted;
use crate::model::key::{KeyColumn, KeyType};
use crate::model::value::{Owned, Value, tag};
use crate::model::{Error, Result, order};
use crate::table::catalog::{Index, Table};

const KEY_BYTES: usize = 1024;

/// What only this protocol knows of a table is kept with it as messages, under these names.
pub mod note {
    pub const META: &str = "ots meta";
    pub const THROUGHPUT: &str = "ots throughput";
    pub const STREAM: &str = "ots stream";
    /// These are followed by a name.
    pub const INDEX: &str = "ots index ";
    pub const SEARCH: &str = "ots search ";
    pub const MAPPING: &str = "ots mapping ";
}

pub type Note = (String, Option<Vec<u8>>);

pub fn noting(name: impl Into<String>, message: &impl Message) -> Note {
    (name.into(), Some(message.encode_to_vec()))
}

pub fn note_of<M: Message + Default>(table: &Table, name: &str) -> Option<M> {
    decode(&Bytes::copy_from_slice(&table.foreign.iter().find(|note| note.0 == name)?.1)).ok()
}

pub fn check_name<'a>(name: &'a [u8], what: &str) -> Result<&'a str> {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let is_valid = matches!(name, [first, ..] if !first.is_ascii_digit())
        && name.len() <= 255
        && name.iter().all(is_letter);
    str::from_utf8(name)
        .ok()
        .filter(|_| is_valid)
        .ok_or_else(|| invalid(format_args!("Invalid {what} name: {}.", quoted(name))))
}

/// The tags of the values that count as the same type as `value`.
pub fn kin_of(value: Value<'_>) -> &'static [u8] {
    match value {
        Value::Int32(_) | Value::Int64(_) => &[tag::INT32, tag::INT64],
        Value::Double(_) => &[tag::DOUBLE],
        Value::Bool(_) => &[tag::FALSE, tag::TRUE],
        Value::String(_) => &[tag::STRING],
        _ => &[tag::BINARY],
    }
}

impl DefinedColumn {
    /// A value of the column's type.
    pub fn example(&self) -> Result<Value<'static>> {
        let examples = [Value::Int64(0), Value::Double(0.0), Value::Bool(false), Value::String(&[])];
        if self.kind == 7 {
            Ok(Value::Binary(&[]))
        } else {
            choice(self.kind, 1, &examples, "type of column")
        }
    }
}

pub fn fits_key(kind: KeyType, value: Value<'_>) -> bool {
    matches!(
        (kind, value),
        (KeyType::String, Value::String(_))
            | (KeyType::Binary, Value::Binary(_))
            | (KeyType::Integer | KeyType::AutoIncrement, Value::Int64(_))
    )
}

pub struct Layout {
    pub table: Rc<Table>,
    pub index: Option<IndexMeta>,
    /// For an index, its own columns and then the rest of the table's key.
    pub key: Vec<KeyColumn>,
    pub defined: Vec<DefinedColumn>,
}

pub fn index_meta(table: &Table, index: &Index) -> IndexMeta {
    let (spec, is_local) = (&index.spec, index.spec.key[0] == table.key[0].name);
    let (update_mode, kind) = note_of::<IndexMeta>(table, &[note::INDEX, &spec.name].concat())
        .map_or((is_local.into(), is_local.into()), |given| (given.update_mode, given.kind));
    let rest = table.key.iter().map(|column| column.name.clone()).filter(|name| !spec.key.contains(name));
    IndexMeta {
        name: spec.name.clone(),
        key: spec.key.iter().cloned().chain(rest).collect(),
        covered: spec.include.clone().unwrap_or_default(),
        update_mode,
        kind,
        phase: Some(if index.backfill.is_some() { 1 } else { 2 }),
    }
}

fn mismatch(cause: impl std::fmt::Display) -> Error {
    error!(InvalidKey, "{cause}")
}

impl Layout {
    pub fn of(table: Rc<Table>) -> Self {
        let defined = note_of::<TableMeta>(&table, note::META).map(|meta| meta.defined).unwrap_or_default();
        Self { key: table.key.clone(), table, index: None, defined }
    }

    /// The key column that an index gets for this name.
    pub fn index_column(&self, name: &str) -> Result<KeyColumn> {
        let defined =
            self.defined.iter().find(|column| column.name == name).map(DefinedColumn::example).transpose()?;
        let mut kinds = [KeyType::Integer, KeyType::String, KeyType::Binary].into_iter();
        let kind = self.table.key.iter().find(|column| column.name == name).map(|column| column.kind);
        let kind = kind.or_else(|| kinds.find(|&kind| defined.is_some_and(|value| fits_key(kind, value))));
        let unfit = || {
            invalid(
                "An index's key needs key columns, or predefined columns of integers, strings or binaries.",
            )
            .in_column(name)
        };
        Ok(KeyColumn { name: name.to_owned(), kind: kind.ok_or_else(unfit)? })
    }

    /// Checks the names and types of a key's cells, which may be all that a range's bound has.
    pub fn check_key(&self, cells: &[Cell<'_>]) -> Result<()> {
        if cells.len() != self.key.len() {
            return Err(mismatch(format_args!(
                "Validate PK size fail. Input: {}, Meta: {}.",
                cells.len(),
                self.key.len()
            )));
        }
        self.key.iter().zip(cells).try_for_each(|(column, cell)| match cell.content {
            _ if cell.name != column.name.as_bytes() => Err(mismatch(format_args!(
                "Validate PK name fail. Input: {}, Meta: {}.",
                quoted(cell.name),
                quoted(&column.name)
            ))),
            Content::Value(Value::String(bytes) | Value::Binary(bytes)) if bytes.len() > KEY_BYTES => {
                Err(invalid("A key's value takes at most 1024 bytes.").in_column(cell.name))
            }
            Content::Value(value) if fits_key(column.kind, value) => Ok(()),
            Content::Lowest | Content::Highest | Content::Automatic => Ok(()),
            _ => Err(mismatch("Validate PK type fail.").in_column(cell.name)),
        })
    }

    /// The key's columns with their values, but for one that is to be assigned.
    pub fn key_values<'a>(&self, cells: &[Cell<'a>], may_assign: bool) -> Result<Vec<(&'a [u8], Value<'a>)>> {
        self.check_key(cells)?;
        let value = |(column, cell): (&KeyColumn, &Cell<'a>)| match cell.content {
            Content::Value(value) => Some(Ok((cell.name, value))),
            Content::Automatic if may_assign && column.kind == KeyType::AutoIncrement => None,
            _ => Some(Err(invalid("INF_MIN, INF_MAX and the auto-increment placeholder do not fit here.")
                .in_column(cell.name))),
        };
        self.key.iter().zip(cells).filter_map(value).collect()
    }

    pub fn key_object(&self, cells: &[Cell<'_>]) -> Result<Owned> {
        Ok(Owned::object(
            self.key_values(cells, false)?.into_iter().map(|(name, value)| (name, value.into())),
        ))
    }

    /// The encoded keys that the bound stands for: from the first, to just after the last.
    pub fn encode_bound(&self, cells: &[Cell<'_>]) -> Result<[Vec<u8>; 2]> {
        self.check_key(cells)?;
        let own = self.index.as_ref().map(|meta| self.table.index(&meta.name)).transpose()?;
        let (names, mut key) = (own.iter().flat_map(|index| &index.spec.key), Vec::new());
        for name in names.chain(self.table.key.iter().map(|column| &column.name)) {
            match cells.iter().find(|cell| cell.name == name.as_bytes()).map(|cell| cell.content) {
                Some(Content::Value(value)) => order::encode(value, &mut key),
                Some(Content::Lowest) => return Ok([key.clone(), key]),
                Some(Content::Highest) => return Ok([successor(&key), successor(&key)]),
                _ => return Err(invalid("A range's bound cannot have the auto-increment placeholder.")),
            }
        }
        Ok([key.clone(), successor(&key)])
    }
}

impl<S: Store> Call<'_, S> {
    /// Unlike the native API, it minds the case of the name.
    pub(super) fn table(&self, name: &str) -> Result<Rc<Table>> {
        let catalog = self.service.engine.known_catalog();
        match catalog.find(check_name(name.as_bytes(), "table")?).filter(|table| table.name == name) {
            Some(table) => Ok(table.clone()),
            None if self.index_named(name).is_some() => {
                Err(invalid("The operation is not allowed on an index table."))
            }
            None => Err(error!(TableNotFound, "there is no table {}", quoted(name))),
        }
    }

    pub(super) fn tables_or_all(&self, name: &Option<String>) -> Result<Vec<Rc<Table>>> {
        match name.as_ref().filter(|name| !name.is_empty()) {
            Some(name) => Ok(vec![self.table(name)?]),
            None => Ok(self.service.engine.known_catalog().listed().cloned().collect()),
        }
    }

    pub(super) fn index_named(&self, name: &str) -> Option<(Rc<Table>, Index)> {
        self.service
            .engine
            .known_catalog()
            .visible()
            .find_map(|table| Some((table.clone(), table.index(name).ok()?.clone())))
    }

    /// Of a table or of an index.
    pub(super) fn layout(&self, name: &str) -> Result<Layout> {
        let (table, index) = match self.table(name) {
            Ok(table) => return Ok(Layout::of(table)),
            Err(error) => self.index_named(name).ok_or(error)?,
        };
        if index.backfill.is_some() {
            return Err(fault("OTSTableNotReady", "The index is still being built."));
        }
        let (meta, layout) = (index_meta(&table, &index), Layout::of(table));
        let key = meta.key.iter().map(|name| layout.index_column(name)).collect::<Result<_>>()?;
        Ok(Layout { index: Some(meta), key, ..layout })
    }
}
