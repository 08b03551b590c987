// Every query by brute force. Each gives a score for each document, or `undefined` where it does not match.

import { isInBox, isInTriangle, meters } from "./geo.js";
import { FOLDS, sum, typeOf, wordsOf } from "./rows.js";

const list = (items) => [items ?? []].flat();
const isHit = (score) => score !== undefined;
const hitsAt = (columns, at) => columns.map((scores) => scores[at]).filter(isHit);
const where = (documents, field, passes) => documents.map((it) => (it[field].some(passes) ? 1 : undefined));

/** `documents` are in key order. */
export function evaluate(query, documents) {
  const [[kind, options]] = Object.entries(query);
  return KINDS[kind](options, documents).map((score) => score && score * (options.weight ?? 1));
}

/** `frequency` is given one text's words. */
function bm25(documents, field, frequency) {
  const frequencies = documents.map((it) => sum(it[field].map(frequency)));
  const lengths = documents.map((it) => sum(it[field].map((words) => words.length)));
  const [count, matching] = [documents.filter((it) => it[field].length), frequencies.filter(Boolean)].map(
    ({ length }) => length,
  );
  const [rarity, average] = [Math.log(1 + (count - matching + 0.5) / (matching + 0.5)), sum(lengths) / count];
  return frequencies.map((times, at) =>
    times ? (rarity * times * 2.2) / (times + 1.2 * (0.25 + (0.75 * lengths[at]) / average)) : undefined,
  );
}

const phrase = (documents, field, wanted) =>
  bm25(documents, field, (words) =>
    sum(words.map((_, start) => wanted.every((word, at) => words[start + at] === word))),
  );

const selecting = (documents, field, worth) =>
  typeOf(field) === "text"
    ? bm25(documents, field, (words) => sum(words.map(worth)))
    : where(documents, field, worth);

const unite = (documents, columns, least = 1) =>
  documents.map((_, at) => (hitsAt(columns, at).length >= least ? sum(hitsAt(columns, at)) : undefined));

function edits(from, to) {
  let above = [0, ...[...to].map((_, at) => at + 1)];
  for (const letter of from) {
    const line = [above[0] + 1];
    [...to].forEach((other, at) =>
      line.push(Math.min(line[at] + 1, above[at + 1] + 1, above[at] + (letter === other ? 0 : 1))),
    );
    above = line;
  }
  return above.at(-1);
}

export const MODIFIERS = {
  none: (it) => it,
  log: Math.log10,
  log1p: (it) => Math.log10(1 + it),
  log2p: (it) => Math.log10(2 + it),
  ln: Math.log,
  ln1p: Math.log1p,
  ln2p: (it) => Math.log(2 + it),
  square: (it) => it * it,
  sqrt: Math.sqrt,
  reciprocal: (it) => 1 / it,
};

function functionValue({ fieldValue, decay }, document) {
  if (fieldValue) {
    const { field, factor = 1, modifier = "none", missing } = fieldValue;
    const value = document[field][0] ?? missing;
    return value === undefined ? undefined : MODIFIERS[modifier](factor * value);
  }
  if (!decay || document[decay.field].length === 0) return 1;
  const { field, origin, scale, offset = 0, curve = "gauss", decay: atScale = 0.5 } = decay;
  const distances = document[field].map((it) => (it.lat ? meters(origin, it) : Math.abs(it - origin)));
  const scales = Math.max(0, FOLDS.min(distances) - offset) / scale;
  return { gauss: atScale ** (scales ** 2), exp: atScale ** scales, linear: 1 - scales * (1 - atScale) }[
    curve
  ];
}

const dot = (one, other) => sum(one.map((part, at) => part * other[at]));
const length = (vector) => Math.sqrt(dot(vector, vector));
const SIMILARITY = {
  cosine: (one, other) => (1 + (dot(one, other) / (length(one) * length(other)) || 0)) / 2,
  dotProduct: (one, other) => (1 + dot(one, other)) / 2,
  euclidean: (one, other) => 1 / (1 + sum(one.map((part, at) => (part - other[at]) ** 2))),
};

const KINDS = {
  matchAll: (_, documents) => documents.map(() => 1),
  term: ({ field, value }, documents) => KINDS.terms({ field, values: [value] }, documents),
  terms({ field, values }, documents) {
    if (typeOf(field) !== "text")
      return where(documents, field, (own) => values.some((value) => value.valueOf() === own.valueOf()));
    const columns = [...new Set(values)].map((text) => phrase(documents, field, wordsOf(text)));
    return unite(documents, columns);
  },
  match({ field, text, operator, minimumShouldMatch }, documents) {
    const inAnyField = (word) =>
      unite(
        documents,
        list(field).map((each) => phrase(documents, each, [word])),
      );
    const columns = [...new Set(wordsOf(text))].map(inAnyField);
    return unite(documents, columns, operator === "and" ? columns.length : minimumShouldMatch);
  },
  phrase: ({ field, text }, documents) => phrase(documents, field, wordsOf(text)),
  prefix: ({ field, value }, documents) => selecting(documents, field, (term) => term.startsWith(value)),
  wildcard({ field, value }, documents) {
    const pattern = new RegExp(`^${value.replaceAll("?", ".").replaceAll("*", ".*")}$`, "u");
    return selecting(documents, field, (term) => pattern.test(term));
  },
  fuzzy({ field, value, distance = Math.min(2, Math.floor([...value].length / 3)) }, documents) {
    const known = new Map();
    return selecting(documents, field, (term) => {
      if (!known.has(term)) known.set(term, edits(value, term));
      return known.get(term) <= distance ? 2 ** -known.get(term) : 0;
    });
  },
  range: ({ field, gt, gte, lt, lte }, documents) =>
    where(documents, field, (it) => !(it <= gt || it < gte || it >= lt || it > lte)),
  exists: ({ field }, documents) => where(documents, field, () => true),
  bool(options, documents) {
    const [must, should, filter, mustNot] = ["must", "should", "filter", "mustNot"].map((name) =>
      list(options[name]).map((query) => evaluate(query, documents)),
    );
    const required = [...must, ...filter];
    const least = options.minimumShouldMatch ?? +(should.length > 0 && required.length === 0);
    const matches = (at) =>
      hitsAt(required, at).length === required.length &&
      hitsAt(should, at).length >= least &&
      hitsAt(mustNot, at).length === 0;
    return documents.map((_, at) => (matches(at) ? sum(hitsAt([...must, ...should], at)) : undefined));
  },
  constantScore: ({ filter }, documents) => evaluate(filter, documents).map((it) => (isHit(it) ? 1 : it)),
  disMax({ queries, tieBreaker = 0 }, documents) {
    const columns = queries.map((query) => evaluate(query, documents));
    return documents.map((_, at) => {
      const scores = hitsAt(columns, at);
      return scores.length ? (1 - tieBreaker) * FOLDS.max(scores) + tieBreaker * sum(scores) : undefined;
    });
  },
  functionScore(options, documents) {
    const { query = { matchAll: {} }, scoreMode = "multiply", boostMode = "multiply" } = options;
    const columns = options.functions.map((each) =>
      evaluate(each.filter ?? { matchAll: {} }, documents).map((passes, at) => {
        const value = isHit(passes) ? functionValue(each, documents[at]) : undefined;
        return isHit(value) ? Math.min(Math.max(value * (each.weight ?? 1) || 0, 0), 3.4e38) : undefined;
      }),
    );
    return evaluate(query, documents).map((own, at) => {
      const values = hitsAt(columns, at);
      const score = values.length ? FOLDS[boostMode]([own, FOLDS[scoreMode](values)]) : own;
      const capped = Math.min(Math.max(score, 0), options.maxScore ?? Infinity);
      return isHit(own) && capped >= (options.minScore ?? 0) ? capped : undefined;
    });
  },
  nested({ path, query, scoreMode = "max" }, documents) {
    const objects = documents.flatMap((it) => it[path]);
    const scores = new Map(evaluate(query, objects).map((score, at) => [objects[at], score]));
    return documents.map((it) => {
      const own = it[path].map((object) => scores.get(object)).filter(isHit);
      return own.length ? FOLDS[scoreMode](own) : undefined;
    });
  },
  geoBox: (box, documents) => where(documents, box.field, (point) => isInBox(point, box)),
  geoDistance: (circle, documents) =>
    where(documents, circle.field, (point) => meters(circle.center, point) <= circle.meters),
  geoPolygon: ({ field, points }, documents) =>
    where(documents, field, (point) => isInTriangle(point, points)),
  nearest({ field, vector, k = 10, filter = { matchAll: {} }, minScore = -Infinity }, documents) {
    const similarity = (own) => Math.fround(SIMILARITY[field](vector, own));
    const best = evaluate(filter, documents)
      .map((passes, at) => [
        at,
        isHit(passes) ? Math.max(...documents[at][field].map(similarity)) : -Infinity,
      ])
      .filter(([, score]) => score > minScore)
      .sort((left, right) => right[1] - left[1]);
    const scores = new Map(best.slice(0, k));
    return documents.map((_, at) => scores.get(at));
  },
};
