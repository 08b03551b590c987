//! Several shards, read as one store. So a query, a search, a statement or a pull that spans them
//! runs on the same code as any other.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::Site;
use super::letters::{Ask, Map, Pairs, fan_out, object_name};
use crate::kv::{CONTINUE, Direction, Finder, Flow, KeyRange, STOP, Snapshot, Visitor};
use crate::model::{Code, Result};
use crate::table::Traffic;
use crate::table::keyspace::{self, Kind};
use crate::table::shard::{self, Home, home_of};
use crate::table::view::Clock;
use crate::{error, search};

const FIRST_PAGE: usize = 64;
/// Of all shards together.
const MOST_BUFFERED: usize = 8192;

/// What a snapshot has to be good for.
#[derive(Clone, Default)]
pub struct Scope {
    /// Positions in the map. `None` is all.
    pub members: Option<Vec<usize>>,
    /// No shard may later make a change that is numbered before the snapshot's last.
    pub is_final: bool,
    /// Its last change is numbered no lower than this.
    pub floor: u64,
    /// Tables whose search indexes are read.
    pub searched: Vec<String>,
    /// Readers come back to it in later requests.
    pub is_lasting: bool,
    /// It is for `stats` or `advise`, which need what the shards have counted.
    pub is_report: bool,
}

pub struct Shared {
    site: Site,
    pub map: RefCell<Rc<Map>>,
    scope: RefCell<Scope>,
    current: RefCell<Option<ClusterSnapshot>>,
    pub snapshots: Cell<u64>,
    /// A shard has answered that the map is out of date.
    pub is_stale: Cell<bool>,
    /// Of earlier reads. It goes along with the next snapshot, for a shard to keep.
    pub unreported: Rc<Traffic>,
    pub stored_bytes: Cell<u64>,
}

#[derive(Clone)]
pub struct Cluster(pub Rc<Shared>);

#[derive(Clone)]
pub struct ClusterSnapshot(Rc<Pinned>);

struct Pinned {
    cluster: Weak<Shared>,
    map: Rc<Map>,
    /// Each shard's position in the map, and its snapshot.
    pins: Vec<(usize, u64)>,
    shared: BTreeMap<Bytes, Bytes>,
    last_change: u64,
    /// The last that its rows show.
    rows_change: u64,
    version: u64,
}

impl Cluster {
    pub fn new(site: Site, map: Rc<Map>, unreported: Rc<Traffic>) -> Self {
        let (scope, current, snapshots, is_stale, stored_bytes) = Default::default();
        Self(Rc::new(Shared {
            site,
            map: RefCell::new(map),
            scope,
            current,
            snapshots,
            is_stale,
            unreported,
            stored_bytes,
        }))
    }

    pub fn narrow(&self, scope: Scope) {
        self.0.scope.replace(scope);
        self.let_go();
    }

    /// The next read takes a new snapshot.
    pub fn let_go(&self) {
        self.0.current.take();
    }

    pub fn last_seen(&self) -> ClusterSnapshot {
        self.0
            .current
            .borrow()
            .clone()
            .unwrap_or_else(|| ClusterSnapshot::outline(self.0.map.borrow().clone()))
    }

    pub async fn latest(&self) -> Result<ClusterSnapshot> {
        if let Some(current) = self.0.current.borrow().clone() {
            return Ok(current);
        }
        self.pin().await.inspect(|snapshot| drop(self.0.current.replace(Some(snapshot.clone()))))
    }

    async fn pin(&self) -> Result<ClusterSnapshot> {
        let (map, Scope { members, is_final, floor, searched, is_lasting, .. }) =
            (self.0.map.borrow().clone(), self.0.scope.borrow().clone());
        let (members, mut floor) = (
            members.unwrap_or_else(|| (0..map.members.len()).collect()),
            Clock { change: floor, ..Clock::default() },
        );
        // An export or a backup shows one moment of all shards.
        let is_still = is_final && is_lasting && members.len() > 1;
        if is_final && members.len() > 1 {
            let ask = || if is_still { Ask::StandStill } else { Ask::Clock };
            let clocks: Vec<Clock> = fan_out(members.iter().map(|&at| self.0.ask(&map, at, ask()))).await?;
            floor.change = clocks.iter().map(|clock| clock.change).fold(floor.change, u64::max);
        }
        let pin = || Ask::Pin {
            floor,
            searched: searched.clone(),
            is_lasting,
            is_still,
            traffic: self.0.unreported.take(),
        };
        let pinned: Vec<(u64, Pairs)> =
            fan_out(members.iter().map(|&at| self.0.ask(&map, at, pin()))).await?;
        let mut shared = BTreeMap::<Bytes, Bytes>::new();
        for (key, value) in pinned.iter().flat_map(|pinned| &pinned.1) {
            let value = value.clone().unwrap_or_default();
            let value = match shared.get(key) {
                Some(own) if Kind::Search.id_in(key).is_some() => search::united(own, &value)?.into(),
                Some(own) => shard::merged(key, own, &value)?.into(),
                None => value,
            };
            shared.insert(key.clone(), value);
        }
        let mut clock = Clock::decode(shared.get(keyspace::CLOCK).map(|value| &value[..]))?;
        let rows_change = clock.change;
        if is_final && members.len() > 1 {
            // Shards that have moved on since they were asked show their rows, but not yet those changes.
            clock.change = floor.change;
            shared.insert(keyspace::CLOCK.into(), clock.entry().1.into());
        }
        self.0.snapshots.update(|count| count + 1);
        let pins = members.into_iter().zip(pinned.iter().map(|pinned| pinned.0)).collect();
        let (cluster, version) = (Rc::downgrade(&self.0), self.0.snapshots.get());
        Ok(ClusterSnapshot(Rc::new(Pinned {
            cluster,
            map,
            pins,
            shared,
            last_change: clock.change,
            rows_change,
            version,
        })))
    }
}

impl ClusterSnapshot {
    pub fn rows_change(&self) -> u64 {
        self.0.rows_change
    }

    /// Of nothing but the catalog that the map has.
    pub fn outline(map: Rc<Map>) -> Self {
        let shared =
            map.shared.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))).collect();
        Self(Rc::new(Pinned {
            cluster: Weak::new(),
            map,
            pins: Vec::new(),
            shared,
            last_change: 0,
            rows_change: 0,
            version: 0,
        }))
    }
}

impl Shared {
    async fn ask<T: DeserializeOwned>(&self, map: &Map, at: usize, ask: Ask) -> Result<T> {
        self.site.ask_member(map, at, ask).await.inspect_err(|error| {
            self.is_stale.update(|is_stale| is_stale || error.code() == Code::Moved);
            self.current.take();
        })
    }
}

/// One shard's part of a scan.
struct Source {
    pin: Option<(usize, u64)>,
    rest: KeyRange,
    page: VecDeque<(Bytes, Option<Bytes>)>,
    most: usize,
}

impl Pinned {
    async fn ask<T: DeserializeOwned>(&self, at: usize, ask: Ask) -> Result<T> {
        let cluster = self.cluster.upgrade().ok_or_else(|| error!(Closed, "the request has ended"))?;
        // With no stamp: a snapshot holds through a change of schema, and a move drops it.
        let answer = cluster.site.ask(&object_name(self.map.members[at].id), None, ask).await;
        answer.inspect_err(|_| drop(cluster.current.take()))
    }

    async fn fill(&self, source: &mut Source, direction: Direction) -> Result<()> {
        while let Some((at, pin)) = source.pin.filter(|_| source.page.is_empty()) {
            let range = [&source.rest.start, &source.rest.end].map(|key| Bytes::copy_from_slice(key));
            let ask =
                Ask::Scan { pin, range, is_backward: direction == Direction::Backward, most: source.most };
            let (page, has_more): (Pairs, bool) = self.ask(at, ask).await?;
            page.last().iter().for_each(|last| source.rest.resume_after(&last.0, direction));
            (source.pin, source.most) = (
                source.pin.filter(|_| has_more),
                (4 * source.most).min(FIRST_PAGE.max(MOST_BUFFERED / self.pins.len())),
            );
            source.page = page
                .into_iter()
                .filter(|(key, _)| !self.shared.contains_key(key) && !shard::is_after(key, self.last_change))
                .collect();
        }
        Ok(())
    }
}

/// A shard's snapshot has its shared entries all at once, so reading them takes no further request.
fn is_at_hand(range: &KeyRange) -> bool {
    shard::shared_ranges().any(|shared| shared.contains(&range.start) && range.end <= shared.end)
}

impl Snapshot for ClusterSnapshot {
    fn version(&self) -> u64 {
        self.0.version
    }

    async fn get_each(&self, keys: &[&[u8]], found: &mut Finder<'_>) -> Result<()> {
        let (pinned, mut wanted) = (&self.0, vec![Vec::new(); self.0.pins.len()]);
        for (at, key) in keys.iter().enumerate() {
            let owner =
                if let Home::Slot(slot) = home_of(key, &[]) { Some(pinned.map.owner(slot)) } else { None };
            match pinned.shared.get(*key) {
                Some(value) => found(at, value)?,
                None if is_at_hand(&KeyRange::only(key)) => {}
                None => pinned
                    .pins
                    .iter()
                    .zip(&mut wanted)
                    .filter(|(pin, _)| owner.is_none_or(|it| it == pin.0))
                    .for_each(|(_, list)| list.push(at)),
            }
        }
        let asked = || pinned.pins.iter().zip(&wanted).filter(|(_, positions)| !positions.is_empty());
        let ask = |(&(at, pin), positions): (_, &Vec<usize>)| {
            pinned.ask(
                at,
                Ask::Get {
                    pin,
                    keys: positions.iter().map(|&at| Bytes::copy_from_slice(keys[at])).collect(),
                },
            )
        };
        let answers: Vec<Vec<(usize, Bytes)>> = fan_out(asked().map(ask)).await?;
        asked().zip(answers).try_for_each(|((_, positions), values)| {
            values.iter().try_for_each(|(at, value)| found(positions[*at], value))
        })
    }

    async fn scan(&self, range: &KeyRange, direction: Direction, visit: &mut Visitor<'_>) -> Result<Flow> {
        let (pinned, owner) = (&self.0, shard::slot_of_range(range).map(|slot| self.0.map.owner(slot)));
        let source = |pin, page| Source { pin, rest: range.clone(), page, most: FIRST_PAGE };
        let pins = pinned
            .pins
            .iter()
            .filter(|pin| !range.is_empty() && !is_at_hand(range) && owner.is_none_or(|it| it == pin.0));
        let mut sources: Vec<_> = pins.map(|&pin| source(Some(pin), VecDeque::new())).collect();
        let mut shared = pinned
            .shared
            .iter()
            .filter(|(key, _)| range.contains(key))
            .map(|(key, value)| (key.clone(), Some(value.clone())));
        sources.push(source(None, std::iter::from_fn(|| direction.take_next(&mut shared)).collect()));
        fan_out(sources.iter_mut().map(|source| pinned.fill(source, direction))).await?;

        let mut heads: BTreeMap<_, _> = (0..sources.len())
            .filter_map(|at| sources[at].page.pop_front().map(|(key, value)| ((key, at), value)))
            .collect();
        let mut previous = Bytes::new();
        while let Some(((key, at), value)) =
            if direction == Direction::Forward { heads.pop_first() } else { heads.pop_last() }
        {
            // Every shard has the inherited verdicts.
            if key != std::mem::replace(&mut previous, key.clone())
                && visit(&key, &value.unwrap_or_default())?.is_break()
            {
                return STOP;
            }
            pinned.fill(&mut sources[at], direction).await?;
            heads.extend(sources[at].page.pop_front().map(|(key, value)| ((key, at), value)));
        }
        CONTINUE
    }
}
