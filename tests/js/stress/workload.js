// Steady churn on a table with every kind of upkeep. It runs in Node and in a page.

import { KEY, random, sleep, times } from "../behaviour/support.js";

const DAYS = 90;
const DAY_SECONDS = 86_400;
const ROUND_MILLIS = 200;
const ROWS_A_ROUND = 10;
const REUSED_IDS = 1000;

export const TABLE = {
  key: KEY,
  ttlSeconds: 2 * DAY_SECONDS,
  indexes: { byTag: { key: ["tag"] } },
  searchIndexes: { main: { fields: { text: "text", tag: "number" } } },
};

/** Runs through months, as sync keeps a week of history that must be seen to go. */
export function fastClock({ start, millis }) {
  const speed = (DAYS * DAY_SECONDS * 1000) / millis;
  return () => start + Math.round((Date.now() - start) * speed);
}

/** Writes to the partition `p` at a fixed rate, and reads in every way. Gives the number of rounds. */
export async function churn(table, p, { start, millis }) {
  const dice = random(p.length);
  // By this clock the default would not outlast a stall of five minutes.
  const retentionSeconds = DAYS * DAY_SECONDS;
  const tunnel = await table.createTunnel("feed", { mode: "incremental", retentionSeconds });
  const make = (id) => ({
    p,
    id,
    tag: dice(1e6),
    text: `common word${dice(100)} rare${dice(1e9)}`,
    data: crypto.getRandomValues(new Uint8Array(1000)),
  });
  let round = 0;
  for (; Date.now() < start + millis; round++) {
    const pause = sleep(ROUND_MILLIS);
    await Promise.all([
      table.putMany(times(ROWS_A_ROUND, () => make(dice(REUSED_IDS)))),
      table.delete({ p, id: dice(REUSED_IDS) }),
      // Only expiry removes this one.
      table.put(make(REUSED_IDS + round)),
    ]);
    if (round % 5 === 0) {
      await table.query({ index: "byTag", where: { tag: { gte: dice(1e6) } }, limit: 10 }).toArray();
      await table.search({ query: { match: { field: "text", text: `word${dice(100)}` } } });
      for await (const { checkpoint } of tunnel.batches({ follow: false })) await checkpoint();
    }
    await pause;
  }
  return round;
}
