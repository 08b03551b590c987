// What a token lets a search see. The model's histories cover scores and aggregates in a range at random.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { KEY, collect, fails, gives, row, times } from "../behaviour/support.js";
import { indexOf, match, onServer, setUp } from "./support.js";

const FIELDS = { text: "text", id: "number", v: { type: "vector", dimensions: 2 } };
const inside = times(20, (id) => row(id, { p: "m", text: `fox ${"owl ".repeat(id % 4)}`, v: [id, 1] }));
const outside = ["a", "z"].flatMap((p) => times(200, (id) => row(id, { p, text: "fox fox fix", v: [1, 0] })));

async function stage(t) {
  const { server, link, sign } = await onServer(t);
  const admin = await link({ ...server.owner, tables: { t: { key: KEY, ...indexOf(FIELDS) } } });
  await admin.table("t").putMany([...inside, ...outside]);
  return async (terms) => (await link({ token: await sign(terms) })).table("t");
}

describe("under a token", () => {
  test("hits, counts, scores and aggregates are those of a table with only the range's rows", async (t) => {
    const [limited, { table }] = [await (await stage(t))({ partition: "m" }), await setUp(t, FIELDS, inside)];
    const aggregations = { top: { topRows: { limit: 3 } }, ids: { distinctCount: { field: "id" } } };
    for (const query of [
      match("fox owl"),
      { fuzzy: { field: "text", value: "fix" } },
      { bool: { mustNot: match("owl") } },
      { nearest: { field: "v", vector: [1, 0], k: 3 } },
    ]) {
      const options = { query, aggregations, count: true, limit: 50, highlight: { fields: "text" } };
      await gives(limited.search(options), await table.search(options));
    }
  });

  test("a scan shares just the range's rows out evenly", async (t) => {
    const limited = await (await stage(t))({ partition: "m" });
    const parts = await Promise.all((await limited.parallelScan({ parts: 2 })).map(collect));
    assert.deepEqual(parts, [inside.slice(0, 10), inside.slice(10)]);
  });

  test("another caller's page token leads to no row outside the range", async (t) => {
    const client = await stage(t);
    const { token } = await (await client({})).search({ sort: "$key", limit: 1 });
    const { hits } = await (await client({ partition: "m" })).search({ sort: "$key", limit: 50, token });
    assert.deepEqual(
      hits.map((hit) => hit.row),
      inside,
    );
  });

  test("searching takes the permission to read", async (t) => {
    const table = await (await stage(t))({ permissions: "aud" });
    await fails(table.search(), "Forbidden");
    await fails(table.parallelScan({ parts: 1 }), "Forbidden");
  });
});
