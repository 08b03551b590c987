//! A page of entities from one endpoint, as requests that write them to another.

use std::fmt::Write;

use anyhow::{Context, Result};
use http::{HeaderMap, Method};
use serde::Deserialize;

use crate::host::native::endpoint::Endpoint;
use crate::service::azure::{Members, entity_path, string};
use crate::service::text_of;

const BATCH_ENTITIES: usize = 100;
/// Leaves room within 4 MB for each part's headers and URL.
const BATCH_BYTES: usize = 3 << 20;

/// The query parameters that ask for the next page. There are none for the first, or after the last.
pub type Continuation = Vec<(String, String)>;

pub fn continuation(headers: &HeaderMap) -> Continuation {
    let parameter = |name: &str| {
        Some((name.to_owned(), text_of(headers, format!("x-ms-continuation-{name}"))?.to_owned()))
    };
    ["NextPartitionKey", "NextRowKey", "NextTableName"].into_iter().filter_map(parameter).collect()
}

#[derive(Deserialize)]
pub struct List<T> {
    pub value: Vec<T>,
}

pub struct Entity {
    partition: String,
    path: String,
    json: String,
}

impl Entity {
    /// Values stay as they were written, so that none changes its type or loses a digit.
    fn new(table: &str, Members(members): Members<'_>) -> Result<Self> {
        let find = |name: &str| members.iter().find(|member| member.0 == name);
        let key = |name| {
            find(name).and_then(|member| string(member.1)).with_context(|| format!("an entity has no {name}"))
        };
        let is_own = |name: &str| {
            !name.starts_with("odata.") && !["Timestamp", "Timestamp@odata.type"].contains(&name)
        };
        let mut json = String::new();
        for (name, value) in members.iter().filter(|member| is_own(&member.0)) {
            let is_double = value.get().starts_with(|it: char| it == '-' || it.is_ascii_digit())
                && value.get().parse::<i32>().is_err();
            // Azurite takes a bare 3.0 for an Int32.
            if let Some(annotation) =
                is_double.then(|| format!("{name}@odata.type")).filter(|it| find(it).is_none())
            {
                write!(json, ",{}:\"Edm.Double\"", serde_json::to_string(&annotation)?)?;
            }
            write!(json, ",{}:{value}", serde_json::to_string(name)?)?;
        }
        let (partition, row) = (key("PartitionKey")?, key("RowKey")?);
        Ok(Self {
            path: entity_path(table, [&partition, &row]),
            partition: partition.into_owned(),
            json: format!("{{{}}}", &json[1..]),
        })
    }
}

/// The page's entities, in groups that one request each can write.
pub fn batches(table: &str, page: &[u8]) -> Result<Vec<Vec<Entity>>> {
    let list: List<Members<'_>> =
        serde_json::from_slice(page).context("the answer is not a list of entities")?;
    let (mut batches, mut bytes): (Vec<Vec<Entity>>, _) = (Vec::new(), 0);
    for members in list.value {
        let entity = Entity::new(table, members)?;
        let size = entity.json.len() + entity.path.len();
        bytes += size;
        match batches.last_mut() {
            Some(batch)
                if batch[0].partition == entity.partition
                    && batch.len() < BATCH_ENTITIES
                    && bytes <= BATCH_BYTES =>
            {
                batch.push(entity)
            }
            _ => {
                batches.push(vec![entity]);
                bytes = size;
            }
        }
    }
    Ok(batches)
}

/// Replaces the entities, so doing it twice does no harm.
pub async fn write(to: &Endpoint, batch: Vec<Entity>) -> Result<usize> {
    let answer = match &batch[..] {
        [only] => to.send(Method::PUT, &only.path, &[], "application/json", only.json.clone().into()).await?,
        _ => {
            let id = uuid::Uuid::from_u64_pair(getrandom::u64().unwrap_or(0), getrandom::u64().unwrap_or(0));
            let mut body =
                format!("--batch_{id}\r\nContent-Type: multipart/mixed; boundary=changeset_{id}\r\n\r\n");
            for Entity { path, json, .. } in &batch {
                write!(
                    body,
                    "--changeset_{id}\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\r\n"
                )?;
                write!(
                    body,
                    "PUT {}/{path} HTTP/1.1\r\nContent-Type: application/json\r\nAccept: application/json;odata=minimalmetadata\r\n",
                    to.url
                )?;
                write!(body, "DataServiceVersion: 3.0\r\n\r\n{json}\r\n")?;
            }
            write!(body, "--changeset_{id}--\r\n--batch_{id}--\r\n")?;
            to.send(
                Method::POST,
                "$batch",
                &[],
                &format!("multipart/mixed; boundary=batch_{id}"),
                body.into(),
            )
            .await?
        }
    };
    let confirmed = answer.checked().and_then(|answer| match batch.len() {
        1 if answer.status == http::StatusCode::NO_CONTENT => Ok(1),
        count if answer.inner_statuses().count() == count => Ok(count),
        _ => Err(anyhow::anyhow!("the answer, {}, does not confirm them", answer.status)),
    });
    confirmed.with_context(|| format!("cannot write the {} from {}", batch.len(), batch[0].path))
}
