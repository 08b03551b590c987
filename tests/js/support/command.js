// The `tabletide` command, run without holding up the test's own servers.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";

import { binary } from "../../../pkg-scripts/setup.js";

export const ownerOf = ({ url, owner }) =>
  `TableEndpoint=${url};AccountName=${owner.account};AccountKey=${owner.key}`;

export async function command(args, { endpoint, input } = {}) {
  const child = spawn(binary, args, { env: { ...process.env, TABLETIDE_ENDPOINT: endpoint } });
  child.stdin.end(input);
  const [stdout, stderr, [status]] = await Promise.all([
    buffer(child.stdout),
    text(child.stderr),
    once(child, "exit"),
  ]);
  return { status, stdout, stderr };
}

/** Gives the standard output. */
export async function succeeds(args, options) {
  const { status, stdout, stderr } = await command(args, options);
  assert.equal(status, 0, stderr);
  return stdout;
}

/** Gives a function from a name to its path in a folder that lasts as long as the test. */
export function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), "tabletide-files-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return (name = "") => join(folder, name);
}
