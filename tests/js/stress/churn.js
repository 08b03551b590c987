// A server and a device in Chromium churn one synced table. Neither may grow once it is warm.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";

import { Profile } from "../../../pkg-scripts/chromium.js";
import { Server } from "../../../pkg-scripts/server.js";
import { connect, signSas } from "../access/support.js";
import { MIB, sleep, times } from "../behaviour/support.js";
import { diskBytes } from "../server/support.js";
import { serveSite } from "../support/site.js";
import { TABLE, churn, fastClock } from "./workload.js";

const millis = Number(process.env.CHURN_MINUTES ?? 60) * 60_000;
const SAMPLES = 180;

const residentBytes = (pid) => parseInt(execFileSync("ps", ["-o", "rss=", "-p", `${pid}`])) * 1024;

async function openDevice({ url, token, span }) {
  const [{ open }, { intercept }, { TABLE, churn, fastClock }] = await Promise.all(
    ["tabletide/full", "/tests/support/kit.js", "/tests/stress/workload.js"].map((path) => import(path)),
  );
  let instantiated;
  intercept(WebAssembly, "instantiate", (proceed) => (instantiated = proceed()));
  const tables = { t: { ...TABLE, synced: true } };
  const db = await open("churn", { tables, now: fastClock(span), cacheBytes: 4 << 20 });
  const sync = db.sync({ url, token: () => token });
  return { db, sync, memory: (await instantiated).exports.memory, churn };
}

test("churn leaves memory and disk flat", { timeout: millis + 120_000 }, async (t) => {
  const [site, profile] = [await serveSite(), new Profile()];
  const server = await new Server([
    "--dev",
    "--test-clock",
    "--cache",
    "8",
    "--cors-origin",
    site.url,
  ]).start();
  const span = { start: Date.now(), millis };
  const admin = await connect(server.url, { ...server.owner, tables: { t: TABLE }, now: fastClock(span) });
  t.after(() => admin.close().finally(() => Promise.all([profile.remove(), server.remove(), site.close()])));
  const token = await signSas({ ...server.owner, table: "t", permissions: "raud", expiresInSeconds: millis });
  const page = await profile.tab(site.url);
  const device = await page.evaluateHandle(openDevice, { url: server.url, token, span });
  const devtools = await page.context().newCDPSession(page);

  const gauges = {
    "server memory": () => residentBytes(server.process.pid),
    "server disk": () => diskBytes(server.folder),
    "WebAssembly memory": () => device.evaluate(({ memory }) => memory.buffer.byteLength),
    async "JavaScript heap"() {
      await devtools.send("HeapProfiler.collectGarbage");
      return (await devtools.send("Runtime.getHeapUsage")).usedSize;
    },
    "browser records": () =>
      device.evaluate(({ db }) => db.stats().then((it) => it.storedBytes + it.logBytes + it.garbageBytes)),
    "browser disk": () => diskBytes(join(profile.folder, "Default", "IndexedDB")),
  };
  const series = Object.entries(gauges).map(([name, read]) => ({ name, read, mib: [] }));
  async function sample() {
    console.log(["seconds", ...series.map(({ name }) => `${name}, MiB`)].join("\t"));
    for (const at of times(SAMPLES)) {
      await sleep(span.start + ((at + 1) * millis) / SAMPLES - Date.now());
      for (const { read, mib } of series) mib.push((await read()) / MIB);
      const seconds = Math.round((Date.now() - span.start) / 1000);
      console.log([seconds, ...series.map(({ mib }) => mib[at].toFixed(1))].join("\t"));
    }
  }
  const [onServer, onDevice] = await Promise.all([
    churn(admin.table("t"), "server", span),
    device.evaluate(({ db, churn }, span) => churn(db.table("t"), "a device", span), span),
    sample(),
  ]);
  t.diagnostic(`rounds: ${onServer} on the server, ${onDevice} on the device`);
  const unsettled = await device.evaluate(async ({ sync }) => {
    await sync.run();
    return [sync.status.pending, sync.status.rejected];
  });
  assert.deepEqual(unsettled, [0, 0]);

  // Flushes and merges make a sawtooth, so peaks are compared. The first third is the warm-up.
  for (const { name, mib } of series) {
    const [middle, last] = [1, 2].map((third) =>
      Math.max(...mib.slice((third * SAMPLES) / 3).slice(0, SAMPLES / 3)),
    );
    await t.test(`${name}: ${middle.toFixed(1)} MiB, then ${last.toFixed(1)}`, () =>
      assert.ok(last <= middle * 1.2 + 1),
    );
  }
});
