// Runs `tabletide serve` on loopback, for the demo, the tests and the benchmarks.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { binary } from "./setup.js";

const DEV = {
  account: "devstoreaccount1",
  key: "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==",
};

/** @type {Set<Server>} */
const running = new Set();
process.on("exit", () => running.forEach((server) => server.process.kill("SIGKILL")));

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
    const child = spawn(binary, ["serve", "--data", this.folder, ...listen, ...this.#flags], {
      stdio: ["ignore", "pipe", "pipe"],
    });
    this.process = child;
    running.add(this);
    child.stderr.on("data", (text) => (this.log += text));
    child.on("exit", () => this.process === child && running.delete(this));
    this.url = await new Promise((resolve, reject) => {
      createInterface(child.stdout).once("line", resolve);
      child.once("error", reject).once("close", () => reject(new Error(this.log.trim())));
    });
    return this;
  }

  /**
   * @param {NodeJS.Signals} [signal]
   * @returns {Promise<number | null>} The exit code.
   */
  async stop(signal = "SIGTERM") {
    if (running.has(this) && this.process.kill(signal)) await once(this.process, "exit");
    return this.process.exitCode;
  }

  /** @returns {Promise<void>} */
  async remove() {
    await this.stop("SIGKILL");
    rmSync(this.folder, { recursive: true, force: true });
  }
}
