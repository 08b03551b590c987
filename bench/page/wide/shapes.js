// The tables of the wide benchmark. Each differs from `small` in one way.

import { PARTITION_ROWS, rowOf, times } from "../data.js";

/**
 * @typedef {object} Shape
 * @property {number} [rowBytes]
 * @property {number} [columns] How many more each row has.
 * @property {number} [partitionRows]
 * @property {number} [passes] How often each row is written.
 * @property {boolean} [ghosts] Whether as many rows again are written, ahead of the others, and deleted.
 * @property {object} [settings] Of the table.
 * @property {object} [options] Of `open`.
 * @property {boolean} [online] Whether it syncs with a server all the while.
 * @property {number} [most] The most rows by default, where more would take minutes to load.
 */

/** @type {Record<string, Shape>} */
export const shapes = {
  small: {},
  "1kb": { rowBytes: 1000, most: 300_000 },
  // Past 512 cells a row is stored in another way.
  "300-columns": { columns: 300, most: 20_000 },
  "600-columns": { columns: 600, most: 4000 },
  versions: { passes: 30, settings: { maxVersions: 100 }, most: 20_000 },
  "row-partitions": { partitionRows: 1 },
  "one-partition": { partitionRows: Infinity },
  churned: { passes: 3, ghosts: true, most: 300_000 },
  synced: { settings: { synced: true }, online: true, most: 300_000 },
  unsent: { settings: { synced: true } },
  encrypted: { options: { encryptionKey: new Uint8Array(32).fill(7) } },
};

/** @param {Shape} shape @returns {object} What `open` and `connect` take as `tables`. */
export function tablesOf({ settings }) {
  const key = { p: "string", r: "string" };
  return { rows: { key, indexes: { byTag: { key: ["tag"] } }, ...settings }, other: { key } };
}

/** @param {Shape} shape @param {number} rows @returns {(id: number) => import("../data.js").Row} */
export function rowsOf({ rowBytes = 100, columns = 0, partitionRows = PARTITION_ROWS }, rows) {
  const names = times(columns, (at) => `c${at}`);
  return (id) => {
    const row = rowOf(id, { rows, rowBytes });
    row.p = `p${String(Math.floor(id / partitionRows)).padStart(7, "0")}`;
    names.forEach((name, at) => (row[name] = (id * at) % 1000));
    return row;
  };
}
