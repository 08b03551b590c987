import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { root } from "../../pkg-scripts/setup.js";
import { saveExamples } from "./support/docs.js";
import { project } from "./support/site.js";

const tsc = join(root, "node_modules", "typescript", "bin", "tsc");
const cases = join(root, "tests", "js", "types");
cpSync(cases, project, { recursive: true });
symlinkSync(join(root, "node_modules", "@types"), join(project, "node_modules", "@types"), "junction");
const files = [...readdirSync(cases), ...saveExamples("tables.md", project)];

for (const [module, resolution, ...stricter] of [
  ["nodenext", "nodenext"],
  ["esnext", "bundler", "--exactOptionalPropertyTypes"],
]) {
  test(`right uses compile and wrong ones do not, with ${resolution} resolution`, () => {
    const options = [
      "--strict",
      "--noEmit",
      "--target",
      "es2022",
      "--module",
      module,
      "--moduleResolution",
      resolution,
    ];
    const { status, stdout } = spawnSync(process.execPath, [tsc, ...options, ...stricter, ...files], {
      cwd: project,
      encoding: "utf8",
    });
    assert.equal(status, 0, stdout);
  });
}
