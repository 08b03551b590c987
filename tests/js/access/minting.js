// The three ways to make a token: `signSas`, `tabletide sas` and Azure's SDK.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { AzureNamedKeyCredential, generateAccountSas, generateTableSas } from "@azure/data-tables";

import { all, fails, row } from "../behaviour/support.js";
import { cli, signSas, stage, timeout } from "./support.js";

const owner = { account: "acme", key: Buffer.alloc(64, 251).toString("base64") };
const [startsOn, expiresOn] = [new Date("2020-01-02T03:04:05.678Z"), new Date("2099-01-01")];
const credential = ({ account, key }) => new AzureNamedKeyCredential(account, key);
const fields = (token) => Object.fromEntries(new URLSearchParams(token.trim()));
const RAUD = { query: true, add: true, update: true, delete: true };

describe("Azure's SDK", { timeout }, () => {
  test("signs a table token as signSas does", async () => {
    for (const [ours, theirs] of [
      [
        { permissions: "r", expiresOn },
        { permissions: { query: true }, expiresOn },
      ],
      [
        { permissions: "duar", startsOn, expiresOn },
        { permissions: RAUD, startsOn, expiresOn },
      ],
      [{ policy: "crew" }, { identifier: "crew" }],
      [
        { permissions: "raud", expiresOn, httpsOnly: true, ipRange: "127.0.0.1-127.0.0.9" },
        {
          permissions: RAUD,
          expiresOn,
          protocol: "https",
          ipRange: { start: "127.0.0.1", end: "127.0.0.9" },
        },
      ],
      [
        {
          policy: "p",
          startPartition: "a b+&=%",
          startRow: -1,
          endPartition: "é😀",
          endRow: Uint8Array.of(251, 255),
        },
        {
          identifier: "p",
          startPartitionKey: "a b+&=%",
          startRowKey: "-1",
          endPartitionKey: "é😀",
          endRowKey: "+/8=",
        },
      ],
    ]) {
      const token = await signSas({ ...owner, table: "MyJobs", ...ours });
      assert.deepEqual(fields(token), fields(generateTableSas("MyJobs", credential(owner), theirs)));
    }
  });

  test("signs an account token as signSas does", async () => {
    for (const [ours, theirs] of [
      [{ permissions: "r" }, { permissions: { query: true }, resourceTypes: "o" }],
      [
        { permissions: "rwdlau", resourceTypes: "ocs", startsOn, httpsOnly: true },
        {
          permissions: { ...RAUD, write: true, list: true },
          resourceTypes: "sco",
          startsOn,
          protocol: "https",
        },
      ],
    ]) {
      const token = await signSas({ ...owner, expiresOn, ...ours });
      assert.deepEqual(
        fields(token),
        fields(generateAccountSas(credential(owner), { expiresOn, ...theirs })),
      );
    }
  });

  test("makes table tokens that work, within their terms", async (t) => {
    const { server, admin, jobs, link, reads, device } = await stage(t);
    const mint = (options) => generateTableSas("JOBS", credential(server.owner), options);
    await jobs.putMany([row(1, { p: "a b+é" }), row(2)]);
    const token = mint({ permissions: RAUD, startPartitionKey: "a b+é", endPartitionKey: "a b+é" });
    const table = (await link({ token })).table("jobs");
    await table.put(row(3, { p: "a b+é" }));
    await fails(table.put(row(3)), "Forbidden");
    const local = await device();
    await local.sync(token).run();
    assert.deepEqual(
      (await all(local.table)).map(({ id }) => id),
      [1, 3],
    );

    await admin.setPolicies("jobs", { crew: { permissions: "r", expiresOn } });
    for (const [options, expected] of [
      [{}, "ok"],
      [{ identifier: "crew" }, "ok"],
      [{ protocol: "https,http", version: "2020-12-06" }, "ok"],
      [{ protocol: "https" }, "Forbidden"],
      [{ permissions: { add: true } }, "Forbidden"],
      [{ expiresOn: startsOn }, "Unauthenticated"],
      [{ startRowKey: "1" }, "Unauthenticated"],
    ]) {
      assert.equal(await reads(mint(options)), expected, JSON.stringify(options));
    }
  });

  test("makes account tokens that work, if they are for tables", async (t) => {
    const { server, link, reads } = await stage(t);
    const mint = (options) => generateAccountSas(credential(server.owner), options);
    assert.deepEqual(await (await link({ token: mint() })).listTables(), ["jobs"]);
    assert.equal(await reads(mint({ services: { blob: true, table: true } })), "ok");
    assert.equal(await reads(mint({ services: { blob: true } })), "Forbidden");
  });
});

describe("signSas", { timeout }, () => {
  const good = { ...owner, table: "jobs", permissions: "r", expiresOn };

  test("counts expiresInSeconds from now", async () => {
    const before = Date.now();
    const { se } = fields(await signSas({ ...good, expiresOn: undefined, expiresInSeconds: 600 }));
    assert.ok(Date.parse(se) > before + 599_000 && Date.parse(se) <= Date.now() + 600_000, se);
  });

  for (const [name, [change, message]] of Object.entries({
    "no account": [{ account: undefined }, /account/],
    "an empty account": [{ account: "" }, /account/],
    "no key": [{ key: undefined }, /key/],
    "an empty key": [{ key: "" }, /key/],
    "a key that is not base64": [{ key: `${owner.key}!` }, /key/],
    "an unknown option": [{ partitionKey: "a" }, /partitionKey/],
    "no permissions": [{ permissions: undefined }, /permissions/],
    "empty permissions": [{ permissions: "" }, /permissions/],
    "an account's letter for a table": [{ permissions: "rw" }, /raud/],
    "no expiry": [{ expiresOn: undefined }, /expiry/],
    "two expiries": [{ expiresInSeconds: 60 }, /expires/],
    "an invalid date": [{ expiresOn: new Date(NaN) }, /expiresOn/],
    "a lifetime of nothing": [{ expiresOn: undefined, expiresInSeconds: 0 }, /expiresInSeconds/],
    "an undefined table": [{ table: undefined }, /table/],
    "an empty table": [{ table: "" }, /table/],
    "an undefined partition": [{ partition: undefined }, /partition/],
    "a null partition": [{ partition: null }, /partition/],
    "an empty partition": [{ partition: "" }, /empty/],
    "an empty binary bound": [{ endPartition: new Uint8Array() }, /empty/],
    "a fraction as a bound": [{ partition: 1.5 }, /partition/],
    "a line break in a bound": [{ partition: "a\nb" }, /line break/],
    "partition beside startPartition": [{ partition: "a", startPartition: "a" }, /startPartition/],
    "a row bound alone": [{ startPartition: "a", endRow: 1 }, /row key/],
    "resourceTypes with a table": [{ resourceTypes: "o" }, /resourceTypes/],
    "an IP range that is none": [{ ipRange: "127.0.0.0/8" }, /ipRange|address/],
    "httpsOnly as text": [{ httpsOnly: "yes" }, /httpsOnly/],
  })) {
    test(`refuses ${name}`, async () => {
      const error = await fails(signSas({ ...good, ...change }), "InvalidArgument");
      assert.match(error.message, message);
      assert.ok(!error.message.includes(owner.key.slice(0, 16)));
    });
  }

  test("refuses a range, a policy or an unknown resource type for the account", async () => {
    for (const change of [{ partition: "a" }, { policy: "crew" }, { resourceTypes: "x" }]) {
      await fails(signSas({ ...owner, permissions: "r", expiresOn, ...change }), "InvalidArgument");
    }
  });
});

describe("tabletide sas", { timeout }, () => {
  const sas = (flags, env) => cli(["sas", ...flags.split(" ")], env);

  test("prints what signSas gives", async () => {
    for (const [flags, terms] of Object.entries({
      "--table jobs --partition -5 --permissions dar": { table: "jobs", partition: -5, permissions: "rad" },
      "--resource-types so --permissions r --https-only --ip-range 127.0.0.1 --starts 2020-01-02T03:04:05Z": {
        resourceTypes: "so",
        permissions: "r",
        httpsOnly: true,
        ipRange: "127.0.0.1",
        startsOn,
      },
      "--table jobs --policy crew --start-partition a --start-row 1 --end-partition b --end-row 2": {
        table: "jobs",
        policy: "crew",
        startPartition: "a",
        startRow: 1,
        endPartition: "b",
        endRow: 2,
      },
    })) {
      const { stdout } = sas(`--account acme --expires 2099-01-01 ${flags}`, { TABLETIDE_KEY: owner.key });
      assert.equal(stdout, `${await signSas({ ...owner, expiresOn, ...terms })}\n`);
    }
  });

  test("signs with either key of a running server's folder, or with the development key", async (t) => {
    const [{ server, reads }, dev] = [await stage(t), await stage(t, ["--dev"])];
    const terms = "--table jobs --permissions r --expires";
    const mint = (number) =>
      cli(["sas", "--data", server.folder, "--key-number", number, ...terms.split(" "), "2099-01-01"]).stdout;
    assert.notEqual(mint("1"), mint("2"));
    assert.deepEqual([await reads(mint("1")), await reads(mint("2"))], ["ok", "ok"]);
    for (const [span, minutes] of Object.entries({ "90m": 90, "1h": 60, "365d": 525_600 })) {
      const token = sas(`--dev ${terms} ${span}`).stdout;
      assert.equal(Math.round((Date.parse(fields(token).se) - Date.now()) / 60_000), minutes);
      assert.equal(await dev.reads(token), "ok");
    }
  });

  test("names a mistake, and prints no token", () => {
    for (const [flags, message] of Object.entries({
      "--permissions r --expires 1h": /--data/,
      "--account acme --permissions r --expires 1h": /TABLETIDE_KEY/,
      "--data no-such-folder --permissions r --expires 1h": /account\.json/,
      "--dev --permissions r": /expiry/,
      "--dev --permissions r --expires soon": /a time is like/,
      "--dev --permissions x --expires 1h": /letters/,
      "--dev --permissions r --expires 1h --partition a": /for a table/,
      "--dev --permissions r --expires 1h --table jobs --partition=": /empty/,
    })) {
      const { status, stdout, stderr } = sas(flags);
      assert.match(stderr, message);
      assert.deepEqual([status > 0, stdout], [true, ""]);
    }
  });
});
