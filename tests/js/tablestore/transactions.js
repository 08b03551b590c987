import assert from "node:assert/strict";
import { test } from "node:test";

import { stage } from "../access/support.js";
import {
  INVALID,
  KEY,
  call,
  clientOf,
  create,
  expecting,
  failure,
  nativeClient,
  newName,
  row,
  tableTest,
  timeout,
} from "./support.js";

const [LOCKED, ENDED, OUTSIDE] = [
  "409 OTSRowOperationConflict",
  "400 OTSSessionNotExist",
  "400 OTSDataOutOfRange",
];
const PARTITION = { from: { p: "a" }, to: { p: "a" } };

async function begin(table, p = "a") {
  const { transactionId } = await table.on("startLocalTransaction", { primaryKey: [{ p }] });
  return { transactionId };
}

tableTest("a transaction sees its own writes, and others see them once it commits", {}, async (table) => {
  await table.fill([row(1, { n: 1n }), row(2)]);
  const within = await begin(table);
  await table.update(KEY, [{ INCREMENT: [{ n: 1n }] }], within);
  await table.delete(row(2), within);
  await table.put(row(3), within);
  const failing = table.change("PUT", row(5), { condition: expecting("EXPECT_EXIST") });
  const { tables } = await table.batch([table.change("PUT", row(4)), failing], within);
  assert.deepEqual(
    tables.map((it) => it.isOk),
    [true, false],
  );
  assert.deepEqual(
    [(await table.get(KEY, within)).n, await table.ids({ ...PARTITION, ...within })],
    [2n, [1, 3, 4]],
  );
  assert.deepEqual([(await table.get(KEY)).n, await table.ids()], [1n, [1, 2]]);
  await call("commitTransaction", within);
  assert.deepEqual(await table.rows(), [row(1, { n: 2n }), row(3), row(4)]);
  assert.equal(await failure(call("commitTransaction", within)), ENDED);
  assert.equal(await failure(table.get(KEY, within)), ENDED);
});

tableTest("a transaction locks its partition, and reaches no other", {}, async (table) => {
  const [within, elsewhere] = [await begin(table), { p: "b", id: 2n }];
  await table.put(KEY, within);
  assert.deepEqual([await failure(begin(table)), await failure(table.put(row(7)))], [LOCKED, LOCKED]);
  const { tables } = await table.batch([row(7), elsewhere].map((it) => table.change("PUT", it)));
  assert.deepEqual(
    tables.map((it) => it.errorCode),
    ["OTSRowOperationConflict", null],
  );
  assert.equal(await failure(table.put(elsewhere, within)), OUTSIDE);
  assert.equal(await failure(table.get(elsewhere, within)), OUTSIDE);
  assert.equal(await failure(table.scan(within)), OUTSIDE);
  assert.equal(await failure((await create(newName())).put(KEY, within)), OUTSIDE);
  assert.equal(await failure(table.put(KEY, { transactionId: "nonsense" })), INVALID);
  assert.deepEqual(await table.get(KEY, within), KEY);

  // The SDK decodes the empty answer as a request, and fails for want of an id.
  await call("abortTransaction", within).catch((error) => assert.match(error.message, /transactionId/));
  assert.equal(await failure(call("abortTransaction", within)), ENDED);
  await table.put(row(7));
  assert.deepEqual(await table.ids(), [7, 2]);
});

tableTest("a transaction writes at most 4 MB, and stays open after more", {}, async (table) => {
  const within = await begin(table);
  const put = (id) => failure(table.put(row(id, { bytes: Buffer.alloc(1_500_000) }), within));
  assert.deepEqual(
    [await put(1), await put(2), await put(3)],
    ["none", "none", "400 OTSOutOfTransactionDataSizeLimit"],
  );
  await call("commitTransaction", within);
  assert.deepEqual(await table.ids({ columnsToGet: ["id"] }), [1, 2]);
});

test("the lock lasts 60 s, and a cell its time to live", { timeout }, async (t) => {
  const [{ server, link }, start] = [await stage(t, ["--dev", "--test-clock"]), Date.now()];
  let elapsed = 0;
  const admin = await link({ ...server.owner, now: () => start + elapsed });
  const advanceTo = (millis) => ((elapsed = millis), admin.listTables());
  await advanceTo(0);
  const client = clientOf(server);
  const table = await client.create("timed", { options: { timeToLive: 86_400 } });
  const within = await begin(table);
  await advanceTo(59_999);
  await table.put(KEY, within);
  assert.equal(await failure(table.put(row(2))), LOCKED);
  await advanceTo(60_000);
  await table.put(row(2, { old: true }));
  const second = await begin(table);
  assert.equal(await failure(client.call("commitTransaction", within)), ENDED);
  assert.equal(await failure(table.put(row(3))), LOCKED);
  await client.call("commitTransaction", second);
  assert.deepEqual(await table.ids(), [2]);

  await advanceTo(50_000_000);
  await table.update(row(2), [{ PUT: [{ young: true }] }]);
  await advanceTo(86_500_000);
  assert.deepEqual(await table.rows(), [row(2, { young: true })]);
  await advanceTo(140_000_000);
  assert.deepEqual(await table.rows(), []);
});

tableTest(
  "a native writer is not held by the lock, and fails the commit of one that read its row",
  {},
  async (table, t) => {
    const native = (await nativeClient(t)).table(table.name);
    const within = await begin(table);
    await table.get(KEY, within);
    await table.put({ ...KEY, by: "transaction" }, within);
    await native.put({ p: "a", id: 1, by: "native" });
    assert.equal(await failure(call("commitTransaction", within)), LOCKED);
    assert.equal((await table.get(KEY)).by, "native");
    assert.equal(await failure(table.put(KEY)), "none");
  },
);
