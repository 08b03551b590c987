//! Following the end of the journal, and adding to it.
//!
//! An append reads the journal from its own number on and adds its entry, in one transaction. The
//! newest entry is never deleted, so the append has won exactly if it read nothing. Otherwise what
//! it read is what the tab had missed.

use std::cell::Cell;
use std::rc::Rc;

use tokio::sync::Mutex;

use super::Tree;
use super::journal::{self, Body, Entry};
use super::manifest::Manifest;
use super::version::Version;
use crate::kv::{Batch, Commit};
use crate::model::{Code, Error, Result};
use crate::{bail, error};

const ATTEMPTS_IN_DOUBT: u32 = 3;

#[derive(Default)]
pub struct Head {
    append_turn: Mutex<()>,
    check_turn: Mutex<()>,
    checks_started: Cell<u64>,
    /// The number of the last check that succeeded.
    checked: Cell<u64>,
}

impl Tree {
    /// Catches up with everything committed before this call, or with `may_trust` everything
    /// acknowledged. Concurrent callers share a read.
    pub(super) async fn check_head(self: &Rc<Self>, may_trust: bool) -> Result<()> {
        let head = &self.head;
        let too_early = head.checks_started.get();
        let _turn = head.check_turn.lock().await;
        if head.checked.get() <= too_early && !(may_trust && self.is_trusted()) {
            let (number, started) = (head.checks_started.get() + 1, self.runtime.uptime());
            head.checks_started.set(number);
            self.read_journal().await?;
            head.checked.set(number);
            self.consider_lease(started);
        }
        Ok(())
    }

    pub(super) async fn read_whole_journal(&self) -> Result<()> {
        self.read_journal().await?;
        if self.current().head == 0 && self.records.has_blocks().await? {
            // Another tab may have written them just now.
            self.read_journal().await?;
            if self.current().head == 0 {
                return Err(Error::corrupt("there are blocks, but the journal that lists them is missing"));
            }
        }
        Ok(())
    }

    pub(super) async fn read_journal(&self) -> Result<()> {
        let (started, head) = (self.runtime.uptime(), self.current().head);
        self.catch_up(head, &self.records.read_journal(journal::first_key(head + 1)).await?)?;
        self.lease.confirm(started);
        Ok(())
    }

    /// `records` are all that follow the entry `head`.
    fn catch_up(&self, head: u64, records: &[Vec<u8>]) -> Result<()> {
        self.apply(journal::decode_after(head, records)?);
        Ok(())
    }

    fn apply(&self, entries: Vec<Entry>) {
        if entries.is_empty() {
            return;
        }
        let (before, now) = (self.current(), self.runtime.uptime());
        let mut version = Version::clone(&before);
        let effects = journal::apply(&mut version, entries, self.tab, &self.config);
        self.lease.note(&effects, version.leases.contains(&self.tab), before.head > 0, now);
        self.upkeep.note_claims(&before.manifest, &version.manifest, now);
        self.note_retired_runs(&before.manifest, &version.manifest, now);
        self.current.replace(Rc::new(version));
        match self.observer.get() {
            Some(observer) if effects.skipped_writes => observer.applied(None),
            Some(observer) => effects.writes.iter().for_each(|writes| observer.applied(Some(writes))),
            None => {}
        }
    }

    pub(super) async fn append_writes(&self, base: u64, mut batch: Batch) -> Result<Commit> {
        batch.writes.sort();
        let mut entry = Entry { number: 0, author: self.tab, body: Body::Writes(batch) };
        let _turn = self.head.append_turn.lock().await;
        // A race lost to a manifest changed no data, so the same writes go in again.
        while self.current().last_write == base {
            self.let_starving_peer_through().await;
            let version = self.current();
            entry.number = version.head + 1;
            if version.last_write == base && self.append(&entry).await? {
                let version = entry.number;
                self.apply(vec![entry]);
                return Ok(Commit::Done { version });
            }
        }
        Ok(Commit::Raced)
    }

    /// Records the manifest that `edit` makes of the current one, given the number of its entry,
    /// unless `edit` gives `false`. Answers with the version that it made.
    pub(super) async fn append_manifest(
        &self,
        edit: &dyn Fn(&mut Manifest, u64) -> bool,
    ) -> Result<Option<Rc<Version>>> {
        let _turn = self.head.append_turn.lock().await;
        let mut losses = 0;
        loop {
            self.let_starving_peer_through().await;
            // A tab that starts from this manifest will not see the revocations before it.
            self.outwait_revoked_leases().await;
            let before = self.current();
            let (number, mut manifest) = (before.head + 1, before.next_manifest());
            if !edit(&mut manifest, number) {
                self.end_turn(false);
                return Ok(None);
            }
            let entry = Entry { number, author: self.tab, body: Body::manifest(&manifest, &before.manifest) };
            let started = self.runtime.uptime();
            if self.append(&entry).await? {
                self.end_turn(false);
                self.apply(vec![entry]);
                // Not `current`: a head check may have moved that further on meanwhile.
                let mut made = Version { head: number, ..Version::clone(&before) };
                made.adopt(manifest);
                return Ok(Some(Rc::new(made)));
            }
            losses += 1;
            self.insist(losses, self.runtime.uptime() - started);
        }
    }

    /// Whether the entry won its number. If not, this tab has caught up.
    async fn append(&self, entry: &Entry) -> Result<bool> {
        let (start, records) = (journal::first_key(entry.number), entry.encode());
        let mut attempts = 0;
        loop {
            let started = self.runtime.uptime();
            match self.records.append(start, &records).await {
                Ok(missed) if missed.is_empty() => {
                    self.lease.confirm(started);
                    return Ok(true);
                }
                Ok(missed) => return self.catch_up(entry.number - 1, &missed).map(|()| false),
                Err(error) if error.code() == Code::StorageUnavailable => {
                    attempts += 1;
                    match self.settle(entry.number, &records).await? {
                        Some(won) => return Ok(won),
                        None if attempts == ATTEMPTS_IN_DOUBT => return Err(error),
                        None => {}
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Finds out whether an append whose answer was lost has won. `None` if its number is free.
    async fn settle(&self, number: u64, records: &[Vec<u8>]) -> Result<Option<bool>> {
        let found =
            self.records.read_journal(journal::first_key(number)).await.map_err(|cause| {
                match cause.code() {
                    Code::StorageCleared => cause,
                    _ => error!(
                        OutcomeUnknown,
                        "storage failed during a commit, which may have taken effect: {cause}"
                    ),
                }
            })?;
        if found.is_empty() {
            return Ok(None);
        }
        let entries = journal::decode_after(number - 1, &found)?;
        let is_flushed = entries.first().is_none_or(|first| first.number != number);
        self.apply(entries);
        // Below the flush, our records may be a stray, and their absence may be a trim.
        if is_flushed {
            bail!(OutcomeUnknown, "storage failed during a commit, and another tab has since compacted it");
        }
        Ok(Some(found.starts_with(records)))
    }
}
