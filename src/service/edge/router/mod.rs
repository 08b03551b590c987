//! Takes a request from outside to the shards. It keeps nothing but the directory's map.

mod calls;
mod exchange;
mod import;
mod scatter;
mod wait;

use std::cell::RefCell;
use std::rc::Rc;

use bytes::Bytes;
use http::{Method, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::broadcast::Order;
use super::cluster::Cluster;
use super::either::Either;
use super::letters::{Ask, Envelope, Map, Report, fan_out, moved};
use super::place::{Detour, Place};
use super::{DIRECTORY, Site};
use crate::error;
use crate::model::runtime::{Runtime, Task, boxed};
use crate::model::{Code, Error, Result};
use crate::service::{Admitted, Front, Route, Service, TEXT, Visit, respond};
use crate::sync::wire;
use crate::table::catalog::Catalog;
use crate::table::shard::{SLOTS, Slot};
use crate::table::{Engine, Traffic};

/// Shards check every request against the schema, so this bounds only how late a CORS rule holds.
const MAP_MILLIS: i64 = 10_000;
/// How long a request waits for a move or a change of schema.
const PATIENCE_MILLIS: f64 = 10_000.0;
pub const SHARDS_PATH: &str = "/$tabletide/shards";

/// The map with its catalog, and when it was fetched.
#[derive(Clone)]
struct Known(Rc<Map>, Option<Rc<Catalog>>, i64);

#[derive(Default)]
pub struct Router {
    known: RefCell<Option<Known>>,
    unreported: Rc<Traffic>,
}

/// Of a request that meets a move or a change of schema.
struct Patience<'a> {
    runtime: &'a dyn Runtime,
    until: f64,
    pause: f64,
}

impl<'a> Patience<'a> {
    fn new(runtime: &'a dyn Runtime) -> Self {
        Self { runtime, until: runtime.uptime() + PATIENCE_MILLIS, pause: 0.0 }
    }

    /// Fails unless another attempt, with a new map, is in order.
    async fn wait_out(&mut self, error: Error) -> Result<()> {
        if error.code() != Code::Moved {
            return Err(error);
        } else if self.runtime.uptime() > self.until {
            return Err(error!(StorageUnavailable, "{error}"));
        }
        self.runtime.sleep(self.pause).await;
        self.pause = (2.0 * self.pause).clamp(5.0, 500.0);
        Ok(())
    }
}

/// The service on a merged snapshot. A Worker's requests can share nothing that waits, so each has its own.
pub struct Gatherer {
    site: Site,
    map: Rc<Map>,
    cluster: Cluster,
    service: Rc<Service<Either>>,
}

impl Gatherer {
    pub async fn new(
        site: Site,
        map: Rc<Map>,
        catalog: Option<Rc<Catalog>>,
        unreported: Rc<Traffic>,
    ) -> Result<Self> {
        let cluster = Cluster::new(site.clone(), map.clone(), unreported);
        let engine = Engine::new(Either::Cluster(cluster.clone()), site.table_clock());
        engine.assume(match catalog {
            Some(catalog) => catalog,
            None => map.catalog().await?,
        });
        let service = Service::new(engine, site.front()?, site.runtime.clone(), site.options());
        Ok(Self { site, map, cluster, service })
    }

    async fn ask<T: DeserializeOwned>(&self, at: usize, ask: Ask) -> Result<T> {
        self.site.ask_member(&self.map, at, ask).await
    }

    /// A client stays with one shard, which spreads such requests and keeps their receipts together.
    fn any_slot(&self, request: &Admitted) -> Slot {
        (request.credential.client % u64::from(SLOTS)) as Slot
    }

    /// What the merged snapshot answered counts only if the map held.
    fn unless_stale<T>(&self, outcome: Result<T>) -> Result<T> {
        if self.cluster.0.is_stale.take() { Err(moved()) } else { outcome }
    }

    /// For an answer that rests on the map alone. Fails unless a shard agrees with it.
    async fn check_map(&self, slot: Slot) -> Result<()> {
        self.ask::<u64>(self.map.owner(slot), Ask::Size).await.map(drop)
    }

    async fn broadcast(&self, router: &Router, order: Order) -> Result<Vec<Envelope>> {
        let (responses, map) = self.site.ask(DIRECTORY, None, Ask::Broadcast(order)).await?;
        router.known.replace(Some(Known(Rc::new(map), None, self.site.runtime.now())));
        Ok(responses)
    }

    async fn define(&self, router: &Router, order: Order) -> Result<Envelope> {
        self.broadcast(router, order).await?.pop().ok_or_else(unanswered)
    }

    async fn speak_azure(
        &self,
        router: &Router,
        admitted: Admitted,
        request: &Envelope,
    ) -> Result<Response<Bytes>> {
        let (detour, any) =
            (Rc::new(Detour { map: self.map.clone(), taken: RefCell::default() }), self.any_slot(&admitted));
        self.service.detour.replace(Some(detour.clone()));
        let response = self.unless_stale(Ok(self
            .service
            .handle(admitted, request.body.clone(), boxed(std::future::pending()))
            .await))?;
        let answer = match detour.taken.take() {
            None if self.cluster.0.snapshots.get() > 0 => return Ok(response),
            Some(Place::Definition) => self.define(router, Order::definition(request.clone())).await,
            Some(Place::At(slot)) => self.ask(self.map.owner(slot), Ask::Serve(request.clone())).await,
            // It went by the map's catalog alone, which only a shard can vouch for.
            _ => self.ask(self.map.owner(any), Ask::Serve(request.clone())).await,
        };
        answer.map(Envelope::into_response)
    }

    /// While `read` runs, the router's service has the figures of all shards as its own.
    async fn with_reports<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T> {
        let (own, unreported) = (&self.service.engine.traffic, &self.cluster.0.unreported);
        unreported.absorb(own.take());
        let ask = |at| self.ask::<Report>(at, Ask::Report(unreported.take()));
        let reports = fan_out((0..self.map.members.len()).map(ask)).await?;
        self.cluster.0.stored_bytes.set(reports.iter().map(|report| report.stored_bytes).sum());
        self.service.front.metrics.waiting.set(reports.iter().map(|report| report.waiting_clients).sum());
        reports.into_iter().for_each(|report| own.absorb(report.traffic));
        let outcome = read.await;
        // The shards still have it.
        own.take();
        outcome
    }

    /// Lists the shards, after splitting or merging the one that the query names by a slot.
    async fn manage(&self, admitted: &Admitted) -> Result<Response<Bytes>> {
        let (grant, query) =
            (self.service.grant(&admitted.credential)?, admitted.head.uri.query().unwrap_or_default());
        grant.check_account("s", if admitted.head.method == Method::GET { "r" } else { "w" })?;
        for (name, slot) in
            form_urlencoded::parse(query.as_bytes()).filter(|_| admitted.head.method == Method::POST)
        {
            let slot = || {
                slot.parse()
                    .ok()
                    .filter(|slot| *slot < SLOTS)
                    .ok_or_else(|| error!(InvalidArgument, "a slot is a number below {SLOTS}"))
            };
            match &*name {
                "split" => self.site.ask::<()>(DIRECTORY, None, Ask::Split(slot()?)).await?,
                "merge" => self.site.ask(DIRECTORY, None, Ask::Merge(slot()?)).await?,
                _ => {}
            }
        }
        let map: Map = self.site.ask(DIRECTORY, None, Ask::Map).await?;
        let sizes: Vec<u64> = fan_out(map.members.iter().map(|member| async {
            self.site.ask(&super::letters::object_name(member.id), None, Ask::Size).await
        }))
        .await?;
        let shards = map.members.iter().zip(sizes).map(
            |(it, bytes)| json!({ "firstSlot": it.slots.start, "slots": it.slots.len(), "bytes": bytes }),
        );
        Ok(respond(StatusCode::OK, "application/json", shards.collect::<serde_json::Value>().to_string()))
    }
}

fn unanswered() -> Error {
    error!(OutcomeUnknown, "a shard left the call unanswered")
}

impl Drop for Gatherer {
    fn drop(&mut self) {
        self.cluster.0.unreported.absorb(self.service.engine.traffic.take());
    }
}

impl Router {
    async fn gatherer(&self, site: &Site, oldest: i64) -> Result<Gatherer> {
        let known = self.known.borrow().clone().filter(|known| known.2 >= oldest);
        let Known(map, catalog, fetched) = match known {
            Some(known) => known,
            None => Known(Rc::new(site.ask(DIRECTORY, None, Ask::Map).await?), None, site.runtime.now()),
        };
        let gatherer = Gatherer::new(site.clone(), map.clone(), catalog, self.unreported.clone()).await?;
        self.known.replace(Some(Known(map, Some(gatherer.service.engine.known_catalog()), fetched)));
        Ok(gatherer)
    }

    /// `body` is awaited only for a request that has been admitted.
    pub async fn handle(&self, site: Site, mut request: Envelope, body: Task<'_, Result<Bytes>>) -> Envelope {
        let runtime = site.runtime.clone();
        let (front, (head, peer)) = match site.front().and_then(|front| Ok((front, request.open()?))) {
            Ok(opened) => opened,
            Err(error) => {
                return Envelope::of(respond(StatusCode::BAD_REQUEST, TEXT, wire::refusal_text(&error)));
            }
        };
        let route = if head.uri.path().ends_with(SHARDS_PATH) && head.method != Method::OPTIONS {
            Route::Metrics
        } else {
            front.route(&head)
        };
        let (visit, mut body, mut front) = (Visit::new(&head, route, peer), Some(body), front);
        let (mut oldest, mut patience) = (runtime.now() - MAP_MILLIS, Patience::new(&*runtime));
        let outcome = loop {
            let attempt = async {
                let gatherer = self.gatherer(&site, oldest).await?;
                front = gatherer.service.front.clone();
                self.attempt(&gatherer, (route, &mut request), &mut body).await
            };
            match attempt.await {
                Ok(response) => break Ok(response),
                Err(error) => {
                    if let Err(error) = patience.wait_out(error).await {
                        break Err(error);
                    }
                }
            }
            oldest = i64::MAX;
        };
        let mut response = outcome.unwrap_or_else(|error| front.refuse(route, &error, runtime.now()));
        front.conclude(&visit, &mut response, (runtime.now(), 0.0));
        Envelope::of(response)
    }

    async fn attempt(
        &self,
        gatherer: &Gatherer,
        (route, request): (Route, &mut Envelope),
        body: &mut Option<Task<'_, Result<Bytes>>>,
    ) -> Result<Response<Bytes>> {
        let front: &Front = &gatherer.service.front;
        let admitted = match route {
            Route::Preflight => return Ok(front.preflight(&request.open()?.0)),
            Route::Health => return Ok(respond(StatusCode::OK, TEXT, "ok\n")),
            _ => request.admit(front, gatherer.site.runtime.now()),
        };
        if admitted.is_err()
            && request
                .open()
                .is_ok_and(|(head, peer)| front.is_signed(&head, peer, gatherer.site.runtime.now()))
        {
            // Its policy may be newer than the map.
            gatherer.check_map(0).await?;
        }
        let admitted = admitted?;
        if let Some(body) = body.take() {
            request.body = body.await?;
            request.headers.retain(|header| header.0 != "content-encoding");
        }
        let native = |body| respond(StatusCode::OK, "application/octet-stream", body);
        match route {
            Route::Native(wire::Route::Call) => {
                boxed(gatherer.run_calls(self, &admitted, request)).await.map(native)
            }
            Route::Native(wire::Route::Sync) => {
                boxed(gatherer.exchange(&admitted, &request.body)).await.map(native)
            }
            Route::Native(wire::Route::Wait) => boxed(gatherer.wait(&admitted, request)).await.map(native),
            Route::Metrics if admitted.head.uri.path().ends_with(SHARDS_PATH) => {
                boxed(gatherer.manage(&admitted)).await
            }
            Route::Metrics => {
                gatherer.service.grant(&admitted.credential)?.check_stats()?;
                boxed(gatherer.with_reports(async { gatherer.service.metrics(&admitted) })).await
            }
            _ => boxed(gatherer.speak_azure(self, admitted, request)).await,
        }
    }
}
