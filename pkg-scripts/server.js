// Runs `tabletide serve` on loopback, for the demo, the tests and the benchmarks.

import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { DEV, launch } from "../src/js/launch.js";
import { binary } from "./setup.js";

export class Server {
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

  /** @returns {Promise<this>} */
  async start() {
    const listen = this.#flags.includes("--listen")
      ? []
      : ["--listen", this.url ? new URL(this.url).host : "127.0.0.1:0"];
    const { child, ready } = launch(binary, ["--data", this.folder, ...listen, ...this.#flags]);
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
