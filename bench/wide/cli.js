// The `tabletide` command. Its figures include starting the process.

import { Server } from "../../pkg-scripts/server.js";
import { ownerOf, scratch, succeeds } from "../../tests/js/support/command.js";
import { check } from "../page/data.js";
import { onFilledServer } from "./filled.js";

/** @returns {Promise<object[]>} */
async function select(endpoint, statement) {
  const lines = `${await succeeds(["sql", "--json", statement], { endpoint })}`.trim().split("\n");
  return lines.map((line) => JSON.parse(line));
}

/** @returns {Promise<number>} */
async function checkCount(endpoint, rows) {
  const [{ n }] = await select(endpoint, "SELECT count(*) n FROM `rows`");
  check(n === rows, `${n} rows instead of ${rows}`);
  return rows;
}

/** The file is checked by the operation that reads it. @param {string} name @param {...string} args */
function saving(name, ...args) {
  return async ({ endpoint, file, rows }, time) => {
    await time(() => succeeds([...args, file(name)], { endpoint }));
    return rows;
  };
}

/** @type {Record<string, import("../page/wide/timebox.js").Operation>} */
const operations = {
  async "SQL point"({ endpoint, pick, rowOf }, time) {
    const { p, r, text } = rowOf(pick());
    const [row] = await time(() =>
      select(endpoint, `SELECT text FROM \`rows\` WHERE p = '${p}' AND r = '${r}'`),
    );
    check(row.text === text, "the row");
  },
  "SQL count, a row": ({ endpoint, rows }, time) => time(() => checkCount(endpoint, rows)),
  "backup, a row": saving("all.backup", "backup"),
  async "restore, a row"({ file, rows }, time) {
    const server = new Server(["--dev"]);
    try {
      await time(() => succeeds(["restore", "--data", server.folder, file("all.backup")]));
    } finally {
      await server.start();
    }
    return checkCount(ownerOf(server), rows).finally(() => server.remove());
  },
  "export, a row": saving("all.tabletide", "export"),
  "CSV export, a row": saving("rows.csv", "export", "--table", "rows"),
  async "import, a row"({ endpoint, db, file, rows }, time) {
    await db.dropTable("rows");
    await time(() => succeeds(["import", file("all.tabletide")], { endpoint }));
    return checkCount(endpoint, rows);
  },
  async "CSV import, a row"(subject, time) {
    const { endpoint, file, rows } = subject;
    await subject.db.dropTable("rows");
    await subject.open();
    await time(() => succeeds(["import", "--table", "rows", file("rows.csv")], { endpoint }));
    return checkCount(endpoint, rows);
  },
};

export const cli = onFilledServer(operations, (server, defer) => ({
  endpoint: ownerOf(server),
  file: scratch({ after: defer }),
}));
