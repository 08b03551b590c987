//! An ordered key-value store with snapshots and atomic, optimistic commits.
//!
//! Reads hand each entry to a visitor in place. A read that needs no I/O is ready on its first poll.

#![expect(async_fn_in_trait, reason = "a store lives on one thread, so its futures need not be Send")]

mod draft;
mod entries;
pub mod lsm;
mod range;

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::rc::{Rc, Weak};

pub use draft::{Draft, Found, Savepoint};
pub use entries::Entries;
pub use range::{Direction, KeyRange, successor};

use crate::model::Result;
use crate::model::reply::StorageStats;

/// Keys that start with this byte or a higher one are read by range, so a store need not spend
/// space on making their look-ups quick.
pub const FIRST_SCANNED_PREFIX: u8 = 0x80;

pub type Flow = ControlFlow<()>;
pub const CONTINUE: Result<Flow> = Ok(ControlFlow::Continue(()));
pub const STOP: Result<Flow> = Ok(ControlFlow::Break(()));

/// Takes a key and its value.
pub type Visitor<'a> = dyn FnMut(&[u8], &[u8]) -> Result<Flow> + 'a;
/// Takes the position of a key in the request, and its value.
pub type Finder<'a> = dyn FnMut(usize, &[u8]) -> Result<()> + 'a;

/// One state of the store. A read fails with `Busy` once the store has let go of that state.
pub trait Snapshot: Clone + 'static {
    /// Rises with every commit.
    fn version(&self) -> u64;
    /// Reports `key` if it exists, and gives `true`; or gives `false` if finding out takes I/O.
    fn get_now(&self, _key: &[u8], _found: &mut Finder<'_>) -> Result<bool> {
        Ok(false)
    }
    /// Reports each of `keys` that exists, in any order.
    async fn get_each(&self, keys: &[&[u8]], found: &mut Finder<'_>) -> Result<()>;
    /// Gives `Break` if the visitor did.
    async fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visitor<'_>) -> Result<Flow>;
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    #[default]
    Whole,
    /// It has some of the partitions. Its next change is numbered no lower than this.
    Shard { earliest_change: u64 },
    /// It shows several shards as one, and only reads. Its rows show changes up to this one, which its log may not.
    Gathering { rows_change: u64 },
}

impl Role {
    /// Only the edge has shards, and this keeps their code out of a page.
    pub fn is_whole(self) -> bool {
        !cfg!(feature = "edge") || self == Self::Whole
    }
}

/// The defaults are for a store that has one user.
pub trait Store: 'static {
    type Snapshot: Snapshot;

    /// A state that may be out of date: good to build a commit on, which checks it.
    fn last_seen(&self) -> Self::Snapshot;
    /// A state with every commit that was acknowledged, to anyone, before this call.
    async fn latest(&self) -> Result<Self::Snapshot> {
        Ok(self.last_seen())
    }
    /// Whether [`Self::last_seen`] is known to be [`Self::latest`] just now.
    fn is_current(&self) -> bool {
        true
    }

    fn role(&self) -> Role {
        Role::Whole
    }
    /// Applies whatever others have committed, acknowledged yet or not.
    async fn refresh(&self) -> Result<()> {
        Ok(())
    }
    /// Durably applies `batch` if nothing else has been committed since `base`.
    async fn commit(&self, base: &Self::Snapshot, batch: Batch) -> Result<Commit>;

    /// Says that a commit has been raced so many times, and takes so long to try. The store may then
    /// ask its other users to let the next one through.
    fn insist(&self, _losses: u32, _attempt_millis: f64) {}

    fn observe(&self, observer: Weak<dyn Observer>);
    /// Gives back the space of everything overwritten or deleted.
    async fn compact(&self) -> Result<()> {
        Ok(())
    }
    /// Says how much of the cache's memory a layer above is using instead, until this is called again.
    fn lend(&self, _bytes: usize) {}

    fn stats(&self) -> StorageStats;
    async fn close(&self) {}
}

#[derive(Debug, Default)]
pub struct Batch {
    /// In any order. The last write of a key wins.
    pub writes: Entries,
    /// Roughly how many stored bytes these writes make obsolete.
    pub garbage: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Commit {
    Done {
        version: u64,
    },
    /// Another commit came first, and nothing was written.
    Raced,
}

pub trait Observer {
    /// The store now shows these writes, or `None` if it skipped over some without seeing them.
    fn applied(&self, writes: Option<&Entries>);
    /// Another user of the store says it has committed. [`Store::refresh`] would apply that.
    fn peer_committed(&self);
}

/// Where a store keeps its observer.
#[derive(Default)]
pub struct Observed(RefCell<Option<Weak<dyn Observer>>>);

impl Observed {
    pub fn set(&self, observer: Weak<dyn Observer>) {
        self.0.replace(Some(observer));
    }

    pub fn get(&self) -> Option<Rc<dyn Observer>> {
        self.0.borrow().as_ref()?.upgrade()
    }

    pub fn applied(&self, writes: Option<&Entries>) {
        self.get().iter().for_each(|observer| observer.applied(writes));
    }
}
