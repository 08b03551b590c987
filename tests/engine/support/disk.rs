//! One record store that many tabs share, with delays, failures and kills around each transaction.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::{Rc, Weak};

use tabletide::error;
use tabletide::kv::lsm::{Config, Lsm, MemoryRecords, Records, Signal};
use tabletide::model::Result;
use tabletide::model::runtime::{Runtime, Task};

use super::Tab;

/// The chance of each, for one transaction.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub failure: f64,
    pub lost_answer: f64,
    pub full_disk: f64,
    pub lost_signal: f64,
}

#[derive(Default)]
pub struct Disk {
    pub records: MemoryRecords,
    pub faults: Cell<Faults>,
    /// Each transaction takes two steps: one before its effect and one after.
    pub steps: Cell<u64>,
    /// The tab that takes this step freezes for so many milliseconds, or with `None` dies.
    pub mishap: Cell<Option<(u64, Option<u64>)>>,
    pub block_quota: Cell<Option<usize>>,
    pub journal_reads: Cell<u64>,
    pub written_bytes: Cell<usize>,
    connections: RefCell<Vec<Weak<Connection>>>,
}

impl Disk {
    pub async fn open(self: &Rc<Self>, tab: &Rc<Tab>, config: Config) -> Result<Lsm> {
        let connection =
            Rc::new(Connection { disk: self.clone(), tab: tab.clone(), listener: RefCell::default() });
        self.connections.borrow_mut().push(Rc::downgrade(&connection));
        Lsm::open(connection, tab.clone(), config).await
    }

    /// As it is at this moment, like a snapshot of a file system.
    pub fn copy(&self) -> Rc<Self> {
        let records =
            MemoryRecords { journal: self.records.journal.clone(), blocks: self.records.blocks.clone() };
        Rc::new(Self { records, ..Self::default() })
    }

    pub fn block_bytes(&self) -> usize {
        self.records.blocks.borrow().values().map(Vec::len).sum()
    }
}

type Listener = Box<dyn Fn(Signal)>;

struct Connection {
    disk: Rc<Disk>,
    tab: Rc<Tab>,
    listener: RefCell<Option<Listener>>,
}

impl Connection {
    async fn step(&self, chance_of_failure: f64) -> Result<()> {
        self.tab.sleep(self.tab.lag_millis.get() + self.tab.below(400) as f64 / 1000.0).await;
        let step = self.disk.steps.replace(self.disk.steps.get() + 1);
        if let Some((_, freeze)) = self.disk.mishap.get().filter(|mishap| mishap.0 == step) {
            self.disk.mishap.set(None);
            freeze.map_or_else(|| self.tab.is_dead.set(true), |millis| self.tab.freeze(millis));
            self.tab.yield_now().await;
        }
        if self.tab.chance(chance_of_failure) {
            Err(error!(StorageUnavailable, "connection lost"))
        } else {
            Ok(())
        }
    }

    fn transact<'a, T: 'a>(
        &'a self,
        written: &'a [Vec<u8>],
        effect: impl FnOnce(&'a MemoryRecords) -> Task<'a, Result<T>> + 'a,
    ) -> Task<'a, Result<T>> {
        Box::pin(async move {
            assert!(written.iter().all(|record| record.len() <= 60_000));
            self.step(self.disk.faults.get().failure).await?;
            if !written.is_empty() && self.tab.chance(self.disk.faults.get().full_disk) {
                return Err(error!(QuotaExceeded, "disk full"));
            }
            self.disk.written_bytes.update(|bytes| bytes + written.iter().map(Vec::len).sum::<usize>());
            let outcome = effect(&self.disk.records).await;
            self.step(self.disk.faults.get().lost_answer).await.and(outcome)
        })
    }
}

impl Records for Connection {
    fn read_journal(&self, start: u64) -> Task<'_, Result<Vec<Vec<u8>>>> {
        self.disk.journal_reads.update(|reads| reads + 1);
        self.transact(&[], move |records| records.read_journal(start))
    }

    fn append<'a>(&'a self, start: u64, new: &'a [Vec<u8>]) -> Task<'a, Result<Vec<Vec<u8>>>> {
        self.transact(new, move |records| records.append(start, new))
    }

    fn read_blocks<'a>(&'a self, keys: &'a [u64]) -> Task<'a, Result<Vec<Vec<u8>>>> {
        self.transact(&[], move |records| records.read_blocks(keys))
    }

    fn has_blocks(&self) -> Task<'_, Result<bool>> {
        self.transact(&[], Records::has_blocks)
    }

    fn write_blocks<'a>(&'a self, start: u64, new: &'a [Vec<u8>]) -> Task<'a, Result<()>> {
        if self.disk.block_quota.get().is_some_and(|quota| self.disk.block_bytes() > quota) {
            return Box::pin(async { Err(error!(QuotaExceeded, "disk full")) });
        }
        self.transact(new, move |records| records.write_blocks(start, new))
    }

    fn delete<'a>(&'a self, journal: Range<u64>, blocks: &'a [Range<u64>]) -> Task<'a, Result<()>> {
        self.transact(&[], move |records| records.delete(journal, blocks))
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn announce(&self, signal: Signal) {
        for peer in self.disk.connections.borrow().iter().filter_map(Weak::upgrade) {
            if !std::ptr::eq(&*peer, self) && !self.tab.chance(self.disk.faults.get().lost_signal) {
                peer.tab.clone().start(async move {
                    peer.tab.sleep(0.1).await;
                    peer.listener.borrow().iter().for_each(|listener| listener(signal));
                });
            }
        }
    }

    fn listen(&self, listener: Listener) {
        self.listener.replace(Some(listener));
    }

    fn close(&self) {
        self.listener.take();
    }
}
