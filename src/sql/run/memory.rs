//! What statements hold while they run, and the limits on that.

use std::cell::Cell;

use crate::bail;
use crate::model::Result;
use crate::model::codec::Reader;
use crate::model::value::{Packed, Value};

const STATEMENT_BYTES: usize = 64 << 20;
const ALL_STATEMENTS_BYTES: usize = 256 << 20;

/// Of one statement.
pub struct Memory<'a> {
    pub own: Cell<usize>,
    /// Of all statements on the engine.
    pub shared: &'a Cell<usize>,
}

/// Gives back what it has taken when it is dropped.
pub struct Lease<'a> {
    memory: &'a Memory<'a>,
    bytes: usize,
    /// What it is for, to say in a refusal.
    purpose: &'static str,
}

impl Memory<'_> {
    pub fn lease(&self, purpose: &'static str) -> Lease<'_> {
        Lease { memory: self, bytes: 0, purpose }
    }
}

impl Lease<'_> {
    #[inline]
    pub fn grow(&mut self, more: usize) -> Result<()> {
        let Memory { own, shared } = self.memory;
        self.bytes += more;
        [own, shared].iter().for_each(|used| used.update(|bytes| bytes + more));
        if own.get() > STATEMENT_BYTES {
            bail!(
                LimitExceeded,
                "{} takes the statement past its 64 MiB of memory; narrow it with WHERE or LIMIT",
                self.purpose
            );
        } else if shared.get() > ALL_STATEMENTS_BYTES {
            bail!(Overloaded, "other statements hold all the memory; try again shortly");
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        let bytes = std::mem::take(&mut self.bytes);
        [&self.memory.own, self.memory.shared].iter().for_each(|used| used.update(|used| used - bytes));
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.clear();
    }
}

/// The values that were written one after another into `bytes`.
#[inline]
pub fn unpack(bytes: &[u8]) -> impl Iterator<Item = Value<'_>> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || Packed::read(&mut reader).map(Packed::value))
}
