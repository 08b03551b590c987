//! The messages of search indexes. A `body` is another message, which its `kind` names.

use bytes::Bytes;

use super::tables::{Capacity, IndexName, Named};
use super::{Required, messages};

messages! {
    VectorOptions { 1 data_type: int32?, 2 dimensions: int32?, 3 metric: int32? }
    FieldSchema {
        1 name: string, 2 kind: int32, 3 index_options: int32?, 4 analyzer: string?, 5 is_indexed: bool?, 6 is_sorted: bool?,
        7 is_stored: bool?, 8 fields: [FieldSchema], 9 is_array: bool?, 10 analyzer_options: bytes?, 11 is_virtual: bool?,
        12 sources: [string], 13 date_formats: [string], 14 is_highlighted: bool?, 15 vector: VectorOptions?,
        16 json_kind: int32?, 17 similarity: int32?
    }
    GramOptions { 1 shortest: int32?, 2 longest: int32? }
    IndexSetting { 1 shards: int32?, 2 routing: [string], 3 routing_size: int32? }
    IndexSchema { 1 fields: [FieldSchema], 2 setting: IndexSetting?, 3 sort: Sort? }
    CreateSearchIndex { 1 table: string, 2 index: string, 3 schema: IndexSchema?, 4 source: string?, 5 ttl: int32? }
    SearchIndexes { 1 indexes: [IndexName] }
    SyncState { 1 phase: int32, 2 timestamp: int64 }
    Metering { 1 bytes: int64, 2 rows: int64, 3 reserved_reads: int64, 4 timestamp: int64 }
    IndexStatus { 1 status: int32 }
    DescribedSearchIndex {
        1 schema: IndexSchema, 2 sync: SyncState?, 3 metering: Metering?, 4 sibling: string?, 6 created_at: int64,
        7 ttl: int32, 8 status: IndexStatus?
    }

    Query { 1 kind: int32, 2 body: bytes }
    Match { 1 field: string, 2 text: string, 3 least: int32?, 4 operator: int32?, 5 weight: float?, 6 least_text: string? }
    TextQuery { 1 field: string, 2 text: string, 3 weight: float?, 4 slop: int32? }
    Terms { 1 field: string, 2 values: [bytes], 3 weight: float? }
    RangeQuery { 1 field: string, 2 from: bytes?, 3 to: bytes?, 4 includes_from: bool, 5 includes_to: bool }
    Bool { 1 must: [Query], 2 must_not: [Query], 3 filter: [Query], 4 should: [Query], 5 least: int32?, 6 least_text: string?, 7 weight: float? }
    Queries { 1 queries: [Query], 2 tie_breaker: float?, 3 weight: float? }
    FieldScore { 1 query: Query, 2 field: Named }
    FieldFactor { 1 field: string, 2 factor: float?, 3 modifier: int32?, 4 missing: double? }
    Span { 1 count: int32, 2 unit: int32 }
    DateDecay { 1 origin_millis: int64?, 2 origin_text: string?, 3 scale: Span, 4 offset: Span? }
    NumberDecay { 1 origin: double, 2 scale: double, 3 offset: double? }
    GeoDecay { 1 origin: string, 2 scale: double, 3 offset: double? }
    Decay { 1 field: string, 2 curve: int32?, 3 kind: int32, 4 body: bytes, 5 decay: double? }
    Function { 1 field: FieldFactor?, 2 random: bytes?, 3 decay: Decay?, 4 weight: float?, 5 filter: Query? }
    Functions { 1 query: Query?, 2 functions: [Function], 3 score_mode: int32?, 4 boost_mode: int32?, 5 min: float?, 6 max: float? }
    Nested { 1 path: string, 2 query: Query, 3 score_mode: int32?, 4 weight: float?, 5 inner_hits: InnerOptions? }
    InnerOptions { 1 sort: Sort?, 2 offset: int32?, 3 limit: int32?, 4 highlight: Highlight? }
    GeoBox { 1 field: string, 2 top_left: string, 3 bottom_right: string }
    GeoDistance { 1 field: string, 2 center: string, 3 meters: double }
    GeoPolygon { 1 field: string, 2 points: [string] }
    Nearest { 1 field: string, 2 count: int32, 4 vector: [float], 5 filter: Query?, 6 weight: float?, 7 min_score: float? }

    Order { 1 order: int32? }
    NestedFilter { 1 path: string, 2 query: Query }
    FieldSort { 1 field: string, 2 order: int32?, 3 mode: int32?, 4 nested_filter: NestedFilter?, 5 missing: bytes?, 6 missing_field: string? }
    DistanceSort { 1 field: string, 2 points: [string], 3 order: int32?, 4 mode: int32?, 5 measure: int32?, 6 nested_filter: NestedFilter? }
    Sorter { 1 field: FieldSort?, 2 distance: DistanceSort?, 3 score: Order?, 4 key: Order?, 5 document: Order? }
    Sort { 1 sorters: [Sorter] }
    HighlightField { 1 field: string, 2 fragments: int32?, 3 size: int32?, 4 before: string?, 5 after: string?, 6 order: int32? }
    Highlight { 1 fields: [HighlightField], 2 encoder: int32? }
    SearchQuery {
        1 offset: int32?, 2 limit: int32?, 4 query: Query?, 5 collapse: Named?, 6 sort: Sort?, 8 wants_total: bool?, 9 token: bytes?,
        10 metrics: Aggregations?, 11 groupings: Aggregations?, 12 highlight: Highlight?
    }
    Token { 1 position: string, 2 sort: Sort }
    Columns { 1 kind: int32?, 2 names: [string] }
    Search { 1 table: string, 2 index: string, 3 columns: Columns?, 4 body: bytes? }
    Fragments { 1 field: string, 2 fragments: [string] }
    Highlights { 1 fields: [Fragments] }
    Hit { 3 score: double?, 4 highlights: Highlights?, 5 inner: [InnerHits], 6 offset: int32? }
    InnerHits { 1 path: string, 2 hits: [Hit] }
    Found {
        1 total: int64, 2 rows: [bytes], 3 is_complete: bool, 5 hits: [Hit], 6 token: bytes?, 7 metrics: bytes?, 8 groupings: bytes?,
        9 consumed: Capacity?, 10 reserved: Capacity?
    }
    ComputeSplits { 1 table: string, 2 index: Named }
    Splits { 1 session: bytes, 2 count: int32 }
    ScanQuery { 1 query: Query?, 2 limit: int32?, 4 token: bytes?, 5 part: int32?, 6 parts: int32? }
    Scan { 1 table: string, 2 index: string, 3 columns: Columns?, 4 session: bytes?, 5 body: bytes? }
    Scanned { 1 rows: [bytes], 2 token: bytes? }

    Aggregation { 1 name: string, 2 kind: int32, 3 body: bytes }
    Aggregations { 1 all: [Aggregation] }
    Metric { 1 field: string, 2 missing: bytes? }
    TopRows { 1 limit: int32?, 2 sort: Sort? }
    Percentiles { 1 field: string, 2 percents: [double], 3 missing: bytes? }
    InnerOrder { 1 name: string, 2 order: int32? }
    GroupSorter { 1 key: Order?, 2 count: Order?, 3 inner: InnerOrder? }
    GroupSort { 1 sorters: [GroupSorter] }
    Interval { 1 from: double?, 2 to: double? }
    Bounds { 1 min: bytes?, 2 max: bytes? }
    Point { 1 lat: double, 2 lon: double }
    ByField { 1 field: string, 2 size: int32?, 3 sort: GroupSort?, 4 metrics: Aggregations?, 5 groupings: Aggregations?, 6 least: int64? }
    ByRange { 1 field: string, 2 ranges: [Interval], 3 metrics: Aggregations?, 4 groupings: Aggregations? }
    ByFilter { 1 filters: [Query], 2 metrics: Aggregations?, 3 groupings: Aggregations? }
    ByDistance { 1 field: string, 2 origin: Point, 3 ranges: [Interval], 4 metrics: Aggregations?, 5 groupings: Aggregations? }
    ByInterval {
        1 field: string, 2 interval: bytes, 3 missing: bytes?, 4 least: int64?, 5 sort: GroupSort?, 6 bounds: Bounds?,
        7 metrics: Aggregations?, 8 groupings: Aggregations?, 9 offset: bytes?
    }
    ByDate {
        1 field: string, 2 interval: Span, 3 bounds: Bounds?, 4 missing: bytes?, 5 least: int64?, 6 zone: string?, 7 sort: GroupSort?,
        8 metrics: Aggregations?, 9 groupings: Aggregations?, 10 offset: Span?
    }
    ByGrid { 1 field: string, 2 precision: int32, 3 size: int32?, 4 metrics: Aggregations?, 5 groupings: Aggregations? }
    ByMany { 1 sources: Aggregations, 2 size: int32?, 4 metrics: Aggregations?, 5 groupings: Aggregations?, 6 token: string?, 7 suggested_size: int32? }

    Real { 1 value: double }
    Whole { 1 value: int64 }
    List { 1 items: [bytes] }
    Percentile { 1 percent: double, 2 value: bytes }
    KeyedGroup { 1 key: bytes, 2 count: int64, 3 metrics: Aggregations?, 4 groupings: Aggregations? }
    DatedGroup { 1 millis: int64, 2 count: int64, 3 metrics: Aggregations?, 4 groupings: Aggregations? }
    RangeGroup { 1 from: double, 2 to: double, 3 count: int64, 4 metrics: Aggregations?, 5 groupings: Aggregations? }
    FilterGroup { 1 count: int64, 2 metrics: Aggregations?, 3 groupings: Aggregations? }
    Cell { 1 top_left: Point, 2 bottom_right: Point }
    GridGroup { 1 key: string, 2 cell: Cell, 3 count: int64, 4 metrics: Aggregations?, 5 groupings: Aggregations? }
    ManyGroup { 1 keys: [string], 2 count: int64, 3 metrics: Aggregations?, 4 groupings: Aggregations?, 5 are_null: [bool] }
    ManyGroups { 1 groups: [ManyGroup], 2 names: [string], 3 token: string? }
}
