//! What a read gave, in short, for a server to compare with what it gives there.
//!
//! It covers values, and not etags or versions, which differ between a device and its server.
//! Automatic keys are listed and not hashed, because a provisional one is yet to be replaced.

use xxhash_rust::xxh64::xxh64;

use super::catalog::Table;
use super::{Change, Row, Sink};
use crate::model::value::{Owned, Value};
use crate::model::{Result, order};

pub struct Digest {
    automatic_position: Option<usize>,
    /// Otherwise the order depends on the indexes that each side has.
    is_ordered: bool,
    hash: u64,
    /// Each with a short hash of its row.
    automatic_keys: Vec<(i64, i64)>,
}

impl Digest {
    pub fn new(table: &Table, is_ordered: bool) -> Self {
        Self {
            automatic_position: table.automatic_position(),
            is_ordered,
            hash: 0,
            automatic_keys: Vec::new(),
        }
    }

    pub fn add(&mut self, item: u64) {
        let (item, so_far) = (item.to_le_bytes(), self.hash);
        self.hash = if self.is_ordered { xxh64(&item, so_far) } else { so_far.wrapping_add(xxh64(&item, 0)) };
    }

    /// The hash, and then the numbers of each pair.
    pub fn pack(&self) -> Owned {
        let numbers = self.automatic_keys.iter().flat_map(|&(key, hash)| [key, hash]);
        Owned::array(
            [Value::Binary(&self.hash.to_le_bytes())]
                .into_iter()
                .chain(numbers.map(Value::integer))
                .map(Owned::from),
        )
    }

    pub fn matches(mut self, packed: &Owned) -> bool {
        let mut items = packed.items();
        let has_hash =
            items.next().is_some_and(|hash| hash == Value::Binary(&self.hash.to_le_bytes()).into());
        let mut numbers = items.filter_map(|item| item.value().as_integer());
        let mut expected: Vec<_> = std::iter::from_fn(|| numbers.next().zip(numbers.next())).collect();
        if !self.is_ordered {
            expected.sort_unstable();
            self.automatic_keys.sort_unstable();
        }
        has_hash && expected == self.automatic_keys
    }
}

impl Sink for Digest {
    fn row(&mut self, row: Option<&Row<'_>>, _: bool) -> Result<()> {
        let Some(row) = row else { return Ok(()) };
        let (mut hash, mut automatic) = (0, None);
        for (at, (_, part)) in row.key_parts().enumerate() {
            match Some(at) == self.automatic_position {
                true => automatic = order::decode_key_part(part, &mut Vec::new()).as_integer(),
                false => hash = xxh64(part, hash),
            }
        }
        row.each_cell(|column, value| hash = hash.wrapping_add(xxh64(value.0, xxh64(column.name, 0))))?;
        self.automatic_keys.extend(automatic.map(|key| (key, (hash >> 33) as i64)));
        self.add(hash);
        Ok(())
    }

    fn change(&mut self, _: &Change<'_>) -> Result<()> {
        Ok(())
    }

    fn reset(&mut self) {
        (self.hash, self.automatic_keys) = Default::default();
    }
}
