//! Search, ComputeSplits and ParallelScan.

mod aggregate;
mod inner_hits;
mod intervals;
mod query;
mod schema;

use std::cell::Cell;

use bytes::Bytes;
use serde_json::{Value as Json, json};

use self::aggregate::Planner;
use self::inner_hits::{Finder, Matcher};
use self::query::Translator;
use self::schema::Index;
use super::Call;
use super::fault::{check, fault, invalid};
use super::rows::Shape;
use super::wire::search::{
    Columns, ComputeSplits, Found, Fragments, Highlight, Highlights, Hit, Scan, ScanQuery, Scanned, Search,
    SearchQuery, Splits, Token,
};
use super::wire::tables::Capacity;
use super::wire::{decode, encode, given};
use crate::kv::Store;
use crate::model::command::{Command, SearchCall};
use crate::model::json::from_json;
use crate::model::reply::Reply;
use crate::model::search::FieldKind;
use crate::model::value::{Owned, Value};
use crate::model::{Code, Result};
use crate::service::calls::meter;
use crate::table::{Row, Sink, units};

const SCAN_ROWS: i32 = 2000;
const SPLITS: i32 = 4;

fn field(object: &Owned, name: &str) -> Owned {
    object
        .fields()
        .get(name.as_bytes())
        .map_or(Value::Absent.into(), |value| Owned(object.0.slice_ref(value.0)))
}

fn integer(value: &Owned) -> i64 {
    value.value().as_integer().unwrap_or(0)
}

fn text(value: &Owned) -> Option<String> {
    value.value().as_str().map(str::to_owned)
}

/// An option that was not given is `null` in these translations.
fn drop_nulls(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(drop_nulls),
        Json::Object(fields) => fields.retain(|_, field| (drop_nulls(field), !field.is_null()).1),
        _ => {}
    }
}

fn search_command(table: &str, call: SearchCall, mut options: Json) -> Command {
    drop_nulls(&mut options);
    Command::Search { table: table.to_owned(), call, options: Owned::array([from_json(&options)]) }
}

/// Takes each row into a buffer of its own.
struct Hits<'a> {
    shape: Shape<'a>,
    rows: Vec<Bytes>,
    /// The columns that inner hits come from, and an object of them for each row.
    nested_columns: Vec<String>,
    nested: Vec<Owned>,
    bytes: u64,
    nested_bytes: usize,
    charge: Box<dyn FnMut(usize) -> Result<()>>,
}

impl Sink for Hits<'_> {
    fn row(&mut self, row: Option<&Row<'_>>, _: bool) -> Result<()> {
        let mut out = Vec::new();
        self.bytes += row.map_or(Ok((false, 0)), |row| self.shape.write(row, &mut out))?.1;
        self.rows.push(out.into());
        let column = |name| {
            let value = row?.newest(self.shape.layout.table.dictionary.column(String::as_bytes(name)))?;
            Some((name, inner_hits::parsed(value.value())))
        };
        let nested = Owned::object(self.nested_columns.iter().filter_map(column));
        self.nested_bytes += nested.0.len();
        self.nested.push(nested);
        (self.charge)(self.bytes as usize + self.nested_bytes)
    }

    fn reset(&mut self) {
        (self.rows, self.nested, self.bytes, self.nested_bytes) = Default::default();
    }
}

impl Index {
    fn columns(&self) -> Vec<String> {
        let fields = self.spec().into_iter().flat_map(|spec| &spec.fields);
        fields.filter(|field| field.scope.is_none()).map(|field| field.path[0].clone()).collect()
    }

    /// `None` is all.
    fn selection(&self, columns: &Option<Columns>) -> Option<Vec<String>> {
        match columns {
            Some(Columns { kind: Some(1), .. }) => None,
            Some(Columns { kind: Some(2), names }) => Some(names.clone()),
            Some(Columns { kind: Some(4), .. }) => Some(self.columns()),
            _ => Some(Vec::new()),
        }
    }
}

fn highlight_options(asked: &Option<Highlight>) -> Option<Json> {
    let fields = Some(&asked.as_ref()?.fields).filter(|fields| !fields.is_empty())?;
    Some(json!({
        "fields": fields.iter().map(|it| &it.field).collect::<Vec<_>>(),
        "fragmentSize": fields.iter().filter_map(|it| it.size).max(),
        "fragments": fields.iter().map(|it| it.fragments.unwrap_or(5).max(1)).max(),
    }))
}

/// What a native answer says of its hits.
fn scored(answer: &Owned, asked: &Option<Highlight>) -> Vec<Hit> {
    let marked = field(answer, "highlights");
    let mut marked = marked.items();
    let hit = |score: Owned| Hit {
        score: score.value().as_number(),
        highlights: asked.as_ref().zip(marked.next()).and_then(|(asked, found)| highlights(asked, &found)),
        ..Hit::default()
    };
    field(answer, "scores").items().map(hit).collect()
}

/// The native fragments are HTML with `<mark>`.
fn highlights(asked: &Highlight, found: &Owned) -> Option<Highlights> {
    let recode = |piece: &str| match asked.encoder {
        Some(2) => piece.replace('/', "&#x2F;").replace("&#39;", "&#x27;"),
        _ => quick_xml::escape::unescape(piece).map_or(piece.to_owned(), Into::into),
    };
    let fields = asked.fields.iter().filter_map(|wanted| {
        let tags = [wanted.before.as_deref().unwrap_or("<em>"), wanted.after.as_deref().unwrap_or("</em>")];
        let retag = |html: String| {
            let pieces = html.split("<mark>").flat_map(|part| part.split("</mark>")).map(recode).enumerate();
            pieces
                .map(|(at, piece)| if at % 2 == 1 { [tags[0], &piece, tags[1]].concat() } else { piece })
                .collect()
        };
        let most = wanted.fragments.map_or(5, |count| count.max(1) as usize);
        let fragments: Vec<String> =
            field(found, &wanted.field).items().filter_map(|it| text(&it)).take(most).map(retag).collect();
        (!fragments.is_empty()).then(|| Fragments { field: wanted.field.clone(), fragments })
    });
    Some(Highlights { fields: fields.collect() }).filter(|it| !it.fields.is_empty())
}

impl<S: Store> Call<'_, S> {
    async fn ask(
        &self,
        index: &Index,
        call: SearchCall,
        mut options: Json,
        sink: &mut dyn Sink,
    ) -> Result<Owned> {
        options["index"] = index.name[..].into();
        let command = search_command(&index.layout.table.name, call, options);
        Ok(if let Reply::Packed(answer) = self.run(command, sink).await? {
            answer
        } else {
            Value::Absent.into()
        })
    }

    fn hits<'a>(&self, index: &'a Index, select: &'a Option<Vec<String>>) -> Hits<'a> {
        Hits {
            shape: Shape::newest(&index.layout, select.as_deref()),
            rows: Vec::new(),
            nested_columns: Vec::new(),
            nested: Vec::new(),
            bytes: 0,
            nested_bytes: 0,
            charge: Box::new(meter(&self.request.memory)),
        }
    }

    fn translator(&self, wanted: i32) -> Translator {
        Translator { wanted, seed: self.service.runtime.random() as u32 >> 1, depth: 0 }
    }

    pub(super) async fn search(&self, request: Search) -> Result<Found> {
        let (index, asked) = (
            self.search_index(&request.table, &request.index)?,
            decode::<SearchQuery>(given(&request.body, "search query")?)?,
        );
        let (limit, offset) = (
            asked.limit.filter(|&limit| limit != -1).unwrap_or(10),
            asked.offset.filter(|&offset| offset != -1).unwrap_or(0),
        );
        check(
            (0..=1000).contains(&limit) && (0..=100_000 - limit).contains(&offset),
            "limit is at most 1000, and with offset 100000.",
        )?;
        let token =
            asked.token.as_ref().filter(|token| !token.is_empty()).map(decode::<Token>).transpose()?;
        let sorts = [
            token.as_ref().map(|token| &token.sort),
            asked.sort.as_ref(),
            index.description.schema.sort.as_ref(),
        ];
        let sort =
            sorts.into_iter().flatten().find(|sort| !sort.sorters.is_empty()).cloned().unwrap_or_default();
        let (queries, select) = (self.translator(limit), index.selection(&request.columns));
        let (spec, empty_intervals) = (index.spec()?, Cell::new(0));
        let level = Planner { index: &index, queries, depth: 0, empty_intervals: &empty_intervals }
            .level((asked.metrics, asked.groupings))?;
        // An index with nested fields has no order of its own.
        let is_unsorted =
            sort.sorters.is_empty() && spec.fields.iter().any(|it| it.kind == FieldKind::Nested);
        let (native, mut hits) = (queries.if_any(&asked.query)?, self.hits(&index, &select));
        let inner = Finder { spec, queries, count: 0 }.among(&asked.query)?;
        hits.nested_columns = inner.iter().map(|wanted| wanted.column().clone()).collect();
        let options = json!({
            "query": native,
            "sort": if is_unsorted { "$score".into() } else { query::sort(&sort)? },
            "limit": limit,
            "offset": offset,
            "token": token.as_ref().map(|token| &token.position),
            "count": asked.wants_total,
            "collapse": asked.collapse.map(|field| field.name),
            "select": select.as_ref().map(|shown| [&shown[..], &hits.nested_columns].concat()),
            "aggregations": level.native,
            "highlight": highlight_options(&asked.highlight),
        });
        let answer = self.ask(&index, SearchCall::Search, options, &mut hits).await?;
        let (metrics, groupings) = level.render(&field(&answer, "aggregations"))?;
        let mut scored: Vec<_> = scored(&answer, &asked.highlight).into_iter().zip(hits.nested).collect();
        let matcher = Matcher { spec, runtime: &self.service.engine.runtime, caller: &self.grant.caller() };
        matcher.add_to(&mut scored, 0, &inner).await?;
        let position = text(&field(&answer, "token")).filter(|_| !is_unsorted);
        Ok(Found {
            total: field(&answer, "total").value().as_integer().unwrap_or(-1),
            hits: scored.into_iter().map(|(hit, _)| hit).collect(),
            token: position.map(|position| encode(&Token { position, sort })),
            metrics: metrics.as_ref().map(encode),
            groupings: groupings.as_ref().map(encode),
            consumed: Some(Capacity::of(units(hits.bytes).max(1), 0)),
            reserved: Some(Capacity::of(0, 0)),
            rows: hits.rows,
            is_complete: true,
        })
    }

    async fn snapshot(&self, index: &Index) -> Result<String> {
        Ok(integer(&self.ask(index, SearchCall::Snapshot, json!({}), &mut ()).await?).to_string())
    }

    pub(super) async fn compute_splits(&self, request: ComputeSplits) -> Result<Splits> {
        Ok(Splits {
            session: self.snapshot(&self.search_index(&request.table, &request.index.name)?).await?.into(),
            count: SPLITS,
        })
    }

    /// A token has the snapshot too, since a scan need not have a session.
    pub(super) async fn parallel_scan(&self, request: Scan) -> Result<Scanned> {
        let (index, asked) = (
            self.search_index(&request.table, &request.index)?,
            decode::<ScanQuery>(given(&request.body, "scan query")?)?,
        );
        check(
            asked.limit.is_none_or(|limit| (1..=SCAN_ROWS).contains(&limit)),
            "A scan's limit is 1 to 2000.",
        )?;
        let place = match [&asked.token, &request.session].into_iter().flatten().find(|it| !it.is_empty()) {
            Some(given) => String::from_utf8_lossy(given).into(),
            None => self.snapshot(&index).await?,
        };
        let (snapshot, token) =
            place.split_once(':').map_or((&*place, None), |(snapshot, token)| (snapshot, Some(token)));
        let (snapshot, select) = (
            snapshot.parse::<u64>().map_err(|_| invalid("The session or the token is malformed."))?,
            index.selection(&request.columns),
        );
        let options = json!({
            "query": self.translator(0).if_any(&asked.query)?,
            "limit": asked.limit.unwrap_or(SCAN_ROWS),
            "token": token,
            "select": select,
            "scan": { "snapshot": snapshot, "part": asked.part.unwrap_or(0), "parts": asked.parts.unwrap_or(1) },
        });
        let mut hits = self.hits(&index, &select);
        let answer = self.ask(&index, SearchCall::Search, options, &mut hits).await;
        let answer = answer.map_err(|error| {
            if error.code() == Code::InvalidToken { fault("OTSSessionExpired", error) } else { error }
        })?;
        Ok(Scanned {
            rows: hits.rows,
            token: text(&field(&answer, "token")).map(|token| format!("{snapshot}:{token}").into()),
        })
    }
}
