// The cases that run on any host.

import { KEY, START } from "../behaviour/support.js";
import { cases as archives } from "./archives.js";
import { cases as rows } from "./rows.js";
import { cases as spellings } from "./spellings.js";

export const topics = { archives, rows, spellings };

let databases = 0;

/** Each `open` in a case gives a new database. They share a clock that only the case moves. */
export async function runCase(host, topic, name) {
  const [clock, opened] = [{ now: START }, []];
  const open = async (tables = {}, options = {}) => {
    opened.push(await host.open(`transfer-${databases++}`, { tables, now: () => clock.now, ...options }));
    return opened.at(-1);
  };
  /** A new database with one table, `t`, that holds `rows`. */
  const setUp = async (spec = {}, rows = []) => {
    const db = await open({ t: { key: KEY, ...spec } });
    if (rows.length > 0) await db.table("t").putMany(rows);
    return { db, table: db.table("t") };
  };
  try {
    await topics[topic][name]({ tabletide: host.tabletide, clock, open, setUp });
  } finally {
    await Promise.all(opened.map((db) => db.close()));
  }
}
