// The operations that speak XML, and the CORS that they set up.

import assert from "node:assert/strict";
import { test } from "node:test";

import { TableServiceClient } from "@azure/data-tables";

import {
  OPTIONS,
  admin,
  all,
  credential,
  expectEach,
  failure,
  outcome,
  send,
  service,
  tableTest,
  url,
} from "./support.js";
import { at, times } from "./wire.js";

const PROPERTIES = "?restype=service&comp=properties";
const RULE = {
  allowedOrigins: "http://app.test",
  allowedMethods: "GET,PUT",
  allowedHeaders: "x-ms-*,prefer",
  exposedHeaders: "x-ms-*",
  maxAgeInSeconds: 60,
};
const acl = (inner) => `<SignedIdentifiers>${inner}</SignedIdentifiers>`;
const policy = (id, terms = "") =>
  `<SignedIdentifier><Id>${id}</Id><AccessPolicy>${terms}</AccessPolicy></SignedIdentifier>`;

tableTest("stored policies are replaced whole, up to five", async (table, client) => {
  const accessPolicy = { start: new Date("2020-01-01"), expiry: new Date("2099-01-01"), permission: "raud" };
  const five = [{ id: "<&>", accessPolicy }, ...times(4, (n) => ({ id: `${n}`.repeat(64), accessPolicy }))];
  await client.setAccessPolicy(five);
  assert.deepEqual(await client.getAccessPolicy(), five);
  assert.equal(
    await failure(client.setAccessPolicy([...five, { id: "sixth", accessPolicy }])),
    "400 InvalidXmlDocument",
  );
  assert.deepEqual(Object.keys(await admin.getPolicies(table)).sort(), five.map(({ id }) => id).sort());
  assert.equal(
    await outcome("PUT", `${table}?comp=acl`, acl("<SignedIdentifier><Id>bare</Id></SignedIdentifier>")),
    "204",
  );
  assert.match(
    (await send("GET", `${table}?comp=acl`)).text,
    /<SignedIdentifier><Id>bare<\/Id><\/SignedIdentifier>/,
  );
  assert.equal(await outcome("PUT", `${table}?comp=acl`), "204");
  assert.deepEqual(await client.getAccessPolicy(), []);
  assert.equal((await send("GET", "Missing?comp=acl")).status, 404);
});

async function expectRefused(table, client, bodies) {
  await send("PUT", `${table}?comp=acl`, acl(policy("kept")));
  await expectEach(all(400, bodies), async (body) => (await send("PUT", `${table}?comp=acl`, body)).status);
  assert.deepEqual(
    (await client.getAccessPolicy()).map(({ id }) => id),
    ["kept"],
  );
}

tableTest("bad policies get an error in XML, and change nothing", async (table, client) => {
  await expectRefused(table, client, [
    "junk",
    "<Other/>",
    "<SignedIdentifiers>",
    `<!DOCTYPE a [<!ENTITY e "x">]>${acl(policy("&e;"))}`,
    acl("<SignedIdentifier/>"),
    ...[
      policy("x".repeat(65)),
      policy("a") + policy("a"),
      policy("a", "<Start>soon</Start>"),
      policy("a", "<Permission>z</Permission>"),
    ].map(acl),
    acl("<a>".repeat(20_000)),
  ]);
  const { text, headers } = await send("PUT", `${table}?comp=acl`, "<");
  assert.deepEqual(
    [headers["content-type"], headers["x-ms-error-code"]],
    ["application/xml", "InvalidXmlDocument"],
  );
  assert.match(
    text,
    /<m:error xmlns:m="[^"]+"><m:code>InvalidXmlDocument<\/m:code><m:message xml:lang="en-US">[^<]+<\/m:message><\/m:error>$/,
  );
});

tableTest("XML that goes on after its root, or has a misspelled entry, clears no policies", (table, client) =>
  expectRefused(table, client, [
    `${acl("")}<unclosed`,
    `<SignedIdentifiers/>${acl(policy("a"))}`,
    acl("<Signedidentifier><Id>a</Id></Signedidentifier>"),
  ]),
);

test("service properties change by section, within their limits", async (t) => {
  t.after(() => admin.setCors([]));
  const logging = (days) => ({
    version: "1.0",
    read: true,
    write: false,
    delete: true,
    retentionPolicy: { enabled: true, days },
  });
  const hourMetrics = {
    version: "1.0",
    enabled: true,
    includeAPIs: true,
    retentionPolicy: { enabled: true, days: 1 },
  };
  await service.setProperties({ logging: logging(365), cors: times(5, () => RULE) });
  await service.setProperties({ hourMetrics });
  const rules = [{ allowedMethods: "FETCH" }, { allowedOrigins: "" }, { maxAgeInSeconds: -1 }];
  const bad = [
    { logging: logging(0) },
    { logging: logging(366) },
    { cors: times(6, () => RULE) },
    ...rules.map((it) => ({ cors: [{ ...RULE, ...it }] })),
  ];
  await expectEach(
    all("400", bad),
    async (change) => (await failure(service.setProperties(change))).split(" ")[0],
  );
  const found = await service.getProperties();
  assert.deepEqual(
    [found.logging, found.hourMetrics, found.minuteMetrics.enabled, found.cors],
    [logging(365), hourMetrics, false, times(5, () => RULE)],
  );
  assert.equal(
    await outcome("PUT", PROPERTIES, "<StorageServiceProperties><Cors/></StorageServiceProperties>"),
    "202",
  );
  assert.deepEqual([await admin.getCors(), (await service.getProperties()).logging], [[], logging(365)]);
});

test("a CORS rule has up to 64 origins, 64 headers and 2 prefixes", async (t) => {
  t.after(() => admin.setCors([]));
  const list = (count, start, end = "") => times(count, (n) => start + n + end).join();
  const rules = (extra) => [
    { allowedOrigins: list(64 + extra, "http://a") },
    { allowedOrigins: "http://".padEnd(256 + extra, "a") },
    { allowedHeaders: list(64 + extra, "h") },
    { allowedHeaders: list(2 + extra, "h", "*") },
  ];
  await expectEach(
    [...all("none", rules(0)), ...all("400", rules(1))],
    async (change) =>
      (await failure(service.setProperties({ cors: [{ ...RULE, ...change }] }))).split(" ")[0],
  );
});

tableTest("the first CORS rule with the origin and the method decides", async (table, client, t) => {
  t.after(() => admin.setCors([]));
  const preflight = ([origin, method, names = ""]) =>
    send("OPTIONS", table, "", {
      token: "",
      headers: { origin, "access-control-request-method": method, "access-control-request-headers": names },
    });
  const origin = RULE.allowedOrigins;
  assert.equal((await preflight([origin, "GET"])).status, 403);
  await service.setProperties({
    cors: [RULE, { ...RULE, allowedMethods: "GET,MERGE", allowedHeaders: "*" }],
  });
  await expectEach(
    [
      ...all(200, [
        [origin, "PUT", "X-MS-Date, prefer"],
        [origin, "MERGE", "if-match"],
      ]),
      ...all(403, [
        [origin, "GET", "if-match"],
        [origin, "DELETE"],
        ["http://other.test", "GET"],
      ]),
    ],
    async (asked) => (await preflight(asked)).status,
  );
  const { headers } = await preflight([origin, "PUT", "prefer"]);
  assert.deepEqual(
    ["allow-origin", "allow-methods", "allow-headers", "max-age"].map(
      (name) => headers[`access-control-${name}`],
    ),
    [origin, "PUT", "prefer", "60"],
  );
  assert.equal(await outcome("OPTIONS", table), "400");
  const missed = await send("GET", at(table), "", { headers: { origin } });
  assert.deepEqual(
    [missed.status, missed.headers["access-control-allow-origin"], missed.headers.vary],
    [404, origin, "Origin"],
  );
  assert.match(missed.headers["access-control-expose-headers"], /x-ms-error-code/);
  const foreign = await send("GET", table, "", { headers: { origin: "http://other.test" } });
  assert.deepEqual([foreign.status, foreign.headers["access-control-allow-origin"]], [200, undefined]);
});

test("statistics come from the secondary endpoint only", async () => {
  const path = "?restype=service&comp=stats";
  assert.equal(await outcome("GET", path), "400 InvalidQueryParameterValue");
  const replica = new TableServiceClient(`${url}-secondary`, credential, OPTIONS);
  const { status, lastSyncTime } = (await replica.getStatistics()).geoReplication;
  assert.deepEqual([status, lastSyncTime > new Date("2020-01-01")], ["live", true]);
});
