// The versions of one cell.

import { valueCell } from "../cells.js";
import { box, button, dialog, grid, note } from "../dom.js";
import { counted, moment } from "../format.js";
import { typeOf } from "../values.js";

const MAX_VERSIONS = 200;

/**
 * @param {import("../connection.js").Context} context
 * @param {import("tabletide").Row} key
 * @param {string} column
 * @returns {Promise<{ value: import("tabletide").Value } | undefined>} The version to go back to, if one is chosen.
 */
export async function pickVersion({ connection, table }, key, column) {
  const versions = await connection.timed("history", () =>
    connection.db.table(table.name).history(key, column, { limit: MAX_VERSIONS }),
  );
  let picked;
  await dialog(`History of ${column}`, (close) => [
    note(`Newest first. This table keeps ${counted(table.maxVersions, "version")} of each cell.`),
    grid(
      "Versions",
      ["Written", "Type", "Value", "Restore"],
      versions.map((cell) => [
        moment(cell.version),
        typeOf(cell.value),
        valueCell(cell.value),
        button("Use this", () => ((picked = cell), close()), { className: "quiet" }),
      ]),
    ),
    box("bar end", button("Close", close)),
  ]);
  return picked;
}
