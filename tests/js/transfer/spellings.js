// Files as people and spreadsheets write them, and the lines that are refused.

import { assert } from "chai";

import { all, each, fails, gives, row } from "../behaviour/support.js";
import { assertSameRows } from "./support.js";

const day = (text) => new Date(`${text}T00:00Z`);
const ROWS = [row(1, { name: "Zoë", n: 1234.5 }), row(2, { name: "Bo", n: -2 })];

const FILES = {
  "a byte order mark and CRLF": "\ufeffp,id,name,n\r\na,1,Zoë,1234.5\r\na,2,Bo,-2\r\n",
  "lone carriage returns": "p,id,name,n\ra,1,Zoë,1234.5\ra,2,Bo,-2",
  "semicolons and decimal commas": "p;id;name;n\na;1;Zoë;1.234,5\na;2;Bo;-2\n",
  tabs: "p\tid\tname\tn\na\t1\tZoë\t1234.5\na\t2\tBo\t-2\n",
  "a separator hint": "sep=;\np;id;name;n\na;1;Zoë;1234.5\na;2;Bo;-2\n",
  "a title and empty rows": "Jobs, March\n\np,id,name,n\na,1,Zoë,1234.5\n,,,\n\na,2,Bo,-2\n\n",
  "quotes everywhere": '"p","id","name","n"\n"a","1","Zoë","1,234.5"\n"a","2","Bo","-2"\n',
  "empty columns at the end": "p,id,name,n,,\na,1,Zoë,1234.5,,\na,2,Bo,-2,,\n",
  "padded headings in another case and order": "n, ID ,name,P\n1234.5,1,Zoë,a\n-2,2,Bo,a\n",
  "a space after each separator": "id, p, name, n\n1, a, Zoë, 1234.5\n2, a, Bo, -2\n",
  "whole keys written with a point": "p,id,name,n\na,1.0,Zoë,1234.5\na,2.0,Bo,-2.0\n",
  "JSON keys written with a point": JSON.stringify(ROWS).replace(/"id":\d/g, "$&.0"),
  "indented JSON": `\ufeff${JSON.stringify(ROWS, null, 2).replaceAll("\n", "\r\n")}`,
  "JSON Lines with gaps": `\n${ROWS.map((it) => JSON.stringify(it)).join("\r\n\r\n")}`,
};

/** A column's texts, the values that they give, and any options. */
const COLUMNS = {
  "leading zeros": [
    ["007", "12"],
    ["007", "12"],
  ],
  "phone numbers": [
    ["+4930123", "12"],
    ["+4930123", "12"],
  ],
  "digits that a number would lose": [["9007199254740993"], ["9007199254740993"]],
  "codes like exponents": [["12E3"], ["12E3"]],
  "numbers with a gap that is spelt out": [
    ["1.5", "n/a"],
    ["1.5", "n/a"],
  ],
  amounts: [
    ["$5", "(0.25)"],
    ["$5", "(0.25)"],
  ],
  booleans: [
    ["TRUE", "false"],
    [true, false],
  ],
  "days first": [
    ["01/02/2027", "13/02/2027"],
    [day("2027-02-01"), day("2027-02-13")],
  ],
  "a given date order": [["01/02/2027"], [day("2027-01-02")], { dateOrder: "monthFirst" }],
  "named months": [
    ["2 Jan 2027", "January 3, 2027"],
    [day("2027-01-02"), day("2027-01-03")],
  ],
  offsets: [
    ["2027-01-02T02:00:00+02:00", "2027-01-02 00:00:00"],
    [day("2027-01-02"), day("2027-01-02")],
  ],
  "a given decimal mark": [["1,234"], [1.234], { decimalMark: "," }],
  "a given type": [["1.10", "2"], ["1.10", "2"], { types: { v: "string" } }],
};

/** A file, its error's code, and its line. */
const BAD = {
  "too few fields": ['p,id,v\na,1,"x\ny"\n\na,2\n', "InvalidFile", 5],
  "too many fields": ["p,id\r\na,1\r\na,2,x\r\n", "InvalidFile", 3],
  "an open quote": ['p,id,v\na,1,x\na,2,"y\na,3,z\n', "InvalidFile", 3],
  "a heading twice": ["p,id,v,v\na,1,2,3\n", "InvalidFile", 1],
  "a missing key": ["p,id\na,1\na,\n", "InvalidKey", 3],
  "a total": ["p,id,n\na,1,5\nTotal,,5\n", "InvalidKey", 3],
  "a fraction for a key": ["p,id\na,1.5\n", "InvalidValue", 2],
  "an unknown type": ["p,id,v,v@type\na,1,1,Int32\na,2,1,Money\n", "InvalidValue", 3],
  "a value that is not of its type": ["p,id,v,v@type\na,1,x,Int64\n", "InvalidValue", 2],
  "a date with two readings": ["p,id,v\na,1,01/01/2027\na,2,01/02/2027\n", "InvalidValue", 3],
  "a number with two readings": ["p;id;v\na;1;1.234\n", "InvalidValue", 2],
  "Latin-1": [Uint8Array.from("p,id,v\na,1,x\na,2,é\n", (it) => it.charCodeAt(0)), "InvalidFile", 3],
  "broken JSON": ['{"p":"a","id":1}\n{"p":"a","id":}\n', "InvalidFile", 2],
  "a cut array": ['[\n{"p":"a","id":1},\n', "InvalidFile", 3],
  "a row that is no object": ['[\n{"p":"a","id":1},\n5]', "InvalidFile", 3],
};

export const cases = {
  ...each("reads a file with", FILES, async ({ setUp }, file) => {
    const { table } = await setUp();
    await table.import(file);
    await gives(all(table), ROWS);
  }),

  ...each("reads a column of", COLUMNS, async ({ setUp }, [texts, values, options]) => {
    const { table } = await setUp();
    await table.import(["p,id,v", ...texts.map((text, id) => `a,${id},"${text}"`)].join("\n"), options);
    assertSameRows(
      await all(table),
      values.map((v, id) => row(id, { v })),
    );
  }),

  ...each("names the line with", BAD, async ({ setUp }, [file, code, index]) => {
    const { table } = await setUp();
    assert.match((await fails(table.import(file), code, { index })).message, new RegExp(`line ${index}:`));
    await gives(all(table), []);
  }),

  async "UTF-16 is refused with the remedy"({ setUp }) {
    const file = new Uint8Array(Uint16Array.from("\ufeffp,id\na,1\n", (it) => it.charCodeAt(0)).buffer);
    assert.include((await fails((await setUp()).table.import(file), "InvalidFile")).message, "UTF-8");
  },

  async "a column that the table has as text stays text"({ setUp }) {
    const { table } = await setUp({}, [row(1, { zip: "01234" })]);
    await table.import("p,id,ZIP\na,2,12345\n");
    await gives(table.get(row(2)), row(2, { zip: "12345" }));
  },
};
