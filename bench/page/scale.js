// How memory, responsiveness and opening hold up as the database grows.

import { check, checkRows, keyOf, rowOf, shuffled, timed, watchMemory } from "./data.js";
import { connect, oneByOne } from "./store.js";

/** @param {string} name @param {import("./store.js").Size} size @returns {Promise<Record<string, number>>} */
export async function write(name, size) {
  const [memory, ids] = [watchMemory(), shuffled(size.rows, 1)];
  const peer = await connect(name);
  let [load, longestPause, lastBeat] = [0, 0, performance.now()];
  const heartbeat = setInterval(() => {
    longestPause = Math.max(longestPause, -lastBeat + (lastBeat = performance.now()));
  });
  for (let at = 0; at < size.rows; at += 1000) {
    const rows = Array.from(ids.subarray(at, at + 1000), (id) => rowOf(id, size));
    load += (await timed(() => peer.putMany(rows)))[0];
  }
  clearInterval(heartbeat);
  await peer.close();
  return { load, longestPause, writeMemory: memory() };
}

/** @param {string} name @param {import("./store.js").Size} size @returns {Promise<Record<string, number>>} */
export async function read(name, size) {
  const [memory, ids] = [watchMemory(), Array.from(shuffled(size.rows, 5).subarray(0, 2000))];
  let peer;
  const [open, first] = await timed(async () => (peer = await connect(name)).get(keyOf(7)));
  const [coldGets, rows] = await oneByOne(ids.map(keyOf), peer.get);
  checkRows([first, ...rows.filter((_, at) => ids[at] !== 7)], [...new Set([7, ...ids])], size);
  const [iterate, count] = await timed(async () => {
    let count = 0;
    for await (const row of peer.db.table("rows").query()) count += row.text.length > 0;
    return count;
  });
  check(count === size.rows, "the number of rows");
  await peer.close();
  return { open, coldGets, iterate, readMemory: memory() };
}
