// The edge in workerd, beside a bare Worker that keeps the same rows in one Durable Object.

import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { EdgeServer } from "../pkg-scripts/server.js";
import { root } from "../pkg-scripts/setup.js";
import { startWorker } from "../pkg-scripts/workerd.js";
import { timed, times } from "./page/data.js";
import { againstBestPeer, report } from "./report.js";

const [BATCH, PARTITIONS, REQUESTS] = [100, 20, 500];
const keyOf = (batch, at) => ({ p: `p${batch % PARTITIONS}`, id: batch * BATCH + at });
const rowOf = (key) => ({ ...key, status: "open", visits: key.id % 7, note: `${key.id}`.padEnd(60, "x") });

async function ours(shards) {
  const server = await new EdgeServer(["--dev", "--shards", `${shards}`]).start();
  const { connect } = await import("tabletide");
  const db = await connect(server.url, {
    ...server.owner,
    tables: { t: { key: { p: "string", id: "integer" } } },
  });
  const table = db.table("t");
  return {
    put: (rows) => table.putMany(rows),
    get: (keys) => table.getMany(keys),
    range: ({ p, id }) => table.query({ where: { p, id: { gte: id } }, limit: BATCH }).toArray(),
    close: () => db.close().finally(() => server.remove()),
  };
}

async function bare() {
  const folder = mkdtempSync(join(tmpdir(), "tabletide-bare-"));
  const { url, kill } = await startWorker({
    modules: true,
    script: readFileSync(join(root, "bench", "bare-worker.js"), "utf8"),
    durableObjects: { ROWS: { className: "Rows", useSQLite: true } },
    durableObjectsPersist: folder,
  });
  const call = async (method, body) =>
    (await fetch(new URL(method, url), { method: "POST", body: JSON.stringify(body) })).json();
  return {
    put: (rows) => call("put", rows),
    get: (keys) => call("get", keys),
    range: ({ p, id }) => call("range", [p, id, BATCH]),
    close: () => kill().finally(() => rmSync(folder, { recursive: true })),
  };
}

/** @param {() => Promise<object>} start @returns {Promise<Record<string, number>>} Milliseconds a request. */
async function measure(start) {
  const [peer, figures] = [await start(), {}];
  const batchOf = (batch, size = BATCH) => times(size, (at) => keyOf(batch, at));
  const workloads = {
    edgeBatchPut: [(n) => peer.put(batchOf(n).map(rowOf))],
    edgeBatchGet: [(n) => peer.get(batchOf(n)), BATCH],
    edgeRange: [(n) => peer.range(keyOf(n, 0)), BATCH],
    edgePut: [(n) => peer.put(batchOf(n, 1).map(rowOf))],
    edgeGet: [(n) => peer.get(batchOf(n, 1)), 1],
  };
  try {
    for (const [name, [request, size]] of Object.entries(workloads)) {
      const answers = [];
      const run = async (from) => {
        for (let n = from; n < from + REQUESTS; n++) answers[n] = await request(n);
      };
      // The first half wakes every shard, and lets V8 compile both sides.
      await run(0);
      figures[name] = (await timed(() => run(REQUESTS)))[0] / REQUESTS;
      if (size) answers.forEach((rows, n) => assert.deepEqual(rows, batchOf(n, size).map(rowOf)));
    }
    return figures;
  } finally {
    await peer.close();
  }
}

/** @param {{ rounds: number }} options @returns {Promise<void>} */
export function benchEdge({ rounds }) {
  const starts = {
    "1 shard": () => ours(1),
    "8 shards": () => ours(8),
    "64 shards": () => ours(64),
    "bare Worker": bare,
  };
  const columns = Object.entries(starts).map(([name, start]) => [name, () => measure(start)]);
  return report("The edge, one request at a time", Object.fromEntries(columns), {
    rounds,
    ratio: (figures) => againstBestPeer([figures[0], figures.at(-1)]),
    ratioHeading: "Bare ÷ 1 shard",
  });
}
