// What a token lets a statement see and change.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { KEY, all, fails, gives, row, times } from "../behaviour/support.js";
import { onServer } from "../search/support.js";
import { until } from "../sync/world.js";
import { inMemory } from "./support.js";

const tables = {
  t: { key: KEY, indexes: { byN: { key: ["n"] } }, searchIndexes: { main: { fields: { text: "text" } } } },
  other: { key: KEY },
};
const inside = times(6, (id) => row(id, { p: "m", n: id % 3, text: `fox ${"owl ".repeat(id)}` }));
const [below, above] = ["a", "z"].map((p) => times(9, (id) => row(id, { p, n: 1, text: "fox", Secret: id })));

async function stage(t) {
  const { server, link, sign } = await onServer(t);
  const admin = await link({ ...server.owner, tables });
  await admin.table("t").putMany([...below, ...inside, ...above]);
  return { admin, client: async (terms) => link({ token: await sign(terms) }) };
}

/** Asserts that a token for the range gets what a table with no other rows gives. */
async function compare(t, terms, rows, statements) {
  const [limited, alone] = [await (await stage(t)).client(terms), await inMemory(t, { tables })];
  await alone.table("t").putMany(rows);
  const outcome = (db, statement) => db.sql(statement).catch((error) => error.message);
  for (const it of statements) await gives(outcome(limited, it), await outcome(alone, it), it);
}

const READS = [
  "SELECT * FROM t",
  "SELECT * FROM t WHERE p = 'a' AND id = 1",
  "SELECT * FROM t WHERE p IN ('a', 'm', 'z') AND id IN (0, 1, 5)",
  "SELECT p, id FROM t USE INDEX (byN) WHERE n = 1",
  "SELECT p, id FROM t ORDER BY p DESC, id DESC LIMIT 2",
  "SELECT count(*), max(Secret), min(p) FROM t",
  "SELECT a.id, b.p FROM t a JOIN T b ON a.id = b.id ORDER BY 1",
  "SELECT b.p, b.id FROM (SELECT 'z' AS p) a JOIN t b ON a.p = b.p",
  "SELECT (SELECT count(*) FROM t b WHERE b.n = a.n) FROM t a",
  "SELECT (SELECT id FROM t WHERE p = 'z')",
  "SELECT 'x' AS p UNION SELECT p FROM t",
  "SELECT p, id, score() FROM t WHERE text_match(text, 'fox owl')",
  "SELECT 1 AS Secret FROM t WHERE Secret = 1",
];

describe("under a token", { concurrency: 3 }, () => {
  test("a partition is all there is", (t) => compare(t, { partition: "m" }, inside, READS));

  test("a range of rows is all there is", (t) => {
    const terms = { startPartition: "m", startRow: "1", endPartition: "m", endRow: "4" };
    return compare(t, terms, inside.slice(1, 5), READS);
  });

  test("an alias does not hide a column", (t) =>
    compare(t, { partition: "m" }, inside, [
      "SELECT n * 10 AS n FROM t WHERE n = 1",
      "SELECT sum(n) AS n FROM t WHERE n > 0",
    ]));

  test("DESCRIBE, EXPLAIN and errors tell nothing of rows outside the range", async (t) => {
    const { admin, client } = await stage(t);
    const db = await client({ partition: "m" });
    const statements = [
      "DESCRIBE t",
      "SHOW INDEX FROM t",
      'SELECT "later" FROM t',
      "SELECT later FROM t a, t b LIMIT 1",
      "SELECT later FROM t GROUP BY id",
      "EXPLAIN SELECT * FROM t ORDER BY n LIMIT 1",
      "EXPLAIN SELECT * FROM t USE INDEX (byN)",
    ];
    const outcomes = () => Promise.all(statements.map((it) => db.sql(it).catch((error) => error.message)));
    const before = await outcomes();
    await admin.table("t").put(row(99, { p: "z", LATER: 1 }));
    assert.deepEqual(await outcomes(), before);
    assert.doesNotMatch(JSON.stringify(before), /Secret/);
  });

  test("changes and watches stay in the range", async (t) => {
    const { admin, client } = await stage(t);
    const [db, counts] = [await client({ partition: "m", permissions: "raud" }), []];
    db.watchSql("SELECT count(*) AS n FROM t", [], ([{ n }]) => counts.push(n));
    await until(() => counts.length > 0);
    await fails(db.sql("INSERT INTO t (p, id) VALUES ('m', 50), ('z', 50)"), "Forbidden");
    await fails(db.sql("INSERT INTO t (p, id) VALUES ('z', 1)"), "Forbidden");
    await fails(db.sql("REPLACE INTO t (p, id) SELECT 'a', id FROM t"), "Forbidden");
    await gives(db.sql("UPDATE t SET n = 7"), [{ changes: 6 }]);
    await gives(db.sql("DELETE FROM t"), [{ changes: 6 }]);
    await gives(all(admin.table("t")), [...below, ...above]);
    await until(() => counts.at(-1) === 0);
    assert.deepEqual(counts, [6, 0]);
  });

  test("no other table can be named, whether or not it exists", async (t) => {
    const db = await (await stage(t)).client({ permissions: "raud" });
    await fails(db.sql("SHOW TABLES"), "Forbidden");
    for (const name of ["other", "none"]) {
      for (const statement of [
        `SELECT * FROM t, ${name}`,
        `SELECT 1 FROM t WHERE EXISTS (SELECT 1 FROM (SELECT 1 UNION SELECT 1 FROM ${name}))`,
        `EXPLAIN SELECT * FROM ${name}`,
        `DESCRIBE ${name}`,
        `SHOW INDEX FROM ${name}`,
        `INSERT INTO t SELECT * FROM ${name}`,
        `INSERT INTO ${name} SELECT * FROM t`,
        `UPDATE t SET n = (SELECT count(*) FROM ${name})`,
      ]) {
        await fails(db.sql(statement), "Forbidden");
      }
      const watched = new Promise((...ends) => db.watchSql(`SELECT * FROM ${name}`, [], ...ends));
      await fails(watched, "Forbidden");
    }
  });

  test("each statement takes just its permissions", async (t) => {
    const { client } = await stage(t);
    for (const [statement, needed] of Object.entries({
      "SELECT * FROM t": "r",
      "EXPLAIN SELECT * FROM t": "r",
      "DESCRIBE t": "r",
      "INSERT INTO t (p, id) VALUES ('m', 50)": "a",
      "INSERT INTO t (p, id) SELECT 'm', max(id) + 1 FROM t": "ra",
      "REPLACE INTO t (p, id) VALUES ('m', 50)": "au",
      "UPDATE t SET n = 1": "ru",
      "DELETE FROM t": "rd",
    })) {
      for (const lacking of needed) {
        await fails((await client({ permissions: "raud".replace(lacking, "") })).sql(statement), "Forbidden");
      }
      await (await client({ permissions: needed })).sql(statement);
    }
  });
});
