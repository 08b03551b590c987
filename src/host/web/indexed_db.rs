//! Records in IndexedDB, and signals over a `BroadcastChannel`.
//!
//! Every transaction issues all its requests and `commit()` in one turn. So none can be committed by
//! halves, and a frozen tab cannot hold one open against the others.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use indexed_db_futures::database::Database;
use indexed_db_futures::error::Error as DbError;
use indexed_db_futures::internals::SystemRepr;
use indexed_db_futures::prelude::*;
use indexed_db_futures::transaction::{
    Transaction, TransactionDurability, TransactionMode, TransactionOptions,
};
use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;
use web_sys::{BroadcastChannel, MessageEvent};

use super::connection::{BLOCKS, Connection, DbResult, JOURNAL, durable_transaction};
use super::encryption::{Cipher, Vault, not_encrypted, unsealed};
use super::executor;
use super::runtime::with_platform;
use crate::kv::lsm::{Records, Signal};
use crate::model::runtime::{Runtime, Task};
use crate::model::{Code, Result};

type Listener = Closure<dyn Fn(MessageEvent)>;

const NEW_KEY: &str = "new key";
const ATTEMPTS: u32 = 3;
/// Chromium copies what a larger deletion removes into an undo log, which then slows every start.
const RECORDS_DELETED_AT_ONCE: u32 = 24;

pub struct IndexedDbRecords {
    connection: Connection,
    vault: Option<Vault>,
    durability: TransactionDurability,
    channel: Option<BroadcastChannel>,
    on_message: RefCell<Option<Listener>>,
}

/// One transaction: first its reads, then its writes.
#[derive(Default)]
struct Work<'a> {
    store: &'a str,
    read_from: Option<u64>,
    read: &'a [u64],
    first_key: u64,
    write: &'a [Vec<u8>],
}

impl IndexedDbRecords {
    pub async fn open(
        name: &str,
        is_strict: bool,
        key: Option<Cipher>,
        runtime: Rc<dyn Runtime>,
    ) -> Result<Self> {
        let fresh = match &key {
            Some(key) => Some(Vault::new_envelope(key).await?),
            None => None,
        };
        let connection = Connection::open(name, fresh, runtime).await?;
        let vault = Vault::unlock(connection.envelope().await?, key).await?;
        let durability =
            if is_strict { TransactionDurability::Strict } else { TransactionDurability::Relaxed };
        let channel = BroadcastChannel::new(name).ok();
        channel.iter().for_each(|channel| with_platform(|platform| platform.adopt(channel)));
        Ok(Self { connection, vault, durability, channel, on_message: RefCell::default() })
    }

    pub async fn change_key(&self, key: &Cipher) -> Result<()> {
        let envelope = self.vault.as_ref().ok_or_else(not_encrypted)?.envelope(key).await?;
        patiently(async || self.connection.replace_envelope(envelope.clone()).await).await?;
        self.channel.iter().for_each(|channel| _ = channel.post_message(&NEW_KEY.into()));
        Ok(())
    }

    async fn repeat(&self, work: Work<'_>) -> Result<Vec<Vec<u8>>> {
        patiently(async || self.transact(&work, TransactionDurability::Strict).await).await
    }

    async fn transact(&self, work: &Work<'_>, durability: TransactionDurability) -> Result<Vec<Vec<u8>>> {
        let mode = if work.write.is_empty() { TransactionMode::Readonly } else { TransactionMode::Readwrite };
        let options = TransactionOptions::new().with_durability(durability);
        let records = match &self.vault {
            Some(vault) => vault.cipher.seal(work.store, work.write).await?,
            // Copies: storing a view would clone the whole of this module's memory.
            None => work.write.iter().map(|record| Uint8Array::from(&record[..]).into()).collect(),
        };
        let take = |record: JsValue| match &self.vault {
            Some(vault) => vault.cipher.start_unsealing(work.store, record),
            None => record,
        };
        let transact = async |database: &Database| {
            run(
                database.transaction(work.store).with_mode(mode).with_options(options).build()?,
                work,
                &records,
                &take,
            )
            .await
        };
        let found = self.connection.with_database(transact).await?;
        Ok(match &self.vault {
            Some(_) => unsealed(found).await,
            None => found.into_iter().map(to_bytes).collect(),
        })
    }
}

/// For transactions that can be repeated without harm.
async fn patiently<T>(attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let mut attempts = 1;
    loop {
        match attempt().await {
            Err(error) if error.code() == Code::StorageUnavailable && attempts < ATTEMPTS => attempts += 1,
            outcome => return outcome,
        }
    }
}

async fn run(
    transaction: Transaction<'_>,
    work: &Work<'_>,
    records: &[JsValue],
    take: &dyn Fn(JsValue) -> JsValue,
) -> DbResult<Vec<JsValue>> {
    let store = transaction.object_store(work.store)?;
    let from = |start| store.get_all::<JsValue>().with_query::<f64, _>(start as f64..).primitive();
    let tail = work.read_from.map(from).transpose()?;
    // Chromium answers a row of `get`s two or three times faster than one `getAll` of the same records.
    let get = |&key: &u64| store.get::<JsValue, f64, _>(key as f64).primitive();
    let gets = work.read.iter().map(get).collect::<DbResult<Vec<_>>>()?;
    for (key, record) in (work.first_key..).zip(records) {
        let key = JsValue::from(key as f64);
        match work.store {
            JOURNAL => store.as_sys().add_with_key(record, &key),
            _ => store.as_sys().put_with_key(record, &key),
        }?;
    }
    let handle = transaction.as_sys().clone();
    // The library reports every abort alike. The transaction knows whether the disk was full.
    let cause = |error| handle.error().map_or(error, DbError::from);
    // Each record is taken as it arrives, so that it is decrypted while the next is read.
    let got = async {
        let mut found = Vec::new();
        for get in gets {
            found.extend(get.await?.map(take));
        }
        DbResult::Ok(found)
    };
    let (committed, got) = futures_util::future::join(transaction.commit(), got).await;
    let mut found = Vec::new();
    if let Some(tail) = tail {
        let records = tail.await.map_err(cause)?;
        found.extend(records.flatten().map(take));
    }
    // An append that found records has lost, whether its `add` then failed or left a stray.
    if !work.write.is_empty() && !found.is_empty() {
        return Ok(found);
    }
    committed.map_err(cause)?;
    found.append(&mut got?);
    Ok(found)
}

/// Deletes the first few records within `keys`. Gives where the rest start, unless there are none.
async fn delete_some(database: &Database, store: &str, keys: &Range<u64>) -> DbResult<Option<u64>> {
    let listing = database.transaction(store).build()?;
    let records = listing.object_store(store)?;
    let first = records.get_all_keys::<f64>().with_query::<f64, _>(keys.start as f64..keys.end as f64);
    let first = first.with_limit(RECORDS_DELETED_AT_ONCE).primitive()?;
    listing.commit().await?;
    let Some(last) = first.await?.last().transpose()? else { return Ok(None) };
    let deletion = durable_transaction(database, store)?;
    drop(deletion.object_store(store)?.delete::<f64, _>(keys.start as f64..=last).primitive()?);
    deletion.commit().await?;
    Ok(Some(last as u64 + 1))
}

/// What is not bytes becomes a record that fails its checksum.
fn to_bytes(record: JsValue) -> Vec<u8> {
    record.dyn_into::<Uint8Array>().map(|bytes| bytes.to_vec()).unwrap_or_default()
}

impl Records for IndexedDbRecords {
    fn read_journal(&self, start: u64) -> Task<'_, Result<Vec<Vec<u8>>>> {
        Box::pin(async move {
            self.repeat(Work { store: JOURNAL, read_from: Some(start), ..Work::default() }).await
        })
    }

    fn append<'a>(&'a self, start: u64, records: &'a [Vec<u8>]) -> Task<'a, Result<Vec<Vec<u8>>>> {
        Box::pin(async move {
            let work = Work {
                store: JOURNAL,
                read_from: Some(start),
                first_key: start,
                write: records,
                ..Work::default()
            };
            self.transact(&work, self.durability).await
        })
    }

    fn read_blocks<'a>(&'a self, keys: &'a [u64]) -> Task<'a, Result<Vec<Vec<u8>>>> {
        Box::pin(self.repeat(Work { store: BLOCKS, read: keys, ..Work::default() }))
    }

    fn has_blocks(&self) -> Task<'_, Result<bool>> {
        Box::pin(self.connection.with_database(async |database| {
            let transaction = database.transaction(BLOCKS).build()?;
            let count = transaction.object_store(BLOCKS)?.count().primitive()?;
            transaction.commit().await?;
            Ok(count.await? > 0)
        }))
    }

    fn write_blocks<'a>(&'a self, start: u64, records: &'a [Vec<u8>]) -> Task<'a, Result<()>> {
        let work = Work { store: BLOCKS, first_key: start, write: records, ..Work::default() };
        Box::pin(async { self.repeat(work).await.map(drop) })
    }

    fn delete<'a>(&'a self, journal: Range<u64>, blocks: &'a [Range<u64>]) -> Task<'a, Result<()>> {
        Box::pin(async move {
            for (store, mut keys) in
                [(JOURNAL, journal)].into_iter().chain(blocks.iter().map(|keys| (BLOCKS, keys.clone())))
            {
                let some = async |keys: &Range<u64>| {
                    self.connection
                        .with_database(async |database| delete_some(database, store, keys).await)
                        .await
                };
                while !keys.is_empty()
                    && let Some(end) = patiently(async || some(&keys).await).await?
                {
                    keys.start = end;
                }
            }
            Ok(())
        })
    }

    /// Chromium keeps deleted records until it happens to compact its files, and deleting a database
    /// makes it do so. The second time removes the files that the first one replaced.
    fn reclaim(&self) -> Task<'_, ()> {
        Box::pin(async {
            for _ in 0..2 {
                if let Ok(Ok(deletion)) = Database::open("tabletide-scratch").await.map(Database::delete) {
                    deletion.await.ok();
                }
            }
        })
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn announce(&self, signal: Signal) {
        if let (Some(channel), Ok(message)) = (&self.channel, serde_wasm_bindgen::to_value(&signal)) {
            channel.post_message(&message).ok();
        }
    }

    fn listen(&self, listener: Box<dyn Fn(Signal)>) {
        let listener: Rc<dyn Fn(Signal)> = listener.into();
        let on_new_key = self.connection.on_new_key();
        let on_message = Listener::new(move |event: MessageEvent| {
            if event.data() == NEW_KEY {
                on_new_key();
            } else if let Ok(signal) = serde_wasm_bindgen::from_value(event.data()) {
                let listener = listener.clone();
                executor::spawn(Box::pin(async move { listener(signal) }));
            }
        });
        self.channel
            .iter()
            .for_each(|channel| channel.set_onmessage(Some(on_message.as_ref().unchecked_ref())));
        self.on_message.replace(Some(on_message));
    }

    fn close(&self) {
        self.connection.close();
        if let Some(channel) = &self.channel {
            channel.set_onmessage(None);
            channel.close();
            with_platform(|platform| platform.release(channel));
        }
    }
}
