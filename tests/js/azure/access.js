// Keys, tokens and stored policies, on each route.

import assert from "node:assert/strict";

import { AzureSASCredential, TableClient, generateAccountSas, generateTableSas } from "@azure/data-tables";

import {
  ANY,
  KEYS,
  OPTIONS,
  all,
  batch,
  credential,
  expectEach,
  failure,
  fill,
  keysOf,
  outcome,
  rows,
  send,
  server,
  tableTest,
  url,
} from "./support.js";
import { at, collect, wire } from "./wire.js";

const inMinutes = (minutes) => new Date(Date.now() + minutes * 60_000);
const LETTERS = { r: "query", a: "add", u: "update", d: "delete", w: "write", l: "list" };
const rights = (letters) => Object.fromEntries([...letters].map((letter) => [LETTERS[letter], true]));
const tableSas = (table, letters, terms) =>
  generateTableSas(table, credential, { permissions: rights(letters), expiresOn: inMinutes(60), ...terms });
const accountSas = (resourceTypes, letters, terms) =>
  generateAccountSas(credential, {
    resourceTypes,
    permissions: rights(letters),
    expiresOn: inMinutes(60),
    ...terms,
  });
const PROPERTIES = "?restype=service&comp=properties";

tableTest("SharedKey and SharedKeyLite need the key and a recent date", async (table) => {
  const stranger = wire(url, { ...server.owner, key: btoa("another".padEnd(64)) });
  for (const scheme of ["SharedKey", "SharedKeyLite"]) {
    assert.equal(await outcome("PUT", at(table, "a b", "é"), {}, { scheme }), "204");
    assert.equal(await outcome("GET", `${table}?timeout=5&comp=acl`, "", { scheme }), "200");
    assert.equal(await stranger.outcome("GET", table, "", { scheme }), "403 AuthenticationFailed");
    await expectEach([...all("200", [-14, 14]), ...all("403 AuthenticationFailed", [-16, 16])], (minutes) =>
      outcome("GET", table, "", { scheme, headers: { "x-ms-date": inMinutes(minutes).toUTCString() } }),
    );
  }
  assert.equal(await outcome("GET", table, "", { token: "" }), "403 AuthenticationFailed");
});

tableTest("each operation needs its permissions, alone and in a batch", async (table) => {
  const operations = [
    ["a", "POST", table, { ...KEYS, RowKey: "new" }],
    ["u", "PUT", at(table), {}, ANY],
    ["u", "MERGE", at(table), {}, ANY],
    ["au", "PUT", at(table), {}],
    ["au", "MERGE", at(table), {}],
    ["d", "DELETE", at(table), "", ANY],
    ["r", "GET", at(table)],
    ["r", "GET", table],
  ];
  for (const sign of [(letters) => tableSas(table, letters), (letters) => accountSas("o", letters)]) {
    for (const [needs, method, path, body, headers] of operations) {
      const alone = (token) => outcome(method, path, body, { token, headers });
      const batched = async (token) => (await batch([[method, path, body, headers]], { token })).outcome;
      for (const run of method === "GET" ? [alone] : [alone, batched]) {
        await send("PUT", at(table), {});
        await send("DELETE", at(table, "p", "new"), "", { headers: ANY });
        for (const letter of needs) {
          assert.match(
            await run(sign("raud".replace(letter, ""))),
            /^403 AuthorizationPermissionMismatch/,
            `${method} without ${letter}`,
          );
        }
        assert.match(await run(sign(needs)), /^20\d$/, `${method} with ${needs}`);
      }
    }
  }
});

tableTest("a table's token reaches nothing else", async (table) => {
  const [token, other] = [tableSas(table, "raud"), `${table}b`];
  await send("POST", "Tables", { TableName: other });
  const requests = [
    ["GET", other],
    ["GET", "Missing"],
    ["PUT", at(other), {}],
    ["GET", "Tables"],
    ["POST", "Tables", { TableName: "abc" }],
    ["DELETE", `Tables('${table}')`],
    ["GET", `${table}?comp=acl`],
    ["PUT", `${table}?comp=acl`],
    ["GET", PROPERTIES],
  ];
  await expectEach(
    all(403, requests),
    async ([method, path, body]) => (await send(method, path, body, { token })).status,
  );
  assert.match((await batch([["PUT", at(other), {}]], { token })).outcome, /^403 /);
  assert.equal(
    await outcome("GET", other, "", { token: token.replace(table, other) }),
    "403 AuthenticationFailed",
  );
  assert.deepEqual([await rows(other), await rows(table.toUpperCase(), {}, { token })], [[], []]);
});

tableTest("a token's range bounds the pair of keys on every route", async (table) => {
  const entities = [..."abcde"].flatMap((PartitionKey) =>
    [..."123"].map((RowKey) => ({ PartitionKey, RowKey })),
  );
  await fill(table, entities);
  const token = tableSas(table, "raud", {
    startPartitionKey: "b",
    startRowKey: "2",
    endPartitionKey: "d",
    endRowKey: "2",
  });
  const inside = ["b/2", "b/3", "c/1", "c/2", "c/3", "d/1", "d/2"];
  const client = new TableClient(url, table, new AzureSASCredential(token), OPTIONS);
  const listed = (await collect(client.listEntities().byPage({ maxPageSize: 2 }))).flat();
  assert.deepEqual(
    listed.map((it) => `${it.partitionKey}/${it.rowKey}`),
    inside,
  );
  assert.deepEqual(
    keysOf(await rows(table, { $filter: "PartitionKey eq 'a' or RowKey eq '1'" }, { token })),
    ["c/1", "d/1"],
  );
  // A position from a wider reader must not widen this one.
  const NextPartitionKey = (await send("GET", `${table}?$top=1`)).headers[
    "x-ms-continuation-nextpartitionkey"
  ];
  const resumed = await send("GET", `${table}?${new URLSearchParams({ NextPartitionKey })}`, "", { token });
  if (resumed.status !== 400) assert.deepEqual(keysOf(resumed.json.value), inside);

  const before = await rows(table);
  for (const [p, r] of ["a3", "b1", "d3", "e1"]) {
    const writes = [
      ["POST", table, { PartitionKey: p, RowKey: `${r}x` }],
      ...["PUT", "MERGE", "DELETE"].map((method) => [method, at(table, p, r), {}, ANY]),
    ];
    await expectEach(
      all("403 AuthorizationFailure", [...writes, ["GET", at(table, p, r)]]),
      ([method, path, body, headers]) => outcome(method, path, body, { token, headers }),
    );
    await expectEach(
      all("403 AuthorizationFailure at 0", writes),
      async (write) => (await batch([write], { token })).outcome,
    );
  }
  const straddling = ["2", "1"].map((row) => ["PUT", at(table, "b", row), { changed: true }]);
  assert.equal((await batch(straddling, { token })).outcome, "403 AuthorizationFailure at 1");
  const read = (path) =>
    batch(`--b\r\nContent-Type: application/http\r\n\r\nGET ${url}/${path} HTTP/1.1\r\n\r\n--b--\r\n`, {
      token,
    });
  assert.deepEqual((await read(at(table, "a", "1"))).statuses, [403]);
  assert.deepEqual(keysOf(JSON.parse(/^\{.*/m.exec((await read(table)).text)[0]).value), inside);
  assert.deepEqual(await rows(table), before);
  assert.equal(
    (await client.submitTransaction([["create", { partitionKey: "c", rowKey: "9" }]])).status,
    202,
  );
  assert.equal(await outcome("GET", at(table, "c", "9"), "", { token }), "200");
});

tableTest("a token's times, address, protocol and service count", (table) =>
  expectEach(
    [
      [
        tableSas(table, "r", {
          startsOn: inMinutes(-1),
          protocol: "https,http",
          ipRange: { start: "127.0.0.1" },
        }),
        "200",
      ],
      [tableSas(table, "r", { expiresOn: inMinutes(-1) }), "403 AuthenticationFailed"],
      [tableSas(table, "r", { startsOn: inMinutes(30) }), "403 AuthenticationFailed"],
      [tableSas(table, "r").replace("sp=r", "sp=ra"), "403 AuthenticationFailed"],
      [tableSas(table, "r", { protocol: "https" }), "403 AuthorizationProtocolMismatch"],
      [
        tableSas(table, "r", { ipRange: { start: "127.0.0.2", end: "127.0.0.9" } }),
        "403 AuthorizationSourceIPMismatch",
      ],
      [accountSas("o", "r", { services: { blob: true } }), "403 AuthorizationServiceMismatch"],
      [accountSas("sc", "r"), "403 AuthorizationResourceTypeMismatch"],
    ],
    (token) => outcome("GET", table, "", { token }),
  ),
);

tableTest("an account's token reaches tables and the service by its resource types", async (table) => {
  for (const [type, letter, status, method, path, body] of [
    ["c", "w", "201", "POST", "Tables", { TableName: `${table}b` }],
    ["c", "l", "200", "GET", "Tables"],
    ["s", "l", "200", "GET", "Tables"],
    ["c", "d", "204", "DELETE", `Tables('${table}b')`],
    ["s", "r", "200", "GET", PROPERTIES],
    ["s", "w", "202", "PUT", PROPERTIES, "<StorageServiceProperties/>"],
  ]) {
    const run = (...terms) => outcome(method, path, body, { token: accountSas(...terms) });
    assert.equal(await run("o", letter), "403 AuthorizationResourceTypeMismatch");
    assert.equal(await run("sco", "rwdlau".replace(letter, "")), "403 AuthorizationPermissionMismatch");
    assert.equal(await run(type, letter), status);
  }
  assert.equal(
    (await send("GET", `${table}?comp=acl`, "", { token: accountSas("sco", "rwdlau") })).status,
    403,
  );
});

tableTest("a token follows its stored policy at once", async (table, client) => {
  const allow = (permission, id = "crew") =>
    client.setAccessPolicy([{ id, accessPolicy: { permission, expiry: inMinutes(60) } }]);
  const token = generateTableSas(table, credential, { identifier: "crew" });
  const holder = new TableClient(url, table, new AzureSASCredential(token), OPTIONS);
  const write = () => failure(holder.upsertEntity({ partitionKey: "p", rowKey: "r" }));
  await allow("r");
  assert.equal(await write(), "403 AuthorizationPermissionMismatch");
  await allow("au");
  assert.equal(await write(), "none");
  assert.equal(
    (await send("PUT", at(table), {}, { token: tableSas(table, "au", { identifier: "crew" }) })).status,
    400,
  );
  await allow("au", "renamed");
  assert.equal(await write(), "403 AuthenticationFailed");
});
