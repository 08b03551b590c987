//! Tables and their secondary indexes.

use super::Call;
use super::fault::{check, fault, invalid, unsupported};
use super::layout::{Layout, check_name, index_meta, note, note_of, noting};
use super::rows::key_value;
use super::stream;
use super::wire::plain_buffer::{Cell, RowWriter};
use super::wire::tables::{
    self as wire, Capacity, CreateIndex, CreateTable, DescribedTable, Empty, Encryption, IndexMeta,
    IndexName, Named, SplitLocation, SplitPoints, SplitRequest, TableMeta, TableNames, TableOptions,
    Throughput, UpdateTable, UpdatedTable,
};
use super::wire::{choice, given};
use crate::error;
use crate::kv::Store;
use crate::model::command::{Answer, Command, Query, Read, SchemaChange};
use crate::model::key::{KeyColumn, KeyType};
use crate::model::reply::{Reply, Report};
use crate::model::schema::{IndexSpec, Settings, TableChange, TableSpec};
use crate::model::{Result, limits};
use crate::table::catalog::Table;

const DAY_SECONDS: i64 = 86_400;
const MOST_INDEXES: usize = 5;
const MOST_DEFINED: usize = 32;
const KEY_TYPES: [KeyType; 3] = [KeyType::Integer, KeyType::String, KeyType::Binary];
const LONGEST_SECONDS: i64 = limits::LATEST_TIME / 1000;

fn key_column(at: usize, column: &wire::KeyColumn) -> Result<KeyColumn> {
    let (name, kind) = (
        check_name(column.name.as_bytes(), "column")?.to_owned(),
        choice(column.kind, 1, &KEY_TYPES, "type of key")?,
    );
    check(
        column.option.is_none() || at > 0 && kind == KeyType::Integer,
        "Only an integer column after the first can be AUTO_INCREMENT.",
    )?;
    Ok(KeyColumn { name, kind: column.option.map_or(kind, |_| KeyType::AutoIncrement) })
}

fn key_schema(key: &[KeyColumn]) -> Vec<wire::KeyColumn> {
    let column = |column: &KeyColumn| wire::KeyColumn {
        name: column.name.clone(),
        kind: KEY_TYPES.iter().position(|kind| *kind == column.kind).unwrap_or(0) as i32 + 1,
        option: (column.kind == KeyType::AutoIncrement).then_some(1),
    };
    key.iter().map(column).collect()
}

fn change_of(options: &Option<TableOptions>) -> Result<TableChange> {
    let TableOptions { ttl, max_versions, max_version_offset, allow_update } =
        options.clone().unwrap_or_default();
    check(
        ttl.is_none_or(|ttl| ttl == -1 || i64::from(ttl) >= DAY_SECONDS),
        "Time to live must be -1 or at least 86400 seconds.",
    )?;
    check(
        max_versions.is_none_or(|count| count > 0),
        "The maximum versions cannot be less than or equal to 0.",
    )?;
    check(
        max_version_offset.is_none_or(|seconds| seconds > 0),
        "The maximum version offset must be positive.",
    )?;
    Ok(TableChange {
        max_versions: max_versions.map(|count| count as u32),
        ttl_seconds: ttl.map(|ttl| (ttl > 0).then_some(ttl.into())),
        max_version_offset_seconds: max_version_offset.map(|seconds| Some(seconds.min(LONGEST_SECONDS))),
        allow_updates: allow_update,
        ..TableChange::default()
    })
}

fn options_of(settings: Settings) -> TableOptions {
    TableOptions {
        ttl: Some(settings.ttl_seconds.map_or(-1, |ttl| ttl.min(i32::MAX.into()) as i32)),
        max_versions: Some(settings.max_versions as i32),
        max_version_offset: Some(settings.max_version_offset_seconds.unwrap_or(LONGEST_SECONDS)),
        allow_update: Some(settings.allow_updates),
    }
}

fn check_indexable(settings: Settings) -> Result<()> {
    check(settings.max_versions == 1, "A table with an index keeps one version.")?;
    check(
        settings.ttl_seconds.is_none() || !settings.allow_updates,
        "A table with an index and a time to live must not allow updates.",
    )
}

impl<S: Store> Call<'_, S> {
    pub(super) async fn alter(&self, table: &Table, change: TableChange) -> Result<Empty> {
        self.run(Command::Schema(SchemaChange::AlterTable { table: table.name.clone(), change }), &mut ())
            .await
            .map(|_| Empty {})
    }

    /// Tables and indexes have their names in common.
    fn check_free(&self, name: &str) -> Result<()> {
        check_name(name.as_bytes(), "table")?;
        match self.service.engine.known_catalog().find(name).is_some() || self.index_named(name).is_some() {
            true => Err(error!(AlreadyExists, "Requested table already exists.")),
            false => Ok(()),
        }
    }

    fn add_index(&self, layout: &Layout, meta: &IndexMeta, change: &mut TableChange) -> Result<()> {
        self.check_free(&meta.name)?;
        check_indexable(layout.table.settings)?;
        check(
            meta.name != layout.table.name && change.add_indexes.iter().all(|it| it.name != meta.name),
            "Two tables have the same name.",
        )?;
        check(
            layout.table.indexes.len() + change.add_indexes.len() < MOST_INDEXES,
            "A table has at most 5 secondary indexes.",
        )?;
        let key = meta.key.iter().map(|name| layout.index_column(name)).collect::<Result<Vec<_>>>()?;
        check(
            (1..=limits::INDEX_COLUMNS).contains(&key.len())
                && are_distinct(meta.key.iter().chain(&meta.covered)),
            "An index has 1 to 4 key columns, and names no column twice.",
        )?;
        check(key[0].kind != KeyType::AutoIncrement, "An index cannot start with an auto-increment column.")?;
        check(meta.kind == 0 || key[0] == layout.key[0], "A local index starts with the partition key.")?;
        check(
            meta.covered.iter().all(|name| layout.defined.iter().any(|it| it.name == *name)),
            "An index covers predefined columns only.",
        )?;
        change.add_indexes.push(IndexSpec {
            name: meta.name.clone(),
            key: meta.key.clone(),
            include: Some(meta.covered.clone()),
        });
        change.foreign.push(noting([note::INDEX, &meta.name].concat(), meta));
        Ok(())
    }

    fn reserve(
        &self,
        throughput: &Option<Capacity>,
        old: Throughput,
        change: &mut TableChange,
    ) -> Result<()> {
        let Some(Capacity { units }) = throughput else { return Ok(()) };
        check(
            [units.read, units.write].iter().flatten().all(|&count| count >= 0),
            "Reserved throughput cannot be negative.",
        )?;
        let units =
            wire::Units { read: units.read.or(old.units.read), write: units.write.or(old.units.write) };
        change
            .foreign
            .push(noting(note::THROUGHPUT, &Throughput { units, last_increase: self.now() / 1000 }));
        Ok(())
    }

    pub(super) async fn create_table(&self, request: CreateTable) -> Result<Empty> {
        let (meta, mut change) = (given(&request.meta, "table meta")?, change_of(&request.options)?);
        self.check_free(&meta.name)?;
        let key = meta
            .key
            .iter()
            .enumerate()
            .map(|(at, column)| key_column(at, column))
            .collect::<Result<Vec<_>>>()?;
        check(
            (1..=limits::KEY_COLUMNS).contains(&key.len()),
            "The number of primary key columns must be in range: [1, 4].",
        )?;
        check(
            meta.key.iter().filter(|column| column.option.is_some()).count() <= 1,
            "Only one column can be AUTO_INCREMENT.",
        )?;
        check(meta.defined.len() <= MOST_DEFINED, "A table has at most 32 predefined columns.")?;
        meta.defined.iter().try_for_each(|column| {
            check_name(column.name.as_bytes(), "column").and(column.example()).map(drop)
        })?;
        check(
            are_distinct(key.iter().map(|it| &it.name).chain(meta.defined.iter().map(|it| &it.name))),
            "The name of a column must be unique.",
        )?;
        if request.encryption.as_ref().is_some_and(|it| it.is_enabled) {
            return Err(unsupported("server-side encryption"));
        }
        change.max_version_offset_seconds.get_or_insert(Some(DAY_SECONDS));
        change
            .foreign
            .push(noting(note::META, &TableMeta { defined: meta.defined.clone(), ..TableMeta::default() }));
        self.reserve(
            &Some(given(&request.throughput, "reserved throughput")?.clone()),
            throughput_of(&Table::default()),
            &mut change,
        )?;
        let table = Table {
            name: meta.name.clone(),
            key: key.clone(),
            settings: Settings::default().changed(&change),
            ..Table::default()
        };
        let layout = Layout { defined: meta.defined.clone(), ..Layout::of(table.into()) };
        request
            .indexes
            .iter()
            .chain(&meta.indexes)
            .try_for_each(|index| self.add_index(&layout, index, &mut change))?;
        request
            .stream
            .iter()
            .try_for_each(|spec| stream::change(&layout.table, spec, self.now(), &mut change))?;
        self.run(
            Command::Schema(SchemaChange::CreateTable(TableSpec { name: meta.name.clone(), key, change })),
            &mut (),
        )
        .await?;
        Ok(Empty {})
    }

    pub(super) async fn list_tables(&self, _: Empty) -> Result<TableNames> {
        let catalog = self.service.engine.known_catalog();
        let names = catalog
            .listed()
            .map(|table| table.name.clone())
            .filter(|name| check_name(name.as_bytes(), "").is_ok());
        Ok(TableNames { names: names.collect() })
    }

    pub(super) async fn describe_table(&self, request: Named) -> Result<DescribedTable> {
        let Layout { table, index, key, mut defined } = self.layout(&request.name)?;
        defined.retain(|column| index.as_ref().is_none_or(|index| index.covered.contains(&column.name)));
        let indexes =
            table.indexes.iter().filter(|_| index.is_none()).map(|index| index_meta(&table, index)).collect();
        Ok(DescribedTable {
            meta: TableMeta { name: request.name, key: key_schema(&key), defined, indexes: Vec::new() },
            throughput: throughput_of(&table),
            options: options_of(table.settings),
            status: 1,
            stream: Some(stream::details(&table).filter(|_| index.is_none()).unwrap_or_default()),
            encryption: Some(Encryption { is_enabled: false }),
            indexes,
        })
    }

    pub(super) async fn update_table(&self, request: UpdateTable) -> Result<UpdatedTable> {
        let (table, mut change) = (self.table(&request.table)?, change_of(&request.options)?);
        let settings = table.settings.changed(&change);
        if settings != table.settings && !table.indexes.is_empty() {
            check_indexable(settings)?;
        }
        check(
            settings.max_versions <= table.settings.max_versions || table.search_indexes.is_empty(),
            "A table with a search index keeps one version.",
        )?;
        self.reserve(&request.throughput, throughput_of(&table), &mut change)?;
        request.stream.iter().try_for_each(|spec| stream::change(&table, spec, self.now(), &mut change))?;
        self.alter(&table, change).await?;
        let DescribedTable { throughput, options, stream, .. } =
            self.describe_table(Named { name: request.table }).await?;
        Ok(UpdatedTable { throughput, options, stream })
    }

    pub(super) async fn delete_table(&self, request: Named) -> Result<Empty> {
        let table = self.table(&request.name)?;
        check(table.search_indexes.is_empty(), "Must delete the search indexes before deleting the table.")?;
        self.run(
            Command::Schema(SchemaChange::DropTable { table: request.name, discards_unsent: false }),
            &mut (),
        )
        .await
        .map(|_| Empty {})
    }

    pub(super) async fn create_index(&self, request: CreateIndex) -> Result<Empty> {
        let (layout, mut change) = (Layout::of(self.table(&request.table)?), TableChange::default());
        self.add_index(&layout, given(&request.meta, "index meta")?, &mut change)?;
        self.alter(&layout.table, change).await
    }

    pub(super) async fn drop_index(&self, request: IndexName) -> Result<Empty> {
        let table = self.table(&request.table)?;
        table
            .index(&request.index)
            .map_err(|_| fault("OTSObjectNotExist", "Requested index does not exist."))?;
        let foreign = vec![([note::INDEX, &request.index].concat(), None)];
        self.alter(
            &table,
            TableChange { drop_indexes: vec![request.index], foreign, ..TableChange::default() },
        )
        .await
    }

    pub(super) async fn split_points(&self, request: SplitRequest) -> Result<SplitPoints> {
        let table = self.table(&request.table)?;
        let size = request
            .size
            .checked_mul(request.unit_bytes.unwrap_or(100 << 20))
            .filter(|&size| size > 0 && request.size > 0);
        let size = size.ok_or_else(|| invalid("The split size must be positive."))? as u64;
        let read = async |read| self.run(Command::Read { table: table.name.clone(), read }, &mut ()).await;
        let bytes = match read(Read::Query { query: Query::default(), answer: Answer::Explain }).await? {
            Reply::Report(ref report) if let Report::Plan(plan) = &**report => plan.read_units * 4096,
            _ => 0,
        };
        let parts = (bytes / size).clamp(1, limits::SPLITS as u64) as usize;
        let values = if let Reply::Values(values) = read(Read::SplitPoints { parts }).await? {
            values
        } else {
            Vec::new()
        };
        let mut points = Vec::new();
        for value in &values {
            let mut point = Vec::new();
            let mut row = RowWriter::new(&mut point);
            row.key(Cell::of(table.key[0].name.as_bytes(), key_value(&table.key[0], value.value())))?;
            row.end();
            points.push(point.into());
        }
        let (ranges, location) = (points.len() + 1, "tabletide".to_owned());
        let locations = vec![SplitLocation { location, repeat: ranges as i64 }];
        Ok(SplitPoints {
            consumed: Capacity::of(ranges as u64, 0),
            key: key_schema(&table.key),
            points,
            locations,
        })
    }
}

pub fn throughput_of(table: &Table) -> Throughput {
    note_of(table, note::THROUGHPUT)
        .unwrap_or(Throughput { units: Capacity::of(0, 0).units, last_increase: 0 })
}

pub fn are_distinct<'a>(mut names: impl Iterator<Item = &'a String>) -> bool {
    let mut seen = hashbrown::HashSet::new();
    names.all(|name| seen.insert(name))
}
