// The package as a user gets it: packed, installed outside the checkout, and served on loopback.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { serve } from "../../../pkg-scripts/serve.js";
import { root } from "../../../pkg-scripts/setup.js";

/** A project folder with the package in its node_modules. */
export const project = mkdtempSync(join(tmpdir(), "tabletide-project-"));
process.on("exit", () => rmSync(project, { recursive: true, force: true }));

const npm = (cwd, ...args) =>
  execFileSync("npm", [...args, "--silent", "--ignore-scripts"], { cwd, encoding: "utf8" });
writeFileSync(join(project, "package.json"), '{ "type": "module" }');
const tarball = npm(root, "pack", "--pack-destination", project).trim();
npm(project, "install", "--offline", "--no-audit", "--no-fund", `./${tarball}`);
writeFileSync(join(project, "entry.js"), 'export * from "tabletide"; export * from "tabletide/sas";');

writeFileSync(join(project, "full.js"), 'export * from "tabletide/full"; export * from "tabletide/sas";');

const imports = {
  "tabletide/full": "/tabletide/full-browser.js",
  tabletide: "/tabletide/browser.js",
  "tabletide/sas": "/tabletide/sas-browser.js",
  chai: "/node_modules/chai/index.js",
};
writeFileSync(
  join(project, "index.html"),
  `<!doctype html><meta charset="utf-8"><script type="importmap">${JSON.stringify({ imports })}</script>`,
);

/** What `import "tabletide"` and `import "tabletide/sas"` give in Node. */
export const importInNode = () => import(pathToFileURL(join(project, "entry.js")));

export const importFullInNode = () => import(pathToFileURL(join(project, "full.js")));

/** Serves a blank page on which `import("tabletide")` and `import("chai")` work, and `/tests/` is tests/js. */
export function serveSite(folders = {}) {
  return serve({
    ...folders,
    "/tabletide/": join(project, "node_modules", "tabletide", "dist"),
    "/node_modules/": join(root, "node_modules"),
    "/tests/": join(root, "tests", "js"),
    "/": project,
  });
}
