// On values of every type, where SQLite is no guide, pushing work down to a table must not change an answer.

import assert from "node:assert/strict";
import { test } from "node:test";

import { inMemory, tabletide } from "./support.js";

const GUID = "12345678-1234-1234-1234-123456789abc";
const VALUES = [
  ...[
    null,
    true,
    false,
    0,
    -0,
    1,
    1n,
    1.5,
    2 ** 31,
    2n ** 31n,
    2 ** 53,
    2n ** 53n + 1n,
    2 ** 63,
    2n ** 63n - 1n,
  ],
  ...[NaN, Infinity, "", "1", "a", "😀", "ｚ", "2024-03-01", new Date("2024-03-01"), new Date(1)],
  ...[GUID, new tabletide.Guid(GUID), Uint8Array.of(97), [], [1], [1n], { a: 1, b: 2 }, { b: 2, a: 1 }],
];

async function stage(t) {
  const key = { id: "integer" };
  const db = await inMemory(t, {
    tables: { plain: { key }, keyed: { key, indexes: { byV: { key: ["v"] } } } },
  });
  const rows = [...VALUES.map((v, id) => ({ id, v })), { id: VALUES.length }];
  for (const name of ["plain", "keyed"]) await db.table(name).putMany(rows);
  /** The first statement is the one with nothing to push down. */
  return async (statements, parameters) => {
    const [expected, ...others] = await Promise.all(statements.map((text) => db.sql(text, parameters)));
    others.forEach((actual, at) => assert.deepEqual(actual, expected, `${statements[at + 1]} ${parameters}`));
  };
}

const variants = (make) => [
  make("plain", (it) => `coalesce(${it})`),
  ...["plain", "keyed"].map((it) => make(it, String)),
];

test("filters on mixed types", async (t) => {
  const agree = await stage(t);
  for (const check of ["= ?", "< ?", "<= ?", "> ?", ">= ?", "IN (?, 7)", "IN (SELECT ?)"]) {
    const statements = variants(
      (table, hide) => `SELECT id FROM ${table} WHERE ${hide("v")} ${check} ORDER BY -id`,
    );
    for (const value of VALUES) await agree(statements, [value]);
  }
});

test("order, joins and groups on mixed types", async (t) => {
  const agree = await stage(t);
  for (const order of ["", "DESC"]) {
    const make = (table, hide) =>
      `SELECT id FROM ${table} WHERE id > 0 ORDER BY ${hide("v")} ${order} LIMIT 99`;
    const ranks = (text) => `SELECT (SELECT min(o.id) FROM plain o WHERE o.v = d.v) AS r FROM (${text}) d`;
    await agree(variants((...form) => ranks(make(...form).replace("SELECT id", "SELECT v"))));
  }
  const join = (table, on) => `SELECT a.id, b.id FROM plain a JOIN ${table} b ON ${on} ORDER BY 1, 2`;
  await agree([join("plain", "NOT a.v <> b.v"), join("plain", "a.v = b.v"), join("keyed", "a.v = b.v")]);
  await agree([
    "SELECT min(b.id) AS id FROM plain a, plain b WHERE NOT a.v <> b.v GROUP BY a.id UNION SELECT 0 ORDER BY 1",
    "SELECT min(id) AS id FROM plain GROUP BY v ORDER BY 1",
  ]);
});
