// One statement at a time, with its plan.

import { MAX_COLUMNS, columnsOf, headingCell, valueCell, valueIn } from "../cells.js";
import { box, button, card, element, fill, form, grid, note, statusLine, submitButton } from "../dom.js";
import { counted, digits, duration, shortened } from "../format.js";

const MAX_ROWS = 500;
const STATEMENTS_KEPT = 8;
/** Past any comments and parentheses. */
const FIRST_WORD = /^(?:\s|\(|--.*\n|\/\*[^]*?\*\/)*(\w*)/;

/** @type {(rows: import("tabletide").Row[]) => import("../dom.js").Child[]} */
function resultGrid(rows) {
  const shown = rows.slice(0, MAX_ROWS);
  const all = columnsOf(shown);
  const columns = all.slice(0, MAX_COLUMNS);
  return [
    rows.length > 0 &&
      grid(
        "Result",
        columns.map((column) => headingCell(shown, column)),
        shown.map((row) => columns.map((column) => valueCell(valueIn(row, column)))),
      ),
    rows.length > MAX_ROWS && note(`Only the first ${digits(MAX_ROWS)} rows are shown.`),
    all.length > MAX_COLUMNS && note(`Only the first ${MAX_COLUMNS} columns are shown.`),
  ];
}

/** @param {import("../connection.js").Context} context */
export function sqlView({ connection, table }) {
  const example = table ? `SELECT * FROM \`${table.name.replaceAll("`", "``")}\` LIMIT 20` : "SHOW TABLES";
  const editor = element("textarea", {
    className: "code",
    rows: 5,
    spellcheck: false,
    ariaLabel: "Statement",
    value: connection.statements[0] ?? example,
  });
  const [summary, results, recent] = [statusLine(), box("view"), box("choices")];
  let wantsRows = true;

  async function run() {
    const [text, shouldRun] = [editor.value.trim(), wantsRows];
    const verb = FIRST_WORD.exec(text)?.[1].toUpperCase() ?? "";
    wantsRows = true;
    fill(summary);
    fill(results);
    if (verb !== "SELECT" && !shouldRun) throw new Error("Only a SELECT has a plan.");
    if (shouldRun) {
      const start = performance.now();
      const rows = await connection.timed("sql", () => connection.db.sql(text));
      const isChange = ["INSERT", "REPLACE", "UPDATE", "DELETE"].includes(verb);
      const outcome = isChange
        ? `Changed ${counted(Number(rows[0].changes), "row")}`
        : counted(rows.length, "row");
      summary.textContent = `${outcome} in ${duration(performance.now() - start)}`;
      if (!isChange) fill(results, resultGrid(rows));
    }
    if (verb === "SELECT") {
      const steps = await connection.db.sql(`EXPLAIN ${text}`);
      results.prepend(card("Plan", element("pre", {}, steps.map(({ plan }) => plan).join("\n"))));
    }
    connection.statements = [...new Set([text, ...connection.statements])].slice(0, STATEMENTS_KEPT);
    drawRecent();
  }

  function drawRecent() {
    fill(
      recent,
      connection.statements.map((text) =>
        button(shortened(text, 200), () => ((editor.value = text), editor.focus()), { className: "code" }),
      ),
    );
  }

  const planOnly = () => {
    if (made.ariaBusy) return;
    wantsRows = false;
    made.requestSubmit();
  };
  const made = form(
    run,
    editor,
    box(
      "bar",
      submitButton("Run"),
      button("Plan only", planOnly),
      note("Ctrl+Enter runs it. A change is made at once."),
    ),
  );
  editor.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) made.requestSubmit();
  });
  drawRecent();
  return [
    made,
    summary,
    results,
    element("details", {}, element("summary", {}, "Recent statements"), recent),
  ];
}
