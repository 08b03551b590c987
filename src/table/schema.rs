//! Creating, altering and dropping tables, indexes and tunnels. Each is one small commit; what takes
//! time is left to [`super::chores`].

use std::rc::Rc;

use super::catalog::{Catalog, Cut, Index, Replica, SearchIndex, Table, Tunnel};
use super::keyspace::{Id, Kind};
use super::view::View;
use crate::bail;
use crate::kv::Snapshot;
use crate::model::command::SchemaChange;
use crate::model::error::quoted;
use crate::model::reply::{IndexInfo, TableInfo};
use crate::model::runtime::boxed;
use crate::model::schema::{IndexSpec, Settings, TableChange, TableSpec, TunnelSpec};
use crate::model::search::SearchSpec;
use crate::model::value::Owned;
use crate::model::{Result, limits};

impl<S: Snapshot> View<S> {
    pub async fn change_schema(&mut self, change: &SchemaChange) -> Result<()> {
        match change {
            SchemaChange::Declare(specs) => specs.iter().try_for_each(|spec| self.declare(spec)),
            SchemaChange::CreateTable(spec) => self.create(spec),
            SchemaChange::AlterTable { table, change } => {
                let table = self.catalog.table(table)?;
                if change.synced == Some(false) {
                    boxed(self.stop_syncing(&table)).await?;
                }
                self.alter(&*self.catalog.table(&table.name)?, change)
            }
            SchemaChange::DropTable { table, discards_unsent } => {
                let table = self.catalog.table(table)?;
                if !discards_unsent {
                    boxed(self.check_all_sent(&table)).await?;
                }
                self.edit_catalog().drop_table(&table);
                Ok(())
            }
            SchemaChange::SetPolicies { table, policies } => {
                self.edit_table(self.catalog.table(table)?.id, &mut |table| {
                    table.policies.clone_from(policies)
                });
                Ok(())
            }
            SchemaChange::SetProperties(change) => {
                self.edit_catalog().root.properties.change(change);
                Ok(())
            }
            SchemaChange::CreateTunnel { table, spec } => {
                self.create_tunnel(&*self.catalog.table(table)?, spec)
            }
            SchemaChange::DropTunnel { table, tunnel } => {
                self.drop_tunnel(&*self.catalog.table(table)?, tunnel)
            }
        }
    }

    fn create(&mut self, spec: &TableSpec) -> Result<()> {
        if let Some(table) = self.catalog.find(&spec.name) {
            bail!(AlreadyExists, "table {} exists already", quoted(&table.name));
        }
        self.add_table(spec).and_then(|id| self.change_foreign(id, &spec.change))
    }

    /// Only a server has other protocols, and this keeps their code out of a page.
    fn change_foreign(&mut self, id: Id, change: &TableChange) -> Result<()> {
        if !cfg!(feature = "tablestore") {
            return Ok(());
        }
        for (name, note) in &change.foreign {
            self.edit_table(id, &mut |table| {
                table.foreign.retain(|kept| kept.0 != *name);
                table.foreign.extend(note.clone().map(|note| (name.clone(), note)));
            });
        }
        for (name, spec) in &change.tunnels {
            let Some(table) = self.catalog.by_id(id).cloned() else { break };
            match (table.tunnels.iter().position(|tunnel| tunnel.spec.name == *name), spec) {
                (Some(at), Some(spec)) => {
                    self.edit_table(id, &mut |table| table.tunnels[at].spec = spec.clone())
                }
                (None, Some(spec)) => self.create_tunnel(&table, spec)?,
                (Some(_), None) => self.drop_tunnel(&table, name)?,
                (None, None) => {}
            }
        }
        Ok(())
    }

    /// Whatever other tables are called.
    pub(super) fn add_table(&mut self, spec: &TableSpec) -> Result<Id> {
        let catalog = self.edit_catalog();
        let (id, settings) = (catalog.new_id(), Settings::default().changed(&spec.change));
        let mut table = Table {
            id,
            lineage: id,
            name: spec.name.clone(),
            key: spec.key.clone(),
            settings,
            replica: (spec.change.synced == Some(true))
                .then(|| Replica { declared: settings, ..Replica::default() }),
            ..Table::default()
        };
        spec.change.add_indexes.iter().try_for_each(|index| catalog.add_index(&mut table, index))?;
        table.indexes.iter_mut().for_each(|index| index.backfill = None);
        spec.change
            .add_search_indexes
            .iter()
            .try_for_each(|index| catalog.add_search_index(&mut table, index))?;
        catalog.tables.push(Rc::new(table));
        Ok(id)
    }

    pub(super) fn declare(&mut self, spec: &TableSpec) -> Result<()> {
        let Some(table) = self.catalog.find(&spec.name).cloned() else { return self.create(spec) };
        if table.key != spec.key {
            let names: Vec<&str> = table.key.iter().map(|column| column.name.as_str()).collect();
            bail!(
                SchemaMismatch,
                "table {} is stored with another key ({}), and a key cannot change; copy the rows to a new table",
                quoted(&table.name),
                names.join(", ")
            );
        }
        // What would hide cells or refuse writes takes `alterTable`: this may be an old tab's declaration.
        let stored = table.replica.as_ref().map_or(table.settings, |replica| replica.declared);
        let mut change = spec.change.clone();
        change.synced.take_if(|synced| !*synced || table.replica.is_some() || table.is_detached);
        let is_lower = |declared: &mut Option<i64>, stored: Option<i64>| {
            declared.unwrap_or(i64::MAX) < stored.unwrap_or(i64::MAX)
        };
        change.max_versions.take_if(|count| *count < stored.max_versions);
        change.ttl_seconds.take_if(|ttl| is_lower(ttl, stored.ttl_seconds));
        change
            .max_version_offset_seconds
            .take_if(|offset| is_lower(offset, stored.max_version_offset_seconds));
        change.allow_updates.take_if(|allows| !*allows);
        change.add_indexes.retain(|declared| table.indexes.iter().all(|index| index.spec != *declared));
        change
            .add_search_indexes
            .retain(|declared| table.search_indexes.iter().all(|index| *index.spec != *declared));
        let adds_nothing = change.add_indexes.is_empty() && change.add_search_indexes.is_empty();
        if stored.changed(&change) == stored && adds_nothing && change.synced.is_none() {
            return Ok(());
        }
        self.alter(&table, &change)
    }

    fn alter(&mut self, old: &Table, change: &TableChange) -> Result<()> {
        let (mut table, now) = (Table { settings: old.settings.changed(change), ..old.clone() }, self.now);
        if let Some(replica) = &mut table.replica {
            replica.declared = replica.declared.changed(change);
            table.settings = if replica.is_governed { old.settings } else { table.settings };
        } else if change.synced == Some(true) {
            if table.is_detached {
                bail!(
                    InvalidArgument,
                    "table {} has been synced before, and its rows would overwrite newer ones on the server; drop it and create it again",
                    quoted(&table.name)
                );
            }
            let adopting = Some(Kind::Row.key(table.id, &[]));
            table.replica = Some(Replica { declared: table.settings, adopting, ..Replica::default() });
        }
        if table.settings != old.settings && table.feed_start.is_some() {
            // Devices get new settings with a new snapshot, which also leaves out what a cut hides.
            table.feed_start = Some(self.next_change());
        }
        let (before, after) = (old.current_retention(now), table.current_retention(now));
        if after.oldest < before.oldest || after.max_versions > before.max_versions {
            table.cuts.push(Cut { before: self.next_revision(), retention: before });
        }
        if (table.settings.ttl_seconds, after.max_versions) != (old.settings.ttl_seconds, before.max_versions)
        {
            table.sweep_due = Some(now);
        }
        let catalog = self.edit_catalog();
        // What the cut hides is still in the search indexes, with nothing left to expire it.
        for index in table.search_indexes.iter_mut().filter(|_| after.oldest < before.oldest) {
            let id = std::mem::replace(&mut index.id, catalog.new_id());
            catalog.drop_search_index(id);
        }
        for name in &change.drop_indexes {
            let id = table.index(name)?.id;
            table.indexes.retain(|index| index.id != id);
            catalog.discard(Kind::Index.range(id));
        }
        change.add_indexes.iter().try_for_each(|index| catalog.add_index(&mut table, index))?;
        for name in &change.drop_search_indexes {
            let id = table.search_index(Some(name))?.id;
            table.search_indexes.retain(|index| index.id != id);
            catalog.drop_search_index(id);
        }
        change.add_search_indexes.iter().try_for_each(|index| catalog.add_search_index(&mut table, index))?;
        self.edit_table(old.id, &mut |stored| stored.clone_from(&table));
        self.change_foreign(old.id, change)
    }

    pub(super) fn create_tunnel(&mut self, table: &Table, spec: &TunnelSpec) -> Result<()> {
        match table.tunnel(&spec.name) {
            Ok(tunnel) if tunnel.spec == *spec => return Ok(()),
            Ok(_) => bail!(
                SchemaMismatch,
                "tunnel {} exists with other options; drop it first",
                quoted(&spec.name)
            ),
            Err(_) if table.tunnels.len() >= limits::TUNNELS => {
                bail!(LimitExceeded, "a table has at most {} tunnels", limits::TUNNELS)
            }
            Err(_) => {}
        }
        let tunnel =
            Tunnel { id: self.edit_catalog().new_id(), spec: spec.clone(), start: self.clock.change };
        self.edit_table(table.id, &mut |table| table.tunnels.push(tunnel.clone()));
        Ok(())
    }

    fn drop_tunnel(&mut self, table: &Table, name: &str) -> Result<()> {
        let (id, now) = (table.tunnel(name)?.id, self.now);
        self.edit_catalog().discard(Kind::Checkpoint.range(id));
        self.edit_table(table.id, &mut |table| {
            table.tunnels.retain(|tunnel| tunnel.id != id);
            table.log_trim_due = table.log_trim_due.and(Some(now));
        });
        Ok(())
    }
}

impl Catalog {
    /// An identical index is left as it is.
    pub fn add_index(&mut self, table: &mut Table, spec: &IndexSpec) -> Result<()> {
        match table.index(&spec.name) {
            Ok(index) if index.spec == *spec => return Ok(()),
            Ok(_) => bail!(
                SchemaMismatch,
                "table {} has an index {} with other columns; give the new one another name, or drop the old one",
                quoted(&table.name),
                quoted(&spec.name)
            ),
            Err(_) if table.indexes.len() >= limits::INDEXES => {
                bail!(LimitExceeded, "a table has at most {} indexes", limits::INDEXES)
            }
            Err(_) => {}
        }
        let backfill = Some(Kind::Row.key(table.id, &[]));
        table.indexes.push(Index {
            id: self.new_id(),
            spec: spec.clone(),
            backfill,
            has_gaps: false,
            is_clipped: false,
        });
        Ok(())
    }

    fn add_search_index(&mut self, table: &mut Table, spec: &SearchSpec) -> Result<()> {
        match table.search_index(Some(&spec.name)) {
            Ok(index) if *index.spec == *spec => {}
            Ok(_) => bail!(
                SchemaMismatch,
                "table {} has a search index {} with other fields; give the new one another name, or drop the old one",
                quoted(&table.name),
                quoted(&spec.name)
            ),
            Err(_) if table.search_indexes.len() >= limits::SEARCH_INDEXES => {
                bail!(LimitExceeded, "a table has at most {} search indexes", limits::SEARCH_INDEXES)
            }
            Err(_) => {
                table.search_indexes.push(SearchIndex { id: self.new_id(), spec: Rc::new(spec.clone()) })
            }
        }
        Ok(())
    }

    fn drop_search_index(&mut self, id: Id) {
        [Kind::Search, Kind::Stale].into_iter().for_each(|kind| self.discard(kind.range(id)));
    }

    pub(super) fn drop_table(&mut self, table: &Table) {
        table.search_indexes.iter().for_each(|index| self.drop_search_index(index.id));
        self.drop_staged(table);
        self.drop_rows(table);
        let logs = [Kind::Counter, Kind::Log, Kind::LogFloor]
            .into_iter()
            .chain(table.feed_start.map(|_| Kind::Feed));
        let outbox =
            [Kind::Replica, Kind::Outbox, Kind::Pending, Kind::Accepted, Kind::Rename, Kind::Rejected];
        logs.chain(outbox).for_each(|kind| self.discard(kind.range(table.lineage)));
        table.tunnels.iter().for_each(|tunnel| self.discard(Kind::Checkpoint.range(tunnel.id)));
    }

    /// Drops the table's definition, and all that is kept under its present id.
    pub fn drop_rows(&mut self, table: &Table) {
        self.tables.retain(|other| other.id != table.id);
        [Kind::Row, Kind::Cell, Kind::Confirmed]
            .into_iter()
            .for_each(|kind| self.discard(kind.range(table.id)));
        table.indexes.iter().for_each(|index| self.discard(Kind::Index.range(index.id)));
    }
}

pub fn describe(table: &Table) -> TableInfo {
    let index_info = |index: &Index| IndexInfo {
        spec: index.spec.clone(),
        local: index.spec.key[0] == table.key[0].name,
        ready: index.backfill.is_none(),
    };
    TableInfo {
        name: table.name.clone(),
        key: table.key.clone(),
        settings: table.settings,
        synced: table.replica.is_some(),
        indexes: table.indexes.iter().map(index_info).collect(),
        search_indexes: Owned::object(
            table.search_indexes.iter().map(|index| (&index.spec.name, index.spec.source.clone())),
        ),
        tunnels: table.tunnels.iter().map(|tunnel| tunnel.spec.clone()).collect(),
    }
}
