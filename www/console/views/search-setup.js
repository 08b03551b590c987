// Gives a table its first search index.

import { MAX_COLUMNS, columnsOf, typeIn } from "../cells.js";
import { box, card, empty, field, form, note, select, statusLine, submitButton } from "../dom.js";
import { digits } from "../format.js";

/** @type {(context: import("../connection.js").Context) => Promise<HTMLElement>} */
export async function searchSetup({ connection, table, refresh }) {
  const rows = await connection.timed("query", () =>
    connection.db.table(table.name).query({ limit: 100 }).toArray(),
  );
  const columns = columnsOf(rows)
    .filter((column) => typeIn(rows, column) === "string")
    .slice(0, MAX_COLUMNS);
  if (columns.length === 0) return empty("This table has no search index, and no text to build one on.");
  const uses = columns.map(() => select({ "": "Leave out", text: "Search its words", keyword: "Facet" }));
  const progress = statusLine();
  const build = async () => {
    const chosen = columns.map((column, at) => [column, uses[at].value]).filter(([, use]) => use);
    if (chosen.length === 0) throw new Error("Choose at least one column.");
    await connection.db.alterTable(
      table.name,
      { searchIndexes: { main: { fields: Object.fromEntries(chosen) } } },
      {
        onProgress: ({ rows, total }) => (progress.textContent = `${digits(rows)} of ${digits(total)} rows`),
      },
    );
    await refresh();
  };
  return card(
    "Add a search index",
    note("This table has none. An index stays in the table, and follows its writes."),
    form(
      build,
      box(
        "fields",
        columns.map((column, at) => field(column, uses[at])),
      ),
      box("bar", submitButton("Build index"), progress),
    ),
  );
}
