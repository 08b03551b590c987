//! Statements as they were written. Names are not looked up yet, and parameters have become constants.

mod cursor;
mod lexer;
#[cfg(feature = "tablestore")]
pub mod mapping;
mod statement;
mod term;

pub use self::cursor::check_depth;
pub use self::lexer::{locate, statement_length};
pub use self::statement::parse;
use crate::model::filter::Comparison;
use crate::model::value::Owned;

pub enum Statement {
    Select(Select),
    Explain(Select),
    Change(Change),
    ShowTables,
    ShowIndexes(String),
    Describe(String),
}

/// What it does to `table`, it does once for each row of `rows`.
pub struct Change {
    pub table: String,
    pub kind: ChangeKind,
    pub rows: Select,
}

pub enum ChangeKind {
    /// With no `columns`, the rows' own names count.
    Insert {
        columns: Vec<String>,
        replaces: bool,
    },
    /// The rows have the new value of each column.
    Update(Vec<String>),
    Delete,
}

#[derive(Default)]
pub struct Select {
    pub is_distinct: bool,
    pub items: Vec<Item>,
    pub from: Vec<Source>,
    pub filter: Option<Term>,
    pub groups: Vec<Term>,
    pub having: Option<Term>,
    /// Each with whether it descends.
    pub order: Vec<(Term, bool)>,
    pub limit: Option<u64>,
    pub offset: u64,
}

pub enum Item {
    /// `*`, of one table or of all.
    All(Option<String>),
    Named(Term, String),
}

pub struct Source {
    pub relation: Relation,
    pub alias: String,
    /// How it joins the sources before it.
    pub join: JoinKind,
    pub on: Option<Term>,
}

pub enum Relation {
    Table {
        name: String,
        index: Option<String>,
    },
    /// One select, or the union of several. Each but the first says whether it keeps duplicates.
    Selects(Vec<(Select, bool)>),
    Values(Vec<Vec<Term>>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
}

pub struct Term {
    pub kind: TermKind,
    pub operands: Vec<Term>,
    /// Its offset in the text.
    pub at: usize,
    /// For a constant that came as a parameter, how many came after it.
    pub parameter: Option<usize>,
    /// Of the tree, which later stages walk by recursion.
    height: usize,
}

pub enum TermKind {
    Constant(Owned),
    Column {
        table: Option<String>,
        name: String,
        may_be_text: bool,
    },
    /// Operators are functions too, unless they are named below.
    Call {
        name: String,
        is_distinct: bool,
    },
    Compare(Comparison),
    And,
    Or,
    Not,
    Between,
    In,
    /// The subject if it has one, each condition and its result, and the result otherwise.
    Case {
        has_subject: bool,
    },
    Subquery {
        question: Question,
        select: Box<Select>,
        height: usize,
    },
}

/// What is asked of a subquery's rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Question {
    Value,
    Exists,
    Contains,
}

impl Term {
    pub fn mentions(&self, column: &str) -> bool {
        matches!(&self.kind, TermKind::Column { name, .. } if name.eq_ignore_ascii_case(column))
            || self.operands.iter().any(|operand| operand.mentions(column))
    }
}

impl Select {
    /// `SELECT * FROM relation`.
    fn of(relation: Relation) -> Self {
        let source = Source { relation, alias: String::new(), join: JoinKind::Inner, on: None };
        Self { items: vec![Item::All(None)], from: vec![source], ..Self::default() }
    }
}
