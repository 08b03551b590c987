// Full-text search: build and query, and after a restart of the browser, open and query.

import { checker, loadCorpus, queriesOf } from "./corpus.js";
import { timed, watchMemory } from "./data.js";
import { bulkLoad, connect, oneByOne } from "./store.js";

/**
 * @typedef {import("./corpus.js").Document} Document
 * @typedef {object} SearchPeer
 * @property {(documents: Document[]) => Promise<unknown>} putMany
 * @property {(word: string) => Promise<Document[]>} term The best ten. So are `prefix` and `fuzzy`.
 * @property {() => Promise<unknown>} close Not timed, though a peer that lives in memory saves itself here.
 * @property {boolean} [restored] False if such a peer had been too large to save.
 * @property {boolean} [roughFuzzy] Its fuzzy query may miss matches, and takes the word as a prefix too.
 */

const REOPENED = { term: "reopenedTerm", prefix: "reopenedPrefix", fuzzy: "reopenedFuzzy" };

/** @param {SearchPeer} peer @returns {Promise<Record<string, number>>} */
async function runQueries(peer, queries, documentOf, rows) {
  const [times, found] = [{}, {}];
  for (const kind of Object.keys(queries).filter((kind) => peer[kind]))
    [times[kind], found[kind]] = await oneByOne(queries[kind], peer[kind]);
  const check = checker(documentOf, rows);
  for (const [kind, answers] of Object.entries(found))
    answers.forEach((hits, at) => check(kind, queries[kind][at], hits, kind === "fuzzy" && peer.roughFuzzy));
  return times;
}

/** @param {string} name @param {{ rows: number }} size @returns {Promise<Record<string, number>>} */
export async function write(name, { rows }) {
  const [memory, documentOf] = [watchMemory(), await loadCorpus()];
  const [peer, queries] = [await connect(`search/${name}`), queriesOf(documentOf, rows)];
  const load = await bulkLoad(rows, documentOf, peer.putMany);
  // Ours indexes what is new, and commits that, before it answers.
  const [first] = await timed(() => peer.term(queries.term[0]));
  const times = { build: load + first, ...(await runQueries(peer, queries, documentOf, rows)) };
  await peer.close();
  return peer.db ? { ...times, writeMemory: memory() } : times;
}

/** @param {string} name @param {{ rows: number }} size @returns {Promise<Record<string, number>>} */
export async function read(name, { rows }) {
  const [memory, documentOf] = [watchMemory(), await loadCorpus()];
  const queries = queriesOf(documentOf, rows);
  let peer;
  const [reopen, first] = await timed(async () =>
    (peer = await connect(`search/${name}`)).term(queries.term[0]),
  );
  if (peer.restored === false) return {};
  const times = { reopen };
  for (const [kind, time] of Object.entries(await runQueries(peer, queries, documentOf, rows)))
    times[REOPENED[kind]] = time;
  checker(documentOf, rows)("term", queries.term[0], first);
  if (peer.db) {
    times.readMemory = memory();
    times.cacheLimit = (await peer.db.stats()).cache.limitBytes / 1e6;
  }
  return times;
}
