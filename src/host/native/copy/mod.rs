//! `tabletide copy`. It notes each page that has been written in a file, and goes on from there if it
//! is run again.

mod page;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::future::{join, try_join_all};
use futures_util::stream::{self, StreamExt, TryStreamExt};
use http::Method;
use indicatif::{ProgressBar, ProgressStyle};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use self::page::{Continuation, List};
use super::endpoint::Endpoint;
use super::folder::replace;
use crate::service::azure::escaped;

const TABLES_AT_ONCE: usize = 4;
const NOTE_EVERY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Copy {
    /// A connection string, or an account's URL with a SAS
    #[arg(long, value_name = "ENDPOINT", env = "TABLETIDE_FROM", hide_env_values = true)]
    from: String,
    /// The same. Missing tables are created, and entities with the same keys replaced
    #[arg(long, value_name = "ENDPOINT", env = "TABLETIDE_TO", hide_env_values = true)]
    to: String,
    /// May be repeated [default: all]
    #[arg(long, value_name = "NAME")]
    table: Vec<String>,
    /// The writes under way at once
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=256))]
    parallel: u16,
    /// For each request, with growing pauses between them
    #[arg(long, value_name = "N", default_value_t = 12, value_parser = clap::value_parser!(u32).range(1..))]
    attempts: u32,
    /// Where progress is noted until the copy is complete
    #[arg(long, value_name = "FILE", default_value = "tabletide-copy.json")]
    state: PathBuf,
    /// The parser's own complaint would show it, key and all.
    #[arg(hide = true)]
    stray: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    from: String,
    to: String,
    tables: BTreeMap<String, TableState>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct TableState {
    copied: usize,
    next: Continuation,
    is_done: bool,
}

struct Job {
    from: Endpoint,
    to: Endpoint,
    state: RefCell<State>,
    state_path: PathBuf,
    noted_at: RefCell<Instant>,
    writers: Semaphore,
    bar: ProgressBar,
}

impl Copy {
    pub fn run(self) -> Result<()> {
        if !self.stray.is_empty() {
            bail!("an argument has no flag before it; put a connection string in quotes");
        }
        let from = Endpoint::parse(&self.from, self.attempts).context("cannot use --from")?;
        let to = Endpoint::parse(&self.to, self.attempts).context("cannot use --to")?;
        let (shown, fresh) =
            (self.state.display(), State { from: from.url.clone(), to: to.url.clone(), ..State::default() });
        let state = match std::fs::read(&self.state) {
            Ok(saved) => serde_json::from_slice(&saved)
                .with_context(|| format!("{shown} is not the state of a copy"))?,
            Err(_) => fresh,
        };
        if from.url == to.url {
            bail!("--from and --to are the same account");
        } else if (&state.from, &state.to) != (&from.url, &to.url) {
            bail!(
                "{shown} is of an unfinished copy from {} to {}; delete it, or pass another --state",
                state.from,
                state.to
            );
        }
        let style = ProgressStyle::with_template("{spinner} {human_pos} entities, {per_sec}")?;
        let job = Job {
            from,
            to,
            state: RefCell::new(state),
            state_path: self.state,
            noted_at: RefCell::new(Instant::now()),
            writers: Semaphore::new(self.parallel.into()),
            bar: ProgressBar::no_length().with_style(style),
        };
        let outcome = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(job.copy_all(self.table));
        job.bar.finish_and_clear();
        match outcome {
            Ok(()) if job.state.borrow().tables.values().any(|table| !table.is_done) => {
                job.state.borrow_mut().tables.retain(|_, table| !table.is_done);
                job.note()
            }
            Ok(()) => std::fs::remove_file(&job.state_path).or(Ok(())),
            Err(error) if job.state.borrow().tables.is_empty() => Err(error),
            Err(error) => {
                job.note().and(Err(error.context("the copy stopped; the same command goes on from there")))
            }
        }
    }
}

impl Job {
    fn note(&self) -> Result<()> {
        self.noted_at.replace(Instant::now());
        replace(&self.state_path, &serde_json::to_string_pretty(&*self.state.borrow())?)
    }

    async fn copy_all(&self, mut tables: Vec<String>) -> Result<()> {
        if tables.is_empty() {
            tables = match self.from.table() {
                Some(only) => vec![only],
                None => self.list_tables().await.context("cannot list the tables; --table names them")?,
            };
        }
        let copy =
            async |table: &String| self.copy_table(table).await.with_context(|| format!("table {table}"));
        stream::iter(&tables).map(copy).buffer_unordered(TABLES_AT_ONCE).try_collect().await
    }

    async fn list_tables(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Table {
            table_name: String,
        }
        let (mut names, mut next) = (Vec::new(), Continuation::new());
        loop {
            let answer = self.from.get("Tables", &next).await?;
            names.extend(
                serde_json::from_slice::<List<Table>>(&answer.body)?
                    .value
                    .into_iter()
                    .map(|it| it.table_name),
            );
            next = page::continuation(&answer.headers);
            if next.is_empty() {
                return Ok(names);
            }
        }
    }

    async fn create_table(&self, table: &str) -> Result<()> {
        // A token for one table cannot create it, so the table must be there.
        if self.to.table().is_none() {
            let body = serde_json::json!({ "TableName": table }).to_string();
            let answer = self.to.send(Method::POST, "Tables", &[], "application/json", body.into()).await?;
            let complaint = answer.complaint();
            let is_beside_the_point = [
                "TableAlreadyExists",
                "AuthorizationPermissionMismatch",
                "AuthorizationResourceTypeMismatch",
            ];
            if !is_beside_the_point.iter().any(|code| complaint.contains(code)) {
                answer.checked().context("cannot create it")?;
            }
        }
        Ok(())
    }

    /// Reads each page while it writes the one before.
    async fn copy_table(&self, table: &str) -> Result<()> {
        let mut state = self.state.borrow().tables.get(table).cloned().unwrap_or_default();
        let path = format!("{}()", escaped(table));
        let read = async |next: &Continuation| self.from.get(&path, next).await.context("cannot read it");
        let mut ahead = if state.is_done { None } else { Some(read(&state.next).await?) };
        self.create_table(table).await?;
        self.bar.inc(state.copied as u64);
        while let Some(answer) = ahead {
            let write = async |batch| {
                let _turn = self.writers.acquire().await;
                page::write(&self.to, batch).await.inspect(|&count| self.bar.inc(count as u64))
            };
            let (next, writes) = (
                page::continuation(&answer.headers),
                page::batches(table, &answer.body)?.into_iter().map(write),
            );
            let read_on = async { if next.is_empty() { Ok(None) } else { read(&next).await.map(Some) } };
            let (written, following) = join(try_join_all(writes), read_on).await;
            state = TableState {
                copied: state.copied + written?.iter().sum::<usize>(),
                is_done: next.is_empty(),
                next,
            };
            self.state.borrow_mut().tables.insert(table.to_owned(), state.clone());
            if self.noted_at.borrow().elapsed() >= NOTE_EVERY {
                self.note()?;
                if !std::io::stderr().is_terminal() {
                    eprintln!("{} entities so far", self.bar.position());
                }
            }
            ahead = following?;
        }
        self.bar.suspend(|| println!("{table}: {} entities", state.copied));
        Ok(())
    }
}
