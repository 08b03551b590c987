//! The one error type: a stable code, a message that names the cause, and where it lies.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong. The names are public API; `docs/errors.md` explains each. Their positions
/// are stored and sent, so new ones go last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    InvalidArgument,
    InvalidKey,
    InvalidValue,
    InvalidSchema,
    InvalidFilter,
    InvalidToken,
    LimitExceeded,
    CrossPartition,
    TableNotFound,
    IndexNotFound,
    TunnelNotFound,
    AlreadyExists,
    SchemaMismatch,
    ConditionFailed,
    UpdateForbidden,
    Conflict,
    TransactionEnded,
    TunnelExpired,
    Busy,
    QuotaExceeded,
    StorageUnavailable,
    StorageCleared,
    OutcomeUnknown,
    Corrupt,
    UnsupportedFormat,
    Closed,
    Unauthenticated,
    Forbidden,
    Overloaded,
    Unreachable,
    LostInRestore,
    UnsentWrites,
    InvalidSql,
    WrongKey,
    InvalidFile,
    /// Between the edge's objects only.
    Moved,
}

impl Code {
    /// Whether the same call, made again unchanged, is both safe and likely to work.
    pub fn is_retryable(self) -> bool {
        use Code::*;
        matches!(self, Conflict | Busy | StorageUnavailable | StorageCleared | Overloaded | Unreachable)
    }
}

/// Boxed, so that a `Result` in a hot loop stays small.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Details {
    code: Code,
    message: String,
    retryable: bool,
    column: Option<String>,
    index: Option<usize>,
    #[serde(skip)]
    alias: Option<&'static str>,
}

impl Error {
    #[cold]
    pub fn new(code: Code, message: fmt::Arguments<'_>) -> Self {
        let message = message.to_string();
        let retryable = code.is_retryable();
        Self(Box::new(Details { code, message, retryable, column: None, index: None, alias: None }))
    }

    /// Stored data that fails a check. `what` completes "the database is damaged: ...".
    #[cold]
    pub fn corrupt(what: &str) -> Self {
        crate::error!(Corrupt, "the database is damaged: {what}")
    }

    #[cold]
    pub fn in_column(mut self, name: impl AsRef<[u8]>) -> Self {
        self.0.message = format!("column {}: {}", Quoted(name.as_ref()), self.0.message);
        self.0.column = Some(String::from_utf8_lossy(name.as_ref()).into_owned());
        self
    }

    /// Names the position of the row, key or operation at fault in a call that has many.
    #[cold]
    pub fn at_index(mut self, index: usize) -> Self {
        self.0.message = format!("item {index}: {}", self.0.message);
        self.0.index = Some(index);
        self
    }

    /// Gives the finer code that Azure's protocol has for this error.
    #[cold]
    pub fn known_as(mut self, alias: &'static str) -> Self {
        self.0.alias = Some(alias);
        self
    }

    /// For a call that was made in parts: counts from its first item, and says what took effect.
    #[cold]
    pub fn after_items(mut self, written: usize) -> Self {
        if written > 0 {
            self.0.message = format!("after {written} items had been written: {}", self.0.message);
            self.0.index = self.0.index.map(|index| written + index);
        }
        self
    }

    /// For a call that was made of the items at these `positions` of another.
    #[cold]
    pub fn among(mut self, positions: &[usize]) -> Self {
        let Some((at, &position)) = self.0.index.and_then(|at| Some((at, positions.get(at)?))) else {
            return self;
        };
        self.0.message = self.0.message.trim_start_matches(&format!("item {at}: ")).to_owned();
        self.at_index(position)
    }

    /// Names the line of a file that is at fault, which is its `index`.
    #[cold]
    pub fn on_line(mut self, line: usize) -> Self {
        self.0.message = format!("line {line}: {}", self.0.message);
        self.0.index = Some(line);
        self
    }

    pub fn alias(&self) -> Option<&'static str> {
        self.0.alias
    }

    pub fn index(&self) -> Option<usize> {
        self.0.index
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// Shows a name from the caller in a message, cut to a readable length.
pub struct Quoted<'a>(pub &'a [u8]);

pub fn quoted(name: &(impl AsRef<[u8]> + ?Sized)) -> Quoted<'_> {
    Quoted(name.as_ref())
}

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.0[..self.0.len().min(120)];
        let ellipsis = if shown.len() < self.0.len() { "…" } else { "" };
        write!(f, "\"{}{ellipsis}\"", String::from_utf8_lossy(shown))
    }
}

/// Builds an [`Error`] from a [`Code`] variant and a format string.
#[macro_export]
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::model::Error::new($crate::model::Code::$code, format_args!($($message)+))
    };
}

/// Returns early with an [`Error`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error!($($error)+))
    };
}
