//! A shard's store or a router's. As one type they share one copy of the service.

use std::rc::Weak;

use super::cluster::{Cluster, ClusterSnapshot};
use super::store::{ShardSnapshot, ShardStore};
use crate::error;
use crate::kv::{Batch, Commit, Direction, Finder, Flow, KeyRange, Observer, Role, Snapshot, Store, Visitor};
use crate::model::Result;
use crate::model::reply::{CacheStats, StorageStats};
use crate::model::runtime::boxed;

/// For search. The rows' cache is SQLite's.
const CACHE_BYTES: u64 = 12 << 20;

pub enum Either {
    Shard(ShardStore),
    Cluster(Cluster),
}

#[derive(Clone)]
pub enum EitherSnapshot {
    Shard(ShardSnapshot),
    Cluster(ClusterSnapshot),
}

impl Store for Either {
    type Snapshot = EitherSnapshot;

    fn last_seen(&self) -> EitherSnapshot {
        match self {
            Self::Shard(store) => EitherSnapshot::Shard(store.snapshot()),
            Self::Cluster(cluster) => EitherSnapshot::Cluster(cluster.last_seen()),
        }
    }

    async fn latest(&self) -> Result<EitherSnapshot> {
        match self {
            Self::Shard(_) => Ok(self.last_seen()),
            Self::Cluster(cluster) => boxed(cluster.latest()).await.map(EitherSnapshot::Cluster),
        }
    }

    fn role(&self) -> Role {
        match self {
            Self::Shard(store) => Role::Shard { earliest_change: store.earliest_change() },
            Self::Cluster(cluster) => Role::Gathering { rows_change: cluster.last_seen().rows_change() },
        }
    }

    async fn commit(&self, _: &EitherSnapshot, batch: Batch) -> Result<Commit> {
        match self {
            Self::Shard(store) => store.commit(batch.writes).map(|version| Commit::Done { version }),
            // The shards do their own chores and indexing, which is all that a read can want written.
            Self::Cluster(cluster) => {
                cluster.let_go();
                Err(error!(Busy, "the shards are behind with their indexes"))
            }
        }
    }

    fn observe(&self, observer: Weak<dyn Observer>) {
        if let Self::Shard(store) = self {
            store.0.observer.set(observer);
        }
    }

    fn stats(&self) -> StorageStats {
        let stored_bytes = match self {
            Self::Shard(store) => store.0.disk.size(),
            Self::Cluster(cluster) => cluster.0.stored_bytes.get(),
        };
        let cache = CacheStats { limit_bytes: CACHE_BYTES, ..CacheStats::default() };
        StorageStats { stored_bytes, cache, ..StorageStats::default() }
    }
}

impl Snapshot for EitherSnapshot {
    fn version(&self) -> u64 {
        match self {
            Self::Shard(snapshot) => snapshot.version(),
            Self::Cluster(snapshot) => snapshot.version(),
        }
    }

    async fn get_each(&self, keys: &[&[u8]], found: &mut Finder<'_>) -> Result<()> {
        match self {
            Self::Shard(snapshot) => boxed(snapshot.get_each(keys, found)).await,
            Self::Cluster(snapshot) => boxed(snapshot.get_each(keys, found)).await,
        }
    }

    async fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visitor<'_>) -> Result<Flow> {
        match self {
            Self::Shard(snapshot) => boxed(snapshot.scan(range, direction, visit)).await,
            Self::Cluster(snapshot) => boxed(snapshot.scan(range, direction, visit)).await,
        }
    }
}
