// Every operation of the public API, in the order in which they run. Each checks its result and leaves the rows as they were.

import { check, checkTable, shuffled, times } from "../data.js";
import { RANGE_ROWS } from "./subject.js";
import { cost, drain } from "./timebox.js";

const MARK = { mark: 1 };
const idOf = ({ r }) => Number(r.slice(1));
const inKeyOrder = (rows) => rows.toSorted((a, b) => idOf(a) - idOf(b));

/** @type {import("./timebox.js").Operation} */
async function count({ table, rows }, time) {
  check((await time(() => table.query().count())) === rows, "the count");
  return rows;
}

/** Reads rows that should rise in `column`. @returns {Promise<number>} How many. */
async function stream(time, items, rows, column) {
  let last;
  const read = await time(() =>
    drain(items, (item) => {
      check(!(item[column] < last), `the order of ${column}`);
      last = item[column];
      return 1;
    }),
  );
  check(!read.ended || read.rows === rows, `${read.rows} rows instead of ${rows}`);
  return read.rows;
}

/** Times a write to one of the rows of a live query, until its callback shows it. @returns {Promise<void>} */
async function watch({ table, keyOf, written }, time, { ids, where }) {
  let [heard, failed] = [];
  const next = () => new Promise((...both) => ([heard, failed] = both));
  const stop = table.query({ where }).watch(
    (rows) => heard(rows),
    (error) => failed(error),
  );
  check((await next()).length === ids.length, "watched rows");
  const [rows] = await time(() => Promise.all([next(), table.merge({ ...keyOf(ids[0]), ...MARK })]));
  stop();
  check(rows[0].mark === MARK.mark, "the watched change");
  await written([ids[0]], MARK);
}

/** @param {(subject: object, key: object, row: object) => Promise<unknown>} write @param {object | null} [changes] */
function writeOne(write, changes = MARK) {
  return async (subject, time) => {
    const id = subject.pick();
    const [key, row] = [subject.keyOf(id), subject.rowOf(id)];
    await time(() => write(subject, key, row));
    await subject.written([id], changes);
  };
}

/** @type {Record<string, import("./timebox.js").Operation>} */
export const operations = {
  async "load, a row"({ table, rows, rowOf, shape: { passes = 1, ghosts }, scores, prices }, time) {
    const pass = async (seed, change) => {
      const ids = shuffled(rows, seed);
      for (let at = 0; at < rows; at += 1000) {
        const batch = Array.from(ids.subarray(at, at + 1000), (id) => change(rowOf(id), id));
        await time(() => table.putMany(batch));
      }
    };
    if (ghosts) await pass(0, (row) => ({ ...row, p: `a${row.p}` }));
    for (let age = passes - 1; age >= 0; age--) {
      await pass(age + 1, (row, id) => {
        [scores[id], prices[id]] = [row.score, row.price];
        return Object.assign(row, { tag: row.tag + age, price: row.price + age });
      });
    }
    if (ghosts)
      check((await time(() => table.deleteRange({ where: { p: { lt: "p" } } }))) === rows, "ghosts");
    return rows * (passes + (ghosts ? 2 : 0));
  },
  async "send what is left, a row"({ sync, rows }, time) {
    await time(() => sync.run());
    check(sync.status.pending === 0 && sync.status.rejected === 0, "unsent writes");
    return rows;
  },
  async "open, first get"(subject, time) {
    const id = subject.pick();
    await subject.db.close();
    subject.expect([await time(() => subject.open().then(() => subject.table.get(subject.keyOf(id))))], [id]);
  },
  // This also fills the cache, so that the next operations are not charged for that.
  "first count, a row": count,

  async get({ table, keyOf, pick, expect }, time) {
    const id = pick();
    const key = keyOf(id);
    expect([await time(() => table.get(key))], [id]);
  },
  async "getMany of 100"({ table, keyOf, pickMany, expect }, time) {
    const ids = pickMany(100);
    const keys = ids.map(keyOf);
    expect(await time(() => table.getMany(keys)), ids);
  },
  async history({ table, keyOf, pick, prices, shape }, time) {
    const id = pick();
    const cells = await time(() => table.history(keyOf(id), "price"));
    const expected = times(shape.settings?.maxVersions ? shape.passes : 1, (age) => prices[id] + age);
    check(`${cells.map((cell) => cell.value)}` === `${expected}`, "versions");
  },
  async "first row"({ table, expect }, time) {
    expect(await time(() => table.query({ limit: 1 }).toArray()), [0]);
  },
  async "range of 100"({ table, pickRange, expect }, time) {
    const { ids, where } = pickRange();
    expect(await time(() => table.query({ where }).toArray()), ids);
  },
  async "index look-up"({ table, pickTag, expect }, time) {
    const { ids, tag } = pickTag();
    expect(await time(() => table.query({ where: { tag } }).toArray()), ids);
  },
  async "top ten by an index"({ table, rows }, time) {
    const found = await time(() => table.query({ orderBy: { tag: "desc" }, limit: 10 }).toArray());
    check(`${found.map((row) => row.tag)}` === `${times(10, (at) => rows / 2 - 1 - (at >> 1))}`, "tags");
  },
  async "SQL point"({ db, keyOf, pick, expect }, time) {
    const id = pick();
    const { p, r } = keyOf(id);
    const [row] = await time(() => db.sql("SELECT * FROM `rows` WHERE p = ? AND r = ?", [p, r]));
    expect([{ ...row, done: Boolean(row.done) }], [id]);
  },
  async stats({ db }, time) {
    check((await time(() => db.stats())).tables.length === 2, "tables");
  },

  "count, a row": count,
  async "unindexed filter, a row"({ table, rows, scores }, time) {
    const found = await time(() => table.query({ where: { score: 7 } }).toArray());
    check(found.length === scores.filter((score) => score === 7).length, "the number of matches");
    check(!found.some((row) => scores[idOf(row)] !== 7), "matches");
    return rows;
  },
  async "unindexed top ten, a row"({ table, rows, prices }, time) {
    const found = await time(() => table.query({ orderBy: "price", limit: 10 }).toArray());
    check(`${found.map((row) => row.price)}` === `${prices.toSorted().slice(0, 10)}`, "prices");
    return rows;
  },
  async "SQL group-by, a row"({ db, rows, scores }, time) {
    const found = await time(() =>
      db.sql("SELECT score, count(*) n FROM `rows` GROUP BY score ORDER BY score"),
    );
    const groups = times(100, (score) => ({ score, n: 0 }));
    scores.forEach((score) => groups[score].n++);
    checkTable(
      found,
      groups.filter(({ n }) => n > 0),
      "groups",
    );
    return rows;
  },
  "iterate, a row": ({ table, rows }, time) => stream(time, table.query(), rows, "r"),
  "iterate by an index, a row": ({ table, rows }, time) =>
    stream(time, table.query({ orderBy: "tag" }), rows, "tag"),
  "iterate sorted, a row": ({ table, rows }, time) =>
    stream(time, table.query({ orderBy: "price" }), rows, "price"),

  put: writeOne(({ table }, _, row) => table.put({ ...row, ...MARK })),
  merge: writeOne(({ table }, key) => table.merge({ ...key, ...MARK })),
  increment: writeOne(({ table }, key) => table.update(key, { increment: MARK })),
  "conditional update": writeOne(({ table }, key, { score }) =>
    table.update(key, { set: MARK }, { if: { score } }),
  ),
  "SQL update": writeOne(({ db }, { p, r }) =>
    db.sql("UPDATE `rows` SET mark = 1 WHERE p = ? AND r = ?", [p, r]),
  ),
  transaction: writeOne(({ table }, key) =>
    table.transaction(key.p, async (tx) => tx.put({ ...(await tx.get(key)), ...MARK })),
  ),
  delete: writeOne(({ table }, key) => table.delete(key), null),
  async insert({ table, keyOf, pick, rowOf, expect }, time) {
    const id = pick();
    const key = { ...keyOf(id), r: `${keyOf(id).r}+` };
    await time(() => table.insert({ ...rowOf(id), ...key }));
    expect([await table.get(key)], [id], key);
    await table.delete(key);
  },
  async "batch of 100"({ table, keyOf, pickRange, shape, written }, time) {
    const ids = pickRange().ids.slice(0, shape.partitionRows);
    const steps = times(RANGE_ROWS, (at) => ({ update: keyOf(ids[at % ids.length]), increment: MARK }));
    await time(() => table.batch(steps));
    await written(ids, { mark: RANGE_ROWS / ids.length });
  },
  async "putMany of 100"({ table, rowOf, pickMany, written }, time) {
    const ids = pickMany(100);
    const rows = ids.map((id) => ({ ...rowOf(id), ...MARK }));
    await time(() => table.putMany(rows));
    await written(ids, MARK);
  },
  async "deleteRange of 100"({ table, pickRange, written }, time) {
    const { ids, where } = pickRange();
    check((await time(() => table.deleteRange({ where }))) === ids.length, "the number deleted");
    await written(ids, null);
  },
  "watch a range": (subject, time) => watch(subject, time, subject.pickRange()),
  "watch an index"(subject, time) {
    const { ids, tag } = subject.pickTag();
    return watch(subject, time, { ids, where: { tag } });
  },

  async "CSV export, a row"({ table, rows }, time) {
    const file = await time(() => new Response(table.export({ format: "csv" })).blob());
    let lines = 0;
    for await (const text of file.stream().pipeThrough(new TextDecoderStream()))
      lines += text.split("\n").length - 1;
    check(lines === rows + 1, "lines");
    return rows;
  },
  async "CSV import of 100"({ table, pickRange, written }, time) {
    const { ids, where } = pickRange();
    const file = await new Response(table.export({ format: "csv", where })).text();
    await table.deleteRange({ where });
    await time(() => table.import(file));
    await written(ids, {});
  },
  async "export, a row"(subject, time) {
    subject.file = await time(() => new Response(subject.db.export({ tables: ["rows"] })).blob());
    return subject.rows;
  },

  async "tunnel, a row"({ table, rows }, time) {
    const tunnel = await table.createTunnel("full", { mode: "full" });
    return stream(time, tunnel.records({ follow: false }), rows).finally(() => table.dropTunnel("full"));
  },
  async "tunnel, 100 changes"({ table, sync, rowOf, pickRange, expect }, time) {
    // What a server makes of a write is a record too, so none may come first.
    await sync?.run();
    const tunnel = await table.createTunnel("new", { mode: "incremental" });
    const [{ ids }, found] = [pickRange(), []];
    await table.putMany(ids.map(rowOf));
    await time(() => drain(tunnel.records({ follow: false }), ({ row }) => found.push(row)));
    await table.dropTunnel("new");
    expect(inKeyOrder(sync ? found.slice(0, ids.length) : found), ids);
  },

  async "build a search index, a row"({ db, table, rows }, time) {
    const searchIndexes = { main: { fields: { text: "text", tag: "number" } } };
    const { total } = await time(() =>
      db.alterTable("rows", { searchIndexes }).then(() => table.search({ count: true, limit: 1 })),
    );
    check(total === rows, "indexed rows");
    return rows;
  },
  async "search for a number"({ table, pickTag, expect }, time) {
    const { ids, tag } = pickTag();
    const { hits } = await time(() => table.search({ query: { term: { field: "tag", value: tag } } }));
    expect(inKeyOrder(hits.map((hit) => hit.row)), ids);
  },
  async "search after a put"({ table, rowOf, pick, expect, written }, time) {
    const [id, changes] = [pick(), { text: "0new0" }];
    await table.put({ ...rowOf(id), ...changes });
    const { hits } = await time(() =>
      table.search({ query: { match: { field: "text", text: changes.text } } }),
    );
    expect(
      hits.map((hit) => hit.row),
      [id],
      changes,
    );
    await written([id], changes);
  },

  async "import, a row"({ db, table, sync, file, rows, keyOf, pickMany, expect }, time) {
    sync?.stop();
    await db.dropTable("rows", { discardUnsent: true });
    check((await time(() => db.import(file))).rows === rows, "imported rows");
    const ids = pickMany(100);
    expect(await table.getMany(ids.map(keyOf)), ids);
    return rows;
  },
};

/** These cannot be repeated on one database. */
const ONCE = [
  "load, a row",
  "send what is left, a row",
  "first count, a row",
  "build a search index, a row",
  "import, a row",
];

/** @param {string} name @param {import("./subject.js").Subject} subject @returns {Promise<number>} */
export const measure = (name, subject) => cost(operations[name], subject, ONCE.includes(name));
