// Each operation on an entity, and each type.

import assert from "node:assert/strict";

import { ANY, KEYS, all, expectEach, failure, outcome, rows, send, tableTest, url } from "./support.js";
import { accept, at, times, typed } from "./wire.js";

const key = { partitionKey: "p", rowKey: "r" };
const own = (entity) =>
  Object.fromEntries(
    Object.entries(entity).filter(([name]) => !/^(odata\.|etag|timestamp|partitionKey|rowKey)/i.test(name)),
  );

tableTest("insert, replace, merge, both upserts, get and delete", async (table, client) => {
  const stored = async () => own(await client.getEntity("p", "r"));
  for (const mode of ["Merge", "Replace"])
    assert.equal(await failure(client.updateEntity(key, mode)), "404 ResourceNotFound");
  await client.createEntity({ ...key, a: 1, b: 2 });
  assert.equal(await failure(client.createEntity({ ...key, a: 9 })), "409 EntityAlreadyExists");
  await client.updateEntity({ ...key, a: null, b: "two", c: 3 }, "Merge");
  assert.deepEqual(await stored(), { a: 1, b: "two", c: 3 });
  await client.updateEntity({ ...key, a: null, d: 4 }, "Replace");
  await client.upsertEntity({ ...key, e: 5 }, "Merge");
  assert.deepEqual(await stored(), { d: 4, e: 5 });
  await client.upsertEntity(key, "Replace");
  assert.deepEqual(await stored(), {});
  for (const mode of ["Merge", "Replace"]) {
    await client.deleteEntity("p", "r");
    assert.equal(await failure(stored()), "404 ResourceNotFound");
    assert.equal(await failure(client.deleteEntity("p", "r")), "404 ResourceNotFound");
    await client.upsertEntity({ ...key, mode }, mode);
    assert.deepEqual(await stored(), { mode });
  }
  assert.equal(await outcome("MERGE", at(table), { f: 6 }), "204");
  assert.equal(await outcome("POST", at(table), { g: 7 }, { headers: { "x-http-method": "MERGE" } }), "204");
  assert.deepEqual(await stored(), { mode: "Replace", f: 6, g: 7 });
  assert.equal(await outcome("DELETE", at(table)), "400 MissingRequiredHeader");
});

tableTest("an ETag is the Timestamp, rises with each write, and guards the next", async (table, client) => {
  const etags = [(await client.createEntity(key)).etag];
  for (const mode of ["Merge", "Replace", "Merge"]) {
    etags.push((await client.updateEntity(key, mode, { etag: etags.at(-1) })).etag);
    assert.equal(
      await failure(client.updateEntity(key, mode, { etag: etags.at(-2) })),
      "412 UpdateConditionNotSatisfied",
    );
  }
  const { json, headers } = await send("GET", at(table));
  assert.match(json.Timestamp, /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}0Z$/);
  for (const etag of [
    headers.etag,
    json["odata.etag"],
    `W/"datetime'${encodeURIComponent(json.Timestamp)}'"`,
  ]) {
    assert.equal(etag, etags.at(-1));
  }
  await expectEach(
    [
      ...all("412 UpdateConditionNotSatisfied", [etags[0], 'W/"other"']),
      ...all("400 InvalidInput", ['"strong"', "junk", ""]),
    ],
    (etag) => outcome("DELETE", at(table), "", { headers: { "if-match": etag } }),
  );
  await client.deleteEntity("p", "r", { etag: etags.at(-1) });
  await expectEach(all("404 ResourceNotFound", ["PUT", "MERGE", "DELETE"]), (method) =>
    outcome(method, at(table), {}, { headers: { "if-match": etags.at(-1) } }),
  );
  etags.push((await client.createEntity(key)).etag);
  assert.deepEqual([...new Set(etags)].sort(), etags);
});

tableTest("of writers that race with one ETag, one wins", async (table, client) => {
  const headers = { "if-match": (await client.createEntity(key)).etag };
  const statuses = await Promise.all(
    times(20, async (n) => (await send("MERGE", at(table), { n }, { headers })).status),
  );
  assert.deepEqual(statuses.toSorted(), [204, ...times(19, () => 412)]);
  assert.equal((await client.getEntity("p", "r")).n, statuses.indexOf(204));
});

tableTest("Prefer decides whether an insert answers with the entity", async (table) => {
  for (const [prefer, status] of [
    [undefined, 201],
    ["return-content", 201],
    ["return-no-content", 204],
  ]) {
    const path = at(table, "p", `${prefer}`);
    const made = await send(
      "POST",
      table,
      { ...KEYS, RowKey: `${prefer}`, a: 1 },
      { headers: prefer && { prefer } },
    );
    const read = await send("GET", path);
    assert.deepEqual(
      [made.status, made.headers["preference-applied"], made.headers.location, made.headers.etag, made.json],
      [status, prefer, `${url}/${path}`, read.headers.etag, status === 201 ? read.json : ""],
    );
  }
});

tableTest("the eight types come back through the SDK", async (table, client) => {
  const values = {
    text: 'é"\\\n\0😀',
    flag: false,
    int: -(2 ** 31),
    double: 0.1,
    long: 2n ** 63n - 1n,
    date: new Date("2020-02-29T12:00:00.123Z"),
    guid: { type: "Guid", value: "c9da6455-213d-42c9-9a79-3e9149a57833" },
    bytes: Buffer.from([0, 255, 62, 63]),
  };
  await client.createEntity({ ...key, ...values });
  const found = own(await client.getEntity("p", "r"));
  assert.deepEqual({ ...found, bytes: Buffer.from(found.bytes) }, values);
});

tableTest("each level of metadata has its annotations and no others", async (table) => {
  const plain = { ...KEYS, s: "x", b: true, i: 1, d: 1.5 };
  const annotated = {
    ...typed("l", "Int64", "-9223372036854775808"),
    ...typed("t", "DateTime", "2020-01-02T03:04:05.1234567Z"),
    ...typed("g", "Guid", "c9da6455-213d-42c9-9a79-3e9149a57833"),
    ...typed("x", "Binary", "AP8="),
    ...typed("nan", "Double", "NaN"),
    ...typed("low", "Double", "-Infinity"),
  };
  const {
    json: { Timestamp },
    headers: { etag },
  } = await send("POST", table, { ...plain, ...annotated });
  const bare = Object.fromEntries(Object.entries(annotated).filter(([name]) => !name.includes("@")));
  const minimal = { ...plain, ...annotated, Timestamp, "odata.etag": etag };
  const links = {
    "odata.type": `devstoreaccount1.${table}`,
    "odata.id": `${url}/${at(table)}`,
    "odata.editLink": at(table),
  };
  const levels = {
    no: { ...plain, ...bare, Timestamp },
    minimal,
    full: { ...minimal, ...links, ...typed("Timestamp", "DateTime", Timestamp) },
  };
  for (const [level, entity] of Object.entries(levels)) {
    const about = (end) => level !== "no" && { "odata.metadata": `${url}/$metadata#${table}${end}` };
    const one = await send("GET", at(table), "", { headers: accept(level) });
    assert.deepEqual(one.json, { ...about("/@Element"), ...entity });
    assert.ok(one.headers["content-type"].includes(`odata=${level}metadata`));
    assert.ok(one.text.indexOf('"l@odata.type"') < one.text.indexOf('"l":'));
    const list = await send("GET", `${table}?$format=${encodeURIComponent(accept(level).accept)}`);
    assert.deepEqual(list.json, { ...about(""), value: [entity] });
  }
});

tableTest("a value is read by its text and its annotation", async (table) => {
  const as = (type, ...texts) => texts.map((text) => `${text},"v@odata.type":"Edm.${type}"`);
  await expectEach(
    [
      ...Object.entries({
        "3.0": "3.0",
        3: "3",
        "-0.0": "0.0",
        "1e2": "100.0",
        2147483647: "2147483647",
        2147483648: "2147483648.0",
      }),
      ...all("5.0", as("Double", "5", '"5"')),
      ...all("12", as("Int32", "12", '"12"')),
      ...all("false", as("Boolean", "false", '"False"')),
      ...all('""', as("Binary", '""')),
      ...all(
        '"2020-01-02T03:04:05Z"',
        as("DateTime", '"2020-01-02T03:04:05"', '"2020-01-02T03:04:05.000Z"', '"2020-01-02T04:04:05+01:00"'),
      ),
      ...['"1601-01-01T00:00:00Z"', '"9999-12-31T23:59:59.9999999Z"'].flatMap((time) =>
        all(time, as("DateTime", time)),
      ),
      ...all(400, [
        "[]",
        "{}",
        "1e999",
        '"\\ud800"',
        "NaN",
        ...as("Decimal", "1"),
        ...as("String", "1"),
        ...as("Boolean", "1"),
      ]),
      ...all(400, [
        ...as("Int32", "2147483648", "1.5", '"x"'),
        ...as("Int64", '"9223372036854775808"', '""'),
        ...as("Double", '"x"'),
      ]),
      ...all(400, [...as("Guid", '"c9da6455"'), ...as("Binary", '"*"', "1234")]),
      ...all(
        400,
        as("DateTime", '"1600-12-31T23:59:59Z"', '"10000-01-01T00:00:00Z"', '"2021-02-29T00:00:00Z"', "0"),
      ),
    ],
    async (text) => {
      const { status } = await send("PUT", at(table), `{"v":${text}}`);
      return status === 204 ? /"v":(.*)\}$/.exec((await send("GET", at(table))).text)[1] : status;
    },
  );
});

tableTest("a bad body stores nothing, and the service's own members are ignored", async (table) => {
  await expectEach(
    [
      ...all("400 InvalidInput", [
        "",
        "{",
        "[]",
        "null",
        `${JSON.stringify(KEYS)}x`,
        { ...KEYS, RowKey: 1 },
        Buffer.of(255),
      ]),
      ...all("400 PropertiesNeedValue", [{}, { PartitionKey: "p" }, { ...KEYS, PartitionKey: null }]),
      ['{"PartitionKey":"p","RowKey":"r","a":1,"a":2}', "400 DuplicatePropertiesSpecified"],
    ],
    (body) => outcome("POST", table, body),
  );
  assert.deepEqual(await rows(table), []);
  const { json } = await send("POST", table, {
    ...KEYS,
    Timestamp: "2001-01-01T00:00:00Z",
    "odata.etag": "x",
    a: 1,
    A: 2,
  });
  assert.deepEqual([own(json), json.Timestamp > "2002", json["odata.etag"][0]], [{ a: 1, A: 2 }, true, "W"]);
});

tableTest("odd keys survive a URL", async (table, client) => {
  for (const odd of [
    "",
    " ",
    "'",
    "''",
    "a'b",
    "%",
    "%27",
    "a+b c",
    "&=;",
    "(),",
    "',RowKey='",
    "..",
    '"',
    "ü😀",
    "$batch",
  ]) {
    const { headers } = await send("POST", table, { PartitionKey: odd, RowKey: odd });
    assert.equal((await send("GET", headers.location.slice(url.length + 1))).json.RowKey, odd);
    await client.updateEntity({ partitionKey: odd, rowKey: odd, odd }, "Merge");
    assert.equal((await client.getEntity(odd, odd)).odd, odd);
    assert.equal(await outcome("DELETE", at(table, odd, odd), "", { headers: ANY }), "204");
  }
  assert.deepEqual(await rows(table), []);
});
