// What is particular to Node.

import { readFile } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";

import { Loader } from "./loader.js";

export const loader = new Loader({
  read: (url) => readFile(url ?? new URL("./tabletide.wasm", import.meta.url)),
  yieldNow: () => setImmediate(),
});
