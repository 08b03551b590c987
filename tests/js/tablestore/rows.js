import assert from "node:assert/strict";

import {
  INF_MIN,
  INVALID,
  KEY,
  PK_AUTO_INCR,
  TableStore,
  cells,
  combined,
  expecting,
  failure,
  fromSdk,
  plain,
  row,
  tableTest,
  times,
  units,
  where,
} from "./support.js";

const FAILED = "403 OTSConditionCheckFail";
const { Primarykey, AfterModify } = TableStore.ReturnType;
const VERSIONED = { options: { maxVersions: 3 } };

/** Each as its column, its value and its age. */
async function history(table, now, params) {
  const { attributes } = (await table.read(KEY, { maxVersions: 9, ...params })).row;
  return (attributes ?? []).map((it) => [it.columnName, it.columnValue, now - Number(fromSdk(it.timestamp))]);
}

tableTest(
  "every type comes back as it was written",
  { key: { s: "STRING", n: "INTEGER", b: "BINARY" } },
  async (table) => {
    const columns = {
      bytes: Buffer.of(0, 255),
      empty: "",
      high: 2n ** 63n - 1n,
      low: -(2n ** 63n),
      no: false,
      real: -0.25,
      small: 7n,
      text: "表 é",
      whole: 3,
      yes: true,
    };
    for (const key of [
      { s: "", n: 0n, b: Buffer.of() },
      { s: "é\0", n: -(2n ** 63n), b: Buffer.of(0, 255, 0) },
      { s: "x".repeat(1024), n: 2n ** 53n + 1n, b: Buffer.alloc(1024, 255) },
    ]) {
      await table.put({ ...key, ...Object.fromEntries(Object.entries(columns).reverse()) });
      assert.deepEqual(Object.entries(await table.get(key)), Object.entries({ ...key, ...columns }));
    }
  },
);

tableTest("a row is put, updated and deleted", {}, async (table) => {
  await table.put({ ...KEY, old: 1n });
  await table.put({ ...KEY, a: 1n, b: 2n });
  assert.deepEqual(await table.get(KEY), { ...KEY, a: 1n, b: 2n });
  await table.update(KEY, [{ PUT: [{ c: "new" }, { c: "newer" }] }, { DELETE_ALL: ["a"] }]);
  assert.deepEqual(await table.get(KEY), { ...KEY, b: 2n, c: "newer" });
  await table.update(KEY, [{ DELETE_ALL: ["b"] }, { PUT: [{ b: 3n }, { c: 4n }] }, { DELETE_ALL: ["c"] }]);
  assert.deepEqual(await table.get(KEY), { ...KEY, b: 3n });
  await table.update(KEY, [{ DELETE_ALL: ["b"] }]);
  assert.deepEqual(await table.get(KEY), KEY);
  await table.delete(KEY);
  await table.delete(KEY);
  await table.update(row(2), [{ PUT: [{ made: true }] }]);
  await table.put(row(3));
  assert.deepEqual(await table.rows(), [row(2, { made: true }), row(3)]);
});

tableTest("a bad key, name or value is refused, and writes nothing", {}, async (table) => {
  for (const primaryKey of [
    { p: "a" },
    { id: 1n, p: "a" },
    { p: "a", n: 1n },
    { p: "a", id: "1" },
    { ...KEY, more: 1n },
  ].map(cells)) {
    for (const operation of ["put", "get", "delete"]) {
      assert.equal(await failure(table[operation](KEY, { primaryKey })), "400 OTSInvalidPK");
    }
  }
  const many = Object.fromEntries(times(1025, (at) => [`c${at}`, true]));
  const large = { text: "x".repeat((2 << 20) + 1) };
  for (const more of [
    { id: INF_MIN },
    { id: PK_AUTO_INCR },
    { p: "é".repeat(513) },
    { "a-b": 1 },
    { n: Infinity },
    many,
    large,
  ]) {
    assert.equal(await failure(table.put({ ...KEY, ...more })), INVALID, Object.keys(more)[0]);
  }
  assert.equal(await failure(table.put(KEY, { attributeColumns: [{ id: 1n }] })), INVALID);
  assert.equal(await failure(table.update(KEY, [])), INVALID);
  assert.deepEqual(await table.rows(), []);
});

tableTest(
  "a table that allows no updates still takes puts",
  { options: { allowUpdate: false } },
  async (table) => {
    await table.put({ ...KEY, n: 1n });
    await table.put({ ...KEY, n: 2n });
    assert.equal(await failure(table.update(KEY, [{ PUT: [{ n: 3n }] }])), INVALID);
    assert.equal((await table.get(KEY)).n, 2n);
  },
);

tableTest("the highest versions are kept, until PutRow drops them all", VERSIONED, async (table) => {
  const now = Date.now();
  const at = (age, v) => ({ v, timestamp: now - age });
  await table.put(KEY, { attributeColumns: [at(20, "lost"), at(20, "b"), at(10, "a")] });
  await table.update(KEY, [{ PUT: [at(30, "c"), at(40, "too old")] }]);
  const [a, b, c] = [
    ["v", "a", 10],
    ["v", "b", 20],
    ["v", "c", 30],
  ];
  assert.deepEqual(await history(table, now), [a, b, c]);
  assert.deepEqual(await history(table, now, { maxVersions: 2 }), [a, b]);
  const timeRange = { startTime: now - 30, endTime: now - 10 };
  assert.deepEqual(await history(table, now, { timeRange }), [b, c]);
  assert.deepEqual(await history(table, now, { timeRange, maxVersions: 1 }), [b]);
  assert.equal(await table.get(KEY, { timeRange: { startTime: 1, endTime: 2 } }), undefined);

  const passes = async (options) =>
    Boolean(await table.get(KEY, { maxVersions: 3, columnFilter: where("v", "EQUAL", "c", options) }));
  assert.deepEqual([await passes(), await passes({ latestVersionOnly: false })], [false, true]);

  await table.update(KEY, [{ DELETE: [{ v: now - 10 }] }]);
  assert.deepEqual((await history(table, now)).slice(0, 2), [b, c]);
  await table.put(KEY, { attributeColumns: [at(50, "alone")] });
  assert.deepEqual(await history(table, now), [["v", "alone", 50]]);
  for (const age of [86_500_000, -86_500_000]) {
    assert.equal(await failure(table.update(KEY, [{ PUT: [at(age, "far")] }])), INVALID);
  }
});

tableTest("a write needs its row's existence and its columns to be as expected", {}, async (table) => {
  const writes = [
    (condition) => table.put({ ...KEY, n: 5n }, { condition }),
    (condition) => table.update(KEY, [{ PUT: [{ n: 5n }] }], { condition }),
    (condition) => table.delete(KEY, { condition }),
  ];
  const [low, high] = [where("n", "LESS_THAN", 5n), where("n", "GREATER_EQUAL", 5n)];
  for (const write of writes) {
    await table.delete(KEY);
    assert.equal(await failure(write(expecting("EXPECT_EXIST"))), FAILED);
    assert.equal(
      await failure(write(expecting("IGNORE", where("n", "EQUAL", 5n, { passIfMissing: false })))),
      FAILED,
    );
    assert.equal(await failure(write(expecting("EXPECT_NOT_EXIST", low))), "none");
    await table.put({ ...KEY, n: 5n, mark: true });
    for (const filter of [low, where("n", "EQUAL", 5), combined("AND", low, high), combined("NOT", high)]) {
      assert.equal(await failure(write(expecting("IGNORE", filter))), FAILED);
    }
    assert.equal(await failure(write(expecting("EXPECT_NOT_EXIST"))), FAILED);
    assert.equal((await table.get(KEY)).mark, true);
    assert.equal(await failure(write(expecting("EXPECT_EXIST", combined("OR", low, high)))), "none");
  }
});

tableTest("counters are integers, and can be returned", {}, async (table) => {
  const add = (name, step, params) => table.update(KEY, [{ INCREMENT: [{ [name]: step }] }], params);
  const returning = (name) => ({ returnContent: { returnType: AfterModify, returnColumns: [name] } });
  await Promise.all(times(20, () => add("n", 2n)));
  const answer = await add("n", -1n, returning("n"));
  assert.deepEqual([plain(answer.row).n, units(answer)], [39n, [1, 1]]);
  await table.update(KEY, [{ PUT: [{ real: 1 }, { text: "1" }, { top: 2n ** 63n - 1n }] }]);
  for (const name of ["real", "text", "top"]) assert.equal(await failure(add(name, 1n)), INVALID, name);
  assert.equal(await failure(add("n", 1)), INVALID);
  assert.equal(await failure(add("n", 1n, returning("text"))), INVALID);
  assert.equal(await failure(table.update(KEY, [{ PUT: [{ n: 0n }] }, { INCREMENT: [{ n: 1n }] }])), INVALID);
  assert.equal((await table.get(KEY)).n, 39n);
});

tableTest(
  "auto-increment keys rise, and come back",
  { key: { p: "STRING", id: "AUTO_INCREMENT" } },
  async (table) => {
    const [fresh, returnContent] = [{ p: "a", id: PK_AUTO_INCR }, { returnType: Primarykey }];
    const first = plain((await table.put({ ...fresh, n: 0n }, { returnContent })).row);
    const second = plain((await table.update(fresh, [{ PUT: [{ n: 1n }] }], { returnContent })).row);
    const { tables } = await table.batch(
      [2n, 3n].map((n) => table.change("PUT", { ...fresh, n }, { returnContent })),
    );
    const expected = [first, second, ...tables.map(plain)].map((key, n) => ({ ...key, n: BigInt(n) }));
    assert.deepEqual(await table.rows(), expected);
    assert.equal(await failure(table.put(fresh, { condition: expecting("EXPECT_EXIST") })), INVALID);
    assert.deepEqual(
      [await failure(table.get(fresh)), await failure(table.delete(fresh))],
      [INVALID, INVALID],
    );
    await table.put({ ...first, n: 9n }, { condition: expecting("EXPECT_EXIST") });
    assert.equal((await table.get(first)).n, 9n);
  },
);

tableTest("a capacity unit is 4 KB of names and values", {}, async (table) => {
  // The key takes 1 + 1 + 2 + 8 bytes, and the column's name 1.
  const sized = (id, bytes) => row(id, { v: "x".repeat(bytes - 13) });
  assert.deepEqual(units(await table.put(sized(1, 4096))), [0, 1]);
  assert.deepEqual(
    units(await table.put(sized(2, 4097), { condition: expecting("EXPECT_NOT_EXIST") })),
    [1, 2],
  );
  assert.deepEqual(units(await table.read(row(1))), [1, 0]);
  assert.deepEqual(units(await table.read(row(2))), [2, 0]);
  assert.deepEqual(units(await table.read(row(2), { columnsToGet: ["id"] })), [1, 0]);
  assert.deepEqual(units(await table.read(row(2), { columnFilter: where("v", "EQUAL", "") })), [2, 0]);
  assert.deepEqual(units(await table.read(row(3))), [1, 0]);
  await table.put(sized(3, 4095));
  assert.deepEqual(units(await table.scan()), [3, 0]);
  assert.deepEqual(units(await table.update(row(2), [{ DELETE_ALL: ["v"] }])), [0, 1]);
  assert.deepEqual(units(await table.delete(row(1))), [0, 1]);
});
