//! The server's end of `connect()`.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use xxhash_rust::xxh64::xxh64;

use super::admission::Share;
use super::front::Admitted;
use super::load::{Load, parsed_bytes};
use super::{Service, hashed};
use crate::auth::Grant;
use crate::kv::Store;
use crate::model::access::{Caller, Receipt, Rights, Stream};
use crate::model::command::{Command, TransactionStep, TunnelStep, WatchStep};
use crate::model::pack::{Packer, Writer};
use crate::model::reply::Reply;
use crate::model::runtime::Pacer;
use crate::model::value::{Packed, Value};
use crate::model::{Code, Result, limits, parse};
use crate::sync::wire::{self, Answer, Call, Calls, Lead};
use crate::table::{Followed, Output};
use crate::{bail, error};

/// What an open transaction holds besides its writes.
const TRANSACTION_BYTES: usize = 16 << 10;
const CHARGE_BYTES: usize = 64 << 10;

/// Charges a request's share of memory for an answer as it grows.
pub fn meter(memory: &Arc<Share>) -> impl FnMut(usize) -> Result<()> + use<> {
    let (memory, mut paid) = (memory.clone(), 0);
    move |size| {
        if size > limits::RESPONSE_BYTES {
            bail!(LimitExceeded, "the answer would take more than 128 MiB; read it in pages");
        }
        if size > paid + CHARGE_BYTES {
            // Once for the rows, and once for the body that they are copied into.
            memory.grow(2 * (size - paid))?;
            paid = size;
        }
        Ok(())
    }
}

fn count_items(packed: Packed<'_>, depth: usize) -> usize {
    match packed.value() {
        _ if depth == 0 => 1,
        Value::Array(items) => items.map(|item| count_items(item, depth - 1)).sum(),
        _ => 0,
    }
}

pub(super) fn check_size(calls: &[Call]) -> Result<()> {
    let items: usize = calls.iter().map(|call| count_items(Packed(&call.request), 2)).sum();
    if items > limits::REQUEST_ITEMS {
        bail!(LimitExceeded, "a request has at most 250,000 keys, rows or operations");
    }
    Ok(())
}

impl<S: Store> Service<S> {
    pub(super) fn follow_clock(&self, now: Option<i64>) -> Result<()> {
        match (now, &self.set_time) {
            (Some(now @ 0..=limits::LATEST_TIME), Some(set_time)) => set_time(now),
            (Some(_), _) => {
                bail!(InvalidArgument, "the option now needs a server that was started with --test-clock")
            }
            _ => {}
        }
        Ok(())
    }

    #[cfg_attr(not(feature = "edge"), expect(unused_variables))]
    fn stream_for(&self, stream: Stream, call: &Call) -> Stream {
        #[cfg(feature = "edge")]
        if self.engine.is_sharded() {
            return crate::table::shard::stream_in(stream, call.slot);
        }
        stream
    }

    pub(super) async fn run_calls(&self, request: &Admitted, body: Bytes) -> Result<Vec<u8>> {
        let grant = self.grant(&request.credential)?;
        let Calls { stream, answered_below, now, calls } = wire::decode(&body)?;
        drop(body);
        check_size(&calls).and_then(|()| self.follow_clock(now))?;
        request.memory.grow(calls.iter().map(|call| parsed_bytes(Packed(&call.request))).sum())?;
        let stream = stream.as_ref().map(hashed);
        let (mut prepared, mut load) = (Vec::new(), Load::default());
        for call in &calls {
            let receipt = stream.map(|stream| Receipt {
                stream: self.stream_for(stream, call),
                number: call.number.min(u64::MAX / 2),
                answered_below,
            });
            let command =
                authorized(&grant, call, receipt).inspect(|command| load.add_command(&self.engine, command));
            prepared.push((command, Caller { receipt, ..grant.caller() }, call));
        }
        let _turn = self.take_turn(&load)?;
        let unmetered = Rc::new(Cell::new(0));
        let answers = prepared.into_iter().map(async |(command, caller, call)| {
            let answer = self.answer((request, &grant), command?, &caller, call).await?;
            unmetered.update(|bytes| bytes + answer.values.len().min(CHARGE_BYTES));
            if unmetered.get() > CHARGE_BYTES && stream.is_none() {
                request.memory.grow(2 * unmetered.take())?;
            }
            Ok::<_, crate::model::Error>(answer)
        });
        let answers: Vec<Result<Answer>> = match stream {
            // All are queued before any is awaited, so that they share a commit.
            Some(_) => join_all(answers).await,
            None => {
                let (mut done, pacer) = (Vec::<Result<Answer>>::new(), Pacer::default());
                for answer in answers {
                    match answer.await {
                        // Reads can all be made again, so the client may as well back off.
                        Err(error) if error.code() == Code::Overloaded => return Err(error),
                        answer => done.push(answer),
                    }
                    pacer.pace(&*self.runtime).await;
                }
                done
            }
        };
        answers.iter().filter_map(|it| it.as_ref().err()).for_each(|error| self.front.metrics.count(error));
        Ok(wire::encode(&answers))
    }

    async fn answer(
        &self,
        (request, grant): (&Admitted, &Grant<'_>),
        mut command: Command,
        caller: &Caller,
        call: &Call,
    ) -> Result<Answer> {
        // The answer to a write is no larger than the write, and must not be refused once that has taken effect.
        let is_write = matches!(command, Command::Write(_) | Command::WriteEach(_));
        let tape = if is_write { Packer::default() } else { Packer::metered(meter(&request.memory)) };
        let (mut output, mut lead) = (Output { tape }, None);
        let reply = match &mut command {
            Command::Watch { step, .. } => {
                let ticket = self.engine.ticket().await?;
                let (Followed { digest, partition, expires_in }, tables) = match step {
                    WatchStep::Start { table, query } => {
                        (self.engine.follow(table, query, caller, &mut output).await?, vec![table.clone()])
                    }
                    WatchStep::Statement(arguments) => {
                        self.database.statements.follow(arguments, caller, &mut output).await?
                    }
                    _ => bail!(InvalidArgument, "a server has no such call"),
                };
                if call.shown == Some(digest) {
                    output.tape.reset();
                }
                lead = Some(Lead { ticket, tables, partition, digest, expires_in });
                Reply::Done
            }
            Command::Tunnel { step: TunnelStep::Read { wait, .. }, .. } => {
                let (ticket, wants_to_wait) = (self.engine.ticket().await?, std::mem::take(wait));
                let reply = self.execute(command, caller, &mut output).await?;
                let is_open = matches!(&reply, Reply::Changes(page) if !page.ended);
                lead = (wants_to_wait && is_open && output.tape.bytes.is_empty())
                    .then(|| Lead { ticket, ..Lead::default() });
                reply
            }
            Command::Transaction { id, table, step } => {
                let rights = grant.rights(table)?;
                // What it has staged may no longer be allowed. Its client will run it again, and find out.
                if self.transactions.borrow().get(id).is_some_and(|open| open.1 != rights) {
                    let abort =
                        Command::Transaction { id: *id, table: table.clone(), step: TransactionStep::Abort };
                    self.execute(abort, &Caller::default(), &mut ()).await.ok();
                }
                self.account_for(request, (*id, rights), step, call.request.len())?;
                self.execute(command, caller, &mut output).await?
            }
            _ => self.execute(command, caller, &mut output).await?,
        };
        let extra = output.finish(reply)?;
        Ok(Answer { values: output.tape.bytes.into(), extra, lead })
    }

    pub(super) fn account_for(
        &self,
        request: &Admitted,
        (id, rights): (u64, Rights),
        step: &TransactionStep,
        bytes: usize,
    ) -> Result<()> {
        let mut open = self.transactions.borrow_mut();
        match step {
            TransactionStep::Begin { .. } if !open.contains_key(&id) => {
                open.insert(
                    id,
                    (self.front.memory.take(request.credential.client, TRANSACTION_BYTES)?, rights),
                );
            }
            TransactionStep::Commit | TransactionStep::Abort => drop(open.remove(&id)),
            _ => open.get(&id).map_or(Ok(()), |(memory, _)| memory.grow(3 * bytes))?,
        }
        Ok(())
    }
}

pub(super) fn authorized(grant: &Grant<'_>, call: &Call, receipt: Option<Receipt>) -> Result<Command> {
    let mut command = parse::command(&call.request)?;
    grant.check(&mut command)?;
    if let Command::Transaction { id, .. } = &mut command {
        let Receipt { stream, .. } =
            receipt.ok_or_else(|| error!(InvalidArgument, "a transaction needs a stream"))?;
        *id = xxh64(&stream, *id);
    }
    Ok(command)
}
