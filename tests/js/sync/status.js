// `sync.status`, its events, stopping, and bad arguments.

import { assert } from "chai";

import { all, each, fails, gives, key, row } from "../behaviour/support.js";
import { until } from "./world.js";

const badOptions = {
  "no url": { url: undefined },
  "a url that is no string": { url: 5 },
  "a url with no scheme": { url: "127.0.0.1/account" },
  "a url with a query": { url: "http://127.0.0.1:1/account?sig=x" },
  "an unknown option": { live: true },
};

export const cases = {
  async "it goes from connecting to idle, offline and back"({ create, unstarted }) {
    await create();
    const a = await unstarted();
    assert.equal(a.start().status.state, "connecting");
    await a.reaches("idle");
    const idle = a.sync.status;
    a.proxy.offline();
    await a.reaches("offline");
    assert.include(a.sync.status.lastError, { code: "Unreachable", retryable: true });
    await a.table.put(key);
    await a.table.batch([{ put: row(2) }, { put: row(3) }]);
    await until(() => a.sync.status.pending === 2);
    a.proxy.heal();
    await a.reaches("idle");
    assert.deepEqual(
      [idle, a.sync.status],
      [{ state: "idle", pending: 0, rejected: 0, schemaDifferences: [] }, idle],
    );
    assert.strictEqual(a.events.status.at(-1), a.sync.status);
    assert.equal(new Set(a.events.status).size, a.events.status.length);
  },

  async "it is syncing while a write is on its way"({ create, device }) {
    await create();
    const a = await device();
    a.proxy.fail("sync", "hold");
    await a.table.put(key);
    await a.reaches("syncing");
    assert.equal(a.sync.status.pending, 1);
  },

  async "a database with no synced table is idle, and sends nothing"({ create, device }) {
    await create();
    const a = await device({ spec: { synced: false } });
    await a.table.put(key);
    await a.run();
    assert.deepEqual([a.sync.status.state, a.proxy.log, a.asked], ["idle", [], []]);
  },

  async "a listener can be removed"({ create, device }) {
    await create();
    const [a, heard] = [await device(), []];
    a.sync.on("status", (status) => heard.push(status))();
    a.sync.stop();
    assert.deepEqual([heard, a.events.status.at(-1).state], [[], "stopped"]);
  },

  async "stop hangs up, and the next sync sends what was written since"({ create, device, remote, agree }) {
    await create();
    const a = await device();
    await until(() => a.proxy.open.size > 0);
    a.sync.stop();
    a.sync.stop();
    await until(() => a.proxy.open.size === 0);
    await a.table.put(key);
    await fails(a.sync.run(), "Closed");
    await gives(all(remote), []);
    a.start();
    await agree([a], [key]);
  },

  async "stop straight after sync leaves nothing running"({ create, unstarted }) {
    await create();
    const a = await unstarted();
    a.start().stop();
    await fails(a.sync.run(), "Closed");
    assert.equal(a.sync.status.state, "stopped");
  },

  ...each(
    "a run that is under way fails, and sync stops, on",
    { stop: (a) => a.sync.stop(), close: (a) => a.db.close(), "another sync": (a) => void a.start() },
    async ({ create, device }, end) => {
      await create();
      const a = await device();
      a.proxy.fail("sync", "hold");
      const { sync } = a;
      const failed = fails(sync.run(), "Closed");
      await until(() => a.proxy.held);
      await end(a);
      await failed;
      await until(() => sync.status.state === "stopped");
      assert.isUndefined(sync.status.lastError);
    },
  ),

  async "stopping an earlier sync leaves the later one running"({ create, device, agree }) {
    await create();
    const a = await device();
    const earlier = a.sync;
    a.start();
    earlier.stop();
    await a.table.put(key);
    await agree([a], [key]);
  },

  ...each("sync stops with InvalidArgument for", badOptions, async ({ unstarted }, options) => {
    const a = await unstarted();
    await fails(a.start(options).run(), "InvalidArgument");
    await a.reaches("stopped");
    assert.equal(a.sync.status.lastError.code, "InvalidArgument");
  }),

  async "a bad token, event or listener throws"({ create, device }) {
    await create();
    const { db, sync, proxy } = await device();
    for (const call of [
      () => db.sync(),
      () => db.sync({ url: proxy.url }),
      () => db.sync({ url: proxy.url, token: 5 }),
      () => sync.on("change", () => {}),
      () => sync.on("status"),
    ]) {
      await fails(Promise.resolve().then(call), "InvalidArgument");
    }
    await sync.run();
  },
};
