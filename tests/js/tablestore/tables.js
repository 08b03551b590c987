import assert from "node:assert/strict";
import { test } from "node:test";

import {
  INVALID,
  KEY,
  TableStore,
  call,
  create,
  failure,
  messages,
  newName,
  plain,
  row,
  send,
  tableNamed,
  tableTest,
  times,
  units,
  where,
} from "./support.js";

const MISSING = "404 OTSObjectNotExist";
const TAKEN = "409 OTSObjectAlreadyExist";

test("a table is created, listed, described, updated and deleted", async () => {
  const key = { s: "STRING", b: "BINARY", n: "AUTO_INCREMENT" };
  const table = await create("Life", { key, defined: { d: "DOUBLE" }, options: { maxVersions: 3 } });
  assert.ok((await call("listTable")).tableNames.includes("Life"));
  assert.equal(await failure(create("Life")), TAKEN);
  assert.equal(await failure(call("describeTable", { tableName: "life" })), MISSING);

  const describe = async () =>
    messages.DescribeTableResponse.toObject(await table.on("describeTable"), {
      longs: Number,
      enums: String,
    });
  const { tableMeta, tableOptions } = await describe();
  assert.deepEqual(tableMeta, {
    tableName: "Life",
    primaryKey: [
      { name: "s", type: "STRING" },
      { name: "b", type: "BINARY" },
      { name: "n", type: "INTEGER", option: "AUTO_INCREMENT" },
    ],
    definedColumn: [{ name: "d", type: "DCT_DOUBLE" }],
  });
  const defaults = { timeToLive: -1, maxVersions: 3, deviationCellVersionInSec: 86_400, allowUpdate: true };
  assert.deepEqual(tableOptions, defaults);

  const changes = { timeToLive: 90_000, allowUpdate: false };
  const capacityUnit = { read: 2, write: 3 };
  const updated = await table.on("updateTable", {
    tableOptions: changes,
    reservedThroughput: { capacityUnit },
  });
  assert.equal(updated.tableOptions.timeToLive, 90_000);
  assert.deepEqual((await describe()).tableOptions, { ...defaults, ...changes });
  assert.deepEqual((await describe()).reservedThroughputDetails.capacityUnit, capacityUnit);

  await table.on("deleteTable");
  assert.ok(!(await call("listTable")).tableNames.includes("Life"));
  assert.equal(await failure(table.on("deleteTable")), MISSING);
  await assert.rejects(table.on("describeTable"), /Requested table does not exist/);
});

test("a table with a bad name, key or option is refused", async () => {
  for (const name of ["", "1st", "a-b", "é", "a".repeat(256)])
    assert.equal(await failure(create(name)), INVALID, name);
  const index = (more) => ({
    defined: { n: "INTEGER", d: "DOUBLE" },
    indexMetas: [{ name: "bad_index", ...more }],
  });
  for (const spec of [
    { key: {} },
    { key: { a: "STRING", b: "STRING", c: "STRING", d: "STRING", e: "STRING" } },
    { key: { a: "AUTO_INCREMENT" } },
    { key: { a: "STRING", b: "AUTO_INCREMENT", c: "AUTO_INCREMENT" } },
    { defined: { id: "INTEGER" } },
    { defined: Object.fromEntries(times(33, (at) => [`c${at}`, "STRING"])) },
    { options: { timeToLive: 86_399 } },
    { options: { maxVersions: 0 } },
    { streamSpecification: { enableStream: true, expirationTime: 169 } },
    index({ primaryKey: ["d"] }),
    index({ primaryKey: ["undeclared"] }),
    index({ primaryKey: ["n"], definedColumn: ["undeclared"] }),
    index({ primaryKey: ["n"], indexType: TableStore.IndexType.IT_LOCAL_INDEX }),
    { ...index({ primaryKey: ["n"] }), options: { maxVersions: 2 } },
    { ...index({ primaryKey: ["n"] }), options: { timeToLive: 86_400 } },
  ]) {
    assert.equal(await failure(create("refused", spec)), INVALID, JSON.stringify(spec));
  }
  assert.ok(!(await call("listTable")).tableNames.includes("refused"));
});

test("names of one letter and of 255 work", async () => {
  for (const name of ["_", "x", "n".repeat(255)]) {
    const table = await create(name);
    await table.put({ ...KEY, [name]: true });
    assert.deepEqual(await table.get(KEY), { ...KEY, [name]: true });
  }
});

const DEFINED = { city: "STRING", age: "INTEGER", note: "STRING" };
const PEOPLE = [
  row(1, { city: "Oslo", age: 40n, note: "first", other: 1n }),
  row(2, { city: "Bern", age: 30n }),
  row(3, { age: 20n, note: "nowhere" }),
  { ...row(4, { city: "Oslo", age: -5n }), p: "b" },
];

tableTest("a secondary index is sparse, and is read like a table", { defined: DEFINED }, async (table) => {
  await table.fill(PEOPLE);
  const indexMeta = { name: newName(), primaryKey: ["city"], definedColumn: ["note"] };
  const add = () => call("createIndex", { mainTableName: table.name, indexMeta, includeBaseData: true });
  await add();
  assert.equal(await failure(add()), TAKEN);
  assert.equal(await failure(create(indexMeta.name)), TAKEN);
  const [described] = (await table.on("describeTable")).indexMetas;
  assert.deepEqual([described.primaryKey, described.definedColumn], [["city", "p", "id"], ["note"]]);

  const index = tableNamed(indexMeta.name, ["city", "p", "id"]);
  const first = { city: "Oslo", ...KEY, note: "first" };
  assert.deepEqual(await index.rows(), [
    { city: "Bern", ...row(2) },
    first,
    { city: "Oslo", p: "b", id: 4n },
  ]);
  assert.deepEqual(await index.get(first), first);
  assert.equal(await index.get({ ...first, city: "Bern" }), undefined);
  assert.deepEqual(await index.ids({ direction: "BACKWARD" }), [4, 1, 2]);
  assert.deepEqual(await index.ids({ from: { city: "Oslo", p: "b" } }), [4]);
  assert.deepEqual(
    await index.ids({ columnFilter: where("note", "EQUAL", "first", { passIfMissing: false }) }),
    [1],
  );
  const page = await index.scan({ limit: 1 });
  assert.deepEqual(plain({ primaryKey: page.nextStartPrimaryKey }), { city: "Oslo", ...KEY });
  assert.deepEqual(units(page), [1, 0]);

  await table.update(row(3), [{ PUT: [{ city: "Aden" }] }]);
  await table.delete(row(2));
  assert.deepEqual(await index.ids(), [3, 1, 4]);
  assert.equal(await failure(index.put(first)), INVALID);
  assert.equal(await failure(table.put(row(5, { age: "old" }))), INVALID);
  assert.equal(
    await failure(table.put(KEY, { attributeColumns: [{ n: 1, timestamp: Date.now() }] })),
    INVALID,
  );
  assert.equal(await failure(table.on("updateTable", { tableOptions: { maxVersions: 2 } })), INVALID);

  const drop = () => call("dropIndex", { mainTableName: table.name, indexName: index.name });
  await drop();
  assert.deepEqual([await failure(drop()), await failure(index.rows())], [MISSING, MISSING]);
});

const { IT_LOCAL_INDEX } = TableStore.IndexType;
const LOCAL = { name: "by_age", primaryKey: ["p", "age"], indexType: IT_LOCAL_INDEX, indexUpdateMode: 1 };

tableTest("a local index orders each partition", { defined: DEFINED, indexMetas: [LOCAL] }, async (table) => {
  await table.fill(PEOPLE);
  const index = tableNamed("by_age", ["p", "age", "id"]);
  assert.deepEqual(await index.ids(), [3, 2, 1, 4]);
  assert.deepEqual(await index.ids({ from: { p: "a", age: 25n }, to: { p: "a" } }), [2, 1]);
  assert.equal((await table.on("describeTable")).indexMetas[0].indexType, IT_LOCAL_INDEX);
});

// Neither SDK has a call for it.
tableTest("split points are ascending partition keys", { key: { p: "INTEGER" } }, async (table) => {
  await table.fill(times(400, (p) => ({ p: BigInt(p), text: "x".repeat(1000) })));
  const ask = (request) =>
    send(
      "ComputeSplitPointsBySize",
      messages.ComputeSplitPointsBySizeRequest.encode({ tableName: table.name, ...request }).finish(),
    );
  const split = async (request) =>
    messages.ComputeSplitPointsBySizeResponse.decode((await ask(request)).bytes);
  const answer = await split({ splitSize: 100, splitSizeUnitInByte: 1000 });
  const points = answer.splitPoints.map((bytes) =>
    Number(plain(TableStore.decoder._parsePlainBufferRow(bytes)).p),
  );
  assert.equal(points.length, 3);
  points.forEach((point, at) => assert.ok(Math.abs(point - 100 * (at + 1)) < 50, String(points)));
  assert.deepEqual(
    [units(answer), answer.schema[0].name, Number(answer.locations[0].repeat)],
    [[4, 0], "p", 4],
  );
  assert.deepEqual((await split({ splitSize: 1 })).splitPoints, []);
  assert.equal((await ask({ splitSize: 0 })).outcome, INVALID);
});
