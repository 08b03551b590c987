// Random writes, expiry, compactions and restarts, on a table and on a map of cells.

import { KEY, times } from "../../behaviour/support.js";
import { checkRandomSearch } from "./check.js";
import { FIELDS, PARTITIONS, compareKeys, dice, indexed, randomColumns } from "./rows.js";

/** Far ahead, so that a server that has just restarted expires nothing by its real clock. */
export const START = 4_000_000_000_000;
export const TABLES = { t: { key: KEY, ttlSeconds: 200, searchIndexes: { all: { fields: FIELDS } } } };
/** It does not divide the TTL, so no cell is ever within a few milliseconds of expiring. */
const TICK = 7000;

export class ModelTable {
  #rows = new Map();

  put({ p, id, ...columns }, now) {
    this.delete({ p, id });
    this.merge({ p, id, ...columns }, now);
  }

  /** The key columns stand for the row's last write. */
  merge(row, now) {
    const cells = Object.entries(row).map(([name, value]) => [name, { value, written: now }]);
    this.#rows.set(row.p + row.id, new Map([...(this.#rows.get(row.p + row.id) ?? []), ...cells]));
  }

  delete({ p, id }) {
    this.#rows.delete(p + id);
  }

  documents(now) {
    const isLive = ([, { written }]) => now - written < 1000 * TABLES.t.ttlSeconds;
    return [...this.#rows.values()]
      .map((cells) => Object.fromEntries([...cells].filter(isLive).map(([name, { value }]) => [name, value])))
      .filter((row) => "id" in row)
      .sort(compareKeys)
      .map((row) => indexed(row));
  }
}

/**
 * `host` has `clock`, `table` and `compact()`. It may have `restart()`, a `writer()` that gives the table
 * to write to, and a `reader` that reaches only the rows that pass `reaches`.
 * Gives the number of segments after each step.
 */
export async function runHistory(host, { seed, steps, ids, searches = 2 }) {
  const [d, model, segments] = [dice(seed), new ModelTable(), []];
  const key = () => ({ p: d.pick(PARTITIONS), id: d.below(ids) });
  const row = () => ({ ...key(), ...randomColumns(d) });
  const writer = () => host.writer?.(d) ?? host.table;

  async function putMany(count) {
    const rows = [...new Map(times(count, row).map((it) => [it.p + it.id, it])).values()];
    rows.forEach((it) => model.put(it, host.clock.now));
    await writer().putMany(rows);
  }
  async function several(method, make) {
    const [table, items] = [writer(), d.some(1, 12, make)];
    items.forEach((it) => model[method](it, host.clock.now));
    for (const item of items) await table[method](item);
  }
  async function deleteRange() {
    const { p, id } = key();
    times(Math.floor(ids / 2), (at) => model.delete({ p, id: id + at }));
    await writer().deleteRange({ where: { p, id: { gte: id, lt: id + Math.floor(ids / 2) } } });
  }
  const actions = [
    // Batches of many sizes make segments that are merged, and ones that are not.
    ...[0.2, 0.5, 1, 2].map((share) => () => putMany(1 + d.below(share * ids))),
    () => several("put", row),
    () => several("merge", row),
    () => several("merge", row),
    () => several("delete", key),
    deleteRange,
    () => (host.clock.now += TICK * d.below(12)),
    () => host.compact(),
    () => host.restart?.(),
  ];

  await putMany(3 * ids);
  for (let step = 0; step < steps; step++) {
    host.clock.now += TICK;
    for (const action of d.some(1, 3, () => d.pick(actions))) await action();
    const documents = model.documents(host.clock.now).filter(({ row }) => host.reaches?.(row) ?? true);
    for (let done = 0; done < searches; done++)
      await checkRandomSearch(d, host.reader ?? host.table, documents);
    segments.push((await host.stats()).tables[0].searchIndexes[0].segments);
  }
  return segments;
}
