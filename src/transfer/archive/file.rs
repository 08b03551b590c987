//! The file that an export and a backup share.
//!
//! ```text
//! "TABLETIDE" | 'E' or 'B' | format u8 | frames, of which the last is the end
//! frame: stored bytes u32 | expanded bytes u32 | checksum u64 | LZ4 of a piece
//! ```
//!
//! A frame's position seeds its checksum, so one that is missing or misplaced is noticed.

use xxhash_rust::xxh64::xxh64;

use crate::kv::lsm::FORMAT;
use crate::model::Result;
use crate::model::codec::Reader;
use crate::table::archive::{Piece, malformed};
use crate::{bail, error};

pub const MAGIC: &[u8] = b"TABLETIDE";
/// A piece is a megabyte and one row.
const MOST_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Kind {
    Export = b'E',
    Backup = b'B',
}

pub struct Framer {
    kind: Kind,
    frames: u64,
}

impl Framer {
    pub fn new(kind: Kind) -> Self {
        Self { kind, frames: 0 }
    }

    /// `piece` is serialized.
    pub fn add(&mut self, piece: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if piece.len() > MOST_BYTES / 2 {
            bail!(LimitExceeded, "a row of over 128 MiB cannot be exported");
        } else if self.frames == 0 {
            out.extend([MAGIC, &[self.kind as u8, FORMAT]].concat());
        }
        let stored = lz4_flex::block::compress(piece);
        [stored.len(), piece.len()].iter().for_each(|&size| out.extend((size as u32).to_le_bytes()));
        out.extend(xxh64(&stored, self.frames << 32 | piece.len() as u64).to_le_bytes());
        out.extend(stored);
        self.frames += 1;
        Ok(())
    }
}

pub struct Unframer {
    kind: Kind,
    buffer: Vec<u8>,
    /// `None` before the header.
    frames: Option<u64>,
    has_ended: bool,
}

impl Unframer {
    pub fn new(kind: Kind) -> Self {
        Self { kind, buffer: Vec::new(), frames: None, has_ended: false }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    fn check_header(&self) -> Result<()> {
        match (self.buffer.strip_prefix(MAGIC), self.kind) {
            (Some(&[kind, FORMAT, ..]), wanted) if kind == wanted as u8 => Ok(()),
            (Some([b'B', FORMAT, ..]), _) => {
                bail!(InvalidFile, "the file is a server's backup, for tabletide restore")
            }
            (Some([b'E', FORMAT, ..]), _) => bail!(InvalidFile, "the file is an export, for import"),
            (Some([b'B' | b'E', _, ..]), _) => {
                bail!(UnsupportedFormat, "a newer Tabletide has written the file")
            }
            (_, Kind::Backup) => bail!(InvalidFile, "the file is not a Tabletide backup"),
            _ => bail!(
                InvalidFile,
                "the file is not a Tabletide export; CSV and JSON are imported into a table"
            ),
        }
    }

    /// The next piece before the end, if all of it has been fed.
    pub fn next_piece(&mut self) -> Result<Option<Piece>> {
        if self.frames.is_none() && self.buffer.len() >= MAGIC.len() + 2 {
            self.check_header()?;
            self.buffer.drain(..MAGIC.len() + 2);
            self.frames = Some(0);
        }
        if self.has_ended && !self.buffer.is_empty() {
            bail!(InvalidFile, "the file goes on after its end");
        }
        let mut reader = Reader(&self.buffer);
        let (Some(frames), Some(stored), Some(expanded), Some(checksum)) =
            (self.frames, reader.array(), reader.array(), reader.array())
        else {
            return Ok(None);
        };
        let damaged = || error!(InvalidFile, "the file is damaged: part {frames} fails its checksum");
        let [stored, expanded] = [stored, expanded].map(|size| u32::from_le_bytes(size) as usize);
        if stored.max(expanded) > MOST_BYTES || expanded / 256 > stored {
            return Err(damaged());
        }
        let Some(stored) = reader.take(stored) else { return Ok(None) };
        if xxh64(stored, frames << 32 | expanded as u64) != u64::from_le_bytes(checksum) {
            return Err(damaged());
        }
        let piece = lz4_flex::block::decompress(stored, expanded)
            .ok()
            .and_then(|piece| postcard::from_bytes(&piece).ok());
        self.buffer.drain(..self.buffer.len() - reader.0.len());
        self.frames = Some(frames + 1);
        self.has_ended = matches!(piece, Some(Piece::End));
        if self.has_ended { self.next_piece() } else { piece.map(Some).ok_or_else(malformed) }
    }

    pub fn check_whole(&self) -> Result<()> {
        match self.frames {
            None => self.check_header(),
            Some(_) if self.has_ended => Ok(()),
            Some(_) => bail!(InvalidFile, "the file has been cut short"),
        }
    }
}
