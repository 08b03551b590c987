// Two devices that write the same rows while apart.

import { assert } from "chai";

import { each, fails, gives, key, random, row, times, all } from "../behaviour/support.js";
import { DAY, codes } from "./world.js";

const start = row(1, { v: 0 });

/** What the first and the second to arrive do, the rows that result, and the second's rejection. */
const races = {
  "merges of different columns both survive": [
    (t) => t.merge(row(1, { a: 1 })),
    (t) => t.update(key, { set: { b: 2 } }),
    [{ ...start, a: 1, b: 2 }],
  ],
  "the later merge of a column wins": [
    (t) => t.merge(row(1, { v: 1 })),
    (t) => t.merge(row(1, { v: 2 })),
    [row(1, { v: 2 })],
  ],
  "the later put wins": [(t) => t.put(row(1, { a: 1 })), (t) => t.put(row(1, { b: 2 })), [row(1, { b: 2 })]],
  "a later delete wins": [(t) => t.merge(row(1, { a: 1 })), (t) => t.delete(key), []],
  "a merge after a delete makes the row anew": [
    (t) => t.delete(key),
    (t) => t.merge(row(1, { b: 2 })),
    [row(1, { b: 2 })],
  ],
  "increments add up": [
    (t) => t.update(key, { increment: { v: 2 } }),
    (t) => t.update(key, { increment: { v: 3 } }),
    [row(1, { v: 5 })],
  ],
  "an increment of what has become text is rejected": [
    (t) => t.merge(row(1, { v: "x" })),
    (t) => t.update(key, { increment: { v: 3 } }),
    [row(1, { v: "x" })],
    "InvalidValue",
  ],
  "the later insert is rejected": [
    (t) => t.insert(row(2, { v: 1 })),
    (t) => t.insert(row(2, { v: 2 })),
    [start, row(2, { v: 1 })],
    "AlreadyExists",
  ],
  "if is checked again": [
    (t) => t.merge(row(1, { v: 1 })),
    (t) => t.merge(row(1, { v: 2 }), { if: { v: 0 } }),
    [row(1, { v: 1 })],
    "ConditionFailed",
  ],
  "an if that still holds is accepted": [
    (t) => t.merge(row(1, { a: 1 })),
    (t) => t.merge(row(1, { v: 2 }), { if: { v: 0 } }),
    [row(1, { a: 1, v: 2 })],
  ],
  "ifExists is checked again": [
    (t) => t.delete(key),
    (t) => t.merge(row(1, { v: 2 }), { ifExists: true }),
    [],
    "ConditionFailed",
  ],
  "ifMatch is checked again": [
    (t) => t.merge(row(1, { a: 1 })),
    async (t) => t.delete(key, { ifMatch: (await t.getWithMeta(key)).etag }),
    [{ ...start, a: 1 }],
    "ConditionFailed",
  ],
  "a batch is rejected whole": [
    (t) => t.put(row(3)),
    (t) => t.batch([{ delete: key }, { put: row(2) }, { insert: row(3, { v: 2 }) }]),
    [start, row(3)],
    "AlreadyExists",
  ],
  "deleteRange deletes only the rows that it saw": [
    (t) => t.put(row(2)),
    (t) => t.deleteRange({ where: { p: "a" } }),
    [row(2)],
  ],
};

/** Makes `count` writes, each on condition of the etag before it, and gives the last etag. */
async function chain(table, etag, count) {
  for (let v = 1; v <= count; v++) ({ etag } = await table.merge(row(1, { v }), { ifMatch: etag }));
  return etag;
}

export const cases = {
  ...each("between devices,", races, async ({ create, offline, agree }, [first, second, rows, code]) => {
    await create({}, [start]);
    // The first to arrive writes last and is a year ahead, so no clock favours the second.
    const [a, b] = [await offline({ skew: 365 * DAY }), await offline({ skew: -365 * DAY })];
    await second(b.table);
    await first(a.table);
    await agree([a, b], rows);
    assert.deepEqual([await codes(a), await codes(b)], [[], code ? [code] : []]);
  }),

  async "a condition that fails on the device queues nothing"({ create, offline }) {
    await create({}, [start]);
    const a = await offline();
    await fails(a.table.insert(start), "AlreadyExists");
    await fails(a.table.delete(key, { if: { v: 1 } }), "ConditionFailed");
    await fails(a.sync.run(), "Unreachable");
    assert.equal(a.sync.status.pending, 0);
  },

  async "a chain of offline etags is accepted, and the last stays good"({ create, offline, agree, remote }) {
    await create({}, [start]);
    const a = await offline();
    const etag = await chain(a.table, (await remote.getWithMeta(key)).etag, 3);
    await agree([a], [row(1, { v: 3 })]);
    await chain(a.table, etag, 1);
    await agree([a], [row(1, { v: 1 })]);
    await gives(codes(a), []);
  },

  async "a chain is rejected from the first write that lost"({ create, offline, agree, remote }) {
    await create({}, [start]);
    const a = await offline();
    await chain(a.table, (await a.table.getWithMeta(key)).etag, 3);
    await remote.merge(row(1, { other: 1 }));
    await agree([a], [{ ...start, other: 1 }]);
    await gives(
      codes(a),
      times(3, () => "ConditionFailed"),
    );
  },

  async "an offline etag goes bad if another write reached the row first"({
    create,
    offline,
    agree,
    remote,
  }) {
    await create({}, [start]);
    const a = await offline();
    const { etag } = await a.table.merge(row(1, { mine: 1 }));
    await chain(a.table, etag, 2);
    await remote.merge(row(1, { other: 1 }));
    await agree([a], [{ ...start, mine: 1, other: 1 }]);
    await gives(codes(a), ["ConditionFailed", "ConditionFailed"]);
    await fails(a.table.delete(key, { ifMatch: etag }), "ConditionFailed");
  },

  async "a chain holds while its links are being accepted"({ create, device, agree }) {
    await create();
    const a = await device();
    let { etag } = await a.table.put(start);
    for (let round = 0; round < 30; round++) {
      etag = await chain(a.table, etag, 2);
      await new Promise((resolve) => setTimeout(resolve, round % 5));
    }
    await agree([a], [row(1, { v: 2 })]);
    await gives(codes(a), []);
  },

  async "devices that write at random over a bad network converge"({ create, device, agree, remote }) {
    await create({ maxVersions: 2, indexes: { byV: { key: ["v"] } } });
    const [devices, dice, faults] = [[await device(), await device(), await device()], random(7), random(8)];
    const writes = [
      (t, it) => t.put(it),
      (t, it) => t.insert(it),
      (t, it) => t.delete(it),
      (t, it) => t.update(it, { increment: { v: 1 }, remove: ["w"] }),
      (t, it) => t.merge({ ...it, w: 1 }, { if: { v: { lt: 3 } } }),
      async (t, it) => t.put(it, { ifMatch: (await t.getWithMeta(it))?.etag ?? "*" }),
      (t, it) => t.transaction("a", async (tx) => tx.merge({ ...it, w: await tx.query().count() })),
      (t, it) => t.deleteRange({ where: { p: "a", v: it.v } }),
    ];
    for (const { proxy } of devices) proxy.rule = () => ["lose", "repeat", "cut"][faults(8)];
    for (let step = 0; step < 600; step++) {
      const { table, sync } = devices[dice(3)];
      await writes[dice(writes.length)](table, row(dice(5), { v: dice(5) })).catch((error) =>
        assert.oneOf(error.code, ["AlreadyExists", "ConditionFailed"]),
      );
      await table.update({ p: "z", id: 0 }, { increment: { n: 1 } });
      if (dice(6) === 0) await sync.run().catch(({ code }) => assert.equal(code, "Unreachable"));
    }
    for (const it of devices) await it.run();
    await gives(remote.get({ p: "z", id: 0 }), { p: "z", id: 0, n: 600 });
    await agree(devices, await all(remote));
    for (const { table } of devices)
      await gives(all(table, { index: "byV" }), await all(remote, { index: "byV" }));
  },

  ...each(
    "an etag from before the first sync stays good with",
    { raud: "raud", au: "au" },
    async (world, permissions) => {
      await world.create();
      const a = await world.unstarted({ terms: { permissions } });
      const { etag } = await a.table.put(start);
      await a.run();
      await chain(a.table, etag, 2);
      await world.agree([a], [row(1, { v: 2 })]);
    },
  ),
};
