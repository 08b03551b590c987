import assert from "node:assert/strict";
import { test } from "node:test";

import { ASC, DESC, sorted, term } from "./catalogue.js";
import { INVALID, TableStore, UNSUPPORTED, failure, plain, search } from "./support.js";

const metric = (kind, body, name = kind) => ({ name, type: TableStore.AggregationType[`AGG_${kind}`], body });
const grouping = (kind, body) => ({ name: kind, type: TableStore.GroupByType[`GROUP_BY_${kind}`], body });
const number = (value) => Number(value.toString());

async function measure(kind, body, options) {
  const { aggs } = await search({ limit: 0, aggs: { aggs: [metric(kind, body)] }, ...options });
  return aggs.aggResults[0].aggResult;
}

async function group(kind, body) {
  const { groupBys } = await search({ limit: 0, groupBys: { groupBys: [grouping(kind, body)] } });
  return groupBys.groupByResults[0].groupByResult;
}

const keysAndCounts = ({ items }) => items.map((it) => [it.key, number(it.rowCount)]);

test("metrics cover every match, with a value for rows that lack one", async () => {
  const [price, stock] = [{ fieldName: "price" }, { fieldName: "stock" }];
  const nothing = { query: term("kind", "hose") };
  for (const [expected, ...asked] of [
    [1.5, "MIN", price],
    [35, "MAX", stock],
    [15.5, "SUM", price],
    [4, "AVG", { ...price, missing: 0.5 }],
    [3, "COUNT", price],
    [3, "DISTINCT_COUNT", { fieldName: "kind" }],
    [4, "DISTINCT_COUNT", { ...stock, missing: 7n }],
    [3, "DISTINCT_COUNT", { ...stock, missing: 2n }],
    [3, "DISTINCT_COUNT", { fieldName: "kind", missing: "none" }],
    [Infinity, "MIN", price, nothing],
    [-Infinity, "MAX", price, nothing],
  ]) {
    assert.equal(number((await measure(...asked)).value), expected, `${asked[0]} of ${asked[1].fieldName}`);
  }
  const percentiles = async (more) =>
    (await measure("PERCENTILES", { ...price, percentiles: [0, 50, 100], ...more })).items.map(
      (it) => it.item.value,
    );
  assert.deepEqual(
    [await percentiles(), await percentiles({ missing: 20 })],
    [
      [1.5, 4, 10],
      [1.5, 7, 20],
    ],
  );
  const { rows } = await measure("TOP_ROWS", { limit: 2, ...sorted({ fieldSort: { ...price, ...DESC } }) });
  assert.deepEqual(
    rows.map(plain).map((it) => [it.id, it.stock]),
    [
      [2n, 35n],
      [1n, 2n],
    ],
  );
  assert.equal(await failure(measure("SUM", { fieldName: "kind" })), INVALID);
  assert.equal(
    await failure(search({ aggs: { aggs: [metric("MIN", price), metric("MAX", price, "MIN")] } })),
    INVALID,
  );
});

test("group-bys nest, and sort by what is within", async () => {
  assert.deepEqual(keysAndCounts(await group("FIELD", { fieldName: "kind" })), [
    ["pump", 2],
    ["hose", 1],
    ["valve", 1],
  ]);
  assert.deepEqual(keysAndCounts(await group("FIELD", { fieldName: "price", size: 2, minDocCount: 0 })), [
    ["1.5", 1],
    ["4.0", 1],
  ]);
  const { items } = await group("FIELD", {
    fieldName: "kind",
    subAggs: { aggs: [metric("SUM", { fieldName: "price" }, "count")] },
    subGroupBys: { groupBys: [grouping("FIELD", { fieldName: "sold" })] },
    ...sorted({ subAggSort: { subAggName: "count", ...DESC } }),
  });
  assert.deepEqual(
    items.map((it) => [it.key, it.subAggsResult.aggResults[0].aggResult.value]),
    [
      ["valve", 10],
      ["pump", 5.5],
      ["hose", 0],
    ],
  );
  assert.deepEqual(keysAndCounts(items[1].subGroupBysResult.groupByResults[0].groupByResult), [
    ["false", 1],
    ["true", 1],
  ]);
});

test("rows are grouped by ranges, filters and places", async () => {
  const ranges = async (...asked) =>
    (await group(...asked)).items.map((it) => [it.from, it.to, number(it.rowCount)]);
  assert.deepEqual(await ranges("RANGE", { fieldName: "price", ranges: [{ to: 4 }, { from: 4 }] }), [
    [-Infinity, 4, 1],
    [4, Infinity, 2],
  ]);
  const rings = { fieldName: "place", origin: { lat: 10, lon: 10 }, ranges: [{ from: 0, to: 200_000 }] };
  assert.deepEqual(await ranges("GEO_DISTANCE", rings), [[0, 200_000, 2]]);
  const filtered = await group("FILTER", { filters: [term("kind", "none"), term("tags", "b")] });
  assert.deepEqual(
    filtered.items.map((it) => number(it.rowCount)),
    [0, 2],
  );
  const grid = await group("GEO_GRID", { fieldName: "place", precision: 1 });
  assert.deepEqual(keysAndCounts(grid), [
    ["s", 2],
    ["q", 1],
  ]);
  assert.deepEqual(grid.items[0].geoGrid.toJSON(), {
    topLeft: { lat: 45, lon: 0 },
    bottomRight: { lat: 0, lon: 45 },
  });
});

test("a histogram has the empty intervals between its others", async () => {
  const histogram = async (more) =>
    (await group("HISTOGRAM", { fieldName: "stock", interval: 10n, ...more })).items
      .map((it) => `${it.key}:${it.value}`)
      .join(" ");
  assert.equal(await histogram(), "0:2 10:0 20:0 30:1");
  assert.equal(await histogram({ minDocCount: 1 }), "0:2 30:1");
  assert.equal(
    await histogram({ minDocCount: 0, missing: 15n, ...sorted({ groupKeySort: DESC }) }),
    "30:1 20:0 10:1 0:2",
  );
  assert.equal(await histogram(sorted({ rowCountSort: ASC })), "10:0 20:0 30:1 0:2");
  assert.equal(await histogram({ fieldRange: { min: 0n, max: 20n }, offset: 2n }), "-8:1 2:1");
  assert.equal(await histogram({ fieldName: "price", interval: 2.5 }), "0:1 2.5:1 5:0 7.5:0 10:1");
  assert.equal(await failure(histogram({ fieldName: "price", interval: 1e-9 })), INVALID);
});

test("a date histogram follows the calendar, its zone and its offset", async () => {
  const span = (value, unit) => ({ value, unit: TableStore.DateTimeUnit[unit] });
  const histogram = async (interval, more) => {
    const { items } = await group("DATE_HISTOGRAM", { fieldName: "day", interval, ...more });
    return items
      .map((it) => `${new Date(number(it.timeStamp)).toISOString().slice(5, 13)}:${it.rowCount}`)
      .join(" ");
  };
  const [month, day] = [span(1, "MONTH"), span(1, "DAY")];
  assert.equal(await histogram(month), "01-01T00:1 02-01T00:1 03-01T00:0 04-01T00:1");
  assert.equal(await histogram(month, { timeZone: "+08:00" }), "01-31T16:2 02-29T16:0 03-31T16:1");
  assert.equal(await histogram(span(3, "MONTH")), "01-01T00:2 04-01T00:1");
  assert.equal(await histogram(month, { offset: span(14, "DAY"), minDocCount: 1 }), "01-15T00:2 03-15T00:1");
  assert.equal(await histogram(day, { offset: span(6, "HOUR"), minDocCount: 1 }), "01-31T06:2 04-10T06:1");
  assert.equal(
    await histogram(month, { fieldRange: { min: "2024/01/31 12:00", max: "2024/02/02 00:00" } }),
    "01-01T00:1 02-01T00:1",
  );
  assert.equal(await failure(histogram(span(2, "MONTH"))), UNSUPPORTED);
  assert.equal(await failure(histogram(day, { timeZone: "Mars" })), INVALID);
});

test("a composite group-by comes in pages", async () => {
  const sources = {
    groupBys: [
      grouping("FIELD", { fieldName: "kind" }),
      grouping("HISTOGRAM", { fieldName: "stock", interval: 2n }),
    ],
  };
  const first = await group("COMPOSITE", { sources, size: 2 });
  const second = await group("COMPOSITE", { sources, size: 2, nextToken: first.nextToken });
  assert.deepEqual(
    [...first.items, ...second.items].map((it) => it.keys),
    [
      ["pump", "0"],
      ["pump", "2"],
      ["valve", "34"],
    ],
  );
  assert.deepEqual([first.sourceNames, second.nextToken], [["FIELD", "HISTOGRAM"], null]);
});
