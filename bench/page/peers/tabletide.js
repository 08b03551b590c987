import { open } from "/tabletide/browser.js";

/** @param {object} [options] For `open`. @returns {Promise<import("../store.js").Peer>} */
export async function connect(options) {
  const db = await open("bench", {
    ...options,
    tables: { rows: { key: { p: "string", r: "string" }, indexes: { byTag: { key: ["tag"] } } } },
  });
  const table = db.table("rows");
  return {
    db,
    putMany: (rows) => table.putMany(rows),
    put: (row) => table.put(row),
    get: (key) => table.get(key),
    range: (p, first, last) => table.query({ where: { p, r: { gte: first, lte: last } } }).toArray(),
    byTag: (tag) => table.query({ where: { tag } }).toArray(),
    byScore: (score) => table.query({ where: { score } }).toArray(),
    all: () => table.query().toArray(),
    close: () => db.close(),

    finish: (key) =>
      table.update(key, { set: { done: true } }, { if: { done: false } }).then(() => true, failedCondition),
    increment: async (key) => (await table.update(key, { increment: { visits: 1 } })).values.visits,
    watch: (p, onRows) => table.query({ where: { p } }).watch(onRows),
  };
}

/** @param {{ code: string }} error @returns {false} */
function failedCondition(error) {
  if (error.code !== "ConditionFailed") throw error;
  return false;
}
