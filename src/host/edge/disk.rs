//! An ordered store on a Durable Object's SQLite.
//!
//! A row there takes at most 2 MB, so a longer value is cut: `entries` has its start, and `parts` the rest.

use std::cell::Cell;

use wasm_bindgen::prelude::*;

use crate::error;
use crate::kv::{Direction, Entries, KeyRange};
use crate::model::codec::{Reader, compare};
use crate::model::{Error, Result};
use crate::service::edge::Disk;

const PART_BYTES: usize = 1 << 20;
const MOST_PARAMETERS: usize = 100;
const PAGE_BYTES: usize = 2 << 20;

#[wasm_bindgen]
extern "C" {
    /// Parameters and results are blobs, each after its length as a u32.
    pub type Sql;

    /// Stops after the row that brings its result past `most` bytes.
    #[wasm_bindgen(method, catch)]
    fn query(this: &Sql, text: &str, parameters: &[u8], most: usize)
    -> std::result::Result<Vec<u8>, JsValue>;

    /// One transaction. Each statement takes as many parameters as its count says.
    #[wasm_bindgen(method, catch)]
    fn write(
        this: &Sql,
        texts: Vec<String>,
        counts: &[usize],
        parameters: &[u8],
    ) -> std::result::Result<(), JsValue>;

    #[wasm_bindgen(method)]
    fn size(this: &Sql) -> f64;

    #[wasm_bindgen(method, js_name = wakeAt)]
    fn wake_at(this: &Sql, millis: f64);
}

fn failed(cause: JsValue) -> Error {
    match String::from(js_sys::Object::from(cause).to_string()) {
        cause if cause.contains("SQLITE_FULL") => error!(QuotaExceeded, "the shard is full"),
        cause => error!(StorageUnavailable, "the shard's storage failed: {cause}"),
    }
}

fn framed<'a>(blobs: impl IntoIterator<Item = &'a [u8]>, out: &mut Vec<u8>) -> usize {
    blobs
        .into_iter()
        .map(|blob| [&(blob.len() as u32).to_le_bytes(), blob].map(|bytes| out.extend_from_slice(bytes)))
        .count()
}

fn marks(each: &str, count: usize) -> String {
    vec![each; count].join(",")
}

pub struct SqlDisk {
    sql: Sql,
    /// Until a value has been cut, no write needs to delete parts.
    has_parts: Cell<bool>,
}

#[derive(Default)]
struct Script {
    texts: Vec<String>,
    counts: Vec<usize>,
    parameters: Vec<u8>,
}

impl Script {
    /// `text` is given the marks for as many `rows` as a statement takes.
    fn add<const N: usize>(&mut self, text: fn(String) -> String, rows: &[[&[u8]; N]]) {
        for rows in rows.chunks(MOST_PARAMETERS / N) {
            self.texts.push(text(marks(&format!("({})", marks("?", N)), rows.len())));
            self.counts.push(framed(rows.iter().flatten().copied(), &mut self.parameters));
        }
    }
}

impl SqlDisk {
    pub fn open(sql: Sql) -> Result<Self> {
        let tables = [
            "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID",
            "CREATE TABLE IF NOT EXISTS parts (key BLOB, part BLOB, value BLOB NOT NULL, PRIMARY KEY (key, part))",
        ];
        sql.write(tables.map(String::from).into(), &[0; 2], &[]).map_err(failed)?;
        let has_parts = !sql.query("SELECT key FROM parts LIMIT 1", &[], 1).map_err(failed)?.is_empty();
        Ok(Self { sql, has_parts: Cell::new(has_parts) })
    }

    /// Of a query for two columns.
    fn rows(
        &self,
        text: &str,
        parameters: &[&[u8]],
        most: usize,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut packed = Vec::new();
        framed(parameters.iter().copied(), &mut packed);
        let result = self.sql.query(text, &packed, most).map_err(failed)?;
        let mut reader = Reader(&result);
        let mut blob = || reader.array().and_then(|length| reader.take(u32::from_le_bytes(length) as usize));
        std::iter::from_fn(|| blob().zip(blob())).try_for_each(|(key, value)| visit(key, value))
    }

    fn entries(&self, text: &str, parameters: &[&[u8]], most: usize, out: &mut Entries) -> Result<()> {
        self.rows(text, parameters, most, |key, start| {
            if start.len() < PART_BYTES {
                out.push(key, Some(start));
                return Ok(());
            }
            let mut value = start.to_vec();
            self.rows(
                "SELECT part, value FROM parts WHERE key = ? ORDER BY part",
                &[key],
                usize::MAX,
                |_, part| {
                    value.extend(part);
                    Ok(())
                },
            )?;
            out.push(key, Some(&value));
            Ok(())
        })
    }
}

impl Disk for SqlDisk {
    fn get(&self, keys: &[&[u8]]) -> Result<Entries> {
        let (mut found, mut all) = (Entries::default(), Entries::default());
        for keys in keys.chunks(MOST_PARAMETERS) {
            self.entries(
                &format!("SELECT key, value FROM entries WHERE key IN ({})", marks("?", keys.len())),
                keys,
                usize::MAX,
                &mut found,
            )?;
        }
        found.sort();
        keys.iter().for_each(|key| all.push(key, found.find(key).and_then(|at| found.value(at))));
        Ok(all)
    }

    fn scan(&self, range: &KeyRange, direction: Direction, most: usize) -> Result<Entries> {
        let (order, mut page) =
            (if direction == Direction::Forward { "ASC" } else { "DESC" }, Entries::default());
        let text = format!(
            "SELECT key, value FROM entries WHERE key >= ? AND key < ? ORDER BY key {order} LIMIT {most}"
        );
        if compare(&range.start, &range.end).is_lt() {
            // An empty blob would be bound as NULL.
            self.entries(
                &text,
                &[range.start.get(..).filter(|it| !it.is_empty()).unwrap_or(&[0]), &range.end],
                PAGE_BYTES,
                &mut page,
            )?;
        }
        Ok(page)
    }

    fn write(&self, writes: &Entries) -> Result<()> {
        let (mut puts, mut deletes, mut parts) = (Vec::new(), Vec::new(), Vec::new());
        let numbers: Vec<_> = (0..=u8::MAX).collect();
        for (key, value) in writes.iter() {
            let Some(value) = value else {
                deletes.push([key]);
                continue;
            };
            puts.push([key, &value[..value.len().min(PART_BYTES)]]);
            parts.extend(
                value
                    .chunks(PART_BYTES)
                    .zip(numbers.chunks(1))
                    .skip(1)
                    .map(|(part, number)| [key, number, part]),
            );
        }
        let mut script = Script::default();
        if self.has_parts.replace(self.has_parts.get() || !parts.is_empty()) {
            script.add(
                |marks| format!("DELETE FROM parts WHERE key IN ({marks})"),
                &writes.iter().map(|entry| [entry.0]).collect::<Vec<_>>(),
            );
        }
        script.add(|marks| format!("DELETE FROM entries WHERE key IN ({marks})"), &deletes);
        script.add(|marks| format!("INSERT OR REPLACE INTO entries VALUES {marks}"), &puts);
        parts
            .chunks(1)
            .for_each(|part| script.add(|marks| format!("INSERT INTO parts VALUES {marks}"), part));
        self.sql.write(script.texts, &script.counts, &script.parameters).map_err(failed)
    }

    fn size(&self) -> u64 {
        self.sql.size() as u64
    }

    fn wake_at(&self, millis: i64) {
        self.sql.wake_at(millis as f64);
    }
}
