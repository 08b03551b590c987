//! Calls the engine as the JavaScript API does, with JSON standing in for its arguments and results.

use std::rc::Rc;

use serde_json::{Map, Value as Json, json};
use tabletide::kv::lsm::{Config, Lsm};
use tabletide::model::reply::Reply;
use tabletide::model::value::{Owned, Value};
use tabletide::model::{Result, order, parse};
use tabletide::table::{Cell, Change, ChangeKind, Engine, Row, Sink};

use super::{Disk, Tab};

pub fn pack(json: &Json) -> Owned {
    match json {
        Json::Null => Value::Null.into(),
        Json::Bool(flag) => Value::Bool(*flag).into(),
        Json::Number(number) => {
            number.as_i64().map_or(Value::Double(number.as_f64().unwrap()), Value::integer).into()
        }
        Json::String(text) => Value::String(text.as_bytes()).into(),
        Json::Array(items) => Owned::array(items.iter().map(pack)),
        Json::Object(fields) => Owned::object(fields.iter().map(|(name, field)| (name, pack(field)))),
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

pub fn unpack(value: Value<'_>) -> Json {
    match value {
        Value::Bool(flag) => flag.into(),
        Value::String(bytes) => text(bytes).into(),
        Value::Array(items) => items.map(|item| unpack(item.value())).collect(),
        Value::Object(fields) => fields.map(|(name, field)| (text(name), unpack(field.value()))).collect(),
        Value::Double(number) if number.fract() != 0.0 => number.into(),
        other => other.as_integer().into(),
    }
}

fn key_of(row: &Row<'_>) -> Map<String, Json> {
    row.key_parts()
        .map(|(name, part)| (name.to_owned(), unpack(order::decode_key_part(part, &mut Vec::new()))))
        .collect()
}

#[derive(Default)]
struct Collected(Vec<Json>);

impl Sink for Collected {
    fn row(&mut self, row: Option<&Row<'_>>, with_meta: bool) -> Result<()> {
        let mut object = row.map(key_of);
        if let (Some(row), Some(object)) = (row, &mut object) {
            row.each_cell(|column, value| {
                assert!(object.insert(text(column.name), unpack(value.value())).is_none())
            })?;
            object.extend(with_meta.then(|| ("$etag".to_owned(), row.etag().text().into())));
        }
        self.0.push(object.into());
        Ok(())
    }

    /// As the operation that repeats it.
    fn change(&mut self, change: &Change<'_>) -> Result<()> {
        let address = |cell: Cell<'_>| json!({ "column": text(cell.column.name), "version": cell.version });
        let with_value = |cell| {
            let mut json = address(cell);
            json["value"] = unpack(cell.value.value());
            json
        };
        self.0.push(match change.kind {
            ChangeKind::Delete => json!({ "delete": key_of(&change.row) }),
            _ => json!({
                "update": key_of(&change.row),
                "cells": change.row.versions().map(with_value).collect::<Json>(),
                "remove": change.removed_columns().map(text).collect::<Json>(),
                "removeVersions": change.removed_versions().map(address).collect::<Json>(),
            }),
        });
        Ok(())
    }

    fn reset(&mut self) {
        self.0.clear();
    }
}

#[derive(Clone)]
pub struct Client(pub Engine<Lsm>);

impl Client {
    pub async fn open(disk: &Rc<Disk>, tab: &Rc<Tab>, config: Config) -> Result<Self> {
        Ok(Self(Engine::new(disk.open(tab, config).await?, tab.clone())))
    }

    /// Gives the rows, and the rest of the reply.
    pub async fn call(&self, request: Json) -> Result<(Vec<Json>, Json)> {
        self.call_packed(pack(&request)).await
    }

    pub async fn call_packed(&self, request: Owned) -> Result<(Vec<Json>, Json)> {
        let mut rows = Collected::default();
        let rest = match self.0.execute(parse::command(&request.0)?, &Default::default(), &mut rows).await? {
            Reply::Count(count) => count.into(),
            Reply::Page(token) => token.into(),
            Reply::Changes(page) => json!(page),
            Reply::Report(report) => json!(report),
            Reply::History(cells) => {
                cells.iter().map(|cell| json!([cell.version, unpack(cell.value.value())])).collect()
            }
            Reply::Written(results) => results.iter().map(|written| unpack(written.key.value())).collect(),
            _ => Json::Null,
        };
        Ok((rows.0, rest))
    }

    pub async fn rows(&self, request: Json) -> Vec<Json> {
        self.call(request).await.unwrap().0
    }

    pub async fn answer(&self, request: Json) -> Json {
        self.call(request).await.unwrap().1
    }

    /// Tries the path that needs no waiting first, as the web host does. `null` if there is no row.
    pub async fn get(&self, table: &str, key: Json) -> Result<Json> {
        let mut rows = Collected::default();
        if self.0.get_now(table, pack(&key).fields(), &mut rows) != Ok(true) {
            rows.0 = self.call(json!(["get", table, key])).await?.0;
        }
        Ok(rows.0.remove(0))
    }

    /// Applies one page of a tunnel to the table `copy`, and checkpoints it. Gives whether that was all.
    pub async fn replay(&self, table: &str, tunnel: &str, mut options: Json) -> Result<bool> {
        options["limit"] = options.get("limit").cloned().unwrap_or(7.into());
        let (operations, page) = self.call(json!(["readTunnel", table, tunnel, options])).await?;
        for operation in operations {
            self.call(json!(["batch", "copy", [operation]])).await?;
        }
        self.call(json!(["checkpoint", table, tunnel, page["position"]])).await?;
        Ok(page["caughtUp"] == true)
    }
}
