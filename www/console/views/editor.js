// The dialog that adds, changes or deletes one row.

import { MAX_COLUMNS, columnsOf, keyText, typeIn } from "../cells.js";
import {
  alertLine,
  attempt,
  box,
  button,
  dialog,
  element,
  form,
  input,
  isConfirmed,
  note,
  select,
  submitButton,
} from "../dom.js";
import { moment } from "../format.js";
import { KEY_TYPES, TYPES, fromText, toText, typeOf } from "../values.js";
import { pickVersion } from "./history.js";

/** @typedef {import("tabletide").Row} Row */
/** @typedef {import("tabletide").Value} Value */
/** @typedef {{ column?: string, type?: string, value?: Value, isKey?: boolean }} Start */

/** One column's name, type and value. */
class Line {
  /** @param {Start} start */
  constructor({ column = "", type = "string", value, isKey = false }) {
    this.isKey = isKey;
    this.stored = value;
    this.name = input({
      value: column,
      readOnly: column !== "",
      required: true,
      ariaLabel: "Column name",
      placeholder: "Column",
    });
    this.type = select(TYPES, { value: type, disabled: isKey });
    this.text = element("textarea", { rows: 1, spellcheck: false, readOnly: isKey && value !== undefined });
    this.element = box(isKey ? "line key" : "line", this.name, this.type, this.text);
    if (column) this.name.tabIndex = -1;
    if (value !== undefined) this.show(value);
    this.first = this.#state();
    this.name.oninput = () => this.#label();
    this.#label();
  }

  /** @param {Value} value */
  show(value) {
    if (!this.isKey) this.type.value = typeOf(value);
    this.text.value = toText(value);
    this.shown = { value, state: this.#state() };
  }

  /** An offered column that is left empty is not written. */
  get isChanged() {
    return this.#state() !== this.first || (this.stored === undefined && !this.name.readOnly);
  }

  /** A text area turns CRLF into LF, so a value that has not been typed over is not read from it. */
  get entry() {
    const value =
      this.shown?.state === this.#state()
        ? this.shown.value
        : fromText(this.text.value, this.type.value, this.name.value);
    return /** @type {[string, Value]} */ ([this.name.value, value]);
  }

  #state() {
    return `${this.type.value}:${this.text.value}`;
  }

  #label() {
    this.type.ariaLabel = `Type of ${this.name.value || "the new column"}`;
    this.text.ariaLabel = `Value of ${this.name.value || "the new column"}`;
  }
}

/**
 * @param {import("tabletide").TableDescription} table
 * @param {Row | undefined} row
 * @param {Row[]} neighbours
 * @returns {Start[]}
 */
function startsOf(table, row, neighbours) {
  const keys = Object.entries(table.key).map(([column, type]) => ({
    column,
    type: KEY_TYPES[type],
    value: row?.[column],
    isKey: true,
  }));
  const others = row
    ? Object.entries(row).map(([column, value]) => ({ column, value }))
    : columnsOf(neighbours)
        .slice(0, MAX_COLUMNS)
        .map((column) => ({ column, type: typeIn(neighbours, column) }));
  return [...keys, ...others.filter(({ column }) => !Object.hasOwn(table.key, column))];
}

/** Enter saves, as it would in a one-line field. @type {(event: KeyboardEvent) => void} */
function saveOnEnter(event) {
  if (
    event.key !== "Enter" ||
    event.shiftKey ||
    event.isComposing ||
    !(event.target instanceof HTMLTextAreaElement)
  )
    return;
  event.preventDefault();
  event.target.form?.requestSubmit();
}

/**
 * @param {import("../connection.js").Context} context
 * @param {Row | undefined} key Without one, it adds a row.
 * @param {Row[]} [neighbours] Their columns are offered for a new row.
 * @returns {Promise<boolean>} Whether it wrote anything.
 */
export async function editRow(context, key, neighbours = []) {
  const { connection, table } = context;
  const rows = connection.db.table(table.name);
  const found = key && (await connection.timed("get", () => rows.getWithMeta(key)));
  if (key && !found) throw new Error("That row has been deleted.");
  /** @type {Set<Line>} */
  const lines = new Set();
  const [list, alert] = [box("lines"), alertLine()];
  const more = button("Add column", () => add({}).name.focus());
  let hasWritten = false;

  /** @type {(start: Start) => Line} */
  function add(start) {
    const line = new Line(start);
    const { column = "the new column" } = start;
    const restore = async () => {
      const version = found && (await pickVersion(context, found.row, column));
      if (version) line.show(version.value);
    };
    const remove = () => (lines.delete(line), line.element.remove(), more.focus());
    const tools = box(
      "bar end",
      line.isKey &&
        element(
          "span",
          { className: "tag" },
          table.key[column] === "autoIncrement" ? "automatic key" : "key",
        ),
      !line.isKey &&
        start.value !== undefined &&
        button("History", () => attempt(alert, restore), {
          ariaLabel: `History of ${column}`,
          className: "quiet",
        }),
      !line.isKey && button("×", remove, { ariaLabel: `Remove ${column}`, className: "quiet" }),
    );
    line.element.append(tools);
    lines.add(line);
    list.append(line.element);
    return line;
  }

  /** @type {(test: (line: Line) => boolean) => Row} */
  const entries = (test) => Object.fromEntries([...lines].filter(test).map((line) => line.entry));

  async function save() {
    const names = [...lines].map((line) => line.name.value);
    const kept = new Set(names);
    if (kept.size < names.length)
      throw new Error(`There are two columns named ${names.find((name, at) => names.indexOf(name) < at)}.`);
    if (!found) {
      const row = entries((line) => line.isChanged);
      return connection.timed("insert", () => rows.insert(row));
    }
    const ifUnchanged = { ifMatch: found.etag };
    if (!table.allowUpdates)
      return connection.timed("put", () =>
        rows.put(
          entries(() => true),
          ifUnchanged,
        ),
      );
    const [set, remove] = [
      entries((line) => line.isChanged),
      Object.keys(found.row).filter((column) => !kept.has(column)),
    ];
    if (Object.keys(set).length + remove.length === 0) return undefined;
    return connection.timed("update", () => rows.update(found.row, { set, remove }, ifUnchanged));
  }

  await dialog(found ? `Edit ${keyText(found.row, table)}` : "Add a row", (close) => {
    /** @type {(write: () => Promise<unknown>) => Promise<void>} */
    const finish = async (write) => {
      await write().catch((cause) => {
        if (cause.code !== "ConditionFailed") throw cause;
        throw new Error("The row has changed since you opened it, so nothing was written. Open it again.", {
          cause,
        });
      });
      hasWritten = true;
      close();
    };
    const erase = async () => {
      if (!found || !(await isConfirmed("Delete this row?", "Its earlier versions go with it.", "Delete")))
        return;
      await finish(() => connection.timed("delete", () => rows.delete(found.row, { ifMatch: found.etag })));
    };
    const made = startsOf(table, found?.row, neighbours).map(add);
    (made.find((line) => !line.text.readOnly)?.text ?? more).autofocus = true;
    list.addEventListener("keydown", saveOnEnter);
    return form(
      () => finish(save),
      note(
        found ? `Last written ${moment(found.timestamp)}.` : "Columns that you leave empty are left out.",
        " Enter saves, and Shift+Enter starts a new line.",
      ),
      list,
      box(
        "bar spread",
        box("bar", more, found && button("Delete row", () => attempt(alert, erase), { className: "danger" })),
        box("bar", button("Cancel", close), submitButton("Save")),
      ),
      alert,
    );
  });
  return hasWritten;
}
