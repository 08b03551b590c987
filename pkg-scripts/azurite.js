// Runs Azurite's table service on loopback, as a peer for benchmarks and for `tabletide copy`.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { root } from "./setup.js";

/** @returns {Promise<number>} */
async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

/** @returns {Promise<{ url: string, process: import("node:child_process").ChildProcess, remove: () => Promise<void> }>} */
export async function startAzurite() {
  const [folder, port] = [mkdtempSync(join(tmpdir(), "azurite-")), await freePort()];
  const main = join(root, "node_modules", "azurite", "dist", "src", "table", "main.js");
  const flags = [
    "--tableHost",
    "127.0.0.1",
    "--tablePort",
    port,
    "--location",
    folder,
    "--silent",
    "--disableTelemetry",
  ];
  const child = spawn(process.execPath, [main, ...flags], { stdio: ["ignore", "pipe", "inherit"] });
  const [kill, exited] = [() => child.kill("SIGKILL"), once(child, "exit")];
  process.once("exit", kill);
  await new Promise((resolve, reject) => {
    child.stdout.on("data", (text) => /successfully/.test(text) && resolve());
    exited.then(() => reject(new Error("Azurite did not start")));
  });
  const remove = async () => {
    process.off("exit", kill);
    kill();
    await exited;
    rmSync(folder, { recursive: true, force: true });
  };
  return { url: `http://127.0.0.1:${port}/devstoreaccount1`, process: child, remove };
}
