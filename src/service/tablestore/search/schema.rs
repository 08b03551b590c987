//! Search indexes and their fields.

use std::rc::Rc;

use serde_json::{Map, Value as Json, json};

use crate::kv::Store;
use crate::model::command::SearchCall;
use crate::model::json::from_json;
use crate::model::schema::TableChange;
use crate::model::search::{Field, FieldKind, SearchSpec};
use crate::model::value::Owned;
use crate::model::{Result, parse};
use crate::service::tablestore::Call;
use crate::service::tablestore::fault::{check, fault, unsupported};
use crate::service::tablestore::layout::{Layout, check_name, note, note_of, noting};
use crate::service::tablestore::tables::are_distinct;
use crate::service::tablestore::wire::search::{
    CreateSearchIndex, DescribedSearchIndex, FieldSchema, GramOptions, IndexSchema, IndexStatus, Metering,
    SearchIndexes, SyncState,
};
use crate::service::tablestore::wire::tables::{Empty, IndexName, ListStreams, Named};
use crate::service::tablestore::wire::{choice, decode, given};
use crate::table::catalog::Table;

pub const DOUBLE: i32 = 2;
const KINDS: [&str; 12] = [
    "number", "number", "boolean", "keyword", "text", "nested", "geoPoint", "date", "vector", "keyword",
    "IP", "json",
];

/// Java's pattern in the terms of `strftime`.
fn date_format(pattern: &str) -> Result<String> {
    if let Some(unit) = pattern.strip_prefix("epoch_") {
        return Ok(if unit == "second" {
            "seconds".to_owned()
        } else {
            format!("{}seconds", unit.trim_end_matches('s'))
        });
    }
    let mut format = String::new();
    for (at, piece) in pattern.split('\'').enumerate() {
        for run in piece.chars().collect::<Vec<_>>().chunk_by(|left, right| left == right) {
            format += &match (run[0], run.len()) {
                (letter, count) if at % 2 == 1 || !letter.is_ascii_alphabetic() => {
                    letter.to_string().repeat(count).replace('%', "%%")
                }
                ('y', 2) => "%y".into(),
                ('y' | 'u', _) => "%Y".into(),
                ('M', 3) => "%b".into(),
                ('M', _) => "%m".into(),
                (letter @ ('d' | 'H'), _) => format!("%{letter}"),
                ('m', _) => "%M".into(),
                ('s', _) => "%S".into(),
                ('S', _) => "%f".into(),
                ('X' | 'Z', 3..) => "%:z".into(),
                ('X' | 'Z', _) => "%z".into(),
                _ => return Err(unsupported(format_args!("the date format {pattern}"))),
            };
        }
    }
    Ok(format)
}

fn analyzer(field: &FieldSchema) -> Result<Json> {
    let options = field.analyzer_options.clone().unwrap_or_default();
    Ok(match field.analyzer.as_deref() {
        None | Some("" | "single_word" | "min_word" | "max_word") => json!({}),
        Some("split") => {
            let delimiter = Some(decode::<Named>(&options)?.name).filter(|it| !it.is_empty());
            json!({ "analyzer": "split", "delimiter": delimiter.as_deref().unwrap_or(" ") })
        }
        Some("fuzzy") => {
            let GramOptions { shortest, longest } = decode(&options)?;
            json!({ "analyzer": "ngram", "minGram": shortest.unwrap_or(1), "maxGram": longest.unwrap_or(7) })
        }
        Some(other) => return Err(unsupported(format_args!("the analyzer {other}"))),
    })
}

/// The Node SDK's own tests declare a name with a space after it, and use it without.
fn trim_names(fields: &mut [FieldSchema]) {
    for field in fields {
        field.name = field.name.trim().to_owned();
        trim_names(&mut field.fields);
    }
}

/// At the top, arrays, objects and vectors are JSON in a string.
fn declare(fields: &[FieldSchema], is_top: bool) -> Result<Json> {
    check(are_distinct(fields.iter().map(|field| &field.name)), "Two fields have the same name.")?;
    let declare = |field: &FieldSchema| {
        let kind = match choice(field.kind, 1, &KINDS, "type of field")? {
            "IP" => return Err(unsupported("the field type IP")),
            "json" if field.json_kind == Some(2) => "nested",
            "json" => "object",
            kind => kind,
        };
        let mut spec = match kind {
            "text" => analyzer(field)?,
            "nested" | "object" => json!({ "fields": declare(&field.fields, false)? }),
            "vector" => {
                let vector = given(&field.vector, "vector options")?;
                let metric =
                    choice(vector.metric.unwrap_or(0), 0, &["euclidean", "cosine", "dotProduct"], "metric")?;
                json!({ "dimensions": vector.dimensions, "metric": metric })
            }
            "date" => {
                let own = field.date_formats.iter().map(|pattern| date_format(pattern));
                json!({ "formats": own.chain(["iso", "milliseconds"].map(|it| Ok(it.to_owned()))).collect::<Result<Vec<_>>>()? })
            }
            _ => json!({}),
        };
        spec["type"] = kind.into();
        if is_top && (field.is_array == Some(true) || matches!(kind, "nested" | "object" | "vector")) {
            spec["json"] = true.into();
        }
        field
            .sources
            .first()
            .filter(|_| field.is_virtual == Some(true))
            .into_iter()
            .for_each(|source| spec["column"] = source[..].into());
        Ok((field.name.clone(), spec))
    };
    fields.iter().map(declare).collect::<Result<Map<_, _>>>().map(Json::Object)
}

/// For an index that was declared through the native API.
fn describe(field: &Field) -> FieldSchema {
    let kind = if field.kind == FieldKind::Number {
        DOUBLE
    } else {
        KINDS.iter().position(|it| *it == field.kind.name()).unwrap_or(0) as i32 + 1
    };
    FieldSchema {
        name: field.name.clone(),
        kind,
        is_indexed: Some(true),
        is_sorted: Some(true),
        ..FieldSchema::default()
    }
}

pub struct Index {
    pub layout: Layout,
    pub name: String,
    pub description: DescribedSearchIndex,
}

impl Index {
    pub fn spec(&self) -> Result<&SearchSpec> {
        Ok(&self.layout.table.search_index(Some(&self.name))?.spec)
    }

    /// That of the field with this dotted name.
    pub fn kind_of(&self, name: &str) -> Option<i32> {
        fn find(fields: &[FieldSchema], path: &str) -> Option<i32> {
            fields.iter().find_map(|field| match path.strip_prefix(&field.name)? {
                "" => Some(field.kind),
                rest => find(&field.fields, rest.strip_prefix('.')?),
            })
        }
        find(&self.description.schema.fields, name)
    }
}

fn check_ttl(table: &Table, ttl: i32) -> Result<()> {
    check(
        ttl == -1 || ttl >= 86_400 && !table.settings.allow_updates,
        "An index's time to live is -1, or a day or more on a table that allows no updates.",
    )?;
    check(
        table.settings.ttl_seconds.is_none_or(|most| ttl == -1 || i64::from(ttl) <= most),
        "An index's time to live is at most its table's.",
    )
}

impl<S: Store> Call<'_, S> {
    pub(super) fn search_index(&self, table: &str, name: &str) -> Result<Index> {
        let table = self.table(table)?;
        let fields = &table.search_index(Some(name))?.spec.fields;
        let native = || {
            let schema =
                IndexSchema { fields: fields.iter().map(describe).collect(), ..IndexSchema::default() };
            DescribedSearchIndex { schema, ttl: -1, ..DescribedSearchIndex::default() }
        };
        let description = note_of(&table, &[note::SEARCH, name].concat()).unwrap_or_else(native);
        Ok(Index { layout: Layout::of(table.clone()), name: name.to_owned(), description })
    }

    fn existing(&self, table: &str, name: &str) -> Result<Index> {
        self.table(table)?
            .search_index(Some(name))
            .map_err(|_| fault("OTSObjectNotExist", "Requested search index does not exist."))?;
        self.search_index(table, name)
    }

    pub(in crate::service::tablestore) async fn create_search_index(
        &self,
        request: CreateSearchIndex,
    ) -> Result<Empty> {
        let (table, name) = (self.table(&request.table)?, check_name(request.index.as_bytes(), "index")?);
        if table.search_index(Some(name)).is_ok() {
            return Err(fault("OTSObjectAlreadyExist", "Requested search index already exists."));
        }
        check(table.settings.max_versions == 1, "A table with a search index keeps one version.")?;
        let (mut schema, ttl) = (given(&request.schema, "schema")?.clone(), request.ttl.unwrap_or(-1));
        trim_names(&mut schema.fields);
        check_ttl(&table, ttl)?;
        let change = json!({ "searchIndexes": { name: { "fields": declare(&schema.fields, true)? } } });
        let mut change =
            parse::alteration(parse::arguments(&Owned::array([from_json(&change)]).0)?.take("the index"))?;
        let description = DescribedSearchIndex {
            schema,
            sibling: request.source,
            created_at: self.now(),
            ttl,
            ..Default::default()
        };
        change.foreign.push(noting([note::SEARCH, name].concat(), &description));
        self.alter(&table, change).await
    }

    pub(in crate::service::tablestore) async fn list_search_indexes(
        &self,
        request: ListStreams,
    ) -> Result<SearchIndexes> {
        let named = |table: &Rc<Table>| {
            table
                .search_indexes
                .iter()
                .map(|index| IndexName { table: table.name.clone(), index: index.spec.name.clone() })
                .collect::<Vec<_>>()
        };
        Ok(SearchIndexes { indexes: self.tables_or_all(&request.table)?.iter().flat_map(named).collect() })
    }

    pub(in crate::service::tablestore) async fn describe_search_index(
        &self,
        request: IndexName,
    ) -> Result<DescribedSearchIndex> {
        let (index, timestamp) =
            (self.existing(&request.table, &request.index)?, self.now().saturating_mul(1_000_000));
        let rows =
            self.ask(&index, SearchCall::Search, json!({ "limit": 0, "count": true }), &mut ()).await?;
        let rows = super::integer(&super::field(&rows, "total"));
        Ok(DescribedSearchIndex {
            sync: Some(SyncState { phase: 2, timestamp }),
            metering: Some(Metering { bytes: 0, rows, reserved_reads: 0, timestamp }),
            status: Some(IndexStatus { status: 3 }),
            ..index.description
        })
    }

    pub(in crate::service::tablestore) async fn update_search_index(
        &self,
        request: CreateSearchIndex,
    ) -> Result<Empty> {
        let Index { layout, name, description } = self.existing(&request.table, &request.index)?;
        let ttl = *given(&request.ttl, "time to live")?;
        check_ttl(&layout.table, ttl)?;
        let foreign =
            vec![noting([note::SEARCH, &name].concat(), &DescribedSearchIndex { ttl, ..description })];
        self.alter(&layout.table, TableChange { foreign, ..TableChange::default() }).await
    }

    pub(in crate::service::tablestore) async fn delete_search_index(
        &self,
        request: IndexName,
    ) -> Result<Empty> {
        let Index { layout, name, .. } = self.existing(&request.table, &request.index)?;
        let foreign = vec![([note::SEARCH, &name].concat(), None)];
        self.alter(
            &layout.table,
            TableChange { drop_search_indexes: vec![name], foreign, ..TableChange::default() },
        )
        .await
    }
}
