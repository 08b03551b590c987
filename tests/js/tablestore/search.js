import assert from "node:assert/strict";
import { test } from "node:test";

import {
  ALL,
  ASC,
  DESC,
  ROWS,
  bool,
  field,
  idsOf,
  match,
  query,
  returning,
  sorted,
  term,
} from "./catalogue.js";
import {
  INVALID,
  TableStore,
  UNSUPPORTED,
  catalogue,
  failure,
  plain,
  row,
  search,
  tableTest,
  times,
  units,
} from "./support.js";

const DEEP = { indexName: "deep" };
const BY_SCORE = sorted({ scoreSort: DESC });
const range = (fieldName, rangeFrom, rangeTo, more) =>
  query("RANGE", { fieldName, rangeFrom, rangeTo, includeLower: true, ...more });
const nested = (path, inner, innerHits) => query("NESTED", { path, query: inner, scoreMode: 3, innerHits });

tableTest(
  "a search index is created, listed, described, updated and deleted",
  { options: { allowUpdate: false } },
  async (table) => {
    const on = (operation, params) => table.on(`${operation}SearchIndex`, { indexName: "main", ...params });
    const schema = {
      fieldSchemas: [field("n ", "LONG")],
      indexSort: { sorters: [{ fieldSort: { fieldName: "n", ...DESC } }] },
    };
    await table.fill([row(1, { n: 1n }), row(2, { n: 2n }), row(3, { n: "mistyped" })]);
    await on("create", { schema, timeToLive: 90_000 });
    assert.equal(await failure(on("create", { schema })), "409 OTSObjectAlreadyExist");
    assert.deepEqual(
      (await on("list")).indices.map((it) => it.indexName),
      ["main"],
    );
    await on("update", { timeToLive: 100_000 });
    assert.equal(await failure(on("update", { timeToLive: 5 })), INVALID);
    const { schema: kept, timeToLive, meteringInfo, syncStat } = await on("describe");
    assert.deepEqual(
      [kept.fieldSchemas[0].fieldName, timeToLive, Number(meteringInfo.rowCount), syncStat.syncPhase],
      ["n", 100_000, 3, 2],
    );
    const find = () =>
      table.on("search", { indexName: "main", searchQuery: { query: ALL }, columnToGet: returning("NONE") });
    assert.deepEqual(idsOf(await find()), [2, 1, 3]);
    assert.equal(await failure(table.on("deleteTable")), INVALID);
    await on("delete");
    assert.deepEqual(
      [await failure(on("describe")), await failure(find())],
      ["404 OTSObjectNotExist", "400 OTSMetaNotMatch"],
    );
    await table.on("deleteTable");
  },
);

test("each kind of query finds its rows, in key order", async () => {
  const [pump, cheap] = [term("kind", "pump"), range("price", 0, 2)];
  for (const [asked, ids] of [
    [ALL, [0, 1, 2, 3]],
    [pump, [0, 1]],
    [term("sold", false), [1]],
    [term("tags", "b"), [0, 1]],
    [query("TERMS", { fieldName: "stock", terms: [2n, 35n] }), [1, 2]],
    [match("title", "PUMP valve"), [0, 1, 2]],
    [match("title", "small pump", { operator: 2 }), [0]],
    [match("title", "red small valve", { minimumShouldMatch: 2 }), [0]],
    [match("grams", "alv"), [2]],
    [match("pieces", "red pump"), [0]],
    [query("MATCH_PHRASE", { fieldName: "title", text: "pump small" }), [0]],
    [query("PREFIX", { fieldName: "kind", prefix: "va" }), [2]],
    [query("WILDCARD", { fieldName: "kind", value: "?os*" }), [3]],
    [range("stock", 2n, 35n), [1]],
    [range("stock", 2n, 35n, { includeLower: false, includeUpper: true }), [2]],
    [range("day", "2024/02/01 00:00"), [1, 2]],
    [query("EXISTS", { fieldName: "tags" }), [0, 1]],
    [bool({ mustQueries: [pump], mustNotQueries: [cheap] }), [1]],
    [bool({ shouldQueries: [cheap, term("kind", "hose")] }), [0, 3]],
    [bool({ shouldQueries: [cheap, pump], minimumShouldMatch: 2 }), [0]],
    [bool({ shouldQueries: [cheap], mustNotQueries: [pump] }), [2, 3]],
    [query("CONST_SCORE", { filter: cheap }), [0]],
    [query("GEO_BOUNDING_BOX", { fieldName: "place", topLeft: "11,9", bottomRight: "9,10.5" }), [0]],
    [query("GEO_DISTANCE", { fieldName: "place", centerPoint: "10,10", distance: 120_000 }), [0, 1]],
    [query("GEO_POLYGON", { fieldName: "place", points: ["-30,90", "-30,110", "-50,100"] }), [2]],
  ]) {
    assert.deepEqual(
      idsOf(await search({ query: asked })),
      ids,
      JSON.stringify(asked, (_, it) => (typeof it === "bigint" ? `${it}` : it)),
    );
  }
  assert.equal(await failure(search({ query: term("unindexed", true) })), INVALID);
  assert.equal(await failure(search({ query: term("stock", "1") })), INVALID);
});

test("scores come from text, fields, decay and vectors", async () => {
  const scores = async (asked, more) => {
    const found = await search({ query: asked, ...BY_SCORE, ...more });
    return idsOf(found).map((id, at) => [id, Number(found.searchHits[at].score.toFixed(3))]);
  };
  assert.deepEqual(
    (await scores(match("title", "pump"))).map(([id]) => id),
    [1, 0],
  );
  const pump = term("kind", "pump");
  assert.deepEqual(
    await scores(query("FUNCTION_SCORE", { query: pump, fieldValueFactor: { fieldName: "price" } })),
    [
      [1, 4],
      [0, 1.5],
    ],
  );
  const decayFunction = {
    fieldName: "price",
    mathFunction: 3,
    decay: 0.5,
    decayParamType: 2,
    decayParam: { origin: 4, scale: 5, offset: 0 },
  };
  const functions = [{ weight: 2, decayFunction }];
  assert.deepEqual(
    await scores(query("FUNCTIONS_SCORE", { query: pump, functions, scoreMode: 3, combineMode: 4 })),
    [
      [1, 3],
      [0, 2.5],
    ],
  );
  const nearest = query("KNN_VECTOR", { fieldName: "shape", topK: 2n, float32QueryVector: [1, 0] });
  assert.deepEqual(await scores(nearest, { limit: 2 }), [
    [1, 1],
    [0, 0.5],
  ]);
});

test("hits are sorted, paged, counted and collapsed", async () => {
  const ids = async (options) => idsOf(await search(options));
  const byPrice = (more) => sorted({ fieldSort: { fieldName: "price", ...DESC, ...more } });
  assert.deepEqual(await ids(byPrice()), [2, 1, 0, 3]);
  assert.deepEqual(await ids(byPrice({ missingValue: 5 })), [2, 3, 1, 0]);
  assert.deepEqual(await ids(sorted({ primaryKeySort: DESC })), [3, 2, 1, 0]);
  assert.deepEqual(
    await ids(sorted({ geoDistanceSort: { fieldName: "place", points: ["10,12"], ...ASC } })),
    [1, 0, 2, 3],
  );
  assert.deepEqual(await ids({ offset: 1, limit: 2 }), [1, 2]);
  assert.deepEqual(await ids({ collapse: { fieldName: "kind" } }), [0, 2, 3]);

  const first = await search({ limit: 3, getTotalCount: true, ...byPrice() });
  const second = await search({ limit: 3, token: first.nextToken });
  assert.deepEqual([first.totalCounts, units(first)], ["4", [1, 0]]);
  assert.deepEqual([idsOf(second), second.totalCounts, second.nextToken.length], [[3], undefined, 0]);
  for (const options of [
    { limit: 1001 },
    { offset: 100_000 },
    { token: first.nextToken, offset: 1 },
    { token: Buffer.from("x") },
  ]) {
    assert.equal(await failure(search(options)), INVALID);
  }
  assert.equal(
    await failure(search(sorted({ geoDistanceSort: { fieldName: "place", points: ["1,1", "2,2"] } }))),
    UNSUPPORTED,
  );
});

test("a search gives the columns that it is asked for", async () => {
  const columns = async (...type) =>
    plain((await search({ offset: 3 }, { columnToGet: returning(...type) })).rows[0]);
  assert.deepEqual(await columns("ALL"), ROWS[3]);
  assert.deepEqual(await columns("ALL_FROM_INDEX"), row(3, { title: "Hose", kind: "hose" }));
  assert.deepEqual(await columns("SPECIFIED", ["unindexed", "price"]), row(3, { unindexed: true }));
  assert.deepEqual(await columns("NONE"), row(3));
});

const fragments = (hit, name) => hit.highlightResultItem.highlightFields.get(name).fragments;

test("highlights have the tags and the encoding that are asked for", async () => {
  const marked = async (highlightEncoder, tags) => {
    const highlight = { highlightEncoder, highlightParameters: [{ fieldName: "title", ...tags }] };
    return fragments((await search({ query: match("title", "red"), highlight })).searchHits[1], "title");
  };
  const { PLAIN_MODE, HTML_MODE } = TableStore.HighlightEncoder;
  assert.deepEqual(await marked(PLAIN_MODE), ["Pump for a <<em>red</em>> pump"]);
  assert.deepEqual(await marked(HTML_MODE, { preTag: "[", postTag: "]" }), ["Pump for a &lt;[red]&gt; pump"]);
});

test("one nested object has to match the whole query", async () => {
  const both = (name, count) =>
    nested("parts", bool({ mustQueries: [match("parts.name", name), term("parts.count", count)] }));
  assert.deepEqual(idsOf(await search({ query: both("steel", 9n) }, DEEP)), [0]);
  assert.deepEqual(idsOf(await search({ query: both("steel", 5n) }, DEEP)), []);
});

test("an index with nested fields sorts by score, and has tokens only under a sort", async () => {
  const byPrice = query("FUNCTION_SCORE", {
    query: range("price", 0),
    fieldValueFactor: { fieldName: "price" },
  });
  const unsorted = await search({ query: byPrice, limit: 2 }, DEEP);
  assert.deepEqual([idsOf(unsorted), unsorted.nextToken.length], [[2, 1], 0]);
  const { nextToken: token } = await search({ query: byPrice, limit: 2, ...BY_SCORE }, DEEP);
  assert.deepEqual(idsOf(await search({ query: byPrice, token }, DEEP)), [0]);
});

test("inner hits are the objects that matched, at each level", async () => {
  const inner = (hit, path) => hit.searchInnerHits.get(path).subSearchHits;
  const offsets = (hits) => hits.map((hit) => hit.nestedDocOffset ?? 0);
  const ask = async (asked) =>
    (await search({ query: asked, ...sorted({ primaryKeySort: ASC }) }, DEEP)).searchHits;
  const [steel, inOrder] = [match("parts.name", "steel"), sorted({ docSort: ASC })];

  const highlight = { highlightParameters: [{ fieldName: "parts.name" }] };
  const hits = await ask(nested("parts", steel, { ...inOrder, highlight }));
  assert.deepEqual(
    hits.map((hit) => offsets(inner(hit, "parts"))),
    [[0, 2], [0]],
  );
  assert.deepEqual(fragments(inner(hits[0], "parts")[1], "parts.name"), ["<em>steel</em> base"]);
  assert.deepEqual(hits[0].row.attributes, []);

  const byCount = sorted({ fieldSort: { fieldName: "parts.count", ...DESC } });
  const [paged] = await ask(nested("parts", ALL, { ...byCount, offset: 1, limit: 1 }));
  assert.deepEqual(offsets(inner(paged, "parts")), [1]);

  const large = nested("parts.screws", range("parts.screws.size", 5n), inOrder);
  const parts = inner((await ask(nested("parts", large, inOrder)))[0], "parts");
  assert.deepEqual([offsets(parts), offsets(inner(parts[0], "parts.screws"))], [[2], [1, 2]]);
});

tableTest("the parts of a parallel scan have each row of one snapshot once", {}, async (table) => {
  await table.fill(times(50, (id) => row(id, { n: BigInt(id) })));
  await table.on("createSearchIndex", { indexName: "main", schema: { fieldSchemas: [field("n", "LONG")] } });
  const { sessionId, splitsSize } = await table.on("computeSplits", {
    searchIndexSplitsOptions: { indexName: "main" },
  });
  await table.put(row(99, { n: 99n }));
  const scan = (more, session = sessionId) =>
    table.on("parallelScan", {
      indexName: "main",
      sessionId: session,
      columnToGet: returning("ALL_FROM_INDEX"),
      scanQuery: { query: range("n", 10n), limit: 4, maxParallel: splitsSize, ...more },
    });
  const found = [];
  for (let currentParallelId = 0; currentParallelId < splitsSize; currentParallelId++) {
    let token;
    do {
      const page = await scan({ currentParallelId, token });
      found.push(...page.rows.map((it) => Number(plain(it).n)));
      token = page.nextToken;
    } while (token.length > 0);
  }
  assert.deepEqual(
    found.sort((left, right) => left - right),
    times(40, (at) => at + 10),
  );
  assert.equal(await failure(scan({ currentParallelId: splitsSize })), INVALID);
  assert.equal(await failure(scan({}, Buffer.from("12345"))), "400 OTSSessionExpired");
});

test("a field that cannot be indexed is refused", async () => {
  const declare = (...fieldSchemas) =>
    failure(catalogue.on("createSearchIndex", { indexName: "bad", schema: { fieldSchemas } }));
  assert.equal(await declare(field("a", "LONG"), field("a", "TEXT")), INVALID);
  assert.equal(await declare(field("a", "VECTOR")), INVALID);
  assert.equal(await declare(field("a", "DATE", { dateFormats: ["EEE"] })), UNSUPPORTED);
});
