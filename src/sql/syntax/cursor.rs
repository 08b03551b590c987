//! A position in a statement, and the small steps that its grammar is made of.

use std::fmt::Arguments;

use super::lexer::{Kind, Token, locate};
use crate::bail;
use crate::model::error::quoted;
use crate::model::value::Owned;
use crate::model::{Error, Result};

/// Of expressions. A select counts for more, since it takes more stack.
const DEEPEST: usize = 200;

/// These end an expression or start a clause, so they are names only in backticks.
const RESERVED: [&str; 41] = [
    "all",
    "and",
    "as",
    "asc",
    "between",
    "by",
    "case",
    "cross",
    "desc",
    "distinct",
    "else",
    "end",
    "except",
    "exists",
    "from",
    "full",
    "group",
    "having",
    "in",
    "inner",
    "intersect",
    "is",
    "join",
    "left",
    "like",
    "limit",
    "natural",
    "not",
    "offset",
    "on",
    "or",
    "order",
    "right",
    "select",
    "set",
    "then",
    "union",
    "use",
    "using",
    "when",
    "where",
];

pub struct Cursor<'a> {
    pub text: &'a str,
    pub token: Token<'a>,
    /// Where the token before it ended.
    pub last_end: usize,
    pub parameters: std::vec::IntoIter<Owned>,
    /// Those that are read, which a token has to allow.
    pub tables: Vec<String>,
    depth: usize,
    /// The height of the tallest expression so far, which a subquery may have within it.
    pub tallest: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, parameters: Vec<Owned>) -> Result<Self> {
        let (token, parameters) = (Token::read(text, 0)?, parameters.into_iter());
        Ok(Self { text, token, last_end: 0, parameters, tables: Vec::new(), depth: 0, tallest: 0 })
    }

    pub fn peek(&self) -> Result<Token<'a>> {
        Token::read(self.text, self.token.end())
    }

    pub fn advance(&mut self) -> Result<Token<'a>> {
        let next = self.peek()?;
        self.last_end = self.token.end();
        Ok(std::mem::replace(&mut self.token, next))
    }

    pub fn complain(&self, complaint: Arguments<'_>) -> Error {
        locate(self.text, self.token.at, complaint)
    }

    pub fn expected(&self, what: &str) -> Error {
        match self.token.kind {
            Kind::End => self.complain(format_args!("expected {what}, and the statement ends")),
            _ => self.complain(format_args!("expected {what}, not {}", quoted(self.token.text))),
        }
    }

    #[inline]
    pub fn accept(&mut self, spelling: &str) -> Result<bool> {
        if self.token.is(spelling) { self.advance().map(|_| true) } else { Ok(false) }
    }

    pub fn expect(&mut self, spelling: &str) -> Result<()> {
        if self.accept(spelling)? { Ok(()) } else { Err(self.expected(spelling)) }
    }

    pub fn is_at_name(&self) -> bool {
        match self.token.kind {
            Kind::Word => !RESERVED.iter().any(|word| self.token.is(word)),
            kind => kind == Kind::Quoted && !self.token.text.starts_with('\''),
        }
    }

    pub fn name(&mut self, what: &str) -> Result<String> {
        match self.is_at_name() {
            true if self.token.text.len() > 2 || self.token.kind == Kind::Word => {
                Ok(self.advance()?.unquoted())
            }
            _ => Err(self.expected(what)),
        }
    }

    pub fn alias(&mut self) -> Result<Option<String>> {
        (self.accept("AS")? || self.is_at_name()).then(|| self.name("an alias")).transpose()
    }

    /// One or more, with commas between them.
    pub fn list<T>(&mut self, mut parse: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![parse(self)?];
        while self.accept(",")? {
            items.push(parse(self)?);
        }
        Ok(items)
    }

    pub fn in_parentheses<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let inner = parse(self)?;
        self.expect(")").map(|()| inner)
    }

    pub fn deeper<T>(&mut self, levels: usize, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += levels;
        check_depth(self.depth)?;
        parse(self).inspect(|_| self.depth -= levels)
    }
}

pub fn check_depth(depth: usize) -> Result<()> {
    if depth > DEEPEST {
        bail!(
            LimitExceeded,
            "the statement is nested too deeply: the limit is about 100 parentheses, 200 operators or 16 selects"
        );
    }
    Ok(())
}
