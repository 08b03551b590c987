//! Where a command has to run.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::cluster::Scope;
use super::letters::Map;
use crate::error;
use crate::model::Result;
use crate::model::access::Caller;
use crate::model::command::{
    ArchiveCall, Command, Query, Read, SearchCall, TransactionStep, TunnelStep, WatchStep,
};
use crate::model::value::Owned;
use crate::sql;
use crate::table::catalog::Catalog;
use crate::table::shard::Slot;

#[derive(Clone)]
pub enum Place {
    /// It reads or writes that slot only.
    At(Slot),
    /// All shards would answer alike. So they do for a command that is bound to be refused.
    Anywhere,
    Everywhere,
    /// Through the directory, which puts changes of schema in one order.
    Definition,
    /// In the router, on a merged snapshot.
    Gathered(Scope),
    /// The same in the directory, which can keep a snapshot between requests.
    Lasting(Scope),
    /// A write to several slots, which is sent to each in part.
    Scattered,
    /// A step of the import of an export, which is a definition or is sent in parts.
    Import,
}

/// Lets a router run another protocol's request as far as its command, to learn where that belongs.
pub struct Detour {
    pub map: std::rc::Rc<Map>,
    pub taken: RefCell<Option<Place>>,
}

impl Detour {
    pub fn check(&self, catalog: &Catalog, command: &Command, caller: &Caller) -> Result<()> {
        match place(&self.map, catalog, command, caller, None) {
            Place::Gathered(_) => Ok(()),
            place => {
                self.taken.replace(Some(place));
                Err(error!(Moved, "the command runs elsewhere"))
            }
        }
    }
}

fn gathered(map: &Map, slots: Option<impl IntoIterator<Item = Slot>>, scope: Scope) -> Place {
    let slots: Option<BTreeSet<Slot>> = slots.map(BTreeSet::from_iter);
    let members: BTreeSet<_> = slots.iter().flatten().map(|&slot| map.owner(slot)).collect();
    match (slots.as_ref().map(BTreeSet::first), members.len()) {
        (Some(None), _) => Place::Anywhere,
        (Some(Some(&slot)), 1) => Place::At(slot),
        (None, _) if map.members.len() == 1 => Place::At(0),
        (given, _) => {
            Place::Gathered(Scope { members: given.map(|_| members.into_iter().collect()), ..scope })
        }
    }
}

const EVERY: Option<[Slot; 0]> = None;

/// `partition` is that of the transaction that the command is a step of.
pub fn place(
    map: &Map,
    catalog: &Catalog,
    command: &Command,
    caller: &Caller,
    partition: Option<&Owned>,
) -> Place {
    let own = |name: &str| catalog.find(name).and_then(|table| table.only_slot(caller, &[]));
    let read = |name: &str, slots: Option<Vec<Slot>>, scope| {
        gathered(map, own(name).map(|slot| vec![slot]).or(slots), scope)
    };
    let of_query = |name: &str, query: &Query| {
        catalog.find(name).map_or(Some(Vec::new()), |table| table.slots_of_query(query))
    };
    let of_row = |name: &str, row: &Owned| catalog.find(name)?.slot_of_row(row.fields());
    let (plain, last) = (Scope::default(), Scope { is_final: true, ..Scope::default() });
    match command {
        Command::Schema(_) => Place::Definition,
        Command::Read { table, read: Read::Query { query, .. } } => {
            read(table, of_query(table, query), plain)
        }
        Command::Read { table, read: Read::SplitPoints { .. } } => read(table, None, plain),
        Command::Read { table, read } => {
            gathered(map, Some(read.keys().iter().filter_map(|key| of_row(table, key))), plain)
        }
        Command::Watch { step: WatchStep::Start { table, query }, .. } => {
            // It waits on all shards unless it has one partition, so its ticket has to be of all.
            read(table, of_query(table, query).filter(|slots| slots.len() < 2), last)
        }
        Command::Write(write) => {
            match write.operations.first().and_then(|first| of_row(&write.table, &first.row)) {
                Some(slot) if write.kind == crate::model::command::WriteKind::Batch => Place::At(slot),
                Some(slot)
                    if write.operations[1..].iter().all(|it| of_row(&write.table, &it.row) == Some(slot)) =>
                {
                    Place::At(slot)
                }
                Some(_) => Place::Scattered,
                None => Place::Anywhere,
            }
        }
        Command::WriteEach(_) => Place::Scattered,
        Command::DeleteRange { table, filter } => {
            match own(table)
                .map(|slot| vec![slot])
                .or(of_query(table, &Query { filter: filter.clone(), ..Query::default() }))
                .as_deref()
            {
                Some([slot, others @ ..]) if others.iter().all(|other| other == slot) => Place::At(*slot),
                _ => Place::Everywhere,
            }
        }
        Command::Transaction { table, step, .. } => {
            let partition =
                if let TransactionStep::Begin { partition, .. } = step { Some(partition) } else { partition };
            partition
                .zip(catalog.find(table))
                .and_then(|(it, table)| table.slot_of_partition(it.value()))
                .map_or(Place::Anywhere, Place::At)
        }
        Command::Tunnel { step: TunnelStep::Checkpoint { .. }, .. } | Command::Compact => Place::Everywhere,
        Command::Tunnel { .. } => gathered(map, EVERY, last),
        Command::Search { table, call, options } => {
            let scope = Scope {
                searched: Vec::from_iter((*call != SearchCall::Status).then(|| table.clone())),
                ..plain
            };
            let is_scan =
                *call == SearchCall::Snapshot || options.items().any(|it| it.fields().get(b"scan").is_some());
            match read(table, None, scope) {
                Place::Gathered(scope) if is_scan => Place::Lasting(Scope { is_lasting: true, ..scope }),
                place => place,
            }
        }
        Command::Sql(arguments) | Command::Watch { step: WatchStep::Statement(arguments), .. } => {
            let Ok(call) = sql::Call::parse(arguments) else { return Place::Anywhere };
            let searched = call
                .tables
                .iter()
                .filter(|name| catalog.find(name).is_some_and(|it| !it.search_indexes.is_empty()));
            let scope = Scope {
                searched: searched.cloned().collect(),
                is_final: !matches!(command, Command::Sql(_)),
                ..plain
            };
            match (call.need(), call.tables.first()) {
                (sql::Need::Write(table, _), _) if matches!(command, Command::Sql(_)) => {
                    own(table).map_or(Place::Scattered, Place::At)
                }
                (_, Some(table)) => read(table, None, scope),
                (_, None) => Place::Anywhere,
            }
        }
        Command::Advise => gathered(map, EVERY, Scope { is_report: true, ..plain }),
        Command::Stats => gathered(
            map,
            EVERY,
            Scope {
                searched: catalog.visible().map(|table| table.name.clone()).collect(),
                is_report: true,
                ..plain
            },
        ),
        Command::Archive { call: ArchiveCall::Import, .. } => Place::Import,
        Command::Archive { call: ArchiveCall::Restore, .. } => Place::Scattered,
        Command::Archive { .. } => Place::Lasting(Scope { is_lasting: true, ..last }),
        Command::ListTables
        | Command::Describe { .. }
        | Command::Policies { .. }
        | Command::Cors
        | Command::Watch { .. }
        | Command::Close => Place::Anywhere,
    }
}
