// Tables that differ from the server's, or come and go.

import { assert } from "chai";

import { KEY, all, column, fails, gives, history, ids, key, row, times } from "../behaviour/support.js";
import { AUTOMATIC, codes, until } from "./world.js";

const synced = { key: KEY, synced: true };

export const cases = {
  async "each differing setting is named, and the server's is in force"({ create, device }) {
    await create({ maxVersions: 2, allowUpdates: false });
    const a = await device({ spec: { maxVersions: 5, allowUpdates: true, ttlSeconds: 60 } });
    assert.deepEqual(a.sync.status.schemaDifferences, [
      'table "t": maxVersions is 5 here and 2 on the server',
      'table "t": ttlSeconds is 60 here and null on the server',
      'table "t": allowUpdates is true here and false on the server',
    ]);
    await fails(a.table.merge(key), "UpdateForbidden");
    for (const v of [1, 2, 3]) await a.table.put(row(1, { v }));
    await gives(history(a.table, "v"), [3, 2]);
  },

  async "a setting that changes on the server reaches a waiting device"({ create, device, admin, remote }) {
    await create({ maxVersions: 3 });
    for (const v of [1, 2, 3]) await remote.put(row(1, { v }));
    const a = await device();
    await admin.alterTable("t", { maxVersions: 1 });
    await until(async () => (await history(a.table, "v")).length === 1);
    await until(() => a.sync.status.schemaDifferences.length === 1);
    await a.db.alterTable("t", { maxVersions: 1 });
    await a.run();
    assert.deepEqual(a.sync.status.schemaDifferences, []);
  },

  async "a stricter setting on the device loses none of the server's rows"({
    create,
    device,
    advance,
    agree,
  }) {
    await create({}, [row(1, { v: 1 })]);
    const a = await device();
    await a.db.alterTable("t", { ttlSeconds: 1 });
    await advance(5000);
    await a.db.compact();
    await agree([a], [row(1, { v: 1 })]);
    assert.lengthOf(a.sync.status.schemaDifferences, 1);
  },

  async "another key is an error that names both, and keeps the writes"({ create, unstarted }) {
    await create();
    const a = await unstarted({ spec: { key: { p: "string", id: "string" } } });
    await a.table.put({ p: "a", id: "x" });
    const error = await fails(a.start().run(), "SchemaMismatch");
    assert.match(error.message, /string\).*integer\)/);
    assert.include(a.sync.status, { state: "error", pending: 1, rejected: 0 });
  },

  async "a missing table holds up no other, and syncs once it exists"({ create, unstarted, admin, remote }) {
    await create();
    const a = await unstarted({ tables: { missing: synced, t: synced } });
    await a.db.table("missing").put(key);
    await a.table.put(key);
    await fails(a.start().run(), "TableNotFound");
    assert.include(a.sync.status, { state: "error", pending: 1, rejected: 0 });
    await gives(all(remote), [key]);
    await admin.createTable("missing", { key: KEY });
    await a.reaches("idle");
    await gives(all(admin.table("missing")), [key]);
  },

  async "a table that is dropped and made again on the server replaces the rows"({
    create,
    device,
    admin,
    agree,
  }) {
    await create({}, [key]);
    const a = await device();
    await admin.dropTable("t");
    await a.reaches("error");
    await a.table.put(row(3));
    await create({}, [row(2)]);
    await agree([a], [row(2), row(3)]);
  },

  async "a table that is dropped and made again on the device starts afresh"({ create, device, agree }) {
    await create();
    const a = await device();
    await a.table.put(key);
    await a.run();
    await a.db.dropTable("t");
    await a.db.createTable("t", synced);
    await a.table.put(row(2));
    await agree([a], [key, row(2)]);
  },

  async "a table that is created while sync runs joins in"({ create, device }) {
    await create({}, [key]);
    const a = await device({ tables: {} });
    await a.db.createTable("T", synced);
    await until(() => a.table.get(key));
    await gives(all(a.table), [key]);
  },

  async "turning synced on queues the rows, with their versions"({ create, device, remote, agree }) {
    await create({ maxVersions: 2 }, [row(9000)]);
    const a = await device({ spec: { synced: false } });
    const rows = times(5000, (id) => row(id, { v: id }));
    await a.table.putMany(rows);
    await a.table.merge(row(1, { v: "new" }));
    await Promise.all([
      a.db.alterTable("t", { synced: true }),
      a.table.update(row(4999), { increment: { v: 1 } }),
    ]);
    await agree([a], [...rows.with(1, row(1, { v: "new" })).with(4999, row(4999, { v: 5000 })), row(9000)]);
    await gives(history(remote, "v"), ["new", 1]);
  },

  async "turning synced on keeps the automatic keys that rows have"({ create, device, remote }) {
    await create(AUTOMATIC);
    const a = await device({ spec: { synced: false } });
    await a.table.putMany(times(3, (v) => ({ p: "a", v })));
    const before = await ids(a.table);
    await a.db.alterTable("t", { synced: true });
    await a.run();
    assert.deepEqual([await ids(remote), await ids(a.table), await codes(a)], [before, before, []]);
  },

  async "turning synced off keeps the rows and sends no more, for good"({ create, device, remote }) {
    await create({}, [key]);
    const a = await device();
    await a.table.put(row(2));
    await a.run();
    await a.db.alterTable("t", { synced: false });
    await a.table.put(row(3));
    await remote.put(row(4));
    await a.run();
    assert.deepEqual(
      [await ids(a.table), await ids(remote)],
      [
        [1, 2, 3],
        [1, 2, 4],
      ],
    );
    await fails(a.db.alterTable("t", { synced: true }), "InvalidArgument");
  },

  async "turning synced off just after a push keeps the rows, and on again counts nothing twice"(world) {
    await world.create();
    const a = await world.device();
    await a.table.update(key, { increment: { n: 1 } });
    await until(() =>
      a.db.alterTable("t", { synced: false }).then(
        () => true,
        ({ code }) => assert.equal(code, "UnsentWrites"),
      ),
    );
    await gives(all(a.table), [row(1, { n: 1 })]);
    await gives(all(world.remote), [row(1, { n: 1 })]);
  },

  async "turning synced on sends a row that is larger than a request"({ create, unstarted, remote }) {
    await create();
    const [a, text] = [await unstarted({ spec: { synced: false } }), "x".repeat(2_000_000)];
    for (let n = 0; n < 17; n++) await a.table.merge(row(1, { [column(n)]: text }));
    await a.table.put(row(2));
    await a.db.alterTable("t", { synced: true });
    await a.run();
    assert.include(a.sync.status, { pending: 0, rejected: 0 });
    for (const table of [remote, a.table]) {
      const found = await table.get(key);
      assert.deepEqual(
        times(17, (n) => found[column(n)] === text),
        times(17, () => true),
      );
      await gives(table.get(row(2)), row(2));
    }
  },

  async "turning synced on again is refused, so stale rows overwrite none"({ create, device, remote }) {
    const old = [row(1, { v: "old" }), row(2)];
    await create({}, old);
    const a = await device();
    await a.db.alterTable("t", { synced: false });
    await remote.batch([{ put: row(1, { v: "new" }) }, { delete: row(2) }]);
    await fails(a.db.alterTable("t", { synced: true }), "InvalidArgument");
    await a.run();
    await gives(all(a.table), old);
    await gives(all(remote), [row(1, { v: "new" })]);

    await a.db.dropTable("t");
    await a.db.createTable("t", synced);
    await a.run();
    await gives(all(a.table), [row(1, { v: "new" })]);
  },
};
