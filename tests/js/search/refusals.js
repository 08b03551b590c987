// Mistakes are refused by name, and each limit is exact.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { KEY, fails } from "../behaviour/support.js";
import { importInNode } from "../support/site.js";
import { FIELDS, LIMITS, ROWS, SCHEMA_LIMITS, aggregation, query } from "./limits.js";
import { EVERYTHING, inMemory, indexOf, match, setUp } from "./support.js";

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
