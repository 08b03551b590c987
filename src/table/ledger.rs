//! What a server has decided for each client's stream, stored in the same commit as the effects. A
//! call that arrives again gets the same answer, and does nothing.
//!
//! Under a stream's hash is its [`Account`], and under the hash and a number the verdict on the
//! calls up to that number. Each value starts with the time at which it may be deleted.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::chores::STEP_ENTRIES;
use super::keyspace::Kind;
use super::view::View;
use crate::error;
use crate::kv::{CONTINUE, Entries, KeyRange, STOP, Snapshot};
use crate::model::access::{Receipt, Stream};
use crate::model::codec::{count, deserialize, serialize};
use crate::model::reply::{Reply, Written};
use crate::model::time::DAY_MILLIS;
use crate::model::{Code, Error, Result};

pub const NEVER: i64 = i64::MAX;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub decided_below: u64,
    pub answered_below: u64,
    /// The steps of its parcels that have taken effect.
    #[serde(deserialize_with = "count")]
    pub written: u64,
}

/// What a write through `connect()` answered.
#[derive(Serialize, Deserialize)]
enum Answer {
    Done,
    Count(u64),
    Written(Vec<Written>),
}

/// Whether the error is about the call. If it is about the storage, another attempt may fare better.
pub fn is_verdict(error: &Error) -> bool {
    use Code::*;
    !matches!(
        error.code(),
        Busy | Corrupt | StorageUnavailable | QuotaExceeded | OutcomeUnknown | Closed | Moved
    )
}

pub fn overtaken() -> Error {
    error!(OutcomeUnknown, "the call arrived after later ones, and was not run")
}

fn verdict_key(stream: &Stream, number: u64) -> Vec<u8> {
    Kind::Ledger.key(0, &[&stream[..], &number.to_be_bytes()].concat())
}

pub(super) fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    deserialize::<(i64, T)>(value, "a verdict").map(|(_, entry)| entry)
}

impl<S: Snapshot> View<S> {
    pub async fn account(&self, stream: &Stream) -> Result<Account> {
        self.data.get(&Kind::Ledger.key(0, stream)).await?.map_or(Ok(Account::default()), |it| decode(&it))
    }

    pub fn save_account(&mut self, stream: &Stream, account: Account, until: i64) {
        self.save_entry(&Kind::Ledger.key(0, stream), &account, until);
    }

    pub fn save_verdict(&mut self, stream: &Stream, number: u64, verdict: &impl Serialize, until: i64) {
        self.save_entry(&verdict_key(stream, number), verdict, until);
    }

    pub fn drop_verdict(&mut self, stream: &Stream, number: u64) {
        self.data.delete(&verdict_key(stream, number));
    }

    fn save_entry(&mut self, key: &[u8], entry: &impl Serialize, until: i64) {
        self.data.put(key, &serialize(&(until, entry)));
        if until != NEVER && self.catalog.root.ledger_sweep.is_none() {
            self.edit_catalog().root.ledger_sweep = Some((until, Vec::new()));
        }
    }

    /// The first `most` verdicts that are stored under one of `numbers`.
    pub async fn verdicts<T: DeserializeOwned>(
        &self,
        stream: &Stream,
        numbers: std::ops::Range<u64>,
        most: usize,
    ) -> Result<Vec<(u64, T)>> {
        let mut found = Vec::new();
        let mut take = |key: &[u8], value: &[u8]| {
            found.push((super::keyspace::last_number(key), decode(value)?));
            if found.len() < most { CONTINUE } else { STOP }
        };
        let range =
            KeyRange { start: verdict_key(stream, numbers.start), end: verdict_key(stream, numbers.end) };
        if !range.is_empty() {
            self.data.each(&range, &mut take).await?;
        }
        Ok(found)
    }

    /// The answer that the call has had, if it has arrived before.
    pub async fn recall(&self, &Receipt { stream, number, .. }: &Receipt) -> Result<Option<Result<Reply>>> {
        if number >= self.account(&stream).await?.decided_below {
            return Ok(None);
        }
        let answer = self.data.get(&verdict_key(&stream, number)).await?;
        let answer: Result<Answer> = answer.map_or_else(|| Ok(Err(overtaken())), |answer| decode(&answer))?;
        Ok(Some(answer.map(|answer| match answer {
            Answer::Done => Reply::Done,
            Answer::Count(count) => Reply::Count(count),
            Answer::Written(results) => Reply::Written(results),
        })))
    }

    /// A client repeats a call for seconds, so a day is long enough to remember it.
    pub async fn record(&mut self, receipt: &Receipt, reply: Result<&Reply>) -> Result<()> {
        let (stream, until) = (&receipt.stream, self.now + DAY_MILLIS);
        let before = self.account(stream).await?.answered_below;
        let answered_below = receipt.answered_below.min(receipt.number).max(before);
        for (number, ()) in self.verdicts(stream, before..answered_below, usize::MAX).await? {
            self.drop_verdict(stream, number);
        }
        let answer = reply.map(|reply| match reply {
            Reply::Count(count) => Answer::Count(*count),
            Reply::Written(results) => Answer::Written(results.clone()),
            _ => Answer::Done,
        });
        self.save_verdict(stream, receipt.number, &answer, until);
        self.save_account(
            stream,
            Account { decided_below: receipt.number.saturating_add(1), answered_below, written: 0 },
            until,
        );
        Ok(())
    }

    /// One step of the daily pass that deletes what has had its time.
    pub async fn sweep_ledger(&mut self, from: &[u8]) -> Result<()> {
        let (mut range, now) = (Kind::Ledger.range(0), self.now);
        range.raise_start(from);
        let (mut expired, mut looks, mut next) = (Entries::default(), 0, None);
        let mut look = |key: &[u8], value: &[u8]| {
            looks += 1;
            if looks > STEP_ENTRIES {
                next = Some((now, key.to_vec()));
                return STOP;
            }
            if deserialize::<i64>(value, "a verdict")? <= now {
                expired.push(key, None);
            }
            CONTINUE
        };
        self.data.each(&range, &mut look).await?;
        expired.iter().for_each(|(key, _)| self.data.delete(key));
        self.edit_catalog().root.ledger_sweep = next.or(Some((now + DAY_MILLIS, Vec::new())));
        Ok(())
    }
}
