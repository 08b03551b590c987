// What the traffic says about the design of the tables.

import { box, card, element, empty, form, note, statusLine, submitButton } from "../dom.js";

/** @type {Record<import("tabletide").Finding["kind"], string>} */
const TITLES = {
  hotPartition: "A hot partition",
  appendOnly: "Writes at one end",
  tableScan: "Whole-table scans",
  lowDensity: "Many rows read for few",
  wideRead: "Wide rows read whole",
  singleWrites: "Writes one at a time",
  readThenWrite: "Reads and then writes",
};

/** @type {(connection: import("../connection.js").Connection, table: string, key: string[]) => HTMLElement} */
function indexForm(connection, table, key) {
  const [name, outcome] = [`by_${key.join("_")}`, statusLine()];
  const add = async () => {
    await connection.timed("alterTable", () =>
      connection.db.alterTable(table, { indexes: { [name]: { key } } }),
    );
    outcome.textContent = `The index ${name} is ready.`;
  };
  return form(add, box("bar", submitButton(`Add an index on ${key.join(", ")}`), outcome));
}

/** @param {import("../connection.js").Context} context */
export async function adviceView({ connection }) {
  const findings = await connection.timed("advise", () => connection.db.advise());
  return [
    note(
      connection.local
        ? "From what this console has done since it opened the database. For an app's own traffic, call db.advise() in the app."
        : "From the traffic of all clients since the server started.",
    ),
    findings.length === 0 && empty("Nothing to advise so far."),
    ...findings.map(({ kind, table, message, remedy, index }) =>
      card(
        `${TITLES[kind]} in ${table}`,
        element("p", {}, message),
        note(remedy),
        index && indexForm(connection, table, index),
      ),
    ),
  ];
}
