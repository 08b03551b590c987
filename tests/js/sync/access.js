// Tokens: their renewal, ranges and permissions.

import { assert } from "chai";

import { KEY, all, each, fails, gives, key, row } from "../behaviour/support.js";
import { codes, until } from "./world.js";

const EXPIRED = { expiresInSeconds: undefined, expiresOn: new Date("2001-01-01") };
const other = (id) => ({ p: "b", id });

const badTokens = {
  throws: () => assert.fail("no session"),
  rejects: () => Promise.reject(new Error("no session")),
  "gives no string": () => 5,
  "gives a page of HTML": () => "<html>\n<p>Sign in",
  "gives nothing signed": () => "",
};

export const cases = {
  async "a token is asked for once, and may be a string"({ create, device, unstarted, tabletide, server }) {
    await create({}, [key]);
    const [a, b] = [await device(), await unstarted()];
    await a.table.put(row(2));
    await a.run();
    assert.deepEqual(a.asked, ["t"]);
    const token = await tabletide.signSas({ ...server.owner, permissions: "r", expiresInSeconds: 3600 });
    await b.start({ token }).run();
    await gives(all(b.table), [key, row(2)]);
  },

  async "a refused token is replaced with no sign of failure"({ create, unstarted, sign, agree }) {
    await create();
    const [a, tokens] = [await unstarted(), [await sign({ expiresInSeconds: 3 })]];
    await a.start({ token: () => tokens.pop() ?? (a.asked.push("t"), sign()) }).run();
    await until(async () => (await a.sync.run(), a.asked.length > 0));
    await a.table.put(key);
    await agree([a], [key]);
    assert.notInclude(
      a.events.status.map(({ state }) => state),
      "needsAuth",
    );
  },

  async "needsAuth keeps the writes, and ends by itself"({ create, unstarted, remote }) {
    await create();
    const a = await unstarted({ terms: EXPIRED });
    await a.table.put(key);
    await fails(a.start().run(), "Unauthenticated");
    assert.include(a.sync.status, { state: "needsAuth", pending: 1, rejected: 0 });
    assert.equal(a.sync.status.lastError.code, "Unauthenticated");
    a.terms = {};
    await a.reaches("idle");
    assert.isUndefined(a.sync.status.lastError);
    await gives(all(remote), [key]);
  },

  ...each("needsAuth follows a token function that", badTokens, async ({ create, unstarted }, token) => {
    await create();
    const a = await unstarted();
    await a.table.put(key);
    await fails(a.start({ token }).run(), "Unauthenticated");
    assert.include(a.sync.status, { state: "needsAuth", pending: 1, rejected: 0 });
  }),

  async "a token for another table rejects no write"({ create, unstarted, admin }) {
    await create();
    await admin.createTable("u", { key: { id: "string" } });
    const a = await unstarted({ terms: { table: "u" } });
    await a.table.put(key);
    await fails(a.start().run(), "Forbidden");
    assert.include(a.sync.status, { state: "needsAuth", pending: 1, rejected: 0 });
  },

  async "a revoked policy stops a waiting device at once"({ create, device, admin, remote }) {
    await create();
    await admin.setPolicies("t", { crew: { permissions: "raud" } });
    const a = await device({ terms: { policy: "crew", permissions: undefined } });
    await until(() => a.proxy.requests("wait").length > 0);
    await admin.setPolicies("t", {});
    await a.reaches("needsAuth");
    await remote.put(key);
    await fails(a.sync.run(), "Unauthenticated");
    await gives(all(a.table), []);
  },

  async "only the rows in range arrive, by snapshot or by change"({ create, device, remote }) {
    await create({}, [row(1), row(2), other(1), other(3)]);
    const a = await device({ terms: { startPartition: "a", startRow: 2, endPartition: "b", endRow: 2 } });
    await gives(all(a.table), [row(2), other(1)]);
    await remote.putMany([row(0), row(9), other(2), other(4)]);
    await a.run();
    await gives(all(a.table), [row(2), row(9), other(1), other(2)]);
  },

  async "a new range replaces the rows and keeps the queue"({ create, offline, remote }) {
    await create({}, [row(1), other(1)]);
    const a = await offline({ terms: { partition: "a" } });
    await a.table.put(other(2));
    await a.table.put(row(2));
    a.terms = { partition: "b" };
    a.start();
    await a.run();
    await gives(all(a.table), [other(1), other(2)]);
    await gives(all(remote), [row(1), other(1), other(2)]);
    await gives(codes(a), ["Forbidden"]);
    a.terms = {};
    a.start();
    await (await a.sync.rejected())[0].retry();
    await a.run();
    await gives(all(a.table), [row(1), row(2), other(1), other(2)]);
  },

  async "with no r, sync only pushes and the device keeps its own rows"({ create, device, remote, agree }) {
    await create({}, [row(1, { n: 5, secret: 1 }), row(2)]);
    const a = await device({ terms: { permissions: "au" } });
    await a.table.merge(row(1, { mine: 1 }));
    await a.table.put(row(3));
    await a.table.delete(row(3));
    await a.run();
    await gives(all(a.table), [row(1, { mine: 1 }), row(3)]);
    await gives(remote.get(key), row(1, { n: 5, secret: 1, mine: 1 }));
    await gives(codes(a), ["Forbidden"]);
    assert.equal(a.sync.status.state, "idle");
    a.terms = {};
    a.start();
    await agree([a], [row(1, { n: 5, secret: 1, mine: 1 }), row(2), row(3)]);
  },

  async "with no r, a condition or a read is refused whether or not it holds"({ create, offline, remote }) {
    await create({}, [key]);
    const a = await offline({ terms: { permissions: "aud" } });
    await a.table.merge(row(1, { v: 1 }), { if: { secret: { exists: false } } });
    await a.table.transaction("a", async (tx) => (await tx.get(row(2)), tx.put(row(2))));
    await a.run();
    await gives(codes(a), ["Forbidden", "Forbidden"]);
    await gives(all(remote), [key]);
  },

  async "with only r, writes are rejected and changes go on arriving"({ create, device, remote, agree }) {
    await create({}, [key]);
    const a = await device({ terms: { permissions: "r" } });
    await a.table.delete(key);
    await a.table.insert(row(2));
    await remote.put(row(3));
    await agree([a], [key, row(3)]);
    await gives(codes(a), ["Forbidden", "Forbidden"]);
  },

  async "a token that loses r takes the server's rows off the device"({ create, device }) {
    await create({}, [row(1, { secret: 1 })]);
    const a = await device();
    a.terms = { permissions: "au", partition: "b" };
    await a.start().run();
    await gives(all(a.table), []);
  },

  async "tokens that never come hold up no other table"({ create, unstarted, sign, remote }) {
    await create();
    const tables = Object.fromEntries(["x", "y", "z", "t"].map((name) => [name, { key: KEY, synced: true }]));
    const a = await unstarted({ tables });
    a.start({ token: (table) => (table === "t" ? sign() : new Promise(() => {})) });
    await a.table.put(key);
    await until(() => remote.get(key));
  },

  async "with no r, an increment is refused whether or not it would overflow"({ create, offline, remote }) {
    await create({}, [row(1, { salary: 100 })]);
    const a = await offline({ terms: { permissions: "au" } });
    for (const salary of [1, Number.MAX_SAFE_INTEGER]) {
      await a.table.update(key, { increment: { salary } });
      await a.run();
    }
    await gives(codes(a), ["Forbidden", "Forbidden"]);
    await gives(all(remote), [row(1, { salary: 100 })]);
  },

  async "a token for a range cannot use up the automatic keys of rows outside it"(world) {
    await world.create({ key: { p: "string", user: "string", id: "autoIncrement" } });
    const terms = { partition: "a", startRow: "eve", endRow: "eve", permissions: "a" };
    const { table } = await world.client({ token: await world.sign(terms) });
    for (const id of [4e15, Number.MAX_SAFE_INTEGER]) {
      await fails(table.insert(row(id, { user: "eve" })), "InvalidKey", { column: "id" });
    }
    await table.insert(row(4e15 - 1, { user: "eve" }));
    await gives(
      world.remote.put({ p: "a", user: "bob" }).then(({ key }) => key.id),
      4e15,
    );
  },
};
