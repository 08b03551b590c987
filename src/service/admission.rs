//! Shares out something scarce, and refuses at once what does not fit.
//!
//! A party may hold at most twice as much as is left free. One alone thus gets two thirds, each
//! further one that is greedy gets less, and there is always room for one that asks for little.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use hashbrown::HashMap;

use crate::error;
use crate::model::Result;

pub struct Pool {
    /// What there is none of, when the pool refuses.
    name: &'static str,
    pub capacity: usize,
    held: Mutex<(usize, HashMap<u64, usize>)>,
}

/// Gives back what it holds when it is dropped.
pub struct Share {
    pool: Arc<Pool>,
    party: u64,
    amount: AtomicUsize,
}

impl Pool {
    pub fn new(name: &'static str, capacity: usize) -> Arc<Self> {
        Arc::new(Self { name, capacity, held: Mutex::default() })
    }

    pub fn take(self: &Arc<Self>, party: u64, amount: usize) -> Result<Share> {
        let share = Share { pool: self.clone(), party, amount: AtomicUsize::new(0) };
        share.grow(amount).map(|()| share)
    }

    pub fn in_use(&self) -> usize {
        self.held.lock().unwrap_or_else(PoisonError::into_inner).0
    }
}

impl Share {
    pub fn grow(&self, more: usize) -> Result<()> {
        let (total, by_party) = &mut *self.pool.held.lock().unwrap_or_else(PoisonError::into_inner);
        let own = by_party.get(&self.party).map_or(more, |own| own + more);
        if own > 2 * self.pool.capacity.saturating_sub(*total + more) {
            let name = self.pool.name;
            if 3 * (self.amount.load(Relaxed) + more) > 2 * self.pool.capacity {
                return Err(error!(
                    LimitExceeded,
                    "the request or its answer takes more {name} than the server allows one"
                ));
            }
            return Err(
                error!(Overloaded, "the server has no {name} to spare; try again shortly").known_as(name)
            );
        }
        *total += more;
        by_party.insert(self.party, own);
        self.amount.fetch_add(more, Relaxed);
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let (total, by_party) = &mut *self.pool.held.lock().unwrap_or_else(PoisonError::into_inner);
        let amount = *self.amount.get_mut();
        *total -= amount;
        match by_party.get_mut(&self.party) {
            Some(own) if *own > amount => *own -= amount,
            _ => drop(by_party.remove(&self.party)),
        }
    }
}

/// Lets each party do so much a second, and a second's worth at once.
pub struct Rate {
    per_milli: f64,
    /// When each party will have paid for all that it has done.
    paid_at: HashMap<u64, f64>,
}

impl Rate {
    pub fn new(per_second: u32) -> Self {
        Self { per_milli: f64::from(per_second) / 1000.0, paid_at: HashMap::new() }
    }

    pub fn check(&self, party: u64, uptime: f64) -> Result<()> {
        if self.paid_at.get(&party).is_some_and(|paid_at| *paid_at > uptime + 1000.0) {
            return Err(
                error!(Overloaded, "the partition is past its limit of operations a second").known_as("rate")
            );
        }
        Ok(())
    }

    pub fn spend(&mut self, party: u64, amount: usize, uptime: f64) {
        let paid_at = self.paid_at.entry(party).or_default();
        *paid_at = paid_at.max(uptime) + amount as f64 / self.per_milli;
    }

    pub fn forget_idle(&mut self, uptime: f64) {
        self.paid_at.retain(|_, paid_at| *paid_at > uptime);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_parties_leave_room_for_a_modest_one() {
        let pool = Pool::new("memory", 9000);
        let greed = |party| std::iter::from_fn(|| pool.take(party, 10).ok()).collect::<Vec<_>>();
        let held = [0, 1, 2].map(greed);
        assert_eq!(held.each_ref().map(Vec::len), [600, 200, 66]);
        assert!(pool.take(3, 100).is_ok());
        drop(held);
        assert_eq!(pool.in_use(), 0);
    }

    #[test]
    fn a_rate_holds_one_party_to_its_limit() {
        let mut rate = Rate::new(100);
        let is_granted = |&now: &f64| rate.check(1, now).map(|()| rate.spend(1, 1, now)).is_ok();
        let granted = (0..10_000).map(f64::from).filter(is_granted).count();
        assert_eq!(granted, 1100);
        assert!(rate.check(2, 9999.0).is_ok());
    }
}
