import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { test } from "node:test";

import { stage } from "../access/support.js";
import {
  IGNORE,
  INVALID,
  KEY,
  UNSUPPORTED,
  bodyOf,
  clientOf,
  failure,
  md5,
  send,
  server,
  signedLines,
  tableTest,
  timeout,
} from "./support.js";

const [EMPTY, REFUSED] = [Buffer.of(), "403 OTSAuthFailed"];

tableTest(
  "a request needs the account's signature, a recent date and its body's digest",
  {},
  async (table) => {
    const body = bodyOf("putRow", {
      tableName: table.name,
      primaryKey: table.keyOf(KEY),
      attributeColumns: [],
      condition: IGNORE,
    });
    const outcome = async (options) => (await send("PutRow", body, options)).outcome;
    for (const wrong of [{ key: "wrong" }, { account: "other" }]) {
      assert.equal(
        await failure(
          clientOf(server, { ...server.owner, ...wrong })
            .table(table.name)
            .put(KEY),
        ),
        REFUSED,
      );
    }
    for (const tampered of [
      { "x-ots-signature": "" },
      { "x-ots-instancename": "other" },
      { "x-ots-signaturev4": "AAAA" },
    ]) {
      assert.equal(await outcome({ tampered }), REFUSED);
    }
    for (const date of [new Date(Date.now() - 16 * 60_000).toISOString(), "yesterday"]) {
      assert.equal(await outcome({ signed: { "x-ots-date": date } }), REFUSED);
    }
    assert.equal(await outcome({ signed: { "x-ots-contentmd5": md5("other") } }), INVALID);
    assert.equal(await outcome({ method: "PUT" }), "405 OTSMethodNotAllowed");
    assert.deepEqual(await table.rows(), []);
    assert.equal(await outcome(), "200");
  },
);

test("answers and errors are signed", async () => {
  const { account, key } = server.owner;
  // The last is refused before its body is read.
  const requests = { ListTable: EMPTY, DescribeTable: EMPTY, PutRow: Buffer.alloc(33 << 20) };
  for (const [operation, body] of Object.entries(requests)) {
    const { headers, bytes } = await send(operation, body);
    const signature = createHmac("sha1", key)
      .update(`${signedLines(headers)}/${operation}`)
      .digest("base64");
    assert.equal(headers.authorization, `OTS ${account}:${signature}`);
    assert.equal(headers["x-ots-contentmd5"], md5(bytes));
    assert.match(headers["x-ots-date"], /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/);
  }
});

test("an operation that is not supported is named, and a body has at most 5 MB", async () => {
  for (const operation of ["CreateTunnel", "PutTimeseriesData", "AddDefinedColumn"]) {
    const { outcome, message } = await send(operation, EMPTY);
    assert.deepEqual([outcome, message], [UNSUPPORTED, `Unsupported operation: '${operation}'.`]);
  }
  assert.equal((await send("PutRow", Buffer.alloc((5 << 20) + 1))).outcome, "413 OTSRequestBodyTooLarge");
});

test(
  "a server with keys of its own keeps what only this protocol knows across a restart",
  { timeout },
  async (t) => {
    const { server } = await stage(t);
    const table = await clientOf(server).create("kept", { defined: { n: "INTEGER" } });
    await table.put({ ...KEY, n: 1n });
    await server.stop("SIGKILL");
    await server.start();
    assert.equal((await table.on("describeTable")).tableMeta.definedColumn[0].name, "n");
    assert.deepEqual(await table.rows(), [{ ...KEY, n: 1n }]);
  },
);
