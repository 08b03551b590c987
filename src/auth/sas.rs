//! Shared access signatures: their fields, what is signed of them, and how to mint one.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::AccountKey;
use crate::model::error::quoted;
use crate::model::parse::Input;
use crate::model::value::Value;
use crate::model::{Result, limits};
use crate::{bail, error};

const FIELDS: [&str; 16] =
    ["sv", "ss", "srt", "tn", "sp", "st", "se", "si", "sip", "spr", "spk", "srk", "epk", "erk", "ses", "sig"];
const VERSION: &str = "2019-02-02";

/// A field that is empty is signed as one that is absent, so it means the same.
#[derive(Default)]
pub struct Sas([String; FIELDS.len()]);

impl Sas {
    /// Ignores whatever else the query has.
    #[cfg(feature = "full")]
    pub fn parse(query: &str) -> Result<Self> {
        let mut sas = Self::default();
        for (name, value) in form_urlencoded::parse(query.trim_start_matches('?').as_bytes()) {
            if let Some(at) = FIELDS.iter().position(|field| *field == name) {
                // With a line break in a field, another token would have the same signature.
                if !sas.0[at].is_empty() || value.contains('\n') {
                    bail!(Unauthenticated, "the token has {name} twice, or with a line break in it");
                }
                sas.0[at] = value.into_owned();
            }
        }
        Ok(sas)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        FIELDS
            .iter()
            .zip(&self.0)
            .find(|field| *field.0 == name && !field.1.is_empty())
            .map(|field| &field.1[..])
    }

    /// The fields that this token's kind and version sign. No other may count.
    pub fn signed_fields(&self) -> &'static [&'static str] {
        match (self.get("tn"), self.get("sv").unwrap_or_default()) {
            (Some(_), version) if version < "2015-04-05" => {
                &["sp", "st", "se", "tn", "si", "sv", "spk", "srk", "epk", "erk"]
            }
            (Some(_), _) => &["sp", "st", "se", "tn", "si", "sip", "spr", "sv", "spk", "srk", "epk", "erk"],
            (None, version) if version < "2020-12-06" => &["sp", "ss", "srt", "st", "se", "sip", "spr", "sv"],
            (None, _) => &["sp", "ss", "srt", "st", "se", "sip", "spr", "sv", "ses"],
        }
    }

    pub fn unsigned_field(&self) -> Option<&'static str> {
        FIELDS
            .into_iter()
            .find(|name| *name != "sig" && self.get(name).is_some() && !self.signed_fields().contains(name))
    }

    pub fn text_to_sign(&self, account: &str) -> String {
        let service = if self.get("sv") < Some("2015-02-21") { "" } else { "/table" };
        let line = |name: &&str| match (*name, self.get(name).unwrap_or_default()) {
            ("tn", table) => format!("{service}/{account}/{}", table.to_lowercase()),
            (_, value) => value.to_owned(),
        };
        let lines = self.signed_fields().iter().map(line).collect::<Vec<_>>().join("\n");
        if self.get("tn").is_some() { lines } else { format!("{account}\n{lines}\n") }
    }
}

/// An address, or the first and the last.
pub fn parse_addresses(range: &str) -> Option<RangeInclusive<IpAddr>> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    Some(first.parse().ok()?..=last.parse().ok()?)
}

/// What a token is to allow. With no table it is for the account.
#[derive(Default)]
pub struct Terms {
    pub table: Option<String>,
    pub resource_types: Option<String>,
    pub permissions: Option<String>,
    pub starts_on: Option<i64>,
    pub expires_on: Option<i64>,
    pub policy: Option<String>,
    pub ip_range: Option<String>,
    pub https_only: bool,
    pub partition: Option<String>,
    pub start_partition: Option<String>,
    pub start_row: Option<String>,
    pub end_partition: Option<String>,
    pub end_row: Option<String>,
}

impl Terms {
    /// `signSas`, on its packed options.
    pub fn sign_call(input: Input<'_>, now: i64) -> Result<String> {
        let options = input.options(&[
            "account",
            "key",
            "table",
            "resourceTypes",
            "permissions",
            "startsOn",
            "expiresOn",
            "expiresInSeconds",
            "policy",
            "ipRange",
            "httpsOnly",
            "partition",
            "startPartition",
            "startRow",
            "endPartition",
            "endRow",
        ])?;
        let text = |name| options.parse(name, Input::string);
        // A bound that is `undefined` by mistake would open the whole table, so it is not taken as absent.
        let bound = |name| options.is_given(name).then(|| bound(options.required(name))).transpose();
        let lifetime =
            options.parse("expiresInSeconds", |seconds| seconds.integer(1..=limits::LATEST_TIME / 1000))?;
        if lifetime.is_some() && options.get("expiresOn").is_some() {
            bail!(InvalidArgument, "a token takes expiresOn or expiresInSeconds, not both");
        }
        let terms = Self {
            table: options.is_given("table").then(|| options.required("table").string()).transpose()?,
            resource_types: text("resourceTypes")?,
            permissions: text("permissions")?,
            starts_on: options.parse("startsOn", Input::time)?,
            expires_on: options
                .parse("expiresOn", Input::time)?
                .or(lifetime.map(|seconds| now + seconds * 1000)),
            policy: text("policy")?,
            ip_range: text("ipRange")?,
            https_only: options.flag("httpsOnly")?,
            partition: bound("partition")?,
            start_partition: bound("startPartition")?,
            start_row: bound("startRow")?,
            end_partition: bound("endPartition")?,
            end_row: bound("endRow")?,
        };
        terms.sign(options.required("account").str()?, &AccountKey::parse(options.required("key").str()?)?)
    }

    /// Gives the token: a query string with no `?`.
    pub fn sign(&self, account: &str, key: &AccountKey) -> Result<String> {
        self.check()?;
        if account.is_empty() {
            bail!(InvalidArgument, "account must not be empty");
        }
        let time = |millis: &i64| match Timestamp::from_second(millis / 1000) {
            Ok(time) => Ok(time.to_string()),
            Err(_) => Err(error!(InvalidArgument, "a token's times must lie before the year 10000")),
        };
        let for_account = |value: &str| self.table.is_none().then(|| value.to_owned());
        let letters = if self.table.is_some() { "raud" } else { "rwdlacu" };
        let mut sas = Sas([
            Some(VERSION.to_owned()),
            for_account("t"),
            for_account(&in_order(self.resource_types.as_deref().unwrap_or("o"), "sco", "resourceTypes")?),
            self.table.clone(),
            self.permissions.as_deref().map(|given| in_order(given, letters, "permissions")).transpose()?,
            self.starts_on.as_ref().map(time).transpose()?,
            self.expires_on.as_ref().map(time).transpose()?,
            self.policy.clone(),
            self.ip_range.clone(),
            self.https_only.then(|| "https".to_owned()),
            self.partition.clone().or(self.start_partition.clone()),
            self.start_row.clone(),
            self.partition.clone().or(self.end_partition.clone()),
            self.end_row.clone(),
            None,
            None,
        ]
        .map(Option::unwrap_or_default));
        if sas.unsigned_field().is_some() {
            bail!(InvalidArgument, "only a token for a table can have a policy or a range of keys");
        }
        sas.0[FIELDS.len() - 1] = key.sign(&sas.text_to_sign(account));
        let fields = FIELDS.iter().zip(&sas.0).filter(|field| !field.1.is_empty());
        Ok(form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish())
    }

    fn check(&self) -> Result<()> {
        let bounds =
            [&self.partition, &self.start_partition, &self.start_row, &self.end_partition, &self.end_row];
        let mut texts = bounds.into_iter().chain([&self.table, &self.policy, &self.ip_range]).flatten();
        if texts.any(|text| text.is_empty() || text.contains('\n')) {
            bail!(
                InvalidArgument,
                "a token cannot have a table, key or policy that is empty or has a line break"
            );
        }
        if self.ip_range.as_deref().is_some_and(|range| parse_addresses(range).is_none_or(|it| it.is_empty()))
        {
            bail!(
                InvalidArgument,
                "ipRange must be an address, or the first and the last with a hyphen between"
            );
        }
        let [start, end] = [&self.start_partition, &self.end_partition].map(|it| it.is_some());
        match self.partition.is_some() {
            true if start || end => {
                bail!(InvalidArgument, "partition stands for startPartition and endPartition")
            }
            false if self.start_row.is_some() && !start || self.end_row.is_some() && !end => {
                bail!(InvalidArgument, "a bound on the row key needs one on the partition key")
            }
            _ if self.policy.is_none() && (self.permissions.is_none() || self.expires_on.is_none()) => {
                bail!(InvalidArgument, "a token needs permissions and an expiry, or a policy that has them")
            }
            _ if self.table.is_some() && self.resource_types.is_some() => {
                bail!(InvalidArgument, "resourceTypes are for a token with no table")
            }
            _ => Ok(()),
        }
    }
}

fn bound(input: Input<'_>) -> Result<String> {
    use base64::Engine;
    match (input.value(), input.value().as_integer()) {
        (_, Some(number)) => Ok(number.to_string()),
        (Value::Binary(bytes), _) => Ok(base64::engine::general_purpose::STANDARD.encode(bytes)),
        _ => input.string(),
    }
}

fn in_order(given: &str, known: &str, name: &str) -> Result<String> {
    if given.is_empty() || !given.chars().all(|letter| known.contains(letter)) {
        bail!(InvalidArgument, "{name} must be some of the letters {known}, not {}", quoted(given));
    }
    Ok(known.chars().filter(|&letter| given.contains(letter)).collect())
}
