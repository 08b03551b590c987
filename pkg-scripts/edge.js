// Runs `tabletide/edge` in workerd, on this machine alone, and prints its account's URL.
//
//   npm run edge -- --dev --data DIR --listen ADDR [--cors-origin ORIGIN]... [--schema FILE] [--shards N]

import { existsSync } from "node:fs";
import { join } from "node:path";

import { root, run, setUpBuild } from "./setup.js";
import { startEdge } from "./workerd.js";

if (!existsSync(join(root, "dist", "edge.js"))) {
  setUpBuild();
  run("node", ["pkg-scripts/build.js", "--package-only"]);
}
try {
  console.log((await startEdge(process.argv.slice(2), process.env.INIT_CWD)).url);
} catch (error) {
  console.error(`error: ${error.message}`);
  process.exit(1);
}
