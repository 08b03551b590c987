// What the stored databases hold. It runs in Node and in a page, to make them and to check them.
// The files never change, so what the `fill` functions write must not either.

import { assert } from "chai";

/** A server starts on the real clock, and would sweep away what had expired by that. */
export const MADE_AT = Date.UTC(2100, 0, 1);
export const ENCRYPTION_KEY = Uint8Array.from({ length: 32 }, (_, at) => at);
export const POLICY = "crew";

const HOUR = 3_600_000;
const KEY = { team: "string", id: "integer" };
const GUID = "0f8fad5b-d9cb-469f-a165-70867728950e";

const times = (length, make) => Array.from({ length }, (_, at) => make(at));
const north = (id, columns) => ({ team: "north", id, ...columns });
const all = (table, options) => table.query(options).toArray();

const TABLES = {
  values: { key: { text: "string", number: "integer", bytes: "binary" } },
  versions: { key: KEY, maxVersions: 3, maxVersionOffsetSeconds: 86_400 },
  expiring: { key: KEY, ttlSeconds: 3600 },
  wide: { key: KEY, maxVersions: 2 },
  automatic: { key: { team: "string", id: "autoIncrement" }, allowUpdates: false },
  followed: { key: KEY },
  jobs: {
    key: KEY,
    indexes: { byDue: { key: ["status", "due"], include: ["title"] }, byHours: { key: ["team", "hours"] } },
    searchIndexes: {
      main: {
        fields: {
          title: { type: "text", analyzer: "english" },
          status: "keyword",
          hours: "number",
          urgent: "boolean",
          due: "date",
          site: "geoPoint",
          heading: { type: "vector", dimensions: 2, metric: "euclidean" },
          parts: { type: "nested", fields: { name: "keyword", count: "number" } },
        },
      },
    },
  },
};

const SHARED = { key: { team: "string", id: "autoIncrement" } };

const valueRows = ({ Guid, PreciseDate, Double }) => [
  {
    text: "",
    number: -(2n ** 63n),
    bytes: Uint8Array.of(0, 255, 0),
    nothing: null,
    booleans: [false, true],
    int32: -(2 ** 31),
    int64: 2n ** 63n - 1n,
    doubles: [1.5, -0, NaN, Infinity, -Infinity, 2 ** 53],
    whole: new Double(5),
    date: new Date(-1),
    precise: new PreciseDate(1_700_000_000_000, 9999),
    guid: new Guid(GUID),
    strings: ["", "ü\0\uffff😀", "long ".repeat(40)],
    binary: Uint8Array.of(0, 1, 254, 255),
    object: { list: [1, [2, {}]], inner: { "": "empty name" } },
  },
  // At the edge, this takes more than one row of SQLite.
  { text: "😀", number: 0, bytes: Uint8Array.of(1), largest: "tide".repeat(2 ** 19 - 2) },
  { text: "\uffff", number: 7, bytes: Uint8Array.of(2) },
];

const WIDE = north(1, Object.fromEntries(times(600, (at) => [`c${at}`, at])));

const job = (id) => ({
  team: `team${id % 8}`,
  id,
  title: id % 10 ? "Paint the fence" : "Leaking valves",
  status: id % 2 ? "open" : "done",
  hours: id,
  urgent: id === 7,
  due: new Date(MADE_AT - id * HOUR),
  site: { lat: id, lon: 13 },
  heading: [id, 1],
  parts: [
    { name: "bolt", count: id },
    { name: "nut", count: id + 1 },
  ],
});
const JOB_COUNT = 48;
const [DELETED_IN_RUN, DELETED_IN_JOURNAL, ADDED_IN_JOURNAL] = [10, 20, 50];
const JOBS = [...times(JOB_COUNT, job), job(ADDED_IN_JOURNAL)]
  .filter(({ id }) => id !== DELETED_IN_RUN && id !== DELETED_IN_JOURNAL)
  .sort((a, b) => a.team.localeCompare(b.team) || a.id - b.id);

async function checkpointFirstBatch(tunnel, limit) {
  for await (const batch of tunnel.batches({ limit, follow: false })) return batch.checkpoint();
}

async function unread(tunnel) {
  const records = [];
  for await (const { type, key, row, old } of tunnel.records({ follow: false })) {
    records.push([type, key.id, row?.step, old?.step]);
  }
  return records;
}

/** What ends up in runs. */
async function fillFlushed(tabletide, db) {
  for (const [name, spec] of Object.entries(TABLES)) await db.createTable(name, spec);
  const { values, versions, expiring, wide, automatic, followed, jobs } = tablesOf(db);
  await values.putMany(valueRows(tabletide));
  await versions.merge(north(1, { status: "draft" }), { version: MADE_AT - 2000 });
  await versions.merge(north(1, { status: "open" }), { version: MADE_AT - 1000 });
  await expiring.put(north(1, { early: 1 }), { version: MADE_AT - HOUR / 2 });
  await expiring.merge(north(1, { late: 2 }));
  await wide.put(WIDE, { version: MADE_AT - 1000 });
  await automatic.put({ team: "north", note: "kept" });
  // Only the counter remembers this key.
  const { key } = await automatic.put({ team: "north", note: "deleted" });
  await automatic.delete(key);
  await versions.put(north(2, { lastKey: key.id }));

  await followed.putMany(times(3, (id) => north(id, { step: 0 })));
  await checkpointFirstBatch(await followed.createTunnel("rows", { mode: "full" }), 2);
  const changes = await followed.createTunnel("changes", { mode: "incremental", oldValues: true });
  await followed.put(north(0, { step: 1 }));
  await checkpointFirstBatch(changes, 1);
  await followed.merge(north(0, { step: 2 }));

  await jobs.putMany(times(JOB_COUNT, job));
  await db.compact();
  // Now that it is in a search segment, this marks it there.
  await jobs.delete(job(DELETED_IN_RUN));
}

/** Few enough writes to stay in the journal. */
async function fillUnflushed(db) {
  const { versions, wide, followed, jobs } = tablesOf(db);
  const { etag } = await versions.merge(north(1, { status: "done" }));
  await versions.merge(north(2, { etag }));
  await wide.update(north(1), { set: { c0: "changed" }, remove: ["c1"] });
  await followed.delete(north(1));
  await jobs.delete(job(DELETED_IN_JOURNAL));
  await jobs.put(job(ADDED_IN_JOURNAL));
}

const tablesOf = (db) => Object.fromEntries(Object.keys(TABLES).map((name) => [name, db.table(name)]));

async function checkValues(tabletide, values) {
  const rows = await all(values);
  // Not `deepEqual`, which would print megabytes.
  const expected = valueRows(tabletide);
  assert.isTrue(rows[1].largest === expected[1].largest, "the largest value");
  rows[1].largest = expected[1].largest = "";
  assert.deepEqual(rows, expected);
  const { whole, precise, guid } = rows[0];
  assert.instanceOf(whole, tabletide.Double);
  assert.deepEqual([precise.ticks, guid.value], [9999, GUID]);
  for (const row of rows) assert.exists(await values.get(row, { select: [] }));
}

async function checkVersions({ versions, wide }) {
  assert.deepEqual(await versions.history(north(1), "status"), [
    { value: "done", version: MADE_AT },
    { value: "open", version: MADE_AT - 1000 },
    { value: "draft", version: MADE_AT - 2000 },
  ]);
  assert.equal((await versions.getWithMeta(north(1))).etag, (await versions.get(north(2))).etag);

  const changed = { ...WIDE, c0: "changed" };
  delete changed.c1;
  assert.deepEqual(await all(wide), [changed]);
  assert.deepEqual(await wide.history(north(1), "c0"), [
    { value: "changed", version: MADE_AT },
    { value: 0, version: MADE_AT - 1000 },
  ]);
}

async function checkAutomaticKeys({ automatic, versions }) {
  const notes = (await all(automatic)).map(({ note }) => note);
  assert.deepEqual(notes, ["kept"]);
  const { key } = await automatic.put({ team: "north" });
  assert.isAbove(key.id, (await versions.get(north(2))).lastKey);
}

async function checkIndexes(jobs) {
  assert.deepEqual(await all(jobs), JOBS);
  const byDue = { index: "byDue", where: { status: "done" }, orderBy: "due", select: ["title"] };
  const done = JOBS.filter(({ status }) => status === "done").sort((a, b) => a.due - b.due);
  assert.deepEqual(
    await all(jobs, byDue),
    done.map(({ team, id, title }) => ({ team, id, title })),
  );
  assert.include(await jobs.query(byDue).explain(), { index: "byDue", covered: true });
  const byHours = { index: "byHours", where: { team: "team2", hours: { gt: 30 } } };
  assert.deepEqual(await all(jobs, byHours), [34, 42, ADDED_IN_JOURNAL].map(job));
}

async function checkSearch(jobs) {
  const bolts = [
    { term: { field: "parts.name", value: "bolt" } },
    { term: { field: "parts.count", value: 5 } },
  ];
  for (const [query, ids] of [
    [{ phrase: { field: "title", text: "leak valve" } }, [0, 30, 40, ADDED_IN_JOURNAL]],
    [{ range: { field: "hours", gte: 9, lte: 11 } }, [9, 11]],
    [{ term: { field: "urgent", value: true } }, [7]],
    [{ range: { field: "due", gte: job(1).due } }, [0, 1]],
    [{ geoDistance: { field: "site", center: job(3).site, meters: 1000 } }, [3]],
    [{ nearest: { field: "heading", vector: [20, 1], k: 2 } }, [19, 21]],
    [{ nested: { path: "parts", query: { bool: { must: bolts } } } }, [5]],
  ]) {
    const found = (await jobs.search({ query, sort: "hours" })).hits.map(({ row }) => row.id);
    assert.deepEqual(found, ids, JSON.stringify(query));
  }
  const byStatus = { groupByField: { field: "status" } };
  assert.deepEqual((await jobs.search({ limit: 0, aggregations: { byStatus } })).aggregations.byStatus, [
    { key: "open", count: 24 },
    { key: "done", count: 23 },
  ]);
}

async function checkTunnels(followed, isImported) {
  assert.deepEqual(await all(followed), [north(0, { step: 2 }), north(2, { step: 0 })]);
  // An export keeps tunnels, but not how far they had got.
  const [rowsLeft, changesLeft] = isImported
    ? [[0, 2], []]
    : [
        [2],
        [
          ["update", 0, 2, 1],
          ["delete", 1, undefined, 0],
        ],
      ];
  const ids = (await unread(followed.tunnel("rows"))).map(([, id]) => id);
  assert.deepEqual(ids, rowsLeft);
  await followed.put(north(2, { step: 3 }));
  assert.deepEqual(await unread(followed.tunnel("changes")), [...changesLeft, ["put", 2, 3, 0]]);
}

async function checkExpiry(expiring, clock) {
  assert.deepEqual(await all(expiring), [north(1, { early: 1, late: 2 })]);
  clock.now = MADE_AT + HOUR * 0.75;
  assert.deepEqual(await all(expiring), [north(1, { late: 2 })]);
  clock.now = MADE_AT + HOUR * 2;
  assert.deepEqual(await all(expiring), []);
}

async function checkTables(tabletide, db, clock, { others, isImported = false }) {
  assert.sameMembers(await db.listTables(), [...Object.keys(TABLES), ...others]);
  for (const [name, { indexes = {}, searchIndexes = {}, ...settings }] of Object.entries(TABLES)) {
    const described = await db.describeTable(name);
    assert.deepInclude(described, settings, name);
    assert.deepEqual(Object.keys(described.indexes), Object.keys(indexes));
    assert.deepEqual(Object.keys(described.searchIndexes ?? {}), Object.keys(searchIndexes));
  }
  const tables = tablesOf(db);
  await checkValues(tabletide, tables.values);
  await checkVersions(tables);
  await checkAutomaticKeys(tables);
  await checkIndexes(tables.jobs);
  await checkSearch(tables.jobs);
  await checkTunnels(tables.followed, isImported);
  await checkExpiry(tables.expiring, clock);
  await db.compact();
  await checkIndexes(tables.jobs);
}

const POLICIES = { [POLICY]: { permissions: "r", startsOn: 0, expiresOn: Date.UTC(9000, 0, 1) } };
const CORS_RULE = {
  origins: ["https://*.example.com"],
  methods: ["POST"],
  headers: ["authorization"],
  exposedHeaders: ["etag"],
  maxAgeSeconds: 60,
};

export async function fillServer(tabletide, db) {
  await fillFlushed(tabletide, db);
  await (await db.createTable("shared", SHARED)).put(north(1, { visits: 0 }));
  await db.setPolicies("jobs", POLICIES);
  await db.compact();
  await fillUnflushed(db);
  await db.setCors([CORS_RULE]);
}

/** `reader` has a token that names the stored policy. */
export async function checkServer(tabletide, db, clock, reader) {
  assert.deepEqual(await db.getPolicies("jobs"), POLICIES);
  assert.equal(await reader.table("jobs").query().count(), JOBS.length);
  assert.deepEqual(await db.getCors(), [CORS_RULE]);
  assert.deepEqual(await all(db.table("shared")), [north(1, { visits: 11 })]);
  await checkTables(tabletide, db, clock, { others: ["shared"] });
}

/** Too long for one record, even when compressed. */
function noisyRow() {
  let state = 1;
  const next = () => (state = (state * 48_271) % 0x7fffffff) >> 8;
  return north(1, { noise: Uint8Array.from({ length: 61_000 }, next) });
}

const FORBIDDEN = { team: "south", id: 1 };
const UNSENT = { team: "north", note: "made offline" };

/** Gives "synced", or the error's code. */
async function syncOnce(db, url, token) {
  const sync = db.sync({ url, token });
  const outcome = await sync.run().then(
    () => "synced",
    (error) => error.code,
  );
  sync.stop();
  return outcome;
}

/** `token` is for the partition "north" of `shared`, and `lossyUrl` loses each reply. */
export async function fillDevice(tabletide, db, { url, lossyUrl, token }) {
  const shared = await db.createTable("shared", { ...SHARED, synced: true });
  // Each write has a digit of its own, which shows how often it took effect.
  const visit = (visits) => shared.update(north(1), { increment: { visits } });
  await fillFlushed(tabletide, db);
  await visit(1);
  await shared.put(FORBIDDEN);
  assert.equal(await syncOnce(db, url, token), "synced");
  await visit(10);
  assert.equal(await syncOnce(db, lossyUrl, token), "Unreachable");
  await db.compact();
  await fillUnflushed(db);
  await (await db.createTable("noisy", { key: KEY })).put(noisyRow());
  await visit(100);
  await shared.put(UNSENT);
}

/** Ends by syncing with the server that it was stored with. */
export async function checkDevice(tabletide, db, clock, { url, token, isImported }) {
  const shared = db.table("shared");
  assert.deepEqual(await all(db.table("noisy")), [noisyRow()]);
  const [visited, provisional] = await all(shared);
  assert.deepEqual([visited, provisional], [north(1, { visits: 111 }), { ...UNSENT, id: provisional.id }]);
  assert.isAtLeast(provisional.id, 2 ** 52);
  assert.lengthOf(await db.unsent(), 3);
  const rejected = async () => (await db.rejected()).map(({ error, operations }) => [error.code, operations]);
  assert.deepEqual(await rejected(), [["Forbidden", [{ put: FORBIDDEN }]]]);
  await checkTables(tabletide, db, clock, { others: ["shared", "noisy"], isImported });

  assert.equal(await syncOnce(db, url, token), "synced");
  assert.isEmpty(await db.unsent());
  assert.lengthOf(await rejected(), 1);
  await checkSynced(db);
}

/** On either side, once the device has synced. */
export async function checkSynced(db) {
  const rows = await all(db.table("shared"));
  assert.deepEqual(rows, [north(1, { visits: 111 }), { ...UNSENT, id: rows[1]?.id }]);
  assert.isBelow(rows[1].id, 2 ** 52);
}
