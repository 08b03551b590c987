// Transactions that are made offline, and whose reads the server repeats.

import { assert } from "chai";

import { all, each, fails, gives, key, row, times } from "../behaviour/support.js";
import { AUTOMATIC, codes, follow, until } from "./world.js";

const rows = [row(1, { n: 5, note: "" }), row(2, { n: 0 })];
const busy = { where: { n: { gt: 0 } } };

/** A read, a write elsewhere that changes what it gives, and one that does not. */
const reads = {
  "order of rows": [
    (tx) => tx.query({ orderBy: "n", select: [] }).toArray(),
    (t) => t.merge(row(2, { n: 9 })),
    (t) => t.merge(row(2, { n: 1 })),
  ],
  "second page": [
    async (tx) => tx.query().page({ size: 1, token: (await tx.query().page({ size: 1 })).token }),
    (t) => t.delete(row(2)),
    (t) => t.put({ p: "b", id: 1 }),
  ],
  getColumns: [
    (tx) => tx.getColumns(key, { limit: 1 }),
    (t) => t.merge(row(1, { a: 1 })),
    (t) => t.merge(row(1, { z: 1 })),
  ],
  history: [(tx) => tx.history(key, "n"), (t) => t.merge(row(1, { n: 6 })), (t) => t.merge(row(1, { z: 1 }))],
  "failed condition": [
    (tx) => tx.delete(key, { if: { n: 6 } }).catch(() => {}),
    (t) => t.merge(row(1, { n: 6 })),
    (t) => t.put(row(3)),
  ],
  get: [(tx) => tx.get(key), (t) => t.merge(row(1, { n: 6 })), (t) => t.put(rows[0])],
  "get of a missing row": [(tx) => tx.get(row(7)), (t) => t.put(row(7)), (t) => t.put(row(8))],
  "get with select": [
    (tx) => tx.get(key, { select: ["n"] }),
    (t) => t.delete(key),
    (t) => t.merge(row(1, { note: "x" })),
  ],
  getMany: [(tx) => tx.getMany([key, row(2)]), (t) => t.delete(row(2)), (t) => t.put(row(3))],
  query: [(tx) => tx.query(busy).toArray(), (t) => t.put(row(3, { n: 1 })), (t) => t.put(row(3, { n: 0 }))],
  "query with a limit": [
    (tx) => tx.query({ limit: 1 }).toArray(),
    (t) => t.put(row(0)),
    (t) => t.put(row(3)),
  ],
  count: [
    (tx) => tx.query(busy).count(),
    (t) => t.merge(row(2, { n: 1 })),
    (t) => t.put({ p: "b", id: 1, n: 1 }),
  ],
  "query by an index that the server lacks": [
    (tx) => tx.query({ ...busy, index: "byN" }).toArray(),
    (t) => t.put(row(3, { n: 1 })),
    (t) => t.put(row(3, { n: 0 })),
  ],
  page: [(tx) => tx.query().page({ size: 1 }), (t) => t.delete(key), (t) => t.put({ p: "b", id: 1 })],
  increment: [
    (tx) => tx.update(key, { increment: { n: 1 } }),
    (t) => t.merge(row(1, { n: 6 })),
    (t) => t.merge(row(2, { n: 6 })),
  ],
};

const racing =
  (isChanged) =>
  async (world, [read, change, harmless]) => {
    await world.create({}, rows);
    const a = await world.offline({ spec: { indexes: { byN: { key: ["p", "n"] } } } });
    await a.table.transaction("a", async (tx) => {
      await read(tx);
      await tx.put(row(9));
    });
    await (isChanged ? change : harmless)(world.remote);
    await world.advance(10);
    await a.run();
    await gives(codes(a), isChanged ? ["Conflict"] : []);
    await gives(world.remote.get(row(9)), isChanged ? undefined : row(9));
    await gives(all(a.table), await all(world.remote));
  };

export const cases = {
  ...each("it is rejected after a change to its", reads, racing(true)),
  ...each("it is accepted after a write that leaves its", reads, racing(false)),

  async "transactions build on earlier unsent writes, and on their own"({ create, offline, agree }) {
    await create();
    const a = await offline();
    await a.table.put(row(1, { n: 0 }));
    for (let round = 0; round < 3; round++) {
      await a.table.transaction("a", async (tx) => {
        const { row: found, etag } = await tx.getWithMeta(key);
        await tx.merge(row(1, { n: found.n + 1 }), { ifMatch: etag });
        await tx.put(row(2, { copy: (await tx.get(key)).n }));
      });
    }
    await agree([a], [row(1, { n: 3 }), row(2, { copy: 3 })]);
    await gives(codes(a), []);
  },

  async "a step that failed and was caught is not sent"({ create, offline, agree }) {
    await create({}, rows);
    const a = await offline();
    await a.table.transaction("a", (tx) => tx.insert(key).catch(() => tx.put(row(3))));
    await agree([a], [...rows, row(3)]);
  },

  async "one that aborts or only reads queues nothing"({ create, offline }) {
    await create({}, rows);
    const a = await offline();
    await a.table.transaction("a", (tx) => tx.get(key));
    await a.table.transaction("a", async (tx) => (await tx.delete(key), tx.abort())).catch(() => {});
    await fails(a.sync.run(), "Unreachable");
    assert.equal(a.sync.status.pending, 0);
  },

  async "it may make 1,000 reads and no more"({ create, offline, agree }) {
    await create();
    const a = await offline();
    const reading = (count) =>
      a.table.transaction("a", async (tx) => {
        for (const id of times(count)) await tx.get(row(id + 10));
        await tx.put(row(1, { count }));
      });
    await reading(1000);
    await reading(1000);
    await fails(reading(1001), "LimitExceeded");
    await agree([a], [row(1, { count: 1000 })]);
    await gives(codes(a), []);
  },

  async "another device sees transactions and batches whole"({ create, device }) {
    await create({}, [row(1, { n: 0 }), row(2, { n: 0 })]);
    const [a, b] = [await device(), await device()];
    const seen = follow(b.table.query());
    for (let n = 1; n <= 20; n += 2) {
      await a.table.batch([{ put: row(1, { n }) }, { put: row(2, { n: -n }) }]);
      await a.table.transaction("a", async (tx) => {
        await tx.update(row(1), { increment: { n: 1 } });
        await tx.update(row(2), { increment: { n: -1 } });
      });
      await a.run();
    }
    await until(() => seen.at(-1)?.[0].n === 20);
    assert.deepEqual([...new Set(seen.map(([from, to]) => from.n + to.n))], [0]);
  },

  async "it is rejected if its query finds a like row under another automatic key"(world) {
    await world.create(AUTOMATIC, [row(1, { state: "free" }), row(2, { state: "free" })]);
    const [a, b] = [await world.offline(), await world.offline()];
    for (const [by, { table }] of [a, b].entries()) {
      await table.transaction("a", async (tx) => {
        const [free] = await tx.query({ where: { state: "free" }, limit: 1 }).toArray();
        await tx.merge({ ...free, state: "taken", by });
      });
    }
    await world.agree([a, b], [row(1, { state: "taken", by: 0 }), row(2, { state: "free" })]);
    await gives(codes(b), ["Conflict"]);
  },

  async "a limit on a query that only the device answers from an index is no conflict"(world) {
    const tagged = [row(1, { tag: 3 }), row(2, { tag: 2 }), row(3, { tag: 1 })];
    await world.create({}, tagged);
    const a = await world.device({ spec: { indexes: { byTag: { key: ["p", "tag"] } } } });
    for (const tag of [{ gt: 0 }, { in: [1, 2] }]) {
      await a.table.transaction("a", async (tx) => {
        // In the order of the keys, the server would find another row first.
        await gives(all(tx, { where: { tag }, limit: 1 }), [tagged[2]]);
        await tx.update(row(9), { increment: { n: 1 } });
      });
    }
    await world.agree([a], [...tagged, row(9, { n: 2 })]);
    await gives(codes(a), []);
  },
};
