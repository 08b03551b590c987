//! The grammar of expressions, by precedence.

use super::cursor::{Cursor, check_depth};
use super::lexer::{Kind, Token, locate};
use super::{Question, Term, TermKind};
use crate::model::Result;
use crate::model::filter::Comparison;
use crate::model::value::{Owned, Value};

const COMPARISONS: [(&str, Comparison); 8] = [
    ("=", Comparison::Eq),
    ("==", Comparison::Eq),
    ("<>", Comparison::Ne),
    ("!=", Comparison::Ne),
    ("<", Comparison::Lt),
    ("<=", Comparison::Lte),
    (">", Comparison::Gt),
    (">=", Comparison::Gte),
];

/// How tightly an operator between two values binds, if the token is one.
fn strength(token: Token<'_>) -> Option<u8> {
    match token.text {
        "+" | "-" => Some(1),
        "*" | "/" | "%" => Some(2),
        "||" => Some(3),
        "->" | "->>" => Some(4),
        _ => token.is("DIV").then_some(2),
    }
}

/// Each type of `CAST`, by the function that makes it.
const TYPES: [(&str, &[&str]); 5] = [
    ("as_integer", &["integer", "int", "bigint", "signed"]),
    ("as_number", &["real", "double", "float", "decimal", "numeric"]),
    ("as_text", &["text", "char", "varchar"]),
    ("as_boolean", &["boolean", "bool"]),
    ("as_time", &["datetime", "timestamp"]),
];

fn call(name: &str) -> TermKind {
    TermKind::Call { name: name.to_ascii_lowercase(), is_distinct: false }
}

fn constant(value: impl Into<Owned>, at: usize) -> Term {
    Term { kind: TermKind::Constant(value.into()), operands: Vec::new(), at, parameter: None, height: 1 }
}

impl Cursor<'_> {
    fn node(&self, kind: TermKind, operands: Vec<Term>, at: usize) -> Result<Term> {
        let inner = if let TermKind::Subquery { height, .. } = kind { height } else { 0 };
        let height = 1 + operands.iter().map(|operand| operand.height).fold(inner, usize::max);
        check_depth(height).map(|()| Term { kind, operands, at, parameter: None, height })
    }

    pub(super) fn term(&mut self) -> Result<Term> {
        let conjunction = |cursor: &mut Self| cursor.chain("AND", TermKind::And, Self::negation);
        let term = self.deeper(2, |cursor| cursor.chain("OR", TermKind::Or, conjunction))?;
        self.tallest = self.tallest.max(term.height);
        Ok(term)
    }

    fn chain(&mut self, keyword: &str, kind: TermKind, link: fn(&mut Self) -> Result<Term>) -> Result<Term> {
        let (at, first) = (self.token.at, link(self)?);
        if !self.token.is(keyword) {
            return Ok(first);
        }
        let mut links = vec![first];
        while self.accept(keyword)? {
            links.push(link(self)?);
        }
        self.node(kind, links, at)
    }

    fn negation(&mut self) -> Result<Term> {
        let at = self.token.at;
        if self.accept("NOT")? {
            let inner = self.deeper(1, Self::negation)?;
            return self.node(TermKind::Not, vec![inner], at);
        }
        let mut term = self.arithmetic(0)?;
        loop {
            let (at, is_negated) = (self.token.at, self.accept("NOT")?);
            let (kind, others, is_negated) = match self.test(is_negated)? {
                Some(test) => test,
                None if is_negated => return Err(self.expected("IN, LIKE or BETWEEN")),
                None => return Ok(term),
            };
            term = self.node(kind, [term].into_iter().chain(others).collect(), at)?;
            if is_negated {
                term = self.node(TermKind::Not, vec![term], at)?;
            }
        }
    }

    /// What follows a value that is tested: the kind of test, its other operands, and whether it is negated.
    fn test(&mut self, mut is_negated: bool) -> Result<Option<(TermKind, Vec<Term>, bool)>> {
        let comparison = COMPARISONS.iter().find(|it| it.0 == self.token.text && !is_negated);
        let (kind, others) = if let Some(&(_, comparison)) = comparison {
            self.advance()?;
            (TermKind::Compare(comparison), vec![self.arithmetic(0)?])
        } else if !is_negated && self.accept("IS")? {
            is_negated = self.accept("NOT")?;
            (call("is"), vec![self.arithmetic(0)?])
        } else if self.accept("BETWEEN")? {
            (
                TermKind::Between,
                vec![self.arithmetic(0)?, self.expect("AND").and_then(|()| self.arithmetic(0))?],
            )
        } else if self.accept("LIKE")? {
            let (pattern, escape) =
                (self.arithmetic(0)?, self.accept("ESCAPE")?.then(|| self.arithmetic(0)).transpose()?);
            (call("like"), [pattern].into_iter().chain(escape).collect())
        } else if self.accept("IN")? {
            self.candidates()?
        } else {
            return Ok(None);
        };
        Ok(Some((kind, others, is_negated)))
    }

    /// A subquery, a list, or one parameter that is an array.
    fn candidates(&mut self) -> Result<(TermKind, Vec<Term>)> {
        if self.token.is("(") && self.peek()?.is("SELECT") {
            return Ok((self.subquery(Question::Contains)?, Vec::new()));
        }
        let terms = match self.token.is("?") {
            true => vec![self.primary()?],
            false => {
                self.in_parentheses(|it| if it.token.is(")") { Ok(Vec::new()) } else { it.list(Self::term) })?
            }
        };
        Ok(match &terms[..] {
            [Term { kind: TermKind::Constant(list), at, .. }] if matches!(list.value(), Value::Array(_)) => {
                (TermKind::In, list.items().map(|item| constant(item, *at)).collect())
            }
            _ => (TermKind::In, terms),
        })
    }

    fn subquery(&mut self, question: Question) -> Result<TermKind> {
        let (outside, select) = (std::mem::take(&mut self.tallest), self.in_parentheses(Self::query)?);
        let height = self.tallest;
        self.tallest = height.max(outside);
        Ok(TermKind::Subquery { question, select: Box::new(select), height })
    }

    /// Takes the operators that bind more tightly than `above`.
    fn arithmetic(&mut self, above: u8) -> Result<Term> {
        let mut term = self.signed()?;
        while let Some(strength) = strength(self.token).filter(|&strength| strength > above) {
            let operator = self.advance()?;
            let (right, is_interval) = self.deeper(1, |it| it.amount(strength))?;
            let name = match operator.text {
                "+" if is_interval => "date_add",
                "-" if is_interval => "date_sub",
                name => name,
            };
            term = self.node(call(name), [term].into_iter().chain(right).collect(), operator.at)?;
        }
        Ok(term)
    }

    fn is_at_interval(&self) -> Result<bool> {
        Ok(self.token.is("INTERVAL")
            && self.peek().map(|next| next.kind == Kind::Number || ["?", "-", "("].contains(&next.text))?)
    }

    /// One operand, or the count and the unit of an interval.
    fn amount(&mut self, above: u8) -> Result<(Vec<Term>, bool)> {
        if !self.is_at_interval()? {
            return Ok((vec![self.arithmetic(above)?], false));
        }
        self.advance()?;
        let (count, at) = (self.arithmetic(0)?, self.token.at);
        Ok((vec![count, constant(Owned::text(&self.name("a unit of time")?), at)], true))
    }

    fn signed(&mut self) -> Result<Term> {
        let at = self.token.at;
        if !matches!(self.token.text, "-" | "+") {
            return self.primary();
        }
        let (sign, inner) = (self.advance()?, self.deeper(1, Self::signed)?);
        self.node(call(sign.text), vec![constant(Value::Int32(0), at), inner], at)
    }

    fn primary(&mut self) -> Result<Term> {
        let (token, at) = (self.token, self.token.at);
        let value: Owned = match token.kind {
            Kind::Number => {
                let number = token
                    .text
                    .parse()
                    .map(Value::integer)
                    .ok()
                    .or_else(|| token.text.parse().map(Value::number).ok());
                number.ok_or_else(|| self.expected("a number"))?.into()
            }
            Kind::Quoted if token.text.starts_with('\'') => Owned::text(&token.unquoted()),
            _ if token.is("NULL") => Value::Null.into(),
            _ if token.is("TRUE") || token.is("FALSE") => Value::Bool(token.is("TRUE")).into(),
            _ if token.is("?") => self
                .parameters
                .next()
                .ok_or_else(|| self.complain(format_args!("this ? has no parameter")))?,
            _ => return self.compound(),
        };
        let parameter = token.is("?").then(|| self.parameters.len());
        self.advance().map(|_| Term { parameter, ..constant(value, at) })
    }

    fn compound(&mut self) -> Result<Term> {
        let (token, next) = (self.token, self.peek()?);
        let (kind, operands) = if token.is("(") && next.is("SELECT") {
            (self.subquery(Question::Value)?, Vec::new())
        } else if token.is("(") {
            return self.in_parentheses(Self::term);
        } else if self.accept("EXISTS")? {
            (self.subquery(Question::Exists)?, Vec::new())
        } else if self.accept("CASE")? {
            self.case()?
        } else if token.is("CAST") && next.is("(") {
            self.advance()?;
            self.in_parentheses(Self::cast)?
        } else if (token.is("DATE") || token.is("TIMESTAMP")) && next.text.starts_with('\'') {
            self.advance()?;
            (call("as_time"), vec![self.primary()?])
        } else if self.accept("CURRENT_TIMESTAMP")? {
            (call("now"), Vec::new())
        } else if token.kind == Kind::Word
            && next.is("(")
            && (self.is_at_name() || token.is("LEFT") || token.is("RIGHT"))
        {
            self.advance()?;
            self.in_parentheses(|it| it.arguments(token.text))?
        } else {
            (self.column()?, Vec::new())
        };
        self.node(kind, operands, token.at)
    }

    fn column(&mut self) -> Result<TermKind> {
        let (may_be_text, name) = (self.token.text.starts_with('"'), self.name("an expression")?);
        if !self.accept(".")? {
            return Ok(TermKind::Column { table: None, name, may_be_text });
        }
        let column =
            if self.token.kind == Kind::Word { self.advance()?.unquoted() } else { self.name("a column")? };
        Ok(TermKind::Column { table: Some(name), name: column, may_be_text: false })
    }

    fn arguments(&mut self, name: &str) -> Result<(TermKind, Vec<Term>)> {
        let is_count = name.eq_ignore_ascii_case("count");
        if is_count && self.accept("*")? || !is_count && self.token.is(")") {
            return Ok((call(name), Vec::new()));
        }
        let is_distinct = self.accept("DISTINCT")?;
        let argument = |it: &mut Self| {
            if it.is_at_interval()? { Ok(it.deeper(1, |it| it.amount(0))?.0) } else { Ok(vec![it.term()?]) }
        };
        let arguments = self.list(argument)?.into_iter().flatten().collect();
        Ok((TermKind::Call { name: name.to_ascii_lowercase(), is_distinct }, arguments))
    }

    fn case(&mut self) -> Result<(TermKind, Vec<Term>)> {
        let has_subject = !self.token.is("WHEN");
        let mut operands = Vec::from_iter(has_subject.then(|| self.term()).transpose()?);
        self.expect("WHEN")?;
        loop {
            operands.extend([self.term()?, self.expect("THEN").and_then(|()| self.term())?]);
            if !self.accept("WHEN")? {
                break;
            }
        }
        operands.push(if self.accept("ELSE")? { self.term()? } else { constant(Value::Null, self.token.at) });
        self.expect("END").map(|()| (TermKind::Case { has_subject }, operands))
    }

    fn cast(&mut self) -> Result<(TermKind, Vec<Term>)> {
        let (value, kind) = (self.term()?, self.expect("AS").and_then(|()| self.advance())?);
        let known = TYPES.iter().find(|it| it.1.iter().any(|name| kind.is(name))).map(|it| it.0);
        let unknown = || {
            locate(
                self.text,
                kind.at,
                format_args!("expected INTEGER, REAL, TEXT, BOOLEAN, DATE or TIMESTAMP"),
            )
        };
        Ok((call(known.or(kind.is("DATE").then_some("date")).ok_or_else(unknown)?), vec![value]))
    }
}
