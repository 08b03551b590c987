// Builds the package for an install from git. npm also runs this on `install`, `ci` and `pack` in a
// checkout, which need no second build; `ci` needs none at all.

import { existsSync } from "node:fs";
import { join } from "node:path";

import { root, run } from "./setup.js";

if (process.env.npm_command !== "ci" && !existsSync(join(root, "dist"))) {
  run("node", ["pkg-scripts/build.js", "--package-only"]);
}
