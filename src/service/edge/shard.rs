//! One shard: the ordinary service on its own rows, and the raw reads that routers merge.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use tokio::sync::{Mutex, RwLock};

use super::either::Either;
use super::letters::{Ask, Envelope, Letter, Pairs, Report, answer, moved, pair};
use super::store::{ShardSnapshot, ShardStore, State, load_state, push_state};
use super::{DIRECTORY, Disk, Site};
use crate::error;
use crate::kv::{CONTINUE, Direction, Entries, KeyRange, STOP, Snapshot};
use crate::model::Result;
use crate::model::access::Caller;
use crate::model::runtime::{Task, boxed};
use crate::search;
use crate::service::Service;
use crate::table::Engine;
use crate::table::pins::Pins;
use crate::table::shard::shared_ranges;
use crate::table::view::Clock;

const PAGE_BYTES: usize = 1 << 20;
/// An object holds 10 GB, and a split has to be done long before.
const SPLIT_BYTES: u64 = 4 << 30;
/// Cloudflare advises no more than 1,000.
const SPLIT_REQUESTS_PER_SECOND: u32 = 600;
const PIN_MILLIS: [f64; 2] = [30_000.0, 600_000.0];
const STILL_MILLIS: f64 = 5000.0;
const LOAD_WINDOW_MILLIS: f64 = 10_000.0;

pub(super) struct Running {
    pub service: Rc<Service<Either>>,
    pub store: ShardStore,
    /// For one request, and for many: the first must not crowd out the second.
    pins: [Rc<Pins<ShardSnapshot>>; 2],
}

pub struct Shard {
    pub(super) site: Site,
    pub(super) disk: Rc<dyn Disk>,
    pub(super) state: RefCell<State>,
    pub(super) running: Mutex<Option<Rc<Running>>>,
    /// Requests share it, and a change of the shard's slots takes it alone.
    pub(super) gate: RwLock<()>,
    /// When this window began, and its requests.
    load: Cell<(f64, u32)>,
    alarm: Cell<Option<i64>>,
    /// Until this uptime it changes nothing, for a snapshot of all shards.
    still_until: Cell<f64>,
    waiting_clients: Cell<i64>,
}

impl Shard {
    pub fn open(site: Site, disk: Rc<dyn Disk>) -> Result<Rc<Self>> {
        let (state, load) =
            (RefCell::new(load_state(&*disk)?), Cell::new((site.runtime.uptime() - LOAD_WINDOW_MILLIS, 0)));
        let (running, gate, alarm, still_until, waiting_clients) = Default::default();
        Ok(Rc::new(Self { site, disk, state, running, gate, load, alarm, still_until, waiting_clients }))
    }

    /// Saves the state along with `writes`.
    pub(super) fn change(&self, mut writes: Entries, edit: impl FnOnce(&mut State)) -> Result<()> {
        let mut state = self.state.borrow().clone();
        edit(&mut state);
        push_state(&mut writes, &state);
        writes.sort();
        self.disk.write(&writes)?;
        self.state.replace(state);
        Ok(())
    }

    pub(super) async fn running(&self) -> Result<Rc<Running>> {
        let mut running = self.running.lock().await;
        if let Some(running) = &*running {
            return Ok(running.clone());
        }
        let (site, slots) = (&self.site, self.state.borrow().stamp.slots.clone());
        let store = ShardStore::new(self.disk.clone(), site.runtime.clone(), slots);
        store.0.move_log.set(self.next_in_move_log()?);
        let engine = Engine::new(Either::Shard(store.clone()), site.table_clock());
        engine.count_bells_by_change(engine.view().await?.clock.change);
        let service = Service::new(engine, site.front()?, site.runtime.clone(), site.options());
        Ok(running
            .insert(Rc::new(Running {
                service,
                store,
                pins: [Pins::brief, Pins::new].map(|pins| pins(site.runtime.clone())),
            }))
            .clone())
    }

    pub async fn receive(self: &Rc<Self>, letter: &[u8], abandoned: Option<Task<'_, ()>>) -> Vec<u8> {
        let outcome = async { self.answer(self.site.read_letter(letter)?, abandoned).await }.await;
        self.set_alarm().await;
        outcome.unwrap_or_else(|error| answer::<()>(Err(error)))
    }

    async fn answer(
        self: &Rc<Self>,
        Letter { stamp, ask, .. }: Letter,
        abandoned: Option<Task<'_, ()>>,
    ) -> Result<Vec<u8>> {
        if matches!(
            ask,
            Ask::Offer(_)
                | Ask::Copy(_)
                | Ask::Load { .. }
                | Ask::Release(_)
                | Ask::Adopt { .. }
                | Ask::Forget
        ) {
            return boxed(self.step_move(ask)).await;
        }
        if matches!(ask, Ask::StandStill) {
            let _alone = self.gate.write().await;
            self.still_until.set(self.site.runtime.uptime() + STILL_MILLIS);
        }
        if let Ask::Define { schema, .. } = ask {
            // From here on, routers that know only the earlier schema are refused.
            let _alone = self.gate.write().await;
            if schema < self.state.borrow().stamp.schema {
                return Err(moved());
            }
            self.change(Entries::default(), |state| state.stamp.schema = schema)?;
        }
        let turn = self.gate.read().await;
        let is_still = self.site.runtime.uptime() < self.still_until.get();
        let is_held_up = is_still && matches!(ask, Ask::Serve(_) | Ask::Push { .. });
        if is_held_up || stamp.is_some_and(|stamp| stamp != self.state.borrow().stamp) {
            return Err(moved());
        }
        let running = self.running().await?;
        let (service, engine) = (&running.service, &running.service.engine);
        Ok(match ask {
            Ask::Serve(request) => {
                self.watch_load();
                answer(service.serve(request, boxed(std::future::pending())).await)
            }
            Ask::Wait { request, is_counted } => {
                // It must not hold up a move, which wakes it.
                drop(turn);
                self.waiting_clients.update(|count| count + i64::from(is_counted));
                let response =
                    service.serve(request, abandoned.unwrap_or(boxed(std::future::pending()))).await;
                self.waiting_clients.update(|count| count - i64::from(is_counted));
                answer(response)
            }
            Ask::Define { request, floor, .. } => answer(boxed(running.define(request, floor)).await),
            Ask::Build(table) => {
                drop(turn);
                boxed(engine.finish_backfills(&table)).await?;
                answer(boxed(service.database.searcher.build(Some(&table))).await)
            }
            Ask::Push { requests, reach, rights, purpose } => {
                self.watch_load();
                let caller = Caller { reach: reach.map(Arc::new), ..Caller::default() };
                let verdicts = join_all(
                    requests
                        .into_iter()
                        .map(|request| engine.decide_parcels(request, caller.clone(), rights, purpose)),
                )
                .await;
                answer(verdicts.into_iter().collect::<Result<Vec<_>>>())
            }
            Ask::Report(traffic) => {
                engine.traffic.absorb(traffic);
                let (stored_bytes, waiting_clients) = (self.disk.size(), self.waiting_clients.get());
                answer(Ok(Report { stored_bytes, waiting_clients, traffic: engine.traffic.tally() }))
            }
            Ask::Clock | Ask::StandStill => answer(Ok(engine.view().await?.clock)),
            Ask::Size => answer(Ok(self.disk.size())),
            Ask::Pin { is_still: true, .. } if !is_still => return Err(moved()),
            Ask::Pin { floor, searched, is_lasting, is_still, traffic } => {
                engine.traffic.absorb(traffic);
                let pinned = running.pin(floor, &searched, is_lasting).await;
                self.still_until.update(|until| if is_still { 0.0 } else { until });
                answer(pinned)
            }
            Ask::Get { pin, keys } => answer(running.get(pin, &keys).await),
            Ask::Scan { pin, range: [start, end], is_backward, most } => {
                let direction = if is_backward { Direction::Backward } else { Direction::Forward };
                answer(
                    running
                        .scan(pin, KeyRange { start: start.into(), end: end.into() }, direction, most)
                        .await,
                )
            }
            _ => return Err(error!(InvalidArgument, "that is for the directory")),
        })
    }

    fn watch_load(self: &Rc<Self>) {
        let ((began, requests), uptime, settings) =
            (self.load.get(), self.site.runtime.uptime(), &self.site.settings);
        if uptime - began < LOAD_WINDOW_MILLIS {
            return self.load.set((began, requests + 1));
        }
        self.load.set((uptime, 1));
        let rate = f64::from(requests) * 1000.0 / (uptime - began);
        let is_hot = rate > settings.split_requests_per_second.unwrap_or(SPLIT_REQUESTS_PER_SECOND).into();
        let State { stamp, outgoing, has_strays, .. } = self.state.borrow().clone();
        if (is_hot || self.disk.size() > settings.split_bytes.unwrap_or(SPLIT_BYTES))
            && stamp.slots.len() > 1
            && outgoing.is_none()
            && !has_strays
        {
            let site = self.site.clone();
            self.site.runtime.spawn(boxed(async move {
                drop(site.ask::<()>(DIRECTORY, Some(stamp.clone()), Ask::Split(stamp.slots.start)).await)
            }));
        }
    }

    /// The engine's own timers stop while the shard sleeps.
    async fn set_alarm(&self) {
        let chore = self
            .running
            .lock()
            .await
            .as_ref()
            .and_then(|running| running.service.engine.known_catalog().next_chore());
        let due = if self.state.borrow().has_strays { Some(0) } else { chore };
        if let Some(due) = due.filter(|_| self.alarm.replace(due) != due) {
            // The tables' time may be a test's.
            let lag = self.site.test_time.get().map_or(0, |time| self.site.runtime.now() - time);
            self.disk.wake_at(due.saturating_add(lag).max(self.site.runtime.now() + 1000));
        }
    }

    /// Does what is due.
    pub async fn tend(self: &Rc<Self>) -> Result<()> {
        self.alarm.set(None);
        self.purge().await?;
        if !self.state.borrow().stamp.slots.is_empty() {
            let turn = self.gate.read().await;
            let engine = self.running().await?.service.engine.clone();
            drop(turn);
            engine.finish_due_chores().await?;
        }
        self.set_alarm().await;
        Ok(())
    }
}

pub async fn shared_entries(snapshot: &ShardSnapshot) -> Result<Pairs> {
    let mut shared = Vec::new();
    for range in shared_ranges() {
        let _ = snapshot
            .scan(&range, Direction::Forward, &mut |key, value| {
                (shared.push(pair(key, Some(value))), CONTINUE).1
            })
            .await?;
    }
    Ok(shared)
}

impl Running {
    async fn define(&self, request: Envelope, floor: Clock) -> Result<(Envelope, Pairs)> {
        self.service.engine.raise_clock(floor).await?;
        let response = self.service.serve(request, boxed(std::future::pending())).await?;
        Ok((response, shared_entries(&self.store.snapshot()).await?))
    }

    async fn pin(&self, floor: Clock, searched: &[String], is_lasting: bool) -> Result<(u64, Pairs)> {
        let engine = &self.service.engine;
        for table in searched {
            self.service.database.searcher.build(Some(table)).await?;
        }
        engine.raise_clock(floor).await?;
        let (snapshot, catalog) = (self.store.snapshot(), engine.known_catalog());
        let mut shared = shared_entries(&snapshot).await?;
        let states: Vec<_> = catalog
            .visible()
            .flat_map(|table| &table.search_indexes)
            .map(|index| search::state_key(index.id))
            .collect();
        let mut add = |at: usize, state: &[u8]| {
            shared.push(pair(&states[at], Some(state)));
            Ok(())
        };
        snapshot.get_each(&states.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut add).await?;
        let kind = usize::from(is_lasting);
        Ok((self.pins[kind].pin(Rc::new(snapshot), PIN_MILLIS[kind]), shared))
    }

    fn pinned(&self, pin: u64) -> Result<Rc<ShardSnapshot>> {
        let held = self.pins.iter().zip(PIN_MILLIS).find_map(|(pins, millis)| pins.renew(pin, millis));
        held.ok_or_else(|| error!(Busy, "a shard no longer has the snapshot that this call was reading"))
    }

    async fn get(&self, pin: u64, keys: &[Bytes]) -> Result<Vec<(usize, Bytes)>> {
        let mut found = Vec::new();
        let mut add = |at, value: &[u8]| {
            found.push((at, Bytes::copy_from_slice(value)));
            Ok(())
        };
        self.pinned(pin)?.get_each(&keys.iter().map(|key| &key[..]).collect::<Vec<_>>(), &mut add).await?;
        Ok(found)
    }

    async fn scan(
        &self,
        pin: u64,
        range: KeyRange,
        direction: Direction,
        most: usize,
    ) -> Result<(Pairs, bool)> {
        let (mut page, mut bytes) = (Vec::new(), 0);
        let mut add = |key: &[u8], value: &[u8]| {
            bytes += key.len() + value.len();
            page.push(pair(key, Some(value)));
            if page.len() < most && bytes < PAGE_BYTES.min(most << 10) { CONTINUE } else { STOP }
        };
        let has_more = self.pinned(pin)?.scan(&range, direction, &mut add).await?.is_break();
        Ok((page, has_more))
    }
}
