// A server that is restarted, or restored from a backup.

import { assert } from "chai";

import { all, gives, key, row, times } from "../behaviour/support.js";
import { AUTOMATIC, DAY, codes, until } from "./world.js";

const add = ({ table }, n) => table.update(key, { increment: { n } });
const retryAll = async ({ sync }) => Promise.all((await sync.rejected()).map((write) => write.retry()));

export const cases = {
  async "a kill loses nothing, and devices carry on by themselves"({ create, device, server, agree }) {
    await create();
    const [a, b] = [await device(), await device()];
    await add(a, 1);
    await a.run();
    await server.stop("SIGKILL");
    await add(a, 10);
    await server.start();
    await until(async () => (await b.table.get(key))?.n === 11);
    await agree([a, b], [row(1, { n: 11 })]);
    await gives(codes(a), []);
  },

  async "writes since the backup are LostInRestore, and can be retried"({
    create,
    device,
    backUp,
    agree,
    advance,
  }) {
    await create();
    const [a, b] = [await device(), await device()];
    await add(a, 1);
    await a.run();
    const restore = await backUp();
    await add(a, 10);
    await agree([a, b], [row(1, { n: 11 })]);
    await advance(6 * DAY);
    await a.run();
    a.proxy.offline();
    await add(a, 100);
    await restore();
    await agree([a, b], [row(1, { n: 101 })]);
    assert.deepEqual([await codes(a), await codes(b), a.events.rejected.length], [["LostInRestore"], [], 1]);
    await retryAll(a);
    await agree([a, b], [row(1, { n: 111 })]);
  },

  async "a write that is in the backup, and whose reply was lost, is not made again"(world) {
    await world.create();
    const a = await world.device();
    a.proxy.fail("sync", "lose");
    await add(a, 1);
    await until(() => world.remote.get(key));
    a.proxy.offline();
    await (
      await world.backUp()
    )();
    await world.agree([a], [row(1, { n: 1 })]);
    await gives(codes(a), []);
  },

  async "a restore is noticed after the server has passed the old cursor"({
    create,
    device,
    backUp,
    remote,
    agree,
  }) {
    await create();
    const a = await device();
    const restore = await backUp();
    await a.table.put(row(100));
    await a.run();
    a.proxy.offline();
    await restore();
    for (const id of times(20)) await remote.put(row(id));
    await agree(
      [a],
      times(20, (id) => row(id)),
    );
    await gives(codes(a), ["LostInRestore"]);
  },

  async "a write whose reply was lost before a restore takes effect once"({
    create,
    device,
    backUp,
    remote,
    agree,
  }) {
    await create();
    const a = await device();
    const restore = await backUp();
    a.proxy.fail("sync", "lose");
    await add(a, 1);
    await until(() => remote.get(key));
    a.proxy.offline();
    await restore();
    await agree([a], [row(1, { n: 1 })]);
    await gives(codes(a), []);
  },

  async "the same backup twice loses the retried write again"({ create, device, backUp, agree }) {
    await create();
    const a = await device();
    const restore = await backUp();
    await add(a, 1);
    for (let round = 0; round < 2; round++) {
      await agree([a], [row(1, { n: 1 })]);
      await restore();
      await agree([a], []);
      await gives(codes(a), ["LostInRestore"]);
      await retryAll(a);
    }
  },

  async "a device that only pushes notices, and a retry counts once"({ create, device, backUp, remote }) {
    await create();
    const a = await device({ terms: { permissions: "au" } });
    const restore = await backUp();
    // Run twice on either side, it would be refused.
    await a.table.insert(row(1, { n: 1 }));
    await a.run();
    await restore();
    await a.run();
    await gives(codes(a), ["LostInRestore"]);
    await retryAll(a);
    await a.run();
    assert.deepEqual(
      [await all(remote), await all(a.table)],
      times(2, () => [row(1, { n: 1 })]),
    );
    await gives(codes(a), []);
  },

  async "a retried row does not overwrite one that has since got its automatic key"(world) {
    await world.create(AUTOMATIC);
    const a = await world.device();
    const restore = await world.backUp();
    await a.table.put({ p: "a", by: "device" });
    await a.run();
    a.proxy.offline();
    await restore();
    await world.remote.put({ p: "a", by: "server" });
    await a.run();
    await retryAll(a).catch(({ code }) => assert.equal(code, "AlreadyExists"));
    await a.run();
    assert.include(
      (await all(world.remote)).map(({ by }) => by),
      "server",
    );
  },

  async "a retry shows at once on a device that has since begun to pull"({ create, device, backUp }) {
    await create();
    const a = await device({ terms: { permissions: "au" } });
    const restore = await backUp();
    await add(a, 1);
    await a.run();
    await restore();
    await a.run();
    a.terms = {};
    await a.start().run();
    await gives(all(a.table), []);
    await retryAll(a);
    await gives(all(a.table), [row(1, { n: 1 })]);
    await a.run();
    await gives(all(a.table), [row(1, { n: 1 })]);
  },

  async "a restore to before the table was made is noticed once it is made again"(world) {
    const restore = await world.backUp();
    await world.create();
    const a = await world.device();
    await add(a, 1);
    await a.run();
    await restore();
    await a.reaches("error");
    await world.create();
    await world.agree([a], []);
    await gives(codes(a), ["LostInRestore"]);
  },
};
