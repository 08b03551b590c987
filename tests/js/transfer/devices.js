// Exports of synced tables, and imports under devices that sync.

import { assert } from "chai";

import { KEY, all, each, fails, gives, key, row } from "../behaviour/support.js";
import { AUTOMATIC, codes, until } from "../sync/world.js";

const add = ({ table }, n) => table.update(key, { increment: { n } });

async function copyOf({ db }, unstarted, options) {
  const copy = await unstarted(options);
  await copy.db.import(db.export());
  return copy;
}

const ORDERS = {
  "the copy": (_, copy) => [copy],
  "the original and then the copy": (original, copy) => [original, copy],
  "the copy and then the original": (original, copy) => [copy, original],
};

export const cases = {
  ...each(
    "unsent writes take effect once, from",
    ORDERS,
    async ({ create, offline, unstarted, agree }, order) => {
      await create({}, [row(1, { n: 1 })]);
      const a = await offline();
      await add(a, 10);
      await a.table.transaction("a", async (tx) => tx.put(row(2, { saw: (await tx.get(key)).n })));
      const copy = await copyOf(a, unstarted, { tables: {} });
      assert.lengthOf(await copy.db.unsent(), 2);
      await gives(copy.db.unsent(), await a.db.unsent());
      await gives(all(copy.table), await all(a.table));
      await agree(order(a, copy), [row(1, { n: 11 }), row(2, { saw: 11 })]);
      await gives(Promise.all([codes(copy), copy.db.unsent()]), [[], []]);
    },
  ),

  async "the original and the copy each go on with writes of their own"({
    create,
    offline,
    unstarted,
    agree,
  }) {
    await create();
    const a = await offline();
    await add(a, 1);
    const copy = await copyOf(a, unstarted);
    await add(a, 10);
    await add(copy, 100);
    await agree([a, copy], [row(1, { n: 111 })]);
  },

  async "a device takes its own older export back, and loses no later write"({ create, offline, agree }) {
    await create();
    const a = await offline();
    await add(a, 1);
    const file = await new Response(a.db.export()).blob();
    await add(a, 10);
    await agree([a], [row(1, { n: 11 })]);
    await a.db.import(file, { replace: true });
    await add(a, 100);
    await agree([a], [row(1, { n: 111 })]);
  },

  async "a write whose reply was lost is not made again by the copy"({
    create,
    device,
    unstarted,
    remote,
    agree,
  }) {
    await create();
    const a = await device();
    a.proxy.fail("sync", "lose");
    await add(a, 1);
    await until(() => remote.get(key));
    await agree([await copyOf(a, unstarted)], [row(1, { n: 1 })]);
  },

  async "a provisional key becomes one row"({ create, offline, unstarted, remote, agree }) {
    await create(AUTOMATIC);
    const a = await offline();
    const made = await a.table.put({ p: "a", n: 1 });
    const copy = await copyOf(a, unstarted);
    await copy.table.update(made.key, { increment: { n: 1 } });
    await a.run();
    await agree([copy, a], [{ ...(await all(remote))[0], n: 2 }]);
  },

  async "a rejected write can be retried from the copy"({ create, device, unstarted, agree }) {
    await create();
    const a = await device({ terms: { partition: "b" } });
    await add(a, 1);
    await a.run();
    const copy = await copyOf(a, unstarted);
    const [write, ...others] = await copy.db.rejected();
    assert.deepEqual(
      [write.error.code, write.operations, others],
      ["Forbidden", (await a.db.rejected())[0].operations, []],
    );
    await write.retry();
    await agree([copy], [row(1, { n: 1 })]);
  },

  async "replace does not drop unsent writes"({ create, offline, admin, agree }) {
    await create();
    const a = await offline();
    await add(a, 1);
    await fails(a.db.import(admin.export(), { replace: true }), "UnsentWrites");
    await agree([a], [row(1, { n: 1 })]);
  },

  async "rows that are imported into a synced table reach the server"({ create, unstarted, device, agree }) {
    await create();
    const [plain, a] = [await unstarted({ tables: { t: { key: KEY } } }), await device()];
    await plain.table.put(row(1));
    await a.db.import(plain.db.export());
    await a.table.import("p,id\na,2\n");
    await agree([a], [row(1), row(2)]);
  },

  async "devices follow a table that is replaced on the server"({ create, device, admin, remote, agree }) {
    await create({}, [row(1)]);
    const [file, a] = [await new Response(admin.export()).blob(), await device()];
    await remote.put(row(2));
    await agree([a], [row(1), row(2)]);
    a.proxy.offline();
    await a.table.put(row(3));
    await admin.import(file, { replace: true });
    await agree([a], [row(1), row(3)]);
  },

  async "a server takes a device's rows as they show"({ unstarted, admin, device, agree }) {
    const a = await unstarted();
    await add(a, 1);
    await admin.import(a.db.export());
    await agree([await device()], [row(1, { n: 1 })]);
  },
};
