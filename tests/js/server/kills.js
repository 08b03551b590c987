// `kill -9` under load. KILLS says how often.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";

import { stage, timeout, until } from "../access/support.js";
import { all, sleep, times } from "../behaviour/support.js";

const KILLS = Number(process.env.KILLS ?? 5);

test(
  "kill -9 keeps every acknowledged write, whole and indexed, and a retried one counts once",
  { timeout: timeout + KILLS * 10_000 },
  async (t) => {
    const { server, admin, jobs, link } = await stage(t);
    await admin.alterTable("jobs", {
      indexes: { byCount: { key: ["count"] } },
      searchIndexes: { main: { fields: { count: "number" } } },
    });
    const acknowledged = times(4, () => 0);
    let isDone = false;
    const write = async (writer) => {
      const [table, p] = [(await link(server.owner)).table("jobs"), `writer ${writer}`];
      while (!isDone) {
        const id = acknowledged[writer] + 1;
        await table.batch([
          { insert: { p, id, count: -id } },
          // The ballast fills journals, so that a long run has to change them.
          { update: { p, id: 0 }, increment: { count: 1 }, set: { ballast: randomBytes(30_000) } },
        ]);
        acknowledged[writer] = id;
      }
    };
    const writing = Promise.all(times(4, write));
    writing.catch(() => {});
    const compactions = [];
    for (let round = 0; round < KILLS; round++) {
      const before = [...acknowledged];
      await until(() => acknowledged.every((count, writer) => count > before[writer] + 5));
      // Every third kill comes during or soon after a flush and a merge.
      if (round % 3 === 1) compactions.push(admin.compact().catch((error) => error));
      await sleep(round % 40);
      await server.stop("SIGKILL");
      await server.start();
    }
    isDone = true;
    await Promise.all([writing, ...compactions]);
    await server.stop("SIGKILL");
    await server.start();
    t.diagnostic(`${KILLS} kills; batches by writer: ${acknowledged}`);

    const expected = acknowledged.flatMap((count, writer) =>
      times(count + 1, (id) => ({ p: `writer ${writer}`, id, count: id === 0 ? count : -id })),
    );
    const select = ["count"];
    assert.deepEqual(await all(jobs, { select }), expected);
    assert.deepEqual(
      await all(jobs, { index: "byCount", select }),
      expected.toSorted((a, b) => a.count - b.count),
    );
    const matches = async (range) =>
      (await jobs.search({ query: { range: { field: "count", ...range } }, count: true })).total;
    assert.deepEqual([await matches({ gt: 0 }), await matches({ lt: 0 })], [4, expected.length - 4]);
    assert.doesNotMatch(server.log, /ERROR|panicked/);
  },
);
