import MiniSearch from "/node_modules/minisearch/dist/es/index.js";

import { TOP } from "../../corpus.js";
import { save, saved } from "./saved.js";

// It would copy stored fields into every match before the cut to ten, so the texts are kept beside it.
const OPTIONS = { fields: ["text"], autoVacuum: false };

/** @returns {Promise<import("../../search.js").SearchPeer>} */
export async function connect() {
  const json = await saved();
  const { index: stored, texts } = json ? JSON.parse(json) : { texts: [] };
  const index = stored ? MiniSearch.loadJS(stored, OPTIONS) : new MiniSearch(OPTIONS);
  const top = (options) => async (word) =>
    index
      .search(word, options)
      .slice(0, TOP)
      .map(({ id }) => ({ id, text: texts[id] }));
  return {
    restored: Boolean(json),
    async putMany(documents) {
      index.addAll(documents);
      for (const { id, text } of documents) texts[id] = text;
    },
    term: top({}),
    prefix: top({ prefix: true }),
    fuzzy: top({ fuzzy: 1 }),
    close: () => save({ index, texts }),
  };
}
