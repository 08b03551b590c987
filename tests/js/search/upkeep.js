// Adding and dropping an index, and keeping it current through every kind of change.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { KEY, columns, fails, gives, ids, row, times } from "../behaviour/support.js";
import { EVERYTHING, found, inMemory, indexOf, indexStats, match, setUp } from "./support.js";

const total = async (table, query = EVERYTHING) =>
  (await table.search({ query, count: true, limit: 0 })).total;

describe("an index", () => {
  test("is added to a filled table with progress, and misses no write made meanwhile", async (t) => {
    const [db, seen, count] = [await inMemory(t, { tables: { t: { key: KEY } } }), [], 70_000];
    const table = db.table("t");
    await table.putMany(times(count, (id) => row(id, id % 2 ? { text: `old w${id}` } : {})));
    let [isBuilt, written] = [false, 0];
    const building = db.alterTable("t", indexOf({ text: "text" }), { onProgress: (it) => seen.push(it) });
    building.then(() => (isBuilt = true), assert.fail);
    for (; !isBuilt; written++) {
      await table.put(row(2 * written + 1, { text: "new" }));
      await new Promise(setImmediate);
    }
    await gives(Promise.all([total(table), total(table, match("new")), total(table, match("old"))]), [
      count,
      written,
      count / 2 - written,
    ]);
    assert.deepEqual(seen.at(-1), { index: "main", rows: count, total: count });
    assert.ok(seen.every(({ rows, total }, at) => rows <= total && rows >= (seen[at - 1]?.rows ?? 0)));
    await gives(found(table, match("w69999")), [69_999]);
  });

  test("takes up a write that is too large for one segment", async (t) => {
    const rows = times(60, (n) => ({ text: `w${n} ${"x".repeat(200_000)}` }));
    const { db, table, find } = await setUp(t, { text: "text" }, [{}]);
    await total(table);
    await table.putMany(rows.map((each, id) => row(id, each)));
    await gives(find({ prefix: { field: "text", value: "w" } }), times(60));
    assert.ok((await indexStats(db))[0].segments > 1);
  });

  test("is merged into few segments by compact", async (t) => {
    const { db, table } = await setUp(t, { id: "number" });
    for (const batch of times(10)) {
      await table.putMany(times(2500, (at) => row(2500 * batch + at)));
      await total(table);
    }
    await db.compact();
    const [{ segments }] = await indexStats(db);
    assert.ok(segments <= 4, `${segments} segments`);
  });

  test("is dropped, and its name is then free for other fields", async (t) => {
    const { db, table, find } = await setUp(t, { text: "text" }, [{ text: "Red fox" }]);
    await gives(find(match("fox")), [0]);
    await assert.rejects(db.alterTable("t", indexOf({ text: "keyword" })), /other fields/);
    await db.alterTable("t", { dropSearchIndexes: ["main"] });
    await fails(table.search(), "IndexNotFound");
    await gives(indexStats(db), []);
    await db.alterTable("t", indexOf({ text: "keyword" }));
    await gives(Promise.all([find(match("fox")), find(match("Red fox"))]), [[], [0]]);
  });

  test("may be dropped while it is being built", async (t) => {
    const db = await inMemory(t, { tables: { t: { key: KEY } } });
    const table = db.table("t");
    await table.putMany(times(40_000, (id) => row(id, { text: `w${id}` })));
    const building = db.alterTable("t", indexOf({ text: "text" }));
    await Promise.all([building, db.alterTable("t", { dropSearchIndexes: ["main"] })]);
    await fails(table.search(), "IndexNotFound");
    await db.alterTable("t", indexOf({ id: "number" }));
    await gives(total(table), 40_000);
  });

  test("shows each of several callers its own writes, with the smallest cache", async (t) => {
    const tables = { t: { key: KEY, ...indexOf({ p: "text", n: "number" }) } };
    const db = await inMemory(t, { tables, cacheBytes: 256 << 10 });
    const [table, aggregations] = [db.table("t"), { n: { sum: { field: "n" } } }];
    async function writeAndSearch([p, count]) {
      for (const n of times(20)) {
        await table.putMany(times(count, (id) => ({ p, id, n })));
        const [answer] = await Promise.all([
          table.search({ query: match(p, "p"), count: true, aggregations }),
          n % 7 || db.compact(),
        ]);
        assert.deepEqual([answer.total, answer.aggregations.n], [count, count * n]);
      }
    }
    await Promise.all(Object.entries({ a: 3, b: 150, c: 900, d: 5000 }).map(writeAndSearch));
  });

  test("must be named if the table has several", async (t) => {
    const { db, table, find } = await setUp(t, { text: "text" }, [{ text: "Red fox" }]);
    await db.alterTable("t", { searchIndexes: { exact: { fields: { text: "keyword" } } } });
    await assert.rejects(table.search(), /index must name one/);
    await fails(table.search({ index: "other" }), "IndexNotFound");
    await gives(find(match("fox"), { index: "main" }), [0]);
    await gives(find(match("fox"), { index: "exact" }), []);
  });

  test("leaves a mistyped value out of its field only, and counts its row", async (t) => {
    const fields = { text: "text", n: "number", at: "geoPoint", v: { type: "vector", dimensions: 2 } };
    const rows = [
      { text: "fox", n: "seven", at: "91,0" },
      { text: 7, n: [1, "a", "b"], v: [1, 2, 3] },
      { text: null, n: NaN },
    ];
    const { db, table, find } = await setUp(t, fields, rows);
    await gives(table.get(row(0)), row(0, rows[0]));
    await gives(Promise.all([find(match("fox")), find({ exists: { field: "n" } })]), [[0], [1]]);
    assert.deepEqual((await indexStats(db))[0].mistyped, { at: 1, n: 3, text: 1, v: 1 });
    await table.merge(row(0, { n: 7 }));
    await table.delete(row(1));
    assert.deepEqual((await indexStats(db))[0].mistyped, { at: 1, n: 1 });
  });

  test("follows updates, batches, transactions, versions and range deletes, of wide rows too", async (t) => {
    const { table, find } = await setUp(t, { n: "number" }, [{ n: 1 }, { n: 1, ...columns(600) }], {
      maxVersions: 3,
    });
    const withN = (value) => find({ term: { field: "n", value } });
    await gives(withN(1), [0, 1]);
    await table.batch([0, 1].map((id) => ({ update: row(id), increment: { n: 1 } })));
    await table.merge(row(1, { other: 1 }));
    await gives(withN(2), [0, 1]);
    const [{ version }] = await table.history(row(1), "n");
    await table.update(row(1), { removeVersions: [{ column: "n", version }] });
    await gives(withN(1), [1]);
    await table.transaction("a", (tx) => tx.put(row(2, { n: 1 })));
    await table.update(row(1), { remove: ["n"] });
    await gives(withN(1), [2]);
    await table.deleteRange({ where: {} });
    await gives(find(EVERYTHING), []);
  });

  const TTL_CHANGES = {
    "a TTL is removed after rows have expired": (db) => db.alterTable("t", { ttlSeconds: null }),
    "a TTL is made longer": (db) => db.alterTable("t", { ttlSeconds: 1000 }),
    "a TTL is made shorter": (db) => db.alterTable("t", { ttlSeconds: 10 }),
    "the clock steps back": (_, clock) => (clock.now -= 40_000),
  };
  for (const [name, change] of Object.entries(TTL_CHANGES)) {
    test(`shows what a query does when ${name}`, async (t) => {
      for (const meanwhile of [() => {}, (db) => total(db.table("t")), (db) => db.compact()]) {
        const { db, table, clock, find } = await setUp(t, { n: "number" }, [{ n: 1 }, { n: 1 }], {
          ttlSeconds: 60,
        });
        clock.now += 40_000;
        await table.merge(row(1, { other: 1 }));
        await table.put(row(2, { n: 1 }));
        await db.compact();
        clock.now += 40_000;
        await meanwhile(db);
        await change(db, clock);
        await gives(find(EVERYTHING), await ids(table));
        await gives(find({ exists: { field: "n" } }), await ids(table, { where: { n: 1 } }));
      }
    });
  }
});
