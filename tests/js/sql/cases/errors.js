import { assert } from "chai";

import { fails, nest, times } from "../../behaviour/support.js";
import { script } from "./script.js";

export const cases = {
  "a syntax error says where, and what was expected": script(`
    SELEC 1 → InvalidSql: line 1, column 1: expected SELECT, INSERT,…
    SELECT id FROM → InvalidSql: line 1, column 15: expected a table, and the statement ends
    SELECT (1 + ) → InvalidSql: line 1, column 13: expected an expression, not ")"
    SELECT 'a → InvalidSql: line 1, column 8: this quote is never closed
    SELECT 1x → InvalidSql: line 1, column 8: expected a number, not "1x"
    SELECT 1; SELECT 2 → InvalidSql: line 1, column 11: expected the end of the statement…
    SELECT 1 LIMIT -1 → InvalidSql: line 1, column 16: expected a whole number…
    SELECT ? → InvalidSql: line 1, column 8: this ? has no parameter
    INSERT INTO notes (id) VALUES (1, 2) → InvalidSql: line 1, column 31: expected 1 values, not 2`),

  async "a position counts lines and letters"({ db }) {
    assert.match((await fails(db.sql("SELECT 1,\n 'é😀' +,"), "InvalidSql")).message, /^line 2, column 8:/);
  },

  "a statement without one meaning is refused": script(`
    SELECT * FROM none → TableNotFound…
    SELECT nope(1) → InvalidSql: line 1, column 8: there is no function "nope"…
    SELECT id FROM jobs a, jobs b → InvalidSql: line 1, column 8: several tables have "id"…
    SELECT id FROM jobs WHERE status = "open" → InvalidSql: line 1, column 36: no column "open" is known…
    SELECT title FROM jobs GROUP BY team → InvalidSql: column "title" must be in GROUP BY…
    SELECT id FROM jobs WHERE count(*) > 1 → InvalidSql: line 1, column 27: an aggregate goes…
    SELECT (SELECT id FROM jobs) → InvalidSql: a subquery that stands for one value has more than one row
    SELECT 1 UNION SELECT 1, 2 → InvalidSql: the selects of a UNION…
    SELECT * FROM jobs WHERE id = '1' → InvalidKey: column "id"…`),

  async "a statement past a limit is refused"({ db }) {
    for (const statement of [
      `SELECT ${nest(10_000, (it) => `(${it})`, "1")}`,
      `SELECT 1${" + 1".repeat(10_000)}`,
      nest(100, (it) => `SELECT * FROM (${it})`, "SELECT 1"),
      `SELECT 1 FROM ${times(17, (n) => `jobs j${n}`)}`,
      `SELECT ${times(1001)}`,
      `SELECT '${"a".repeat(2 ** 20)}'`,
    ]) {
      await fails(db.sql(statement), "LimitExceeded");
    }
  },
};
