//! Gives rows and replies the shapes of the public API, for a page or for the wire.

use super::record::{Cell, Column};
use super::{Change, ChangeKind, Row, Sink};
use crate::model::pack::{Writer, pack};
use crate::model::reply::{Reply, Written};
use crate::model::value::{Owned, Packed, Value};
use crate::model::{Result, limits};

/// A call answers with a list of values, which go to the writer, and perhaps one more thing.
pub struct Output<W> {
    pub tape: W,
}

impl<W: Writer> Output<W> {
    /// Writes the rest of the list, and gives what the call answers besides.
    pub fn finish(&mut self, reply: Reply) -> Result<Option<Owned>> {
        match reply {
            Reply::Done | Reply::Page(None) => {}
            Reply::Count(count) | Reply::Unfinished(count) => {
                return Ok(Some(Value::integer(count as i64).into()));
            }
            Reply::Page(Some(next)) => return Ok(Some(Owned::text(&next))),
            Reply::Changes(page) => return Ok(Some(pack(&page))),
            Reply::Packed(answer) => return Ok(Some(answer)),
            Reply::Report(report) => return Ok(Some(pack(&report))),
            Reply::Values(values) => values.iter().for_each(|value| self.tape.packed(value.packed())),
            Reply::Written(results) => results.iter().try_for_each(|written| self.write_result(written))?,
            Reply::WrittenEach(results) => {
                results.iter().flatten().try_for_each(|written| self.write_result(written))?;
                return Ok(Some(pack(
                    &results.iter().map(|result| result.as_ref().err()).collect::<Vec<_>>(),
                )));
            }
            Reply::History(versions) => {
                for each in versions {
                    self.tape.open_object();
                    self.tape.name("value").packed(each.value.packed());
                    self.tape.name("version").number(each.version);
                    self.tape.close_object();
                    self.tape.end_item()?;
                }
            }
        }
        Ok(None)
    }

    fn write_result(&mut self, written: &Written) -> Result<()> {
        let tape = &mut self.tape;
        tape.open_object();
        tape.name("key").packed(written.key.packed());
        written.left.iter().for_each(|(_, etag)| tape.name("etag").string(etag.text()));
        if !written.counters.is_empty() {
            tape.name("values").open_object();
            written.counters.iter().for_each(|(name, value)| tape.name(name).packed(value.packed()));
            tape.close_object();
        }
        tape.close_object();
        tape.end_item()
    }

    /// Leaves the object open.
    #[inline]
    fn write_key(&mut self, row: &Row<'_>) {
        self.tape.open_object();
        for (slot, (name, part)) in row.key_parts().enumerate() {
            self.tape.slotted_name(slot, name.as_bytes()).key_part(part);
        }
    }

    pub fn write_row(&mut self, row: &Row<'_>) -> Result<()> {
        self.write_key(row);
        let tape = &mut self.tape;
        row.each_cell(
            #[inline(always)]
            |column, value| match column.number {
                Column::UNNUMBERED => tape.name(column.name).packed(value),
                number => tape.slotted_name(limits::KEY_COLUMNS + number as usize, column.name).packed(value),
            },
        )?;
        tape.close_object();
        Ok(())
    }

    fn write_cells<'a>(&mut self, name: &str, cells: &mut dyn Iterator<Item = Cell<'a>>) {
        self.tape.name(name).list(cells, |tape, cell| {
            tape.open_object();
            tape.name("column").string(cell.column.name);
            if !cell.value.is_absent() {
                tape.name("value").packed(cell.value);
            }
            tape.name("version").number(cell.version);
            tape.close_object();
        });
    }
}

impl<W: Writer> Sink for Output<W> {
    fn row(&mut self, row: Option<&Row<'_>>, with_meta: bool) -> Result<()> {
        match row {
            None => self.tape.packed(Packed::ABSENT),
            Some(row) if with_meta => {
                self.tape.open_object();
                self.tape.name("row");
                self.write_row(row)?;
                self.tape.name("etag").string(row.etag().text());
                self.tape.name("timestamp").number(row.revision().millis());
                self.tape.close_object();
            }
            Some(row) => self.write_row(row)?,
        }
        self.tape.end_item()
    }

    fn change(&mut self, change: &Change<'_>) -> Result<()> {
        self.tape.open_object();
        self.tape.name("type").string(match change.kind {
            ChangeKind::Put => "put",
            ChangeKind::Update => "update",
            ChangeKind::Delete => "delete",
        });
        change.sequence.iter().for_each(|&sequence| self.tape.name("sequence").number(sequence as i64));
        self.tape.name("timestamp").number(change.row.revision().millis());
        self.tape.name("key");
        self.write_key(&change.row);
        self.tape.close_object();
        self.tape.name("row");
        self.write_row(&change.row)?;
        self.write_cells("cells", &mut change.row.versions());
        self.tape.name("remove").list(change.removed_columns(), W::string);
        self.write_cells("removeVersions", &mut change.removed_versions());
        if let Some(before) = &change.before {
            self.tape.name("old");
            self.write_row(before)?;
        }
        self.tape.close_object();
        self.tape.end_item()
    }

    #[cfg(feature = "full")]
    fn object(&mut self, fields: &mut dyn FnMut(&mut super::PutField<'_>)) -> Result<()> {
        self.tape.open_object();
        fields(&mut |slot, name, value| self.tape.slotted_name(slot, name).value(value));
        self.tape.close_object();
        self.tape.end_item()
    }

    fn reset(&mut self) {
        self.tape.reset();
    }
}
