// The packed package in the projects that people have, none of which is configured for it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { Profile } from "../../pkg-scripts/chromium.js";
import { serve } from "../../pkg-scripts/serve.js";
import { root } from "../../pkg-scripts/setup.js";
import { expected } from "./packaging/common/visit.js";
import { Project, tool } from "./packaging/project.js";

const SLOW = { timeout: 300_000 };
const profile = new Profile();
after(() => profile.remove());

/** Asserts what the page shows on a first visit and after a reload. */
async function checkVisits(url, wanted = (n) => ({ page: expected(n), worker: expected(n) })) {
  const page = await profile.tab("about:blank");
  const uncaught = [];
  page.on("pageerror", (error) => uncaught.push(error.message));
  try {
    for (const n of [1, 2]) {
      await (n === 1 ? page.goto(url) : page.reload());
      const shown = await page
        .locator("output:not(:empty)")
        .textContent()
        .finally(() => assert.deepEqual(uncaught, []));
      assert.deepEqual(JSON.parse(shown), wanted(n));
    }
  } finally {
    // The next server may get the same port, and with it this origin's rows.
    const devtools = await page.context().newCDPSession(page);
    await devtools.send("Storage.clearDataForOrigin", { origin: new URL(url).origin, storageTypes: "all" });
    await page.close();
  }
}

async function checkFolder(t, folder) {
  const site = await serve({ "/": folder });
  t.after(site.close);
  await checkVisits(site.url);
}

test("a plain module script and its worker", SLOW, async (t) => {
  const { folder } = new Project(t, "common", "app");
  for (const file of ["main.js", "worker.js"].map((name) => join(folder, name))) {
    const source = readFileSync(file, "utf8")
      .replace('"tabletide"', '"./node_modules/tabletide/dist/browser.js"')
      .replace('"tabletide/full"', '"./node_modules/tabletide/dist/full-browser.js"');
    writeFileSync(file, source);
  }
  await checkFolder(t, folder);
});

// They differ in how they pre-bundle dependencies: 7 with esbuild, and 8 with Rolldown.
for (const [name, vite] of Object.entries({
  "Vite 7": tool("vite7/bin/vite.js"),
  "Vite 8": tool("vite/bin/vite.js"),
})) {
  test(`${name}'s dev server`, SLOW, async (t) => {
    await checkVisits(
      await new Project(t, "common", "app").serve(vite, "--host", "127.0.0.1", "--port", "0"),
    );
  });

  test(`${name}'s build`, SLOW, async (t) => {
    const project = new Project(t, "common", "app");
    await project.run(vite, "build");
    await checkFolder(t, join(project.folder, "dist"));
  });
}

test("webpack", SLOW, async (t) => {
  const project = new Project(t, "common", "app", "webpack");
  await project.run("build.cjs", tool("webpack"));
  renameSync(join(project.folder, "index.html"), join(project.folder, "dist", "index.html"));
  await checkFolder(t, join(project.folder, "dist"));
});

for (const bundler of ["turbopack", "webpack"]) {
  test(`Next.js with ${bundler}`, SLOW, async (t) => {
    const project = new Project(t, "common", "next");
    project.add("next", "react", "react-dom");
    const next = "node_modules/next/dist/bin/next";
    await project.run(next, "build", `--${bundler}`);
    const url = await project.serve(next, "start", "--hostname", "127.0.0.1", "--port", "0");

    await t.test("renders a client component on the server", async () => {
      assert.match(await (await fetch(url)).text(), /<p>loading<\/p>/);
    });
    await t.test("stores rows and shows them with useQuery", () =>
      checkVisits(url, (n) => ({ page: expected(n), ids: [1, 2].slice(0, n) })),
    );
    await t.test("runs the engines and signs a token in a route handler", async () => {
      const { visits, token } = await (await fetch(`${url}/api`)).json();
      assert.deepEqual(visits, expected(1));
      assert.match(token, /&sig=/);
    });
  });
}

test("Node", SLOW, async (t) => {
  assert.deepEqual(JSON.parse(await new Project(t, "common").run("in-node.js")), expected(1));
});

test("Vitest", SLOW, async (t) => {
  const project = new Project(t, "common", "vitest");
  const report = await project.run(tool("vitest/vitest.mjs"), "run", "--reporter=json");
  assert.equal(JSON.parse(report).numPassedTests, 1);
});

test("npm builds a checkout only if it has no package yet, and never for `npm ci`", SLOW, (t) => {
  const { folder } = new Project(t);
  const { name, version, type, scripts } = JSON.parse(readFileSync(join(root, "package.json")));
  writeFileSync(join(folder, "package.json"), JSON.stringify({ name, version, type, scripts }));
  cpSync(join(root, "pkg-scripts"), join(folder, "pkg-scripts"), { recursive: true });
  writeFileSync(join(folder, "pkg-scripts", "build.js"), 'console.log("built with", process.argv[2]);');
  const builds = (command) =>
    execFileSync("npm", [command, "--offline", "--no-audit", "--foreground-scripts"], {
      cwd: folder,
      encoding: "utf8",
      stdio: "pipe",
    }).includes("built with --package-only");

  assert.deepEqual(["install", "ci", "pack"].map(builds), [true, false, true]);
  mkdirSync(join(folder, "dist"));
  assert.deepEqual(["install", "ci", "pack"].map(builds), [false, false, false]);
});
