// Rows that are the same on every run, so that each result can be checked without keeping them.

export const PARTITION_ROWS = 100;
export const ROWS_PER_TAG = 2;

/** @typedef {{ p: string, r: string, tag: number, score: number, price: number, done: boolean, text: string }} Row */

/** @template T @param {number} length @param {(at: number) => T} make @returns {T[]} */
export const times = (length, make) => Array.from({ length }, (_, at) => make(at));

/** @param {number} seed @returns {() => number} Unsigned 32-bit numbers. */
export function generator(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    const mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    return (Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35) ^ (mixed >>> 16)) >>> 0;
  };
}

// Random words out of thousands, which compress less well than prose.
const WORDS = Array.from({ length: 4096 }, (_, seed) => {
  const next = generator(seed);
  return String.fromCharCode(...Array.from({ length: 3 + (next() % 7) }, () => 97 + (next() % 26)));
});

/** @param {number} id @returns {{ p: string, r: string }} */
export function keyOf(id) {
  return {
    p: `p${String(Math.floor(id / PARTITION_ROWS)).padStart(5, "0")}`,
    r: `r${String(id).padStart(8, "0")}`,
  };
}

/** Spreads the rows of one tag over the table. @param {number} id @param {number} count @returns {number} */
export function tagOf(id, count) {
  return id < count ? (id * 7919) % (count / ROWS_PER_TAG) : id;
}

/** @param {number} id @param {{ rows: number, rowBytes: number }} size @returns {Row} */
export function rowOf(id, { rows, rowBytes }) {
  const next = generator(id);
  const [score, price] = [next() % 100, (next() % 100_000) / 100 + 0.005];
  const words = [];
  for (let length = 0; length < rowBytes - 50; length += words.at(-1).length + 1)
    words.push(WORDS[next() % WORDS.length]);
  const { p, r } = keyOf(id);
  return { p, r, tag: tagOf(id, rows), score, price, done: id % 3 === 0, text: words.join(" ") };
}

/** @param {number} count @param {number} seed @returns {Uint32Array} The numbers below `count` in random order. */
export function shuffled(count, seed) {
  const [ids, next] = [Uint32Array.from({ length: count }, (_, id) => id), generator(seed)];
  for (let i = count - 1; i > 0; i--) {
    const j = next() % (i + 1);
    [ids[i], ids[j]] = [ids[j], ids[i]];
  }
  return ids;
}

/** @param {boolean} holds @param {string} what @returns {void} */
export function check(holds, what) {
  if (!holds) throw new Error(`wrong result: ${what}`);
}

/** Checks that `found` are exactly the rows `ids`, in any order. @param {Row[]} found @param {number[]} ids @param {object} size @returns {void} */
export function checkRows(found, ids, size) {
  check(found.length === ids.length, `${found.length} rows instead of ${ids.length}`);
  const byKey = new Map(found.map((row) => [row.r, row]));
  for (const id of ids) {
    const [row, expected] = [byKey.get(keyOf(id).r), Object.entries(rowOf(id, size))];
    check(
      Object.keys(row ?? {}).length === expected.length &&
        expected.every(([name, value]) => row[name] === value),
      `row ${id}`,
    );
  }
}

/** @template T @param {() => Promise<T>} work @returns {Promise<[number, T]>} Milliseconds, and the result. */
export async function timed(work) {
  const start = performance.now();
  const result = await work();
  return [performance.now() - start, result];
}

/** @returns {() => number} The megabytes of WebAssembly memory. */
export function watchMemory() {
  const instantiate = WebAssembly.instantiate;
  let instance;
  WebAssembly.instantiate = async (...args) => (instance = await instantiate(...args));
  return () => instance.exports.memory.buffer.byteLength / 1e6;
}

/** Sums differ in their last digits with the order of adding. @param {object[]} found @param {object[]} expected @param {string} what @returns {void} */
export function checkTable(found, expected, what) {
  check(found.length === expected.length, `${what}: ${found.length} rows instead of ${expected.length}`);
  const agree = (one, other) =>
    one === other ||
    (one instanceof Number && +one === other) ||
    (typeof one === "number" && Math.abs(one / other - 1) < 1e-9);
  expected.forEach((row, at) => {
    const names = Object.keys({ ...row, ...found[at] });
    if (!names.every((name) => agree(found[at][name], row[name])))
      check(false, `${what}: ${JSON.stringify(found[at])} instead of ${JSON.stringify(row)}`);
  });
}

/** @param {string} path Within `node_modules`. @returns {Promise<string>} */
export async function packageFile(path) {
  const response = await fetch(`/node_modules/${path}`);
  if (!response.ok) throw new Error(`${path} is not installed`);
  return response.text();
}
