// Scripts: each line is `statement → what it gives`.

import { assert } from "chai";

function shown(value) {
  if (value === null) return "NULL";
  if (value instanceof Date) return `@${value.toISOString().replace(/T00:00:00.000Z|.000Z/, "")}`;
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "string") return `'${value}'`;
  return typeof value === "object" ? JSON.stringify(value) : `${value}`;
}

/** Rows as `1, 'a' | 2, NULL`, a plan as its steps with `<` between them, and an error as `Code: message`. */
function outcome(db, statement) {
  const line = (row) => row.plan?.trim() ?? Object.values(row).map(shown).join(", ");
  return db.sql(statement).then(
    (rows) => rows.map(line).join(statement.startsWith("EXPLAIN") ? " < " : " | ") || "nothing",
    (error) => `${error.code}: ${error.message}`,
  );
}

/** A case that runs the lines in order. An outcome that ends with `…` need only start so. */
export function script(text, statementOf = (line) => line) {
  return async ({ db }) => {
    const wrong = [];
    for (const line of text.trim().split(/\s*\n\s*/)) {
      const [statement, expected] = line.split(" → ");
      const actual = await outcome(db, statementOf(statement));
      const isRight = expected.endsWith("…") ? actual.startsWith(expected.slice(0, -1)) : actual === expected;
      if (!isRight) wrong.push(`${line}, but it gave ${actual}`);
    }
    assert(wrong.length === 0, wrong.join("\n"));
  };
}

/** A script of select lists. */
export const values = (text) => script(text, (line) => `SELECT ${line}`);
