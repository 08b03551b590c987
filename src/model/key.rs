//! Primary keys: one to four typed columns, of which the first names the partition.

use serde::{Deserialize, Serialize};

use super::codec::Reader;
use super::parse::check_column_name;
use super::value::{Fields, Owned, Value};
use super::{Code, Result, limits, order};
use crate::{bail, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum KeyType {
    String,
    Integer,
    Binary,
    AutoIncrement,
}

impl KeyType {
    pub const NAMES: [(&str, Self); 4] = [
        ("string", Self::String),
        ("integer", Self::Integer),
        ("binary", Self::Binary),
        ("autoIncrement", Self::AutoIncrement),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: KeyType,
}

impl KeyColumn {
    /// Appends this column's part of the key of `row`.
    pub fn encode_from(&self, row: Fields<'_>, out: &mut Vec<u8>) -> Result<()> {
        match row.get(self.name.as_bytes()) {
            Some(value) => self.encode(value.value(), out),
            None => Err(error!(InvalidKey, "the key column is missing").in_column(&self.name)),
        }
    }

    pub fn encode(&self, value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
        self.check(value).map_err(|error| error.in_column(&self.name))?;
        order::encode(value, out);
        Ok(())
    }

    /// Checks that comparing this column with `value` could ever hold.
    pub fn check_comparable(&self, value: Value<'_>) -> Result<()> {
        let (rank, expected) = match self.kind {
            KeyType::String => (order::rank::STRING, "a string"),
            KeyType::Binary => (order::rank::BINARY, "a Uint8Array"),
            KeyType::Integer | KeyType::AutoIncrement => (order::rank::NUMBER, "an integer"),
        };
        match order::rank_of(value) {
            found if found == rank => Ok(()),
            order::rank::NAN => bail!(InvalidKey, "the key must be {expected}, not NaN"),
            _ => bail!(InvalidKey, "the key must be {expected}, not {}", value.describe()),
        }
    }

    fn check(&self, value: Value<'_>) -> Result<()> {
        self.check_comparable(value)?;
        let length = match value {
            Value::String(text) if text.len() > limits::KEY_LENGTH => utf16_length(text),
            Value::Binary(bytes) => bytes.len(),
            Value::Double(_) if value.as_integer().is_none() => {
                bail!(InvalidKey, "the key must be a whole number, and a bigint if it is past 2^53")
            }
            _ => 0,
        };
        if length > limits::KEY_LENGTH {
            bail!(InvalidKey, "the key has a length of {length}; the limit is {}", limits::KEY_LENGTH);
        }
        Ok(())
    }
}

/// The encoded columns of a key, first to last.
pub fn parts(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut reader = Reader(key);
    std::iter::from_fn(move || order::split_key_part(&mut reader))
}

pub fn partition(key: &[u8]) -> &[u8] {
    parts(key).next().unwrap_or_default()
}

/// What JavaScript gives as the `length` of this UTF-8 text.
#[inline]
pub fn utf16_length(text: &[u8]) -> usize {
    if text.is_ascii() {
        return text.len();
    }
    text.iter().map(|&byte| usize::from(byte & 0xc0 != 0x80) + usize::from(byte >= 0xf0)).sum()
}

/// Makes the checks of a put that need only the table's key.
pub fn check_row(key: &[KeyColumn], row: &Owned) -> Result<()> {
    for column in key {
        if column.kind != KeyType::AutoIncrement || row.fields().get(column.name.as_bytes()).is_some() {
            column.encode_from(row.fields(), &mut Vec::new())?;
        }
    }
    row.fields().try_for_each(|(name, value)| {
        check_column_name(name, Code::InvalidValue)?;
        value.check_storable().map_err(|error| error.in_column(name))
    })
}
