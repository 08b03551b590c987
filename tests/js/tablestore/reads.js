import assert from "node:assert/strict";

import {
  INVALID,
  KEY,
  TableStore,
  combined,
  failure,
  plain,
  row,
  tableTest,
  times,
  where,
} from "./support.js";

const next = (page) => plain({ primaryKey: page.nextStartPrimaryKey });

tableTest("a range includes its start and not its end, in both directions", {}, async (table) => {
  await table.fill([row(-2), row(0), row(1), row(300), { p: "b", id: -9n }, { p: "", id: 7n }]);
  const back = { direction: "BACKWARD" };
  assert.deepEqual(await table.ids(), [7, -2, 0, 1, 300, -9]);
  assert.deepEqual(await table.ids(back), [-9, 300, 1, 0, -2, 7]);
  assert.deepEqual(await table.ids({ from: row(0), to: row(300) }), [0, 1]);
  assert.deepEqual(await table.ids({ from: row(300), to: row(0), ...back }), [300, 1]);
  assert.deepEqual(await table.ids({ from: { p: "a" }, to: { p: "a" } }), [-2, 0, 1, 300]);
  assert.deepEqual(await table.ids({ from: { p: "a" }, to: { p: "a" }, ...back }), [300, 1, 0, -2]);
  assert.deepEqual(await table.ids({ from: row(1), to: { p: "b", id: 0n } }), [1, 300, -9]);
  for (const params of [
    { from: KEY, to: KEY },
    { from: row(2), to: KEY },
    { from: KEY, to: row(2), ...back },
    { limit: -1 },
  ]) {
    assert.equal(await failure(table.scan(params)), INVALID);
  }
  assert.equal(await failure(table.scan({ from: { p: 1n } })), "400 OTSInvalidPK");
});

tableTest("a page ends at its limit or after 5,000 rows, even if none passed", {}, async (table) => {
  await table.fill(times(5002, (id) => row(id)));
  assert.deepEqual(next(await table.scan({ limit: 3 })), row(3));
  assert.deepEqual(next(await table.scan({ limit: 3, direction: "BACKWARD" })), row(4998));
  assert.equal(next(await table.scan({ limit: 2, from: row(5000) })), undefined);
  const columnFilter = where("id", "GREATER_THAN", 5000n);
  const empty = await table.scan({ columnFilter });
  assert.deepEqual([empty.rows, next(empty)], [[], row(5000)]);
  assert.deepEqual(await table.ids({ columnFilter, from: next(empty) }), [5001]);
});

tableTest("a page ends at 4 MB", {}, async (table) => {
  for (const id of [1, 2, 3, 4]) await table.put(row(id, { bytes: Buffer.alloc(1_500_000) }));
  const page = await table.scan({ columnFilter: where("id", "EQUAL", 4n) });
  assert.deepEqual([page.rows, next(page)], [[], row(4)]);
});

tableTest("filters compare within a type, and a missing column passes", {}, async (table) => {
  await table.fill([5n, 5, "5", true, 7n, Buffer.from("5")].map((v, id) => row(id, { v })).concat(row(6)));
  const strict = { passIfMissing: false };
  const cases = [
    [where("v", "EQUAL", 5n), [0, 6]],
    [where("v", "EQUAL", 5n, strict), [0]],
    [where("v", "EQUAL", 5, strict), [1]],
    [where("v", "EQUAL", "5", strict), [2]],
    [where("v", "EQUAL", true, strict), [3]],
    [where("v", "EQUAL", Buffer.from("5"), strict), [5]],
    [where("v", "NOT_EQUAL", 5n, strict), [1, 2, 3, 4, 5]],
    [where("v", "NOT_EQUAL", 5), [0, 2, 3, 4, 5, 6]],
    [where("v", "NOT_EQUAL", "5", strict), [0, 1, 3, 4, 5]],
    [where("v", "GREATER_THAN", 5n, strict), [4]],
    [where("v", "GREATER_EQUAL", 5n, strict), [0, 4]],
    [where("v", "LESS_THAN", 9, strict), [1]],
    [where("v", "LESS_EQUAL", 5n), [0, 6]],
    [where("id", "LESS_THAN", 2n), [0, 1]],
    [where("id", "EQUAL", 1), []],
    [combined("NOT", where("v", "EQUAL", 5n)), [1, 2, 3, 4, 5]],
    [combined("AND", where("v", "GREATER_THAN", 0n), where("id", "GREATER_THAN", 0n)), [4, 6]],
    [combined("OR", ...times(31, (n) => where("v", "EQUAL", BigInt(n), strict))), [0, 4]],
  ];
  for (const [at, [columnFilter, ids]] of cases.entries()) {
    assert.deepEqual(await table.ids({ columnFilter }), ids, `case ${at}`);
  }
  const leaf = where("v", "EQUAL", 1n);
  for (const columnFilter of [
    combined("AND", leaf),
    combined("NOT", leaf, leaf),
    combined("OR", ...times(32, () => leaf)),
  ]) {
    assert.equal(await failure(table.scan({ columnFilter })), INVALID);
  }
});

tableTest("columns are chosen before the filter runs", {}, async (table) => {
  await table.fill([row(1, { a: 1n, b: 1n }), row(2, { b: 2n })]);
  assert.deepEqual(await table.rows({ columnsToGet: ["a", "a"] }), [row(1, { a: 1n })]);
  assert.deepEqual(await table.rows({ columnsToGet: ["id"] }), [row(1), row(2)]);
  assert.equal(await table.get(row(2), { columnsToGet: ["a"] }), undefined);
  assert.deepEqual(await table.ids({ columnsToGet: ["a"], columnFilter: where("b", "EQUAL", 9n) }), [1]);
  const columnFilter = where("b", "EQUAL", 1n, { passIfMissing: false });
  assert.deepEqual(await table.ids({ columnsToGet: ["a"], columnFilter }), []);
  assert.deepEqual(await table.ids({ columnsToGet: ["a", "b"], columnFilter }), [1]);
});

tableTest("a wide row is read by a range of names, and in pages", {}, async (table) => {
  const name = (at) => `c${String(at).padStart(4, "0")}`;
  for (const first of [0, 1000, 2000]) {
    await table.update(KEY, [{ PUT: times(1000, (at) => ({ [name(first + at)]: "x".repeat(100) })) }]);
  }
  const names = async (params) => Object.keys(await table.get(KEY, params)).slice(2);
  assert.deepEqual(await names(), times(3000, name));
  assert.deepEqual(
    await names({ startColumn: name(999), endColumn: name(1002) }),
    [999, 1000, 1001].map(name),
  );
  const columnFilter = new TableStore.ColumnPaginationFilter(2, 5);
  assert.deepEqual(await names({ startColumn: name(10), columnFilter }), [15, 16].map(name));
  await table.put({ ...KEY, only: true });
  assert.deepEqual(await names(), ["only"]);
});
