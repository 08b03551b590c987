//! A connection to one IndexedDB database, which reopens when the browser drops it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use indexed_db_futures::database::Database;
use indexed_db_futures::error::{Error as DbError, OpenDbError};
use indexed_db_futures::internals::SystemRepr;
use indexed_db_futures::prelude::*;
use indexed_db_futures::transaction::{
    Transaction, TransactionDurability, TransactionMode, TransactionOptions,
};
use tokio::sync::{Mutex, Notify};
use wasm_bindgen::prelude::*;
use web_sys::{DomException, IdbVersionChangeEvent};

use super::runtime::with_platform;
use crate::kv::lsm::FORMAT;
use crate::model::runtime::{Runtime, either};
use crate::model::{Code, Error, Result};
use crate::{bail, error};

pub type DbResult<T> = std::result::Result<T, DbError>;

pub const JOURNAL: &str = "journal";
pub const BLOCKS: &str = "blocks";
/// Holds a random number that tells this database from an earlier one of the same name.
const IDENTITY: &str = "identity";
/// Beside that, in an encrypted database: the key of its records, sealed with the user's.
const ENVELOPE: u8 = 1;
const REOPEN_DELAYS_MILLIS: [f64; 3] = [20.0, 200.0, 1000.0];

pub struct Connection {
    name: String,
    runtime: Rc<dyn Runtime>,
    identity: Cell<Option<f64>>,
    /// For a database that turns out not to exist.
    envelope: RefCell<Option<JsValue>>,
    /// The open database has been found to have that identity.
    is_verified: Cell<bool>,
    state: Rc<State>,
    reopen_turn: Mutex<()>,
    on_version_change: Closure<dyn Fn(IdbVersionChangeEvent)>,
    on_close: Closure<dyn Fn()>,
}

#[derive(Default)]
struct State {
    database: RefCell<Option<Database>>,
    /// Why the connection must not be opened again.
    ended: RefCell<Option<Error>>,
    lost: Notify,
    /// Another tab has changed the key, so this one must not create the database again under its own.
    has_stale_key: Cell<bool>,
}

impl State {
    fn disconnect(&self) {
        if let Some(database) = self.database.take() {
            database.as_sys().set_onversionchange(None);
            database.as_sys().set_onclose(None);
            with_platform(|platform| platform.release(database.as_sys()));
            database.close();
        }
    }

    fn lose(&self) {
        self.disconnect();
        self.lost.notify_waiters();
    }

    fn end(&self, reason: Error) -> Error {
        self.disconnect();
        self.ended.borrow_mut().get_or_insert(reason).clone()
    }
}

impl Connection {
    pub async fn open(name: &str, envelope: Option<JsValue>, runtime: Rc<dyn Runtime>) -> Result<Self> {
        if !js_sys::Reflect::get(&js_sys::global(), &"indexedDB".into())
            .map_or(true, |factory| factory.is_object())
        {
            bail!(
                StorageUnavailable,
                "there is no IndexedDB here; pass {{ storage: \"memory\" }} to open for a database that is not saved"
            );
        }
        let state = Rc::<State>::default();
        let listener = state.clone();
        let on_version_change = Closure::new(move |event: IdbVersionChangeEvent| {
            listener.end(match event.new_version() {
                Some(_) => newer_format(),
                None => error!(Closed, "the database has been deleted"),
            });
        });
        let listener = state.clone();
        let on_close = Closure::new(move || listener.lose());
        let (name, identity, reopen_turn) = (name.to_owned(), Cell::new(None), Mutex::default());
        let connection = Self {
            name,
            runtime,
            identity,
            envelope: RefCell::new(envelope),
            is_verified: Cell::new(false),
            state,
            reopen_turn,
            on_version_change,
            on_close,
        };
        connection.connect().await?;
        Ok(connection)
    }

    async fn database(&self) -> Result<Database> {
        let current = || self.state.database.borrow().clone().filter(|_| self.is_verified.get());
        if let Some(database) = current() {
            return Ok(database);
        }
        let _turn = self.reopen_turn.lock().await;
        let mut delays = REOPEN_DELAYS_MILLIS.into_iter();
        loop {
            let outcome = match current() {
                Some(database) => Ok(database),
                None => Box::pin(self.connect()).await,
            };
            match (outcome, delays.next()) {
                (Err(error), Some(delay)) if error.code() == Code::StorageUnavailable => {
                    self.runtime.sleep(delay).await
                }
                (outcome, _) => return outcome,
            }
        }
    }

    async fn connect(&self) -> Result<Database> {
        self.state.ended.borrow().clone().map_or(Ok(()), Err)?;
        if self.state.has_stale_key.get() {
            return Err(self.state.end(error!(
                WrongKey,
                "another tab has changed the key; open the database with the new one"
            )));
        }
        let envelope = self.envelope.borrow().clone();
        let database = open_or_create(&self.name, (self.runtime.random() >> 11) as f64, envelope).await?;
        let handle = database.as_sys();
        handle.set_onversionchange(Some(self.on_version_change.as_ref().unchecked_ref()));
        handle.set_onclose(Some(self.on_close.as_ref().unchecked_ref()));
        with_platform(|platform| platform.adopt(handle));
        self.state.database.replace(Some(database.clone()));
        self.is_verified.set(false);
        let identity =
            self.unless_lost(read_beside(&database, 0)).await.inspect_err(|_| self.state.disconnect())?;
        let identity = identity.and_then(|identity| identity.as_f64()).unwrap_or_default();
        if self.identity.replace(Some(identity)).is_some_and(|known| known != identity) {
            self.state.end(error!(StorageCleared, "the browser has cleared this site's storage"));
        }
        self.is_verified.set(true);
        let ended = self.state.ended.borrow().clone();
        ended.map_or(Ok(database), |reason| Err(self.state.end(reason)))
    }

    /// Runs one transaction, on a new connection if the last has been lost.
    pub async fn with_database<T>(&self, transact: impl AsyncFnOnce(&Database) -> DbResult<T>) -> Result<T> {
        self.unless_lost(transact(&self.database().await?)).await
    }

    /// When Chromium closes a connection by force, its transactions may never hear of it.
    async fn unless_lost<T>(&self, transaction: impl Future<Output = DbResult<T>>) -> Result<T> {
        let mut outcome = None;
        either(self.state.lost.notified(), async { outcome = Some(transaction.await) }).await;
        let outcome =
            outcome.ok_or_else(|| error!(StorageUnavailable, "the browser closed the connection"))?;
        outcome.map_err(|cause| storage_error(&cause)).inspect_err(|error| {
            if error.code() == Code::StorageUnavailable {
                self.state.lose();
            }
        })
    }

    pub async fn envelope(&self) -> Result<Option<JsValue>> {
        self.with_database(async |database| read_beside(database, ENVELOPE).await).await
    }

    pub async fn replace_envelope(&self, envelope: JsValue) -> Result<()> {
        let replace = async |database: &Database| {
            let transaction = durable_transaction(database, IDENTITY)?;
            drop(transaction.object_store(IDENTITY)?.put(&envelope).with_key(ENVELOPE).primitive()?);
            transaction.commit().await
        };
        self.with_database(replace).await?;
        self.state.has_stale_key.set(false);
        self.envelope.replace(Some(envelope));
        Ok(())
    }

    /// Gives what to call when another tab has replaced the envelope.
    pub fn on_new_key(&self) -> impl Fn() + use<> {
        let state = self.state.clone();
        move || state.has_stale_key.set(true)
    }

    pub fn close(&self) {
        self.state.end(error!(Closed, "the database has been closed"));
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.state.disconnect();
    }
}

async fn open_or_create(name: &str, identity: f64, envelope: Option<JsValue>) -> Result<Database> {
    let creation = Rc::new(Cell::new(None));
    let shared = creation.clone();
    let opening = Database::open(name).with_version(FORMAT).with_on_upgrade_needed(move |_, database| {
        shared.set(Some(database.create_object_store(JOURNAL).build()?.as_sys().transaction()));
        database.create_object_store(BLOCKS).build()?;
        let store = database.create_object_store(IDENTITY).build()?;
        envelope
            .iter()
            .try_for_each(|envelope| store.add(envelope).with_key(ENVELOPE).primitive().map(drop))?;
        store.add(identity).with_key(0).primitive().map(drop)
    });
    opening.await.map_err(|error| match (creation.take().and_then(|creation| creation.error()), error) {
        // The request only knows that it was aborted. The transaction knows if the disk is full.
        (Some(cause), _) => storage_error(&cause.into()),
        (_, OpenDbError::Base(cause)) => storage_error(&cause),
        // The library reports whatever `indexedDB.open` throws as a bad version.
        _ => error!(StorageUnavailable, "the browser refuses to open IndexedDB here"),
    })
}

async fn read_beside(database: &Database, key: u8) -> DbResult<Option<JsValue>> {
    let transaction = database.transaction(IDENTITY).build()?;
    let value = transaction.object_store(IDENTITY)?.get::<JsValue, _, _>(key).primitive()?;
    transaction.commit().await?;
    value.await
}

pub fn durable_transaction<'a>(database: &'a Database, store: &str) -> DbResult<Transaction<'a>> {
    let strict = TransactionOptions::new().with_durability(TransactionDurability::Strict);
    database.transaction(store).with_mode(TransactionMode::Readwrite).with_options(strict).build()
}

fn newer_format() -> Error {
    error!(UnsupportedFormat, "a newer Tabletide has written this database; it has been left as it is")
}

fn storage_error(cause: &DbError) -> Error {
    let DbError::DomException(exception) = cause else {
        return error!(StorageUnavailable, "IndexedDB aborted a transaction");
    };
    let exception: &DomException = exception.as_sys();
    let (name, message) = (exception.name(), exception.message());
    match name.as_str() {
        "QuotaExceededError" => error!(QuotaExceeded, "the browser has no more storage space for this site"),
        "VersionError" => newer_format(),
        "NotReadableError" | "NotFoundError" => Error::corrupt(&message),
        _ => error!(StorageUnavailable, "IndexedDB failed with {name}: {message}"),
    }
}
