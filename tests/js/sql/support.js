import { after, before } from "node:test";

import { Server } from "../../../pkg-scripts/server.js";
import { importFullInNode } from "../support/site.js";

export const tabletide = await importFullInNode();

export async function inMemory(t, options) {
  const db = await tabletide.open("sql", { storage: "memory", ...options });
  t.after(() => db.close());
  return db;
}

/** One server for the tests of a suite. Gives a way to connect to it, which first drops all its tables. */
export function sharedServer() {
  const server = new Server(["--dev", "--test-clock"]);
  before(() => server.start());
  after(() => server.remove());
  return async (t, { tables = {}, ...options } = {}) => {
    const db = await tabletide.connect(server.url, { ...server.owner, ...options });
    t.after(() => db.close());
    for (const name of await db.listTables()) await db.dropTable(name);
    for (const [name, spec] of Object.entries(tables)) await db.createTable(name, spec);
    return db;
  };
}
