// Runs each page's examples in order, as one module. `expression; // → value` is an assertion.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";

import { Profile } from "../../pkg-scripts/chromium.js";
import { Server } from "../../pkg-scripts/server.js";
import { root } from "../../pkg-scripts/setup.js";
import { importInNode, project, serveSite } from "./support/site.js";

const documents = readdirSync(join(root, "docs")).filter((file) => file.endsWith(".md"));

const SERVER = "http://127.0.0.1:10002/devstoreaccount1";
const { connect, signSas } = await importInNode();

/** The server that examples talk to has an empty table `jobs`. */
async function startServer(t) {
  const server = await new Server(["--dev", "--cors-origin", "*"]).start();
  t.after(() => server.remove());
  await connect(server.url, { ...server.owner, tables: { jobs: { key: { team: "string", id: "string" } } } });
  return server;
}

function examples(file) {
  const blocks = readFileSync(join(root, file), "utf8").matchAll(/^```js\n(.*?)^```/gms);
  return Array.from(blocks, ([, code]) => code).join("\n");
}

const withAssertions = (code) =>
  code.replace(
    /^(.+); \/\/ → (.+)$/gm,
    (line, expression, value) => `assert.deepEqual(${expression}, ${value}, ${JSON.stringify(line)});`,
  );

test("the examples in", async (t) => {
  const profile = new Profile();
  t.after(() => profile.remove());

  for (const file of ["README.md", ...documents.map((name) => `docs/${name}`)]) {
    const code = examples(file);
    if (!code) continue;
    await t.test(file, { timeout: 30_000 }, async (t) => {
      assert.doesNotMatch(code.replace(/; \/\/ → .+/g, ""), /\/\/ ?→/, "a result would go unchecked");
      const module = `${basename(file)}.js`;
      const server = code.includes(SERVER) ? await startServer(t) : undefined;
      const runnable = withAssertions(code).replaceAll(SERVER, server?.url);
      writeFileSync(join(project, module), `import { assert } from "chai";\n${runnable}`);
      // A port of its own makes an origin of its own, so pages may use the same database name.
      const site = await serveSite();
      t.after(() => site.close());
      const page = await profile.tab(site.url);
      const terms = { table: "jobs", partition: "north", permissions: "raud", expiresInSeconds: 60 };
      await page.route("**/api/token?*", async (route) =>
        route.fulfill({ body: await signSas({ ...server.owner, ...terms }) }),
      );
      const uncaught = [];
      page.on("pageerror", (error) => uncaught.push(error));
      await page.evaluate(
        (url) => import(url).then(() => new Promise((done) => setTimeout(done))),
        `/${module}`,
      );
      assert.deepEqual(uncaught, []);
    });
  }
});
