import { Server } from "../../../pkg-scripts/server.js";
import { KEY, START, row } from "../behaviour/support.js";
import { importFullInNode } from "../support/site.js";
import { indexOf } from "./shorthand.js";

export * from "./shorthand.js";
export const tabletide = await importFullInNode();

export async function inMemory(t, options) {
  const db = await tabletide.open("search", { storage: "memory", ...options });
  t.after(() => db.close());
  return db;
}

/** A server, and a way to connect to it. Both last as long as the test. */
export async function onServer(t) {
  const [server, clients] = [await new Server(["--dev", "--test-clock"]).start(), []];
  t.after(() => Promise.allSettled(clients.map((db) => db.close())).then(() => server.remove()));
  async function link(options) {
    clients.push(await tabletide.connect(server.url, options));
    return clients.at(-1);
  }
  const sign = (terms) =>
    tabletide.signSas({ ...server.owner, table: "t", permissions: "r", expiresInSeconds: 3600, ...terms });
  return { server, link, sign };
}

/** The ids of a query's hits, in key order unless `options` say otherwise. */
export async function found(table, query, options) {
  const { hits } = await table.search({ query, sort: "$key", limit: 10_000, ...options });
  return hits.map((hit) => hit.row.id);
}

/** A table in memory with one index. The ids of `rows` are their places. */
export async function setUp(t, fields, rows = [], spec = {}) {
  const clock = { now: START };
  const db = await inMemory(t, {
    now: () => clock.now,
    tables: { t: { key: KEY, ...indexOf(fields), ...spec } },
  });
  const table = db.table("t");
  if (rows.length > 0) await table.putMany(rows.map((columns, id) => row(id, columns)));
  return { db, table, clock, find: (query, options) => found(table, query, options) };
}

export const indexStats = async (db) => (await db.stats()).tables[0].searchIndexes;
