// Prints what each operation costs at each size, and how that grows.

import { printTable } from "../report.js";

/** Less than this is within what noise and a deeper tree explain. */
const MARKED_GROWTH = 3;

/** @typedef {{ heading: string, sizes: number[], runs: Record<string, number | string>[] }} Column A run for each size. */

export const LEGEND = `Each cell has microseconds a call, or a row, at each size, and then the growth from each size to the next.
The job is the same at every size, so growth of ${MARKED_GROWTH}x or more is in bold.`;

const short = (figure) => figure.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 2 });

/** @param {(number | string | undefined)[]} figures A word stands for a failure. @returns {string} */
function cell(figures) {
  if (figures.every((figure) => figure === undefined)) return "";
  const growth = figures.slice(1).map((figure, at) => {
    const factor = figure / figures[at];
    if (!Number.isFinite(factor)) return "–";
    return factor >= MARKED_GROWTH ? `**${short(factor)}x**` : `${short(factor)}x`;
  });
  const costs = figures.map((it) => (typeof it === "number" ? short(it) : it ? `**${it}**` : "–"));
  return costs.join(" / ") + (growth.length > 0 ? ` (${growth.join(", ")})` : "");
}

/** @param {string} title @param {Column[]} columns @returns {void} */
export function printGrowth(title, columns) {
  const names = new Set(columns.flatMap(({ runs }) => runs.flatMap(Object.keys)));
  printTable(
    title,
    [
      "Microseconds",
      ...columns.map(({ heading, sizes }) => `${heading}: ${sizes.map(short).join(" / ")} rows`),
    ],
    [...names].map((name) => [name, ...columns.map(({ runs }) => cell(runs.map((run) => run[name])))]),
  );
}
