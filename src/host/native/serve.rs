//! `tabletide serve`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hyper_util::server::graceful::GracefulShutdown;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::folder::{Folder, Keys, account_name};
use super::http::Handler;
use super::listen;
use super::runtime::wall_clock;
use super::worker::{self, Mailbox, Message, Setup};
use crate::auth::{DEV_ACCOUNT, DEV_KEY};
use crate::model::json::from_json;
use crate::model::parse;
use crate::model::schema::TableSpec;
use crate::model::value::Owned;
use crate::service::{Front, Options};

const MIB: u64 = 1 << 20;
const GRACE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Serve {
    /// The folder for the tables and the account's keys
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:10002", value_parser = address)]
    listen: SocketAddr,
    /// Tables to declare: the `tables` object of `open`, as JSON
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Lets pages of this origin call the server; may be repeated
    #[arg(long, value_name = "ORIGIN", value_parser = parse::origin)]
    cors_origin: Vec<String>,
    /// The name for a new account [default: tabletide]
    #[arg(long, value_name = "NAME", value_parser = account_name)]
    account: Option<String>,
    /// Uses Azure's public development account, on loopback only
    #[arg(long, conflicts_with = "account")]
    dev: bool,
    /// Lets the `now` option of `connect` set the tables' clock
    #[arg(long, requires = "dev")]
    test_clock: bool,
    /// A PEM certificate chain, for HTTPS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Believes X-Forwarded-For and X-Forwarded-Proto
    #[arg(long)]
    trust_proxy: bool,
    /// For blocks read from disk
    #[arg(long, value_name = "MIB", default_value_t = 128, value_parser = clap::value_parser!(u64).range(1..1 << 24))]
    cache: u64,
    /// For requests, responses and open transactions
    #[arg(long, value_name = "MIB", default_value_t = 512, value_parser = clap::value_parser!(u64).range(1..1 << 24))]
    request_memory: u64,
    /// The operations that may be waiting
    #[arg(long, value_name = "N", default_value_t = Options::default().queue_operations as u32, value_parser = clap::value_parser!(u32).range(8..))]
    queue: u32,
    /// The operations a second on one partition
    #[arg(long, value_name = "N", default_value_t = Options::default().partition_operations_per_second, value_parser = clap::value_parser!(u32).range(1..))]
    partition_rate: u32,
    /// error, warn, info, or debug for every request
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: tracing::Level,
}

fn address(text: &str) -> Result<SocketAddr> {
    use std::net::ToSocketAddrs;
    let addresses =
        text.to_socket_addrs().context("an address is a host and a port, such as 127.0.0.1:10002")?;
    addresses.min().context("the host has no address")
}

fn read_schema(path: &Path) -> Result<Vec<TableSpec>> {
    let text = std::fs::read_to_string(path)?;
    let json: serde_json::Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).context("it is not JSON")?;
    // The options of `open` as a whole are an easy mistake, and cannot be meant as a table.
    let tables =
        json.get("tables").filter(|tables| tables.get("key").is_none_or(|key| key.get("key").is_some()));
    let request = Owned::array([from_json(tables.unwrap_or(&json))]);
    Ok(parse::tables(parse::arguments(&request.0)?.take("the schema"))?)
}

impl Serve {
    pub fn run(self) -> Result<()> {
        // Fjall says only in its log why it has failed.
        let targets = Targets::new()
            .with_default(self.log.min(tracing::Level::WARN))
            .with_target("tabletide", self.log);
        let log = tracing_subscriber::fmt().json().flatten_event(true).with_max_level(self.log);
        log.with_writer(std::io::stderr).finish().with(targets).init();
        // The engine has a thread of its own.
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get() - 1).max(1);
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build()?
            .block_on(self.serve())
    }

    async fn serve(self) -> Result<()> {
        if self.dev && (!self.listen.ip().is_loopback() || self.trust_proxy) {
            bail!("the key of --dev is public, so it serves on loopback only, and behind no proxy");
        }
        let schema = |path: &PathBuf| {
            read_schema(path).with_context(|| format!("cannot use the schema {}", path.display()))
        };
        let tables = self.schema.as_ref().map(schema).transpose()?.unwrap_or_default();
        let tls = self
            .tls_cert
            .as_ref()
            .zip(self.tls_key.as_ref())
            .map(|(chain, key)| listen::tls(chain, key))
            .transpose()?;
        let folder = Folder(self.data);
        let (_lock, listener) = (folder.claim()?, listen::bind(self.listen)?);
        let keys = match self.dev {
            true => Keys { account: DEV_ACCOUNT.to_owned(), keys: [DEV_KEY; 2].map(String::from) },
            false => folder.keys_or_new(self.account.as_deref())?,
        };
        let front =
            Front::new(keys.account()?, self.cors_origin, (self.request_memory * MIB) as usize, wall_clock());
        let is_healthy = Arc::new(AtomicBool::new(true));
        let (mailbox, engine) = worker::start(Setup {
            path: folder.tables(),
            cache_bytes: self.cache * MIB,
            tables,
            queue_operations: self.queue as usize,
            partition_rate: self.partition_rate,
            has_test_clock: self.test_clock,
            front: front.clone(),
            is_healthy: is_healthy.clone(),
        })
        .await?;
        let stop = stop_signal()?;
        let url = format!(
            "{}://{}/{}",
            if tls.is_some() { "https" } else { "http" },
            listener.local_addr()?,
            keys.account
        );
        tracing::info!(url, "listening");
        println!("{url}");
        if !self.dev {
            tokio::spawn(follow_keys(folder, keys, mailbox.clone()));
        }
        let handler =
            Arc::new(Handler { front, mailbox: mailbox.clone(), is_healthy, trusts_proxy: self.trust_proxy });
        let connections = GracefulShutdown::new();
        crate::model::runtime::either(stop, listen::accept(listener, tls, handler, &connections)).await;
        tracing::info!("stopping");
        mailbox.send(Message::Drain).ok();
        tokio::time::timeout(GRACE, connections.shutdown()).await.ok();
        mailbox.send(Message::Close).ok();
        engine.join().ok().context("the engine crashed")
    }
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// Takes up what `tabletide keys --renew` has written.
async fn follow_keys(folder: Folder, mut known: Keys, mailbox: Mailbox) {
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        if let Ok(keys) = folder.keys()
            && keys != known
            && let Ok(account) = keys.account()
        {
            tracing::info!("the account's keys have changed");
            mailbox.send(Message::Account(account)).ok();
            known = keys;
        }
    }
}
