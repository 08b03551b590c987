// Repeats an operation for a moment, so that a slow one takes hardly longer to measure than a quick one.

import { timed } from "../data.js";

const [REPEAT_MS, STREAM_MS] = [200, 1000];

/**
 * Only the work that is passed to `time` counts, which leaves out preparing and checking.
 * @callback Operation
 * @param {any} subject
 * @param {<T>(work: () => Promise<T>) => Promise<T>} time
 * @returns {Promise<number | void>} The number of rows, if its job grows with the table.
 */

/** @param {Operation} operation @param {any} subject @param {boolean} [once] @returns {Promise<number>} Microseconds a call, or a row. */
export async function cost(operation, subject, once) {
  const [runs, end] = [[], performance.now() + REPEAT_MS];
  do {
    const run = { milliseconds: 0 };
    const time = async (work) => {
      const [milliseconds, result] = await timed(work);
      run.milliseconds += milliseconds;
      return result;
    };
    run.units = (await operation(subject, time)) ?? 1;
    runs.push(run);
  } while (!once && (performance.now() < end || (runs.length < 3 && performance.now() < end + STREAM_MS)));
  // The first run compiles the code. The rest give a mean, as a browser's clock is too coarse for a median.
  const sum = (field) => runs.slice(runs.length > 1 ? 1 : 0).reduce((sum, run) => sum + run[field], 0);
  return (1000 * sum("milliseconds")) / sum("units");
}

/**
 * Reads until the end, or for a second from the first item.
 * @template T @param {AsyncIterable<T>} items @param {(item: T) => number} rowsIn
 * @returns {Promise<{ rows: number, ended: boolean }>}
 */
export async function drain(items, rowsIn) {
  let [rows, nextLook, end] = [0, 0, undefined];
  for await (const item of items) {
    rows += rowsIn(item);
    // Reading the clock costs about as much as a row.
    if (rows < nextLook) continue;
    nextLook = rows + 256;
    end ??= performance.now() + STREAM_MS;
    if (performance.now() > end) return { rows, ended: false };
  }
  return { rows, ended: true };
}
