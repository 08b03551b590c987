// The brute-force model against a table in memory and on a server. SEARCH_SEED picks other histories.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { START, TABLES, runHistory } from "./model/history.js";
import { inMemory, onServer } from "./support.js";

const seed = 100 * (process.env.SEARCH_SEED ?? 0);

const hostOf = (db, clock) => ({
  clock,
  table: db.table("t"),
  compact: () => db.compact(),
  stats: () => db.stats(),
});

async function memoryHost(t) {
  const clock = { now: START };
  return hostOf(await inMemory(t, { tables: TABLES, now: () => clock.now }), clock);
}

async function serverHost(t) {
  const [clock, { server, link, sign }] = [{ now: START }, await onServer(t)];
  const connect = (options) => link({ ...options, now: () => clock.now });
  let terms;
  const host = {
    /** New clients, because the old ones' connections were cut. */
    async reconnect(range = terms) {
      Object.assign(host, hostOf(await connect({ ...server.owner, tables: TABLES }), clock));
      if ((terms = range)) host.reader = (await connect({ token: await sign(range) })).table("t");
      return host;
    },
    async restart() {
      await server.stop("SIGKILL");
      await server.start();
      await host.reconnect();
    },
  };
  return host.reconnect();
}

describe("searches agree with a brute-force model", () => {
  test("on a small table in memory", async (t) => {
    await runHistory(await memoryHost(t), { seed: seed + 1, steps: 80, ids: 30, searches: 6 });
  });

  test("on thousands of rows, in segments that are merged", async (t) => {
    const segments = await runHistory(await memoryHost(t), { seed: seed + 2, steps: 14, ids: 1200 });
    assert.ok(Math.max(...segments) >= 3, `${segments}`);
    assert.ok(
      segments.some((count, at) => count < segments[at - 1]),
      `${segments}`,
    );
  });

  test("on a server that is killed and restarted", async (t) => {
    await runHistory(await serverHost(t), { seed: seed + 3, steps: 30, ids: 150 });
  });

  const RANGES = {
    "one partition": [{ partition: "b" }, ({ p }) => p === "b"],
    "no end": [{ startPartition: "c" }, ({ p }) => p >= "c"],
    "bounds within partitions": [
      { startPartition: "a", startRow: 40, endPartition: "c", endRow: 20 },
      ({ p, id }) => (p === "a" && id >= 40) || p === "b" || (p === "c" && id <= 20),
    ],
  };
  for (const [at, [name, [range, reaches]]] of Object.entries(RANGES).entries()) {
    test(`of only the rows in a token's range, with ${name}`, async (t) => {
      const host = Object.assign(await (await serverHost(t)).reconnect(range), { reaches });
      await runHistory(host, { seed: seed + 4 + at, steps: 8, ids: 80, searches: 5 });
    });
  }
});
