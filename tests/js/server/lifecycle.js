// Starting, stopping and crashing, and the data folder.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { NO_CALLS, cli, stage, timeout, until, watch } from "../access/support.js";
import { MIB, all, row, times } from "../behaviour/support.js";
import { begin, diskBytes, inTime, refusal, scratch } from "./support.js";

describe("the data folder", { timeout }, () => {
  test("is refused to a second server, and the first goes on", async (t) => {
    const { server, jobs } = await stage(t);
    assert.match(refusal(server.folder), /another server is using/);
    await jobs.put(row(1));
    assert.deepEqual(await all(jobs), [row(1)]);
  });

  test("is left alone if a newer release has written it", async (t) => {
    const { server, jobs } = await stage(t);
    await jobs.put(row(1));
    await server.stop();
    const file = join(server.folder, "format");
    const format = readFileSync(file, "utf8");
    writeFileSync(file, "999\n");
    assert.match(refusal(server.folder), /newer/);
    assert.equal(readFileSync(file, "utf8"), "999\n");
    writeFileSync(file, format);
    await server.start();
    assert.deepEqual(await all(jobs), [row(1)]);
  });

  test("has random keys that only its owner can read, also once renewed", async (t) => {
    const [{ server }, other] = [await stage(t), await stage(t)];
    const mode = () => statSync(join(server.folder, "account.json")).mode & 0o777;
    assert.notEqual(server.owner.key, other.server.owner.key);
    assert.equal(mode(), 0o600);
    assert.equal(cli(["keys", "--data", server.folder, "--renew", "2"]).status, 0);
    assert.equal(mode(), 0o600);
  });

  test("keeps its account, and a damaged key file is neither quoted nor replaced", async (t) => {
    const { server } = await stage(t, ["--account", "acme"]);
    assert.match(server.url, /\/acme$/);
    await server.stop();
    assert.match(refusal(server.folder, ["--account", "other"]), /belongs to the account acme/);
    const file = join(server.folder, "account.json");
    const damaged = JSON.stringify({ account: "acme", keys: server.owner.key });
    writeFileSync(file, damaged);
    const said = refusal(server.folder);
    assert.match(said, /account\.json is damaged/);
    assert.deepEqual([said.includes(JSON.parse(damaged).keys), readFileSync(file, "utf8")], [false, damaged]);
  });

  test("shrinks when deleted rows are compacted", async (t) => {
    const { server, admin, jobs } = await stage(t);
    await jobs.putMany(times(4, (id) => row(id, { data: randomBytes(MIB) })));
    await admin.compact();
    await jobs.deleteRange({ where: { p: "a" } });
    await admin.compact();
    await until(() => diskBytes(join(server.folder, "tables", "keyspaces")) < MIB);
  });

  test("is named if it is a file, and so is a port that is taken", async (t) => {
    const [{ server }, folder] = [await stage(t), scratch(t)];
    writeFileSync(join(folder, "file"), "");
    assert.match(refusal(join(folder, "file")), /cannot create .*file/);
    assert.match(refusal(folder, ["--listen", new URL(server.url).host]), /cannot listen on 127\.0\.0\.1/);
  });
});

describe("stopping", { timeout }, () => {
  for (const signal of ["SIGINT", "SIGTERM"]) {
    test(`${signal} finishes a request under way, and a live query goes on after the restart`, async (t) => {
      const { server, jobs, sign, metric } = await stage(t);
      await jobs.put(row(1));
      const seen = watch(jobs.query());
      await until(async () => (await metric("waiting_clients")) === 1);
      const { sending, response } = begin(server, await sign({ permissions: "r" }), {
        expect: "100-continue",
      });
      await once(sending, "continue");
      const stopped = server.stop(signal);
      await until(() => server.log.includes("stopping"));
      sending.end(NO_CALLS);
      assert.equal((await response).resume().statusCode, 200);
      assert.equal(await stopped, 0);
      assert.doesNotMatch(server.log, /ERROR|panicked/);

      await server.start();
      await jobs.put(row(2));
      await until(() => seen.results.length > 1);
      assert.deepEqual(seen.results, [[row(1)], [row(1), row(2)]]);
    });
  }

  test("SIGTERM ends a server whose folder has been deleted", async (t) => {
    const { server, jobs } = await stage(t);
    await jobs.put(row(1));
    rmSync(server.folder, { recursive: true });
    await inTime(server.stop());
  });

  test("a transaction that a restart loses runs again", async (t) => {
    const { server, jobs } = await stage(t);
    let runs = 0;
    await jobs.transaction("a", async (tx) => {
      await tx.put(row(++runs));
      if (runs === 1) await server.stop("SIGKILL").then(() => server.start());
    });
    assert.deepEqual(await all(jobs), [row(2)]);
  });
});
