//! Search indexes: inverted lists and columns in immutable segments, in the same store as the rows.
//!
//! A write only notes its row's key. A search first brings the [`index`] up to its own snapshot, then
//! runs its [`query`] on one segment at a time, and gives the matches to [`collect`] and [`aggregate`].

mod aggregate;
mod analysis;
mod budget;
mod collect;
mod fields;
mod geo;
mod highlight;
mod index;
mod query;
mod request;
mod run;
mod searcher;

pub use budget::Budget;
#[cfg(feature = "edge")]
pub use index::{outdated, state_key, united};
pub use query::{Wild, fits};
pub use searcher::{Reader, Searcher};
#[cfg(feature = "tablestore")]
pub use {fields::as_date, geo::geohash_bounds};
