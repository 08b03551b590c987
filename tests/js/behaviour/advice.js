import { assert } from "chai";

import { all, each, gives, key, row, times } from "./support.js";

/** Rows in 50 partitions, in an order that favours neither end. */
const spread = (count, columns) =>
  times(count, (n) => row(n, { p: `p${(n * 23) % 50}`, v: n % 100, ...columns }));

async function inTurn(items, call) {
  for (const item of items) await call(item);
}

const large = { text: "x".repeat(5000) };
const scan = (count, where) => async (t) => t.putMany(spread(count)).then(() => all(t, { where }));
const readLarge = (count, options) => (t) => t.putMany(spread(count, large)).then(() => all(t, options));
const readAndPut = (count, options) => (t) =>
  inTurn(spread(count), (at) => t.get(at).then(() => t.put(at, options)));
const hot = (count) => (t) => t.getMany(times(count, row));
const append = (count) => (t) => t.putMany(times(count, (n) => row(1, { p: String(1000 + n) })));

/** For each kind, traffic that shows it and then traffic that comes close. */
const findings = {
  hotPartition: [hot(100), hot(99), (t) => t.getMany(spread(200))],
  appendOnly: [append(100), append(99), (t) => t.putMany(spread(200))],
  tableScan: [scan(200, { v: { lt: 50 } }), scan(199, { v: { lt: 50 } }), scan(200, {})],
  lowDensity: [scan(200, { v: { lt: 9 } }), scan(200, { v: { lt: 10 } }), scan(199, { v: 1 })],
  wideRead: [readLarge(20), readLarge(19), readLarge(20, { select: ["v"] })],
  // With some to spare, since a pause of the machine breaks the run.
  singleWrites: [
    (t) => inTurn(spread(130), (at) => t.put(at)),
    (t) => Promise.all(spread(130).map((at) => t.put(at))),
  ],
  readThenWrite: [readAndPut(20), readAndPut(19), readAndPut(20, { ifExists: false })],
};

const plans = {
  "a point": [
    { where: { p: "p0", id: 0 } },
    { access: "point", rowsScanned: 1, rowsReturned: 1, readUnits: 1 },
  ],
  "a partition": [
    { where: { p: "p0", v: 0 } },
    { access: "partition", ranges: 1, rowsScanned: 10, rowsReturned: 5 },
  ],
  "two partitions": [{ where: { p: { in: ["p0", "p1"] } } }, { ranges: 2, rowsScanned: 20 }],
  "a range": [{ where: { p: { prefix: "p1" } } }, { access: "range", rowsScanned: 110, sorted: false }],
  "a table scan": [
    { where: { v: 7 } },
    { access: "table", rowsScanned: 500, rowsReturned: 5, covered: false },
  ],
  "a sort": [
    { orderBy: "v", limit: 3 },
    { sorted: true, rowsScanned: 500, rowsReturned: 3 },
  ],
  "a limit in key order": [
    { orderBy: "p", reverse: true, limit: 3 },
    { sorted: false, rowsScanned: 3 },
  ],
};

export const cases = {
  ...each("explain tells", plans, async ({ setUp }, [options, expected]) => {
    const { table } = await setUp({}, spread(500));
    assert.include(await table.query(options).explain(), expected);
  }),

  async "a capacity unit is 4 KiB, rounded up for each query, get and write"({ setUp }) {
    const { db, table } = await setUp({}, [row(1, large), row(2), row(3)]);
    await table.getMany([key, row(2)]);
    assert.include((await db.stats()).tables[0], { writeUnits: 4, readUnits: 3 });
    assert.equal((await table.query().explain()).readUnits, 2);
  },

  async "stats gives sizes, and the ten largest and hottest partitions"({ setUp }) {
    const { db, table } = await setUp({ indexes: { byV: { key: ["v"] } } }, [...spread(100), row(1, large)]);
    await table.getMany(times(30, (id) => row(id, { p: "p7" })));
    await db.compact();
    const {
      tables: [stats],
      storedBytes,
      cache,
      compaction,
    } = await db.stats();
    assert.include(stats, { name: "t", rows: 101, partitions: 51 });
    assert.isAbove(stats.bytes, 5000);
    assert.deepEqual([stats.largestPartitions.length, stats.hottestPartitions.length], [10, 10]);
    assert.include(stats.largestPartitions[0], { partition: "a", rows: 1 });
    assert.deepEqual(stats.hottestPartitions[0], { partition: "p7", operations: 32 });
    // A server's store does not count these.
    const local = db.sync ? [cache.hits + cache.misses, compaction.flushes, compaction.writtenBytes] : [];
    for (const figure of [stats.indexBytes, storedBytes, cache.limitBytes, ...local]) {
      assert.isAbove(figure, 0);
    }
  },

  ...each(
    "advise finds, and only past its threshold,",
    Object.fromEntries(Object.keys(findings).map((kind) => [kind, kind])),
    async ({ open }, kind) => {
      const db = await open();
      await gives(db.advise(), []);
      for (const [n, traffic] of findings[kind].entries()) {
        await traffic(await db.createTable(`t${n}`, { key: { p: "string", id: "integer" } }));
      }
      const found = (await db.advise()).filter((finding) => finding.kind === kind);
      assert.deepEqual(
        found.map(({ table }) => table),
        ["t0"],
      );
      assert.isNotEmpty(found[0].message);
      assert.isNotEmpty(found[0].remedy);
    },
  ),

  async "the index that advise names puts equality before a range, and helps"({ setUp }) {
    const { db, table } = await setUp({}, spread(500, { z: 1 }));
    const query = table.query({ where: { v: { lt: 2 }, z: 1 } });
    await query.toArray();
    const { index } = (await db.advise()).find(({ kind }) => kind === "lowDensity");
    assert.deepEqual(index, ["z", "v"]);
    await db.alterTable("t", { indexes: { advised: { key: index } } });
    assert.include(await query.explain(), { rowsScanned: 10, rowsReturned: 10 });
  },
};
