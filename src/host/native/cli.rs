//! The command line.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use super::copy::Copy;
use super::folder::{Folder, random_key};
use super::runtime::wall_clock;
use super::serve::Serve;
use super::shell::Shell;
use super::transfer::{Backup, Export, Import, Restore};
use crate::auth::{AccountKey, DEV_ACCOUNT, DEV_KEY, Terms};
use crate::model::time::parse_time;

#[derive(Parser)]
#[command(name = "tabletide", version, about = "A table store that browsers sync with")]
enum Cli {
    /// Runs the server, and prints its account's URL once it is ready
    Serve(Serve),
    /// Prints a token
    Sas(Sas),
    /// Prints the account's name and its two keys, as JSON
    Keys(Keys),
    /// Copies tables between two endpoints of Azure's table protocol
    Copy(Copy),
    /// Runs SQL on a server
    Sql(Shell),
    /// Saves a server's tables, or one table's rows as CSV or JSON
    Export(Export),
    /// Loads such a file into a server
    Import(Import),
    /// Saves one snapshot of all that a running server stores
    Backup(Backup),
    /// Makes a server's folder of a backup
    Restore(Restore),
}

#[derive(clap::Args)]
struct Keys {
    /// The server's folder
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// First replaces key 1 or 2. A running server stops taking its tokens within a second
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=2))]
    renew: Option<u8>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("signer").required(true))]
struct Sas {
    /// Signs with a key from this server's folder
    #[arg(long, value_name = "DIR", group = "signer")]
    data: Option<PathBuf>,
    /// Which of the folder's two keys
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=2))]
    key_number: u8,
    /// Signs for this account, with the key in the variable TABLETIDE_KEY
    #[arg(long, value_name = "NAME", group = "signer")]
    account: Option<String>,
    /// Signs for the development account
    #[arg(long, group = "signer")]
    dev: bool,
    /// Without it, the token is for the whole account
    #[arg(long)]
    table: Option<String>,
    /// For a table, some of raud; for the account, of rwdlacu
    #[arg(long, value_name = "LETTERS")]
    permissions: Option<String>,
    /// For the account: s (service), c (tables), o (rows) [default: o]
    #[arg(long, value_name = "LETTERS")]
    resource_types: Option<String>,
    /// A date, a time such as 2030-01-31T12:00Z, or a span from now such as 90m, 12h or 7d
    #[arg(long, value_name = "TIME", value_parser = time)]
    expires: Option<i64>,
    /// In the same forms
    #[arg(long, value_name = "TIME", value_parser = time)]
    starts: Option<i64>,
    /// A stored policy of the table
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// An address, or the first and the last with a hyphen between
    #[arg(long, value_name = "RANGE")]
    ip_range: Option<String>,
    /// Refuses plain HTTP
    #[arg(long)]
    https_only: bool,
    /// The one partition that it reaches
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    partition: Option<String>,
    /// The first partition that it reaches
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    start_partition: Option<String>,
    /// The first row key in that partition
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    start_row: Option<String>,
    /// The last partition that it reaches
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    end_partition: Option<String>,
    /// The last row key in that partition
    #[arg(long, value_name = "KEY", allow_negative_numbers = true)]
    end_row: Option<String>,
}

fn time(text: &str) -> Result<i64> {
    let from_now = || {
        let span =
            text.parse::<jiff::Span>().ok()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
        Some(wall_clock() + span.as_millis() as i64)
    };
    parse_time(text).or_else(from_now).context("a time is like 2030-01-31, 2030-01-31T12:00Z or 12h")
}

impl Sas {
    fn run(self) -> Result<()> {
        let (account, key) = match (self.data, self.account) {
            (Some(folder), _) => {
                let keys = Folder(folder).keys()?;
                (keys.account, keys.keys[usize::from(self.key_number) - 1].clone())
            }
            (_, Some(account)) => {
                (account, std::env::var("TABLETIDE_KEY").context("--account needs TABLETIDE_KEY")?)
            }
            _ => (DEV_ACCOUNT.to_owned(), DEV_KEY.to_owned()),
        };
        let terms = Terms {
            table: self.table,
            resource_types: self.resource_types,
            permissions: self.permissions,
            starts_on: self.starts,
            expires_on: self.expires,
            policy: self.policy,
            ip_range: self.ip_range,
            https_only: self.https_only,
            partition: self.partition,
            start_partition: self.start_partition,
            start_row: self.start_row,
            end_partition: self.end_partition,
            end_row: self.end_row,
        };
        println!("{}", terms.sign(&account, &AccountKey::parse(&key)?)?);
        Ok(())
    }
}

impl Keys {
    fn run(self) -> Result<()> {
        let folder = Folder(self.data);
        let mut keys = folder.keys()?;
        if let Some(number) = self.renew {
            keys.keys[usize::from(number) - 1] = random_key()?;
            folder.save_keys(&keys)?;
        }
        println!("{}", serde_json::to_string_pretty(&keys)?);
        Ok(())
    }
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse() {
        Cli::Serve(serve) => serve.run(),
        Cli::Sas(sas) => sas.run(),
        Cli::Keys(keys) => keys.run(),
        Cli::Copy(copy) => copy.run(),
        Cli::Sql(shell) => shell.run(),
        Cli::Export(export) => export.run(),
        Cli::Import(import) => import.run(),
        Cli::Backup(backup) => backup.run(),
        Cli::Restore(restore) => restore.run(),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
