// The same tables through both protocols.

import assert from "node:assert/strict";
import { test } from "node:test";

import { open, signSas, stage, until } from "../access/support.js";
import { importInNode } from "../support/site.js";
import {
  ANY,
  KEYS,
  admin,
  batch,
  fill,
  keysOf,
  outcome,
  rows,
  send,
  server,
  tableTest,
  url,
} from "./support.js";
import { at, collect, padded, times, typed, wire } from "./wire.js";

const { Double, Guid, PreciseDate } = await importInNode();
const key = { PartitionKey: "string", RowKey: "string" };
const GUID = "c9da6455-213d-42c9-9a79-3e9149a57833";

tableTest("what Azure's protocol writes reaches a device, and the reverse", async (table, client, t) => {
  const db = await open("device", { storage: "memory", tables: { [table]: { key, synced: true } } });
  t.after(() => db.close());
  const token = await signSas({ ...server.owner, table, permissions: "raud", expiresInSeconds: 3600 });
  const [local, sync] = [db.table(table), db.sync({ url, token: () => token })];
  await sync.run();
  const sent = {
    s: "x",
    b: true,
    i: 1,
    half: 0.5,
    ...typed("d", "Double", 5),
    ...typed("l", "Int64", "5"),
    ...typed("g", "Guid", GUID),
    ...typed("x", "Binary", "AP8="),
    ...typed("t", "DateTime", "1970-01-01T00:00:01Z"),
    ...typed("fine", "DateTime", "1970-01-01T00:00:01.0000007Z"),
  };
  const values = {
    s: "x",
    b: true,
    i: 1,
    half: 0.5,
    d: new Double(5),
    l: 5n,
    g: new Guid(GUID),
    x: Uint8Array.of(0, 255),
    t: new Date(1000),
    fine: new PreciseDate(1000, 7),
  };
  await send("PUT", at(table), sent);
  // With no run of its own: the write must wake the waiting device.
  assert.deepEqual(await until(() => local.get(KEYS)), { ...KEYS, ...values });

  await local.put({ ...KEYS, RowKey: "back", ...values, nothing: null });
  await sync.run();
  const [back, there] = await Promise.all(
    ["back", "r"].map(async (row) => (await send("GET", at(table, "p", row))).json),
  );
  assert.deepEqual(back, {
    ...there,
    RowKey: "back",
    Timestamp: back.Timestamp,
    "odata.etag": back["odata.etag"],
  });
  await batch([
    ["DELETE", at(table), "", ANY],
    ["MERGE", at(table, "p", "back"), { i: 2 }],
  ]);
  await sync.run();
  assert.deepEqual(await local.query().toArray(), [
    { ...KEYS, RowKey: "back", ...values, nothing: null, i: 2 },
  ]);
  assert.deepEqual(
    (await collect(client.listEntities())).map(({ i }) => i),
    [2],
  );
});

test("TTL and versions that are added natively apply to Azure's writes", async (t) => {
  const { server, link } = await stage(t, ["--dev", "--test-clock"]);
  let now = Date.now();
  const [db, { send, outcome, rows }] = [
    await link({ ...server.owner, now: () => now }),
    wire(server.url, server.owner),
  ];
  // Only a native call tells the server the time.
  const advance = (seconds) => ((now += seconds * 1000), db.listTables());
  await send("POST", "Tables", { TableName: "Aging" });
  await db.alterTable("Aging", { ttlSeconds: 60, maxVersions: 3 });
  await send("POST", "Aging", { ...KEYS, early: 1, n: 1 });
  await advance(40);
  await send("MERGE", at("Aging"), { n: 2 });
  assert.deepEqual(
    (await db.table("Aging").history(KEYS, "n")).map(({ value }) => value),
    [2, 1],
  );
  await advance(40);
  assert.deepEqual(
    (await rows("Aging")).map(({ early, n }) => [early, n]),
    [[undefined, 2]],
  );
  assert.deepEqual(await rows("Aging", { $filter: "early eq 1" }), []);
  await advance(40);
  assert.deepEqual(await rows("Aging"), []);
  assert.equal(await outcome("MERGE", at("Aging"), {}, { headers: ANY }), "404 ResourceNotFound");
  assert.equal(await outcome("POST", "Aging", KEYS), "201");
});

tableTest("an index that is added natively spares Azure's queries a scan", async (table) => {
  const entity = (n) => ({
    PartitionKey: "p",
    RowKey: padded(n),
    n,
    s: `${n}`,
    ...typed("l", "Int64", `${n}`),
    pad: "x".repeat(500),
  });
  await fill(table, times(1000, entity));
  const units = async () => (await admin.stats()).tables.find(({ name }) => name === table).readUnits;
  const cost = async ($filter) => {
    const before = await units();
    assert.deepEqual(keysOf(await rows(table, { $filter })), ["p/00007"]);
    return (await units()) - before;
  };
  const scan = await cost("n eq 7");
  await admin.alterTable(table, {
    indexes: { byN: { key: ["n"] }, byS: { key: ["s"] }, byL: { key: ["l"] } },
  });
  for (const filter of [
    "n eq 7",
    "s eq '7'",
    "l eq 7L",
    "n gt 6 and n lt 8",
    "n eq 7 or n eq -1",
    "l eq 7L or l eq -1L",
    "PartitionKey eq 'p' and s eq '7'",
  ]) {
    const found = await cost(filter);
    assert.ok(found < scan / 10, `${filter} took ${found} units, and a scan ${scan}`);
  }
});

test("any two string keys go by PartitionKey and RowKey", async () => {
  const crews = await admin.createTable("crews", { key: { team: "string", id: "string" } });
  await send("POST", "crews", { ...KEYS, n: 1 });
  await crews.put({ team: "q", id: "s", n: 2 });
  assert.deepEqual(await crews.get({ team: "p", id: "r" }), { team: "p", id: "r", n: 1 });
  assert.deepEqual(keysOf(await rows("crews", { $filter: "RowKey eq 's'" })), ["q/s"]);
  assert.equal(await outcome("MERGE", at("crews"), { team: "other" }), "400 PropertyNameInvalid");
});

tableTest("a column past Azure's limits is named when it is read or written back", async (table) => {
  for (const cells of [{ "due-date": 1 }, { text: "x".repeat(40_000) }]) {
    await admin.table(table).put({ ...KEYS, ...cells });
    const read = await send("GET", at(table));
    const { status, text } = read.status === 200 ? await send("PUT", at(table), read.json) : read;
    assert.ok(status === 400 && text.includes(Object.keys(cells)[0]), text);
  }
});

test("a table with another kind of key is listed, and refuses by name", async () => {
  const keys = {
    single: { id: "string" },
    counted: { p: "string", n: "integer" },
    triple: { ...key, more: "string" },
  };
  for (const [name, key] of Object.entries(keys)) {
    await admin.createTable(name, { key });
    assert.equal((await send("GET", `Tables?$filter=TableName+eq+'${name}'`)).json.value.length, 1);
    for (const { status, text } of [
      await send("GET", name),
      await send("GET", at(name)),
      await send("POST", name, KEYS),
    ]) {
      assert.deepEqual([status, text.includes(name)], [400, true], text);
    }
  }
});

tableTest("a value that Azure cannot show is named, and $select leaves it out", async (table) => {
  const unfit = {
    list: [1],
    nested: { a: 1 },
    early: new Date("1600-01-01"),
    late: new Date(3e14),
    Timestamp: 1,
    "odata.etag": "x",
    "a@odata.type": "x",
  };
  for (const [column, value] of Object.entries(unfit)) {
    await admin.table(table).put({ PartitionKey: "north", RowKey: "j1", fine: 1, [column]: value });
    for (const path of [table, at(table, "north", "j1")]) {
      const { outcome, text } = await send("GET", path);
      assert.equal(outcome, "400 InvalidValueType", column);
      for (const name of ["north", "j1", column]) assert.ok(text.includes(name), text);
    }
    assert.equal((await rows(table, { $select: "fine" }))[0].fine, 1);
  }
});
