//! SQL: a statement's [`syntax`] becomes a [`plan`], which is [`run`] on one view.

mod call;
mod change;
mod datum;
mod expression;
mod functions;
mod inspect;
mod output;
mod plan;
mod prepared;
mod run;
mod statements;
mod syntax;
mod watch;

pub use call::{Call, Need};
pub use functions::to_json;
pub use statements::Statements;
#[cfg(feature = "tablestore")]
pub use syntax::mapping::{Definition, Mapping};
pub use syntax::statement_length;
