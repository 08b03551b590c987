//! Writes to several slots. Each slot takes its part once, by itself.

use std::collections::BTreeMap;

use super::Gatherer;
use super::calls::Batch;
use crate::model::access::{Rights, Stream};
use crate::model::command::{Action, Command, Condition, Operation, Write};
use crate::model::exchange::{Parcel, Request};
use crate::model::pack::{Packer, Writer, pack};
use crate::model::value::{Owned, Value};
use crate::model::{Code, Result, key, parse};
use crate::service::edge::DIRECTORY;
use crate::service::edge::cluster::Scope;
use crate::service::edge::letters::{Ask, moved};
use crate::sql;
use crate::sync::wire::{Answer, Call};
use crate::table::archive::malformed;
use crate::table::catalog::Table;
use crate::table::feed::Purpose;
use crate::table::shard::Slot;
use crate::{bail, error};

const STATEMENT_ATTEMPTS: u64 = 64;

/// The positions of the rows that each slot has.
pub fn by_slot<'a>(table: &Table, rows: impl Iterator<Item = &'a Owned>) -> BTreeMap<Slot, Vec<usize>> {
    let mut slots = BTreeMap::<_, Vec<_>>::new();
    rows.enumerate().for_each(|(at, row)| {
        slots.entry(table.slot_of_row(row.fields()).unwrap_or(0)).or_default().push(at)
    });
    slots
}

impl Gatherer {
    pub(super) async fn scatter(
        &self,
        batch: &Batch<'_>,
        command: Command,
        call: Call,
    ) -> Result<Result<Answer>> {
        match command {
            Command::Write(write) => self.put_many(batch, &write, call).await,
            Command::WriteEach(writes) => self.write_each(batch, &writes, call).await,
            // A move takes a shard's snapshot away, which the router waits out.
            Command::Sql(arguments) => (self.change_rows(batch, &arguments, batch.stream_of(&call)).await)
                .map_err(|error| if error.code() == Code::Busy { moved() } else { error }),
            Command::Archive { arguments, .. } => self.restore(&arguments).await,
            _ => Ok(Err(error!(InvalidArgument, "that call has no parts"))),
        }
    }

    async fn restore(&self, arguments: &Owned) -> Result<Result<Answer>> {
        let mut arguments = parse::arguments(&arguments.0)?;
        let number = arguments.take("the number").integer(0..=i64::from(u32::MAX))? as u64;
        let Value::Binary(entries) = arguments.take("the entries").value() else { return Err(malformed()) };
        let ask = Ask::Restore { number, entries: entries.to_vec().into() };
        Ok(self.site.ask(DIRECTORY, None, ask).await.map(|()| Answer::default()))
    }

    /// What would make a slot refuse its part, as far as that does not depend on its rows.
    pub(super) fn first_fault(
        &self,
        batch_caller: &crate::model::access::Caller,
        table: &Table,
        operations: &[&Operation],
    ) -> Option<usize> {
        let is_faulty = |operation: &&Operation| {
            key::check_row(&table.key, &operation.row).is_err()
                || !table.is_in_reach(batch_caller, operation.row.fields())
        };
        operations.iter().position(is_faulty)
    }

    async fn put_many(&self, batch: &Batch<'_>, write: &Write, call: Call) -> Result<Result<Answer>> {
        let (table, caller) = (
            self.service.engine.known_catalog().table(&write.table)?,
            self.service.grant(&batch.admitted.credential)?.caller(),
        );
        let (slots, whole) =
            (by_slot(&table, write.operations.iter().map(|it| &it.row)), Owned(call.request.clone()));
        if self.first_fault(&caller, &table, &write.operations.iter().collect::<Vec<_>>()).is_some() {
            // Any shard refuses it whole, in the same words as one server would.
            let slot = slots.keys().next().copied().unwrap_or(0);
            return self
                .send(batch, vec![Call { slot, ..call }])
                .await
                .map(|mut answers| answers.swap_remove(0));
        }
        let part = |(&slot, rows): (&Slot, &Vec<usize>)| {
            let rows = Owned::array(rows.iter().map(|&at| write.operations[at].row.clone()));
            let request = Owned::array(
                whole.items().enumerate().map(|(at, item)| if at == 2 { rows.clone() } else { item }),
            )
            .0;
            Call { slot, request, ..call.clone() }
        };
        let (answers, mut results) =
            (self.send(batch, slots.iter().map(part).collect()).await?, BTreeMap::new());
        for (rows, answer) in slots.values().zip(answers) {
            match answer {
                Ok(answer) => {
                    results.extend(rows.iter().zip(Owned::array_of_encoded(&answer.values).items()))
                }
                Err(error) => return Ok(Err(error.among(rows))),
            }
        }
        Ok(Ok(Answer {
            values: results.values().flat_map(|result| result.0.iter().copied()).collect(),
            ..Answer::default()
        }))
    }

    async fn write_each(
        &self,
        batch: &Batch<'_>,
        writes: &[Result<Write>],
        call: Call,
    ) -> Result<Result<Answer>> {
        let (catalog, operations) =
            (self.service.engine.known_catalog(), Owned(call.request.clone()).items().nth(1));
        let part = |((number, write), operation): ((u64, &Result<Write>), Owned)| {
            let slot = write
                .as_ref()
                .ok()
                .and_then(|write| catalog.find(&write.table)?.slot_of_row(write.operations[0].row.fields()));
            let request = Owned::array([Owned::text("writeEach"), Owned::array([operation])]).0;
            Call { number, slot: slot.unwrap_or(0), request, ..Call::default() }
        };
        let parts = (call.number.min(u64::MAX / 2)..)
            .zip(writes)
            .zip(operations.iter().flat_map(Owned::items))
            .map(part)
            .collect();
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        for answer in self.send(batch, parts).await? {
            values.extend(answer.iter().flat_map(|answer| &answer.values));
            errors.extend(
                answer.map_or_else(|error| Some(pack(&error)), |answer| answer.extra?.items().next()),
            );
        }
        Ok(Ok(Answer { values: values.into(), extra: Some(Owned::array(errors)), lead: None }))
    }

    /// The statement runs on a merged snapshot. Each slot then takes its writes if their rows are as
    /// they were, and for those where they are not it runs again.
    async fn change_rows(
        &self,
        batch: &Batch<'_>,
        arguments: &Owned,
        stream: Option<Stream>,
    ) -> Result<Result<Answer>> {
        let grant = self.service.grant(&batch.admitted.credential)?;
        let stream = stream.unwrap_or_else(|| u128::from(self.site.runtime.random()).to_le_bytes());
        let mut done = BTreeMap::new();
        for attempt in 0..STATEMENT_ATTEMPTS {
            self.cluster.narrow(Scope::default());
            // The request may have come before.
            done = self.service.engine.view().await?.written_by_slot(&stream).await?;
            let rehearsed = self
                .service
                .database
                .statements
                .rehearse(sql::Call::parse(arguments)?, &grant.caller(), !done.is_empty())
                .await;
            let (table, operations) = match self.unless_stale(Ok(rehearsed))? {
                Ok(rehearsed) => rehearsed,
                Err(error) if crate::table::is_verdict(&error) => return Ok(Err(error)),
                Err(error) => return Err(error),
            };
            let mut slots = by_slot(&table, operations.iter().map(|it| &it.0.row));
            slots.retain(|slot, _| !done.contains_key(slot));
            let part = |(&slot, rows): (&Slot, &Vec<usize>)| {
                let mut steps = Packer::default();
                steps.list(rows, |steps, &at| guarded(&operations[at]).pack(steps));
                (
                    slot,
                    vec![Parcel {
                        stream,
                        number: attempt,
                        stamp: self.site.runtime.random(),
                        steps: steps.finish(),
                        ..Parcel::default()
                    }],
                )
            };
            let request = Request { table: table.name.clone(), key: table.key.clone(), ..Request::default() };
            let (parts, caller) = (slots.iter().map(part).collect(), grant.caller());
            let verdicts = self.push(&request, parts, (&caller, Rights::ALL), Purpose::Statement).await?;
            for ((slot, rows), verdicts) in slots.iter().zip(verdicts.into_values()) {
                match verdicts.into_iter().next().map(|verdict| verdict.result) {
                    Some(Ok(_)) => drop(done.insert(*slot, rows.len() as u64)),
                    Some(Err(error)) if !matches!(error.code(), Code::ConditionFailed | Code::Conflict) => {
                        return Ok(Err(error.among(rows)));
                    }
                    _ => {}
                }
            }
            if slots.keys().all(|slot| done.contains_key(slot)) {
                return Ok(Ok(Answer {
                    extra: Some(Value::integer(done.values().sum::<u64>() as i64).into()),
                    ..Answer::default()
                }));
            }
            self.site.runtime.sleep((self.site.runtime.random() % (5 + 5 * attempt)) as f64).await;
        }
        let count: u64 = done.values().sum();
        bail!(
            OutcomeUnknown,
            "other writes kept changing the statement's rows, of which {count} were changed"
        )
    }
}

/// With the etag that its row had, if the operation was worked out from that.
fn guarded((operation, etag): &(Operation, Option<String>)) -> Operation {
    match (&operation.action, etag) {
        (Action::Update(_) | Action::Delete, Some(etag)) => Operation {
            condition: Some(Condition { etag: Some(etag.clone()), ..Condition::default() }.into()),
            ..operation.clone()
        },
        _ => operation.clone(),
    }
}

/// The operations among a parcel's steps, if all its steps are operations.
pub fn operations_in(parcel: &Parcel) -> Option<Vec<Operation>> {
    parcel.steps.items().map(|step| parse::operation(&step).ok()).collect()
}
