// Runs the peers side by side in Chromium, round by round, and prints the medians as Markdown.
//
//   npm run bench -- [store] [model] [scale] [search] [sql] [sync] [server] [edge] [tablestore] [--rounds 3] [--rows 100000] [--row-bytes 100] [--peers tabletide,sqlite]
//
// The store's peer `tabletide-encrypted` runs only if --peers names it.
//
//   npm run bench -- wide [--interfaces page,edge] [--shapes small,1kb] [--rows 1000,100000] [--operations get,put]
//
// That one runs only if it is named, and for one round. See wide/index.js.

import { readdirSync, statSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";

import { Profile } from "../pkg-scripts/chromium.js";
import { serve } from "../pkg-scripts/serve.js";
import { root } from "../pkg-scripts/setup.js";
import { benchEdge } from "./edge.js";
import { againstBestPeer, report } from "./report.js";
import { benchServer } from "./server.js";
import { benchSync } from "./sync.js";
import { benchTablestore } from "./tablestore.js";
import { benchWide } from "./wide/index.js";

/** A browser that has just started is still busy with itself. */
const SETTLE_MS = 1500;

const text = { type: "string" };
const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rounds: { ...text, default: "3" },
    rows: text,
    "row-bytes": text,
    peers: text,
    interfaces: text,
    shapes: text,
    operations: text,
  },
});
const rounds = Number(flags.rounds);
const numbers = (flag, defaults) => flag?.split(",").map(Number) ?? defaults;
const peers = (defaults) => defaults.filter((peer) => flags.peers?.split(",").includes(peer) ?? true);
const ifChosen = (peer) => (flags.peers ? [peer] : []);
const server = await serve({
  "/tabletide/": join(root, "dist"),
  "/node_modules/": join(root, "node_modules"),
  // The page that the tests' launcher opens in Firefox.
  "/tests/packaging/behaviour.html": join(root, "bench", "page", "wide", "firefox.html"),
  "/": join(root, "bench", "page"),
});

/** @param {string} profile @returns {number} What IndexedDB and OPFS hold. */
function megabytesOnDisk(profile) {
  const files = readdirSync(profile, { recursive: true }).filter((file) =>
    /IndexedDB|File System/.test(file),
  );
  return (
    files
      .map((file) => statSync(join(profile, file)))
      .reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0) / 1e6
  );
}

/**
 * Runs each of a module's phases in a browser of its own, all on one new profile.
 * @returns {Promise<Record<string, number>>}
 */
async function measure({ module, phases, peer, size }) {
  const [profile, figures] = [new Profile(), {}];
  try {
    for (const phase of phases) {
      const page = await profile.tab(server.url);
      await page.waitForTimeout(SETTLE_MS);
      const run = async ([module, phase, ...args]) => (await import(`/${module}.js`))[phase](...args);
      Object.assign(figures, await page.evaluate(run, [module, phase, peer, size]));
      await profile.quit();
    }
    return phases.length > 1 ? { ...figures, disk: megabytesOnDisk(profile.folder) } : figures;
  } catch (error) {
    // A peer that keeps everything in memory may not fit in a tab.
    if (peer === "tabletide" || !/crashed/.test(error.message)) throw error;
    console.log(`\n${peer} crashed its tab at ${size.rows.toLocaleString("en")} rows.`);
    return figures;
  } finally {
    await profile.remove();
  }
}

/** @param {string} title @param {Record<string, object>} columns @param {(figures: number[]) => string} [ratio] @param {string} [ratioHeading] @returns {Promise<void>} */
function table(title, columns, ratio, ratioHeading) {
  const measures = Object.entries(columns).map(([heading, column]) => [heading, () => measure(column)]);
  return report(title, Object.fromEntries(measures), { rounds, ratio, ratioHeading });
}

const describe = ({ rows, rowBytes }) =>
  `${rows.toLocaleString("en")} rows of ${rowBytes.toLocaleString("en")} bytes`;
const sideBySide = (names, run) => Object.fromEntries(peers(names).map((peer) => [peer, { ...run, peer }]));
const suites = {
  async store() {
    for (const rowBytes of numbers(flags["row-bytes"], [100, 1000])) {
      for (const size of numbers(flags.rows, [100_000, 1000]).map((rows) => ({ rows, rowBytes }))) {
        const run = { module: "store", phases: ["write", "read"], size };
        const columns = sideBySide(["tabletide", ...ifChosen("tabletide-encrypted"), "dexie", "sqlite"], run);
        await table(describe(size), columns, againstBestPeer);
      }
    }
  },
  async model() {
    const run = { module: "model", phases: ["run"], size: { rows: 100_000, rowBytes: 100 } };
    await table(
      `Updates and changes, ${describe(run.size)}`,
      sideBySide(["tabletide", "dexie", "dexie-optimistic"], run),
      (figures) => againstBestPeer(figures.slice(0, 2)),
    );
  },
  async scale() {
    const column = (rows) => ({
      module: "scale",
      phases: ["write", "read"],
      peer: "tabletide",
      size: { rows, rowBytes: 100 },
    });
    const sizes = numbers(flags.rows, [10_000, 1_000_000]);
    await table(
      "Growth",
      Object.fromEntries(sizes.map((rows) => [`${rows.toLocaleString("en")} rows`, column(rows)])),
    );
  },
  async search() {
    const sizes = numbers(flags.rows, [1000, 50_000, 500_000]);
    for (const rows of sizes) {
      const run = { module: "search", phases: ["write", "read"], size: { rows } };
      const columns = sideBySide(["tabletide", "minisearch", "orama", "sqlite"], run);
      const ratios = (figures) =>
        [[figures[0], figures[Object.keys(columns).indexOf("minisearch")]], figures]
          .map(againstBestPeer)
          .filter(Boolean)
          .join(", ");
      await table(
        `Search, ${rows.toLocaleString("en")} documents`,
        columns,
        ratios,
        "MiniSearch, best peer ÷ ours",
      );
    }
    // Fewer only so that a small run stays short.
    const rows = Math.min(1_000_000, 20 * Math.max(...sizes));
    const run = { module: "group-by", phases: ["write", "read"], size: { rows } };
    await table(
      `Group-by, ${rows.toLocaleString("en")} rows`,
      sideBySide(["tabletide", "sqlite"], run),
      againstBestPeer,
    );
  },
  async sql() {
    for (const rows of numbers(flags.rows, [2000, 200_000])) {
      const run = { module: "sql", phases: ["write", "read"], size: { rows } };
      await table(
        `SQL, ${rows.toLocaleString("en")} flights`,
        sideBySide(["tabletide", "sqlite"], run),
        againstBestPeer,
      );
    }
  },
  edge: () => benchEdge({ rounds }),
  sync: () => benchSync(server.url, { rounds, peers, rows: numbers(flags.rows, [100_000])[0] }),
  server: () => benchServer({ rounds, peers, entities: numbers(flags.rows, [10_000, 5_000_000]) }),
  tablestore: () => benchTablestore({ rounds, sizes: numbers(flags.rows, [10_000]) }),
};
const onRequest = {
  wide: () =>
    benchWide(server.url, {
      sizes: numbers(flags.rows),
      interfaces: flags.interfaces?.split(","),
      shapes: flags.shapes?.split(","),
      only: flags.operations?.split(","),
    }),
};

const method = positionals.join() === "wide" ? "one round" : `medians of ${flags.rounds} rounds`;
console.log(`${cpus().length} cores of ${cpus()[0].model}; ${method}.`);
try {
  for (const suite of positionals.length > 0 ? positionals : Object.keys(suites))
    await (suites[suite] ?? onRequest[suite])();
} finally {
  server.close();
}
