//! A server's history is a chain of epochs, one for each start. A server that is restored from a
//! backup ends the epoch of the backup early and never has the later ones, so a device that has
//! seen more can tell, however far the server has come since.

use crate::kv::{CONTINUE, Snapshot, Store};
use crate::model::Result;
use crate::model::codec::{deserialize, serialize};
use crate::model::exchange::Position;
use crate::table::engine::Engine;
use crate::table::keyspace::{Kind, last_number};
use crate::table::view::View;

impl<S: Store> Engine<S> {
    pub async fn begin_epoch(&self) -> Result<()> {
        let epoch = self.runtime.random();
        let begin = async move |view: &mut View<S::Snapshot>| {
            view.data.put(&Kind::Epoch.numbered(0, view.clock.epoch), &serialize(&view.clock.change));
            view.clock.epoch = epoch;
            Ok(())
        };
        self.transact(None, begin).await
    }
}

impl<S: Snapshot> View<S> {
    pub(super) fn position(&self) -> Position {
        Position { epoch: self.clock.epoch, change: self.clock.change }
    }

    pub(super) async fn has_been_at(&self, Position { epoch, change }: Position) -> Result<bool> {
        if epoch == self.clock.epoch {
            return Ok(change <= self.clock.change);
        }
        let end = self.data.get(&Kind::Epoch.numbered(0, epoch)).await?;
        end.map_or(Ok(false), |end| deserialize::<u64>(&end, "an epoch").map(|end| change <= end))
    }

    /// The end of each epoch, and last the present.
    pub(super) async fn epochs(&self) -> Result<Vec<Position>> {
        let mut ends = Vec::new();
        let mut add = |key: &[u8], end: &[u8]| {
            ends.push(Position { epoch: last_number(key), change: deserialize(end, "an epoch")? });
            CONTINUE
        };
        self.data.each(&Kind::Epoch.range(0), &mut add).await?;
        ends.push(self.position());
        Ok(ends)
    }
}
