//! An HTTP request in, a response out, and no sockets.
//!
//! A host hands a request's head to the [`Front`], on any thread. If that admits it, the host reads
//! the body and hands both to the [`Service`], on the engine's thread.

mod admission;
pub mod azure;
mod calls;
#[cfg(feature = "edge")]
pub mod edge;
mod front;
mod load;
mod metrics;
#[cfg(feature = "tablestore")]
mod tablestore;
mod wait;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashMap;
use http::{Response, StatusCode};
use sha2::{Digest, Sha256};
use tokio::sync::Notify;

pub use self::admission::Share;
use self::admission::{Pool, Rate};
pub use self::front::{Admitted, Front, Route, TEXT, Visit, body_length, respond, text_of, too_large};
use self::load::Load;
use crate::auth::{Account, Credential, Grant};
use crate::database::Database;
use crate::kv::Store;
use crate::model::Result;
use crate::model::access::{Caller, Rights, Stream};
use crate::model::command::{Command, SchemaChange};
use crate::model::exchange;
use crate::model::reply::Reply;
use crate::model::runtime::{Runtime, Task, boxed};
use crate::model::schema::TableSpec;
use crate::sync::wire;
use crate::table::{Engine, Sink};

pub struct Options {
    /// Are declared at the start.
    pub tables: Vec<TableSpec>,
    /// The operations that may be waiting or under way.
    pub queue_operations: usize,
    pub partition_operations_per_second: u32,
    /// Lets clients set the time of the tables. Tokens go by the real one.
    pub set_time: Option<Box<dyn Fn(i64)>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            tables: Vec::new(),
            queue_operations: 32_768,
            partition_operations_per_second: 1_000_000,
            set_time: None,
        }
    }
}

pub struct Service<S: Store> {
    database: Database<S>,
    engine: Engine<S>,
    front: Arc<Front>,
    /// Has the real time.
    runtime: Rc<dyn Runtime>,
    set_time: Option<Box<dyn Fn(i64)>>,
    queue: Arc<Pool>,
    rate: RefCell<Rate>,
    /// The memory that each open transaction holds, and the rights that it began with.
    transactions: RefCell<HashMap<u64, (Share, Rights)>>,
    /// Has every waiting request look at its credential again, and at whether to give up.
    unsettled: Notify,
    is_draining: Cell<bool>,
    #[cfg(feature = "edge")]
    detour: RefCell<Option<Rc<edge::Detour>>>,
    #[cfg(feature = "tablestore")]
    locks: Rc<tablestore::Locks>,
}

/// The ledger has only this of a client's secret, so not even a backup lets one pose as that client.
fn hashed(stream: &Stream) -> Stream {
    Sha256::digest(stream).first_chunk().copied().unwrap_or_default()
}

/// A response's bytes, which count against their request's share of memory until they have been sent.
struct Held(Bytes, #[expect(dead_code, reason = "it is only there to be dropped")] Arc<Share>);

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl<S: Store> Service<S> {
    pub async fn start(
        engine: Engine<S>,
        front: Arc<Front>,
        runtime: Rc<dyn Runtime>,
        mut options: Options,
    ) -> Result<Rc<Self>> {
        engine.begin_epoch().await?;
        let tables = std::mem::take(&mut options.tables);
        let service = Self::new(engine, front, runtime, options);
        service
            .execute(Command::Schema(SchemaChange::Declare(tables)), &Caller::default(), &mut ())
            .await
            .map(|_| service)
    }

    fn new(engine: Engine<S>, front: Arc<Front>, runtime: Rc<dyn Runtime>, options: Options) -> Rc<Self> {
        let service = Rc::new(Self {
            database: Database::new(engine.clone()),
            engine,
            front,
            runtime,
            set_time: options.set_time,
            queue: Pool::new("queue", options.queue_operations),
            rate: RefCell::new(Rate::new(options.partition_operations_per_second)),
            transactions: RefCell::default(),
            unsettled: Notify::new(),
            is_draining: Cell::new(false),
            #[cfg(feature = "edge")]
            detour: RefCell::default(),
            #[cfg(feature = "tablestore")]
            locks: Default::default(),
        });
        service.note_access();
        if service.engine.can_write() {
            service.runtime.spawn(boxed(service.clone().tidy_up()));
        }
        service
    }

    /// `abandoned` finishes if the client goes away. The future must be run to its end all the same.
    pub async fn handle(&self, request: Admitted, body: Bytes, abandoned: Task<'_, ()>) -> Response<Bytes> {
        let native = |body: Vec<u8>| respond(StatusCode::OK, "application/octet-stream", body);
        let response = match request.route {
            Route::Native(wire::Route::Call) => boxed(self.run_calls(&request, body)).await.map(native),
            Route::Native(wire::Route::Sync) => boxed(self.exchange(&request, body)).await.map(native),
            Route::Native(wire::Route::Wait) => boxed(self.wait(&request, body, abandoned)).await.map(native),
            Route::Metrics => self.metrics(&request),
            #[cfg(feature = "tablestore")]
            Route::Tablestore => boxed(self.speak_tablestore(&request, body)).await,
            _ => boxed(self.speak_azure(&request, &body)).await,
        };
        let response =
            response.unwrap_or_else(|error| self.front.refuse(request.route, &error, self.runtime.now()));
        response.map(|body| Bytes::from_owner(Held(body, request.memory)))
    }

    /// Takes effect at once, also for requests that are waiting.
    pub fn set_account(&self, account: Account) {
        self.front.set_account(account);
        self.unsettled.notify_waiters();
    }

    /// Answers the requests that are only waiting, so that their connections can close.
    pub fn drain(&self) {
        self.is_draining.set(true);
        self.unsettled.notify_waiters();
    }

    pub async fn close(&self) -> Result<()> {
        self.drain();
        self.engine.execute(Command::Close, &Caller::default(), &mut ()).await.map(drop)
    }

    fn grant<'a>(&self, credential: &'a Credential) -> Result<Grant<'a>> {
        credential.grant(|table, name| self.engine.policy(table, name), self.runtime.now())
    }

    /// Authorizes a command, and runs it in its turn.
    async fn run(&self, grant: &Grant<'_>, mut command: Command, sink: &mut dyn Sink) -> Result<Reply> {
        grant.check(&mut command)?;
        let mut load = Load::default();
        load.add_command(&self.engine, &command);
        let _turn = self.take_turn(&load)?;
        self.execute(command, &grant.caller(), sink).await
    }

    /// Runs a command that has been authorized.
    async fn execute(&self, mut command: Command, caller: &Caller, sink: &mut dyn Sink) -> Result<Reply> {
        #[cfg(feature = "edge")]
        self.detour
            .borrow()
            .iter()
            .try_for_each(|detour| detour.check(&self.engine.known_catalog(), &command, caller))?;
        let Command::Schema(change) = &mut command else {
            return self.database.execute(command, caller, sink).await;
        };
        // Every table here can be synced. The option is for a device, which may share its schema.
        match change {
            SchemaChange::Declare(specs) => specs.iter_mut().for_each(|spec| spec.change.synced = None),
            SchemaChange::CreateTable(TableSpec { change, .. }) | SchemaChange::AlterTable { change, .. } => {
                change.synced = None
            }
            _ => {}
        }
        let reply = self.database.execute(command, caller, sink).await;
        self.note_access();
        reply
    }

    fn note_access(&self) {
        self.front.set_stored_rules(&self.engine.properties().cors);
        self.front.set_policies(self.engine.all_policies());
    }

    async fn exchange(&self, admitted: &Admitted, body: Bytes) -> Result<Vec<u8>> {
        let grant = self.grant(&admitted.credential)?;
        let mut request: exchange::Request = wire::decode(&body)?;
        drop(body);
        let (rights, mut load) = (grant.rights(&request.table)?, Load::default());
        admitted
            .memory
            .grow(request.parcels.iter().map(|parcel| load::parsed_bytes(parcel.steps.packed())).sum())?;
        load.add_exchange(&self.engine, &request, &grant.caller())?;
        let _turn = self.take_turn(&load)?;
        if let Some(pull) = &request.pull {
            admitted.memory.grow(pull.page_bytes.min(4 << 20) as usize / 8)?;
        }
        let streams = request.streams.iter_mut().map(|(stream, _)| stream);
        streams
            .chain(request.parcels.iter_mut().map(|parcel| &mut parcel.stream))
            .for_each(|it| *it = hashed(it));
        let response = self.engine.exchange(request, grant.caller(), rights).await?;
        if let exchange::Response::Done(outcome) = &response {
            outcome
                .verdicts
                .iter()
                .filter_map(|it| it.result.as_ref().err())
                .for_each(|it| self.front.metrics.count(it));
        }
        let body = wire::encode(&response);
        admitted.memory.grow(body.len()).map(|()| body)
    }

    fn metrics(&self, request: &Admitted) -> Result<Response<Bytes>> {
        self.grant(&request.credential)?.check_stats()?;
        let (storage, tables) = self.engine.usage();
        let text =
            self.front.metrics.render(&storage, &tables, self.front.memory.in_use()).unwrap_or_default();
        Ok(respond(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", text))
    }

    async fn tidy_up(self: Rc<Self>) {
        while !self.is_draining.get() {
            self.runtime.doze(1000.0).await;
            self.rate.borrow_mut().forget_idle(self.runtime.uptime());
            #[cfg(feature = "tablestore")]
            self.locks.forget_expired(self.engine.runtime.now());
            let open: hashbrown::HashSet<_> = self.engine.reap_transactions().into_iter().collect();
            self.transactions.borrow_mut().retain(|id, _| open.contains(id));
        }
    }
}
