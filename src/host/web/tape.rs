//! Values on their way to JavaScript, which `js/unpack.ts` reads.
//!
//! The tape has the tags of stored values, but all text goes into a second buffer, and the tape holds
//! only its length in UTF-16. JavaScript decodes that buffer once and slices it. A field's name is
//! handed over once, for good, and from then on referred to by number.

use std::cell::{Cell, RefCell};

use hashbrown::HashMap;

use super::call::Call;
use super::runtime::with_platform;
use crate::model::codec::put_varint;
use crate::model::key::utf16_length;
use crate::model::pack::Writer;
use crate::model::value::{Packed, Value, tag};
use crate::model::{Result, order};

/// JavaScript's strings are slices of one chunk's text, and any of them keeps all of it alive.
const CHUNK_BYTES: usize = 64 << 10;

const END_OF_ARRAY: u8 = 16;
const END_OF_OBJECT: u8 = 0;
const SPELT_NAME: u32 = 1;
const FIRST_NAME: u32 = 2;

/// Names within values may be data and come without end, so they leave room for those of columns.
const MOST_NAMES: usize = 8192;
const MOST_NAMES_FROM_VALUES: usize = MOST_NAMES / 2;
const LONGEST_NAME: usize = 64;

thread_local! {
    static NAMES: RefCell<HashMap<Box<[u8]>, u32>> = RefCell::default();
    static SPARE: Cell<Option<Buffers>> = const { Cell::new(None) };
}

/// The name's number, which it gets now if there are fewer than `most`.
fn code_of(name: &[u8], most: usize) -> u32 {
    NAMES.with_borrow_mut(|names| match names.get(name) {
        Some(&code) => code,
        // `__proto__` cannot simply be assigned, so JavaScript has to see it each time.
        None if names.len() >= most || name.len() > LONGEST_NAME || name == b"__proto__" => SPELT_NAME,
        None => {
            let code = FIRST_NAME + names.len() as u32;
            with_platform(|platform| platform.define_name(code, &String::from_utf8_lossy(name)));
            names.insert(name.into(), code);
            code
        }
    })
}

#[derive(Default)]
struct Buffers {
    bytes: Vec<u8>,
    text: Vec<u8>,
    /// The code of the name in each slot, or 0.
    by_slot: Vec<u32>,
}

pub struct Tape {
    call: Call,
    out: Buffers,
}

impl Buffers {
    fn clear(&mut self) {
        self.bytes.clear();
        self.text.clear();
        self.by_slot.clear();
    }
}

impl Tape {
    pub fn new(call: Call) -> Self {
        Self { call, out: SPARE.take().unwrap_or_default() }
    }

    /// Hands over or drops what is left, and keeps the buffers for the next call.
    pub fn recycle(mut self, is_wanted: bool) -> Call {
        if is_wanted {
            self.flush_past(0);
        }
        if self.out.bytes.capacity() + self.out.text.capacity() <= 4 * CHUNK_BYTES {
            self.out.clear();
            SPARE.set(Some(self.out));
        }
        self.call
    }

    #[inline]
    fn flush_past(&mut self, bytes: usize) {
        if self.out.bytes.len() + self.out.text.len() > bytes {
            self.call.take(&self.out.bytes, &self.out.text);
            self.out.clear();
        }
    }

    #[inline(never)]
    fn rarer_slotted_name(&mut self, slot: usize, name: &[u8]) {
        let by_slot = &mut self.out.by_slot;
        if by_slot.len() <= slot {
            by_slot.resize(slot + 16, 0);
        }
        if by_slot[slot] == 0 {
            by_slot[slot] = code_of(name, MOST_NAMES);
        }
        self.coded_name(self.out.by_slot[slot], name);
    }

    fn coded_name(&mut self, code: u32, name: &[u8]) -> &mut Self {
        put_varint(&mut self.out.bytes, code.into());
        if code == SPELT_NAME {
            self.text(name);
        }
        self
    }

    fn text(&mut self, text: &[u8]) {
        self.string_header(utf16_length(text));
        self.out.text.extend_from_slice(text);
    }

    #[inline(always)]
    fn string_header(&mut self, length: usize) {
        if length < 0x80 {
            return self.out.bytes.push(tag::SHORT_STRING + length as u8);
        }
        self.out.bytes.push(tag::STRING);
        put_varint(&mut self.out.bytes, length as u64);
    }
}

impl Writer for Tape {
    #[inline]
    fn open_object(&mut self) {
        self.out.bytes.push(tag::OBJECT);
    }

    #[inline]
    fn close_object(&mut self) {
        self.out.bytes.push(END_OF_OBJECT);
    }

    fn open_array(&mut self) {
        self.out.bytes.push(tag::ARRAY);
    }

    fn close_array(&mut self) {
        self.out.bytes.push(END_OF_ARRAY);
    }

    fn name(&mut self, name: impl AsRef<[u8]>) -> &mut Self {
        self.coded_name(code_of(name.as_ref(), MOST_NAMES_FROM_VALUES), name.as_ref())
    }

    #[inline(always)]
    fn slotted_name(&mut self, slot: usize, name: &[u8]) -> &mut Self {
        match self.out.by_slot.get(slot) {
            Some(&code @ FIRST_NAME..0x80) => self.out.bytes.push(code as u8),
            _ => self.rarer_slotted_name(slot, name),
        }
        self
    }

    #[inline(always)]
    fn key_part(&mut self, part: &[u8]) {
        let start = self.out.text.len();
        match order::append_key_text(part, &mut self.out.text) {
            Some(true) => self.string_header(self.out.text.len() - start),
            Some(false) => self.string_header(utf16_length(&self.out.text[start..])),
            None => self.value(order::decode_key_part(part, &mut Vec::new())),
        }
    }

    #[inline(always)]
    fn packed(&mut self, packed: Packed<'_>) {
        match packed.0 {
            [tag::SHORT_STRING..=u8::MAX, text @ ..] => self.text(text),
            [tag::STRING | tag::ARRAY | tag::OBJECT | tag::PATTERN | tag::REFUSED, ..] => {
                self.value(packed.value())
            }
            scalar => self.out.bytes.extend_from_slice(scalar),
        }
    }

    fn value(&mut self, value: Value<'_>) {
        match value {
            Value::String(text) | Value::Refused(text) => self.text(text),
            Value::Pattern(source) => {
                self.out.bytes.push(tag::PATTERN);
                self.text(source);
            }
            Value::Array(items) => self.list(items, Self::packed),
            Value::Object(fields) => {
                self.open_object();
                fields.for_each(|(name, field)| self.name(name).packed(field));
                self.close_object();
            }
            scalar => scalar.write(&mut self.out.bytes),
        }
    }

    #[inline]
    fn end_item(&mut self) -> Result<()> {
        self.flush_past(CHUNK_BYTES);
        Ok(())
    }

    fn reset(&mut self) {
        self.out.clear();
        self.call.reset();
    }
}
