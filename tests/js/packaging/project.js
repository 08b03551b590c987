// Projects outside the checkout that have the packed package installed, and the tools that run in them.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify, stripVTControlCharacters } from "node:util";

import { root } from "../../../pkg-scripts/setup.js";
import { project as installed } from "../support/site.js";

const modules = join(root, "node_modules");
// With NODE_TEST_CONTEXT, a child would take itself for one of this run's test files.
const env = { ...process.env, NODE_TEST_CONTEXT: undefined, NEXT_TELEMETRY_DISABLED: "1" };

export class Project {
  folder = mkdtempSync(join(tmpdir(), "tabletide-app-"));
  #servers = [];

  /** Has the files of these folders beside this one, and lasts as long as the test `t`. */
  constructor(t, ...templates) {
    t.after(async () => {
      await Promise.all(this.#servers.map((stop) => stop()));
      rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
    });
    for (const name of ["package.json", "node_modules"]) this.#copy(join(installed, name), name);
    for (const name of templates) this.#copy(join(import.meta.dirname, name), ".");
  }

  #copy(source, target) {
    cpSync(source, join(this.folder, target), { recursive: true });
  }

  /** Copies packages and what they need from the checkout. Turbopack follows no link out of a project. */
  add(...names) {
    for (const name of names) {
      const [source, target] = [join(modules, name), join("node_modules", name)];
      // Optional packages are there for this platform only.
      if (!existsSync(source) || existsSync(join(this.folder, target))) continue;
      this.#copy(source, target);
      const { dependencies, optionalDependencies } = JSON.parse(readFileSync(join(source, "package.json")));
      this.add(...Object.keys({ ...dependencies, ...optionalDependencies }));
    }
  }

  /** Runs Node in the project, and gives what it printed. */
  async run(...args) {
    const running = promisify(execFile)(process.execPath, args, { cwd: this.folder, env, timeout: 240_000 });
    const { stdout } = await running.catch((cause) => {
      throw new Error(`${cause.message}\n${cause.stdout}`, { cause });
    });
    return stdout;
  }

  /** Starts a server, and gives the address that it prints. */
  serve(...args) {
    const child = spawn(process.execPath, args, { cwd: this.folder, env });
    const exited = once(child, "exit");
    this.#servers.push(() => (child.kill("SIGKILL"), exited));
    let log = "";
    return new Promise((resolve, reject) => {
      child.stderr.on("data", (text) => (log += text));
      child.stdout.on("data", (text) => {
        log += text;
        const address = /(http:\/\/127\.0\.0\.1:\d+)\D/.exec(stripVTControlCharacters(log));
        if (address) resolve(address[1]);
      });
      exited.then(() => reject(new Error(log)));
    });
  }
}

/** The path of a file of one of the checkout's tools. */
export const tool = (path) => join(modules, path);
