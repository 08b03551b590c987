// Data in and out: in memory, through `connect()`, in Chromium, between synced devices and by the CLI.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";

import { Profile } from "../../pkg-scripts/chromium.js";
import { Server } from "../../pkg-scripts/server.js";
import { importFullInNode, importInNode, serveSite } from "./support/site.js";
import { makeWorld } from "./sync/world.js";
import { runCase, topics } from "./transfer/index.js";

const timeout = 45_000;
const tabletide = await importFullInNode();

function describeTopics(names, run) {
  for (const topic of names) {
    describe(topic, () => {
      for (const name of Object.keys(topics[topic])) test(name, { timeout }, (t) => run(topic, name, t));
    });
  }
}

describe("in memory", () => {
  const open = (name, options) => tabletide.open(name, { storage: "memory", ...options });
  describeTopics(Object.keys(topics), (topic, name, t) => {
    // The engine's timers do not keep Node alive.
    const timer = setTimeout(() => {}, timeout);
    t.after(() => clearTimeout(timer));
    return runCase({ tabletide, open }, topic, name);
  });

  test("the small build names the one that has import and export", async () => {
    const db = await (await importInNode()).open("small", { storage: "memory" });
    const refusal = { code: "InvalidArgument", message: /tabletide\/full/ };
    await assert.rejects(db.export().getReader().read(), refusal);
    await assert.rejects(db.import(""), refusal);
  });
});

describe("through connect()", () => {
  describeTopics(["archives", "rows"], (topic, name, t) => {
    async function open(_, options) {
      const server = await new Server(["--dev", "--test-clock"]).start();
      t.after(() => server.remove());
      return tabletide.connect(server.url, { ...server.owner, ...options });
    }
    return runCase({ tabletide, open }, topic, name);
  });
});

describe("in Chromium", () => {
  const [profile, uncaught] = [new Profile(), []];
  let site, page;
  before(async () => {
    site = await serveSite();
    page = (await profile.tab(site.url)).on("pageerror", (error) => uncaught.push(error));
  });
  after(() => profile.remove().finally(site.close));

  describeTopics(["archives", "rows"], async (topic, name) => {
    await page.evaluate(
      async (names) => {
        const [tabletide, { runCase }] = await Promise.all([
          import("tabletide/full"),
          import("/tests/transfer/index.js"),
        ]);
        await runCase({ tabletide, open: tabletide.open }, ...names);
      },
      [topic, name],
    );
    assert.deepEqual(uncaught.splice(0), []);
  });

  /** Gives the rows in an export during which all are deleted and compacted away, or its error's code. */
  async function exportWhileCompacting([name, byAnother]) {
    const [{ open }, { bulk, drain }] = await Promise.all([
      import("tabletide/full"),
      import("/tests/transfer/support.js"),
    ]);
    const db = await open(name, {
      tables: { t: { key: { p: "string", id: "integer" } } },
      cacheBytes: 262_144,
    });
    const [writer, copy] = [byAnother ? await open(name) : db, await open(`${name} copy`)];
    await db.table("t").putMany(bulk(5000));
    await db.compact();
    const file = drain(db.export(), async () => {
      await writer.table("t").deleteRange({ where: { p: "a" } });
      await writer.compact();
    });
    return file.then(
      async (file) => (await copy.import(file)).rows,
      ({ code }) => code,
    );
  }

  test("an export keeps its snapshot while its connection compacts", { timeout }, async () => {
    assert.equal(await page.evaluate(exportWhileCompacting, ["alone", false]), 5000);
  });

  test("an export fails with Busy if another connection compacts", { timeout }, async () => {
    assert.equal(await page.evaluate(exportWhileCompacting, ["shared", true]), "Busy");
  });
});

for (const topic of ["devices", "access", "cli", "memory"]) {
  const { cases } = await import(`./transfer/${topic}.js`);
  describe(topic, () => {
    for (const [name, run] of Object.entries(cases)) {
      test(name, { timeout }, async (t) => run(await makeWorld(tabletide, t), t));
    }
  });
}
