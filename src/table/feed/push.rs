//! Decides a device's parcels, each once.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::kv::Snapshot;
use crate::model::access::{Rights, Stream};
use crate::model::exchange::{Parcel, Position, Renames, Request, Verdict};
use crate::model::reply::Revision;
use crate::model::time::DAY_MILLIS;
use crate::model::{Result, limits};
use crate::table::catalog::Table;
use crate::table::ledger::{Account, NEVER, is_verdict};
use crate::table::parcel::{self, RenameMap};
use crate::table::traffic::TableTraffic;
use crate::table::view::{Signer, View};
use crate::{bail, error};

/// A copy of a device may push what the original has had refused, and must not take it for accepted.
const ANSWERED_EXCEPTION_MILLIS: i64 = 30 * DAY_MILLIS;
const UNITS_AT_ONCE: u64 = parcel::MOST_READ_UNITS / 16;

/// The verdicts on parcels of one stream that arrived together. It is stored under the last number.
#[derive(Serialize, Deserialize)]
struct Run {
    first: u64,
    position: Position,
    /// By number. All the others were accepted as they came.
    exceptions: Vec<(u64, Result<Renames>)>,
}

impl Run {
    fn verdict(&self, number: u64) -> Verdict {
        let at = self.exceptions.binary_search_by_key(&number, |exception| exception.0);
        Verdict {
            position: self.position,
            result: at.map_or(Ok(Vec::new()), |at| self.exceptions[at].1.clone()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    Push,
    /// The table needs a feed from here on.
    PushAndPull,
    /// One slot's part of an SQL change at the edge. Its client repeats it for seconds only.
    Statement,
}

impl Purpose {
    pub fn of_device(rights: Rights) -> Self {
        if rights.read { Self::PushAndPull } else { Self::Push }
    }
}

/// One request's parcels, on their way through.
struct Push<'a> {
    table: &'a Rc<Table>,
    rights: Rights,
    purpose: Purpose,
    revision: Revision,
    renames: RenameMap,
    verdicts: Vec<Verdict>,
    /// Of the transactions so far.
    read_units: u64,
}

impl<S: Snapshot> View<S> {
    /// A stream that has changed nothing can be forgotten, so a token that only reads fills no disk.
    fn keep_until(&self, account: Account) -> i64 {
        if account.written > 0 { NEVER } else { self.now + ANSWERED_EXCEPTION_MILLIS }
    }

    pub(super) async fn has_work_in(&self, request: &Request) -> Result<bool> {
        for (stream, answered_below) in &request.streams {
            let account = self.account(stream).await?;
            if account.answered_below < account.decided_below.min(*answered_below) {
                return Ok(true);
            }
        }
        Ok(!request.parcels.is_empty())
    }

    /// Shrinks the verdicts that a device has stored to their stream's watermark.
    pub(super) async fn note_answered(&mut self, streams: &[(Stream, u64)]) -> Result<()> {
        for (stream, answered_below) in streams {
            let account = self.account(stream).await?;
            let answered = account.answered_below..account.decided_below.min(*answered_below);
            if answered.is_empty() {
                continue;
            }
            self.save_account(
                stream,
                Account { answered_below: answered.end, ..account },
                self.keep_until(account),
            );
            for (last, run) in self.verdicts::<Run>(stream, answered, usize::MAX).await? {
                match run.exceptions.is_empty() {
                    true => self.drop_verdict(stream, last),
                    false => self.save_verdict(stream, last, &run, self.now + ANSWERED_EXCEPTION_MILLIS),
                }
            }
        }
        Ok(())
    }

    /// Stops early once it has read much, which hold up all other writers.
    pub(super) async fn decide(
        &mut self,
        table: &Rc<Table>,
        parcels: &[Parcel],
        rights: Rights,
        purpose: Purpose,
    ) -> Result<Vec<Verdict>> {
        if !parcels.is_sorted_by(|left, right| left.number < right.number) {
            bail!(InvalidArgument, "the writes are not in order");
        }
        let revision = self.next_revision();
        let mut push = Push {
            table,
            rights,
            purpose,
            revision,
            renames: RenameMap::new(),
            verdicts: Vec::new(),
            read_units: 0,
        };
        for parcels in parcels.chunk_by(|left, right| left.stream == right.stream) {
            let (stream, mut new) = (parcels[0].stream, parcels);
            #[cfg(feature = "edge")]
            if !self.origin.role.is_whole() {
                use crate::table::shard::{INHERITED, stream_in};
                self.repeat_verdicts(&mut push, &mut new, &stream_in(stream, INHERITED)).await?;
            }
            let account = self.repeat_verdicts(&mut push, &mut new, &stream).await?;
            self.decide_run(&mut push, new, account).await?;
            if push.read_units >= UNITS_AT_ONCE {
                break;
            }
        }
        Ok(push.verdicts)
    }

    /// Takes off the parcels that have been decided under `stream`.
    async fn repeat_verdicts(
        &self,
        push: &mut Push<'_>,
        parcels: &mut &[Parcel],
        stream: &Stream,
    ) -> Result<Account> {
        let (account, mut run) = (self.account(stream).await?, None::<(u64, Run)>);
        let old = parcels.split_off(..parcels.partition_point(|it| it.number < account.decided_below));
        for &Parcel { number, .. } in old.unwrap_or_default() {
            if run.as_ref().is_none_or(|(last, _)| *last < number) {
                run = self.verdicts(stream, number..u64::MAX, 1).await?.pop();
            }
            let verdict = match run.as_ref().filter(|(_, run)| run.first <= number) {
                Some((_, run)) => run.verdict(number),
                None if number < account.answered_below => {
                    Verdict { position: self.position(), result: Ok(Vec::new()) }
                }
                None => Verdict {
                    position: self.position(),
                    result: Err(error!(Conflict, "the server refused it over 30 days ago")),
                },
            };
            push.renames.extend(verdict.result.iter().flatten().copied());
            push.verdicts.push(verdict);
        }
        Ok(account)
    }

    async fn decide_run(
        &mut self,
        push: &mut Push<'_>,
        parcels: &[Parcel],
        mut account: Account,
    ) -> Result<()> {
        let (mut exceptions, mut count) = (Vec::new(), 0);
        while let Some(parcel) = parcels.get(count).filter(|_| push.read_units < UNITS_AT_ONCE) {
            let (undo, traffic) = (self.savepoint(), TableTraffic::default());
            let result = self.run_parcel(push, parcel, &traffic).await;
            account.written += if result.is_ok() { parcel.steps.items().count() as u64 } else { 0 };
            (count, push.read_units) = (count + 1, push.read_units + traffic.0.borrow().read_units);
            match self.keep_if_ok(undo, result) {
                Err(error) if !is_verdict(&error) => return Err(error),
                Ok(renames) if renames.is_empty() => {}
                result => {
                    push.renames.extend(result.iter().flatten().copied());
                    exceptions.push((parcel.number, result));
                }
            }
        }
        let parcels = &parcels[..count];
        let (Some(first), Some(last)) = (parcels.first(), parcels.last()) else { return Ok(()) };
        // Even writes that logged nothing need a position that a restore can fall short of.
        self.next_change();
        let run = Run { first: first.number, position: self.position(), exceptions };
        push.verdicts.extend(parcels.iter().map(|parcel| run.verdict(parcel.number)));
        let until =
            if push.purpose == Purpose::Statement { self.now + DAY_MILLIS } else { self.keep_until(account) };
        self.save_verdict(&last.stream, last.number, &run, until);
        self.save_account(
            &last.stream,
            Account { decided_below: last.number.saturating_add(1), ..account },
            until,
        );
        Ok(())
    }

    async fn run_parcel(
        &mut self,
        push: &Push<'_>,
        parcel: &Parcel,
        traffic: &TableTraffic,
    ) -> Result<Renames> {
        if parcel.is_withdrawn {
            bail!(LimitExceeded, "the write is larger than the server, or a proxy before it, accepts");
        }
        if parcel.steps.items().filter(parcel::is_read).count() > limits::SYNCED_READS {
            bail!(LimitExceeded, "a transaction makes at most {} reads", limits::SYNCED_READS);
        }
        if parcel.mentions.iter().any(|key| !push.renames.contains_key(key)) {
            return Err(error!(ConditionFailed, "it depends on a row whose creation was rejected"));
        }
        let (mut steps, mut minted) = (parcel.steps.clone(), RenameMap::new());
        if !(parcel.mints.is_empty() && parcel.mentions.is_empty()) {
            let mut unminted: std::collections::BTreeSet<_> = parcel.mints.iter().collect();
            for (key, operation) in parcel::operations(push.table, &steps)? {
                if let Some(provisional) =
                    parcel::automatic_key(push.table, &operation).filter(|it| unminted.remove(it))
                {
                    minted.insert(provisional, self.next_automatic_key(push.table, &key).await?);
                }
            }
            let mut rename = |number| minted.get(&number).or(push.renames.get(&number)).copied();
            steps = parcel::rename_steps(push.table, &steps, &mut rename)?;
        }
        self.signer = Some(Signer { stamp: parcel.stamp, is_pending: false, revision: Some(push.revision) });
        let mut table = push.table.clone();
        self.refresh(&mut table);
        self.run_steps(&table, &steps, parcel.partition.as_ref(), push.rights, traffic).await?;
        Ok(minted.into_iter().collect())
    }
}
