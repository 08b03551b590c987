// Stored values as text, and back, with no loss of type.

import { Double, Guid, PreciseDate } from "tabletide/full";

/** @typedef {import("tabletide").Value} Value */
/** @typedef {keyof typeof PARSERS} Type */

const DATE =
  /^((?:\d{4}|[+-]\d{6})-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::(\d\d)(?:\.(\d{1,7}))?)?(Z|[+-]\d\d:\d\d)?)?$/;

/** @type {(expected: string) => never} */
function refuse(expected) {
  throw new Error(`expected ${expected}`);
}

/** @type {(text: string) => number} */
function parseNumber(text) {
  const number = Number(text);
  return text === "" || (Number.isNaN(number) && text !== "NaN") ? refuse("a number") : number;
}

/** With no zone, it is UTC, as the console shows it. @type {(text: string) => Date} */
function parseDate(text) {
  const [, day, time = "00:00", seconds = "00", fraction = "", zone = "Z"] = DATE.exec(text) ?? [];
  const ticks = fraction.padEnd(7, "0");
  const milliseconds = Date.parse(`${day}T${time}:${seconds}.${ticks.slice(0, 3)}${zone}`);
  // Date.parse would turn 30 February into a day of March.
  if (!day || Number.isNaN(milliseconds) || !new Date(`${day}T00:00Z`).toISOString().startsWith(day)) {
    refuse("a date such as 2027-01-04 or 2027-01-04T09:30:00Z");
  }
  return new PreciseDate(milliseconds, Number(ticks.slice(3)));
}

/** @satisfies {Record<string, (text: string) => Value>} */
const PARSERS = {
  string: (text) => text,
  number: parseNumber,
  double: (text) => new Double(parseNumber(text)),
  bigint: (text) => (/^-?\d+$/.test(text) ? BigInt(text) : refuse("a whole number")),
  boolean: (text) => (text === "true" || text === "false" ? text === "true" : refuse("true or false")),
  date: parseDate,
  guid: (text) => new Guid(text),
  binary: (text) =>
    /^([0-9a-f]{2})*$/i.test(text)
      ? Uint8Array.from(text.match(/../g) ?? [], (pair) => parseInt(pair, 16))
      : refuse("pairs of hexadecimal digits"),
  json: /** @type {(text: string) => Value} */ ((text) => untagged(JSON.parse(text))),
  null: () => null,
};

export const TYPES = /** @type {Type[]} */ (Object.keys(PARSERS));

/** @type {Record<import("tabletide").KeyType, Type>} */
export const KEY_TYPES = { string: "string", integer: "bigint", autoIncrement: "bigint", binary: "binary" };

/** @type {(value: Value) => Type} */
export function typeOf(value) {
  if (value === null) return "null";
  if (typeof value === "number") return Object.is(value | 0, value) ? "number" : "double";
  if (typeof value !== "object") return /** @type {Type} */ (typeof value);
  if (value instanceof Double) return "double";
  if (value instanceof Date) return "date";
  if (value instanceof Guid) return "guid";
  return value instanceof Uint8Array ? "binary" : "json";
}

/**
 * Writes what JSON lacks as `{ "$type": text }`. A field's own leading `$` is doubled.
 * @param {Value} value
 * @returns {unknown}
 */
function tagged(value) {
  const type = typeOf(value);
  if (Array.isArray(value)) return value.map(tagged);
  if (type === "json") {
    const fields = Object.entries(/** @type {object} */ (value));
    return Object.fromEntries(fields.map(([name, inner]) => [name.replace(/^\$/, "$$$$"), tagged(inner)]));
  }
  const isPlain =
    typeof value === "number"
      ? Number.isFinite(value) && !Object.is(value, -0)
      : ["string", "boolean", "null"].includes(type);
  return isPlain ? value : { [`$${type}`]: toText(value) };
}

/** @type {(json: any) => Value} */
function untagged(json) {
  if (json === null || typeof json !== "object") return json;
  if (Array.isArray(json)) return json.map(untagged);
  const fields = Object.entries(json);
  const type = fields.length === 1 && TYPES.find((name) => fields[0][0] === `$${name}`);
  if (type) return fromText(String(fields[0][1]), type, `$${type}`);
  return Object.fromEntries(fields.map(([name, inner]) => [name.replace(/^\$\$/, "$$"), untagged(inner)]));
}

/** @type {(value: Value) => string} */
export function toText(value) {
  if (value instanceof Date) {
    const ticks = value instanceof PreciseDate && value.ticks ? String(value.ticks).padStart(4, "0") : "";
    return value.toISOString().replace("Z", `${ticks}Z`).replace(".000Z", "Z").replace("T00:00:00Z", "");
  }
  if (value instanceof Uint8Array)
    return Array.from(value, (byte) => byte.toString(16).padStart(2, "0")).join("");
  if (typeOf(value) === "json") return JSON.stringify(tagged(value));
  return Object.is(value?.valueOf(), -0) ? "-0" : String(value);
}

/**
 * @param {string} text
 * @param {string} type
 * @param {string} label Names the value in an error.
 * @returns {Value}
 */
export function fromText(text, type, label) {
  try {
    return PARSERS[/** @type {Type} */ (type)](type === "string" ? text : text.trim());
  } catch (cause) {
    throw new Error(`${label}: ${/** @type {Error} */ (cause).message}`, { cause });
  }
}
