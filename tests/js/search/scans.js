import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { KEY, collect, fails, gives, row, times } from "../behaviour/support.js";
import { inMemory, indexOf, onServer } from "./support.js";

const tables = { t: { key: KEY, ...indexOf({ n: "number" }) } };
const query = { term: { field: "n", value: 1 } };
const inOrder = async (parts) =>
  (await Promise.all(parts.map(collect))).flat().sort((one, other) => one.id - other.id);

const HOSTS = {
  "in memory": (t) => inMemory(t, { tables }),
  "on a server": (t) => onServer(t).then(({ server, link }) => link({ ...server.owner, tables })),
};

describe("a parallel scan", () => {
  for (const [name, open] of Object.entries(HOSTS)) {
    test(`gives each hit of its snapshot once, under writes and compaction, ${name}`, async (t) => {
      const db = await open(t);
      const [table, rows] = [db.table("t"), times(14_000, (id) => row(id, { n: id % 3 ? 1 : 0 }))];
      await table.putMany(rows.slice(300));
      await db.compact();
      await table.putMany(rows.slice(0, 400));
      const parts = await table.parallelScan({ query, parts: 3 });
      await table.putMany(times(9000, (id) => row(2 * id, { n: 1, isLate: true })));
      await db.compact();
      const [scanned] = await Promise.all([inOrder(parts), table.deleteRange({ where: {} }), db.compact()]);
      assert.deepEqual(
        scanned,
        rows.filter(({ n }) => n === 1),
      );
    });
  }

  test("may have more parts than rows, and refuses a mistake at once", async (t) => {
    const table = (await inMemory(t, { tables })).table("t");
    await table.putMany(times(3, (id) => row(id, { n: 1 })));
    await gives(inOrder(await table.parallelScan({ parts: 1024, select: [] })), times(3, row));
    for (const parts of [0, 1.5, 1025, undefined])
      await fails(table.parallelScan({ parts }), "InvalidArgument");
    await fails(table.parallelScan({ parts: 2, query: { exists: { field: "m" } } }), "InvalidArgument", {
      column: "m",
    });
  });
});
