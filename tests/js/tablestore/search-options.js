// The options of the native search that this protocol stands on.

import assert from "node:assert/strict";
import { test } from "node:test";

import { EVERYTHING, setUp } from "../search/support.js";

const equal = (field, value) => ({ term: { field, value } });

test("a field with json takes arrays and objects as text too", async (t) => {
  const fields = {
    tags: { type: "keyword", json: true },
    raw: { type: "keyword", column: "tags" },
    parts: { type: "nested", json: true, fields: { n: "number" } },
  };
  const { find } = await setUp(t, fields, [
    { tags: '["a","b"]', parts: '[{"n":1}]' },
    { tags: ["b"], parts: [{ n: 1 }] },
    { tags: "[b", parts: "[{" },
  ]);
  assert.deepEqual(await find(equal("tags", "b")), [0, 1]);
  assert.deepEqual(await find(equal("tags", "[b")), [2]);
  assert.deepEqual(await find(equal("raw", "b")), [1]);
  assert.deepEqual(await find({ nested: { path: "parts", query: equal("parts.n", 1) } }), [0, 1]);
});

test("a date field takes text and integers by the first format that fits", async (t) => {
  const [formats, noon] = [["%d.%m.%Y %H:%M", "iso", "seconds"], Date.UTC(2024, 1, 3, 12)];
  const values = ["03.02.2024 12:00", "2024-02-03T13:00:00+01:00", noon / 1000, new Date(noon), "soon"];
  const { find } = await setUp(
    t,
    { at: { type: "date", formats } },
    values.map((at) => ({ at })),
  );
  for (const value of values.slice(0, 4)) assert.deepEqual(await find(equal("at", value)), [0, 1, 2, 3]);
  await assert.rejects(find(equal("at", "soon")), { code: "InvalidArgument" });
});

test("missing stands in for no value, in a sort and in histograms", async (t) => {
  const rows = [{ n: 1, at: new Date(0) }, { other: 9 }, { n: 5 }];
  const { table, find } = await setUp(t, { n: "number", other: "number", at: "date", word: "keyword" }, rows);
  const order = (sort) => find(EVERYTHING, { sort });
  assert.deepEqual(await order({ field: "n", missing: 3 }), [0, 1, 2]);
  assert.deepEqual(await order({ field: "n", order: "desc", missing: { field: "other" } }), [1, 2, 0]);
  await assert.rejects(order({ field: "word", missing: "a" }), { code: "InvalidArgument" });
  const day = new Date(86_400_000);
  const { aggregations } = await table.search({
    aggregations: {
      numbers: { histogram: { field: "n", interval: 5, missing: 7 } },
      days: { dateHistogram: { field: "at", interval: "day", missing: day } },
    },
  });
  assert.deepEqual(aggregations, {
    numbers: [
      { key: 0, count: 1 },
      { key: 5, count: 2 },
    ],
    days: [
      { key: new Date(0), count: 1 },
      { key: day, count: 2 },
    ],
  });
});
