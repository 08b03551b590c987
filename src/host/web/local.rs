//! `open()`.

use std::rc::Rc;

use bytes::Bytes;
use js_sys::Function;
use wasm_bindgen::prelude::*;

use super::call::Call;
use super::encryption::{Cipher, not_encrypted};
use super::executor;
use super::indexed_db::IndexedDbRecords;
use super::network::TokenSource;
use super::runtime::WebRuntime;
use super::syncing::Syncing;
use super::tape::Tape;
#[cfg(feature = "full")]
use super::transfer;
use crate::kv::lsm::{Config, Lsm, MemoryRecords, Records};
use crate::model::access::Caller;
use crate::model::command::{Command, SchemaChange};
use crate::model::reply::Reply;
use crate::model::runtime::{Runtime, boxed};
use crate::model::{Result, limits, parse};
use crate::table::{Engine, Output};

#[wasm_bindgen]
pub struct Database {
    local: Rc<Syncing>,
    saved: Option<Rc<IndexedDbRecords>>,
    #[cfg(feature = "full")]
    pub(super) transfers: Rc<transfer::Transfers>,
}

#[wasm_bindgen]
impl Database {
    /// Resolves `call` with a `Database`. `options` are those of the public `open`, packed.
    pub fn open(name: String, options: Vec<u8>, now: Option<Function>, key: JsValue, call: Call) {
        executor::start(Box::pin(async move {
            match open(&name, &options.into(), key, Rc::new(WebRuntime::new(now))).await {
                Ok(database) => call.resolve(database.into()),
                Err(error) => call.fail(&error),
            }
        }));
    }

    /// Answers a plain `get` if that takes no waiting, and gives whether it did.
    #[wasm_bindgen(js_name = getNow)]
    pub fn get_now(&self, request: &[u8], call: Call) -> bool {
        let mut output = Output { tape: Tape::new(call) };
        let answer = parse::point(request)
            .map(|(table, key)| self.local.database.engine.get_now(table, key, &mut output));
        let is_answered = answer == Some(Ok(true));
        output.tape.recycle(is_answered);
        is_answered
    }

    /// Runs one packed request.
    pub fn run(&self, request: Vec<u8>, call: Call) {
        let local = self.local.clone();
        executor::start(async move {
            let mut output = Output { tape: Tape::new(call) };
            let reply = match parse::command(&request.into()) {
                Ok(command) => {
                    if let Command::Close = command {
                        local.stop();
                    }
                    local.database.execute(command, &Caller::default(), &mut output).await
                }
                Err(error) => Err(error),
            };
            let extra = reply.and_then(|reply| output.finish(reply));
            output.tape.finish(extra);
        });
    }

    #[wasm_bindgen(js_name = changeKey)]
    pub fn change_key(&self, key: JsValue, call: Call) {
        let saved = self.saved.clone();
        executor::start(Box::pin(async move {
            let changed =
                async { saved.ok_or_else(not_encrypted)?.change_key(&Cipher::new(key).await?).await };
            Tape::new(call).finish(changed.await.map(|()| None));
        }));
    }

    /// Runs one packed request about sync. The one that starts it needs `tokens`.
    #[wasm_bindgen(js_name = runSync)]
    pub fn run_sync(&self, request: Vec<u8>, tokens: Option<TokenSource>, call: Call) {
        let local = self.local.clone();
        executor::start(Box::pin(async move {
            let extra = local.step(&request.into(), tokens).await;
            Tape::new(call).finish(extra);
        }));
    }
}

async fn open(name: &str, options: &Bytes, key: JsValue, runtime: Rc<dyn Runtime>) -> Result<Database> {
    let known =
        ["tables", "durability", "cacheBytes", "storage", "now", "onCleared", "encryptionKey", "wasm"];
    let options = parse::arguments(options)?.take("open").options(&known)?;
    let tables = options.parse("tables", parse::tables)?.unwrap_or_default();
    let is_strict =
        options.parse("durability", |input| input.choice(&[("strict", true), ("relaxed", false)]))?;
    let in_memory =
        options.parse("storage", |input| input.choice(&[("indexeddb", false), ("memory", true)]))?;
    let cache_bytes = options.parse("cacheBytes", |bytes| bytes.integer(limits::CACHE_BYTES))?;

    let key = if key.is_undefined() { None } else { Some(boxed(Cipher::new(key)).await?) };
    let saved = match in_memory {
        Some(true) => None,
        _ => Some(Rc::new(
            IndexedDbRecords::open(name, is_strict.unwrap_or(true), key, runtime.clone()).await?,
        )),
    };
    let records: Rc<dyn Records> = match &saved {
        Some(saved) => saved.clone(),
        None => Rc::<MemoryRecords>::default(),
    };
    let config = Config::with_cache(cache_bytes.map_or(Config::DEFAULT_CACHE_BYTES, |bytes| bytes as usize));
    // Each step by which memory grows can cost a garbage collection, and pages never touched cost nothing.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(config.cache_bytes.min(Config::DEFAULT_CACHE_BYTES))));
    let engine = Engine::new(Lsm::open(records, runtime.clone(), config).await?, runtime);
    let run = |command| -> crate::model::runtime::Task<'_, Result<Reply>> {
        Box::pin(async { engine.execute(command, &Caller::default(), &mut ()).await })
    };
    if let Err(error) = run(Command::Schema(SchemaChange::Declare(tables))).await {
        run(Command::Close).await?;
        return Err(error);
    }
    let (database, shared_name) =
        (Rc::new(crate::database::Database::new(engine)), saved.as_ref().map(|_| name.to_owned()));
    Ok(Database {
        #[cfg(feature = "full")]
        transfers: transfer::Transfers::new(database.clone()),
        local: Rc::new(Syncing { database, shared_name, current: Default::default() }),
        saved,
    })
}
