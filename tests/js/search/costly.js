// Small requests that ask for much. None may take unbounded memory, or keep a server from its other callers.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";

import { KEY, fails, row, sleep, times } from "../behaviour/support.js";
import { EVERYTHING, indexOf, match, onServer, setUp } from "./support.js";

const FIELDS = { id: "number", tag: "keyword", text: "text", at: "geoPoint" };

/** Group-bys within each other, whose ranges each take every row. */
const overlapping = (...counts) =>
  counts.reduceRight(
    (aggregations, count) => ({
      a: { groupByRange: { field: "id", ranges: times(count, () => ({})), aggregations } },
    }),
    undefined,
  );

const zigzag = { geoPolygon: { field: "at", points: times(1024, (at) => `${at % 2 ? 80 : -80},${at / 6}`) } };
const places = () => times(20_000, (id) => row(id, { at: { lat: id % 80, lon: id % 170 } }));
const words = (count) => times(count, (at) => `w${at % 1000}`).join(" ");

const SLOW = {
  "many clauses": [places, { query: { bool: { should: times(6, () => zigzag) } } }],
  "many groups": [places, { aggregations: overlapping(100, 80) }],
  highlights: [
    () => times(30, (id) => row(id, { text: words(10_000) })),
    { query: match(words(1000)), limit: 30, select: [], highlight: { fields: "text" } },
  ],
};

describe("a costly search", () => {
  for (const [name, rows] of Object.entries({ "with rows in them": [{}], "that are empty": [] })) {
    test(`is refused for millions of groups ${name}`, async (t) => {
      const { table } = await setUp(t, FIELDS, rows);
      await fails(table.search({ aggregations: overlapping(100, 100, 100, 2) }), "LimitExceeded");
    });
  }

  test("is refused for top rows that are larger than any response may be", async (t) => {
    const { server, link } = await onServer(t);
    const table = (await link({ ...server.owner, tables: { t: { key: KEY, ...indexOf(FIELDS) } } })).table(
      "t",
    );
    await table.put(row(1, { bytes: new Uint8Array(1_500_000) }));
    const groupByFilter = { filters: times(100, () => EVERYTHING), aggregations: { top: { topRows: {} } } };
    await fails(table.search({ aggregations: { a: { groupByFilter } } }), "LimitExceeded");
  });

  test("is refused for a match in more fields than there may be clauses", async (t) => {
    const { table } = await setUp(t, FIELDS);
    await fails(table.search({ query: match("x", Array(2000).fill("tag")) }), "LimitExceeded");
  });

  const skip = process.platform !== "linux" && "it reads /proc";
  test("highlights n-grams in memory that is in proportion to the text", { skip }, async (t) => {
    const { server, link } = await onServer(t);
    const text = { type: "text", analyzer: "ngram", maxGram: 10 };
    const table = (await link({ ...server.owner, tables: { t: { key: KEY, ...indexOf({ text }) } } })).table(
      "t",
    );
    const peakMib = () =>
      readFileSync(`/proc/${server.process.pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1] / 1024;
    await table.put(row(1, { text: `${"abcdefghij".repeat(20)} `.repeat(1000) }));
    await table.search();
    const before = peakMib();
    await table.search({ query: match("abc"), highlight: { fields: "text" } });
    assert.ok(peakMib() - before < 50, `${peakMib() - before} MiB for 200 kB of text`);
  });

  for (const [name, [rows, options]] of Object.entries(SLOW)) {
    test(`lets a server answer others during ${name}`, async (t) => {
      const { server, link } = await onServer(t);
      const db = await link({ ...server.owner, tables: { t: { key: KEY, ...indexOf(FIELDS) } } });
      const other = (await link(server.owner)).table("t");
      await db.table("t").putMany(rows());
      await db.compact();
      let [took, longest] = [undefined, 0];
      const start = performance.now();
      const searching = db
        .table("t")
        .search(options)
        .finally(() => (took = performance.now() - start));
      for (; took === undefined; await sleep(5)) {
        const asked = performance.now();
        await other.get(row(-1));
        longest = Math.max(longest, performance.now() - asked);
      }
      await searching;
      // As a share of the search's own time, so that the machine's speed does not matter.
      assert.ok(longest < Math.max(200, took / 2), `a read waited ${longest} ms of the search's ${took}`);
    });
  }
});
