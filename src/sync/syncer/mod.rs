//! `db.sync()`: gives each synced table a [`Shuttle`], and sums up how they fare.

mod shuttle;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::sync::Notify;

use self::shuttle::Shuttle;
use super::election::{ASK_MILLIS, Election, Heard, Tabs};
use super::link::{Link, Tokens};
use super::listener::Listener;
use super::status::{Health, Progress, State, Status, Update};
use crate::error;
use crate::kv::Store;
use crate::model::runtime::{boxed, either};
use crate::model::{Code, Error, Result};
use crate::table::{Backlog, Engine, News};

pub struct Syncer<S: Store> {
    engine: Engine<S>,
    link: Rc<Link>,
    tokens: Rc<dyn Tokens>,
    listener: Rc<Listener>,
    election: Election,
    shuttles: RefCell<Vec<Rc<Shuttle>>>,
    /// Why it has stopped.
    ending: RefCell<Option<Error>>,
    stopped: Notify,
    backlogs_changed: Rc<Notify>,
    is_surveyed: Cell<bool>,
    shown: RefCell<Option<Status>>,
    news: RefCell<Vec<News>>,
    updated: Notify,
}

impl<S: Store> Syncer<S> {
    pub fn start(engine: Engine<S>, link: Rc<Link>, tokens: Rc<dyn Tokens>, tabs: Rc<dyn Tabs>) -> Rc<Self> {
        let runtime = link.runtime.clone();
        let (shuttles, ending, stopped, backlogs_changed, is_surveyed, shown, news, updated) =
            Default::default();
        let syncer = Rc::new(Self {
            engine,
            tokens,
            listener: Listener::new(link.clone()),
            link,
            election: Election::new(tabs.clone(), &*runtime),
            shuttles,
            ending,
            stopped,
            backlogs_changed,
            is_surveyed,
            shown,
            news,
            updated,
        });
        let own = Rc::downgrade(&syncer);
        tabs.listen(Some(Box::new(move |message| {
            own.upgrade().iter().for_each(|syncer| syncer.hear(message))
        })));
        syncer.election.proclaim();
        runtime.spawn(boxed(syncer.clone().follow_backlogs()));
        runtime.spawn(boxed(syncer.clone().follow_leader()));
        syncer
    }

    /// One full push and pull of every synced table, by this tab.
    pub async fn run(self: &Rc<Self>) -> Result<()> {
        self.survey(true).await?;
        let shuttles = self.shuttles.borrow().clone();
        let mut outcomes = Vec::new();
        for shuttle in shuttles {
            let (syncer, (sender, outcome)) = (self.clone(), tokio::sync::oneshot::channel());
            self.link.runtime.spawn(boxed(async move {
                sender.send(syncer.catch_up(&shuttle).await).ok();
                shuttle.wake.notify_one();
            }));
            outcomes.push(outcome);
        }
        let mut first_failure = Ok(());
        for outcome in outcomes {
            first_failure =
                first_failure.and(outcome.await.unwrap_or(Ok(())).map_err(|failure| failure.error));
        }
        if first_failure.is_ok() && !self.election.is_leader() {
            // The leader may still be sitting out a failure that has passed.
            self.election.health.replace(self.own_health());
            self.nudge();
        }
        first_failure
    }

    /// Waits until there is something to tell.
    pub async fn next(&self) -> Result<Update> {
        loop {
            self.check_running()?;
            let (status, news) = (self.status(), self.news.take());
            if self.shown.replace(Some(status.clone())).as_ref() != Some(&status) || !news.is_empty() {
                return Ok(Update { status, news });
            }
            self.updated.notified().await;
        }
    }

    /// The network may be back: cuts short any pause that the server has not asked for.
    pub fn nudge(&self) {
        self.election.nudge_leader();
        self.shuttles.borrow().iter().for_each(|shuttle| shuttle.nudge());
    }

    /// The page is going away. If it comes back, it may lead again.
    pub fn resign(&self) {
        self.election.resign();
        self.wake_all();
    }

    pub fn stop(&self) {
        self.end(error!(Closed, "sync has been stopped"));
    }

    fn end(&self, reason: Error) {
        self.ending.borrow_mut().get_or_insert(reason);
        self.election.leave();
        self.stopped.notify_waiters();
        self.backlogs_changed.notify_one();
        self.wake_all();
    }

    fn check_running(&self) -> Result<()> {
        self.ending.borrow().clone().map_or(Ok(()), Err)
    }

    async fn until_stopped(&self) {
        if self.check_running().is_ok() {
            self.stopped.notified().await;
        }
    }

    fn wake_all(&self) {
        self.shuttles.borrow().iter().for_each(|shuttle| shuttle.wake.notify_one());
        self.publish();
    }

    fn hear(&self, message: &[u8]) {
        match self.election.hear(message) {
            Heard::News(news) => self.news.borrow_mut().extend(news),
            Heard::Nudge => self.nudge(),
            Heard::Nothing => {}
        }
        self.wake_all();
    }

    async fn follow_leader(self: Rc<Self>) {
        while self.check_running().is_ok() {
            either(self.until_stopped(), self.link.runtime.doze(ASK_MILLIS)).await;
            if self.check_running().is_ok() && !self.election.is_leader() {
                self.election.check_on_leader();
                self.wake_all();
            }
        }
    }

    async fn follow_backlogs(self: Rc<Self>) {
        let wake = self.backlogs_changed.clone();
        let _bell = self.engine.backlog_bell(None, &wake);
        while self.check_running().is_ok() {
            match self.survey(!self.is_surveyed.get()).await {
                Ok(()) => wake.notified().await,
                Err(error) if matches!(error.code(), Code::Closed | Code::StorageCleared) => self.end(error),
                Err(_) => self.link.runtime.doze(1000.0).await,
            }
        }
    }

    /// Brings the shuttles in line with the synced tables, and tells each what is waiting.
    async fn survey(self: &Rc<Self>, must_be_latest: bool) -> Result<()> {
        self.check_running()?;
        let backlogs = self.engine.backlogs(must_be_latest).await?;
        let mut old = self.shuttles.take();
        let assign = |backlog: Backlog| {
            let Some(at) = old.iter().position(|shuttle| shuttle.id == backlog.id) else {
                // The table may have been written since it was read, with no bell to hear of it.
                self.backlogs_changed.notify_one();
                return self.launch(backlog);
            };
            let shuttle = old.swap_remove(at);
            shuttle.set_backlog(backlog);
            shuttle
        };
        self.shuttles.replace(backlogs.into_iter().map(assign).collect());
        old.iter().for_each(|shuttle| shuttle.retire());
        self.is_surveyed.set(true);
        self.publish();
        Ok(())
    }

    fn announce(&self, news: Vec<News>) {
        if !news.is_empty() {
            self.election.spread(&news);
            self.news.borrow_mut().extend(news);
        }
    }

    fn own_health(&self) -> Health {
        let mut sum = Health { state: State::Idle, ..Health::default() };
        for health in self.shuttles.borrow().iter().map(|shuttle| shuttle.health.borrow()) {
            if health.state > sum.state {
                (sum.state, sum.last_error) = (health.state, health.last_error.clone());
            }
            sum.schema_differences.extend_from_slice(&health.schema_differences);
        }
        sum
    }

    fn publish(&self) {
        if self.election.is_leader() && self.is_surveyed.get() {
            let health = self.own_health();
            if self.election.health.replace(health.clone()) != health {
                self.election.proclaim();
            }
        }
        self.updated.notify_one();
    }

    pub fn status(&self) -> Status {
        let Health { state, last_error, schema_differences } = self.election.health.borrow().clone();
        let mut status = Status { state, last_error, schema_differences, ..Status::default() };
        for backlog in self.shuttles.borrow().iter().map(|shuttle| shuttle.backlog.borrow()) {
            (status.pending, status.rejected) =
                (status.pending + backlog.pending, status.rejected + backlog.rejected);
            if let Some((rows, total)) = backlog.snapshot {
                let sum = status.progress.unwrap_or(Progress { rows: 0, total: Some(0) });
                status.progress =
                    Some(Progress { rows: sum.rows + rows, total: sum.total.zip(total).map(|(a, b)| a + b) });
            }
        }
        if status.pending > 0 {
            status.state = status.state.max(State::Syncing);
        }
        status
    }
}
