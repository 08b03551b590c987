// Every call against every permission.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { isDeepStrictEqual } from "node:util";

import { KEY, all, collect, fails, row } from "../behaviour/support.js";
import { outcome, stage, timeout } from "./support.js";

const subsets = (letters) =>
  [...letters].reduce((found, letter) => found.flatMap((each) => [each, each + letter]), [""]).slice(1);
const has = (given, needed) => [...needed].every((letter) => given.includes(letter));

const firstRows = (query) => new Promise((resolve, reject) => query.watch(resolve, reject));

/** The letters that each needs. `key` is of a row with `v: 1`, and `fresh` of none. */
const READS = {
  get: ["r", ({ table, key }) => table.get(key)],
  getWithMeta: ["r", ({ table, key }) => table.getWithMeta(key)],
  getMany: ["r", ({ table, key }) => table.getMany([key])],
  getColumns: ["r", ({ table, key }) => table.getColumns(key)],
  history: ["r", ({ table, key }) => table.history(key, "v")],
  query: ["r", ({ table }) => table.query().toArray()],
  page: ["r", ({ table }) => table.query().page({ size: 1 })],
  count: ["r", ({ table }) => table.query().count()],
  explain: ["r", ({ table }) => table.query().explain()],
};

const WRITES = {
  insert: ["a", ({ table, fresh }) => table.insert(fresh)],
  put: ["au", ({ table, key }) => table.put(key)],
  "put of a new row": ["au", ({ table, fresh }) => table.put(fresh)],
  "put if absent": ["a", ({ table, fresh }) => table.put(fresh, { ifExists: false })],
  "put if present": ["u", ({ table, key }) => table.put(key, { ifExists: true })],
  "put if it matches": ["u", ({ table, key, etag }) => table.put(key, { ifMatch: etag })],
  "put if it matches any": ["u", ({ table, key }) => table.put(key, { ifMatch: "*" })],
  "put with a filter": ["rau", ({ table, key }) => table.put(key, { if: { v: 1 } })],
  putMany: ["au", ({ table, key, fresh }) => table.putMany([key, fresh])],
  merge: ["au", ({ table, key }) => table.merge({ ...key, v: 2 })],
  "merge if present": ["u", ({ table, key }) => table.merge({ ...key, v: 2 }, { ifExists: true })],
  update: ["au", ({ table, key }) => table.update(key, { remove: ["v"] })],
  "update if absent": [
    "a",
    ({ table, fresh }) => table.update(fresh, { set: { v: 2 } }, { ifExists: false }),
  ],
  increment: ["rau", ({ table, key }) => table.update(key, { increment: { v: 1 } })],
  delete: ["d", ({ table, key }) => table.delete(key)],
  "delete if it matches": ["d", ({ table, key, etag }) => table.delete(key, { ifMatch: etag })],
  "delete with a filter": ["rd", ({ table, key }) => table.delete(key, { if: { v: 1 } })],
  batch: ["ad", ({ table, key, fresh }) => table.batch([{ insert: fresh }, { delete: key }])],
};

const inTransaction = (calls) =>
  Object.fromEntries(
    Object.entries(calls).map(([name, [needs, call]]) => [
      `${name} in a transaction`,
      [needs, (given) => given.table.transaction(given.key.p, (table) => call({ ...given, table }))],
    ]),
  );

const alone = async (db, operation) => {
  const [{ error }] = await db.batch([{ table: "jobs", ...operation }]);
  if (error) throw error;
};

const ROW_READS = {
  ...READS,
  ...inTransaction(READS),
  splitPoints: ["r", ({ table }) => table.splitPoints(2)],
  watch: ["r", ({ table, key }) => firstRows(table.query({ where: { p: key.p } }))],
  "reading a tunnel": ["r", ({ table }) => table.tunnel("read").batches({ follow: false }).next()],
  "a tunnel's checkpoint": ["ru", ({ table }) => collect(table.tunnel("moved").records({ follow: false }))],
  describeTable: ["", ({ db }) => db.describeTable("jobs")],
};

const ROW_WRITES = {
  ...WRITES,
  ...inTransaction(WRITES),
  deleteRange: ["rd", ({ table, key }) => table.deleteRange({ where: { p: key.p } })],
  "db.batch insert": ["a", ({ db, fresh }) => alone(db, { insert: fresh })],
  "db.batch put": ["au", ({ db, key }) => alone(db, { put: key })],
  "db.batch increment": ["rau", ({ db, key }) => alone(db, { update: key, increment: { v: 1 } })],
  "db.batch delete": ["d", ({ db, key }) => alone(db, { delete: key })],
};

/** A device shows nothing of the server's by deleting what it has. */
const PUSHES = {
  ...WRITES,
  deleteRange: ["d", ROW_WRITES.deleteRange[1]],
  "a transaction that writes": inTransaction(WRITES)["insert in a transaction"],
  "a transaction that reads": [
    "ra",
    ({ table, key, fresh }) => table.transaction(key.p, (tx) => tx.get(key).then(() => tx.insert(fresh))),
  ],
};

const seeded = (name) => [{ p: name, id: 1, v: 1 }];

/** Gives each call a partition of its own, named after it. */
async function seed(jobs, calls) {
  await jobs.deleteRange({ where: {} });
  const written = await jobs.putMany(Object.keys(calls).flatMap(seeded), { results: true });
  return Object.fromEntries(written.map(({ key, etag }) => [key.p, { key, etag, fresh: { ...key, id: 2 } }]));
}

const forEach = async (calls, make) =>
  Object.fromEntries(
    await Promise.all(Object.entries(calls).map(async ([name, entry]) => [name, await make(name, ...entry)])),
  );

const hasChanged = async (jobs, name) =>
  !isDeepStrictEqual(await all(jobs, { where: { p: name } }), seeded(name));

/** `letters` is undefined for a credential that has no business with the table. */
async function checkRowCalls({ jobs }, db, letters) {
  const calls = { ...ROW_READS, ...ROW_WRITES };
  const given = await seed(jobs, calls);
  const actual = await forEach(calls, async (name, _, call) => [
    await outcome(call({ db, table: db.table("jobs"), ...given[name] })),
    await hasChanged(jobs, name),
  ]);
  const expected = await forEach(calls, (name, needs) =>
    letters !== undefined && has(letters, needs) ? ["ok", name in ROW_WRITES] : ["Forbidden", false],
  );
  assert.deepEqual({ letters, ...actual }, { letters, ...expected });
}

async function withTunnels(t) {
  const scene = await stage(t);
  for (const name of ["read", "moved"]) await scene.jobs.createTunnel(name);
  return scene;
}

/** Whether resource types and letters allow each call. */
const ACCOUNT_CALLS = {
  listTables: [(types, p) => /[cs]/.test(types) && has(p, "l"), (db) => db.listTables()],
  createTable: [
    (types, p) => has(types, "c") && /[cw]/.test(p),
    (db) => db.createTable("made", { key: KEY }),
  ],
  declaring: [
    (types, p) => has(types, "c") && has(p, "w"),
    (_, link) => link({ tables: { jobs: { key: KEY } } }),
  ],
  createTunnel: [(types, p) => has(types, "c") && has(p, "w"), (db) => db.table("jobs").createTunnel("feed")],
  dropTunnel: [(types, p) => has(types, "c") && has(p, "d"), (db) => db.table("jobs").dropTunnel("doomed")],
  dropTable: [(types, p) => has(types, "c") && has(p, "d"), (db) => db.dropTable("doomed")],
  alterTable: [
    (types, p) => has(types, "c") && has(p, "wd"),
    (db) => db.alterTable("jobs", { maxVersions: 2 }),
  ],
  stats: [(types, p) => has(types, "so") && has(p, "r"), (db) => db.stats()],
  advise: [(types, p) => has(types, "so") && has(p, "r"), (db) => db.advise()],
  getCors: [(types, p) => has(types, "s") && has(p, "r"), (db) => db.getCors()],
  setCors: [(types, p) => has(types, "s") && has(p, "w"), (db) => db.setCors([])],
  compact: [(types, p) => has(types, "s") && has(p, "w"), (db) => db.compact()],
  getPolicies: [() => false, (db) => db.getPolicies("jobs")],
  setPolicies: [() => false, (db) => db.setPolicies("jobs", {})],
};

async function checkAccountCalls({ admin, jobs, link }, proof, label, isAllowed) {
  const tables = await admin.listTables();
  if (tables.includes("made")) await admin.dropTable("made");
  if (!tables.includes("doomed")) await admin.createTable("doomed", { key: KEY });
  await jobs.createTunnel("doomed");
  const db = await link(proof);
  const actual = await forEach(ACCOUNT_CALLS, (_name, _rule, call) =>
    outcome(call(db, (options) => link({ ...proof, ...options }))),
  );
  const expected = await forEach(ACCOUNT_CALLS, (_, rule) => (isAllowed(rule) ? "ok" : "Forbidden"));
  assert.deepEqual({ label, ...actual }, { label, ...expected });
  const left = await admin.listTables();
  assert.deepEqual(
    [left.includes("made"), !left.includes("doomed")],
    [actual.createTable === "ok", actual.dropTable === "ok"],
  );
}

describe("permissions", { timeout }, () => {
  for (const [kind, terms] of Object.entries({ table: { table: "jobs" }, account: { resourceTypes: "o" } })) {
    test(`calls on rows, with each ${kind} token`, async (t) => {
      const scene = await withTunnels(t);
      for (const permissions of subsets("raud")) {
        const db = await scene.client({ ...terms, permissions });
        await checkRowCalls(scene, db, permissions);
        await db.close();
      }
    });

    test(`sync, with each ${kind} token`, async (t) => {
      const { jobs, sign, device } = await stage(t);
      for (const permissions of subsets("raud")) {
        const [given, { table, sync }] = [await seed(jobs, PUSHES), await device()];
        const first = sync(await sign({ ...terms, permissions: "r" }));
        await first.run();
        first.stop();
        for (const [name, [, call]] of Object.entries(PUSHES)) await call({ table, ...given[name] });
        await jobs.put(row(1));

        const second = sync(await sign({ ...terms, permissions }));
        await second.run();
        const codes = (await second.rejected()).map(({ operations: [operation], error }) => [
          Object.values(operation).find((value) => value?.p).p,
          error.code,
        ]);
        const actual = await forEach(PUSHES, async (name) => [
          new Map(codes).get(name) ?? "ok",
          await hasChanged(jobs, name),
        ]);
        const expected = await forEach(PUSHES, (_, needs) =>
          has(permissions, needs) ? ["ok", true] : ["Forbidden", false],
        );
        assert.deepEqual(
          { permissions, ...actual, pulled: (await table.get(row(1))) !== undefined },
          { permissions, ...expected, pulled: has(permissions, "r") },
        );
        assert.equal(second.status.pending, 0);
        second.stop();
      }
    });
  }

  test("the key makes every call", async (t) => {
    const scene = await withTunnels(t);
    await checkRowCalls(scene, scene.admin, "raud");
    await checkAccountCalls(scene, scene.server.owner, "key", () => true);
  });

  test("the letters w, l and c give nothing on rows", async (t) => {
    const scene = await withTunnels(t);
    await checkRowCalls(scene, await scene.client({ resourceTypes: "sco", permissions: "wlc" }), "");
  });

  test("a token for another table, or without the resource type o, reaches no rows", async (t) => {
    const scene = await withTunnels(t);
    await scene.admin.createTable("jobs2", { key: KEY });
    for (const terms of [
      { table: "jobs2", permissions: "raud" },
      { table: "job", permissions: "raud" },
      { resourceTypes: "s", permissions: "rwdlacu" },
      { resourceTypes: "c", permissions: "aud" },
    ]) {
      await checkRowCalls(scene, await scene.client(terms), undefined);
      const { table, sync } = await scene.device();
      await table.put(row(1));
      await fails(sync(await scene.sign(terms)).run(), "Forbidden");
      assert.deepEqual([await all(table), await scene.jobs.get(row(1))], [[row(1)], undefined]);
    }
  });

  test("a table token does not tell which other tables exist", async (t) => {
    const { admin, client } = await stage(t);
    const db = await client({ table: "jobs", permissions: "raud" });
    const message = async () => (await fails(db.table("other").get(row(1)), "Forbidden")).message;
    const absent = await message();
    await admin.createTable("other", { key: KEY });
    assert.equal(await message(), absent);
  });

  test("db.batch refuses only the operations that the token does not allow", async (t) => {
    const { admin, jobs, client } = await stage(t);
    const other = await admin.createTable("other", { key: KEY });
    const db = await client({ table: "jobs", permissions: "a" });
    const results = await db.batch([
      { table: "other", insert: row(1) },
      { table: "jobs", insert: row(2) },
      { table: "jobs", delete: row(2) },
      { table: "jobs", insert: row(3) },
    ]);
    assert.deepEqual(
      results.map(({ ok, error }) => ok || error.code),
      ["Forbidden", true, "Forbidden", true],
    );
    assert.deepEqual([await all(jobs), await all(other)], [[row(2), row(3)], []]);
  });

  test("calls on the account, with each account token", async (t) => {
    const scene = await stage(t);
    for (const resourceTypes of subsets("sco")) {
      for (const permissions of [..."rwdlc", "au", "wd", "rwdlacu"]) {
        const token = await scene.sign({ resourceTypes, permissions });
        await checkAccountCalls(scene, { token }, `${resourceTypes} ${permissions}`, (rule) =>
          rule(resourceTypes, permissions),
        );
        const { status } = await fetch(new URL(`/_metrics?${token}`, scene.server.url));
        assert.equal(status, ACCOUNT_CALLS.stats[0](resourceTypes, permissions) ? 200 : 403);
      }
    }
  });

  test("a table token makes no call on the account", async (t) => {
    const scene = await stage(t);
    for (const table of ["jobs", "doomed", "made"]) {
      await checkAccountCalls(
        scene,
        { token: await scene.sign({ table, permissions: "raud" }) },
        table,
        () => false,
      );
    }
  });
});
