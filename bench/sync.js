// Sync beside PouchDB, each with its own server on loopback and browsers on another origin.

import { fork, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { connect, open } from "../dist/node.js";
import { signSas } from "../dist/sas-node.js";
import { Profile } from "../pkg-scripts/chromium.js";
import { Server } from "../pkg-scripts/server.js";
import { check, rowOf, timed, times } from "./page/data.js";
import { againstBestPeer, median, report } from "./report.js";
import { generator, megabytesOf } from "./server.js";

const tables = { rows: { key: { p: "string", r: "string" }, synced: true } };

/** @typedef {{ access: { url: string, token?: string }, putMany: (rows: object[]) => Promise<unknown>, remove: () => Promise<void> }} Backend */

/** @type {Record<string, () => Promise<Backend>>} */
const backends = {
  async tabletide() {
    const server = await new Server(["--cors-origin", "*"]).start();
    const table = (await connect(server.url, { ...server.owner, tables })).table("rows");
    const sign = (range) =>
      signSas({ ...server.owner, table: "rows", permissions: "raud", expiresInSeconds: 3600, ...range });
    return {
      access: { url: server.url, token: await sign() },
      sign,
      putMany: (rows) => table.putMany(rows),
      remove: () => server.remove(),
    };
  },
  async pouchdb() {
    const folder = mkdtempSync(join(tmpdir(), "pouchdb-"));
    const child = fork(new URL("couch.js", import.meta.url), [folder]);
    const url = `http://127.0.0.1:${(await once(child, "message"))[0]}/rows`;
    const send = (method, path, body) =>
      fetch(url + path, {
        method,
        headers: { "content-type": "application/json" },
        body: JSON.stringify(body),
      });
    await send("PUT", "", {});
    return {
      access: { url },
      putMany: (rows) =>
        send("POST", "/_bulk_docs", { docs: rows.map((row) => ({ _id: `${row.p}:${row.r}`, ...row })) }),
      async remove() {
        child.kill("SIGKILL");
        await once(child, "exit");
        rmSync(folder, { recursive: true, force: true });
      },
    };
  },
};

/** Runs `work` with a new server that has `size.rows`, and with so many new browsers. @returns {Promise<number>} */
async function staged(site, peer, size, browsers, work) {
  const [backend, profiles] = [await backends[peer](), times(browsers, () => new Profile())];
  try {
    for (let first = 0; first < size.rows; first += 5000) {
      await backend.putMany(times(Math.min(5000, size.rows - first), (at) => rowOf(first + at, size)));
    }
    const pages = await Promise.all(profiles.map((profile) => profile.tab(site)));
    await sleep(1500);
    const inPage = async ([step, ...args]) => (await import("/sync.js"))[step](...args);
    return await work(
      (at, step, argument) => pages[at].evaluate(inPage, [step, peer, backend.access, argument]),
      pages,
    );
  } finally {
    await Promise.all([backend, ...profiles].map((each) => each.remove()));
  }
}

/** @returns {Promise<number>} */
async function latency(run, pages) {
  let onHeard;
  await pages[1].exposeFunction("heard", (milliseconds) => onHeard(milliseconds));
  await Promise.all([run(0, "goLive"), run(1, "goLive"), sleep(1000)]);
  const samples = [];
  for (let number = 0; number < 60; number++) {
    const heard = new Promise((resolve) => (onHeard = resolve));
    await run(0, "ping", number);
    samples.push(await heard);
    await sleep(100);
  }
  return median(samples);
}

/** Devices with a token for one partition each pull one change. @returns {Promise<Record<string, number>>} */
async function pulls() {
  const backend = await backends.tabletide();
  try {
    const access = { url: backend.access.url, token: await backend.sign({ partition: "mine" }) };
    const devices = await Promise.all(times(41, () => open("device", { storage: "memory", tables })));
    const pullAll = async (r) => {
      await backend.putMany([{ p: "mine", r }]);
      const samples = [];
      for (const db of devices) {
        const sync = db.sync(access);
        samples.push((await timed(() => sync.run()))[0]);
        sync.stop();
        check((await db.table("rows").get({ p: "mine", r })) !== undefined, "the change");
      }
      return median(samples);
    };
    for (const warmUp of ["a", "b", "c"]) await pullAll(warmUp);
    const [pullQuiet, size] = [await pullAll("d"), { rows: 1_000_000, rowBytes: 100 }];
    for (let first = 0; first < size.rows; first += 10_000)
      await backend.putMany(times(10_000, (at) => rowOf(first + at, size)));
    await sleep(3000);
    return { pullQuiet, pullBusy: await pullAll("e") };
  } finally {
    await backend.remove();
  }
}

/** @returns {Promise<number>} */
async function idleMemory() {
  const server = await new Server(["--dev"]).start();
  try {
    const clients = spawn(generator, [new URL(server.url).port, "idle", 5000, 2], {
      stdio: ["ignore", "pipe", "inherit"],
    });
    const exited = once(clients, "exit");
    await Promise.race([once(clients.stdout, "data"), exited]);
    await sleep(1000);
    const megabytes = megabytesOf(server.process.pid, "VmRSS");
    check((await exited)[0] === 0, "waiting clients");
    return megabytes;
  } finally {
    await server.remove();
  }
}

/** @param {string} site @param {{ rounds: number, peers: (all: string[]) => string[], rows: number }} options @returns {Promise<void>} */
export async function benchSync(site, { rounds, peers, rows }) {
  const [size, none, queued] = [rows, 0, 10_000].map((count) => ({ rows: count, rowBytes: 100 }));
  const measure = (peer) => async () => ({
    localLoad: await staged(site, peer, none, 1, (run) => run(0, "localLoad", size)),
    firstSync: await staged(site, peer, size, 1, (run) => run(0, "firstSync", size)),
    flush: await staged(site, peer, none, 1, (run) => run(0, "flush", queued)),
    latency: await staged(site, peer, none, 2, latency),
    ...(peer === "tabletide" && { ...(await pulls()), idleMemory: await idleMemory() }),
  });
  const columns = Object.fromEntries(peers(Object.keys(backends)).map((peer) => [peer, measure(peer)]));
  await report(`Sync, ${rows.toLocaleString("en")} rows of 100 bytes`, columns, {
    rounds,
    ratio: againstBestPeer,
  });
}
