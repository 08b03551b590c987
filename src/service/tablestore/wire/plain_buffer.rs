//! PlainBuffer, the form of rows within messages. Numbers are little-endian.
//!
//! ```text
//! buffer: 0x75 u32 | rows
//! row:    KEY | cells | [COLUMNS | cells] | [DELETED] | [sequence] | ROW_CHECKSUM u8
//! cell:   CELL | NAME sized | [VALUE sized] | [OPERATION u8] | [VERSION i64] | CELL_CHECKSUM u8
//! ```

use crc::{CRC_8_SMBUS, Crc, Table};

use crate::model::codec::Reader;
use crate::model::value::Value;
use crate::model::{Error, Result};
use crate::service::tablestore::fault::invalid;

static CRC: Crc<u8, Table<16>> = Crc::<u8, Table<16>>::new(&CRC_8_SMBUS);
pub const HEADER: [u8; 4] = [0x75, 0, 0, 0];

mod tag {
    pub const KEY: u8 = 1;
    pub const COLUMNS: u8 = 2;
    pub const CELL: u8 = 3;
    pub const NAME: u8 = 4;
    pub const VALUE: u8 = 5;
    pub const OPERATION: u8 = 6;
    pub const VERSION: u8 = 7;
    pub const DELETED: u8 = 8;
    pub const ROW_CHECKSUM: u8 = 9;
    pub const CELL_CHECKSUM: u8 = 10;
    pub const EXTENSION: u8 = 11;
    pub const SEQUENCE: u8 = 12;
    pub const EPOCH: u8 = 13;
    pub const TIME: u8 = 14;
    pub const POSITION: u8 = 15;
}

mod kind {
    pub const INTEGER: u8 = 0;
    pub const DOUBLE: u8 = 1;
    pub const BOOLEAN: u8 = 2;
    pub const STRING: u8 = 3;
    pub const BINARY: u8 = 7;
    pub const LOWEST: u8 = 9;
    pub const HIGHEST: u8 = 10;
    pub const AUTOMATIC: u8 = 11;
}

pub mod operation {
    pub const DELETE_ALL: u8 = 1;
    pub const DELETE_ONE: u8 = 3;
    pub const INCREMENT: u8 = 4;
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Content<'a> {
    #[default]
    Nothing,
    Value(Value<'a>),
    Lowest,
    Highest,
    Automatic,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cell<'a> {
    pub name: &'a [u8],
    pub content: Content<'a>,
    pub operation: Option<u8>,
    pub version: Option<i64>,
}

#[derive(Debug, Default)]
pub struct Row<'a> {
    pub key: Vec<Cell<'a>>,
    pub columns: Vec<Cell<'a>>,
    pub is_deleted: bool,
}

impl<'a> Cell<'a> {
    pub fn of(name: &'a [u8], value: Value<'a>) -> Self {
        Self { name, content: Content::Value(value), ..Self::default() }
    }

    /// What it counts for in capacity units.
    pub fn size(&self) -> u64 {
        let value = match self.content {
            Content::Nothing => 0,
            Content::Value(Value::String(bytes) | Value::Binary(bytes)) => bytes.len(),
            Content::Value(Value::Bool(_)) => 1,
            _ => 8,
        };
        (self.name.len() + value) as u64
    }

    /// The version counts before the operation, though it is stored after.
    fn checksum(&self, content: &[u8]) -> u8 {
        let mut digest = CRC.digest();
        digest.update(self.name);
        digest.update(content);
        self.version.iter().for_each(|version| digest.update(&version.to_le_bytes()));
        self.operation.iter().for_each(|&operation| digest.update(&[operation]));
        digest.finalize()
    }
}

fn malformed() -> Error {
    invalid("The PlainBuffer is malformed, or fails its checksum.")
}

fn sized<'a>(reader: &mut Reader<'a>) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(reader.array()?);
    reader.take(length as usize)
}

fn has(reader: &mut Reader<'_>, tag: u8) -> bool {
    reader.0.strip_prefix(&[tag]).map(|rest| reader.0 = rest).is_some()
}

fn read_content(bytes: &[u8]) -> Option<Content<'_>> {
    let mut reader = Reader(bytes);
    let content = match reader.byte()? {
        kind::INTEGER => Content::Value(Value::Int64(i64::from_le_bytes(reader.array()?))),
        kind::DOUBLE => Content::Value(Value::Double(f64::from_le_bytes(reader.array()?))),
        kind::BOOLEAN => Content::Value(Value::Bool(reader.byte()? != 0)),
        kind::STRING => {
            Content::Value(Value::String(sized(&mut reader).filter(|text| str::from_utf8(text).is_ok())?))
        }
        kind::BINARY => Content::Value(Value::Binary(sized(&mut reader)?)),
        kind::LOWEST => Content::Lowest,
        kind::HIGHEST => Content::Highest,
        kind::AUTOMATIC => Content::Automatic,
        _ => return None,
    };
    reader.0.is_empty().then_some(content)
}

/// One by itself, as filters and searches have them.
pub fn read_value(bytes: &[u8]) -> Result<Value<'_>> {
    if let Some(Content::Value(value)) = read_content(bytes) { Ok(value) } else { Err(malformed()) }
}

/// Appends each cell's checksum to `checksums`.
fn read_cells<'a>(reader: &mut Reader<'a>, checksums: &mut Vec<u8>) -> Option<Vec<Cell<'a>>> {
    let mut cells = Vec::new();
    while has(reader, tag::CELL) {
        let name =
            has(reader, tag::NAME).then(|| sized(reader))?.filter(|name| str::from_utf8(name).is_ok())?;
        let content = if has(reader, tag::VALUE) { Some(sized(reader)?) } else { None };
        let cell = Cell {
            name,
            content: content.map_or(Some(Content::Nothing), read_content)?,
            operation: if has(reader, tag::OPERATION) { Some(reader.byte()?) } else { None },
            version: if has(reader, tag::VERSION) { Some(i64::from_le_bytes(reader.array()?)) } else { None },
        };
        let checksum = cell.checksum(content.unwrap_or_default());
        (reader.array()? == [tag::CELL_CHECKSUM, checksum]).then(|| checksums.push(checksum))?;
        cells.push(cell);
    }
    Some(cells)
}

/// A buffer of one row.
pub fn read_row(bytes: &[u8]) -> Result<Row<'_>> {
    let read = || {
        let (reader, mut checksums) = (&mut Reader(bytes.strip_prefix(&HEADER)?), Vec::new());
        let key = has(reader, tag::KEY).then(|| read_cells(reader, &mut checksums))??;
        let columns =
            if has(reader, tag::COLUMNS) { read_cells(reader, &mut checksums)? } else { Vec::new() };
        let is_deleted = has(reader, tag::DELETED);
        checksums.push(is_deleted.into());
        // The Node SDK sends all of a buffer that it has made too large.
        let padding = reader.0.strip_prefix(&[tag::ROW_CHECKSUM, CRC.checksum(&checksums)])?;
        padding.iter().all(|&byte| byte == 0).then_some(Row { key, columns, is_deleted })
    };
    read().ok_or_else(malformed)
}

#[inline(always)]
fn put_tagged(out: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
    out.push(tag);
    out.extend_from_slice(bytes);
}

#[inline(always)]
fn put_sized(out: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
    put_tagged(out, tag, &(bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes);
}

pub fn write_value(value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::Int32(number) => put_tagged(out, kind::INTEGER, &i64::from(number).to_le_bytes()),
        Value::Int64(number) => put_tagged(out, kind::INTEGER, &number.to_le_bytes()),
        Value::Double(number) => put_tagged(out, kind::DOUBLE, &number.to_le_bytes()),
        Value::Bool(flag) => put_tagged(out, kind::BOOLEAN, &[flag.into()]),
        Value::String(text) => put_sized(out, kind::STRING, text),
        Value::Binary(bytes) => put_sized(out, kind::BINARY, bytes),
        other => {
            return Err(invalid(format_args!(
                "Tablestore has no type for {}; leave the column out.",
                other.describe()
            )));
        }
    }
    Ok(())
}

/// Appends one row, a cell at a time.
pub struct RowWriter<'a> {
    out: &'a mut Vec<u8>,
    checksum: crc::Digest<'static, u8, Table<16>>,
    has_columns: bool,
}

impl<'a> RowWriter<'a> {
    /// Starts the buffer too, if it is empty.
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        if out.is_empty() {
            out.extend(HEADER);
        }
        out.push(tag::KEY);
        Self { out, checksum: CRC.digest(), has_columns: false }
    }

    /// All of the key comes first.
    pub fn key(&mut self, cell: Cell<'_>) -> Result<()> {
        let out = &mut *self.out;
        out.push(tag::CELL);
        put_sized(out, tag::NAME, cell.name);
        let mut start = out.len();
        if let Content::Value(value) = cell.content {
            put_sized(out, tag::VALUE, &[]);
            start = out.len();
            write_value(value, out).map_err(|error| error.in_column(cell.name))?;
            let length = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&length.to_le_bytes());
        }
        let checksum = cell.checksum(&out[start..]);
        cell.operation.iter().for_each(|&operation| put_tagged(out, tag::OPERATION, &[operation]));
        cell.version.iter().for_each(|version| put_tagged(out, tag::VERSION, &version.to_le_bytes()));
        put_tagged(out, tag::CELL_CHECKSUM, &[checksum]);
        self.checksum.update(&[checksum]);
        Ok(())
    }

    pub fn column(&mut self, cell: Cell<'_>) -> Result<()> {
        if !std::mem::replace(&mut self.has_columns, true) {
            self.out.push(tag::COLUMNS);
        }
        self.key(cell)
    }

    pub fn end(self) {
        self.end_record(false, None);
    }

    /// `micros` is the time of a stream's record.
    pub fn end_record(mut self, is_deleted: bool, micros: Option<(i64, i32)>) {
        self.out.extend(is_deleted.then_some(tag::DELETED));
        if let Some((micros, position)) = micros {
            let fields = [
                &[tag::EPOCH, 0, 0, 0, 0, tag::TIME][..],
                &micros.to_le_bytes(),
                &[tag::POSITION],
                &position.to_le_bytes(),
            ];
            let mut sequence = Vec::new();
            put_sized(&mut sequence, tag::SEQUENCE, &fields.concat());
            put_sized(self.out, tag::EXTENSION, &sequence);
        }
        self.checksum.update(&[is_deleted.into()]);
        self.out.extend([tag::ROW_CHECKSUM, self.checksum.finalize()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Vec<u8> {
        let mut out = Vec::new();
        let mut row = RowWriter::new(&mut out);
        row.key(Cell::of(b"id", Value::String("é".as_bytes()))).unwrap();
        for value in [Value::Int64(-7), Value::Double(0.5), Value::Bool(true), Value::Binary(&[0, 9])] {
            row.column(Cell { version: Some(12), operation: Some(4), ..Cell::of(b"v", value) }).unwrap();
        }
        row.end();
        out
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_refused() {
        let whole = sample();
        assert_eq!(read_row(&whole).unwrap().columns.len(), 4);
        for at in 0..whole.len() {
            assert!(read_row(&whole[..at]).is_err(), "cut at {at}");
            for bit in 0..8 {
                let mut flipped = whole.clone();
                flipped[at] ^= 1 << bit;
                assert!(read_row(&flipped).is_err(), "bit {bit} of byte {at}");
            }
        }
    }

    #[test]
    fn only_zeros_may_follow_a_row() {
        assert!(read_row(&[sample(), vec![0; 9]].concat()).is_ok());
        assert!(read_row(&[sample(), vec![0, 1]].concat()).is_err());
    }

    #[test]
    fn a_mangled_row_is_refused_or_is_no_larger_than_its_bytes() {
        let (whole, mut random) = (sample(), fastrand::Rng::with_seed(1));
        for _ in 0..200_000 {
            let mut bytes = whole.clone();
            for _ in 0..random.usize(1..4) {
                let (at, from) = (random.usize(..bytes.len()), random.usize(..whole.len()));
                let graft = whole[from..].iter().copied().take(random.usize(..12)).chain([random.u8(..16)]);
                bytes.splice(at..bytes.len().min(at + random.usize(..12)), graft.collect::<Vec<_>>());
            }
            if let Ok(row) = read_row(&bytes) {
                assert!(
                    row.key.iter().chain(&row.columns).map(Cell::size).sum::<u64>() <= bytes.len() as u64
                );
            }
        }
    }
}
