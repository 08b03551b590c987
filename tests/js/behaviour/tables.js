import { assert } from "chai";

import { KEY, all, each, fails, gives, key, row, times } from "./support.js";

const defaults = {
  maxVersions: 1,
  ttlSeconds: null,
  maxVersionOffsetSeconds: null,
  allowUpdates: true,
  synced: false,
};

export const localOnly = ["the smallest cache holds a table many times its size"];

export const cases = {
  async "open creates the declared tables with default settings"({ open, tabletide }) {
    const db = await open({
      tables: { b: { key: KEY }, a: tabletide.defineTable({ key: { id: "binary" } }) },
    });
    await gives(db.listTables(), ["b", "a"]);
    await gives(db.describeTable("b"), {
      name: "b",
      key: KEY,
      ...defaults,
      indexes: {},
      searchIndexes: {},
      tunnels: {},
    });
  },

  async "describeTable gives every setting, and the key in order"({ open }) {
    const db = await open();
    const spec = {
      key: { z: "binary", y: "integer", x: "string", w: "autoIncrement" },
      maxVersions: 3,
      ttlSeconds: 9,
      maxVersionOffsetSeconds: 5,
      allowUpdates: false,
    };
    await db.createTable("t", {
      ...spec,
      indexes: { near: { key: ["z", "a"], include: ["b"] }, far: { key: ["a"] } },
    });
    const description = await db.describeTable("t");
    const indexes = {
      near: { key: ["z", "a"], include: ["b"], local: true, ready: true },
      far: { key: ["a"], local: false, ready: true },
    };
    assert.deepEqual(description, {
      name: "t",
      ...spec,
      synced: false,
      indexes,
      searchIndexes: {},
      tunnels: {},
    });
    assert.deepEqual(Object.keys(description.key), ["z", "y", "x", "w"]);
  },

  async "names are unique ignoring case"({ open }) {
    const db = await open();
    await (await db.createTable("Jobs", { key: KEY })).put(key);
    await fails(db.createTable("JOBS", { key: KEY }), "AlreadyExists");
    await gives(db.table("jobs").get(key), key);
    await gives(db.listTables(), ["Jobs"]);
  },

  async "names are unique ignoring case outside ASCII too"({ open }) {
    const db = await open();
    await db.createTable("Ärger", { key: KEY });
    await fails(db.createTable("ärger", { key: KEY }), "AlreadyExists");
  },

  async "alterTable changes only what it names"({ setUp }) {
    const { db } = await setUp({ maxVersions: 3, ttlSeconds: 10, maxVersionOffsetSeconds: 5 });
    await db.alterTable("t", { ttlSeconds: null, allowUpdates: false });
    const settings = { maxVersions: 3, ttlSeconds: null, maxVersionOffsetSeconds: 5, allowUpdates: false };
    assert.include(await db.describeTable("t"), settings);
  },

  async "a refused alterTable changes nothing"({ setUp }) {
    const { db } = await setUp();
    const before = await db.describeTable("t");
    await fails(db.alterTable("t", { maxVersions: 4, dropIndexes: ["none"] }), "IndexNotFound");
    await gives(db.describeTable("t"), before);
  },

  async "a table made again after a drop starts empty, and its neighbour is untouched"({ setUp }) {
    const { db, table } = await setUp({ indexes: { byV: { key: ["v"] } } }, [row(1, { v: 1 })]);
    const other = await db.createTable("other", { key: KEY });
    await other.put(key);
    await gives(table.get(key), row(1, { v: 1 }));
    await db.dropTable("t");
    await fails(table.get(key), "TableNotFound");
    await gives(db.listTables(), ["other"]);
    await db.createTable("t", { key: { v: "integer" } });
    await gives(all(table), []);
    await table.put({ v: 2, p: "x" });
    await db.compact();
    await gives(table.get({ v: 2 }), { v: 2, p: "x" });
    await gives(all(other), [key]);
  },

  async "a table that forbids updates still takes puts and deletes"({ setUp }) {
    const { table } = await setUp({ allowUpdates: false }, [key]);
    await fails(table.merge(row(1, { v: 1 })), "UpdateForbidden");
    await fails(table.update(key, { set: { v: 1 } }), "UpdateForbidden");
    await fails(table.batch([{ put: row(2) }, { merge: key }]), "UpdateForbidden", { index: 1 });
    await table.put(row(1, { v: 2 }));
    await gives(all(table), [row(1, { v: 2 })]);
    await table.delete(key);
    await gives(all(table), []);
  },

  async "close finishes the writes made, and refuses later calls"({ setUp }) {
    const { db, table } = await setUp({}, [key]);
    await table.get(key);
    const writes = times(20, (n) => table.put(row(n)));
    await db.close();
    await Promise.all(writes);
    for (const call of [() => table.get(key), () => table.put(key), () => db.listTables()])
      await fails(call(), "Closed");
  },

  async "the smallest cache holds a table many times its size"({ setUp }) {
    const rows = times(4000, (n) => row(n, { text: `${n} `.repeat(100) }));
    const { db, table } = await setUp({}, rows, { cacheBytes: 256 << 10, durability: "relaxed" });
    await db.compact();
    await gives(all(table), rows);
    const { cache } = await db.stats();
    assert.isAtMost(cache.bytes, cache.limitBytes);
    assert.isAtMost(cache.limitBytes, 256 << 10);
  },

  ...each(
    "a missing table is TableNotFound in",
    {
      get: (db) => db.table("none").get(key),
      put: (db) => db.table("none").put(key),
      query: (db) => all(db.table("none")),
      transaction: (db) => db.table("none").transaction("a", () => {}),
      describeTable: (db) => db.describeTable("none"),
      alterTable: (db) => db.alterTable("none", { maxVersions: 2 }),
      dropTable: (db) => db.dropTable("none"),
    },
    async ({ open }, call) =>
      assert.include((await fails(call(await open()), "TableNotFound")).message, "none"),
  ),

  ...each(
    "a declaration is refused with",
    {
      "no key": {},
      "an empty key": { key: {} },
      "an unknown key type": { key: { id: "float" } },
      "an auto-increment partition key": { key: { id: "autoIncrement" } },
      "no versions": { key: KEY, maxVersions: 0 },
      "a TTL of zero": { key: KEY, ttlSeconds: 0 },
      "a negative TTL": { key: KEY, ttlSeconds: -5 },
      "an index of no columns": { key: KEY, indexes: { i: { key: [] } } },
      "an index that repeats a column": { key: KEY, indexes: { i: { key: ["a", "a"] } } },
    },
    async ({ open }, spec) => {
      await fails(open({ tables: { t: spec } }), "InvalidSchema");
      const db = await open();
      await fails(db.createTable("t", spec), "InvalidSchema");
      await gives(db.listTables(), []);
    },
  ),
};
