// The behaviour suite. It runs on any host: the runner supplies the package and the way to open a database.

import * as advice from "./advice.js";
import * as autoIncrement from "./auto-increment.js";
import * as badInput from "./bad-input.js";
import * as conditions from "./conditions.js";
import * as filters from "./filters.js";
import * as indexes from "./indexes.js";
import * as limits from "./limits.js";
import * as liveQueries from "./live-queries.js";
import * as queries from "./queries.js";
import * as rangeDelete from "./range-delete.js";
import * as reopening from "./reopening.js";
import * as rows from "./rows.js";
import { KEY, START } from "./support.js";
import * as tables from "./tables.js";
import * as transactions from "./transactions.js";
import * as tunnels from "./tunnels.js";
import * as values from "./values.js";
import * as versions from "./versions.js";
import * as wideRows from "./wide-rows.js";

/** Each topic exports `cases` by name, `needsSavedData` if it opens a database twice, and `localOnly` for cases that a server has no part in. */
export const topics = {
  tables,
  reopening,
  values,
  rows,
  "bad input": badInput,
  limits,
  "versions and TTL": versions,
  queries,
  filters,
  indexes,
  "conditions and counters": conditions,
  "auto-increment": autoIncrement,
  "wide rows": wideRows,
  transactions,
  "range delete": rangeDelete,
  "live queries": liveQueries,
  tunnels,
  "explain, stats and advise": advice,
};

let databases = 0;

/**
 * Runs one case on a database of its own, with a clock that moves only when the case moves it.
 * @param {{ tabletide: object, open: (name: string, options: object) => Promise<object> }} host
 */
export async function runCase(host, topic, name) {
  const database = `behaviour-${databases++}`;
  const clock = { now: START };
  const opened = [];
  const open = async (options) => {
    const db = await host.open(database, { now: () => clock.now, ...options });
    opened.push(db);
    return db;
  };
  /** Opens the database with one table, `t`, that holds `rows`. */
  const setUp = async (spec = {}, rows = [], options = {}) => {
    const db = await open({ tables: { t: { key: KEY, ...spec } }, ...options });
    const table = db.table("t");
    if (rows.length > 0) await table.putMany(rows);
    return { db, table };
  };
  try {
    await topics[topic].cases[name]({ tabletide: host.tabletide, clock, open, setUp });
  } finally {
    await Promise.all(opened.map((db) => db.close()));
  }
}
