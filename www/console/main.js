// The console's frame: first a choice of database, and then its views.

import { alertLine, attempt, box, button, element, empty, field, fill, select, turns } from "./dom.js";
import { adviceView } from "./views/advice.js";
import { chartsView } from "./views/charts.js";
import { connectView } from "./views/connect.js";
import { outboxView } from "./views/outbox.js";
import { rowsView } from "./views/rows.js";
import { searchView } from "./views/search.js";
import { sqlView } from "./views/sql.js";
import { tablesView } from "./views/tables.js";
import { tokensView } from "./views/tokens.js";
import { transferView } from "./views/transfer.js";

/** @typedef {import("./connection.js").Context} Context */
/** @typedef {import("./dom.js").Child[]} Content */

/** @type {{ id: string, title: string, draw: (context: Context) => Content | Promise<Content>, needsTable?: boolean, isLocal?: boolean }[]} */
const VIEWS = [
  { id: "rows", title: "Rows", draw: rowsView, needsTable: true },
  { id: "search", title: "Search", draw: searchView, needsTable: true },
  { id: "sql", title: "SQL", draw: sqlView },
  { id: "tables", title: "Tables", draw: tablesView },
  { id: "charts", title: "Charts", draw: chartsView },
  { id: "advice", title: "Advice", draw: adviceView },
  { id: "outbox", title: "Outbox", draw: outboxView, isLocal: true },
  { id: "tokens", title: "Tokens", draw: tokensView },
  { id: "transfer", title: "Import and export", draw: transferView },
];

async function showChoice() {
  window.onhashchange = null;
  document.title = "Tabletide console";
  fill(document.body, await connectView(showWorkspace));
}

/**
 * @param {import("./connection.js").Connection} connection
 * @returns {Promise<void>}
 */
async function showWorkspace(connection) {
  const views = VIEWS.filter(({ isLocal }) => !isLocal || connection.local);
  const links = views.map(({ id, title }) => element("a", { href: `#${id}` }, title));
  const picker = select(await connection.listTables(), { onchange: () => draw() });
  const [heading, alert, content] = [element("h1", { tabIndex: -1 }), alertLine(), box("view")];
  const startTurn = turns();

  async function relist(chosen = picker.value) {
    const names = await connection.listTables();
    fill(
      picker,
      names.map((value) => element("option", { value, selected: value === chosen }, value)),
    );
  }

  /** @type {Context["refresh"]} */
  async function refresh({ table } = {}) {
    await relist(table);
    await draw();
    heading.focus();
  }

  function draw() {
    const isLatest = startTurn();
    const view = views.find(({ id }) => location.hash === `#${id}`) ?? views[0];
    links.forEach((link, at) => (link.ariaCurrent = views[at] === view ? "page" : null));
    fill(heading, view.title, view.needsTable && picker.value && element("small", {}, ` ${picker.value}`));
    document.title = `${view.title} · Tabletide console`;
    fill(content);
    return attempt(alert, async () => {
      if (view.needsTable && !picker.value)
        return fill(content, empty("There are no tables yet. Create one under Tables, or import an export."));
      const table = picker.value ? await connection.db.describeTable(picker.value) : undefined;
      const drawn = await view.draw(/** @type {Context} */ ({ connection, table, refresh, relist }));
      if (isLatest()) fill(content, drawn);
    });
  }

  const leave = () => attempt(alert, () => connection.db.close().finally(showChoice));
  const side = element(
    "header",
    { className: "side" },
    element("a", { className: "brand", href: "../" }, "Tabletide"),
    box(
      "source",
      element("strong", {}, connection.db.name),
      element("span", { className: "note" }, connection.kind),
    ),
    field("Table", picker),
    element("nav", { ariaLabel: "Views" }, links),
    button("Close database", leave),
  );
  fill(document.body, box("workspace", side, element("main", {}, heading, alert, content)));
  window.onhashchange = () => (draw(), heading.focus());
  heading.focus();
  await draw();
}

await showChoice();
