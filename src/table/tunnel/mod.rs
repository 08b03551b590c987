//! Tunnels: named consumers of a table's rows and changes, with durable checkpoints.
//!
//! The full phase reads the table as it is at each page, and the incremental phase then replays
//! every change since the tunnel was made. Changes carry their versions, so applying one that a copy
//! already has is harmless, and the copy ends up equal to the table.

pub mod log;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::xxh64;

use self::log::LogRecord;
pub use self::log::{ChangeKind, Logged};
use super::catalog::{Table, Tunnel};
use super::engine::Engine;
use super::keyspace::{Id, Kind, last_number};
use super::record::{Cell, Record};
use super::row::{Lens, Row};
use super::view::View;
use super::{Sink, token};
use crate::kv::{CONTINUE, Entries, Flow, STOP, Snapshot, Store};
use crate::model::codec::{deserialize, serialize};
use crate::model::command::TunnelStep;
use crate::model::error::quoted;
use crate::model::reply::{Reply, TunnelPage};
use crate::model::schema::TunnelMode;
use crate::model::{Result, key};
use crate::{bail, error};

const PAGE_BYTES: u64 = 4 << 20;
const WAIT_MILLIS: f64 = 1000.0;

/// One record of a tunnel.
pub struct Change<'a> {
    pub kind: ChangeKind,
    /// Rises in commit order. `None` in the full phase.
    pub sequence: Option<u64>,
    /// The key, and the cells that were written.
    pub row: Row<'a>,
    /// The row as it was, if the tunnel asked for that and there was one.
    pub before: Option<Row<'a>>,
    table: &'a Table,
    removed: Record<'a>,
    removed_versions: Record<'a>,
}

impl<'a> Change<'a> {
    pub fn removed_columns(&self) -> impl Iterator<Item = &'a [u8]> {
        self.removed.cells(&self.table.dictionary).map(|(cell, _)| cell.column.name)
    }

    /// Cells with no values.
    pub fn removed_versions(&self) -> impl Iterator<Item = Cell<'a>> {
        self.removed_versions.cells(&self.table.dictionary).map(|(cell, _)| cell)
    }
}

/// How far a channel has been read. Later is greater.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Progress {
    /// The key of the last row; empty before the first.
    Rows(Vec<u8>),
    /// The number of the last change.
    Changes(u64),
}

#[cfg(feature = "edge")]
pub(super) fn later_checkpoint(left: &[u8], right: &[u8]) -> Result<Vec<u8>> {
    Ok(serialize(&deserialize::<Progress>(left, "a checkpoint")?.max(deserialize(right, "a checkpoint")?)))
}

#[derive(Serialize, Deserialize)]
struct Position {
    tunnel: Id,
    /// `None` is every channel.
    channel: Option<u32>,
    progress: Progress,
}

impl Tunnel {
    /// A partition stays in one channel, which keeps its changes in order.
    fn channel_of(&self, key: &[u8]) -> usize {
        match self.spec.channels {
            1 => 0,
            channels => (xxh64(key::partition(key), 0) % u64::from(channels)) as usize,
        }
    }

    fn checkpoint_key(&self, channel: u32) -> Vec<u8> {
        Kind::Checkpoint.key(self.id, &[channel as u8])
    }

    fn open(&self, position: &str) -> Result<Position> {
        let position: Position = token::open(position, 0, "tunnel")?;
        if position.tunnel != self.id {
            bail!(
                TunnelNotFound,
                "the tunnel {} that was being read has been dropped",
                quoted(&self.spec.name)
            );
        }
        Ok(position)
    }
}

/// One read of a tunnel.
struct Reading<'a> {
    table: &'a Table,
    tunnel: &'a Tunnel,
    /// How far each channel has got; `None` for those that this read is not about.
    channels: Vec<Option<Progress>>,
    limit: usize,
    records: usize,
    bytes: u64,
}

impl Reading<'_> {
    fn is_full(&self) -> bool {
        self.records >= self.limit || self.bytes >= PAGE_BYTES
    }

    /// Whether the channel of the row at `key` has yet to get as far as `here`.
    fn awaits(&self, key: &[u8], here: &Progress) -> bool {
        self.channels[self.tunnel.channel_of(key)].as_ref().is_some_and(|done| done < here)
    }

    fn deliver(&mut self, change: &Change<'_>, sink: &mut dyn Sink) -> Result<Flow> {
        let rest = change.before.as_ref().map_or(0, Row::size)
            + change.removed.size()
            + change.removed_versions.size();
        (self.records, self.bytes) = (self.records + 1, self.bytes + change.row.size() + rest);
        sink.change(change).and(CONTINUE)
    }
}

impl<S: Store> Engine<S> {
    /// The position before the first change that is still kept, and was made at `micros` or later.
    #[cfg(feature = "tablestore")]
    pub async fn tunnel_position(&self, table: &str, name: &str, micros: i64) -> Result<String> {
        let view = self.view().await?;
        let table = view.catalog.table(table)?;
        let tunnel = table.tunnel(name)?;
        let (mut last, oldest) = (
            view.log_floor(&table).await?.max(tunnel.start),
            view.now - tunnel.spec.retention_seconds * 1000,
        );
        let range = log::range_after(&table, last);
        let mut skip = |key: &[u8], value: &[u8]| {
            let header = LogRecord::decode(value)?.written.header;
            if header.revision.0 >= micros && header.marker >= oldest {
                return STOP;
            }
            last = last_number(key);
            CONTINUE
        };
        view.data.each(&range, &mut skip).await?;
        Ok(token::seal(&Position { tunnel: tunnel.id, channel: None, progress: Progress::Changes(last) }, 0))
    }

    pub(super) async fn step_tunnel(
        &self,
        table: &str,
        name: &str,
        step: TunnelStep,
        sink: &mut dyn Sink,
    ) -> Result<Reply> {
        let (channel, position, limit, wait) = match step {
            TunnelStep::Read { channel, position, limit, wait } => (channel, position, limit, wait),
            TunnelStep::Checkpoint { position } => {
                let position = self.view().await?.catalog.table(table)?.tunnel(name)?.open(&position)?;
                let table = table.to_owned();
                return self
                    .transact(Some(0), async move |view| view.save_checkpoint(&table, &position).await)
                    .await
                    .map(|()| Reply::Done);
            }
        };
        let mut may_wait = wait;
        loop {
            let mut read = async |view: View<S::Snapshot>, sink: &mut dyn Sink| {
                let table = view.catalog.table(table)?;
                let page = view
                    .read_tunnel(&table, table.tunnel(name)?, channel, position.as_deref(), limit, sink)
                    .await?;
                Ok((page, table.id, view.data.base().version()))
            };
            let ((page, records), table, version) = self.retrying(true, sink, &mut read).await?;
            if records > 0 || page.ended || !std::mem::take(&mut may_wait) {
                return Ok(Reply::Changes(page));
            }
            self.wait_for_write(table, version, WAIT_MILLIS).await;
        }
    }
}

impl<S: Snapshot> View<S> {
    async fn checkpoints(&self, tunnel: &Tunnel) -> Result<Vec<Progress>> {
        let keys: Vec<Vec<u8>> =
            (0..tunnel.spec.channels).map(|channel| tunnel.checkpoint_key(channel)).collect();
        let found = self.data.get_all(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>()).await?;
        let start = match tunnel.spec.mode {
            TunnelMode::Incremental => Progress::Changes(tunnel.start),
            _ => Progress::Rows(Vec::new()),
        };
        (0..keys.len())
            .map(|at| found.get(at).map_or(Ok(start.clone()), |saved| deserialize(saved, "a checkpoint")))
            .collect()
    }

    /// The last change that every tunnel has checkpointed.
    async fn consumed_by_all(&self, table: &Table) -> Result<u64> {
        // Devices do not say how far they have read.
        let mut consumed = table.feed_start.map_or(u64::MAX, |_| 0);
        for tunnel in table.followers() {
            for progress in self.checkpoints(tunnel).await? {
                consumed = consumed.min(if let Progress::Changes(sequence) = progress {
                    sequence
                } else {
                    tunnel.start
                });
            }
        }
        Ok(consumed)
    }

    /// Moves the channels that have nothing unread in the `trimmed` records, each with its row's key,
    /// past them. The others stay behind the log's floor, which is how they learn of their loss.
    async fn carry_past(&mut self, tunnel: &Tunnel, floor: u64, trimmed: &Entries) -> Result<()> {
        let saved = self.checkpoints(tunnel).await?;
        let mut is_whole: Vec<bool> =
            saved.iter().map(|progress| *progress >= Progress::Changes(floor)).collect();
        let mut last = Progress::Changes(floor);
        for (key, row_key) in trimmed.iter() {
            let channel = tunnel.channel_of(row_key.unwrap_or_default());
            last = Progress::Changes(last_number(key));
            is_whole[channel] &= saved[channel] >= last;
        }
        for channel in (0..saved.len()).filter(|&channel| is_whole[channel] && saved[channel] < last) {
            self.data.put(&tunnel.checkpoint_key(channel as u32), &serialize(&last));
        }
        Ok(())
    }

    /// A checkpoint never moves back.
    async fn save_checkpoint(&mut self, table: &str, position: &Position) -> Result<()> {
        let table = self.catalog.table(table)?;
        let Some(tunnel) = table.tunnels.iter().find(|tunnel| tunnel.id == position.tunnel) else {
            bail!(TunnelNotFound, "the tunnel has been dropped");
        };
        for (channel, saved) in (0..).zip(self.checkpoints(tunnel).await?) {
            if position.channel.is_none_or(|only| only == channel) && saved < position.progress {
                self.data.put(&tunnel.checkpoint_key(channel), &serialize(&position.progress));
            }
        }
        let consumed = self.consumed_by_all(&table).await?;
        self.trim_log(&table, consumed, i64::MIN).await.map(drop)
    }

    /// Gives the page and how many records it has.
    async fn read_tunnel(
        &self,
        table: &Table,
        tunnel: &Tunnel,
        channel: Option<u32>,
        position: Option<&str>,
        limit: usize,
        sink: &mut dyn Sink,
    ) -> Result<(TunnelPage, usize)> {
        let position = position.map(|position| tunnel.open(position)).transpose()?;
        if channel.is_some_and(|channel| channel >= tunnel.spec.channels) {
            bail!(
                InvalidArgument,
                "tunnel {} has {} channels",
                quoted(&tunnel.spec.name),
                tunnel.spec.channels
            );
        }
        if position.as_ref().is_some_and(|position| position.channel != channel) {
            bail!(InvalidToken, "the position comes from another channel");
        }
        let reached = position.map_or(Progress::Rows(Vec::new()), |position| position.progress);
        let channels = (0..).zip(self.checkpoints(tunnel).await?);
        let channels = channels
            .map(|(at, saved)| channel.is_none_or(|only| only == at).then(|| saved.max(reached.clone())));
        let mut reading =
            Reading { table, tunnel, channels: channels.collect(), limit, records: 0, bytes: 0 };
        let mut progress = reading.channels.iter().flatten().min().cloned().unwrap_or(reached);
        if let Progress::Rows(after) = &progress {
            progress = self.read_rows(&mut reading, after, sink).await?;
        }
        let follows = tunnel.spec.mode != TunnelMode::Full;
        let mut caught_up = matches!(progress, Progress::Changes(_));
        if let (Progress::Changes(after), true) = (&progress, follows) {
            (progress, caught_up) = self.read_changes(&mut reading, *after, sink).await?;
        }
        let position = token::seal(&Position { tunnel: tunnel.id, channel, progress }, 0);
        Ok((TunnelPage { position, caught_up, ended: caught_up && !follows }, reading.records))
    }

    async fn read_rows(
        &self,
        reading: &mut Reading<'_>,
        after: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<Progress> {
        let table = reading.table;
        let (mut last, mut has_more) = (Progress::Rows(after.to_vec()), false);
        let mut offer = |_: &[u8], row: &Row<'_>| {
            has_more = reading.is_full();
            if has_more {
                return STOP;
            }
            last = Progress::Rows(row.key.to_vec());
            let (removed, removed_versions) = Default::default();
            let change = Change {
                kind: ChangeKind::Put,
                sequence: None,
                row: *row,
                before: None,
                table,
                removed,
                removed_versions,
            };
            if reading.awaits(row.key, &last) { reading.deliver(&change, sink) } else { CONTINUE }
        };
        self.each_whole_row(table, after, &mut offer).await?;
        Ok(if has_more { last } else { Progress::Changes(reading.tunnel.start) })
    }

    /// Gives how far it got, and whether that is the log's end.
    async fn read_changes(
        &self,
        reading: &mut Reading<'_>,
        after: u64,
        sink: &mut dyn Sink,
    ) -> Result<(Progress, bool)> {
        let (table, spec) = (reading.table, &reading.tunnel.spec);
        let name = quoted(&spec.name);
        let fell_behind = || {
            error!(
                TunnelExpired,
                "tunnel {name} is more than its retentionSeconds behind; drop it and start again"
            )
        };
        if after < self.log_floor(table).await? {
            return Err(fell_behind());
        }
        let (lens, mut last, mut caught_up) = (Lens::whole(table, self.now), after, true);
        let mut offer = |key: &[u8], value: &[u8]| {
            if reading.is_full() {
                caught_up = false;
                return STOP;
            }
            let LogRecord { kind, key: row_key, written, removed, removed_versions, before, .. } =
                LogRecord::decode(value)?;
            last = last_number(key);
            if !reading.awaits(row_key, &Progress::Changes(last)) {
                return CONTINUE;
            }
            if written.header.marker < self.now - spec.retention_seconds * 1000 {
                return Err(fell_behind());
            }
            let before = before.filter(|_| spec.old_values).map(|before| lens.as_recorded(row_key, before));
            let row = lens.as_recorded(row_key, written);
            let change = Change { kind, sequence: Some(last), row, before, table, removed, removed_versions };
            reading.deliver(&change, sink)
        };
        self.data.each(&log::range_after(table, after), &mut offer).await?;
        Ok((Progress::Changes(last), caught_up))
    }
}
