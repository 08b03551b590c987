// Devices in memory, and `connect()`, against the real server over a network that fails.

import { describe, test } from "node:test";

import { importInNode } from "./support/site.js";
import { makeWorld } from "./sync/world.js";

const TOPICS = [
  "data",
  "conflicts",
  "transactions",
  "provisional-keys",
  "rejected",
  "access",
  "status",
  "schema",
  "snapshots",
  "expiry",
  "changes",
  "restore",
  "network",
  "connect",
];

const tabletide = await importInNode();

for (const topic of TOPICS) {
  const { cases } = await import(`./sync/${topic}.js`);
  // Each case has its own server, and most of its time is spent waiting.
  describe(topic, { concurrency: 4 }, () => {
    for (const [name, run] of Object.entries(cases)) {
      test(name, { timeout: 45_000 }, async (t) => run(await makeWorld(tabletide, t)));
    }
  });
}
