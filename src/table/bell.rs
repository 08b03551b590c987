//! Bells ring at the next write to a range of keys, and say no more than that. They cost a commit
//! nothing unless it writes to their table or partition, so a server can have thousands waiting.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use tokio::sync::Notify;

use super::keyspace::{self, Kind};
use super::view::Clock;
use crate::kv::{Entries, KeyRange};
use crate::model::codec::deserialize;
use crate::model::key;

/// The keys of this much of the latest commits are kept, for bells that are hung a moment too late.
const REMEMBERED_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Bells {
    /// By the table or partition that their range lies in, and then by number.
    by_scope: RefCell<BTreeMap<Vec<u8>, Scope>>,
    hung: Cell<u64>,
    /// The number of the last commit, and of the last that is not remembered.
    commits: Cell<u64>,
    forgotten: Cell<u64>,
    /// On a shard, a commit has the number of its last change.
    counts_by_change: Cell<bool>,
    recent: RefCell<VecDeque<(u64, Entries)>>,
    recent_bytes: Cell<usize>,
    is_remembering: Cell<bool>,
}

type Scope = BTreeMap<u64, Rc<Clapper>>;

struct Clapper {
    range: KeyRange,
    has_rung: Cell<bool>,
    wake: Rc<Notify>,
}

/// Hangs until it is dropped.
pub struct Bell {
    bells: Rc<Bells>,
    scope: Vec<u8>,
    number: u64,
    clapper: Rc<Clapper>,
}

impl Bell {
    /// Whether it has rung since this was last asked.
    pub fn has_rung(&self) -> bool {
        self.clapper.has_rung.take()
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        let mut by_scope = self.bells.by_scope.borrow_mut();
        if let Some(scope) = by_scope.get_mut(&self.scope) {
            scope.remove(&self.number);
            if scope.is_empty() {
                by_scope.remove(&self.scope);
            }
        }
    }
}

impl Clapper {
    fn ring(&self) {
        self.has_rung.set(true);
        self.wake.notify_one();
    }
}

/// The kind and id that `key` starts with, and for a row those with its partition.
fn scopes(key: &[u8]) -> [&[u8]; 2] {
    let rest = keyspace::rest(key);
    let partition = if key.first() == Some(&(Kind::Row as u8)) { key::partition(rest).len() } else { 0 };
    [&key[..key.len() - rest.len()], &key[..key.len() - rest.len() + partition]]
}

fn touches(writes: &Entries, range: &KeyRange) -> bool {
    Some(writes.seek(&range.start)).is_some_and(|at| at < writes.len() && range.contains(writes.key(at)))
}

impl Bells {
    pub fn is_empty(&self) -> bool {
        self.by_scope.borrow().is_empty()
    }

    #[cfg(feature = "edge")]
    pub fn count_by_change(&self, last: u64) {
        [&self.counts_by_change, &self.is_remembering].iter().for_each(|flag| flag.set(true));
        [&self.commits, &self.forgotten].iter().for_each(|number| number.set(last));
    }

    /// Names the present, for [`Self::hang`].
    pub fn mark(&self) -> u64 {
        self.is_remembering.set(true);
        self.commits.get()
    }

    /// `range` lies within one kind and id. The bell has rung already if it was written after `since`.
    pub fn hang(self: &Rc<Self>, range: KeyRange, since: Option<u64>, wake: &Rc<Notify>) -> Bell {
        let [whole, partition] = scopes(&range.start);
        let scope = if range.end <= crate::kv::successor(partition) { partition } else { whole }.to_vec();
        let clapper = Rc::new(Clapper { range, has_rung: Cell::new(false), wake: wake.clone() });
        if since.is_some_and(|since| self.was_written(&clapper.range, since)) {
            clapper.ring();
        }
        let (mut by_scope, number) = (self.by_scope.borrow_mut(), self.hung.replace(self.hung.get() + 1));
        by_scope.entry(scope.clone()).or_default().insert(number, clapper.clone());
        Bell { bells: self.clone(), scope, number, clapper }
    }

    fn was_written(&self, range: &KeyRange, since: u64) -> bool {
        let recent = self.recent.borrow();
        since < self.forgotten.get()
            || recent.iter().rev().take_while(|it| it.0 > since).any(|it| touches(&it.1, range))
    }

    /// `None` stands for writes unknown.
    pub fn note_writes(&self, writes: Option<&Entries>) {
        let clock = writes
            .filter(|_| cfg!(feature = "edge") && self.counts_by_change.get())
            .and_then(|it| it.value(it.find(keyspace::CLOCK)?));
        let change =
            clock.and_then(|clock| deserialize::<Clock>(clock, "the clock").ok()).map(|clock| clock.change);
        self.commits.update(|commits| change.unwrap_or(commits + 1));
        if writes.is_none() || !self.is_remembering.get() {
            self.forgotten.set(self.commits.get());
        }
        let by_scope = self.by_scope.borrow();
        let Some(writes) = writes else {
            self.recent.take();
            self.recent_bytes.take();
            return by_scope.values().flat_map(Scope::values).for_each(|clapper| clapper.ring());
        };
        let keys = || (0..writes.seek(&[Kind::FIRST_UNHEARD])).map(|at| writes.key(at));
        if self.is_remembering.get() {
            self.remember(&mut keys());
        }
        let mut previous: [&[u8]; 2] = Default::default();
        for scopes in keys().take_while(|_| !by_scope.is_empty()).map(scopes) {
            for (scope, _) in scopes.iter().zip(previous).filter(|(scope, previous)| *scope != previous) {
                let clappers = by_scope.get(*scope).into_iter().flat_map(Scope::values);
                clappers.filter(|clapper| touches(writes, &clapper.range)).for_each(|clapper| clapper.ring());
            }
            previous = scopes;
        }
    }

    fn remember(&self, keys: &mut dyn Iterator<Item = &[u8]>) {
        let (mut recent, mut kept) = (self.recent.borrow_mut(), Entries::default());
        keys.for_each(|key| kept.push(key, None));
        let mut bytes = self.recent_bytes.get() + kept.weight();
        recent.push_back((self.commits.get(), kept));
        while bytes > REMEMBERED_BYTES {
            let Some((number, oldest)) = recent.pop_front() else { break };
            self.forgotten.set(number);
            bytes -= oldest.weight();
        }
        self.recent_bytes.set(bytes);
    }
}
