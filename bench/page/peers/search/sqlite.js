// FTS5, which has no fuzzy query.

import { TOP } from "../../corpus.js";
import { asJson, startSqlite } from "../sqlite-client.js";

// Its fastest tokenizer is enough for this text.
const SCHEMA = "CREATE VIRTUAL TABLE IF NOT EXISTS documents USING fts5 (text, tokenize = 'ascii')";
const SQL = {
  putMany: "INSERT INTO documents (rowid, text) SELECT value ->> 'id', value ->> 'text' FROM json_each(?)",
  // Only the best ten have their text read.
  top: asJson(
    ["id", "text"],
    `SELECT id, text
     FROM (SELECT rowid AS id FROM documents WHERE documents MATCH ? ORDER BY bm25(documents) LIMIT ${TOP})
     CROSS JOIN documents ON documents.rowid = id`,
  ),
};

/** @returns {Promise<import("../../search.js").SearchPeer>} */
export async function connect() {
  const { run, rows } = await startSqlite(SCHEMA, SQL);
  return {
    putMany: (documents) => run("putMany", JSON.stringify(documents)),
    term: (word) => rows("top", `"${word}"`),
    prefix: (start) => rows("top", `"${start}"*`),
    close: () => run("close"),
  };
}
