//! Tables, on any [`crate::kv::Store`].
//!
//! An [`Engine`] runs commands. Each works on a `View`: one snapshot, the catalog and the time that
//! go with it, and any writes staged on top. A write that loses a race is evaluated again on a
//! fresh view, which is all that conditions and counters need to hold across tabs.

mod advice;
#[cfg(feature = "full")]
pub(crate) mod archive;
mod bell;
pub(crate) mod bounds;
pub(crate) mod catalog;
mod chores;
mod copy;
mod dictionary;
mod digest;
mod engine;
pub mod feed;
mod index;
pub(crate) mod keyspace;
mod ledger;
pub(crate) mod matcher;
mod output;
mod parcel;
#[cfg(feature = "full")]
pub(crate) mod pins;
pub(crate) mod query;
mod read;
mod record;
mod replica;
pub(crate) mod row;
mod schema;
#[cfg(feature = "edge")]
pub(crate) mod shard;
mod sizes;
pub(crate) mod token;
mod traffic;
mod transaction;
mod tunnel;
pub(crate) mod view;
mod watch;
pub(crate) mod wide;
mod write;

pub use bell::Bell;
pub use catalog::is_same_name;
pub use engine::{Engine, again_if_busy};
pub use ledger::{is_verdict, overtaken};
pub use output::Output;
#[cfg(feature = "edge")]
pub(crate) use parcel::automatic_key;
pub use read::needed_for;
pub use record::{Cell, Column};
pub use replica::{Backlog, Installed, News, Outgoing};
pub use row::Row;
#[cfg(feature = "edge")]
pub use traffic::Tally;
pub use traffic::{Traffic, Usage, units};
pub use tunnel::{Change, ChangeKind};
pub use watch::Followed;

use crate::model::Result;
use crate::model::value::Value;

/// Takes a number that always comes with the same name, that name, and the value.
pub type PutField<'a> = dyn FnMut(usize, &[u8], Value<'_>) + 'a;

/// Takes a command's rows as they are found, so that none is copied on the way.
pub trait Sink {
    /// `None` stands for a key that has no row.
    fn row(&mut self, row: Option<&Row<'_>>, with_meta: bool) -> Result<()>;
    /// Only a sink for a tunnel takes one.
    fn change(&mut self, _change: &Change<'_>) -> Result<()> {
        Ok(())
    }
    /// A row that a statement has made. Only a sink for SQL takes one.
    fn object(&mut self, _fields: &mut dyn FnMut(&mut PutField<'_>)) -> Result<()> {
        Ok(())
    }
    /// Drops all that was taken so far: the read starts again.
    fn reset(&mut self);
}

/// For commands that have no rows to give.
impl Sink for () {
    fn row(&mut self, _: Option<&Row<'_>>, _: bool) -> Result<()> {
        Ok(())
    }

    fn reset(&mut self) {}
}
