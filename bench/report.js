// Measures several things in turn, round by round, and prints the medians as a Markdown table.

const LABELS = {
  load: "load, 1,000 rows a call",
  serialPuts: "300 puts, one after another",
  burst: "2,000 puts at once",
  open: "load code, open, first get",
  coldGets: "2,000 random gets after open",
  warmGets: "the same gets again",
  ranges: "100 ranges of 100 rows",
  index: "300 index look-ups",
  filter: "unindexed filter, 1% match",
  all: "all rows",
  disk: "on disk, MB",
  conditional: "2,000 conditional updates at once",
  counters: "2,000 increments at once",
  live: "write to live-query callback",
  liveAmongMany: "the same, with 1,000 other watchers",
  tunnelFull: "tunnel, full phase",
  tunnelChanges: "tunnel, incremental phase",
  longestPause: "longest pause of the page while loading",
  writeMemory: "WASM memory after loading, MB",
  iterate: "iterate over all rows",
  readMemory: "WASM memory after reading, MB",
  localLoad: "loading the rows locally, 1,000 a call",
  firstSync: "first sync",
  flush: "sending 10,000 queued writes",
  latency: "from a write to another browser's callback",
  pullQuiet: "pulling one change",
  pullBusy: "the same, after 1,000,000 writes to other partitions",
  idleMemory: "server memory with 5,000 waiting clients, MB",
  get: "get",
  range: "range of 100",
  insert: "insert",
  batch: "batch of 100",
  put: "put",
  fullBatch: "batch of 200 puts (Azure: 100)",
  generatorShare: "load generator's greatest share of one core, %",
  memory: "peak memory, MB",
  ready: "from start to ready, ms",
  readyAfterKill: "the same after kill -9, ms",
  build: "build, until searchable",
  term: "300 term queries",
  prefix: "300 prefix queries",
  fuzzy: "300 fuzzy queries",
  reopen: "load code, open, first query",
  reopenedTerm: "300 term queries after that",
  reopenedPrefix: "300 prefix queries after that",
  reopenedFuzzy: "300 fuzzy queries after that",
  cacheLimit: "cache size, MB",
  firstGroupBy: "first group-by after open",
  groupBy: "the same again",
  bulkLoad: "load, 10,000 rows a call",
  sqlPoint: "1,000 point queries",
  sqlIndexed: "300 indexed queries",
  sqlFilter: "10 unindexed filters",
  sqlGroupBy: "10 group-bys",
  sqlTop: "10 top-tens",
  edgeBatchPut: "put 100 rows",
  edgeBatchGet: "get 100 rows",
  edgeRange: "range of 100 rows",
  edgePut: "put one row",
  edgeGet: "get one row",
  sqlJoin: "10 joins",
};

/** @param {number[]} figures @returns {number} */
export function median(figures) {
  return figures.toSorted((a, b) => a - b)[figures.length >> 1];
}

/**
 * @param {string} title
 * @param {Record<string, () => Promise<Record<string, number>>>} columns One round of each, by heading.
 * @param {{ rounds: number, unit?: string, ratioHeading?: string, ratio?: (figures: number[], name: string) => string }} options
 * @returns {Promise<void>}
 */
export async function report(title, columns, { rounds, unit = "Milliseconds", ratio, ratioHeading }) {
  const runs = Object.values(columns).map(() => []);
  if (runs.length === 0) return;
  for (let round = 0; round < rounds; round++) {
    for (const [at, measure] of Object.values(columns).entries()) runs[at].push(await measure());
  }
  const headings = [
    ...Object.keys(columns),
    ...(ratio ? [ratioHeading ?? (unit === "Milliseconds" ? "Best peer ÷ ours" : "Ours ÷ peer's")] : []),
  ];
  const lines = Object.keys(runs[0][0]).map((name) => {
    const figures = runs.map((all) => median(all.map((round) => round[name])));
    return [LABELS[name], ...figures.map(format), ...(ratio ? [ratio(figures, name)] : [])];
  });
  printTable(title, [unit, ...headings], lines);
}

/** @param {number} [figure] @returns {string} */
function format(figure) {
  return figure?.toLocaleString("en", { maximumFractionDigits: figure < 3 ? 2 : figure < 100 ? 1 : 0 }) ?? "";
}

/** @param {string} title @param {string[]} headings @param {string[][]} lines @returns {void} */
export function printTable(title, headings, lines) {
  console.log(`\n### ${title}\n`);
  for (const cells of [headings, headings.map((_, at) => (at ? "--:" : "---")), ...lines])
    console.log(`| ${cells.join(" | ")} |`);
}

/** @param {number[]} figures Times, ours first. @returns {string} */
export function againstBestPeer([ours, ...others]) {
  const best = Math.min(...others.filter((figure) => figure !== undefined));
  return best < Infinity ? `${(best / ours).toFixed(1)}x` : "";
}
