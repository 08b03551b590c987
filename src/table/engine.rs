//! Runs commands on one store.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::rc::Rc;

use tokio::sync::{Notify, RwLock, RwLockReadGuard};

use super::bell::Bells;
use super::catalog::Catalog;
use super::chores::Chores;
use super::row::Lens;
use super::traffic::{Traffic, Usage};
use super::transaction::Transactions;
use super::view::{Origin, Shard, View};
use super::watch::Watchers;
use super::write::{Job, Queue};
use super::{Sink, advice, read, schema};
use crate::kv::{Entries, Observer, Role, Snapshot, Store};
use crate::model::access::{Caller, Policy, Properties, Receipt};
use crate::model::command::{Answer, Command, Read, SchemaChange, Write};
use crate::model::key::KeyColumn;
use crate::model::reply::{Reply, Report, Stats, StorageStats};
use crate::model::runtime::{Runtime, Task, boxed, random_stream};
use crate::model::value::Fields;
use crate::model::{Code, Result};
use crate::{bail, error};

/// How often a call starts again because its snapshot was compacted away.
pub(super) const READ_ATTEMPTS: u32 = 4;

pub async fn again_if_busy<T>(
    sink: &mut dyn Sink,
    attempt: &mut impl AsyncFnMut(&mut dyn Sink) -> Result<T>,
) -> Result<T> {
    let mut attempts = 0;
    loop {
        match attempt(sink).await {
            Err(error) if error.code() == Code::Busy && attempts < READ_ATTEMPTS => sink.reset(),
            outcome => return outcome,
        }
        attempts += 1;
    }
}

pub(super) fn needs_full() -> crate::model::Error {
    error!(InvalidArgument, "search, SQL, import and export need open from \"tabletide/full\"")
}

/// A handle: clones share one engine.
pub struct Engine<S: Store>(Rc<State<S>>);

pub struct State<S: Store> {
    pub(super) store: S,
    pub runtime: Rc<dyn Runtime>,
    /// The shard's state at a version of the store.
    pub(super) known: RefCell<Option<(u64, Shard)>>,
    /// For the chores, and for the layer above.
    pub(super) catalog_changed: Notify,
    catalog_news: Notify,
    pub(super) queue: Queue<S::Snapshot>,
    pub(super) transactions: Transactions<S::Snapshot>,
    pub(super) watchers: Watchers,
    pub(super) bells: Rc<Bells>,
    pub(super) origin: Origin,
    pub(crate) traffic: Traffic,
    pub(super) is_closed: Cell<bool>,
    /// Shared by the commands under way, for `close` to wait on.
    pub(super) running: RwLock<()>,
    this: std::rc::Weak<Self>,
}

impl<S: Store> Clone for Engine<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: Store> Deref for Engine<S> {
    type Target = State<S>;

    fn deref(&self) -> &State<S> {
        &self.0
    }
}

impl<S: Store> Engine<S> {
    pub fn new(store: S, runtime: Rc<dyn Runtime>) -> Self {
        let engine = Self(Rc::new_cyclic(|this| State {
            origin: Origin { stream: random_stream(&*runtime), salt: runtime.random(), role: store.role() },
            store,
            runtime,
            bells: Rc::default(),
            known: RefCell::default(),
            catalog_changed: Notify::new(),
            catalog_news: Notify::new(),
            queue: Queue::default(),
            transactions: Transactions::default(),
            watchers: Watchers::default(),
            traffic: Traffic::default(),
            is_closed: Cell::new(false),
            running: RwLock::default(),
            this: this.clone(),
        }));
        engine.store.observe(engine.this.clone());
        if engine.can_write() {
            engine.runtime.spawn(boxed(engine.clone().do_chores_in_background()));
        }
        engine
    }

    /// Writes take effect in the order in which their futures are first polled.
    pub async fn execute(&self, command: Command, caller: &Caller, sink: &mut dyn Sink) -> Result<Reply> {
        let running = self.enter()?;
        match command {
            Command::Write(write) => self.submit_as(Job::Write(write), caller.clone()).await,
            Command::Read { table, read } => boxed(self.read(&table, &read, caller, sink)).await,
            Command::Close => {
                drop(running);
                boxed(self.close()).await
            }
            other => self.execute_other(other, caller, sink).await,
        }
    }

    /// `close` waits for those who hold this.
    pub(crate) fn enter(&self) -> Result<Option<RwLockReadGuard<'_, ()>>> {
        if self.is_closed.get() {
            bail!(Closed, "the database has been closed");
        }
        Ok(self.running.try_read().ok())
    }

    /// The commonest read, with no command and no future: gives `sink` the row with the key columns
    /// of `key`, if that takes no waiting. On `false` or an error, [`Self::execute`] has the answer.
    pub fn get_now(&self, table: &str, key: Fields<'_>, sink: &mut dyn Sink) -> Result<bool> {
        let (snapshot, known) = (self.store.last_seen(), self.known.borrow());
        let Some((_, shard)) = known.as_ref().filter(|known| known.0 == snapshot.version()) else {
            return Ok(false);
        };
        let Some(table) =
            shard.catalog.find(table).filter(|_| !self.is_closed.get() && self.store.is_current())
        else {
            return Ok(false);
        };
        // Asking for the time costs a tenth of this whole call.
        let now = if table.can_expire() { self.runtime.now() } else { 0 };
        read::get_now(&snapshot, &Lens::whole(table, now), key, sink, &self.traffic.of(table))
    }

    /// Boxed, so that these do not weigh on the futures of plain reads and writes.
    fn execute_other<'a>(
        &'a self,
        command: Command,
        caller: &'a Caller,
        sink: &'a mut dyn Sink,
    ) -> Task<'a, Result<Reply>> {
        match command {
            Command::Write(_) | Command::Read { .. } | Command::Close => {
                boxed(self.execute(command, caller, sink))
            }
            Command::WriteEach(writes) => boxed(self.write_each(writes, caller)),
            Command::DeleteRange { table, filter } => {
                boxed(self.submit_as(Job::DeleteRange { table, filter, deleted: 0 }, caller.clone()))
            }
            Command::Schema(change) => boxed(self.change_schema(change, caller)),
            Command::Transaction { id, table, step } => {
                boxed(self.step_transaction(id, table, step, caller, sink))
            }
            Command::Watch { id, step } => boxed(self.step_watch(id, step, sink)),
            Command::Tunnel { table, tunnel, step } => {
                boxed(async move { self.step_tunnel(&table, &tunnel, step, sink).await })
            }
            Command::ListTables => boxed(self.report(|_, catalog| {
                Ok(Report::Names(catalog.listed().map(|table| table.name.clone()).collect()))
            })),
            Command::Describe { table } => boxed(
                self.report(move |_, catalog| Ok(Report::Table(schema::describe(&*catalog.table(&table)?)))),
            ),
            Command::Policies { table } => boxed(
                self.report(move |_, catalog| Ok(Report::Policies(catalog.table(&table)?.policies.clone()))),
            ),
            Command::Cors => {
                boxed(self.report(|_, catalog| Ok(Report::Cors(catalog.root.properties.cors.clone()))))
            }
            Command::Advise => boxed(self.report(|traffic, catalog| {
                let findings =
                    catalog.listed().flat_map(|table| advice::findings(table, &traffic.of(table).0.borrow()));
                Ok(Report::Advice(findings.collect()))
            })),
            Command::Search { .. } | Command::Sql(_) | Command::Archive { .. } => {
                boxed(async { Err(needs_full()) })
            }
            Command::Stats => boxed(self.stats(sink)),
            Command::Compact => boxed(async {
                self.finish_chores(|| Chores::All).await?;
                self.store.compact().await.map(|()| Reply::Done)
            }),
        }
    }

    /// A view with every write that has been acknowledged, in any tab.
    pub(crate) async fn view(&self) -> Result<View<S::Snapshot>> {
        again_if_busy(&mut (), &mut async |_| self.view_of(self.store.latest().await?).await).await
    }

    pub(super) async fn view_of(&self, snapshot: S::Snapshot) -> Result<View<S::Snapshot>> {
        let version = snapshot.version();
        let known =
            self.known.borrow().as_ref().filter(|known| known.0 == version).map(|known| known.1.clone());
        let shard = match known {
            Some(shard) => shard,
            None => boxed(Shard::load(&snapshot, self.known_catalog()))
                .await
                .inspect(|shard| self.remember(version, shard.clone()))?,
        };
        Ok(View::new(snapshot, shard, self.runtime.now(), Origin { role: self.store.role(), ..self.origin }))
    }

    /// Waits until the catalog has changed since this last returned, or the engine has been closed.
    pub async fn catalog_changes(&self) {
        self.catalog_news.notified().await;
    }

    pub fn is_sharded(&self) -> bool {
        !self.store.role().is_whole()
    }

    pub fn can_write(&self) -> bool {
        !matches!(self.store.role(), Role::Gathering { .. })
    }

    /// See [`Store::lend`].
    pub fn lend_memory(&self, bytes: usize) {
        self.store.lend(bytes);
    }

    pub fn last_version(&self) -> u64 {
        self.store.last_seen().version()
    }

    pub(crate) fn known_catalog(&self) -> Rc<Catalog> {
        self.known.borrow().as_ref().map(|known| known.1.catalog.clone()).unwrap_or_default()
    }

    pub(super) fn remember(&self, version: u64, shard: Shard) {
        if self.known.borrow().as_ref().is_none_or(|known| known.0 <= version) {
            if !Rc::ptr_eq(&self.known_catalog(), &shard.catalog) {
                self.catalog_changed.notify_one();
                self.catalog_news.notify_one();
            }
            self.known.replace(Some((version, shard)));
        }
    }

    /// Runs `read` on one view, and again on a newer one if another tab compacts that one away.
    pub(crate) async fn retrying<T>(
        &self,
        must_be_latest: bool,
        sink: &mut dyn Sink,
        read: &mut impl AsyncFnMut(View<S::Snapshot>, &mut dyn Sink) -> Result<T>,
    ) -> Result<T> {
        let mut attempt = async |sink: &mut dyn Sink| {
            let view =
                if must_be_latest { self.view().await } else { self.view_of(self.store.last_seen()).await };
            read(view?, sink).await
        };
        again_if_busy(sink, &mut attempt).await
    }

    async fn read(&self, table: &str, read: &Read, caller: &Caller, sink: &mut dyn Sink) -> Result<Reply> {
        if let Read::Query { answer: Answer::Explain, .. } = read {
            // The plan worth knowing is the one with every index ready.
            boxed(self.finish_chores(|| Chores::Backfills { table: table.to_owned() })).await.ok();
        }
        let mut run = async |mut view: View<S::Snapshot>, sink: &mut dyn Sink| {
            let table = view.catalog.table(table)?;
            view.confine(&table, caller)?;
            view.read(&table, read, sink, &self.traffic.of(&table)).await
        };
        self.retrying(true, sink, &mut run).await
    }

    async fn report(&self, make: impl FnOnce(&Traffic, &Catalog) -> Result<Report>) -> Result<Reply> {
        make(&self.traffic, &self.view().await?.catalog).map(Reply::from)
    }

    async fn stats(&self, sink: &mut dyn Sink) -> Result<Reply> {
        let mut measure = async |view: View<S::Snapshot>, _: &mut dyn Sink| {
            let mut tables = Vec::new();
            for table in view.catalog.listed() {
                let (mut stats, usage) = (view.measure(table).await?, self.traffic.usage(table));
                stats.hottest_partitions = usage.hottest_partitions;
                (stats.read_units, stats.write_units) = (usage.read_units, usage.write_units);
                tables.push(stats);
            }
            Ok(tables)
        };
        let tables = self.retrying(true, sink, &mut measure).await?;
        Ok(Report::Stats(Stats { storage: self.store.stats(), tables }).into())
    }

    /// Each write has a receipt of its own, numbered on from the caller's.
    async fn write_each(&self, writes: Vec<Result<Write>>, caller: &Caller) -> Result<Reply> {
        let submit = |(at, write): (u64, Result<Write>)| {
            let receipt = caller.receipt.map(|first| Receipt { number: first.number + at, ..first });
            write.map(|write| self.submit_as(Job::Write(write), Caller { receipt, ..caller.clone() }))
        };
        let queued: Vec<_> = (0..).zip(writes).map(submit).collect();
        let mut results = Vec::with_capacity(queued.len());
        for answer in queued {
            results.push(match async { answer?.await }.await {
                Ok(Reply::Written(mut written)) if written.len() == 1 => Ok(written.swap_remove(0)),
                Ok(_) => Err(error!(InvalidArgument, "each write must have one operation")),
                Err(error) => Err(error),
            });
        }
        Ok(Reply::WrittenEach(results))
    }

    async fn change_schema(&self, change: SchemaChange, caller: &Caller) -> Result<Reply> {
        if let SchemaChange::Declare(_) = change {
            // Most declarations change nothing, and `open` need not wait in the queue to learn that.
            let mut view = self.view().await?;
            let before = view.catalog.clone();
            view.change_schema(&change).await?;
            if Rc::ptr_eq(&before, &view.catalog) {
                return Ok(Reply::Done);
            }
        }
        let indexed = match &change {
            SchemaChange::AlterTable { table, change }
                if !change.add_indexes.is_empty() || change.synced == Some(true) =>
            {
                Some(table.clone())
            }
            _ => None,
        };
        let reply = self.submit_as(Job::Schema(change), caller.clone()).await?;
        if let Some(table) = indexed.filter(|_| !self.is_sharded()) {
            // The change has taken effect. If the backfill stops, on a full disk say, it resumes later.
            self.finish_backfills(&table).await.ok();
        }
        Ok(reply)
    }

    pub async fn finish_backfills(&self, table: &str) -> Result<()> {
        self.finish_chores(|| Chores::Backfills { table: table.to_owned() }).await
    }

    async fn close(&self) -> Result<Reply> {
        self.is_closed.set(true);
        self.catalog_changed.notify_one();
        self.catalog_news.notify_one();
        self.watchers.stop_all();
        self.bells.note_writes(None);
        drop(self.running.write().await);
        self.transactions.abandon_all();
        self.store.close().await;
        Ok(Reply::Done)
    }
}

/// What a server asks between commands. It is its store's only writer, so the last catalog is current.
impl<S: Store> Engine<S> {
    pub fn policy(&self, table: &str, name: &str) -> Option<Policy> {
        self.known_catalog().find(table)?.policies.iter().find(|policy| policy.name == name).cloned()
    }

    pub fn all_policies(&self) -> Vec<(String, Vec<Policy>)> {
        self.known_catalog().visible().map(|table| (table.name.clone(), table.policies.clone())).collect()
    }

    pub fn properties(&self) -> Properties {
        self.known_catalog().root.properties.clone()
    }

    /// The table's name as it was created, and its key.
    pub fn layout<T>(&self, table: &str, look: impl FnOnce(&str, &[KeyColumn]) -> T) -> Result<T> {
        self.known_catalog().table(table).map(|table| look(&table.name, &table.key))
    }

    pub fn usage(&self) -> (StorageStats, Vec<Usage>) {
        (self.store.stats(), self.known_catalog().listed().map(|table| self.traffic.usage(table)).collect())
    }
}

impl<S: Store> Observer for State<S> {
    fn applied(&self, writes: Option<&Entries>) {
        self.watchers.note_writes(writes);
        self.bells.note_writes(writes);
    }

    fn peer_committed(&self) {
        if let Some(engine) = self.this.upgrade().map(Engine).filter(Engine::is_watched) {
            self.runtime.spawn(boxed(async move { engine.catch_up_for_watchers().await }));
        }
    }
}
