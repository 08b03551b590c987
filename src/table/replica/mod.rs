//! The device's side of sync.
//!
//! A synced table holds the rows as the app should see them, so no read knows of sync. Beside them,
//! written in the same commits, are the [`outbox`] and the confirmed state of each row that it
//! touches. When the server's answer changes such a row, [`rebase`] puts the confirmed state back,
//! lets the change apply, and runs the row's unsent writes again.

mod adoption;
mod install;
mod outbox;
mod page;
mod rebase;
mod rejected;
mod renames;

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

pub use self::install::{Installed, News};
use super::Sink;
use super::bell::Bell;
use super::catalog::{Catalog, Table};
use super::chores::Chores;
use super::engine::Engine;
use super::keyspace::{self, Id, Kind};
use super::view::View;
use crate::kv::{KeyRange, Snapshot, Store};
use crate::model::Result;
use crate::model::access::Stream;
use crate::model::codec::{LARGEST_COUNT, count, deserialize, serialize};
use crate::model::error::quoted;
use crate::model::exchange::{Position, Pull, Request, Unsent};
use crate::model::schema::Settings;
use crate::{bail, error};

/// How far a table has been synced. Parcels are numbered in the order of their making, and pass
/// these marks in that order: decided, then settled, then forgotten.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Progress {
    /// Rises with each answer that is installed. An answer to an older request is dropped.
    #[serde(deserialize_with = "count")]
    generation: u64,
    /// Parcels below this have their verdicts.
    decided: u64,
    /// The confirmed rows show the effect of the accepted parcels below this.
    settled: u64,
    #[serde(deserialize_with = "count")]
    rejected: u64,
    /// The streams of the last push, for the server to forget their verdicts.
    answered: Vec<(Stream, u64)>,
    position: Option<Position>,
    cursor: Option<String>,
    /// The confirmed rows are the server's at the cursor. Until then, accepted parcels are folded in.
    is_live: bool,
    /// The confirmed rows came from a snapshot, and so may be others'.
    has_pulled: bool,
    /// The last change that was folded in, which a snapshot has to include.
    folded: u64,
    /// The server's time when there was last nothing more to pull.
    time: i64,
    #[serde(deserialize_with = "count")]
    staged_rows: u64,
    total_rows: Option<u64>,
}

/// What a synced table is waiting for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Backlog {
    pub id: Id,
    pub table: String,
    pub pending: u64,
    pub rejected: u64,
    /// While a snapshot is arriving: its rows so far, and in all.
    pub snapshot: Option<(u64, Option<u64>)>,
}

/// A request, and what its answer has to be checked against.
pub struct Outgoing {
    pub request: Request,
    pub declared: Settings,
    id: Id,
    generation: u64,
}

impl Table {
    pub(super) fn adopting(&self) -> Option<&[u8]> {
        self.replica.as_ref()?.adopting.as_deref()
    }

    fn end_key(&self) -> Vec<u8> {
        Kind::Replica.key(self.lineage, &[0])
    }

    fn progress_key(&self) -> Vec<u8> {
        Kind::Replica.key(self.lineage, &[1])
    }
}

impl Catalog {
    fn synced(&self, lineage: Id) -> Result<Rc<Table>> {
        let table = self.visible().find(|table| table.lineage == lineage && table.replica.is_some());
        table.cloned().ok_or_else(|| error!(TableNotFound, "the table is no longer synced"))
    }

    fn staged(&self, table: &Table) -> Option<Rc<Table>> {
        self.tables.iter().find(|other| other.is_staged && other.lineage == table.lineage).cloned()
    }

    pub(super) fn drop_staged(&mut self, table: &Table) {
        self.staged(table).iter().for_each(|staged| self.drop_rows(staged));
    }
}

impl<S: Snapshot> View<S> {
    async fn stored<T: Default + serde::de::DeserializeOwned>(&self, key: &[u8]) -> Result<T> {
        self.data.get(key).await?.map_or(Ok(T::default()), |value| deserialize(&value, "the state of sync"))
    }

    async fn progress(&self, table: &Table) -> Result<Progress> {
        self.stored(&table.progress_key()).await
    }

    fn save_progress(&mut self, table: &Table, progress: &Progress) {
        self.data.put(&table.progress_key(), &serialize(progress));
    }

    /// Has the next exchange start a snapshot.
    #[cfg(feature = "full")]
    pub(super) async fn forget_cursor(&mut self, table: &Table) -> Result<()> {
        let progress = Progress { cursor: None, ..self.progress(table).await? };
        self.save_progress(table, &progress);
        Ok(())
    }

    /// The number that the next parcel gets.
    async fn outbox_end(&self, table: &Table) -> Result<u64> {
        Ok(self.stored::<u64>(&table.end_key()).await?.min(LARGEST_COUNT))
    }

    async fn backlog(&self, table: &Table) -> Result<Backlog> {
        let (progress, end) = (self.progress(table).await?, self.outbox_end(table).await?);
        Ok(Backlog {
            id: table.lineage,
            table: table.name.clone(),
            pending: end.saturating_sub(progress.decided),
            rejected: progress.rejected,
            snapshot: self.catalog.staged(table).map(|_| (progress.staged_rows, progress.total_rows)),
        })
    }

    /// The time by which rows may be purged: for a synced table, none that the server has not seen.
    pub(super) async fn trusted_time(&self, table: &Table) -> Result<i64> {
        match table.replica {
            Some(_) => Ok(self.now.min(self.progress(table).await?.time.saturating_sub(table.skew()))),
            None => Ok(self.now),
        }
    }

    pub(super) async fn check_all_sent(&self, table: &Table) -> Result<()> {
        let Backlog { pending, rejected, .. } = self.backlog(table).await?;
        if pending > 0 || rejected > 0 || table.adopting().is_some() {
            let name = quoted(&table.name);
            bail!(
                UnsentWrites,
                "table {name} has {pending} unsent and {rejected} rejected writes, which would be lost"
            );
        }
        Ok(())
    }

    /// The rows stay as they are. The outbox keeps its numbering, which the server remembers.
    pub(super) async fn stop_syncing(&mut self, table: &Rc<Table>) -> Result<()> {
        if table.replica.is_none() {
            return Ok(());
        }
        self.check_all_sent(table).await?;
        let is_detached = self.progress(table).await?.position.is_some();
        self.fold_all(table).await?;
        self.edit_catalog().drop_staged(table);
        self.edit_table(table.id, &mut |table| (table.replica, table.is_detached) = (None, is_detached));
        Ok(())
    }

    async fn outgoing(&self, table: &Table, bytes: usize) -> Result<Outgoing> {
        let (progress, end) = (self.progress(table).await?, self.outbox_end(table).await?);
        let parcels = self.parcels(table, progress.decided..end, bytes).await?;
        let mut streams = progress.answered;
        for stream in parcels.iter().map(|parcel| parcel.stream).chain([self.stream_for(table)]) {
            if streams.iter().all(|known| known.0 != stream) {
                streams.push((stream, 0));
            }
        }
        // Pulling waits for the last of a backlog, which the page would otherwise have to be rebased on.
        let is_last = parcels.last().is_none_or(|parcel| parcel.number + 1 == end);
        let pull = is_last.then_some(Pull { cursor: progress.cursor, page_bytes: bytes as u32 });
        let (name, key, position) = (table.name.clone(), table.key.clone(), progress.position);
        Ok(Outgoing {
            request: Request { table: name, key, position, streams, parcels, pull },
            declared: table.replica.as_ref().map_or(table.settings, |replica| replica.declared),
            id: table.lineage,
            generation: progress.generation,
        })
    }
}

impl<S: Store> Engine<S> {
    /// Of each synced table. Unless `must_be_latest`, another tab's last commits may be missing.
    pub async fn backlogs(&self, must_be_latest: bool) -> Result<Vec<Backlog>> {
        let _running = self.enter()?;
        let mut read = async |view: View<S::Snapshot>, _: &mut dyn Sink| {
            let mut backlogs = Vec::new();
            for table in view.catalog.listed().filter(|table| table.replica.is_some()) {
                backlogs.push(view.backlog(table).await?);
            }
            Ok(backlogs)
        };
        self.retrying(must_be_latest || self.watchers.has_failed.get(), &mut (), &mut read).await
    }

    /// The first `limit` writes that wait for a verdict: by table, oldest first.
    pub async fn unsent(&self, limit: usize) -> Result<Vec<Unsent>> {
        let _running = self.enter()?;
        let mut read = async |view: View<S::Snapshot>, _: &mut dyn Sink| {
            let mut all = Vec::new();
            for table in view.catalog.listed() {
                let first = view.progress(table).await?.decided;
                let numbers = first..first.saturating_add((limit - all.len()) as u64);
                all.extend(
                    view.parcels(table, numbers, usize::MAX)
                        .await?
                        .iter()
                        .map(|parcel| rejected::describe(table, parcel, None)),
                );
            }
            Ok(all)
        };
        self.retrying(true, &mut (), &mut read).await
    }

    /// Fails with `UnsentWrites` if deleting the database would lose any.
    pub async fn check_all_sent(&self) -> Result<()> {
        let (_running, view) = (self.enter()?, self.view().await?);
        for table in view.catalog.visible() {
            view.check_all_sent(table).await?;
        }
        Ok(())
    }

    /// Rings when the backlog of the table changes; with none given, when the set of tables may have.
    pub fn backlog_bell(&self, table: Option<Id>, wake: &Rc<Notify>) -> Bell {
        self.hang_bell(table.map_or(KeyRange::only(keyspace::ROOT), |id| Kind::Replica.range(id)), None, wake)
    }

    /// The next request for a synced table, with about `bytes` in each direction.
    pub async fn outgoing(&self, id: Id, bytes: usize) -> Result<Outgoing> {
        let _running = self.enter()?;
        loop {
            let mut read = async |view: View<S::Snapshot>, _: &mut dyn Sink| {
                let table = view.catalog.synced(id)?;
                Ok(if table.adopting().is_some() {
                    Err(table.name.clone())
                } else {
                    Ok(view.outgoing(&table, bytes).await?)
                })
            };
            // A tab that had been frozen could otherwise push to a restored server what others have since rejected.
            match self.retrying(true, &mut (), &mut read).await? {
                Ok(outgoing) => return Ok(outgoing),
                Err(table) => self.finish_chores(|| Chores::Backfills { table: table.clone() }).await?,
            }
        }
    }
}
