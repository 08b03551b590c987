// Sorting, projection and aggregations by brute force. A hit is `{ document, score }`.

import { geohash, meters } from "./geo.js";
import { evaluate } from "./queries.js";
import { FOLDS, compare, compareKeys, sum, typeOf, valuesByRow } from "./rows.js";

/** What is missing comes last in either direction. */
function compareIn(order, left, right) {
  if (left === null || right === null) return (left === null) - (right === null);
  return compare(left, right) * (order === "desc" ? -1 : 1);
}

/** `hits` are in key order, which breaks ties. */
export function sorted(hits, sort = "$score") {
  const terms = [sort].flat().map((term) => (typeof term === "string" ? { field: term } : term));
  const orders = terms.map(({ field, order }) => order ?? (field === "$score" ? "desc" : "asc"));
  const sortValues = ({ document, score }, place) =>
    terms.map(({ field, mode, near }, at) => {
      if (field.startsWith("$")) return field === "$score" ? score : place;
      const values = valuesByRow(document, field).map((it) => (near ? meters(near, it) : it));
      return values.length ? FOLDS[mode ?? (orders[at] === "desc" && !near ? "max" : "min")](values) : null;
    });
  return hits
    .toSorted((left, right) => compareKeys(left.document.row, right.document.row))
    .map((hit, place) => [hit, sortValues(hit, place)])
    .sort(([, left], [, right]) =>
      orders.reduce((found, order, at) => found || compareIn(order, left[at], right[at]), 0),
    )
    .map(([hit]) => hit);
}

export function collapsed(hits, field) {
  const seen = new Set();
  return hits.filter(({ document }) => {
    const values = valuesByRow(document, field);
    const group = values.length ? FOLDS.min(values).valueOf() : null;
    return !seen.has(group) && seen.add(group);
  });
}

export const projected = ({ row }, select) =>
  Object.fromEntries(
    Object.entries(row).filter(([name]) => !select || ["p", "id", ...select].includes(name)),
  );

/** `documents` are all of the table's, which a filter's scores and neighbours depend on. */
export function aggregate(aggregations = {}, hits, documents) {
  const one = ([[kind, options]]) =>
    kind in METRICS ? METRICS[kind](options, hits) : groups(kind, options, hits, documents);
  return Object.fromEntries(
    Object.entries(aggregations).map(([name, it]) => [name, one(Object.entries(it))]),
  );
}

const typed = (field, number) => (typeOf(field) === "date" ? new Date(number) : number);

const valuesOf = ({ field, missing = [] }, hits) =>
  hits.map(({ document }) => valuesByRow(document, field)).flatMap((own) => (own.length ? own : missing));

const statistic = (fold) => (options, hits) => {
  const values = valuesOf(options, hits);
  return values.length ? typed(options.field, fold(values)) : null;
};

const METRICS = {
  min: statistic(FOLDS.min),
  max: statistic(FOLDS.max),
  avg: statistic(FOLDS.avg),
  sum: (options, hits) => sum(valuesOf(options, hits)),
  count: ({ field }, hits) => hits.filter(({ document }) => valuesByRow(document, field).length).length,
  distinctCount: (options, hits) => new Set(valuesOf(options, hits).map((it) => it.valueOf())).size,
  percentiles(options, hits) {
    const values = valuesOf(options, hits).map(Number).sort(compare);
    return options.percents.map((percent) => {
      const rank = (percent / 100) * (values.length - 1);
      const [low, high] = [values[Math.floor(rank)], values[Math.ceil(rank)]];
      return values.length ? typed(options.field, low + (high - low) * (rank % 1)) : null;
    });
  },
  topRows: ({ limit = 1, sort, select }, hits) =>
    sorted(hits, sort)
      .slice(0, limit)
      .map(({ document }) => projected(document, select)),
};

function calendarStart(date, { interval, timeZone = "Z", offset = 0 }) {
  const shift = -Date.parse(`1970-01-01T00:00${timeZone}`) - offset;
  const local = new Date(+date + shift);
  const [year, month, day] = [local.getUTCFullYear(), local.getUTCMonth(), local.getUTCDate()];
  const starts = {
    year: [year, 0],
    quarter: [year, month - (month % 3)],
    month: [year, month],
    week: [year, month, day - ((local.getUTCDay() + 6) % 7)],
    day: [year, month, day],
    hour: [year, month, day, local.getUTCHours()],
  }[interval];
  return new Date((starts ? Date.UTC(...starts) : Math.floor(local / interval) * interval) - shift);
}

const KEYS = {
  groupByField: (value) => value,
  histogram: (value, { interval, offset = 0 }) => Math.floor((value - offset) / interval) * interval + offset,
  dateHistogram: calendarStart,
  groupByGeoGrid: (point, { precision }) => geohash(point, precision),
};

function groups(kind, options, hits, documents) {
  const { field, origin, filters, ranges, aggregations } = options;
  const group = (name, own) => ({ ...name, count: own.length, ...aggregate(aggregations, own, documents) });
  const having = (passes) => hits.filter(({ document }) => passes(document));
  if (filters) {
    return filters.map((filter) => {
      const scores = evaluate(filter, documents);
      const passing = new Set(documents.filter((_, at) => scores[at] !== undefined));
      return group(
        {},
        having((document) => passing.has(document)),
      );
    });
  }
  if (ranges) {
    const isIn = ({ from, to }, value) => !(value < from || value >= to);
    return ranges.map((range) =>
      group(
        range,
        having((it) => valuesByRow(it, field).some((own) => isIn(range, origin ? meters(origin, own) : own))),
      ),
    );
  }
  const byKey = new Map();
  for (const hit of hits) {
    for (const key of valuesByRow(hit.document, field).map((value) => KEYS[kind](value, options))) {
      if (!byKey.has(key.valueOf())) byKey.set(key.valueOf(), { key, own: new Set() });
      byKey.get(key.valueOf()).own.add(hit);
    }
  }
  const isRanked = kind.startsWith("groupBy");
  const { minCount = 0, size = isRanked ? 10 : Infinity, sort = isRanked ? { count: "desc" } : {} } = options;
  const order = [...Object.entries(sort), ["key", "asc"]];
  return [...byKey.values()]
    .map(({ key, own }) => group({ key }, [...own]))
    .filter(({ count }) => count >= minCount)
    .sort((left, right) =>
      order.reduce((found, [by, way]) => found || compareIn(way, left[by], right[by]), 0),
    )
    .slice(0, size);
}
