//! The server's side of sync: one exchange takes a device's parcels, and gives it a page of changes.

mod history;
mod pull;
mod push;

use std::rc::Rc;

use tokio::sync::Notify;

pub use self::push::Purpose;
use super::Sink;
use super::bell::Bell;
use super::bounds::Bounds;
use super::catalog::Table;
use super::engine::Engine;
use super::keyspace::Kind;
use super::view::View;
use crate::bail;
use crate::kv::{KeyRange, Snapshot, Store};
use crate::model::Result;
use crate::model::access::{Caller, Rights};
use crate::model::error::quoted;
use crate::model::exchange::{Outcome, Request, Response, Ticket, Verdict};
use crate::model::key::KeyColumn;

fn spelt(key: &[KeyColumn]) -> String {
    let columns =
        key.iter().take(5).map(|column| format!("{}: {}", quoted(&column.name), column.kind.name()));
    columns.collect::<Vec<_>>().join(", ")
}

impl<S: Snapshot> View<S> {
    fn open_for(&mut self, request: &Request, caller: &Caller) -> Result<Rc<Table>> {
        let table = self.catalog.table(&request.table)?;
        if table.key != request.key {
            let (name, theirs, ours) = (quoted(&table.name), spelt(&request.key), spelt(&table.key));
            bail!(
                SchemaMismatch,
                "table {name} has the key ({theirs}) on this device, and ({ours}) on the server"
            );
        }
        self.confine(&table, caller).map(|()| table)
    }
}

impl<S: Store> Engine<S> {
    /// The streams in `request` must have been hashed.
    pub async fn exchange(&self, request: Request, caller: Caller, rights: Rights) -> Result<Response> {
        let (_running, mut view) = (self.enter()?, self.view().await?);
        let table = view.open_for(&request, &caller)?;
        if let Some(position) = request.position
            && !view.has_been_at(position).await?
        {
            return view.epochs().await.map(Response::Forked);
        }
        let (request, pulls) = (Rc::new(request), rights.read);
        let mut verdicts = Vec::new();
        if pulls && table.feed_start.is_none() || view.has_work_in(&request).await? {
            drop(view);
            verdicts = self.push(request.clone(), caller.clone(), rights, Purpose::of_device(rights)).await?;
        }
        let ticket = self.ticket().await?;
        let mut read = async |mut view: View<S::Snapshot>, _: &mut dyn Sink| {
            let (table, mut watermarks) = (view.open_for(&request, &caller)?, Vec::new());
            for (stream, _) in &request.streams {
                watermarks.push(view.account(stream).await?.decided_below);
            }
            let page =
                match request.pull.as_ref().filter(|_| pulls && verdicts.len() == request.parcels.len()) {
                    Some(pull) => view.pull(&table, pull, &self.traffic.of(&table)).await?,
                    None => None,
                };
            let (settings, position, time) = (table.settings, view.position(), view.now);
            Ok(Outcome {
                verdicts: Vec::new(),
                watermarks,
                page,
                may_read: pulls,
                settings,
                position,
                ticket,
                time,
            })
        };
        let outcome = self.retrying(true, &mut (), &mut read).await?;
        Ok(Response::Done(Box::new(Outcome { verdicts, ..outcome })))
    }

    pub(super) async fn push(
        &self,
        request: Rc<Request>,
        caller: Caller,
        rights: Rights,
        purpose: Purpose,
    ) -> Result<Vec<Verdict>> {
        let (weight, own) =
            (request.parcels.iter().map(|parcel| parcel.steps.0.len()).sum(), request.clone());
        let work = async move |view: &mut View<S::Snapshot>| {
            let mut table = view.open_for(&own, &caller)?;
            if purpose == Purpose::PushAndPull && table.feed_start.is_none() {
                let start = view.clock.change;
                view.edit_table(table.id, &mut |table| table.feed_start = Some(start));
                view.refresh(&mut table);
            }
            view.note_answered(&own.streams).await?;
            Ok((view.decide(&table, &own.parcels, rights, purpose).await?, table))
        };
        let (verdicts, table) = self.transact(Some(weight), work).await?;
        let traffic = self.traffic.of(&table);
        for (parcel, _) in request.parcels.iter().zip(&verdicts).filter(|(_, verdict)| verdict.result.is_ok())
        {
            for (key, operation) in super::parcel::operations(&table, &parcel.steps).unwrap_or_default() {
                traffic.moved(super::keyspace::rest(&key), operation.size(), true);
            }
        }
        Ok(verdicts)
    }

    /// Take it before the read that it is to stand for.
    pub async fn ticket(&self) -> Result<Ticket> {
        let (commits, clock) = (self.bells.mark(), self.view().await?.clock);
        Ok(Ticket {
            version: if self.store.role().is_whole() { commits } else { clock.change },
            epoch: clock.epoch,
        })
    }

    /// Bells for a change to the table's definition, and to its rows that `caller` reaches and whose
    /// keys start with `prefix`.
    pub fn bells_for(
        &self,
        table: &str,
        prefix: &[u8],
        caller: &Caller,
        since: u64,
        wake: &Rc<Notify>,
    ) -> Result<[Bell; 2]> {
        let table = self.known_catalog().table(table)?;
        let mut rows = KeyRange::prefixed(&Kind::Row.key(table.id, prefix));
        Bounds::of(&table, caller)?.iter().for_each(|bounds| rows.intersect(&bounds.rows));
        Ok([Kind::Table.range(table.id), rows].map(|range| self.bells.hang(range, Some(since), wake)))
    }
}
