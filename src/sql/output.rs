//! Gives a select's rows to a sink, as objects.

use hashbrown::HashMap;
use xxhash_rust::xxh64::xxh64;

use super::functions::size;
use super::plan::Column;
use super::run::Consumer;
use crate::bail;
use crate::kv::{CONTINUE, Flow};
use crate::model::Result;
use crate::model::value::Value;
use crate::table::Sink;

const MOST_BYTES: usize = 256 << 20;

pub struct Objects<'a> {
    columns: &'a [Column],
    sink: &'a mut dyn Sink,
    names: Names,
    bytes: usize,
    /// For a watch, of the rows so far.
    pub digest: Option<u64>,
}

/// Numbers the names, so that a sink sends each once.
#[derive(Default)]
struct Names {
    numbers: HashMap<Vec<u8>, usize>,
    /// Each with the last row that had it.
    all: Vec<(Vec<u8>, u64)>,
    row: u64,
}

impl Names {
    /// A name that the row has already gets its source before it. `likely` is a guess at its number.
    fn claim(&mut self, name: &[u8], source: &str, likely: usize) -> usize {
        let number = match self.all.get(likely) {
            Some((known, _)) if known == name => likely,
            _ => *self.numbers.entry_ref(name).or_insert_with(|| {
                self.all.push((name.to_vec(), 0));
                self.all.len() - 1
            }),
        };
        match std::mem::replace(&mut self.all[number].1, self.row) == self.row {
            true if source.is_empty() => number,
            true => self.claim(&[source.as_bytes(), b".", name].concat(), "", likely),
            false => number,
        }
    }
}

/// A row's names and values, with each `*` spread out.
pub fn fields<'a>(
    columns: &'a [Column],
    row: &'a [Value<'a>],
) -> impl Iterator<Item = (&'a Column, &'a [u8], Value<'a>)> {
    columns.iter().zip(row).flat_map(|(column, &value)| {
        let spread = if let (Some(_), Value::Object(fields)) = (&column.spread, value) {
            fields
        } else {
            Default::default()
        };
        let own = column.spread.is_none().then_some((column, column.name.as_bytes(), value));
        own.into_iter().chain(spread.map(move |(name, field)| (column, name, field.value())))
    })
}

impl<'a> Objects<'a> {
    pub fn new(columns: &'a [Column], sink: &'a mut dyn Sink, is_watched: bool) -> Self {
        Self { columns, sink, names: Names::default(), bytes: 0, digest: is_watched.then_some(0) }
    }
}

impl Consumer for Objects<'_> {
    fn take(&mut self, row: &[Value<'_>]) -> Result<Flow> {
        if let Some(digest) = &mut self.digest {
            let mut bytes = Vec::new();
            row[..self.columns.len()]
                .iter()
                .for_each(|&value| crate::model::order::encode(value, &mut bytes));
            *digest = xxh64(&bytes, *digest);
        }
        self.bytes += row.iter().map(|&value| 16 + size(value)).sum::<usize>();
        if self.bytes > MOST_BYTES {
            bail!(LimitExceeded, "the result would take more than 256 MiB; read it in parts");
        }
        let (names, columns) = (&mut self.names, self.columns);
        names.row += 1;
        self.sink
            .object(&mut |put| {
                for (at, (column, name, value)) in fields(columns, row).enumerate() {
                    let number = names.claim(name, &column.source, at);
                    put(number, &names.all[number].0, value);
                }
            })
            .and(CONTINUE)
    }

    fn restart(&mut self) {
        self.digest = self.digest.and(Some(0));
        self.bytes = 0;
        self.sink.reset();
    }
}
