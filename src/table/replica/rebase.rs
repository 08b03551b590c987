//! Takes unsent writes off the rows that an answer touches, and puts those that remain back on.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::outbox::pending_key;
use crate::kv::{CONTINUE, KeyRange, Snapshot};
use crate::model::Result;
use crate::model::command::{Action, Operation};
use crate::model::exchange::Parcel;
use crate::table::catalog::Table;
use crate::table::keyspace::{self, Kind};
use crate::table::ledger::is_verdict;
use crate::table::parcel;
use crate::table::view::{Signer, View};
use crate::table::wide::Needed;

/// A row with an unsent write this many parcels ahead is not yet done with.
const LONG_BACKLOG: u64 = super::outbox::PARCELS_AT_ONCE as u64;

/// Each row's key, a number at or above which it has an unsent write, and its record.
pub type Shown = Vec<(Vec<u8>, u64, Option<Vec<u8>>)>;

/// Row keys here have no prefix, since a snapshot may change that midway.
pub struct Rebase {
    pub table: Rc<Table>,
    /// Rows that are now as the server has them, and may have unsent writes to show.
    pub lifted: BTreeSet<Vec<u8>>,
    /// Other rows that have changed, if a tunnel has to hear of them.
    touched: BTreeSet<Vec<u8>>,
    first_table: Rc<Table>,
    has_pending: bool,
}

impl Rebase {
    pub fn touch(&mut self, row_key: &[u8]) {
        if self.table.has_log() {
            self.touched.insert(row_key.to_vec());
        }
    }
}

impl<S: Snapshot> View<S> {
    /// The view must have nothing staged yet.
    pub(super) async fn begin_rebase(&mut self, table: &Rc<Table>, settled: u64) -> Result<Rebase> {
        self.is_silent = true;
        let has_pending = settled < self.outbox_end(table).await?;
        let (lifted, touched) = Default::default();
        Ok(Rebase { table: table.clone(), lifted, touched, first_table: table.clone(), has_pending })
    }

    /// For a row that shows unsent writes. Having no confirmed state then means that it has none.
    pub(super) async fn lift(&mut self, rebase: &mut Rebase, row_key: &[u8]) -> Result<()> {
        if rebase.lifted.insert(row_key.to_vec()) {
            self.refresh(&mut rebase.table);
            let (table, aside) = (&rebase.table, Kind::Confirmed.key(rebase.table.id, row_key));
            let confirmed = self.data.get(&aside).await?;
            self.replace_row(table, &Kind::Row.key(table.id, row_key), confirmed.as_deref()).await?;
            if let Some(confirmed) = confirmed {
                self.data.delete(&aside);
                self.data.discard(confirmed.len());
            }
        }
        Ok(())
    }

    pub(super) async fn lift_if_pending(&mut self, rebase: &mut Rebase, row_key: &[u8]) -> Result<()> {
        let mut numbers = BTreeSet::new();
        if rebase.has_pending && !rebase.lifted.contains(row_key) {
            self.pending_on(&rebase.table, row_key, &mut numbers).await?;
        }
        if numbers.is_empty() { Ok(()) } else { self.lift(rebase, row_key).await }
    }

    async fn pending_on(&self, table: &Table, row_key: &[u8], numbers: &mut BTreeSet<u64>) -> Result<()> {
        let mut add = |key: &[u8], _: &[u8]| {
            numbers.insert(keyspace::last_number(key));
            CONTINUE
        };
        self.data.each(&KeyRange::prefixed(&Kind::Pending.key(table.lineage, row_key)), &mut add).await
    }

    /// Whether each of the parcel's rows shows an earlier one, which would be put on over it.
    pub(super) async fn is_covered(&self, table: &Table, parcel: &Parcel) -> Result<bool> {
        for (key, _) in parcel::operations(table, &parcel.steps)? {
            let earlier =
                KeyRange { start: pending_key(table, &key, 0), end: pending_key(table, &key, parcel.number) };
            if !self.data.has_any(&earlier).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn whole_record(&self, table: &Table, row_key: &[u8]) -> Result<Option<Vec<u8>>> {
        let (loaded, mut record) =
            (self.load(table, &Kind::Row.key(table.id, row_key), Needed::EVERYTHING).await?, Vec::new());
        Ok(loaded.stored(table)?.map(|stored| stored.record.copy_to(&mut record)).map(|()| record))
    }

    /// Folding a parcel into the confirmed rows does not change what the rows show. Keeping that spares
    /// running all of a row's later writes again, after each answer.
    pub(super) async fn keep_shown(&self, rebase: &Rebase, parcel: &Parcel, shown: &mut Shown) -> Result<()> {
        let operations =
            if parcel.is_shown { Vec::new() } else { parcel::operations(&rebase.table, &parcel.steps)? };
        for row_key in
            operations.iter().map(|(key, _)| keyspace::rest(key)).filter(|key| !rebase.lifted.contains(*key))
        {
            let mut pending = KeyRange::prefixed(&Kind::Pending.key(rebase.table.lineage, row_key));
            pending.start.extend((parcel.number + LONG_BACKLOG).to_be_bytes());
            if self.data.has_any(&pending).await? {
                shown.push((
                    row_key.to_vec(),
                    parcel.number + LONG_BACKLOG,
                    self.whole_record(&rebase.table, row_key).await?,
                ));
            }
        }
        Ok(())
    }

    pub(super) async fn show_again(&mut self, rebase: &mut Rebase, shown: Shown, settled: u64) -> Result<()> {
        for (row_key, _, record) in shown.into_iter().filter(|(_, last, _)| *last >= settled) {
            if rebase.lifted.remove(&row_key) {
                self.refresh(&mut rebase.table);
                let table = &rebase.table;
                let confirmed = self.whole_record(table, &row_key).await?.unwrap_or_default();
                self.data.put(&Kind::Confirmed.key(table.id, &row_key), &confirmed);
                self.replace_row(table, &Kind::Row.key(table.id, &row_key), record.as_deref()).await?;
            }
        }
        Ok(())
    }

    /// Takes the parcel's effect off its rows for good. Gives its operations.
    pub(super) async fn take_off(&mut self, rebase: &mut Rebase, parcel: &Parcel) -> Result<Vec<Operation>> {
        if parcel.is_shown {
            return Ok(Vec::new());
        }
        let operations = parcel::operations(&rebase.table, &parcel.steps)?;
        for (key, _) in &operations {
            self.lift(rebase, keyspace::rest(key)).await?;
            self.data.delete(&pending_key(&rebase.table, key, parcel.number));
        }
        Ok(operations.into_iter().map(|(_, operation)| operation).collect())
    }

    /// Applies what can be applied, whatever the conditions: the server will judge those.
    pub(super) async fn apply_anyway(
        &mut self,
        rebase: &mut Rebase,
        signer: Signer,
        mut operations: Vec<Operation>,
    ) -> Result<()> {
        for operation in &mut operations {
            operation.condition = None;
            if let Action::Insert = operation.action {
                operation.action = Action::Put;
            }
        }
        self.signer = Some(signer);
        let mut batches = vec![&operations[..]];
        while let Some(batch) = batches.pop() {
            self.refresh(&mut rebase.table);
            match self.write_all(&rebase.table, batch.to_vec()).await {
                Err(error) if !is_verdict(&error) => return Err(error),
                Err(_) if batch.len() > 1 => batches.extend(batch.chunks(1).rev()),
                _ => {}
            }
        }
        self.signer = None;
        Ok(())
    }

    /// Shows the remaining unsent writes on the lifted rows again. `first` is the lowest number that one may have.
    pub(super) async fn finish_rebase(&mut self, mut rebase: Rebase, first: u64) -> Result<()> {
        let mut numbers = BTreeSet::new();
        if first < self.outbox_end(&rebase.table).await? {
            for row_key in &rebase.lifted {
                self.pending_on(&rebase.table, row_key, &mut numbers).await?;
            }
        }
        for number in numbers {
            let Some(parcel) = self.parcels(&rebase.table, number..number.saturating_add(1), 0).await?.pop()
            else {
                continue;
            };
            let operations = parcel::operations(&rebase.table, &parcel.steps)?.into_iter();
            let operations = operations.filter(|(key, _)| rebase.lifted.contains(keyspace::rest(key)));
            let operations = operations.map(|(_, operation)| operation).collect();
            let signer = Signer { stamp: parcel.stamp, is_pending: true, revision: None };
            self.apply_anyway(&mut rebase, signer, operations).await?;
        }
        self.is_silent = false;
        self.refresh(&mut rebase.table);
        let earlier = self.pristine();
        for row_key in rebase.lifted.union(&rebase.touched).take_while(|_| rebase.table.has_log()) {
            self.log_difference(&rebase.table, (&earlier, &rebase.first_table), row_key).await?;
        }
        Ok(())
    }
}
