// Health, metrics and logs.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { cli, post, stage, timeout, until, watch } from "../access/support.js";
import { KEY, all, fails, row } from "../behaviour/support.js";

const SAMPLE = /^tabletide_\w+(\{(\w+="([^"\\\n]|\\["\\n])*",?)*\})? [-+.\deE]+$/;

describe("monitoring", { timeout }, () => {
  test("health needs no token", async (t) => {
    const url = new URL("/_health", (await stage(t)).server.url);
    const [got, head] = [await fetch(url), await fetch(url, { method: "HEAD" })];
    assert.deepEqual([got.status, await got.text(), head.status], [200, "ok\n", 200]);
  });

  test("metrics need the token that the docs give", async (t) => {
    const { server, sign } = await stage(t);
    const scrape = (token) =>
      fetch(new URL("/_metrics", server.url), { headers: token && { authorization: `Bearer ${token}` } });
    const flags = "--resource-types so --permissions r --expires 365d".split(" ");
    const tokens = [
      cli(["sas", "--data", server.folder, ...flags]).stdout.trim(),
      undefined,
      await sign({ resourceTypes: "so", permissions: "r", expiresOn: 1, expiresInSeconds: undefined }),
      await sign({ table: "jobs", permissions: "raud" }),
    ];
    const responses = await Promise.all(tokens.map(scrape));
    assert.deepEqual(
      responses.map(({ status }) => status),
      [200, 401, 401, 403],
    );
    assert.match(responses[0].headers.get("content-type"), /^application\/openmetrics-text/);
    assert.match(await responses[0].text(), /\n# EOF\n$/);
  });

  test("metrics count what happens", async (t) => {
    const { jobs, reads, metric } = await stage(t);
    await jobs.put(row(1, { text: "x".repeat(10_000) }));
    await all(jobs);
    await fails(jobs.insert(row(1)), "AlreadyExists");
    await reads("sig=wrong");
    for (const [name, least] of Object.entries({
      'request_seconds_count{route="call"}': 4,
      'errors_total{code="AlreadyExists"}': 1,
      'errors_total{code="Unauthenticated"}': 1,
      'capacity_units_total{table="jobs",kind="write"}': 3,
      'capacity_units_total{table="jobs",kind="read"}': 3,
      'hot_partition_operations{table="jobs",partition="a"}': 1,
      journal_bytes: 1,
      request_memory_bytes: 1,
    })) {
      assert.ok((await metric(name)) >= least, name);
    }
    const { stop } = watch(jobs.query());
    await until(async () => (await metric("waiting_clients")) === 1);
    stop();
    await until(async () => (await metric("waiting_clients")) === 0);
  });

  test("metrics escape the names of tables and partitions", async (t) => {
    const { admin, metrics } = await stage(t);
    const table = await admin.createTable('a"b\\', { key: KEY });
    await table.put(row(1, { p: 'é"} 1\nmade_up{a="\\' }));
    const lines = (await metrics()).trimEnd().split("\n");
    for (const line of lines.filter((each) => !each.startsWith("# "))) assert.match(line, SAMPLE);
    const labels = String.raw`{table="a\"b\\",partition="é\"} 1\nmade_up{a=\"\\"}`;
    assert.ok(lines.some((line) => line.startsWith(`tabletide_hot_partition_operations${labels}`)));
  });

  test("logs are JSON, and at debug hold no token, key or row", async (t) => {
    const { server, sign, link, reads, device } = await stage(t, ["--log", "debug", "--trust-proxy"]);
    const token = await sign({ table: "jobs", permissions: "raud", partition: "private" });
    const table = (await link({ token })).table("jobs");
    await table.put({ p: "private", id: 1, note: "private" });
    await fails(table.put({ p: "private too", id: 1 }), "Forbidden");
    await (await device()).sync(token).run();
    await reads(token.replace("sp=raud", "sp=r"));
    await fetch(`${server.url}/private()?${token}`);
    await post(server, token, { body: token, headers: { origin: token, "x-forwarded-for": token } });
    await post(server, undefined, { headers: { authorization: server.owner.key } });
    const { keys } = JSON.parse(cli(["keys", "--data", server.folder, "--renew", "2"]).stdout);
    await until(() => server.log.includes("keys have changed"));

    const lines = server.log.trimEnd().split("\n").map(JSON.parse);
    const requests = new Set(lines.map(({ route, status }) => `${route} ${status}`));
    for (const each of ["call 200", "sync 200", "call 400", "call 401"]) assert.ok(requests.has(each), each);
    const signature = new URLSearchParams(token).get("sig");
    for (const secret of [
      ...keys,
      signature,
      encodeURIComponent(signature),
      "sig=",
      "SharedKey",
      "private",
    ]) {
      assert.ok(!server.log.includes(secret.slice(0, 16)), secret);
    }
  });

  test("by default only starts, stops and refusals are logged", async (t) => {
    const { server, jobs, reads } = await stage(t);
    await jobs.put(row(1));
    await reads("sig=wrong");
    await server.stop();
    await until(() => server.log.includes("stopping"));
    const lines = server.log.trimEnd().split("\n").map(JSON.parse);
    assert.deepEqual(
      lines.map(({ status, message }) => status ?? message),
      ["listening", 401, "stopping"],
    );
  });
});
