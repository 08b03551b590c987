//! A statement's rows, column by column, as a FlatBuffer.

use flatbuffers::{
    FlatBufferBuilder, TableFinishedWIPOffset, WIPOffset, field_index_to_field_offset as slot,
};

use crate::model::Result;
use crate::model::value::{Owned, Value};
use crate::sql::to_json;
use crate::table::{PutField, Row, Sink};

/// Its number is both its code and the slot of its values.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Long = 1,
    Boolean,
    Double,
    String,
    Binary,
}

impl Type {
    pub fn declared(name: &str) -> Option<Self> {
        Some(match name.split('(').next()? {
            "bigint" => Self::Long,
            "bool" | "boolean" => Self::Boolean,
            "double" => Self::Double,
            "varchar" | "mediumtext" | "text" | "json" | "datetime" => Self::String,
            "varbinary" | "mediumblob" => Self::Binary,
            _ => return None,
        })
    }

    fn holds(self, value: Value<'_>) -> bool {
        match self {
            Self::Long => value.as_integer().is_some(),
            Self::Boolean => matches!(value, Value::Bool(_)),
            Self::Double => value.as_number().is_some(),
            Self::Binary => matches!(value, Value::Binary(_)),
            Self::String => true,
        }
    }
}

struct Column {
    name: String,
    declared: Option<Type>,
    /// It may lack the last rows.
    values: Vec<Option<Owned>>,
}

pub struct ResultSet {
    columns: Vec<Column>,
    rows: usize,
    bytes: usize,
    pub charge: Option<Box<dyn FnMut(usize) -> Result<()>>>,
}

impl ResultSet {
    pub fn new(columns: impl Iterator<Item = (String, Option<Type>)>) -> Self {
        let columns = columns.map(|(name, declared)| Column { name, declared, values: Vec::new() }).collect();
        Self { columns, rows: 0, bytes: 0, charge: None }
    }

    /// The values are in the order of the columns, as far as those are known.
    pub fn add_row<'a>(&mut self, fields: impl Iterator<Item = (&'a [u8], Owned)>) {
        for (at, (name, value)) in fields.enumerate() {
            if at == self.columns.len() {
                self.columns.push(Column {
                    name: String::from_utf8_lossy(name).into(),
                    declared: None,
                    values: Vec::new(),
                });
            }
            self.bytes += value.0.len() + 64;
            self.columns[at].values.resize(self.rows, None);
            self.columns[at]
                .values
                .push(Some(value).filter(|value| !matches!(value.value(), Value::Null | Value::Absent)));
        }
        self.rows += 1;
    }

    pub fn encode(mut self) -> Vec<u8> {
        let mut builder = FlatBufferBuilder::new();
        let columns: Vec<_> =
            self.columns.iter_mut().map(|column| column.encode(self.rows, &mut builder)).collect();
        let (columns, table) = (builder.create_vector(&columns), builder.start_table());
        builder.push_slot_always(slot(0), columns);
        builder.push_slot_always(slot(1), self.rows as i64);
        let root = builder.end_table(table);
        builder.finish_minimal(root);
        builder.finished_data().to_vec()
    }
}

impl Column {
    /// The declared type if every value is of it, and else the narrowest that they all are.
    fn kind(&self) -> Type {
        let values = || self.values.iter().flatten().map(Owned::value);
        let has_fraction_type =
            values().any(|value| matches!(value, Value::Double(number) if number.abs() <= i32::MAX.into()));
        let guesses = [Type::Long, Type::Double, Type::Boolean, Type::Binary]
            .into_iter()
            .skip(has_fraction_type.into());
        let mut kinds = self.declared.into_iter().chain(guesses.filter(|_| values().next().is_some()));
        kinds.find(|kind| values().all(|value| kind.holds(value))).unwrap_or(Type::String)
    }

    fn encode(
        &mut self,
        rows: usize,
        builder: &mut FlatBufferBuilder<'_>,
    ) -> WIPOffset<TableFinishedWIPOffset> {
        self.values.resize(rows, None);
        let (kind, values) = (self.kind(), || {
            self.values.iter().map(|value| value.as_ref().map_or(Value::Null, Owned::value))
        });
        let list = match kind {
            Type::Long => builder
                .create_vector_from_iter(values().map(|it| it.as_integer().unwrap_or(0)))
                .as_union_value(),
            Type::Boolean => builder
                .create_vector_from_iter(values().map(|it| matches!(it, Value::Bool(true))))
                .as_union_value(),
            Type::Double => builder
                .create_vector_from_iter(values().map(|it| it.as_number().unwrap_or(0.0)))
                .as_union_value(),
            Type::String => {
                let spell = |value| {
                    if let serde_json::Value::String(text) = to_json(value) {
                        text
                    } else {
                        to_json(value).to_string()
                    }
                };
                let texts: Vec<_> = values().map(|value| builder.create_string(&spell(value))).collect();
                builder.create_vector(&texts).as_union_value()
            }
            Type::Binary => {
                let mut wrap = |value| {
                    let (bytes, table) = (
                        builder.create_vector(if let Value::Binary(bytes) = value { bytes } else { &[] }),
                        builder.start_table(),
                    );
                    builder.push_slot_always(slot(0), bytes);
                    builder.end_table(table)
                };
                let wrapped: Vec<_> = values().map(&mut wrap).collect();
                builder.create_vector(&wrapped).as_union_value()
            }
        };
        let (nulls, name) = (
            builder.create_vector_from_iter(self.values.iter().map(Option::is_none)),
            builder.create_string(&self.name),
        );
        let table = builder.start_table();
        builder.push_slot_always(slot(0), nulls);
        builder.push_slot_always(slot(kind as u16), list);
        let (values, table) = (builder.end_table(table), builder.start_table());
        builder.push_slot_always(slot(0), name);
        builder.push_slot_always(slot(1), kind as i8);
        builder.push_slot_always(slot(2), values);
        builder.end_table(table)
    }
}

impl Sink for ResultSet {
    fn row(&mut self, _: Option<&Row<'_>>, _: bool) -> Result<()> {
        Ok(())
    }

    fn object(&mut self, fields: &mut dyn FnMut(&mut PutField<'_>)) -> Result<()> {
        let mut row = Vec::new();
        fields(&mut |_, name, value| row.push((name.to_vec(), Owned::from(value))));
        self.add_row(row.iter().map(|(name, value)| (&name[..], value.clone())));
        self.charge.as_mut().map_or(Ok(()), |charge| charge(self.bytes))
    }

    fn reset(&mut self) {
        self.columns.iter_mut().for_each(|column| column.values.clear());
        self.rows = 0;
    }
}
