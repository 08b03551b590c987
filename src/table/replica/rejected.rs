//! Writes that the server has refused. They stay on the device until the app retries or discards them.

use std::rc::Rc;

use super::Progress;
use crate::error;
use crate::kv::{CONTINUE, Snapshot, Store};
use crate::model::access::Rights;
use crate::model::codec::{deserialize, serialize};
use crate::model::error::quoted;
use crate::model::exchange::{Parcel, Unsent};
use crate::model::{Code, Error, Result};
use crate::table::Sink;
use crate::table::catalog::Table;
use crate::table::engine::Engine;
use crate::table::keyspace::Kind;
use crate::table::parcel::{self, RenameMap};
use crate::table::view::{Signer, View};

const WHAT: &str = "a rejected write";

pub(super) fn describe(table: &Table, parcel: &Parcel, error: Option<Error>) -> Unsent {
    let operations = parcel.steps.items().filter(|step| !parcel::is_read(step)).collect();
    Unsent { table: table.name.clone(), id: parcel.number, operations, error, made_at: parcel.made_at }
}

impl<S: Snapshot> View<S> {
    /// Moves the parcel out of the outbox.
    pub(super) fn reject(
        &mut self,
        table: &Table,
        progress: &mut Progress,
        parcel: Parcel,
        error: Error,
    ) -> Unsent {
        self.data.delete(&Kind::Outbox.numbered(table.lineage, parcel.number));
        self.data.put(&Kind::Rejected.numbered(table.lineage, parcel.number), &serialize(&(&parcel, &error)));
        progress.rejected += 1;
        describe(table, &parcel, Some(error))
    }

    async fn take_rejected(&mut self, table: &str, id: u64) -> Result<(Rc<Table>, Parcel, Error)> {
        let table = self.catalog.table(table)?;
        let (key, mut progress) = (Kind::Rejected.numbered(table.lineage, id), self.progress(&table).await?);
        let missing = || error!(InvalidArgument, "table {} has no rejected write {id}", quoted(&table.name));
        let (parcel, error) = deserialize(&self.data.get(&key).await?.ok_or_else(missing)?, WHAT)?;
        self.data.delete(&key);
        progress.rejected = progress.rejected.saturating_sub(1);
        self.save_progress(&table, &progress);
        Ok((table, parcel, error))
    }

    /// It keeps its stamp, so that the etags which later writes were conditioned on come back.
    async fn retry(&mut self, table: &str, id: u64) -> Result<()> {
        let (table, mut parcel, error) = self.take_rejected(table, id).await?;
        parcel.is_shown = error.code() == Code::LostInRestore && !self.progress(&table).await?.is_live;
        if parcel.is_shown {
            return self.queue(&table, parcel, &[]).await;
        }
        let mut renames = RenameMap::new();
        for &provisional in &parcel.mentions {
            let forgotten =
                || error!(InvalidKey, "the write has a provisional key that was replaced over a week ago");
            let number = self.final_key(&table, provisional).await?.ok_or_else(forgotten)?;
            renames.extend(number.map(|number| (provisional, number)));
        }
        parcel.steps =
            parcel::rename_steps(&table, &parcel.steps, &mut |number| renames.get(&number).copied())?;
        self.signer = Some(Signer { stamp: parcel.stamp, is_pending: true, revision: None });
        self.run_steps(&table, &parcel.steps, parcel.partition.as_ref(), Rights::ALL, &Default::default())
            .await?;
        let operations = parcel::operations(&table, &parcel.steps)?;
        self.queue(&table, parcel, &operations.iter().map(|(key, _)| &key[..]).collect::<Vec<_>>()).await
    }
}

impl<S: Store> Engine<S> {
    /// By table, oldest first.
    pub async fn rejected(&self) -> Result<Vec<Unsent>> {
        let _running = self.enter()?;
        let mut read = async |view: View<S::Snapshot>, _: &mut dyn Sink| {
            let mut all = Vec::new();
            for table in view.catalog.listed() {
                let mut add = |_: &[u8], value: &[u8]| {
                    let (parcel, error) = deserialize(value, WHAT)?;
                    all.push(describe(table, &parcel, Some(error)));
                    CONTINUE
                };
                view.data.each(&Kind::Rejected.range(table.lineage), &mut add).await?;
            }
            Ok(all)
        };
        self.retrying(true, &mut (), &mut read).await
    }

    /// Makes the write again. If it now fails on this device, it stays rejected.
    pub async fn retry(&self, table: String, id: u64) -> Result<()> {
        let _running = self.enter()?;
        self.transact(None, async move |view| view.retry(&table, id).await).await
    }

    pub async fn discard(&self, table: String, id: u64) -> Result<()> {
        let _running = self.enter()?;
        self.transact(Some(0), async move |view| view.take_rejected(&table, id).await.map(drop)).await
    }
}
