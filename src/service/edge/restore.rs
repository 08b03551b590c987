//! Puts a backup into an account that has no tables. It fills new shards, which no router knows
//! until one change of the map puts them in the place of the old.

use std::rc::Rc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::directory::{Directory, Record};
use super::letters::{Ask, Map, Member, fan_out, pair};
use super::store::push_homed;
use crate::kv::Entries;
use crate::model::Result;
use crate::model::codec::serialize;
use crate::table::archive::pairs;
use crate::table::keyspace::{self, Kind};
use crate::table::shard::{Home, home_of, inherited};
use crate::table::view::Clock;
use crate::{bail, error};

const PATIENCE_MILLIS: i64 = 3_600_000;

/// The future map, with the backup's shared entries so far.
#[derive(Clone, Serialize, Deserialize)]
pub struct Restoring {
    map: Map,
    pieces: u64,
    pub abandoned_at: i64,
}

impl Record {
    /// If the restore was due to make progress by `time`.
    pub(super) fn give_up_restoring(&mut self, time: i64) {
        let abandoned = self.restoring.take_if(|restoring| restoring.abandoned_at <= time);
        self.givers.extend(abandoned.iter().flat_map(|it| &it.map.members).map(|member| member.id));
    }
}

impl Directory {
    /// Takes the entries of the piece with this number, from 0. One with none is the end.
    pub(super) async fn restore(&self, number: u64, entries: Bytes) -> Result<()> {
        let _mover = self.mover.lock().await;
        self.finish_move().await?;
        let (_turn, abandoned_at) = (self.turn.lock().await, self.site.runtime.now() + PATIENCE_MILLIS);
        if entries.is_empty() && self.record.borrow().restored == Some(number) {
            return Ok(());
        } else if Rc::new(self.map()).catalog().await?.visible().next().is_some() {
            bail!(AlreadyExists, "the account has tables already; restore into one that has none");
        } else if number == 0 {
            self.change(|record| {
                record.give_up_restoring(i64::MAX);
                record.restored = None;
                let mut map = Map { shared: Vec::new(), ..record.map.clone() };
                map.members.iter_mut().zip(record.last_id + 1..).for_each(|(member, id)| member.id = id);
                record.last_id += map.members.len() as u32;
                record.restoring = Some(Restoring { map, pieces: 0, abandoned_at });
            })?;
        }
        let restoring = self.record.borrow().restoring.clone();
        match restoring.ok_or_else(interrupted)? {
            Restoring { pieces, .. } if number + 1 == pieces => Ok(()),
            Restoring { pieces, .. } if number != pieces => Err(interrupted()),
            Restoring { map, .. } if entries.is_empty() => self.switch_to(map, number).await,
            Restoring { mut map, pieces, .. } => {
                self.spread(&entries, &mut map).await?;
                self.change(|record| {
                    record.restoring = Some(Restoring { map, pieces: pieces + 1, abandoned_at })
                })
            }
        }
    }

    async fn spread(&self, entries: &[u8], map: &mut Map) -> Result<()> {
        let mut parts = vec![Entries::default(); map.members.len()];
        for entry in pairs(entries) {
            let (key, value) = entry?;
            // That mark comes before any receipt.
            let key = &if is_of_edge(map) { key.to_vec() } else { inherited(key) };
            match home_of(key, value) {
                Home::Slot(slot) => push_homed(&mut parts[map.owner(slot)], key, Some(value)),
                Home::Shared if Kind::Ledger.id_in(key).is_none() => map.shared.push(pair(key, Some(value))),
                Home::Shared => parts.iter_mut().for_each(|part| push_homed(part, key, Some(value))),
                // Each shard builds its search indexes anew.
                Home::Own => {}
            }
        }
        let load = |(member, part): (&Member, &Entries)| {
            let entries = part.iter().map(|(key, stored)| pair(key, stored)).collect();
            self.ask::<()>(member.id, Ask::Load { slots: member.slots.clone(), entries })
        };
        fan_out(map.members.iter().zip(&parts).filter(|(_, part)| !part.is_empty()).map(load)).await.map(drop)
    }

    async fn switch_to(&self, mut map: Map, number: u64) -> Result<()> {
        if !is_of_edge(&map) {
            map.shared.push(pair(keyspace::SHARDED, Some(&[])));
        }
        // A new epoch, by which devices notice.
        let last = Clock::decode(
            map.shared.iter().find(|it| it.0 == keyspace::CLOCK).and_then(|it| it.1.as_deref()),
        )?;
        (map.epoch, map.schema) = (self.site.runtime.random(), self.map().schema + 1);
        let (key, clock) = Clock { epoch: map.epoch, ..last }.entry();
        map.shared.retain(|entry| entry.0 != key);
        map.shared.push(pair(&key, Some(&clock)));
        map.shared.push(pair(&Kind::Epoch.numbered(0, last.epoch), Some(&serialize(&last.change))));
        self.change(|record| {
            record.replaced = std::mem::replace(&mut record.map, map).members;
            (record.is_founded, record.restoring, record.restored) = (false, None, Some(number));
        })?;
        self.settle().await
    }
}

fn is_of_edge(map: &Map) -> bool {
    map.shared.iter().any(|entry| entry.0 == keyspace::SHARDED)
}

fn interrupted() -> crate::model::Error {
    error!(InvalidArgument, "the restore was given up, for another or after an idle hour")
}
