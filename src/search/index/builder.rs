//! Makes one segment of rows that come in key order.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::column::Column;
use super::dictionary::{Collation, DictionaryWriter, Postings};
use super::segment::PAGE_BYTES;
use super::{Address, Part, Summary, own_field};
use crate::kv::Entries;
use crate::model::codec::put_varint;
use crate::model::order;
use crate::model::search::{FieldKind, SearchSpec};
use crate::model::value::{Owned, Value};
use crate::search::analysis::{GAP, tokenize};
use crate::search::fields;
use crate::search::geo::Point;
use crate::table::Row;

pub const MOST_ROWS: usize = 32_768;
pub const MOST_BYTES: u64 = 4 << 20;

/// One term's lists so far. Its last document is added to the postings when the next comes.
#[derive(Default)]
struct Lists {
    postings: Vec<u8>,
    positions: Vec<u8>,
    written: u32,
    document: u32,
    times: u32,
    position: u32,
}

impl Lists {
    fn flush(&mut self) {
        if self.times > 0 {
            Postings::put(&mut self.postings, self.document - self.written, self.times);
        }
        (self.written, self.times, self.position) = (self.document, 0, 0);
    }
}

#[derive(Default)]
struct FieldBuilder {
    terms: Entries,
    by_hash: HashTable<u32>,
    hasher: RandomState,
    lists: Vec<Lists>,
    values: Vec<(u32, f64)>,
    vectors: Vec<u8>,
}

impl FieldBuilder {
    /// Gives the term's number, in order of first sight.
    #[inline]
    fn add_term(&mut self, term: &[u8], document: u32, position: Option<u32>) -> usize {
        let (terms, hasher) = (&self.terms, &self.hasher);
        let hash = hasher.hash_one(term);
        let number = match self.by_hash.find(hash, |&known| terms.key(known as usize) == term) {
            Some(&known) => known as usize,
            None => {
                self.by_hash
                    .insert_unique(hash, terms.len() as u32, |&it| hasher.hash_one(terms.key(it as usize)));
                self.terms.push(term, None);
                self.lists.push(Lists::default());
                self.lists.len() - 1
            }
        };
        let lists = &mut self.lists[number];
        if lists.document != document {
            lists.flush();
            lists.document = document;
        }
        lists.times += 1;
        if let Some(position) = position {
            put_varint(
                &mut lists.positions,
                (position - std::mem::replace(&mut lists.position, position)).into(),
            );
        }
        number
    }

    /// Gives each term's place in order, by its number.
    fn write_terms(&mut self, field: usize, put: &mut dyn FnMut(Part, usize, &[u8])) -> Vec<u32> {
        let (mut sorted, collation): (Vec<usize>, _) =
            ((0..self.terms.len()).collect(), Collation::of(field));
        sorted
            .sort_unstable_by(|&left, &right| collation.compare(self.terms.key(left), self.terms.key(right)));
        let (mut writer, mut places) = (DictionaryWriter::default(), vec![0; sorted.len()]);
        for (place, number) in (0..).zip(sorted) {
            let mut lists = self.lists.get_mut(number).map(std::mem::take).unwrap_or_default();
            lists.flush();
            writer.add(self.terms.key(number), &lists.postings, &lists.positions);
            places[number] = place;
        }
        put(Part::Directory, 0, &writer.directory);
        writer.blocks.iter().enumerate().for_each(|(at, block)| put(Part::Terms, at, block));
        for (part, stream) in [(Part::Postings, &writer.postings), (Part::Positions, &writer.positions)] {
            stream.chunks(PAGE_BYTES).enumerate().for_each(|(at, page)| put(part, at, page));
        }
        places
    }
}

pub struct Builder<'a> {
    spec: &'a SearchSpec,
    /// Older cells have expired.
    live_from: i64,
    fields: Vec<FieldBuilder>,
    keys: FieldBuilder,
    oldest: FieldBuilder,
    mistyped: FieldBuilder,
    bytes: u64,
    /// The newest version that was left out as expired.
    pub horizon: Option<i64>,
}

/// Visits the values at the end of `path`, through any arrays on the way. `null` is no value.
pub fn each_value<'v>(
    value: Value<'v>,
    path: &[String],
    keeps_arrays: bool,
    visit: &mut dyn FnMut(Option<Value<'v>>),
) {
    match (value, path) {
        (Value::Null, _) => {}
        (Value::Array(items), [])
            if keeps_arrays && { items }.next().is_some_and(|it| it.value().as_number().is_some()) =>
        {
            visit(Some(value))
        }
        (Value::Array(items), _) => {
            items.for_each(|item| each_value(item.value(), path, keeps_arrays, visit))
        }
        (_, []) => visit(Some(value)),
        (Value::Object(fields), [name, rest @ ..]) => fields
            .get(name.as_bytes())
            .iter()
            .for_each(|field| each_value(field.value(), rest, keeps_arrays, visit)),
        _ => visit(None),
    }
}

impl<'a> Builder<'a> {
    pub fn new(spec: &'a SearchSpec, live_from: i64) -> Self {
        let (fields, (keys, oldest, mistyped)) =
            (spec.fields.iter().map(|_| FieldBuilder::default()).collect(), Default::default());
        Self { spec, live_from, fields, keys, oldest, mistyped, bytes: 0, horizon: None }
    }

    pub fn rows(&self) -> usize {
        self.keys.terms.len()
    }

    pub fn is_full(&self) -> bool {
        self.rows() >= MOST_ROWS || self.bytes >= MOST_BYTES
    }

    /// The row must show its expired cells too, so that it is known which were left out.
    pub fn add(&mut self, row: &Row<'_>) {
        let (marker, live_from) = (row.expiring_version(), if row.is_pending() { 0 } else { self.live_from });
        if marker < live_from {
            return self.horizon = self.horizon.max(Some(marker));
        }
        let (document, mut oldest, mut buffer) = (self.rows() as u32, marker, Vec::new());
        self.keys.terms.push(row.key(), None);
        self.bytes += row.key().len() as u64;
        let (spec, mut previous) = (self.spec, None);
        for (name, part) in row.key_parts() {
            for id in spec.readers_of(name.as_bytes()) {
                self.add_field(id, document, order::decode_key_part(part, &mut buffer), 1);
            }
        }
        for cell in row.versions().filter(|cell| previous.replace(cell.column.name) != Some(cell.column.name))
        {
            for id in spec.readers_of(cell.column.name) {
                if cell.version < live_from {
                    self.horizon = self.horizon.max(Some(cell.version));
                    continue;
                }
                (oldest, self.bytes) = (oldest.min(cell.version), self.bytes + cell.value.0.len() as u64);
                let parsed = fields::as_json(&spec.fields[id], cell.value.value());
                self.add_field(id, document, parsed.as_ref().map_or(cell.value.value(), Owned::value), 1);
            }
        }
        self.oldest.values.push((document, if row.is_pending() { f64::MAX } else { oldest as f64 }));
    }

    /// `outer` is what the first `steps` of the field's path have led to.
    fn add_field(&mut self, id: usize, document: u32, outer: Value<'_>, steps: usize) {
        let (field, mut position, mut length) = (&self.spec.fields[id], 0, None);
        let is_vector = matches!(field.kind, FieldKind::Vector { .. });
        each_value(outer, &field.path[steps..], is_vector, &mut |value| {
            let is_taken = match (&field.kind, value) {
                (FieldKind::Text(analyzer), Some(value)) if let Some(text) = value.as_str() => {
                    let own = &mut self.fields[id];
                    let count = tokenize(analyzer, text, &mut |token| {
                        _ = own.add_term(token.term.as_bytes(), document, Some(position + token.position))
                    });
                    (position, length) = (position + count + GAP, Some(length.unwrap_or(0) + count));
                    Some(())
                }
                (_, value) => value.and_then(|value| self.add_value(id, document, value)),
            };
            if is_taken.is_none() {
                self.mistyped.add_term(field.name.as_bytes(), self.keys.terms.len() as u32 - 1, None);
            }
        });
        self.fields[id].values.extend(length.map(|length| (document, f64::from(length))));
    }

    /// `None` if the field does not take such a value.
    fn add_value(&mut self, id: usize, document: u32, value: Value<'_>) -> Option<()> {
        let (spec, own) = (self.spec, &mut self.fields[id]);
        let number = match &spec.fields[id].kind {
            FieldKind::Keyword => own.add_term(&fields::keyword(value)?, document, None) as f64,
            FieldKind::GeoPoint => {
                let point = Point::of(value)?;
                own.values.push((document, point.lat));
                point.lon
            }
            FieldKind::Vector { dimensions, .. } => {
                let vector = fields::vector(value, *dimensions)?;
                own.vectors.extend(vector.iter().flat_map(|it| it.to_le_bytes()));
                vector.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>().sqrt()
            }
            FieldKind::Nested if matches!(value, Value::Object(_)) => {
                let object = own.values.len() as u32;
                own.values.push((object, document.into()));
                let within = (id..spec.fields.len()).filter(|&inner| spec.fields[inner].scope == Some(id));
                within.for_each(|inner| self.add_field(inner, object, value, 0));
                return Some(());
            }
            kind => fields::number(kind, fields::as_date(&spec.fields[id].formats, value))?,
        };
        own.values.push((document, number));
        Some(())
    }

    pub fn finish(self, id: u64, store: &mut dyn FnMut(Address, &[u8])) -> Summary {
        let rows = self.rows() as u32;
        let oldest = self.oldest.values.iter().map(|it| it.1 as i64).min().unwrap_or(i64::MAX);
        let documents: Vec<u32> = self
            .spec
            .fields
            .iter()
            .enumerate()
            .map(|(at, field)| {
                let scope = if field.kind == FieldKind::Nested { Some(at) } else { field.scope };
                scope.map_or(rows, |scope| self.fields[scope].values.len() as u32)
            })
            .collect();
        let own = [
            (own_field::KEY, self.keys),
            (own_field::OLDEST, self.oldest),
            (own_field::MISTYPED, self.mistyped),
        ];
        for (field, mut builder) in self.fields.into_iter().enumerate().chain(own) {
            let mut put = |part, page, bytes: &[u8]| store(Address { segment: id, part, field, page }, bytes);
            let places = builder.write_terms(field, &mut put);
            if self.spec.fields.get(field).is_some_and(|it| it.kind == FieldKind::Keyword) {
                builder.values.iter_mut().for_each(|value| value.1 = places[value.1 as usize].into());
            }
            let count =
                documents.get(field).copied().unwrap_or(if builder.values.is_empty() { 0 } else { rows });
            put(Part::Column, 0, &Column::encode(count, &builder.values));
            builder
                .vectors
                .chunks(PAGE_BYTES)
                .enumerate()
                .for_each(|(at, page)| put(Part::Vectors, at, page));
        }
        Summary { id, rows, deleted: 0, bytes: self.bytes, oldest }
    }
}
