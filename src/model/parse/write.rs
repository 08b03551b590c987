//! The arguments of writes.

use super::filter::filter;
use super::input::Arguments;
use super::read::key;
use super::{Input, Options, check_column_name};
use crate::model::command::{Action, Condition, Operation, Update, VersionedValue, Write, WriteKind};
use crate::model::error::quoted;
use crate::model::filter::Filter;
use crate::model::value::Owned;
use crate::model::{Code, Result};
use crate::{bail, error};

const METHODS: [&str; 5] = ["put", "insert", "merge", "update", "delete"];
const CHANGES: [&str; 5] = ["set", "cells", "increment", "remove", "removeVersions"];
const WRITE_OPTIONS: [&str; 4] = ["if", "ifMatch", "ifExists", "version"];

pub fn call(method: &str, table: String, arguments: &mut Arguments<'_>) -> Result<Write> {
    let (operations, kind) = match method {
        "putMany" => {
            let rows = arguments.take("the rows");
            let options = arguments.take("putMany").options(&["version", "results"])?;
            let version = options.parse("version", Input::time)?;
            let put =
                |input| Ok(Operation { action: Action::Put, row: row(input)?, condition: None, version });
            (rows.list(put)?, WriteKind::Bulk { with_results: options.flag("results")? })
        }
        "batch" => {
            (arguments.take("the operations").list(|each| Ok(listed(each, None)?.0))?, WriteKind::Batch)
        }
        _ => {
            let Some(&method) = METHODS.iter().find(|&&known| known == method) else {
                bail!(InvalidArgument, "unknown method {}", quoted(method));
            };
            let target = arguments.take("the row");
            let changes =
                (method == "update").then(|| arguments.take("update").options(&CHANGES)).transpose()?;
            let options = arguments.take(method).options(&WRITE_OPTIONS)?;
            (vec![operation(method, target, changes.unwrap_or(options), options)?], WriteKind::Single)
        }
    };
    Ok(Write { table, operations, kind })
}

/// Operations that each name their table, and each fail alone.
pub fn each(input: Input<'_>) -> Result<Vec<Result<Write>>> {
    let write = |input| {
        let (operation, options) = listed(input, Some("table"))?;
        let table = options.required("table").string()?;
        Ok(Write { table, operations: vec![operation], kind: WriteKind::Single })
    };
    input.list(|input| Ok(write(input)))
}

pub fn range(input: Input<'_>) -> Result<Filter> {
    filter(input.options(&["where"])?.required("where"))
}

/// `{ put: row, if }`, `{ update: key, set }` and so on.
pub fn listed<'a>(input: Input<'a>, extra: Option<&str>) -> Result<(Operation, Options<'a>)> {
    let input = input.named("an operation");
    let mut methods = input.entries()?.filter(|(name, target)| METHODS.contains(name) && !target.is_absent());
    let (Some((method, target)), None) = (methods.next(), methods.next()) else {
        bail!(InvalidArgument, "an operation needs exactly one of {}", METHODS.join(", "));
    };
    let changes = if method == "update" { &CHANGES[..] } else { &[] };
    let options = input.options(&[&[method], extra.as_slice(), changes, &WRITE_OPTIONS].concat())?;
    Ok((operation(method, target, options, options)?, options))
}

fn operation(
    method: &str,
    target: Input<'_>,
    changes: Options<'_>,
    options: Options<'_>,
) -> Result<Operation> {
    let (action, row) = match method {
        "put" => (Action::Put, row(target)?),
        "insert" => (Action::Insert, row(target)?),
        "merge" => (Action::Merge, row(target)?),
        "update" => (Action::Update(Box::new(update(changes)?)), key(target)?),
        _ => (Action::Delete, key(target)?),
    };
    let version = options.parse("version", Input::time)?;
    if version.is_some() && matches!(action, Action::Delete) {
        bail!(InvalidArgument, "delete takes no version; update with removeVersions deletes one");
    }
    Ok(Operation { action, row, condition: condition(options)?, version })
}

fn row(input: Input<'_>) -> Result<Owned> {
    input.named("a row").coded(Code::InvalidValue).object()
}

fn condition(options: Options<'_>) -> Result<Option<Box<Condition>>> {
    let exists = options.parse("ifExists", Input::bool)?;
    let etag = options.parse("ifMatch", Input::string)?;
    let filter = options.parse("if", |input| Ok((filter(input)?, input.owned())))?;
    let is_given = exists.is_some() || etag.is_some() || filter.is_some();
    Ok(is_given.then(|| Box::new(Condition { exists, etag, filter, ..Condition::default() })))
}

fn update(changes: Options<'_>) -> Result<Update> {
    if CHANGES.iter().all(|name| changes.get(name).is_none()) {
        bail!(InvalidArgument, "update needs at least one of {}", CHANGES.join(", "));
    }
    let cell = |input: Input<'_>| {
        let cell = input.options(&["column", "value", "version"])?;
        let (column, version) = cell_address(cell)?;
        Ok(VersionedValue { column, version, value: cell.required("value").owned() })
    };
    let address = |input: Input<'_>| cell_address(input.options(&["column", "version"])?);
    Ok(Update {
        set: changes.parse("set", Input::object)?,
        cells: changes.parse("cells", |cells| cells.list(cell))?.unwrap_or_default(),
        increment: changes.parse("increment", increments)?.unwrap_or_default(),
        remove: changes.parse("remove", Input::columns)?.unwrap_or_default(),
        remove_versions: changes.parse("removeVersions", |list| list.list(address))?.unwrap_or_default(),
        is_strict: false,
    })
}

fn cell_address(cell: Options<'_>) -> Result<(String, i64)> {
    Ok((cell.required("column").column()?, cell.required("version").time()?))
}

fn increments(input: Input<'_>) -> Result<Vec<(String, Owned)>> {
    let increment = |(column, step): (&str, Input<'_>)| {
        check_column_name(column.as_bytes(), Code::InvalidValue)?;
        match step.value().as_integer() {
            Some(_) => Ok((column.to_owned(), step.owned())),
            None => Err(error!(InvalidValue, "an increment must be a whole number").in_column(column)),
        }
    };
    input.entries()?.filter(|(_, step)| !step.is_absent()).map(increment).collect()
}
