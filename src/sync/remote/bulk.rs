//! A `putMany` that is too large for one request goes in parts, once every row has been checked.

use std::rc::Rc;

use bytes::Bytes;

use super::Remote;
use crate::model::Result;
use crate::model::command::{Command, Write};
use crate::model::key::check_row;
use crate::model::parse::{self, Arguments};
use crate::model::value::{Owned, Value};
use crate::sync::wire::{Answer, Call};

const WHOLE_BYTES: usize = 8 << 20;
const PART_BYTES: usize = 2 << 20;
const PART_ROWS: usize = 20_000;

pub fn is_large(mut arguments: Arguments<'_>, request: &Bytes) -> bool {
    arguments.take("the table's name");
    request.len() > WHOLE_BYTES || arguments.take("the rows").owned().items().nth(5 * PART_ROWS).is_some()
}

impl Remote {
    pub(super) async fn put_in_parts(
        self: &Rc<Self>,
        mut arguments: Arguments<'_>,
        request: &Bytes,
    ) -> Result<Answer> {
        let [table, _, options] =
            ["the table's name", "the rows", "putMany"].map(|name| arguments.take(name).owned());
        let Command::Write(Write { operations, .. }) = parse::command(request)? else {
            return Ok(Answer::default());
        };
        let description =
            self.send(true, Call::of(Owned::array([Owned::text("describeTable"), table.clone()]).0)).await?;
        let key = parse::described_key(description.extra)?;
        for (at, operation) in operations.iter().enumerate() {
            check_row(&key, &operation.row).map_err(|error| error.at_index(at))?;
        }
        let (mut written, mut results) = (0, Vec::new());
        while written < operations.len() {
            let mut bytes = 0;
            let rows = operations[written..].iter().take(PART_ROWS).map(|operation| operation.row.clone());
            let has_room = |row: &Owned| {
                bytes += row.0.len();
                bytes - row.0.len() < PART_BYTES
            };
            let rows: Vec<_> = rows.take_while(has_room).collect();
            let count = rows.len();
            let part = Owned::array([
                Value::String(b"putMany").into(),
                table.clone(),
                Owned::array(rows),
                options.clone(),
            ]);
            let answer =
                self.send(true, Call::of(part.0)).await.map_err(|error| error.after_items(written))?;
            results.extend_from_slice(&answer.values);
            written += count;
        }
        Ok(Answer { values: results.into(), ..Answer::default() })
    }
}
