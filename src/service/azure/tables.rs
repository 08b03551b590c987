//! `/Tables`.

use bytes::Bytes;
use http::{Response, StatusCode};

use super::entity::{KEYS, Members, string};
use super::fault::fault;
use super::output::{Json, Level, created, empty, set_header};
use super::rows::page_size;
use super::url::{Resource, escaped};
use super::{Ask, Context, check_json, filter};
use crate::kv::Store;
use crate::model::command::{Command, SchemaChange};
use crate::model::filter::Filter;
use crate::model::key::{KeyColumn, KeyType};
use crate::model::reply::{Reply, Report};
use crate::model::schema::{TableChange, TableSpec};
use crate::model::value::Value;
use crate::model::{Code, Error, Result};
use crate::service::Service;
use crate::service::front::respond;

pub fn check_name(name: &str) -> Result<()> {
    if !(3..=63).contains(&name.chars().count()) {
        let cause = "The specified resource name length is not within the permissible limits. A table's is 3 to 63 characters";
        return Err(fault("OutOfRangeInput", cause));
    }
    let is_plain = name.starts_with(|it: char| it.is_ascii_alphabetic())
        && name.chars().all(|it| it.is_ascii_alphanumeric());
    if !is_plain || name.eq_ignore_ascii_case("tables") {
        return Err(fault(
            "InvalidResourceName",
            "a table's is letters and digits, starts with a letter, and is not Tables",
        ));
    }
    Ok(())
}

/// For a request about the table itself.
pub fn missing(name: &str, error: Error) -> Error {
    match error.code() {
        Code::TableNotFound => check_name(name).err().unwrap_or(error.known_as("ResourceNotFound")),
        _ => error,
    }
}

fn path(name: &str) -> String {
    format!("Tables('{}')", escaped(name))
}

fn describe(json: &mut Json, context: &Context<'_>, level: Level, name: &str) {
    json.describe(context, level, "Tables", || path(name));
    json.member("TableName", name).raw("}");
}

fn one(context: &Context<'_>, level: Level, name: &str) -> Vec<u8> {
    let mut json = Json::begin(context, level, "Tables", false);
    describe(&mut json, context, level, name);
    json.0
}

fn passes(filter: &Filter, name: &str) -> bool {
    match filter {
        Filter::All(all) => all.iter().all(|each| passes(each, name)),
        Filter::Any(any) => any.iter().any(|each| passes(each, name)),
        Filter::Not(inner) => !passes(inner, name),
        Filter::Test(test) => test.column == "TableName" && test.accepts(Value::String(name.as_bytes())),
    }
}

impl<S: Store> Service<S> {
    pub(super) async fn tables(&self, context: &Context<'_>, ask: &Ask<'_>) -> Result<Response<Bytes>> {
        let level = Level::of(ask)?;
        match (ask.method, &ask.target.resource) {
            ("GET", Resource::Tables) => self.list_tables(context, ask, level).await,
            ("POST", Resource::Tables) => self.create_table(context, ask).await,
            ("GET", Resource::Table(table)) => {
                self.run(&context.grant, Command::Describe { table: table.clone() }, &mut ())
                    .await
                    .map_err(|it| missing(table, it))?;
                let body = self.engine.layout(table, |name, _| one(context, level, name))?;
                Ok(respond(StatusCode::OK, level.content_type(), body))
            }
            ("DELETE", Resource::Table(table)) => {
                let command =
                    Command::Schema(SchemaChange::DropTable { table: table.clone(), discards_unsent: true });
                self.run(&context.grant, command, &mut ()).await.map_err(|it| missing(table, it))?;
                Ok(empty(StatusCode::NO_CONTENT))
            }
            _ => Err(fault("UnsupportedHttpVerb", "this resource does not take this method")),
        }
    }

    async fn create_table(&self, context: &Context<'_>, ask: &Ask<'_>) -> Result<Response<Bytes>> {
        check_json(ask)?;
        let Members(members) = Members::parse(ask.body)?;
        let name = members.iter().find(|member| member.0 == "TableName").and_then(|member| string(member.1));
        let name = name.ok_or_else(|| fault("PropertiesNeedValue", "the body has no TableName"))?;
        check_name(&name)?;
        let key = KEYS.map(|name| KeyColumn { name: name.to_owned(), kind: KeyType::String }).into();
        let spec = TableSpec { name: name.to_string(), key, change: TableChange::default() };
        let outcome =
            self.run(&context.grant, Command::Schema(SchemaChange::CreateTable(spec)), &mut ()).await;
        outcome.map_err(|error| {
            if error.code() == Code::AlreadyExists { error.known_as("TableAlreadyExists") } else { error }
        })?;
        created(ask, format!("{}/{}", context.base, path(&name)), |level| Ok(one(context, level, &name)))
    }

    async fn list_tables(
        &self,
        context: &Context<'_>,
        ask: &Ask<'_>,
        level: Level,
    ) -> Result<Response<Bytes>> {
        ask.target.check_options()?;
        let filter = ask
            .target
            .parameter("$filter")
            .map(|text| filter::parse(text, &|name| Ok((name.to_owned(), true))));
        let (filter, size) = (filter.transpose()?.unwrap_or_default(), page_size(ask)?);
        let mut names = match self.run(&context.grant, Command::ListTables, &mut ()).await? {
            Reply::Report(ref report) if let Report::Names(names) = &**report => names.clone(),
            _ => Vec::new(),
        };
        let place = |name: &String| escaped(&name.to_lowercase());
        let first = ask.target.parameter("NextTableName").unwrap_or_default();
        names.retain(|name| passes(&filter, name) && *place(name) >= *first);
        names.sort_by_cached_key(place);
        let mut json = Json::begin(context, level, "Tables", true);
        names.iter().take(size).for_each(|name| describe(json.next().raw("{"), context, level, name));
        json.raw("]}");
        let mut response = respond(StatusCode::OK, level.content_type(), json.0);
        if let Some(next) = names.get(size).filter(|_| size > 0) {
            set_header(&mut response, "x-ms-continuation-nexttablename", place(next));
        }
        Ok(response)
    }
}
