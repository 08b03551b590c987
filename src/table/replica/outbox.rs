//! Every write to a synced table goes into its outbox, in the same commit.

use std::ops::Range;

use xxhash_rust::xxh64::xxh64;

use crate::bail;
use crate::kv::{CONTINUE, Found, STOP, Snapshot};
use crate::model::access::Stream;
use crate::model::codec::{deserialize, serialize};
use crate::model::command::{Write, WriteKind};
use crate::model::exchange::Parcel;
use crate::model::runtime::boxed;
use crate::model::value::Owned;
use crate::model::{Result, limits};
use crate::table::catalog::Table;
use crate::table::keyspace::{self, Kind};
use crate::table::parcel::Script;
use crate::table::view::{Signer, View};
use crate::table::wide::Needed;
use crate::table::write::{Applied, Keyed, Target};

/// `putMany` is cut into parcels of this size, each of which the server decides by itself.
const PARCEL_OPERATIONS: usize = 1000;
const PARCEL_BYTES: usize = 256 << 10;
pub(super) const PARCELS_AT_ONCE: usize = 2000;

/// `key` is the store's.
pub fn pending_key(table: &Table, key: &[u8], number: u64) -> Vec<u8> {
    let mut pending = Kind::Pending.key(table.lineage, keyspace::rest(key));
    pending.extend(number.to_be_bytes());
    pending
}

impl<S: Snapshot> View<S> {
    /// Each table has a stream of its own, since each numbers its own parcels.
    pub(super) fn stream_for(&self, table: &Table) -> Stream {
        (u128::from_le_bytes(self.origin.stream) ^ u128::from(table.lineage)).to_le_bytes()
    }

    pub async fn write_and_queue(
        &mut self,
        keyed: Keyed<'_>,
        stored: &Found,
        first: usize,
    ) -> Result<Applied> {
        let (table, write) = (keyed.table.clone(), keyed.write);
        let is_adopting = self.adopt_rows_of(&keyed).await?;
        let (renamed, end) = (self.follow_renames(&table, write).await?, self.outbox_end(&table).await?);
        let stamp = xxh64(&end.to_le_bytes(), self.origin.salt);
        self.signer = Some(Signer { stamp, is_pending: true, revision: None });
        let write = renamed.as_ref().unwrap_or(write);
        let applied = match renamed.is_some() || is_adopting {
            true => boxed(self.write(Keyed::new(table, write)?)).await,
            false => boxed(self.write_over(keyed, stored, first)).await,
        };
        self.signer = None;
        let applied = applied?;
        self.queue_write(write, &applied, stamp).await.map(|()| applied)
    }

    pub(super) async fn queue_write(&mut self, write: &Write, applied: &Applied, stamp: u64) -> Result<()> {
        let (table, is_divisible) = (&applied.table, matches!(write.kind, WriteKind::Bulk { .. }));
        let (mut script, mut keys) = (Script::default(), Vec::new());
        for (at, (operation, (key, _))) in write.operations.iter().zip(applied.keys.iter()).enumerate() {
            script.add_operation(table, operation, key);
            keys.push(key);
            let is_full = is_divisible && (keys.len() == PARCEL_OPERATIONS || script.size() >= PARCEL_BYTES);
            if is_full || at + 1 == write.operations.len() {
                let parcel = self.parcel(&std::mem::take(&mut script), stamp, None);
                self.queue(table, parcel, &std::mem::take(&mut keys)).await?;
            }
        }
        Ok(())
    }

    /// Commits a transaction, whose operations are `keyed`.
    pub async fn write_script(
        &mut self,
        keyed: Keyed<'_>,
        script: &Script,
        stamp: u64,
        partition: &Owned,
    ) -> Result<Applied> {
        self.adopt_rows_of(&keyed).await?;
        if self.follow_renames(&keyed.table, keyed.write).await?.is_some() {
            bail!(Conflict, "a row that the transaction wrote has been given its final key");
        }
        self.signer = Some(Signer { stamp, is_pending: true, revision: None });
        let applied = self.write(keyed).await?;
        let keys: Vec<&[u8]> = applied.keys.iter().map(|(key, _)| key).collect();
        self.queue(&applied.table, self.parcel(script, stamp, Some(partition.clone())), &keys).await?;
        Ok(applied)
    }

    fn parcel(&self, script: &Script, stamp: u64, partition: Option<Owned>) -> Parcel {
        Parcel {
            stream: Stream::default(),
            number: 0,
            stamp,
            made_at: self.now,
            steps: script.steps(),
            partition,
            mints: script.mints.clone(),
            mentions: Vec::new(),
            is_withdrawn: false,
            is_shown: false,
        }
    }

    /// Puts the parcel last in the outbox. `keys` are those of the rows that it has written.
    pub(super) async fn queue(&mut self, table: &Table, mut parcel: Parcel, keys: &[&[u8]]) -> Result<()> {
        if parcel.steps.0.len() > limits::SYNCED_WRITE_BYTES {
            bail!(LimitExceeded, "one write to a synced table takes at most 30 MiB");
        }
        (parcel.stream, parcel.number) = (self.stream_for(table), self.outbox_end(table).await?);
        if table.automatic_position().is_some() {
            boxed(self.note_provisional_keys(table, &mut parcel)).await?;
        }
        self.save_parcel(table, &parcel);
        keys.iter().for_each(|key| self.data.put(&pending_key(table, key, parcel.number), &[]));
        self.data.put(&table.end_key(), &serialize(&(parcel.number + 1)));
        self.check_size()
    }

    pub(super) fn save_parcel(&mut self, table: &Table, parcel: &Parcel) {
        self.data.put(&Kind::Outbox.numbered(table.lineage, parcel.number), &serialize(parcel));
    }

    /// The first of the parcels with these numbers: about `bytes` of them, and at least one.
    pub(super) async fn parcels(
        &self,
        table: &Table,
        numbers: Range<u64>,
        bytes: usize,
    ) -> Result<Vec<Parcel>> {
        let (mut parcels, mut size) = (Vec::new(), 0);
        let mut take = |_: &[u8], value: &[u8]| {
            size += value.len();
            if size > bytes && !parcels.is_empty() || parcels.len() == PARCELS_AT_ONCE && bytes < usize::MAX {
                return STOP;
            }
            parcels.push(deserialize(value, "an unsent write")?);
            CONTINUE
        };
        if !numbers.is_empty() {
            self.data.each(&Kind::Outbox.numbers(table.lineage, numbers), &mut take).await?;
        }
        Ok(parcels)
    }

    /// Keeps the row as the server has it, before the first unsent write goes over it.
    pub async fn set_confirmed_aside(&mut self, table: &Table, target: &Target<'_>) -> Result<()> {
        let mut record = Vec::new();
        match self.gather_if_wide(table, target.key, target.head, || Needed::EVERYTHING).await? {
            Some((gathered, _)) => record = gathered,
            None => target.head.iter().for_each(|head| head.copy_to(&mut record)),
        }
        self.data.put(&Kind::Confirmed.key(table.id, keyspace::rest(target.key)), &record);
        Ok(())
    }
}
