// The shapes of search indexes, their queries and their results. `docs/search.md` explains them.

import type { Row, Select, Selected, Time } from "./types.js";

type OneOrMore<T> = T | readonly T[];
type Scalar = string | number | bigint | boolean | Date;
type Numeric = number | bigint | Date;
/** An object with exactly one of the kinds in `Kinds`, and that kind's options. */
type OneOf<Kinds, Shared = unknown> = { [K in keyof Kinds]: Record<K, Kinds[K] & Shared> }[keyof Kinds];

export type GeoPoint = { lat: number; lon: number } | string;

type PlainFieldType = "text" | "keyword" | "number" | "boolean" | "date" | "geoPoint";

export type SearchField =
  | PlainFieldType
  | ({ column?: string; json?: boolean } & (
      | { type: PlainFieldType }
      | { type: "text"; analyzer: "words" | "english" }
      | { type: "text"; analyzer: "split"; delimiter: string }
      | { type: "text"; analyzer: "ngram"; minGram?: number; maxGram?: number }
      | { type: "date"; formats: readonly string[] }
      | { type: "vector"; dimensions: number; metric?: "cosine" | "dotProduct" | "euclidean" }
      | { type: "nested" | "object"; fields: Record<string, SearchField> }
    ));

export interface SearchIndexSpec {
  fields: Record<string, SearchField>;
}

export interface IndexProgress {
  index: string;
  rows: number;
  total: number;
}

type Fold = "multiply" | "sum" | "avg" | "max" | "min";

export interface ScoreFunction {
  filter?: SearchQuery;
  weight?: number;
  fieldValue?: {
    field: string;
    factor?: number;
    modifier?: "none" | "log" | "log1p" | "log2p" | "ln" | "ln1p" | "ln2p" | "square" | "sqrt" | "reciprocal";
    missing?: number;
  };
  decay?: {
    field: string;
    origin: Time | GeoPoint;
    scale: number;
    curve?: "gauss" | "exp" | "linear";
    offset?: number;
    decay?: number;
  };
  random?: { seed: number };
}

interface QueryKinds {
  matchAll: object;
  term: { field: string; value: Scalar };
  terms: { field: string; values: readonly Scalar[] };
  match: { field: OneOrMore<string>; text: string; operator?: "or" | "and"; minimumShouldMatch?: number };
  phrase: { field: string; text: string };
  prefix: { field: string; value: string };
  wildcard: { field: string; value: string };
  fuzzy: { field: string; value: string; distance?: 0 | 1 | 2 };
  range: { field: string; gt?: Scalar; gte?: Scalar; lt?: Scalar; lte?: Scalar };
  exists: { field: string };
  bool: {
    must?: OneOrMore<SearchQuery>;
    should?: OneOrMore<SearchQuery>;
    filter?: OneOrMore<SearchQuery>;
    mustNot?: OneOrMore<SearchQuery>;
    minimumShouldMatch?: number;
  };
  constantScore: { filter: SearchQuery };
  disMax: { queries: readonly SearchQuery[]; tieBreaker?: number };
  functionScore: {
    query?: SearchQuery;
    functions: readonly ScoreFunction[];
    scoreMode?: Fold | "first";
    boostMode?: Fold | "replace";
    minScore?: number;
    maxScore?: number;
  };
  nested: { path: string; query: SearchQuery; scoreMode?: "max" | "avg" | "min" | "sum" | "none" };
  geoBox: { field: string; topLeft: GeoPoint; bottomRight: GeoPoint };
  geoDistance: { field: string; center: GeoPoint; meters: number };
  geoPolygon: { field: string; points: readonly GeoPoint[] };
  nearest: { field: string; vector: readonly number[]; k?: number; filter?: SearchQuery; minScore?: number };
}

export type SearchQuery = OneOf<QueryKinds, { weight?: number }>;

/** A field, `"$score"` or `"$key"`. */
export type SortTerm =
  | string
  | {
      field: string;
      order?: "asc" | "desc";
      mode?: "min" | "max" | "avg";
      near?: GeoPoint;
      missing?: Scalar | { field: string };
    };

interface Ranked {
  size?: number;
  minCount?: number;
  /** By `key`, `count` or an aggregation within. */
  sort?: Record<string, "asc" | "desc">;
}

type Ranges<T> = readonly { from?: T; to?: T }[];

interface Metrics extends Record<"min" | "max" | "sum" | "avg", { field: string; missing?: Numeric }> {
  count: { field: string };
  distinctCount: { field: string };
  percentiles: { field: string; percents: readonly number[] };
  topRows: { limit?: number; sort?: OneOrMore<SortTerm>; select?: readonly string[] };
}

interface Groupings {
  groupByField: Ranked & { field: string };
  groupByRange: { field: string; ranges: Ranges<Numeric> };
  groupByFilter: { filters: readonly SearchQuery[] };
  histogram: Ranked & { field: string; interval: number; offset?: number; missing?: number };
  dateHistogram: Ranked & {
    field: string;
    interval: number | "second" | "minute" | "hour" | "day" | "week" | "month" | "quarter" | "year";
    timeZone?: string;
    /** Intervals start so many milliseconds later. */
    offset?: number;
    missing?: Date;
  };
  groupByGeoDistance: { field: string; origin: GeoPoint; ranges: Ranges<number> };
  groupByGeoGrid: Ranked & { field: string; precision: number };
}

export interface Aggregations {
  [name: string]: OneOf<Metrics> | OneOf<Groupings, { aggregations?: Aggregations }>;
}

export type Group<A = unknown, R = Row, K = never> = {
  key?: Scalar;
  from?: number | Date;
  to?: number | Date;
  count: number;
} & Aggregated<A, R, K>;

type Result<A, R, K> = A extends { topRows: infer Top }
  ? Selected<R, K, "select" extends keyof Top ? Top["select"] : undefined>[]
  : A extends { percentiles: unknown }
    ? (number | Date | null)[]
    : keyof A extends "sum" | "count" | "distinctCount"
      ? number
      : keyof A extends keyof Metrics
        ? number | Date | null
        : Group<A[keyof A] extends { aggregations: infer Within } ? Within : unknown, R, K>[];

export type Aggregated<A, R = Row, K = never> = { -readonly [Name in keyof A]: Result<A[Name], R, K> };

export interface ScanOptions<R = Row, S = Select<R>> {
  /** Needed if the table has several. */
  index?: string;
  query?: SearchQuery;
  select?: S;
}

export interface SearchOptions<
  R = Row,
  A extends Aggregations = Aggregations,
  S = Select<R>,
> extends ScanOptions<R, S> {
  sort?: OneOrMore<SortTerm>;
  limit?: number;
  offset?: number;
  token?: string | undefined;
  count?: boolean;
  /** Keeps the first hit for each value of this field. */
  collapse?: string;
  highlight?: { fields: OneOrMore<string>; fragmentSize?: number; fragments?: number };
  aggregations?: A;
}

export interface Hit<R = Row> {
  row: R;
  score: number;
  /** For each field, fragments of HTML whose only tag is `<mark>`. */
  highlights?: Record<string, string[]>;
}

export interface SearchResult<R = Row, A = Aggregations, K = never, S = undefined> {
  hits: Hit<Selected<R, K, S>>[];
  total?: number;
  /** Pass it as `token` for the next page. Absent on the last. */
  token?: string;
  aggregations?: Aggregated<A, R, K>;
}
