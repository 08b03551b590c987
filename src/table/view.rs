//! One snapshot with its catalog and its time, and the writes staged on it.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::bounds::Bounds;
use super::catalog::{Catalog, Table};
use super::keyspace::{self, Id, Kind};
use crate::kv::{Batch, Draft, Role, Savepoint, Snapshot};
use crate::model::Result;
use crate::model::access::Stream;
use crate::model::codec::{count, deserialize, put_sized, serialize};
use crate::model::reply::Revision;

const STALE_BYTES: usize = 16 << 10;

/// What every command needs besides rows, kept between commands so that it is seldom read.
#[derive(Clone, Default)]
pub struct Shard {
    pub catalog: Rc<Catalog>,
    pub clock: Clock,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    pub revision: Revision,
    /// The number of the last record in any change log.
    #[serde(deserialize_with = "count")]
    pub change: u64,
    /// Drawn at random each time that a server starts.
    pub epoch: u64,
}

/// What sets the writes of one `open` apart from all others.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    /// Known only to this device and its server.
    pub stream: Stream,
    /// For stamps, which show in etags.
    pub salt: u64,
    pub role: Role,
}

/// Marks writes as those of one parcel, on the device that made it and again on the server.
#[derive(Clone, Copy)]
pub struct Signer {
    pub stamp: u64,
    pub is_pending: bool,
    /// Shared by all of a push, which so stays whole in the change log.
    pub revision: Option<Revision>,
}

impl Shard {
    pub async fn load<S: Snapshot>(snapshot: &S, known: Rc<Catalog>) -> Result<Self> {
        let data = Draft::new(snapshot.clone());
        let found = data.get_all(&[keyspace::ROOT, keyspace::CLOCK]).await?;
        let clock =
            found.get(1).map(|clock| deserialize(clock, "the clock")).transpose()?.unwrap_or_default();
        Ok(Self { catalog: Catalog::load(&data, found.get(0), known).await?, clock })
    }
}

/// Its methods are spread over the modules by topic.
pub struct View<S> {
    pub data: Draft<S>,
    pub catalog: Rc<Catalog>,
    pub clock: Clock,
    pub now: i64,
    pub origin: Origin,
    pub bounds: Option<Bounds>,
    pub signer: Option<Signer>,
    /// Keeps writes out of the change log, for a caller that logs their sum.
    pub is_silent: bool,
    /// For each search index, the sized keys of the rows that have been written.
    stale: Vec<(Id, Vec<u8>)>,
    before: Shard,
}

pub struct Undo(Savepoint, Shard);

impl<S: Snapshot> View<S> {
    pub fn new(snapshot: S, shard: Shard, now: i64, origin: Origin) -> Self {
        Self {
            data: Draft::new(snapshot),
            catalog: shard.catalog.clone(),
            clock: shard.clock,
            now,
            origin,
            bounds: None,
            signer: None,
            is_silent: false,
            stale: Vec::new(),
            before: shard,
        }
    }

    /// The same view without what has been staged.
    pub fn pristine(&self) -> Self {
        Self::new(self.data.base().clone(), self.before.clone(), self.now, self.origin)
    }

    pub fn next_revision(&mut self) -> Revision {
        if let Some(revision) = self.signer.and_then(|signer| signer.revision) {
            return revision;
        }
        self.clock.revision = Revision(self.clock.revision.0.saturating_add(1).max(self.now * 1000));
        self.clock.revision
    }

    pub fn next_change(&mut self) -> u64 {
        self.clock.change = match self.origin.role {
            #[cfg(feature = "edge")]
            Role::Shard { earliest_change } => super::shard::change_after(self.clock.change, earliest_change),
            _ => self.clock.change + 1,
        };
        self.clock.change
    }

    pub fn edit_catalog(&mut self) -> &mut Catalog {
        Rc::make_mut(&mut self.catalog)
    }

    /// Changes the table, if it still exists.
    pub fn edit_table(&mut self, id: Id, edit: &mut dyn FnMut(&mut Table)) {
        if let Some(table) = self.edit_catalog().tables.iter_mut().find(|table| table.id == id) {
            edit(Rc::make_mut(table));
        }
    }

    /// Brings `table` up to date with the edits made since it was looked up.
    pub fn refresh(&self, table: &mut Rc<Table>) {
        if let Some(current) = self.catalog.by_id(table.id).filter(|current| !Rc::ptr_eq(current, table)) {
            *table = current.clone();
        }
    }

    /// A write that is undone may leave its mark, which does no harm.
    pub fn mark_stale(&mut self, index: Id, row_key: &[u8]) {
        let open =
            self.stale.iter_mut().rfind(|entry| entry.0 == index).filter(|entry| entry.1.len() < STALE_BYTES);
        match open {
            Some((_, keys)) => put_sized(keys, row_key),
            None => put_sized(&mut self.stale.push_mut((index, Vec::new())).1, row_key),
        }
    }

    pub fn savepoint(&self) -> Undo {
        Undo(self.data.savepoint(), Shard { catalog: self.catalog.clone(), clock: self.clock })
    }

    /// Passes `outcome` on, and if it is a failure undoes everything staged since `undo` was taken.
    pub fn keep_if_ok<T>(&mut self, undo: Undo, outcome: Result<T>) -> Result<T> {
        if outcome.is_err() {
            self.roll_back(undo);
        }
        outcome
    }

    pub fn roll_back(&mut self, undo: Undo) {
        self.data.roll_back(undo.0);
        (self.catalog, self.clock) = (undo.1.catalog, undo.1.clock);
    }

    /// What to commit, on which snapshot, and the shard's state once that is done.
    pub fn finish(mut self) -> (S, Batch, Shard) {
        if !Rc::ptr_eq(&self.catalog, &self.before.catalog) {
            Rc::make_mut(&mut self.catalog).save(&self.before.catalog, &mut self.data);
        }
        for (index, keys) in std::mem::take(&mut self.stale) {
            if !self.data.writes().is_empty() {
                let change = self.next_change();
                self.data.put(&Kind::Stale.numbered(index, change), &keys);
            }
        }
        // A shard's bells go by the numbers of changes, so there each commit takes one.
        if !self.origin.role.is_whole()
            && self.clock.change == self.before.clock.change
            && self.data.pending(keyspace::CLOCK).is_none()
        {
            self.next_change();
        }
        if self.data.writes().is_empty() {
            self.clock = self.before.clock;
        } else if self.clock != self.before.clock {
            self.data.put(keyspace::CLOCK, &serialize(&self.clock));
        }
        let (snapshot, batch) = self.data.finish();
        (snapshot, batch, Shard { catalog: self.catalog, clock: self.clock })
    }
}
