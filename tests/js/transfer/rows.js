// `table.export()` and `table.import()`.

import { assert } from "chai";

import { KEY, all, each, fails, gives, row, times } from "../behaviour/support.js";
import { assertSameRows, bulk, bytesOf, edgeValues, randomRows, textOf } from "./support.js";

const FORMATS = { csv: "csv", json: "json", jsonl: "jsonl" };
const csvOf = (rows) => `p,id,text\n${rows.map(({ p, id, text }) => `${p},${id},${text}\n`).join("")}`;

async function roundTrip(db, format, rows, key = KEY) {
  const [from, to] = [await db.createTable("from", { key }), await db.createTable("to", { key })];
  await from.putMany(rows);
  await gives(to.import(from.export({ format })), { tables: ["to"], rows: rows.length });
  assertSameRows(await all(to), await all(from));
  await Promise.all([db.dropTable("from"), db.dropTable("to")]);
}

export const cases = {
  ...each("random rows and edge values come back from", FORMATS, async ({ tabletide, open }, format) => {
    const [db, edges] = [await open(), edgeValues(tabletide)];
    await roundTrip(db, format, []);
    await roundTrip(
      db,
      format,
      edges.map((v, id) => row(id, { v })),
    );
    // Alone in its column, a value has no other to give it a column of types.
    await roundTrip(db, format, [row(1, Object.fromEntries(edges.map((v, at) => [`c${at}`, v])))]);
    for (const [seed, count] of [1, 2, 2, 3, 5, 500].entries())
      await roundTrip(db, format, randomRows(tabletide, seed, count));
  }),

  ...each("odd keys come back from", FORMATS, async ({ open }, format) => {
    const db = await open();
    await roundTrip(
      db,
      format,
      ["", " ", "007", "=a", "id", "a\nb"].map((id) => ({ id })),
      { id: "string" },
    );
    const rows = [
      { k: new Uint8Array(), n: 2n ** 63n - 1n },
      { k: Uint8Array.of(0xf8), n: -1 },
    ];
    await roundTrip(db, format, rows, { k: "binary", n: "integer" });
  }),

  ...each("odd column names come back from", FORMATS, async ({ open }, format) => {
    const names = [
      "a,b",
      'a"b',
      "a;b;c",
      "=x",
      "ID",
      "v",
      "V",
      "RowKey",
      "$date",
      "a\nb",
      "x@type",
      " padded ",
    ];
    await roundTrip(await open(), format, [row(1, Object.fromEntries(names.map((name, at) => [name, at])))]);
  }),

  async "writes plain files, of the rows and columns that are asked for"({ setUp }) {
    const { table } = await setUp({}, [row(1, { n: 1.5, s: "x,y" }), row(2, { n: 2, zip: "007" }), row(3)]);
    const where = { id: { lt: 3 } };
    await gives(
      textOf(table.export({ format: "csv", where, select: ["zip", "s"] })),
      'p,id,zip,s\r\na,1,,"x,y"\r\na,2,007,\r\n',
    );
    assert.deepEqual(JSON.parse(await textOf(table.export({ format: "json" }))), await all(table));
    const lines = (await textOf(table.export({ format: "jsonl", where }))).trimEnd().split("\n");
    await gives(
      all(table, { where }),
      lines.map((line) => JSON.parse(line)),
    );
    assert.deepEqual([...(await bytesOf(table.export({ format: "csv" }))).slice(0, 3)], [0xef, 0xbb, 0xbf]);
    await fails(table.export({ format: "xml" }).getReader().read(), "InvalidArgument");
  },

  async "no cell of a CSV file is a formula, whichever separator it is split at"({ setUp }) {
    const texts = [
      "=1+1",
      "+1+1",
      "-1+1",
      "@SUM(A1)",
      "\t=1",
      "\r=1",
      " =1",
      '"=1',
      "a;=1",
      "a\t=1",
      "a\n=1;",
    ];
    const { table } = await setUp(
      {},
      texts.map((text, id) => ({ p: text, id, [text]: text })),
    );
    const file = await textOf(table.export({ format: "csv" }));
    // Split at another separator, a quote is not at the start of its cell, and holds nothing together.
    assert.deepEqual(file.match(/(^|[,;\t\r\n])[" ]*[=+@-].{0,8}/g), null);
  },

  async "reads Azure Storage Explorer's CSV"({ tabletide, setUp }) {
    const guid = "c9da6455-213d-42c9-9a79-3e9149a57833";
    const { table } = await setUp({ key: { team: "string", id: "string" } });
    await table.import(
      [
        "PartitionKey,RowKey,Timestamp,zip,zip@type,n,n@type,x,x@type",
        "01,001,2027-01-02T03:04:05.1234567Z,12345,String,9007199254740993,Int64,true,Boolean",
        `01,002,2027-01-02T03:04:05.123Z,,Edm.String,5,Edm.Double,${guid},Edm.Guid`,
        "01,003,2027-01-02T03:04:05.123Z,,,5,Int32,2027-01-02T03:04:05.1234567Z,DateTime",
        "01,004,2027-01-02T03:04:05.123Z,007,String,1.234,Double,AQI=,Binary",
      ].join("\r\n"),
    );
    assertSameRows(await all(table), [
      { team: "01", id: "001", zip: "12345", n: 9007199254740993n, x: true },
      { team: "01", id: "002", zip: "", n: new tabletide.Double(5), x: new tabletide.Guid(guid) },
      {
        team: "01",
        id: "003",
        n: 5,
        x: new tabletide.PreciseDate(Date.parse("2027-01-02T03:04:05.123Z"), 4567),
      },
      { team: "01", id: "004", zip: "007", n: 1.234, x: Uint8Array.of(1, 2) },
    ]);
  },

  async "one leading zero at the end of a long file keeps its column text"({ setUp }) {
    const { table } = await setUp();
    await table.import(
      `p,id,zip,pad\n${times(2500, (id) => `a,${id},12345,${"x".repeat(1000)}\n`).join("")}a,2500,01234,`,
    );
    await gives(table.getMany([row(0), row(2500)], { select: ["zip"] }), [
      row(0, { zip: "12345" }),
      row(2500, { zip: "01234" }),
    ]);
  },

  async "a bad last line of a long file is named, and nothing is imported"({ setUp }) {
    const [{ table }, rows] = [await setUp(), bulk(2500)];
    await fails(table.import(`${csvOf(rows)}a,x,text\n`), "InvalidValue", { index: 2502, column: "id" });
    await fails(
      table.import([...rows, { p: "a" }].map((it) => JSON.stringify(it)).join("\n")),
      "InvalidKey",
      { index: 2501 },
    );
    await gives(table.query().count(), 0);
  },

  async "a space under no heading does not stop a long file halfway"({ setUp }) {
    const { table } = await setUp();
    const lines = bulk(2500).map(({ id, text }) => `a,${id},${id === 2499 ? " " : ""},${text}`);
    await gives(table.import(["p,id,,text", ...lines].join("\n")), { tables: ["t"], rows: 2500 });
  },

  async "reports both readings, and an abort while checking writes nothing"({ setUp }) {
    const [{ table }, file, stop, seen] = [await setUp(), csvOf(bulk(2500)), new AbortController(), []];
    const aborted = table.import(file, { signal: stop.signal, onProgress: () => stop.abort() });
    await gives(
      aborted.catch(({ name }) => name),
      "AbortError",
    );
    await gives(table.query().count(), 0);
    await table.import(file, { onProgress: (progress) => seen.push(progress) });
    assert.deepEqual([...new Set(seen.map(({ phase }) => phase))], ["checking", "writing"]);
    assert.deepEqual(seen.at(-1), {
      phase: "writing",
      rows: 2500,
      bytes: file.length,
      totalBytes: file.length,
    });
  },

  async "the last report on a small file has its rows"({ setUp }) {
    const seen = [];
    await (await setUp()).table.import("p,id\na,1\na,2", { onProgress: ({ rows }) => seen.push(rows) });
    assert.equal(seen.at(-1), 2);
  },

  async "rows without an automatic key get one each, and others are put"({ setUp }) {
    const { table } = await setUp({ key: { p: "string", id: "autoIncrement" } }, [row(7, { old: true })]);
    await table.import("p,id,v\na,7,1\na,,2\na,,3\n");
    assert.deepEqual(
      (await all(table)).map(({ v, old }) => [v, old]),
      [1, 2, 3].map((v) => [v, undefined]),
    );
  },
};
