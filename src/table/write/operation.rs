//! Applies one operation to one row: condition, new cells, indexes, change log.

use std::rc::Rc;

use xxhash_rust::xxh64::xxh64;

use super::mutation::{self, Edits};
use super::store::Stored;
use crate::kv::Snapshot;
use crate::model::Result;
use crate::model::command::{Action, Condition, Operation};
use crate::model::error::quoted;
use crate::model::reply::{Etag, Revision};
use crate::model::runtime::boxed;
use crate::model::value::Owned;
use crate::table::catalog::Table;
use crate::table::index::Scratch;
use crate::table::keyspace;
use crate::table::matcher::Matcher;
use crate::table::record::{Cell, Header, Record};
use crate::table::row::{Lens, Row, key_object};
use crate::table::tunnel::{ChangeKind, Logged};
use crate::table::view::View;
use crate::table::wide::Needed;
use crate::{bail, error};

/// Columns written in greater numbers than this are data, and stay out of the dictionary.
const MOST_LEARNT_AT_ONCE: usize = 128;
/// On average, of a column with a long history.
const VERSIONS_READ_PER_WRITE: u64 = 8;

#[derive(Default)]
pub struct Outcome {
    pub existed: bool,
    /// `None` if the operation left no row.
    pub etag: Option<Etag>,
    pub counters: Vec<(String, Owned)>,
}

/// One operation with the row that it is about.
pub struct Target<'a> {
    pub operation: &'a Operation,
    /// The store's key.
    pub key: &'a [u8],
    pub head: Option<Record<'a>>,
    pub revision: Revision,
}

impl<S: Snapshot> View<S> {
    pub async fn apply(
        &mut self,
        table: &mut Rc<Table>,
        target: Target<'_>,
        scratch: &mut Scratch,
    ) -> Result<Outcome> {
        if self.signer.is_some_and(|signer| signer.is_pending)
            && target.head.is_some_and(|head| !head.header.is_pending())
        {
            boxed(self.set_confirmed_aside(table, &target)).await?;
        }
        let dice = || xxh64(&target.revision.0.to_le_bytes(), self.data.writes().len() as u64);
        let gathered =
            self.gather_if_wide(table, target.key, target.head, || needed_by(table, &target, dice())).await?;
        loop {
            self.refresh(table);
            let old = target.head.map(|head| Stored::new(table, head, &gathered)).transpose()?;
            // Having taught the dictionary new names, the operation starts again and uses them.
            if let Some(outcome) = self.apply_to(table, &target, old.as_ref(), scratch)? {
                return Ok(outcome);
            }
        }
    }

    fn apply_to(
        &mut self,
        table: &Table,
        &Target { operation, key, revision, .. }: &Target<'_>,
        old: Option<&Stored<'_>>,
        scratch: &mut Scratch,
    ) -> Result<Option<Outcome>> {
        let (now, lens) = (self.now, Lens::whole(table, self.now));
        let row = old.and_then(|old| lens.row(keyspace::rest(key), old.record));
        check(table, operation, row.as_ref())?;
        let live = old.and_then(|old| old.live_cells(table, now)).unwrap_or_default();
        let counters = mutation::count_up(table, operation, &live)?;
        let mut edits = Edits::new(table, operation, &counters, now)?;
        if self.learn_columns(table, &edits.writes) {
            return Ok(None);
        }
        let existed = row.is_some();
        let before =
            (existed && table.followers().any(|tunnel| tunnel.spec.old_values)).then(|| live.clone());
        let mut header =
            Header { marker: operation.version.unwrap_or(now + table.skew()), revision, signature: 0 };
        if let Some(signer) = self.signer {
            let etag = row.map(|row| row.etag()).unwrap_or_default().after(signer.stamp);
            header.signature = etag.0 ^ u64::from(!signer.is_pending);
        }
        let mut logged = Logged { kind: ChangeKind::Delete, key, header, edits: None, before };
        if matches!(operation.action, Action::Delete) || !existed && edits.only_removes() {
            self.store_row(table, key, old, None, scratch);
            if existed {
                self.log_change(table, &logged);
            }
            return Ok(Some(Outcome { existed, ..Outcome::default() }));
        }
        let mut cells = live;
        edits.apply(&mut cells, table, now, table.retention(header, now));
        if let Some(check) = operation.condition.as_ref().and_then(|condition| condition.outcome) {
            let key = key_object(table, keyspace::rest(key));
            let newest = cells
                .chunk_by(|left, right| left.column.is(right.column))
                .map(|it| (it[0].column.name, it[0].value));
            check(&mut key.fields().chain(newest))?;
        }
        let inherited = row.filter(|_| !edits.replaces).map_or(0, |row| row.record.header.marker);
        header.marker = cells.iter().map(|cell| cell.version).fold(header.marker.max(inherited), i64::max);
        self.store_row(table, key, old, Some((header, &cells)), scratch);
        self.expect_expiry(table, edits.writes.iter().map(|cell| cell.version).fold(header.marker, i64::min));
        logged.kind = if edits.replaces { ChangeKind::Put } else { ChangeKind::Update };
        (logged.header, logged.edits) = (header, Some((&edits, &cells[..])));
        self.log_change(table, &logged);
        Ok(Some(Outcome { existed, etag: Some(header.etag()), counters }))
    }

    /// Gives whether the dictionary grew.
    fn learn_columns(&mut self, table: &Table, writes: &[Cell<'_>]) -> bool {
        let is_whole = self.origin.role.is_whole();
        let is_new = |cell: &Cell<'_>| match is_whole {
            true => table.dictionary.would_learn(cell.column),
            false => table.spelt.would_learn(table.spelt.column(cell.column.name)),
        };
        let has_news = writes.len() <= MOST_LEARNT_AT_ONCE && writes.iter().any(is_new);
        if has_news {
            self.edit_table(table.id, &mut |table| {
                let dictionary =
                    Rc::make_mut(if is_whole { &mut table.dictionary } else { &mut table.spelt });
                writes.iter().for_each(|cell| dictionary.learn(cell.column.name));
            });
        }
        has_news
    }
}

fn check(table: &Table, operation: &Operation, row: Option<&Row<'_>>) -> Result<()> {
    match operation.action {
        Action::Merge | Action::Update(_) if !table.settings.allow_updates => {
            bail!(
                UpdateForbidden,
                "table {} has allowUpdates: false; put and delete still work",
                quoted(&table.name)
            )
        }
        Action::Insert if row.is_some() => {
            bail!(AlreadyExists, "table {} has a row with this key already", quoted(&table.name))
        }
        _ => {}
    }
    let Some(Condition { exists, etag, revision, filter, .. }) = operation.condition.as_deref() else {
        return Ok(());
    };
    match (row, etag.as_deref()) {
        (Some(_), _) if *exists == Some(false) => bail!(ConditionFailed, "the row exists"),
        (None, etag) if *exists == Some(true) || etag.is_some() || revision.is_some() => {
            Err(error!(ConditionFailed, "the row does not exist").known_as("ResourceNotFound"))
        }
        (Some(row), Some(etag)) if etag != "*" && etag != row.etag().text() => {
            bail!(ConditionFailed, "the row has changed since it had the etag {}", quoted(etag))
        }
        (Some(row), _) if revision.is_some_and(|revision| revision != row.revision()) => {
            bail!(ConditionFailed, "the row has changed since it had that etag")
        }
        _ if filter.as_ref().is_some_and(|(filter, _)| !Matcher::new(table, filter).matches(row)) => {
            bail!(ConditionFailed, "the row does not meet the condition")
        }
        _ => Ok(()),
    }
}

/// The cells of a wide row that the operation reads or writes. `dice` is any well-mixed number.
fn needed_by<'a>(table: &Table, target: &Target<'a>, dice: u64) -> Needed<'a> {
    let operation = target.operation;
    let is_on_top = |version: i64| target.head.is_none_or(|head| version > head.header.marker);
    let written = || operation.row.fields().filter(|(_, value)| !value.is_absent()).map(|(name, _)| name);
    let (mut needed, mut only_adds) = match &operation.action {
        Action::Delete => return Needed::EVERYTHING,
        #[cfg(feature = "tablestore")]
        Action::Overwrite(_) => return Needed::EVERYTHING,
        Action::Put | Action::Insert => (Needed::newest_of(written()).with(1, u32::MAX), true),
        Action::Merge => (Needed::newest_of(written()), true),
        Action::Update(update) => {
            let set = update.set.iter().flat_map(Owned::fields).map(|(name, _)| name);
            let only_adds = update.remove.is_empty()
                && update.remove_versions.is_empty()
                && update.cells.iter().all(|cell| is_on_top(cell.version));
            (Needed::newest_of(update.columns().map(String::as_bytes).chain(set)), only_adds)
        }
    };
    only_adds &= operation.version.is_none_or(is_on_top);
    // Trimming a long history means reading it. Reads hide the surplus, so few writes need to.
    let trims = dice.is_multiple_of(u64::from(table.settings.max_versions).div_ceil(VERSIONS_READ_PER_WRITE));
    if trims || !only_adds {
        needed.versions = u32::MAX;
    }
    if let Some(filter) = operation.filter() {
        needed.add_tested_by(filter);
    }
    if operation.condition.as_ref().is_some_and(|condition| condition.outcome.is_some()) {
        needed.others = needed.others.max(1);
    }
    needed
}
