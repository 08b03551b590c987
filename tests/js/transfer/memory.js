// A transfer holds a part of its file at a time.

import { execFile } from "node:child_process";
import { promisify } from "node:util";

import { assert } from "chai";

import { project } from "../support/site.js";

const [ROWS, MOST_MIB] = [64_000, 40];

/** Runs in a process of its own, whose engine has done nothing else. The rows are on the server. */
async function transfer(url, owner, rows) {
  let memory;
  const { instantiate } = WebAssembly;
  WebAssembly.instantiate = async (...args) => {
    const made = await instantiate(...args);
    // Node's own `fetch` has a module too, which comes later.
    memory ??= (made.instance ?? made).exports.memory;
    return made;
  };
  const { randomBytes } = await import("node:crypto");
  const db = await (await import("tabletide/full")).connect(url, owner);
  const lines = Array.from({ length: rows }, (_, id) => `a,${id},x${randomBytes(750).toString("base64")}\n`);
  await db.table("t").import(`p,id,text\n${lines.join("")}`);
  const { size } = await new Response(db.table("t").export({ format: "jsonl" })).blob();
  const imported = await db.import(db.export(), { replace: true });
  console.log(JSON.stringify({ rows: imported.rows, size, bytes: memory.buffer.byteLength }));
  await db.close();
}

export const cases = {
  async "64 MB go in and out through less memory than that"({ create, server }) {
    await create();
    const source = `await (${transfer})(...${JSON.stringify([server.url, server.owner, ROWS])})`;
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ["--input-type=module", "--eval", source],
      { cwd: project },
    );
    const { rows, size, bytes } = JSON.parse(stdout);
    assert.equal(rows, ROWS);
    assert.isAbove(size, ROWS * 1000);
    assert.isBelow(bytes / 2 ** 20, MOST_MIB);
  },
};
