//! A snapshot with writes on top that are not committed yet. Reads see both.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Bound;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::{Batch, CONTINUE, Direction, Entries, Finder, Flow, KeyRange, STOP, Snapshot, Visitor};
use crate::model::Result;
use crate::model::runtime::boxed;

pub struct Draft<S> {
    base: S,
    batch: Batch,
    index: RefCell<Index>,
    /// While this is set, every read adds the range of keys that its outcome depended on.
    pub reads: RefCell<Option<Vec<KeyRange>>>,
}

#[derive(Clone, Copy)]
pub struct Savepoint {
    writes: usize,
    garbage: u64,
}

/// Finds the latest write of a key. Both halves catch up only when asked, so that writes which
/// nobody reads back cost one append.
#[derive(Default)]
struct Index {
    by_hash: HashTable<u32>,
    /// For each write in `by_hash`, the earlier write of the same key.
    shadowed: Vec<Option<u32>>,
    in_order: BTreeMap<Vec<u8>, u32>,
    ordered: usize,
}

fn hash(key: &[u8]) -> u64 {
    FixedState::default().hash_one(key)
}

impl Index {
    fn hash_new(&mut self, writes: &Entries) {
        for at in self.shadowed.len()..writes.len() {
            let key = writes.key(at);
            let is_same = |&other: &u32| writes.key(other as usize) == key;
            let slot = self.by_hash.entry(hash(key), is_same, |&other| hash(writes.key(other as usize)));
            let earlier = std::mem::replace(slot.or_insert(at as u32).get_mut(), at as u32);
            self.shadowed.push((earlier != at as u32).then_some(earlier));
        }
    }

    fn order_new(&mut self, writes: &Entries) {
        self.hash_new(writes);
        for at in self.ordered..writes.len() {
            self.in_order.insert(writes.key(at).to_vec(), at as u32);
        }
        self.ordered = writes.len();
    }

    fn forget_from(&mut self, count: usize, writes: &Entries) {
        for at in (count..self.shadowed.len()).rev() {
            let (key, earlier) = (writes.key(at), self.shadowed.pop().flatten());
            if let Ok(mut slot) = self.by_hash.find_entry(hash(key), |&other| other as usize == at) {
                match earlier {
                    Some(earlier) => *slot.get_mut() = earlier,
                    None => drop(slot.remove()),
                }
            }
            if at < self.ordered {
                match earlier {
                    Some(earlier) => self.in_order.insert(key.to_vec(), earlier),
                    None => self.in_order.remove(key),
                };
            }
        }
        self.ordered = self.ordered.min(count);
    }
}

impl<S: Snapshot> Draft<S> {
    pub fn new(base: S) -> Self {
        Self { base, batch: Batch::default(), index: RefCell::default(), reads: RefCell::default() }
    }

    pub fn base(&self) -> &S {
        &self.base
    }

    pub fn writes(&self) -> &Entries {
        &self.batch.writes
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        self.batch.writes.push(key, Some(value));
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.batch.writes.push(key, None);
        self.batch.garbage += key.len() as u64;
    }

    /// Tells the store that an entry of this size has been overwritten or deleted.
    pub fn discard(&mut self, bytes: usize) {
        self.batch.garbage += bytes as u64;
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint { writes: self.batch.writes.len(), garbage: self.batch.garbage }
    }

    pub fn roll_back(&mut self, savepoint: Savepoint) {
        self.index.get_mut().forget_from(savepoint.writes, &self.batch.writes);
        self.batch.writes.truncate(savepoint.writes);
        self.batch.garbage = savepoint.garbage;
    }

    pub fn finish(self) -> (S, Batch) {
        (self.base, self.batch)
    }

    /// What this draft wrote to `key`: `Some(None)` if it deleted it.
    pub fn pending(&self, key: &[u8]) -> Option<Option<&[u8]>> {
        let (writes, mut index) = (&self.batch.writes, self.index.borrow_mut());
        index.hash_new(writes);
        let at = index.by_hash.find(hash(key), |&at| writes.key(at as usize) == key)?;
        Some(writes.value(*at as usize))
    }

    pub async fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut found = None;
        self.get_each(&[key], &mut |_, value| {
            found = Some(value.to_vec());
            Ok(())
        })
        .await?;
        Ok(found)
    }

    /// Like [`Self::get_each`], for a caller that needs the values in order.
    pub async fn get_all(&self, keys: &[&[u8]]) -> Result<Found> {
        let mut found = Found { values: Entries::default(), positions: vec![None; keys.len()] };
        self.get_each(keys, &mut |at, value| {
            found.positions[at] = Some(found.values.len() as u32);
            found.values.push(&[], Some(value));
            Ok(())
        })
        .await?;
        Ok(found)
    }

    pub async fn get_each(&self, keys: &[&[u8]], found: &mut Finder<'_>) -> Result<()> {
        if let Some(reads) = &mut *self.reads.borrow_mut() {
            reads.extend(keys.iter().map(|key| KeyRange::only(key)));
        }
        if self.batch.writes.is_empty() {
            return self.base.get_each(keys, found).await;
        }
        let (mut untouched, mut positions) = (Vec::new(), Vec::new());
        for (at, &key) in keys.iter().enumerate() {
            match self.pending(key) {
                Some(value) => value.map_or(Ok(()), |value| found(at, value))?,
                None => {
                    untouched.push(key);
                    positions.push(at);
                }
            }
        }
        self.base.get_each(&untouched, &mut |at, value| found(positions[at], value)).await
    }

    pub async fn has_any(&self, range: &KeyRange) -> Result<bool> {
        Ok(self.scan(range, Direction::Forward, &mut |_, _| STOP).await?.is_break())
    }

    /// A forward [`Self::scan`], for a caller that need not know how it ended.
    pub async fn each(&self, range: &KeyRange, visit: &mut Visitor<'_>) -> Result<()> {
        self.scan(range, Direction::Forward, visit).await.map(drop)
    }

    pub async fn scan(
        &self,
        range: &KeyRange,
        direction: Direction,
        visit: &mut Visitor<'_>,
    ) -> Result<Flow> {
        if self.batch.writes.is_empty() && self.reads.borrow().is_none() {
            return self.base.scan(range, direction, visit).await;
        }
        let mut read = range.clone();
        let mut visit = |key: &[u8], value: &[u8]| {
            let flow = visit(key, value)?;
            if flow.is_break() {
                read.stop_at(key, direction);
            }
            Ok(flow)
        };
        let flow = boxed(self.scan_both(range, direction, &mut visit)).await;
        if let Some(reads) = &mut *self.reads.borrow_mut() {
            reads.push(read);
        }
        flow
    }

    async fn scan_both(
        &self,
        range: &KeyRange,
        direction: Direction,
        visit: &mut Visitor<'_>,
    ) -> Result<Flow> {
        let mut next = self.first_pending(range, direction);
        let mut rest = range.clone();
        // Visits this draft's writes up to `stored`, and then `stored` unless one of them hides it.
        let mut merge = |stored: Option<(&[u8], &[u8])>| {
            while let Some((key, value)) = next {
                let order = stored.map(|stored| key.cmp(stored.0));
                let order =
                    order.map(|order| if direction == Direction::Forward { order } else { order.reverse() });
                if order.is_some_and(|order| order.is_gt()) {
                    break;
                }
                rest.resume_after(key, direction);
                next = self.first_pending(&rest, direction);
                let flow = value.map_or(CONTINUE, |value| visit(key, value))?;
                if flow.is_break() || order.is_some_and(|order| order.is_eq()) {
                    return Ok(flow);
                }
            }
            stored.map_or(CONTINUE, |(key, value)| visit(key, value))
        };
        let flow = self.base.scan(range, direction, &mut |key, value| merge(Some((key, value)))).await?;
        if flow.is_break() { Ok(flow) } else { merge(None) }
    }

    fn first_pending(&self, range: &KeyRange, direction: Direction) -> Option<(&[u8], Option<&[u8]>)> {
        let writes = &self.batch.writes;
        if writes.is_empty() || range.is_empty() {
            return None;
        }
        self.index.borrow_mut().order_new(writes);
        let in_order = Ref::map(self.index.borrow(), |index| &index.in_order);
        let bounds = (Bound::Included(&range.start[..]), Bound::Excluded(&range.end[..]));
        let (_, &at) = direction.take_next(&mut in_order.range::<[u8], _>(bounds))?;
        Some((writes.key(at as usize), writes.value(at as usize)))
    }
}

/// Copies of the values that a look-up found.
#[derive(Default)]
pub struct Found {
    values: Entries,
    positions: Vec<Option<u32>>,
}

impl Found {
    /// The value of the key at this position in the look-up.
    pub fn get(&self, at: usize) -> Option<&[u8]> {
        self.values.value((*self.positions.get(at)?)? as usize)
    }
}
