// Every operation through every interface and on every shape of data, at growing sizes.
//
// By default each interface gets small rows, and each shape a page. With both --interfaces and --shapes, every pair runs.
// --operations keeps those whose names have one of its words, and the load. A later one may need an earlier, as import needs export.

import { setTimeout as sleep } from "node:timers/promises";

import { shapes } from "../page/wide/shapes.js";
import { api } from "./api.js";
import { cli } from "./cli.js";
import { LEGEND, printGrowth } from "./growth.js";
import { protocols } from "./protocols.js";

/**
 * Starts a new database. What it passes to `defer` runs at the end, last first.
 * @callback Interface
 * @param {{ site: string, shape: string, rows: number, defer: (cleanUp: () => unknown) => void }} run
 * @returns {Promise<{ names: string[], measure: (name: string) => Promise<number> }>}
 */

const SIZES = [1000, 100_000, 1_000_000];
/** One call cannot be cut short, so one that takes this long ends its run. */
const PATIENCE_MS = 120_000;
const COLUMNS_A_TABLE = 4;

const families = { "The JavaScript API": api, "The cloud SDKs": protocols, "The command line": { cli } };

/** @param {Interface} start @returns {Promise<Record<string, number | string>>} */
async function measureAll(start, { heading, only, ...run }) {
  const [cleanUps, figures] = [[], {}];
  const isWanted = (name) => !only || ["load", ...only].some((word) => name.includes(word));
  try {
    const { names, measure } = await start({ ...run, defer: (cleanUp) => cleanUps.unshift(cleanUp) });
    for (const name of names.filter(isWanted)) {
      const failed = (error) => {
        console.error(`${heading}, ${run.rows} rows, ${name}: ${error.message}`);
        process.exitCode = 1;
        return "failed";
      };
      figures[name] = await Promise.race([
        measure(name).catch(failed),
        sleep(PATIENCE_MS, "too slow", { ref: false }),
      ]);
      if (figures[name] === "too slow") break;
    }
    return figures;
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}

/** @param {string[] | undefined} chosen @param {string[]} known @returns {void} */
function checkNames(chosen, known) {
  const unknown = chosen?.find((name) => !known.includes(name));
  if (unknown) throw new Error(`${unknown} is not one of ${known.join(", ")}`);
}

/**
 * @param {string} site
 * @param {{ sizes?: number[], interfaces?: string[], shapes?: string[], only?: string[] }} options
 * @returns {Promise<void>}
 */
export async function benchWide(site, { sizes: chosenSizes, interfaces, shapes: chosenShapes, only }) {
  const known = Object.values(families).flatMap(Object.keys);
  checkNames(interfaces, known);
  checkNames(chosenShapes, Object.keys(shapes));
  if (chosenSizes?.some((rows) => !(rows > 0 && rows % 100 === 0)))
    throw new Error("--rows takes multiples of 100");
  const pairs = (names, shapes) => names.flatMap((name) => shapes.map((shape) => [name, shape]));
  const cases =
    interfaces || chosenShapes
      ? pairs(interfaces ?? ["page"], chosenShapes ?? ["small"])
      : [...pairs(known, ["small"]), ...pairs(["page"], Object.keys(shapes).slice(1))];

  console.log(`\n${LEGEND}`);
  for (const [title, family] of Object.entries(families)) {
    const waiting = cases.filter(([name]) => name in family);
    while (waiting.length > 0) {
      const columns = [];
      for (const [name, shape] of waiting.splice(0, COLUMNS_A_TABLE)) {
        const sizes = chosenSizes ?? [
          ...new Set(SIZES.map((rows) => Math.min(rows, shapes[shape].most ?? rows))),
        ];
        const [heading, runs] = [`${name}, ${shape}`, []];
        for (const rows of sizes)
          runs.push(await measureAll(family[name], { heading, only, site, shape, rows }));
        columns.push({ heading, sizes, runs });
      }
      printGrowth(title, columns);
    }
  }
}
