// The limits of search, for refusals.js and limits/.

import { nest, times } from "../behaviour/support.js";
import { EVERYTHING, indexOf, match } from "./shorthand.js";

export const FIELDS = {
  text: "text",
  tag: "keyword",
  n: "number",
  day: "date",
  at: "geoPoint",
  v: { type: "vector", dimensions: 2 },
  parts: { type: "nested", fields: { n: "number" } },
};
export const ROWS = times(3, (n) => ({ text: "fox", tag: "a", n: [n, 9 - n], at: `${n},0` }));

export const query = (kind, options) => ({ query: { [kind]: options } });
export const aggregation = (kind, options) => ({ aggregations: { a: { [kind]: options } } });
const named = (count, value) => Object.fromEntries(times(count, (n) => [`a${n}`, value]));

/** The most that is allowed, the options for a number, and the code if it is not `LimitExceeded`. */
export const LIMITS = {
  hits: [10_000, (limit) => ({ limit })],
  "hits with their offset": [100_000, (n) => ({ offset: n - 10 })],
  clauses: [1024, (n) => query("bool", { should: times(n - 1, () => EVERYTHING) })],
  "levels of queries": [32, (n) => ({ query: nest(n - 1, (must) => ({ bool: { must } }), EVERYTHING) })],
  "bytes of text": [16_384, (n) => ({ query: match("x".repeat(n)) })],
  terms: [10_000, (n) => query("terms", { field: "tag", values: times(n, String) })],
  "letters of a pattern": [255, (n) => query("wildcard", { field: "tag", value: "*".repeat(n) })],
  "letters of a fuzzy value": [63, (n) => query("fuzzy", { field: "text", value: "x".repeat(n) })],
  edits: [2, (distance) => query("fuzzy", { field: "text", value: "x", distance }), "InvalidArgument"],
  corners: [
    1024,
    (n) => query("geoPolygon", { field: "at", points: times(n, (at) => `${at % 2},${at / 10}`) }),
  ],
  neighbours: [10_000, (k) => query("nearest", { field: "v", vector: [1, 1], k }), "InvalidArgument"],
  "score functions": [32, (n) => query("functionScore", { functions: times(n, () => ({})) })],
  "sort terms": [16, (n) => ({ sort: times(n, () => "n") })],
  aggregations: [100, (n) => ({ aggregations: named(n, { sum: { field: "n" } }) })],
  "levels of aggregations": [
    5,
    (n) => nest(n, (within) => aggregation("groupByField", { field: "n", ...within })),
  ],
  ranges: [100, (n) => aggregation("groupByRange", { field: "n", ranges: times(n, () => ({})) })],
  filters: [100, (n) => aggregation("groupByFilter", { filters: times(n, () => EVERYTHING) })],
  percents: [100, (n) => aggregation("percentiles", { field: "n", percents: times(n) }), "InvalidArgument"],
  "top rows": [100, (limit) => aggregation("topRows", { limit }), "InvalidArgument"],
  "letters of a geohash": [
    12,
    (precision) => aggregation("groupByGeoGrid", { field: "at", precision }),
    "InvalidArgument",
  ],
};

export const SCHEMA_LIMITS = {
  "search indexes": [16, (n) => ({ searchIndexes: named(n, { fields: { n: "number" } }) })],
  fields: [1000, (n) => indexOf(named(n, "number"))],
  "levels of objects": [
    5,
    (n) => indexOf(nest(n, (fields) => ({ a: { type: "nested", fields } }), { n: "number" })),
  ],
  dimensions: [4096, (dimensions) => indexOf({ v: { type: "vector", dimensions } })],
  "letters of an n-gram": [10, (maxGram) => indexOf({ text: { type: "text", analyzer: "ngram", maxGram } })],
};
