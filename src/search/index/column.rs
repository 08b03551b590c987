//! One field's numbers for all of a segment's documents: its rows, or the objects of a nested field.
//!
//! A keyword is there as its place among the field's terms, text as its length, a point as two
//! numbers, a vector as its length, and a nested object as the document that it is in.
//!
//! ```text
//! documents varint | width u8 | 0, or 1 and each document's count as a varint | values, u16 or f64
//! ```

use std::ops::Range;

use crate::model::codec::{Reader, put_varint};

#[derive(Default)]
pub struct Column {
    documents: usize,
    /// Where each document's values start, and the last one's end. Empty if each has exactly one.
    starts: Vec<u32>,
    /// One of these two has the values.
    small: Vec<u16>,
    full: Vec<f64>,
    /// The documents that have a value, and the sum of all values.
    pub totals: (u64, f64),
}

impl Column {
    /// `values` are in order of their documents.
    pub fn encode(documents: u32, values: &[(u32, f64)]) -> Vec<u8> {
        let is_small = values.iter().all(|&(_, value)| f64::from(value as u16) == value);
        let is_plain =
            values.len() == documents as usize && (0..).zip(values).all(|(at, value)| value.0 == at);
        let mut out = Vec::with_capacity(16 + values.len() * if is_small { 2 } else { 8 });
        put_varint(&mut out, documents.into());
        out.extend([if is_small { 2 } else { 8 }, u8::from(!is_plain)]);
        let mut rest = values;
        for document in (0..documents).filter(|_| !is_plain) {
            let count = rest.iter().take_while(|value| value.0 == document).count();
            put_varint(&mut out, count as u64);
            rest = &rest[count..];
        }
        for &(_, value) in values {
            if is_small { out.extend((value as u16).to_le_bytes()) } else { out.extend(value.to_le_bytes()) }
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let (documents, width, has_counts) = (reader.length()?, reader.byte()?, reader.byte()? == 1);
        let mut column = Self { documents, totals: (documents as u64, 0.0), ..Self::default() };
        if has_counts {
            column.starts.reserve(documents.min(bytes.len()) + 1);
            column.starts.push(0);
            for document in 0..documents {
                let count = reader.varint()? as u32;
                column.starts.push(column.starts[document].checked_add(count)?);
                column.totals.0 -= u64::from(count == 0);
            }
        }
        if width == 2 {
            column.small = reader.0.as_chunks().0.iter().map(|bytes| u16::from_le_bytes(*bytes)).collect();
            column.totals.1 = column.small.iter().map(|&value| u64::from(value)).sum::<u64>() as f64;
        } else {
            column.full = reader.0.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes)).collect();
            column.totals.1 = column.full.iter().sum();
        }
        let count = column.starts.last().map_or(documents, |&end| end as usize);
        (count == column.small.len() + column.full.len()).then_some(column)
    }

    pub fn weight(&self) -> usize {
        4 * self.starts.len() + 2 * self.small.len() + 8 * self.full.len()
    }

    pub fn documents(&self) -> u32 {
        self.documents as u32
    }

    /// The places of a document's values among all.
    #[inline(always)]
    pub fn places(&self, document: u32) -> Range<usize> {
        let document = document as usize;
        match self.starts.get(document..document + 2) {
            Some(ends) => ends[0] as usize..ends[1] as usize,
            None if self.starts.is_empty() && document < self.documents => document..document + 1,
            None => 0..0,
        }
    }

    #[inline(always)]
    pub fn at(&self, place: usize) -> f64 {
        self.small
            .get(place)
            .map_or_else(|| self.full.get(place).copied().unwrap_or_default(), |&small| small.into())
    }

    #[inline(always)]
    pub fn values(&self, document: u32) -> impl Iterator<Item = f64> {
        self.places(document).map(|place| self.at(place))
    }

    #[inline(always)]
    pub fn first(&self, document: u32) -> Option<f64> {
        self.values(document).next()
    }

    pub fn points(&self, document: u32) -> impl Iterator<Item = crate::search::geo::Point> {
        self.places(document)
            .step_by(2)
            .map(|at| crate::search::geo::Point { lat: self.at(at), lon: self.at(at + 1) })
    }
}
