//! A piece of a request that knows what it is called, so that a refusal can name it.

use std::ops::RangeInclusive;

use bytes::Bytes;

use crate::model::error::quoted;
use crate::model::value::{Fields, Items, Owned, Packed, Value};
use crate::model::{Code, Error, Result, limits};

#[derive(Clone, Copy)]
pub struct Input<'a> {
    request: &'a Bytes,
    packed: Packed<'a>,
    name: &'a str,
    code: Code,
}

impl<'a> Input<'a> {
    pub(super) fn new(request: &'a Bytes, packed: Packed<'a>, name: &'a str, code: Code) -> Self {
        Self { request, packed, name, code }
    }

    pub fn named(self, name: &'a str) -> Self {
        Self { name, ..self }
    }

    /// Sets the code of the errors about this input and all within it.
    pub fn coded(self, code: Code) -> Self {
        Self { code, ..self }
    }

    pub fn value(self) -> Value<'a> {
        self.packed.value()
    }

    pub fn is_absent(self) -> bool {
        self.packed.is_absent()
    }

    pub fn owned(self) -> Owned {
        if self.is_absent() { Value::Absent.into() } else { Owned(self.request.slice_ref(self.packed.0)) }
    }

    pub fn refuse(self, complaint: std::fmt::Arguments<'_>) -> Error {
        Error::new(self.code, format_args!("{} {complaint}", self.name))
    }

    pub fn expected(self, kind: &str) -> Error {
        self.refuse(format_args!("must be {kind}, not {}", self.value().describe()))
    }

    pub fn str(self) -> Result<&'a str> {
        self.value().as_str().ok_or_else(|| self.expected("a string"))
    }

    pub fn string(self) -> Result<String> {
        self.str().map(str::to_owned)
    }

    pub fn column(self) -> Result<String> {
        let name = self.string()?;
        check_column_name(name.as_bytes(), self.code)?;
        Ok(name)
    }

    pub fn columns(self) -> Result<Vec<String>> {
        self.list(Self::column)
    }

    pub fn bool(self) -> Result<bool> {
        match self.value() {
            Value::Bool(flag) => Ok(flag),
            _ => Err(self.expected("true or false")),
        }
    }

    pub fn integer(self, range: RangeInclusive<i64>) -> Result<i64> {
        let number = self.value().as_integer().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            self.refuse(format_args!("must be a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn number(self) -> Result<f64> {
        self.value()
            .as_number()
            .filter(|number| number.is_finite())
            .ok_or_else(|| self.refuse(format_args!("must be a finite number")))
    }

    /// A number that is not negative.
    pub fn amount(self) -> Result<f64> {
        Some(self.number()?)
            .filter(|number| *number >= 0.0)
            .ok_or_else(|| self.refuse(format_args!("must not be negative")))
    }

    pub fn absent(self) -> Self {
        Self { packed: Packed::ABSENT, ..self }
    }

    /// Of an object, whatever else that has.
    pub fn field(self, name: &'a str) -> Result<Self> {
        Ok(Options { parent: self, fields: self.fields()? }.required(name))
    }

    pub fn one_or_more<T>(self, mut parse: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        if let Value::Array(_) = self.value() { self.list(parse) } else { Ok(vec![parse(self)?]) }
    }

    /// A number of things, at least `least`. `Infinity` is as many as there are.
    pub fn count(self, least: i64) -> Result<usize> {
        match self.value() {
            Value::Double(f64::INFINITY) => Ok(usize::MAX),
            _ => Ok(self.integer(least..=limits::SAFE_INTEGER)?.try_into().unwrap_or(usize::MAX)),
        }
    }

    /// A version: a `Date`, or milliseconds since 1970.
    pub fn time(self) -> Result<i64> {
        match self.value() {
            Value::Date { millis: millis @ 0.., .. } => Ok(millis),
            _ => self.integer(0..=limits::LATEST_TIME),
        }
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let given = self.value().as_str();
        choices.iter().find(|choice| Some(choice.0) == given).map(|choice| choice.1).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|choice| choice.0).collect();
            self.refuse(format_args!("must be one of \"{}\"", names.join("\", \"")))
        })
    }

    pub(super) fn arguments(self) -> Result<Arguments<'a>> {
        match self.value() {
            Value::Array(items) => Ok(Arguments { parent: self, items }),
            _ => Err(self.expected("an array")),
        }
    }

    pub fn list<T>(self, mut parse: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        let mut parsed = Vec::new();
        for packed in self.arguments()?.items {
            let item = parse(Self { packed, ..self });
            parsed.push(item.map_err(|error| error.at_index(parsed.len()))?);
        }
        Ok(parsed)
    }

    fn fields(self) -> Result<Fields<'a>> {
        match self.value() {
            Value::Object(fields) => Ok(fields),
            _ => Err(self.expected("a plain object")),
        }
    }

    pub fn object(self) -> Result<Owned> {
        self.fields().map(|_| self.owned())
    }

    /// The fields of an object, each named after its key.
    pub fn entries(self) -> Result<impl Iterator<Item = (&'a str, Self)>> {
        Ok(self.fields()?.map(move |(name, packed)| {
            let name = str::from_utf8(name).unwrap_or_default();
            (name, Self { packed, name, ..self })
        }))
    }

    /// An object with none but the `known` fields. `undefined` is one with no fields.
    pub fn options(self, known: &[&str]) -> Result<Options<'a>> {
        let fields = if self.is_absent() { Fields::default() } else { self.fields()? };
        match { fields }.find(|field| !known.iter().any(|name| name.as_bytes() == field.0)) {
            Some((name, _)) => Err(self.refuse(format_args!(
                "has no option {}; it takes {}",
                quoted(name),
                known.join(", ")
            ))),
            None => Ok(Options { parent: self, fields }),
        }
    }
}

pub fn check_column_name(name: &[u8], code: Code) -> Result<()> {
    if (1..=limits::COLUMN_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    let complaint = format_args!("a column's name takes 1 to {} bytes", limits::COLUMN_NAME_BYTES);
    Err(Error::new(code, complaint).in_column(name))
}

#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    parent: Input<'a>,
    items: Items<'a>,
}

impl<'a> Arguments<'a> {
    /// An array of those that have not been taken.
    pub fn rest(&self) -> Owned {
        Value::Array(self.items).into()
    }

    /// The next argument; `undefined` if there are no more.
    pub fn take(&mut self, name: &'a str) -> Input<'a> {
        Input { packed: self.items.next().unwrap_or(Packed::ABSENT), name, ..self.parent }
    }
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    parent: Input<'a>,
    fields: Fields<'a>,
}

impl<'a> Options<'a> {
    /// The option; `undefined` if it was not given.
    pub fn required(self, name: &'a str) -> Input<'a> {
        Input { packed: self.fields.get(name.as_bytes()).unwrap_or(Packed::ABSENT), name, ..self.parent }
    }

    /// Even if as `undefined`.
    pub fn is_given(mut self, name: &str) -> bool {
        self.fields.any(|field| field.0 == name.as_bytes())
    }

    pub fn get(self, name: &'a str) -> Option<Input<'a>> {
        Some(self.required(name)).filter(|input| !input.is_absent())
    }

    pub fn parse<T>(self, name: &'a str, parse: impl FnOnce(Input<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(name).map(parse).transpose()
    }

    pub fn flag(self, name: &'a str) -> Result<bool> {
        self.get(name).map_or(Ok(false), Input::bool)
    }
}
