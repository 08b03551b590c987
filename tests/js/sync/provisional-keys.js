// Automatic keys that are assigned on a device, and replaced by the server.

import { assert } from "chai";

import { all, fails, gives, ids, row, times } from "../behaviour/support.js";
import { AUTOMATIC, DAY, codes, until } from "./world.js";

const PROVISIONAL = 2 ** 52;

/** The final keys, once `count` have been announced. */
async function assigned({ events }, count) {
  await until(() => events.keyAssigned.length >= count);
  assert.lengthOf(events.keyAssigned, count);
  return events.keyAssigned.map(({ to }) => to);
}

export const cases = {
  async "a row moves to its final key, with its later writes"({ create, offline, agree }) {
    await create(AUTOMATIC);
    const a = await offline();
    const { key, etag } = await a.table.insert({ p: "a", v: 1 });
    assert.isAtLeast(key.id, PROVISIONAL);
    await a.table.update(key, { increment: { v: 1 } }, { ifMatch: etag });
    await a.run();
    const [to] = await assigned(a, 1);
    assert.isBelow(to.id, PROVISIONAL);
    assert.deepEqual(a.events.keyAssigned, [{ table: "t", from: key, to }]);
    await agree([a], [{ ...to, v: 2 }]);
  },

  async "two devices' rows get different keys, in the order of arrival"({ create, offline, agree, remote }) {
    await create(AUTOMATIC);
    const [a, b] = [await offline(), await offline()];
    await b.table.putMany(times(3, (n) => ({ p: "a", v: n + 3 })));
    await a.table.batch(times(3, (v) => ({ put: { p: "a", v } })));
    await a.run();
    await b.run();
    const keys = [...(await assigned(a, 3)), ...(await assigned(b, 3))];
    await agree(
      [a, b],
      keys.map((key, v) => ({ ...key, v })),
    );
    assert.isBelow((await remote.put({ p: "a" })).key.id, PROVISIONAL);
  },

  async "writes that name the provisional key follow it for days"({ create, offline, agree, advance }) {
    await create(AUTOMATIC);
    const a = await offline();
    const { key } = await a.table.put({ p: "a", v: 1 });
    await a.run();
    const [to] = await assigned(a, 1);
    await advance(6 * DAY);
    await a.run();
    await a.table.update(key, { increment: { v: 1 } }, { ifExists: true });
    await a.table.transaction("a", (tx) => tx.merge({ ...key, w: 1 }), { timeoutMs: 2000 });
    await agree([a], [{ ...to, v: 2, w: 1 }]);
    await a.table.delete(key);
    await agree([a], []);
  },

  async "a lost reply assigns one key, which a write made meanwhile follows"({
    create,
    device,
    agree,
    remote,
  }) {
    await create(AUTOMATIC);
    const a = await device();
    a.proxy.fail("sync", "lose");
    const { key } = await a.table.put({ p: "a", v: 1 });
    await until(() => remote.query().count());
    await a.table.merge({ ...key, w: 1 });
    await a.run();
    await agree([a], [{ ...(await assigned(a, 1))[0], v: 1, w: 1 }]);
  },

  async "a write that is made while the row is on its way follows it"({ create, device, agree }) {
    await create(AUTOMATIC);
    const a = await device();
    a.proxy.fail("sync", "hold");
    const { key } = await a.table.put({ p: "a", v: 1 });
    await until(() => a.proxy.held);
    await a.table.merge({ ...key, w: 1 });
    await a.run();
    await agree([a], [{ ...(await assigned(a, 1))[0], v: 1, w: 1 }]);
  },

  async "a transaction may create a row, change it and read it"({ create, offline, agree }) {
    await create(AUTOMATIC);
    const a = await offline();
    await a.table.transaction("a", async (tx) => {
      const { key } = await tx.insert({ p: "a", v: 1 });
      await tx.merge({ ...key, v: (await tx.get(key)).v + 1 });
    });
    await a.run();
    await gives(codes(a), []);
    await agree([a], [{ ...(await assigned(a, 1))[0], v: 2 }]);
  },

  async "a transaction may query rows that still have provisional keys"({ create, offline, agree }) {
    await create(AUTOMATIC);
    const a = await offline();
    await a.table.put({ p: "a", v: 1 });
    await a.table.transaction("a", async (tx) => {
      const [found] = await tx.query().toArray();
      await tx.merge({ ...found, v: 2 });
    });
    await a.run();
    await gives(codes(a), []);
    await agree([a], [{ ...(await assigned(a, 1))[0], v: 2 }]);
  },

  async "writes to a row whose creation is rejected fall with it, and can be retried"({
    create,
    offline,
    remote,
    agree,
  }) {
    await create(AUTOMATIC);
    const a = await offline();
    const [{ key }] = await a.table.batch([{ put: { p: "a", v: 1 } }, { insert: row(5) }]);
    await a.table.merge({ ...key, w: 1 });
    await remote.put(row(5));
    await agree([a], [row(5)]);
    await gives(codes(a), ["AlreadyExists", "ConditionFailed"]);
    await a.table.delete(row(5));
    for (const write of await a.sync.rejected()) await write.retry();
    await a.run();
    await agree([a], [row(5), { ...(await assigned(a, 1))[0], v: 1, w: 1 }]);
  },

  async "a device that only pushes gets final keys too"({ create, offline, remote }) {
    await create(AUTOMATIC);
    const a = await offline({ terms: { permissions: "au" } });
    await a.table.putMany(times(1500, (v) => ({ p: "a", v })));
    await a.run();
    await gives(all(a.table), await all(remote));
    await gives(
      ids(remote),
      (await assigned(a, 1500)).map(({ id }) => id),
    );
  },

  async "an old provisional key never names a newer row"({ create, device, agree }) {
    await create(AUTOMATIC);
    const [a, keys] = [await device(), []];
    for (const v of times(3)) {
      keys.push((await a.table.put({ p: "a", v })).key);
      await a.run();
      // A new snapshot must not start the numbers again.
      a.terms = v % 2 ? {} : { partition: "a" };
      await a.start().run();
    }
    await a.table.merge({ ...keys[0], first: true });
    const [one, two, three] = await assigned(a, 3);
    await agree(
      [a],
      [
        { ...one, v: 0, first: true },
        { ...two, v: 1 },
        { ...three, v: 2 },
      ],
    );
  },

  async "rows in different partitions follow their own keys"({ create, offline, agree }) {
    await create(AUTOMATIC, [row(500)]);
    const a = await offline();
    const made = await a.table.putMany([{ p: "a" }, { p: "b" }], { results: true });
    await a.run();
    for (const { key } of made) await a.table.merge({ ...key, v: key.p });
    await agree([a], [row(500), ...(await assigned(a, 2)).map((key) => ({ ...key, v: key.p }))]);
  },

  async "a provisional key that is used after its week does not become a final one"(world) {
    await world.create(AUTOMATIC);
    const a = await world.device();
    const { key } = await a.table.put({ p: "a", v: 1 });
    await a.run();
    await world.advance(8 * DAY);
    await a.run();
    await a.table
      .merge({ ...key, w: 1 })
      .catch((error) => assert.instanceOf(error, world.tabletide.TabletideError));
    await a.run();
    await world.remote.put({ p: "a" });
    assert.isBelow(Math.max(...(await ids(world.remote))), PROVISIONAL);
  },

  async "a transaction follows a row that gets its final key meanwhile"({ create, device, agree }) {
    await create(AUTOMATIC);
    const a = await device();
    a.proxy.fail("sync", "hold");
    const { key } = await a.table.put({ p: "a", v: 1 });
    await a.table.transaction("a", async (tx) => {
      const [found] = await tx.query().toArray();
      await a.run();
      await tx.merge({ ...found, v: found.v + 1 });
    });
    await a.run();
    const [to] = await assigned(a, 1);
    assert.notEqual(to.id, key.id);
    await agree([a], [{ ...to, v: 2 }]);
  },

  async "a rejected write cannot be retried once its provisional key is forgotten"(world) {
    await world.create(AUTOMATIC);
    const a = await world.offline({ terms: { permissions: "r" } });
    const { key } = await a.table.put({ p: "a", x: 1 });
    await a.table.merge({ ...key, y: 2 });
    await a.run();
    a.terms = {};
    a.start();
    await (await a.sync.rejected())[0].retry();
    await a.run();
    const [first] = await assigned(a, 1);
    await world.advance(8 * DAY);
    await world.agree([a], [{ ...first, x: 1 }]);

    await fails((await a.sync.rejected())[0].retry(), "InvalidKey");
    assert.lengthOf(await a.sync.rejected(), 1);
    await a.table.put({ p: "a", z: 1 });
    await a.run();
    const [, second] = await assigned(a, 2);
    assert.isBelow(second.id, PROVISIONAL);
    await a.table.merge({ ...second, z: 2 });
    await world.agree(
      [a],
      [
        { ...first, x: 1 },
        { ...second, z: 2 },
      ],
    );
  },
};
