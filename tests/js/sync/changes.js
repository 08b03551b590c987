// Live queries and tunnels on a synced table.

import { assert } from "chai";

import { KEY, all, collect, gives, key, row } from "../behaviour/support.js";
import { AUTOMATIC, follow, until } from "./world.js";

const drain = (tunnel) => collect(tunnel.records({ follow: false }));
const outline = async (tunnel) => (await drain(tunnel)).map(({ type, key }) => `${type} ${key.id}`);

/** Gives a function that applies a tunnel's records to a copy, and asserts that it then matches. */
async function mirror({ db, table }) {
  const [copy, tunnel] = [await db.createTable("copy", { key: KEY }), await table.createTunnel("mirror")];
  const check = async () => {
    for (const { type, key, cells, remove, removeVersions } of await drain(tunnel)) {
      await (type === "delete" ? copy.delete(key) : copy.update(key, { cells, remove, removeVersions }));
    }
    await gives(all(copy), await all(table));
  };
  await check();
  return check;
}

export const cases = {
  async "a live query shows a write, its rejection, and others' changes"({ create, offline, remote }) {
    await create();
    const a = await offline({ terms: { permissions: "r" } });
    const seen = follow(a.table.query());
    for (const [at, step] of [
      () => {},
      () => a.table.put(key),
      () => a.run(),
      () => remote.put(row(2)),
    ].entries()) {
      await step();
      await until(() => seen.length > at);
    }
    assert.deepEqual(seen, [[], [key], [], [row(2)]]);
  },

  async "a live query never steps back while writes are accepted"({ create, device, agree }) {
    await create({}, [row(1, { n: 0 })]);
    const a = await device();
    const seen = follow(a.table.query());
    for (let n = 0; n < 50; n++) {
      await a.table.update(key, { increment: { n: 1 } });
      await until(() => seen.at(-1)?.[0].n > n);
    }
    await agree([a], [row(1, { n: 50 })]);
    const counts = seen.map(([{ n }]) => n);
    assert.deepEqual(
      counts,
      [...new Set(counts)].sort((left, right) => left - right),
    );
    assert.equal(counts.at(-1), 50);
  },

  async "a live query on an index outlasts a new snapshot"({ create, device, remote }) {
    await create({ indexes: { byV: { key: ["v"] } } }, [row(1, { v: 1 }), { p: "b", id: 1, v: 1 }]);
    const a = await device({ terms: { partition: "b" } });
    const seen = follow(a.table.query({ index: "byV", where: { v: 1 } }));
    await until(() => seen.length === 1);
    a.terms = { partition: "a" };
    a.start();
    await until(() => seen.length === 2);
    await remote.delete(key);
    await until(() => seen.length === 3);
    assert.deepEqual(seen, [[{ p: "b", id: 1, v: 1 }], [row(1, { v: 1 })], []]);
  },

  async "a tunnel has each local write, and then what the server changes"({ create, offline, remote }) {
    await create();
    const a = await offline({ terms: { endPartition: "a", endRow: 5 } });
    const tunnel = await a.table.createTunnel("feed", { mode: "incremental" });
    await a.table.put(row(1, { v: 1 }));
    await a.table.put(row(9, { v: 1 }));
    await gives(outline(tunnel), ["put 1", "put 9"]);
    await remote.put(row(2));
    await a.run();
    assert.sameMembers(await outline(tunnel), ["delete 9", "put 2"]);
  },

  async "a tunnel keeps a copy right through rebases and snapshots"({ create, offline, remote, advance }) {
    await create({}, [row(1, { n: 1, gone: 1 }), row(2, { v: 1 }), { p: "b", id: 1, v: 1 }]);
    const a = await offline({ terms: { partition: "a" } });
    const check = await mirror(a);
    await advance(500);
    await a.table.update(key, { increment: { n: 1 } });
    await a.table.merge(row(2, { v: 5, extra: 1 }), { if: { v: 1 } });
    await check();
    await remote.batch([
      { put: row(1, { n: 10 }) },
      { merge: row(2, { v: 2 }), version: 5 },
      { merge: row(2, { v: 3 }) },
    ]);
    await a.run();
    await check();
    a.terms = { partition: "b" };
    await a.start().run();
    await check();
    await gives(all(a.table), [{ p: "b", id: 1, v: 1 }]);
  },

  async "a tunnel shows a row's move to its final key"({ create, offline }) {
    await create(AUTOMATIC);
    const a = await offline();
    const check = await mirror(a);
    await a.table.put({ p: "a", v: 1 });
    await check();
    await a.run();
    await check();
  },

  async "a tunnel on the server has a device's write once"({ create, device, remote }) {
    await create();
    const [a, tunnel] = [await device(), await remote.createTunnel("feed", { mode: "incremental" })];
    a.proxy.fail("sync", "lose", { count: 2 });
    await a.table.put(key);
    await until(() => a.proxy.requests("sync").filter(({ fault }) => fault).length === 2);
    await a.run();
    await gives(outline(tunnel), ["put 1"]);
  },
};
