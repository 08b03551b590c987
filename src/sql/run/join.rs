//! Joins by hash. If the left side has few rows, those are hashed, and the right table is asked for their
//! keys alone, which it looks up if it has a key or an index for them. Otherwise the right side is hashed.

use std::rc::Rc;

use hashbrown::HashMap;

use super::memory::unpack;
use super::{Emit, Lease, Pass};
use crate::kv::{CONTINUE, Entries, Flow, STOP, Snapshot};
use crate::model::Result;
use crate::model::filter::Filter;
use crate::model::value::Value;
use crate::sql::datum::{identify, is_null};
use crate::sql::expression::with_slots;
use crate::sql::plan::{Join, Node, Scan, Side};
use crate::sql::syntax::JoinKind;

const FEW_ROWS: usize = 4096;

pub struct Hashed<'a> {
    side: usize,
    /// The values of each row's join keys, and of its slots.
    rows: Entries,
    /// The first and the last row with each key.
    by_key: HashMap<Vec<u8>, (u32, u32)>,
    next_alike: Vec<Option<u32>>,
    lease: Lease<'a>,
}

/// Gives `false` for keys that equal none.
#[inline]
fn identify_all(keys: &[Value<'_>], out: &mut Vec<u8>) -> bool {
    out.clear();
    keys.iter().for_each(|&key| identify(key, out));
    !keys.iter().any(|&key| is_null(key))
}

impl Hashed<'_> {
    fn fill<'h>(&'h self, at: usize, side: &Side, slots: &mut [Value<'h>]) {
        side.slots
            .iter()
            .zip(unpack(self.rows.value(at).unwrap_or_default()))
            .for_each(|(&slot, value)| slots[slot] = value);
    }

    fn hints(&self, scan: &Scan, side: &Side) -> Vec<Filter> {
        let values = |at| self.rows.iter().filter_map(move |(keys, _)| unpack(keys).nth(at));
        side.keys
            .iter()
            .enumerate()
            .filter_map(|(at, key)| Some(scan.one_of(scan.column_of(key)?, values(at))))
            .collect()
    }
}

impl<'a, S: Snapshot> Pass<'a, S> {
    /// `None` if the side has over `most` rows.
    async fn hash(&self, join: &Join, side: usize, most: usize) -> Result<Option<Hashed<'a>>> {
        let (Side { node, slots, keys }, (rows, by_key, next_alike)) =
            (&join.sides[side], Default::default());
        let mut hashed = Hashed { side, rows, by_key, next_alike, lease: self.run.memory.lease("a join") };
        let (mut identity, mut packed) = (Vec::new(), Vec::new());
        let mut add = |row: &[Value<'_>]| {
            packed.clear();
            let can_match = self.context.with_values(keys, row, |keys| {
                keys.iter().for_each(|key| key.write(&mut packed));
                Ok(identify_all(keys, &mut identity))
            })?;
            let (at, split) = (hashed.rows.len() as u32, packed.len());
            slots.iter().for_each(|&slot| row[slot].write(&mut packed));
            hashed.rows.push(&packed[..split], Some(&packed[split..]));
            hashed.next_alike.push(None);
            match hashed.by_key.get_mut(&identity) {
                Some((_, last)) => hashed.next_alike[std::mem::replace(last, at) as usize] = Some(at),
                None if can_match => {
                    hashed.lease.grow(identity.len() + 48)?;
                    hashed.by_key.insert(identity.clone(), (at, at));
                }
                None => {}
            }
            hashed.lease.grow(packed.len() + 24).and(if hashed.rows.len() > most { STOP } else { CONTINUE })
        };
        Ok(self.rows(node, &mut add).await?.is_continue().then_some(hashed))
    }

    async fn hashed(&self, join: &Join) -> Result<Option<Rc<Hashed<'a>>>> {
        let known = self.hashed.borrow().get(&std::ptr::from_ref(join)).cloned();
        if known.is_some() {
            return Ok(known);
        }
        let hashed = match self.hash(join, 0, FEW_ROWS).await? {
            None => self.hash(join, 1, usize::MAX).await?,
            few => few,
        };
        Ok(hashed.map(Rc::new).inspect(|hashed| drop(self.hashed.borrow_mut().insert(join, hashed.clone()))))
    }

    pub(super) async fn join(&self, join: &Join, emit: &mut Emit<'_>) -> Result<Flow> {
        let Some(hashed) = self.hashed(join).await? else { return CONTINUE };
        let (own, other) = (&join.sides[hashed.side], &join.sides[1 - hashed.side]);
        let is_kept = |side: usize| join.kind == [JoinKind::Left, JoinKind::Right][side];
        let (mut is_matched, mut identity, keeps_probes) =
            (vec![false; hashed.rows.len()], Vec::new(), is_kept(1 - hashed.side));
        let mut probe = |row: &[Value<'_>]| {
            self.context.with_values(&other.keys, row, |keys| Ok(identify_all(keys, &mut identity)))?;
            let (mut next, mut has_match) = (hashed.by_key.get(&identity).map(|ends| ends.0), false);
            while let Some(at) = next.map(|at| at as usize) {
                let paired = with_slots(join.width, |slots| {
                    slots.copy_from_slice(row);
                    hashed.fill(at, own, slots);
                    if !self.context.all_hold(&join.conditions, slots)? {
                        return CONTINUE;
                    }
                    (is_matched[at], has_match) = (true, true);
                    emit(slots)
                });
                if self.after(paired)?.is_break() {
                    return STOP;
                }
                next = hashed.next_alike[at];
            }
            if keeps_probes && !has_match { emit(row) } else { CONTINUE }
        };
        let (source, conditions) = other.node.unfiltered();
        let mut probe = |row: &[Value<'_>]| {
            if self.context.all_hold(conditions, row)? { probe(row) } else { CONTINUE }
        };
        let flow = match source {
            _ if hashed.rows.is_empty() && !keeps_probes => Flow::Continue(()),
            Node::Scan(scan) if hashed.side == 0 && !keeps_probes => {
                self.scan(scan, hashed.hints(scan, other), None, &mut probe).await?
            }
            _ => self.rows(source, &mut probe).await?,
        };
        if flow.is_break() || !is_kept(hashed.side) {
            return Ok(flow);
        }
        let emit_alone = |at| {
            with_slots(join.width, |slots| {
                hashed.fill(at, own, slots);
                emit(slots)
            })
        };
        self.each((0..is_matched.len()).filter(|&at| !is_matched[at]), emit_alone).await
    }
}
