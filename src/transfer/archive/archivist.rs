//! A database's end of an export, an import or a backup.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::step::ImportStep;
use crate::error;
use crate::kv::Store;
use crate::model::Result;
use crate::model::access::Caller;
use crate::model::codec::serialize;
use crate::model::command::ArchiveCall;
use crate::model::parse::{self, Arguments, Input};
use crate::model::reply::Reply;
use crate::model::value::{Owned, Value};
use crate::table::archive::{Piece, Place};
use crate::table::keyspace::Id;
use crate::table::pins::Pins;
use crate::table::view::View;
use crate::table::{Engine, token};

const PATIENCE_MILLIS: f64 = 600_000.0;
/// The last call may be repeated.
const LINGER_MILLIS: f64 = 30_000.0;

pub struct Archivist<S: Store> {
    engine: Engine<S>,
    views: Rc<Pins<View<S::Snapshot>>>,
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    view: u64,
    /// Those that are left. The last is being read.
    tables: Vec<Id>,
    place: Place,
    /// Of a backup: the next key.
    from: Vec<u8>,
}

impl<S: Store> Archivist<S> {
    pub fn new(engine: Engine<S>) -> Self {
        Self { views: Pins::new(engine.runtime.clone()), engine }
    }

    pub async fn execute(&self, call: ArchiveCall, arguments: Owned, caller: &Caller) -> Result<Reply> {
        let _running = self.engine.enter()?;
        if call == ArchiveCall::Restore {
            return Err(error!(InvalidArgument, "this server is restored while it is stopped, with --data"));
        } else if call != ArchiveCall::Import {
            return self.read(call, parse::arguments(&arguments.0)?).await.map(Reply::Packed);
        }
        // Only a server limits its callers' time.
        let is_device = caller.time_limit_millis.is_none();
        let work = async move |view: &mut View<S::Snapshot>| {
            let (step, undo) = (ImportStep::parse(&arguments)?, view.savepoint());
            let count = step.take(view, is_device).await?;
            if step.is_trial {
                view.roll_back(undo);
            }
            step.staged.iter().for_each(|&id| view.note_progress(id));
            Ok(count)
        };
        self.engine.write_counted(caller, work).await
    }

    async fn begin(&self, names: Input<'_>) -> Result<Cursor> {
        let view = self.engine.view().await?;
        let named = if names.is_absent() {
            None
        } else {
            Some(names.list(|name| Ok(view.catalog.table(name.str()?)?.id))?)
        };
        let all = view.catalog.listed().map(|table| table.id);
        let mut tables: Vec<Id> =
            all.filter(|id| named.as_ref().is_none_or(|named| named.contains(id))).collect();
        tables.reverse();
        Ok(Cursor {
            view: self.views.pin(view.into(), PATIENCE_MILLIS),
            tables,
            place: Place::Start,
            from: Vec::new(),
        })
    }

    /// Gives a piece, its rows, and a token unless it is the last.
    async fn read(&self, call: ArchiveCall, mut arguments: Arguments<'_>) -> Result<Owned> {
        let mut cursor = match (arguments.take("the token"), arguments.take("tables")) {
            (token, names) if token.is_absent() => self.begin(names).await?,
            (token, _) => token::open(token.str()?, call as u64, "export")?,
        };
        let lost =
            || error!(InvalidToken, "the snapshot is gone, after ten idle minutes or a restart; start again");
        let view = self.views.renew(cursor.view, PATIENCE_MILLIS).ok_or_else(lost)?;
        let (piece, rows, has_more) = match (call, cursor.tables.last()) {
            (ArchiveCall::Backup, _) => {
                let (entries, next) = view.entries_from(&[], &cursor.from).await?;
                (Piece::Entries(entries), 0, next.map(|next| cursor.from = next).is_some())
            }
            (_, Some(&id)) => {
                let (piece, rows, next) =
                    view.piece_at(view.catalog.by_id(id).ok_or_else(lost)?, cursor.place).await?;
                cursor.tables.pop_if(|_| next.is_none());
                cursor.place = next.unwrap_or_default();
                (piece, rows, !cursor.tables.is_empty())
            }
            (_, None) => (Piece::End, 0, false),
        };
        if !has_more {
            self.views.renew(cursor.view, LINGER_MILLIS);
        }
        let piece = if let Piece::End = piece { Vec::new() } else { serialize(&piece) };
        let token = has_more.then(|| Owned::text(&token::seal(&cursor, call as u64)));
        Ok(Owned::array(
            [Value::Binary(&piece).into(), Value::integer(rows as i64).into()].into_iter().chain(token),
        ))
    }
}
