import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

import { cli } from "../access/support.js";

export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "tabletide-scratch-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Asserts that the server does not start, and gives what it said. */
export function refusal(folder, flags = []) {
  const listen = flags.includes("--listen") ? [] : ["--listen", "127.0.0.1:0"];
  const { status, stdout, stderr } = cli(["serve", "--data", folder, ...listen, ...flags]);
  assert.deepEqual([[1, 2].includes(status), stdout], [true, ""], `${flags}: ${stderr}`);
  return stderr;
}

/** Fails in place of hanging. It outlasts the ten seconds that a server may take to stop. */
export function inTime(promise) {
  const late = setTimeout(15_000, undefined, { ref: false }).then(() => assert.fail("it never ended"));
  return Promise.race([promise, late]);
}

/** The most memory that the server has had. Only Linux tells that; elsewhere it is the present. */
export function peakMib({ process: { pid } }) {
  const kib =
    process.platform === "linux"
      ? readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1]
      : execFileSync("ps", ["-o", "rss=", "-p", String(pid)], { encoding: "utf8" });
  return Number(kib) / 1024;
}

/** `du` fails if a file goes while it is counting, but still gives a total. */
export const diskBytes = (folder) =>
  parseInt(spawnSync("du", ["-sk", folder], { encoding: "utf8" }).stdout) * 1024;

/** A request on a connection of its own, which the caller ends. Nothing of the response is read. */
export function begin(server, token, headers = {}) {
  const sending = request(`${server.url}/$tabletide/call`, {
    method: "POST",
    agent: false,
    headers: { authorization: `SharedAccessSignature ${token}`, ...headers },
  });
  const response = once(sending, "response").then(([head]) => head);
  response.catch(() => {});
  sending.on("error", () => {});
  return { sending, response };
}

/** The response as it came: not decompressed. */
export async function exchange(server, token, body, headers) {
  const { sending, response } = begin(server, token, headers);
  sending.end(body);
  const head = await response;
  return { status: head.statusCode, headers: head.headers, body: await buffer(head) };
}

/** The body of the first request that `action` makes to this route, as the client packs it. */
export async function record(t, action, route = "call") {
  const { mock } = t.mock.method(globalThis, "fetch");
  await action();
  const sent = mock.calls.map((call) => call.arguments).find(([url]) => String(url).endsWith(route));
  mock.restore();
  return Buffer.from(sent[1].body);
}
