// What is particular to Node.

import { readFile } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";

import { Loader } from "./loader.js";

/** The build writes the name in, so that bundlers find the file. */
declare const WASM_FILE: string;

export const loader = new Loader({
  read: (url) => readFile(url ?? new URL(WASM_FILE, import.meta.url)),
  yieldNow: () => setImmediate(),
});
