// The tables' definitions, and a form for a new one.

import {
  alertLine,
  attempt,
  box,
  button,
  card,
  field,
  form,
  grid,
  input,
  isConfirmed,
  note,
  select,
  submitButton,
} from "../dom.js";
import { digits } from "../format.js";
import { KEY_TYPES } from "../values.js";

/** @typedef {import("../connection.js").Context} Context */

/** @type {(context: Context) => HTMLElement} */
function newTableCard({ connection, refresh }) {
  const name = input({ required: true });
  const versions = input({ type: "number", min: "1", value: "1", required: true });
  const keys = ["Partition key", "Second key", "Third key", "Fourth key"].map((label, at) => ({
    label,
    column: input({ required: at === 0, placeholder: at === 0 ? "" : "Optional" }),
    type: select(
      Object.keys(KEY_TYPES).filter((type) => at > 0 || type !== "autoIncrement"),
      { ariaLabel: `Type of the ${label.toLowerCase()}` },
    ),
  }));
  const create = async () => {
    const pairs = keys
      .filter(({ column }) => column.value)
      .map(({ column, type }) => [column.value, type.value]);
    const key = Object.fromEntries(pairs);
    if (Object.keys(key).length < pairs.length) throw new Error("Each key column needs a name of its own.");
    await connection.db.createTable(name.value, { key, maxVersions: versions.valueAsNumber });
    await refresh({ table: name.value });
  };
  return card(
    "New table",
    form(
      create,
      box("fields", field("Name", name), field("Versions of each cell", versions)),
      box(
        "fields",
        keys.map(({ label, column, type }) => box("pair", field(label, column), type)),
      ),
      box("bar", submitButton("Create table"), note("A table's key never changes.")),
    ),
  );
}

/** @param {Context} context */
export async function tablesView(context) {
  const { connection, refresh } = context;
  const alert = alertLine();
  const tables = await Promise.all(
    (await connection.listTables()).map((name) => connection.db.describeTable(name)),
  );
  /** @type {(name: string) => Promise<void>} */
  const drop = async (name) => {
    if (!(await isConfirmed(`Drop ${name}?`, "All its rows and indexes are deleted for good.", "Drop")))
      return;
    await connection.db.dropTable(name);
    await refresh();
  };
  const lines = tables.map((table) => [
    table.name,
    Object.entries(table.key)
      .map(([column, type]) => `${column}: ${type}`)
      .join(", "),
    [
      ...Object.entries(table.indexes).map(([name, { key }]) => `${name} (${key.join(", ")})`),
      ...Object.keys(table.searchIndexes).map((name) => `${name} (search)`),
    ].join(", "),
    digits(table.maxVersions),
    table.ttlSeconds === null ? "Never" : `After ${digits(table.ttlSeconds)} s`,
    table.synced ? "Yes" : "No",
    button("Drop", () => attempt(alert, () => drop(table.name)), {
      ariaLabel: `Drop ${table.name}`,
      className: "quiet danger",
    }),
  ]);
  return [
    tables.length > 0 &&
      grid("Tables", ["Name", "Key", "Indexes", "Versions", "Expiry", "Synced", "Action"], lines),
    alert,
    newTableCard(context),
  ];
}
