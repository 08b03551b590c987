// When a token or key holds: times, addresses, protocol, policies, rotation and tampering.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { describe, test } from "node:test";

import { KEY, all, collect, fails, row, times } from "../behaviour/support.js";
import { cli, post, signSas, stage, timeout, until, watch } from "./support.js";

const READER = { table: "jobs", permissions: "r" };
const inHours = (hours) => new Date(Date.now() + hours * 3_600_000);
const named = (policy, terms) => ({ table: "jobs", policy, expiresInSeconds: undefined, ...terms });

/** A live query, a tunnel and a device, which all are waiting for a change once this resolves. */
async function listeners({ jobs, link, device, metric }, token) {
  await jobs.createTunnel("feed", { mode: "incremental" });
  const seen = watch((await link({ token })).table("jobs").query());
  const tunnel = collect((await link({ token })).table("jobs").tunnel("feed")).catch(
    (error) => (tunnel.error = error),
  );
  const { table, sync: start } = await device();
  const sync = start(token);
  await until(async () => (await metric("waiting_clients")) === 3);
  return {
    table,
    sync,
    /** Waits for all three to be turned away, with no write to wake them. */
    async areRefused() {
      const code = "Unauthenticated";
      await until(() => seen.error && tunnel.error && sync.status.state === "needsAuth");
      assert.deepEqual([seen.error.code, tunnel.error.code, sync.status.lastError.code], [code, code, code]);
      await jobs.put(row(99));
      await fails(sync.run(), code);
      assert.deepEqual([seen.results, await all(table)], [[[]], []]);
    },
  };
}

describe("times", { timeout }, () => {
  test("a token holds from its start to its expiry", async (t) => {
    const { sign, reads } = await stage(t);
    for (const [start, end, expected] of [
      [-1, 1, "ok"],
      [1, 2, "Unauthenticated"],
      [-2, -1, "Unauthenticated"],
    ]) {
      const span = { startsOn: inHours(start), expiresOn: inHours(end), expiresInSeconds: undefined };
      assert.equal(await reads(await sign({ ...READER, ...span })), expected);
      assert.equal(await reads(await sign({ permissions: "r", ...span })), expected);
    }
  });

  test("expiry ends what is waiting, rejects no write, and has a token function called again", async (t) => {
    const scene = await stage(t);
    const terms = { table: "jobs", permissions: "raud" };
    const brief = await scene.sign({ ...terms, expiresInSeconds: 3 });
    const { table, sync, areRefused } = await listeners(scene, brief);
    const tokens = [brief, await scene.sign(terms)];
    const renewed = watch((await scene.link({ token: () => tokens.shift() })).table("jobs").query());
    await areRefused();
    await until(() => renewed.results.at(-1)?.length === 1);
    assert.deepEqual(tokens, []);

    await table.put(row(1));
    await fails(sync.run(), "Unauthenticated");
    assert.deepEqual([sync.status.pending, sync.status.rejected], [1, 0]);
  });

  test("a test clock does not revive an expired token", async (t) => {
    const { sign, reads } = await stage(t, ["--dev", "--test-clock"]);
    const now = () => inHours(-2).getTime();
    assert.equal(await reads({ token: await sign(READER), now }), "ok");
    const token = await sign({ ...READER, expiresOn: inHours(-1), expiresInSeconds: undefined });
    assert.equal(await reads({ token, now }), "Unauthenticated");
  });

  test("a request that is signed with a key must be dated within 15 minutes", async (t) => {
    const { server } = await stage(t);
    const { account, key } = server.owner;
    const status = async (date) => {
      const hmac = createHmac("sha256", Buffer.from(key, "base64"));
      const signature = hmac.update(`${date}\n/${account}/${account}/$tabletide/call`).digest("base64");
      const headers = { authorization: `SharedKeyLite ${account}:${signature}`, "x-ms-date": date };
      return (await post(server, undefined, { headers })).status;
    };
    const dates = [-16, -14, 14, 16].map((minutes) => inHours(minutes / 60).toUTCString());
    assert.deepEqual(await Promise.all([...dates, ""].map(status)), [401, 200, 200, 401, 401]);
  });
});

describe("address and protocol", { timeout }, () => {
  test("an IP range is inclusive, and compares numbers", async (t) => {
    const { sign, reads } = await stage(t);
    for (const [ipRange, expected] of Object.entries({
      "127.0.0.1": "ok",
      "127.0.0.1-127.0.0.9": "ok",
      "127.0.0.0-127.0.0.1": "ok",
      "99.0.0.0-128.0.0.0": "ok",
      "127.0.0.10": "Forbidden",
      "127.0.0.2-127.0.0.9": "Forbidden",
      "126.0.0.0-127.0.0.0": "Forbidden",
      "::1": "Forbidden",
    })) {
      assert.equal(await reads(await sign({ ...READER, ipRange })), expected, ipRange);
      assert.equal(await reads(await sign({ permissions: "r", ipRange })), expected, ipRange);
    }
  });

  test("a token for HTTPS is refused over HTTP, and its device keeps its writes", async (t) => {
    const { sign, reads, device } = await stage(t);
    const token = await sign({ table: "jobs", permissions: "raud", httpsOnly: true });
    assert.equal(await reads(token), "Forbidden");
    const { table, sync: start } = await device();
    await table.put(row(1));
    const sync = start(token);
    assert.match((await fails(sync.run(), "Forbidden")).message, /HTTPS/);
    assert.deepEqual([sync.status.pending, sync.status.rejected], [1, 0]);
  });
});

describe("stored policies", { timeout }, () => {
  test("each term comes from either the token or its policy", async (t) => {
    const { admin, sign, reads } = await stage(t);
    const [permissions, expiresOn] = ["r", inHours(1)];
    await admin.setPolicies("jobs", {
      all: { permissions, expiresOn },
      letters: { permissions },
      none: {},
      early: { permissions, expiresOn, startsOn: inHours(0.5) },
      over: { permissions, expiresOn: inHours(-1) },
    });
    for (const [policy, terms, expected] of [
      ["all", {}, "ok"],
      ["letters", { expiresOn }, "ok"],
      ["none", { permissions, expiresOn }, "ok"],
      ["letters", {}, "Unauthenticated"],
      ["none", { expiresOn }, "Unauthenticated"],
      ["early", {}, "Unauthenticated"],
      ["over", {}, "Unauthenticated"],
      ["ALL", {}, "Unauthenticated"],
      ["missing", { permissions, expiresOn }, "Unauthenticated"],
      ["all", { permissions: "raud" }, "InvalidArgument"],
      ["over", { expiresOn }, "InvalidArgument"],
    ]) {
      assert.equal(
        await reads(await sign(named(policy, terms))),
        expected,
        `${policy} ${Object.keys(terms)}`,
      );
    }
  });

  const crew = { permissions: "raud", expiresOn: inHours(1) };
  for (const [name, change] of Object.entries({
    removing: {},
    renaming: { other: crew },
    backdating: { crew: { ...crew, expiresOn: inHours(-1) } },
  })) {
    test(`${name} one ends open watches, tunnels and syncs`, async (t) => {
      const scene = await stage(t);
      await scene.admin.setPolicies("jobs", { crew });
      const { areRefused } = await listeners(scene, await scene.sign(named("crew")));
      await scene.admin.setPolicies("jobs", change);
      await areRefused();
    });
  }

  test("taking r away ends a watch, and leaves a device pushing only", async (t) => {
    const scene = await stage(t);
    await scene.admin.setPolicies("jobs", { crew });
    const token = await scene.sign(named("crew", { partition: "a" }));
    const seen = watch((await scene.link({ token })).table("jobs").query({ where: { p: "a" } }));
    const { table, sync: start } = await scene.device();
    const sync = start(token);
    await until(async () => (await scene.metric("waiting_clients")) === 2);
    await scene.admin.setPolicies("jobs", { crew: { ...crew, permissions: "au" } });
    assert.equal((await until(() => seen.error)).code, "Forbidden");
    await Promise.all([scene.jobs.put(row(1)), table.put(row(2))]);
    await sync.run();
    assert.deepEqual([await all(table), await all(scene.jobs)], [[row(2)], [row(1), row(2)]]);
  });

  test("a transaction cannot commit once its policy is gone, or no longer allows its writes", async (t) => {
    const { admin, jobs, client } = await stage(t);
    for (const [policies, code] of [
      [{}, "Unauthenticated"],
      [{ crew: { ...crew, permissions: "r" } }, "Forbidden"],
    ]) {
      await admin.setPolicies("jobs", { crew });
      const committed = (await client(named("crew"))).table("jobs").transaction("a", async (tx) => {
        await tx.put(row(1));
        await admin.setPolicies("jobs", policies);
      });
      await fails(committed, code);
      assert.deepEqual(await all(jobs), []);
    }
  });

  test("they outlast a restart, and belong to one table for as long as it exists", async (t) => {
    const { server, admin, sign, reads } = await stage(t);
    const token = await sign(named("crew"));
    await admin.createTable("other", { key: KEY });
    await admin.setPolicies("other", { crew });
    assert.equal(await reads(token), "Unauthenticated");
    await admin.setPolicies("jobs", { crew });
    await server.stop("SIGKILL");
    await server.start();
    assert.deepEqual(await admin.getPolicies("jobs"), { crew: { ...crew, expiresOn: +crew.expiresOn } });
    assert.equal(await reads(token), "ok");
    await admin.dropTable("jobs");
    await admin.createTable("jobs", { key: KEY });
    assert.equal(await reads(token), "Unauthenticated");
  });

  test("a bad set is refused, and the old one stays", async (t) => {
    const { admin } = await stage(t);
    await admin.setPolicies("jobs", { crew });
    await fails(
      admin.setPolicies("jobs", Object.fromEntries(times(6, (n) => [`p${n}`, crew]))),
      "LimitExceeded",
    );
    for (const bad of [{ "": crew }, { a: { permissions: "rw" } }, { a: { expires: 1 } }, undefined]) {
      await fails(admin.setPolicies("jobs", bad), "InvalidArgument");
    }
    await fails(admin.setPolicies("none", {}), "TableNotFound");
    assert.deepEqual(Object.keys(await admin.getPolicies("jobs")), ["crew"]);
  });
});

describe("keys", { timeout }, () => {
  test("both sign, and renewing one ends only what it signed", async (t) => {
    const scene = await stage(t);
    const { server, sign, reads, link } = scene;
    const keys = (...flags) => JSON.parse(cli(["keys", "--data", server.folder, ...flags]).stdout).keys;
    const outcomes = async (key) => [
      await reads({ ...server.owner, key }),
      await reads(await sign({ ...READER, key })),
    ];
    const [first, second] = keys();
    assert.notEqual(first, second);
    for (const key of [first, second]) assert.deepEqual(await outcomes(key), ["ok", "ok"]);

    // The scene's own clients use the first.
    const { areRefused } = await listeners(
      scene,
      await sign({ table: "jobs", permissions: "raud", key: second }),
    );
    const byKey = watch((await link({ ...server.owner, key: second })).table("jobs").query());
    await until(() => byKey.results.length > 0);
    const [kept, renewed] = keys("--renew", "2");
    assert.equal((await until(() => byKey.error)).code, "Unauthenticated");
    await areRefused();
    assert.equal(kept, first);
    assert.deepEqual(await outcomes(second), ["Unauthenticated", "Unauthenticated"]);
    for (const key of [first, renewed]) assert.deepEqual(await outcomes(key), ["ok", "ok"]);
  });

  test("another account's name or key is refused", async (t) => {
    const [{ server, sign, reads }, other] = [await stage(t), await stage(t, ["--dev"])];
    for (const wrong of [{ account: "other" }, { key: other.server.owner.key }, other.server.owner]) {
      assert.equal(await reads({ ...server.owner, ...wrong }), "Unauthenticated");
      assert.equal(await reads(await sign({ ...READER, ...wrong })), "Unauthenticated");
    }
  });
});

describe("altered tokens", { timeout }, () => {
  const CHANGES = {
    ...{
      sv: "2020-12-06",
      ss: "bt",
      srt: "sco",
      tn: "other",
      sp: "raud",
      st: "2001-01-01",
      se: "2999-01-01",
    },
    ...{ si: "crew", sip: "127.0.0.0-127.0.0.9", spr: "https,http", spk: "A", srk: "0", epk: "z", erk: "99" },
    ...{ ses: "scope", sig: Buffer.alloc(32).toString("base64") },
  };
  const shared = { permissions: "r", startsOn: inHours(-1), expiresOn: inHours(1), ipRange: "127.0.0.1" };

  for (const [kind, terms] of Object.entries({
    table: { table: "jobs", partition: "a", startRow: 1, endRow: 5 },
    account: {},
  })) {
    test(`no field of the ${kind} token can be changed, added, repeated or left out`, async (t) => {
      const { server, reads } = await stage(t);
      const token = await signSas({ ...server.owner, ...shared, ...terms });
      for (const form of [token, `?${token}`, `${token}\n`, token.split("&").reverse().join("&")]) {
        assert.equal(await reads(form), "ok");
      }
      for (const [field, value] of Object.entries(CHANGES)) {
        for (const edit of ["set", "append", ...(new URLSearchParams(token).has(field) ? ["delete"] : [])]) {
          const fields = new URLSearchParams(token);
          fields[edit](field, ...(edit === "delete" ? [] : [value]));
          assert.equal(await reads(String(fields)), "Unauthenticated", `${edit} ${field}`);
        }
      }
      for (const broken of ["", "sig=", "%", token.slice(0, -8), "<html>Sign in</html>"]) {
        assert.equal(await reads(broken), "Unauthenticated", broken);
      }
    });
  }

  test("a refusal quotes neither the signature that came nor the right one", async (t) => {
    const { server, sign } = await stage(t);
    const token = await sign(READER);
    const response = await post(server, token.replace("sp=r", "sp=raud"));
    assert.equal(response.status, 401);
    assert.doesNotMatch(await response.text(), /[\w+/%]{30}/);
  });
});
