// Flights and airports from vega-datasets, and SQL on them, each statement with its answer in plain JS.

import { packageFile } from "./data.js";

const file = (name) => packageFile(`vega-datasets/data/${name}`);

/** @param {number} count At most 200,000. @returns {Promise<{ flights: object[], airports: object[] }>} */
export async function loadFlights(count) {
  const [all, routes] = [
    JSON.parse(await file("flights-200k.json")),
    JSON.parse(await file("flights-20k.json")),
  ];
  // The large file names no airports, so each flight takes those of one as long from the small file.
  const byDistance = Map.groupBy(routes, (route) => route.distance);
  const flights = Array.from({ length: count }, (_, id) => {
    const { delay, distance, time } = all[Math.floor((id * all.length) / count)];
    const choices = byDistance.get(distance) ?? routes;
    const { origin, destination } = choices[id % choices.length];
    return { id, origin, destination, delay, distance, time };
  });
  // Names may have commas, so the state is counted from the end.
  const lines = (await file("airports.csv")).trim().split("\n").slice(1);
  const airports = lines
    .map((line) => line.split(","))
    .map((cells) => ({ iata: cells[0], state: cells.at(-4) }));
  return { flights, airports };
}

function delaysBy(name, flights, keyOf) {
  const groups = Map.groupBy(flights, keyOf);
  return [...groups.keys()].sort().map((key) => {
    const group = groups.get(key);
    return {
      [name]: key,
      total: group.length,
      mean: group.reduce((sum, { delay }) => sum + delay, 0) / group.length,
    };
  });
}

const COLUMNS = ["id", "origin", "destination", "delay", "distance", "time"];

/** Every statement has one right order. `parameters` takes a random flight, and the number of the call. */
export const QUERIES = {
  sqlPoint: {
    calls: 1000,
    columns: COLUMNS,
    text: `SELECT ${COLUMNS} FROM flights WHERE id = ?`,
    parameters: ({ id }) => [id],
    answer: ({ flights }, id) => [flights[id]],
  },
  sqlIndexed: {
    calls: 300,
    columns: COLUMNS,
    text: `SELECT ${COLUMNS} FROM flights WHERE origin = ? AND destination = ? ORDER BY id LIMIT 20`,
    parameters: ({ origin, destination }) => [origin, destination],
    answer: ({ flights }, from, to) =>
      flights.filter((it) => it.origin === from && it.destination === to).slice(0, 20),
  },
  sqlFilter: {
    calls: 10,
    columns: COLUMNS,
    text: `SELECT ${COLUMNS} FROM flights WHERE delay > ? AND distance < ? ORDER BY id`,
    parameters: (_, call) => [100 + call, 1000],
    answer: ({ flights }, delay, distance) =>
      flights.filter((it) => it.delay > delay && it.distance < distance),
  },
  sqlGroupBy: {
    calls: 10,
    columns: ["destination", "total", "mean"],
    text: `SELECT destination, count(*) AS total, avg(delay) AS mean FROM flights WHERE distance > ?
           GROUP BY destination ORDER BY destination`,
    parameters: (_, call) => [10 * call],
    answer: ({ flights }, distance) =>
      delaysBy(
        "destination",
        flights.filter((it) => it.distance > distance),
        (it) => it.destination,
      ),
  },
  sqlTop: {
    calls: 10,
    columns: COLUMNS,
    text: `SELECT ${COLUMNS} FROM flights WHERE distance > ? ORDER BY delay DESC, id LIMIT 10`,
    parameters: (_, call) => [10 * call],
    answer: ({ flights }, distance) =>
      flights
        .filter((it) => it.distance > distance)
        .sort((a, b) => b.delay - a.delay)
        .slice(0, 10),
  },
  sqlJoin: {
    calls: 10,
    columns: ["state", "total", "mean"],
    text: `SELECT a.state AS state, count(*) AS total, avg(f.delay) AS mean
           FROM flights f JOIN airports a ON a.iata = f.origin WHERE f.delay > ? GROUP BY a.state ORDER BY a.state`,
    parameters: (_, call) => [call],
    answer({ flights, airports }, delay) {
      const states = new Map(airports.map(({ iata, state }) => [iata, state]));
      const joined = flights.filter((it) => it.delay > delay && states.has(it.origin));
      return delaysBy("state", joined, (it) => states.get(it.origin));
    },
  },
};
