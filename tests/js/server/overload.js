// Past a limit, the greedy get 503 and others are served.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { NO_CALLS, stage, timeout, until } from "../access/support.js";
import { MIB, all, row, times } from "../behaviour/support.js";
import { begin, exchange, record, peakMib } from "./support.js";

function assertThrottled({ status, headers }) {
  assert.equal(status, 503);
  assert.ok(Number(headers["retry-after"]) >= 1);
}

describe("overload", { timeout }, () => {
  test("a partition past its rate is refused, and no other", async (t) => {
    const { server, jobs, sign, metric } = await stage(t, ["--partition-rate", "10"]);
    const token = await sign({ permissions: "r" });
    const [hot, cold] = [
      await record(t, () => jobs.get(row(1))),
      await record(t, () => jobs.get(row(1, { p: "b" }))),
    ];
    // That is the allowance of a minute and more.
    await jobs.getMany(times(1000, (id) => row(id)));
    assertThrottled(await exchange(server, token, hot));
    assert.equal((await exchange(server, token, cold)).status, 200);
    assert.equal(await metric('throttled_total{limit="rate"}'), 1);
  });

  test("a hot partition does not use up the rate of one that shares its requests", async (t) => {
    const { server, jobs, sign } = await stage(t, ["--partition-rate", "10"]);
    const token = await sign({ permissions: "r" });
    const others = times(8, (n) => row(1, { p: `other ${n}` }));
    const cold = await record(t, () => Promise.all(others.map((key) => jobs.get(key))));
    const mixed = await record(t, () => Promise.all([row(1), ...others].map((key) => jobs.get(key))));
    await jobs.getMany(times(1000, (id) => row(id)));
    for (let retry = 0; retry < 60; retry++) assertThrottled(await exchange(server, token, mixed));
    assert.equal((await exchange(server, token, cold)).status, 200);
  });

  test("a throttled client backs off, and each of its writes counts once", async (t) => {
    const { jobs, metric } = await stage(t, ["--partition-rate", "100"]);
    const refusals = () => metric('throttled_total{limit="rate"}');
    await jobs.getMany(times(200, (id) => row(id)));
    let count = 0;
    await until(async () => {
      await jobs.update(row(1), { increment: { count: 1 } });
      count++;
      return (await refusals()) > 0;
    });
    assert.ok((await refusals()) < 5);
    assert.deepEqual(await jobs.get(row(1)), row(1, { count }));
  });

  test("a partition that fills its share of the queue leaves room for another", async (t) => {
    const { server, jobs, sign, metric } = await stage(t, ["--queue", "64"]);
    await jobs.putMany(times(50_000, (id) => row(id, { note: `note ${id}` })));
    const token = await sign({ permissions: "r" });
    const hot = await record(t, () => all(jobs, { where: { p: "a", note: /x$/ } }));
    const cold = await record(t, () => jobs.get(row(1, { p: "b" })));
    const [refused, others] = await until(async () => {
      const flood = times(40, () => exchange(server, token, hot));
      const others = await Promise.all(times(3, () => exchange(server, token, cold)));
      const refused = (await Promise.all(flood)).filter(({ status }) => status !== 200);
      return refused.length > 0 && [refused, others];
    });
    refused.forEach(assertThrottled);
    assert.deepEqual(
      others.map(({ status }) => status),
      [200, 200, 200],
    );
    assert.ok((await metric('throttled_total{limit="queue"}')) >= refused.length);
    assert.equal((await exchange(server, token, hot)).status, 200);
  });

  for (const encoding of ["identity", "gzip"]) {
    test(`a client that never reads (${encoding}) holds bounded memory, and another is served`, async (t) => {
      const { server, jobs, sign, client, metric } = await stage(t, [
        "--request-memory",
        "128",
        "--cache",
        "16",
      ]);
      const noise = () => Buffer.concat(times(16, () => crypto.getRandomValues(new Uint8Array(MIB / 16))));
      for (let id = 0; id < 12; id++) await jobs.put(row(id, { bytes: noise() }));
      const [token, body] = [await sign({ permissions: "r" }), await record(t, () => all(jobs))];
      const before = peakMib(server);
      const stalled = [];
      t.after(() => stalled.forEach(({ sending }) => sending.destroy()));
      for (let n = 0; n < 30; n++) {
        stalled.push(begin(server, token, { "accept-encoding": encoding }));
        stalled[n].sending.end(body);
        await stalled[n].response;
      }
      const grown = peakMib(server) - before;
      assert.ok(grown < 160, `it grew by ${grown} MiB, with 360 MiB of answers asked for`);
      assert.ok((await metric("request_memory_bytes")) <= 128 * MIB);
      assert.ok((await metric('throttled_total{limit="memory"}')) > 0);
      const other = await client({ table: "jobs", permissions: "r" });
      assert.equal((await other.table("jobs").get(row(1))).bytes.length, MIB);

      const last = await stalled.at(-1).response;
      stalled.forEach(({ sending }) => sending.destroy());
      await until(async () => (await metric("request_memory_bytes")) < MIB);
      assertThrottled({ status: last.statusCode, headers: last.headers });
    });
  }

  test("uploads that never end use up their own token's memory only", async (t) => {
    const { server, sign, reads, metric } = await stage(t, ["--request-memory", "16"]);
    const token = await sign({ permissions: "r" });
    const stalled = times(3, () => begin(server, token));
    t.after(() => stalled.forEach(({ sending }) => sending.destroy()));
    stalled.forEach(({ sending }) => sending.write(Buffer.alloc(MIB)));
    await until(async () => (await metric("request_memory_bytes")) > 9 * MIB);
    assertThrottled(await exchange(server, token, Buffer.alloc(MIB)));
    assert.equal(await reads(await sign({ table: "jobs", permissions: "r" })), "ok");
    stalled.forEach(({ sending }) => sending.destroy());
    await until(async () => (await metric("request_memory_bytes")) < MIB);
  });

  test("a token that has expired or been revoked takes no memory for its body", async (t) => {
    const { server, admin, sign, metric } = await stage(t);
    const terms = { table: "jobs", expiresInSeconds: undefined };
    await admin.setPolicies("jobs", { crew: { permissions: "r", expiresOn: new Date("2099-01-01") } });
    const revoked = await sign({ ...terms, policy: "crew" });
    const expired = await sign({ ...terms, permissions: "r", expiresOn: new Date("2001-01-01") });
    assert.equal((await exchange(server, revoked, NO_CALLS)).status, 200);
    await admin.setPolicies("jobs", {});
    const stalled = [expired, revoked].map((token) => begin(server, token));
    t.after(() => stalled.forEach(({ sending }) => sending.destroy()));
    // The bodies never end, so a refusal can only rest on the head.
    stalled.forEach(({ sending }) => sending.write(Buffer.alloc(MIB)));
    let [heads, most] = [undefined, 0];
    const answered = Promise.all(stalled.map(({ response }) => response)).then((all) => (heads = all));
    await Promise.all([
      answered,
      until(async () => {
        most = Math.max(most, await metric("request_memory_bytes"));
        return heads;
      }),
    ]);
    assert.deepEqual(
      heads.map(({ statusCode }) => statusCode),
      [401, 401],
    );
    assert.ok(most < MIB, `they took ${most} bytes`);
  });

  test("the items of arrays in rows are not charged as if they were parsed", async (t) => {
    const { jobs, metric } = await stage(t, ["--request-memory", "16"]);
    const rows = times(250, (id) => row(id, { flags: Array(1536).fill(true) }));
    await jobs.putMany(rows);
    await jobs.batch(rows.map((put) => ({ put })));
    assert.deepEqual(await all(jobs), rows);
    assert.equal(await metric('throttled_total{limit="memory"}'), 0);
  });
});
