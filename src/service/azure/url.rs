//! What a URL names. The account is in the host (`account.table.example`) or first in the path.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::fault::{fault, invalid};
use crate::model::Result;

#[derive(Debug, PartialEq)]
pub enum Resource {
    Service,
    Tables,
    Table(String),
    Batch,
    Entities(String),
    Entity(String, [String; 2]),
    /// A path that goes on after a table, as when a client takes a table's URL for the account's.
    Beyond(String),
}

pub struct Target<'a> {
    pub resource: Resource,
    /// The part of the path that names the account.
    pub account_path: &'a str,
    pub is_secondary: bool,
    parameters: Vec<(Cow<'a, str>, Cow<'a, str>)>,
}

impl<'a> Target<'a> {
    pub fn parse(account: &str, host: &str, path: &'a str, query: &'a str) -> Result<Self> {
        let names = |label: &str| {
            label
                .strip_prefix(account)
                .filter(|rest| ["", "-secondary"].contains(rest))
                .map(|it| !it.is_empty())
        };
        let segment = |path: &'a str| {
            let path = path.strip_prefix('/')?;
            let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
            Some((names(first)?, rest))
        };
        let (is_secondary, rest) =
            match (host.split_once('.').and_then(|(label, _)| names(label)), segment(path)) {
                // A table may be named like the account, but nothing comes after a table's name.
                (Some(_), Some(found)) if !found.1.is_empty() || query.contains("restype=service") => found,
                (Some(is_secondary), _) => (is_secondary, path),
                // Python names the account again after its replica.
                (None, Some((true, rest))) => (true, segment(rest).map_or(rest, |(_, rest)| rest)),
                (None, Some(found)) => found,
                (None, None) => {
                    return Err(fault("InvalidUri", format_args!("the URL must name the account {account}")));
                }
            };
        let resource = percent_decode_str(rest)
            .decode_utf8()
            .map_err(|_| fault("InvalidUri", "the path is not UTF-8"))?;
        Ok(Self {
            resource: Resource::parse(&resource)?,
            account_path: &path[..path.len() - rest.len()],
            is_secondary,
            parameters: form_urlencoded::parse(query.as_bytes()).collect(),
        })
    }

    /// The same for the whole URL, or the path, of a batch's part.
    pub fn parse_part(account: &str, outer_host: &str, url: &'a str) -> Result<Self> {
        let after_scheme = ["http://", "https://"].iter().find_map(|scheme| url.strip_prefix(scheme));
        let (host, rest) =
            after_scheme.map_or((outer_host, url), |it| it.split_at(it.find('/').unwrap_or(it.len())));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        Self::parse(account, host, path, query)
    }

    /// One that is empty counts as absent.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters
            .iter()
            .find(|it| it.0 == name)
            .map(|it| &*it.1)
            .filter(|value| !value.trim().is_empty())
    }

    pub fn check_options(&self) -> Result<()> {
        let is_unknown = |name: &&Cow<'_, str>| {
            name.starts_with('$') && !["$filter", "$select", "$top", "$format"].contains(&&***name)
        };
        let unknown = self.parameters.iter().map(|(name, _)| name).find(is_unknown);
        unknown.map_or(Ok(()), |name| {
            Err(invalid(format_args!("there is no query option {}", crate::model::error::quoted(&**name))))
        })
    }
}

impl Resource {
    fn parse(path: &str) -> Result<Self> {
        let path = path.trim_start_matches('/').trim_end_matches('/');
        let (name, arguments) = path.split_at(path.find('(').unwrap_or(path.len()));
        let malformed =
            || invalid("Request url is invalid. The keys must be as in T(PartitionKey='p',RowKey='r')");
        let arguments = match arguments.strip_prefix('(') {
            Some(arguments) => arguments.strip_suffix(')').ok_or_else(malformed)?.trim(),
            None => "",
        };
        if let Some((table, _)) = name.split_once('/') {
            return Ok(Self::Beyond(table.to_owned()));
        }
        Ok(match (name, name.eq_ignore_ascii_case("Tables"), arguments) {
            ("", _, "") => Self::Service,
            ("$batch", _, "") => Self::Batch,
            (_, true, "") => Self::Tables,
            (_, true, _) => {
                Self::Table(take_quoted(arguments).filter(|it| it.1.is_empty()).ok_or_else(malformed)?.0)
            }
            (_, _, "") => Self::Entities(name.to_owned()),
            _ => Self::Entity(name.to_owned(), keys(arguments).ok_or_else(malformed)?),
        })
    }
}

fn keys(mut rest: &str) -> Option<[String; 2]> {
    let mut keys = [None, None];
    for separator in [",", ""] {
        let (name, quoted) = rest.split_once('=')?;
        let (value, after) = take_quoted(quoted.trim_start())?;
        keys[["PartitionKey", "RowKey"].iter().position(|known| *known == name.trim())?] = Some(value);
        rest = after.trim_start().strip_prefix(separator)?;
    }
    let [partition, row] = keys;
    rest.is_empty().then_some([partition?, row?])
}

/// Splits `'it''s'` off the front.
pub fn take_quoted(text: &str) -> Option<(String, &str)> {
    let (mut rest, mut value) = (text.strip_prefix('\'')?, String::new());
    loop {
        let (piece, after) = rest.split_once('\'')?;
        value.push_str(piece);
        let Some(more) = after.strip_prefix('\'') else { return Some((value, after)) };
        value.push('\'');
        rest = more;
    }
}

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'\'');

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(&text.replace('\'', "''"), ESCAPED).to_string()
}

/// Relative to the account.
pub fn entity_path(table: &str, [partition, row]: [&str; 2]) -> String {
    format!("{}(PartitionKey='{}',RowKey='{}')", escaped(table), escaped(partition), escaped(row))
}
