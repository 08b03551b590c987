//! A field's terms in order, in blocks, each with where its postings and its positions end.
//!
//! ```text
//! directory: for each block, its sized first term
//! block:     varints of where the first term's postings and positions start, then for each term:
//!            bytes shared with the one before, varint | sized rest | lengths of both lists, varints
//! postings:  for each document, varints: (distance from the one before) * 2 + (1 if it has the term once) | [how often]
//! positions: for each document and each time, varint: the distance from the one before
//! ```
//!
//! All of a field's postings are one stream, stored in pages, and so are its positions.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::ops::Range;

use crate::kv::Entries;
use crate::model::codec::{self, Reader, common_prefix, put_sized, put_varint};
use crate::model::order;

pub const BLOCK_TERMS: usize = 1024;
const CHUNK: usize = 16;

/// Keywords sort as strings do everywhere else, and row keys by their bytes.
#[derive(Clone, Copy)]
pub enum Collation {
    Text,
    Bytes,
}

impl Collation {
    pub fn of(field: usize) -> Self {
        if field == super::own_field::KEY { Self::Bytes } else { Self::Text }
    }

    #[inline(always)]
    pub fn compare(self, left: &[u8], right: &[u8]) -> Ordering {
        match self {
            Self::Text => order::compare_text(left, right),
            Self::Bytes => codec::compare(left, right),
        }
    }

    /// How many of `count` sorted items pass `is_before`.
    fn bisect<'a>(
        self,
        count: usize,
        item: impl Fn(usize) -> &'a [u8],
        term: &[u8],
        is_before: fn(Ordering) -> bool,
    ) -> usize {
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = (low + high) / 2;
            if is_before(self.compare(item(middle), term)) { low = middle + 1 } else { high = middle }
        }
        low
    }
}

/// Takes terms in order.
#[derive(Default)]
pub struct DictionaryWriter {
    pub directory: Vec<u8>,
    pub blocks: Vec<Vec<u8>>,
    pub postings: Vec<u8>,
    pub positions: Vec<u8>,
    previous: Vec<u8>,
    count: usize,
}

impl DictionaryWriter {
    pub fn add(&mut self, term: &[u8], postings: &[u8], positions: &[u8]) {
        if self.count.is_multiple_of(BLOCK_TERMS) {
            put_sized(&mut self.directory, term);
            let block = self.blocks.push_mut(Vec::new());
            [&self.postings, &self.positions]
                .iter()
                .for_each(|stream| put_varint(block, stream.len() as u64));
            self.previous.clear();
        }
        let (shared, block) =
            (common_prefix(&self.previous, term), &mut self.blocks[self.count / BLOCK_TERMS]);
        put_varint(block, shared as u64);
        put_sized(block, &term[shared..]);
        for (list, stream) in [(postings, &mut self.postings), (positions, &mut self.positions)] {
            put_varint(block, list.len() as u64);
            stream.extend_from_slice(list);
        }
        term.clone_into(&mut self.previous);
        self.count += 1;
    }
}

pub struct Directory(Entries);

impl Directory {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (mut reader, mut firsts) = (Reader(bytes), Entries::default());
        while !reader.0.is_empty() {
            firsts.push(reader.sized()?, None);
        }
        Some(Self(firsts))
    }

    pub fn blocks(&self) -> usize {
        self.0.len()
    }

    pub fn weight(&self) -> usize {
        self.0.weight()
    }

    /// The one that has `term` if any does. `None` if it comes before them all.
    pub fn block_of(&self, term: &[u8], collation: Collation) -> Option<usize> {
        collation.bisect(self.blocks(), |at| self.0.key(at), term, Ordering::is_le).checked_sub(1)
    }
}

pub struct Block {
    text: Vec<u8>,
    /// Before each term and after the last: the offsets in `text`, in the postings and in the positions.
    offsets: Vec<[u32; 3]>,
    /// For each term, the bytes that it shares with the one before.
    shared: Vec<u16>,
    /// For each term, the next that shares fewer.
    shallower: OnceCell<Vec<u16>>,
}

impl Block {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let (mut ends, mut start) = ([0, reader.varint()? as u32, reader.varint()? as u32], 0);
        let (mut offsets, mut shares) =
            (Vec::with_capacity(BLOCK_TERMS + 1), Vec::with_capacity(BLOCK_TERMS));
        let mut text = vec![0; 2 * bytes.len()];
        offsets.push(ends);
        while !reader.0.is_empty() {
            let (shared, end, length) = (
                reader.length().filter(|&it| it <= ends[0] as usize - start)?,
                ends[0] as usize,
                reader.length()?,
            );
            let (ahead, own) = (reader.0, reader.take(length)?);
            if text.len() < end + shared + length + CHUNK {
                text.resize(2 * (end + shared + length + CHUNK), 0);
            }
            // In WebAssembly a copy of no fixed size is a call, which takes longer than all else here.
            match (text[start..].first_chunk::<CHUNK>().copied(), ahead.first_chunk::<CHUNK>()) {
                (Some(before), Some(ahead)) if shared.max(length) <= CHUNK => {
                    *text[end..].first_chunk_mut()? = before;
                    *text[end + shared..].first_chunk_mut()? = *ahead;
                }
                _ => {
                    text.copy_within(start..start + shared, end);
                    text[end + shared..][..length].copy_from_slice(own);
                }
            }
            ends = [
                (end + shared + length) as u32,
                ends[1].checked_add(reader.varint()? as u32)?,
                ends[2].checked_add(reader.varint()? as u32)?,
            ];
            offsets.push(ends);
            shares.push(shared as u16);
            start = end;
        }
        text.truncate(ends[0] as usize);
        text.shrink_to_fit();
        offsets.shrink_to_fit();
        shares.shrink_to_fit();
        Some(Self { text, offsets, shared: shares, shallower: OnceCell::new() })
    }

    /// `None` if the bytes are damaged. No term is spelt out: it is enough to know how much of `wanted` the last one had.
    pub fn find_stored(bytes: &[u8], wanted: &[u8]) -> Option<Option<Terms>> {
        let mut reader = Reader(bytes);
        let (mut postings, mut positions, mut matched) = (reader.length()?, reader.length()?, 0);
        while !reader.0.is_empty() {
            let (shared, rest) = (reader.length()?, reader.sized()?);
            let starts = (postings, positions);
            (postings, positions) =
                (postings.checked_add(reader.length()?)?, positions.checked_add(reader.length()?)?);
            match shared.cmp(&matched) {
                Ordering::Greater => continue,
                Ordering::Less => break,
                Ordering::Equal => matched += common_prefix(rest, &wanted[shared..]),
            }
            if matched == wanted.len() && matched == shared + rest.len() {
                return Some(Some(Terms { postings: starts.0..postings, positions: starts.1..positions }));
            }
        }
        Some(None)
    }

    /// The place of the first term that is not below `term`, and its lists if it is that term.
    pub fn lists_of(&self, term: &[u8], collation: Collation) -> (usize, Option<Terms>) {
        let at = self.seek(term, collation);
        (at, (at < self.len() && self.term(at) == term).then(|| self.lists(at)))
    }

    pub fn weight(&self) -> usize {
        self.text.len() + 16 * self.offsets.len()
    }

    pub fn len(&self) -> usize {
        self.shared.len()
    }

    #[inline(always)]
    pub fn term(&self, at: usize) -> &[u8] {
        &self.text[self.offsets[at][0] as usize..self.offsets[at + 1][0] as usize]
    }

    #[inline(always)]
    pub fn shared(&self, at: usize) -> usize {
        self.shared[at].into()
    }

    /// The place of the first term that is not below `term`.
    pub fn seek(&self, term: &[u8], collation: Collation) -> usize {
        collation.bisect(self.len(), |at| self.term(at), term, Ordering::is_lt)
    }

    /// The first term after the one `at` that does not start with the same `length` bytes.
    #[inline(always)]
    pub fn skip(&self, at: usize, length: usize) -> usize {
        let shallower = self.shallower.get_or_init(|| {
            let mut next = vec![0; self.len()];
            for at in (0..self.len()).rev() {
                let mut later = at + 1;
                while later < self.len() && self.shared[later] >= self.shared[at] {
                    later = next[later].into();
                }
                next[at] = later as u16;
            }
            next
        });
        let mut later = at + 1;
        while later < self.len() && self.shared(later) >= length {
            later = shallower[later].into();
        }
        later
    }

    pub fn lists(&self, at: usize) -> Terms {
        let [start, end] = [self.offsets[at], self.offsets[at + 1]];
        Terms { postings: start[1] as usize..end[1] as usize, positions: start[2] as usize..end[2] as usize }
    }
}

/// Where a term's lists are.
#[derive(Clone)]
pub struct Terms {
    pub postings: Range<usize>,
    pub positions: Range<usize>,
}

/// Gives each document with how often it has the term.
pub struct Postings<'a>(Reader<'a>, u32);

impl<'a> Postings<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Reader(bytes), 0)
    }

    pub fn put(out: &mut Vec<u8>, distance: u32, times: u32) {
        put_varint(out, u64::from(distance) << 1 | u64::from(times == 1));
        if times != 1 {
            put_varint(out, times.into());
        }
    }
}

impl Iterator for Postings<'_> {
    type Item = (u32, u32);

    #[inline(always)]
    fn next(&mut self) -> Option<(u32, u32)> {
        let code = self.0.varint()?;
        self.1 = self.1.wrapping_add((code >> 1) as u32);
        Some((self.1, if code & 1 == 1 { 1 } else { self.0.varint()? as u32 }))
    }
}
