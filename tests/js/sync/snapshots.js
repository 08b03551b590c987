// The first sync, and what happens while it is under way.

import { assert } from "chai";

import { all, fails, gives, ids, key, row, times } from "../behaviour/support.js";
import { DAY, bulky, follow, until } from "./world.js";

const rows = bulky(3500);
const byTag = { byTag: { key: ["tag"] } };

/** A device that has the first two pages, and whose request for the third is held. */
async function halfway({ create, unstarted }, options) {
  await create({}, rows);
  const a = await unstarted(options);
  a.proxy.fail("sync", "hold", { skip: 2 });
  a.start();
  await until(() => a.proxy.held && a.sync.status.progress?.rows > 1500);
  return a;
}

export const cases = {
  async "progress is shown, and the rows appear all at once"(world) {
    const a = await halfway(world);
    const seen = follow(a.table.query({ select: [] }));
    await until(() => seen.length > 0);
    assert.equal(a.sync.status.state, "syncing");
    assert.equal(a.sync.status.progress.total, rows.length);
    await world.agree([a], rows);
    await until(() => seen.length > 1);
    assert.deepEqual(
      seen.map(({ length }) => length),
      [0, rows.length],
    );
    assert.isUndefined(a.sync.status.progress);
  },

  async "it resumes where it was stopped"(world) {
    const a = await halfway(world);
    const [had, before] = [a.sync.status.progress.rows, a.events.status.length];
    a.sync.stop();
    await world.server.stop("SIGKILL");
    await world.server.start();
    a.start();
    await world.agree([a], rows);
    const counts = a.events.status.slice(before).flatMap(({ progress }) => progress?.rows ?? []);
    assert.equal(Math.min(...counts), had);
  },

  async "writes on either side meanwhile are all in it, once"(world) {
    const a = await halfway(world, { spec: { indexes: byTag } });
    for (const table of [world.remote, a.table]) {
      for (const id of [0, 3499]) await table.update(row(id), { increment: { tag: 10 } });
    }
    await world.remote.batch([{ delete: row(1) }, { delete: row(3498) }, { put: row(-1) }]);
    await a.table.delete(row(2));
    await gives(all(a.table), [row(0, { tag: 10 }), row(3499, { tag: 10 })]);
    await world.agree(
      [a],
      [row(-1), { ...rows[0], tag: 20 }, ...rows.slice(3, 3498), { ...rows[3499], tag: 24 }],
    );
    await gives(ids(a.table, { index: "byTag", where: { tag: { gt: 4 } } }), [0, 3499]);
  },

  async "an index that is added meanwhile is filled, and one that is dropped goes"(world) {
    const a = await halfway(world, { spec: { indexes: { old: { key: ["id"] } } } });
    await a.db.alterTable("t", { indexes: byTag, dropIndexes: ["old"] });
    await a.run();
    await gives(a.table.query({ where: { tag: 3 } }).count(), 700);
    await until(async () => (await a.db.describeTable("t")).indexes.byTag.ready);
    await gives(a.table.query({ index: "byTag", where: { tag: 3 } }).count(), 700);
    await fails(all(a.table, { index: "old" }), "IndexNotFound");
  },

  async "a new range meanwhile leaves nothing of the old"(world) {
    const a = await halfway(world);
    await world.remote.put({ p: "b", id: 1 });
    a.terms = { partition: "b" };
    a.start();
    await a.run();
    await gives(all(a.table), [{ p: "b", id: 1 }]);
  },

  async "dropping the table meanwhile ends it"(world) {
    const a = await halfway(world);
    await a.db.dropTable("t");
    await a.run();
    await a.db.compact();
    assert.deepEqual(a.sync.status, { state: "idle", pending: 0, rejected: 0, schemaDifferences: [] });
    await gives(a.db.listTables(), []);
  },

  async "after a month offline a new one replaces the rows and keeps the queue"(world) {
    const { create, offline, remote, admin, advance, agree } = world;
    await create({}, [row(1, { n: 1 }), row(2)]);
    const a = await offline();
    await a.table.update(key, { increment: { n: 1 } });
    await remote.batch([{ delete: row(2) }, { put: row(3) }, { update: key, increment: { n: 10 } }]);
    await advance(30 * DAY);
    await admin.compact();
    await agree([a], [row(1, { n: 12 }), row(3)]);
  },

  async "a page token does not outlast a new one"({ create, device }) {
    await create({}, [row(1), row(2)]);
    const a = await device();
    const { token } = await a.table.query().page({ size: 1 });
    a.terms = { partition: "a" };
    await a.start().run();
    await fails(a.table.query().page({ size: 1, token }), "InvalidToken");
  },

  async "a transaction that is open while a new one lands is not lost"({ create, device, agree }) {
    await create({}, [row(1, { n: 1 })]);
    const a = await device();
    await a.table.transaction("a", async (tx) => {
      const { n } = await tx.get(key);
      a.terms = { partition: "a" };
      await a.start().run();
      await tx.merge(row(1, { n: n + 1 }));
    });
    await agree([a], [row(1, { n: 2 })]);
  },

  async "a long backlog on one row shows its value throughout, and ends as the server's"(world) {
    await world.create();
    const a = await world.unstarted();
    const bump = () => a.table.update(key, { increment: { n: 1 } });
    let n = 7000;
    await Promise.all(times(n, bump));
    const seen = follow(a.table.query());
    a.proxy.fail("sync", "hold");
    a.start();
    let rounds = 0;
    // Each round lets one push through, and writes until its answer has been installed.
    for (; a.sync.status.pending > 2000 || rounds === 0; rounds++) {
      await until(() => a.proxy.held > 0);
      a.proxy.release();
      await until(async () => {
        await gives(
          bump().then(({ values }) => values),
          { n: ++n },
        );
        await gives(a.table.get(key), row(1, { n }));
        return a.proxy.held > 0;
      });
    }
    assert.isAtLeast(rounds, 3);
    const { etag } = await a.table.getWithMeta(key);
    await a.table.merge(row(1, { checked: true }), { ifMatch: etag });
    const last = await a.table.getWithMeta(key);
    await world.agree([a], [row(1, { n, checked: true })]);
    for (const table of [a.table, world.remote]) assert.equal((await table.getWithMeta(key)).etag, last.etag);
    await until(() => seen.at(-1)[0].checked);
    const counts = seen.map(([{ n }]) => n);
    assert.deepEqual(
      counts,
      counts.toSorted((left, right) => left - right),
    );
    assert.isAtLeast(counts[0], 7000);
    assert.equal(counts.at(-1), n);
  },

  async "a long backlog on one row adds up with the server's own writes to it"(world) {
    await world.create({}, [row(1, { n: 1_000_000 })]);
    const a = await world.unstarted();
    await Promise.all(times(5000, () => a.table.update(key, { increment: { n: 1 } })));
    a.proxy.fail("sync", "hold");
    a.start();
    for (let round = 0; round < 2; round++) {
      await until(() => a.proxy.held > 0);
      await world.remote.update(key, { increment: { n: 10_000 } });
      a.proxy.release();
      await until(() => a.proxy.held > 0);
      await gives(a.table.get(key), row(1, { n: 5000 }));
    }
    await world.agree([a], [row(1, { n: 1_025_000 })]);
    assert.equal((await a.table.getWithMeta(key)).etag, (await world.remote.getWithMeta(key)).etag);
  },
};
