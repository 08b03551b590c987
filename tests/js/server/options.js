// The flags of `tabletide serve`, and what they do to its HTTP.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import http2 from "node:http2";
import https from "node:https";
import { join } from "node:path";
import { describe, test } from "node:test";
import { gunzipSync } from "node:zlib";

import { Server } from "../../../pkg-scripts/server.js";
import { NO_CALLS, post, signSas, stage, timeout } from "../access/support.js";
import { all, row, times } from "../behaviour/support.js";
import { exchange, record, refusal, scratch } from "./support.js";

describe("flags", { timeout }, () => {
  test("--dev is refused off loopback and behind a proxy", (t) => {
    const folder = scratch(t);
    // Were the check gone, the missing schema would still keep the server from listening.
    const dev = ["--dev", "--schema", join(folder, "missing.json")];
    for (const flags of [["--listen", "0.0.0.0:0"], ["--listen", "[::]:0"], ["--trust-proxy"]]) {
      assert.match(refusal(folder, [...dev, ...flags]), /loopback only/);
    }
  });

  test("a bad one is named", (t) => {
    const folder = scratch(t);
    for (const [flags, message] of Object.entries({
      "--port 1": /--port/,
      "--listen 10002": /a host and a port/,
      "--listen 127.0.0.1:99999": /--listen/,
      "--account Acme": /lower-case/,
      "--dev --account acme": /--account/,
      "--test-clock": /--dev/,
      "--cors-origin app.example.com": /not an origin/,
      "--tls-cert cert.pem": /--tls-key/,
      "--cache 0": /--cache/,
      "--request-memory 1GB": /--request-memory/,
      "--queue many": /--queue/,
      "--partition-rate 1.5": /--partition-rate/,
      "--log loud": /--log/,
    })) {
      assert.match(refusal(folder, flags.split(" ")), message);
    }
  });

  test("a limit of 0, which looks like none, is refused", (t) => {
    const folder = scratch(t);
    for (const flag of ["--queue", "--partition-rate"]) {
      assert.match(refusal(folder, [flag, "0", "--schema", join(folder, "missing.json")]), new RegExp(flag));
    }
  });

  test("no client sets the clock without --test-clock", async (t) => {
    const { server, reads } = await stage(t, ["--dev"]);
    assert.equal(await reads({ ...server.owner, now: () => 1e12 }), "InvalidArgument");
  });
});

describe("--schema", { timeout }, () => {
  const tables = {
    notes: {
      key: { team: "string", id: "integer" },
      ttlSeconds: 60,
      synced: true,
      indexes: { byDue: { key: ["due"] } },
    },
  };
  const json = (value) => JSON.stringify(value, null, 2);

  function save(t, text) {
    const file = join(scratch(t), "my tables.json");
    writeFileSync(file, text);
    return file;
  }

  for (const [name, text] of Object.entries({
    "plain JSON": json(tables),
    "a BOM and CRLF": `\uFEFF${json(tables).replaceAll("\n", "\r\n")}\r\n`,
    "the options of open": json({ tables, durability: "strict" }),
  })) {
    test(`takes ${name}, with the key columns in their order`, async (t) => {
      const { admin } = await stage(t, ["--schema", save(t, text)]);
      const { key, ttlSeconds, indexes, synced } = await admin.describeTable("notes");
      assert.deepEqual(
        [Object.keys(key), ttlSeconds, indexes.byDue.key, synced],
        [["team", "id"], 60, ["due"], false],
      );
    });
  }

  test("takes a table that is called tables", async (t) => {
    const { admin } = await stage(t, ["--schema", save(t, json({ tables: tables.notes, ...tables }))]);
    assert.deepEqual(await admin.listTables(), ["tables", "notes", "jobs"]);
  });

  test("names a mistake and the file", (t) => {
    for (const [text, message] of [
      ["", /not JSON/],
      ['{\n  "notes": { "key": { "id": "string" } },\n}', /line 3/],
      ['{ notes: { key: { id: "string" } } }', /not JSON/],
      [Buffer.from(`\uFEFF${json(tables)}`, "utf16le"), /UTF-8/],
      [json([tables]), /object/],
      [json({ notes: {} }), /notes.*key/],
      [json({ notes: { key: { id: "text" } } }), /notes.*"id".*type/],
      [json({ notes: { key: { id: "string" }, ttl: 5 } }), /notes.*ttl/],
      [json({ tables: { notes: { key: { id: "string" }, maxVersions: "2" } } }), /notes.*maxVersions/],
    ]) {
      const said = refusal(scratch(t), ["--schema", save(t, text)]);
      assert.match(said, message);
      assert.match(said, /my tables\.json/);
    }
  });

  test("only adds, and refuses another key", async (t) => {
    const file = save(t, json(tables));
    const { server, admin, jobs } = await stage(t, ["--schema", file]);
    await jobs.put(row(1));
    await server.stop();
    writeFileSync(file, json({ jobs: { key: { id: "string" } } }));
    assert.match(refusal(server.folder, ["--schema", file]), /jobs.*key|key.*jobs/);
    writeFileSync(file, json({ more: tables.notes }));
    await server.start();
    assert.deepEqual([await admin.listTables(), await all(jobs)], [["notes", "jobs", "more"], [row(1)]]);
  });
});

describe("HTTP", { timeout }, () => {
  test("a large answer is compressed for a client that takes gzip", async (t) => {
    const { server, jobs, sign } = await stage(t);
    await jobs.putMany(times(1000, (id) => row(id, { note: "the same words again" })));
    const [token, body] = [await sign({ permissions: "r" }), await record(t, () => all(jobs))];
    const gzip = { "accept-encoding": "gzip" };
    const [plain, packed, small] = await Promise.all([
      exchange(server, token, body),
      exchange(server, token, body, gzip),
      exchange(server, token, NO_CALLS, gzip),
    ]);
    assert.deepEqual(
      [plain, packed, small].map(({ headers }) => headers["content-encoding"]),
      [undefined, "gzip", undefined],
    );
    assert.deepEqual(gunzipSync(packed.body), plain.body);
    assert.ok(packed.body.length < plain.body.length / 4);
  });

  test("forwarded headers count only with --trust-proxy, and then only the last", async (t) => {
    const scenes = [await stage(t), await stage(t, ["--trust-proxy"])];
    const [remote, local, secure] = [{ ipRange: "127.0.0.7" }, { ipRange: "127.0.0.1" }, { httpsOnly: true }];
    for (const [terms, headers, expected] of [
      [remote, { "x-forwarded-for": "127.0.0.7" }, [403, 200]],
      [remote, { "x-forwarded-for": "127.0.0.8, 127.0.0.7" }, [403, 200]],
      [remote, { "x-forwarded-for": "127.0.0.7, 127.0.0.8" }, [403, 403]],
      [remote, { "x-forwarded-for": "::ffff:127.0.0.7" }, [403, 200]],
      // Azure's Application Gateway adds the client's port.
      [remote, { "x-forwarded-for": "127.0.0.7:51234" }, [403, 200]],
      [local, { "x-forwarded-for": "127.0.0.7" }, [200, 403]],
      [local, { "x-forwarded-for": "unknown" }, [200, 403]],
      [local, {}, [200, 200]],
      [secure, { "x-forwarded-proto": "https" }, [403, 200]],
      [secure, { "x-forwarded-proto": "https, http" }, [403, 403]],
    ]) {
      const status = async ({ server, sign }) =>
        (await post(server, await sign({ permissions: "r", ...terms }), { headers })).status;
      assert.deepEqual([headers, await Promise.all(scenes.map(status))], [headers, expected]);
    }
  });
});

describe("TLS", { timeout }, () => {
  function certificate(t) {
    const folder = scratch(t);
    const command =
      "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem";
    const names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"];
    execFileSync("openssl", [...command.split(" "), ...names], { cwd: folder, stdio: "pipe" });
    return [join(folder, "cert.pem"), join(folder, "key.pem")];
  }

  test("serves HTTP/1.1 and HTTP/2, takes tokens for HTTPS, and answers no plain request", async (t) => {
    const [cert, key] = certificate(t);
    const server = new Server(["--tls-cert", cert, "--tls-key", key]);
    t.after(() => server.remove());
    const url = new URL(`${(await server.start()).url}/$tabletide/call`);
    assert.equal(url.protocol, "https:");
    await assert.rejects(fetch(`http://${url.host}/_health`));

    const token = await signSas({
      ...server.owner,
      permissions: "r",
      expiresInSeconds: 600,
      httpsOnly: true,
    });
    const [ca, headers] = [readFileSync(cert), { authorization: `SharedAccessSignature ${token}` }];
    const [first] = await once(
      https.request(url, { method: "POST", ca, headers, agent: false }).end(NO_CALLS),
      "response",
    );
    const session = http2.connect(url.origin, { ca });
    const [second] = await once(
      session.request({ ":method": "POST", ":path": url.pathname, ...headers }).end(NO_CALLS),
      "response",
    );
    session.destroy();
    assert.deepEqual([first.resume().statusCode, second[":status"]], [200, 200]);
  });

  test("names files that are missing, swapped or of different pairs", (t) => {
    const [[cert, key], [, otherKey]] = [certificate(t), certificate(t)];
    for (const [chain, secret, message] of [
      [`${cert}.missing`, key, /cert\.pem\.missing/],
      [key, cert, /cannot read .*PEM/],
      [cert, otherKey, /do not fit/],
    ]) {
      assert.match(refusal(scratch(t), ["--tls-cert", chain, "--tls-key", secret]), message);
    }
  });
});
