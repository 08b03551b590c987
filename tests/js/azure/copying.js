// What the tests of `tabletide copy` stand on.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";

import { AzureNamedKeyCredential, generateAccountSas, generateTableSas } from "@azure/data-tables";

import { binary } from "../../../pkg-scripts/setup.js";
import { padded, times, wire } from "./wire.js";

export const numbered = (count, perPartition = count) =>
  times(count, (n) => ({ PartitionKey: padded(Math.floor(n / perPartition)), RowKey: padded(n), n }));

/** `text` is its connection string. */
export function account(url, owner) {
  const [requests, credential] = [wire(url, owner), new AzureNamedKeyCredential(owner.account, owner.key)];
  const permissions = { query: true, add: true, update: true };
  return {
    ...requests,
    url,
    owner,
    text: `TableEndpoint=${url};AccountName=${owner.account};AccountKey=${owner.key}`,
    sas: (table) =>
      table
        ? generateTableSas(table, credential, { permissions })
        : generateAccountSas(credential, {
            resourceTypes: "sco",
            permissions: { ...permissions, write: true, list: true },
          }),
    async fill(table, entities) {
      assert.equal(await requests.outcome("POST", "Tables", { TableName: table }), "201");
      for (let rest = entities; rest.length;) {
        const end = rest.findIndex((entity, n) => n === 100 || entity.PartitionKey !== rest[0].PartitionKey);
        const group = end < 0 ? rest : rest.slice(0, end);
        assert.equal((await requests.batch(group.map((entity) => ["POST", table, entity]))).outcome, "202");
        rest = rest.slice(group.length);
      }
    },
    /** All but what the server sets. JSON's 3 and 3.0 parse alike, so a filter tells if `whole` is a Double. */
    async dump(table) {
      const doubles = (await requests.rows(table, { $filter: "whole eq 3.0" })).map(({ RowKey }) => RowKey);
      return (await requests.rows(table)).map((entity) => {
        for (const name of ["Timestamp", "odata.etag"]) delete entity[name];
        return doubles.includes(entity.RowKey) ? { ...entity, "whole@odata.type": "Edm.Double" } : entity;
      });
    },
  };
}

/** The command, in a folder of its own. Every run is checked for these accounts' keys and for signatures. */
export function copier(t, accounts) {
  const cwd = mkdtempSync(join(tmpdir(), "tabletide-copy-"));
  const state = join(cwd, "tabletide-copy.json");
  t.after(() => rmSync(cwd, { recursive: true, force: true }));

  function start(flags, env = {}) {
    const child = spawn(binary, ["copy", ...flags], { cwd, env, timeout: 45_000, killSignal: "SIGKILL" });
    const ending = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    const ended = ending.then(([stdout, stderr, [status, signal]]) => {
      const shown = stdout + stderr + (existsSync(state) ? readFileSync(state, "utf8") : "");
      for (const secret of ["sig=", ...accounts.map(({ owner }) => owner.key.slice(0, 20))]) {
        assert.ok(!shown.includes(secret), `a secret is shown: ${shown}`);
      }
      return { stdout, stderr, status, signal };
    });
    return { child, ended };
  }

  const expecting =
    (expected, stream) =>
    async (from, to, ...flags) => {
      const result = await start(["--from", from, "--to", to, ...flags]).ended;
      assert.equal(result.status, expected, result.stdout + result.stderr);
      return result[stream];
    };
  return { state, start, copy: expecting(0, "stdout"), fail: expecting(1, "stderr") };
}

/** The account behind a proxy. `decide` gives a status to answer with, "cut", or nothing to pass it on. */
export async function proxy(t, peer, decide) {
  const [{ hostname, port, pathname }, requests] = [new URL(peer.url), []];
  const server = createServer(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    requests.push(`${body}`);
    const verdict = await decide(request, `${body}`);
    if (verdict === "cut") return response.destroy();
    if (verdict) return response.writeHead(verdict).end();
    forward({ hostname, port, method: request.method, path: request.url, headers: request.headers })
      .on("response", (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)))
      .on("error", () => response.destroy())
      .end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { ...account(`http://127.0.0.1:${server.address().port}${pathname}`, peer.owner), requests };
}
