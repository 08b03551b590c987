// Runs the server's binary. It is JavaScript so that the project's scripts can use it before any build.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

/** Azure's public development account, which `--dev` uses. */
export const DEV = {
  account: "devstoreaccount1",
  key: "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==",
};

const atExit = new Set();

/** Gives a function that cancels it. One listener serves all, as Node warns of more than ten. */
export function onExit(cleanUp) {
  if (atExit.size === 0) process.on("exit", cleanUpAll);
  atExit.add(cleanUp);
  return () => {
    atExit.delete(cleanUp);
    if (atExit.size === 0) process.off("exit", cleanUpAll);
  };
}

/** Last first, so that a server ends before its folder goes. */
function cleanUpAll() {
  for (const cleanUp of [...atExit].reverse()) cleanUp();
}

/** Runs `tabletide serve` until this process ends, at the latest. */
export function launch(binary, flags) {
  const child = spawn(binary, ["serve", ...flags], { stdio: ["ignore", "pipe", "pipe"] });
  child.once(
    "close",
    onExit(() => child.kill("SIGKILL")),
  );
  let log = "";
  const note = (text) => (log += text);
  const ready = new Promise((resolve, reject) => {
    createInterface(child.stdout).once("line", resolve);
    child.stderr.on("data", note);
    child.once("close", (code, signal) =>
      reject(new Error(log.trim() || `${binary} ended with ${signal ?? `code ${code}`} before it was ready`)),
    );
    child.once("error", (cause) => {
      const remedy = "give its path as the option binary or as TABLETIDE_BINARY, or put it on the PATH";
      reject(new Error(`the Tabletide server could not be run (${cause.message}): ${remedy}`, { cause }));
    });
  });
  return { child, ready: ready.finally(() => child.stderr.off("data", note)) };
}
