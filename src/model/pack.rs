//! Builds encoded values piece by piece, or of anything that serde can describe.

use serde::Serialize;
use serde::ser::{self, Impossible};

use super::codec::put_sized;
use super::value::{Owned, Packed, Value, tag};
use super::{Error, Result, order};
use crate::error;

/// Takes values in reading order. Within an object, a name comes before each.
pub trait Writer {
    fn open_object(&mut self);
    fn close_object(&mut self);
    fn open_array(&mut self);
    fn close_array(&mut self);
    fn name(&mut self, name: impl AsRef<[u8]>) -> &mut Self;
    fn packed(&mut self, packed: Packed<'_>);
    fn value(&mut self, value: Value<'_>);
    /// Follows each whole value of a list. A writer may pass on what it has, or refuse to take more.
    fn end_item(&mut self) -> Result<()>;
    /// Drops all that was taken so far.
    fn reset(&mut self);

    /// Like [`Self::name`], for a name that always comes with the same `slot`.
    fn slotted_name(&mut self, _slot: usize, name: &[u8]) -> &mut Self {
        self.name(name)
    }

    /// One column of a row's key, as it is encoded there.
    fn key_part(&mut self, part: &[u8]) {
        self.value(order::decode_key_part(part, &mut Vec::new()));
    }

    fn string(&mut self, text: impl AsRef<[u8]>) {
        self.value(Value::String(text.as_ref()));
    }

    fn number(&mut self, number: i64) {
        self.value(Value::integer(number));
    }

    fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        self.open_array();
        items.into_iter().for_each(|item| write(self, item));
        self.close_array();
    }
}

#[derive(Default)]
pub struct Packer {
    pub bytes: Vec<u8>,
    /// Where the contents of each open array or object start.
    open: Vec<usize>,
    scratch: Vec<u8>,
    /// Hears of the size after each item, and may refuse it.
    meter: Option<Box<dyn FnMut(usize) -> Result<()>>>,
}

impl Packer {
    pub fn metered(meter: impl FnMut(usize) -> Result<()> + 'static) -> Self {
        Self { meter: Some(Box::new(meter)), ..Self::default() }
    }

    pub fn finish(self) -> Owned {
        Owned(self.bytes.into())
    }

    fn open(&mut self, tag: u8) {
        self.bytes.extend([tag, 0, 0, 0, 0]);
        self.open.push(self.bytes.len());
    }

    fn close(&mut self) {
        if let Some(start) = self.open.pop() {
            let length = (self.bytes.len() - start) as u32;
            self.bytes[start - 4..start].copy_from_slice(&length.to_le_bytes());
        }
    }
}

impl Writer for Packer {
    fn open_object(&mut self) {
        self.open(tag::OBJECT);
    }

    fn close_object(&mut self) {
        self.close();
    }

    fn open_array(&mut self) {
        self.open(tag::ARRAY);
    }

    fn close_array(&mut self) {
        self.close();
    }

    fn name(&mut self, name: impl AsRef<[u8]>) -> &mut Self {
        put_sized(&mut self.bytes, name.as_ref());
        self
    }

    fn packed(&mut self, packed: Packed<'_>) {
        self.bytes.extend_from_slice(packed.0);
    }

    fn value(&mut self, value: Value<'_>) {
        value.write(&mut self.bytes);
    }

    fn key_part(&mut self, part: &[u8]) {
        order::decode_key_part(part, &mut self.scratch).write(&mut self.bytes);
    }

    fn end_item(&mut self) -> Result<()> {
        self.meter.as_mut().map_or(Ok(()), |meter| meter(self.bytes.len()))
    }

    fn reset(&mut self) {
        self.bytes.clear();
        self.open.clear();
    }
}

/// Structs become objects, unit variants their names, and `None` is `undefined`.
pub fn pack(data: &impl Serialize) -> Owned {
    let mut packer = Packer::default();
    data.serialize(&mut packer).map_or_else(|_| Value::Absent.into(), |()| packer.finish())
}

/// Under this name, a newtype's bytes are a value that is encoded already.
const ENCODED: &str = "encoded value";

/// Stored formats keep the bytes, and [`pack`] takes them for the value that they are.
impl Serialize for Owned {
    fn serialize<S: ser::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct(ENCODED, &self.0)
    }
}

impl<'de> serde::Deserialize<'de> for Owned {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let bytes = bytes::Bytes::deserialize(deserializer)?;
        Packed::verify(&bytes).map_err(serde::de::Error::custom)?;
        Ok(Self(bytes))
    }
}

impl ser::Error for Error {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        error!(InvalidValue, "{message}")
    }
}

macro_rules! scalars {
    ($($method:ident($given:ident: $kind:ty) => $value:expr;)*) => {$(
        fn $method(self, $given: $kind) -> Result<()> {
            self.value($value);
            Ok(())
        }
    )*};
}

macro_rules! unsupported {
    ($($method:ident($($kind:ty),*) -> $output:ty;)*) => {$(
        fn $method(self, $(_: $kind),*) -> Result<$output> {
            Err(error!(InvalidValue, "no value has this shape"))
        }
    )*};
}

type Name = &'static str;
type Never = Impossible<(), Error>;

impl ser::Serializer for &mut Packer {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeStruct = Self;
    type SerializeMap = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    scalars! {
        serialize_bool(flag: bool) => Value::Bool(flag);
        serialize_u8(number: u8) => Value::Int32(number.into());
        serialize_u32(number: u32) => Value::integer(number.into());
        serialize_u64(number: u64) => Value::integer(number as i64);
        serialize_i64(number: i64) => Value::integer(number);
        serialize_str(text: &str) => Value::String(text.as_bytes());
        serialize_bytes(bytes: &[u8]) => Value::Binary(bytes);
    }

    unsupported! {
        serialize_i8(i8) -> ();
        serialize_i16(i16) -> ();
        serialize_i32(i32) -> ();
        serialize_u16(u16) -> ();
        serialize_f32(f32) -> ();
        serialize_f64(f64) -> ();
        serialize_char(char) -> ();
        serialize_unit() -> ();
        serialize_unit_struct(Name) -> ();
        serialize_map(Option<usize>) -> Never;
        serialize_tuple(usize) -> Never;
        serialize_tuple_struct(Name, usize) -> Never;
        serialize_tuple_variant(Name, u32, Name, usize) -> Never;
        serialize_struct_variant(Name, u32, Name, usize) -> Never;
    }

    fn serialize_none(self) -> Result<()> {
        self.value(Value::Absent);
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, data: &T) -> Result<()> {
        data.serialize(self)
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<()> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, data: &T) -> Result<()> {
        let start = self.bytes.len();
        data.serialize(&mut *self)?;
        if let (ENCODED, Value::Binary(encoded)) = (name, Packed(&self.bytes[start..]).value()) {
            let header = start..self.bytes.len() - encoded.len();
            self.bytes.drain(header);
        }
        Ok(())
    }

    /// A variant with data is `{ type, data }`.
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        kind: Name,
        data: &T,
    ) -> Result<()> {
        self.open_object();
        self.name("type").string(kind);
        data.serialize(self.name("data")).map(|()| self.close())
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self> {
        self.open_array();
        Ok(self)
    }

    fn serialize_struct(self, _: Name, _: usize) -> Result<Self> {
        self.open_object();
        Ok(self)
    }
}

impl ser::SerializeSeq for &mut Packer {
    type Ok = ();
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
        item.serialize(&mut **self)
    }

    fn end(self) -> Result<()> {
        self.close();
        Ok(())
    }
}

impl ser::SerializeStruct for &mut Packer {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, field: &T) -> Result<()> {
        let start = self.bytes.len();
        self.name(name);
        let value_start = self.bytes.len();
        field.serialize(&mut **self)?;
        if Packed(&self.bytes[value_start..]).is_absent() {
            self.bytes.truncate(start);
        }
        Ok(())
    }

    fn end(self) -> Result<()> {
        self.close();
        Ok(())
    }
}
