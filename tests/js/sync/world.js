// A server, and devices that each reach it through a proxy of their own.

import { assert } from "chai";

import { Server } from "../../../pkg-scripts/server.js";
import { KEY, START, all, gives, row, sleep, times } from "../behaviour/support.js";
import { FaultyProxy } from "../support/proxy.js";
import { backUp } from "./backup.js";

export const DAY = 86_400_000;
export const AUTOMATIC = { key: { p: "string", id: "autoIncrement" } };

/** Rows of a kilobyte: a page of a snapshot holds about a thousand. */
export const bulky = (count) =>
  times(count, (id) => row(id, { tag: id % 5, text: `${id}`.padEnd(1000, "x") }));

export async function until(condition) {
  for (const deadline = performance.now() + 15_000; !(await condition()); await sleep(5)) {
    if (performance.now() > deadline) assert.fail(`never true: ${condition}`);
  }
}

/** Follows a query, and gives the list that its results are added to. */
export function follow(query) {
  const results = [];
  query.watch(
    (rows) => results.push(rows),
    (error) => results.push(error),
  );
  return results;
}

export const codes = async (device) => (await device.sync.rejected()).map(({ error }) => error.code);

/** What a case is given. The clocks move only by `advance`, but tokens expire by the real one. */
export async function makeWorld(tabletide, t) {
  const server = await new Server(["--dev", "--test-clock"]).start();
  const [clock, closers] = [{ now: START }, []];
  t.after(async () => {
    await Promise.all(closers.map((close) => close())).finally(() => server.remove());
  });
  const admin = await tabletide.connect(server.url, { ...server.owner, now: () => clock.now });
  closers.push(() => admin.close());
  const remote = admin.table("t");
  let declared = { key: KEY };

  const sign = (terms) =>
    tabletide.signSas({ ...server.owner, table: "t", permissions: "raud", expiresInSeconds: 3600, ...terms });

  async function newProxy() {
    const proxy = await new FaultyProxy(server.url).start();
    closers.push(() => proxy.close());
    return proxy;
  }

  /** A device that does not sync yet. Its next token has the `terms` that it has by then. */
  async function unstarted({ spec, tables, terms, skew = 0 } = {}) {
    const proxy = await newProxy();
    const device = { proxy, terms, skew, asked: [], events: { status: [], rejected: [], keyAssigned: [] } };
    const db = await tabletide.open("device", {
      storage: "memory",
      tables: tables ?? { t: { ...declared, synced: true, ...spec } },
      now: () => clock.now + device.skew,
    });
    closers.push(() => db.close());
    const token = (table) => (device.asked.push(table), sign({ table, ...device.terms }));
    return Object.assign(device, {
      db,
      table: db.table("t"),
      start(options) {
        device.sync = db.sync({ url: proxy.url, token, ...options });
        for (const [event, list] of Object.entries(device.events))
          device.sync.on(event, (it) => list.push(it));
        return device.sync;
      },
      /** Ends the faults, and syncs. */
      async run() {
        proxy.heal();
        // A connection that was cut may still be in the pool.
        await until(() => (device.sync ?? device.start()).run().then(() => true, unlessUnreachable));
      },
      reaches: (state) => until(() => device.sync.status.state === state),
    });
  }

  async function device(options) {
    const made = await unstarted(options);
    await made.run();
    return made;
  }

  return {
    tabletide,
    server,
    admin,
    remote,
    clock,
    sign,
    unstarted,
    device,
    backUp: () => backUp(server, t),

    /** Creates the table `t` on the server. Devices declare it likewise. */
    async create(spec = {}, rows = []) {
      await admin.createTable("t", (declared = { key: KEY, ...spec }));
      if (rows.length > 0) await remote.putMany(rows);
    },

    /** A device that has synced, and then lost its connection. */
    async offline(options) {
      const made = await device(options);
      made.proxy.offline();
      return made;
    },

    /** `connect()` through a proxy. */
    async client(options = server.owner) {
      const proxy = await newProxy();
      const db = await tabletide.connect(proxy.url, options);
      closers.push(() => (proxy.heal(), db.close()));
      return { proxy, db, table: db.table("t") };
    },

    async advance(milliseconds) {
      clock.now += milliseconds;
      await admin.listTables();
    },

    /** Syncs the devices in order, and asserts that they and the server then have just these rows. */
    async agree(devices, rows) {
      for (const each of [...devices, ...devices]) await each.run();
      await gives(all(remote), rows, "on the server");
      for (const [at, each] of devices.entries()) await gives(all(each.table), rows, `on device ${at}`);
    },
  };
}

function unlessUnreachable(error) {
  if (error.code !== "Unreachable") throw error;
}
