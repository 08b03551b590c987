// Entity group transactions.

import assert from "node:assert/strict";

import {
  ANY,
  KEYS,
  all,
  batch,
  expectEach,
  fill,
  keysOf,
  outcome,
  rows,
  send,
  tableTest,
  url,
} from "./support.js";
import { MULTIPART, at, changeset, padded, times } from "./wire.js";

const insert = (table, RowKey, more) => ["POST", table, { ...KEYS, RowKey, ...more }];

tableTest("the SDK's transaction makes each kind of change", async (table, client) => {
  await fill(
    table,
    ["b", "c", "d", "e"].map((RowKey) => ({ ...KEYS, RowKey, old: 1 })),
  );
  const entity = (rowKey) => ({ partitionKey: "p", rowKey, fresh: 1 });
  const result = await client.submitTransaction([
    ["create", entity("a")],
    ["update", entity("b"), "Merge", { etag: (await client.getEntity("p", "b")).etag }],
    ["update", entity("c"), "Replace"],
    ["delete", entity("d")],
    ["upsert", entity("e"), "Merge"],
    ["upsert", entity("f"), "Replace"],
  ]);
  const stored = await rows(table);
  assert.deepEqual(
    stored.map((it) => [it.RowKey, it.old, it.fresh].join()),
    ["a,,1", "b,1,1", "c,,1", "e,1,1", "f,,1"],
  );
  assert.deepEqual(
    result.subResponses.map(({ status }) => status),
    times(6, () => 204),
  );
  assert.deepEqual(
    result.subResponses.flatMap(({ etag }) => etag ?? []),
    stored.map((it) => it["odata.etag"]),
  );
  assert.equal(result.getResponseForEntity("a").etag, stored[0]["odata.etag"]);
  await assert.rejects(
    client.submitTransaction([
      ["create", entity("z")],
      ["create", entity("a")],
    ]),
    {
      statusCode: 409,
      code: "EntityAlreadyExists",
      message: /^1:The specified entity already exists/,
    },
  );
  assert.deepEqual(await rows(table), stored);
});

tableTest("the answer has a part for each operation, in order", async (table) => {
  const { headers, statuses, text } = await batch([
    insert(table, "a", { text: "\r\n--cs--\r\n--b--" }),
    [...insert(table.toLowerCase(), "b"), { Prefer: "return-no-content" }],
    ["POST", at(table, "p", "c"), {}, { "X-HTTP-Method": "MERGE" }],
  ]);
  assert.match(headers["content-type"], /^multipart\/mixed; boundary=batchresponse_/);
  assert.ok(text.endsWith(`--${headers["content-type"].split("=")[1]}--\r\n`));
  assert.match(text, /boundary=changesetresponse_/);
  assert.deepEqual(statuses, [201, 204, 204]);
  assert.deepEqual(text.match(/(?<=^Content-ID: ).*/gm), ["0", "1", "2"]);
  assert.deepEqual(
    text.match(/(?<=^Location: ).*/gm),
    ["a", "b"].map((row) => `${url}/${at(table, "p", row)}`),
  );
  assert.equal((await rows(table))[0].text, "\r\n--cs--\r\n--b--");
  const empty = await batch([]);
  assert.deepEqual([empty.outcome, empty.statuses], ["202", []]);
});

tableTest("a failure is one part that has its position, and nothing is stored", async (table) => {
  await send("POST", table, KEYS);
  await send("POST", "Tables", { TableName: `${table}b` });
  const before = await rows(table);
  await expectEach(
    [
      [insert(table, "r"), "409 EntityAlreadyExists at 2"],
      [["PUT", at(table), {}, { "If-Match": 'W/"old"' }], "412 UpdateConditionNotSatisfied at 2"],
      ...all(
        "404 ResourceNotFound at 2",
        ["PUT", "MERGE", "DELETE"].map((method) => [method, at(table, "p", "none"), {}, ANY]),
      ),
      [["DELETE", at(table)], "400 MissingRequiredHeader at 2"],
      ...all("400 InvalidDuplicateRow at 2", [insert(table, "a"), ["DELETE", at(table, "p", "b"), "", ANY]]),
      [insert(table, "c", { PartitionKey: "q" }), "400 CommandsInBatchActOnDifferentPartitions at 2"],
      [insert(table, "c", { "a-b": 1 }), "400 PropertyNameInvalid at 2"],
      ...all("400 InvalidInput at 2", [
        insert(`${table}b`, "c"),
        ["POST", table, "{"],
        ["POST", "Tables", { TableName: "abc" }],
      ]),
      [["GET", at(table)], "405 UnsupportedHttpVerb at 2"],
    ],
    async (last) => (await batch([insert(table, "a"), insert(table, "b"), last])).outcome,
  );
  assert.equal((await batch([insert("Missing", "a")])).outcome, "404 TableNotFound at 0");
  assert.deepEqual([await rows(table), await rows(`${table}b`)], [before, []]);
});

tableTest("a batch takes 100 operations and 4 MiB", async (table) => {
  const inserts = (count, more) =>
    times(count, (n) => [...insert(table, padded(n), more), { Prefer: "return-no-content" }]);
  assert.match((await batch(inserts(101))).outcome, /^400 InvalidInput at \d+$/);
  const body = changeset(url, inserts(100, { a: "x".repeat(20_800), b: "x".repeat(20_800) }));
  assert.equal((await batch(body.padEnd((4 << 20) + 1))).outcome, "413 RequestBodyTooLarge");
  assert.deepEqual(await rows(table), []);
  assert.deepEqual(
    (await batch(body.padEnd(4 << 20))).statuses,
    times(100, () => 204),
  );
  assert.equal((await rows(table, { $select: "RowKey" })).length, 100);
});

tableTest("a batch may name the account in its host", async (table) => {
  const host = "devstoreaccount1.table.example.test";
  const body = changeset(`http://${host}`, [insert(table, "a")]);
  const { text } = await send("POST", "$batch", body, { root: "", headers: { ...MULTIPART, host } });
  assert.ok(text.includes(`Location: http://${host}/${at(table, "p", "a")}`), text);
  assert.deepEqual(keysOf(await rows(table)), ["p/a"]);
});

tableTest("a batch may be one read instead", async (table) => {
  await send("POST", table, { ...KEYS, a: 1 });
  const alone = (line) =>
    batch(`--b\r\nContent-Type: application/http\r\n\r\n${line} HTTP/1.1\r\n\r\n{}\r\n--b--\r\n`);
  const { statuses, text } = await alone(`GET ${url}/${at(table)}`);
  assert.deepEqual([statuses, JSON.parse(/^\{.*/m.exec(text)[0]).a], [[200], 1]);
  assert.deepEqual((await alone(`GET ${url}/${at(table, "p", "none")}`)).statuses, [404]);
  assert.equal((await alone(`PUT ${url}/${at(table)}`)).outcome, "400 InvalidInput");
});

tableTest("a malformed batch, or one cut short anywhere, stores nothing", async (table) => {
  const body = changeset(url, [insert(table, "a"), insert(table, "b")]);
  const cuts = times(body.length - 2, (length) => body.slice(0, length));
  const twice = body.replace("--b--\r\n", changeset(url, [insert(table, "c")]));
  const broken = [
    twice,
    body.replace("--cs--", ""),
    body.replace(" HTTP/1.1", ""),
    body.replace("Content-ID:", "no colon"),
  ];
  await expectEach(
    all("400 InvalidInput", [...cuts, ...broken]),
    async (text) => (await batch(text)).outcome,
  );
  assert.equal(await outcome("POST", "$batch", body), "400 InvalidInput");
  assert.deepEqual(await rows(table), []);
  await batch(body);
  assert.deepEqual(keysOf(await rows(table)), ["p/a", "p/b"]);
});
