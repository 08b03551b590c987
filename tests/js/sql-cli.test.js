// `tabletide sql`, against the real server.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { after, test } from "node:test";

import { Server } from "../../pkg-scripts/server.js";
import { binary } from "../../pkg-scripts/setup.js";
import { importInNode } from "./support/site.js";

const { connect, signSas } = await importInNode();
const server = await new Server(["--dev"]).start();
after(() => server.remove());
const db = await connect(server.url, { ...server.owner, tables: { t: { key: { id: "integer" } } } });
await db.table("t").putMany([
  { id: 1, note: "a\tb\n\u001b[2J" },
  { id: 2, n: 1.5 },
]);

const OWNER = `TableEndpoint=${server.url};AccountName=${server.owner.account};AccountKey=${server.owner.key}`;

function sql(args, input = "", endpoint = OWNER) {
  const env = { ...process.env, TABLETIDE_ENDPOINT: endpoint };
  const { status, stdout, stderr } = spawnSync(binary, ["sql", ...args], { input, env, encoding: "utf8" });
  return [status, stdout, stderr];
}

test("one statement prints a table, in which stored text stays text", () => {
  const table = [
    "id  note             n",
    "1   a\\tb\\n\\u{1b}[2J  NULL",
    "2   NULL             1.5",
    "(2 rows)",
    "",
  ];
  assert.deepEqual(sql(["SELECT * FROM t WHERE id < 3"]), [0, table.join("\n"), ""]);
});

test("a script may have comments, semicolons in text, Windows line ends, and no last semicolon", () => {
  const script =
    "\ufeff-- first;\r\nINSERT INTO t (id, note)\r\nVALUES (3, 'x;y');;\r\n\r\nSELECT 1 AS a; select note from t where id = 3 -- last";
  assert.deepEqual(sql(["--json"], script), [0, '{"changes":1}\n{"a":1}\n{"note":"x;y"}\n', ""]);
});

test("a script stops at its first error", () => {
  const [status, stdout, stderr] = sql(["--json"], "SELECT 1 AS a;\nSELECT FROM t;\nDELETE FROM t;");
  assert.deepEqual([status, stdout], [1, '{"a":1}\n']);
  assert.match(stderr, /line 1, column 8: expected an expression/);
  assert.match(sql([], "SELECT 'open")[2], /never closed/);
});

test("a token limits it, and is not shown", async () => {
  const token = await signSas({
    ...server.owner,
    table: "t",
    partition: "2",
    permissions: "r",
    expiresInSeconds: 60,
  });
  const endpoint = `${server.url}?${token}`;
  assert.deepEqual(sql(["--json", "SELECT id FROM t"], "", endpoint), [0, '{"id":2}\n', ""]);
  assert.deepEqual(sql(["DELETE FROM t"], "", endpoint), [
    1,
    "",
    "error: DELETE needs the permission d, which the token lacks\n",
  ]);
});
