import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";

import { Server } from "../../../pkg-scripts/server.js";
import { binary } from "../../../pkg-scripts/setup.js";
import { KEY, sleep } from "../behaviour/support.js";
import { importInNode } from "../support/site.js";

export const { connect, open, signSas } = await importInNode();

export const timeout = 90_000;

/** "ok", or the error's code. */
export const outcome = (promise) =>
  promise.then(
    () => "ok",
    (error) => error.code ?? Promise.reject(error),
  );

/** Runs the binary to its end. */
export const cli = (args, env = {}) =>
  spawnSync(binary, args, { encoding: "utf8", env, timeout: 10_000, killSignal: "SIGKILL" });

/** Gives the first truthy answer. The limit is well below the 25 s after which a waiting client asks anew. */
export async function until(check) {
  for (const end = Date.now() + 15_000; Date.now() < end; await sleep(10)) {
    const answer = await check();
    if (answer) return answer;
  }
  assert.fail(`it never came true: ${check}`);
}

/** A live query, with every result so far and the error that ended it. */
export function watch(query) {
  const seen = { results: [] };
  seen.stop = query.watch(
    (rows) => seen.results.push(rows),
    (error) => (seen.error = error),
  );
  return seen;
}

/** A server with the table `jobs`. It and its clients last as long as the test. */
export async function stage(t, flags = []) {
  const [server, databases] = [new Server(flags), []];
  t.after(async () => {
    await Promise.allSettled(databases.map((db) => db.close()));
    await server.remove();
  });
  await server.start();
  const keep = (db) => (databases.push(db), db);
  const link = async (options) => keep(await connect(server.url, options));
  const admin = await link({ ...server.owner, tables: { jobs: { key: KEY } } });
  const sign = (terms) => signSas({ ...server.owner, expiresInSeconds: 3600, ...terms });
  const monitor = await sign({ resourceTypes: "so", permissions: "r" });
  const metrics = async () => (await fetch(new URL(`/_metrics?${monitor}`, server.url))).text();
  return {
    server,
    admin,
    jobs: admin.table("jobs"),
    link,
    sign,
    metrics,
    /** One series by its name and labels, or 0. */
    async metric(name) {
      const line = (await metrics()).split("\n").find((each) => each.startsWith(`tabletide_${name} `));
      return Number(line?.split(" ").at(-1) ?? 0);
    },
    client: async (terms) => link({ token: await sign(terms) }),
    /** How a read of `jobs` ends with this token, or with these options of `connect`. */
    reads: (proof) =>
      outcome(
        link(typeof proof === "string" ? { token: proof } : proof).then((db) =>
          db.table("jobs").query().count(),
        ),
      ),
    /** A local database with one synced table. */
    async device(name = "jobs", spec = { key: KEY }) {
      const db = keep(
        await open("device", { storage: "memory", tables: { [name]: { ...spec, synced: true } } }),
      );
      return { table: db.table(name), sync: (token) => db.sync({ url: server.url, token }) };
    },
  };
}

/** The request that `connect` starts with: no calls. */
export const NO_CALLS = Uint8Array.of(1, 0, 0, 0, 0);

export const post = (server, token, { route = "call", body = NO_CALLS, headers } = {}) =>
  fetch(`${server.url}/$tabletide/${route}`, {
    method: "POST",
    body,
    headers: { ...(token && { authorization: `SharedAccessSignature ${token}` }), ...headers },
  });
