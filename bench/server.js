// Azure's protocol beside Azurite, under the load generator of `load.rs`.

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";

import { startAzurite } from "../pkg-scripts/azurite.js";
import { Server } from "../pkg-scripts/server.js";
import { root } from "../pkg-scripts/setup.js";
import { timed } from "./page/data.js";
import { report } from "./report.js";

export const generator = resolve(
  root,
  process.env.CARGO_TARGET_DIR ?? "target",
  "release",
  "examples",
  "load",
);
export const SECONDS = 4;

/** Linux only. @param {number} pid @param {"VmHWM" | "VmRSS"} field @returns {number} */
export function megabytesOf(pid, field) {
  return new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1000;
}

/** @param {string} url @param {...(string | number)} args @returns {Promise<{ done: number, rate: number, share: number }>} */
export async function generate(url, ...args) {
  const { stdout } = await promisify(execFile)(generator, [new URL(url).port, ...args]);
  const [done, seconds, share] = stdout.split(" ").map(Number);
  return { done, rate: done / seconds, share };
}

/** @param {() => Promise<Server>} start @param {number} entities @returns {Promise<Record<string, number>>} */
async function measure(start, entities) {
  const [ready, server] = await timed(start);
  try {
    let stored = (await generate(server.url, "fill", 0, entities)).done;
    const figures = {};
    let generatorShare = 0;
    for (const workload of ["get", "range", "insert", "batch"]) {
      const { done, rate, share } = await generate(server.url, workload, stored, SECONDS);
      if (workload === "insert" || workload === "batch") stored += done;
      figures[workload] = rate;
      generatorShare = Math.max(generatorShare, 100 * share);
    }
    Object.assign(figures, { generatorShare, memory: megabytesOf(server.process.pid, "VmHWM"), ready });
    if (server.stop) {
      await server.stop("SIGKILL");
      [figures.readyAfterKill] = await timed(() => server.start());
      await server.stop();
      [figures.ready] = await timed(() => server.start());
    }
    return figures;
  } finally {
    await server.remove();
  }
}

/** @param {{ rounds: number, peers: (all: string[]) => string[], entities: number[] }} options @returns {Promise<void>} */
export async function benchServer({ rounds, peers, entities }) {
  const starts = { tabletide: () => new Server(["--dev"]).start(), azurite: startAzurite };
  const ratio = ([ours, theirs], name) =>
    theirs && ["get", "range", "insert", "batch"].includes(name) ? `${(ours / theirs).toFixed(0)}x` : "";
  for (const count of entities) {
    // Azurite would take hours to fill.
    const names = peers(count > 100_000 ? ["tabletide"] : Object.keys(starts));
    const columns = Object.fromEntries(names.map((name) => [name, () => measure(starts[name], count)]));
    const title = `Azure's protocol, ${count.toLocaleString("en")} entities of 1 KB in one partition`;
    await report(title, columns, { rounds: count > 100_000 ? 1 : rounds, unit: "Entities a second", ratio });
  }
}
