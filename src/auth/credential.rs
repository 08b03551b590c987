//! Checks signatures. No message here quotes a token or a key.

use std::net::IpAddr;
use std::sync::Arc;

use xxhash_rust::xxh64::xxh64;

use super::AccountKey;
use super::sas::{Sas, parse_addresses};
use crate::model::Result;
use crate::model::access::{Policy, Reach};
use crate::model::time::parse_time;
use crate::{bail, error};

/// How far the date of a request that is signed with a key may be from the present.
const KEY_SIGNATURE_MILLIS: i64 = 15 * 60 * 1000;

#[derive(Clone)]
pub struct Account {
    pub name: String,
    /// Either signs, so that one can be replaced while the other is in use.
    pub keys: Vec<AccountKey>,
}

#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub is_secure: bool,
}

#[derive(Clone)]
pub(super) enum Subject {
    Key,
    Account { resource_types: String },
    Table { name: String, reach: Option<Arc<Reach>> },
}

/// What a request has proved. Its times and its policy are still to be checked.
#[derive(Clone)]
pub struct Credential {
    pub(super) subject: Subject,
    /// As the token has them. The name is that of the stored policy, or empty.
    pub(super) terms: Policy,
    /// The same for all requests with one token.
    pub client: u64,
    /// For the response.
    #[cfg(feature = "tablestore")]
    pub signing_key: Option<super::SigningKey>,
}

impl Credential {
    fn new(subject: Subject, terms: Policy, client: u64) -> Self {
        Self {
            subject,
            terms,
            client,
            #[cfg(feature = "tablestore")]
            signing_key: None,
        }
    }

    /// For a request with this `date` that was signed with a key.
    pub(super) fn of_owner(date: Option<i64>, now: i64) -> Result<Self> {
        if date.is_none_or(|date| (date - now).abs() > KEY_SIGNATURE_MILLIS) {
            bail!(
                Unauthenticated,
                "the request's date is missing, or more than 15 minutes from the server's"
            );
        }
        Ok(Self::new(Subject::Key, Policy::default(), 0))
    }
}

impl Account {
    fn check_signature(&self, text: &str, signature: &str) -> Result<()> {
        if self.keys.iter().fold(false, |found, key| found | key.has_signed(text, signature)) {
            return Ok(());
        }
        bail!(Unauthenticated, "the signature was not made with a key of account {}", self.name)
    }

    /// `authorization` is the header's value after its scheme, and `text` what that scheme signs.
    pub fn check_key(
        &self,
        authorization: &str,
        text: &str,
        date: Option<i64>,
        now: i64,
    ) -> Result<Credential> {
        let signature = authorization.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix(':'));
        self.check_signature(text, signature.unwrap_or_default())?;
        Credential::of_owner(date, now)
    }

    pub fn check_token(&self, token: &str, peer: Peer) -> Result<Credential> {
        let sas = Sas::parse(token)?;
        let Some(signature) = sas.get("sig") else { bail!(Unauthenticated, "the request has no token") };
        self.check_signature(&sas.text_to_sign(&self.name), signature)?;
        if let Some(field) = sas.unsigned_field() {
            bail!(
                Unauthenticated,
                "the token has the field {field}, which its kind or version does not sign"
            );
        }
        check_peer(&sas, peer)?;
        let time = |name| {
            let unreadable = || error!(Unauthenticated, "the token's {name} is not a time");
            sas.get(name).map(|text| parse_time(text).ok_or_else(unreadable)).transpose()
        };
        let (name, permissions) =
            (sas.get("si").unwrap_or_default().to_owned(), sas.get("sp").map(str::to_owned));
        let terms = Policy { name, permissions, starts_on: time("st")?, expires_on: time("se")? };
        Ok(Credential::new(subject(&sas)?, terms, xxh64(signature.as_bytes(), 0)))
    }
}

fn subject(sas: &Sas) -> Result<Subject> {
    let Some(name) = sas.get("tn") else {
        if !sas.get("ss").is_some_and(|services| services.contains('t')) {
            return Err(
                error!(Forbidden, "the token is not for tables").known_as("AuthorizationServiceMismatch")
            );
        }
        return Ok(Subject::Account { resource_types: sas.get("srt").unwrap_or_default().to_owned() });
    };
    let bound = |partition, row| match (sas.get(partition), sas.get(row)) {
        (None, Some(_)) => Err(error!(Unauthenticated, "the token has {row} without {partition}")),
        (partition, row) => Ok(partition.into_iter().chain(row).map(str::to_owned).collect()),
    };
    let reach = Reach { start: bound("spk", "srk")?, end: bound("epk", "erk")? };
    Ok(Subject::Table { name: name.to_owned(), reach: (reach != Reach::default()).then(|| Arc::new(reach)) })
}

fn check_peer(sas: &Sas, peer: Peer) -> Result<()> {
    if !peer.is_secure && sas.get("spr").is_some_and(|protocols| !protocols.split(',').any(|it| it == "http"))
    {
        return Err(
            error!(Forbidden, "the token is for HTTPS only").known_as("AuthorizationProtocolMismatch")
        );
    }
    let Some(range) = sas.get("sip") else { return Ok(()) };
    let address = peer.address.to_canonical();
    match parse_addresses(range) {
        Some(range) if range.contains(&address) => Ok(()),
        _ => Err(error!(Forbidden, "the token is not for the address {address}")
            .known_as("AuthorizationSourceIPMismatch")),
    }
}
