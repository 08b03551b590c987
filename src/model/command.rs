//! Everything that can be asked of a database. Each entry point builds one of these.

use std::ops::Range;

use super::access::{Policy, PropertyChange};
use super::filter::{Comparison, Filter, Predicate, Test};
use super::pack::{Packer, Writer};
use super::reply::Revision;
use super::schema::{TableChange, TableSpec, TunnelSpec};
use super::value::{Owned, Packed, Value};
use super::{Error, Result};

#[derive(Debug)]
pub enum Command {
    Schema(SchemaChange),
    ListTables,
    Describe {
        table: String,
    },
    Policies {
        table: String,
    },
    Cors,
    Read {
        table: String,
        read: Read,
    },
    Write(Write),
    /// Writes that succeed or fail one by one. Those that could not be parsed have failed already.
    WriteEach(Vec<Result<Write>>),
    DeleteRange {
        table: String,
        filter: Filter,
    },
    Transaction {
        id: u64,
        table: String,
        step: TransactionStep,
    },
    Watch {
        id: u32,
        step: WatchStep,
    },
    Tunnel {
        table: String,
        tunnel: String,
        step: TunnelStep,
    },
    /// The layers above `table` parse these three, which keeps that code out of a page that has none.
    Search {
        table: String,
        call: SearchCall,
        options: Owned,
    },
    Sql(Owned),
    Archive {
        call: ArchiveCall,
        arguments: Owned,
    },
    Stats,
    Advise,
    /// Finishes all background work and gives back the space that it frees.
    Compact,
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchCall {
    Search,
    Snapshot,
    Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArchiveCall {
    Export,
    Import,
    Backup,
    /// Only the edge takes it.
    Restore,
}

#[derive(Debug)]
pub enum SchemaChange {
    /// Adds whatever is missing, and destroys nothing.
    Declare(Vec<TableSpec>),
    CreateTable(TableSpec),
    AlterTable {
        table: String,
        change: TableChange,
    },
    DropTable {
        table: String,
        discards_unsent: bool,
    },
    SetPolicies {
        table: String,
        policies: Vec<Policy>,
    },
    SetProperties(PropertyChange),
    /// Leaves an identical tunnel as it is.
    CreateTunnel {
        table: String,
        spec: TunnelSpec,
    },
    DropTunnel {
        table: String,
        tunnel: String,
    },
}

#[derive(Clone, Debug)]
pub enum Read {
    /// Gives one row or one gap for each key.
    Get {
        keys: Vec<Owned>,
        view: RowView,
        with_meta: bool,
    },
    History {
        key: Owned,
        column: String,
        versions: Range<i64>,
        limit: usize,
    },
    Columns {
        key: Owned,
        range: ColumnRange,
        versions: Range<i64>,
    },
    Query {
        query: Query,
        answer: Answer,
    },
    /// Partition keys that cut the table into at most `parts` pieces of about equal size.
    SplitPoints {
        parts: usize,
    },
}

impl Read {
    /// The keys that it names, as opposed to those that it may come upon.
    pub fn keys(&self) -> &[Owned] {
        match self {
            Self::Get { keys, .. } => keys,
            Self::History { key, .. } | Self::Columns { key, .. } => std::slice::from_ref(key),
            Self::Query { .. } | Self::SplitPoints { .. } => &[],
        }
    }
}

/// Which of a row's cells a read shows.
#[derive(Clone, Debug)]
pub struct RowView {
    /// Key columns always come back. `None` is every column.
    pub select: Option<Vec<String>>,
    pub versions: Range<i64>,
}

pub const ALL_VERSIONS: Range<i64> = 0..i64::MAX;

impl Default for RowView {
    fn default() -> Self {
        Self { select: None, versions: ALL_VERSIONS }
    }
}

/// Columns by name, from `from` up to but not including `to`.
#[derive(Clone, Debug)]
pub struct ColumnRange {
    pub from: Option<String>,
    pub to: Option<String>,
    pub offset: usize,
    pub limit: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Query {
    pub filter: Filter,
    pub view: RowView,
    pub order: Vec<OrderBy>,
    pub reverse: bool,
    pub limit: Option<u64>,
    pub index: Option<String>,
    /// Its caller reaches only some rows, so its plan must not depend on what the others hold.
    pub is_confined: bool,
    /// The encoded keys, of the table or of `index`, from the first up to but not including the second.
    #[cfg(feature = "tablestore")]
    pub keys: Option<Box<[Vec<u8>; 2]>>,
}

impl Query {
    pub fn require_equal(&mut self, column: &str, value: &Owned) {
        let test = Test::new(column, Predicate::Compare(Comparison::Eq, value.clone()));
        self.filter = Filter::All(vec![Filter::Test(test), std::mem::take(&mut self.filter)]);
    }
}

#[derive(Clone, Debug)]
pub struct OrderBy {
    pub column: String,
    pub descending: bool,
}

#[derive(Clone, Debug)]
pub enum Answer {
    Rows,
    /// With no `size`, the engine picks one that suits the plan.
    Page {
        size: Option<u64>,
        /// Ends a page of that size early.
        bytes: Option<u64>,
        token: Option<String>,
    },
    Count,
    Explain,
}

/// Operations on one table that take effect together or not at all.
#[derive(Clone, Debug)]
pub struct Write {
    pub table: String,
    pub operations: Vec<Operation>,
    pub kind: WriteKind,
}

impl Write {
    /// Names the operation at fault, unless it is the only one that there can be.
    pub fn blame(&self, at: usize, error: Error) -> Error {
        if self.kind == WriteKind::Single { error } else { error.at_index(at) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteKind {
    Single,
    /// Within one partition and the limits of a batch.
    Batch,
    /// Any number of rows in any partitions.
    Bulk {
        with_results: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub action: Action,
    /// An object with the key columns and, for a put or a merge, the columns to write.
    pub row: Owned,
    pub condition: Option<Box<Condition>>,
    /// The version of the cells written; the present if `None`.
    pub version: Option<i64>,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// A put that fails with `AlreadyExists` if the row does.
    Insert,
    Put,
    /// A put that keeps no earlier version, with these cells besides the row's columns.
    #[cfg(feature = "tablestore")]
    Overwrite(Vec<VersionedValue>),
    Merge,
    Update(Box<Update>),
    Delete,
}

#[derive(Clone, Debug, Default)]
pub struct Update {
    /// An object of columns to write.
    pub set: Option<Owned>,
    pub cells: Vec<VersionedValue>,
    pub increment: Vec<(String, Owned)>,
    pub remove: Vec<String>,
    pub remove_versions: Vec<(String, i64)>,
    /// A double is no counter, even if it is whole.
    pub is_strict: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct VersionedValue {
    pub column: String,
    pub version: i64,
    pub value: Owned,
}

pub type RowCheck = fn(&mut dyn Iterator<Item = (&[u8], Packed<'_>)>) -> Result<()>;

#[derive(Clone, Debug, Default)]
pub struct Condition {
    pub exists: Option<bool>,
    pub etag: Option<String>,
    /// What Azure's etags name.
    pub revision: Option<Revision>,
    /// With the value that it was parsed from.
    pub filter: Option<(Filter, Owned)>,
    /// Judges the row that the write would leave: its key columns, and then the newest of the others.
    pub outcome: Option<RowCheck>,
}

#[derive(Debug)]
pub enum TransactionStep {
    Begin {
        partition: Owned,
        timeout_millis: f64,
    },
    /// With the call that it was parsed from.
    Read(Box<Read>, Owned),
    Write(Write),
    Commit,
    Abort,
}

#[derive(Debug)]
pub enum WatchStep {
    /// Answers with the query's rows.
    Start {
        table: String,
        query: Box<Query>,
    },
    /// The same for a select, with its text and its parameters.
    Statement(Owned),
    /// Waits until the rows differ from the last answer, and answers with them.
    Next,
    Stop,
}

#[derive(Debug)]
pub enum TunnelStep {
    /// Reads on from `position`, or from the checkpoint. With `wait`, an empty read first waits a
    /// while for a write.
    Read {
        channel: Option<u32>,
        position: Option<String>,
        limit: usize,
        wait: bool,
    },
    Checkpoint {
        position: String,
    },
}

impl Update {
    fn pack(&self, out: &mut Packer) {
        let cell = |out: &mut Packer, column: &String, version: i64, value: Option<&Owned>| {
            out.open_object();
            out.name("column").string(column);
            out.name("version").number(version);
            value.iter().for_each(|value| out.name("value").packed(value.packed()));
            out.close_object();
        };
        self.set.iter().for_each(|set| out.name("set").packed(set.packed()));
        if !self.increment.is_empty() {
            out.name("increment").packed(Owned::object(self.increment.iter().cloned()).packed());
        }
        // An update that changes nothing still has to name a change.
        if !self.remove.is_empty() || self.set.is_none() && self.columns().next().is_none() {
            out.name("remove").list(&self.remove, Packer::string);
        }
        if !self.cells.is_empty() {
            out.name("cells")
                .list(&self.cells, |out, each| cell(out, &each.column, each.version, Some(&each.value)));
        }
        if !self.remove_versions.is_empty() {
            out.name("removeVersions")
                .list(&self.remove_versions, |out, each| cell(out, &each.0, each.1, None));
        }
    }

    /// The columns named anywhere but in `set`.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        (self.cells.iter().map(|cell| &cell.column))
            .chain(self.increment.iter().map(|(name, _)| name))
            .chain(&self.remove)
            .chain(self.remove_versions.iter().map(|(name, _)| name))
    }
}

impl Operation {
    pub fn new(action: Action, row: Owned) -> Self {
        Self { action, row, condition: None, version: None }
    }

    pub fn filter(&self) -> Option<&Filter> {
        Some(&self.condition.as_ref()?.filter.as_ref()?.0)
    }

    /// Writes it as `batch` takes it.
    pub fn pack(&self, out: &mut Packer) {
        out.open_object();
        let method = match self.action {
            Action::Insert => "insert",
            Action::Put => "put",
            #[cfg(feature = "tablestore")]
            Action::Overwrite(_) => "put",
            Action::Merge => "merge",
            Action::Update(_) => "update",
            Action::Delete => "delete",
        };
        out.name(method).packed(self.row.packed());
        if let Action::Update(update) = &self.action {
            update.pack(out);
        }
        self.version.iter().for_each(|&version| out.name("version").number(version));
        if let Some(condition) = &self.condition {
            condition.exists.iter().for_each(|&exists| out.name("ifExists").value(Value::Bool(exists)));
            condition.etag.iter().for_each(|etag| out.name("ifMatch").string(etag));
            condition.filter.iter().for_each(|(_, source)| out.name("if").packed(source.packed()));
        }
        out.close_object();
    }

    /// What the operation counts for against [`super::limits::BATCH_BYTES`].
    pub fn size(&self) -> usize {
        #[cfg(feature = "tablestore")]
        if let Action::Overwrite(cells) = &self.action {
            return self.row.0.len()
                + cells.iter().map(|cell| cell.column.len() + cell.value.0.len()).sum::<usize>();
        }
        let Action::Update(update) = &self.action else { return self.row.0.len() };
        let values = update.set.iter().chain(update.cells.iter().map(|cell| &cell.value));
        self.row.0.len()
            + values.map(|value| value.0.len()).chain(update.columns().map(String::len)).sum::<usize>()
    }
}
