// What is particular to Node.

import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { Loader } from "./loader.js";

/** The build writes the name in, so that bundlers find the file. */
declare const WASM_FILE: string;

function packaged(): string | URL {
  const url = new URL(WASM_FILE, import.meta.url);
  // Next.js with webpack turns it into an address on the site, even in code for the server.
  return url.protocol === "file:" ? url : join(dirname(fileURLToPath(import.meta.url)), WASM_FILE);
}

export const loader = new Loader({
  read: (url) => readFile(url ?? packaged()),
  yieldNow: () => setImmediate(),
});
