// Each limit of an entity, at its edge and past it.

import assert from "node:assert/strict";

import { ANY, KEYS, all, batch, expectEach, fill, outcome, rows, send, tableTest } from "./support.js";
import { at, times, typed } from "./wire.js";

const numbered = (count, value, prefix = "c") =>
  Object.fromEntries(times(count, (n) => [`${prefix}${n + 100}`, value]));
const binary = (name, length) => typed(name, "Binary", Buffer.alloc(length).toString("base64"));

tableTest("a key has up to 1,024 characters, and none of some", async (table) => {
  const forbidden = [..."/\\#?\0\t\x1f\x7f\x9f"].map((it) => `a${it}`);
  const cases = [
    ...all(true, ["x".repeat(1024), "😀".repeat(512), "\xa0", "~"]),
    ...all(400, ["x".repeat(1025), `${"😀".repeat(512)}x`, ...forbidden]),
  ];
  const verdict = ({ status }) => status < 300 || status;
  for (const name in KEYS)
    await expectEach(cases, async (key) => verdict(await send("POST", table, { ...KEYS, [name]: key })));
  await expectEach(cases, async (key) => verdict(await send("PUT", at(table, "q", key), {})));
  assert.equal((await rows(table)).length, 12);
});

tableTest("the longest keys can be read, paged past and deleted", async (table) => {
  const long = (end) => "語".repeat(1023) + end;
  await fill(
    table,
    times(3, (n) => ({ PartitionKey: long("p"), RowKey: long(n), n })),
  );
  assert.deepEqual(
    (await rows(table, { $top: 1 })).map(({ n }) => n),
    [0, 1, 2],
  );
  assert.equal((await send("GET", at(table, long("p"), long(1)))).json.n, 1);
  assert.equal(await outcome("DELETE", at(table, long("p"), long(1)), "", { headers: ANY }), "204");
});

tableTest("a property's name, its value and their number", (table) =>
  expectEach(
    [
      ...all(
        "204",
        ["_", "a1", "größe", "名", "__proto__", "n".repeat(255)].map((name) => ({ [name]: 1 })),
      ),
      ...all(
        "400 PropertyNameInvalid",
        ["", "1a", "a-b", "a b", "a.b", "$a", "a@b"].map((name) => ({ [name]: 1 })),
      ),
      [{ ["n".repeat(256)]: 1 }, "400 PropertyNameTooLong"],
      ...all("204", [{ v: "語".repeat(32768) }, { v: "😀".repeat(16384) }, binary("v", 65536)]),
      ...all("400 PropertyValueTooLarge", [
        { v: "x".repeat(32769) },
        { v: `${"😀".repeat(16384)}x` },
        binary("v", 65537),
      ]),
      [{ ...KEYS, ...numbered(252, 1), Timestamp: "2020-01-01T00:00:00Z", absent: null }, "204"],
      ...all("400 TooManyProperties", [numbered(253, 1), numbered(3000, 1)]),
    ],
    (body) => outcome("PUT", at(table), body),
  ),
);

tableTest("a merge cannot take an entity past 252 properties", async (table) => {
  await send("PUT", at(table), numbered(251, 1));
  assert.equal(await outcome("MERGE", at(table), { last: 1, c100: 2 }), "204");
  const before = await rows(table);
  for (const headers of [{}, ANY])
    assert.equal(await outcome("MERGE", at(table), { more: 1 }, { headers }), "400 TooManyProperties");
  const operations = [
    ["PUT", at(table, "p", "other"), {}],
    ["MERGE", at(table), { more: 1 }],
  ];
  assert.equal((await batch(operations)).outcome, "400 TooManyProperties at 1");
  assert.deepEqual(await rows(table), before);
  assert.equal(await outcome("MERGE", at(table), numbered(251, 3)), "204");
});

tableTest("an entity takes 1 MiB to the byte, also after a merge", async (table) => {
  const bulk = numbered(15, "x".repeat(32768));
  // 4, the keys, and for each property 8, its name and its value.
  const room = 2 ** 20 - (4 + 4) - 15 * (8 + 8 + 4 + 65536) - (8 + 2 + 4);
  assert.equal(await outcome("PUT", at(table), { ...bulk, ...binary("z", room + 1) }), "400 EntityTooLarge");
  assert.equal(await outcome("PUT", at(table), { ...bulk, ...binary("z", room) }), "204");
  assert.equal(await outcome("MERGE", at(table), binary("z", room + 1)), "400 EntityTooLarge");
  assert.equal(await outcome("MERGE", at(table), { flag: true }), "400 EntityTooLarge");
  assert.equal(await outcome("MERGE", at(table), binary("z", room)), "204");
  assert.equal(await outcome("MERGE", at(table), { c100: "", flag: true }), "204");
});

tableTest("a body takes 4 MiB", async (table) => {
  assert.equal(await outcome("PUT", at(table), "{}".padEnd(4 << 20)), "204");
  assert.equal(await outcome("PUT", at(table), "{}".padEnd((4 << 20) + 1)), "413 RequestBodyTooLarge");
});
