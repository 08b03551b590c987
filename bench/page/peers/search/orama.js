import * as orama from "/node_modules/@orama/orama/dist/browser/index.js";

import { TOP } from "../../corpus.js";
import { save, saved } from "./saved.js";

/** @returns {Promise<import("../../search.js").SearchPeer>} */
export async function connect() {
  // Sorting by field is not needed, and slows its build.
  const [index, json] = [
    orama.create({ schema: { text: "string" }, sort: { enabled: false } }),
    await saved(),
  ];
  if (json) orama.load(index, JSON.parse(json));
  const top = (options) => async (term) =>
    (await orama.search(index, { term, limit: TOP, ...options })).hits.map(({ id, document }) => ({
      id: Number(id),
      text: document.text,
    }));
  return {
    restored: Boolean(json),
    // With a tolerance of 1, it does not find "someone" for "symeone".
    roughFuzzy: true,
    putMany: async (documents) =>
      orama.insertMultiple(
        index,
        documents.map(({ id, text }) => ({ id: String(id), text })),
        documents.length,
      ),
    term: top({ exact: true }),
    prefix: top({}),
    fuzzy: top({ tolerance: 1 }),
    close: () => save(orama.save(index)),
  };
}
