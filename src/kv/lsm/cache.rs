//! Loads blocks, and keeps a bounded number of them decoded.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use quick_cache::{Weighter, unsync};
use tokio::sync::{Notify, Semaphore};

use super::bloom::Fingerprint;
use super::frame::{self, Frame};
use super::manifest::{Contents, Location, Run};
use super::policy::Config;
use super::{Records, block};
use crate::kv::Entries;
use crate::model::Result;
use crate::model::reply::CacheStats;

const CONCURRENT_LOADS: usize = 6;
const RECENT_LOOKUPS: usize = 32;
/// What the cache itself spends on an item.
const SLOT_BYTES: usize = 96;

pub type Block = Rc<Entries>;

pub struct Request {
    pub wanted: Vec<Location>,
    /// The table of contents that lists the first of them, if its other blocks are worth having.
    pub segment: Option<Block>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Scan,
    /// Keeps blocks only while that evicts nothing. After that, see [`Cache::keep_for`].
    Lookup,
    /// Needs each block once, and so must not push others out.
    Compaction,
}

/// A block's first record, and for an excerpt of it the fingerprint of the one key in that.
type Slot = (u64, Option<Fingerprint>);

fn whole(location: Location) -> Slot {
    (location.key, None)
}

#[derive(Clone)]
struct ByMemory;

impl Weighter<Slot, Block> for ByMemory {
    fn weight(&self, _: &Slot, block: &Block) -> u64 {
        (block.weight() + SLOT_BYTES) as u64
    }
}

pub struct Cache {
    records: Rc<dyn Records>,
    blocks: RefCell<unsync::Cache<Slot, Block, ByMemory>>,
    load_slots: Semaphore,
    /// The blocks on their way, so that concurrent reads of one fetch it once.
    loading: RefCell<BTreeSet<Location>>,
    loaded: Notify,
    /// The blocks of which look-ups have lately kept only an excerpt.
    excerpted: RefCell<VecDeque<Location>>,
    /// The most that one load brings into memory, unless a single block is larger.
    pub load_bytes: usize,
    hits: Cell<u64>,
    misses: Cell<u64>,
    loads: Cell<u32>,
}

impl Cache {
    pub fn new(records: Rc<dyn Records>, config: &Config) -> Self {
        let capacity = config.block_cache_bytes();
        let blocks = unsync::Cache::with_weighter(capacity as u64, ByMemory);
        Self {
            records,
            blocks: RefCell::new(blocks),
            load_slots: Semaphore::new(CONCURRENT_LOADS),
            loading: RefCell::default(),
            loaded: Notify::new(),
            excerpted: RefCell::default(),
            load_bytes: config.segment_bytes,
            hits: Cell::default(),
            misses: Cell::default(),
            loads: Cell::default(),
        }
    }

    #[inline]
    pub fn get(&self, location: Location) -> Option<Block> {
        self.blocks.borrow().get(&whole(location)).cloned().inspect(|_| self.hits.update(|hits| hits + 1))
    }

    /// What [`Self::keep_for`] kept of a block for this key.
    pub fn excerpt(&self, location: Location, key: &[u8]) -> Option<Block> {
        let excerpt = self.blocks.borrow().get(&(location.key, Fingerprint::of(key))).cloned();
        excerpt.filter(|excerpt| excerpt.find(key).is_some()).inspect(|_| self.hits.update(|hits| hits + 1))
    }

    /// Keeps what a look-up needed of a block: the entry at `key`, or all of it. Scattered look-ups
    /// would fill the cache with rows that nobody wants, so a block has to be needed twice in a while.
    pub fn keep_for(&self, key: Option<&[u8]>, location: Location, block: &Block) {
        if self.holds(location) {
            return;
        }
        let (mut blocks, mut excerpted) = (self.blocks.borrow_mut(), self.excerpted.borrow_mut());
        let entry = key.and_then(|key| Some((key, Fingerprint::of(key)?, block.value(block.find(key)?))));
        let Some((key, fingerprint, value)) = entry.filter(|_| !excerpted.contains(&location)) else {
            return blocks.insert(whole(location), block.clone());
        };
        let mut excerpt = Entries::with_capacity(1, key.len() + value.map_or(0, <[u8]>::len));
        excerpt.push(key, value);
        blocks.insert((location.key, Some(fingerprint)), Rc::new(excerpt));
        excerpted.truncate(RECENT_LOOKUPS);
        excerpted.push_front(location);
    }

    pub fn resize(&self, bytes: usize) {
        let mut blocks = self.blocks.borrow_mut();
        if blocks.capacity().abs_diff(bytes as u64) > self.load_bytes as u64 / 4 {
            blocks.set_capacity(bytes as u64);
        }
    }

    pub fn has_room(&self) -> bool {
        self.free_bytes() >= 4 * self.load_bytes
    }

    fn holds(&self, location: Location) -> bool {
        self.blocks.borrow().contains_key(&whole(location))
    }

    fn free_bytes(&self) -> usize {
        let blocks = self.blocks.borrow();
        (blocks.capacity() - blocks.weight().min(blocks.capacity())) as usize
    }

    /// Adds to `locations` the blocks of a segment that lie around the first one wanted, up to `bytes`.
    fn add_neighbours(
        &self,
        request: &Request,
        mut bytes: usize,
        locations: &mut BTreeSet<Location>,
    ) -> Result<()> {
        let Some(segment) = request.segment.as_deref().map(Contents) else { return Ok(()) };
        let all = (0..segment.block_count()).map(|at| segment.block(at)).collect::<Result<Vec<_>>>()?;
        let (before, after) =
            all.split_at(all.partition_point(|location| Some(location) < request.wanted.first()));
        let is_absent =
            |location: &&Location| !self.holds(**location) && !self.loading.borrow().contains(location);
        for &neighbour in after.iter().chain(before.iter().rev()).filter(is_absent) {
            let Some(left) = bytes.checked_sub(neighbour.bytes as usize) else { break };
            bytes = left;
            locations.insert(neighbour);
        }
        Ok(())
    }

    /// Keeps a block that was just written, if that evicts nothing.
    pub fn offer(&self, location: Location, block: impl FnOnce() -> Entries) {
        if self.free_bytes() > 2 * location.bytes as usize {
            self.blocks.borrow_mut().insert(whole(location), Rc::new(block()));
        }
    }

    pub fn forget_run(&self, id: u64) {
        self.blocks.borrow_mut().retain(|&(key, _), _| Run::owner_of(key) != id);
    }

    /// The blocks of each request, in one trip. Each fails alone, so that damage to a block that was
    /// only read ahead harms nobody.
    pub async fn load(&self, requests: &[Request], usage: Use) -> Result<Vec<Vec<Result<Block>>>> {
        let mut locations: BTreeSet<Location> = BTreeSet::new();
        locations.extend(requests.iter().flat_map(|request| &request.wanted));
        let _slot = self.load_slots.acquire().await;
        while locations.iter().any(|location| self.loading.borrow().contains(location)) {
            self.loaded.notified().await;
        }
        let missing = locations.iter().filter(|&&location| !self.holds(location)).count();
        if usage != Use::Compaction && missing > 0 {
            self.misses.update(|misses| misses + missing as u64);
            self.loads.update(|loads| loads.saturating_add(1));
            // A round trip costs as much as a hundred kilobytes. So loads double while reads keep
            // missing, for as long as they evict nothing.
            if self.has_room() {
                let earned = self.load_bytes.min((8 << 10) << (self.loads.get() / 2).min(10));
                for request in requests {
                    self.add_neighbours(request, earned / requests.len(), &mut locations)?;
                }
            }
        }
        let is_kept = usage == Use::Scan || usage == Use::Lookup && self.has_room();
        let locations: Vec<Location> = locations.into_iter().collect();
        self.loading.borrow_mut().extend(&locations);
        let blocks = self.read(&locations).await;
        locations.iter().for_each(|location| _ = self.loading.borrow_mut().remove(location));
        self.loaded.notify_waiters();
        let blocks = blocks?;
        for (location, block) in locations.iter().zip(&blocks) {
            if let (true, Ok(block), false) = (is_kept, block, self.holds(*location)) {
                self.blocks.borrow_mut().insert(whole(*location), block.clone());
            }
        }
        let block =
            |wanted: &Location| blocks[locations.partition_point(|location| location < wanted)].clone();
        Ok(requests.iter().map(|request| request.wanted.iter().map(block).collect()).collect())
    }

    /// `locations` are in key order.
    async fn read(&self, locations: &[Location]) -> Result<Vec<Result<Block>>> {
        let cached: Vec<_> =
            locations.iter().map(|at| self.blocks.borrow().peek(&whole(*at)).cloned()).collect();
        let missing = locations.iter().zip(&cached).filter(|(_, block)| block.is_none());
        let keys: Vec<u64> = missing.flat_map(|(at, _)| at.keys()).collect();
        let records = if keys.is_empty() { Vec::new() } else { self.records.read_blocks(&keys).await? };
        let frames: Vec<_> = records.iter().filter_map(|record| Frame::verify(record)).collect();
        let decode = |at: &Location| Ok(Rc::new(block::decode(&frame::join(&frames, at.key, "block")?)?));
        Ok(locations.iter().zip(cached).map(|(at, block)| block.map_or_else(|| decode(at), Ok)).collect())
    }

    /// Rises with every read.
    pub fn uses(&self) -> u64 {
        self.hits.get() + self.misses.get()
    }

    pub fn stats(&self, unflushed_bytes: usize, limit_bytes: usize) -> CacheStats {
        CacheStats {
            bytes: self.blocks.borrow().weight() + unflushed_bytes as u64,
            limit_bytes: limit_bytes as u64,
            hits: self.hits.get(),
            misses: self.misses.get(),
        }
    }
}
