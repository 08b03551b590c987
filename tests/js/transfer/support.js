import { assert } from "chai";

import { random, row, times } from "../behaviour/support.js";

export const bytesOf = async (stream) => new Uint8Array(await new Response(stream).arrayBuffer());
/** Without a byte order mark. */
export const textOf = (stream) => new Response(stream).text();

/** Reads a stream to its end, and calls `between` after each chunk. */
export async function drain(stream, between) {
  const chunks = [];
  for await (const chunk of stream) await between(chunks.push(chunk));
  return new Blob(chunks);
}

/** Rows of a kilobyte that hardly compress. */
export function bulk(count) {
  const next = random(1);
  return times(count, (id) => row(id, { text: times(200, () => next(36 ** 5).toString(36)).join("") }));
}

/** Tells apart what a deep comparison does not, such as a date's ticks. */
function spelt(value) {
  if (typeof value === "string") return JSON.stringify(value);
  if (value === null || typeof value !== "object")
    return Object.is(value, -0) ? "-0" : `${typeof value} ${value}`;
  if (value instanceof Date) return `date ${value.getTime()} ${value.ticks ?? 0}`;
  if (Array.isArray(value)) return `[${value.map(spelt)}]`;
  if (Object.getPrototypeOf(value) !== Object.prototype) return `${value.constructor.name} ${value}`;
  const names = Object.keys(value).sort();
  return `{${names.map((name) => `${JSON.stringify(name)}: ${spelt(value[name])}`)}}`;
}

export function assertSameRows(found, wanted, message = "") {
  for (const [at, each] of wanted.entries()) assert.equal(spelt(found[at]), spelt(each), message);
  assert.lengthOf(found, wanted.length, message);
}

export const edgeValues = ({ Double, Guid, PreciseDate }) => [
  ...["", " ", " padded ", "007", "1.5", "1,234", "1e5", "true", "null", "2027-01-02", "01/02/2027", "ms:5"],
  ...['a "b", c', "a\r\nb\n", "\r", "=1+1", "'=1", "'", "a;-b\t@c", "\ufeffx", "\0", "żółć 😀", "[1]"],
  ...[0, -0, -1, 1.5, 1.234, 0.1 + 0.2, 2 ** 31, 2 ** 53, 2 ** 53 + 2, 2 ** 63, 1e21, 1e-7, 5e-324],
  ...[Number.MAX_VALUE, NaN, Infinity, -Infinity, new Double(5), 0n, 5n, 2n ** 63n - 1n, -(2n ** 63n)],
  ...[true, false, null, new Uint8Array(), Uint8Array.of(0xf8, 0, 255)],
  ...[0, -1, 1_800_000_000_123, 8.64e15, -8.64e15, -6e13].map((time) => new Date(time)),
  ...[new PreciseDate(1_800_000_000_123, 4567), new Guid("c9da6455-213d-42c9-9a79-3e9149a57833")],
  ...[[], {}, [1, "a", [null, 5n]], { b: new Date(5), a: { c: NaN } }, { $date: "x" }, { $object: { a: 1 } }],
];

/** Columns of one kind of value each, and one of all kinds. Any may be missing from a row. */
export function randomRows(tabletide, seed, count) {
  const [next, edges] = [random(seed), edgeValues(tabletide)];
  const pick = (items) => items[next(items.length)];
  const bytes = (length) => Uint8Array.from(times(length, () => next(256)));
  const text = () => times(next(6), () => pick([...`ab01 .,;|\t\r\n"'=+-@é😀`])).join("");
  const makers = {
    text,
    digits: () => times(1 + next(4), () => next(10)).join(""),
    whole: () => next(2e6) - 1e6,
    price: () => next(1e5) / 1000,
    double: () => new Float64Array(bytes(8).buffer)[0],
    big: () => new BigInt64Array(bytes(8).buffer)[0],
    date: () => new Date((next(2e6) - 1e6) * 12_345_678),
    flag: () => next(2) === 0,
    bytes: () => bytes(next(5)),
    nested: () => ({ [text()]: times(next(3), () => pick(edges)) }),
    mixed: () => pick(edges),
  };
  const some = () => Object.entries(makers).filter(() => next(4) > 0);
  return times(count, (id) => ({
    p: text(),
    id: id - 3,
    ...Object.fromEntries(some().map(([name, make]) => [name, make()])),
  }));
}
