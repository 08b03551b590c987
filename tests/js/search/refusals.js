// Mistakes are refused by name, and each limit is exact.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { KEY, fails, nest, times } from "../behaviour/support.js";
import { importInNode } from "../support/site.js";
import { EVERYTHING, inMemory, indexOf, match, setUp } from "./support.js";

const FIELDS = {
  text: "text",
  tag: "keyword",
  n: "number",
  day: "date",
  at: "geoPoint",
  v: { type: "vector", dimensions: 2 },
  parts: { type: "nested", fields: { n: "number" } },
};
const ROWS = times(3, (n) => ({ text: "fox", tag: "a", n: [n, 9 - n], at: `${n},0` }));

const query = (kind, options) => ({ query: { [kind]: options } });
const aggregation = (kind, options) => ({ aggregations: { a: { [kind]: options } } });
const named = (count, value) => Object.fromEntries(times(count, (n) => [`a${n}`, value]));

/** The options, and what the message must have. */
const MISTAKES = {
  "an unknown option": [{ limt: 1 }, /limt/],
  "an unknown kind of query": [query("mach", {}), /mach/],
  "two kinds in one query": [{ query: { ...EVERYTHING, ...match("a") } }, /exactly one/],
  "an unknown option of a query": [query("matchAll", { boost: 2 }), /boost/],
  "an unknown field in a query": [{ query: match("a", "txet") }, /txet/],
  "an unknown field in a sort": [{ sort: "txet" }, /txet/],
  "an unknown field to collapse by": [{ collapse: "txet" }, /txet/],
  "an unknown field in an aggregation": [aggregation("sum", { field: "txet" }), /txet/],
  "words in a number field": [{ query: match("a", "n") }, /"n".*number/],
  "a string for a number": [query("term", { field: "n", value: "1" }), /"n"/],
  "a number for a date": [query("range", { field: "day", gt: 1 }), /"day"/],
  "a sort by text": [{ sort: "text" }, /"text"/],
  "a highlight of a keyword": [{ highlight: { fields: "tag" } }, /"tag"/],
  "a range without ends": [query("range", { field: "n" }), /gt/],
  "a range with two lower ends": [query("range", { field: "n", gt: 1, gte: 1 }), /gte/],
  "a nested field outside its query": [query("exists", { field: "parts.n" }), /"parts"/],
  "a row's field in a nested query": [query("nested", { path: "parts", query: match("a") }), /"text"/],
  "a vector of another length": [query("nearest", { field: "v", vector: [1] }), /"v".*2/],
  "a point off the globe": [query("geoDistance", { field: "at", center: "91,0", meters: 1 }), /center/],
  "a box upside down": [query("geoBox", { field: "at", topLeft: "0,0", bottomRight: "1,1" }), /topLeft/],
  "a negative weight": [query("matchAll", { weight: -1 }), /weight/],
  "an interval of zero": [aggregation("histogram", { field: "n", interval: 0 }), /interval/],
  "a time zone by name": [
    aggregation("dateHistogram", { field: "day", interval: "day", timeZone: "CET" }),
    /timeZone/,
  ],
  "groups sorted by nothing known": [
    aggregation("groupByField", { field: "n", sort: { best: "asc" } }),
    /best/,
  ],
  "an aggregation named as a group's count": [
    aggregation("groupByField", { field: "n", aggregations: { count: { sum: { field: "n" } } } }),
    /count/,
  ],
};

/** The most that is allowed, the options for a number, and the code if it is not `LimitExceeded`. */
const LIMITS = {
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

const SCHEMA_LIMITS = {
  "search indexes": [16, (n) => ({ searchIndexes: named(n, { fields: { n: "number" } }) })],
  fields: [1000, (n) => indexOf(named(n, "number"))],
  "levels of objects": [
    5,
    (n) => indexOf(nest(n, (fields) => ({ a: { type: "nested", fields } }), { n: "number" })),
  ],
  dimensions: [4096, (dimensions) => indexOf({ v: { type: "vector", dimensions } })],
  "letters of an n-gram": [10, (maxGram) => indexOf({ text: { type: "text", analyzer: "ngram", maxGram } })],
};

describe("refusals", () => {
  for (const [name, [options, message]] of Object.entries(MISTAKES)) {
    test(name, async (t) => {
      const { table } = await setUp(t, FIELDS, ROWS);
      assert.match((await fails(table.search(options), "InvalidArgument")).message, message);
    });
  }

  for (const [name, [most, options, code = "LimitExceeded"]] of Object.entries(LIMITS)) {
    test(`more than ${most} ${name}`, async (t) => {
      const { table } = await setUp(t, FIELDS, ROWS);
      await table.search(options(most));
      await fails(table.search(options(most + 1)), code);
    });
  }

  for (const [name, [most, spec]] of Object.entries(SCHEMA_LIMITS)) {
    test(`a table with more than ${most} ${name}`, async (t) => {
      const db = await inMemory(t);
      await db.createTable("fits", { key: KEY, ...spec(most) });
      await assert.rejects(db.createTable("over", { key: KEY, ...spec(most + 1) }), {
        code: /^(InvalidSchema|LimitExceeded)$/,
      });
    });
  }

  test("a field that is declared wrongly", async (t) => {
    const db = await inMemory(t);
    for (const odd of [
      "txet",
      "vector",
      { type: "text", delimiter: "," },
      { type: "number", analyzer: "words" },
    ]) {
      const { message } = await fails(
        db.createTable("t", { key: KEY, ...indexOf({ odd }) }),
        "InvalidSchema",
      );
      assert.match(message, /"odd"/);
    }
  });

  test("a token that is damaged, or comes with an offset or a collapse", async (t) => {
    const { table } = await setUp(t, FIELDS, ROWS);
    const { token } = await table.search({ limit: 1 });
    await fails(table.search({ token: token.slice(1) }), "InvalidToken");
    await fails(table.search({ token, offset: 1 }), "InvalidArgument");
    await fails(table.search({ token, collapse: "tag" }), "InvalidArgument");
  });

  for (const [name, [sort, other]] of Object.entries({
    field: ["n", "tag"],
    order: ["n", { field: "n", order: "desc" }],
    mode: ["n", { field: "n", mode: "max" }],
    origin: ["0,0", "9,0"].map((near) => ({ field: "at", near })),
  })) {
    test(`a token of a sort with another ${name}`, async (t) => {
      const { table } = await setUp(t, FIELDS, ROWS);
      const { token } = await table.search({ sort, limit: 1 });
      await fails(table.search({ sort: other, token }), "InvalidToken");
    });
  }

  test("a search through the plain entry point, which names the one that can", async (t) => {
    const { open } = await importInNode();
    const db = await open("plain", { storage: "memory", tables: { t: { key: KEY, ...indexOf(FIELDS) } } });
    t.after(() => db.close());
    for (const call of [() => db.table("t").search(), () => db.table("t").parallelScan({ parts: 1 })])
      assert.match((await fails(call(), "InvalidArgument")).message, /tabletide\/full/);
  });
});
