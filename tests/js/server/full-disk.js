// A real server on a small disk of its own.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { rmSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";

import { Server } from "../../../pkg-scripts/server.js";
import { connect, outcome, timeout } from "../access/support.js";
import { KEY, all, row } from "../behaviour/support.js";
import { inTime, scratch } from "./support.js";

const PLENTY = 2 ** 32;
// A mount in a namespace of its own needs no root, and goes with its process.
const mounting = (folder, rest = "") => [
  "unshare",
  ["--map-root-user", "--mount", "sh", "-ec", `mount -t tmpfs tmpfs "$0"; ${rest}`, folder],
];
const skip = spawnSync(...mounting(tmpdir())).status !== 0 && "unshare may not mount a tmpfs here";

/** A server that is yet to start, and a function that sets how many bytes its disk has left. */
async function onSmallDisk(t) {
  const folder = scratch(t);
  const holder = spawn(
    ...mounting(
      folder,
      'echo; while read size; do mount --options-mode=ignore -o remount,size=$size "$0"; echo; done',
    ),
  );
  await once(holder.stdout, "data");
  const disk = `/proc/${holder.pid}/root${folder}`;
  const server = new Server([], join(disk, "data"));
  t.after(() => server.stop("SIGKILL").finally(() => holder.stdin.end()));
  async function leave(bytes) {
    const { blocks, bfree, bsize } = statfsSync(disk);
    holder.stdin.write(`${(blocks - bfree) * bsize + bytes}\n`);
    await once(holder.stdout, "data");
  }
  await leave(PLENTY);
  return { server, leave };
}

/** Writes until the disk is full. Gives the rows that were acknowledged, and the code that ended it. */
async function filled(t) {
  const { server, leave } = await onSmallDisk(t);
  await server.start();
  const db = await connect(server.url, { ...server.owner, tables: { jobs: { key: KEY } } });
  t.after(() => db.close());
  const [jobs, rows] = [db.table("jobs"), []];
  for (;;) {
    if (rows.length === 10) await leave(100_000);
    const next = row(rows.length, { text: randomBytes(5000).toString("base64") });
    const code = await outcome(jobs.put(next));
    if (code !== "ok") return { server, leave, db, jobs, rows, code };
    assert.ok(rows.push(next) < 100, "the disk never filled");
  }
}

describe("a full disk", { timeout, skip }, () => {
  test("refuses writes with QuotaExceeded", async (t) => {
    const { jobs, code } = await filled(t);
    // The write that meets the end of the disk may be left in doubt.
    assert.match(code, /^(QuotaExceeded|OutcomeUnknown)$/);
    assert.equal(await outcome(jobs.put(row(-1, { data: randomBytes(200_000) }))), "QuotaExceeded");
  });

  test("is read on, also after a restart, and takes writes again once it has room", async (t) => {
    const { server, leave, jobs, rows } = await filled(t);
    const acknowledged = () => all(jobs, { where: { id: { lt: rows.length } } });
    assert.deepEqual(await acknowledged(), rows);
    await server.stop("SIGKILL").then(() => server.start());
    assert.deepEqual(await acknowledged(), rows);
    await leave(PLENTY);
    await server.stop().then(() => server.start());
    await jobs.put(row(-1));
    assert.deepEqual(await acknowledged(), [row(-1), ...rows]);
  });

  test("holds up neither compact() nor SIGTERM", async (t) => {
    const { server, db } = await filled(t);
    await server.stop("SIGKILL").then(() => server.start());
    assert.notEqual(await inTime(outcome(db.compact())), "ok");
    await inTime(server.stop());
  });

  test("at the first start leaves a folder that the next one can use", async (t) => {
    const { server, leave } = await onSmallDisk(t);
    for (let pages = 1; pages <= 10; pages++) {
      rmSync(server.folder, { recursive: true, force: true });
      await leave(pages * 4096);
      await server.start().catch(() => {});
      await server.stop("SIGKILL");
      await leave(PLENTY);
      await assert.doesNotReject(server.start(), `after a start with room for ${pages} pages`);
      await server.stop("SIGKILL");
    }
  });
});
