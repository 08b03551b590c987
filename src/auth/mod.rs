//! Who may do what. Keys and tokens are Azure Table Storage's, byte for byte.
//!
//! A request's signature is checked as it arrives, which gives a [`Credential`]. When its turn comes,
//! the stored policies make that a [`Grant`], and the grant judges each command.

pub mod cors;
#[cfg(feature = "full")]
mod credential;
#[cfg(feature = "full")]
mod grant;
mod key;
mod sas;
#[cfg(feature = "tablestore")]
mod secret;

#[cfg(feature = "full")]
pub use credential::{Account, Credential, Peer};
#[cfg(feature = "full")]
pub use grant::Grant;
pub use key::{AccountKey, DEV_ACCOUNT, DEV_KEY, shared_key_lite};
pub use sas::Terms;
#[cfg(feature = "tablestore")]
pub use secret::{Scope, SigningKey};
