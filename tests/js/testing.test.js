// `tabletide/testing`, and the Playwright fixture as docs/testing.md has it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import {
  appendFileSync,
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";

import { build } from "esbuild";

import { binary, root } from "../../pkg-scripts/setup.js";
import { saveExamples } from "./support/docs.js";
import { importInNode, project, serveSite } from "./support/site.js";

writeFileSync(join(project, "testing.js"), 'export * from "tabletide/testing";');
const { startServer } = await import(pathToFileURL(join(project, "testing.js")));
const { connect } = await importInNode();

const tables = { jobs: { key: { id: "string" }, ttlSeconds: 60 } };

async function started(t, options, now) {
  const server = await startServer({ binary, ...options });
  const db = await connect(server.url, { account: server.account, key: server.key, now });
  t.after(() => db.close().finally(server.stop));
  return { server, db };
}

const isUp = (url) =>
  fetch(new URL("/_health", url)).then(
    ({ ok }) => ok,
    () => false,
  );

function node(args, env) {
  return new Promise((resolve) => {
    const options = { cwd: project, env: { ...process.env, TABLETIDE_BINARY: undefined, ...env } };
    execFile(process.execPath, args, options, (error, stdout, stderr) => resolve({ error, stdout, stderr }));
  });
}

/** Runs `code` with a temporary folder of its own, and tells what it left there. */
async function script(code, env) {
  const TMPDIR = mkdtempSync(join(project, "temporary-"));
  const source = `import { startServer } from "tabletide/testing"; ${code}`;
  const result = await node(["--input-type=module", "--eval", source], { TMPDIR, ...env });
  return { ...result, left: readdirSync(TMPDIR) };
}

test("servers have the declared tables, and share no rows", async (t) => {
  const schema = join(project, "schema.json");
  writeFileSync(schema, JSON.stringify(tables));
  const [a, b] = await Promise.all([started(t, { tables }), started(t, { schema })]);
  await a.db.table("jobs").put({ id: "j1" });
  assert.equal(await a.db.table("jobs").query().count(), 1);
  assert.equal(await b.db.table("jobs").query().count(), 0);
});

test("testClock lets a client pass a TTL", async (t) => {
  let now = Date.UTC(2027, 0, 1);
  const jobs = (await started(t, { tables, testClock: true }, () => now)).db.table("jobs");
  await jobs.put({ id: "j1" });
  assert.equal(await jobs.query().count(), 1);
  now += 61_000;
  assert.equal(await jobs.query().count(), 0);
});

test("only the origins in corsOrigins are allowed", async (t) => {
  const { server } = await started(t, { corsOrigins: ["http://a.test", "http://b.test"] });
  const allowed = async (origin) => {
    const headers = { origin, "access-control-request-method": "GET" };
    const answer = await fetch(`${server.url}/Tables`, { method: "OPTIONS", headers });
    return answer.headers.get("access-control-allow-origin");
  };
  assert.equal(await allowed("http://b.test"), "http://b.test");
  assert.equal(await allowed("http://c.test"), null);
});

test("stop ends the server, and may be called again", async () => {
  const { url, stop } = await startServer({ binary });
  assert.equal(await isUp(url), true);
  await Promise.all([stop(), stop()]);
  await stop();
  assert.equal(await isUp(url), false);
});

test("a server that cannot start says why", async () => {
  await assert.rejects(startServer({ binary, flags: ["--no-such-flag"] }), /--no-such-flag/);
  await assert.rejects(
    startServer({ binary, tables: { jobs: { key: { id: "uuid" } } } }),
    /the key type must be/,
  );
  await assert.rejects(startServer({ binary, tables, schema: "tables.json" }), /not both/);
});

test("the binary comes from the option, the variable or the PATH, in that order", async () => {
  const nowhere = join(project, "nowhere");
  for (const [options, env] of [
    [{ binary }, { TABLETIDE_BINARY: nowhere, PATH: nowhere }],
    [{}, { TABLETIDE_BINARY: binary, PATH: nowhere }],
    [{}, { PATH: dirname(binary) }],
  ]) {
    const { error, left } = await script(`await (await startServer(${JSON.stringify(options)})).stop()`, env);
    assert.ifError(error);
    assert.deepEqual(left, []);
  }
  const { stderr, left } = await script("await startServer()", { PATH: nowhere });
  assert.match(stderr, /could not be run \(spawn tabletide ENOENT\).*TABLETIDE_BINARY/);
  assert.deepEqual(left, []);
});

test("a process that fails leaves no server and no folder", { timeout: 20_000 }, async () => {
  const code = 'console.log((await startServer()).url); throw new Error("the test failed");';
  const { stdout, stderr, left } = await script(code, { TABLETIDE_BINARY: binary });
  assert.match(stderr, /the test failed/);
  assert.deepEqual(left, []);
  await setTimeout(200);
  assert.equal(await isUp(stdout.trim()), false);
});

test("the documented Playwright fixture", async (t) => {
  const files = saveExamples("testing.md", project);
  mkdirSync(join(project, "node_modules", "@playwright"));
  const runner = join("node_modules", "@playwright", "test");
  symlinkSync(join(root, runner), join(project, runner), "junction");

  await t.test("compiles", async () => {
    const tsc = join(root, "node_modules", "typescript", "bin", "tsc");
    const { error, stdout } = await node([
      tsc,
      "--strict",
      "--noEmit",
      "--skipLibCheck",
      "--module",
      "nodenext",
      ...files,
    ]);
    assert.equal(error, null, stdout);
  });

  await t.test("passes its tests", async (t) => {
    copyFileSync(join(root, "tests", "js", "testing", "app.js"), join(project, "app.js"));
    await build({
      entryPoints: [join(project, "app.js")],
      outfile: join(project, "bundle.js"),
      external: ["tabletide"],
      bundle: true,
      format: "esm",
    });
    appendFileSync(join(project, "index.html"), '<script type="module" src="/bundle.js"></script>');
    const site = await serveSite();
    t.after(() => site.close());
    const use = { baseURL: site.url, launchOptions: { executablePath: process.env.CHROMIUM } };
    const config = { use, workers: 1, reporter: "list", expect: { timeout: 15_000 } };
    writeFileSync(join(project, "playwright.config.js"), `export default ${JSON.stringify(config)};`);

    const { error, stdout, stderr } = await node([join(runner, "cli.js"), "test"], {
      TABLETIDE_BINARY: binary,
    });
    assert.equal(error, null, stdout + stderr);
    assert.match(stdout, /\b3 passed/);
  });
});
