//! Turning `synced` on queues the rows that are there, a step at a time. Nothing is synced until that
//! is done, so meanwhile the rows still to be queued are just those with no unsent write.

use std::rc::Rc;

use crate::kv::{KeyRange, Snapshot};
use crate::model::Result;
use crate::model::command::{Action, Operation, Write, WriteKind};
use crate::model::runtime::boxed;
use crate::model::value::Owned;
use crate::table::catalog::Table;
use crate::table::keyspace::{self, Kind};
use crate::table::record::Record;
use crate::table::row::key_object;
use crate::table::view::{Signer, View};
use crate::table::wide::Needed;
use crate::table::write::Keyed;

/// Merges can build a row that is too large to be sent as one put.
const PART_BYTES: usize = 16 << 20;

impl<S: Snapshot> View<S> {
    pub async fn adopt_next_rows(&mut self, table: &Rc<Table>, from: &[u8]) -> Result<()> {
        let range = KeyRange { start: from.to_vec(), ..Kind::Row.range(table.id) };
        let (rows, next) =
            self.take_step(&range, &mut |_, row| Ok(!Record::decode(row)?.header.is_pending())).await?;
        self.adopt(table, &mut rows.iter().map(|(key, _)| key)).await?;
        self.edit_table(table.id, &mut |table| {
            table.replica.iter_mut().for_each(|it| it.adopting.clone_from(&next))
        });
        Ok(())
    }

    /// Queues the rows that a write is about to change, ahead of it. Gives whether that may be any.
    pub(super) async fn adopt_rows_of(&mut self, keyed: &Keyed<'_>) -> Result<bool> {
        if keyed.table.adopting().is_some() {
            boxed(self.adopt(&keyed.table, &mut keyed.keys.iter().map(|(key, _)| key))).await?;
        }
        Ok(keyed.table.adopting().is_some())
    }

    /// Writes each row anew as puts, one for each of its versions, oldest first.
    async fn adopt(&mut self, table: &Rc<Table>, keys: &mut dyn Iterator<Item = &[u8]>) -> Result<()> {
        let (mut table, mut operations) = (table.clone(), Vec::new());
        self.refresh(&mut table);
        for key in keys {
            let loaded = self.load(&table, key, Needed::EVERYTHING).await?;
            let Some(stored) = loaded.stored(&table)?.filter(|it| !it.record.header.is_pending()) else {
                continue;
            };
            if let Some(cells) = stored.live_cells(&table, self.now) {
                let columns: Vec<_> = cells.chunk_by(|left, right| left.column.is(right.column)).collect();
                let key = key_object(&table, keyspace::rest(key));
                for age in (0..columns.iter().map(|versions| versions.len()).fold(1, usize::max)).rev() {
                    let (mut action, mut layer) =
                        (Action::Put, columns.iter().filter_map(|versions| versions.get(age)).peekable());
                    while matches!(action, Action::Put) || layer.peek().is_some() {
                        let mut bytes = 0;
                        let part = std::iter::from_fn(|| {
                            layer.next_if(|_| bytes < PART_BYTES).inspect(|cell| bytes += cell.value.0.len())
                        });
                        let fields = key.fields().chain(part.map(|cell| (cell.column.name, cell.value)));
                        let row = Owned::object(fields.map(|(name, value)| (name, value.into())));
                        operations.push(Operation::new(std::mem::replace(&mut action, Action::Merge), row));
                    }
                }
            }
            self.replace_row(&table, key, None).await?;
        }
        let write = Write { table: String::new(), operations, kind: WriteKind::Bulk { with_results: false } };
        let stamp = self.origin.salt;
        (self.signer, self.is_silent) = (Some(Signer { stamp, is_pending: true, revision: None }), true);
        let applied = self.write(Keyed::new(table, &write)?).await;
        (self.signer, self.is_silent) = (None, false);
        self.queue_write(&write, &applied?, stamp).await
    }
}
