//! `tabletide sql`: one statement, or a shell.

use std::io::{BufRead, IsTerminal, Write};
use std::rc::Rc;

use anyhow::{Context, Result};
use serde_json::{Map, Value as Json};

use super::client::Client;
use crate::model::value::Owned;
use crate::sql::{statement_length, to_json};
use crate::sync::Remote;

#[derive(clap::Args)]
pub struct Shell {
    #[command(flatten)]
    client: Client,
    /// Prints a JSON object for each row, in the place of a table
    #[arg(long)]
    json: bool,
    /// With none, it reads statements that end with ; from the terminal or a pipe
    statement: Option<String>,
}

impl Shell {
    pub fn run(self) -> Result<()> {
        self.client.run(async |remote| match &self.statement {
            Some(statement) => self.execute(&remote, statement).await,
            None => self.converse(&remote).await,
        })
    }

    async fn converse(&self, remote: &Rc<Remote>) -> Result<()> {
        let (is_typed, mut pending) = (std::io::stdin().is_terminal(), String::new());
        loop {
            if is_typed {
                eprint!("{}", if pending.trim().is_empty() { "sql> " } else { "...> " });
            }
            // The last statement may lack its semicolon.
            let has_ended =
                std::io::stdin().lock().read_line(&mut pending).context("cannot read a statement")? == 0;
            pending.push_str(if has_ended { "\n;" } else { "" });
            let may_be_whole = pending.trim_end().rsplit('\n').next().is_some_and(|line| line.contains(';'));
            while let Some((length, is_empty)) =
                statement_length(&pending, has_ended).filter(|_| may_be_whole)
            {
                let statement: String = pending.drain(..length).collect();
                match if is_empty { Ok(()) } else { self.execute(remote, statement.trim()).await } {
                    Err(error) if is_typed => eprintln!("error: {error}"),
                    outcome => outcome?,
                }
            }
            if has_ended {
                return Ok(());
            }
        }
    }

    async fn execute(&self, remote: &Rc<Remote>, statement: &str) -> Result<()> {
        let answer = remote.call(Owned::array([Owned::text("sql"), Owned::text(statement)]).0).await?;
        let changes = answer.extra.map(|count| Owned::object([("changes", count)]));
        let rows: Vec<_> = Owned::array_of_encoded(&answer.values)
            .items()
            .chain(changes)
            .map(|row| to_json(row.value()))
            .collect();
        let mut out = std::io::BufWriter::new(std::io::stdout().lock());
        match self.json {
            true => rows.iter().try_for_each(|row| writeln!(out, "{row}"))?,
            false => print_table(&rows, &mut out)?,
        }
        Ok(out.flush()?)
    }
}

/// Stored text must not move the terminal's cursor, nor break a line of the table.
fn printable(text: &str) -> String {
    text.chars()
        .map(|letter| if letter.is_control() { letter.escape_default().to_string() } else { letter.into() })
        .collect()
}

fn print_table(rows: &[Json], out: &mut impl Write) -> std::io::Result<()> {
    let names: Map<_, _> = rows
        .iter()
        .filter_map(Json::as_object)
        .flat_map(Map::keys)
        .map(|name| (name.clone(), name[..].into()))
        .collect();
    let (mut table, header) = (tabwriter::TabWriter::new(out), Json::Object(names.clone()));
    for row in [&header].into_iter().chain(rows).filter(|_| !rows.is_empty()) {
        let cell = |name: &String| match &row[name] {
            Json::Null => "NULL".to_owned(),
            Json::String(text) => printable(text),
            other => printable(&other.to_string()),
        };
        writeln!(table, "{}", names.keys().map(cell).collect::<Vec<_>>().join("\t"))?;
    }
    writeln!(table, "({} {})", rows.len(), if rows.len() == 1 { "row" } else { "rows" })?;
    table.flush()
}
