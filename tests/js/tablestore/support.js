// One server for all the tests, which each use tables of their own.

import { after, test } from "node:test";

import { Server } from "../../../pkg-scripts/server.js";
import { tabletide } from "../search/support.js";
import { ALL, createCatalogue, returning } from "./catalogue.js";
import { clientOf } from "./client.js";

export * from "./client.js";

export const server = await new Server(["--dev", "--cors-origin", "*"]).start();
after(() => server.remove());

export const { call, send, table: tableNamed, create } = clientOf(server);
export const timeout = 60_000;
export const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

export const catalogue = await createCatalogue(create);
export const search = (searchQuery, { indexName = "flat", columnToGet = returning("NONE") } = {}) =>
  catalogue.on("search", { indexName, columnToGet, searchQuery: { query: ALL, ...searchQuery } });

let names = 0;
export const newName = () => `test_${++names}`;

/** Runs `body` with a new table, whose key is `p` and `id` unless `spec` has another. */
export function tableTest(name, spec, body) {
  test(name, { timeout }, async (t) => body(await create(newName(), spec), t));
}

export async function nativeClient(t) {
  const db = await tabletide.connect(server.url, server.owner);
  t.after(() => db.close());
  return db;
}
