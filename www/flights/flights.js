// All of this page's use of Tabletide.

import { deleteDatabase, open } from "tabletide";

/**
 * @typedef {import("tabletide").Database<{}>} Database
 * @typedef {{ origin: string, id: number, destination: string, date: Date, delay: number, distance: number }} Flight
 * @typedef {{ origin: string, destination: string, delay: string, distance: string, order: string }} Search
 * @typedef {{ stored: number, total: number }} Progress The total is 0 until a load has begun.
 */

const NAME = "flights-demo";
const FILE = "flights-20k.json";
const ROWS_PER_CALL = 1000;

/** @returns {Promise<Database>} */
export function openFlights() {
  return open(NAME, {
    tables: {
      flights: {
        key: { origin: "string", id: "integer" },
        indexes: { byDestination: { key: ["destination", "delay"] }, byDelay: { key: ["delay"] } },
      },
      loads: { key: { file: "string" } },
    },
  });
}

/** @returns {Promise<void>} */
export function deleteFlights() {
  return deleteDatabase(NAME);
}

/**
 * @param {Database} db
 * @returns {Promise<Progress>}
 */
export async function readProgress(db) {
  const [stored, load] = await Promise.all([
    db.table("flights").query().count(),
    db.table("loads").get({ file: FILE }),
  ]);
  return { stored, total: Number(load?.total ?? 0) };
}

/**
 * Each call is atomic and they go in order, so the number of rows stored says where to resume.
 * @param {Database} db
 * @param {(progress: Progress) => void} onProgress
 * @returns {Promise<void>}
 */
export async function loadFlights(db, onProgress) {
  const response = await fetch(`../data/${FILE}`);
  if (!response.ok) throw new Error(`${FILE} could not be fetched: the server answered ${response.status}`);
  /** @type {(Omit<Flight, "id" | "date"> & { date: string })[]} */
  const source = await response.json();
  await db.table("loads").put({ file: FILE, total: source.length });
  let { stored } = await readProgress(db);
  while (stored < source.length) {
    const rows = source.slice(stored, stored + ROWS_PER_CALL).map((flight, offset) => ({
      ...flight,
      id: stored + offset,
      // The source has no time zone. As UTC, its times read the same everywhere.
      date: new Date(`${flight.date.replaceAll("/", "-").replace(" ", "T")}Z`),
    }));
    await db.table("flights").putMany(rows);
    stored += rows.length;
    onProgress({ stored, total: source.length });
  }
}

/**
 * @param {Database} db
 * @param {Search} search The form's fields. An empty one does not filter.
 * @returns {import("tabletide").Query<Flight>}
 */
export function queryFlights(db, search) {
  const [origin, destination] = [search.origin, search.destination].map((code) => code.trim().toUpperCase());
  const [column, direction] = search.order.split(" ");
  /** @type {import("tabletide").Table<Flight>} */
  const flights = db.table("flights");
  return flights.query({
    where: {
      ...(origin && { origin }),
      ...(destination && { destination }),
      ...(search.delay && { delay: { gte: Number(search.delay) } }),
      ...(search.distance && { distance: { gte: Number(search.distance) } }),
    },
    ...(column && { orderBy: { [column]: direction } }),
  });
}
