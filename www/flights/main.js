// The page: buttons, progress and results.

import { deleteFlights, loadFlights, openFlights, queryFlights, readProgress } from "./flights.js";

const PAGE_SIZE = 15;

/** @type {(id: string) => HTMLElement} */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {(value: number) => string} */
const format = (value) => value.toLocaleString("en-US");
const form = /** @type {HTMLFormElement} */ (element("query"));

/** @type {import("./flights.js").Database} */
let db;
/** @type {import("tabletide").Query<import("./flights.js").Flight>} */
let query;
/** The token of each page reached so far. @type {(string | undefined)[]} */
let tokens = [];
let pageIndex = 0;
let pageCount = 1;
let lastAction = Promise.resolve();

/**
 * Runs actions one at a time, so that a slow answer cannot overwrite a later one.
 * @param {() => Promise<void>} action
 * @returns {void}
 */
function act(action) {
  lastAction = lastAction
    .then(() => {
      element("error").textContent = "";
      return action();
    })
    .catch((error) => {
      // Another tab has deleted the data.
      if (error.code !== "Closed") throw error;
      return start();
    })
    .catch((error) => {
      element("error").textContent = error.message;
    });
}

/**
 * A disabled button would drop the keyboard's focus, so it goes to `heir`.
 * @param {string} id
 * @param {boolean} isEnabled
 * @param {HTMLElement} heir
 * @returns {void}
 */
function enable(id, isEnabled, heir) {
  if (!isEnabled && document.activeElement === element(id)) heir.focus();
  element(id).toggleAttribute("disabled", !isEnabled);
}

/**
 * @param {import("./flights.js").Progress} progress
 * @returns {void}
 */
function showProgress({ stored, total }) {
  Object.assign(element("progress"), { max: total || 1, value: stored });
  element("stored").textContent = total
    ? `${format(stored)} of ${format(total)} flights stored`
    : "No flights stored";
  enable("load", total === 0 || stored < total, form.origin);
}

/**
 * @param {import("./flights.js").Flight} flight
 * @returns {HTMLTableRowElement}
 */
function tableRow({ date, origin, destination, delay, distance }) {
  const row = document.createElement("tr");
  const time = date.toISOString().slice(0, 16).replace("T", " ");
  for (const text of [time, origin, destination, format(delay), format(distance)])
    row.insertCell().textContent = text;
  return row;
}

/**
 * @param {number} index
 * @returns {Promise<void>}
 */
async function showPage(index) {
  if (index < 0 || (index > 0 && !tokens[index])) return;
  const { rows, token } = await query.page({ size: PAGE_SIZE, token: tokens[index] });
  pageIndex = index;
  tokens[index + 1] = token;
  element("rows").replaceChildren(...rows.map(tableRow));
  element("page").textContent = `Page ${format(index + 1)} of ${format(pageCount)}`;
  const results = /** @type {HTMLElement} */ (document.querySelector(".scroll"));
  enable("previous", index > 0, results);
  enable("next", token !== undefined, results);
}

/** @returns {Promise<void>} */
async function search() {
  const fields = /** @type {import("./flights.js").Search} */ (Object.fromEntries(new FormData(form)));
  query = queryFlights(db, fields);
  tokens = [];
  const started = performance.now();
  const count = await query.count();
  pageCount = Math.max(1, Math.ceil(count / PAGE_SIZE));
  await showPage(0);
  const time = (performance.now() - started).toFixed(1);
  const plan = Object.entries(await query.explain());
  element("summary").textContent = `${format(count)} ${count === 1 ? "flight" : "flights"} in ${time} ms`;
  element("plan").textContent = plan.map(([name, value]) => `${name}: ${value}`).join(", ");
}

/** @returns {Promise<void>} */
async function load() {
  await loadFlights(db, showProgress);
  await search();
}

/** @returns {Promise<void>} */
async function start() {
  db = await openFlights();
  const progress = await readProgress(db);
  showProgress(progress);
  await (progress.stored < progress.total ? load() : search());
}

element("load").addEventListener("click", () => act(load));
element("delete").addEventListener("click", () => act(() => deleteFlights().then(start)));
element("previous").addEventListener("click", () => act(() => showPage(pageIndex - 1)));
element("next").addEventListener("click", () => act(() => showPage(pageIndex + 1)));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  act(db ? search : start);
});
act(start);
