// What is written on one device is what another reads.

import { assert } from "chai";

import {
  MIB,
  START,
  all,
  column,
  columns,
  each,
  gives,
  history,
  key,
  nest,
  row,
  times,
} from "../behaviour/support.js";
import { until } from "./world.js";

const samples = {
  scalars: [
    true,
    false,
    null,
    0,
    -1,
    2 ** 31,
    2 ** 53,
    -0,
    NaN,
    -Infinity,
    0.1,
    0n,
    2n ** 63n - 1n,
    -(2n ** 63n),
  ],
  "dates and binaries": [new Date(-1), new Date(8.64e15), new Uint8Array(), new Uint8Array(times(70_000))],
  strings: ["", "\0", "\ufeffa", "👩‍👩‍👧", "語".repeat(20_000), "x".repeat(2 * MIB - 16)],
  "arrays and objects": [
    [],
    {},
    [1, [2n, { "": -0 }]],
    JSON.parse('{ "__proto__": 1 }'),
    nest(32, (it) => [it], 1),
  ],
};

const keys = {
  string: ["", "\0", "a", "😀"],
  integer: [-(2n ** 63n), -1, 0, 2 ** 52, 2n ** 63n - 1n],
  binary: [[], [0], [0, 255], [255]].map((bytes) => new Uint8Array(bytes)),
};

export const cases = {
  ...each("changes and snapshots carry", samples, async ({ create, device, agree }, values) => {
    await create();
    const [writer, follower, rows] = [await device(), await device(), values.map((v, id) => row(id, { v }))];
    await writer.table.putMany(rows);
    await writer.run();
    await agree([writer, follower, await device()], rows);
  }),

  ...each(
    "keys come through as",
    { string: "string", integer: "integer", binary: "binary" },
    async (world, type) => {
      await world.create({ key: { p: type, id: type } });
      const [writer, follower] = [await world.device(), await world.device()];
      const rows = keys[type].flatMap((p) => keys[type].map((id) => ({ p, id })));
      await Promise.all(rows.map((it) => writer.table.insert(it)));
      await writer.run();
      await world.agree([writer, follower, await world.device()], rows);
    },
  ),

  async "Guid, PreciseDate, Double and odd column names come through"({ tabletide, create, device }) {
    const { Guid, PreciseDate, Double } = tabletide;
    await create();
    const [writer, follower] = [await device(), await device()];
    const typed = {
      g: new Guid("00112233-4455-6677-8899-aabbccddeeff"),
      t: new PreciseDate(5, 7),
      d: new Double(5),
    };
    await writer.table.put({ ...key, ...typed, ...JSON.parse('{ "__proto__": 1, "\ufeffa": 2, "0": 3 }') });
    const written = Object.entries(await writer.table.get(key));
    await writer.run();
    await follower.run();
    for (const { table } of [writer, follower, await device()]) {
      const found = await table.get(key);
      assert.sameDeepMembers(Object.entries(found), written);
      assert.deepEqual([found.g.constructor, found.t.ticks, found.d.constructor], [Guid, 7, Double]);
    }
  },

  async "every kind of write comes through, in order"({ create, offline, device, agree }) {
    await create({}, [row(8), row(9)]);
    const [writer, follower] = [await offline(), await device()];
    const { table, db } = writer;
    await Promise.all([
      table.put(row(1, { a: 1, b: 1 })),
      table.merge(row(1, { c: 1 })),
      table.update(key, { set: { d: 1 }, increment: { a: 2, big: 5n }, remove: ["b"] }),
      table.delete(row(9)),
      table.insert(row(9, { again: true })),
      table.batch([{ put: row(2) }, { merge: row(2, { v: 1 }) }, { delete: row(8) }]),
      db.batch([
        { table: "t", put: row(3) },
        { table: "t", insert: row(3, { no: 1 }) },
      ]),
    ]);
    await agree(
      [writer, follower],
      [row(1, { a: 3, big: 5n, c: 1, d: 1 }), row(2, { v: 1 }), row(3), row(9, { again: true })],
    );
    await gives(writer.sync.rejected(), []);
  },

  async "writes travel both ways with no call to run"({ create, device, remote }) {
    await create();
    const [a, b] = [await device(), await device()];
    for (let n = 1; n <= 10; n++) {
      const [writer, reader] = n % 2 ? [a, b] : [b, a];
      await writer.table.update(key, { increment: { n: 1 } });
      await until(async () => (await reader.table.get(key))?.n === n);
    }
    await remote.delete(key);
    await until(async () => !(await a.table.get(key)) && !(await b.table.get(key)));
  },

  async "versions are the same everywhere"({ create, offline, device, remote, advance }) {
    await create({ maxVersions: 3 });
    const [writer, follower] = [await offline(), await device()];
    for (const v of [1, 2, 3, 4]) await writer.table.merge(row(1, { v }));
    await writer.table.merge(row(1, { w: "new" }), { version: START - 10 });
    await writer.table.merge(row(1, { w: "old" }), { version: START - 30 });
    await writer.table.merge(row(1, { w: "gone" }), { version: START - 20 });
    await writer.table.update(key, { removeVersions: [{ column: "w", version: START - 20 }] });
    await advance(5000);
    await writer.run();
    await follower.run();
    await gives(history(remote, "v"), [4, 3, 2]);
    await gives(history(remote, "w"), ["new", "old"]);
    for (const { table } of [writer, follower, await device()]) {
      for (const name of ["v", "w"]) await gives(table.history(key, name), await remote.history(key, name));
      await gives(table.getWithMeta(key), await remote.getWithMeta(key));
    }
  },

  async "a wide row merges by column, and can turn narrow"({ create, offline, device, agree }) {
    const wide = row(1, columns(3000));
    await create({}, [wide]);
    const [a, b] = [await offline(), await offline()];
    await a.table.update(key, {
      set: { [column(5)]: "a" },
      increment: { [column(7)]: 1 },
      remove: [column(9)],
    });
    await b.table.update(key, { set: { extra: "b" }, increment: { [column(7)]: 2 } });
    const merged = { ...wide, [column(5)]: "a", [column(7)]: 10, extra: "b" };
    delete merged[column(9)];
    await agree([a, b], [merged]);
    const late = await device();
    await gives(all(late.table), [merged]);
    await b.table.put(row(1, { v: 1 }));
    await a.table.put(row(2, columns(600)));
    await agree([a, b, late], [row(1, { v: 1 }), row(2, columns(600))]);
  },

  async "each side's indexes follow pulled and rebased rows"({ create, offline, remote }) {
    await create(
      {},
      times(4, (id) => row(id, { tag: 0 })),
    );
    const a = await offline({ spec: { indexes: { byTag: { key: ["tag"] } } } });
    await a.table.update(row(0), { increment: { tag: 1 } });
    await a.table.merge(row(3, { tag: 9 }), { if: { tag: 0 } });
    await remote.batch([{ merge: row(0, { tag: 5 }) }, { delete: row(1) }, { merge: row(3, { tag: 2 }) }]);
    await a.run();
    await gives(all(a.table, { index: "byTag" }), [
      row(2, { tag: 0 }),
      row(3, { tag: 2 }),
      row(0, { tag: 6 }),
    ]);
    assert.deepEqual(a.sync.status.schemaDifferences, []);
  },

  async "a write on top of a version at the latest time does not stop sync"(world) {
    const latest = 8.64e15;
    await world.create({ maxVersions: 2 });
    const a = await world.device();
    await world.remote.put(row(1, { n: 1 }), { version: latest });
    await world.remote.merge(row(1, { n: 2 }));
    await a.table.put(row(2));
    await world.agree([a, await world.device()], [row(1, { n: 2 }), row(2)]);
    const [newest] = await a.table.history(row(1), "n");
    assert.deepEqual([Number(newest.version), newest.value], [latest, 2]);
    assert.include(a.sync.status, { pending: 0, rejected: 0 });
  },
};
