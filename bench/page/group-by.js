// The count and the sum of each of 100 groups: our search index beside SQLite's covering index.

import { checkTable, generator, timed } from "./data.js";
import { asJson, startSqlite } from "./peers/sqlite-client.js";
import { bulkLoad, oneByOne, sequence } from "./store.js";

const GROUPS = 100;
const REPEATS = 5;

function saleOf(id) {
  const next = generator(id);
  return { id, shop: `shop ${String(next() % GROUPS).padStart(2, "0")}`, price: (next() % 100_000) / 100 };
}

const peers = {
  async tabletide() {
    const { open } = await import("/tabletide/full-browser.js");
    const searchIndexes = { columns: { fields: { shop: "keyword", price: "number" } } };
    const db = await open("bench", { tables: { sales: { key: { id: "integer" }, searchIndexes } } });
    const [table, total] = [db.table("sales"), { sum: { field: "price" } }];
    const shops = {
      groupByField: { field: "shop", size: GROUPS, sort: { key: "asc" }, aggregations: { total } },
    };
    return {
      putMany: (rows) => table.putMany(rows),
      groupBy: async () => (await table.search({ limit: 0, aggregations: { shops } })).aggregations.shops,
      close: () => db.close(),
    };
  },
  async sqlite() {
    const { run, rows } = await startSqlite(
      `CREATE TABLE IF NOT EXISTS sales (id INTEGER PRIMARY KEY, shop TEXT, price REAL);
       CREATE INDEX IF NOT EXISTS by_shop ON sales (shop, price);`,
      {
        putMany:
          "INSERT INTO sales SELECT value ->> 'id', value ->> 'shop', value ->> 'price' FROM json_each(?)",
        groupBy: asJson(
          ["key", "count", "total"],
          "SELECT shop AS key, count(*) AS count, sum(price) AS total FROM sales GROUP BY shop ORDER BY shop",
        ),
      },
    );
    return {
      putMany: (many) => run("putMany", JSON.stringify(many)),
      groupBy: () => rows("groupBy"),
      close: () => run("close"),
    };
  },
};

function checkGroups(answers, rows) {
  const groups = {};
  for (let id = 0; id < rows; id++) {
    const { shop, price } = saleOf(id);
    const group = (groups[shop] ??= { key: shop, count: 0, total: 0 });
    group.count++;
    group.total += price;
  }
  const expected = Object.keys(groups)
    .sort()
    .map((shop) => groups[shop]);
  for (const answer of answers) checkTable(answer, expected, "groups");
}

/** @param {string} name @param {{ rows: number }} size @returns {Promise<Record<string, number>>} */
export async function write(name, { rows }) {
  const peer = await peers[name]();
  const load = await bulkLoad(rows, saleOf, peer.putMany);
  const [first, answer] = await timed(peer.groupBy);
  await peer.close();
  checkGroups([answer], rows);
  return { build: load + first };
}

/** @param {string} name @param {{ rows: number }} size @returns {Promise<Record<string, number>>} */
export async function read(name, { rows }) {
  const peer = await peers[name]();
  const [firstGroupBy, first] = await timed(peer.groupBy);
  const [repeats, answers] = await oneByOne(sequence(0, REPEATS), peer.groupBy);
  await peer.close();
  checkGroups([first, ...answers], rows);
  return { firstGroupBy, groupBy: repeats / REPEATS };
}
