//! The rows of one table that a token reaches. A view that has bounds shows and changes no others.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::catalog::Table;
use super::keyspace::{self, Kind};
use super::view::View;
use crate::kv::{KeyRange, Snapshot, successor};
use crate::model::access::{Caller, Reach};
use crate::model::error::quoted;
use crate::model::key::{KeyColumn, KeyType};
use crate::model::value::{Owned, Value};
use crate::model::{Error, Result, key, order};
use crate::{bail, error};

#[derive(Clone)]
pub struct Bounds {
    /// The store's keys.
    pub rows: KeyRange,
    /// The same without their prefix.
    pub keys: KeyRange,
    /// The partition key, if all the rows have the same.
    pub partition: Option<Owned>,
}

impl Bounds {
    pub fn of(table: &Table, caller: &Caller) -> Result<Option<Self>> {
        let Some(Reach { start, end }) = caller.reach.as_deref() else { return Ok(None) };
        let (start, last) = (encode(table, start)?, encode(table, end)?);
        let partition =
            Some(key::partition(&start)).filter(|it| !it.is_empty() && *it == key::partition(&last));
        let partition = partition.map(|part| order::decode_key_part(part, &mut Vec::new()).into());
        let keys = KeyRange { start, end: successor(&last) };
        let [start, end] = [&keys.start, &keys.end].map(|key| Kind::Row.key(table.id, key));
        Ok(Some(Self { rows: KeyRange { start, end }, keys, partition }))
    }

    #[inline]
    pub fn has(&self, row_key: &[u8]) -> bool {
        self.keys.contains(row_key)
    }

    /// The start of the keys of the one partition, if there is only one.
    pub fn partition_prefix(&self) -> Option<&[u8]> {
        self.partition.as_ref().map(|_| key::partition(&self.keys.start))
    }
}

fn encode(table: &Table, bound: &[String]) -> Result<Vec<u8>> {
    if bound.len() > table.key.len() {
        bail!(Forbidden, "the token has a range of row keys, and table {} has none", quoted(&table.name));
    }
    let mut key = Vec::new();
    table.key.iter().zip(bound).try_for_each(|(column, text)| encode_part(column, text, &mut key))?;
    Ok(key)
}

fn encode_part(column: &KeyColumn, text: &str, out: &mut Vec<u8>) -> Result<()> {
    let unfit =
        |kind| error!(Forbidden, "the token's bound {} is not {kind}", quoted(text)).in_column(&column.name);
    match column.kind {
        KeyType::String => order::encode(Value::String(text.as_bytes()), out),
        KeyType::Binary => {
            order::encode(Value::Binary(&STANDARD.decode(text).map_err(|_| unfit("base64"))?), out)
        }
        _ => order::encode(Value::Int64(text.parse().map_err(|_| unfit("an integer"))?), out),
    }
    Ok(())
}

fn outside() -> Error {
    error!(Forbidden, "the key is outside the token's range")
}

impl<S: Snapshot> View<S> {
    /// Limits what follows to the rows of `table` that `caller` reaches.
    pub fn confine(&mut self, table: &Table, caller: &Caller) -> Result<()> {
        // Only a server has tokens, and this keeps their code out of a page.
        self.bounds = if cfg!(feature = "service") { Bounds::of(table, caller)? } else { None };
        Ok(())
    }

    /// `key` is the store's.
    pub fn check_reach(&self, key: &[u8]) -> Result<()> {
        if self.reaches(keyspace::rest(key)) { Ok(()) } else { Err(outside()) }
    }

    #[inline(always)]
    pub fn reaches(&self, row_key: &[u8]) -> bool {
        !cfg!(feature = "service") || self.bounds.as_ref().is_none_or(|bounds| bounds.has(row_key))
    }

    /// The store's keys of the rows within reach.
    pub fn rows_in_reach(&self, table: &Table) -> KeyRange {
        self.bounds.as_ref().map_or_else(|| Kind::Row.range(table.id), |bounds| bounds.rows.clone())
    }
}
