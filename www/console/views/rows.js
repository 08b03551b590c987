// A table's rows, a page at a time.

import { MAX_COLUMNS, columnsOf, headingCell, keyText, typeIn, valueCell, valueIn } from "../cells.js";
import {
  alertLine,
  attempt,
  box,
  button,
  empty,
  fill,
  grid,
  note,
  pager,
  statusLine,
  turns,
} from "../dom.js";
import { counted, digits } from "../format.js";
import { KEY_TYPES } from "../values.js";
import { editRow } from "./editor.js";
import { filterForm } from "./filter.js";

/** @typedef {import("tabletide").Row} Row */

const PAGE_SIZE = 25;
const ACCESS = {
  point: "by key",
  partition: "from one partition",
  range: "from a range of partitions",
  index: "by the index",
  table: "from the whole table",
};

/** @type {(plan: import("tabletide").Explanation) => string} */
const planText = ({ rowsReturned, rowsScanned, access, index, sorted }) =>
  `${counted(rowsReturned, "row")} · read ${digits(rowsScanned)} ${ACCESS[access]}${index ? ` ${index}` : ""}${sorted ? " · sorted in memory" : ""}`;

/** Up and down go to the button of the next row. @type {(event: KeyboardEvent) => void} */
function moveBetweenRows(event) {
  const row = /** @type {HTMLElement} */ (event.target).closest("tbody tr");
  const other = { ArrowUp: row?.previousElementSibling, ArrowDown: row?.nextElementSibling }[event.key];
  if (!other) return;
  event.preventDefault();
  other.querySelector("button")?.focus();
}

/** @param {import("../connection.js").Context} context */
export async function rowsView(context) {
  const { connection, table } = context;
  const keyColumns = Object.keys(table.key);
  const [summary, alert, results] = [statusLine(), alertLine(), box("results")];
  const pages = pager(() => attempt(alert, load));
  const filter = filterForm((chosen) => ((where = chosen), restart()));
  const adder = button("Add row", () => edit(undefined), { className: "primary" });
  const [startPage, startPlan] = [turns(), turns()];
  /** @type {import("tabletide").Where} */
  let where = {};
  /** @type {{ column: string, isDescending: boolean } | undefined} */
  let order;
  /** @type {Row[]} */
  let shown = [];
  /** In the order of first sight, so that columns keep their places from page to page. */
  let seen = keyColumns;

  const query = () =>
    connection.db
      .table(table.name)
      .query({ where, ...(order && { orderBy: { [order.column]: order.isDescending ? "desc" : "asc" } }) });

  async function load() {
    const isLatest = startPage();
    const { rows, token } = await connection.timed("page", () =>
      query().page({ size: PAGE_SIZE, token: pages.token() }),
    );
    if (!isLatest()) return;
    shown = rows;
    pages.show(token);
    draw();
  }

  /** It reads every match, so the page does not wait for it. */
  function explain() {
    const isLatest = startPlan();
    summary.textContent = "Counting…";
    connection
      .timed("explain", () => query().explain())
      .then(planText, (error) => error.message)
      .then((text) => isLatest() && (summary.textContent = text));
  }

  async function restart() {
    pages.rewind();
    await load();
    explain();
  }

  /** @type {(row: Row | undefined) => Promise<void>} */
  const edit = (row) =>
    attempt(alert, async () => {
      if (await editRow(context, row, shown)) await load().then(explain);
    });

  /** @type {(column: string) => HTMLTableCellElement} */
  function heading(column) {
    const own = order?.column === column ? order : undefined;
    const turn = () => {
      order = own?.isDescending ? undefined : { column, isDescending: own !== undefined };
      return attempt(alert, restart);
    };
    const cell = headingCell(shown, column, button(column, turn, { title: `Order by ${column}` }));
    cell.classList.toggle("key", keyColumns.includes(column));
    cell.ariaSort = own ? (own.isDescending ? "descending" : "ascending") : null;
    return cell;
  }

  function draw() {
    const present = new Set(columnsOf(shown, keyColumns));
    seen = columnsOf(shown, seen);
    const all = seen.filter((column) => present.has(column));
    const columns = all.slice(0, MAX_COLUMNS);
    for (const column of columns) filter.learn(column, typeIn(shown, column));
    const lines = shown.map((row) => [
      button("Edit", () => edit(row), { ariaLabel: `Edit ${keyText(row, table)}`, className: "quiet" }),
      ...columns.map((column) => valueCell(valueIn(row, column))),
    ]);
    const buttons = () => [...results.querySelectorAll("button")];
    const place = buttons().findIndex((other) => other === document.activeElement);
    fill(
      results,
      shown.length > 0 ? grid("Rows", ["Row", ...columns.map(heading)], lines) : empty("No rows."),
      all.length > columns.length &&
        note(`${counted(all.length - columns.length, "more column")} in the editor.`),
    );
    // The focus goes to the button that has taken the place of the one that had it.
    if (place >= 0) (buttons()[place] ?? adder).focus();
  }

  for (const [column, type] of Object.entries(table.key)) filter.learn(column, KEY_TYPES[type]);
  results.addEventListener("keydown", moveBetweenRows);
  await attempt(alert, restart);
  return [filter.element, box("bar spread", summary, box("bar", pages.element, adder)), alert, results];
}
