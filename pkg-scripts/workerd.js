// Runs a Worker in Cloudflare's own runtime, with no connection to the outside.

import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";

import { DEV } from "../src/js/launch.js";
import { root } from "./setup.js";

const [text, flag] = [{ type: "string" }, { type: "boolean" }];
const OPTIONS = {
  dev: flag,
  "test-clock": flag,
  data: text,
  listen: { ...text, default: "127.0.0.1:10002" },
  "cors-origin": { ...text, multiple: true, default: [] },
  schema: text,
  shards: text,
  latency: text,
  "split-bytes": text,
  "split-requests-per-second": text,
};

/**
 * @param {Partial<import("miniflare").MiniflareOptions>} options
 * @returns {Promise<{ url: URL, kill: () => Promise<void> }>} `kill` sends workerd SIGKILL.
 */
export async function startWorker(options) {
  const { Miniflare } = await import("miniflare");
  // With `cf` it asks Cloudflare where it is.
  const worker = new Miniflare({ cf: false, compatibilityDate: "2025-09-01", ...options });
  return { url: await worker.ready, kill: () => worker.dispose() };
}

/**
 * As `tabletide serve` keeps them, so that `tabletide sas --data` works.
 * @param {string} folder
 * @returns {{ account: string, keys: string[] }}
 */
function accountIn(folder) {
  const [file, key] = [join(folder, "account.json"), () => randomBytes(64).toString("base64")];
  const made = JSON.stringify({ account: "tabletide", keys: [key(), key()] });
  if (!existsSync(file)) writeFileSync(file, made, { mode: 0o600 });
  return JSON.parse(readFileSync(file, "utf8"));
}

/** Here objects answer at once, and so hide races. @param {number} millis @returns {string} */
const slowed = (millis) => `
  import { TabletideShard as Shard } from "./edge.js";
  export { default } from "./edge.js";
  export class TabletideShard extends Shard {
    async ask(name, letter) {
      await scheduler.wait(Math.random() * ${millis});
      return super.ask(name, letter);
    }
  }`;

/**
 * Runs the built `tabletide/edge`.
 * @param {string[]} args See docs/edge.md.
 * @param {string} [from] Where paths in them start.
 * @returns {Promise<{ url: string, kill: () => Promise<void> }>} The account's URL.
 */
export async function startEdge(args, from = ".") {
  const { values: flags } = parseArgs({ args, options: OPTIONS });
  const address = URL.parse(`http://${flags.listen}`);
  if (!address) throw new Error("--listen is a host and a port, such as 127.0.0.1:10002");
  const host = address.hostname.replace(/^\[|\]$/g, "");
  if (!flags.data) throw new Error("--data is needed");
  if (flags["test-clock"] && !flags.dev) throw new Error("--test-clock needs --dev");
  if (flags.dev && !/^(127(\.\d+){3}|::1|localhost)$/.test(host)) {
    throw new Error("the key of --dev is public, so it serves on loopback only");
  }
  const number = (name) => {
    if (/^[1-9]\d*$/.test(flags[name] ?? "1")) return flags[name] && Number(flags[name]);
    throw new Error(`--${name} is a whole number above 0`);
  };
  const [folder, dist] = [resolve(from, flags.data), join(root, "dist")];
  mkdirSync(folder, { recursive: true });
  const { account, keys } = flags.dev ? { ...DEV, keys: [DEV.key] } : accountIn(folder);
  const settings = {
    account,
    corsOrigins: flags["cors-origin"],
    tables: flags.schema && JSON.parse(readFileSync(resolve(from, flags.schema), "utf8")),
    shards: number("shards"),
    splitBytes: number("split-bytes"),
    splitRequestsPerSecond: number("split-requests-per-second"),
    testClock: flags["test-clock"],
  };
  const { url, kill } = await startWorker({
    host,
    port: Number(address.port || 80),
    modulesRoot: dist,
    modules: [
      ...(flags.latency
        ? [{ type: "ESModule", path: join(dist, "slow.js"), contents: slowed(number("latency")) }]
        : []),
      { type: "ESModule", path: join(dist, "edge.js") },
      { type: "CompiledWasm", path: join(dist, "tabletide-edge.wasm") },
    ],
    durableObjects: { TABLETIDE: { className: "TabletideShard", useSQLite: true } },
    durableObjectsPersist: join(folder, "objects"),
    bindings: {
      TABLETIDE_KEYS: keys.join(),
      // Miniflare takes no `undefined`.
      TABLETIDE_SETTINGS: JSON.parse(JSON.stringify(settings)),
    },
  });
  return { url: new URL(account, url).href, kill };
}
