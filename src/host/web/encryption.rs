//! Encryption at rest: AES-256-GCM on whole records, by the browser's own implementation.
//!
//! ```text
//! record: random nonce, 12 bytes | ciphertext | tag, 16 bytes
//! ```
//!
//! Records are sealed with a random key of the database's own, which is stored sealed with the
//! user's. A record names its own number inside, so one that has been moved is refused too.

use js_sys::{Array, Promise, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{AesGcmParams, Crypto, CryptoKey, SubtleCrypto};

use crate::model::{Error, Result};
use crate::{bail, error};

const ALGORITHM: &str = "AES-GCM";
const KEY_BYTES: u32 = 32;
const NONCE_BYTES: u32 = 12;
const ENVELOPE: &str = "envelope";

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(thread_local_v2, js_name = crypto)]
    static CRYPTO: Crypto;
}

fn random_bytes(count: u32) -> Uint8Array {
    let bytes = Uint8Array::new_with_length(count);
    CRYPTO.with(|crypto| crypto.get_random_values_with_array_buffer_view(&bytes).unwrap_throw());
    bytes
}

async fn outcome(started: std::result::Result<Promise, JsValue>) -> Option<JsValue> {
    JsFuture::from(started.ok()?).await.ok()
}

pub fn not_encrypted() -> Error {
    error!(WrongKey, "the database is not encrypted; to encrypt it, export it and import that into a new one")
}

pub struct Cipher {
    subtle: SubtleCrypto,
    key: CryptoKey,
}

impl Cipher {
    /// Of 32 bytes, or of a `CryptoKey`.
    pub async fn new(key: JsValue) -> Result<Self> {
        let subtle = CRYPTO.with(Crypto::subtle);
        if subtle.is_undefined() {
            bail!(StorageUnavailable, "the browser encrypts only for pages on HTTPS or localhost");
        }
        let key = match key.dyn_ref::<Uint8Array>().filter(|bytes| bytes.length() == KEY_BYTES) {
            Some(bytes) => {
                let uses = Array::of2(&"encrypt".into(), &"decrypt".into());
                outcome(subtle.import_key_with_str("raw", bytes, ALGORITHM, false, &uses)).await
            }
            None => Some(key),
        };
        Ok(Self { subtle, key: key.and_then(|key| key.dyn_into().ok()).ok_or_else(unfit_key)? })
    }

    /// `place` is authenticated with the record.
    fn parameters(place: &str, nonce: &Uint8Array) -> AesGcmParams {
        let parameters = AesGcmParams::new(ALGORITHM, nonce);
        parameters.set_additional_data(&Uint8Array::from(place.as_bytes()));
        parameters
    }

    pub async fn seal(&self, place: &str, records: &[Vec<u8>]) -> Result<Vec<JsValue>> {
        let start = |record: &Vec<u8>| {
            let nonce = random_bytes(NONCE_BYTES);
            (
                self.subtle.encrypt_with_object_and_u8_array(
                    &Self::parameters(place, &nonce),
                    &self.key,
                    record,
                ),
                nonce,
            )
        };
        // All are started first, so that the browser works on them side by side.
        let (started, mut sealed): (Vec<_>, _) = (records.iter().map(start).collect(), Vec::new());
        for (started, nonce) in started {
            let body = Uint8Array::new(&outcome(started).await.ok_or_else(unfit_key)?);
            let record = Uint8Array::new_with_length(NONCE_BYTES + body.length());
            record.set(&nonce, 0);
            record.set(&body, NONCE_BYTES);
            sealed.push(record.into());
        }
        Ok(sealed)
    }

    /// Gives a promise, for [`unsealed`].
    pub fn start_unsealing(&self, place: &str, record: JsValue) -> JsValue {
        let start = |record: Uint8Array| {
            let (nonce, body) =
                (record.subarray(0, NONCE_BYTES), record.subarray(NONCE_BYTES, record.length()));
            self.subtle.decrypt_with_object_and_buffer_source(
                &Self::parameters(place, &nonce),
                &self.key,
                &body,
            )
        };
        // A failure that nobody is waiting for yet must not be reported as uncaught.
        let promise =
            record.dyn_into().and_then(start).map(|promise| Promise::all_settled(&Array::of1(&promise)));
        promise.map_or(JsValue::UNDEFINED, Into::into)
    }

    async fn unseal(&self, record: JsValue) -> Vec<u8> {
        unsealed(vec![self.start_unsealing(ENVELOPE, record)]).await.concat()
    }
}

/// A record that has been altered comes back empty, and so fails its checksum.
pub async fn unsealed(promises: Vec<JsValue>) -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    for promise in promises {
        let settled = outcome(promise.dyn_into()).await.map(|all| Array::from(&all).get(0));
        let plain =
            settled.and_then(|it| js_sys::Reflect::get(&it, &"value".into()).ok()).filter(JsValue::is_object);
        records.push(plain.map_or(Vec::new(), |plain| Uint8Array::new(&plain).to_vec()));
    }
    records
}

fn unfit_key() -> Error {
    error!(
        InvalidArgument,
        "encryptionKey must be a Uint8Array of 32 bytes, or an AES-GCM CryptoKey that may encrypt and decrypt"
    )
}

/// A database's own key.
pub struct Vault {
    pub cipher: Cipher,
    secret: Vec<u8>,
}

impl Vault {
    pub async fn new_envelope(key: &Cipher) -> Result<JsValue> {
        wrap(random_bytes(KEY_BYTES).to_vec(), key).await
    }

    pub async fn envelope(&self, key: &Cipher) -> Result<JsValue> {
        wrap(self.secret.clone(), key).await
    }

    pub async fn unlock(envelope: Option<JsValue>, key: Option<Cipher>) -> Result<Option<Self>> {
        let secret = match (envelope, key) {
            (None, None) => return Ok(None),
            (None, Some(_)) => return Err(not_encrypted()),
            (Some(_), None) => bail!(WrongKey, "the database is encrypted, and needs its encryptionKey"),
            (Some(envelope), Some(key)) => key.unseal(envelope).await,
        };
        if secret.is_empty() {
            bail!(WrongKey, "the database is encrypted with another key");
        }
        Ok(Some(Self { cipher: Cipher::new(Uint8Array::from(&secret[..]).into()).await?, secret }))
    }
}

/// Opens it again, since a key that can only encrypt would lock the database for good.
async fn wrap(secret: Vec<u8>, key: &Cipher) -> Result<JsValue> {
    let secret = [secret];
    let sealed = key.seal(ENVELOPE, &secret).await?.pop().unwrap_or_default();
    (key.unseal(sealed.clone()).await == secret[0]).then_some(sealed).ok_or_else(unfit_key)
}
