// A device's own index on a synced table.

import { describe, test } from "node:test";

import { gives, row } from "../behaviour/support.js";
import { AUTOMATIC, DAY, makeWorld } from "../sync/world.js";
import { found, indexOf, match, tabletide } from "./support.js";

const spec = indexOf({ text: "text" });
const [fox, owl] = [{ text: "fox" }, { text: "owl" }];
const foxes = (device) => found(device.table, match("fox"));

describe("on a synced table, a search sees", { concurrency: 4 }, () => {
  test("the first snapshot, pulled changes, and writes that are not sent yet", async (t) => {
    const { create, unstarted, remote } = await makeWorld(tabletide, t);
    await create({}, [row(1, fox), row(2, fox), row(3, owl)]);
    const a = await unstarted({ spec });
    await a.table.put(row(9, fox));
    await gives(foxes(a), [9]);
    await a.run();
    await gives(foxes(a), [1, 2, 9]);
    await remote.batch([{ delete: row(1) }, { merge: row(2, owl) }, { merge: row(3, fox) }]);
    await a.run();
    await gives(foxes(a), [3, 9]);
  });

  test("a rejected write undone", async (t) => {
    const { create, offline, remote } = await makeWorld(tabletide, t);
    await create();
    const a = await offline({ spec });
    await a.table.insert(row(1, fox));
    await a.db.compact();
    await gives(foxes(a), [1]);
    await remote.put(row(1, owl));
    await a.run();
    await gives(Promise.all([foxes(a), found(a.table, match("owl"))]), [[], [1]]);
  });

  test("a row under the key that the server gave it", async (t) => {
    const { create, offline, remote } = await makeWorld(tabletide, t);
    await create(AUTOMATIC);
    const a = await offline({ spec });
    await a.table.put({ p: "a", ...fox });
    await a.db.compact();
    await a.run();
    await gives(foxes(a), [(await remote.query().toArray())[0].id]);
  });

  test("pulled rows expire, and unsent ones stay as long as a query shows them", async (t) => {
    const { create, offline, advance } = await makeWorld(tabletide, t);
    await create({ ttlSeconds: 3600 }, [row(1, fox), row(2, fox)]);
    const a = await offline({ spec });
    await a.table.put(row(3, fox));
    await a.table.merge(row(2, { other: 1 }));
    await a.db.compact();
    await gives(foxes(a), [1, 2, 3]);
    await advance(DAY);
    const shown = await a.table.query({ where: fox }).toArray();
    await gives(
      foxes(a),
      shown.map(({ id }) => id),
    );
  });
});
