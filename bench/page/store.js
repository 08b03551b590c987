// The workloads that every peer runs: writes, and after a restart of the browser, reads.

import { PARTITION_ROWS, check, checkRows, generator, keyOf, rowOf, shuffled, tagOf, timed } from "./data.js";

/**
 * @typedef {Record<string, Function>} Peer
 * @typedef {{ rows: number, rowBytes: number }} Size
 */

const CALL_ROWS = 1000;
const BULK_ROWS = 10_000;
const SERIAL_PUTS = 300;
const BURST_PUTS = 2000;

/** @param {number} start @param {number} count @returns {number[]} */
export const sequence = (start, count) => Array.from({ length: count }, (_, at) => start + at);

/** @param {string} name @returns {Promise<Peer>} */
export const connect = async (name) => (await import(`./peers/${name}.js`)).connect();

/** @template T, U @param {T[]} items @param {(item: T) => Promise<U>} work @returns {Promise<[number, U[]]>} */
export function oneByOne(items, work) {
  return timed(async () => {
    const results = [];
    for (const item of items) results.push(await work(item));
    return results;
  });
}

/** Times only the calls, and holds one call's rows at a time. @param {number} count @param {(id: number) => object} make @param {(rows: object[]) => Promise<unknown>} putMany @returns {Promise<number>} */
export async function bulkLoad(count, make, putMany) {
  let total = 0;
  for (let first = 0; first < count; first += BULK_ROWS) {
    const rows = sequence(first, Math.min(BULK_ROWS, count - first)).map(make);
    total += (await timed(() => putMany(rows)))[0];
  }
  return total;
}

/** @param {Peer} peer @param {Size} size @returns {Promise<number>} */
export async function load(peer, size) {
  const ids = shuffled(size.rows, 1);
  const call = (at) =>
    Array.from(ids.subarray(at * CALL_ROWS, (at + 1) * CALL_ROWS), (id) => rowOf(id, size));
  return (await oneByOne(sequence(0, size.rows / CALL_ROWS).map(call), peer.putMany))[0];
}

/** @param {string} name @param {Size} size @returns {Promise<Record<string, number>>} */
export async function write(name, size) {
  const peer = await connect(name);
  const extra = Array.from(shuffled(SERIAL_PUTS + BURST_PUTS, 2), (id) => rowOf(size.rows + id, size));
  const times = { load: await load(peer, size) };
  [times.serialPuts] = await oneByOne(extra.slice(0, SERIAL_PUTS), peer.put);
  [times.burst] = await timed(() => Promise.all(extra.slice(SERIAL_PUTS).map((row) => peer.put(row))));
  await peer.close();
  return times;
}

/** @param {string} name @param {Size} size @returns {Promise<Record<string, number>>} */
export async function read(name, size) {
  const [next, everyId] = [generator(3), sequence(0, size.rows + SERIAL_PUTS + BURST_PUTS)];
  const pick = (count, below) => sequence(0, count).map(() => next() % below);
  const [ids, partitions, taggedIds] = [
    pick(2000, size.rows),
    pick(100, size.rows / PARTITION_ROWS),
    pick(300, size.rows),
  ];
  const [keys, tags] = [ids.map(keyOf), taggedIds.map((id) => tagOf(id, size.rows))];
  const bounds = partitions.map((at) => [keyOf(at * PARTITION_ROWS), keyOf((at + 1) * PARTITION_ROWS - 1)]);
  const [times, found] = [{}, {}];
  let peer;

  [times.open, found.open] = await timed(async () => (peer = await connect(name)).get(keyOf(7)));
  [times.coldGets, found.coldGets] = await oneByOne(keys, peer.get);
  [times.warmGets, found.warmGets] = await oneByOne(keys, peer.get);
  [times.ranges, found.ranges] = await oneByOne(bounds, ([first, last]) =>
    peer.range(first.p, first.r, last.r),
  );
  [times.index, found.index] = await oneByOne(tags, peer.byTag);
  [times.filter, found.filter] = await timed(() => peer.byScore(42));
  [times.all, found.all] = await timed(peer.all);
  await peer.close();

  checkRows([found.open], [7], size);
  for (const rows of [found.coldGets, found.warmGets])
    rows.forEach((row, at) => checkRows([row], [ids[at]], size));
  found.ranges.forEach((rows, at) =>
    checkRows(rows, sequence(partitions[at] * PARTITION_ROWS, PARTITION_ROWS), size),
  );
  const byTag = Map.groupBy(everyId, (id) => tagOf(id, size.rows));
  found.index.forEach((rows, at) => checkRows(rows, byTag.get(tags[at]), size));
  checkRows(
    found.filter,
    everyId.filter((id) => rowOf(id, size).score === 42),
    size,
  );
  checkRows(found.all, everyId, size);
  check(
    found.ranges.every((rows) => rows.every((row, at) => at === 0 || rows[at - 1].r < row.r)),
    "order of a range",
  );
  return times;
}
