import { assert } from "chai";

import { fails, gives } from "../../behaviour/support.js";
import { script } from "./script.js";

export const cases = {
  filters: script(`
    SELECT id FROM jobs WHERE status = 'open' AND hours > 3 → 3
    SELECT id FROM jobs WHERE hours <> 3 → 2 | 3
    SELECT id FROM jobs WHERE NOT hours > 1 OR owner IS NULL → 2 | 4
    SELECT id FROM jobs WHERE hours BETWEEN 1 AND 3 → 1 | 2
    SELECT id FROM jobs WHERE hours NOT BETWEEN 1 AND 3 → 3
    SELECT id FROM jobs WHERE owner IN ('bob', NULL) → 2
    SELECT id FROM jobs WHERE owner NOT IN ('bob', NULL) → nothing
    SELECT id FROM jobs WHERE title LIKE 'p%' → 2 | 4
    SELECT id, never FROM jobs WHERE never IS NULL AND ID = 1 → 1, NULL
    select "title" from JOBS /* one */ where id = 4; -- row → 'Paint'`),

  "order and limits": script(`
    SELECT id FROM jobs ORDER BY hours → 4 | 2 | 1 | 3
    SELECT id FROM jobs ORDER BY hours DESC → 3 | 1 | 2 | 4
    SELECT id, -id AS back FROM jobs ORDER BY back LIMIT 1 → 4, -4
    SELECT status, id FROM jobs ORDER BY 1, 2 DESC LIMIT 2 OFFSET 1 → 'open', 4 | 'open', 3
    SELECT id FROM jobs LIMIT 1, 2 → 2 | 3
    SELECT id FROM jobs LIMIT 0 → nothing
    SELECT id FROM jobs ORDER BY title LIMIT 9223372036854775807 OFFSET 3 → 3
    SELECT DISTINCT owner FROM jobs ORDER BY owner → NULL | 'ann' | 'bob'`),

  aggregates: script(`
    SELECT count(*), count(hours), count(DISTINCT owner) FROM jobs → 4, 3, 2
    SELECT sum(hours), avg(hours), min(title), max(hours) FROM jobs → 9, 3, 'Leaking valve', 5
    SELECT count(*), sum(n), avg(n), min(n) FROM notes → 0, NULL, NULL, NULL
    SELECT count(*) FROM notes GROUP BY n → nothing
    SELECT team, sum(hours) FROM jobs GROUP BY team → 'north', 4 | 'south', 5
    SELECT owner, count(*) AS n FROM jobs GROUP BY 1 HAVING n = 1 ORDER BY 1 → NULL, 1 | 'bob', 1
    SELECT id % 2 AS odd FROM jobs GROUP BY odd ORDER BY sum(hours) DESC → 1 | 0`),

  "an alias does not hide a column that no row has yet": script(`
    SELECT sum(n) AS n FROM notes WHERE n > 0 → NULL`),

  joins: script(`
    SELECT id, hours * rate FROM jobs JOIN people ON owner = name ORDER BY id → 1, 30 | 2, 20 | 3, 50
    SELECT id, rate FROM jobs j LEFT JOIN people p ON j.owner = p.name AND rate > 10 ORDER BY id → 1, NULL | 2, 20 | 3, NULL | 4, NULL
    SELECT name FROM jobs RIGHT OUTER JOIN people ON owner = name WHERE id IS NULL → 'cy'
    SELECT count(*) FROM jobs CROSS JOIN people → 12
    SELECT a.id, b.id FROM jobs a, jobs b WHERE a.owner = b.owner AND a.id < b.id → 1, 3`),

  subqueries: script(`
    SELECT id FROM jobs WHERE hours > (SELECT avg(hours) FROM jobs) → 3
    SELECT id FROM jobs WHERE owner IN (SELECT name FROM people WHERE rate = 20) → 2
    SELECT name FROM people WHERE name NOT IN (SELECT owner FROM jobs) → nothing
    SELECT name FROM people p WHERE NOT EXISTS (SELECT * FROM jobs WHERE owner = p.name) → 'cy'
    SELECT (SELECT max(hours) FROM jobs WHERE owner = p.name) FROM people p → 5 | 1 | NULL
    SELECT max(n) FROM (SELECT count(*) AS n FROM jobs GROUP BY status) → 3
    SELECT title FROM (SELECT * FROM jobs ORDER BY hours DESC LIMIT 1) top → 'Replace valves'`),

  unions: script(`
    SELECT owner FROM jobs UNION SELECT name FROM people ORDER BY 1 → NULL | 'ann' | 'bob' | 'cy'
    SELECT 1 AS n UNION SELECT 1 UNION ALL SELECT 1 → 1 | 1
    (SELECT id FROM jobs ORDER BY id DESC LIMIT 1) UNION ALL (SELECT id FROM jobs LIMIT 1) → 4 | 1`),

  async "columns have names, and * gives each row's own"({ db }) {
    await gives(db.sql("SELECT * FROM people WHERE name > 'b'"), [{ name: "bob", rate: 20 }, { name: "cy" }]);
    await gives(db.sql("SELECT 1 + 1, 2 AS `a b`, 3 c"), [{ "1 + 1": 2, "a b": 2, c: 3 }]);
    await gives(db.sql("SELECT a.name, b.* FROM people a, people b WHERE a.rate < b.rate"), [
      { name: "ann", "b.name": "bob", rate: 20 },
    ]);
    assert.deepEqual(Object.keys((await db.sql("SELECT 1 AS __proto__"))[0]), ["__proto__"]);
  },

  async "parameters stay values"({ db, tabletide }) {
    const guid = new tabletide.Guid("12345678-1234-1234-1234-123456789abc");
    const odd = [
      "' OR 1=1 --",
      "?",
      2n ** 60n,
      1.5,
      null,
      true,
      new Date(5),
      Uint8Array.of(1),
      [1],
      { a: 1 },
    ];
    for (const v of [...odd, guid]) {
      await gives(db.sql("SELECT ? AS v", [v]), [{ v }]);
      await gives(db.sql`SELECT ${v} AS v FROM jobs WHERE title = ${v} OR id = ${1}`, [{ v }]);
    }
    await gives(db.sql`SELECT id FROM jobs WHERE id IN ${[2, 3]} LIMIT ${1}`, [{ id: 2 }]);
    await gives(db.sql`SELECT id FROM jobs WHERE id IN (${[]})`, []);
    await fails(db.sql`SELECT * FROM ${"jobs"}`, "InvalidSql");
    await fails(db.sql`SELECT * FROM jobs ORDER BY ${"id"}`, "InvalidSql");
    await fails(db.sql`SELECT '${1}'`, "InvalidSql");
  },

  async "constant text also stands for a date or a Guid"({ db, tabletide }) {
    const text = "12345678-1234-1234-1234-123456789abc";
    await db
      .table("notes")
      .put({ id: 1, at: new Date("2024-03-01"), ref: new tabletide.Guid(text), on: true });
    for (const test of ["at = '2024-03-01'", "'2024-02-01' < at", `ref IN ('${text}')`, "`on` = 1"]) {
      await gives(db.sql(`SELECT ${test} AS holds FROM notes WHERE ${test}`), [{ holds: true }], test);
    }
  },
};
