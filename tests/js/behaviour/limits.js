import { KEY, MIB, all, column, columns, each, fails, gives, key, nest, row, times } from "./support.js";

const text = (length) => "x".repeat(length);
const put = (table, v) => table.put(row(1, { v }));
const where = (table, where) => all(table, { where });
const create = (db, size, spec) => db.createTable(`t${size}`, { key: KEY, ...spec });
const puts = (count, v) => times(count, (n) => ({ put: row(n, { v }) }));

/** The largest size that is allowed, the code for one more, and a call of a given size. */
export const limits = {
  "a string key": [1024, "InvalidKey", (n, t) => t.put({ p: "語".repeat(n), id: 1 })],
  "a binary key": [
    1024,
    "InvalidKey",
    async (n, _, db) => (await create(db, n, { key: { k: "binary" } })).put({ k: new Uint8Array(n) }),
  ],
  "key columns": [4, "InvalidSchema", (n, _, db) => create(db, n, { key: columns(n, () => "string") })],
  "a string": [2 * MIB, "InvalidValue", (n, t) => put(t, text(n))],
  "a binary": [2 * MIB, "InvalidValue", (n, t) => put(t, new Uint8Array(n))],
  "the MiB in an array": [
    1,
    "InvalidValue",
    (n, t) =>
      put(
        t,
        times(n, () => text(MIB + 1)),
      ),
  ],
  "nested arrays": [
    32,
    "InvalidValue",
    (n, t) =>
      put(
        t,
        nest(n, (v) => [v], 1),
      ),
  ],
  "nested objects": [
    32,
    "InvalidValue",
    (n, t) =>
      put(
        t,
        nest(n, (v) => ({ v }), 1),
      ),
  ],
  "a column's name": [4096, "InvalidValue", (n, t) => t.put(row(1, { [text(n)]: 1 }))],
  "a table's name": [255, "InvalidSchema", (n, _, db) => db.createTable(text(n), { key: KEY })],
  "an index's name": [
    255,
    "InvalidSchema",
    (n, _, db) => create(db, n, { indexes: { [text(n)]: { key: ["v"] } } }),
  ],
  "a tunnel's name": [255, "InvalidSchema", (n, t) => t.createTunnel(text(n))],
  "a batch's operations": [1000, "LimitExceeded", (n, t) => t.batch(puts(n))],
  "a batch's bytes": [4, "LimitExceeded", (n, t) => t.batch(puts(n, text(MIB - 1000)))],
  "a transaction's operations": [
    1000,
    "LimitExceeded",
    (n, t) => t.transaction("a", (tx) => Promise.all(times(n, (id) => tx.put(row(id))))),
  ],
  "a transaction's bytes": [
    4,
    "LimitExceeded",
    (n, t) =>
      t.transaction("a", (tx) => Promise.all(times(n, (id) => tx.put(row(id, { v: text(MIB - 1000) }))))),
  ],
  "a transaction's time": [
    600_000,
    "InvalidArgument",
    (n, t) => t.transaction("a", () => {}, { timeoutMs: n }),
  ],
  "a filter's clauses": [10_000, "LimitExceeded", (n, t) => where(t, columns(n))],
  "a filter's depth": [
    32,
    "LimitExceeded",
    (n, t) =>
      where(
        t,
        nest(n, ($not) => ({ $not }), { v: 1 }),
      ),
  ],
  "the bytes of an in list": [
    4,
    "InvalidFilter",
    (n, t) => where(t, { v: { in: Array.from({ length: n }, () => text(MIB - 1000)) } }),
  ],
  "a filter's patterns": [
    32,
    "LimitExceeded",
    (n, t) =>
      where(
        t,
        columns(n, () => /a/),
      ),
  ],
  "a pattern": [4096, "LimitExceeded", (n, t) => where(t, { v: { regex: text(n) } })],
  orderBy: [16, "LimitExceeded", (n, t) => all(t, { orderBy: times(n, column) })],
  indexes: [
    64,
    "LimitExceeded",
    (n, _, db) => create(db, n, { indexes: columns(n, (i) => ({ key: [column(i)] })) }),
  ],
  "an index's key": [
    4,
    "InvalidSchema",
    (n, _, db) => create(db, n, { indexes: { i: { key: times(n, column) } } }),
  ],
  "included columns": [
    256,
    "InvalidSchema",
    (n, _, db) => create(db, n, { indexes: { i: { key: ["v"], include: times(n, column) } } }),
  ],
  tunnels: [
    64,
    "LimitExceeded",
    (n, t) => Promise.all(times(n, (i) => t.createTunnel(column(i), { mode: "full" }))),
  ],
  channels: [64, "InvalidArgument", (n, t) => t.createTunnel(`feed${n}`, { channels: n })],
  splitPoints: [10_000, "InvalidArgument", (n, t) => t.splitPoints(n)],
};

export const localOnly = ["cacheBytes runs from 256 KiB to 2 GiB"];

export const cases = {
  ...each("the limit is exact for", limits, async ({ setUp }, [size, code, call]) => {
    const { db, table } = await setUp();
    await fails(call(size + 1, table, db), code);
    await gives(all(table), []);
    await call(size, table, db);
  }),

  async "cacheBytes runs from 256 KiB to 2 GiB"({ open }) {
    for (const cacheBytes of [256 << 10, 2 ** 31]) await open({ cacheBytes });
    for (const cacheBytes of [(256 << 10) - 1, 2 ** 31 + 1])
      await fails(open({ cacheBytes }), "InvalidArgument");
  },

  async "putMany has neither limit of a batch, and the largest values come back"({ setUp }) {
    const large = times(3, (n) => row(n, { v: "é".repeat(MIB) }));
    const { table } = await setUp({}, [...large, ...times(2000, (n) => row(n + 3))]);
    await gives(table.query().count(), 2003);
    await gives(table.get(key), large[1]);
  },
};
