//! Turns a call in the native API, packed as `[method, ...arguments]`, into a [`Command`].
//!
//! The arguments arrive as the user wrote them, so every rule about their shape lives here and
//! the JavaScript side has none.

mod access;
mod filter;
mod input;
mod read;
mod schema;
mod search;
mod write;

use bytes::Bytes;

pub use self::access::{check_cors, check_policies, origin};
pub use self::input::{Arguments, Input, Options, check_column_name};
pub use self::schema::{alteration, described_key, table, tables};
use super::access::PropertyChange;
use super::command::{
    ArchiveCall, Command, Operation, SchemaChange, SearchCall, TransactionStep, TunnelStep, WatchStep,
};
use super::error::quoted;
use super::value::{Fields, Owned, Packed, Value};
use super::{Code, Result, limits};
use crate::bail;

pub fn command(request: &Bytes) -> Result<Command> {
    parse_call(&mut arguments(request)?)
}

/// Checks a packed request and gives its items.
pub fn arguments(request: &Bytes) -> Result<Arguments<'_>> {
    Input::new(request, Packed::verify(request)?, "the request", Code::InvalidArgument).arguments()
}

/// The reverse of [`Operation::pack`].
pub fn operation(packed: &Owned) -> Result<Operation> {
    Ok(write::listed(Input::new(&packed.0, packed.packed(), "", Code::InvalidArgument), None)?.0)
}

/// The table and the key of a plain `get`, packed as `[table, key]`.
pub fn point(request: &[u8]) -> Option<(&str, Fields<'_>)> {
    let Value::Array(mut items) = Packed::verify(request).ok()?.value() else { return None };
    match (items.next()?.value().as_str()?, items.next()?.value()) {
        (table, Value::Object(key)) => Some((table, key)),
        _ => None,
    }
}

fn parse_call(arguments: &mut Arguments<'_>) -> Result<Command> {
    Ok(match arguments.take("the method").str()? {
        "listTables" => Command::ListTables,
        "writeEach" => Command::WriteEach(write::each(arguments.take("the operations"))?),
        "stats" => Command::Stats,
        "advise" => Command::Advise,
        "compact" => Command::Compact,
        "close" => Command::Close,
        "declare" => Command::Schema(SchemaChange::Declare(tables(arguments.take("tables"))?)),
        "sql" => Command::Sql(arguments.rest()),
        "export" => Command::Archive { call: ArchiveCall::Export, arguments: arguments.rest() },
        "import" => Command::Archive { call: ArchiveCall::Import, arguments: arguments.rest() },
        "restore" => Command::Archive { call: ArchiveCall::Restore, arguments: arguments.rest() },
        "backup" => Command::Archive { call: ArchiveCall::Backup, arguments: arguments.rest() },
        "getCors" => Command::Cors,
        "setCors" => {
            let cors = Some(access::cors(arguments.take("the rules"))?);
            Command::Schema(SchemaChange::SetProperties(PropertyChange { cors, foreign: Vec::new() }))
        }
        "transaction" => transaction_step(id(arguments)?.into(), arguments)?,
        "watch" => Command::Watch { id: id(arguments)?, step: watch_step(arguments)? },
        method => table_call(method, arguments)?,
    })
}

fn table_call(method: &str, arguments: &mut Arguments<'_>) -> Result<Command> {
    let table = table_name(arguments)?;
    if let Some(read) = read::call(method, arguments)? {
        return Ok(Command::Read { table, read });
    }
    Ok(match method {
        "createTable" => {
            Command::Schema(SchemaChange::CreateTable(schema::table(&table, arguments.take("a table"))?))
        }
        "alterTable" => {
            let change = schema::alteration(arguments.take("the change"))?;
            Command::Schema(SchemaChange::AlterTable { table, change })
        }
        "dropTable" => {
            let discards_unsent =
                arguments.take("dropTable").options(&["discardUnsent"])?.flag("discardUnsent")?;
            Command::Schema(SchemaChange::DropTable { table, discards_unsent })
        }
        "search" | "searchSnapshot" | "searchStatus" => {
            let calls = [("search", SearchCall::Search), ("searchSnapshot", SearchCall::Snapshot)];
            let call = calls.iter().find(|call| call.0 == method).map_or(SearchCall::Status, |call| call.1);
            Command::Search { table, call, options: arguments.rest() }
        }
        "getPolicies" => Command::Policies { table },
        "setPolicies" => {
            let policies = access::policies(arguments.take("the policies"))?;
            Command::Schema(SchemaChange::SetPolicies { table, policies })
        }
        "describeTable" => Command::Describe { table },
        "deleteRange" => Command::DeleteRange { table, filter: write::range(arguments.take("the range"))? },
        "createTunnel" => {
            let spec =
                schema::tunnel(arguments.take("the tunnel's name").str()?, arguments.take("a tunnel"))?;
            Command::Schema(SchemaChange::CreateTunnel { table, spec })
        }
        "dropTunnel" => Command::Schema(SchemaChange::DropTunnel { table, tunnel: tunnel_name(arguments)? }),
        "readTunnel" => {
            Command::Tunnel { table, tunnel: tunnel_name(arguments)?, step: tunnel_read(arguments)? }
        }
        "checkpoint" => {
            let tunnel = tunnel_name(arguments)?;
            let position = arguments.take("the position").string()?;
            Command::Tunnel { table, tunnel, step: TunnelStep::Checkpoint { position } }
        }
        _ => Command::Write(write::call(method, table, arguments)?),
    })
}

fn id(arguments: &mut Arguments<'_>) -> Result<u32> {
    Ok(arguments.take("the id").integer(0..=u32::MAX.into())? as u32)
}

fn table_name(arguments: &mut Arguments<'_>) -> Result<String> {
    arguments.take("the table's name").string()
}

fn tunnel_name(arguments: &mut Arguments<'_>) -> Result<String> {
    arguments.take("the tunnel's name").string()
}

fn transaction_step(id: u64, arguments: &mut Arguments<'_>) -> Result<Command> {
    let (call, method) = (*arguments, arguments.take("the step").str()?);
    let table = table_name(&mut { *arguments })?;
    let step = match method {
        "begin" => {
            let (_, partition) = (table_name(arguments), arguments.take("the partition").owned());
            let timeout = arguments.take("transaction").options(&["timeoutMs"])?.get("timeoutMs");
            let timeout = timeout.map_or(Ok(60_000), |millis| millis.integer(1..=600_000))?;
            TransactionStep::Begin { partition, timeout_millis: timeout as f64 }
        }
        "commit" => TransactionStep::Commit,
        "abort" => TransactionStep::Abort,
        method => match table_call(method, arguments)? {
            Command::Read { read, .. } => TransactionStep::Read(Box::new(read), call.rest()),
            Command::Write(write) => TransactionStep::Write(write),
            _ => bail!(InvalidArgument, "{} cannot be part of a transaction", quoted(method)),
        },
    };
    Ok(Command::Transaction { id, table, step })
}

fn watch_step(arguments: &mut Arguments<'_>) -> Result<WatchStep> {
    Ok(match arguments.take("the step").str()? {
        "start" => WatchStep::Start {
            table: table_name(arguments)?,
            query: read::query(arguments.take("query"))?.into(),
        },
        "sql" => WatchStep::Statement(arguments.rest()),
        "next" => WatchStep::Next,
        _ => WatchStep::Stop,
    })
}

fn tunnel_read(arguments: &mut Arguments<'_>) -> Result<TunnelStep> {
    let options = arguments.take("read").options(&["channel", "position", "limit", "wait"])?;
    let last_channel = limits::TUNNEL_CHANNELS as i64 - 1;
    Ok(TunnelStep::Read {
        channel: options.parse("channel", |channel| Ok(channel.integer(0..=last_channel)? as u32))?,
        position: options.parse("position", Input::string)?,
        limit: options.parse("limit", |limit| limit.count(1))?.unwrap_or(1000),
        wait: options.flag("wait")?,
    })
}
