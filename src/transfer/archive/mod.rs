//! Lossless copies. An export has tables, and opens in any database; a backup has all of a server's store.

mod archivist;
mod file;
mod step;

use std::rc::Rc;

pub use self::archivist::Archivist;
use self::file::Framer;
pub use self::file::{Kind, MAGIC, Unframer};
pub use self::step::{ImportAction, ImportStep};
use super::{Port, Progress, ask};
use crate::model::Result;
use crate::model::codec::serialize;
use crate::model::parse::Input;
use crate::model::value::{Owned, Value};
pub use crate::table::archive::Piece;
use crate::table::archive::malformed;
use crate::table::keyspace::Id;

pub struct Dump {
    port: Rc<dyn Port>,
    method: &'static str,
    tables: Owned,
    /// `undefined` at the start, and `None` after the end.
    token: Option<Owned>,
    framer: Framer,
}

impl Dump {
    pub fn of_store(port: Rc<dyn Port>) -> Self {
        let (tables, token) = (Value::Absent.into(), Some(Value::Absent.into()));
        Self { port, method: "backup", tables, token, framer: Framer::new(Kind::Backup) }
    }

    pub fn of_tables(port: Rc<dyn Port>, options: Input<'_>) -> Result<Self> {
        let tables = options.options(&["tables", "onProgress"])?.required("tables").owned();
        Ok(Self { method: "export", tables, framer: Framer::new(Kind::Export), ..Self::of_store(port) })
    }

    pub async fn next(&mut self, progress: &mut Progress) -> Result<Option<Vec<u8>>> {
        let Some(token) = self.token.take() else { return Ok(None) };
        let answer =
            ask(&self.port, self.method, [token, self.tables.clone()]).await?.1.ok_or_else(malformed)?;
        let (mut answer, mut out) = (answer.items(), Vec::new());
        if let Some(Value::Binary(piece @ [_, ..])) = answer.next().as_ref().map(Owned::value) {
            self.framer.add(piece, &mut out)?;
        }
        progress.rows += answer.next().and_then(|rows| rows.value().as_integer()).unwrap_or(0) as u64;
        self.token = answer.next();
        if self.token.is_none() {
            self.framer.add(&serialize(&Piece::End), &mut out)?;
        }
        Ok(Some(out))
    }
}

pub struct Load {
    port: Rc<dyn Port>,
    replaces: bool,
    unframer: Unframer,
    /// Each table's name, and its id in the database.
    staged: Vec<(String, Id)>,
}

impl Load {
    pub fn new(port: Rc<dyn Port>, options: Input<'_>) -> Result<Self> {
        let replaces = options.options(&["replace", "onProgress", "signal"])?.flag("replace")?;
        Ok(Self { port, replaces, unframer: Unframer::new(Kind::Export), staged: Vec::new() })
    }

    async fn step(&self, action: ImportAction) -> Result<u64> {
        let staged = self.staged.iter().map(|table| table.1).collect();
        let step = ImportStep { action, staged, replaces: self.replaces, is_trial: false };
        let answer = ask(&self.port, "import", [step.argument()]).await?.1;
        answer.and_then(|count| count.value().as_integer()?.try_into().ok()).ok_or_else(malformed)
    }

    pub async fn feed(&mut self, chunk: &[u8], progress: &mut Progress) -> Result<()> {
        self.unframer.feed(chunk);
        while let Some(piece) = self.unframer.next_piece()? {
            let name =
                if let Piece::Table(definition) = &piece { Some(definition.name.clone()) } else { None };
            let answer = self.step(ImportAction::Stage(piece)).await?;
            match name {
                Some(name) => self.staged.push((name, answer as Id)),
                None => progress.rows += answer,
            }
        }
        Ok(())
    }

    /// Gives the tables' names.
    pub async fn publish(&mut self) -> Result<Vec<String>> {
        self.unframer.check_whole()?;
        self.step(ImportAction::Publish).await?;
        Ok(self.staged.drain(..).map(|table| table.0).collect())
    }

    pub async fn discard(&mut self) -> Result<()> {
        if self.staged.is_empty() {
            Ok(())
        } else {
            self.step(ImportAction::Discard).await.map(|_| self.staged.clear())
        }
    }
}
