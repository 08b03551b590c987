//! The lines and fields of a CSV file, and text that no spreadsheet will run.

use std::borrow::Cow;

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::ROW_BYTES;
use crate::error;
use crate::model::Result;

/// Takes a record's first line, counted from 1, and its fields.
pub type Visitor<'a> = dyn FnMut(usize, &[&str]) -> Result<()> + 'a;

pub struct Records {
    reader: csv_core::Reader,
    lines: usize,
    last: u8,
    /// The line of the record that has begun.
    start: Option<usize>,
    text: Vec<u8>,
    text_length: usize,
    ends: Vec<usize>,
    fields: usize,
}

impl Records {
    pub fn new(delimiter: u8) -> Self {
        let (reader, text, ends) =
            (ReaderBuilder::new().delimiter(delimiter).build(), vec![0; 4096], vec![0; 64]);
        Self { reader, lines: 0, last: 0, start: None, text, text_length: 0, ends, fields: 0 }
    }

    pub fn feed(&mut self, mut chunk: &[u8], visit: &mut Visitor<'_>) -> Result<()> {
        while let Some(&first) = chunk.first() {
            if self.start.is_none() && matches!(first, b'\r' | b'\n') {
                self.count_lines(&[first]);
                chunk = &chunk[1..];
                continue;
            }
            let line = *self.start.get_or_insert(self.lines + 1);
            let (outcome, read, written, ended) = self.reader.read_record(
                chunk,
                &mut self.text[self.text_length..],
                &mut self.ends[self.fields..],
            );
            self.count_lines(&chunk[..read]);
            (chunk, self.text_length, self.fields) =
                (&chunk[read..], self.text_length + written, self.fields + ended);
            match outcome {
                _ if self.text_length + 8 * self.fields > ROW_BYTES => {
                    return Err(error!(LimitExceeded, "the row takes over 30 MiB, or a quote is not closed")
                        .on_line(line));
                }
                ReadRecordResult::OutputFull => self.text.resize(2 * self.text.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                ReadRecordResult::Record => self.give(line, visit).map_err(|error| error.on_line(line))?,
                _ => {}
            }
        }
        Ok(())
    }

    fn count_lines(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.lines += usize::from(byte == b'\r' || byte == b'\n' && self.last != b'\r');
            self.last = byte;
        }
    }

    fn give(&mut self, line: usize, visit: &mut Visitor<'_>) -> Result<()> {
        let (ends, mut start) = (&self.ends[..std::mem::take(&mut self.fields)], 0);
        (self.start, self.text_length) = (None, 0);
        let fields = ends.iter().map(|&end| super::utf8(&self.text[std::mem::replace(&mut start, end)..end]));
        visit(line, &fields.collect::<Result<Vec<_>>>()?)
    }

    pub fn end(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        self.feed(b"\n", visit)?;
        self.start.map_or(Ok(()), |line| Err(error!(InvalidFile, "a quote is not closed").on_line(line)))
    }
}

/// Where a spreadsheet may start a cell, whichever of the usual separators it splits at.
const CELL_STARTS: [char; 4] = [';', '\t', '\r', '\n'];

fn would_run(cell: &str) -> bool {
    cell.trim_start_matches(['\'', '"', ' ', '\r', '\n', '\t']).starts_with(['=', '+', '-', '@'])
}

/// Puts an apostrophe before whatever could be taken for a formula.
pub fn defuse(text: &str) -> String {
    text.split_inclusive(CELL_STARTS)
        .flat_map(|cell| [if would_run(cell) { "'" } else { "" }, cell])
        .collect()
}

/// The reverse of [`defuse`].
pub fn restore(text: &str) -> Cow<'_, str> {
    if !text.contains('\'') {
        return text.into();
    }
    text.split_inclusive(CELL_STARTS)
        .map(|cell| cell.strip_prefix('\'').filter(|it| would_run(it)).unwrap_or(cell))
        .collect()
}

pub fn write_record(fields: impl Iterator<Item = String>, out: &mut Vec<u8>) {
    let quote = |field: String| match field.contains([',', '"', '\r', '\n', ';', '\t', '|']) {
        true => format!("\"{}\"", field.replace('"', "\"\"")),
        false => field,
    };
    out.extend(fields.map(quote).collect::<Vec<_>>().join(",").bytes().chain(*b"\r\n"));
}
