// Asks a table one random question, and compares its answers with the model's.

import assert from "node:assert/strict";

import { evaluate } from "./queries.js";
import { randomAggregations, randomCollapse, randomQuery, randomSelect, randomSort } from "./requests.js";
import { aggregate, collapsed, projected, sorted } from "./results.js";

const MOST_PAGES = 4;

/** Gives the hits with the table's own scores: they are 32-bit, and the order of near ties is theirs. */
async function checkScores(table, query, documents) {
  const scores = evaluate(query, documents);
  const expected = documents
    .map((document, at) => ({ document, score: scores[at] }))
    .filter(({ score }) => score !== undefined);
  const { hits } = await table.search({ query, sort: "$key", limit: 10_000, select: [] });
  const name = ({ p, id }) => p + id;
  assert.deepEqual(
    hits.map(({ row }) => name(row)),
    expected.map(({ document }) => name(document.row)),
  );
  return expected.map(({ document, score }, at) => {
    const isNear = Math.abs(hits[at].score - score) <= 1e-4 * (1 + Math.abs(score));
    assert.ok(isNear, `${name(document.row)} scores ${hits[at].score}, not ${score}`);
    return { document, score: hits[at].score };
  });
}

async function checkPages(table, { offset = 0, ...options }, hits) {
  const { sort, collapse, select, limit } = options;
  const ranked = collapse ? collapsed(sorted(hits, sort), collapse) : sorted(hits, sort);
  let [start, next] = [offset, { offset }];
  for (let pages = 0; next && pages < MOST_PAGES; pages++) {
    const page = await table.search({ ...options, ...next, count: true });
    const expected = ranked.slice(start, (start += limit));
    assert.deepEqual(
      page.hits,
      expected.map(({ document, score }) => ({ row: projected(document, select), score })),
    );
    assert.equal(page.total, hits.length);
    assert.equal("token" in page, !collapse && start < ranked.length);
    next = page.token && { token: page.token };
  }
}

/** `documents` are what `table` should have, in key order. */
export async function checkRandomSearch(d, table, documents) {
  const [query, aggregations] = [randomQuery(d), randomAggregations(d)];
  const paging = {
    sort: randomSort(d),
    select: randomSelect(d),
    limit: d.pick([1, 7, 40]),
    offset: d.maybe(() => d.below(30)),
    collapse: d.below(4) ? undefined : randomCollapse(d),
  };
  try {
    const hits = await checkScores(table, query, documents);
    await checkPages(table, { query, ...paging }, hits);
    const answer = await table.search({ query, aggregations, limit: 0 });
    assert.deepEqual(answer, { hits: [], aggregations: aggregate(aggregations, hits, documents) });
  } catch (cause) {
    throw new Error(`for ${JSON.stringify({ query, ...paging, aggregations })}`, { cause });
  }
}
