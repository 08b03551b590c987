// The shapes of the public API's arguments and results. The pages in `docs/` explain them.
//
// `R` is a row, `K` the names of its key columns, and `A` that of the automatic one. `K` is `never` where
// they are not known.

import type { TabletideError } from "./errors.js";
import type { EncryptionKey, WasmSource } from "./instance.js";
import type { SearchIndexSpec } from "./search-types.js";
import type { Double, Guid, KeyValue, Value } from "./values.js";

export type Row = Record<string, Value | undefined>;
export type Column<R> = keyof R & string;

type Numeric = number | bigint;
type Flat<T> = { [C in keyof T]: T[C] } & {};
/** Unlike `Omit`, it keeps the named columns of a row that also takes any other. */
type Without<R, Names> = { [C in keyof R as Exclude<C, Names>]: R[C] };
type Only<R, Names> = Pick<R, Names & keyof R>;
/** What a column holds when it is there. */
export type ValueOf<R, C extends keyof R> = unknown extends R[C] ? Value : Exclude<R[C], undefined>;
/** The columns that may hold a `V`. */
type Holding<R, V> = { [C in Column<R>]: [Extract<ValueOf<R, C>, V>] extends [never] ? never : C }[Column<R>];

/** The key columns. Others may be present, and are ignored. */
export type Key<R = Row, K = never> = [K] extends [never] ? Partial<R> : Only<R, K> & Partial<R>;
/** The key columns and no others. */
export type ExactKey<R = Row, K = never> = [K] extends [never] ? Partial<R> : Flat<Only<R, K>>;
/** A row to put, which may leave out its automatic key column. */
export type NewRow<R = Row, A = never> = [A] extends [never] ? R : Without<R, A> & Partial<Only<R, A>>;
/** A row to merge: its key and any other columns. */
export type PartialRow<R = Row, K = never, A = never> = Key<R, Exclude<K, A>>;
/** A union has no order, so this admits a value of any key column. */
export type Partition<R = Row, K = never> = [K] extends [never] ? KeyValue : KeyValue & R[K & keyof R];

export type Select<R = Row> = readonly Column<R>[] | undefined;

type UnlessUnion<T, All = T> = T extends unknown ? ([All] extends [T] ? T : never) : never;
/** The columns that a list is sure to have. An array, as opposed to a tuple, may lack any. */
type Certain<S, Found = never> = S extends readonly [infer First, ...infer Rest]
  ? Certain<Rest, Found | UnlessUnion<First>>
  : Found;
type Narrowed<R, Sure, Possible> = R extends unknown
  ? string extends Sure | Possible
    ? R
    : Flat<Only<R, Sure> & Partial<Only<R, Exclude<Possible, Sure>>>>
  : never;

/** A row as `select: S` gives it. Where the key is not known, any column that could be in it may be there. */
export type Selected<R, K, S> = S extends readonly (infer Listed)[]
  ? Narrowed<R, Certain<S> | K, Listed | ([K] extends [never] ? Holding<R, KeyValue> : never)>
  : R;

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

interface KeyValues {
  string: string;
  integer: number | bigint;
  binary: Uint8Array;
  autoIncrement: number;
}

/** The key types that suit a column's values. */
type KeyTypeFor<V> = { [T in KeyType]: [Extract<V, KeyValues[T]>] extends [never] ? never : T }[KeyType];

export interface TableSpec<R = Row, K = never, A = never> extends TableSettings<R> {
  /** One to four columns in order, of which the first is the partition key. */
  key: [K] extends [never]
    ? { [C in Column<R>]?: KeyTypeFor<ValueOf<R, C>> }
    : { [C in K & keyof R]: KeyTypeFor<ValueOf<R, C>> & (C extends A ? "autoIncrement" : KeyType) };
}

export interface TableChange extends TableSettings {
  dropIndexes?: readonly string[];
  dropSearchIndexes?: readonly string[];
}

declare const types: unique symbol;

export interface TableDefinition<R, K = never, A = never> extends TableSpec {
  readonly [types]?: { row: R; key: K; automatic: A };
}

export type Tables = Record<string, TableSpec>;

/** A key column that is an optional number can only be the automatic one. */
export type Automatic<R, K> = K extends Holding<R, number> ? (undefined extends R[K] ? K : never) : never;
/** A row that has been read has all its key columns. */
export type Stored<R, K> = [K] extends [never]
  ? R
  : [R] extends [Required<Only<R, K>>]
    ? R
    : R & Required<Only<R, K>>;

type KeyTypes<Columns> = { -readonly [C in keyof Columns]: KeyValues[Columns[C] & KeyType] };
/** What a declaration says of its table. A plain one tells of the key columns alone. */
type Declared<T extends TableSpec> = T extends unknown
  ? typeof types extends keyof T
    ? NonNullable<T[typeof types]>
    : string extends keyof T["key"]
      ? { row: Row; key: never; automatic: never }
      : {
          row: Flat<KeyTypes<T["key"]>> & Row;
          key: keyof T["key"];
          automatic: {
            [C in keyof T["key"]]: T["key"][C] extends "autoIncrement" ? C : never;
          }[keyof T["key"]];
        }
  : never;
type Part<T extends TableSpec, Name> = Declared<T>[Name & keyof Declared<T>];

export type RowOf<T extends TableSpec> = Stored<Part<T, "row">, KeyColumnOf<T>>;
export type KeyColumnOf<T extends TableSpec> = Part<T, "key">;
export type AutomaticOf<T extends TableSpec> = Part<T, "automatic">;
export type KeyOf<T extends TableSpec> = ExactKey<RowOf<T>, KeyColumnOf<T>>;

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

/** `number` and `bigint` compare by value. */
type Equal<V> = V | (number extends V ? Numeric : bigint extends V ? Numeric : never);
/** A bound need not be one of the column's own values. */
type Bound<V> = V extends string
  ? string
  : V extends Numeric | Double
    ? Numeric | Double
    : V extends Date
      ? Date
      : V extends Uint8Array
        ? Uint8Array
        : Extract<V, Guid | boolean | readonly unknown[]>;
type IfText<V, T> = V extends string ? T : never;

export interface Operators<V> {
  eq?: Equal<V>;
  ne?: Equal<V>;
  gt?: Bound<V>;
  gte?: Bound<V>;
  lt?: Bound<V>;
  lte?: Bound<V>;
  in?: readonly Equal<V>[];
  prefix?: Extract<Bound<V>, string | Uint8Array>;
  exists?: boolean;
  regex?: IfText<V, RegExp | string>;
  passIfMissing?: boolean;
  anyVersion?: boolean;
}

/** Compares the first group of `capture`, or its whole match, in the string's place. */
export type Captured = { capture: RegExp | string } & (
  ({ cast?: "string" } & Operators<string>) | ({ cast: "integer" | "number" } & Operators<number>)
);

/** A plain object would be taken for operators, so it needs `eq`. */
type Bare<V> = Extract<V, KeyValue | boolean | null | Date | Guid | Double | readonly unknown[]>;
type Test<V> = Bare<Equal<V>> | Operators<V> | IfText<V, RegExp | Captured>;

interface Logic<R> {
  $and?: readonly Where<R>[];
  $or?: readonly Where<R>[];
  $not?: Where<R>;
}

type Named<R> = { [C in keyof R as string extends C ? never : C]: R[C] };
type Escaped<C> = C extends `$${string}` ? `$${C}` : C;
type Tests<R> = { [C in keyof R as Escaped<C>]?: Test<ValueOf<R, C>> };

export type Where<R = Row> = string extends keyof R
  ? Tests<Named<R>> & Logic<R> & { [column: string]: Test<Value> | Where<R> | readonly Where<R>[] }
  : Tests<Pick<R, keyof R>> & Logic<R>;

/** From `start` up to but not including `end`. */
export interface TimeRange {
  start?: Time;
  end?: Time;
}

export interface GetOptions<R = Row, S = Select<R>> {
  /** The key columns always come back. */
  select?: S;
  timeRange?: TimeRange;
}

export type OrderTerm<R> = Column<R> | { [C in Column<R>]?: "asc" | "desc" };

export interface QueryOptions<R = Row, S = Select<R>> extends GetOptions<R, S> {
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

export interface ColumnPage<R, K = never> {
  row: Key<R, K>;
  /** The `from` of the next page. Absent on the last. */
  next?: string;
}

export interface RowWithMeta<R> {
  row: R;
  etag: string;
  /** Of the last write, in milliseconds. */
  timestamp: number;
}

export interface Version<V = Value> {
  value: V;
  version: number;
}

/** A column outside the key. */
export type Attribute<R = Row, K = never> = Exclude<Column<R>, K>;

export interface CellAddress<C = string> {
  column: C;
  version: number;
}

export type Cell<R = Row, K = never> = {
  [C in Attribute<R, K>]: { column: C } & Version<ValueOf<R, C>>;
}[Attribute<R, K>];

type Counter<R, K> = Exclude<Holding<R, Numeric>, K>;

export interface Condition<R = Row> {
  ifMatch?: string;
  ifExists?: boolean;
  if?: Where<R>;
}

export interface WriteOptions<R = Row> extends Condition<R> {
  version?: Time;
}

export interface Changes<R = Row, K = never> {
  // A mapped type first makes TypeScript compare by structure, so that a `Table<R, K>` is a `Table<R>`.
  increment?: { [C in Counter<R, K>]?: Numeric };
  set?: [K] extends [never] ? Partial<R> : Partial<Without<R, K>>;
  remove?: readonly Attribute<R, K>[];
  /** Values, each with a version of its own. */
  cells?: readonly Cell<R, K>[];
  removeVersions?: readonly CellAddress<Attribute<R, K>>[];
}

export type Operation<R = Row, K = never, A = never> =
  | ((
      | { put: NewRow<R, A> }
      | { insert: NewRow<R, A> }
      | { merge: PartialRow<R, K, A> }
      | ({ update: Key<R, K> } & Changes<R, K>)
    ) &
      WriteOptions<R>)
  | ({ delete: Key<R, K> } & Condition<R>);

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- No other index signature admits an interface.
export type TableOperation = Operation<Record<string, any>> & { table: string };

export interface Written<R = Row, K = never> {
  key: ExactKey<R, K>;
  etag: string;
}

export interface Updated<R = Row, K = never> {
  key: ExactKey<R, K>;
  /** Absent if the write left no row. */
  etag?: string;
  /** The new values of the columns that were incremented. */
  values?: { [C in Counter<R, K>]?: Extract<ValueOf<R, C>, Numeric> };
}

export type OperationResult = ({ ok: true } & Updated) | { ok: false; error: TabletideError };

export interface TunnelOptions {
  mode?: "full" | "incremental" | "fullThenIncremental";
  channels?: number;
  oldValues?: boolean;
  retentionSeconds?: number;
}

export interface TunnelRecord<R = Row, K = never> {
  type: "put" | "update" | "delete";
  /** Rises in commit order. Absent in the full phase, and a bigint at the edge. */
  sequence?: number | bigint;
  timestamp: number;
  key: ExactKey<R, K>;
  /** The key and the columns that were written. */
  row: Key<R, K>;
  /** With `remove` and `removeVersions`, what `update` takes to repeat the change exactly. */
  cells: Cell<R, K>[];
  remove: Attribute<R, K>[];
  removeVersions: CellAddress<Attribute<R, K>>[];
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
