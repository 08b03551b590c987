import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { root } from "../../../pkg-scripts/setup.js";

/** Saves each TypeScript example of a page under the name in its first line, and gives the names. */
export function saveExamples(page, folder) {
  const blocks = readFileSync(join(root, "docs", page), "utf8").matchAll(/^```ts\n(.*?)^```/gms);
  const names = Array.from(blocks, ([, code]) => {
    const [, name] = code.match(/^\/\/ ([\w.-]+\.ts)\n/) ?? assert.fail(`an example has no name: ${code}`);
    writeFileSync(join(folder, name), code);
    return name;
  });
  assert.notEqual(names.length, 0, `${page} has no TypeScript example`);
  return names;
}
