//! Reads the parts of one segment, each when it is first needed.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use quick_cache::Weighter;

use super::builder::MOST_BYTES;
use super::column::Column;
use super::dictionary::{BLOCK_TERMS, Block, Collation, Directory, Terms};
use super::{Address, Part, Summary, damaged, own_field};
use crate::kv::{Draft, KeyRange, Snapshot};
use crate::model::Result;
use crate::model::runtime::boxed;
use crate::model::search::SearchSpec;
use crate::table::keyspace::Id;

pub const PAGE_BYTES: usize = 16 << 10;
const LONGEST_STREAM: usize = 1 << 30;

type Decoded = (Rc<dyn Any>, usize);

#[derive(Clone)]
struct ByBytes;

impl Weighter<Address, Decoded> for ByBytes {
    fn weight(&self, _: &Address, (_, bytes): &Decoded) -> u64 {
        *bytes as u64 + 128
    }
}

/// Of decoded parts. They never change, so it holds for every snapshot.
pub struct Cache(RefCell<quick_cache::unsync::Cache<Address, Decoded, ByBytes, foldhash::fast::FixedState>>);

impl Cache {
    pub fn new(bytes: u64) -> Self {
        Self(RefCell::new(quick_cache::unsync::Cache::with(
            bytes,
            ByBytes,
            Default::default(),
            Default::default(),
        )))
    }

    fn get<T: 'static>(&self, address: Address) -> Option<Rc<T>> {
        self.0.borrow().get(&address)?.0.clone().downcast().ok()
    }

    pub fn weight(&self) -> usize {
        self.0.borrow().weight() as usize
    }
}

/// One bit for each row. Empty if none is deleted.
#[derive(Clone, Default)]
pub struct Deletions(pub Vec<u8>);

impl Deletions {
    pub async fn load<S: Snapshot>(data: &Draft<S>, index: Id, summary: &Summary) -> Result<Self> {
        if summary.deleted == 0 {
            return Ok(Self::default());
        }
        data.get(&Self::key(index, summary)).await?.map(Self).ok_or_else(damaged)
    }

    pub(super) fn key(index: Id, summary: &Summary) -> Vec<u8> {
        Address { segment: summary.id, part: Part::Deletions, field: own_field::KEY, page: 0 }.key(index)
    }

    #[inline(always)]
    pub fn has(&self, row: u32) -> bool {
        self.0.get(row as usize / 8).is_some_and(|byte| byte >> (row % 8) & 1 == 1)
    }

    /// Gives whether that is news.
    pub(super) fn add(&mut self, row: u32) -> bool {
        let is_new = !self.has(row);
        self.0.resize(self.0.len().max(row as usize / 8 + 1), 0);
        self.0[row as usize / 8] |= 1 << (row % 8);
        is_new
    }
}

pub struct Segment<'a, S> {
    pub data: &'a Draft<S>,
    pub cache: &'a Cache,
    pub index: Id,
    pub spec: &'a SearchSpec,
    pub summary: &'a Summary,
    pub deletions: &'a Deletions,
    /// The rows that the caller reaches.
    pub reach: Range<u32>,
    pub budget: Option<&'a crate::search::Budget<'a>>,
}

impl<S: Snapshot> Segment<'_, S> {
    /// Rows are in key order, so a token's range is a range of them.
    pub async fn confine(&mut self, keys: &KeyRange) -> Result<()> {
        self.reach =
            self.seek(own_field::KEY, &keys.start).await?.0..self.seek(own_field::KEY, &keys.end).await?.0;
        Ok(())
    }

    #[inline(always)]
    pub fn shows(&self, row: u32) -> bool {
        self.reach.contains(&row) && !self.deletions.has(row)
    }

    pub fn shows_all(&self) -> bool {
        self.summary.deleted == 0 && self.reach == (0..self.summary.rows)
    }

    async fn read<T>(&self, address: Address, decode: impl Fn(&[u8]) -> Option<T>) -> Result<T> {
        let mut decoded = None;
        let mut take = |_, bytes: &[u8]| {
            decoded = decode(bytes);
            Ok(())
        };
        self.data.get_each(&[&address.key(self.index)], &mut take).await?;
        decoded.ok_or_else(damaged)
    }

    async fn decoded<T: 'static>(
        &self,
        part: Part,
        field: usize,
        page: usize,
        decode: fn(&[u8]) -> Option<T>,
        weigh: fn(&T) -> usize,
    ) -> Result<Rc<T>> {
        let address = Address { segment: self.summary.id, part, field, page };
        if let Some(known) = self.cache.get(address) {
            return Ok(known);
        }
        let decoded = Rc::new(boxed(self.read(address, decode)).await?);
        self.cache.0.borrow_mut().insert(address, (decoded.clone(), weigh(&decoded)));
        Ok(decoded)
    }

    pub async fn column(&self, field: usize) -> Result<Rc<Column>> {
        self.decoded(Part::Column, field, 0, Column::decode, Column::weight).await
    }

    async fn directory(&self, field: usize) -> Result<Rc<Directory>> {
        self.decoded(Part::Directory, field, 0, Directory::decode, Directory::weight).await
    }

    pub async fn block(&self, field: usize, number: usize) -> Result<Rc<Block>> {
        self.decoded(Part::Terms, field, number, Block::decode, Block::weight).await
    }

    /// The blocks that may have terms from `first` on.
    pub async fn blocks_from(&self, field: usize, first: &[u8]) -> Result<Range<usize>> {
        let directory = self.directory(field).await?;
        Ok(directory.block_of(first, Collation::of(field)).unwrap_or(0)..directory.blocks())
    }

    /// How many terms come before `term`, and its lists if it is there.
    pub async fn seek(&self, field: usize, term: &[u8]) -> Result<(u32, Option<Terms>)> {
        let Some(number) = self.directory(field).await?.block_of(term, Collation::of(field)) else {
            return Ok((0, None));
        };
        let (at, lists) = self.block(field, number).await?.lists_of(term, Collation::of(field));
        Ok(((number * BLOCK_TERMS + at) as u32, lists))
    }

    /// The lists of one term. Its block is searched as it is stored, which takes less than decoding it.
    pub async fn find(&self, field: usize, term: &[u8]) -> Result<Option<Terms>> {
        let Some(page) = self.directory(field).await?.block_of(term, Collation::of(field)) else {
            return Ok(None);
        };
        let address = Address { segment: self.summary.id, part: Part::Terms, field, page };
        match self.cache.get::<Block>(address) {
            Some(block) => Ok(block.lists_of(term, Collation::of(field)).1),
            None => self.read(address, |stored| Block::find_stored(stored, term)).await,
        }
    }

    pub async fn term_at(&self, field: usize, place: u32) -> Result<Vec<u8>> {
        let (block, at) =
            (self.block(field, place as usize / BLOCK_TERMS).await?, place as usize % BLOCK_TERMS);
        (at < block.len()).then(|| block.term(at).to_vec()).ok_or_else(damaged)
    }

    /// Visits the field's terms in order, with their places, from the block that would have `first`.
    pub async fn each_term(
        &self,
        field: usize,
        first: &[u8],
        visit: &mut dyn FnMut(u32, &[u8]),
    ) -> Result<()> {
        for number in self.blocks_from(field, first).await? {
            let block = self.block(field, number).await?;
            (0..block.len()).for_each(|at| visit((number * BLOCK_TERMS + at) as u32, block.term(at)));
        }
        Ok(())
    }

    /// These stretches of a stream, which are in order, one after another. Each page is read once.
    async fn stretches(&self, part: Part, field: usize, ranges: &[Range<usize>]) -> Result<Vec<u8>> {
        // For each piece: its page, its bytes there, and where they go.
        let (mut pieces, mut size) = (Vec::new(), 0);
        for range in ranges.iter().filter(|range| !range.is_empty()) {
            if range.end > LONGEST_STREAM {
                return Err(damaged());
            }
            for page in range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES) {
                let start = page * PAGE_BYTES;
                let within = range.start.max(start) - start..range.end.min(start + PAGE_BYTES) - start;
                size += within.len();
                pieces.push((page, size - within.len(), within));
            }
        }
        let by_page: Vec<_> = pieces.chunk_by(|left, right| left.0 == right.0).collect();
        let keys: Vec<_> = by_page
            .iter()
            .map(|it| Address { segment: self.summary.id, part, field, page: it[0].0 }.key(self.index))
            .collect();
        // Beyond the usual size it grows only as pages turn up, in case the ranges are damaged.
        let (mut bytes, mut found) = (vec![0; size.min(MOST_BYTES as usize)], 0);
        let mut copy = |at: usize, page: &[u8]| {
            found += 1;
            by_page[at].iter().try_for_each(|(_, to, from)| {
                bytes.resize(bytes.len().max(*to + from.len()), 0);
                bytes[*to..*to + from.len()].copy_from_slice(page.get(from.clone()).ok_or_else(damaged)?);
                Ok(())
            })
        };
        self.data.get_each(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut copy).await?;
        if found == keys.len() { Ok(bytes) } else { Err(damaged()) }
    }

    pub async fn postings(&self, field: usize, ranges: &[Range<usize>]) -> Result<Vec<u8>> {
        self.stretches(Part::Postings, field, ranges).await
    }

    pub async fn positions(&self, field: usize, range: Range<usize>) -> Result<Vec<u8>> {
        self.stretches(Part::Positions, field, &[range]).await
    }

    /// Those at these places in the field's column, as little-endian f32.
    pub async fn vectors(&self, field: usize, dimensions: usize, places: &[usize]) -> Result<Vec<u8>> {
        let ranges: Vec<_> =
            places.iter().map(|place| 4 * dimensions * place..4 * dimensions * (place + 1)).collect();
        self.stretches(Part::Vectors, field, &ranges).await
    }

    /// For each object of a nested field, the row that it is in.
    pub async fn rows_of(&self, nested: usize) -> Result<Vec<u32>> {
        let column = self.column(nested).await?;
        let mut rows: Vec<u32> =
            (0..column.documents()).map(|object| column.at(object as usize) as u32).collect();
        let mut scope = self.spec.fields[nested].scope;
        while let Some(outer) = scope {
            let column = self.column(outer).await?;
            rows.iter_mut().for_each(|it| *it = column.at(*it as usize) as u32);
            scope = self.spec.fields[outer].scope;
        }
        Ok(rows)
    }

    /// The field's column by row: the values of all its nested objects count as the row's.
    pub async fn column_by_row(&self, field: usize) -> Result<Rc<Column>> {
        let column = self.column(field).await?;
        let Some(scope) = self.spec.fields[field].scope else { return Ok(column) };
        let rows = self.rows_of(scope).await?;
        let values: Vec<_> = (0..)
            .zip(rows)
            .flat_map(|(object, row)| column.values(object).map(move |value| (row, value)))
            .collect();
        Column::decode(&Column::encode(self.summary.rows, &values)).map(Rc::new).ok_or_else(damaged)
    }
}
