// Import and export, of a table's rows or of the whole database.

import {
  box,
  button,
  card,
  checkField,
  element,
  field,
  form,
  input,
  isConfirmed,
  note,
  select,
  statusLine,
  submitButton,
} from "../dom.js";
import { counted, size } from "../format.js";

/** @typedef {import("../connection.js").Context} Context */
/** @typedef {{ onProgress: (progress: import("tabletide").TransferProgress) => void, signal: AbortSignal }} Steering */

const FORMATS = { csv: "CSV", json: "JSON", jsonl: "JSON Lines" };
const PHASES = { checking: "Checking", writing: "Writing", reading: "Reading" };
const COLUMN_TYPE = /^\s*(.+?)\s*:\s*(\w+)\s*$/;

/**
 * A form for one transfer at a time, with its progress and a way to cancel.
 * @param {string} verb
 * @param {(steering: Steering) => Promise<string>} run Gives the outcome.
 * @param {...import("../dom.js").Child} controls
 * @returns {HTMLElement}
 */
function transferForm(verb, run, ...controls) {
  const [bar, outcome, start] = [
    element("progress", { hidden: true, ariaLabel: "Progress" }),
    statusLine(),
    submitButton(verb),
  ];
  let stopping = new AbortController();
  const cancel = button("Cancel", () => (stopping.abort(new Error("Cancelled.")), start.focus()), {
    hidden: true,
  });
  /** @type {Steering["onProgress"]} */
  const onProgress = ({ phase, rows, bytes, totalBytes }) => {
    if (totalBytes) bar.value = bytes / totalBytes;
    outcome.textContent = `${PHASES[phase]}: ${counted(rows, "row")}, ${size(bytes)}`;
  };
  const submit = async () => {
    stopping = new AbortController();
    bar.removeAttribute("value");
    bar.hidden = cancel.hidden = false;
    let result = "";
    try {
      result = await run({ onProgress, signal: stopping.signal });
    } finally {
      outcome.textContent = result;
      bar.hidden = cancel.hidden = true;
    }
  };
  return form(submit, ...controls, box("bar", start, cancel, bar), outcome);
}

/**
 * @param {string} name
 * @param {Steering} steering
 * @param {(onProgress: Steering["onProgress"]) => ReadableStream<Uint8Array>} start
 * @returns {Promise<string>}
 */
async function download(name, { onProgress, signal }, start) {
  /** As blobs, which the browser may keep on disk. @type {Blob[]} */
  const parts = [];
  let rows = 0;
  const stream = start((progress) => ((rows = progress.rows), onProgress(progress)));
  await stream.pipeTo(
    new WritableStream({ write: (chunk) => void parts.push(new Blob([/** @type {BlobPart} */ (chunk)])) }),
    {
      signal,
    },
  );
  const file = new Blob(parts);
  const href = URL.createObjectURL(file);
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
  return `Exported ${counted(rows, "row")} to ${name} (${size(file.size)}).`;
}

/** @type {(picker: HTMLInputElement) => File} */
const fileIn = (picker) => /** @type {FileList} */ (picker.files)[0];

/** @type {(text: string) => Record<string, import("tabletide").ColumnType>} */
function parseTypes(text) {
  const pairs = text
    .split(",")
    .filter((pair) => pair.trim())
    .map((pair) => COLUMN_TYPE.exec(pair)?.slice(1));
  if (pairs.includes(undefined)) throw new Error("Write column types as “zip: string, due: date”.");
  return Object.fromEntries(/** @type {string[][]} */ (pairs));
}

/** @type {(context: Context) => HTMLElement[]} */
function rowCards({ connection, table }) {
  const rows = connection.db.table(table.name);
  const [file, types] = [
    input({ type: "file", required: true }),
    input({ placeholder: "zip: string, due: date" }),
  ];
  const choices = {
    format: select({ "": "As it looks", ...FORMATS }),
    decimalMark: select({ "": "As it looks", ".": "1.5", ",": "1,5" }),
    dateOrder: select({ "": "As it looks", dayFirst: "Day first", monthFirst: "Month first" }),
  };
  const format = select(FORMATS);
  /** @type {(steering: Steering) => Promise<string>} */
  const bringIn = async (steering) => {
    const chosen = Object.entries(choices).flatMap(([name, { value }]) => (value ? [[name, value]] : []));
    const imported = await rows.import(fileIn(file), {
      ...Object.fromEntries(chosen),
      types: parseTypes(types.value),
      ...steering,
    });
    return `Imported ${counted(imported.rows, "row")} into ${table.name}.`;
  };
  /** @type {(steering: Steering) => Promise<string>} */
  const sendOut = (steering) =>
    download(`${table.name}.${format.value}`, steering, (onProgress) =>
      rows.export({ format: /** @type {import("tabletide").RowFormat} */ (format.value), onProgress }),
    );
  return [
    card(
      "Import rows",
      note(
        `Into ${table.name}, from CSV, JSON or JSON Lines. A row replaces the one with its key. If any is bad, none is written.`,
      ),
      transferForm(
        "Import",
        bringIn,
        field("File", file),
        element(
          "details",
          {},
          element("summary", {}, "How to read it"),
          box(
            "fields",
            field("Format", choices.format),
            field("Decimal mark", choices.decimalMark),
            field("Dates", choices.dateOrder),
            field("Column types", types),
          ),
        ),
      ),
    ),
    card(
      "Export rows",
      note(`The newest values in ${table.name}, for other programs.`),
      transferForm("Export", sendOut, field("Format", format)),
    ),
  ];
}

/** @type {(context: Context) => HTMLElement[]} */
function databaseCards({ connection: { db, local }, relist }) {
  const [file, replace] = [input({ type: "file", required: true }), input({ type: "checkbox" })];
  /** @type {(steering: Steering) => Promise<string>} */
  const bringIn = async (steering) => {
    if (
      replace.checked &&
      !(await isConfirmed(
        "Replace tables?",
        "Tables that are in the file lose the rows that they have now.",
        "Replace",
      ))
    )
      return "";
    const { rows, tables } = await db.import(fileIn(file), { replace: replace.checked, ...steering });
    await relist();
    return `Imported ${counted(rows, "row")} into ${tables.join(", ")}.`;
  };
  /** @type {(steering: Steering) => Promise<string>} */
  const sendOut = (steering) =>
    download(`${local?.name ?? "server"}.tabletide`, steering, (onProgress) => db.export({ onProgress }));
  return [
    card(
      "Import a database",
      note("Adds the tables of an export, all at once or not at all."),
      transferForm(
        "Import",
        bringIn,
        field("File", file),
        checkField("Replace tables that have rows", replace),
      ),
    ),
    card(
      "Export the database",
      note("Every table, with its definition, versions and unsent writes. The file is not encrypted."),
      transferForm("Export", sendOut),
    ),
  ];
}

/** @param {Context} context */
export function transferView(context) {
  return [box("cards wide", context.table && rowCards(context), databaseCards(context))];
}
