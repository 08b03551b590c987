import assert from "node:assert/strict";
import { test } from "node:test";

import { INVALID, call, failure, row, tableTest, times, units } from "./support.js";

const run = (query) => call("sqlQuery", { query });
const READERS = { LONG: (it) => BigInt(it.toFloat64()), BINARY: (it) => Buffer.from(it.valueArray()) };

async function sql(query) {
  const { sqlRows } = await run(query);
  const cell =
    (at) =>
    ({ name, typeName }, column) => {
      const value = sqlRows.get(at, column);
      return [name, value === null ? null : (READERS[typeName]?.(value) ?? value)];
    };
  return times(sqlRows.rowCount.toFloat64(), (at) =>
    Object.fromEntries(sqlRows.sqlTableMeta.schemas.map(cell(at))),
  );
}

const map = (table, columns) =>
  run(`CREATE TABLE ${table.name} (p VARCHAR(1024), id BIGINT, ${columns}, PRIMARY KEY (p, id))`);

tableTest(
  "a mapping table is created, described, altered and dropped, and its rows stay",
  {},
  async (table) => {
    const { name } = table;
    await table.put(row(1, { a: 1n, b: "x" }));
    assert.equal(await failure(run(`SELECT * FROM ${name}`)), INVALID);
    assert.equal(await failure(run(`CREATE TABLE ${name} (id BIGINT, PRIMARY KEY (id))`)), INVALID);
    assert.equal(await failure(map(table, "a DECIMAL")), INVALID);
    assert.equal(await failure(map({ name: "absent" }, "a BIGINT")), "404 OTSObjectNotExist");
    await map(table, "a BIGINT");
    assert.equal(await failure(map(table, "a BIGINT")), "409 OTSObjectAlreadyExist");
    assert.ok((await sql("SHOW TABLES")).some((it) => Object.values(it)[0] === name));
    assert.deepEqual(await sql(`SELECT * FROM ${name}`), [row(1, { a: 1n })]);
    await run(`ALTER TABLE ${name} ADD COLUMN b MEDIUMTEXT`);
    await run(`ALTER TABLE ${name} DROP COLUMN a`);
    assert.deepEqual(await sql(`SELECT * FROM ${name}`), [row(1, { b: "x" })]);
    assert.deepEqual(
      (await sql(`DESCRIBE ${name}`)).map((it) => [it.Field, it.Type, it.Null, it.Key]),
      [
        ["p", "varchar(1024)", "NO", "PRI"],
        ["id", "bigint", "NO", "PRI"],
        ["b", "mediumtext", "YES", ""],
      ],
    );
    assert.deepEqual(
      (await sql(`SHOW INDEX IN ${name}`)).map((it) => it.Column_name),
      ["p", "id"],
    );
    assert.equal(await failure(run(`DROP MAPPING TABLE ${name} now`)), INVALID);
    await run(`DROP MAPPING TABLE ${name}`);
    assert.equal(await failure(run(`DESCRIBE ${name}`)), INVALID);
    assert.deepEqual(await table.ids(), [1]);
  },
);

tableTest("a select gives typed columns", {}, async (table) => {
  const full = row(1, { Team: "x", n: 2n ** 40n, real: 2, flag: true, bytes: Buffer.of(1, 200) });
  await table.fill([full, row(2, { Team: "x", n: 1n, real: 0.5 }), row(3, { Team: "y", hidden: 1n })]);
  await map(table, "Team MEDIUMTEXT, n BIGINT, `real` DOUBLE, flag BOOL, bytes MEDIUMBLOB");
  const select = (text) => sql(text.replaceAll("@", table.name));
  assert.deepEqual(await select("SELECT * FROM @ WHERE id IN (1, 3)"), [
    full,
    row(3, { Team: "y", n: null, real: null, flag: null, bytes: null }),
  ]);
  assert.deepEqual(
    await select("SELECT TEAM AS t, COUNT(*) AS c, SUM(`real`) AS s FROM @ GROUP BY team HAVING c > 1"),
    [{ t: "x", c: 2n, s: 2.5 }],
  );
  assert.deepEqual(await select("SELECT l.id FROM @ l JOIN @ r ON l.id = r.n"), [{ id: 1n }]);
  assert.deepEqual(await select("SELECT * FROM (SELECT id FROM @ WHERE n IS NULL) AS rest"), [{ id: 3n }]);
  assert.deepEqual(await select("SELECT id FROM @ ORDER BY id DESC LIMIT 1 OFFSET 1"), [{ id: 2n }]);
  assert.deepEqual(await select("SELECT id FROM @ WHERE id > 9"), []);
  assert.equal(await failure(select("SELECT FROM @")), INVALID);
  const [consumed] = (await run(`SELECT * FROM ${table.name}`)).consumes;
  assert.deepEqual([consumed.tableName, units(consumed)], [table.name, [1, 0]]);
});

tableTest("statements write values of the mapping's types", {}, async (table) => {
  await map(table, "n BIGINT, price DOUBLE");
  await run(`INSERT INTO ${table.name} (p, id, n, price) VALUES ('a', 1, 5, 2.5), ('a', 2, -6000000000, -3)`);
  assert.deepEqual(await table.rows(), [
    row(1, { n: 5n, price: 2.5 }),
    row(2, { n: -6_000_000_000n, price: -3 }),
  ]);
  await run(`UPDATE ${table.name} SET n = n + 1, price = 5 WHERE p = 'a' AND id = 1`);
  await run(`UPDATE ${table.name} SET n = n * 1.0, price = price * 2 - 5 WHERE p = 'a' AND id = 1`);
  await run(`DELETE FROM ${table.name} WHERE p = 'a' AND id = 2`);
  assert.deepEqual(await table.rows(), [row(1, { n: 6n, price: 5 })]);
});

tableTest(
  "a statement writes nothing if a transaction has locked one of its partitions",
  {},
  async (table) => {
    const [{ name }, rows] = [table, [row(1, { n: 1n }), { p: "b", id: 2n, n: 1n }]];
    await Promise.all([map(table, "n BIGINT"), table.fill(rows)]);
    const { transactionId } = await table.on("startLocalTransaction", { primaryKey: [{ p: "b" }] });
    const insert = `INSERT INTO ${name} (p, id) VALUES ('a', 3), ('b', 3)`;
    for (const statement of [insert, `UPDATE ${name} SET n = 2`, `DELETE FROM ${name} WHERE n = 1`]) {
      assert.equal(await failure(run(statement)), "409 OTSRowOperationConflict");
    }
    assert.deepEqual(await table.rows(), rows);
    assert.deepEqual(await sql(`UPDATE ${name} SET n = 2 WHERE p = 'a'`), [{ changes: 1n }]);
    await call("commitTransaction", { transactionId });
    assert.deepEqual(await sql(insert), [{ changes: 2n }]);
  },
);

test("a mapping of a search index matches text", async () => {
  const attribute = JSON.stringify({ index_name: "flat", table_name: "catalogue" });
  await run(
    `CREATE TABLE found (title MEDIUMTEXT, stock BIGINT) ENGINE='searchindex' ENGINE_ATTRIBUTE='${attribute}'`,
  );
  assert.deepEqual(
    await sql("SELECT stock FROM found WHERE TEXT_MATCH(title, 'pump') ORDER BY SCORE() DESC"),
    [{ stock: 2n }, { stock: 1n }],
  );
  assert.deepEqual(await sql("SELECT * FROM found WHERE TEXT_MATCH_PHRASE(title, 'blue valve')"), [
    { title: "Blue valve", stock: 35n },
  ]);
  await assert.rejects(run("SELECT * FROM found WHERE NESTED_QUERY(title = 'a')"), /nested_query/i);
});
