//! Reads and writes of entities.

use bytes::Bytes;
use http::{Response, StatusCode};

use super::entity::{self, KEYS, Layout};
use super::fault::{fault, invalid};
use super::output::{Entities, Level, created, empty, set_header};
use super::url::{Resource, entity_path};
use super::{Ask, Context, filter, tables, time};
use crate::kv::Store;
use crate::model::Result;
use crate::model::command::{
    Action, Answer, Command, Condition, Operation, OrderBy, Query, Read, RowView, Write, WriteKind,
};
use crate::model::filter::TIMESTAMP;
use crate::model::reply::{Reply, Written};
use crate::model::value::Owned;
use crate::service::Service;
use crate::service::front::respond;

const PAGE_ENTITIES: usize = 1000;
const PAGE_BYTES: u64 = 8 << 20;
const SELECTED: usize = 255;

pub(super) fn page_size(ask: &Ask<'_>) -> Result<usize> {
    let top = ask.target.parameter("$top").map_or(Some(PAGE_ENTITIES), |top| top.trim().parse().ok());
    top.filter(|&top| top <= PAGE_ENTITIES)
        .ok_or_else(|| invalid("$top must be a whole number from 0 to 1000"))
}

fn selection<'a>(ask: &'a Ask<'_>) -> Result<Option<Vec<&'a str>>> {
    let Some(select) = ask.target.parameter("$select") else { return Ok(None) };
    let mut names = Vec::new();
    for name in select.split(',').map(str::trim) {
        if name.is_empty() || names.len() == SELECTED {
            return Err(invalid("$select must be up to 255 names with commas between them"));
        }
        names.extend((!names.contains(&name)).then_some(name));
    }
    Ok(Some(names).filter(|names| !names.contains(&"*")))
}

fn query(ask: &Ask<'_>, layout: &Layout, view: RowView) -> Result<Read> {
    let columns = |property: &str| match property {
        "Timestamp" => Ok((TIMESTAMP.to_owned(), false)),
        _ => layout.column(property).map(|column| (column.to_owned(), KEYS.contains(&property))),
    };
    let filter = ask.target.parameter("$filter").map(|text| filter::parse(text, &columns)).transpose()?;
    let order =
        layout.keys.iter().map(|column| OrderBy { column: column.clone(), descending: false }).collect();
    let size = page_size(ask)? as u64;
    let query = Query {
        filter: filter.unwrap_or_default(),
        view,
        order,
        limit: (size == 0).then_some(0),
        ..Query::default()
    };
    let token = ask.target.parameter("NextPartitionKey").map(str::to_owned);
    Ok(Read::Query { query, answer: Answer::Page { size: Some(size), bytes: Some(PAGE_BYTES), token } })
}

pub(super) fn operation(ask: &Ask<'_>, layout: &Layout) -> Result<Operation> {
    let keys = if let Resource::Entity(_, keys) = &ask.target.resource { Some(keys) } else { None };
    let action = match (ask.method, keys) {
        ("POST", None) => Action::Insert,
        ("PUT", Some(_)) => Action::Put,
        ("MERGE" | "PATCH", Some(_)) => Action::Merge,
        ("DELETE", Some(_)) => Action::Delete,
        _ => return Err(fault("UnsupportedHttpVerb", "this resource does not take this method")),
    };
    let mut condition = match (ask.header("if-match").filter(|_| keys.is_some()), &action) {
        (None, Action::Delete) => {
            return Err(fault("MissingRequiredHeader", "a delete needs If-Match, which may be *"));
        }
        (None, _) if ask.headers.contains_key("if-match") && keys.is_some() => {
            return Err(invalid("If-Match is not an ETag"));
        }
        (None, _) => None,
        (Some("*"), _) => Some(Condition { exists: Some(true), ..Condition::default() }),
        (Some(etag), _) => {
            Some(Condition { revision: Some(time::parse_etag(etag)?), ..Condition::default() })
        }
    };
    if let Action::Merge = action {
        condition.get_or_insert_default().outcome = Some(entity::check_size);
    }
    let row = match (keys, &action) {
        (Some(keys), Action::Delete) => layout.key(keys),
        _ => {
            super::check_json(ask)?;
            // The answer must not be what fails, once the write has been made.
            Level::of(ask)?;
            entity::parse(ask.body, layout, keys)?
        }
    };
    Ok(Operation { action, row, condition: condition.map(Box::new), version: None })
}

/// `row` is the operation's.
pub(super) fn answer(
    context: &Context<'_>,
    ask: &Ask<'_>,
    layout: &Layout,
    row: &Owned,
    written: &Written,
) -> Result<Response<Bytes>> {
    let Some((revision, _)) = written.left else { return Ok(empty(StatusCode::NO_CONTENT)) };
    let mut response = empty(StatusCode::NO_CONTENT);
    if ask.method == "POST" {
        let mut fields = row.fields();
        let keys =
            [(); 2].map(|()| fields.next().and_then(|(_, key)| key.value().as_str()).unwrap_or_default());
        response = created(ask, format!("{}/{}", context.base, entity_path(&layout.table, keys)), |level| {
            let mut entity = Entities::new(context, layout, level, None, false);
            entity.add(keys, revision, &fields.collect::<Vec<_>>()).map(|()| entity.finish())
        })?;
    }
    set_header(&mut response, "etag", time::etag(&time::timestamp(revision)));
    Ok(response)
}

impl<S: Store> Service<S> {
    /// Tells a token for another table nothing of this one.
    pub(super) fn layout(&self, context: &Context<'_>, resource: &Resource) -> Result<Layout> {
        let (Resource::Entities(table) | Resource::Entity(table, _)) = resource else {
            return Err(invalid("the URL must name a table's entities"));
        };
        context.grant.rights(table)?;
        self.engine
            .layout(table, Layout::of)
            .map_err(|missing| tables::check_name(table).err().unwrap_or(missing))?
    }

    pub(super) async fn read(&self, context: &Context<'_>, ask: &Ask<'_>) -> Result<Response<Bytes>> {
        ask.target.check_options()?;
        let (layout, level, select) =
            (self.layout(context, &ask.target.resource)?, Level::of(ask)?, selection(ask)?);
        let is_cell = |name: &&&str| !KEYS.contains(name) && **name != "Timestamp";
        let columns = |names: &Vec<&str>| {
            names.iter().filter(is_cell).map(|name| layout.column(name).map(str::to_owned)).collect()
        };
        let view = RowView { select: select.as_ref().map(columns).transpose()?, ..RowView::default() };
        let (read, is_list) = match &ask.target.resource {
            Resource::Entity(_, keys) => {
                (Read::Get { keys: vec![layout.key(keys)], view, with_meta: false }, false)
            }
            _ => (query(ask, &layout, view)?, true),
        };
        let mut entities = Entities::new(context, &layout, level, select.as_deref(), is_list);
        let reply = self
            .run(&context.grant, Command::Read { table: layout.table.clone(), read }, &mut entities)
            .await?;
        let etag = entities.etag.take();
        let mut response = respond(StatusCode::OK, level.content_type(), entities.finish());
        match (reply, etag) {
            (Reply::Page(Some(token)), _) => {
                set_header(&mut response, "x-ms-continuation-nextpartitionkey", token);
                // The first has the whole position. Some clients go on only if there are both.
                set_header(&mut response, "x-ms-continuation-nextrowkey", "1".to_owned());
            }
            (Reply::Page(None), _) => {}
            (_, Some(etag)) => set_header(&mut response, "etag", etag),
            (_, None) => return Err(fault("ResourceNotFound", "there is no entity with these keys")),
        }
        Ok(response)
    }

    pub(super) async fn write(&self, context: &Context<'_>, ask: &Ask<'_>) -> Result<Response<Bytes>> {
        let layout = self.layout(context, &ask.target.resource)?;
        let operation = operation(ask, &layout)?;
        let row = operation.row.clone();
        let written = self.commit(context, &layout, vec![operation], WriteKind::Single).await?;
        answer(context, ask, &layout, &row, &written[0])
    }

    pub(super) async fn commit(
        &self,
        context: &Context<'_>,
        layout: &Layout,
        operations: Vec<Operation>,
        kind: WriteKind,
    ) -> Result<Vec<Written>> {
        match self
            .run(
                &context.grant,
                Command::Write(Write { table: layout.table.clone(), operations, kind }),
                &mut (),
            )
            .await?
        {
            Reply::Written(written) => Ok(written),
            _ => Err(crate::error!(OutcomeUnknown, "the write gave no result")),
        }
    }
}
