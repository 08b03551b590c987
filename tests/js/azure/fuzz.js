// Good requests, damaged at random.

import assert from "node:assert/strict";

import { KEYS, admin, batch, rows, send, tableTest, url } from "./support.js";
import { at, changeset, seeded, typed } from "./wire.js";

const ROUNDS = 500;
const PIECES = [
  ..."'\"()<>{}[],:=&%\\/-. \0é😀",
  "''",
  "\r\n",
  "%00",
  "%ff",
  "\\ud800",
  "&#0;",
  "<a>",
  "null",
  " not ",
  "9".repeat(30),
  "--cs",
  "--b--",
];

/** Bytes, so that a cut may fall inside a character. */
function mutate({ below, pick }, text) {
  let bytes = Buffer.from(text);
  for (let edits = 1 + below(2); edits--;) {
    const [start, from] = [below(bytes.length), below(bytes.length)];
    const piece = pick([
      Buffer.from(pick(PIECES)),
      Buffer.of(below(256)),
      Buffer.of(),
      bytes.subarray(from, from + below(30)),
    ]);
    bytes = Buffer.concat([bytes.subarray(0, start), piece, bytes.subarray(start + pick([0, 1, below(12)]))]);
  }
  return bytes;
}

const escaped = (bytes, unsafe) =>
  bytes.toString("latin1").replace(unsafe, (it) => `%${it.charCodeAt(0).toString(16).padStart(2, "0")}`);

/** `attempt` sends a damaged `sample`. Some must pass and some fail, or the damage misses the parser. */
function fuzz(name, sample, attempt) {
  tableTest(`damaged ${name} never cause a server error`, async (table, client, t) => {
    t.after(() => admin.setCors([]));
    await send("POST", table, { ...KEYS, n: 1 });
    const [random, seen] = [seeded(name.length), new Set()];
    for (let round = 0; round < ROUNDS; round++) {
      const bytes = mutate(random, sample(table));
      const { status, text } = await attempt(table, bytes);
      assert.ok(status < 500, `${status} ${text} for ${JSON.stringify(bytes.toString("latin1"))}`);
      seen.add(status < 300 ? "passed" : status);
    }
    assert.ok(seen.has("passed") && seen.has(400), [...seen].join());
    assert.ok((await rows(table)).length > 0);
  });
}

const ENTITY = {
  ...KEYS,
  s: "é\n",
  d: 1.5e3,
  b: true,
  ...typed("l", "Int64", "12"),
  ...typed("x", "Binary", "AP8="),
  ...typed("t", "DateTime", "9999-12-31T23:59:59.9999999Z"),
  ...typed("g", "Guid", "c9da6455-213d-42c9-9a79-3e9149a57833"),
};

fuzz(
  "URLs",
  (table) => `${at(table)}?$select=n,RowKey&$top=5&$format=json`,
  (table, bytes) => send("GET", escaped(bytes, /[^!-~]|#/g)),
);

fuzz(
  "filters",
  () =>
    "not (n eq -1L or s ge 'é''') and (t lt datetime'2020-01-01T00:00:00.1Z' or x ne X'0aff' or RowKey gt 'a' and d le 1.5e3)",
  (table, bytes) => send("GET", `${table}?$filter=${escaped(bytes, /\W/g)}`),
);

fuzz(
  "JSON bodies",
  () => JSON.stringify(ENTITY),
  async (table, bytes) => {
    const answer = await send("PUT", at(table), bytes);
    assert.equal((await send("GET", at(table))).status, 200, `${bytes}`);
    return answer;
  },
);

fuzz(
  "policies",
  () =>
    '<?xml version="1.0"?><SignedIdentifiers><SignedIdentifier><Id>a&amp;b</Id><AccessPolicy><Expiry>2099-01-01T00:00:00Z</Expiry><Permission>ra</Permission></AccessPolicy></SignedIdentifier></SignedIdentifiers>',
  (table, bytes) => send("PUT", `${table}?comp=acl`, bytes),
);

fuzz(
  "service properties",
  () =>
    "<StorageServiceProperties><Cors><CorsRule><AllowedOrigins>http://a.test</AllowedOrigins><AllowedMethods>GET</AllowedMethods><AllowedHeaders>x-ms-*</AllowedHeaders><ExposedHeaders/><MaxAgeInSeconds>5</MaxAgeInSeconds></CorsRule></Cors></StorageServiceProperties>",
  (table, bytes) => send("PUT", "?restype=service&comp=properties", bytes),
);

fuzz(
  "batches",
  // The port is left out, so that the damage falls on the same bytes in each run.
  (table) =>
    changeset(url.replace(/:\d+/, ""), [
      ["PUT", at(table, "p", "a"), { n: 1 }],
      ["MERGE", at(table), { n: 2 }, { "If-Match": "*" }],
    ]),
  async (table, bytes) => {
    const before = await rows(table);
    const answer = await batch(bytes);
    if (answer.outcome !== "202") assert.deepEqual(await rows(table), before, `${bytes}`);
    return { ...answer, status: Math.max(answer.status, ...answer.statuses) };
  },
);
