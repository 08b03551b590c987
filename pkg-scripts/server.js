// Runs `tabletide serve`, or the edge, on loopback, for the demo, the tests and the benchmarks.

import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { DEV, launch } from "../src/js/launch.js";
import { binary } from "./setup.js";
import { startEdge } from "./workerd.js";

class NativeServer {
  /** The account's. It stays the same when the server is started again. */
  url = "";
  /** All that it has written to standard error. */
  log = "";
  /** @type {import("node:child_process").ChildProcess} */
  process;
  #flags;

  /**
   * @param {string[]} [flags] For `tabletide serve`.
   * @param {string} [folder] A new, temporary one by default.
   */
  constructor(flags = [], folder = mkdtempSync(join(tmpdir(), "tabletide-server-"))) {
    this.#flags = flags;
    this.folder = folder;
  }

  /** What `connect` and `signSas` take. @returns {{ account: string, key: string }} */
  get owner() {
    if (this.#flags.includes("--dev")) return DEV;
    const { account, keys } = JSON.parse(readFileSync(join(this.folder, "account.json"), "utf8"));
    return { account, key: keys[0] };
  }

  /** @returns {string[]} */
  get flags() {
    const listen = this.#flags.includes("--listen")
      ? []
      : ["--listen", this.url ? new URL(this.url).host : "127.0.0.1:0"];
    return ["--data", this.folder, ...listen, ...this.#flags];
  }

  /** @returns {Promise<this>} */
  async start() {
    const { child, ready } = launch(binary, this.flags);
    this.process = child;
    child.stderr.on("data", (text) => (this.log += text));
    this.url = await ready;
    return this;
  }

  /**
   * @param {NodeJS.Signals} [signal]
   * @returns {Promise<number | null>} The exit code.
   */
  async stop(signal = "SIGTERM") {
    if (this.process?.kill(signal)) await once(this.process, "exit");
    return this.process.exitCode;
  }

  /** @returns {Promise<void>} */
  async remove() {
    await this.stop("SIGKILL");
    rmSync(this.folder, { recursive: true, force: true });
  }
}

/** Takes the flags of `npm run edge`. Stopping it always kills it. */
export class EdgeServer extends NativeServer {
  #kill;

  async start() {
    const shards = process.env.EDGE_SHARDS ? ["--shards", process.env.EDGE_SHARDS] : [];
    ({ url: this.url, kill: this.#kill } = await startEdge([...shards, ...this.flags]));
    return this;
  }

  async stop() {
    const kill = this.#kill;
    this.#kill = undefined;
    await kill?.();
    return null;
  }
}

/** With EDGE_SHARDS set, any suite runs on the edge, with that many shards. */
export const Server = process.env.EDGE_SHARDS ? EdgeServer : NativeServer;
