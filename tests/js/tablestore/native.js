// The same tables through the native API, and on a device that syncs.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Profile } from "../../../pkg-scripts/chromium.js";
import { signSas, until } from "../access/support.js";
import { serveSite } from "../support/site.js";
import { INVALID, KEY, call, failure, nativeClient, row, server, tableNamed, tableTest } from "./support.js";

test("a table that was made natively is read, but for values that Tablestore has no type for", async (t) => {
  const db = await nativeClient(t);
  await db.createTable("made_natively", { key: { p: "string", id: "integer" } });
  const [native, table] = [db.table("made_natively"), tableNamed("made_natively")];
  assert.ok((await call("listTable")).tableNames.includes(table.name));
  await native.put({ p: "a", id: 1, small: 3, real: 0.5, large: 3n, bytes: Uint8Array.of(1) });
  assert.deepEqual(await table.get(KEY), { ...KEY, small: 3n, real: 0.5, large: 3n, bytes: Buffer.of(1) });
  for (const value of [new Date(0), [1], { a: 1 }]) {
    await native.put({ p: "a", id: 2, text: "x", odd: value });
    assert.equal(await failure(table.get(row(2))), INVALID);
    await assert.rejects(table.get(row(2)), /odd/);
    assert.deepEqual(await table.get(row(2), { columnsToGet: ["text"] }), row(2, { text: "x" }));
  }
});

tableTest(
  "a page syncs rows both ways, and loses the history that PutRow drops",
  { options: { maxVersions: 3 } },
  async (table, t) => {
    const [site, profile] = [await serveSite(), new Profile()];
    t.after(() => (site.close(), profile.remove()));
    await table.put({ ...KEY, text: "first", n: 2n ** 60n, real: 0.5, flag: true, bytes: Buffer.of(1, 2) });
    await table.update(KEY, [{ PUT: [{ text: "second", timestamp: Date.now() + 1 }] }]);

    const page = await profile.tab(site.url);
    const token = await signSas({
      ...server.owner,
      table: table.name,
      permissions: "raud",
      expiresInSeconds: 600,
    });
    const device = await page.evaluateHandle(
      async ([name, url, token]) => {
        const { open } = await import("tabletide");
        const spec = { key: { p: "string", id: "integer" }, maxVersions: 3, synced: true };
        const db = await open("device", { tables: { [name]: spec } });
        db.sync({ url, token });
        return db.table(name);
      },
      [table.name, server.url, token],
    );
    const get = () => device.evaluate((table) => table.get({ p: "a", id: 1 }));
    const history = () =>
      device.evaluate(async (table) =>
        (await table.history({ p: "a", id: 1 }, "text")).map((it) => it.value),
      );
    const arrived = {
      p: "a",
      id: 1,
      text: "second",
      n: 2n ** 60n,
      real: 0.5,
      flag: true,
      bytes: Uint8Array.of(1, 2),
    };
    assert.deepEqual(await until(get), arrived);
    assert.deepEqual(await history(), ["second", "first"]);

    await table.put({ ...KEY, text: "third" });
    await until(async () => (await get()).text === "third");
    assert.deepEqual([await get(), await history()], [{ p: "a", id: 1, text: "third" }, ["third"]]);

    await device.evaluate((table) => table.put({ p: "a", id: 2, text: "from the page", n: 7n, real: 1.5 }));
    assert.deepEqual(
      await until(() => table.get(row(2))),
      row(2, { text: "from the page", n: 7n, real: 1.5 }),
    );
    await table.delete(KEY);
    await until(async () => !(await get()));
  },
);
