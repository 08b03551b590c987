//! The stored form of a row.
//!
//! ```text
//! layout u8 | marker varint | revision - 1000 * marker, signed varint | [etag u64] | cells, or their size if wide
//! cell:  column varint | [name] | [marker - version, varint] | value
//! ```
//!
//! The column is 0 for an older version of the one before, 1 if a name follows, and otherwise two
//! more than its number in the dictionary.

use std::cmp::Ordering;

use super::dictionary::Dictionary;
use crate::model::codec::{Reader, put_signed, put_sized, put_varint};
use crate::model::reply::{Etag, Revision};
use crate::model::value::Packed;
use crate::model::{Error, Result};

/// Every cell has the marker as its version, as after any plain `put`.
const UNIFORM: u8 = 0;
const VERSIONED: u8 = 1;
/// The cells are entries of their own; see [`super::wide`].
const WIDE: u8 = 2;
/// Added to the layout if the row has an etag other than its revision.
const SIGNED: u8 = 4;

/// No row is larger, and a damaged size must not overflow a sum.
const LARGEST_WIDE_BYTES: u64 = 1 << 40;

const SAME_COLUMN: u64 = 0;
const NAMED: u64 = 1;
const FIRST_NUMBER: u64 = 2;

#[derive(Clone, Copy, Debug, Default)]
pub struct Column<'a> {
    pub number: u32,
    pub name: &'a [u8],
}

impl Column<'_> {
    pub const UNNUMBERED: u32 = u32::MAX;

    /// A row may spell out a name that has been given a number since.
    #[inline]
    pub fn is(self, other: Column<'_>) -> bool {
        if self.number == Self::UNNUMBERED { self.name == other.name } else { self.number == other.number }
    }

    /// The order in which the table first saw its columns, which is how users expect them back.
    #[inline]
    pub fn order(self, other: Column<'_>) -> Ordering {
        match self.number.cmp(&other.number) {
            Ordering::Equal if self.number == Self::UNNUMBERED => self.name.cmp(other.name),
            ordering => ordering,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Cell<'a> {
    pub column: Column<'a>,
    pub version: i64,
    pub value: Packed<'a>,
}

impl Cell<'_> {
    /// By column, newest first.
    #[inline]
    pub fn order(&self, other: &Cell<'_>) -> Ordering {
        self.column.order(other.column).then(other.version.cmp(&self.version))
    }

    pub fn size(&self) -> usize {
        self.column.name.len() + self.value.0.len()
    }
}

/// Puts cells in [`Cell::order`], keeping the order of equals.
pub fn sort(cells: &mut [Cell<'_>]) {
    if !cells.is_sorted_by(|left, right| left.order(right).is_le()) {
        cells.sort_by(Cell::order);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Header {
    /// No cell is newer. The row lasts until this expires, even with no cells.
    pub marker: i64,
    pub revision: Revision,
    /// The etag of a row that a device wrote, less its low bit once the server has confirmed it. Else 0.
    pub signature: u64,
}

impl Header {
    pub fn etag(self) -> Etag {
        Etag(if self.signature == 0 { self.revision.0 as u64 } else { self.signature | 1 })
    }

    /// The row shows writes that are still in this device's outbox.
    #[inline(always)]
    pub fn is_pending(self) -> bool {
        self.signature & 1 == 1
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Record<'a> {
    pub header: Header,
    layout: u8,
    body: Reader<'a>,
}

pub fn damaged() -> Error {
    Error::corrupt("a row cannot be decoded")
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        let mut body = Reader(bytes);
        let mut header = || Some((body.byte()?, body.varint()? as i64, body.signed()?));
        let (layout, marker, offset) = header().ok_or_else(damaged)?;
        let revision = Revision(marker.wrapping_mul(1000).wrapping_add(offset));
        let signature =
            if layout < SIGNED { 0 } else { u64::from_le_bytes(body.array().ok_or_else(damaged)?) };
        Ok(Self { header: Header { marker, revision, signature }, layout: layout & !SIGNED, body })
    }

    /// `cells` must have each column's versions together, newest first.
    pub fn encode(header: Header, cells: &[Cell<'_>], out: &mut Vec<u8>) {
        let is_uniform = cells.iter().all(|cell| cell.version == header.marker);
        encode_header(if is_uniform { UNIFORM } else { VERSIONED }, header, out);
        let mut previous: Option<Column<'_>> = None;
        for cell in cells {
            match cell.column.number {
                _ if previous.is_some_and(|column| column.is(cell.column)) => put_varint(out, SAME_COLUMN),
                Column::UNNUMBERED => {
                    put_varint(out, NAMED);
                    put_sized(out, cell.column.name);
                }
                number => put_varint(out, FIRST_NUMBER + u64::from(number)),
            }
            if !is_uniform {
                put_varint(out, header.marker.wrapping_sub(cell.version) as u64);
            }
            out.extend_from_slice(cell.value.0);
            previous = Some(cell.column);
        }
    }

    pub fn copy_to(&self, out: &mut Vec<u8>) {
        encode_header(self.layout, self.header, out);
        out.extend_from_slice(self.body.0);
    }

    pub fn encode_wide(header: Header, size: u64, out: &mut Vec<u8>) {
        encode_header(WIDE, header, out);
        put_varint(out, size);
    }

    #[inline]
    pub fn is_wide(&self) -> bool {
        self.layout == WIDE
    }

    /// The bytes that the cells take, here or elsewhere.
    pub fn size(&self) -> u64 {
        let declared = || { self.body }.varint().unwrap_or(0).min(LARGEST_WIDE_BYTES);
        if self.is_wide() { declared() } else { self.body.0.len() as u64 }
    }

    /// Every stored cell, expired or not. A wide row has none here.
    #[inline]
    pub fn cells(&self, dictionary: &'a Dictionary) -> Cells<'a> {
        let body = if self.is_wide() { Reader::default() } else { self.body };
        Cells { record: Self { body, ..*self }, dictionary, column: Column::default(), age_rank: 0 }
    }

    /// Splits off the next cell as its column's number and its value, for as long as this is the
    /// usual row: one version of everything, and no names spelt out. The rest is for [`Self::cells`].
    #[inline(always)]
    pub fn take_plain_cell(&mut self) -> Option<(u32, Packed<'a>)> {
        let (code, mut rest) = match self.body.0 {
            [code @ 2..0x80, rest @ ..] if self.layout == UNIFORM => (*code, Reader(rest)),
            _ => return None,
        };
        let value = Packed::read(&mut rest)?;
        self.body = rest;
        Some((u32::from(code) - FIRST_NUMBER as u32, value))
    }

    /// A column's value, if [`Self::take_plain_cell`] gets as far as that.
    #[inline(always)]
    pub fn uniform_value(mut self, column: Column<'_>) -> Option<Packed<'a>> {
        loop {
            match self.take_plain_cell()? {
                (number, value) if number == column.number => return Some(value),
                _ => {}
            }
        }
    }

    /// The stored cells in [`Cell::order`] under today's dictionary.
    pub fn sorted_cells(&self, dictionary: &'a Dictionary) -> Result<Vec<Cell<'a>>> {
        let (mut cells, mut stored) = (Vec::new(), self.cells(dictionary));
        for (mut cell, _) in &mut stored {
            if cell.column.number == Column::UNNUMBERED {
                cell.column = dictionary.column(cell.column.name);
            }
            cells.push(cell);
        }
        sort(&mut cells);
        stored.finish().map(|()| cells)
    }
}

fn encode_header(layout: u8, header: Header, out: &mut Vec<u8>) {
    out.push(if header.signature == 0 { layout } else { layout | SIGNED });
    put_varint(out, header.marker as u64);
    put_signed(out, header.revision.0.wrapping_sub(header.marker.wrapping_mul(1000)));
    if header.signature != 0 {
        out.extend(header.signature.to_le_bytes());
    }
}

/// Gives each cell with its rank among the versions of its column: 0 for the newest.
pub struct Cells<'a> {
    record: Record<'a>,
    dictionary: &'a Dictionary,
    column: Column<'a>,
    age_rank: u32,
}

impl Cells<'_> {
    /// Checks, once the iterator has ended, that it did so at the record's end.
    pub fn finish(self) -> Result<()> {
        if self.record.body.0.is_empty() { Ok(()) } else { Err(damaged()) }
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = (Cell<'a>, u32);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let mut body = self.record.body;
        (self.column, self.age_rank) = match body.varint()? {
            SAME_COLUMN => (self.column, self.age_rank + 1),
            NAMED => (Column { number: Column::UNNUMBERED, name: body.sized()? }, 0),
            code => {
                let number = (code - FIRST_NUMBER) as u32;
                (Column { number, name: self.dictionary.name(number)? }, 0)
            }
        };
        let age = if self.record.layout == UNIFORM { 0 } else { body.varint()? as i64 };
        let value = Packed::read(&mut body)?;
        self.record.body = body;
        Some((
            Cell { column: self.column, version: self.record.header.marker.wrapping_sub(age), value },
            self.age_rank,
        ))
    }
}
