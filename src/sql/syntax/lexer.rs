//! Cuts a statement into tokens, one at a time.

use std::fmt::Arguments;

use crate::error;
use crate::model::{Error, Result};

const LONG_SYMBOLS: [&str; 8] = ["->>", "->", "<=", ">=", "<>", "!=", "==", "||"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Word,
    Number,
    /// In `'`, `"` or a backtick, which its text starts with.
    Quoted,
    Symbol,
    End,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub at: usize,
}

/// An error at the offset `at` of the statement.
pub fn locate(text: &str, at: usize, complaint: Arguments<'_>) -> Error {
    let before = text.get(..at).unwrap_or(text);
    let column = before.chars().rev().take_while(|&letter| letter != '\n').count() + 1;
    error!(InvalidSql, "line {}, column {column}: {complaint}", before.matches('\n').count() + 1)
}

impl<'a> Token<'a> {
    /// The first token from the offset `at` on.
    pub fn read(text: &'a str, mut at: usize) -> Result<Self> {
        let unclosed = |at, what| locate(text, at, format_args!("this {what} is never closed"));
        loop {
            let rest =
                text[at..].trim_start_matches(|letter: char| letter.is_whitespace() || letter == '\u{feff}');
            at = text.len() - rest.len();
            let until = |is_end: fn(char) -> bool| rest.find(is_end).unwrap_or(rest.len());
            let (kind, length) = match rest.as_bytes() {
                [] => (Kind::End, 0),
                [b'-', b'-', ..] => {
                    at += until(|letter| letter == '\n');
                    continue;
                }
                [b'/', b'*', ..] => {
                    at += rest[2..].find("*/").ok_or_else(|| unclosed(at, "comment"))? + 4;
                    continue;
                }
                [b'\'' | b'"' | b'`', ..] => {
                    (Kind::Quoted, quoted_length(rest.as_bytes()).ok_or_else(|| unclosed(at, "quote"))?)
                }
                [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, number_length(rest.as_bytes())),
                _ => match until(|letter| !(letter.is_alphanumeric() || letter == '_' || letter == '$')) {
                    0 => {
                        let long = LONG_SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
                        (Kind::Symbol, long.map_or(rest.ceil_char_boundary(1), |symbol| symbol.len()))
                    }
                    length => (Kind::Word, length),
                },
            };
            return Ok(Self { kind, text: &rest[..length], at });
        }
    }

    pub fn end(self) -> usize {
        self.at + self.text.len()
    }

    /// A keyword or a symbol.
    #[inline]
    pub fn is(self, spelling: &str) -> bool {
        self.text.eq_ignore_ascii_case(spelling)
    }

    /// Within quotes, two of them stand for one.
    pub fn unquoted(self) -> String {
        match self.kind {
            Kind::Quoted => {
                self.text[1..self.text.len() - 1].replace(&self.text[..1].repeat(2), &self.text[..1])
            }
            _ => self.text.to_owned(),
        }
    }
}

/// Of the first statement with its semicolon, and whether that is all there is to it. `None` if more has to come.
pub fn statement_length(text: &str, has_ended: bool) -> Option<(usize, bool)> {
    let mut at = 0;
    loop {
        match Token::read(text, at) {
            Ok(token) if token.is(";") => return Some((token.end(), at == 0)),
            Ok(token) if token.kind == Kind::End => return None,
            Ok(token) => at = token.end(),
            Err(_) => return has_ended.then_some((text.len(), false)),
        }
    }
}

fn quoted_length(text: &[u8]) -> Option<usize> {
    let mut length = 0;
    while text.get(length) == Some(&text[0]) {
        length += text[length + 1..].iter().position(|&byte| byte == text[0])? + 2;
    }
    Some(length)
}

/// Takes in any letters that follow, so that `1x` is an error and not a number with an alias.
fn number_length(text: &[u8]) -> usize {
    let continues = |at: &usize| match text[*at] {
        b'+' | b'-' => text[at - 1].eq_ignore_ascii_case(&b'e'),
        byte => byte == b'.' || byte.is_ascii_alphanumeric(),
    };
    1 + (1..text.len()).take_while(continues).count()
}
