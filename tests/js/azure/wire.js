// Azure's protocol by hand, for what an SDK cannot say or would hide.

import { createHmac } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import { text as textOf } from "node:stream/consumers";

export const times = (length, make) => Array.from({ length }, (_, index) => make(index));
export const padded = (number) => String(number).padStart(5, "0");
export const accept = (level) => ({ accept: `application/json;odata=${level}metadata` });
export const typed = (name, type, value) => ({ [`${name}@odata.type`]: `Edm.${type}`, [name]: value });
const quoted = (key) => `'${encodeURIComponent(key.replaceAll("'", "''"))}'`;
export const at = (table, p = "p", r = "r") => `${table}(PartitionKey=${quoted(p)},RowKey=${quoted(r)})`;

export async function collect(iterable) {
  const all = [];
  for await (const each of iterable) all.push(each);
  return all;
}

/** The same numbers for the same seed. */
export function seeded(seed) {
  const below = (count) =>
    Math.floor(((seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32) * count);
  return { below, pick: (list) => list[below(list.length)] };
}

/** A changeset of `[method, path, body, headers]`. */
export function changeset(url, operations) {
  const parts = operations.flatMap(([method, path, body = "", headers = {}], id) => [
    `--cs\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\nContent-ID: ${id}\r\n`,
    `${method} ${url}/${path} HTTP/1.1\r\nContent-Type: application/json`,
    ...Object.entries(headers).map(([name, value]) => `${name}: ${value}`),
    "",
    typeof body === "string" ? body : JSON.stringify(body),
  ]);
  return ["--b\r\nContent-Type: multipart/mixed; boundary=cs\r\n", ...parts, "--cs--", "--b--", ""].join(
    "\r\n",
  );
}
export const MULTIPART = { "content-type": "multipart/mixed; boundary=b" };

/** Requests to one account, signed with its key unless they have a `token`. */
export function wire(url, { account, key }) {
  const { hostname, port, pathname } = new URL(url);

  /** `path` goes as it is, which `fetch` would not allow; nor would it send another Host. */
  async function send(
    method,
    path,
    body,
    { headers, token, scheme = "SharedKeyLite", root = pathname } = {},
  ) {
    headers = { "content-type": "application/json", "x-ms-date": new Date().toUTCString(), ...headers };
    headers = { "x-ms-version": "2019-02-02", ...accept("minimal"), ...headers };
    const [, resource, query = ""] = /^([^?]*)\??(.*)$/s.exec(`${root}/${path}`);
    if (token === undefined) {
      const comp = new URLSearchParams(query).get("comp");
      const lines = [headers["x-ms-date"], `/${account}${resource}${comp === null ? "" : `?comp=${comp}`}`];
      if (scheme === "SharedKey") lines.unshift(method, "", headers["content-type"]);
      const signature = createHmac("sha256", Buffer.from(key, "base64")).update(lines.join("\n"));
      headers.authorization = `${scheme} ${account}:${signature.digest("base64")}`;
    }
    const bytes = Buffer.from(body?.constructor === Object ? JSON.stringify(body) : (body ?? ""));
    headers["content-length"] = bytes.length;
    const search = [query, token].filter(Boolean).join("&");
    path = search ? `${resource}?${search}` : resource;
    const sending = request({ hostname, port, method, path, headers, maxHeaderSize: 1 << 17 });
    const [response] = await once(sending.on("error", () => {}).end(bytes), "response");
    const [status, text] = [response.statusCode, await textOf(response)];
    const json = text && /^application\/json/.test(response.headers["content-type"]) && JSON.parse(text);
    const outcome = [status, response.headers["x-ms-error-code"]].join(" ").trim();
    return { status, outcome, headers: response.headers, text, json };
  }

  /** If an operation fails, `outcome` is its status, its code and its position. */
  async function batch(operations, options) {
    const body = Array.isArray(operations) ? changeset(url, operations) : operations;
    const answer = await send("POST", "$batch", body, { ...options, headers: MULTIPART });
    const statuses = [...answer.text.matchAll(/^HTTP\/1\.1 (\d+)/gm)].map((match) => Number(match[1]));
    const line = answer.status === 202 && /^\{"odata\.error".*/m.exec(answer.text)?.[0];
    const error = line && JSON.parse(line)["odata.error"];
    const failure = error && `${statuses} ${error.code} at ${/^(\d+):/.exec(error.message.value)?.[1]}`;
    return { ...answer, statuses, outcome: failure || answer.outcome };
  }

  /** Each page of a query. */
  async function pages(table, parameters = {}, options) {
    for (let [all, next] = [[], {}]; ;) {
      const query = new URLSearchParams({ ...parameters, ...next });
      const { status, text, json, headers } = await send("GET", `${table}()?${query}`, undefined, options);
      if (status !== 200) throw new Error(`${JSON.stringify(parameters)}: ${status} ${text}`);
      all.push(json.value);
      const [partition, row] = ["partition", "row"].map((it) => headers[`x-ms-continuation-next${it}key`]);
      if (!partition) return all;
      next = { NextPartitionKey: partition, ...(row && { NextRowKey: row }) };
    }
  }

  const rows = async (...query) => (await pages(...query)).flat();
  const outcome = async (...request) => (await send(...request)).outcome;
  return { send, outcome, batch, pages, rows };
}
