//! The calls of `connect()`, each to where it belongs.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Gatherer, Router, unanswered};
use crate::model::access::Stream;
use crate::model::command::{Command, SchemaChange};
use crate::model::runtime::boxed;
use crate::model::value::Value;
use crate::model::{Code, Result, limits};
use crate::service::calls::{authorized, check_size};
use crate::service::edge::DIRECTORY;
use crate::service::edge::broadcast::Order;
use crate::service::edge::cluster::Scope;
use crate::service::edge::letters::{Ask, Envelope, Map, fan_out, moved};
use crate::service::edge::place::{Place, place};
use crate::service::{Admitted, hashed};
use crate::sync::wire::{self, Answer, Call, Calls};
use crate::table::shard::EVERY_SLOT;
use crate::{bail, error};

pub type Answers = Vec<Result<Answer>>;

/// A request, without its calls.
pub struct Batch<'a> {
    pub admitted: &'a Admitted,
    request: &'a Envelope,
    pub head: Calls,
}

impl Batch<'_> {
    fn with(&self, calls: Vec<Call>) -> Envelope {
        self.request.with_body(wire::encode(&Calls { calls, ..self.head }))
    }

    /// For a call that may be run any number of times.
    pub fn without_receipt(&self, call: Call) -> Envelope {
        self.request.with_body(wire::encode(&Calls { stream: None, calls: vec![call], ..self.head }))
    }

    /// A stream of the call's own.
    pub fn stream_of(&self, call: &Call) -> Option<Stream> {
        let own = |stream| u128::from_le_bytes(hashed(&stream)) ^ u128::from(call.number);
        self.head.stream.map(|stream| hashed(&own(stream).to_le_bytes()))
    }

    pub fn order(&self, call: Call, is_definition: bool) -> Order {
        let (stream, receipt) =
            (self.stream_of(&call), self.head.stream.map(|it| (hashed(&it), call.number.min(u64::MAX / 2))));
        let calls = Calls { stream, calls: vec![Call { slot: EVERY_SLOT, ..call }], ..self.head };
        Order { request: self.request.with_body(wire::encode(&calls)), is_definition, trial: None, receipt }
    }
}

pub fn only(response: Envelope) -> Result<Result<Answer>> {
    response.read::<Answers>()?.pop().ok_or_else(unanswered)
}

impl Gatherer {
    fn place_of(&self, admitted: &Admitted, call: &Call) -> Result<(Option<Command>, Place)> {
        let (grant, catalog) =
            (self.service.grant(&admitted.credential)?, self.service.engine.known_catalog());
        Ok(match authorized(&grant, call, Some(Default::default())) {
            Ok(command) => {
                let place = place(&self.map, &catalog, &command, &grant.caller(), call.partition.as_ref());
                (Some(command), place)
            }
            Err(_) => (None, Place::Anywhere),
        })
    }

    pub(super) async fn run_calls(
        &self,
        router: &Router,
        admitted: &Admitted,
        request: &Envelope,
    ) -> Result<Vec<u8>> {
        let mut head: Calls = wire::decode(&request.body)?;
        let calls = std::mem::take(&mut head.calls);
        check_size(&calls).and_then(|()| self.service.follow_clock(head.now))?;
        let (batch, mut answers, mut waiting) = (Batch { admitted, request, head }, Vec::new(), Vec::new());
        if calls.is_empty() {
            self.check_map(self.any_slot(admitted)).await?;
        }
        let mut later = None;
        for call in calls {
            let this: &Self = later.as_ref().unwrap_or(self);
            let (command, place) = this.place_of(admitted, &call)?;
            let (command, place) = match (command, place) {
                (_, Place::At(slot)) => {
                    waiting.push(Call { slot, ..call });
                    continue;
                }
                (None, _) | (_, Place::Anywhere) => {
                    waiting.push(Call { slot: this.any_slot(admitted), ..call });
                    continue;
                }
                (Some(command), place) => (command, place),
            };
            answers.append(&mut this.send(&batch, std::mem::take(&mut waiting)).await?);
            let is_definition = matches!(place, Place::Definition | Place::Import);
            answers.push(boxed(this.run_alone(router, &batch, (command, place), call)).await?);
            if is_definition {
                later = Some(router.gatherer(&self.site, 0).await?);
            }
        }
        answers.append(&mut later.as_ref().unwrap_or(self).send(&batch, waiting).await?);
        Ok(wire::encode(&answers))
    }

    /// Sends each call to the shard that has its slot. Those for one shard keep their order.
    pub(super) async fn send(&self, batch: &Batch<'_>, calls: Vec<Call>) -> Result<Answers> {
        let (mut answers, mut by_shard) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        calls
            .into_iter()
            .enumerate()
            .for_each(|(at, call)| by_shard.entry(self.map.owner(call.slot)).or_default().push((at, call)));
        let is_shared = by_shard.len() > 1;
        let ask = async |(member, own): (usize, Vec<(usize, Call)>)| {
            let mut answers = Vec::new();
            for part in own.chunks(limits::REQUEST_CALLS) {
                let response: Envelope = self
                    .ask(member, Ask::Serve(batch.with(part.iter().map(|it| it.1.clone()).collect())))
                    .await?;
                answers.extend(part.iter().map(|it| it.0).zip(response.read::<Answers>()?));
            }
            Ok(answers)
        };
        // `Overloaded` would promise that nothing was done.
        let in_doubt = |error: crate::model::Error| {
            if is_shared && error.code() == Code::Overloaded {
                error!(StorageUnavailable, "{error}")
            } else {
                error
            }
        };
        fan_out(by_shard.into_iter().map(ask))
            .await
            .map_err(in_doubt)?
            .into_iter()
            .for_each(|own| answers.extend(own));
        answers.sort_by_key(|answer| answer.0);
        Ok(answers.into_iter().map(|answer| answer.1).collect())
    }

    async fn run_alone(
        &self,
        router: &Router,
        batch: &Batch<'_>,
        (command, place): (Command, Place),
        call: Call,
    ) -> Result<Result<Answer>> {
        match place {
            Place::Definition => {
                let answer = only(self.define(router, batch.order(call, true)).await?)?;
                if let (Ok(_), Command::Schema(SchemaChange::AlterTable { table, change })) =
                    (&answer, command)
                    && !(change.add_indexes.is_empty() && change.add_search_indexes.is_empty())
                {
                    router.gatherer(&self.site, 0).await?.build_indexes(&table).await?;
                }
                Ok(answer)
            }
            Place::Import => self.import(router, batch, &command, call).await,
            Place::Everywhere if matches!(command, Command::DeleteRange { .. }) => {
                sum(self.broadcast(router, batch.order(call, false)).await?)
            }
            Place::Everywhere => {
                let request = batch.with(vec![Call { slot: EVERY_SLOT, ..call }]);
                sum(self.site.serve_on_all(&self.map, &request).await?)
            }
            Place::Lasting(_) => {
                only(self.site.ask(DIRECTORY, None, Ask::Serve(batch.with(vec![call]))).await?)
            }
            Place::Gathered(scope) if scope.is_report => {
                only(self.with_reports(self.gather(scope, batch.with(vec![call]))).await?)
            }
            Place::Gathered(scope) => only(self.gather(scope, batch.with(vec![call])).await?),
            _ => self.scatter(batch, command, call).await,
        }
    }

    /// Outside the definition, which holds up all other requests.
    async fn build_indexes(&self, table: &str) -> Result<()> {
        let build = |at| self.ask::<()>(at, Ask::Build(table.to_owned()));
        match fan_out((0..self.map.members.len()).map(build)).await {
            Err(error) if matches!(error.code(), Code::Moved | Code::Closed) => Err(moved()),
            // The change has taken effect, and the shards go on by themselves.
            _ => Ok(()),
        }
    }

    async fn gather(&self, scope: Scope, request: Envelope) -> Result<Envelope> {
        self.cluster.narrow(scope);
        self.unless_stale(self.service.serve(request, boxed(std::future::pending())).await)
    }

    /// For the directory, whose map is the newest.
    pub async fn serve_lasting(&self, map: Rc<Map>, request: Envelope) -> Result<Envelope> {
        let catalog = map.catalog().await?;
        self.cluster.0.map.replace(map.clone());
        self.service.engine.assume(catalog.clone());
        self.service.note_access();
        let (admitted, calls) = (
            request.admit(&self.service.front, self.site.runtime.now())?,
            wire::decode::<Calls>(&request.body)?.calls,
        );
        let (grant, [call]) = (self.service.grant(&admitted.credential)?, &calls[..]) else {
            bail!(InvalidArgument, "that is one call at a time")
        };
        let command = authorized(&grant, call, None)?;
        let scope = if let Place::Lasting(scope) = place(&map, &catalog, &command, &grant.caller(), None) {
            scope
        } else {
            Scope::default()
        };
        self.gather(scope, request).await
    }
}

/// Of the shards' answers to one call. Counts add up.
pub fn sum(responses: Vec<Envelope>) -> Result<Result<Answer>> {
    let answers = responses.into_iter().map(only).collect::<Result<Result<Vec<_>>>>()?;
    Ok(answers.map(|answers| {
        let counts = answers.iter().filter_map(|answer| answer.extra.as_ref()?.value().as_integer());
        let extra = counts.reduce(|sum, count| sum + count).map(|sum| Value::integer(sum).into());
        Answer { extra, ..Answer::default() }
    }))
}
