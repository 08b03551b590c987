// The server's own suites, unchanged, on the edge: `npm run test:edge`, on 1 shard and on 8 unless it is given other numbers.

import assert from "node:assert/strict";
import { join } from "node:path";
import { run } from "node:test";

import { root } from "../../../pkg-scripts/setup.js";

/** The cases that ask for what only a native server has. docs/edge.md lists the differences. */
const NATIVE_ONLY = [
  // SQLite keeps some pages, also for no rows.
  "the sweep frees the space of expired rows",
  "turning synced on sends a row that is larger than a request",
  // Partitions are hashed, so the table has no end that new rows could crowd.
  "advise finds, and only past its threshold, appendOnly",
  // workerd drops an empty If-Match, so its 400 has another code.
  "an ETag is the Timestamp, rises with each write, and guards the next",
  // It expects a row's columns in the order in which they were first written.
  "changes: INSERT and REPLACE",
  // `tabletide keys --renew`
  "both sign, and renewing one ends only what it signed",
  // `--partition-rate`
  "errors carry the headers, and a page may read Retry-After",
  // `tabletide restore --data`
  "a backup of a server that is being written to is one moment of it",
  "restore harms no folder, and keeps the account's keys",
  // It reads the memory of the server's process.
  "highlights n-grams in memory that is in proportion to the text",
];

for (const shards of process.argv.length > 2 ? process.argv.slice(2) : ["1", "8"]) {
  process.env.EDGE_SHARDS = shards;
  for (const suite of ["connect", "sync", "access", "azure", "sql", "search", "transfer"]) {
    let [passed, excused] = [0, 0];
    for await (const { type, data } of run({ files: [join(root, "tests", "js", `${suite}.test.js`)] })) {
      if (data.details?.type === "suite") continue;
      if (type === "test:pass") passed++;
      if (type !== "test:fail") continue;
      if (NATIVE_ONLY.includes(data.name)) excused++;
      else {
        console.error(`${data.name}: ${data.details.error.message}`);
        process.exitCode = 1;
      }
    }
    console.log(`${suite}, on ${shards}: ${passed} passed, and ${excused} need a native server`);
    assert.ok(passed > 1, "the suite did not run");
  }
}
