//! The thread that runs the engine and its service, and the way to it from the others.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::Response;
use tokio::sync::{mpsc, oneshot};

use super::runtime::NativeRuntime;
use super::store::FjallStore;
use crate::auth::Account;
use crate::model::runtime::{Runtime, boxed};
use crate::model::schema::TableSpec;
use crate::service::{Admitted, Front, Options, Service};
use crate::table::Engine;

/// Admission bounds how many of these there are.
pub enum Message {
    Request(Box<Admitted>, Bytes, oneshot::Sender<Response<Bytes>>),
    Account(Account),
    Drain,
    Close,
}

pub struct Setup {
    pub path: PathBuf,
    pub cache_bytes: u64,
    pub tables: Vec<TableSpec>,
    pub queue_operations: usize,
    pub partition_rate: u32,
    pub has_test_clock: bool,
    pub front: Arc<Front>,
    pub is_healthy: Arc<AtomicBool>,
}

pub type Mailbox = mpsc::UnboundedSender<Message>;

/// Returns once the store is open.
pub async fn start(setup: Setup) -> Result<(Mailbox, JoinHandle<()>)> {
    let ((mailbox, mut inbox), (report, ready)) = (mpsc::unbounded_channel(), oneshot::channel());
    let executor = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let work = async move || {
        let service = match open(setup).await {
            Ok(service) => service,
            Err(error) => return drop(report.send(Err(error))),
        };
        drop(report.send(Ok(())));
        let runtime = NativeRuntime::default();
        while let Some(message) = inbox.recv().await {
            match message {
                Message::Request(request, body, mut caller) => {
                    let service = service.clone();
                    runtime.spawn(boxed(async move {
                        let response = service.handle(*request, body, boxed(caller.closed())).await;
                        drop(caller.send(response));
                    }));
                }
                Message::Account(account) => service.set_account(account),
                Message::Drain => service.drain(),
                Message::Close => break,
            }
        }
        service.close().await.ok();
    };
    let thread = std::thread::Builder::new().name("engine".to_owned());
    let thread = thread
        .stack_size(16 << 20)
        .spawn(move || tokio::task::LocalSet::new().block_on(&executor, work()))?;
    ready.await?.map(|()| (mailbox, thread))
}

async fn open(setup: Setup) -> Result<Rc<Service<FjallStore>>> {
    let store = FjallStore::open(&setup.path, setup.cache_bytes, setup.is_healthy);
    let store = store.with_context(|| format!("cannot open the tables in {}", setup.path.display()))?;
    let clock = Rc::new(NativeRuntime::default());
    let engine = Engine::new(store, clock.clone());
    let options = Options {
        tables: setup.tables,
        queue_operations: setup.queue_operations,
        partition_operations_per_second: setup.partition_rate,
        set_time: setup.has_test_clock.then(|| Box::new(move |now| clock.fixed_time.set(Some(now))) as _),
    };
    Ok(Service::start(engine, setup.front, Rc::new(NativeRuntime::default()), options).await?)
}
