//! Which objects of a hit matched a nested query.
//!
//! The native search tells only which rows did. So each object of a page becomes a row of a database in
//! memory that has the same index, and the nested query is asked again there.

use std::rc::Rc;

use serde_json::{Value as Json, json};

use super::query::{self, Translator};
use super::{field, highlight_options, search_command, text};
use crate::database::Database;
use crate::kv::lsm::{Config, Lsm, MemoryRecords};
use crate::model::access::Caller;
use crate::model::command::{Action, Command, Operation, SchemaChange, SearchCall, Write, WriteKind};
use crate::model::json::from_json;
use crate::model::key::{KeyColumn, KeyType};
use crate::model::reply::Reply;
use crate::model::runtime::{Runtime, Task, boxed};
use crate::model::schema::{TableChange, TableSpec};
use crate::model::search::{Field, FieldKind, SearchSpec};
use crate::model::value::{Owned, Value};
use crate::model::{Result, order};
use crate::service::tablestore::fault::{check, invalid};
use crate::service::tablestore::wire::decode;
use crate::service::tablestore::wire::search::{
    Bool, FieldScore, Functions, Hit, InnerHits, InnerOptions, Nested, Queries, Query,
};
use crate::table::{Engine, Row, Sink};

const MOST_QUERIES: usize = 16;
const PAGE_OBJECTS: usize = 10_000;
const TABLE: &str = "objects";
/// No column of this protocol can have that name.
const KEY: &str = "place in page";

/// A nested query that asks for its inner hits.
pub struct Wanted {
    path: String,
    /// The names that lead from the row to its objects.
    steps: Vec<String>,
    native: Json,
    options: InnerOptions,
    within: Vec<Wanted>,
}

pub struct Finder<'a> {
    pub spec: &'a SearchSpec,
    pub queries: Translator,
    pub count: usize,
}

impl Finder<'_> {
    /// The query must have been translated, which limits its depth.
    pub fn among<'q>(&mut self, queries: impl IntoIterator<Item = &'q Query>) -> Result<Vec<Wanted>> {
        let mut found = Vec::new();
        for Query { kind, body } in queries {
            found.extend(match kind {
                6 => decode(body)
                    .and_then(|it: Bool| self.among(it.must.iter().chain(&it.filter).chain(&it.should)))?,
                7 | 20 => self.among(&decode::<Queries>(body)?.queries)?,
                8 => self.among([&decode::<FieldScore>(body)?.query])?,
                9 => self.nested(decode(body)?)?,
                18 => self.among(&decode::<Functions>(body)?.query)?,
                _ => Vec::new(),
            });
        }
        Ok(found)
    }

    fn nested(&mut self, Nested { path, query, inner_hits, .. }: Nested) -> Result<Vec<Wanted>> {
        let within = self.among([&query])?;
        let Some(options) = inner_hits else { return Ok(within) };
        self.count += 1;
        check(self.count <= MOST_QUERIES, "At most 16 nested queries ask for inner hits.")?;
        check(
            [options.offset, options.limit].iter().flatten().all(|&count| count >= 0),
            "The offset and the limit of inner hits cannot be negative.",
        )?;
        let fields = &self.spec.fields;
        let own = fields.iter().find(|field| field.name == path && field.kind == FieldKind::Nested);
        let own = own.ok_or_else(|| invalid("There is no such nested field.").in_column(&path))?;
        let outwards: Vec<&Field> = std::iter::successors(Some(own), |it| fields.get(it.scope?)).collect();
        let enclose =
            |query: Json, field: &&Field| json!({ "nested": { "path": field.name, "query": query } });
        Ok(vec![Wanted {
            steps: outwards.iter().rev().flat_map(|field| field.path.clone()).collect(),
            native: outwards.iter().fold(self.queries.if_any(&Some(query))?, enclose),
            path,
            options,
            within,
        }])
    }
}

impl Wanted {
    pub fn column(&self) -> &String {
        &self.steps[0]
    }
}

/// A column's value, with JSON in a string spelt out.
pub fn parsed(value: Value<'_>) -> Owned {
    let json = value.as_str().and_then(|text| serde_json::from_str(text).ok());
    json.map_or_else(|| value.into(), |json| from_json(&json))
}

/// The objects at the end of `steps`, each with its place in its own array.
fn objects(value: Owned, steps: &[String], offset: i32, out: &mut Vec<(i32, Owned)>) {
    match (value.value(), steps) {
        (Value::Array(_), _) => (0..).zip(value.items()).for_each(|(at, item)| objects(item, steps, at, out)),
        (Value::Object(_), []) => out.push((offset, value)),
        (Value::Object(_), [name, rest @ ..]) => objects(field(&value, name), rest, 0, out),
        _ => {}
    }
}

#[derive(Default)]
struct Places(Vec<usize>);

impl Sink for Places {
    fn row(&mut self, row: Option<&Row<'_>>, _: bool) -> Result<()> {
        let parts = row.into_iter().flat_map(Row::key_parts);
        let places = parts.filter_map(|(_, part)| order::decode_key_part(part, &mut Vec::new()).as_integer());
        self.0.extend(places.map(|place| place as usize));
        Ok(())
    }

    fn reset(&mut self) {
        self.0.clear();
    }
}

pub struct Matcher<'a> {
    pub spec: &'a SearchSpec,
    pub runtime: &'a Rc<dyn Runtime>,
    pub caller: &'a Caller,
}

impl Matcher<'_> {
    /// Each hit comes with its row or its object, to which `depth` steps have led.
    pub fn add_to<'f>(
        &'f self,
        parents: &'f mut [(Hit, Owned)],
        depth: usize,
        all: &'f [Wanted],
    ) -> Task<'f, Result<()>> {
        boxed(async move {
            for wanted in all {
                let (mut children, mut owners) = (Vec::new(), Vec::new());
                for (at, (hit, parent)) in parents.iter_mut().enumerate() {
                    objects(parent.clone(), wanted.steps.get(depth..).unwrap_or_default(), 0, &mut children);
                    owners.resize(children.len(), at);
                    hit.inner.push(InnerHits { path: wanted.path.clone(), hits: Vec::new() });
                }
                let (skipped, limit) =
                    (wanted.options.offset.unwrap_or(0), wanted.options.limit.unwrap_or(3));
                let (mut seen, mut kept, mut kept_owners) = (vec![0; parents.len()], Vec::new(), Vec::new());
                for (place, hit) in self.matches(wanted, &children).await? {
                    let (owner, (offset, object)) = (owners[place], children[place].clone());
                    if (0..limit).contains(&(seen[owner] - skipped)) {
                        kept.push((Hit { offset: Some(offset), ..hit }, object));
                        kept_owners.push(owner);
                    }
                    seen[owner] += 1;
                }
                self.add_to(&mut kept, wanted.steps.len(), &wanted.within).await?;
                for ((hit, _), owner) in kept.into_iter().zip(kept_owners) {
                    parents[owner]
                        .0
                        .inner
                        .last_mut()
                        .into_iter()
                        .zip([hit])
                        .for_each(|(it, hit)| it.hits.push(hit));
                }
            }
            Ok(())
        })
    }

    /// The places of the objects that match, in the order that was asked for.
    async fn matches(&self, wanted: &Wanted, objects: &[(i32, Owned)]) -> Result<Vec<(usize, Hit)>> {
        let (records, config) =
            (Rc::<MemoryRecords>::default(), Config::with_cache(Config::DEFAULT_CACHE_BYTES));
        let store = Lsm::open(records, self.runtime.clone(), config).await?;
        let database = Database::new(Engine::new(store, self.runtime.clone()));
        let found = async {
            self.fill(&database, wanted, objects).await?;
            self.search(&database, wanted).await
        };
        let found = found.await;
        database.execute(Command::Close, &Caller::default(), &mut ()).await.and(found)
    }

    async fn fill(&self, database: &Database<Lsm>, wanted: &Wanted, objects: &[(i32, Owned)]) -> Result<()> {
        let table = TableSpec {
            name: TABLE.to_owned(),
            key: vec![KeyColumn { name: KEY.to_owned(), kind: KeyType::Integer }],
            change: TableChange { add_search_indexes: vec![self.spec.clone()], ..TableChange::default() },
        };
        let put = |(place, (_, object)): (i64, &(i32, Owned))| {
            let column =
                wanted.steps[1..].iter().rfold(object.clone(), |inner, name| Owned::object([(name, inner)]));
            let row = Owned::object([(KEY, Value::Int64(place).into()), (wanted.column(), column)]);
            Operation { action: Action::Put, row, condition: None, version: None }
        };
        let (operations, kind) =
            ((0..).zip(objects).map(put).collect(), WriteKind::Bulk { with_results: false });
        let write = Write { table: TABLE.to_owned(), operations, kind };
        for command in [Command::Schema(SchemaChange::CreateTable(table)), Command::Write(write)] {
            database.execute(command, &Caller::default(), &mut ()).await?;
        }
        Ok(())
    }

    async fn search(&self, database: &Database<Lsm>, wanted: &Wanted) -> Result<Vec<(usize, Hit)>> {
        let InnerOptions { sort, highlight, .. } = &wanted.options;
        let (mut found, mut token) = (Vec::new(), None);
        loop {
            let options = json!({
                "query": wanted.native,
                "sort": sort.as_ref().filter(|it| !it.sorters.is_empty()).map(query::sort).transpose()?,
                "limit": PAGE_OBJECTS,
                "token": token,
                "select": [],
                "highlight": highlight_options(highlight),
            });
            let (command, mut places) =
                (search_command(TABLE, SearchCall::Search, options), Places::default());
            let Reply::Packed(answer) = database.execute(command, self.caller, &mut places).await? else {
                return Ok(found);
            };
            found.extend(places.0.into_iter().zip(super::scored(&answer, highlight)));
            token = text(&field(&answer, "token"));
            if token.is_none() {
                return Ok(found);
            }
        }
    }
}
