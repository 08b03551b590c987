// Full-text search, with a facet for each keyword or boolean field.

import { keyText } from "../cells.js";
import {
  alertLine,
  attempt,
  box,
  button,
  checkField,
  element,
  empty,
  fill,
  form,
  input,
  note,
  pager,
  select,
  statusLine,
  submitButton,
  turns,
} from "../dom.js";
import { counted, digits, shortened } from "../format.js";
import { toText } from "../values.js";
import { editRow } from "./editor.js";
import { searchSetup } from "./search-setup.js";

/** @typedef {import("tabletide").SearchQuery} SearchQuery */
/** @typedef {string | boolean} Term */

/** @type {Record<string, string>} */
const ESCAPES = { "&lt;": "<", "&gt;": ">", "&amp;": "&", "&quot;": '"', "&#39;": "'" };
const MAX_FACETS = 6;
const MAX_DETAILS = 8;

/** A fragment is HTML, but is taken apart here so that no parser sees it. @type {(fragment: string) => (Node | string)[]} */
const marked = (fragment) =>
  fragment.split(/<\/?mark>/).map((piece, at) => {
    const text = piece.replace(/&#?\w+;/g, (escape) => ESCAPES[escape] ?? escape);
    return at % 2 ? element("mark", {}, text) : text;
  });

/** @type {(fields: Record<string, import("tabletide").SearchField>, prefix?: string) => { name: string, column: string, type: string }[]} */
const flatFields = (fields, prefix = "") =>
  Object.entries(fields).flatMap(([name, given]) => {
    const spec = typeof given === "string" ? { type: given, column: name } : given;
    if (spec.type === "object" && "fields" in spec) return flatFields(spec.fields, `${prefix}${name}.`);
    return [{ name: prefix + name, column: prefix + (spec.column ?? name), type: spec.type }];
  });

/**
 * @param {import("../connection.js").Context} context
 * @param {string} index
 * @returns {Promise<HTMLElement[]>}
 */
async function searchOn(context, index) {
  const { connection, table } = context;
  const fields = flatFields(table.searchIndexes[index].fields);
  const texts = fields.filter(({ type }) => type === "text");
  const textNames = texts.map(({ name }) => name);
  const facets = fields
    .filter(({ type }) => type === "keyword" || type === "boolean")
    .slice(0, MAX_FACETS)
    .map(({ name }) => ({ field: name, chosen: /** @type {Set<Term>} */ (new Set()), list: box("terms") }));
  const words = input({
    type: "search",
    ariaLabel: "Words",
    placeholder: texts.length > 0 ? `Search ${textNames.join(", ")}` : "This index has no text field",
    disabled: texts.length === 0,
  });
  const [summary, alert, hits] = [
    statusLine(),
    alertLine(),
    element("ol", { className: "hits", ariaLabel: "Hits" }),
  ];
  const pages = pager(() => attempt(alert, load));
  const startTurn = turns();
  let text = "";

  /** @type {(ignored?: object) => SearchQuery} */
  const queryWithout = (ignored) => ({
    bool: {
      must: text ? { match: { field: textNames, text, operator: "and" } } : { matchAll: {} },
      filter: facets
        .filter((facet) => facet !== ignored && facet.chosen.size > 0)
        .map(({ field, chosen }) => ({ terms: { field, values: [...chosen] } })),
    },
  });

  /** @type {import("tabletide").Table["search"]} */
  const search = (options) =>
    connection.timed("search", () => connection.db.table(table.name).search({ index, ...options }));

  async function load() {
    const isLatest = startTurn();
    const [found, ...counts] = await Promise.all([
      search({
        query: queryWithout(),
        count: true,
        token: pages.token(),
        ...(text && { highlight: { fields: textNames } }),
      }),
      // A facet is counted without its own choice, or its other values would vanish.
      ...facets.map((facet) =>
        search({
          query: queryWithout(facet),
          limit: 0,
          aggregations: { groups: { groupByField: { field: facet.field } } },
        }),
      ),
    ]);
    if (!isLatest()) return;
    summary.textContent = counted(found.total ?? 0, "hit");
    pages.show(found.token);
    fill(
      hits,
      found.hits.length > 0 ? found.hits.map(hitItem) : element("li", {}, empty("Nothing matches.")),
    );
    facets.forEach((facet, at) => drawFacet(facet, /** @type {any} */ (counts[at].aggregations).groups));
  }

  const restart = () => (pages.rewind(), load());

  /** @type {(facet: (typeof facets)[number], groups: { key: Term, count: number }[]) => void} */
  function drawFacet({ chosen, list }, groups) {
    const focused = list.querySelector("input:focus")?.getAttribute("value");
    const counts = new Map(groups.map(({ key, count }) => [key, count]));
    fill(list);
    for (const term of new Set([...counts.keys(), ...chosen])) {
      const toggle = () => (chosen.delete(term) || chosen.add(term), attempt(alert, restart));
      const tick = input({
        type: "checkbox",
        checked: chosen.has(term),
        defaultValue: String(term),
        onchange: toggle,
      });
      const count = counts.get(term);
      list.append(
        checkField(String(term), tick, element("small", {}, count !== undefined && ` ${digits(count)}`)),
      );
      if (tick.value === focused) tick.focus();
    }
  }

  /** @type {(hit: import("tabletide").Hit, at: number) => HTMLElement} */
  function hitItem({ row, score, highlights = {} }, at) {
    const edit = async () => {
      if (!(await editRow(context, row))) return;
      await load();
      (hits.querySelectorAll("button")[at] ?? words).focus();
    };
    const lines = texts.flatMap(({ name, column }) => {
      const fragments = Object.hasOwn(highlights, name) ? highlights[name] : [];
      if (fragments.length > 0) return [element("p", { title: name }, marked(fragments.join(" … ")))];
      return typeof row[column] === "string"
        ? [element("p", { title: name }, shortened(row[column], 200))]
        : [];
    });
    const details = Object.entries(row)
      .filter(([column]) => !texts.some((other) => other.column === column))
      .slice(0, MAX_DETAILS)
      .map(([column, value]) => `${column} ${shortened(toText(value ?? null), 40)}`);
    return element(
      "li",
      {},
      box("hit", lines, note(details.join(" · "))),
      text && element("span", { className: "tag", title: "Score" }, score.toFixed(2)),
      button("Edit", () => attempt(alert, edit), {
        ariaLabel: `Edit ${keyText(row, table)}`,
        className: "quiet",
      }),
    );
  }

  await attempt(alert, load);
  const facetSets = facets.map(({ field, list }) =>
    element("fieldset", {}, element("legend", {}, field), list),
  );
  return [
    form(() => ((text = words.value.trim()), restart()), box("bar grow", words, submitButton("Search"))),
    box("bar spread", summary, pages.element),
    alert,
    box("faceted", facets.length > 0 && box("facets", facetSets), hits),
  ];
}

/** @param {import("../connection.js").Context} context */
export async function searchView(context) {
  const indexes = Object.keys(context.table.searchIndexes);
  if (indexes.length === 0) return [await searchSetup(context)];
  const content = box("view", await searchOn(context, indexes[0]));
  const picker = select(indexes, {
    ariaLabel: "Search index",
    onchange: async () => fill(content, await searchOn(context, picker.value)),
  });
  return [indexes.length > 1 && box("bar", picker), content];
}
