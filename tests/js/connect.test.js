// The behaviour suite again, through `connect()` to the real server.

import { describe, test } from "node:test";

import { Server } from "../../pkg-scripts/server.js";
import { runCase, topics } from "./behaviour/index.js";
import { importInNode } from "./support/site.js";

const tabletide = await importInNode();

for (const [topic, { cases, localOnly = [] }] of Object.entries(topics)) {
  describe(topic, () => {
    for (const name of Object.keys(cases).filter((each) => !localOnly.includes(each))) {
      test(name, { timeout: 30_000 }, async (t) => {
        const server = await new Server(["--dev", "--test-clock"]).start();
        t.after(() => server.remove());
        const open = (_, options) => tabletide.connect(server.url, { ...server.owner, ...options });
        await runCase({ tabletide, open }, topic, name);
      });
    }
  });
}
