// Random entities and filters, and what the filters mean.

import { padded, times, typed } from "./wire.js";

const guid = (digit) => `${digit}0000000-0000-0000-0000-000000000000`;
const of = (type, values, literal, json = (value) => value) =>
  values.map((value) => ({ type, value, literal: literal(value), json: json(value) }));
const text = (value) => `'${value.replaceAll("'", "''")}'`;
const TIMES = [
  "1601-01-01T00:00:00.0000000Z",
  "2020-01-01T00:00:00.0000000Z",
  "2020-01-01T00:00:00.0000001Z",
];

/** Within a type, and between numbers, JavaScript's `<` orders these as Azure does. */
const VALUES = [
  ...of("String", ["", "1", "a", "a'", "B", "😀", "～"], text),
  ...of("Int32", [-1, 0, 1, 2], String),
  ...of("Int64", [-1n, 1n, 2n ** 53n, 2n ** 53n + 1n], (value) => `${value}L`, String),
  ...of("Double", [-1, 0, 1, 1.5], (value) => value.toFixed(1)),
  ...of("Boolean", [false, true], String),
  ...of("DateTime", TIMES, (value) => `datetime'${value}'`),
  ...of("Guid", [guid(1), guid(2)], (value) => `guid'${value}'`),
  ...of(
    "Binary",
    ["00", "0001", "ff"],
    (value) => `X'${value}'`,
    (value) => Buffer.from(value, "hex").toString("base64"),
  ),
];
const KEYS = {
  PartitionKey: of("String", ["", "a", "ab", "😀", "～"], text),
  RowKey: of("String", times(30, padded), text),
};
const COLUMNS = { ...KEYS, a: VALUES, b: VALUES, n: VALUES.filter(({ type }) => /Int|Double/.test(type)) };
const OPERATORS = { eq: [0], ne: [-1, 1], gt: [1], ge: [0, 1], lt: [-1], le: [-1, 0] };

/** In key order. */
export function entities({ below, pick }) {
  const cells = () =>
    Object.fromEntries(["a", "b", "n"].filter(() => below(5)).map((name) => [name, pick(COLUMNS[name])]));
  return KEYS.PartitionKey.flatMap((PartitionKey) =>
    KEYS.RowKey.map((RowKey) => ({ PartitionKey, RowKey, ...cells() })),
  );
}

export const toWire = (entity) =>
  Object.assign({}, ...Object.entries(entity).map(([name, { type, json }]) => typed(name, type, json)));

function comparison({ below, pick }) {
  const [name, operator] = [pick(Object.keys(COLUMNS)), pick(["eq", ...Object.keys(OPERATORS)])];
  const { type, value, literal } = pick(below(10) ? COLUMNS[name] : VALUES);
  const isComparable = (cell) => cell?.type === type || (type === "Int32" && /Int64|Double/.test(cell?.type));
  const order = (cell) => Number(cell.value > value) - Number(cell.value < value);
  return {
    text: `${name} ${operator} ${literal}`,
    holds: (entity) => isComparable(entity[name]) && OPERATORS[operator].includes(order(entity[name])),
  };
}

/** It has parentheses only where precedence needs them. */
export function filter(random, depth = 3) {
  const kind = depth && random.pick(["and", "and", "or", "or", "not", ""]);
  if (!kind) return comparison(random);
  const parts = times(kind === "not" ? 1 : 2, () => filter(random, depth - 1));
  if (kind === "not") return { text: `not (${parts[0].text})`, holds: (entity) => !parts[0].holds(entity) };
  return {
    kind,
    text: parts
      .map((part) => (kind === "and" && part.kind === "or" ? `(${part.text})` : part.text))
      .join(` ${kind} `),
    holds: (entity) => parts[kind === "and" ? "every" : "some"]((part) => part.holds(entity)),
  };
}
