// The page's side of `sqlite-worker.js`. One JSON string crosses the border for each call.

/**
 * @param {string} schema
 * @param {Record<string, string>} statements By name. Each gives at most one value.
 * @returns {Promise<{ run: Function, rows: Function }>} Both take a name and its parameters.
 */
export async function startSqlite(schema, statements) {
  const worker = new Worker(new URL("./sqlite-worker.js", import.meta.url), { type: "module" });
  const waiting = [];
  const answer = () => new Promise((resolve, reject) => waiting.push({ resolve, reject }));
  worker.onmessage = ({ data }) => waiting.shift().resolve(data);
  worker.onerror = ({ message }) => waiting.shift().reject(new Error(message));
  const run = (...request) => (worker.postMessage(request), answer());
  const rows = async (...request) => JSON.parse(`[${(await run(...request)) ?? ""}]`);
  await answer();
  await run("setUp", schema, statements);
  return { run, rows };
}

/** Makes a query give what `rows` parses. @param {string[]} columns @param {string} query @returns {string} */
export const asJson = (columns, query) =>
  `SELECT group_concat(json_object(${columns.map((name) => `'${name}', ${name}`)})) FROM (${query})`;
