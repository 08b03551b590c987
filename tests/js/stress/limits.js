// Each limit at its size and far above, under caps on time and memory.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { Server } from "../../../pkg-scripts/server.js";
import { cases, large } from "../limits/cases.js";
import { peakMib } from "../server/support.js";

const PROBE = fileURLToPath(new URL("../limits/probe.js", import.meta.url));
const TIME_CAP = { timeout: 120_000, killSignal: "SIGKILL" };

/** Gives the outcome's code and message. The memory includes Node and the test's own input. */
async function probe(t, host, name, size) {
  const server = host === "a server" ? await new Server(["--dev"]).start() : undefined;
  t.after(() => server?.remove());
  const task = JSON.stringify({ name, size, url: server?.url, owner: server?.owner });
  const { stdout } = await promisify(execFile)(process.execPath, [PROBE, task], TIME_CAP);
  const { code, message, mib } = JSON.parse(stdout);
  const peaks = [mib, ...(server ? [Math.round(peakMib(server))] : [])];
  t.diagnostic(`${size}: ${code} in ${peaks.join(" and ")} MiB`);
  assert.ok(Math.max(...peaks) < (name in large ? 4096 : 1280), `${size} took ${peaks} MiB`);
  return `${code}: ${message}`;
}

for (const [name, [most, , , options = {}]] of Object.entries(cases)) {
  const { only, far = most * (most > 5000 ? 100 : 1000), mayFit } = options;
  for (const host of only ? [only] : ["a device", "a server"]) {
    test(`${host}: ${name}`, async (t) => {
      assert.match(await probe(t, host, name, most), /^ok/);
      // So large an input may meet another limit first.
      assert.match(
        await probe(t, host, name, far),
        mayFit ? /^(ok|LimitExceeded)/ : /^(LimitExceeded|Invalid)/,
      );
    });
  }
}
