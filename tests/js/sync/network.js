// Sync over a network that loses, repeats, refuses and stalls.

import { randomBytes } from "node:crypto";

import { assert } from "chai";

import { KEY, all, each, fails, gives, key, row, times } from "../behaviour/support.js";
import { codes, until } from "./world.js";

/** Timers may fire this much early by another clock. */
const SLACK = 15;
const gaps = (requests) => requests.slice(1).map(({ at }, index) => at - requests[index].at);
const noise = (id, bytes) => row(id, { data: new Uint8Array(randomBytes(bytes)) });

const failures = {
  "a lost reply": "lose",
  "a repeated request": "repeat",
  "a cut connection": "cut",
  "a 500": { status: 500 },
  "a 404 from a proxy": { status: 404, body: "Not found" },
  "a captive portal": { status: 200, body: "<html>Sign in to the Wi-Fi</html>" },
  "an empty 200": { status: 200 },
};

export const cases = {
  ...each("each write takes effect once despite", failures, async ({ create, device, agree }, fault) => {
    await create();
    const a = await device();
    for (let round = 0; round < 3; round++) {
      a.proxy.fail("sync", fault, { count: 1 });
      await Promise.all(times(5, () => a.table.update(key, { increment: { n: 1 } })));
      await until(() => a.proxy.requests("sync").filter(({ fault }) => fault).length > round);
      await until(() => a.sync.status.state === "idle" && a.sync.status.pending === 0);
    }
    await agree([a], [row(1, { n: 15 })]);
    await gives(codes(a), []);
  }),

  async "a rejection whose reply was lost stays a rejection"({ create, offline, remote, agree }) {
    await create();
    const a = await offline();
    await a.table.insert(row(1, { v: 1 }));
    await a.table.put(row(2));
    await remote.put(key);
    a.proxy.fail("sync", "lose");
    await until(() => remote.get(row(2)));
    await remote.delete(key);
    await agree([a], [row(2)]);
    await gives(codes(a), ["AlreadyExists"]);
  },

  async "pauses double, however much is written"({ create, unstarted }) {
    await create();
    const a = await unstarted();
    a.proxy.offline();
    a.start();
    await until(async () => (await a.table.put(key), a.proxy.log.length >= 5));
    gaps(a.proxy.log).forEach((gap, at) => assert.isAtLeast(gap, 100 * 2 ** at - SLACK));
  },

  ...each("nothing is sent before the Retry-After of a", { 429: 429, 503: 503 }, async (world, status) => {
    await world.create();
    const a = await world.unstarted();
    a.proxy.fail("sync", { status, retryAfter: "1" }, { count: 1 });
    a.start();
    await a.reaches("offline");
    assert.equal(a.sync.status.lastError.code, "Overloaded");
    await a.table.put(key);
    await until(() => world.remote.get(key));
    assert.isAtLeast(gaps(a.proxy.log)[0], 1000 - SLACK);
  }),

  async "a Retry-After on the waiting request is honoured too"({ create, unstarted }) {
    await create();
    const a = await unstarted();
    a.proxy.fail("wait", { status: 503, retryAfter: "1" }, { count: 1 });
    a.start();
    await until(() => a.proxy.requests("wait").length > 1);
    assert.isAtLeast(gaps(a.proxy.requests("wait"))[0], 1000 - SLACK);
  },

  async "a proxy's size limit splits pushes, and rejects only a write that cannot fit"({
    create,
    offline,
    agree,
  }) {
    await create();
    const [a, small] = [await offline(), times(40, (id) => noise(id, 5000))];
    await Promise.all(small.toSpliced(20, 0, noise(99, 100_000)).map((it) => a.table.put(it)));
    a.proxy.rule = ({ bytes }) => bytes > 50_000 && { status: 413 };
    await until(() => a.sync.status.rejected === 1 && a.sync.status.pending === 0);
    await gives(codes(a), ["LimitExceeded"]);
    await agree([a], small);
    await (await a.sync.rejected())[0].retry();
    await a.run();
    await gives(a.table.query().count(), 41);
  },

  async "where waiting is never answered, pushes and run still work"({ create, unstarted, remote }) {
    await create();
    const a = await unstarted();
    a.proxy.fail("wait", "hold");
    a.start();
    await until(() => a.proxy.held);
    await a.table.put(key);
    await until(() => remote.get(key));
    await remote.put(row(2));
    await a.sync.run();
    await gives(all(a.table), [key, row(2)]);
  },

  async "where waiting is refused, changes come by polling"({ create, unstarted, remote }) {
    await create();
    const a = await unstarted();
    a.proxy.fail("wait", { status: 504 });
    await a.start().run();
    await remote.put(key);
    await until(() => a.table.get(key));
    assert.isUndefined(a.sync.status.lastError);
  },

  async "an idle device is not woken by writes outside its range"({ create, device, remote }) {
    await create();
    const a = await device({ terms: { partition: "a" } });
    await until(() => [...a.proxy.open].some(({ route }) => route === "wait"));
    const before = a.proxy.requests("sync").length;
    for (const id of times(20)) await remote.put({ p: "b", id });
    await remote.put(key);
    await until(() => a.table.get(key));
    assert.isAtMost(a.proxy.requests("sync").length - before, 2);
  },

  async "twenty tables share three requests and one that waits"({ admin, unstarted }) {
    const names = times(20, (n) => `table${n}`);
    await Promise.all(names.map((name) => admin.createTable(name, { key: KEY })));
    const a = await unstarted({
      tables: Object.fromEntries(names.map((name) => [name, { key: KEY, synced: true }])),
    });
    const open = (route) => [...a.proxy.open].filter((it) => it.route === route).length;
    let most = 0;
    a.proxy.rule = ({ route }) => void (route === "sync" && (most = Math.max(most, open("sync") + 1)));
    await Promise.all(names.map((name) => a.db.table(name).put(key)));
    await a.start().run();
    assert.sameMembers(a.asked, names);
    await Promise.all(names.map((name) => admin.table(name).put(row(2))));
    for (const name of names) await until(async () => (await a.db.table(name).query().count()) === 2);
    await until(() => open("wait") === 1 && open("sync") === 0);
    assert.isAtMost(most, 3);
  },

  async "ten thousand queued writes go in a few requests"({ create, unstarted, remote }) {
    await create();
    const a = await unstarted();
    await Promise.all(times(10_000, (n) => a.table.update(row(n % 100), { increment: { n: 1 } })));
    await a.run();
    assert.isBelow(a.proxy.requests("sync").length, 15);
    await gives(
      all(remote),
      times(100, (id) => row(id, { n: 100 })),
    );
  },

  async "a url that is not a server is named, and keeps the writes"({ create, unstarted }) {
    await create();
    const a = await unstarted();
    await a.table.put(key);
    a.proxy.fail("sync", { status: 404 });
    const error = await fails(a.start().run(), "Unreachable");
    assert.include(error.message, "404");
    assert.include(a.sync.status, { state: "offline", pending: 1, rejected: 0 });
  },
};
