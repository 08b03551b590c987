import assert from "node:assert/strict";

import {
  INVALID,
  KEY,
  TableStore,
  bodyOf,
  call,
  create,
  expecting,
  failure,
  newName,
  plain,
  row,
  send,
  tableTest,
  times,
  units,
  where,
} from "./support.js";

const codes = (results) => results.map((it) => it.errorCode ?? "ok");
const NEEDS_ROW = { condition: expecting("EXPECT_EXIST") };

/** Neither SDK has `is_atomic`, which is field 3. */
async function atomically(table, rows) {
  const body = bodyOf("batchWriteRow", { tables: [{ tableName: table.name, rows }] });
  const { bytes } = await send("BatchWriteRow", Buffer.concat([body, Buffer.of(3 << 3, 1)]));
  return codes(TableStore.decoder.decode("batchWriteRow", bytes).tables);
}

tableTest("each row of a batch succeeds or fails by itself", {}, async (table) => {
  const [other, { change }] = [await create(newName()), table];
  await table.fill([row(1, { n: 1n }), row(2)]);
  const rows = [
    change("UPDATE", row(1), { attributeColumns: [{ INCREMENT: [{ n: 2n }] }] }),
    change("DELETE", row(2)),
    change("PUT", row(3), NEEDS_ROW),
    change("PUT", { p: "a", id: "4" }),
    change("PUT", row(5, { text: "x".repeat(5000) })),
  ];
  const tables = [
    { tableName: table.name, rows },
    { tableName: other.name, rows: [change("PUT", KEY)] },
  ];
  const results = (await call("batchWriteRow", { tables })).tables;
  assert.deepEqual(codes(results), ["ok", "ok", "OTSConditionCheckFail", "OTSInvalidPK", "ok", "ok"]);
  assert.deepEqual(
    [0, 1, 2, 4].map((at) => units(results[at])),
    [
      [1, 1],
      [0, 1],
      [1, 1],
      [0, 2],
    ],
  );
  assert.deepEqual([await table.ids(), (await table.get(KEY)).n, await other.ids()], [[1, 5], 3n, [1]]);
});

tableTest("repeated keys are applied in order, unless they have conditions", {}, async (table) => {
  const puts = [1n, 2n].map((n) => table.change("PUT", { ...KEY, n }));
  assert.deepEqual(codes((await table.batch(puts)).tables), ["ok", "ok"]);
  assert.equal(await failure(table.batch([puts[0], table.change("DELETE", KEY, NEEDS_ROW)])), INVALID);
  assert.equal((await table.get(KEY)).n, 2n);
});

tableTest("a batch past a limit, or with a bad table, is refused whole", {}, async (table) => {
  const puts = (count, columns) => times(count, (id) => table.change("PUT", row(id, columns)));
  const part = (tableName) => ({ tableName, rows: puts(1) });
  for (const rows of [
    [],
    puts(201),
    puts(3, { bytes: Buffer.alloc(1_500_000) }),
    [...puts(1), table.change("PUT", row(9, { "a b": 1 }))],
  ]) {
    assert.equal(await failure(table.batch(rows)), INVALID);
  }
  assert.equal(
    await failure(call("batchWriteRow", { tables: [part(table.name), part(table.name)] })),
    INVALID,
  );
  assert.equal(
    await failure(call("batchWriteRow", { tables: [part(table.name), part("absent")] })),
    "404 OTSObjectNotExist",
  );
  assert.deepEqual(await table.rows(), []);
});

tableTest("an atomic batch is all or nothing, within one partition", {}, async (table) => {
  const [first, second] = [1, 2].map((id) => table.change("PUT", row(id)));
  const both = (code) => [code, code];
  assert.deepEqual(
    await atomically(table, [first, { ...second, ...NEEDS_ROW }]),
    both("OTSConditionCheckFail"),
  );
  assert.deepEqual(
    await atomically(table, [first, table.change("PUT", { ...KEY, p: "b" })]),
    both("OTSDataOutOfRange"),
  );
  assert.deepEqual(await table.rows(), []);
  assert.deepEqual(await atomically(table, [first, second]), both("ok"));
  assert.deepEqual(await table.ids(), [1, 2]);
});

tableTest("a batch of gets answers each key in order, with each table's options", {}, async (table) => {
  const other = await create(newName());
  for (const each of [table, other])
    await each.fill([row(1, { a: 1n, b: "x".repeat(5000) }), row(2, { a: 2n })]);
  const part = ({ name, keyOf }, keys, more) => ({ tableName: name, primaryKey: keys.map(keyOf), ...more });
  const { tables } = await call("batchGetRow", {
    tables: [
      part(table, [row(2), row(9), { p: 1n, id: 1n }, row(2), row(1)]),
      part(other, [row(1), row(2)], { columnsToGet: ["a"], columnFilter: where("a", "EQUAL", 1n) }),
    ],
  });
  assert.deepEqual(codes(tables[0]), ["ok", "ok", "OTSInvalidPK", "ok", "ok"]);
  assert.deepEqual(
    tables[0].map((it) => plain(it)?.a),
    [2n, undefined, undefined, 2n, 1n],
  );
  assert.deepEqual(
    [0, 1, 4].map((at) => units(tables[0][at])[0]),
    [1, 1, 2],
  );
  assert.deepEqual(tables[1].map(plain), [row(1, { a: 1n }), undefined]);
  assert.equal(await failure(call("batchGetRow", { tables: [part(table, times(101, row))] })), INVALID);
});
