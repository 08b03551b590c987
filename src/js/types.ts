// The shapes of the public API's arguments and results. The pages in `docs/` explain them.

import type { TabletideError } from "./errors.js";
import type { EncryptionKey, WasmSource } from "./instance.js";
import type { SearchIndexSpec } from "./search-types.js";
import type { KeyValue, Value } from "./values.js";

export type Row = Record<string, Value | undefined>;
export type Column<R> = keyof R & string;
/** The key columns. Others may be present, and are ignored. */
export type Key<R> = Partial<R>;
/** A `Date`, or milliseconds since 1970. */
export type Time = Date | number;

export type KeyType = "string" | "integer" | "binary" | "autoIncrement";

export interface IndexSpec<R = Row> {
  /** One to four columns. The index is local if the first is the partition key. */
  key: readonly Column<R>[];
  /** Columns to copy into the index, so that a query for them alone reads no rows. */
  include?: readonly Column<R>[];
}

export interface TableSettings<R = Row> {
  maxVersions?: number;
  ttlSeconds?: number | null;
  maxVersionOffsetSeconds?: number | null;
  allowUpdates?: boolean;
  /** Queues every write for `db.sync()`. */
  synced?: boolean;
  indexes?: Record<string, IndexSpec<R>>;
  searchIndexes?: Record<string, SearchIndexSpec>;
}

export interface TableSpec<R = Row> extends TableSettings<R> {
  /** One to four columns in order, of which the first is the partition key. */
  key: { [C in Column<R>]?: KeyType };
}

export interface TableChange extends TableSettings {
  dropIndexes?: readonly string[];
  dropSearchIndexes?: readonly string[];
}

declare const rowType: unique symbol;

export interface TableDefinition<R> extends TableSpec {
  readonly [rowType]?: R;
}

export type Tables = Record<string, TableSpec>;
export type RowOf<T> = typeof rowType extends keyof T ? NonNullable<T[typeof rowType]> : Row;

export interface TableDescription {
  name: string;
  key: Record<string, KeyType>;
  maxVersions: number;
  ttlSeconds: number | null;
  maxVersionOffsetSeconds: number | null;
  allowUpdates: boolean;
  synced: boolean;
  indexes: Record<string, { key: string[]; include?: string[]; local: boolean; ready: boolean }>;
  searchIndexes: Record<string, SearchIndexSpec>;
  tunnels: Record<string, Required<TunnelOptions>>;
}

export interface OpenOptions<T extends Tables = Tables> {
  /** Tables and indexes that are missing are added. Nothing is ever dropped or lowered. */
  tables?: T;
  /** `"relaxed"` may lose the last commits if the device loses power. */
  durability?: "strict" | "relaxed";
  cacheBytes?: number;
  /** `"memory"` saves nothing, and shares nothing with another `open`. */
  storage?: "indexeddb" | "memory";
  /** Encrypts all that is saved. A database is encrypted from its creation, or never. */
  encryptionKey?: EncryptionKey;
  /** The clock for versions and expiry. */
  now?: () => number;
  /** Called when the browser turns out to have wiped the database, which carries on empty. */
  onCleared?: () => void;
  /** Where to get the engine, if it is not beside the script. */
  wasm?: WasmSource;
}

export interface Operators<V> {
  eq?: V;
  ne?: V;
  gt?: V;
  gte?: V;
  lt?: V;
  lte?: V;
  in?: readonly V[];
  prefix?: string | Uint8Array;
  exists?: boolean;
  regex?: RegExp | string;
  passIfMissing?: boolean;
  anyVersion?: boolean;
}

/** Compares the first group of `capture`, or its whole match, in the string's place. */
export interface Captured extends Operators<string | number | bigint> {
  capture: RegExp | string;
  cast?: "string" | "integer" | "number";
}

type Test<V> = Exclude<V, undefined> | RegExp | Operators<Exclude<V, undefined>> | Captured;

export type Where<R = Row> = string extends keyof R
  ? { [column: string]: Test<Value> | Where | readonly Where[] }
  : { [C in Column<R>]?: Test<R[C]> } & {
      $and?: readonly Where<R>[];
      $or?: readonly Where<R>[];
      $not?: Where<R>;
    };

/** From `start` up to but not including `end`. */
export interface TimeRange {
  start?: Time;
  end?: Time;
}

export interface GetOptions<R = Row> {
  /** The key columns always come back. */
  select?: readonly Column<R>[];
  timeRange?: TimeRange;
}

export type OrderTerm<R> = Column<R> | { [C in Column<R>]?: "asc" | "desc" };

export interface QueryOptions<R = Row> extends GetOptions<R> {
  where?: Where<R>;
  orderBy?: OrderTerm<R> | readonly OrderTerm<R>[];
  reverse?: boolean;
  limit?: number;
  /** Reads the rows that have all this index's columns, by default in its order. */
  index?: string;
}

export interface Page<R> {
  rows: R[];
  /** Pass it to `page` for the next one. Absent on the last. */
  token?: string;
}

export interface ColumnsOptions {
  from?: string;
  /** Not included. */
  to?: string;
  offset?: number;
  limit?: number;
  timeRange?: TimeRange;
}

export interface ColumnPage<R> {
  row: Partial<R>;
  /** The `from` of the next page. Absent on the last. */
  next?: string;
}

export interface RowWithMeta<R> {
  row: R;
  etag: string;
  /** Of the last write, in milliseconds. */
  timestamp: number;
}

export interface CellAddress {
  column: string;
  version: number;
}

export interface Cell extends CellAddress {
  value: Value;
}

export interface Condition<R = Row> {
  ifMatch?: string;
  ifExists?: boolean;
  if?: Where<R>;
}

export interface WriteOptions<R = Row> extends Condition<R> {
  version?: Time;
}

export interface Changes<R = Row> {
  set?: Partial<R>;
  increment?: { [C in Column<R>]?: number | bigint };
  remove?: readonly string[];
  /** Values, each with a version of its own. */
  cells?: readonly Cell[];
  removeVersions?: readonly CellAddress[];
}

export type Operation<R = Row> =
  | (({ put: R } | { insert: R } | { merge: Partial<R> } | ({ update: Key<R> } & Changes<R>)) &
      WriteOptions<R>)
  | ({ delete: Key<R> } & Condition<R>);

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- No other index signature admits an interface.
export type TableOperation = Operation<Record<string, any>> & { table: string };

export interface Written<R = Row> {
  key: Key<R>;
  etag: string;
}

export interface Updated<R = Row> {
  key: Key<R>;
  /** Absent if the write left no row. */
  etag?: string;
  /** The new values of the columns that were incremented. */
  values?: Record<string, number | bigint>;
}

export type OperationResult = ({ ok: true } & Updated) | { ok: false; error: TabletideError };

export interface TunnelOptions {
  mode?: "full" | "incremental" | "fullThenIncremental";
  channels?: number;
  oldValues?: boolean;
  retentionSeconds?: number;
}

export interface TunnelRecord<R = Row> {
  type: "put" | "update" | "delete";
  /** Rises in commit order. Absent in the full phase. */
  sequence?: number;
  timestamp: number;
  key: Key<R>;
  /** The key and the columns that were written. */
  row: Partial<R>;
  /** With `remove` and `removeVersions`, what `update` takes to repeat the change exactly. */
  cells: Cell[];
  remove: string[];
  removeVersions: CellAddress[];
  old?: R;
}

export interface Explanation {
  access: "point" | "partition" | "range" | "index" | "table";
  index?: string;
  covered: boolean;
  sorted: boolean;
  ranges: number;
  rowsScanned: number;
  rowsReturned: number;
  readUnits: number;
}

export interface TableStats {
  name: string;
  rows: number;
  partitions: number;
  bytes: number;
  indexBytes: number;
  changeLogBytes: number;
  /** `mistyped` counts, by field, the rows that have a value of the wrong type for it. */
  searchIndexes: { name: string; rows: number; segments: number; mistyped: Record<string, number> }[];
  readUnits: number;
  writeUnits: number;
  largestPartitions: { partition: KeyValue; rows: number; bytes: number }[];
  hottestPartitions: { partition: KeyValue; operations: number }[];
}

export interface Stats {
  storedBytes: number;
  logBytes: number;
  garbageBytes: number;
  cache: { bytes: number; limitBytes: number; hits: number; misses: number };
  compaction: { runs: number; flushes: number; merges: number; writtenBytes: number; lastError?: string };
  /** For the whole origin, where the browser tells. */
  quota?: { usedBytes: number; limitBytes: number; persisted: boolean };
  tables: TableStats[];
}

export interface Finding {
  kind:
    | "hotPartition"
    | "appendOnly"
    | "tableScan"
    | "lowDensity"
    | "wideRead"
    | "singleWrites"
    | "readThenWrite";
  table: string;
  message: string;
  remedy: string;
  /** The key of an index that would help. */
  index?: string[];
}
