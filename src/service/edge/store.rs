//! A shard's store, on its [`Disk`].
//!
//! The disk has one state only, so a commit keeps what it overwrites for as long as an older snapshot
//! is in use. Each value starts with its slot: those of other slots, which are on their way in or
//! out, stay hidden.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use serde::{Deserialize, Serialize};

use super::letters::{Stamp, moved};
use super::{Disk, Slots};
use crate::kv::lsm::FORMAT;
use crate::kv::{
    CONTINUE, Direction, Draft, Entries, Finder, Flow, KeyRange, Observed, STOP, Snapshot, Visitor,
};
use crate::model::Result;
use crate::model::codec::{deserialize, serialize};
use crate::model::runtime::Runtime;
use crate::table::shard::{EVERY_SLOT, Home, Slot, earliest_change, home_of};
use crate::{bail, error};

/// No key of the engine's starts with 0xff.
pub const STATE_KEY: &[u8] = &[0xff, 0];
pub const MOVE_LOG: &[u8] = &[0xff, 1];
const UNDO_BYTES: usize = 16 << 20;
const FIRST_PAGE: usize = 32;
const LARGEST_PAGE: usize = 1024;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    pub stamp: Stamp,
    /// Slots that are being copied to another shard, so that writes to them are logged.
    pub outgoing: Option<Slots>,
    /// Slots that are being copied here.
    pub incoming: Option<Slots>,
    /// There may be entries of slots that are neither its own nor on their way.
    pub has_strays: bool,
}

pub fn load_state<T: Default + serde::de::DeserializeOwned>(disk: &dyn Disk) -> Result<T> {
    match disk.get(&[STATE_KEY])?.value(0) {
        None => Ok(T::default()),
        Some([FORMAT, state @ ..]) => deserialize(state, "an object's state"),
        Some(_) => {
            bail!(UnsupportedFormat, "a newer Tabletide has written this object; it has been left as it is")
        }
    }
}

pub fn push_state(writes: &mut Entries, state: &impl Serialize) {
    writes.push(STATE_KEY, Some(&serialize(&(FORMAT, state))));
}

pub fn push_homed(writes: &mut Entries, key: &[u8], value: Option<&[u8]>) {
    let slot = |value| if let Home::Slot(slot) = home_of(key, value) { slot } else { EVERY_SLOT };
    writes.push(key, value.map(|value| [&slot(value).to_be_bytes(), value].concat()).as_deref());
}

pub fn split_slot(stored: &[u8]) -> (Slot, &[u8]) {
    stored
        .split_first_chunk()
        .map_or((EVERY_SLOT, stored), |(slot, value)| (Slot::from_be_bytes(*slot), value))
}

pub struct Shared {
    pub disk: Rc<dyn Disk>,
    runtime: Rc<dyn Runtime>,
    slots: Slots,
    /// While a move needs them: the number of the next entry of its log.
    pub move_log: Cell<Option<u64>>,
    /// Its slots have changed, and another store has taken over.
    pub is_retired: Cell<bool>,
    current: RefCell<Rc<u64>>,
    /// The versions before the current, each with what the commit after it overwrote.
    undo: RefCell<VecDeque<(Weak<u64>, Entries)>>,
    pub observer: Observed,
}

#[derive(Clone)]
pub struct ShardStore(pub Rc<Shared>);

/// The disk as it is now.
#[derive(Clone)]
struct Present(Rc<Shared>);

#[derive(Clone)]
pub struct ShardSnapshot(Present, Rc<u64>);

impl ShardStore {
    pub fn new(disk: Rc<dyn Disk>, runtime: Rc<dyn Runtime>, slots: Slots) -> Self {
        let (move_log, is_retired, current, undo, observer) = Default::default();
        Self(Rc::new(Shared { disk, runtime, slots, move_log, is_retired, current, undo, observer }))
    }

    fn keep_overwritten(&self, writes: &Entries, is_needed: bool) -> Result<()> {
        let (mut undo, mut old) = (self.0.undo.borrow_mut(), Entries::default());
        while undo.pop_front_if(|oldest| oldest.0.strong_count() == 0).is_some() {}
        if is_needed || !undo.is_empty() {
            let keys: Vec<_> = writes.iter().map(|entry| entry.0).collect();
            self.0
                .disk
                .get(&keys)?
                .iter()
                .for_each(|(key, stored)| old.push(key, stored.map(|it| split_slot(it).1)));
            undo.push_back((Rc::downgrade(&self.0.current.borrow()), old));
        }
        let mut bytes: usize = undo.iter().map(|it| it.1.weight()).sum();
        while bytes > UNDO_BYTES {
            bytes -= undo.pop_front().map_or(bytes, |oldest| oldest.1.weight());
        }
        Ok(())
    }

    pub fn snapshot(&self) -> ShardSnapshot {
        ShardSnapshot(Present(self.0.clone()), self.0.current.borrow().clone())
    }

    pub fn earliest_change(&self) -> u64 {
        earliest_change(self.0.runtime.now(), self.0.slots.start)
    }

    /// The engine's queue is the only writer. Gives the new version.
    pub fn commit(&self, mut writes: Entries) -> Result<u64> {
        let (shared, mut stored, base) = (&self.0, Entries::default(), **self.0.current.borrow());
        if writes.is_empty() {
            return Ok(base);
        } else if shared.is_retired.get() {
            return Err(moved());
        }
        writes.sort();
        writes.iter().for_each(|(key, value)| push_homed(&mut stored, key, value));
        if stored.iter().filter_map(|entry| entry.1).any(|value| !shared.shows(split_slot(value).0)) {
            bail!(InvalidArgument, "the write was sent to a shard that does not have its partition");
        }
        if let Some(number) = shared.move_log.get() {
            let keys: Vec<_> = writes.iter().map(|entry| entry.0).collect();
            stored.push(&[MOVE_LOG, &number.to_be_bytes()].concat(), Some(&serialize(&keys)));
        }
        // The store holds it too, and the view that is being committed.
        let is_in_use = Rc::strong_count(&shared.current.borrow()) > 2;
        self.keep_overwritten(&writes, is_in_use)?;
        let (written, version) = (shared.disk.write(&stored), base + 1);
        shared.current.replace(Rc::new(version));
        written?;
        shared.move_log.update(|number| number.map(|number| number + 1));
        shared.observer.applied(Some(&writes));
        Ok(version)
    }
}

impl Shared {
    fn shows(&self, slot: Slot) -> bool {
        slot == EVERY_SLOT || self.slots.contains(&slot)
    }

    fn shown<'a>(&self, stored: Option<&'a [u8]>) -> Option<&'a [u8]> {
        stored.map(split_slot).filter(|it| self.shows(it.0)).map(|it| it.1)
    }
}

impl Snapshot for Present {
    fn version(&self) -> u64 {
        **self.0.current.borrow()
    }

    async fn get_each(&self, keys: &[&[u8]], found: &mut Finder<'_>) -> Result<()> {
        let stored = self.0.disk.get(keys)?;
        (0..stored.len())
            .try_for_each(|at| self.0.shown(stored.value(at)).map_or(Ok(()), |value| found(at, value)))
    }

    async fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visitor<'_>) -> Result<Flow> {
        let (mut range, mut most) = (range.clone(), FIRST_PAGE);
        while !range.is_empty() {
            let page = self.0.disk.scan(&range, direction, most)?;
            for (key, stored) in page.iter() {
                if self.0.shown(stored).map_or(CONTINUE, |value| visit(key, value))?.is_break() {
                    return STOP;
                }
            }
            let Some((last, _)) = page.iter().next_back() else { break };
            range.resume_after(last, direction);
            most = LARGEST_PAGE.min(4 * most);
        }
        CONTINUE
    }
}

impl ShardSnapshot {
    /// The present, with what `pick` takes of each later commit undone. No read of it ever waits, so no commit comes between.
    fn as_it_was(&self, pick: impl Fn(&Entries) -> Vec<usize>) -> Result<Draft<Present>> {
        let (undo, mut draft) = (self.0.0.undo.borrow(), Draft::new(self.0.clone()));
        let since = usize::try_from(self.0.version() - *self.1)
            .ok()
            .filter(|&since| since <= undo.len() && !self.0.0.is_retired.get());
        let since = since
            .ok_or_else(|| error!(Busy, "the shard has changed too much while this call was reading it"))?;
        for (_, old) in undo.iter().rev().take(since) {
            for at in pick(old) {
                match old.value(at) {
                    Some(value) => draft.put(old.key(at), value),
                    None => draft.delete(old.key(at)),
                }
            }
        }
        Ok(draft)
    }
}

impl Snapshot for ShardSnapshot {
    fn version(&self) -> u64 {
        *self.1
    }

    async fn get_each(&self, keys: &[&[u8]], found: &mut Finder<'_>) -> Result<()> {
        self.as_it_was(|old| keys.iter().filter_map(|key| old.find(key)).collect())?
            .get_each(keys, found)
            .await
    }

    async fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visitor<'_>) -> Result<Flow> {
        self.as_it_was(|old| (old.seek(&range.start)..old.seek(&range.end)).collect())?
            .scan(range, direction, visit)
            .await
    }
}
