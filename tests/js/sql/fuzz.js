// Whatever a statement is, it gives rows or a clear error. SQL_SEED picks other ones.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { KEY, gives, nest, times } from "../behaviour/support.js";
import { Generator } from "./queries.js";
import { inMemory, sharedServer } from "./support.js";

const SEED = 100 * (process.env.SQL_SEED ?? 0);
const tables = {
  small: { key: KEY, searchIndexes: { main: { fields: { s: "text" } } } },
  keyed: { key: KEY, indexes: { byA: { key: ["a"] }, byS: { key: ["s"] } } },
};
const CLEAR = /^(Invalid(Sql|Key|Value|Argument)|LimitExceeded|AlreadyExists|(Table|Index)NotFound)$/;

const PIECES =
  `( ) , . * ? ' " \` -- /* ; - || -> é 😀 \0 1e999 9223372036854775808 1e NULL NOT IN AS SELECT FROM UNION
  JOIN ON CASE END INTERVAL DISTINCT GROUP ORDER BY LIMIT count(*) score() text_match(s,'a') EXPLAIN small`.split(
    /\s+/,
  );

const FUNCTIONS =
  `abs sign ceil floor round truncate sqrt exp ln log10 log2 pow mod nullif greatest least typeof
  coalesce if concat concat_ws length lower upper reverse substr left right trim ltrim rtrim lpad rpad instr replace
  starts_with timestamp date year month day dayofweek dayofyear hour minute second date_add date_sub date_format
  datediff unix_timestamp from_unixtime json_extract json_unquote json_valid json_length json_contains json_array
  json_object sum avg min max`.split(/\s+/);
const FORMS = [
  ...FUNCTIONS.flatMap((name) => ["?", "?, ?", "?, ?, ?"].map((list) => `${name}(${list})`)),
  ..."+ - * / % DIV || -> < = IS LIKE IN".split(" ").map((operator) => `? ${operator} ?`),
  ..."INTEGER REAL TEXT BOOLEAN DATE TIMESTAMP".split(" ").map((type) => `CAST(? AS ${type})`),
  ..."YEAR MONTH WEEK SECOND".split(" ").map((unit) => `? - INTERVAL ? ${unit}`),
  ..."id p a".split(" ").map((it) => `(SELECT count(*) FROM keyed WHERE ${it} > ? OR ${it} IN (?, ?))`),
  "(SELECT count(*) FROM small WHERE text_match(s, ?, 'or', ?) OR search(?))",
  "(SELECT 1 FROM small ORDER BY s LIMIT 1 OFFSET ?)",
  "? LIKE ? ESCAPE ?",
];
const EXTREMES = [
  ...[0, -0, 1, -1, 0.5, -300, 2 ** 31, -(2 ** 31), 2 ** 32, 2 ** 53, 8.64e15, 1e308, 5e-324, Infinity, NaN],
  ...[2n ** 63n - 1n, -(2n ** 63n), null, true, new Date(8.64e15), new Date(-8.64e15), new Date(0)],
  ...[
    "",
    "é😀",
    "%",
    "%Y%",
    "$",
    "$[99999999999999999999]",
    '$."',
    "month",
    "9999-12-31T23:59:59Z",
    "0000-00-00",
  ],
  ...["1234-é7-😀", "ééééé-".padEnd(31, "é"), "1e999", "[".repeat(127) + "]".repeat(127), '{"":1e999}'],
  ...[Uint8Array.of(255), [], [null, [1]], { a: {} }],
];

const joins = times(15, (n) => ` LEFT JOIN small j${n} ON j${n}.id = d.x`).join("");
const term = (wrap) => (depth) => `SELECT ${nest(depth, wrap, "id")} FROM small`;
const select = (wrap) => (depth) => nest(depth, wrap, "SELECT id AS x FROM small LIMIT 1");
const NESTINGS = {
  parentheses: term((it) => `(${it})`),
  operators: term((it) => `${it} + 1`),
  signs: term((it) => `- ${it}`),
  negations: term((it) => `NOT ${it}`),
  calls: term((it) => `abs(${it})`),
  cases: term((it) => `CASE WHEN id THEN ${it} END`),
  lists: term((it) => `id IN (${it})`),
  filters: (depth) =>
    `SELECT 1 FROM keyed WHERE ${nest(depth, (it) => `a = 1 OR id > 0 AND (${it})`, "a = 2")}`,
  subqueries: select((it) => `SELECT (${it}) AS x`),
  unions: select((it) => `(${it}) UNION SELECT 1 ORDER BY 1 LIMIT 1`),
  joins: select((it) => `SELECT DISTINCT d.x FROM (${it}) d ${joins} GROUP BY 1 ORDER BY 1 LIMIT 1`),
  aliases: select((it) => `SELECT (${it}) AS x ORDER BY x${" + 1".repeat(170)}`),
};

async function stage(t, open) {
  const [db, generator] = [await open(t, { tables }), new Generator(SEED + 50)];
  for (const name of Object.keys(tables)) await db.table(name).putMany(times(5, (id) => generator.row(id)));
  /** Gives the error's code, if there is one. */
  const attempt = (text, parameters) =>
    db.sql(text, parameters).then(
      () => undefined,
      (error) => (
        assert.match(error.code, CLEAR, `${error}: ${text.slice(0, 999)} ${parameters}`),
        error.code
      ),
    );
  return { db, generator, attempt };
}

function mutated({ below, pick }, text) {
  const tokens = text.match(/\w+|\s+|./g);
  for (let left = 1 + below(3); left > 0; left--) {
    const copied = tokens.slice(below(tokens.length)).slice(0, below(6));
    tokens.splice(
      below(tokens.length),
      below(3),
      ...pick([[], [` ${pick(PIECES)} `], [pick(PIECES)], copied]),
    );
  }
  return tokens.join("").toWellFormed();
}

function suite(open, rounds) {
  test("mutated statements", async (t) => {
    const { generator, attempt } = await stage(t, open);
    for (let round = 0; round < 400 * rounds; round++) {
      await attempt(mutated(generator, round % 5 ? generator.select().text : generator.change()));
    }
  });

  test("extreme arguments", async (t) => {
    const { generator, attempt } = await stage(t, open);
    for (const form of FORMS) {
      const draw = () => form.match(/\?/g).map(() => generator.pick(EXTREMES));
      await Promise.all(times(6 * rounds, () => attempt(`SELECT ${form} AS v`, draw())));
    }
  });

  for (const [name, make] of Object.entries(NESTINGS)) {
    test(`${name} nest as deeply as they may, and are then refused`, async (t) => {
      const { db, attempt } = await stage(t, open);
      let [allowed, refused] = [0, 256];
      while (refused - allowed > 1) {
        const depth = (allowed + refused) >> 1;
        const code = await attempt(make(depth));
        assert.equal(code ?? "LimitExceeded", "LimitExceeded");
        [allowed, refused] = code ? [allowed, depth] : [depth, refused];
      }
      assert.ok(allowed >= 1 && refused < 256, `${allowed} levels are allowed`);
      await gives(db.sql("SELECT 1 AS n"), [{ n: 1 }]);
    });
  }
}

describe("fuzzing in memory", () => suite(inMemory, 8));
describe("fuzzing a server", () => suite(sharedServer(), 1));
