// Installs the last commit from its git URL, which compiles both engines.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { root } from "../../../pkg-scripts/setup.js";
import { expected } from "./common/visit.js";
import { Project } from "./project.js";

test("an install from a git URL builds the package, and not the server", async (t) => {
  const project = new Project(t, "common");
  rmSync(join(project.folder, "node_modules"), { recursive: true });
  writeFileSync(join(project.folder, "package.json"), '{ "type": "module" }');
  // In the very same folder, Cargo would take this build for one of the checkout's uncommitted edits.
  const targets = resolve(root, process.env.CARGO_TARGET_DIR ?? "target", "git-install");
  execFileSync(
    "npm",
    ["install", "--prefer-offline", "--no-audit", "--no-fund", `git+${pathToFileURL(root)}`],
    {
      cwd: project.folder,
      env: { ...process.env, CARGO_TARGET_DIR: targets },
      stdio: "inherit",
    },
  );
  assert.deepEqual(JSON.parse(await project.run("in-node.js")), expected(1));
  assert.equal(existsSync(join(targets, "release", "tabletide")), false);
});
