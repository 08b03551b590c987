//! Whole tables on their way out of one database and into another, a piece at a time.
//!
//! A table that is coming in is staged, and no reader sees it until one commit shows them all.

use std::rc::Rc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::catalog::{Replica, Table};
use super::dictionary::Dictionary;
use super::index::Scratch;
use super::keyspace::{self, Id, Kind};
use super::read::row_key;
use super::record::{Cell, Header, Record};
use super::row::{Row, key_object};
use super::view::View;
use crate::kv::{CONTINUE, KeyRange, STOP, Snapshot};
use crate::model::codec::{Reader, put_sized};
use crate::model::error::quoted;
use crate::model::exchange::FIRST_PROVISIONAL;
use crate::model::pack::{Packer, Writer};
use crate::model::parse::{self, check_column_name};
use crate::model::schema::{TableChange, TableSpec, TunnelSpec};
use crate::model::value::{Owned, Packed, Value};
use crate::model::{Code, Error, Result, key, limits, order};
use crate::{bail, error};

const PIECE_BYTES: usize = 1 << 20;
const CLOCK_SLACK_MILLIS: i64 = 1000;
const ABANDONED_MILLIS: i64 = 3_600_000;

/// What a table has besides its rows. [`Piece::Unsent`] names each by its position here.
const UNSENT: [Kind; 8] = [
    Kind::Replica,
    Kind::Counter,
    Kind::Outbox,
    Kind::Confirmed,
    Kind::Rename,
    Kind::Rejected,
    Kind::Pending,
    Kind::Accepted,
];

/// `Bytes` here are sized keys and sized values, in turn.
#[derive(Serialize, Deserialize)]
pub enum Piece {
    Table(Box<Definition>),
    Rows(Bytes),
    Unsent(u8, Bytes),
    /// Of a backup: the store's own.
    Entries(Bytes),
    End,
}

#[derive(Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    /// As `createTable` takes it.
    spec: Owned,
    /// The names that its records refer to by number.
    columns: Dictionary,
    tunnels: Vec<TunnelSpec>,
    replica: Option<Replica>,
    is_detached: bool,
    foreign: Vec<(String, Vec<u8>)>,
}

/// Where a table's next piece starts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub enum Place {
    #[default]
    Start,
    RowsAfter(Vec<u8>),
    UnsentFrom(u8, Vec<u8>),
}

pub fn pairs(bytes: &[u8]) -> impl Iterator<Item = Result<(&[u8], &[u8])>> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || {
        let pair = (!reader.0.is_empty()).then(|| reader.sized().zip(reader.sized()))?;
        Some(pair.ok_or_else(|| {
            reader = Reader::default();
            malformed()
        }))
    })
}

pub fn malformed() -> Error {
    error!(InvalidFile, "the file has been altered: its contents are malformed")
}

fn owner(table: &Table, kind: Kind) -> Id {
    if kind == Kind::Confirmed { table.id } else { table.lineage }
}

fn spec_of(table: &Table) -> Owned {
    let (mut out, settings) = (Packer::default(), table.settings);
    out.open_object();
    out.name("key")
        .packed(Owned::object(table.key.iter().map(|it| (&it.name, Owned::text(it.kind.name())))).packed());
    out.name("maxVersions").number(settings.max_versions.into());
    settings.ttl_seconds.iter().for_each(|&seconds| out.name("ttlSeconds").number(seconds));
    settings
        .max_version_offset_seconds
        .iter()
        .for_each(|&seconds| out.name("maxVersionOffsetSeconds").number(seconds));
    out.name("allowUpdates").value(Value::Bool(settings.allow_updates));
    out.name("indexes").open_object();
    for spec in table.indexes.iter().map(|index| &index.spec) {
        out.name(&spec.name).open_object();
        out.name("key").list(&spec.key, Packer::string);
        spec.include.iter().for_each(|include| out.name("include").list(include, Packer::string));
        out.close_object();
    }
    out.close_object();
    out.name("searchIndexes").packed(super::schema::describe(table).search_indexes.packed());
    out.close_object();
    out.finish()
}

/// A file can have anything in it, so its rows are checked as a write's are.
fn check_row(table: &Table, key: &[u8], header: Header, cells: &[Cell<'_>]) -> Result<()> {
    let (columns, mut again) = (key_object(table, keyspace::rest(key)), Vec::new());
    row_key(table, Packed::verify(&columns.0).map(|_| columns.fields())?, &mut again)?;
    for cell in cells {
        check_column_name(cell.column.name, Code::InvalidFile)?;
        Packed::verify(cell.value.0)?.check_storable()?;
    }
    let is_sound = |cell: &Cell<'_>| {
        let name = cell.column.name;
        (0..=header.marker).contains(&cell.version)
            && table.key_position(name).is_none()
            && str::from_utf8(name).is_ok()
    };
    let times = [header.marker, header.revision.millis()];
    let is_in_time = times.iter().all(|time| (0..=limits::LATEST_TIME).contains(time));
    let is_whole = again == key && is_in_time && cells.iter().all(is_sound);
    (is_whole && cells.is_sorted_by(|left, right| left.order(right).is_lt()))
        .then_some(())
        .ok_or_else(malformed)
}

impl<S: Snapshot> View<S> {
    /// The piece at `place`, its rows, and the place of the next unless the table has ended.
    pub async fn piece_at(&self, table: &Table, place: Place) -> Result<(Piece, u64, Option<Place>)> {
        let unsent_from = |at: u8| {
            ((table.replica.is_some() || table.automatic_position().is_some())
                && usize::from(at) < UNSENT.len())
            .then_some(Place::UnsentFrom(at, Vec::new()))
        };
        match place {
            Place::Start => {
                let definition = Definition {
                    name: table.name.clone(),
                    spec: spec_of(table),
                    columns: Dictionary::clone(&table.dictionary),
                    tunnels: table.tunnels.iter().map(|tunnel| tunnel.spec.clone()).collect(),
                    replica: table.replica.clone().map(|mut replica| {
                        replica.adopting = table.adopting().map(|from| keyspace::rest(from).to_vec());
                        replica
                    }),
                    is_detached: table.is_detached,
                    foreign: table.foreign.clone(),
                };
                Ok((Piece::Table(definition.into()), 0, Some(Place::RowsAfter(Vec::new()))))
            }
            Place::RowsAfter(after) => {
                let (mut rows, mut count, mut record, mut next) = (Vec::new(), 0, Vec::new(), None);
                let mut add = |_: &[u8], row: &Row<'_>| {
                    record.clear();
                    Record::encode(row.record.header, &row.versions().collect::<Vec<_>>(), &mut record);
                    [row.key, &record].iter().for_each(|bytes| put_sized(&mut rows, bytes));
                    (count, next) =
                        (count + 1, (rows.len() >= PIECE_BYTES).then(|| Place::RowsAfter(row.key.to_vec())));
                    if next.is_some() { STOP } else { CONTINUE }
                };
                self.each_whole_row(table, &after, &mut add).await?;
                Ok((Piece::Rows(rows.into()), count, next.or(unsent_from(0))))
            }
            Place::UnsentFrom(at, from) => {
                let kind = *UNSENT.get(usize::from(at)).ok_or_else(malformed)?;
                let (entries, next) = self.entries_from(&kind.key(owner(table, kind), &[]), &from).await?;
                Ok((
                    Piece::Unsent(at, entries),
                    0,
                    next.map(|from| Place::UnsentFrom(at, from)).or(unsent_from(at + 1)),
                ))
            }
        }
    }

    /// A piece's worth of the entries under `prefix`, and the key of the next. Keys are without the prefix.
    pub async fn entries_from(&self, prefix: &[u8], from: &[u8]) -> Result<(Bytes, Option<Vec<u8>>)> {
        let (mut entries, mut next) = (Vec::new(), None);
        let mut add = |key: &[u8], value: &[u8]| {
            if entries.len() >= PIECE_BYTES {
                next = Some(key[prefix.len()..].to_vec());
                return STOP;
            }
            [&key[prefix.len()..], value].iter().for_each(|bytes| put_sized(&mut entries, bytes));
            CONTINUE
        };
        self.data
            .each(&KeyRange { start: [prefix, from].concat(), ..KeyRange::prefixed(prefix) }, &mut add)
            .await?;
        Ok((entries.into(), next))
    }

    /// A server takes a device's rows as they show, and nothing of its outbox.
    pub async fn stage_table(
        &mut self,
        definition: &Definition,
        replaces: bool,
        is_device: bool,
    ) -> Result<Id> {
        let spec = Owned::array([definition.spec.clone()]);
        let spec = parse::table(&definition.name, parse::arguments(&spec.0)?.take("the table"))?;
        let (id, abandoned_at) = (self.add_table(&spec)?, Some(self.now + ABANDONED_MILLIS));
        self.edit_table(id, &mut |table| {
            (table.is_staged, table.abandoned_at) = (true, abandoned_at);
            (table.dictionary, table.foreign) =
                (Rc::new(definition.columns.clone()), definition.foreign.clone());
            table.replica = definition.replica.clone().filter(|_| is_device);
            table
                .replica
                .iter_mut()
                .flat_map(|it| &mut it.adopting)
                .for_each(|from| *from = Kind::Row.key(id, from));
            table.is_detached = is_device && definition.is_detached;
        });
        if !(self.imported(id)?.is_sound() && definition.tunnels.iter().all(TunnelSpec::is_sound)) {
            return Err(malformed());
        }
        for tunnel in &definition.tunnels {
            self.create_tunnel(&*self.imported(id)?, tunnel)?;
        }
        self.make_way_for(&*self.imported(id)?, replaces).await.map(|_| id)
    }

    fn imported(&self, id: Id) -> Result<Rc<Table>> {
        let table = self.catalog.by_id(id).filter(|table| table.abandoned_at.is_some()).cloned();
        table.ok_or_else(|| error!(InvalidToken, "the import was given up, an hour after its last progress"))
    }

    /// Keeps a staged table from being given up.
    pub fn note_progress(&mut self, id: Id) {
        let until = self.now + ABANDONED_MILLIS;
        if self.imported(id).is_ok_and(|table| table.abandoned_at < Some(until - ABANDONED_MILLIS / 60)) {
            self.edit_table(id, &mut |table| table.abandoned_at = Some(until));
        }
    }

    /// Gives the number of rows.
    pub async fn stage_piece(&mut self, id: Id, piece: &Piece) -> Result<u64> {
        let (mut table, mut count) = (self.imported(id)?, 0);
        match piece {
            Piece::Rows(rows) => {
                let rows = pairs(rows).map(|row| row.map(|(key, record)| (Kind::Row.key(id, key), record)));
                let (rows, mut scratch) = (rows.collect::<Result<Vec<_>>>()?, Scratch::default());
                let Some((first, _)) = rows.first() else { return Ok(0) };
                let is_new =
                    !self.data.has_any(&KeyRange { start: first.clone(), ..Kind::Row.range(id) }).await?;
                // A shard's part has no receipt, and comes again after a move.
                let may_repeat = !self.origin.role.is_whole();
                if !((is_new || may_repeat) && rows.is_sorted_by(|left, right| left.0 < right.0)) {
                    return Err(malformed());
                }
                for (key, record) in &rows {
                    if is_new || self.data.get(key).await?.is_none() {
                        self.refresh(&mut table);
                        self.stage_row(&table, key, record, &mut scratch).await?;
                    }
                    count += 1;
                }
            }
            Piece::Unsent(at, entries) if table.replica.is_some() => {
                let kind = *UNSENT.get(usize::from(*at)).ok_or_else(malformed)?;
                for entry in pairs(entries) {
                    entry.map(|(key, value)| self.data.put(&kind.key(id, key), value))?;
                }
            }
            Piece::Unsent(at, entries) if UNSENT.get(usize::from(*at)) == Some(&Kind::Counter) => {
                // A device's one counter, of provisional keys, has no partition.
                for entry in pairs(entries) {
                    let (partition, last) = entry?;
                    let last =
                        crate::model::codec::deserialize(last, "a counter").map_err(|_| malformed())?;
                    if !partition.is_empty() && last <= limits::SAFE_INTEGER {
                        self.raise_counter(&table, &Kind::Row.key(id, partition), last).await?;
                    }
                }
            }
            Piece::Unsent(..) => {}
            _ => return Err(malformed()),
        }
        Ok(count)
    }

    async fn stage_row(
        &mut self,
        table: &Table,
        key: &[u8],
        record: &[u8],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let record = Record::decode(record).map_err(|_| malformed())?;
        let (mut header, cells) =
            (record.header, record.sorted_cells(&table.dictionary).map_err(|_| malformed())?);
        check_row(table, key, header, &cells).map_err(|_| malformed())?;
        if table.replica.is_none() {
            header.signature &= !1;
            let automatic = table.automatic_position().and_then(|at| key::parts(keyspace::rest(key)).nth(at));
            let number =
                automatic.and_then(|part| order::decode_key_part(part, &mut Vec::new()).as_integer());
            if let Some(number) = number.filter(|&number| number < FIRST_PROVISIONAL) {
                self.raise_counter(table, key, number).await?;
            }
        }
        // No later write may get an etag that the row has had, and no file may move the clock far.
        if header.revision.millis() > self.now + CLOCK_SLACK_MILLIS {
            header.revision = self.next_revision();
        }
        self.clock.revision = self.clock.revision.max(header.revision);
        self.store_copy(table, key, None, Some((header, &cells)), scratch);
        Ok(())
    }

    /// The table that `staged` may take the place of, if there is one.
    async fn make_way_for(&self, staged: &Table, replaces: bool) -> Result<Option<Rc<Table>>> {
        let Some(old) = self.catalog.find(&staged.name).cloned() else { return Ok(None) };
        let name = quoted(&old.name);
        if old.key != staged.key {
            bail!(SchemaMismatch, "table {name} has another key in the file; drop it first");
        } else if !replaces && self.data.has_any(&Kind::Row.range(old.id)).await? {
            bail!(AlreadyExists, "table {name} has rows; pass replace to give them up for the file's");
        }
        self.check_all_sent(&old).await.map(|()| Some(old))
    }

    /// A table that is replaced passes on its indexes, tunnels and policies, and whether it is synced.
    pub async fn publish(&mut self, id: Id, replaces: bool) -> Result<()> {
        let table = self.imported(id)?;
        let old = self.make_way_for(&table, replaces).await?;
        old.iter().for_each(|old| self.edit_catalog().drop_table(old));
        self.edit_table(id, &mut |table| {
            (table.is_staged, table.abandoned_at) = (false, None);
            old.iter().for_each(|old| table.policies.clone_from(&old.policies));
        });
        if table.replica.is_some() {
            // It may be of a snapshot that was still arriving, and is not in the file.
            self.forget_cursor(&table).await?;
        }
        let Some(old) = old else { return Ok(()) };
        let change = TableChange {
            synced: old.replica.as_ref().map(|_| true),
            add_indexes: old.indexes.iter().map(|index| index.spec.clone()).collect(),
            add_search_indexes: old.search_indexes.iter().map(|index| (*index.spec).clone()).collect(),
            ..TableChange::default()
        };
        self.declare(&TableSpec { name: table.name.clone(), key: table.key.clone(), change })?;
        let mut tunnels = old.tunnels.iter().filter(|tunnel| table.tunnel(&tunnel.spec.name).is_err());
        tunnels.try_for_each(|tunnel| self.create_tunnel(&*self.catalog.table(&table.name)?, &tunnel.spec))
    }

    pub fn discard_import(&mut self, id: Id) {
        self.imported(id).iter().for_each(|table| self.edit_catalog().drop_table(table));
    }
}
