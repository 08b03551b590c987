//! The messages of tables, rows, transactions, streams and SQL.

use bytes::Bytes;

use super::{Required, messages};

messages! {
    Empty {}
    Fault { 1 code: string, 2 message: string }
    Units { 1 read: int32?, 2 write: int32? }
    Capacity { 1 units: Units }
    Named { 1 name: string }

    KeyColumn { 1 name: string, 2 kind: int32, 3 option: int32? }
    DefinedColumn { 1 name: string, 2 kind: int32 }
    TableMeta { 1 name: string, 2 key: [KeyColumn], 3 defined: [DefinedColumn], 4 indexes: [IndexMeta] }
    IndexMeta { 1 name: string, 2 key: [string], 3 covered: [string], 4 update_mode: int32, 5 kind: int32, 6 phase: int32? }
    TableOptions { 1 ttl: int32?, 2 max_versions: int32?, 5 max_version_offset: int64?, 6 allow_update: bool? }
    Throughput { 1 units: Units, 2 last_increase: int64 }
    Encryption { 1 is_enabled: bool }
    CreateTable {
        1 meta: TableMeta?, 2 throughput: Capacity?, 3 options: TableOptions?, 5 stream: StreamSpec?,
        6 encryption: Encryption?, 7 indexes: [IndexMeta]
    }
    UpdateTable { 1 table: string, 2 throughput: Capacity?, 3 options: TableOptions?, 4 stream: StreamSpec? }
    UpdatedTable { 1 throughput: Throughput, 2 options: TableOptions, 3 stream: StreamDetails? }
    DescribedTable {
        1 meta: TableMeta, 2 throughput: Throughput, 3 options: TableOptions, 4 status: int32,
        5 stream: StreamDetails?, 7 encryption: Encryption?, 8 indexes: [IndexMeta]
    }
    TableNames { 1 names: [string] }
    CreateIndex { 1 table: string, 2 meta: IndexMeta? }
    IndexName { 1 table: string, 2 index: string }
    SplitRequest { 1 table: string, 2 size: int64, 3 unit_bytes: int64? }
    SplitLocation { 1 location: string, 2 repeat: sint64 }
    SplitPoints { 1 consumed: Capacity, 2 key: [KeyColumn], 3 points: [bytes], 4 locations: [SplitLocation] }

    Filter { 1 kind: int32, 2 body: bytes }
    Extraction { 1 regex: string, 2 cast: int32? }
    ColumnFilter {
        1 comparator: int32, 2 column: string, 3 value: bytes, 4 drops_missing: bool, 5 newest_only: bool,
        6 extraction: Extraction?
    }
    CompositeFilter { 1 combinator: int32, 2 filters: [Filter] }
    PageFilter { 1 offset: int32, 2 limit: int32 }

    TimeRange { 1 start: int64?, 2 end: int64?, 3 exactly: int64? }
    GetRow {
        1 table: string, 2 key: bytes, 3 columns: [string], 4 time: TimeRange?, 5 max_versions: int32?, 7 filter: bytes?,
        8 start_column: string?, 9 end_column: string?, 11 transaction: string?
    }
    GotRow { 1 consumed: Capacity, 2 row: bytes }
    GetRows {
        1 table: string, 2 keys: [bytes], 4 columns: [string], 5 time: TimeRange?, 6 max_versions: int32?, 8 filter: bytes?,
        9 start_column: string?, 10 end_column: string?
    }
    BatchGet { 1 tables: [GetRows] }
    GetRange {
        1 table: string, 2 direction: int32, 3 columns: [string], 4 time: TimeRange?, 5 max_versions: int32?, 6 limit: int32?,
        7 start: bytes, 8 end: bytes, 10 filter: bytes?, 11 start_column: string?, 12 end_column: string?,
        14 transaction: string?
    }
    GotRange { 1 consumed: Capacity, 2 rows: bytes, 3 next: bytes? }

    Condition { 1 existence: int32, 2 filter: bytes? }
    Returning { 1 kind: int32?, 2 columns: [string] }
    WriteRow { 1 table: string, 2 row: bytes, 3 condition: Condition?, 4 returning: Returning?, 5 transaction: string? }
    WrittenRow { 1 consumed: Capacity, 2 row: bytes? }
    RowChange { 1 kind: int32, 2 row: bytes, 3 condition: Condition?, 4 returning: Returning? }
    WriteRows { 1 table: string, 2 rows: [RowChange] }
    BatchWrite { 1 tables: [WriteRows], 2 transaction: string?, 3 is_atomic: bool? }
    RowOutcome { 1 is_ok: bool, 2 error: Fault?, 3 consumed: Capacity?, 4 row: bytes? }
    TableOutcomes { 1 table: string, 2 rows: [RowOutcome] }
    BatchOutcomes { 1 tables: [TableOutcomes] }
    StartTransaction { 1 table: string, 2 key: bytes }

    StreamColumns { 1 kind: int32, 2 names: [string] }
    StreamSpec { 1 is_enabled: bool, 2 hours: int32?, 3 columns: [string], 4 old: StreamColumns?, 5 new: StreamColumns? }
    StreamDetails {
        1 is_enabled: bool, 2 id: string?, 3 hours: int32?, 4 enabled_at: int64?, 5 columns: [string],
        6 old: StreamColumns?, 7 new: StreamColumns?
    }
    ListStreams { 1 table: string? }
    Stream { 1 id: string, 2 table: string, 3 created_at: int64 }
    Streams { 1 streams: [Stream] }
    DescribedStream { 1 id: string, 2 hours: int32, 3 table: string, 4 created_at: int64, 5 status: int32, 6 shards: [Named] }
    GetIterator { 1 stream: string, 2 shard: string, 3 since_micros: int64? }
    GetRecords { 1 iterator: string, 2 limit: int32?, 4 new_row_policy: int32?, 6 old: StreamColumns?, 7 new: StreamColumns? }
    NewRow { 1 exists: bool?, 2 columns: bytes? }
    Record { 1 action: int32, 2 row: bytes, 3 old: bytes?, 6 new_row: NewRow?, 8 new: bytes? }
    Records { 1 records: [Record], 2 next: string?, 3 consumed: Capacity?, 4 may_have_more: bool? }

    SqlQuery { 1 text: string, 2 encoding: int32? }
    TableCapacity { 1 table: string?, 2 consumed: Capacity?, 3 reserved: Capacity? }
    SqlResult { 1 consumed: [TableCapacity], 2 rows: bytes?, 3 encoding: int32?, 4 kind: int32? }
}

impl Capacity {
    pub fn of(read: u64, write: u64) -> Self {
        Self { units: Units { read: Some(read as i32), write: Some(write as i32) } }
    }
}
