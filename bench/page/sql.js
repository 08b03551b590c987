// The same SQL on the same indexes, after a restart of the browser. Both peers must give the same rows.

import { checkTable, generator } from "./data.js";
import { QUERIES, loadFlights } from "./flights.js";
import { asJson, startSqlite } from "./peers/sqlite-client.js";
import { bulkLoad, oneByOne, sequence } from "./store.js";

const peers = {
  async tabletide() {
    const { open } = await import("/tabletide/full-browser.js");
    const db = await open("bench", {
      tables: {
        flights: { key: { id: "integer" }, indexes: { byRoute: { key: ["origin", "destination"] } } },
        airports: { key: { iata: "string" } },
      },
    });
    return {
      putMany: (table, rows) => db.table(table).putMany(rows),
      query: (name, parameters) => db.sql(QUERIES[name].text, parameters),
      close: () => db.close(),
    };
  },
  async sqlite() {
    const insert = (table, columns) =>
      `INSERT INTO ${table} (${columns}) SELECT ${columns.map((name) => `value ->> '${name}'`)} FROM json_each(?)`;
    const { run, rows } = await startSqlite(
      `CREATE TABLE IF NOT EXISTS flights (id INTEGER PRIMARY KEY, origin TEXT, destination TEXT, delay INTEGER, distance INTEGER, time REAL);
       CREATE INDEX IF NOT EXISTS by_route ON flights (origin, destination);
       CREATE TABLE IF NOT EXISTS airports (iata TEXT PRIMARY KEY, state TEXT) WITHOUT ROWID;`,
      {
        flights: insert("flights", QUERIES.sqlPoint.columns),
        airports: insert("airports", ["iata", "state"]),
        ...Object.fromEntries(
          Object.entries(QUERIES).map(([name, { columns, text }]) => [name, asJson(columns, text)]),
        ),
      },
    );
    return {
      putMany: (table, many) => run(table, JSON.stringify(many)),
      query: (name, parameters) => rows(name, ...parameters),
      close: () => run("close"),
    };
  },
};

/** @param {string} name @param {{ rows: number }} size @returns {Promise<Record<string, number>>} */
export async function write(name, { rows }) {
  const [{ flights, airports }, peer] = [await loadFlights(rows), await peers[name]()];
  await peer.putMany("airports", airports);
  const time = await bulkLoad(
    rows,
    (id) => flights[id],
    (many) => peer.putMany("flights", many),
  );
  await peer.close();
  return { bulkLoad: time };
}

/** @param {string} name @param {{ rows: number }} size @returns {Promise<Record<string, number>>} */
export async function read(name, { rows }) {
  const [data, peer, next, times] = [await loadFlights(rows), await peers[name](), generator(6), {}];
  for (const [query, { calls, parameters, answer }] of Object.entries(QUERIES)) {
    const all = sequence(0, calls).map((call) => parameters(data.flights[next() % rows], call));
    const [time, found] = await oneByOne(all, (each) => peer.query(query, each));
    all.forEach((each, call) => checkTable(found[call], answer(data, ...each), `${query} ${each}`));
    times[query] = time;
  }
  await peer.close();
  return times;
}
