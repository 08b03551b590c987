// Partition heat, storage and latency.

import { box, button, card, element, empty, grid, note } from "../dom.js";
import { digits, duration, size } from "../format.js";
import { barChart, latencyChart, legend } from "../svg.js";
import { toText } from "../values.js";

/** @typedef {import("tabletide").Stats} Stats */

/** @type {(label: string, figure: string) => HTMLElement} */
const tile = (label, figure) =>
  box("card tile", element("span", { className: "note" }, label), element("strong", {}, figure));

/** @type {(stats: Stats) => HTMLElement} */
function tiles({ tables, storedBytes, logBytes, garbageBytes, cache, quota }) {
  const lookUps = cache.hits + cache.misses;
  return box(
    "tiles",
    tile("Rows", digits(tables.reduce((sum, { rows }) => sum + rows, 0))),
    tile("Stored", size(storedBytes)),
    tile("In the log", size(logBytes)),
    tile("To reclaim", size(garbageBytes)),
    lookUps > 0 && tile("Cache hits", `${digits((100 * cache.hits) / lookUps)}%`),
    quota && tile("Quota left", size(quota.limitBytes - quota.usedBytes)),
  );
}

/** @type {(table: import("tabletide").TableStats, since: string) => HTMLElement[]} */
function partitionCards({ name, partitions, hottestPartitions, largestPartitions }, since) {
  const heat = hottestPartitions.map(({ partition, operations }) => ({
    label: toText(partition),
    parts: [operations],
  }));
  const sizes = largestPartitions.map(({ partition, bytes }) => ({
    label: toText(partition),
    parts: [0, bytes],
  }));
  return [
    card(
      "Partition heat",
      note(`Operations on ${name} since ${since}.`),
      heat.length > 0
        ? barChart("Operations by partition", heat, digits)
        : empty("No partition has been read by key or written yet."),
    ),
    card(
      "Largest partitions",
      note(`Of ${digits(partitions)} in ${name}.`),
      sizes.length > 0 ? barChart("Bytes by partition", sizes, size) : empty("No rows."),
    ),
  ];
}

/** @type {(stats: Stats) => HTMLElement} */
function storageCard({ tables }) {
  const bars = tables.map(({ name, bytes, indexBytes, changeLogBytes }) => ({
    label: name,
    parts: [bytes, indexBytes, changeLogBytes],
  }));
  return card(
    "Storage",
    bars.length > 0
      ? [legend(["Rows", "Indexes", "Change log"]), barChart("Bytes by table", bars, size)]
      : empty("No tables."),
  );
}

/** @type {(calls: import("../connection.js").Call[]) => HTMLElement} */
const latencyCard = (calls) =>
  card(
    "Latency",
    note("This console's own calls, oldest first."),
    calls.length > 0 ? latencyChart(calls) : empty("None yet."),
  );

/** @type {(calls: import("../connection.js").Call[]) => HTMLElement} */
function latencyGrid(calls) {
  const lines = [...new Set(calls.map(({ name }) => name))].sort().map((name) => {
    const times = calls
      .filter((call) => call.name === name)
      .map((call) => call.milliseconds)
      .sort((a, b) => a - b);
    const figures = [0.5, 0.95, 1].map((share) => duration(times[Math.ceil(share * times.length) - 1]));
    return [
      name,
      ...[digits(times.length), ...figures].map((text) => element("td", { className: "number" }, text)),
    ];
  });
  const headings = ["Count", "Median", "95%", "Slowest"].map((text) =>
    element("th", { className: "number" }, text),
  );
  return grid("Latency by call", ["Call", ...headings], lines);
}

/** @param {import("../connection.js").Context} context */
export async function chartsView({ connection, table, refresh }) {
  const again = box(
    "bar",
    button("Measure again", () => refresh()),
  );
  try {
    const stats = await connection.timed("stats", () => connection.db.stats());
    const chosen = stats.tables.find(({ name }) => name === table?.name);
    const since = connection.local ? "the console opened it" : "the server started";
    return [
      tiles(stats),
      box(
        "cards wide",
        chosen && partitionCards(chosen, since),
        storageCard(stats),
        latencyCard(connection.calls),
      ),
      latencyGrid(connection.calls),
      again,
    ];
  } catch (error) {
    const { code, message } = /** @type {import("tabletide").TabletideError} */ (error);
    if (code !== "Forbidden") throw error;
    return [
      box(
        "cards wide",
        latencyCard(connection.calls),
        card("Heat and storage", empty(`This token cannot see them: ${message}`)),
      ),
      latencyGrid(connection.calls),
      again,
    ];
  }
}
