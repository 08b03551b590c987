// Seeded random statements, whose answers must be SQLite's. SQL_SEED picks other ones.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import initSqlite from "@sqlite.org/sqlite-wasm";

import { KEY, times } from "../behaviour/support.js";
import { Generator } from "./queries.js";
import { inMemory, sharedServer } from "./support.js";

const SEED = 100 * (process.env.SQL_SEED ?? 0);
const sqlite = await initSqlite();

const indexes = { byA: { key: ["a", "b"] }, byS: { key: ["p", "s"], include: ["a"] } };
const tables = { small: { key: KEY }, keyed: { key: KEY, indexes }, large: { key: KEY, indexes } };
const COLUMNS = ["p", "id", "a", "b", "x", "s", "never"];

/** Fills both databases alike. `large` has more rows than a join hashes on its left. */
async function fill(db, peer, generator, isLarge) {
  for (const [name, count] of Object.entries({ small: 14, keyed: 40, large: isLarge ? 4500 : 0 })) {
    const rows = times(count, (id) => generator.row(id));
    await db.table(name).putMany(rows);
    peer.exec(`CREATE TABLE ${name} (${COLUMNS}, PRIMARY KEY (id, p))`);
    const insert = `INSERT INTO ${name} SELECT ${COLUMNS.map((it) => `value ->> '${it}'`)} FROM json_each(?)`;
    peer.exec(insert, { bind: [JSON.stringify(rows)] });
  }
}

async function run(t, open, seed, count, isLarge) {
  const [db, peer, generator] = [await open(t, { tables }), new sqlite.oo1.DB(), new Generator(seed)];
  t.after(() => peer.close());
  await fill(db, peer, generator, isLarge);

  async function compare({ text, isOrdered }) {
    const lines = (rows) => rows.map((row) => JSON.stringify(Object.values(row)));
    const ours = lines(await db.sql(text).catch((error) => assert.fail(`${error}: ${text}`)));
    const theirs = lines(peer.selectArrays(text.replace(/USE INDEX \(\w*\)/g, "")));
    if (!isOrdered) [ours, theirs].forEach((it) => it.sort());
    assert.deepEqual(ours, theirs, `seed ${seed}: ${text}\n${ours.slice(0, 9)}\n${theirs.slice(0, 9)}`);
  }

  async function change(text) {
    const ours = await db.sql(text).catch((error) => error.code);
    try {
      assert.deepEqual(ours, [{ changes: peer.exec(text).changes() }], text);
    } catch (error) {
      if (!/UNIQUE/.test(error.message)) throw error;
      assert.equal(ours, "AlreadyExists", text);
    }
    await compare({ text: `SELECT ${COLUMNS} FROM keyed /* after ${text} */` });
  }

  for (let step = 1; step <= count; step++) {
    await (step % 12 ? compare(generator.select(isLarge)) : change(generator.change()));
    if (step % 100 === 0) await db.compact();
  }
}

describe("answers are SQLite's", () => {
  const link = sharedServer();
  for (const seed of times(4, (n) => SEED + n)) {
    test(`in memory, seed ${seed}`, (t) => run(t, inMemory, seed, 250));
  }
  test("on a server", (t) => run(t, link, SEED + 10, 250));
  test("in joins of a large table", (t) => run(t, inMemory, SEED + 20, 60, true));
});
