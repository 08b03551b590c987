import { startSqlite } from "./sqlite-client.js";

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS rows (p TEXT, r TEXT, tag INTEGER, score INTEGER, json TEXT, PRIMARY KEY (p, r)) WITHOUT ROWID;
  CREATE INDEX IF NOT EXISTS by_tag ON rows (tag);
`;
const SQL = {
  putMany:
    "INSERT OR REPLACE INTO rows SELECT value ->> 'p', value ->> 'r', value ->> 'tag', value ->> 'score', value FROM json_each(?)",
  put: "INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?)",
  get: "SELECT json FROM rows WHERE p = ? AND r = ?",
  range: "SELECT group_concat(json) FROM rows WHERE p = ? AND r BETWEEN ? AND ?",
  byTag: "SELECT group_concat(json) FROM rows WHERE tag = ?",
  byScore: "SELECT group_concat(json) FROM rows WHERE score = ?",
  all: "SELECT group_concat(json) FROM rows",
};

/** @returns {Promise<import("../store.js").Peer>} */
export async function connect() {
  const { run, rows } = await startSqlite(SCHEMA, SQL);
  return {
    putMany: (many) => run("putMany", JSON.stringify(many)),
    put: (row) => run("put", row.p, row.r, row.tag, row.score, JSON.stringify(row)),
    get: async ({ p, r }) => (await rows("get", p, r))[0],
    range: (p, first, last) => rows("range", p, first, last),
    byTag: (tag) => rows("byTag", tag),
    byScore: (score) => rows("byScore", score),
    all: () => rows("all"),
    close: () => run("close"),
  };
}
