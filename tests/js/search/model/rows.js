// The model's index, and random rows for it. Values come from small sets, so that ties are common.

import { random, times } from "../../behaviour/support.js";

export const FIELDS = {
  id: "number",
  title: "text",
  body: "text",
  tag: "keyword",
  n: "number",
  done: "boolean",
  at: "date",
  place: "geoPoint",
  cosine: { type: "vector", dimensions: 3, column: "vector" },
  dotProduct: { type: "vector", dimensions: 3, column: "vector", metric: "dotProduct" },
  euclidean: { type: "vector", dimensions: 3, column: "vector", metric: "euclidean" },
  parts: { type: "nested", fields: { title: "text", tag: "keyword", n: "number" } },
};
export const PARTITIONS = ["a", "b", "c", "d"];

const WORDS = "valve valves value pump pumps lump leak leaks lead seal steal a ab насос насосы".split(" ");
// The last two are in one order as UTF-16, and in the other as UTF-8.
const TAGS = ["", "red", "Red", "read", "reed", "green", "blue sky", "\u{1F600}", "\uFF21"];

export function dice(seed) {
  const below = random(seed);
  const pick = (items) => items[below(items.length)];
  return {
    below,
    pick,
    maybe: (make) => (below(2) ? make() : undefined),
    some: (least, most, make) => times(least + below(most - least + 1), make),
    // The rare words fill several blocks of a dictionary.
    word: () => (below(6) ? pick(WORDS) : `w${below(3000)}`),
    tag: () => (below(6) ? pick(TAGS) : `t${below(3000)}`),
    number: () => (below(81) - 20) / 2,
    date: () => new Date((below(4000) - 2000) * 25_200_000),
    point: () => ({ lat: below(120) - 60 + 0.25, lon: below(360) - 180 + 0.25 }),
    vector: () => times(3, () => below(9) - 4),
  };
}

/** Mostly one value, and otherwise an array, `null`, a value of the wrong type or no column. */
function columns(d, makers) {
  const value = (make, wrong) =>
    d.below(4) ? make() : d.pick([d.some(0, 3, make), d.some(2, 3, make), [make(), wrong], null, wrong]);
  return Object.fromEntries(
    Object.entries(makers)
      .filter(() => d.below(5))
      .map(([name, [make, wrong]]) => [name, value(make, wrong)]),
  );
}

export function randomColumns(d) {
  const text = (most) => [() => d.some(0, most, d.word).join(d.pick([" ", ", "])), 7];
  const shared = { title: text(4), tag: [d.tag, 7], n: [d.number, "7"] };
  return columns(d, {
    ...shared,
    body: text(12),
    done: [() => d.below(2) === 1, 1],
    at: [d.date, 7],
    place: [d.point, "nowhere"],
    vector: [d.vector, "1,2,3"],
    parts: [() => columns(d, shared), 7],
    unindexed: [d.number, "7"],
  });
}

const TAKES = {
  text: (value) => typeof value === "string",
  keyword: (value) => typeof value === "string",
  number: (value) => typeof value === "number",
  boolean: (value) => typeof value === "boolean",
  date: (value) => value instanceof Date,
  geoPoint: (value) => typeof value === "object",
  vector: Array.isArray,
  nested: (value) => typeof value === "object",
};

export const typeOf = (field) => {
  const declared = FIELDS[field.replace("parts.", "")];
  return declared.type ?? declared;
};

/** What the index should hold of a row or a nested object, by field. A text is its list of words. */
export function indexed(row, fields = FIELDS, prefix = "") {
  const document = { row };
  for (const [name, declared] of Object.entries(fields)) {
    const [type, value] = [typeOf(name), row[declared.column ?? name] ?? []];
    const isOne = !Array.isArray(value) || (type === "vector" && typeof value[0] === "number");
    let values = (isOne ? [value] : value).filter(TAKES[type]);
    if (type === "text") values = values.map(wordsOf);
    if (type === "nested") values = values.map((part) => indexed(part, declared.fields, `${name}.`));
    document[prefix + name] = values;
  }
  return document;
}

export const wordsOf = (text) => text.toLowerCase().match(/[\p{L}\d]+/gu) ?? [];

/** Sorts and aggregations take the values of all nested objects as the row's. */
export const valuesByRow = (document, field) =>
  document[field] ?? document.parts.flatMap((part) => part[field]);

export const compare = (left, right) => (left < right ? -1 : left > right ? 1 : 0);
export const compareKeys = (left, right) => compare(left.p, right.p) || left.id - right.id;
export const sum = (numbers) => numbers.reduce((all, number) => all + +number, 0);

export const FOLDS = {
  sum,
  avg: (numbers) => sum(numbers) / numbers.length,
  min: (values) => values.reduce((best, value) => (value < best ? value : best)),
  max: (values) => values.reduce((best, value) => (value > best ? value : best)),
  multiply: (numbers) => numbers.reduce((all, number) => all * number),
  first: (numbers) => numbers[0],
  replace: (numbers) => numbers.at(-1),
  none: () => 0,
};
