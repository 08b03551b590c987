//! One call of an import of an export.

use serde::{Deserialize, Serialize};

use crate::kv::Snapshot;
use crate::model::codec::serialize;
use crate::model::value::{Owned, Value};
use crate::model::{Result, parse};
use crate::table::archive::{Piece, malformed};
use crate::table::keyspace::Id;
use crate::table::view::View;

#[derive(Serialize, Deserialize)]
pub enum ImportAction {
    /// A new table, or more of the last.
    Stage(Piece),
    Publish,
    Discard,
}

#[derive(Serialize, Deserialize)]
pub struct ImportStep {
    pub action: ImportAction,
    pub staged: Vec<Id>,
    pub replaces: bool,
    /// It only finds out whether it would be refused.
    pub is_trial: bool,
}

impl ImportStep {
    pub fn argument(&self) -> Owned {
        Value::Binary(&serialize(self)).into()
    }

    pub fn parse(arguments: &Owned) -> Result<Self> {
        match parse::arguments(&arguments.0)?.take("the step").value() {
            Value::Binary(step) => postcard::from_bytes(step).map_err(|_| malformed()),
            _ => Err(malformed()),
        }
    }

    /// Gives the id of a new table, or a number of rows.
    pub(super) async fn take(&self, view: &mut View<impl Snapshot>, is_device: bool) -> Result<u64> {
        match &self.action {
            ImportAction::Stage(Piece::Table(definition)) => {
                return view.stage_table(definition, self.replaces, is_device).await.map(u64::from);
            }
            ImportAction::Stage(piece) => {
                return view.stage_piece(*self.staged.last().ok_or_else(malformed)?, piece).await;
            }
            ImportAction::Publish => {
                for &id in &self.staged {
                    view.publish(id, self.replaces).await?;
                }
            }
            ImportAction::Discard => self.staged.iter().for_each(|&id| view.discard_import(id)),
        }
        Ok(0)
    }
}
