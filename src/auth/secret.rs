//! Tablestore's signatures. The access key's id is the account's name, and its secret a key as it is written.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use sha2::Sha256;

use super::{Account, Credential};
use crate::error;
use crate::model::Result;

/// What a version 4 key is derived for.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub date: &'a str,
    pub region: &'a str,
}

/// Both are ready for their text.
#[derive(Clone)]
pub struct SigningKey(Arc<(Hmac<Sha1>, Hmac<Sha256>)>);

fn keyed<M: KeyInit>(key: &[u8]) -> M {
    #[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
    M::new_from_slice(key).expect("a key of any length")
}

impl SigningKey {
    pub(super) fn new(secret: &str) -> Self {
        Self(Arc::new((keyed(secret.as_bytes()), keyed(secret.as_bytes()))))
    }

    fn derive(secret: &str, Scope { date, region }: Scope<'_>) -> Self {
        let step = |key: Vec<u8>, text| {
            keyed::<Hmac<Sha256>>(&key).chain_update(text).finalize().into_bytes().to_vec()
        };
        let key = [date, region, "ots", "aliyun_v4_request"]
            .into_iter()
            .fold(format!("aliyun_v4{secret}").into(), step);
        Self::new(&STANDARD.encode(key))
    }

    fn has_signed(&self, text: &[u8], signature: &[u8], is_version_4: bool) -> bool {
        match is_version_4 {
            true => self.0.1.clone().chain_update(text).chain_update("ots").verify_slice(signature).is_ok(),
            false => self.0.0.clone().chain_update(text).verify_slice(signature).is_ok(),
        }
    }

    pub fn sign_response(&self, text: &[u8]) -> String {
        STANDARD.encode(self.0.0.clone().chain_update(text).finalize().into_bytes())
    }
}

impl Account {
    pub fn check_secret(
        &self,
        id: &str,
        (text, signature): (&[u8], &str),
        scope: Option<Scope<'_>>,
        date: Option<i64>,
        now: i64,
    ) -> Result<Credential> {
        let signature = STANDARD.decode(signature).unwrap_or_default();
        let mut keys = self.keys.iter().map(|key| {
            scope.map_or_else(|| key.signing_key.clone(), |scope| SigningKey::derive(&key.secret, scope))
        });
        let key =
            keys.find(|key| key.has_signed(text, &signature, scope.is_some())).filter(|_| id == self.name);
        let key = key.ok_or_else(|| {
            error!(Unauthenticated, "the signature was not made with a key of account {}", self.name)
        })?;
        Credential::of_owner(date, now).map(|credential| Credential { signing_key: Some(key), ..credential })
    }
}
