//! The one object that knows the shards. Routers keep its map, so no ordinary request comes here.
//!
//! It writes down what it is about to do, and every step can be taken again. So after a kill it
//! finishes what it had begun.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::broadcast::Order;
use super::letters::{Ask, Copied, Envelope, Letter, Map, Member, Pairs, answer, fan_out, object_name, pair};
use super::restore::Restoring;
use super::router::Gatherer;
use super::store::{load_state, push_state};
use super::{Disk, Site, Slots};
use crate::kv::Entries;
use crate::model::json::from_json;
use crate::model::runtime::boxed;
use crate::model::value::Owned;
use crate::model::{Result, parse};
use crate::sync::wire::{self, Call, Calls};
use crate::table::keyspace;
use crate::table::shard::{SLOTS, Slot};
use crate::table::view::Clock;
use crate::{bail, error};

const RETRY_MILLIS: i64 = 2000;

#[derive(Clone, Serialize, Deserialize)]
struct Move {
    from: u32,
    to: u32,
    slots: Slots,
    /// From here on nobody serves the slots, so nothing may come before finishing it.
    is_due: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub map: Map,
    pub last_id: u32,
    pub is_founded: bool,
    pub restoring: Option<Restoring>,
    /// The number of the piece that ended the last restore, which may come again.
    pub restored: Option<u64>,
    /// By a restore. They are yet to be told.
    pub replaced: Vec<Member>,
    /// The settings' tables, as they were last declared.
    declared: String,
    /// Some shards may have yet to run it.
    pub order: Option<Order>,
    moving: Option<Move>,
    /// Shards that have given up slots, and are yet to be told to forget them.
    pub givers: Vec<u32>,
}

pub struct Directory {
    pub(super) site: Site,
    pub(super) disk: Rc<dyn Disk>,
    pub(super) record: RefCell<Record>,
    /// For changing the map.
    pub(super) turn: Mutex<()>,
    pub(super) mover: Mutex<()>,
    copied: RefCell<Option<Copied>>,
    gatherer: Mutex<Option<Rc<Gatherer>>>,
    has_declared: Cell<bool>,
}

impl Directory {
    pub fn open(site: Site, disk: Rc<dyn Disk>) -> Result<Rc<Self>> {
        let (record, (turn, mover, copied, gatherer, has_declared)) =
            (RefCell::new(load_state(&*disk)?), Default::default());
        Ok(Rc::new(Self { site, disk, record, turn, mover, copied, gatherer, has_declared }))
    }

    pub(super) fn map(&self) -> Map {
        self.record.borrow().map.clone()
    }

    pub(super) fn change(&self, edit: impl FnOnce(&mut Record)) -> Result<()> {
        self.change_with(Entries::default(), edit)
    }

    pub(super) fn change_with(&self, mut writes: Entries, edit: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.record.borrow().clone();
        edit(&mut record);
        push_state(&mut writes, &record);
        if record.order.is_some() || record.moving.is_some() || !record.givers.is_empty() {
            self.disk.wake_at(self.site.runtime.now() + RETRY_MILLIS);
        } else if let Some(restoring) = &record.restoring {
            self.disk.wake_at(restoring.abandoned_at);
        }
        self.disk.write(&writes)?;
        self.record.replace(record);
        Ok(())
    }

    pub(super) async fn ask<T: serde::de::DeserializeOwned>(&self, id: u32, ask: Ask) -> Result<T> {
        self.site.ask(&object_name(id), None, ask).await
    }

    pub async fn receive(self: &Rc<Self>, letter: &[u8]) -> Vec<u8> {
        let outcome = async {
            let Letter { ask, stamp, .. } = self.site.read_letter(letter)?;
            if !self.is_map_true() {
                boxed(self.prepare()).await?;
            }
            Ok(match ask {
                Ask::Map => answer(Ok(self.map())),
                Ask::Broadcast(order) => {
                    answer(boxed(self.broadcast(order)).await.map(|responses| (responses, self.map())))
                }
                Ask::Serve(request) => answer(boxed(self.serve(request)).await),
                // A shard that has asked twice has been split meanwhile.
                Ask::Split(slot)
                    if stamp.is_some_and(|stamp| {
                        stamp.slots != self.map().stamp(self.map().owner(slot)).slots
                    }) =>
                {
                    answer(Ok(()))
                }
                Ask::Restore { number, entries } => answer(boxed(self.restore(number, entries)).await),
                Ask::Split(slot) => answer(boxed(self.reshape(slot, false)).await),
                Ask::Merge(slot) => answer(boxed(self.reshape(slot, true)).await),
                _ => bail!(InvalidArgument, "that is for a shard"),
            })
        };
        outcome.await.unwrap_or_else(|error| answer::<()>(Err(error)))
    }

    /// Then no router need wait for a long deletion.
    fn is_map_true(&self) -> bool {
        let Record { is_founded, order, moving, .. } = &*self.record.borrow();
        let is_declared = self.has_declared.get() || self.site.settings.tables.is_none();
        *is_founded
            && is_declared
            && order.as_ref().is_none_or(|order| !order.is_definition)
            && moving.as_ref().is_none_or(|moving| !moving.is_due)
    }

    /// Does what is left over.
    pub async fn tend(&self) -> Result<()> {
        self.change(|_| {})?;
        self.prepare().await?;
        let _mover = self.mover.lock().await;
        self.change(|record| record.give_up_restoring(self.site.runtime.now()))?;
        self.finish_move().await
    }

    /// Leaves every slot with a shard that serves it, under the same schema.
    async fn prepare(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        self.settle().await?;
        let Some(tables) = self.site.settings.tables.as_ref().filter(|_| !self.has_declared.get()) else {
            return Ok(());
        };
        let declared = tables.to_string();
        if declared != self.record.borrow().declared {
            let request = Owned::array([Owned::text("declare"), from_json(tables)]).0;
            let calls = vec![Call { request: parse::command(&request).map(|_| request)?, ..Call::default() }];
            let (method, url) = (
                "POST".to_owned(),
                format!("http://directory/{}{}", self.site.settings.account, wire::Route::Call.path()),
            );
            let request = Envelope {
                method,
                url,
                body: wire::encode(&Calls { calls, ..Calls::default() }).into(),
                ..Envelope::default()
            };
            self.change(|record| record.order = Some(Order::definition(request)))?;
            self.carry_out().await?.iter().try_for_each(Envelope::check)?;
            self.change(|record| record.declared = declared)?;
        }
        self.has_declared.set(true);
        Ok(())
    }

    pub(super) async fn settle(&self) -> Result<()> {
        let Record { is_founded, moving, .. } = self.record.borrow().clone();
        if !is_founded {
            self.found().await?;
        }
        self.carry_out().await?;
        match moving.filter(|moving| moving.is_due) {
            Some(moving) => self.hand_over(&moving).await,
            None => Ok(()),
        }
    }

    async fn found(&self) -> Result<()> {
        if self.map().members.is_empty() {
            let count = u32::from(self.site.settings.shards.unwrap_or(1).clamp(1, SLOTS));
            let edge = |at: u32| (at * u32::from(SLOTS) / count) as Slot;
            let members = (0..count).map(|id| Member { id, slots: edge(id)..edge(id + 1) }).collect();
            let epoch = self.site.runtime.random();
            let (key, clock) = Clock { epoch, ..Clock::default() }.entry();
            let shared = vec![pair(&key, Some(&clock)), pair(keyspace::SHARDED, Some(&[]))];
            self.change(|record| {
                (record.map, record.last_id) = (Map { schema: 0, epoch, members, shared }, count - 1)
            })?;
        }
        let (map, replaced) = (self.map(), self.record.borrow().replaced.clone());
        fan_out(
            replaced.iter().map(|member| self.ask::<Pairs>(member.id, Ask::Release(member.slots.clone()))),
        )
        .await?;
        let adopt = |member: &Member| {
            self.ask::<()>(
                member.id,
                Ask::Adopt { slots: member.slots.clone(), shared: map.shared.clone(), schema: map.schema },
            )
        };
        fan_out(map.members.iter().map(adopt)).await?;
        self.change(|record| {
            record.givers.extend(record.replaced.drain(..).map(|member| member.id));
            record.is_founded = true;
        })
    }

    /// For calls that come back to a snapshot.
    async fn serve(&self, request: Envelope) -> Result<Envelope> {
        let mut gatherer = self.gatherer.lock().await;
        let map = Rc::new(self.map());
        let gatherer = match &*gatherer {
            Some(known) => known.clone(),
            None => gatherer
                .insert(Gatherer::new(self.site.clone(), map.clone(), None, Rc::default()).await?.into())
                .clone(),
        };
        gatherer.serve_lasting(map, request).await
    }

    /// Splits the shard that has `slot` in two, or merges the next one into it.
    async fn reshape(&self, slot: Slot, is_merge: bool) -> Result<()> {
        let _mover = self.mover.lock().await;
        self.finish_move().await?;
        let (map, new_id) = (self.map(), self.record.borrow().last_id + 1);
        let (own, next) = (&map.members[map.owner(slot)], map.members.get(map.owner(slot) + 1));
        let (from, to, slots) = match next {
            Some(next) if is_merge => (next.id, own.id, next.slots.clone()),
            None if is_merge => bail!(InvalidArgument, "the last shard has none after it to merge with"),
            _ if own.slots.len() < 2 => bail!(InvalidArgument, "the shard has one slot only"),
            _ => (own.id, new_id, own.slots.start.midpoint(own.slots.end)..own.slots.end),
        };
        self.change(|record| {
            (record.moving, record.last_id) = (Some(Move { from, to, slots, is_due: false }), new_id.max(to))
        })?;
        self.finish_move().await
    }

    pub(super) async fn finish_move(&self) -> Result<()> {
        let moving = self.record.borrow().moving.clone();
        if let Some(moving) = moving {
            if !moving.is_due {
                self.ask::<()>(moving.from, Ask::Offer(moving.slots.clone())).await?;
                self.copy(&moving).await?;
            }
            let _turn = self.turn.lock().await;
            self.settle().await?;
            self.change(|record| record.moving.iter_mut().for_each(|moving| moving.is_due = true))?;
            self.settle().await?;
        }
        let givers = self.record.borrow().givers.clone();
        fan_out(givers.iter().map(|&id| self.ask::<()>(id, Ask::Forget))).await?;
        self.change(|record| record.givers.retain(|id| !givers.contains(id)))
    }

    /// Until the giver has nothing more just now. After a kill it starts again, which does no harm.
    async fn copy(&self, moving: &Move) -> Result<()> {
        loop {
            let from = self.copied.borrow().clone().unwrap_or(Copied::UpTo(Default::default()));
            let (entries, next, is_all): (Pairs, Copied, bool) =
                self.ask(moving.from, Ask::Copy(from)).await?;
            self.ask::<()>(moving.to, Ask::Load { slots: moving.slots.clone(), entries }).await?;
            self.copied.replace(Some(next));
            if is_all {
                return Ok(());
            }
        }
    }

    async fn hand_over(&self, moving: &Move) -> Result<()> {
        let shared: Pairs = self.ask(moving.from, Ask::Release(moving.slots.clone())).await?;
        // The copy by key was whole before the move fell due.
        self.copied.borrow_mut().get_or_insert(Copied::Logged(0, 0));
        self.copy(moving).await?;
        let (slots, schema) = (moving.slots.clone(), self.record.borrow().map.schema);
        self.ask::<()>(moving.to, Ask::Adopt { slots: slots.clone(), shared, schema }).await?;
        self.copied.take();
        let mut members = self.map().members;
        let giver = members
            .iter()
            .position(|member| member.id == moving.from)
            .ok_or_else(|| error!(Corrupt, "the map lacks a shard"))?;
        members[giver].slots.end = slots.start;
        match members.iter_mut().find(|member| member.id == moving.to) {
            Some(taker) => taker.slots.end = slots.end,
            None => members.insert(giver + 1, Member { id: moving.to, slots }),
        }
        members.retain(|member| !member.slots.is_empty());
        self.change(|record| {
            (record.map.members, record.moving) = (members, None);
            record.givers.push(moving.from);
        })
    }
}
