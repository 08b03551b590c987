//! The definitions of all tables, with the state of their background work.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::dictionary::Dictionary;
use super::keyspace::{self, Id, Kind};
use super::record::Header;
use crate::error;
use crate::kv::{CONTINUE, Draft, KeyRange, Snapshot};
use crate::model::access::{Policy, Properties};
use crate::model::codec::{count, deserialize, serialize};
use crate::model::error::quoted;
use crate::model::key::{KeyColumn, KeyType};
use crate::model::reply::Revision;
use crate::model::schema::{IndexSpec, Settings, TunnelMode, TunnelSpec};
use crate::model::search::SearchSpec;
use crate::model::{Error, Result, limits};

/// Copied on write. Tables that a commit leaves alone are shared with the catalog before it.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub root: Root,
    /// In order of id.
    pub tables: Vec<Rc<Table>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Root {
    /// Rises with every change, so that one look-up tells whether a cached catalog is current.
    #[serde(deserialize_with = "count")]
    pub version: u64,
    pub last_id: Id,
    /// The keys of dropped things that are still to be deleted.
    pub garbage: Vec<(Vec<u8>, Vec<u8>)>,
    pub properties: Properties,
    /// When the ledger is next swept, and from which key.
    pub ledger_sweep: Option<(i64, Vec<u8>)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Table {
    /// In the keys of its rows. A synced table gets a new one with each snapshot.
    pub id: Id,
    /// Its first id, in the keys of all that outlasts a snapshot.
    pub lineage: Id,
    pub name: String,
    pub key: Vec<KeyColumn>,
    pub settings: Settings,
    pub dictionary: Rc<Dictionary>,
    /// A shard learns names here instead, and spells them out, so that its rows mean the same in any other.
    pub spelt: Rc<Dictionary>,
    pub indexes: Vec<Index>,
    pub tunnels: Vec<Tunnel>,
    pub search_indexes: Vec<SearchIndex>,
    /// Limits that have since been raised, until a sweep has applied them.
    pub cuts: Vec<Cut>,
    pub sweep_due: Option<i64>,
    pub sweep: Option<Sweep>,
    pub log_trim_due: Option<i64>,
    pub policies: Vec<Policy>,
    /// On a server, once a device has pulled: the change after which the log is good for devices.
    pub feed_start: Option<u64>,
    /// On a device, if the table is synced.
    pub replica: Option<Replica>,
    /// It has been synced, and is no longer. Its rows may thus be older than the server's.
    pub is_detached: bool,
    /// Hidden while it is filled: by an import, or by a snapshot for the table of the same lineage.
    pub is_staged: bool,
    /// For a staged table that an import is filling: when it is taken to have been given up.
    pub abandoned_at: Option<i64>,
    /// What other protocols keep about the table, by name.
    pub foreign: Vec<(String, Vec<u8>)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Replica {
    /// What the app asked for. With its first snapshot, the table gets the server's settings.
    pub declared: Settings,
    pub is_governed: bool,
    /// How far the server's clock is ahead of this device's.
    pub skew: i64,
    /// The key from which the rows that were there before `synced` are still to be queued.
    pub adopting: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Index {
    pub id: Id,
    pub spec: IndexSpec,
    /// The row key from which the backfill goes on. `None` once it is done.
    pub backfill: Option<Vec<u8>>,
    /// Some row has been left out, so the index cannot stand in for the table.
    pub has_gaps: bool,
    /// Some value was too long to fit whole, so the entries may be out of order.
    pub is_clipped: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SearchIndex {
    pub id: Id,
    pub spec: Rc<SearchSpec>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tunnel {
    pub id: Id,
    pub spec: TunnelSpec,
    /// The last change before the tunnel was made.
    pub start: u64,
}

/// What was hidden when a limit was raised stays hidden, in the rows written before then.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cut {
    pub before: Revision,
    pub retention: Retention,
}

/// Which versions of a column count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retention {
    pub oldest: i64,
    pub max_versions: u32,
}

/// A pass over the table that is under way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sweep {
    pub began: Revision,
    pub next_key: Vec<u8>,
}

impl Table {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let table: Self = deserialize(bytes, "a table's definition")?;
        if table.is_sound() { Ok(table) } else { Err(Error::corrupt("a table's definition is past a limit")) }
    }

    /// Whether it is within the limits that all other code takes for granted.
    pub fn is_sound(&self) -> bool {
        let is_replica_sound =
            |it: &Replica| it.declared.is_sound() && it.skew.unsigned_abs() <= 2 * limits::LATEST_TIME as u64;
        (1..=limits::KEY_COLUMNS).contains(&self.key.len())
            && self.settings.is_sound()
            && self.replica.as_ref().is_none_or(is_replica_sound)
            && self.indexes.iter().all(|index| (1..=limits::INDEX_COLUMNS).contains(&index.spec.key.len()))
            && self.tunnels.iter().all(|tunnel| tunnel.spec.is_sound())
            && self.search_indexes.iter().all(|index| index.spec.is_sound())
    }

    pub fn key_position(&self, column: &[u8]) -> Option<usize> {
        self.key.iter().position(|key| key.name.as_bytes() == column)
    }

    /// The key's, and then those that have been written often enough to be learnt.
    pub fn known_columns(&self) -> impl Iterator<Item = &[u8]> {
        self.key
            .iter()
            .map(|column| column.name.as_bytes())
            .chain(self.dictionary.names())
            .chain(self.spelt.names())
    }

    pub fn automatic_position(&self) -> Option<usize> {
        self.key.iter().position(|column| column.kind == KeyType::AutoIncrement)
    }

    #[inline(always)]
    pub fn skew(&self) -> i64 {
        self.replica.as_ref().map_or(0, |replica| replica.skew)
    }

    /// What to add to a version to get the time, on the local clock, at which it expires.
    #[inline]
    pub fn lifetime(&self) -> Option<i64> {
        self.settings.ttl_millis().map(|ttl| ttl - self.skew())
    }

    #[inline]
    pub fn current_retention(&self, now: i64) -> Retention {
        let oldest = self.lifetime().map_or(0, |lifetime| now - lifetime + 1);
        Retention { oldest, max_versions: self.settings.max_versions }
    }

    /// The limits in force at `now` for a row. One with unsent writes does not expire.
    #[inline(always)]
    pub fn retention(&self, header: Header, now: i64) -> Retention {
        let mut current = self.current_retention(now);
        if header.is_pending() {
            current.oldest = 0;
        }
        self.cuts.iter().filter(|cut| header.revision < cut.before).fold(current, |kept, cut| Retention {
            oldest: kept.oldest.max(cut.retention.oldest),
            max_versions: kept.max_versions.min(cut.retention.max_versions),
        })
    }

    /// Whether a column can be stored, and indexed, and yet be gone.
    pub fn can_expire(&self) -> bool {
        self.settings.ttl_seconds.is_some() || self.cuts.iter().any(|cut| cut.retention.oldest > 0)
    }

    pub fn index(&self, name: &str) -> Result<&Index> {
        let index = self.indexes.iter().find(|index| index.spec.name == name);
        index.ok_or_else(|| {
            error!(IndexNotFound, "table {} has no index {}", quoted(&self.name), quoted(name))
        })
    }

    /// With no name, the only one.
    pub fn search_index(&self, name: Option<&str>) -> Result<&SearchIndex> {
        let (table, mut all) = (quoted(&self.name), self.search_indexes.iter());
        match (name, &self.search_indexes[..]) {
            (None, [only]) => Ok(only),
            (None, []) => Err(error!(IndexNotFound, "table {table} has no search index")),
            (None, _) => Err(error!(
                InvalidArgument,
                "table {table} has several search indexes, so index must name one"
            )),
            (Some(name), _) => all
                .find(|index| index.spec.name == name)
                .ok_or_else(|| error!(IndexNotFound, "table {table} has no search index {}", quoted(name))),
        }
    }

    pub fn tunnel(&self, name: &str) -> Result<&Tunnel> {
        let tunnel = self.tunnels.iter().find(|tunnel| tunnel.spec.name == name);
        tunnel.ok_or_else(|| {
            error!(TunnelNotFound, "table {} has no tunnel {}", quoted(&self.name), quoted(name))
        })
    }

    #[inline]
    pub fn has_log(&self) -> bool {
        self.feed_start.is_some() || self.followers().next().is_some()
    }

    /// The tunnels that read the change log.
    pub fn followers(&self) -> impl Iterator<Item = &Tunnel> {
        self.tunnels.iter().filter(|tunnel| tunnel.spec.mode != TunnelMode::Full)
    }
}

/// Names match whatever their case.
pub fn is_same_name(left: &str, right: &str) -> bool {
    left.chars().rev().flat_map(char::to_lowercase).eq(right.chars().rev().flat_map(char::to_lowercase))
}

impl Catalog {
    pub fn find(&self, name: &str) -> Option<&Rc<Table>> {
        let is_like = |table: &&Rc<Table>| is_same_name(&table.name, name);
        self.visible().find(|table| table.name == name).or_else(|| self.visible().find(is_like))
    }

    #[inline]
    pub fn visible(&self) -> impl Iterator<Item = &Rc<Table>> {
        self.tables.iter().filter(|table| !table.is_staged)
    }

    /// The visible tables, in order of creation.
    pub fn listed(&self) -> impl Iterator<Item = &Rc<Table>> {
        self.visible()
            .map(|table| (table.lineage, table))
            .collect::<std::collections::BTreeMap<_, _>>()
            .into_values()
    }

    pub fn table(&self, name: &str) -> Result<Rc<Table>> {
        self.find(name).cloned().ok_or_else(|| error!(TableNotFound, "there is no table {}", quoted(name)))
    }

    pub fn by_id(&self, id: Id) -> Option<&Rc<Table>> {
        self.tables.get(self.tables.binary_search_by_key(&id, |table| table.id).ok()?)
    }

    pub fn new_id(&mut self) -> Id {
        self.root.last_id = self.root.last_id.saturating_add(1);
        self.root.last_id
    }

    /// Has the keys in `range` deleted in the background.
    pub fn discard(&mut self, range: KeyRange) {
        self.root.garbage.push((range.start, range.end));
    }

    /// The catalog in `data`, which is `known` unless the root says otherwise.
    pub async fn load<S: Snapshot>(
        data: &Draft<S>,
        root: Option<&[u8]>,
        known: Rc<Self>,
    ) -> Result<Rc<Self>> {
        let root: Root = root.map(|root| deserialize(root, "the catalog")).transpose()?.unwrap_or_default();
        if root.version == known.root.version {
            return Ok(known);
        }
        let mut by_id = std::collections::BTreeMap::new();
        let mut add = |_: &[u8], value: &[u8]| {
            let table = Table::decode(value)?;
            by_id.insert(table.id, Rc::new(table));
            CONTINUE
        };
        data.each(&KeyRange::prefixed(&[Kind::Table as u8]), &mut add).await?;
        Ok(Rc::new(Self { root, tables: by_id.into_values().collect() }))
    }

    /// Stages what differs from `before`.
    pub fn save<S: Snapshot>(&mut self, before: &Self, data: &mut Draft<S>) {
        self.root.version = before.root.version + 1;
        data.put(keyspace::ROOT, &serialize(&self.root));
        for table in before.tables.iter().filter(|table| self.by_id(table.id).is_none()) {
            data.delete(&Kind::Table.key(table.id, &[]));
        }
        for table in &self.tables {
            if !before.by_id(table.id).is_some_and(|old| Rc::ptr_eq(old, table)) {
                data.put(&Kind::Table.key(table.id, &[]), &serialize(table));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_definition_is_held_to_the_limits() {
        let table =
            Table { key: vec![KeyColumn { name: "id".into(), kind: KeyType::String }], ..Table::default() };
        let endless = Settings { ttl_seconds: Some(i64::MAX), ..Settings::default() };
        assert!(Table::decode(&serialize(&table)).is_ok());
        for altered in [
            Table { key: Vec::new(), ..table.clone() },
            Table { settings: endless, ..table.clone() },
            Table { replica: Some(Replica { skew: i64::MIN, ..Replica::default() }), ..table.clone() },
        ] {
            assert!(Table::decode(&serialize(&altered)).is_err());
        }
    }
}
