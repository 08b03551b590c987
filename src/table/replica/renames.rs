//! Automatic keys that a device assigns are provisional. Under each is stored whether the server has
//! replaced it, and under the key and a parcel's number that the parcel has to follow when it does.

use std::collections::BTreeSet;

use super::outbox::pending_key;
use super::rebase::Rebase;
use crate::error;
use crate::kv::{CONTINUE, KeyRange, Snapshot};
use crate::model::Result;
use crate::model::codec::{deserialize, serialize};
use crate::model::command::Write;
use crate::model::command::{Action, Operation};
use crate::model::exchange::{FIRST_PROVISIONAL, KeyChange, Parcel};
use crate::model::pack::{Packer, Writer};
use crate::model::parse;
use crate::model::value::Owned;
use crate::table::catalog::Table;
use crate::table::keyspace::{self, Kind};
use crate::table::parcel::{self, RenameMap};
use crate::table::row::key_object;
use crate::table::view::View;

pub fn rename_key(table: &Table, provisional: i64) -> Vec<u8> {
    Kind::Rename.numbered(table.lineage, provisional as u64)
}

impl<S: Snapshot> View<S> {
    /// `None` for a number that is no provisional key, and `Some(None)` for one that still is.
    pub(super) async fn final_key(&self, table: &Table, number: i64) -> Result<Option<Option<i64>>> {
        let entry = self.data.get(&rename_key(table, number)).await?;
        entry.map(|entry| deserialize(&entry, "a provisional key")).transpose()
    }

    pub async fn mint(&mut self, table: &Table, provisional: i64) -> Result<()> {
        self.data.put(&rename_key(table, provisional), &serialize(&None::<i64>));
        self.raise_counter(table, &[], provisional).await
    }

    /// The write with final keys, if it has any that have been replaced.
    pub async fn follow_renames(&self, table: &Table, write: &Write) -> Result<Option<Write>> {
        let mut renamed: Option<Write> = None;
        for (at, operation) in write.operations.iter().enumerate().take_while(|_| table.replica.is_some()) {
            let Some(number @ FIRST_PROVISIONAL..) = parcel::automatic_key(table, operation) else {
                continue;
            };
            match self.final_key(table, number).await? {
                Some(Some(number)) => parcel::rename_key(
                    table,
                    &mut renamed.get_or_insert_with(|| write.clone()).operations[at],
                    number,
                ),
                None if number <= self.last_automatic_key(table, &[]).await? => {
                    return Err(write.blame(
                        at,
                        error!(InvalidKey, "the key was provisional, and was replaced over a week ago"),
                    ));
                }
                _ => {}
            }
        }
        Ok(renamed)
    }

    /// For a write that a restore has lost. The app has been told its keys, so they stay, but the
    /// server may since have given them to other rows.
    pub(super) async fn fix_keys(&self, table: &Table, parcel: &mut Parcel) -> Result<()> {
        let (mut created, mut out) = (BTreeSet::new(), Packer::default());
        for provisional in std::mem::take(&mut parcel.mints) {
            created.insert(self.final_key(table, provisional).await?.flatten().unwrap_or(provisional));
        }
        for step in parcel.steps.items() {
            match parse::operation(&step) {
                Ok(operation)
                    if parcel::automatic_key(table, &operation).is_some_and(|key| created.remove(&key)) =>
                {
                    Operation { action: Action::Insert, ..operation }.pack(&mut out)
                }
                _ => out.packed(step.packed()),
            }
        }
        parcel.steps = Owned::array_of_encoded(&out.bytes);
        Ok(())
    }

    pub(super) async fn note_provisional_keys(&mut self, table: &Table, parcel: &mut Parcel) -> Result<()> {
        let (mut named, mints) = (BTreeSet::new(), BTreeSet::from_iter(parcel.mints.iter().copied()));
        parcel::rename_steps(table, &parcel.steps, &mut |number| named.insert(number).then_some(number))?;
        parcel.mentions.clear();
        for number in named {
            let key = rename_key(table, number);
            if mints.contains(&number) {
                self.mint(table, number).await?;
            } else if self.final_key(table, number).await? == Some(None) {
                parcel.mentions.push(number);
            } else {
                continue;
            }
            self.data.put(&[&key[..], &parcel.number.to_be_bytes()].concat(), &[]);
        }
        Ok(())
    }

    /// Rewrites the parcels that have the provisional keys, and moves their rows.
    pub(super) async fn rename(
        &mut self,
        rebase: &mut Rebase,
        renames: &RenameMap,
    ) -> Result<Vec<KeyChange>> {
        let (table, mut waiting) = (rebase.table.clone(), Vec::new());
        for &provisional in renames.keys() {
            let mut note = |key: &[u8], _: &[u8]| {
                waiting.push(key.to_vec());
                CONTINUE
            };
            let own = rename_key(&table, provisional);
            self.data
                .each(&KeyRange { start: [&own[..], &[0]].concat(), ..KeyRange::prefixed(&own) }, &mut note)
                .await?;
        }
        waiting.iter().for_each(|key| self.data.delete(key));
        for (provisional, number) in renames {
            self.data.put(&rename_key(&table, *provisional), &serialize(&Some(number)));
        }
        let (mut changes, mut moved) = (Vec::new(), BTreeSet::new());
        for number in BTreeSet::from_iter(waiting.iter().map(|key| keyspace::last_number(key))) {
            let Some(mut parcel) = self.parcels(&table, number..number.saturating_add(1), 0).await?.pop()
            else {
                continue;
            };
            let before = parcel::operations(&table, &parcel.steps)?;
            parcel.steps = parcel::rename_steps(&table, &parcel.steps, &mut |it| renames.get(&it).copied())?;
            parcel.mentions.retain(|key| !renames.contains_key(key));
            self.save_parcel(&table, &parcel);
            for ((from, _), (to, _)) in before.into_iter().zip(parcel::operations(&table, &parcel.steps)?) {
                if from == to || parcel.is_shown {
                    continue;
                }
                self.lift(rebase, keyspace::rest(&from)).await?;
                self.lift_if_pending(rebase, keyspace::rest(&to)).await?;
                rebase.lifted.insert(keyspace::rest(&to).to_vec());
                self.data.delete(&pending_key(&table, &from, number));
                self.data.put(&pending_key(&table, &to, number), &[]);
                if moved.insert(from.clone()) {
                    let [from, to] = [from, to].map(|key| key_object(&table, keyspace::rest(&key)));
                    changes.push(KeyChange { table: table.name.clone(), from, to });
                }
            }
        }
        Ok(changes)
    }
}
