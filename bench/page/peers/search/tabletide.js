import { open } from "/tabletide/full-browser.js";

import { TOP } from "../../corpus.js";

/** @returns {Promise<import("../../search.js").SearchPeer>} */
export async function connect() {
  const db = await open("bench", {
    tables: { documents: { key: { id: "integer" }, searchIndexes: { words: { fields: { text: "text" } } } } },
  });
  const table = db.table("documents");
  const top = async (query) => (await table.search({ query, limit: TOP })).hits.map((hit) => hit.row);
  return {
    db,
    putMany: (documents) => table.putMany(documents),
    term: (value) => top({ term: { field: "text", value } }),
    prefix: (value) => top({ prefix: { field: "text", value } }),
    fuzzy: (value) => top({ fuzzy: { field: "text", value, distance: 1 } }),
    close: () => db.close(),
  };
}
