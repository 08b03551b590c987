//! `$filter`, as a filter for the same planner that native queries use.
//!
//! ```text
//! any     = all { "or" all }
//! all     = unary { "and" unary }
//! unary   = "not" unary | "(" any ")" | boolean | operand [ comparison operand ]
//! operand = property | literal
//! ```

use super::entity::is_identifier;
use super::fault::invalid;
use super::time;
use super::url::take_quoted;
use crate::model::error::quoted;
use crate::model::filter::{Comparison, Filter, Predicate, Test};
use crate::model::value::{Owned, Value, parse_guid, tag};
use crate::model::{Error, Result, limits};

const COMPARISONS: [(&str, Comparison, Comparison); 6] = [
    ("eq", Comparison::Eq, Comparison::Eq),
    ("ne", Comparison::Ne, Comparison::Ne),
    ("gt", Comparison::Gt, Comparison::Lt),
    ("ge", Comparison::Gte, Comparison::Lte),
    ("lt", Comparison::Lt, Comparison::Gt),
    ("le", Comparison::Lte, Comparison::Gte),
];

/// Gives the column that holds a property, and whether that can only hold strings.
pub type Columns<'a> = dyn Fn(&str) -> Result<(String, bool)> + 'a;

enum Operand<'a> {
    Property(&'a str),
    Literal(Owned),
}

struct Parser<'a> {
    length: usize,
    rest: &'a str,
    columns: &'a Columns<'a>,
}

pub fn parse(text: &str, columns: &Columns<'_>) -> Result<Filter> {
    let mut parser = Parser { length: text.len(), rest: text, columns };
    let filter = parser.any(0)?;
    if parser.rest.trim().is_empty() { Ok(filter) } else { Err(parser.expected("and, or, or the end")) }
}

fn constant(holds: bool) -> Filter {
    if holds { Filter::All(Vec::new()) } else { Filter::Any(Vec::new()) }
}

fn only_or(mut filters: Vec<Filter>, join: fn(Vec<Filter>) -> Filter) -> Filter {
    if filters.len() == 1 { filters.swap_remove(0) } else { join(filters) }
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> Error {
        let rest = self.rest.trim_start();
        invalid(format_args!(
            "$filter needs {what} at position {}, before {}",
            self.length - rest.len(),
            quoted(rest)
        ))
    }

    fn word(&self) -> &'a str {
        let rest = self.rest.trim_start();
        &rest[..rest.find(|it: char| it.is_whitespace() || "()'".contains(it)).unwrap_or(rest.len())]
    }

    fn take(&mut self, token: &str) -> bool {
        let rest = self
            .rest
            .trim_start()
            .strip_prefix(token)
            .filter(|_| "()".contains(token) || self.word() == token);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn any(&mut self, depth: usize) -> Result<Filter> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.take("or") {
            let mut all = Vec::new();
            while all.is_empty() || self.take("and") {
                all.push(self.unary(depth)?);
            }
            // Code that builds filters wraps each `or` around the last, and the planner wants them side by side.
            match only_or(all, Filter::All) {
                Filter::Any(inner) if !inner.is_empty() => branches.extend(inner),
                branch => branches.push(branch),
            }
        }
        Ok(only_or(branches, Filter::Any))
    }

    fn unary(&mut self, depth: usize) -> Result<Filter> {
        if depth > limits::REQUEST_NESTING {
            return Err(invalid(format_args!(
                "$filter is nested more than {} levels deep",
                limits::REQUEST_NESTING
            )));
        }
        if self.take("not") {
            return Ok(Filter::Not(Box::new(self.unary(depth + 1)?)));
        }
        if self.take("(") {
            let inner = self.any(depth + 1)?;
            return if self.take(")") { Ok(inner) } else { Err(self.expected("a closing parenthesis")) };
        }
        let left = self.operand()?;
        let Some((_, comparison, mirrored)) = COMPARISONS.into_iter().find(|(word, ..)| self.take(word))
        else {
            return match left {
                Operand::Literal(value) if let Value::Bool(holds) = value.value() => Ok(constant(holds)),
                Operand::Property(name)
                    if ["", "and", "or"].contains(&self.word())
                        && !self.rest.trim_start().starts_with(['(', '\'']) =>
                {
                    self.compare(name, Comparison::Eq, Value::Bool(true).into())
                }
                _ => Err(self.expected("eq, ne, gt, ge, lt or le")),
            };
        };
        match (left, self.operand()?) {
            (Operand::Property(name), Operand::Literal(value)) => self.compare(name, comparison, value),
            (Operand::Literal(value), Operand::Property(name)) => self.compare(name, mirrored, value),
            _ => Err(invalid("a comparison in $filter needs one property and one literal")),
        }
    }

    /// Here a comparison holds only for a value of the literal's type, or for any number if that is Int32.
    fn compare(&self, property: &str, comparison: Comparison, literal: Owned) -> Result<Filter> {
        let (column, is_text) = (self.columns)(property)?;
        let (types, is_implied): (&[u8], _) = match literal.value() {
            Value::String(_) => (&[tag::STRING], true),
            _ if is_text => return Ok(constant(false)),
            Value::Int32(_) => (&[tag::INT32, tag::INT64, tag::DOUBLE], true),
            Value::Int64(_) => (&[tag::INT64], false),
            Value::Double(_) => (&[tag::DOUBLE], false),
            Value::Bool(_) => (&[tag::FALSE, tag::TRUE], true),
            Value::Date { .. } => (&[tag::DATE, tag::PRECISE_DATE], true),
            Value::Guid(_) => (&[tag::GUID], true),
            _ => (&[tag::BINARY], true),
        };
        let test = |predicate| Filter::Test(Test::new(&column, predicate));
        let compared = test(Predicate::Compare(comparison, literal));
        Ok(if is_implied && comparison != Comparison::Ne {
            compared
        } else {
            Filter::All(vec![compared, test(Predicate::Tagged(types))])
        })
    }

    fn operand(&mut self) -> Result<Operand<'a>> {
        let word = self.word();
        let after = &self.rest.trim_start()[word.len()..];
        let (operand, rest) = match after.starts_with('\'') {
            true => take_quoted(after).map_or((None, after), |(text, rest)| {
                (quoted_literal(word, &text).map(Operand::Literal), rest)
            }),
            false => (bare_literal(word).map(|it| Operand::Literal(it.into())), after),
        };
        let is_property =
            !after.starts_with('\'') && is_identifier(word) && !["null", "and", "or", "not"].contains(&word);
        let operand = operand.or(is_property.then_some(Operand::Property(word)));
        let operand = operand.ok_or_else(|| self.expected("a property or a valid literal"))?;
        self.rest = rest;
        Ok(operand)
    }
}

fn quoted_literal(prefix: &str, text: &str) -> Option<Owned> {
    let byte = |pair: &[u8]| {
        Some((char::from(pair[0]).to_digit(16)? << 4 | char::from(*pair.get(1)?).to_digit(16)?) as u8)
    };
    Some(match prefix {
        "" => Owned::text(text),
        "datetime" => time::parse(text)?.into(),
        "guid" => Value::Guid(parse_guid(text)?).into(),
        "X" | "x" | "binary" => {
            Value::Binary(&text.as_bytes().chunks(2).map(byte).collect::<Option<Vec<_>>>()?).into()
        }
        _ => return None,
    })
}

fn bare_literal(word: &str) -> Option<Value<'static>> {
    if !word.starts_with(|it: char| it.is_ascii_digit() || it == '-') {
        return word.to_ascii_lowercase().parse().ok().map(Value::Bool);
    }
    match (word.strip_suffix(['L', 'l']), word.strip_suffix(['D', 'd'])) {
        (Some(digits), _) => digits.parse().ok().map(Value::Int64),
        (_, None) if !word.contains(['.', 'e', 'E']) => word.parse().ok().map(Value::Int32),
        (_, digits) => {
            digits.unwrap_or(word).parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Double)
        }
    }
}
