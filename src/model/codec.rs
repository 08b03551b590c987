//! Byte-level pieces that every stored format uses.

use std::cmp::Ordering;

use serde::de::{DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Error, Result};

pub const LARGEST_COUNT: u64 = u64::MAX - (1 << 48);

#[inline(always)]
pub fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn put_signed(out: &mut Vec<u8>, number: i64) {
    put_varint(out, ((number << 1) ^ (number >> 63)) as u64);
}

#[inline]
pub fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Consumes a slice from the front. Every read gives `None` rather than run past the end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.try_into().ok()
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Option<u64> {
        let (mut number, mut shift) = (0, 0);
        loop {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f).checked_shl(shift)?;
            if byte < 0x80 {
                return Some(number);
            }
            shift += 7;
        }
    }

    #[inline]
    pub fn signed(&mut self) -> Option<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    #[inline]
    pub fn length(&mut self) -> Option<usize> {
        self.varint()?.try_into().ok()
    }

    #[inline]
    pub fn sized(&mut self) -> Option<&'a [u8]> {
        let length = self.length()?;
        self.take(length)
    }
}

/// Works a word at a time: WebAssembly's `memcmp` is a loop over bytes.
#[inline(always)]
pub fn common_prefix(left: &[u8], right: &[u8]) -> usize {
    let mut shared = 0;
    for (left, right) in left.as_chunks().0.iter().zip(right.as_chunks().0) {
        let difference = u64::from_le_bytes(*left) ^ u64::from_le_bytes(*right);
        if difference != 0 {
            return shared + difference.trailing_zeros() as usize / 8;
        }
        shared += 8;
    }
    shared + left[shared..].iter().zip(&right[shared..]).take_while(|(left, right)| left == right).count()
}

/// The same order as `left.cmp(right)`.
#[inline(always)]
pub fn compare(left: &[u8], right: &[u8]) -> Ordering {
    let shared = common_prefix(left, right);
    left.get(shared).cmp(&right.get(shared))
}

/// Encodes metadata: manifests, table definitions, checkpoints.
pub fn serialize(value: &impl Serialize) -> Vec<u8> {
    #[expect(clippy::expect_used, reason = "postcard fails only on sequences of unknown length")]
    postcard::to_allocvec(value).expect("metadata is made of plain structs")
}

pub fn deserialize<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| Error::corrupt(&format!("{what} cannot be decoded")))
}

/// Reads a list from outside, and gives up at the first item that `is_wanted` refuses, given its
/// position. A few bytes may stand for an item that takes far more memory.
pub fn checked_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    is_wanted: fn(usize, &T) -> bool,
) -> std::result::Result<Vec<T>, D::Error> {
    struct List<T>(fn(usize, &T) -> bool);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<Vec<T>, A::Error> {
            let mut list = Vec::new();
            while let Some(item) = items.next_element()? {
                if !self.0(list.len(), &item) {
                    return Err(serde::de::Error::custom("an item is past a limit"));
                }
                list.push(item);
            }
            Ok(list)
        }
    }

    deserializer.deserialize_seq(List(is_wanted))
}

pub fn short_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> std::result::Result<Vec<T>, D::Error> {
    checked_list(deserializer, |at, _| at < super::limits::REQUEST_CALLS)
}

/// Reads a number that only goes up in small steps. No true one is near the end, so those steps need no check.
pub fn count<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<u64, D::Error> {
    let count = Some(u64::deserialize(deserializer)?).filter(|&count| count <= LARGEST_COUNT);
    count.ok_or_else(|| serde::de::Error::custom("a count is past its limit"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_leaves_room_above_it() {
        let read = |number: u64| count(&mut postcard::Deserializer::from_bytes(&serialize(&number))).ok();
        assert_eq!([LARGEST_COUNT, u64::MAX].map(read), [Some(LARGEST_COUNT), None]);
    }

    #[test]
    fn signed_numbers_round_trip() {
        for number in [0, 1, -1, 63, -64, 64, 1 << 40, i64::MAX, i64::MIN] {
            let mut bytes = Vec::new();
            put_signed(&mut bytes, number);
            assert_eq!(Reader(&bytes).signed(), Some(number));
            assert_eq!(Reader(&bytes[..bytes.len() - 1]).signed(), None);
        }
        assert_eq!(Reader(&[0xff; 20]).varint(), None);
    }

    #[test]
    fn compare_agrees_with_slices() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes = || -> Vec<u8> { (0..random.usize(..20)).map(|_| random.u8(..12) / 11).collect() };
        for _ in 0..20_000 {
            let (left, right) = (bytes(), bytes());
            assert_eq!(compare(&left, &right), left.cmp(&right));
        }
    }
}
