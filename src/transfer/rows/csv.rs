//! Rows out of a CSV file. Its first reading learns the columns' types, and its second uses them.

use hashbrown::{HashMap, HashSet};

use super::guess::Guess;
use super::records::{Records, restore};
use super::scalar::{Habits, Type};
use super::{AZURE_KEYS, Emit, Layout};
use crate::model::error::quoted;
use crate::model::key::KeyType;
use crate::model::pack::{Packer, Writer};
use crate::model::{Error, Result};
use crate::{bail, error};

pub const TYPE_SUFFIX: &str = "@type";
/// Titles and notes may take this many lines above the header.
const HEADER_LINES: usize = 100;

struct Column {
    name: String,
    field: usize,
    /// The field that gives each value's type.
    type_field: Option<usize>,
    /// By the table's key, its rows or the caller.
    known: Option<Type>,
    guess: Guess,
    /// After the first reading.
    settled: Option<(Type, Habits)>,
}

pub struct Sheet {
    delimiter: u8,
    records: Records,
    header: Header,
}

struct Header {
    line: usize,
    fields: Vec<String>,
    is_spaced: bool,
    columns: Vec<Column>,
}

/// The first line that names the key's columns, and whether it has a space after each separator.
fn find_header(head: &[u8], delimiter: u8, layout: &Layout) -> Result<Option<(usize, Vec<String>, bool)>> {
    let (mut records, mut found) = (Records::new(delimiter), None);
    let needed = || layout.key.iter().filter(|column| column.kind != KeyType::AutoIncrement);
    let mut look = |line, fields: &[&str]| {
        // An export gives a column of types to a name that has to keep its spaces.
        let is_exact = |field: &str| {
            field != field.trim()
                && field.strip_suffix(TYPE_SUFFIX).map_or_else(
                    || fields.contains(&&*format!("{field}{TYPE_SUFFIX}")),
                    |base| fields.contains(&base),
                )
        };
        let names: Vec<String> = fields
            .iter()
            .map(|field| restore(if is_exact(field) { field } else { field.trim() }).into())
            .collect();
        let is_spaced =
            fields.len() > 1 && fields[1..].iter().all(|field| field.starts_with(' ') && !is_exact(field));
        if found.is_none()
            && needed().all(|column| names.iter().any(|name| layout.column_named(name) == column.name))
        {
            found = Some((line, names, is_spaced));
        }
        Ok(())
    };
    for line in head.split_inclusive(|byte| b"\r\n".contains(byte)).take(2 * HEADER_LINES).chain([&b"\n"[..]])
    {
        if let Err(error) = records.feed(line, &mut look) {
            return found.ok_or(error).map(Some);
        }
    }
    Ok(found)
}

fn check_distinct<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    let twice = names.find(|name| !name.is_empty() && !seen.insert(*name));
    twice.map_or(Ok(()), |name| Err(error!(InvalidFile, "the header has it twice").in_column(name)))
}

impl Header {
    fn new(line: usize, fields: Vec<String>, is_spaced: bool, layout: &Layout) -> Result<Self> {
        check_distinct(fields.iter())?;
        let positions: HashMap<_, _> = fields.iter().map(String::as_str).zip(0..).collect();
        let is_type =
            |name: &str| name.strip_suffix(TYPE_SUFFIX).is_some_and(|base| positions.contains_key(base));
        let is_own_timestamp = positions.contains_key("Timestamp@type");
        // Azure sets it, as a server here does.
        let is_azures = |name: &str| {
            name == "Timestamp"
                && !is_own_timestamp
                && AZURE_KEYS.iter().all(|key| positions.contains_key(key))
        };
        let column = |(field, given): (usize, &String)| {
            let name = Some(layout.column_named(given))
                .filter(|name| !positions.contains_key(name))
                .unwrap_or(given);
            Column {
                name: name.to_owned(),
                field,
                type_field: positions.get(&*format!("{given}{TYPE_SUFFIX}")).copied(),
                known: layout.type_of(name).or(layout.holds_text(name).then_some(Type::String)),
                guess: Guess::given(layout.leanings),
                settled: None,
            }
        };
        let columns: Vec<_> = fields
            .iter()
            .enumerate()
            .filter(|(_, name)| !is_type(name) && !is_azures(name))
            .map(column)
            .collect();
        check_distinct(columns.iter().map(|column| &column.name))?;
        drop(positions);
        Ok(Self { line, fields, is_spaced, columns })
    }

    fn row(&mut self, line: usize, fields: &[&str], layout: &Layout, emit: &mut Emit<'_>) -> Result<()> {
        let is_blank = |field: &&str| field.trim().is_empty();
        let wanted = self.fields.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if line <= self.line || fields.iter().all(is_blank) {
            return Ok(());
        } else if fields.len() < wanted || !fields[wanted..].iter().all(is_blank) {
            bail!(
                InvalidFile,
                "it has {} fields, and the header on line {} has {wanted}",
                fields.len(),
                self.line
            );
        } else if *fields == self.fields && self.columns.iter().any(|it| it.guess.kind() != Type::String) {
            bail!(InvalidFile, "the header is repeated");
        }
        let trimmed: Vec<_> =
            fields.iter().filter(|_| self.is_spaced).map(|field| field.trim_start_matches(' ')).collect();
        let fields = if self.is_spaced { &trimmed } else { fields };
        let mut row = Packer::default();
        row.open_object();
        for column in self.columns.iter_mut().filter(|column| column.field < wanted) {
            column.add(line, fields, layout, &mut row).map_err(|error| match column.name.is_empty() {
                true => {
                    error!(InvalidFile, "field {} has a value, and no name in the header", column.field + 1)
                }
                false => error.in_column(&column.name),
            })?;
        }
        row.close_object();
        emit(row.finish())
    }
}

impl Column {
    fn add(&mut self, line: usize, fields: &[&str], layout: &Layout, row: &mut Packer) -> Result<()> {
        let noted = self.type_field.map(|at| fields[at].trim()).filter(|name| !name.is_empty());
        let (text, noted) = (fields[self.field], noted.map(Type::named).transpose()?);
        let kind = noted.or(self.settled.map(|it| it.0)).or(self.known);
        if text.is_empty() && !matches!(noted, Some(Type::String | Type::Binary))
            || text.trim().is_empty()
                && noted.is_none()
                && (kind != Some(Type::String) || self.name.is_empty())
        {
            return Ok(());
        } else if self.name.is_empty() {
            bail!(InvalidFile, "it has no name");
        }
        let kind = kind.unwrap_or(Type::String);
        let text = if kind.is_free_text() { restore(text) } else { text.into() };
        let value = match (noted, self.settled) {
            (Some(_), _) => kind.parse(&text, layout.habits())?,
            (None, Some((_, habits))) => kind.parse(&text, habits)?,
            (None, None) => {
                self.guess.add(line, &text, self.known);
                let value = kind.parse(&text, self.guess.likely_habits())?;
                if matches!(kind, Type::Number | Type::Double | Type::Bigint | Type::Date)
                    && self.guess.kind() == Type::String
                {
                    bail!(InvalidValue, "{} is not spelt as the values above it are", quoted(&*text));
                }
                value
            }
        };
        row.name(&self.name).packed(value.packed());
        Ok(())
    }
}

impl Sheet {
    /// `head` is the start of the file, which is still to be fed.
    pub fn new(head: &[u8], layout: &Layout) -> Result<Self> {
        let mut found = Vec::new();
        for delimiter in *b",;\t|" {
            found.extend(find_header(head, delimiter, layout)?.map(|header| (header, delimiter)));
        }
        let best = found.into_iter().min_by_key(|((line, names, _), _)| (*line, usize::MAX - names.len()));
        let ((line, names, is_spaced), delimiter) = best.ok_or_else(|| no_header(layout))?;
        let header = Header::new(line, names, is_spaced, layout).map_err(|error| error.on_line(line))?;
        Ok(Self { delimiter, records: Records::new(delimiter), header })
    }

    pub fn feed(&mut self, chunk: &[u8], layout: &Layout, emit: &mut Emit<'_>) -> Result<()> {
        self.records.feed(chunk, &mut |line, fields| self.header.row(line, fields, layout, emit))
    }

    pub fn end(&mut self, layout: &Layout, emit: &mut Emit<'_>) -> Result<()> {
        self.records.end(&mut |line, fields| self.header.row(line, fields, layout, emit))?;
        self.records = Records::new(self.delimiter);
        let leanings = layout.leanings.or_from(self.header.columns.iter().map(|column| &column.guess));
        for column in &mut self.header.columns {
            let habits = column
                .guess
                .habits(leanings, self.delimiter)
                .map_err(|error| error.in_column(&column.name))?;
            column.settled = Some((column.known.unwrap_or(column.guess.kind()), habits));
        }
        Ok(())
    }
}

fn no_header(layout: &Layout) -> Error {
    let names: Vec<_> = layout.key.iter().map(|column| quoted(&column.name).to_string()).collect();
    error!(
        InvalidFile,
        "none of the first {HEADER_LINES} lines is a header with the key's columns, {}",
        names.join(" and ")
    )
}
