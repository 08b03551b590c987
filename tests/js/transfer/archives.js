// `db.export()` and `db.import()`.

import { assert } from "chai";

import {
  KEY,
  all,
  collect,
  columns,
  fails,
  gives,
  ids,
  key,
  row,
  sleep,
  times,
} from "../behaviour/support.js";
import { assertSameRows, bulk, bytesOf, drain, edgeValues, randomRows } from "./support.js";

/** Above the keys that a table would give by itself. */
const HIGH = 3e15;
const AUTOMATIC = { key: { p: "string", id: "autoIncrement" } };

async function copyOf(db, open) {
  const copy = await open();
  await copy.import(db.export());
  return copy;
}

export const cases = {
  async "keeps every type of value and of key"({ tabletide, open }) {
    const db = await open({ t: { key: KEY }, b: { key: { k: "binary", n: "integer" } }, none: { key: KEY } });
    const rows = [
      ...edgeValues(tabletide).map((v, id) => row(id, { p: "edges", v })),
      ...randomRows(tabletide, 1, 200),
    ];
    await db.table("t").putMany(rows);
    await db.table("b").put({ k: Uint8Array.of(0, 255), n: -(2n ** 63n) });
    const copy = await open();
    const imported = await copy.import(db.export());
    assert.sameMembers(imported.tables, ["t", "b", "none"]);
    assert.equal(imported.rows, rows.length + 1);
    for (const name of imported.tables)
      assertSameRows(await all(copy.table(name)), await all(db.table(name)));
  },

  async "keeps versions, etags and the time left to live"({ setUp, open, clock }) {
    const { db, table } = await setUp({ maxVersions: 3, ttlSeconds: 60 });
    for (const v of times(4)) {
      clock.now += 10_000;
      await table.merge(row(1, { v, [`only${v}`]: v }));
    }
    const copy = (await copyOf(db, open)).table("t");
    const [meta, versions] = [await table.getWithMeta(key), await table.history(key, "v")];
    assert.lengthOf(versions, 3);
    await gives(copy.history(key, "v"), versions);
    await gives(copy.getWithMeta(key), meta);
    clock.now += 45_000;
    await gives(copy.get(key), row(1, { v: 3, only2: 2, only3: 3 }));
    assert.notEqual((await copy.merge(row(1, { v: 4 }), { ifMatch: meta.etag })).etag, meta.etag);
  },

  async "brings back no version that a lower limit had hidden"({ setUp, open, clock }) {
    const { db, table } = await setUp({ maxVersions: 3 });
    for (const v of times(3)) await table.put(row(1, { v }), { version: clock.now + v });
    await db.alterTable("t", { maxVersions: 1 });
    await db.alterTable("t", { maxVersions: 3 });
    await gives((await copyOf(db, open)).table("t").history(key, "v"), [
      { value: 2, version: clock.now + 2 },
    ]);
  },

  async "keeps wide rows"({ setUp, open }) {
    const rows = [
      row(1, columns(3000)),
      row(
        2,
        columns(3, (n) => `${n}`.repeat(2 ** 20)),
      ),
      row(3),
    ];
    const copy = (await copyOf((await setUp({}, rows)).db, open)).table("t");
    await gives(all(copy), rows);
    await gives(copy.getColumns(key, { limit: 2 }), { row: row(1, columns(2)), next: "c000002" });
  },

  async "keeps settings, indexes and search indexes"({ setUp, open }) {
    const spec = {
      maxVersionOffsetSeconds: 100,
      allowUpdates: false,
      indexes: { byTag: { key: ["tag"], include: ["title"] }, local: { key: ["p", "tag"] } },
      searchIndexes: { main: { fields: { title: { type: "text", analyzer: "english" }, tag: "number" } } },
    };
    const { db } = await setUp(
      spec,
      times(9, (id) => row(id, { tag: id % 3, title: id === 4 ? "leaking" : "dry" })),
    );
    const copy = await copyOf(db, open);
    const { hits } = await copy.table("t").search({ query: { match: { field: "title", text: "leaks" } } });
    assert.deepEqual(
      hits.map((hit) => hit.row.id),
      [4],
    );
    await gives(ids(copy.table("t"), { index: "byTag", where: { tag: 1 } }), [1, 4, 7]);
    await Promise.all([db.compact(), copy.compact()]);
    await gives(copy.describeTable("t"), await db.describeTable("t"));
  },

  async "keeps tunnels, which start again"({ setUp, open }) {
    const { db, table } = await setUp({}, [row(1)]);
    await table.createTunnel("everything", { channels: 2 });
    await table.createTunnel("news", { mode: "incremental", oldValues: true });
    const copy = (await copyOf(db, open)).table("t");
    const read = async (name) => collect((await copy.tunnel(name)).records({ follow: false }));
    assert.deepEqual(
      (await read("everything")).map((record) => record.key),
      [key],
    );
    await copy.put(row(1, { v: 1 }));
    assert.deepEqual(
      (await read("news")).map(({ row, old }) => [row.v, old]),
      [[1, row(1)]],
    );
  },

  async "an automatic key is above those of the imported rows"({ setUp, open }) {
    const copy = await copyOf((await setUp(AUTOMATIC, [row(HIGH)])).db, open);
    assert.isAbove((await copy.table("t").put({ p: "a" })).key.id, HIGH);
  },

  async "an automatic key is above those of rows that were deleted"({ setUp, open }) {
    const { db, table } = await setUp(AUTOMATIC, [row(HIGH)]);
    await table.delete(row(HIGH));
    assert.isAbove((await (await copyOf(db, open)).table("t").put({ p: "a" })).key.id, HIGH);
  },

  async "a file from a clock that was ahead leaves other tables' times alone"({ setUp, open, clock }) {
    const ahead = await open({ other: { key: KEY } }, { now: () => clock.now + 1e10 });
    await ahead.table("other").put(key);
    const { db, table } = await setUp();
    await db.import(ahead.export());
    await table.put(row(1, { v: 1 }));
    await gives(table.history(key, "v"), [{ value: 1, version: clock.now }]);
    assert.equal((await table.getWithMeta(key)).timestamp, clock.now);
  },

  async "is one snapshot of all tables, whatever is written meanwhile"({ open }) {
    const [db, rows] = [await open({ a: { key: KEY }, b: { key: KEY }, c: { key: KEY } }), bulk(2500)];
    await db.table("a").putMany(rows);
    await db.table("b").put(key);
    await db.table("c").put(key);
    const file = await drain(db.export(), async (chunks) => {
      await db.table("a").batch([{ delete: row(2500 - chunks) }, { put: row(9000 + chunks) }]);
      await db.table("b").update(key, { increment: { n: 1 } });
      if (chunks === 1) await db.dropTable("c");
    });
    const copy = await open();
    await copy.import(file);
    await gives(Promise.all(["a", "b", "c"].map((name) => all(copy.table(name)))), [rows, [key], [key]]);
  },

  async "takes only the tables that are named"({ open }) {
    const db = await open({ a: { key: KEY }, b: { key: KEY } });
    await gives((await open()).import(db.export({ tables: ["B"] })), { tables: ["b"], rows: 0 });
    await gives(db.import(db.export({ tables: [] })), { tables: [], rows: 0 });
    await fails(
      db
        .export({ tables: ["c"] })
        .getReader()
        .read(),
      "TableNotFound",
    );
  },

  async "fills a declared table, which keeps its indexes and live queries"({ setUp }) {
    const source = await setUp({}, [row(1, { tag: 5 })]);
    const { db, table } = await setUp({ indexes: { byTag: { key: ["tag"] } } });
    let seen;
    table.query().watch(
      (rows) => (seen = rows),
      (error) => (seen = [error]),
    );
    while (!seen) await sleep(5);
    await db.import(source.db.export());
    while (seen.length === 0) await sleep(5);
    assert.deepEqual(seen, [row(1, { tag: 5 })]);
    await db.compact();
    await gives(ids(table, { index: "byTag", where: { tag: 5 } }), [1]);
  },

  async "rows give way only with replace, and another key never"({ open }) {
    const source = await open({ first: { key: KEY }, t: { key: KEY } });
    await source.table("t").put(row(1));
    const [file, db] = [await bytesOf(source.export()), await open({ t: { key: KEY } })];
    await db.table("t").put(row(2));
    await fails(db.import(file), "AlreadyExists");
    await gives(Promise.all([db.listTables(), ids(db.table("t"))]), [["t"], [2]]);
    await db.import(file, { replace: true });
    await gives(ids(db.table("t")), [1]);
    await fails(
      (await open({ t: { key: { id: "string" } } })).import(file, { replace: true }),
      "SchemaMismatch",
    );
  },

  async "a row that is written during an import is not lost"({ setUp }) {
    const [source, { db, table }] = [await setUp({}, [row(1)]), await setUp()];
    await fails(db.import(source.db.export(), { onProgress: () => table.put(row(2)) }), "AlreadyExists");
    await gives(ids(table), [2]);
  },

  async "a cut, altered or foreign file leaves nothing behind"({ open, setUp }) {
    const source = await open({ first: { key: KEY }, t: { key: KEY } });
    await source.table("first").put(key);
    await source.table("t").put(key);
    const [file, { db, table }] = [await bytesOf(source.export()), await setUp({}, [row(2)])];
    const places = times(file.length).filter((at) => at % 9 === 0 || at === file.length - 1);
    const flipped = (at) => file.with(at, file[at] ^ 4);
    const foreign = ["p,id\na,1\n", '[{"p":"a","id":1}]', new Blob([file, file])];
    for (const bad of [...places.flatMap((at) => [file.slice(0, at), flipped(at)]), ...foreign]) {
      await fails(db.import(bad, { replace: true }), "InvalidFile");
    }
    await fails(db.import(file.with(10, 2)), "UnsupportedFormat");
    await fails(table.import(file), "InvalidFile");
    await fails(db.import({}), "InvalidArgument");
    await gives(Promise.all([db.listTables(), ids(table)]), [["t"], [2]]);
    assert.deepEqual(
      (await db.stats()).tables.map(({ name }) => name),
      ["t"],
    );
    assert.equal((await db.import(file, { replace: true })).rows, 2);
  },

  async "reports progress, and an abort leaves nothing"({ setUp, open }) {
    const [{ db }, copy, read, written] = [await setUp({}, bulk(2500)), await open(), [], []];
    const file = await bytesOf(db.export({ onProgress: (progress) => read.push(progress) }));
    assert.isAbove(read.length, 2);
    assert.deepEqual(read.at(-1), { phase: "reading", rows: 2500, bytes: file.length });
    const stop = new AbortController();
    const aborted = copy.import(file, { signal: stop.signal, onProgress: () => stop.abort() });
    await gives(
      aborted.catch(({ name }) => name),
      "AbortError",
    );
    await gives(copy.listTables(), []);
    await copy.import(file, { onProgress: (progress) => written.push(progress) });
    assert.isAbove(written.length, 2);
    assert.deepEqual(written.at(-1), {
      phase: "writing",
      rows: 2500,
      bytes: file.length,
      totalBytes: file.length,
    });
  },

  async "an abort during the last chunk replaces nothing"({ setUp }) {
    const [source, { db, table }, stop] = [
      await setUp({}, [row(1)]),
      await setUp({}, [row(2)]),
      new AbortController(),
    ];
    const options = { replace: true, signal: stop.signal, onProgress: () => stop.abort() };
    await gives(
      db.import(source.db.export(), options).catch(({ name }) => name),
      "AbortError",
    );
    await gives(ids(table), [2]);
  },

  async "an import keeps its first tables while the later ones take hours"({ open, clock }) {
    const [source, copy] = [await open({ a: { key: KEY }, b: { key: KEY } }), await open()];
    await Promise.all([source.table("a").put(row(1)), source.table("b").putMany(bulk(4500))]);
    const onProgress = () => (clock.now += 25 * 60_000);
    await gives(copy.import(source.export(), { onProgress }), { tables: ["a", "b"], rows: 4501 });
  },

  async "an export can be cancelled, and fails when its database closes"({ setUp }) {
    const { db } = await setUp({}, bulk(2500));
    const [cancelled, cut] = [db.export().getReader(), db.export()];
    await cancelled.read();
    await cancelled.cancel();
    await fails(
      drain(cut, () => db.close()),
      "Closed",
    );
  },
};
