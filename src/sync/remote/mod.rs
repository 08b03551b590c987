//! `connect()`: the calls of a database, sent to a server.
//!
//! Calls that change anything go through one [`Lane`] in order, numbered so that a retry takes effect
//! once. Reads go through another, side by side.

mod bulk;
mod lane;
mod live;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use hashbrown::HashMap;
use tokio::sync::{Mutex, RwLock};

use self::lane::Lane;
use self::live::Live;
use super::link::{Link, Wallet};
use super::listener::Listener;
use super::wire::{Answer, Call};
use crate::model::parse::{self, Arguments};
use crate::model::runtime::{Runtime, random_stream};
use crate::model::value::Owned;
use crate::model::{Result, limits};
use crate::{bail, error};

const READS: [&str; 22] = [
    "get",
    "getMany",
    "getWithMeta",
    "getColumns",
    "history",
    "query",
    "count",
    "explain",
    "page",
    "splitPoints",
    "search",
    "searchSnapshot",
    "searchStatus",
    "listTables",
    "describeTable",
    "getPolicies",
    "getCors",
    "stats",
    "advise",
    "compact",
    "export",
    "backup",
];

/// Any other statement keeps its place among the writes.
fn is_select(mut arguments: Arguments<'_>) -> bool {
    arguments
        .take("")
        .str()
        .is_ok_and(|text| text.trim_start().get(..6).is_some_and(|verb| verb.eq_ignore_ascii_case("select")))
}

pub struct Remote {
    link: Rc<Link>,
    wallet: Wallet,
    /// For a test server to follow.
    clock: Option<Rc<dyn Runtime>>,
    ordered: Lane,
    unordered: Lane,
    /// Keeps ordered calls in order while one of them is being sent in parts.
    turn: Mutex<()>,
    listener: Rc<Listener>,
    live: Live,
    /// The partitions of those that are open.
    transactions: RefCell<HashMap<i64, Owned>>,
    /// Shared by the calls under way, for `close` to wait on.
    running: RwLock<()>,
    is_closed: Cell<bool>,
}

impl Remote {
    /// Checks that the server is there and takes the key or the token.
    pub async fn connect(link: Rc<Link>, wallet: Wallet, clock: Option<Rc<dyn Runtime>>) -> Result<Rc<Self>> {
        let (turn, live, transactions, running, is_closed) = Default::default();
        let remote = Rc::new(Self {
            wallet,
            clock,
            ordered: Lane::new(Some(random_stream(&*link.runtime))),
            unordered: Lane::new(None),
            listener: Listener::new(link.clone()),
            link,
            turn,
            live,
            transactions,
            running,
            is_closed,
        });
        remote.greet().await.map(|()| remote)
    }

    /// Calls take effect in the order in which their futures are first polled.
    pub async fn call(self: &Rc<Self>, request: Bytes) -> Result<Answer> {
        let mut arguments = parse::arguments(&request)?;
        let method = arguments.take("the method").str()?;
        if method == "close" {
            return self.close().await;
        } else if self.is_closed.get() {
            bail!(Closed, "the database has been closed");
        } else if method == "watch" {
            return self.step_watch(arguments, &request).await;
        }
        let _running = self.running.try_read();
        if method == "readTunnel" {
            return self.read_tunnel(arguments, &request).await;
        } else if READS.contains(&method) || method == "sql" && is_select(arguments) {
            return self.send(false, Call::of(request.clone())).await;
        }
        let turn = self.turn.lock().await;
        let partition = match method {
            "putMany" if bulk::is_large(arguments, &request) => {
                return self.put_in_parts(arguments, &request).await;
            }
            "transaction" => Some(self.track_transaction(arguments)?),
            _ => None,
        };
        let answer = self.send(true, Call { partition, ..Call::of(request.clone()) });
        drop(turn);
        answer.await
    }

    /// The server cannot tell a transaction that has ended from one that it has lost. Gives its partition.
    fn track_transaction(&self, mut arguments: Arguments<'_>) -> Result<Owned> {
        let (id, mut open) =
            (arguments.take("the id").integer(0..=limits::SAFE_INTEGER)?, self.transactions.borrow_mut());
        let partition = match arguments.take("the step").str()? {
            "begin" => {
                let partition = [(); 2].map(|()| arguments.take("the partition").owned());
                Some(open.entry(id).or_insert(partition[1].clone()).clone())
            }
            "commit" | "abort" => open.remove(&id),
            _ => open.get(&id).cloned(),
        };
        partition.ok_or_else(|| error!(TransactionEnded, "the transaction has ended"))
    }

    async fn close(&self) -> Result<Answer> {
        self.is_closed.set(true);
        self.live.stop_all();
        drop(self.running.write().await);
        Ok(Answer::default())
    }
}

#[cfg(feature = "full")]
impl crate::transfer::Port for Remote {
    fn call(
        self: Rc<Self>,
        request: Owned,
    ) -> crate::model::runtime::Task<'static, Result<(Owned, Option<Owned>)>> {
        Box::pin(async move {
            let answer = Remote::call(&self, request.0).await?;
            let values = Owned::array_of_encoded(&answer.values);
            crate::model::value::Packed::verify(&values.0).map(|_| (values.clone(), answer.extra))
        })
    }
}
