// One server for all the tests, which each use tables of their own.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import { AzureNamedKeyCredential, TableClient, TableServiceClient } from "@azure/data-tables";

import { Server } from "../../../pkg-scripts/server.js";
import { connect } from "../access/support.js";
import { wire } from "./wire.js";

export const server = await new Server(["--dev"]).start();
export const { url } = server;
export const admin = await connect(url, server.owner);
after(() => admin.close().finally(() => server.remove()));

export const { send, outcome, batch, pages, rows } = wire(url, server.owner);
export const credential = new AzureNamedKeyCredential(server.owner.account, server.owner.key);
export const OPTIONS = { allowInsecureConnection: true, retryOptions: { maxRetries: 0 } };
export const service = new TableServiceClient(url, credential, OPTIONS);
export const KEYS = { PartitionKey: "p", RowKey: "r" };
export const ANY = { "if-match": "*" };

let tables = 0;

/** Runs `body` with the name of a new table, and the SDK's client of it. */
export function tableTest(name, body) {
  test(name, { timeout: 60_000 }, async (t) => {
    const table = `Test${++tables}`;
    assert.equal(await outcome("POST", "Tables", { TableName: table }), "201");
    await body(table, new TableClient(url, table, credential, OPTIONS), t);
  });
}

/** The status and the code with which a call of the SDK fails. */
export const failure = (promise) =>
  promise.then(
    () => "none",
    (error) => `${error.statusCode} ${error.response?.headers.get("x-ms-error-code") ?? error.code}`,
  );

/** Stores entities as the wire has them. */
export async function fill(table, entities) {
  const groups = [];
  for (const entity of entities) {
    const last = groups.at(-1);
    if (last?.length < 100 && last[0].PartitionKey === entity.PartitionKey) last.push(entity);
    else groups.push([entity]);
  }
  for (const group of groups) {
    assert.equal((await batch(group.map((entity) => ["POST", table, entity]))).outcome, "202");
  }
}

export const keysOf = (entities) => entities.map((entity) => `${entity.PartitionKey}/${entity.RowKey}`);

/** Checks each `[input, expected]`, and reports all that are wrong together. */
export async function expectEach(cases, run) {
  const wrong = [];
  for (const [input, expected] of cases) {
    const found = await run(input);
    if (found !== expected) wrong.push({ input: JSON.stringify(input).slice(0, 200), expected, found });
  }
  assert.deepEqual(wrong, []);
}
export const all = (expected, inputs) => inputs.map((input) => [input, expected]);
