//! Every limit on input. `docs/errors.md` lists them for users.

pub const KEY_COLUMNS: usize = 4;
/// UTF-16 code units of a string, or bytes of a binary.
pub const KEY_LENGTH: usize = 1024;
pub const VALUE_BYTES: usize = 2 << 20;
/// Arrays and objects within a value, and `$and`, `$or` and `$not` within a filter.
pub const NESTING: usize = 32;
/// A whole request: a filter at its deepest, holding a value at its deepest, in a batch.
pub const REQUEST_NESTING: usize = 128;
pub const COLUMN_NAME_BYTES: usize = 4096;
/// Tables, indexes and tunnels.
pub const NAME_BYTES: usize = 255;

pub const BATCH_OPERATIONS: usize = 1000;
pub const BATCH_BYTES: usize = 4 << 20;
/// With its index entries and its outbox. WebAssembly's 4 GiB have to hold several copies.
pub const COMMIT_BYTES: usize = 560 << 20;
/// A range delete commits this many rows at a time.
pub const RANGE_DELETE_ROWS: usize = 100_000;

pub const FILTER_TESTS: usize = 10_000;
pub const FILTER_PATTERNS: usize = 32;
pub const PATTERN_BYTES: usize = 4096;
pub const ORDER_COLUMNS: usize = 16;

pub const INDEXES: usize = 64;
pub const INDEX_COLUMNS: usize = 4;
pub const COVERED_COLUMNS: usize = 256;
pub const SEARCH_INDEXES: usize = 16;
pub const SEARCH_FIELDS: usize = 1000;
pub const SEARCH_NESTING: usize = 5;
pub const GRAM_LETTERS: usize = 10;
pub const DIMENSIONS: usize = 4096;
pub const TUNNELS: usize = 64;
pub const TUNNEL_CHANNELS: usize = 64;
pub const SPLITS: usize = 10_000;
pub const POLICIES: usize = 5;
pub const CORS_RULES: usize = 5;

/// The body of a request to a server, once decompressed.
pub const REQUEST_BYTES: usize = 32 << 20;
/// One write to a synced table, which has to fit a request.
pub const SYNCED_WRITE_BYTES: usize = 30 << 20;
/// The keys, rows or operations of one call to a server.
pub const REQUEST_ITEMS: usize = 250_000;
/// The calls, writes or topics of one request to a server.
pub const REQUEST_CALLS: usize = 4096;
/// A search or a statement on a server.
pub const CALL_MILLIS: f64 = 30_000.0;
pub const RESPONSE_BYTES: usize = 128 << 20;
/// The reads of a transaction on a synced table, which the server makes again.
pub const SYNCED_READS: usize = 1000;

/// The largest integer that a JavaScript number holds exactly.
pub const SAFE_INTEGER: i64 = (1 << 53) - 1;
/// The last moment that a JavaScript `Date` can show, in milliseconds.
pub const LATEST_TIME: i64 = 8_640_000_000_000_000;
pub const SECONDS: std::ops::RangeInclusive<i64> = 1..=LATEST_TIME / 1000;
pub const CACHE_BYTES: std::ops::RangeInclusive<i64> = (256 << 10)..=(2 << 30);
