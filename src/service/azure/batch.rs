//! `$batch`: one changeset, which is one atomic batch, or one read.

use std::io::Write;

use bytes::Bytes;
use hashbrown::HashSet;
use http::{Response, StatusCode};

use super::fault::{fault, invalid, render};
use super::multipart::{Message, boundary, split, write_response};
use super::output::set_header;
use super::url::{Resource, Target};
use super::{Ask, Context, rows};
use crate::kv::Store;
use crate::model::command::WriteKind;
use crate::model::{Code, Error, Result};
use crate::service::Service;
use crate::service::front::text_of;
use crate::table::is_same_name;

const OPERATIONS: usize = 100;

type Part<'a> = (&'a str, &'a str, Message<'a>);

fn ask_of<'a>(context: &Context<'_>, (method, url, message): &'a Part<'a>) -> Result<Ask<'a>> {
    let host = text_of(&context.request.head.headers, "host").unwrap_or_default();
    Ok(Ask::new(
        method,
        Target::parse_part(&context.request.account.name, host, url)?,
        &message.headers,
        message.body,
    ))
}

impl<S: Store> Service<S> {
    pub(super) async fn batch(&self, context: &Context<'_>, ask: &Ask<'_>) -> Result<Response<Bytes>> {
        if ask.method != "POST" {
            return Err(fault("UnsupportedHttpVerb", "a batch is posted"));
        }
        let outer = boundary(ask.header("content-type"))
            .ok_or_else(|| invalid("a batch is multipart/mixed, with a boundary"))?;
        let Ok([part]) = <[_; 1]>::try_from(split(ask.body, outer, 2)?) else {
            return Err(invalid("a batch has either one changeset or one query"));
        };
        // Nobody can know this beforehand, so no stored text can pass for a boundary.
        let id = uuid::Uuid::from_u64_pair(self.runtime.random(), self.runtime.random());
        let (outer, mut body) = (format!("batchresponse_{id}"), Vec::new());
        if let Some(inner) = boundary(text_of(&part.headers, "content-type")) {
            let parts = split(part.body, inner, OPERATIONS + 1)?
                .into_iter()
                .map(Message::request)
                .collect::<Result<Vec<_>>>()?;
            let inner = format!("changesetresponse_{id}");
            let _ = write!(body, "--{outer}\r\nContent-Type: multipart/mixed; boundary={inner}\r\n\r\n");
            let content_id = |at: usize| parts.get(at).and_then(|part| part.2.headers.get("content-id"));
            match self.changeset(context, &parts).await {
                Ok(responses) => (0..)
                    .zip(&responses)
                    .for_each(|(at, it)| write_response(&mut body, &inner, content_id(at), it)),
                Err(error) => {
                    let at = error.index().unwrap_or(0);
                    write_response(&mut body, &inner, content_id(at), &self.refuse_part(error, Some(at))?);
                }
            }
            let _ = write!(body, "--{inner}--\r\n");
        } else {
            let part = part.request()?;
            let ask = ask_of(context, &part)?;
            if ask.method != "GET" {
                return Err(invalid("a write in a batch must be in a changeset"));
            }
            let response = self.read(context, &ask).await.or_else(|error| self.refuse_part(error, None))?;
            write_response(&mut body, &outer, part.2.headers.get("content-id"), &response);
        }
        let _ = write!(body, "--{outer}--\r\n");
        let mut response = Response::new(body.into());
        *response.status_mut() = StatusCode::ACCEPTED;
        set_header(&mut response, "content-type", format!("multipart/mixed; boundary={outer}"));
        Ok(response)
    }

    /// Overload is the whole request's, so that clients back off and send it again.
    fn refuse_part(&self, error: Error, position: Option<usize>) -> Result<Response<Bytes>> {
        if error.code().is_retryable() || error.code() == Code::OutcomeUnknown {
            return Err(error);
        }
        self.front.metrics.count(&error);
        Ok(render(&error, position, false, &self.front.request_id(), self.runtime.now()))
    }

    async fn changeset(&self, context: &Context<'_>, parts: &[Part<'_>]) -> Result<Vec<Response<Bytes>>> {
        if parts.len() > OPERATIONS {
            return Err(invalid("a changeset has at most 100 operations").at_index(OPERATIONS - 1));
        }
        let asks =
            (0..).zip(parts).map(|(at, part)| ask_of(context, part).map_err(|error| error.at_index(at)));
        let asks = asks.collect::<Result<Vec<_>>>()?;
        let Some(first) = asks.first() else { return Ok(Vec::new()) };
        let layout = self.layout(context, &first.target.resource)?;
        let operation = |ask: &Ask<'_>| match &ask.target.resource {
            Resource::Entities(table) | Resource::Entity(table, _)
                if *table == layout.table || is_same_name(table, &layout.table) =>
            {
                rows::operation(ask, &layout)
            }
            _ => Err(invalid("the operations of a changeset must all be on the entities of one table")),
        };
        let operations = (0..).zip(&asks).map(|(at, ask)| operation(ask).map_err(|error| error.at_index(at)));
        let operations = operations.collect::<Result<Vec<_>>>()?;
        let (rows, mut seen): (Vec<_>, _) =
            (operations.iter().map(|it| it.row.clone()).collect(), HashSet::with_capacity(parts.len()));
        if let Some(at) = rows
            .iter()
            .position(|row| !seen.insert([0, 1].map(|at| row.fields().nth(at).map(|(_, key)| key.0))))
        {
            return Err(
                fault("InvalidDuplicateRow", "an entity can be in a changeset only once").at_index(at)
            );
        }
        let written = self.commit(context, &layout, operations, WriteKind::Batch).await?;
        let answer = |((ask, row), written)| rows::answer(context, ask, &layout, row, written);
        asks.iter().zip(&rows).zip(&written).map(answer).collect()
    }
}
