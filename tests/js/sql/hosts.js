// Runs the same cases on each kind of database.

import { after, before, describe, test } from "node:test";

import { Profile } from "../../../pkg-scripts/chromium.js";
import { serveSite } from "../support/site.js";
import { TOPICS, runCase } from "./cases/index.js";
import { inMemory, sharedServer, tabletide } from "./support.js";

function eachCase(run) {
  for (const [topic, cases] of Object.entries(TOPICS)) {
    for (const name of Object.keys(cases)) test(`${topic}: ${name}`, (t) => run(t, topic, name));
  }
}

describe("in memory", () => {
  eachCase((t, topic, name) => runCase(tabletide, (options) => inMemory(t, options), topic, name));
});

describe("through connect()", () => {
  const link = sharedServer();
  eachCase((t, topic, name) => runCase(tabletide, (options) => link(t, options), topic, name));
});

describe("in Chromium", () => {
  const profile = new Profile();
  let site, page;
  before(async () => (page = await profile.tab((site = await serveSite()).url)));
  after(() => profile.remove().finally(() => site.close()));

  async function inPage([topic, name]) {
    const [tabletide, { runCase }] = [
      await import("tabletide/full"),
      await import("/tests/sql/cases/index.js"),
    ];
    await runCase(tabletide, (options) => tabletide.open(crypto.randomUUID(), options), topic, name);
  }
  eachCase((_, topic, name) => page.evaluate(inPage, [topic, name]));
});
