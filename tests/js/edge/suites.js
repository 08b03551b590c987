// The server's own suites, unchanged, on 1 shard and on 8. `npm run test:edge` runs this, in about ten minutes.

import assert from "node:assert/strict";
import { join } from "node:path";
import { run, test } from "node:test";

import { root } from "../../../pkg-scripts/setup.js";

/** The cases that ask for what only a native server has. docs/edge.md lists the differences. */
const NATIVE_ONLY = [
  // SQLite keeps some pages, also for no rows.
  "the sweep frees the space of expired rows",
  "turning synced on sends a row that is larger than a request",
  // `tabletide keys --renew`
  "both sign, and renewing one ends only what it signed",
  // `--partition-rate`
  "errors carry the headers, and a page may read Retry-After",
];

for (const shards of ["1", "8"]) {
  for (const suite of ["connect", "sync", "access", "azure", "sql"]) {
    test(`${suite}, on ${shards}`, async (t) => {
      process.env.EDGE_SHARDS = shards;
      // Or the runner would take itself for a test, and run nothing.
      delete process.env.NODE_TEST_CONTEXT;
      const [failed, files] = [[], [join(root, "tests", "js", `${suite}.test.js`)]];
      let passed = 0;
      for await (const { type, data } of run({ files })) {
        if (data.details?.type === "suite") continue;
        if (type === "test:pass") passed++;
        if (type === "test:fail" && !NATIVE_ONLY.includes(data.name)) failed.push(data.name);
      }
      t.diagnostic(`${passed} passed`);
      assert.deepEqual(failed, []);
      assert.notEqual(passed, 0);
    });
  }
}
