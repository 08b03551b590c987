// CORS rules, as headers. www.test.js has a browser call across origins.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { fails, times } from "../behaviour/support.js";
import { record } from "../server/support.js";
import { post, stage, timeout } from "./support.js";

const APP = "https://app.example.com";
const ALLOW_ORIGIN = "access-control-allow-origin";

function preflight(server, origin, method = "POST", headers = "authorization,content-encoding") {
  return fetch(`${server.url}/$tabletide/call`, {
    method: "OPTIONS",
    headers: { origin, "access-control-request-method": method, "access-control-request-headers": headers },
  });
}

async function allows(server, origin, ...rest) {
  const { status, headers } = await preflight(server, origin, ...rest);
  assert.deepEqual([status, headers.get(ALLOW_ORIGIN)], status === 200 ? [200, origin] : [403, null]);
  return status === 200;
}

describe("CORS", { timeout }, () => {
  test("is off by default", async (t) => {
    const { server, admin, sign } = await stage(t);
    assert.deepEqual([await admin.getCors(), await allows(server, APP)], [[], false]);
    const { status, headers } = await post(server, await sign({ permissions: "r" }), {
      headers: { origin: APP },
    });
    assert.deepEqual([status, headers.get(ALLOW_ORIGIN)], [200, null]);
  });

  test("--cors-origin admits its origins, as people paste them, and no others", async (t) => {
    const given = ["https://App.example.com/", "https://b.example.com:443", "http://localhost:5173"];
    const { server } = await stage(
      t,
      given.flatMap((origin) => ["--cors-origin", origin]),
    );
    for (const origin of [APP, "https://b.example.com", given[2]])
      assert.ok(await allows(server, origin), origin);
    for (const origin of [
      "http://app.example.com",
      `${APP}.test`,
      `${APP}:8443`,
      "http://localhost",
      "null",
    ]) {
      assert.ok(!(await allows(server, origin)), origin);
    }
    const { headers } = await preflight(server, APP);
    assert.deepEqual(
      ["allow-methods", "allow-headers", "max-age"].map((name) => headers.get(`access-control-${name}`)),
      ["POST", "authorization,content-encoding", "7200"],
    );
    assert.equal((await fetch(server.url, { method: "OPTIONS" })).status, 400);
  });

  test("stored rules apply at once, beside the flag's, and outlast a restart", async (t) => {
    const { server, admin } = await stage(t, ["--cors-origin", APP]);
    const origins = [
      APP,
      "https://a.preview.example.com",
      "https://preview.example.com",
      "https://apreview.example.com",
    ];
    const allowed = () => Promise.all(origins.map((origin) => allows(server, origin)));
    const rule = {
      origins: ["https://*.preview.example.com"],
      methods: ["POST"],
      headers: ["*"],
      exposedHeaders: [],
      maxAgeSeconds: 5,
    };
    await admin.setCors([rule]);
    assert.deepEqual(await allowed(), [true, true, false, false]);
    await server.stop("SIGKILL");
    await server.start();
    assert.deepEqual([await allowed(), await admin.getCors()], [[true, true, false, false], [rule]]);
    await admin.setCors([]);
    assert.deepEqual(await allowed(), [true, false, false, false]);
  });

  test("the first rule with the origin and the method decides", async (t) => {
    const { server, admin } = await stage(t);
    await admin.setCors([
      { origins: [APP], methods: ["POST"], headers: ["Authorization", "x-ms-*"] },
      { origins: ["*"] },
    ]);
    assert.ok(await allows(server, APP, "POST", "authorization, x-ms-date"));
    assert.ok(!(await allows(server, APP, "POST", "authorization, content-encoding")));
    assert.ok(await allows(server, APP, "GET", "content-encoding"));
    assert.ok(await allows(server, "https://other.example.com"));
  });

  test("errors carry the headers, and a page may read Retry-After", async (t) => {
    const flags = [];
    const { server, admin, jobs, sign } = await stage(t, flags);
    await admin.setCors([{ origins: [APP], exposedHeaders: [] }]);
    const token = await sign({ permissions: "r" });
    // One scan uses up a minute of the rate. So would setting up, which therefore comes first.
    const busy = await record(t, () => jobs.query().count());
    await server.stop();
    flags.push("--partition-rate", "1");
    await server.start();
    for (const [status, proof, body] of [
      [200, token],
      [400, token, "nonsense"],
      [401, undefined],
      [403, await sign({ permissions: "r", httpsOnly: true })],
      [413, token, new Uint8Array(33 << 20)],
      [200, token, busy],
      [503, token, busy],
    ]) {
      const response = await post(server, proof, { body, headers: { origin: APP } });
      assert.deepEqual([response.status, response.headers.get(ALLOW_ORIGIN)], [status, APP]);
      assert.match(response.headers.get("vary"), /origin/i);
      if (status === 503) assert.match(response.headers.get("access-control-expose-headers"), /retry-after/i);
    }
  });

  test("a bad rule is refused, and the old ones stay", async (t) => {
    const { server, admin } = await stage(t);
    await admin.setCors([{ origins: [APP] }]);
    await fails(admin.setCors(times(6, () => ({ origins: ["*"] }))), "LimitExceeded");
    for (const rule of [
      {},
      { origins: [] },
      { origins: APP },
      { origins: ["app.example.com"] },
      { origins: [`${APP}/page`] },
      { origins: [APP], methods: ["FETCH"] },
      { origins: [APP], maxAgeSeconds: -1 },
      { origins: [APP], allowedHeaders: ["*"] },
    ]) {
      await fails(admin.setCors([rule]), "InvalidArgument");
    }
    assert.ok(await allows(server, APP));
  });
});
