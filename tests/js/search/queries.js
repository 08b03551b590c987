// Places, vectors, nested objects and scores, in cases that can be checked by eye.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { KEY, gives, row, times } from "../behaviour/support.js";
import { EVERYTHING, found, indexOf, match, onServer, setUp } from "./support.js";

const scores = async (table, query) => (await table.search({ query })).hits.map(({ score }) => score);
const shuffled = (table, seed) =>
  found(table, { functionScore: { functions: [{ random: { seed } }] } }, { sort: "$score" });

describe("queries", () => {
  test("boxes, circles, polygons and distances reach across the date line", async (t) => {
    const places = ["-17,179.5", { lat: -17, lon: -179.9 }, "-17,180", "-17,-180", "-17,0", "-17,170"];
    const { find } = await setUp(
      t,
      { at: "geoPoint" },
      places.map((at) => ({ at })),
    );
    const [field, points] = ["at", ["-16,179", "-16,-179", "-18,-179", "-18,179"]];
    await gives(find({ geoBox: { field, topLeft: points[0], bottomRight: points[2] } }), [0, 1, 2, 3]);
    await gives(find({ geoBox: { field, topLeft: points[1], bottomRight: points[3] } }), [4, 5]);
    await gives(find({ geoPolygon: { field, points } }), [0, 1, 2, 3]);
    await gives(find({ geoPolygon: { field, points: points.toReversed() } }), [0, 1, 2, 3]);
    await gives(find({ geoDistance: { field, center: "-17,179.95", meters: 20_000 } }), [1, 2, 3]);
    const nearest = await find(EVERYTHING, { sort: { field, near: "-17,-179.8" } });
    assert.deepEqual([nearest[0], ...nearest.slice(3)], [1, 0, 5, 4]);
  });

  test("a concave polygon leaves out its notch, and takes in its edges", async (t) => {
    const { find } = await setUp(t, { at: "geoPoint" }, [{ at: "1,5" }, { at: "8,5" }, { at: "0,5" }]);
    await gives(
      find({ geoPolygon: { field: "at", points: ["0,0", "0,10", "10,10", "2,5", "10,0"] } }),
      [0, 2],
    );
  });

  test("nearest filters first, so it still finds k rows", async (t) => {
    const fields = { v: { type: "vector", dimensions: 20, metric: "euclidean" }, rare: "boolean" };
    const rows = times(1000, (n) => ({ v: times(20, () => n), rare: n % 300 === 0 }));
    const { find } = await setUp(t, fields, rows);
    const nearest = { field: "v", vector: times(20, () => 500.25), k: 3 };
    await gives(find({ nearest }, { sort: "$score" }), [500, 501, 499]);
    const filter = { term: { field: "rare", value: true } };
    await gives(find({ nearest: { ...nearest, filter } }, { sort: "$score" }), [600, 300, 900]);
  });

  test("nested matches within one object, and object across them", async (t) => {
    const fields = { name: "keyword", n: "number" };
    const both = (path) => ({
      bool: {
        must: [{ term: { field: `${path}.name`, value: "nut" } }, { range: { field: `${path}.n`, gt: 5 } }],
      },
    });
    const { find } = await setUp(
      t,
      { parts: { type: "nested", fields }, flat: { type: "object", column: "parts", fields } },
      [
        {
          parts: [
            { name: "nut", n: 1 },
            { name: "bolt", n: 9 },
          ],
        },
        { parts: { name: "nut", n: 9 } },
      ],
    );
    await gives(find({ nested: { path: "parts", query: both("parts") } }), [1]);
    await gives(find(both("flat")), [0, 1]);
  });

  test("nested objects within nested objects are searched, sorted by and summed", async (t) => {
    const fields = { a: { type: "nested", fields: { b: { type: "nested", fields: { n: "number" } } } } };
    const rows = [{ a: [{}, { b: [{ n: 5 }, { n: 6 }] }] }, {}, { a: [{ b: { n: 1 } }, { b: { n: 6 } }] }];
    const { table, find } = await setUp(t, fields, rows);
    const has = (value) => ({ nested: { path: "a.b", query: { term: { field: "a.b.n", value } } } });
    const together = (...values) => ({ nested: { path: "a", query: { bool: { must: values.map(has) } } } });
    await gives(find(together(6)), [0, 2]);
    await gives(find(together(5, 6)), [0]);
    await gives(find(together(1, 6)), []);
    await gives(find(EVERYTHING, { sort: "a.b.n" }), [2, 0, 1]);
    assert.equal(
      (await table.search({ aggregations: { n: { sum: { field: "a.b.n" } } } })).aggregations.n,
      18,
    );
  });

  test("the best ten come first by default, and a weight shifts them", async (t) => {
    const texts = [
      "fox and a lot of other words",
      "fox fox",
      "fox",
      ...times(20, () => "owl and a lot of words"),
    ];
    const { table, find } = await setUp(
      t,
      { text: "text" },
      texts.map((text) => ({ text })),
    );
    const { hits, total } = await table.search({ query: match("fox owl") });
    assert.deepEqual([hits.map((hit) => hit.row.id), total], [[1, 2, 0, 3, 4, 5, 6, 7, 8, 9], undefined]);
    const should = [match("fox"), match("owl", "text", { weight: 100 })];
    await gives(find({ bool: { should } }, { sort: "$score", limit: 1 }), [3]);
  });

  test("disMax keeps a best score that is below zero", async (t) => {
    const { table } = await setUp(t, { v: { type: "vector", dimensions: 1, metric: "dotProduct" } }, [
      { v: [-5] },
    ]);
    const queries = [{ nearest: { field: "v", vector: [1] } }, { bool: { mustNot: EVERYTHING } }];
    await gives(scores(table, { disMax: { queries } }), [-2]);
  });

  test("scores stay finite, however large their parts", async (t) => {
    const { table } = await setUp(t, { n: "number" }, [{ n: 0 }]);
    const huge = { functionScore: { functions: [{ fieldValue: { field: "n", modifier: "reciprocal" } }] } };
    const sum = { bool: { should: [huge, huge] } };
    for (const query of [sum, { bool: { filter: sum } }, { disMax: { queries: [huge, huge] } }]) {
      const [score] = await scores(table, query);
      assert.ok(Number.isFinite(score), `${score} for ${JSON.stringify(query)}`);
    }
  });

  for (const [name, seed] of Object.entries({ "a small seed": 7, "a time as its seed": 1_800_000_000_000 })) {
    test(`a random order depends only on ${name}, here and on a server`, async (t) => {
      const [rows, { server, link }] = [times(30, (id) => row(id)), await onServer(t)];
      const { table } = await setUp(t, { id: "number" }, rows);
      const remote = (
        await link({ ...server.owner, tables: { t: { key: KEY, ...indexOf({ id: "number" }) } } })
      ).table("t");
      await remote.putMany(rows);
      assert.notDeepEqual(await shuffled(table, seed), await shuffled(table, seed + 1));
      await gives(shuffled(remote, seed), await shuffled(table, seed));
    });
  }

  test("distinct counts and percentiles of many values are close", async (t) => {
    const rows = times(2000, (n) => ({ n: times(150, (at) => at * 2000 + n) }));
    const { table } = await setUp(t, { n: "number" }, rows);
    const { aggregations } = await table.search({
      limit: 0,
      aggregations: {
        count: { distinctCount: { field: "n" } },
        at: { percentiles: { field: "n", percents: [10, 99] } },
      },
    });
    const ratios = [aggregations.count / 300_000, aggregations.at[0] / 30_000, aggregations.at[1] / 297_000];
    for (const ratio of ratios) assert.ok(Math.abs(ratio - 1) < 0.03, `${ratios}`);
  });
});
