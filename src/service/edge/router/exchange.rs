//! A device's exchange: its parcels go to their slots, and its page comes from a merged snapshot.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::Gatherer;
use super::scatter::{by_slot, operations_in};
use crate::model::Result;
use crate::model::access::{Caller, Rights};
use crate::model::exchange::{Parcel, Request, Response, Verdict};
use crate::model::value::Owned;
use crate::service::edge::cluster::Scope;
use crate::service::edge::letters::{Ask, fan_out};
use crate::service::{Admitted, hashed};
use crate::sync::wire;
use crate::table::catalog::Table;
use crate::table::feed::Purpose;
use crate::table::shard::{Slot, earliest_change, stream_in};

/// No device may move a shard's clock further ahead.
const CLOCK_SLACK_MILLIS: i64 = 10_000;

type BySlot<T> = BTreeMap<Slot, Vec<T>>;

impl Gatherer {
    /// `request` has all but the parcels. A slot may leave its last ones undecided.
    pub(super) async fn push(
        &self,
        request: &Request,
        parcels: BySlot<Parcel>,
        (caller, rights): (&Caller, Rights),
        purpose: Purpose,
    ) -> Result<BySlot<Verdict>> {
        let mut by_shard = BTreeMap::<usize, (Vec<Slot>, Vec<Request>)>::new();
        for (slot, mut parcels) in parcels {
            parcels.iter_mut().for_each(|parcel| parcel.stream = stream_in(parcel.stream, slot));
            let streams = request
                .streams
                .iter()
                .map(|(stream, answered)| (stream_in(*stream, slot), *answered))
                .collect();
            let (slots, requests) = by_shard.entry(self.map.owner(slot)).or_default();
            slots.push(slot);
            requests.push(Request {
                table: request.table.clone(),
                key: request.key.clone(),
                streams,
                parcels,
                ..Request::default()
            });
        }
        let ask = async |(member, (slots, requests)): (usize, (Vec<Slot>, _))| {
            let verdicts: Vec<Vec<Verdict>> = self
                .ask(member, Ask::Push { requests, reach: caller.reach.as_deref().cloned(), rights, purpose })
                .await?;
            Ok(slots.into_iter().zip(verdicts))
        };
        Ok(fan_out(by_shard.into_iter().map(ask)).await?.into_iter().flatten().collect())
    }

    /// Only a `putMany` or a range's deletion has several. One that is bound to be refused stays whole.
    fn parts_of(
        &self,
        table: &Table,
        parcel: Parcel,
        (caller, rights): (&Caller, Rights),
    ) -> Vec<(Slot, Parcel)> {
        if let Some(partition) = &parcel.partition {
            return vec![(table.slot_of_partition(partition.value()).unwrap_or(0), parcel)];
        }
        let (operations, steps) =
            (operations_in(&parcel).unwrap_or_default(), parcel.steps.items().collect::<Vec<_>>());
        let slots = by_slot(table, operations.iter().map(|operation| &operation.row));
        let is_allowed = || {
            operations.iter().all(|it| rights.check(it).is_ok())
                && self.first_fault(caller, table, &operations.iter().collect::<Vec<_>>()).is_none()
        };
        if slots.len() < 2 || !is_allowed() {
            return vec![(slots.keys().next().copied().unwrap_or(0), parcel)];
        }
        let part = |(slot, positions): (Slot, Vec<usize>)| {
            let own: Vec<_> = positions
                .iter()
                .filter_map(|&at| crate::table::automatic_key(table, &operations[at]))
                .collect();
            let among_own = |keys: &[i64]| keys.iter().copied().filter(|key| own.contains(key)).collect();
            let steps = Owned::array(positions.iter().map(|&at| steps[at].clone()));
            (
                slot,
                Parcel {
                    steps,
                    mints: among_own(&parcel.mints),
                    mentions: among_own(&parcel.mentions),
                    ..parcel.clone()
                },
            )
        };
        slots.into_iter().map(part).collect()
    }

    async fn decide(
        &self,
        table: &Table,
        request: &mut Request,
        who: (&Caller, Rights),
    ) -> Result<Vec<Verdict>> {
        let (mut parts, mut places) = (BySlot::<Parcel>::new(), Vec::new());
        for parcel in std::mem::take(&mut request.parcels) {
            let mut place = |(slot, part)| {
                let own: &mut Vec<_> = parts.entry(slot).or_default();
                own.push(part);
                (slot, own.len() - 1)
            };
            places.push(self.parts_of(table, parcel, who).into_iter().map(&mut place).collect::<Vec<_>>());
        }
        let verdicts = self.push(request, parts, who, Purpose::of_device(who.1)).await?;
        let whole = |parts: &Vec<(Slot, usize)>| {
            let parts: Vec<&Verdict> =
                parts.iter().map(|(slot, at)| verdicts.get(slot)?.get(*at)).collect::<Option<_>>()?;
            let position = parts.iter().map(|part| part.position).max_by_key(|position| position.change)?;
            let renames: Result<Vec<_>> = parts.iter().map(|part| part.result.clone()).collect();
            Some(Verdict { position, result: renames.map(|renames| renames.concat()) })
        };
        Ok(places.iter().map_while(whole).collect())
    }

    pub(super) async fn exchange(&self, admitted: &Admitted, body: &Bytes) -> Result<Vec<u8>> {
        let outcome = self.push_and_pull(admitted, body).await;
        if outcome.is_err() && self.cluster.0.snapshots.get() == 0 {
            // The refusal may rest on an old map.
            self.check_map(self.any_slot(admitted)).await?;
        }
        self.unless_stale(outcome).map(|response| wire::encode(&response))
    }

    async fn push_and_pull(&self, admitted: &Admitted, body: &Bytes) -> Result<Response> {
        let (grant, mut request, engine) =
            (self.service.grant(&admitted.credential)?, wire::decode::<Request>(body)?, &self.service.engine);
        let (rights, caller, table) =
            (grant.rights(&request.table)?, grant.caller(), engine.known_catalog().table(&request.table)?);
        crate::service::load::Load::default().add_exchange(engine, &request, &caller)?;
        let members = table.only_slot(&caller, &[]).map(|slot| vec![self.map.owner(slot)]);
        let streams = request.streams.iter_mut().map(|(stream, _)| stream);
        streams
            .chain(request.parcels.iter_mut().map(|parcel| &mut parcel.stream))
            .for_each(|it| *it = hashed(it));
        let known = request.position.map_or(0, |position| position.change);
        // Only a restore ends an epoch here, so any position in the present one is in its history.
        if let Some(position) = request.position.take().filter(|position| position.epoch != self.map.epoch) {
            self.cluster.narrow(Scope { members: members.clone(), ..Scope::default() });
            let (table, key) = (request.table.clone(), request.key.clone());
            let probe = Request { table, key, position: Some(position), ..Request::default() };
            let response = engine.exchange(probe, caller.clone(), Rights { read: false, ..rights }).await?;
            if let Response::Forked(_) = response {
                return Ok(response);
            }
        }
        let count = request.parcels.len();
        let verdicts = self.decide(&table, &mut request, (&caller, rights)).await?;

        // The device waits for its pages to reach its verdicts, which shards that it does not read may have given.
        let known = known.min(earliest_change(self.site.table_clock().now() + CLOCK_SLACK_MILLIS, 0));
        let floor = verdicts.iter().map(|verdict| verdict.position.change).fold(known, u64::max);
        let scope = Scope { members: members.clone(), is_final: true, floor, ..Scope::default() };
        self.cluster.narrow(scope.clone());
        if rights.read && engine.view().await?.catalog.table(&request.table)?.feed_start.is_none() {
            let members = members.unwrap_or_else(|| (0..self.map.members.len()).collect());
            self.push(
                &request,
                members.iter().map(|&at| (self.map.members[at].slots.start, Vec::new())).collect(),
                (&caller, rights),
                Purpose::PushAndPull,
            )
            .await?;
            self.cluster.narrow(scope);
        }
        let (streams, pull) =
            (std::mem::take(&mut request.streams), request.pull.take().filter(|_| verdicts.len() == count));
        let mut response =
            engine.exchange(Request { pull, parcels: Vec::new(), ..request }, caller, rights).await?;
        if let Response::Done(outcome) = &mut response {
            let view = engine.view().await?;
            outcome.watermarks = fan_out(streams.iter().map(|(stream, _)| view.watermark(stream))).await?;
            outcome.verdicts = verdicts;
        }
        Ok(response)
    }
}
