// Tables, URLs, and what every response has.

import assert from "node:assert/strict";
import { test } from "node:test";

import { KEYS, all, expectEach, failure, outcome, rows, send, service, tableTest, url } from "./support.js";
import { accept, at, collect } from "./wire.js";

test("a table keeps its name's case, is found in any, and comes back empty", async () => {
  const made = await send("POST", "Tables", { TableName: "MixedCase" });
  assert.deepEqual([made.status, made.headers.location], [201, `${url}/Tables('MixedCase')`]);
  assert.deepEqual(made.json, {
    "odata.metadata": `${url}/$metadata#Tables/@Element`,
    TableName: "MixedCase",
  });
  assert.equal(await outcome("POST", "Tables", { TableName: "mixedcase" }), "409 TableAlreadyExists");
  // The SDK takes that code for success.
  await service.createTable("MIXEDCASE");
  assert.equal((await send("GET", "Tables('mixedCASE')")).json.TableName, "MixedCase");
  assert.equal(await outcome("POST", "mixedcase", KEYS), "201");
  await service.deleteTable("MIXEDcase");
  assert.equal(await outcome("GET", "Tables('MixedCase')"), "404 ResourceNotFound");
  assert.equal(await outcome("DELETE", "Tables('MixedCase')"), "404 ResourceNotFound");
  assert.equal(await outcome("GET", "MixedCase()"), "404 TableNotFound");
  assert.equal(await outcome("POST", "MixedCase", KEYS), "404 TableNotFound");
  const quiet = await send(
    "POST",
    "Tables",
    { TableName: "MixedCase" },
    { headers: { prefer: "return-no-content" } },
  );
  assert.deepEqual(
    [quiet.status, quiet.text, quiet.headers["preference-applied"]],
    [204, "", "return-no-content"],
  );
  assert.deepEqual(await rows("MixedCase"), []);
});

test("a table's name is 3 to 63 letters and digits", async () => {
  await expectEach(
    [
      ...all("201", ["ab1", "a".repeat(63)]),
      ...all("400 OutOfRangeInput", ["", "ab", "a".repeat(64)]),
      ...all("400 InvalidResourceName", ["1ab", "a-b", "a_b", "a b", "äbc", "tables", "Tables"]),
    ],
    (TableName) => outcome("POST", "Tables", { TableName }),
  );
  assert.equal(await failure(service.createTable("a-b")), "400 InvalidResourceName");
  assert.match((await send("GET", "a-b()")).text, /The specified resource name contains invalid characters/);
  assert.match((await send("GET", "ab()")).text, /name length is not within the permissible limits/);
  await expectEach(
    all(400, ["", "{}", "[]", '{"TableName":5}']),
    async (body) => (await send("POST", "Tables", body)).status,
  );
});

test("tables are listed in order, filtered and in pages", async () => {
  const names = ["listA", "listb", "listC", "listd", "listE"];
  for (const name of names.toReversed()) await service.createTable(name);
  const list = (filter) => service.listTables({ queryOptions: { filter } });
  const paged = await collect(list("TableName ge 'list' and TableName lt 'lisu'").byPage({ maxPageSize: 2 }));
  assert.deepEqual(
    paged.map((page) => page.map(({ name }) => name)),
    [names.slice(0, 2), names.slice(2, 4), names.slice(4)],
  );
  const path = "Tables?$filter=TableName+eq+'listC'";
  assert.deepEqual((await send("GET", path, "", { headers: accept("no") })).json, {
    value: [{ TableName: "listC" }],
  });
  assert.deepEqual((await send("GET", path, "", { headers: accept("full") })).json, {
    "odata.metadata": `${url}/$metadata#Tables`,
    value: [
      {
        "odata.type": "devstoreaccount1.Tables",
        "odata.id": `${url}/Tables('listC')`,
        "odata.editLink": "Tables('listC')",
        TableName: "listC",
      },
    ],
  });
  assert.equal(await outcome("GET", "Tables?$filter=TableName+eq"), "400 InvalidInput");
});

tableTest("a URL may be spelled in each way that SDKs spell it", async (table) => {
  await send("POST", table, KEYS);
  const lists = [
    table,
    `${table}()`,
    `${table}/`,
    `${table}()?%24filter=RowKey+eq+%27r%27`,
    `${table}?$filter=&$select=`,
  ];
  await expectEach(all(1, lists), async (path) => (await send("GET", path)).json.value?.length);
  await expectEach(
    [
      ...all(200, [
        "(PartitionKey=%27p%27,RowKey=%27r%27)",
        "(PartitionKey='p',%20RowKey='r')",
        "(RowKey='r',PartitionKey='p')",
      ]),
      ...all(400, [
        "(",
        "('p')",
        "(PartitionKey='p')",
        "(PartitionKey='p',PartitionKey='p')",
        "(PartitionKey=p,RowKey=r)",
      ]),
      ...all(400, [
        "(PartitionKey='p',RowKey='r'",
        "(PartitionKey='p',RowKey='%ff')",
        "(PartitionKey='p',RowKey='r',x='')",
      ]),
    ],
    async (keys) => (await send("GET", table + keys)).status,
  );
  assert.equal(await outcome("GET", table, "", { root: "/another" }), "400 InvalidUri");
  await expectEach(
    all("405 UnsupportedHttpVerb", [
      ["PUT", table],
      ["DELETE", table],
      ["POST", at(table)],
      ["PUT", "Tables"],
      ["GET", "$batch"],
    ]),
    ([method, path]) => outcome(method, path, KEYS),
  );
});

tableTest("the account may be the host's first label", async (table) => {
  const host = "devstoreaccount1.table.example.test";
  const made = await send("POST", table, KEYS, { root: "", headers: { host } });
  assert.deepEqual([made.status, made.headers.location], [201, `http://${host}/${at(table)}`]);
  assert.equal(made.json["odata.metadata"], `http://${host}/$metadata#${table}/@Element`);
  const replica = { root: "", headers: { host: host.replace(".", "-secondary.") } };
  assert.equal(await outcome("GET", at(table), "", replica), "200");
  assert.equal((await send("PUT", at(table), {}, replica)).status, 403);
});

tableTest("the account's URL works on a host that is named like the account", async (table) => {
  // As with the default account at https://tabletide.example.com/tabletide.
  assert.equal(
    await outcome("POST", table, KEYS, { headers: { host: "devstoreaccount1.example.test" } }),
    "201",
  );
});

tableTest("an error has Azure's form, and every response its headers", async (table) => {
  const headers = { "x-ms-version": "2020-12-06", "x-ms-client-request-id": "mine" };
  const [good, bad] = [
    await send("GET", table, "", { headers }),
    await send("GET", at(table), "", { headers }),
  ];
  for (const answer of [good, bad]) {
    for (const name in headers) assert.equal(answer.headers[name], headers[name]);
    assert.match(
      answer.headers["content-type"],
      /^application\/json;odata=minimalmetadata;streaming=true;charset=utf-8$/,
    );
    assert.ok(Date.parse(answer.headers.date));
  }
  const [id, { value }] = [bad.headers["x-ms-request-id"], bad.json["odata.error"].message];
  assert.notEqual(id, good.headers["x-ms-request-id"]);
  assert.deepEqual(bad.json, {
    "odata.error": { code: "ResourceNotFound", message: { lang: "en-US", value } },
  });
  assert.match(
    value,
    new RegExp(`^The specified resource does not exist.*\nRequestId:${id}\nTime:\\d{4}-.*Z$`),
  );
  const atom = "application/atom+xml";
  assert.equal(await outcome("GET", table, "", { headers: { accept: atom } }), "415 AtomFormatNotSupported");
  assert.equal(
    await outcome("POST", table, KEYS, { headers: { accept: atom } }),
    "415 AtomFormatNotSupported",
  );
  assert.deepEqual(await rows(table), []);
});
