//! One call's statement, and what a token has to allow for it.

use super::syntax::{self, ChangeKind, Statement};
use crate::bail;
use crate::model::access::Rights;
use crate::model::value::Owned;
use crate::model::{Result, parse};

const SHORT_CALL: usize = 4096;
const LONGEST_TEXT: usize = 1 << 20;

pub struct Call {
    pub(super) text: String,
    pub(super) statement: Statement,
    /// How many it has, unless it is too long for its plan to be kept.
    pub(super) parameters: Option<usize>,
    /// Those whose rows it reads.
    pub tables: Vec<String>,
}

/// Besides the right to read [`Call::tables`].
pub enum Need<'a> {
    Nothing,
    ListTables,
    Write(&'a str, Rights),
}

impl Call {
    /// The text and the parameters.
    pub(super) fn unpack(arguments: &Owned) -> Result<(&str, Vec<Owned>)> {
        let mut arguments = parse::arguments(&arguments.0)?;
        let (text, parameters) = (arguments.take("the statement").str()?, arguments.take("the parameters"));
        if text.len() > LONGEST_TEXT {
            bail!(LimitExceeded, "a statement takes at most 1 MiB; pass long values as parameters");
        }
        let checked = |parameter: parse::Input<'_>| {
            Ok(parameter.owned()).and_then(|it| it.packed().check_storable().map(|()| it))
        };
        Ok((text, if parameters.is_absent() { Vec::new() } else { parameters.list(checked)? }))
    }

    pub fn parse(arguments: &Owned) -> Result<Self> {
        let (text, values) = Self::unpack(arguments)?;
        let parameters = (arguments.0.len() <= SHORT_CALL).then_some(values.len());
        let (statement, mut tables) = syntax::parse(text, values)?;
        if let Statement::Describe(table) | Statement::ShowIndexes(table) = &statement {
            tables.push(table.clone());
        }
        tables.sort_unstable();
        tables.dedup();
        Ok(Self { text: text.to_owned(), statement, tables, parameters })
    }

    /// For a statement that names mapping tables. Gives a select's columns too.
    #[cfg(feature = "tablestore")]
    pub fn through(
        arguments: &Owned,
        mappings: &[super::Mapping],
    ) -> Result<(Self, Vec<syntax::mapping::Typed>)> {
        let mut call = Self { parameters: None, ..Self::parse(arguments)? };
        for name in &mut call.tables {
            *name = syntax::mapping::find(mappings, name)?.table.clone();
        }
        call.statement.map(mappings).map(|columns| (call, columns))
    }

    pub fn need(&self) -> Need<'_> {
        match &self.statement {
            Statement::ShowTables => Need::ListTables,
            Statement::Change(change) => Need::Write(
                &change.table,
                Rights::of(match change.kind {
                    ChangeKind::Insert { replaces: true, .. } => "au",
                    ChangeKind::Insert { .. } => "a",
                    ChangeKind::Update(_) => "u",
                    ChangeKind::Delete => "d",
                }),
            ),
            _ => Need::Nothing,
        }
    }
}
