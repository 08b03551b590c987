//! Opaque, URL-safe cursors: page tokens and tunnel positions.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh64::xxh64;

use crate::error;
use crate::model::Result;
use crate::model::codec::serialize;

/// `scope` identifies what the token is good for. It seeds a checksum, which catches mistakes and
/// is no secret: a cursor only ever narrows what its call could read anyway.
pub fn seal(state: &impl Serialize, scope: u64) -> String {
    let mut bytes = serialize(state);
    bytes.extend((xxh64(&bytes, scope) as u32).to_le_bytes());
    URL_SAFE_NO_PAD.encode(bytes)
}

/// Anyone can work out the checksum, so a fuzzer is let past it.
#[allow(unexpected_cfgs, reason = "tests/fuzz sets it")]
pub fn open<T: DeserializeOwned>(token: &str, scope: u64, owner: &str) -> Result<T> {
    let bytes = URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
    let state = bytes
        .split_last_chunk()
        .filter(|(state, sum)| cfg!(fuzzing) || xxh64(state, scope) as u32 == u32::from_le_bytes(**sum));
    let state = state.and_then(|(state, _)| postcard::from_bytes(state).ok());
    state.ok_or_else(|| error!(InvalidToken, "the token is damaged, or does not come from this {owner}"))
}
