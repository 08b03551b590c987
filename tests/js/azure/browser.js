// Microsoft's SDK in Chromium, on another origin than the server's.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { generateTableSas } from "@azure/data-tables";
import { build } from "esbuild";

import { Profile } from "../../../pkg-scripts/chromium.js";
import { serve } from "../../../pkg-scripts/serve.js";
import { root } from "../../../pkg-scripts/setup.js";
import { scratch } from "../server/support.js";
import { admin, credential, fill, rows, service, tableTest, url } from "./support.js";
import { padded, times } from "./wire.js";

tableTest("a page uses the SDK with a SAS once CORS allows it", async (table, _, t) => {
  const [folder, profile] = [scratch(t), new Profile()];
  const site = await serve({ "/": folder });
  t.after(() => (site.close(), Promise.all([profile.remove(), admin.setCors([])])));
  const stdin = { contents: 'export * from "@azure/data-tables";', resolveDir: root };
  await build({ stdin, bundle: true, format: "esm", platform: "browser", outfile: join(folder, "sdk.js") });
  writeFileSync(join(folder, "index.html"), '<!doctype html><meta charset="utf-8">');
  await fill(table, [
    ...times(1005, (n) => ({ PartitionKey: "mine", RowKey: padded(n) })),
    { PartitionKey: "theirs", RowKey: "r" },
  ]);
  const permissions = { query: true, add: true, update: true, delete: true };
  const token = generateTableSas(table, credential, {
    permissions,
    startPartitionKey: "mine",
    endPartitionKey: "mine",
  });

  const page = await profile.tab(site.url);
  const client = await page.evaluateHandle(
    async ([address, table]) => {
      const { TableClient } = await import("/sdk.js");
      return new TableClient(address, table, {
        allowInsecureConnection: true,
        retryOptions: { maxRetries: 0 },
      });
    },
    [`${url}?${token}`, table],
  );
  await assert.rejects(
    client.evaluate((client) => client.getEntity("mine", "00000")),
    /Failed to fetch/,
  );

  const allowedHeaders =
    "x-ms-*,content-type,accept,dataserviceversion,maxdataserviceversion,prefer,if-match";
  const rule = { allowedOrigins: site.url, allowedMethods: "GET,POST,PUT,PATCH,DELETE", allowedHeaders };
  await service.setProperties({ cors: [{ ...rule, exposedHeaders: "ETag,x-ms-*", maxAgeInSeconds: 60 }] });
  const found = await client.evaluate(async (client) => {
    const status = (promise) =>
      promise.then(
        () => "passed",
        (error) => error.statusCode,
      );
    const [key, sizes] = [{ partitionKey: "mine", rowKey: "é'" }, []];
    for await (const page of client.listEntities().byPage()) sizes.push(page.length);
    const { etag } = await client.createEntity({ ...key, long: 5n });
    await client.updateEntity({ ...key, bytes: Uint8Array.of(1, 2) }, "Merge", { etag });
    const stale = await status(client.updateEntity(key, "Replace", { etag }));
    const { long, bytes } = await client.getEntity(key.partitionKey, key.rowKey);
    await client.deleteEntity(key.partitionKey, key.rowKey);
    const { subResponses } = await client.submitTransaction(
      ["x", "y"].map((rowKey) => ["create", { ...key, rowKey }]),
    );
    const outside = await status(client.getEntity("theirs", "r"));
    return { sizes, stale, long, bytes: [...bytes], batch: subResponses.map((it) => it.status), outside };
  });
  assert.deepEqual(found, {
    sizes: [1000, 5],
    stale: 412,
    long: 5n,
    bytes: [1, 2],
    batch: [204, 204],
    outside: 403,
  });
  const added = await rows(table, { $filter: "PartitionKey eq 'mine' and RowKey gt '9'" });
  assert.deepEqual(
    added.map(({ RowKey }) => RowKey),
    ["x", "y"],
  );
});
