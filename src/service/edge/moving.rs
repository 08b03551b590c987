//! A shard's part in moving slots. The directory takes these steps, and may take any of them again.
//!
//! 1. `Offer`: the giver logs the keys of its commits from here on.
//! 2. `Copy` and `Load`: the taker stores the slots' entries, hidden, while the giver goes on serving.
//! 3. `Release`: the giver stops serving the slots. The rest of its log is copied.
//! 4. `Adopt`: the taker merges the giver's shared entries into its own, and serves the slots.
//! 5. `Forget`: the giver deletes them, in the background.

use std::rc::Rc;

use bytes::Bytes;

use super::Slots;
use super::letters::{Ask, Copied, Pairs, answer, entries_of, pair};
use super::shard::{Shard, shared_entries};
use super::store::{MOVE_LOG, ShardStore, State, push_homed, split_slot};
use crate::error;
use crate::kv::{Direction, Entries, KeyRange};
use crate::model::Result;
use crate::model::codec::deserialize;
use crate::model::runtime::Pacer;
use crate::search;
use crate::table::keyspace::{Kind, last_number};
use crate::table::shard::{Home, home_of, merged};

const PAGE: usize = 1000;
const LOGGED_COMMITS: usize = 16;
/// A letter takes 32 MiB at most, and one value may have several.
const KEYS_AT_ONCE: usize = 4;
const LETTER_BYTES: usize = 1 << 20;

fn covers(own: &Slots, slots: &Slots) -> bool {
    own.contains(&slots.start)
}

impl Shard {
    pub(super) async fn step_move(self: &Rc<Self>, ask: Ask) -> Result<Vec<u8>> {
        Ok(match ask {
            Ask::Offer(slots) => answer(self.offer(slots).await),
            Ask::Copy(from) => answer(self.copy(from)),
            Ask::Load { slots, entries } => answer(self.load(slots, &entries).await),
            Ask::Release(slots) => answer(self.release(slots).await),
            Ask::Adopt { slots, shared, schema } => answer(self.adopt(slots, &shared, schema).await),
            _ => answer(self.forget().await),
        })
    }

    pub(super) fn next_in_move_log(&self) -> Result<Option<u64>> {
        if self.state.borrow().outgoing.is_none() {
            return Ok(None);
        }
        let last = self.disk.scan(&KeyRange::prefixed(MOVE_LOG), Direction::Backward, 1)?;
        Ok(Some(last.iter().next().map_or(0, |(key, _)| last_number(key) + 1)))
    }

    async fn offer(&self, slots: Slots) -> Result<()> {
        // An earlier move's log has to be gone.
        self.purge().await?;
        self.change(Entries::default(), |state| state.outgoing = Some(slots))?;
        let running = self.running.lock().await;
        running
            .iter()
            .try_for_each(|running| self.next_in_move_log().map(|next| running.store.0.move_log.set(next)))
    }

    /// Gives entries, where the next start, and whether there are none just now.
    fn copy(&self, from: Copied) -> Result<(Pairs, Copied, bool)> {
        let slots = self.state.borrow().outgoing.clone().unwrap_or_default();
        // Inherited verdicts go along, and the other shared entries are merged at the end.
        let goes = |key: &[u8], stored: &[u8]| {
            let (slot, value) = split_slot(stored);
            slots.contains(&slot) || Kind::Ledger.id_in(key).is_some() && home_of(key, value) == Home::Shared
        };
        match from {
            Copied::UpTo(start) => {
                let page = self.disk.scan(
                    &KeyRange { start: start.into(), ..KeyRange::all() },
                    Direction::Forward,
                    PAGE,
                )?;
                let next = page
                    .iter()
                    .next_back()
                    .map_or(Copied::Logged(0, 0), |(last, _)| Copied::UpTo(KeyRange::only(last).end.into()));
                let taken = page.iter().filter(|(key, stored)| goes(key, stored.unwrap_or_default()));
                Ok((taken.map(|(key, stored)| pair(key, stored)).collect(), next, false))
            }
            Copied::Logged(mut number, mut done) => {
                let range = KeyRange {
                    start: [MOVE_LOG, &number.to_be_bytes()].concat(),
                    ..KeyRange::prefixed(MOVE_LOG)
                };
                let (log, mut entries, mut bytes) =
                    (self.disk.scan(&range, Direction::Forward, LOGGED_COMMITS)?, Vec::new(), 0);
                for (_, keys) in log.iter() {
                    let keys: Vec<Bytes> = deserialize(keys.unwrap_or_default(), "a move's log")?;
                    for keys in keys.get(done..).unwrap_or_default().chunks(KEYS_AT_ONCE) {
                        if bytes > LETTER_BYTES {
                            return Ok((entries, Copied::Logged(number, done), false));
                        }
                        let present = self.disk.get(&keys.iter().map(|key| &key[..]).collect::<Vec<_>>())?;
                        let changed = present
                            .iter()
                            .filter(|(key, stored)| stored.is_none_or(|stored| goes(key, stored)));
                        entries.extend(changed.map(|(key, stored)| pair(key, stored)));
                        (bytes, done) = (bytes + present.weight(), done + keys.len());
                    }
                    (number, done) = (number + 1, 0);
                }
                let rest = KeyRange { start: [MOVE_LOG, &number.to_be_bytes()].concat(), ..range };
                Ok((
                    entries,
                    Copied::Logged(number, 0),
                    self.disk.scan(&rest, Direction::Forward, 1)?.is_empty(),
                ))
            }
        }
    }

    async fn load(&self, slots: Slots, entries: &Pairs) -> Result<()> {
        if self.state.borrow().incoming.is_none() {
            // Strays of these slots would come back to life.
            self.purge().await?;
        }
        if covers(&self.state.borrow().stamp.slots, &slots) {
            return Ok(());
        }
        // A deletion does not say whose key it is, and this shard may have the same key as its own.
        let (entries, mut writes) = (entries_of(entries), Entries::default());
        let doomed: Vec<_> = entries.iter().filter(|entry| entry.1.is_none()).map(|entry| entry.0).collect();
        let is_incoming = |(_, stored): &(&[u8], Option<&[u8]>)| {
            stored.is_some_and(|stored| slots.contains(&split_slot(stored).0))
        };
        self.disk.get(&doomed)?.iter().filter(is_incoming).for_each(|(key, _)| writes.push(key, None));
        entries.iter().filter(|entry| entry.1.is_some()).for_each(|(key, stored)| writes.push(key, stored));
        self.change(writes, |state| state.incoming = Some(slots.clone()))
    }

    /// Changes the shard's slots, between one engine and the next.
    async fn reshape(&self, mut writes: Entries, edit: impl FnOnce(&mut State)) -> Result<()> {
        let mut range = KeyRange::prefixed(&[Kind::Search as u8]);
        while let Some(id) = self
            .disk
            .scan(&range, Direction::Forward, 1)?
            .iter()
            .next()
            .and_then(|(key, _)| Kind::Search.id_in(key))
        {
            let key = search::state_key(id);
            if let Some(stored) = self.disk.get(&[&key])?.value(0) {
                push_homed(&mut writes, &key, Some(&search::outdated(split_slot(stored).1)?));
            }
            range.raise_start(&Kind::Search.range(id).end);
        }
        self.change(writes, edit)
    }

    async fn stop(&self) {
        if let Some(running) = self.running.lock().await.take() {
            running.service.close().await.ok();
            running.store.0.is_retired.set(true);
        }
    }

    /// Gives the shared entries as they were at that moment, or later.
    async fn release(&self, slots: Slots) -> Result<Pairs> {
        let (_alone, own) = (self.gate.write().await, self.state.borrow().stamp.slots.clone());
        self.stop().await;
        if covers(&own, &slots) {
            self.reshape(Entries::default(), |state| state.stamp.slots.end = slots.start).await?;
        }
        shared_entries(&ShardStore::new(self.disk.clone(), self.site.runtime.clone(), 0..0).snapshot()).await
    }

    async fn adopt(&self, slots: Slots, shared: &Pairs, schema: u64) -> Result<()> {
        let (_alone, own) = (self.gate.write().await, self.state.borrow().stamp.slots.clone());
        if covers(&own, &slots) {
            return Ok(());
        }
        self.stop().await;
        let (shared, mut writes) = (entries_of(shared), Entries::default());
        let present = self.disk.get(&shared.iter().map(|entry| entry.0).collect::<Vec<_>>())?;
        for ((key, other), (_, stored)) in shared.iter().zip(present.iter()) {
            let other = other.ok_or_else(|| error!(InvalidArgument, "a shared entry has no value"))?;
            let value =
                stored.map_or(Ok(other.to_vec()), |stored| merged(key, split_slot(stored).1, other))?;
            push_homed(&mut writes, key, Some(&value));
        }
        let start = if own.is_empty() { slots.start } else { own.start };
        self.reshape(writes, |state| {
            (state.stamp.slots, state.stamp.schema, state.incoming) = (start..slots.end, schema, None)
        })
        .await
    }

    async fn forget(&self) -> Result<()> {
        self.change(Entries::default(), |state| {
            state.has_strays |= state.outgoing.take().is_some() || state.stamp.slots.is_empty()
        })?;
        self.running.lock().await.iter().for_each(|running| running.store.0.move_log.set(None));
        Ok(())
    }

    /// A shard that has no slots left deletes everything.
    pub(super) async fn purge(&self) -> Result<()> {
        let (mut range, pacer) =
            (KeyRange { start: Vec::new(), end: KeyRange::prefixed(MOVE_LOG).end }, Pacer::default());
        while self.state.borrow().has_strays {
            let (page, own) =
                (self.disk.scan(&range, Direction::Forward, PAGE)?, self.state.borrow().stamp.slots.clone());
            let is_stray = |(key, stored): &(&[u8], Option<&[u8]>)| match (
                key,
                split_slot(stored.unwrap_or_default()).0,
            ) {
                ([0xff, ..], _) => key.starts_with(MOVE_LOG),
                (_, slot) => own.is_empty() || slot < crate::table::shard::SLOTS && !own.contains(&slot),
            };
            let mut writes = Entries::default();
            page.iter().filter(is_stray).for_each(|(key, _)| writes.push(key, None));
            self.change(writes, |state| state.has_strays = !page.is_empty())?;
            page.iter().next_back().iter().for_each(|(last, _)| range.resume_after(last, Direction::Forward));
            pacer.pace(&*self.site.runtime).await;
        }
        Ok(())
    }
}
