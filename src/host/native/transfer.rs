//! `tabletide export`, `import`, `backup` and `restore`.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value as Json, json};

use super::client::Client;
use super::folder::{self, Folder};
use super::store;
use crate::model::json::from_json;
use crate::model::parse;
use crate::model::value::{Owned, Value};
use crate::table::archive::{Piece, malformed};
use crate::transfer::archive::{Kind, Unframer};
use crate::transfer::{self, Phase};

const CHUNK_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    client: Client,
    /// With no format, it may be repeated, and all tables are the default
    #[arg(long, value_name = "NAME")]
    table: Vec<String>,
    /// Writes one table's rows as text [default: by the file's extension, else a lossless export]
    #[arg(long, value_parser = ["csv", "json", "jsonl"])]
    format: Option<String>,
    /// The file to write, or - for standard output
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct Import {
    #[command(flatten)]
    client: Client,
    /// The table for the rows of a CSV, JSON or JSON Lines file. Without it, the file is an export
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// [default: what the file looks like]
    #[arg(long, value_parser = ["csv", "json", "jsonl"], requires = "table")]
    format: Option<String>,
    /// Such as zip=string; may be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = column_type, requires = "table")]
    types: Vec<(String, String)>,
    #[arg(long, value_name = "MARK", value_parser = [".", ","], requires = "table")]
    decimal_mark: Option<String>,
    #[arg(long, value_name = "ORDER", value_parser = ["dayFirst", "monthFirst"], requires = "table")]
    date_order: Option<String>,
    /// Lets an export's tables take the place of those that have rows
    #[arg(long, conflicts_with = "table")]
    replace: bool,
    /// The file to read, or - for standard input
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct Backup {
    #[command(flatten)]
    client: Client,
    /// The file to write, or - for standard output
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct Restore {
    /// A folder with no tables. Its account.json, if it has one, is kept
    #[arg(long, value_name = "DIR", required_unless_present = "endpoint", conflicts_with = "endpoint")]
    data: Option<PathBuf>,
    /// The connection string of an account at the edge that has no tables
    #[arg(long, value_name = "ENDPOINT")]
    endpoint: Option<String>,
    /// The backup, or - for standard input
    file: PathBuf,
}

fn column_type(text: &str) -> Result<(String, String)> {
    text.rsplit_once('=').map(|(name, kind)| (name.to_owned(), kind.to_owned())).context("it has no =")
}

/// As the only argument of a call, without the options that were not given.
fn packed(mut options: Json) -> Owned {
    options.as_object_mut().into_iter().for_each(|options| options.retain(|_, value| !value.is_null()));
    Owned::array([from_json(&options)])
}

fn bar() -> Result<ProgressBar> {
    Ok(ProgressBar::no_length().with_style(ProgressStyle::with_template("{spinner} {bytes} {msg}")?))
}

/// A pipe is put into a file, as rows are read twice.
fn open(path: &Path) -> Result<File> {
    let open = || {
        let mut source: Box<dyn Read> = match path == "-" {
            true => Box::new(std::io::stdin()),
            false if path.is_file() => return File::open(path),
            false => Box::new(File::open(path)?),
        };
        let mut copy = tempfile::tempfile()?;
        std::io::copy(&mut source, &mut copy).and_then(|_| copy.rewind()).map(|()| copy)
    };
    open().with_context(|| format!("cannot read {}", path.display()))
}

fn next_chunk(file: &File) -> Result<Option<Vec<u8>>> {
    let mut chunk = Vec::new();
    Ok((file.take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0).then_some(chunk))
}

/// The file is there only once it is whole and on disk.
async fn save(mut export: transfer::Export, path: &Path) -> Result<()> {
    let cannot = || format!("cannot write {}", path.display());
    let (mut file, bar) =
        ((path != "-").then(|| folder::draft_of(path)).transpose().with_context(cannot)?, bar()?);
    while let Some(chunk) = export.next().await? {
        file.as_mut()
            .map_or_else(|| std::io::stdout().write_all(&chunk), |file| file.write_all(&chunk))
            .with_context(cannot)?;
        bar.set_position(export.progress.bytes);
    }
    bar.finish_and_clear();
    file.map_or_else(|| std::io::stdout().flush(), |file| folder::put_in_place(file, path))
        .with_context(cannot)
}

impl Export {
    pub fn run(self) -> Result<()> {
        let extension = self.file.extension().and_then(|it| it.to_str()).map(str::to_lowercase);
        let format = self.format.or(extension.filter(|it| ["csv", "json", "jsonl"].contains(&&**it)));
        let (table, options) = match (format, &self.table[..]) {
            (Some(format), [table]) => (Some(table.as_str()), json!({ "format": format })),
            (Some(format), _) => bail!("{format} takes exactly one --table"),
            (None, tables) => (None, json!({ "tables": Some(tables).filter(|it| !it.is_empty()) })),
        };
        let options = packed(options);
        self.client.run(async |remote| {
            save(
                transfer::Export::start(remote, table, parse::arguments(&options.0)?.take("export")).await?,
                &self.file,
            )
            .await
        })
    }
}

impl Backup {
    pub fn run(self) -> Result<()> {
        self.client.run(async |remote| save(transfer::Export::backup(remote), &self.file).await)
    }
}

impl Import {
    pub fn run(self) -> Result<()> {
        let types: Json = self.types.iter().cloned().collect();
        let options = packed(match self.table {
            Some(_) => {
                json!({ "format": self.format, "types": types, "decimalMark": self.decimal_mark, "dateOrder": self.date_order })
            }
            None => json!({ "replace": self.replace }),
        });
        let file = open(&self.file)?;
        self.client.run(async |remote| {
            let options = parse::arguments(&options.0)?.take("import");
            let mut import = transfer::Import::start(remote, self.table.as_deref(), options).await?;
            let outcome = feed(&mut import, &file).await;
            import.cancel().await.ok();
            outcome
        })
    }
}

async fn feed(import: &mut transfer::Import, mut file: &File) -> Result<()> {
    let bar = bar()?;
    loop {
        while let Some(chunk) = next_chunk(file)? {
            import.feed(&chunk).await?;
            bar.set_message(if import.progress.phase == Phase::Checking { "checked" } else { "written" });
            bar.set_position(import.progress.bytes);
        }
        if let Some(imported) = import.end().await? {
            bar.finish_and_clear();
            println!("{}", serde_json::to_string(&imported)?);
            return Ok(());
        }
        file.rewind()?;
    }
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let pieces = pieces_of(open(&self.file)?, bar()?);
        match self.data {
            Some(folder) => restore_folder(&Folder(folder), pieces),
            None => Client::at(self.endpoint).run(async |remote| {
                for (number, entries) in (0..).zip(pieces.chain([Ok(Bytes::new())])) {
                    let arguments = [
                        Owned::text("restore"),
                        Value::integer(number).into(),
                        Value::Binary(&entries?).into(),
                    ];
                    remote.call(Owned::array(arguments).0).await?;
                }
                Ok(())
            }),
        }
    }
}

/// A backup's entries, and last an error unless it is whole.
fn pieces_of(file: File, bar: ProgressBar) -> impl Iterator<Item = Result<Bytes>> {
    let mut unframer = Unframer::new(Kind::Backup);
    let mut next = move || loop {
        match unframer.next_piece()? {
            Some(Piece::Entries(entries)) if entries.is_empty() => continue,
            Some(Piece::Entries(entries)) => return Ok(Some(entries)),
            Some(_) => bail!(malformed()),
            None => {}
        }
        let Some(chunk) = next_chunk(&file)? else {
            bar.finish_and_clear();
            return Ok(unframer.check_whole().map(|()| None)?);
        };
        unframer.feed(&chunk);
        bar.inc(chunk.len() as u64);
    };
    std::iter::from_fn(move || next().transpose())
}

fn restore_folder(folder: &Folder, pieces: impl Iterator<Item = Result<Bytes>>) -> Result<()> {
    let _lock = folder.claim()?;
    if folder.tables().exists() {
        bail!(
            "{} has tables already; move {} away, or restore into another folder",
            folder.0.display(),
            folder.tables().display()
        );
    }
    store::restore(&folder.tables(), pieces)
}
