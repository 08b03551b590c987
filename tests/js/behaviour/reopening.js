import { assert } from "chai";

import { KEY, all, collect, fails, gives, history, ids, key, row, times } from "./support.js";

export const needsSavedData = true;
export const localOnly = ["deleteDatabase closes connections and leaves nothing"];

const indexes = { byV: { key: ["v"] } };

export const cases = {
  async "a stale declaration destroys nothing"({ setUp, open, clock }) {
    const { db, table } = await setUp({ maxVersions: 3, ttlSeconds: 100, indexes });
    await (await db.createTable("later", { key: KEY })).put(key);
    await table.createTunnel("feed");
    for (const v of [1, 2, 3]) await table.put(row(1, { v }));
    const before = await db.describeTable("t");
    await db.close();

    clock.now += 50_000;
    const stale = await open({ tables: { t: { key: KEY, maxVersions: 1, ttlSeconds: 1 } } });
    await stale.compact();
    await gives(stale.describeTable("t"), before);
    await gives(history(stale.table("t"), "v"), [3, 2, 1]);
    await gives(all(stale.table("later")), [key]);
  },

  async "a declared TTL does not make a table without one expire"({ setUp, clock }) {
    await setUp({}, [key]);
    const { table } = await setUp({ ttlSeconds: 1 });
    clock.now += 5000;
    await gives(all(table), [key]);
  },

  async "open raises limits and adds indexes"({ setUp }) {
    await setUp(
      { ttlSeconds: 10 },
      times(3000, (n) => row(n, { v: n % 1000 })),
    );
    const { db, table } = await setUp({ maxVersions: 2, ttlSeconds: 20, indexes });
    await gives(ids(table, { where: { v: 7 } }), [7, 1007, 2007]);
    assert.include(await table.query({ where: { v: 7 } }).explain(), { index: "byV", rowsScanned: 3 });
    assert.include(await db.describeTable("t"), { maxVersions: 2, ttlSeconds: 20 });
  },

  async "another key or index is a SchemaMismatch, and adds nothing"({ setUp, open }) {
    const { db } = await setUp({ indexes }, [key]);
    const specs = [
      { key: { p: "string", id: "string" } },
      { key: { id: "integer", p: "string" } },
      { key: KEY, indexes: { byV: { key: ["w"] } } },
    ];
    for (const t of specs) await fails(open({ tables: { extra: { key: KEY }, t } }), "SchemaMismatch");
    await gives(db.listTables(), ["t"]);
  },

  async "etags, auto-increment keys and checkpoints outlive the connection"({ setUp, clock }) {
    const spec = { key: { p: "string", id: "autoIncrement" } };
    const first = await setUp(spec);
    const tunnel = await first.table.createTunnel("feed", { mode: "incremental" });
    const written = await first.table.put({ p: "a" });
    await collect(tunnel.records({ follow: false }));
    await first.db.close();

    clock.now -= 60_000;
    const { table } = await setUp(spec);
    await table.delete(written.key, { ifMatch: written.etag });
    assert.isAbove((await table.put({ p: "a" })).key.id, written.key.id);
    const records = await collect(table.tunnel("feed").records({ follow: false }));
    assert.deepEqual(
      records.map(({ type }) => type),
      ["delete", "put"],
    );
  },

  async "deleteDatabase closes connections and leaves nothing"({ setUp, open, tabletide }) {
    const { db, table } = await setUp({}, [key]);
    await tabletide.deleteDatabase(db.name);
    await fails(table.get(key), "Closed");
    await gives((await open()).listTables(), []);
  },
};
