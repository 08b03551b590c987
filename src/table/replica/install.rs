//! Installs the answer to an exchange in one commit: verdicts, then the page, then what they settle.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::page::garbled;
use super::rebase::Rebase;
use super::renames::rename_key;
use super::{Outgoing, Progress};
use crate::error;
use crate::kv::{CONTINUE, STOP, Snapshot, Store};
use crate::model::codec::{LARGEST_COUNT, deserialize, serialize};
use crate::model::exchange::{KeyChange, Outcome, Page, Parcel, Position, Response, Unsent};
use crate::model::{Error, Result, limits};
use crate::table::catalog::Table;
use crate::table::chores::STEP_ENTRIES;
use crate::table::engine::Engine;
use crate::table::keyspace::{Kind, last_number};
use crate::table::parcel::RenameMap;
use crate::table::tunnel::log::SYNC_RETENTION_MILLIS;
use crate::table::view::{Signer, View};

/// A smaller difference between the clocks may just be the time that an answer took.
const NOTABLE_SKEW_MILLIS: i64 = 1000;

/// When the server accepted parcels. It is stored under the number of the last of them.
#[derive(Serialize, Deserialize)]
struct Acceptance {
    first: u64,
    position: Position,
    time: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum News {
    Rejected(Unsent),
    KeyAssigned(KeyChange),
}

#[derive(Default)]
pub struct Installed {
    pub news: Vec<News>,
    /// All that was in the outbox has been decided, and the rows are the server's, as of the request.
    pub is_complete: bool,
}

struct Install {
    rebase: Rebase,
    progress: Progress,
    news: Vec<News>,
}

impl<S: Store> Engine<S> {
    pub async fn install(&self, outgoing: Outgoing, response: Response) -> Result<Installed> {
        let _running = self.enter()?;
        self.transact(None, async move |view| view.install(&outgoing, &response).await).await
    }
}

impl<S: Snapshot> View<S> {
    async fn install(&mut self, outgoing: &Outgoing, response: &Response) -> Result<Installed> {
        let table = self.catalog.synced(outgoing.id)?;
        let mut install = self.begin_install(&table).await?;
        if install.progress.generation != outgoing.generation {
            return Ok(Installed::default());
        }
        let (is_complete, reached) = match response {
            Response::Forked(history) => {
                self.follow_fork(&mut install, history).await.map(|()| (false, None))?
            }
            Response::Done(outcome) => self.install_outcome(&mut install, outgoing, outcome).await?,
        };
        Ok(Installed { news: self.finish_install(install, reached).await?, is_complete })
    }

    async fn begin_install(&mut self, table: &Rc<Table>) -> Result<Install> {
        let progress = self.progress(table).await?;
        Ok(Install { rebase: self.begin_rebase(table, progress.settled).await?, progress, news: Vec::new() })
    }

    async fn finish_install(&mut self, mut install: Install, reached: Option<u64>) -> Result<Vec<News>> {
        self.settle(&mut install, reached).await?;
        install.progress.generation += 1;
        self.save_progress(&install.rebase.table, &install.progress);
        self.finish_rebase(install.rebase, install.progress.settled).await.map(|()| install.news)
    }

    /// Leaves no row waiting for the server, for a table that will not hear from it again.
    pub(super) async fn fold_all(&mut self, table: &Rc<Table>) -> Result<()> {
        let mut install = self.begin_install(table).await?;
        self.stop_following(&mut install);
        self.finish_install(install, None).await.map(drop)
    }

    fn stop_following(&mut self, install: &mut Install) {
        if install.progress.cursor.take().is_some() {
            self.edit_catalog().drop_staged(&install.rebase.table);
        }
        install.progress.is_live = false;
    }

    /// Gives whether there is no more to do, and the change that the confirmed rows have reached.
    async fn install_outcome(
        &mut self,
        install: &mut Install,
        outgoing: &Outgoing,
        outcome: &Outcome,
    ) -> Result<(bool, Option<u64>)> {
        let request = &outgoing.request;
        if outcome.verdicts.len() > request.parcels.len()
            || !(0..=limits::LATEST_TIME).contains(&outcome.time)
            || !outcome.settings.is_sound()
        {
            return Err(garbled());
        }
        self.adjust_clock(install, outcome.time - self.now);
        self.take_verdicts(install, outgoing, outcome).await?;
        install.progress.position = Some(outcome.position);
        let page = match &outcome.page {
            Some(page) if self.has_all_verdicts(install, outgoing, outcome).await? => Some(page),
            _ => None,
        };
        if let Some(page) = page {
            self.take_page(install, page, outcome).await?;
        } else if !outcome.may_read {
            self.stop_following(install);
            if std::mem::take(&mut install.progress.has_pulled) {
                // Nothing of the server's is within this token's reach.
                let staged = self.begin_snapshot(&mut install.rebase, outcome.settings)?;
                self.finish_snapshot(&mut install.rebase, &staged).await?;
            }
        }
        let has_pushed_all = request.pull.is_some() && outcome.verdicts.len() == request.parcels.len();
        let is_complete = has_pushed_all && (!outcome.may_read || page.is_some_and(|page| !page.has_more));
        if is_complete {
            install.progress.time = outcome.time;
            self.forget_accepted(install).await?;
        }
        Ok((is_complete, page.and_then(|page| page.reached)))
    }

    fn adjust_clock(&mut self, install: &mut Install, skew: i64) {
        let table = install.rebase.table.clone();
        if (skew - table.skew()).abs() >= NOTABLE_SKEW_MILLIS {
            let now = self.now;
            for id in self.catalog.staged(&table).map(|staged| staged.id).into_iter().chain([table.id]) {
                self.edit_table(id, &mut |table| {
                    table.replica.iter_mut().for_each(|replica| replica.skew = skew);
                    table.sweep_due = table.sweep_due.map(|_| now);
                });
            }
            self.refresh(&mut install.rebase.table);
        }
    }

    async fn take_verdicts(
        &mut self,
        install: &mut Install,
        outgoing: &Outgoing,
        outcome: &Outcome,
    ) -> Result<()> {
        let (table, mut renames) = (install.rebase.table.clone(), RenameMap::new());
        let decided: Vec<_> = outgoing.request.parcels.iter().zip(&outcome.verdicts).collect();
        install.progress.answered.clear();
        for run in decided.chunk_by(|left, right| left.1.position == right.1.position) {
            let (first, last) = (run[0], run[run.len() - 1]);
            let acceptance =
                Acceptance { first: first.0.number, position: first.1.position, time: outcome.time };
            self.data.put(&Kind::Accepted.numbered(table.lineage, last.0.number), &serialize(&acceptance));
        }
        for (parcel, verdict) in &decided {
            renames.extend(verdict.result.iter().flatten().copied());
            install.progress.decided = parcel.number + 1;
            install.progress.answered.retain(|answered| answered.0 != parcel.stream);
            install.progress.answered.push((parcel.stream, parcel.number + 1));
        }
        if !renames.is_empty() {
            let changes = self.rename(&mut install.rebase, &renames).await?;
            install.news.extend(changes.into_iter().map(News::KeyAssigned));
        }
        for (sent, verdict) in decided {
            // Read again, because the one that was sent may have been withdrawn, or renamed just now.
            if let Err(error) = &verdict.result {
                for parcel in self.parcels(&table, sent.number..sent.number + 1, 0).await? {
                    self.take_off(&mut install.rebase, &parcel).await?;
                    install.news.push(News::Rejected(self.reject(
                        &table,
                        &mut install.progress,
                        parcel,
                        error.clone(),
                    )));
                }
            }
        }
        Ok(())
    }

    /// Another tab may have pushed a parcel that was written after this request. A page that showed its
    /// effect would have that applied twice, until its verdict came.
    async fn has_all_verdicts(
        &self,
        install: &Install,
        outgoing: &Outgoing,
        outcome: &Outcome,
    ) -> Result<bool> {
        let table = &install.rebase.table;
        let undecided =
            self.parcels(table, install.progress.decided..self.outbox_end(table).await?, usize::MAX).await?;
        let watermarks = || outgoing.request.streams.iter().zip(&outcome.watermarks);
        Ok(undecided.iter().all(|parcel| {
            watermarks().any(|((stream, _), &mark)| *stream == parcel.stream && mark <= parcel.number)
        }))
    }

    async fn take_page(&mut self, install: &mut Install, page: &Page, outcome: &Outcome) -> Result<()> {
        let Install { rebase, progress, .. } = install;
        if page.is_fresh {
            self.begin_snapshot(rebase, outcome.settings)?;
            (progress.is_live, progress.staged_rows, progress.total_rows) = (false, 0, page.total);
        }
        progress.staged_rows += self.apply_page(rebase, page).await?;
        progress.cursor = Some(page.cursor.clone());
        if let Some(staged) =
            self.catalog.staged(&rebase.table).filter(|_| page.reached >= Some(progress.folded))
        {
            self.finish_snapshot(rebase, &staged).await?;
            (progress.is_live, progress.has_pulled) = (true, true);
        }
        Ok(())
    }

    /// The acceptances of parcels from `first` on, with their last numbers, for as long as `is_wanted` holds.
    async fn acceptances(
        &self,
        table: &Table,
        first: u64,
        is_wanted: &mut dyn FnMut(u64, &Acceptance) -> bool,
    ) -> Result<Vec<(u64, Acceptance)>> {
        let mut found = Vec::new();
        let mut take = |key: &[u8], value: &[u8]| {
            let (last, acceptance) = (last_number(key), deserialize::<Acceptance>(value, "an acceptance")?);
            if !(acceptance.first..=LARGEST_COUNT).contains(&last) {
                return Err(Error::corrupt("an acceptance is out of place"));
            } else if !is_wanted(last, &acceptance) {
                return STOP;
            }
            found.push((last, acceptance));
            CONTINUE
        };
        self.data.each(&Kind::Accepted.numbers(table.lineage, first..u64::MAX), &mut take).await?;
        Ok(found)
    }

    /// Takes accepted parcels off their rows once the confirmed rows show them. With no pull to
    /// wait for, it makes them part of the confirmed rows itself.
    async fn settle(&mut self, install: &mut Install, reached: Option<u64>) -> Result<()> {
        let Install { rebase, progress, .. } = install;
        let (table, is_live) = (rebase.table.clone(), progress.is_live);
        if progress.settled == progress.decided {
            return Ok(());
        }
        let mut shown = Vec::new();
        let mut is_due = |_, it: &Acceptance| !is_live || Some(it.position.change) <= reached;
        for (last, Acceptance { first, position, .. }) in
            self.acceptances(&table, progress.settled, &mut is_due).await?
        {
            for parcel in self.parcels(&table, first..last + 1, usize::MAX).await? {
                if !is_live {
                    self.keep_shown(rebase, &parcel, &mut shown).await?;
                }
                let operations = self.take_off(rebase, &parcel).await?;
                if !is_live {
                    let signer = Signer { stamp: parcel.stamp, is_pending: false, revision: None };
                    self.apply_anyway(rebase, signer, operations).await?;
                    progress.folded = progress.folded.max(position.change);
                }
            }
            progress.settled = last + 1;
        }
        self.show_again(rebase, shown, progress.settled).await?;
        match reached.filter(|_| progress.settled < progress.decided) {
            Some(reached) => self.settle_out_of_turn(rebase, progress.settled, reached).await,
            None => Ok(()),
        }
    }

    /// Shards decide side by side, so a page may show a parcel before it shows an earlier one.
    async fn settle_out_of_turn(&mut self, rebase: &mut Rebase, first: u64, reached: u64) -> Result<()> {
        let table = rebase.table.clone();
        let unsettled = self.acceptances(&table, first, &mut |_, _| true).await?;
        for (last, acceptance) in unsettled.into_iter().filter(|it| it.1.position.change <= reached) {
            for parcel in self.parcels(&table, acceptance.first..last + 1, usize::MAX).await? {
                if !parcel.is_shown && !self.is_covered(&table, &parcel).await? {
                    self.take_off(rebase, &parcel).await?;
                    self.save_parcel(&table, &Parcel { is_shown: true, ..parcel });
                }
            }
        }
        Ok(())
    }

    async fn forget_accepted(&mut self, install: &Install) -> Result<()> {
        let (table, progress, mut count) = (&install.rebase.table, &install.progress, 0);
        let mut is_old = |last, it: &Acceptance| {
            let has_room = count < STEP_ENTRIES as u64;
            count += last + 1 - it.first;
            has_room && last < progress.settled && it.time < progress.time - SYNC_RETENTION_MILLIS
        };
        for (last, Acceptance { first, .. }) in self.acceptances(table, 0, &mut is_old).await? {
            self.data.delete(&Kind::Accepted.numbered(table.lineage, last));
            for parcel in self.parcels(table, first..last + 1, usize::MAX).await? {
                self.data.delete(&Kind::Outbox.numbered(table.lineage, parcel.number));
                self.data.discard(parcel.steps.0.len());
                parcel.mints.iter().for_each(|&key| self.data.delete(&rename_key(table, key)));
            }
        }
        Ok(())
    }

    /// The server has been restored to an earlier state. What it accepted after that becomes rejected.
    async fn follow_fork(&mut self, install: &mut Install, history: &[Position]) -> Result<()> {
        let table = install.rebase.table.clone();
        let has_survived =
            |at: Position| history.iter().any(|end| end.epoch == at.epoch && end.change >= at.change);
        let error = error!(
            LostInRestore,
            "the server accepted this write, and has since been restored to a state without it"
        );
        for (last, Acceptance { first, position, .. }) in
            self.acceptances(&table, 0, &mut |_, _| true).await?
        {
            if has_survived(position) {
                continue;
            }
            for mut parcel in self.parcels(&table, first..last + 1, usize::MAX).await? {
                if parcel.number >= install.progress.settled {
                    self.take_off(&mut install.rebase, &parcel).await?;
                }
                self.fix_keys(&table, &mut parcel).await?;
                install.news.push(News::Rejected(self.reject(
                    &table,
                    &mut install.progress,
                    parcel,
                    error.clone(),
                )));
            }
            let emptied = Acceptance { first, position: Position::default(), time: 0 };
            self.data.put(&Kind::Accepted.numbered(table.lineage, last), &serialize(&emptied));
        }
        self.stop_following(install);
        (install.progress.position, install.progress.folded) = (history.last().copied(), 0);
        install.progress.answered.clear();
        Ok(())
    }
}
