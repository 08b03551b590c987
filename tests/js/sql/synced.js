// Changes that sync, and changes over a network that fails.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { all, fails, gives, row, times } from "../behaviour/support.js";
import { AUTOMATIC, codes, makeWorld, until } from "../sync/world.js";
import { tabletide } from "./support.js";

const cases = {
  async "changes made offline reach the server and other devices"({ create, offline, device, agree }) {
    await create({}, [row(1, { n: 1, old: true }), row(2)]);
    const [one, other] = [await offline(), await device()];
    await one.db.sql("INSERT INTO t (p, id) VALUES ('a', 3), ('b', 4)");
    await one.db.sql("UPDATE t SET n = n * 5, old = NULL WHERE id = 1");
    await one.db.sql("DELETE FROM t WHERE id = 2");
    await fails(one.db.sql("INSERT INTO t (p, id) VALUES ('a', 9), ('a', 1)"), "AlreadyExists");
    await agree([one, other], [row(1, { n: 5 }), row(3), row(4, { p: "b" })]);
  },

  async "an update does not bring back a row that was deleted elsewhere"({ create, offline, admin, agree }) {
    await create({}, [row(1)]);
    const device = await offline();
    await device.db.sql("UPDATE t SET n = 1");
    await admin.sql("DELETE FROM t");
    await agree([device], []);
    await gives(codes(device), ["ConditionFailed"]);
  },

  async "the server takes or rejects each 1,000 rows whole"({ create, offline, admin, remote }) {
    await create(
      {},
      times(1500, (id) => row(id)),
    );
    const device = await offline();
    await device.db.sql("UPDATE t SET n = 1");
    await remote.delete(row(1200));
    await device.run();
    await gives(admin.sql("SELECT count(n) AS n FROM t"), [{ n: 1000 }]);
    await gives(device.db.sql("SELECT count(n) AS n FROM t"), [{ n: 1000 }]);
  },

  async "a watch shows pulled rows"({ create, device, admin }) {
    await create();
    const [{ db, run }, counts] = [await device(), []];
    db.watchSql("SELECT count(*) AS n FROM t", [], ([{ n }]) => counts.push(n));
    await admin.sql("INSERT INTO t (p, id) VALUES ('a', 1)");
    await run();
    await until(() => counts.at(-1) === 1);
  },
};

for (const n of [10, 3e9]) {
  cases[`increments of ${n} on two devices add up`] = async ({ create, offline, agree }) => {
    await create({}, [row(1, { n })]);
    const devices = [await offline(), await offline()];
    await devices[0].db.sql("UPDATE t SET n = n + 5");
    await devices[1].db.sql`UPDATE t SET n = n - ${2}`;
    await agree(devices, [row(1, { n: n + 3 })]);
  };
}

for (const fault of ["lose", "repeat"]) {
  cases[`a change takes effect once despite the fault "${fault}"`] = async ({ create, client, remote }) => {
    await create(AUTOMATIC);
    const { db, proxy } = await client();
    for (const statement of ["INSERT INTO t (p, n) VALUES ('a', 1), ('b', 1)", "UPDATE t SET n = n * 2"]) {
      proxy.fail("call", fault, { count: 1 });
      await gives(db.sql(statement), [{ changes: 2 }]);
    }
    assert.deepEqual(
      (await all(remote)).map(({ n }) => n),
      [2, 2],
    );
  };
}

describe("with a server", { concurrency: 4 }, () => {
  for (const [name, run] of Object.entries(cases))
    test(name, async (t) => run(await makeWorld(tabletide, t)));
});
