import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import {
  INVALID,
  KEY,
  TableStore,
  call,
  columnsOf,
  failure,
  nativeClient,
  plain,
  row,
  tableTest,
  times,
  units,
} from "./support.js";

const ENABLED = { enableStream: true, expirationTime: 24 };
const { PUT_ROW, UPDATE_ROW, DELETE_ROW } = TableStore.ActionType;
const idsOf = (page) => page.streamRecords.map((it) => Number(plain(it).id));

async function iteratorOf(table, timestamp) {
  const [{ streamId }] = (await table.on("listStream")).streams;
  const { shards, tableName, expirationTime } = await call("describeStream", { streamId });
  assert.deepEqual([tableName, expirationTime, shards.length], [table.name, 24, 1]);
  return (await call("getShardIterator", { streamId, shardId: shards[0].shardId, timestamp })).shardIterator;
}

tableTest(
  "a stream has each change, with old and new columns",
  { streamSpecification: ENABLED },
  async (table) => {
    await table.put({ ...KEY, a: 1n, b: "kept", c: true });
    await table.update(KEY, [{ PUT: [{ a: 2n }] }, { DELETE_ALL: ["c"] }]);
    await table.put({ ...KEY, d: 0.5 });
    await table.delete(KEY);
    const page = await call("getStreamRecord", {
      shardIterator: await iteratorOf(table),
      oldColumnsToGet: { type: "INPUT_COLUMNS" },
      newColumnsToGet: { type: "ALL_COLUMNS" },
      newRowReturnPolicy: "WITH_NEW_ROW",
    });
    const records = page.streamRecords;
    assert.deepEqual(
      records.map((it) => it.actionType),
      [PUT_ROW, UPDATE_ROW, PUT_ROW, DELETE_ROW],
    );
    assert.deepEqual(
      records.map(plain),
      times(4, () => KEY),
    );
    assert.deepEqual(columnsOf(records[0].columns), { a: 1n, b: "kept", c: true });
    assert.deepEqual(
      records[1].columns.map((it) => [it.columnName, it.cellType]),
      [
        ["a", null],
        ["c", 1],
      ],
    );
    assert.deepEqual(columnsOf(records[1].originColumns), { a: 1n, c: true });
    assert.deepEqual(
      records.slice(1).map((it) => columnsOf(it.latestColumns)),
      [{ a: 2n, b: "kept" }, { d: 0.5 }, {}],
    );
    assert.deepEqual(
      records.map((it) => it.newRowInfo.hasNewRow),
      [true, true, true, false],
    );
    const micros = records.map((it) => Number(it.sequenceInfo.timestamp.toString()));
    assert.deepEqual(
      micros,
      micros.toSorted((left, right) => left - right),
    );
    assert.ok(Math.abs(micros[0] / 1000 - Date.now()) < 60_000);
    assert.deepEqual(units(page), [1, 0]);
  },
);

tableTest("a stream starts when it is enabled, and is read in pages or from a time", {}, async (table) => {
  const set = (streamSpecification) => table.on("updateTable", { tableOptions: {}, streamSpecification });
  await table.put(row(0));
  assert.deepEqual((await table.on("listStream")).streams, []);
  assert.equal((await set(ENABLED)).streamDetails.enableStream, true);
  await table.fill([row(1), row(2), row(3)]);
  const first = await call("getStreamRecord", { shardIterator: await iteratorOf(table), limit: 2 });
  const second = await call("getStreamRecord", { shardIterator: first.nextShardIterator });
  assert.deepEqual(
    [idsOf(first), first.mayMoreRecord, idsOf(second), second.mayMoreRecord],
    [[1, 2], true, [3], false],
  );

  await sleep(5);
  const since = Date.now() * 1000;
  await table.put(row(4));
  for (const shardIterator of [second.nextShardIterator, await iteratorOf(table, since)]) {
    assert.deepEqual(idsOf(await call("getStreamRecord", { shardIterator })), [4]);
  }
  assert.equal(await failure(call("getStreamRecord", { shardIterator: "nonsense" })), INVALID);
  await set({ enableStream: false });
  assert.equal((await table.on("describeTable")).streamDetails.enableStream, false);
  assert.equal(
    await failure(call("getStreamRecord", { shardIterator: first.nextShardIterator })),
    "404 OTSObjectNotExist",
  );
});

tableTest(
  "a stream has native writes, without the values that have no type here",
  { streamSpecification: ENABLED },
  async (table, t) => {
    const native = (await nativeClient(t)).table(table.name);
    for (const n of [1, 2]) await native.put({ p: "a", id: 1, n, at: new Date(n) });
    const asked = { shardIterator: await iteratorOf(table), oldColumnsToGet: { type: "ALL_COLUMNS" } };
    const [, { columns, originColumns }] = (await call("getStreamRecord", asked)).streamRecords;
    assert.deepEqual([columnsOf(originColumns), columnsOf(columns)], [{ n: 1n }, { n: 2n }]);
  },
);
