// The limits that the docs state. Each is the largest size that is allowed, the code for more, a call of a
// given size, and options: the `only` host that it holds on, a size `far` above it, and whether that `mayFit`.

import { limits as rowLimits } from "../behaviour/limits.js";
import { KEY, MIB, collect, columns, nest, row, times } from "../behaviour/support.js";
import { FIELDS, LIMITS, ROWS, SCHEMA_LIMITS } from "../search/limits.js";
import { indexOf } from "../search/shorthand.js";

const OVER = "LimitExceeded";
const ON_SERVER = { only: "a server" };
const ON_DEVICE = { only: "a device" };
const text = (length) => "x".repeat(length);
/** Columns of just under 1 MiB each, which leaves room for their names. */
const mebibytes = (count, value = text(MIB - 1000)) => columns(count, () => value);
const inSearch = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [`${name} in search`, change(value)]));
const drain = (stream) => stream.pipeTo(new WritableStream());
const synced = (db) => db.createTable("synced", { key: KEY, synced: true });
const cors = (rule) => (n, _, db) => db.setCors([{ origins: ["*"], ...rule(n) }]);

async function searchable(db, n) {
  const table = await db.createTable(`searched${n}`, { key: KEY, ...indexOf(FIELDS) });
  await table.putMany(ROWS.map((values, id) => row(id, values)));
  return table;
}

/** A statement on a table of one row. */
const sql = (make) => async (n, table, db) => {
  await table.put(row(1));
  return db.sql(make(n));
};

/** Makes a row that is larger than one call may be. */
async function grow(table, mib) {
  for (const n of times(mib)) await table.merge(row(0, { [`c${n}`]: text(MIB - 1000) }));
}

/** These have no exact test elsewhere, and are quick. */
export const small = {
  "a statement's text": [MIB, OVER, sql((n) => "SELECT 1".padEnd(n))],
  "tables in one FROM": [16, OVER, sql((n) => `SELECT 1 FROM ${times(n, (at) => `t t${at}`)}`)],
  "columns in one clause": [1000, OVER, sql((n) => `SELECT ${times(n)}`)],
  "a function's result": [2 * MIB, OVER, sql((n) => `SELECT lpad('', ${n}, 'x')`)],
  "a pattern of LIKE": [1024, OVER, sql((n) => `SELECT 1 FROM t WHERE p LIKE '${"%".repeat(n)}'`)],
  "searches in a statement": [
    16,
    OVER,
    async (n, _, db) => {
      const searches = times(n, (at) => `text_match(text, 'w${at}')`);
      await searchable(db, n);
      await db.sql(`SELECT id FROM searched${n} WHERE ${searches.join(" OR ")}`);
    },
  ],
  "parts of a scan": [
    1024,
    "InvalidArgument",
    async (parts, _, db) => collect((await (await searchable(db, parts)).parallelScan({ parts }))[0]),
  ],
  "columns of a CSV export": [
    16_384,
    OVER,
    (n, t) => t.put(row(1, columns(n - 2))).then(() => drain(t.export({ format: "csv" }))),
    { far: 200_000 },
  ],
  "stored policies": [
    5,
    OVER,
    (n, _, db) =>
      db.setPolicies(
        "t",
        columns(n, () => ({})),
      ),
    ON_SERVER,
  ],
  "CORS rules": [5, OVER, (n, _, db) => db.setCors(times(n, () => ({ origins: ["*"] }))), ON_SERVER],
  "items of a CORS list": [64, OVER, cors((n) => ({ headers: times(n, (at) => `h${at}`) })), ON_SERVER],
  "prefixes of a CORS list": [2, OVER, cors((n) => ({ headers: times(n, (at) => `h${at}*`) })), ON_SERVER],
  "an item of a CORS list": [256, OVER, cors((n) => ({ headers: [text(n)] })), ON_SERVER],
};

/** Nearly the largest call, on a table that stores more than the rows. It may be refused, but not crash. */
const amplified = (spec) => [
  100,
  OVER,
  async (n, _, db) => {
    const [table, v] = [await db.createTable("big", { key: KEY, ...spec }), text(1000)];
    await table.putMany(times(n * 1000, (id) => row(id, { a: id, b: id, v })));
  },
  { ...ON_DEVICE, far: 500, mayFit: true },
];

export const large = {
  "the MiB of one call": [
    510,
    OVER,
    (n, t) => t.putMany(times(n, (id) => row(id, mebibytes(1)))),
    { far: 5000 },
  ],
  "the MB of one call to a synced table": amplified({ synced: true }),
  "the MB of one call with covering indexes": amplified({
    indexes: { a: { key: ["a"], include: ["v"] }, b: { key: ["b"], include: ["v"] } },
  }),
  "the MiB that a synced transaction scans": [
    250,
    OVER,
    async (n, _, db) => {
      const table = await synced(db);
      await table.put(row(1, mebibytes(1)));
      await table.transaction("a", async (tx) => {
        for (const id of times(n)) await tx.query({ where: { id: { gte: -id } } }).toArray();
        await tx.put(row(0));
      });
    },
    { ...ON_DEVICE, far: 900 },
  ],
  "the time of a statement, in costly rows": [
    1,
    OVER,
    async (n, t, db) => {
      await t.putMany(times(n, row));
      await db.sql("SELECT count(*) FROM t WHERE (id || ?) LIKE ?", [text(1e6), `%${text(40)}y`]);
    },
    { ...ON_SERVER, far: 200_000 },
  ],
  "the MiB of a call to a server": [
    30,
    OVER,
    (n, t) => t.put(row(1, mebibytes(n))),
    { ...ON_SERVER, far: 300 },
  ],
  "keys in a call to a server": [
    250_000,
    OVER,
    (n, t) => t.getMany(times(n, row)),
    { ...ON_SERVER, far: 1e6 },
  ],
  "operations in a call to a server": [
    250_000,
    OVER,
    (n, _, db) => db.batch(times(n, (id) => ({ table: "t", put: row(id) }))),
    { ...ON_SERVER, far: 500_000 },
  ],
  "the MiB of a synced write": [
    30,
    OVER,
    async (n, _, db) => (await synced(db)).put(row(1, mebibytes(n))),
    { ...ON_DEVICE, far: 300 },
  ],
  "reads in a synced transaction": [
    1000,
    OVER,
    async (n, _, db) =>
      (await synced(db)).transaction("a", async (tx) => {
        for (const id of times(n)) await tx.get(row(id + 1));
        await tx.put(row(0));
      }),
    ON_DEVICE,
  ],
  "the MiB of an answer": [
    128,
    OVER,
    (n, t) => grow(t, 1).then(() => t.getMany(times(n, () => row(0)))),
    { ...ON_SERVER, far: 10_000 },
  ],
  "the MiB of a statement's result": [
    256,
    OVER,
    (n, t, db) => t.putMany(times(n, row)).then(() => db.sql("SELECT ? AS v FROM t", [text(MIB - 1000)])),
    { ...ON_DEVICE, far: 10_000 },
  ],
  "the MiB of a row in an export": [
    128,
    OVER,
    (n, t, db) => grow(t, n).then(() => drain(db.export())),
    { far: 200 },
  ],
  "the MiB of a row to import": [
    30,
    OVER,
    (n, t) => t.import(JSON.stringify(row(1, mebibytes(n))), { format: "jsonl" }),
    { far: 300 },
  ],
  "nested parentheses": [90, OVER, sql((n) => `SELECT ${nest(n, (it) => `(${it})`, "1")}`)],
  "chained operators": [190, OVER, sql((n) => `SELECT 1${" + 1".repeat(n)}`)],
  "nested selects": [15, OVER, sql((n) => nest(n, (it) => `SELECT * FROM (${it})`, "SELECT 1"))],
};

/** For a limit whose size is a number of calls, each of which is refused by itself. */
const upTo = (name, far) => ({ [name]: [...rowLimits[name], { far }] });

export const cases = {
  ...rowLimits,
  ...upTo("a transaction's operations", 20_000),
  ...upTo("a transaction's bytes", 100),
  ...upTo("tunnels", 5000),
  ...inSearch(LIMITS, ([most, options, code = OVER]) => [
    most,
    code,
    async (n, _, db) => (await searchable(db, n)).search(options(n)),
  ]),
  ...inSearch(SCHEMA_LIMITS, ([most, spec]) => [
    most,
    "InvalidSchema",
    (n, _, db) => db.createTable("searched", { key: KEY, ...spec(n) }),
  ]),
  ...small,
  ...large,
};
