//! The import of an export. Its tables are staged and published as definitions, and its rows go to their shards.

use super::calls::{Batch, only, sum};
use super::{Gatherer, Router};
use crate::model::Result;
use crate::model::codec::put_sized;
use crate::model::command::Command;
use crate::model::value::Owned;
use crate::service::edge::broadcast::Order;
use crate::service::edge::letters::{Ask, fan_out};
use crate::sync::wire::{Answer, Call};
use crate::table::archive::{Piece, malformed, pairs};
use crate::table::shard::slot_of;
use crate::transfer::archive::{ImportAction, ImportStep};

fn call_for(step: &ImportStep) -> Call {
    Call { request: Owned::array([Owned::text("import"), step.argument()]).0, ..Call::default() }
}

impl Gatherer {
    pub(super) async fn import(
        &self,
        router: &Router,
        batch: &Batch<'_>,
        command: &Command,
        call: Call,
    ) -> Result<Result<Answer>> {
        let Command::Archive { arguments, .. } = command else { return Err(malformed()) };
        let step = ImportStep::parse(arguments)?;
        let parts: Vec<_> = match &step.action {
            ImportAction::Stage(Piece::Rows(rows)) => self.parts(rows)?.map(Piece::Rows).collect(),
            // Of these a server takes only the counters, whose keys are partitions.
            ImportAction::Stage(Piece::Unsent(kind, entries)) => {
                self.parts(entries)?.map(|part| Piece::Unsent(*kind, part)).collect()
            }
            _ => {
                let trial = Some(batch.without_receipt(call_for(&ImportStep { is_trial: true, ..step })));
                return only(self.define(router, Order { trial, ..batch.order(call, true) }).await?);
            }
        };
        // Also an empty part tells its shard that the import goes on.
        let send = |(at, part)| {
            let part = ImportStep { action: ImportAction::Stage(part), staged: step.staged.clone(), ..step };
            self.ask(at, Ask::Serve(batch.without_receipt(call_for(&part))))
        };
        sum(fan_out(parts.into_iter().enumerate().map(send)).await?)
    }

    /// One for each shard.
    fn parts(&self, entries: &[u8]) -> Result<impl Iterator<Item = bytes::Bytes>> {
        let mut parts = vec![Vec::new(); self.map.members.len()];
        for entry in pairs(entries) {
            let (key, value) = entry?;
            [key, value].iter().for_each(|bytes| put_sized(&mut parts[self.map.owner(slot_of(key))], bytes));
        }
        Ok(parts.into_iter().map(Into::into))
    }
}
