// Runs sdk_test.py. That SDK checks the digest and the signature of every answer.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { setUpPython } from "../../../pkg-scripts/python.js";
import { server, timeout } from "./support.js";

const python = setUpPython();
const script = fileURLToPath(new URL("sdk_test.py", import.meta.url));

// A region makes the SDK sign with version 4.
for (const [version, region] of [
  [2, ""],
  [4, "local-1"],
]) {
  test(`the Python SDK works with signatures of version ${version}`, { timeout }, async () => {
    const { account, key } = server.owner;
    const env = {
      ...process.env,
      ENDPOINT: new URL(server.url).origin,
      ACCOUNT: account,
      KEY: key,
      REGION: region,
    };
    const { stderr } = await promisify(execFile)(python, [script], { env });
    assert.match(stderr, /^Ran [1-9]\d* tests.*\n\nOK$/m);
  });
}
