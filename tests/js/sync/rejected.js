// Writes that the server refuses.

import { assert } from "chai";

import { START, all, fails, gives, key, row, times } from "../behaviour/support.js";
import { codes, until } from "./world.js";

/** A device whose insert of `key` has lost to another. */
async function loser({ create, offline, remote }) {
  await create();
  const a = await offline();
  await a.table.insert(row(1, { by: "device" }));
  await remote.put(row(1, { by: "server" }));
  await a.run();
  return [a, (await a.sync.rejected())[0]];
}

export const cases = {
  async "a rejection is listed, counted and announced once"(world) {
    const [a, write] = await loser(world);
    assert.deepInclude(write, {
      table: "t",
      madeAt: START,
      operations: [{ insert: row(1, { by: "device" }) }],
    });
    assert.instanceOf(write.error, world.tabletide.TabletideError);
    assert.include(a.sync.status, { state: "idle", pending: 0, rejected: 1 });
    await a.run();
    assert.deepEqual(
      a.events.rejected.map(({ id, error }) => [id, error.code]),
      [[write.id, "AlreadyExists"]],
    );
  },

  async "discard forgets it, and only once"(world) {
    const [a, write] = await loser(world);
    await write.discard();
    await until(() => a.sync.status.rejected === 0);
    await fails(write.discard(), "InvalidArgument");
    await fails(write.retry(), "InvalidArgument");
    await world.agree([a], [row(1, { by: "server" })]);
  },

  async "a retry that fails here stays rejected, and a later one gets through"(world) {
    const [a, write] = await loser(world);
    await fails(write.retry(), "AlreadyExists");
    await gives(codes(a), ["AlreadyExists"]);
    await a.table.delete(key);
    await write.retry();
    await world.agree([a], [row(1, { by: "device" })]);
    assert.equal(a.sync.status.rejected, 0);
  },

  async "it outlasts a stop, and is never sent again by itself"(world) {
    const [a] = await loser(world);
    a.sync.stop();
    await world.remote.delete(key);
    a.start();
    await world.agree([a], []);
    await gives(codes(a), ["AlreadyExists"]);
  },

  async "a refusal holds up no later write, not even to its row"({ create, offline, remote, agree }) {
    await create({}, [row(1, { n: 0 })]);
    const a = await offline();
    await a.table.update(key, { increment: { n: 1 } });
    await a.table.update(key, { increment: { n: 10 } }, { if: { locked: { exists: false } } });
    await a.table.update(key, { increment: { n: 100 } });
    await a.table.put(row(2));
    await remote.merge(row(1, { locked: true }));
    await agree([a], [row(1, { n: 101, locked: true }), row(2)]);
    await gives(codes(a), ["ConditionFailed"]);
  },

  async "its operations are as batch takes them"({ create, offline, remote }) {
    await create({ maxVersions: 2 }, [row(3, { v: 1, w: 1 }), row(4)]);
    const a = await offline({ terms: { permissions: "r" } });
    const operations = [
      { put: row(1, { v: 1n }), ifExists: false },
      { merge: row(2, { v: new Date(1) }), version: START - 5 },
      { update: row(3), set: { s: 1 }, increment: { v: 2 }, remove: ["w"], if: { v: { in: [1, 2] } } },
      { delete: row(4), ifMatch: (await remote.getWithMeta(row(4))).etag },
    ];
    await a.table.batch(operations);
    const intended = await all(a.table);
    await a.run();
    const [write] = await a.sync.rejected();
    await remote.batch(write.operations);
    await gives(all(remote), intended);
    await gives(remote.history(row(2), "v"), [{ value: new Date(1), version: START - 5 }]);
  },

  async "each 1,000 rows of a putMany stand or fall together"({ create, offline, agree }) {
    await create();
    const a = await offline({ terms: { partition: "a" } });
    const rows = times(2500, (id) => row(id, id === 1500 && { p: "b" }));
    await a.table.putMany(rows);
    await until(() => a.sync.status.pending === 3);
    await agree([a], rows.toSpliced(1000, 1000));
    const [write, ...others] = await a.sync.rejected();
    assert.deepEqual([write.error.code, write.operations.length, others], ["Forbidden", 1000, []]);
  },

  async "dropTable and turning synced off refuse to lose writes"(world) {
    const [a, write] = await loser(world);
    const refuses = async () => {
      await fails(a.db.dropTable("t"), "UnsentWrites");
      await fails(a.db.alterTable("t", { synced: false }), "UnsentWrites");
    };
    await refuses();
    await write.discard();
    a.proxy.offline();
    await a.table.put(row(2));
    await refuses();
    await a.db.dropTable("t", { discardUnsent: true });
    await a.run();
    assert.include(a.sync.status, { state: "idle", pending: 0 });
    await gives(all(world.remote), [row(1, { by: "server" })]);
  },
};
