//! Declarations of tables, indexes and tunnels.

use super::{Input, Options, check_column_name};
use crate::model::error::quoted;
use crate::model::key::{KeyColumn, KeyType};
use crate::model::schema::{IndexSpec, TableChange, TableSpec, TunnelMode, TunnelSpec};
use crate::model::value::{Owned, Value};
use crate::model::{Code, Result, limits};
use crate::{bail, error};

const SETTINGS: [&str; 7] = [
    "maxVersions",
    "ttlSeconds",
    "maxVersionOffsetSeconds",
    "allowUpdates",
    "synced",
    "indexes",
    "searchIndexes",
];

pub fn tables(input: Input<'_>) -> Result<Vec<TableSpec>> {
    let named = |(name, spec)| {
        table(name, spec).map_err(|reason| error!(InvalidSchema, "table {}: {reason}", quoted(name)))
    };
    input.coded(Code::InvalidSchema).entries()?.map(named).collect()
}

pub fn table(name: &str, input: Input<'_>) -> Result<TableSpec> {
    let input = input.named("a table").coded(Code::InvalidSchema);
    let options = input.options(&[&["key"][..], &SETTINGS].concat())?;
    Ok(TableSpec { name: checked_name(name)?, key: key(options.required("key"))?, change: change(options)? })
}

pub fn alteration(input: Input<'_>) -> Result<TableChange> {
    let options = input
        .coded(Code::InvalidSchema)
        .options(&[&SETTINGS[..], &["dropIndexes", "dropSearchIndexes"]].concat())?;
    let names =
        |option| options.parse(option, |names| names.list(Input::string)).map(Option::unwrap_or_default);
    Ok(TableChange {
        drop_indexes: names("dropIndexes")?,
        drop_search_indexes: names("dropSearchIndexes")?,
        ..change(options)?
    })
}

pub fn tunnel(name: &str, input: Input<'_>) -> Result<TunnelSpec> {
    let options = input.options(&["mode", "channels", "oldValues", "retentionSeconds"])?;
    let modes = [
        ("full", TunnelMode::Full),
        ("incremental", TunnelMode::Incremental),
        ("fullThenIncremental", TunnelMode::FullThenIncremental),
    ];
    let channels = options.parse("channels", |count| count.integer(1..=limits::TUNNEL_CHANNELS as i64))?;
    let retention = options.parse("retentionSeconds", |seconds| seconds.integer(limits::SECONDS))?;
    Ok(TunnelSpec {
        name: checked_name(name)?,
        mode: options.parse("mode", |mode| mode.choice(&modes))?.unwrap_or(TunnelMode::FullThenIncremental),
        channels: channels.unwrap_or(1) as u32,
        old_values: options.flag("oldValues")?,
        retention_seconds: retention.unwrap_or(7 * 24 * 3600),
    })
}

pub fn checked_name(name: &str) -> Result<String> {
    if !(1..=limits::NAME_BYTES).contains(&name.len()) {
        bail!(InvalidSchema, "a name takes 1 to {} bytes, and {} does not", limits::NAME_BYTES, quoted(name));
    }
    Ok(name.to_owned())
}

fn key(input: Input<'_>) -> Result<Vec<KeyColumn>> {
    let mut key: Vec<KeyColumn> = Vec::new();
    for (name, kind) in input.entries()? {
        check_column_name(name.as_bytes(), Code::InvalidSchema)?;
        let kind =
            kind.named("the key type").choice(&KeyType::NAMES).map_err(|error| error.in_column(name))?;
        if key.iter().take(limits::KEY_COLUMNS).any(|column| column.name == name) {
            return Err(error!(InvalidSchema, "the key names it twice").in_column(name));
        }
        key.push(KeyColumn { name: name.to_owned(), kind });
    }
    if !(1..=limits::KEY_COLUMNS).contains(&key.len()) {
        bail!(InvalidSchema, "a key has 1 to {} columns, not {}", limits::KEY_COLUMNS, key.len());
    }
    if let Some(column) = key.iter().find(|column| key.len() > 1 && column.name.parse::<u32>().is_ok()) {
        let complaint = error!(
            InvalidSchema,
            "JavaScript moves a name like this to the front, so it cannot be in a key with others"
        );
        return Err(complaint.in_column(&column.name));
    }
    let is_automatic = |column: &&KeyColumn| column.kind == KeyType::AutoIncrement;
    if let Some(column) = key.first().filter(is_automatic).or(key.iter().filter(is_automatic).nth(1)) {
        let complaint =
            error!(InvalidSchema, "only one column may be autoIncrement, and not the partition key");
        return Err(complaint.in_column(&column.name));
    }
    Ok(key)
}

fn change(options: Options<'_>) -> Result<TableChange> {
    let seconds = |input: Input<'_>| match input.value() {
        Value::Null => Ok(None),
        _ => input.integer(limits::SECONDS).map(Some),
    };
    let indexes = |input: Input<'_>| input.entries()?.map(|(name, spec)| index(name, spec)).collect();
    Ok(TableChange {
        max_versions: options.parse("maxVersions", |count| Ok(count.integer(1..=i32::MAX.into())? as u32))?,
        ttl_seconds: options.parse("ttlSeconds", seconds)?,
        max_version_offset_seconds: options.parse("maxVersionOffsetSeconds", seconds)?,
        allow_updates: options.parse("allowUpdates", Input::bool)?,
        synced: options.parse("synced", Input::bool)?,
        add_indexes: options.parse("indexes", indexes)?.unwrap_or_default(),
        add_search_indexes: options.parse("searchIndexes", super::search::indexes)?.unwrap_or_default(),
        ..TableChange::default()
    })
}

fn index(name: &str, input: Input<'_>) -> Result<IndexSpec> {
    let options = input.named("an index").options(&["key", "include"])?;
    let key = options.required("key").named("an index's key").columns()?;
    let include = options.parse("include", Input::columns)?;
    if !(1..=limits::INDEX_COLUMNS).contains(&key.len()) {
        bail!(InvalidSchema, "index {} must have 1 to {} key columns", quoted(name), limits::INDEX_COLUMNS);
    }
    if let Some((_, twice)) = key.iter().enumerate().find(|(at, column)| key[..*at].contains(column)) {
        return Err(error!(InvalidSchema, "index {} names it twice", quoted(name)).in_column(twice));
    }
    if include.as_ref().is_some_and(|include| include.len() > limits::COVERED_COLUMNS) {
        bail!(InvalidSchema, "index {} includes more than {} columns", quoted(name), limits::COVERED_COLUMNS);
    }
    Ok(IndexSpec { name: checked_name(name)?, key, include })
}

/// The key in what `describeTable` answers.
pub fn described_key(answer: Option<Owned>) -> Result<Vec<KeyColumn>> {
    let column = |column: Input<'_>| {
        Ok(KeyColumn {
            name: column.field("name")?.string()?,
            kind: column.field("type")?.choice(&KeyType::NAMES)?,
        })
    };
    super::arguments(&Owned::array(answer).0)?.take("the description").field("key")?.list(column)
}
