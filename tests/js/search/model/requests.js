// Random queries, sorts and aggregations, of every kind.

import { MODIFIERS } from "./queries.js";
import { typeOf } from "./rows.js";

const TOP = { text: ["title", "body"], keyword: ["tag"], number: ["n"], other: ["at", "done"] };
const NESTED = { text: ["parts.title"], keyword: ["parts.tag"], number: ["parts.n"], other: [] };
const ORDERED = ["tag", "n", "at", "done", "id", "parts.tag", "parts.n"];
const NUMERIC = ["n", "at", "parts.n"];
const FOLDS = ["multiply", "sum", "avg", "max", "min"];

const defined = (object) => Object.fromEntries(Object.entries(object).filter(([, it]) => it !== undefined));
const perhaps = (d, ...items) => d.maybe(() => d.pick(items));
const order = (d) => d.pick(["asc", "desc"]);
const words = (d, most) => d.some(1, most, d.word).join(" ");

const valueFor = (d, field) =>
  ({
    text: () => words(d, 2),
    keyword: d.tag,
    number: d.number,
    date: d.date,
    boolean: () => d.below(2) > 0,
  })[typeOf(field)]();

/** Off the grid that the rows' points are on, so that none is on an edge and no two are as far. */
const place = (d, lon = d.below(360)) => ({
  lat: d.below(120) - 60 + Math.PI / (4 + d.below(50)),
  lon: ((lon + Math.E / (3 + d.below(50))) % 360) - 180,
});

function oneOf(d, kinds, shared) {
  const kind = d.pick(Object.keys(kinds));
  return { [kind]: defined({ ...kinds[kind](), ...shared }) };
}

function scoreFunction(d, fields, filter) {
  const decays = [
    { field: d.pick(fields.number), origin: d.number(), scale: 8, offset: perhaps(d, 2) },
    { field: "at", origin: d.date(), scale: 2e10 },
    { field: "place", origin: place(d), scale: 5e6, offset: perhaps(d, 1e6) },
  ].slice(0, fields === TOP ? 3 : 1);
  const fieldValue = {
    field: d.pick(fields.number),
    factor: perhaps(d, 2, 0.5),
    modifier: perhaps(d, ...Object.keys(MODIFIERS)),
    missing: perhaps(d, 3),
  };
  const decay = { ...d.pick(decays), curve: perhaps(d, "gauss", "exp", "linear"), decay: perhaps(d, 0.3) };
  return { ...d.pick([{}, { fieldValue }, { decay }]), filter: d.maybe(filter), weight: perhaps(d, 0.5, 3) };
}

export function randomQuery(d, depth = 2, fields = TOP) {
  const inner = () => randomQuery(d, depth - 1, fields);
  const any = d.pick(Object.values(fields).flat());
  const ordered = d.pick([...fields.keyword, ...fields.number, ...fields.other]);
  const [text, spelt] = [d.pick(fields.text), d.pick([...fields.text, ...fields.keyword])];
  const letters = [...(typeOf(spelt) === "text" ? d.word() : d.tag())];
  const garbled = (...others) => letters.map((it) => (d.below(3) ? it : d.pick(others))).join("");
  const end = () => valueFor(d, ordered);
  const leaves = {
    matchAll: () => ({}),
    term: () => ({ field: any, value: valueFor(d, any) }),
    terms: () => ({ field: any, values: d.some(0, 5, () => valueFor(d, any)) }),
    match: () => ({
      field: d.pick([text, fields.text]),
      text: words(d, 4).toUpperCase(),
      ...d.pick([{}, { operator: "and" }, { minimumShouldMatch: 2 }]),
    }),
    phrase: () => ({ field: text, text: words(d, 3) }),
    prefix: () => ({ field: spelt, value: letters.slice(0, d.below(4)).join("") }),
    wildcard: () => ({ field: spelt, value: garbled("*", "?") }),
    fuzzy: () => ({ field: spelt, value: garbled("", "e", "es", "о"), distance: perhaps(d, 0, 1, 2) }),
    range: () => ({
      field: ordered,
      ...d.pick([{ gt: end() }, { lte: end() }, { gte: end(), lt: end() }]),
    }),
    exists: () => ({ field: fields === TOP ? d.pick([any, "place", "parts", "cosine"]) : any }),
  };
  const places = {
    geoBox: () => ({
      field: "place",
      topLeft: { ...place(d), lat: d.below(60) },
      bottomRight: { ...place(d), lat: -d.below(60) },
    }),
    geoDistance: () => ({ field: "place", center: place(d), meters: d.below(9_000_000) }),
    geoPolygon: (west = d.below(360)) => ({
      field: "place",
      points: d.some(3, 3, () => place(d, west + d.below(170))),
    }),
  };
  const clauses = () => d.maybe(() => (d.below(2) ? inner() : d.some(0, 3, inner)));
  const compounds = {
    bool: () => ({
      must: d.maybe(clauses),
      should: clauses(),
      filter: d.maybe(clauses),
      mustNot: d.maybe(clauses),
      minimumShouldMatch: d.maybe(() => perhaps(d, 0, 1, 2)),
    }),
    constantScore: () => ({ filter: inner() }),
    disMax: () => ({ queries: d.some(0, 3, inner), tieBreaker: perhaps(d, 0.3, 1) }),
    functionScore: () => ({
      query: d.maybe(inner),
      functions: d.some(0, 3, () => scoreFunction(d, fields, inner)),
      scoreMode: perhaps(d, ...FOLDS, "first"),
      boostMode: perhaps(d, ...FOLDS, "replace"),
      minScore: d.maybe(() => perhaps(d, 0.7313)),
      maxScore: d.pick([2.5, 1e4]),
    }),
  };
  const ofRows = {
    nested: () => ({
      path: "parts",
      query: randomQuery(d, depth - 1, NESTED),
      scoreMode: perhaps(d, "max", "avg", "min", "sum", "none"),
    }),
    nearest: () => ({
      field: d.pick(["cosine", "dotProduct", "euclidean"]),
      vector: d.vector(),
      k: perhaps(d, 1, 40),
      filter: d.maybe(inner),
      minScore: perhaps(d, 0.2313),
    }),
  };
  const [own, more] = depth > 0 && d.below(3) ? [compounds, ofRows] : [leaves, places];
  return oneOf(d, { ...own, ...(fields === TOP && more) }, { weight: d.maybe(() => perhaps(d, 0, 0.5, 3)) });
}

export function randomSort(d) {
  const term = (field = d.pick(ORDERED)) =>
    d.pick([
      field,
      { field, order: order(d), mode: perhaps(d, "min", "max", typeOf(field) === "keyword" ? "min" : "avg") },
      { field, order: "desc" },
      { field: d.pick(["$score", "$key"]), order: perhaps(d, "asc", "desc") },
      { field: "place", near: place(d), order: order(d) },
    ]);
  return d.maybe(() => (d.below(2) ? term() : d.some(1, 3, () => term())));
}

export const randomSelect = (d) => perhaps(d, [], ["title"], ["n", "parts", "unindexed"]);
export const randomCollapse = (d) => d.pick(ORDERED);

export function randomAggregations(d, depth = 2) {
  return Object.fromEntries(d.some(1, 2, (at) => [`a${at}`, randomAggregation(d, depth)]));
}

function randomAggregation(d, depth) {
  const [numeric, number] = [d.pick(NUMERIC), d.pick(["n", "parts.n"])];
  const statistic = (field) => () => ({ field, missing: d.maybe(() => valueFor(d, field)) });
  if (depth === 0 || d.below(3) === 0) {
    return oneOf(d, {
      min: statistic(numeric),
      max: statistic(numeric),
      avg: statistic(numeric),
      sum: statistic(number),
      count: () => ({ field: d.pick([...ORDERED, "body", "place", "cosine"]) }),
      distinctCount: () => ({ field: d.pick(ORDERED) }),
      percentiles: () => ({ field: numeric, percents: [0, d.below(100), 50, 100] }),
      topRows: () => ({ limit: perhaps(d, 3), sort: randomSort(d), select: randomSelect(d) }),
    });
  }
  const within = d.maybe(() => ({ ...randomAggregations(d, depth - 1), top: { max: { field: "n" } } }));
  const ranked = () => ({
    size: perhaps(d, 0, 3, 1000),
    minCount: perhaps(d, 2),
    sort: perhaps(d, { key: order(d) }, { count: order(d), key: "desc" }, within && { top: order(d) }),
  });
  const ranges = (end) => d.some(0, 3, () => defined({ from: d.maybe(end), to: d.maybe(end) }));
  const groupings = {
    groupByField: () => ({ field: d.pick(["tag", "n", "done", "parts.tag"]), ...ranked() }),
    groupByRange: () => ({ field: numeric, ranges: ranges(() => valueFor(d, numeric)) }),
    histogram: () => ({ field: number, interval: d.pick([2.5, 10]), offset: perhaps(d, 1, -4), ...ranked() }),
    dateHistogram: () => ({
      field: "at",
      interval: d.pick(["hour", "day", "week", "month", "quarter", "year", 1e10]),
      timeZone: perhaps(d, "+07:00", "-03:30"),
      offset: perhaps(d, 1500, -200_000_000),
      ...ranked(),
    }),
    groupByGeoDistance: () => ({ field: "place", origin: place(d), ranges: ranges(() => d.below(2e7)) }),
    groupByGeoGrid: () => ({ field: "place", precision: d.pick([1, 2, 12]), ...ranked() }),
    // The model would run an inner one's filters again for each group.
    ...(depth === 2 && { groupByFilter: () => ({ filters: d.some(0, 3, () => randomQuery(d, 1)) }) }),
  };
  return oneOf(d, groupings, { aggregations: within });
}
