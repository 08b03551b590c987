// Rows and values on the screen.

import { element } from "./dom.js";
import { shortened } from "./format.js";
import { toText, typeOf } from "./values.js";

/** @typedef {import("tabletide").Row} Row */
/** @typedef {import("tabletide").Value} Value */

/** A wide row has more than a page can lay out. The editor shows them all. */
export const MAX_COLUMNS = 60;
const MAX_LETTERS = 300;

/** A column may be named `constructor`. @type {(row: Row, column: string) => Value | undefined} */
export const valueIn = (row, column) => (Object.hasOwn(row, column) ? row[column] : undefined);

/** @type {(rows: Row[], first?: string[]) => string[]} */
export const columnsOf = (rows, first = []) => [...new Set([...first, ...rows.flatMap(Object.keys)])];

/** @type {(row: Row, table: import("tabletide").TableDescription) => string} */
export const keyText = (row, table) =>
  shortened(
    Object.keys(table.key)
      .map((column) => toText(row[column] ?? null))
      .join(" / "),
    80,
  );

/** @type {(rows: Row[], column: string) => import("./values.js").Type | undefined} */
export function typeIn(rows, column) {
  const value = rows
    .map((row) => valueIn(row, column))
    .find((found) => found !== undefined && found !== null);
  return value === undefined ? undefined : typeOf(value);
}

/** @type {(value: Value | undefined) => HTMLTableCellElement} */
export function valueCell(value) {
  if (value === undefined) return element("td");
  const [type, text] = [typeOf(value), shortened(toText(value), MAX_LETTERS)];
  return element("td", { className: `value ${type}`, title: `${type}: ${text}` }, text);
}

/** Aligned as its column's values are. @type {(rows: Row[], column: string, content?: Node) => HTMLTableCellElement} */
export const headingCell = (rows, column, content) =>
  element("th", { className: typeIn(rows, column) ?? "" }, content ?? column);
