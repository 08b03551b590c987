//! Data in and out: whole databases as [`archive`]s, and one table's [`rows`] as text.
//!
//! An [`Import`] or an [`Export`] is a client. It makes ordinary calls through a [`Port`], so it is the
//! same for a page and for a server, and holds only a chunk of its file at a time.

pub mod archive;
mod rows;

use std::rc::Rc;

use serde::Serialize;

pub use self::archive::Archivist;
use crate::model::Result;
use crate::model::parse::Input;
use crate::model::runtime::Task;
use crate::model::value::Owned;

/// A database that takes packed calls.
pub trait Port {
    /// Gives an array of the call's values, and what it answers besides.
    fn call(self: Rc<Self>, request: Owned) -> Task<'static, Result<(Owned, Option<Owned>)>>;
}

async fn ask<const N: usize>(
    port: &Rc<dyn Port>,
    method: &str,
    arguments: [Owned; N],
) -> Result<(Owned, Option<Owned>)> {
    port.clone().call(Owned::array([Owned::text(method)].into_iter().chain(arguments))).await
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    Checking,
    Writing,
    #[default]
    Reading,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Progress {
    pub phase: Phase,
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct Imported {
    pub tables: Vec<String>,
    pub rows: u64,
}

enum Source {
    Archive(archive::Dump),
    Rows(Box<rows::Writer>),
}

pub struct Export {
    source: Source,
    pub progress: Progress,
}

impl Export {
    /// With no `table`, an archive.
    pub async fn start(port: Rc<dyn Port>, table: Option<&str>, options: Input<'_>) -> Result<Self> {
        let source = match table {
            Some(table) => Source::Rows(rows::Writer::start(port, table, options).await?.into()),
            None => Source::Archive(archive::Dump::of_tables(port, options)?),
        };
        Ok(Self { source, progress: Progress::default() })
    }

    pub fn backup(port: Rc<dyn Port>) -> Self {
        Self { source: Source::Archive(archive::Dump::of_store(port)), progress: Progress::default() }
    }

    /// The next bytes of the file.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>> {
        let chunk = match &mut self.source {
            Source::Archive(dump) => dump.next(&mut self.progress).await?,
            Source::Rows(writer) => writer.next(&mut self.progress).await?,
        };
        Ok(chunk.inspect(|chunk| self.progress.bytes += chunk.len() as u64))
    }
}

enum Target {
    Archive(archive::Load),
    Rows(Box<rows::Reader>),
}

pub struct Import {
    target: Target,
    pub progress: Progress,
}

impl Import {
    /// With no `table`, of an archive.
    pub async fn start(port: Rc<dyn Port>, table: Option<&str>, options: Input<'_>) -> Result<Self> {
        let (target, phase) = match table {
            Some(table) => {
                (Target::Rows(rows::Reader::start(port, table, options).await?.into()), Phase::Checking)
            }
            None => (Target::Archive(archive::Load::new(port, options)?), Phase::Writing),
        };
        Ok(Self { target, progress: Progress { phase, ..Progress::default() } })
    }

    pub async fn feed(&mut self, chunk: &[u8]) -> Result<()> {
        self.progress.bytes += chunk.len() as u64;
        match &mut self.target {
            Target::Archive(load) => load.feed(chunk, &mut self.progress).await,
            Target::Rows(reader) => reader.feed(chunk, &mut self.progress).await,
        }
    }

    /// Says that the file has ended. With `None`, it is to be fed again from its start.
    pub async fn end(&mut self) -> Result<Option<Imported>> {
        let tables = match &mut self.target {
            Target::Archive(load) => Some(load.publish().await?),
            Target::Rows(reader) => reader.end(&mut self.progress).await?.map(|table| vec![table]),
        };
        Ok(tables.map(|tables| Imported { tables, rows: self.progress.rows }))
    }

    /// Drops what has been staged. Without this, that takes an hour.
    pub async fn cancel(&mut self) -> Result<()> {
        if let Target::Archive(load) = &mut self.target { load.discard().await } else { Ok(()) }
    }
}
