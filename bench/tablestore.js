// The same rows through Tablestore's protocol and through Azure's, under the load generator of `load.rs`.

import { Server } from "../pkg-scripts/server.js";
import { report } from "./report.js";
import { SECONDS, generate } from "./server.js";

/** The generator's name for each figure. Reads come first, so that they meet the same number of rows. */
const WORKLOADS = { get: "get", range: "range", put: "insert", fullBatch: "batch" };

/** @param {"tablestore" | "azure"} protocol @param {number} rows @returns {Promise<Record<string, number>>} */
async function measure(protocol, rows) {
  const server = await new Server(["--dev"]).start();
  try {
    let stored = (await generate(server.url, "fill", 0, rows, protocol)).done;
    const figures = {};
    let generatorShare = 0;
    for (const [name, workload] of Object.entries(WORKLOADS)) {
      const { done, rate, share } = await generate(server.url, workload, stored, SECONDS, protocol);
      if (workload === "insert") stored += done;
      figures[name] = rate;
      generatorShare = Math.max(generatorShare, 100 * share);
    }
    return { ...figures, generatorShare };
  } finally {
    await server.remove();
  }
}

/** @param {{ rounds: number, sizes: number[] }} options @returns {Promise<void>} */
export async function benchTablestore({ rounds, sizes }) {
  const ratio = ([tablestore, azure], name) =>
    name in WORKLOADS ? `${(tablestore / azure).toFixed(2)}x` : "";
  for (const rows of sizes) {
    await report(
      `Two protocols, ${rows.toLocaleString("en")} rows with a 20-byte key and five 100-byte columns`,
      { Tablestore: () => measure("tablestore", rows), Azure: () => measure("azure", rows) },
      { rounds, unit: "Rows a second", ratio, ratioHeading: "Tablestore ÷ Azure" },
    );
  }
}
