// Every edge of a token's range, through every route.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { KEY, all, collect, fails, pages, row, times } from "../behaviour/support.js";
import { outcome, stage, timeout, until, watch } from "./support.js";

/** Five keys in order, which as text would sort otherwise. Bounds are the second and the fourth. */
const KEYS = {
  string: ["B", "b &+=", "b &+=\0", "\u{1F600}", "\uFF21"],
  integer: [-10, -9, 2, 10, 11],
  binary: [[1], [1, 0], [1, 0, 0], [251, 255], [251, 255, 0]].map((bytes) => Uint8Array.from(bytes)),
};

/** Bounds as places in `KEYS`, and the first and last of the 25 rows that they take in. */
const RANGES = {
  "one partition": [{ partition: 1 }, 5, 9],
  "several partitions": [{ startPartition: 1, endPartition: 3 }, 5, 19],
  "only a first partition": [{ startPartition: 3 }, 15, 24],
  "only a last partition": [{ endPartition: 1 }, 0, 9],
  "rows of one partition": [{ partition: 1, startRow: 1, endRow: 3 }, 6, 8],
  "one row": [{ partition: 3, startRow: 1, endRow: 1 }, 16, 16],
  "bounds as pairs": [{ startPartition: 1, startRow: 3, endPartition: 3, endRow: 1 }, 8, 16],
  "only a first pair": [{ startPartition: 1, startRow: 3 }, 8, 24],
  "only a last pair": [{ endPartition: 3, endRow: 1 }, 0, 16],
  "an end before the start": [{ startPartition: 3, endPartition: 1 }, 15, 9],
};

const INDEXES = { global: { key: ["odd", "n"], include: ["note"] }, local: { key: ["p", "n"] } };
const keyOf = ({ p, id }) => ({ p, id });
const numbers = (rows) => rows.map(({ n }) => n);

/** Asserts that `call` succeeds for each row inside the range, and is forbidden for each other. */
async function checkEach({ rows, isInside }, route, call) {
  const actual = await Promise.all(rows.map((each) => outcome(call(each))));
  const expected = rows.map((each) => (isInside(each) ? "ok" : "Forbidden"));
  assert.deepEqual({ route, outcomes: actual }, { route, outcomes: expected });
}

const CHECKS = {
  async "reads by key"(c) {
    const { table, inside, outside } = c;
    await checkEach(c, "get", async (each) => assert.deepEqual(await table.get(each), each));
    await checkEach(c, "getWithMeta", (each) => table.getWithMeta(each));
    await checkEach(c, "getColumns", (each) => table.getColumns(each));
    await checkEach(c, "history", (each) => table.history(each, "note"));
    await checkEach(c, "getMany", (each) => table.getMany([...inside, each]));
    await checkEach(c, "transaction", (each) => table.transaction(each.p, (tx) => tx.get(each)));
    await fails(table.getMany([outside[0], ...inside]), "Forbidden");
  },

  async queries({ table, whole, keys, rows, inside, isInside }) {
    for (const options of [
      {},
      { reverse: true },
      { orderBy: { note: "desc" } },
      { where: { p: { gte: keys[0] } } },
      { where: { $not: { p: keys[2] } } },
      { where: { $or: [{ p: keys[0] }, { p: keys[1] }, { id: keys[4] }] } },
      { where: { p: { in: keys }, id: { in: keys } } },
      { index: "global" },
      { index: "global", reverse: true, select: ["n", "note"] },
      { index: "local" },
      { where: { odd: 1 }, select: ["n", "note"] },
      { where: { odd: 0, n: { gte: 0 } } },
      ...keys.flatMap((p) => [{ where: { p } }, { where: { p, n: { gte: 0 } }, orderBy: "n" }]),
    ]) {
      const [query, expected] = [table.query(options), (await all(whole, options)).filter(isInside)];
      const [found, count, paged, limited] = await Promise.all([
        query.toArray(),
        query.count(),
        pages(query, 7),
        all(table, { ...options, limit: 2 }),
      ]);
      assert.deepEqual(
        { options, found, count, paged: paged.flat(), limited },
        { options, found: expected, count: expected.length, paged: expected, limited: expected.slice(0, 2) },
      );
    }
    const points = await Promise.all(rows.map((each) => all(table, { where: keyOf(each) })));
    assert.deepEqual(points.flat(), inside);
    const read = (p) =>
      table.transaction(p, (tx) => all(tx)).catch((error) => (error.code === "Forbidden" ? [] : error));
    assert.deepEqual((await Promise.all(keys.map(read))).flat(), inside);
  },

  async "a page token from a wider range"({ table, whole, isInside }) {
    for (const options of [{}, { reverse: true }, { index: "global" }]) {
      const { token } = await whole.query(options).page({ size: 1 });
      const page = await table
        .query(options)
        .page({ size: 99, token })
        .catch((error) => error);
      if (page instanceof Error) assert.equal(page.code, "InvalidToken");
      else assert.deepEqual(page.rows, (await all(whole, options)).slice(1).filter(isInside));
    }
  },

  async "figures and error text do not depend on rows outside"({ table, whole, keys, inside, outside }) {
    const message = async (promise) => (await fails(promise, "Forbidden")).message;
    const [other] = outside;
    const observe = async () => ({
      plans: await Promise.all(
        [
          {},
          { where: { note: "none" } },
          { where: keyOf(other) },
          { where: { odd: 1 } },
          { index: "global", where: { odd: 1 }, select: ["note"] },
          { index: "local" },
          { orderBy: "note", limit: 1 },
          ...keys.map((p) => ({ where: { p } })),
        ].map((options) => table.query(options).explain()),
      ),
      cuts: await table.splitPoints(5),
      errors: await Promise.all(
        [
          table.get(other),
          table.insert(keyOf(other)),
          table.put(keyOf(other), { ifExists: true }),
          table.update(other, { increment: { note: 1 } }),
          table.delete(other, { if: { odd: 5 } }),
        ].map(message),
      ),
    });
    const before = await observe();
    assert.deepEqual([before.plans[0].rowsScanned, before.plans[4].covered], [inside.length, true]);
    await Promise.all(outside.map((each) => whole.delete(each)));
    assert.deepEqual(await observe(), before);
  },

  async watch({ table, whole, rows, inside, outside }) {
    const seen = [
      watch(table.query()),
      watch(table.query({ index: "global", select: ["n", "note"], orderBy: "n" })),
    ];
    await until(() => seen.every(({ results }) => results.length > 0));
    await whole.putMany(outside.map((each) => ({ ...each, note: "outside" })));
    await whole.putMany(rows.map((each) => ({ ...each, note: "last" })));
    for (const { results, stop } of seen) {
      await until(() => results.at(-1).every(({ note }) => note === "last"));
      stop();
      assert.deepEqual(
        results.map(numbers),
        times(inside.length > 0 ? 2 : 1, () => numbers(inside)),
      );
    }
  },

  async writes(c) {
    const { db, table, whole, rows, inside, outside } = c;
    await checkEach(c, "put", (each) => table.put({ ...each, v: 1 }));
    await checkEach(c, "merge", (each) => table.merge({ ...each, v: 2 }, { ifExists: true }));
    await checkEach(c, "if", (each) => table.update(each, { increment: { v: 1 } }, { if: { v: 2 } }));
    await checkEach(c, "delete", (each) => table.delete(each, { ifMatch: "*" }));
    await checkEach(c, "insert", (each) => table.insert({ ...each, v: 4 }));
    await checkEach(c, "batch", (each) => table.batch([{ merge: { ...each, v: 5 } }]));
    await checkEach(c, "transaction", (each) => table.transaction(each.p, (tx) => tx.put({ ...each, v: 6 })));
    const results = await db.batch(
      rows.map((each) => ({ table: table.name, update: each, increment: { v: 1 } })),
    );
    await checkEach(c, "db.batch", async ({ n }) => results[n].ok || Promise.reject(results[n].error));

    await fails(table.putMany([...inside, outside[0]]), "Forbidden");
    for (const other of outside) {
      const mate = inside.find(({ p }) => p === other.p);
      if (mate) await fails(table.batch([{ delete: mate }, { delete: other }]), "Forbidden", { index: 1 });
    }
    assert.deepEqual(
      await all(whole),
      rows.map((each) => (c.isInside(each) ? { ...each, v: 7 } : each)),
    );
  },

  async deleteRange({ table, whole, inside, outside }) {
    const odd = inside.filter((each) => each.odd).length;
    assert.equal(await table.deleteRange({ where: keyOf(outside[0]) }), 0);
    assert.equal(await table.deleteRange({ where: { odd: 1 } }), odd);
    assert.equal(await table.deleteRange({ where: {} }), inside.length - odd);
    assert.deepEqual(await all(whole), outside);
  },

  async tunnel({ table }) {
    await fails(collect(table.tunnel("feed").records({ follow: false })), "Forbidden");
  },

  async sync({ device, token, spec, whole, rows, inside, outside, isInside }) {
    const { table, sync: start } = await device(whole.name, spec);
    const sync = start(token);
    await sync.run();
    assert.deepEqual(await all(table), inside);

    const changed = rows.map((each) => ({ ...each, v: 1 }));
    await whole.putMany(changed);
    await sync.run();
    assert.deepEqual(await all(table), changed.filter(isInside));

    await Promise.all(rows.map((each) => table.merge({ ...each, v: 2 })));
    await sync.run();
    const rejected = (await sync.rejected()).map(({ error, operations }) => [
      error.code,
      operations[0].merge.n,
    ]);
    assert.deepEqual(
      rejected,
      outside.map(({ n }) => ["Forbidden", n]),
    );
    const expected = rows.map((each) => ({ ...each, v: isInside(each) ? 2 : 1 }));
    assert.deepEqual([await all(whole), await all(table)], [expected, expected.filter(isInside)]);
    sync.stop();
  },
};

describe("ranges", { timeout }, () => {
  for (const [type, keys] of Object.entries(KEYS)) {
    for (const [route, check] of Object.entries(CHECKS)) {
      test(`${type} keys: ${route}`, async (t) => {
        const { admin, sign, link, device } = await stage(t);
        const spec = { key: { p: type, id: type }, indexes: INDEXES };
        const rows = times(25, (n) => ({
          p: keys[Math.floor(n / 5)],
          id: keys[n % 5],
          n,
          odd: n % 2,
          note: `note ${n}`,
        }));
        const whole = await admin.createTable("grid", spec);
        await whole.createTunnel("feed");
        for (const [name, [places, first, last]] of Object.entries(RANGES)) {
          await whole.putMany(rows);
          const bounds = Object.fromEntries(Object.entries(places).map(([bound, at]) => [bound, keys[at]]));
          const token = await sign({ table: "grid", permissions: "raud", ...bounds });
          const db = await link({ token });
          const isInside = ({ n }) => n >= first && n <= last;
          const [inside, outside] = [rows.filter(isInside), rows.filter((each) => !isInside(each))];
          const table = db.table("grid");
          await check({ db, table, whole, spec, keys, rows, inside, outside, isInside, token, device }).catch(
            (error) => {
              t.diagnostic(`with ${name}`);
              throw error;
            },
          );
          await db.close();
        }
      });
    }
  }

  test("a row bound takes in every row that has that second key column", async (t) => {
    const { admin, client } = await stage(t);
    const whole = await admin.createTable("deep", { key: { ...KEY, part: "string" } });
    const rows = [1, 2, 3].flatMap((id) => ["a", "\uFFFF"].map((part) => row(id, { part })));
    await whole.putMany(rows);
    const db = await client({ table: "deep", permissions: "r", partition: "a", startRow: 2, endRow: 2 });
    assert.deepEqual(await all(db.table("deep")), rows.slice(2, 4));
  });

  test("a bound that does not fit the key's type opens nothing", async (t) => {
    const { admin, client } = await stage(t);
    await (await admin.createTable("numbers", { key: { p: "integer" } })).putMany([{ p: 0 }, { p: 1 }]);
    for (const bounds of [{ partition: "north" }, { startPartition: "1.5" }, { endPartition: "1e3" }]) {
      const table = (await client({ table: "numbers", permissions: "raud", ...bounds })).table("numbers");
      assert.deepEqual(await all(table).catch(() => []), []);
      assert.notEqual(await outcome(table.put({ p: 2 })), "ok");
    }
  });

  test("an automatic key cannot land outside the range", async (t) => {
    const { admin, client } = await stage(t);
    const whole = await admin.createTable("auto", { key: { p: "string", id: "autoIncrement" } });
    const table = async (bounds) =>
      (await client({ table: "auto", permissions: "raud", ...bounds })).table("auto");
    const { key } = await (await table({ partition: "a" })).insert({ p: "a" });
    await fails((await table({ partition: "b" })).insert({ p: "a" }), "Forbidden");
    await fails((await table({ partition: "a", endRow: key.id })).insert({ p: "a" }), "Forbidden");
    assert.deepEqual(await all(whole), [key]);
  });

  test("a device drops the rows that its next token does not reach", async (t) => {
    const { jobs, sign, device } = await stage(t);
    await jobs.putMany([row(1), row(2, { p: "b" })]);
    const { table, sync } = await device();
    for (const [bounds, expected] of [
      [{}, [1, 2]],
      [{ partition: "a" }, [1]],
      [{ partition: "b" }, [2]],
    ]) {
      await sync(await sign({ table: "jobs", permissions: "r", ...bounds })).run();
      assert.deepEqual(
        (await all(table)).map(({ id }) => id),
        expected,
      );
    }
  });
});
