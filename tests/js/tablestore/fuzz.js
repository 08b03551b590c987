// Damaged bodies with a right digest and signature. TABLESTORE_SEED picks other damage.

import assert from "node:assert/strict";
import { test } from "node:test";

import { DESC, bool, match, query, returning, sorted, term } from "./catalogue.js";
import {
  IGNORE,
  INF_MAX,
  INF_MIN,
  INVALID,
  KEY,
  TableStore,
  bodyOf,
  call,
  cells,
  combined,
  creation,
  row,
  send,
  server,
  tableTest,
  timeout,
  toSdk,
  where,
} from "./support.js";

const SEED = Number(process.env.TABLESTORE_SEED ?? 1);

/** Gives whole numbers below its argument. */
function dice(seed) {
  return (sides) =>
    Math.floor(((seed = (Math.imul(seed, 1_664_525) + 1_013_904_223) >>> 0) / 2 ** 32) * sides);
}

function writes(table) {
  const columns = [{ text: "é" }, { n: 7n }, { real: 0.5 }, { flag: true }, { bytes: Buffer.of(1) }];
  const [primaryKey, edits] = [table.keyOf(KEY), [{ PUT: columns }, { DELETE_ALL: ["old"] }]];
  const single = { tableName: table.name, primaryKey, condition: IGNORE };
  const rows = [table.change("PUT", row(2, { n: 1n })), table.change("DELETE", KEY)];
  const { PlainBufferBuilder: builder } = TableStore;
  const key = toSdk(primaryKey);
  return [
    ["putRow", { ...single, attributeColumns: columns }, builder.serializeForPutRow(key, toSdk(columns))],
    [
      "updateRow",
      { ...single, updateOfAttributeColumns: edits },
      builder.serializeForUpdateRow(key, toSdk(edits)),
    ],
    ["deleteRow", single, builder.serializeForDeleteRow(key)],
    ["batchWriteRow", { tables: [{ tableName: table.name, rows }] }, builder.serializeForDeleteRow(key)],
  ].map(([operation, params, buffer]) => ({ operation, body: bodyOf(operation, params), buffer }));
}

tableTest(
  "a write that is cut short, or has a bit of a row flipped, gets 400 and changes nothing",
  {},
  async (table) => {
    const [roll, before] = [dice(SEED), [{ ...KEY, old: true }]];
    await table.fill(before);
    for (const { operation, body, buffer } of writes(table)) {
      const refuses = async (damaged, what) =>
        assert.equal((await send(operation, damaged)).outcome, INVALID, `${operation} ${what}`);
      for (let length = 0; length < body.length; length++)
        await refuses(body.subarray(0, length), `cut at ${length}`);
      const start = body.indexOf(buffer);
      assert.ok(start > 0);
      for (let at = start; at < start + buffer.length; at++) {
        const damaged = Buffer.from(body);
        damaged[at] ^= 1 << roll(8);
        await refuses(damaged, `flipped at ${at}, seed ${SEED}`);
      }
    }
    assert.deepEqual(await table.rows(), before);
  },
);

test("a mangled request is answered, and never with 500", { timeout }, async () => {
  const [roll, tableName, indexName] = [dice(SEED), "catalogue", "flat"];
  const [primaryKey, columnFilter] = [
    cells(KEY),
    combined("OR", where("stock", "EQUAL", 1n), where("kind", "LESS_THAN", "z")),
  ];
  const ends = {
    inclusiveStartPrimaryKey: cells({ p: "a", id: INF_MIN }),
    exclusiveEndPrimaryKey: cells({ p: INF_MAX, id: 1n }),
  };
  const searching = (searchQuery, more) => [
    "search",
    { tableName, indexName, columnToGet: returning("ALL"), searchQuery, ...more },
  ];
  const interval = { value: 1, unit: 3 };
  const groupBys = [
    { name: "a", type: 5, body: { fieldName: "stock", interval: 5n, fieldRange: { min: 0n, max: 50n } } },
    {
      name: "b",
      type: 6,
      body: { fieldName: "day", interval, offset: { value: 1, unit: 6 }, timeZone: "+01:00" },
    },
    { name: "c", type: 7, body: { fieldName: "place", precision: 3 } },
  ];
  const aggs = [{ name: "d", type: 8, body: { fieldName: "price", percentiles: [50], missing: 1 } }];
  const innerHits = {
    offset: 1,
    limit: 2,
    highlight: { highlightParameters: [{ fieldName: "parts.name", fragmentSize: 5 }] },
  };
  const bodies = [
    ["getRow", { tableName, primaryKey, columnFilter, timeRange: { startTime: 1, endTime: 2 ** 50 } }],
    ["getRange", { tableName, ...ends, direction: "FORWARD", limit: 2, columnFilter }],
    ["batchGetRow", { tables: [{ tableName, primaryKey: [primaryKey], columnsToGet: ["kind"] }] }],
    [
      "createTable",
      creation("mangled", {
        defined: { n: "INTEGER" },
        indexMetas: [{ name: "mangled_n", primaryKey: ["n"] }],
      }),
    ],
    [
      "SQLQuery",
      { query: "CREATE TABLE IF NOT EXISTS m (a VARCHAR(9) NOT NULL, PRIMARY KEY (a)) ENGINE='x'" },
    ],
    searching({
      query: bool({ shouldQueries: [term("stock", 1n), match("title", "red")] }),
      limit: 2,
      ...sorted({ scoreSort: DESC }),
    }),
    searching({ query: query("MATCH_ALL"), groupBys: { groupBys }, aggs: { aggs } }),
    searching(
      { query: query("NESTED", { path: "parts", query: match("parts.name", "steel"), innerHits }) },
      { indexName: "deep" },
    ),
    [
      "parallelScan",
      {
        tableName,
        indexName,
        columnToGet: returning("NONE"),
        scanQuery: { query: term("sold", true), limit: 1, maxParallel: 2 },
      },
    ],
  ].map(([operation, params]) => [operation, bodyOf(operation, params)]);
  const outcomes = new Set();
  for (let round = 0; round < Number(process.env.TABLESTORE_ROUNDS ?? 120); round++) {
    for (const [operation, body] of bodies) {
      const mangled = Buffer.from(body);
      for (let left = 1 + roll(2); left > 0; left--)
        mangled[roll(body.length)] = [0, 1, 0x7f, 0xff, roll(16), roll(256)][roll(6)];
      const { outcome } = await send(operation, mangled);
      assert.match(outcome, /^(200|40[049] OTS)/, `${operation} of ${mangled.toString("hex")}`);
      outcomes.add(outcome);
    }
  }
  assert.ok(outcomes.has("200") && outcomes.has(INVALID));
  assert.ok((await call("listTable")).tableNames.includes(tableName));
  assert.doesNotMatch(server.log, /panicked/);
});
