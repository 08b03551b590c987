//! Requests that the directory has every shard run, one at a time and with no move between.

use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::directory::Directory;
use super::letters::{Ask, Envelope, Member, Pairs, fan_out};
use crate::auth::{AccountKey, shared_key_lite};
use crate::bail;
use crate::kv::{Direction, Entries, KeyRange};
use crate::model::Result;
use crate::model::access::Stream;
use crate::model::codec::{deserialize, serialize};
use crate::model::time::DAY_MILLIS;
use crate::sync::wire::{self, Answer};
use crate::table::view::Clock;
use crate::table::{is_verdict, overtaken};

/// An object holds 10 GB.
const NEARLY_FULL_BYTES: u64 = 9_800_000_000;
const SWEPT_AT_ONCE: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub request: Envelope,
    /// Then all shards give the same answer, and routers wait for it. Otherwise each has a count.
    pub is_definition: bool,
    /// Of a definition that a shard might refuse for its rows. It runs only if none refuses this, and
    /// no write comes between.
    pub trial: Option<Envelope>,
    /// The shards' own would not add up after a move.
    pub receipt: Option<(Stream, u64)>,
}

impl Order {
    pub fn definition(request: Envelope) -> Self {
        Self { request, is_definition: true, trial: None, receipt: None }
    }
}

/// Whether another attempt may fare better.
fn has_failed(response: &Envelope) -> bool {
    let calls = response.read::<Vec<Result<Answer>>>().unwrap_or_default();
    response.status >= 500 || calls.iter().any(|call| call.as_ref().is_err_and(|error| !is_verdict(error)))
}

impl Directory {
    pub(super) async fn broadcast(&self, order: Order) -> Result<Vec<Envelope>> {
        let _turn = self.turn.lock().await;
        self.settle().await?;
        if let Some(responses) = order.receipt.map_or(Ok(None), |receipt| self.recall(receipt))? {
            return Ok(responses);
        }
        if order.is_definition {
            // A shard that could never take it would hold up all others.
            let sizes: Vec<u64> =
                fan_out(self.map().members.iter().map(|member| self.ask(member.id, Ask::Size))).await?;
            if sizes.iter().any(|&size| size > NEARLY_FULL_BYTES) {
                bail!(
                    LimitExceeded,
                    "a shard is nearly full; delete some of its rows before changing the schema"
                );
            }
        }
        self.change(|record| record.order = Some(order))?;
        self.carry_out().await
    }

    /// Finishes the order that has been recorded, if there is one.
    pub(super) async fn carry_out(&self) -> Result<Vec<Envelope>> {
        let Some(order) = self.record.borrow().order.clone() else { return Ok(Vec::new()) };
        if !order.is_definition {
            return self.conclude(&order, self.site.serve_on_all(&self.map(), &order.request).await?);
        }
        if let Some(trial) = &order.trial {
            if let Some(refusal) = self.define(trial).await?.into_iter().find(|it| it.check().is_err()) {
                return self.conclude(&order, vec![refusal]);
            }
            self.change(|record| record.order = Some(Order { trial: None, ..order.clone() }))?;
        }
        self.conclude(&order, self.define(&order.request).await?.into_iter().take(1).collect())
    }

    /// Has every shard run the request, as the next version of the schema.
    async fn define(&self, request: &Envelope) -> Result<Vec<Envelope>> {
        let (map, request) = (self.map(), self.signed(request.clone())?);
        let clocks: Vec<Clock> =
            fan_out(map.members.iter().map(|member| self.ask(member.id, Ask::Clock))).await?;
        let (floor, schema) = (clocks.into_iter().fold(Clock::default(), Clock::later), map.schema + 1);
        let define =
            |member: &Member| self.ask(member.id, Ask::Define { request: request.clone(), schema, floor });
        let (responses, mut shared): (Vec<Envelope>, Vec<Pairs>) =
            fan_out::<(_, _)>(map.members.iter().map(define)).await?.into_iter().unzip();
        if responses.iter().any(has_failed) {
            bail!(
                StorageUnavailable,
                "a shard could not take the change of schema, which will be tried again"
            );
        }
        self.change(|record| (record.map.schema, record.map.shared) = (schema, shared.swap_remove(0)))?;
        Ok(responses)
    }

    /// The router has authorized it, and its own token might expire before the last shard has it.
    fn signed(&self, mut request: Envelope) -> Result<Envelope> {
        let (settings, path) = (&self.site.settings, request.open()?.0.uri.path().to_owned());
        let component = form_urlencoded::parse(request.url.split_once('?').unwrap_or_default().1.as_bytes())
            .find(|it| it.0 == "comp");
        let resource = component.map_or(path.clone(), |(_, value)| format!("{path}?comp={value}"));
        let date =
            httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_millis(self.site.runtime.now() as u64));
        let key = AccountKey::parse(settings.keys.first().map_or("", |key| key))?;
        request.headers.retain(|header| !["authorization", "x-ms-date"].contains(&&*header.0));
        request
            .headers
            .push(("authorization".into(), shared_key_lite(&settings.account, &key, &date, &resource)));
        request.headers.push(("x-ms-date".into(), date));
        Ok(request)
    }

    /// Receipts are kept by the day, of which the last two count.
    fn receipt_key(&self, days_ago: i64, (stream, number): (Stream, u64)) -> Vec<u8> {
        [&(self.site.runtime.now() / DAY_MILLIS - days_ago).to_be_bytes()[..], &stream, &number.to_be_bytes()]
            .concat()
    }

    /// The responses to a call that has come before, or that the client's later ones have overtaken.
    fn recall(&self, (stream, number): (Stream, u64)) -> Result<Option<Vec<Envelope>>> {
        for days_ago in [1, 0] {
            let [start, end] = [number, u64::MAX].map(|number| self.receipt_key(days_ago, (stream, number)));
            let range = KeyRange { start, end };
            match self.disk.scan(&range, Direction::Forward, 1)?.iter().next() {
                Some((key, Some(responses))) if key == range.start => {
                    return deserialize(responses, "a receipt").map(Some);
                }
                Some(_) => {
                    let late: Result<Answer> = Err(overtaken());
                    return Ok(Some(vec![Envelope {
                        status: 200,
                        body: wire::encode(&vec![late]).into(),
                        ..Envelope::default()
                    }]));
                }
                None => {}
            }
        }
        Ok(None)
    }

    fn conclude(&self, order: &Order, responses: Vec<Envelope>) -> Result<Vec<Envelope>> {
        let (mut writes, old) = (
            Entries::default(),
            KeyRange { start: Vec::new(), end: self.receipt_key(1, Default::default()) },
        );
        self.disk
            .scan(&old, Direction::Forward, SWEPT_AT_ONCE)?
            .iter()
            .for_each(|(key, _)| writes.push(key, None));
        // A request that was turned away may come again, with a new token.
        let is_final = responses.iter().all(|response| response.status == 200 && !has_failed(response));
        if let Some(receipt) = order.receipt.filter(|_| is_final) {
            writes.push(&self.receipt_key(0, receipt), Some(&serialize(&responses)));
        }
        self.change_with(writes, |record| record.order = None).map(|()| responses)
    }
}
