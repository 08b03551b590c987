// $filter, $select, $top and continuation.

import assert from "node:assert/strict";

import { odata } from "@azure/data-tables";

import * as model from "./model.js";
import {
  ANY,
  KEYS,
  admin,
  all,
  expectEach,
  fill,
  keysOf,
  outcome,
  pages,
  rows,
  send,
  tableTest,
} from "./support.js";
import { at, collect, padded, seeded, times, typed } from "./wire.js";

const numbered = (count, more) => times(count, (n) => ({ PartitionKey: "p", RowKey: padded(n), n, ...more }));
const GUID = "c9da6455-213d-42c9-9a79-3e9149a57833";

tableTest("the grammar of $filter", async (table) => {
  await fill(table, [
    {
      ...KEYS,
      RowKey: "a",
      n: 1,
      s: "it's",
      on: true,
      notes: "x or y",
      ...typed("t", "DateTime", "2008-07-10T00:00:00Z"),
    },
    { ...KEYS, RowKey: "b", ...typed("n", "Int64", "1"), on: false, ...typed("g", "Guid", GUID), größe: -2 },
    {
      ...KEYS,
      RowKey: "c",
      ...typed("n", "Double", 1),
      ...typed("x", "Binary", "Cv8="),
      ...typed("d", "Double", "Infinity"),
    },
    { ...KEYS, RowKey: "d", n: "1", ...typed("d", "Double", "NaN") },
  ]);
  const nested = (depth) => `${"(".repeat(depth)}n eq 1L${")".repeat(depth)}`;
  await expectEach(
    [
      ...all("abc", ["n eq 1", "1 eq n", "0 lt n", "n ne 2", "  n  le  1  ", "n gt -2147483648"]),
      ...all("a", [
        "s eq 'it''s'",
        "on eq true",
        "on eq True",
        "on",
        "notes eq 'x or y'",
        "s ne ''",
        "(n eq 1)and(on)",
      ]),
      ...all("a", [
        "t eq datetime'2008-07-10T00:00:00Z'",
        "t lt datetime'2008-07-10T00:00:00.0000001Z'",
        "on or n eq 1 and false",
      ]),
      ...all("b", [
        "n eq 1L",
        "n gt -12L",
        `g eq guid'${GUID.toUpperCase()}'`,
        "on eq FALSE",
        "größe eq -2",
        nested(128),
      ]),
      ...all("c", [
        "n eq 1.0",
        "n lt 1.5",
        "n eq 1e0",
        "x eq X'0aff'",
        "x eq binary'0AFF'",
        "d gt 1.0",
        "d ge 1",
      ]),
      ...all("d", ["n eq '1'", "not (n eq 1)", "RowKey gt 'c'", "not (on) and n eq '1'"]),
      ...all("abcd", [
        "true",
        "not (false)",
        "not (missing eq 1)",
        "Timestamp gt datetime'2020-01-01T00:00:00Z'",
      ]),
      ...all("", [
        "false",
        "missing ne 1",
        "N eq 1",
        `g eq '${GUID}'`,
        "RowKey ne 1",
        "Timestamp ne 'x'",
        "d lt 1.0",
      ]),
      [times(200, (n) => `n eq ${n}L`).join(" or "), "b"],
      [`${"not ".repeat(126)}(n eq 1L)`, "b"],
      ...all("400 InvalidInput", [
        "n eq",
        "eq 1",
        "n = 1",
        "n EQ 1",
        "n eq 1 AND on",
        "n eq 1 and",
        "(n eq 1",
        "n eq 1)",
        "()",
        "not",
      ]),
      ...all("400 InvalidInput", [
        "n eq null",
        "n eq s",
        "n eq 2147483648",
        "n eq 9223372036854775808L",
        "n eq 1x",
        "s eq 'open",
        's eq "a"',
      ]),
      ...all("400 InvalidInput", [
        "x eq X'0'",
        "x eq X'zz'",
        "g eq guid'1'",
        "t eq datetime'soon'",
        "startswith(s,'i')",
        "n add 1 eq 2",
        nested(129),
        nested(2000),
      ]),
    ],
    async ($filter) => {
      const { outcome, json } = await send("GET", `${table}()?${new URLSearchParams({ $filter })}`);
      return json.value?.map(({ RowKey }) => RowKey).join("") ?? outcome;
    },
  );
});

tableTest("a Timestamp that was read finds its entity", async (table) => {
  for (const entity of numbered(3)) await send("POST", table, entity);
  const { Timestamp } = (await rows(table))[1];
  await expectEach(Object.entries({ eq: "1", gt: "2", le: "0,1", ne: "0,2" }), async (operator) =>
    (await rows(table, { $filter: `Timestamp ${operator} datetime'${Timestamp}'` })).map(({ n }) => n).join(),
  );
});

const INDEXES = {
  byA: { key: ["a"] },
  byN: { key: ["n", "b"], include: ["a"] },
  local: { key: ["PartitionKey", "b"] },
  byRow: { key: ["RowKey", "a"] },
};
for (const [name, indexes] of Object.entries({ "with no index": {}, "with indexes": INDEXES })) {
  tableTest(`random filters agree with a model, ${name}`, async (table) => {
    const random = seeded(7);
    const entities = model.entities(random);
    await fill(table, entities.map(model.toWire));
    await admin.alterTable(table, { indexes });
    let selective = 0;
    for (let round = 0; round < 500; round++) {
      const { text, holds } = model.filter(random, round % 4);
      const query = {
        $filter: text,
        $top: random.pick([23, 1000]),
        $select: random.pick(["", "PartitionKey,RowKey"]),
      };
      const expected = keysOf(entities.filter(holds).map(model.toWire));
      assert.deepEqual(keysOf(await rows(table, query)), expected, JSON.stringify(query));
      selective += expected.length > 0 && expected.length < entities.length;
    }
    assert.ok(selective > 250, `only ${selective} filters told entities apart`);
  });
}

tableTest("$select gives what it names, with null for what is absent", async (table, client) => {
  await client.createEntity({ partitionKey: "p", rowKey: "r", a: 1, b: 2n, c: 3 });
  const [{ Timestamp, "odata.etag": etag }] = await rows(table);
  const selected = async ($select) => (await rows(table, { $select, $filter: "c eq 3" }))[0];
  assert.deepEqual(await selected("b, gone,b"), {
    "odata.etag": etag,
    ...typed("b", "Int64", "2"),
    gone: null,
  });
  assert.deepEqual(await selected("RowKey,Timestamp"), { "odata.etag": etag, RowKey: "r", Timestamp });
  assert.deepEqual(await selected("*"), await selected(""));
  const one = await client.getEntity("p", "r", { queryOptions: { select: ["a", "partitionKey"] } });
  assert.deepEqual([one.a, one.partitionKey, one.rowKey, one.c], [1, "p", undefined, undefined]);
  const names = (count) => times(count, (n) => `c${n}`).join();
  await expectEach([[names(255), "200"], ...all("400 InvalidInput", [names(256), "a,,b"])], (list) =>
    outcome("GET", `${table}?$select=${list}`),
  );
});

tableTest("selecting the ETag keeps it", async (table, client) => {
  const { etag } = await client.createEntity({ partitionKey: "p", rowKey: "r", a: 1 });
  const [entity] = await collect(client.listEntities({ queryOptions: { select: ["etag", "a"] } }));
  assert.deepEqual(entity, { etag, a: 1 });
  // The SDK leaves this name out, saying that Azure does not allow it.
  const { status, json } = await send("GET", `${table}?$select=odata.etag,a`);
  if (status !== 400) assert.deepEqual(json.value, [{ "odata.etag": etag, a: 1 }]);
});

tableTest("a page has $top entities, and at most 1,000", async (table, client) => {
  await fill(table, numbered(2000));
  const sizes = async (query) => (await pages(table, query)).map((page) => page.length);
  assert.deepEqual(await sizes({}), [1000, 1000]);
  assert.deepEqual(await sizes({ $top: 999 }), [999, 999, 2]);
  assert.deepEqual(await sizes({ $top: 0 }), [0]);
  const options = [
    "$top=1001",
    "$top=-1",
    "$top=x",
    "$top=1.5",
    "$orderby=n",
    "$skip=1",
    "NextPartitionKey=junk",
  ];
  await expectEach(all("400 InvalidInput", options), (option) => outcome("GET", `${table}?${option}`));
  const list = () =>
    client.listEntities({ queryOptions: { filter: odata`PartitionKey eq ${"p"} and n ge ${1990}` } });
  const { value: first } = await list().byPage({ maxPageSize: 3 }).next();
  const rest = await collect(list().byPage({ maxPageSize: 4, continuationToken: first.continuationToken }));
  assert.deepEqual(
    [first, ...rest].map((page) => page.map(({ n }) => n - 1990)),
    [
      [0, 1, 2],
      [3, 4, 5, 6],
      [7, 8, 9],
    ],
  );
});

tableTest("the SDK pages through empty and non-ASCII keys in UTF-16 order", async (table, client) => {
  const keys = ["", " ", "'", "A", "a", "é", "😀", "～"];
  const entities = keys.flatMap((PartitionKey) => keys.map((RowKey) => ({ PartitionKey, RowKey })));
  await fill(table, entities.toReversed());
  const found = (await collect(client.listEntities().byPage({ maxPageSize: 1 }))).flat();
  assert.deepEqual(
    found.map((it) => `${it.partitionKey}/${it.rowKey}`),
    keysOf(entities),
  );
});

tableTest("a continuation outlasts deletes and a new index", async (table) => {
  await fill(table, numbered(6, { tag: "x" }));
  const query = { $filter: "tag eq 'x'", $top: 2 };
  const { headers } = await send("GET", `${table}?${new URLSearchParams(query)}`);
  for (const n of [1, 2]) await send("DELETE", at(table, "p", padded(n)), "", { headers: ANY });
  await admin.alterTable(table, { indexes: { byTag: { key: ["tag"] } } });
  const rest = await rows(table, {
    ...query,
    NextPartitionKey: headers["x-ms-continuation-nextpartitionkey"],
  });
  assert.deepEqual(
    rest.map(({ n }) => n),
    [3, 4, 5],
  );
});

tableTest("large entities cut a page short, and none is lost", async (table) => {
  const bulk = Object.fromEntries(times(15, (n) => [`c${n}`, "x".repeat(32768)]));
  for (const entity of numbered(20, bulk))
    await send("POST", table, entity, { headers: { prefer: "return-no-content" } });
  const found = await pages(table);
  assert.deepEqual([found.length, keysOf(found.flat())], [2, keysOf(numbered(20))]);
});
