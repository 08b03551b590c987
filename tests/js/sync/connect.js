// `connect()` over a network that fails, and a server that restarts.

import { assert } from "chai";

import { all, each, fails, gives, ids, key, row, times } from "../behaviour/support.js";
import { AUTOMATIC, bulky, follow, until } from "./world.js";

const faults = { "lost replies": "lose", "repeated requests": "repeat", "a 502": { status: 502 } };

async function restart(server) {
  await server.stop("SIGKILL");
  await server.start();
}

export const cases = {
  ...each("writes take effect once, in order, despite", faults, async ({ create, client, remote }, fault) => {
    await create(AUTOMATIC);
    const { proxy, table } = await client();
    let count = 0;
    proxy.rule = () => count++ % 2 === 0 && fault;
    const sums = await Promise.all(times(20, () => table.update(key, { increment: { n: 1 } })));
    assert.deepEqual(
      sums.map(({ values }) => values.n),
      times(20, (n) => n + 1),
    );
    const made = await table.insert({ p: "a" });
    await gives(table.deleteRange({ where: { p: "a", id: made.key.id } }), 1);
    await gives(all(remote), [row(1, { n: 20 })]);
  }),

  ...each(
    "a transaction takes effect once whichever step meets",
    faults,
    async ({ create, client, remote }, fault) => {
      await create();
      const { proxy, table } = await client();
      for (const skip of times(3)) {
        proxy.fail("call", fault, { skip, count: 1 });
        const { values } = await table.transaction("a", (tx) => tx.update(key, { increment: { n: 1 } }));
        assert.deepEqual([values, await all(remote)], [{ n: skip + 1 }, [row(1, { n: skip + 1 })]]);
      }
    },
  ),

  async "a lost reply is given again after a restart"({ create, client, server, remote }) {
    await create();
    const { proxy, table } = await client();
    proxy.fail("call", "lose");
    const sum = table.update(key, { increment: { n: 1 } });
    await until(() => remote.get(key));
    await restart(server);
    proxy.heal();
    assert.deepEqual([(await sum).values, await all(remote)], [{ n: 1 }, [row(1, { n: 1 })]]);
  },

  async "a lost reply does not fail createTable or dropTable"({ client, admin }) {
    const { proxy, db } = await client();
    let count = 0;
    proxy.rule = () => count++ % 2 === 0 && "lose";
    await db.createTable("u", { key: { id: "string" } });
    await gives(admin.listTables(), ["u"]);
    await db.dropTable("u");
    await gives(admin.listTables(), []);
  },

  async "a transaction that a restart cuts short runs again"({ create, client, server, remote }) {
    await create({}, [row(1, { n: 1 })]);
    const { table } = await client();
    let attempts = 0;
    await table.transaction("a", async (tx) => {
      await tx.update(key, { increment: { n: 1 } });
      if (attempts++ === 0) await restart(server);
      await tx.put(row(2));
    });
    assert.deepEqual([attempts, await all(remote)], [2, [row(1, { n: 2 }), row(2)]]);
  },

  async "a commit whose reply a restart loses is not run again"({ create, client, server, remote }) {
    await create();
    const { proxy, table } = await client();
    const done = table.transaction("a", async (tx) => {
      await tx.update(key, { increment: { n: 1 } });
      proxy.fail("call", "lose", { count: 3 });
    });
    await until(() => remote.get(key));
    proxy.offline();
    await restart(server);
    proxy.heal();
    await done;
    await gives(all(remote), [row(1, { n: 1 })]);
  },

  async "a watch survives a restart, and shows what it missed"({ create, client, server, remote }) {
    await create();
    const { proxy, table } = await client();
    const seen = follow(table.query());
    await until(() => proxy.requests("wait").length > 0);
    proxy.offline();
    await remote.put(key);
    await restart(server);
    proxy.heal();
    await until(() => seen.length === 2);
    await remote.put(row(2));
    await until(() => seen.length === 3);
    assert.deepEqual(seen, [[], [key], [key, row(2)]]);
  },

  async "twelve watches share one waiting request"({ create, client, remote }) {
    await create();
    const { proxy, table } = await client();
    const watches = times(12, (n) => follow(table.query({ where: { p: `${n}` } })));
    await until(() => watches.every(({ length }) => length === 1));
    for (const n of times(12)) await remote.put({ p: `${n}`, id: n });
    await until(() => watches.every(({ length }) => length === 2));
    assert.deepEqual(
      watches,
      times(12, (n) => [[], [{ p: `${n}`, id: n }]]),
    );
    await until(() => [...proxy.open].map(({ route }) => route).join() === "wait");
  },

  async "a watch ends when its token is revoked"({ create, client, admin, sign }) {
    await create();
    await admin.setPolicies("t", { crew: { permissions: "r" } });
    const { table } = await client({ token: await sign({ policy: "crew", permissions: undefined }) });
    const seen = follow(table.query());
    await until(() => seen.length === 1);
    await admin.setPolicies("t", {});
    await until(() => seen.length === 2);
    assert.equal(seen[1].code, "Unauthenticated");
  },

  async "a refused token is replaced"({ create, client, admin, sign, remote }) {
    await create();
    await admin.setPolicies("t", { crew: { permissions: "raud" } });
    const tokens = [await sign({ policy: "crew", permissions: undefined }), await sign()];
    const { table } = await client({ token: () => tokens.shift() });
    await table.put(key);
    await admin.setPolicies("t", {});
    await table.put(row(2));
    assert.deepEqual([await ids(remote), tokens], [[1, 2], []]);
  },

  async "a Retry-After beyond its patience is Overloaded, or OutcomeUnknown after a lost reply"({
    create,
    client,
  }) {
    await create();
    const [{ proxy, table }, busy] = [await client(), { status: 429, retryAfter: "60" }];
    proxy.fail("call", busy);
    await fails(table.put(key), "Overloaded");
    const script = ["lose"];
    proxy.rule = () => script.pop() ?? busy;
    await fails(table.put(key), "OutcomeUnknown");
  },

  async "a large putMany goes in parts, each once"({ create, client, remote }) {
    await create(AUTOMATIC);
    const { proxy, table } = await client();
    proxy.fail("call", "lose", { skip: 2, count: 1 });
    const results = await table.putMany(
      bulky(9000).map(({ p, text }) => ({ p, text })),
      { results: true },
    );
    assert.isAbove(proxy.requests("call").length, 5);
    await gives(
      ids(remote, { select: [] }),
      results.map(({ key }) => key.id),
    );
    assert.lengthOf(results, 9000);
  },

  async "a large putMany is checked whole, and says how far it got"({ create, client, remote, sign }) {
    await create();
    const [{ table }, rows] = [await client({ token: await sign({ partition: "a" }) }), bulky(9000)];
    await fails(table.putMany([...rows, row("x")]), "InvalidKey", { index: 9000 });
    await gives(remote.query().count(), 0);
    const error = await fails(table.putMany([...rows, { p: "b", id: 1 }]), "Forbidden");
    const written = await remote.query().count();
    assert.isAbove(written, 0);
    assert.include(error.message.replaceAll(",", ""), `${written}`);
  },
};
