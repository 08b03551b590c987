//! Account keys, and signatures made with them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::error;
use crate::model::Result;

/// Azure's development account, which its documentation publishes.
pub const DEV_ACCOUNT: &str = "devstoreaccount1";
pub const DEV_KEY: &str =
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

/// It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct AccountKey {
    mac: Hmac<Sha256>,
    /// As it is written.
    #[cfg(feature = "tablestore")]
    pub(super) secret: String,
    #[cfg(feature = "tablestore")]
    pub(super) signing_key: super::SigningKey,
}

impl AccountKey {
    pub fn parse(text: &str) -> Result<Self> {
        let bytes = STANDARD.decode(text.trim()).ok().filter(|bytes| bytes.len() >= 16);
        let key = bytes.and_then(|bytes| Hmac::new_from_slice(&bytes).ok());
        let key = key.map(|mac| Self {
            mac,
            #[cfg(feature = "tablestore")]
            secret: text.trim().to_owned(),
            #[cfg(feature = "tablestore")]
            signing_key: super::SigningKey::new(text.trim()),
        });
        key.ok_or_else(|| error!(InvalidArgument, "an account key is base64 of at least 16 bytes"))
    }

    pub fn sign(&self, text: &str) -> String {
        STANDARD.encode(self.mac.clone().chain_update(text).finalize().into_bytes())
    }

    /// Takes the same time wherever the signature is wrong.
    pub fn has_signed(&self, text: &str, signature: &str) -> bool {
        STANDARD
            .decode(signature)
            .is_ok_and(|signature| self.mac.clone().chain_update(text).verify_slice(&signature).is_ok())
    }
}

/// The `Authorization` header for a request to `path` that has `date` as its `x-ms-date`.
pub fn shared_key_lite(account: &str, key: &AccountKey, date: &str, path: &str) -> String {
    format!("SharedKeyLite {account}:{}", key.sign(&format!("{date}\n/{account}{path}")))
}
