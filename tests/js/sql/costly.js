// Short statements that ask for much. None may take unbounded memory, or keep a server from its other callers.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { Server } from "../../../pkg-scripts/server.js";
import { fails, gives, nest, sleep, times } from "../behaviour/support.js";
import { FaultyProxy } from "../support/proxy.js";
import { inMemory, sharedServer, tabletide } from "./support.js";

const tables = { t: { key: { id: "integer" } } };
const WIDE = "SELECT id, id || ? AS w FROM t";
const HUNGRY = {
  "ORDER BY": `${WIDE} ORDER BY -id`,
  "GROUP BY": `SELECT count(*) FROM (${WIDE}) GROUP BY w`,
  DISTINCT: `SELECT count(*) FROM (SELECT DISTINCT w FROM (${WIDE}))`,
  "a join": `SELECT count(a.w) FROM (${WIDE}) a JOIN t ON a.id = t.id`,
  "a subquery": `SELECT 'a' IN (SELECT w FROM (${WIDE}))`,
  "what is to be written": "UPDATE t SET w = id || ?",
};
const MEGABYTE = "x".repeat(1e6);

async function filled(db) {
  await db.table("t").putMany(times(100, (id) => ({ id })));
  return db;
}

function memoryLimits(open) {
  test("what holds rows is refused past 64 MiB, by name, and gives its memory back", async (t) => {
    const db = await filled(await open(t, { tables }));
    for (const [name, text] of Object.entries(HUNGRY)) {
      assert.match((await fails(db.sql(text, [MEGABYTE]), "LimitExceeded")).message, new RegExp(name));
    }
    await gives(db.sql(`SELECT count(w) AS n FROM (${WIDE})`, [MEGABYTE]), [{ n: 100 }]);
  });

  test("one row of computed values is refused past that too", async (t) => {
    const db = await filled(await open(t, { tables }));
    const list = times(80, (n) => `id || w AS c${n}`);
    const text = `SELECT count(*) FROM (SELECT ${list} FROM (${WIDE} LIMIT 1))`;
    await fails(db.sql(text, [MEGABYTE]), "LimitExceeded");
  });

  test("a statement that unfolds into a million selects is refused", async (t) => {
    const exists = `EXISTS (${times(600, () => "SELECT * FROM t").join(" UNION ")})`;
    const text = `EXPLAIN SELECT ${nest(11, (it) => `(${it} BETWEEN 0 AND 1)`, exists)} AS x`;
    await fails((await open(t, { tables })).sql(text), "LimitExceeded");
  });
}

describe("memory on a device", () => memoryLimits(inMemory));
describe("memory on a server", () => memoryLimits(sharedServer()));

const SLOW = {
  "stacked joins": [`SELECT count(*) FROM ${times(7, (n) => `t t${n}`)}`],
  "costly functions": ["SELECT count(*) FROM t WHERE (id || ?) LIKE ?", [MEGABYTE, `%${"x".repeat(1000)}y`]],
};

describe("a server answers others during", () => {
  for (const [name, statement] of Object.entries(SLOW)) {
    test(name, async (t) => {
      const server = await new Server(["--dev"]).start();
      const proxy = await new FaultyProxy(server.url).start();
      const link = () => tabletide.connect(proxy.url, { ...server.owner, tables });
      const [busy, other] = [await filled(await link()), await link()];
      t.after(async () => {
        // A refusal ends the retries.
        proxy.rule = () => ({ status: 413 });
        await server.remove();
        await Promise.allSettled([busy.close(), other.close()]);
        proxy.close();
      });
      busy.sql(...statement).catch(() => {});
      await sleep(100);
      const late = new Promise((resolve) => setTimeout(resolve, 4000, "no answer").unref());
      await gives(Promise.race([other.sql("SELECT 1 AS n"), late]), [{ n: 1 }]);
    });
  }
});
