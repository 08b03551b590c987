// Packs a call's arguments into the bytes that `model/parse` reads.
//
// Nothing is judged here. What cannot be encoded is replaced by a description of it, and the engine
// refuses that with the right code and column.

import { TabletideError } from "./errors.js";
import { Tag } from "./tags.js";
import { Double, Guid, PreciseDate, isInt32 } from "./values.js";

// These two lie above the engine's limits. They only stop the work early.
const VALUE_BYTES = 4 << 20;
const NESTING = 110;
const REQUEST_BYTES = 512 << 20;
const HEADER_BYTES = 5;
/** A larger buffer goes with its request. */
const KEPT_BYTES = 64 << 10;
/** A call to `encodeInto` costs Chromium as much as a loop over this many characters. */
const LONG_TEXT = 400;

const encoder = new TextEncoder();
export const LONE_SURROGATE = /\p{Surrogate}/u;

/** The buffer of a large request that has ended. Memory that is new costs more than packing into it. */
let roomy: WeakRef<ArrayBuffer> | undefined;

/** The request, in a form that later ones leave alone. */
export function keep(request: Uint8Array): Uint8Array {
  return request.buffer.byteLength > KEPT_BYTES ? request : request.slice();
}

/** For a request that nobody reads any more. */
export function recycle({ buffer }: Uint8Array): void {
  if (buffer.byteLength > KEPT_BYTES) roomy = new WeakRef(buffer as ArrayBuffer);
}

function bufferFor(bytes: number): ArrayBuffer {
  const spare = bytes > KEPT_BYTES / 2 ? roomy?.deref() : undefined;
  if (!spare || spare.byteLength < bytes) return new ArrayBuffer(Math.min(2 * bytes, REQUEST_BYTES));
  roomy = undefined;
  return spare;
}

/** Abandons a whole value. */
class Unstorable extends Error {}

function isPlain(value: object): value is Record<string, unknown> {
  const prototype: unknown = Object.getPrototypeOf(value);
  // The last test admits objects from another realm, such as a frame or a Jest sandbox.
  return (
    prototype === Object.prototype ||
    prototype === null ||
    Object.hasOwn(prototype as object, "isPrototypeOf")
  );
}

function isDetached(bytes: Uint8Array): boolean {
  try {
    return bytes.slice().length > 0;
  } catch {
    return true;
  }
}

export class Packer {
  static #spare: Packer | undefined;

  #bytes = new Uint8Array(4096);
  #view = new DataView(this.#bytes.buffer);
  #length = 0;
  #valueEnd = 0;
  #keepsUndefined = false;
  readonly #ancestors: object[] = [];

  /** A packer to use until `release`. A getter that makes a call meanwhile gets another. */
  static take(): Packer {
    const packer = Packer.#spare ?? new Packer();
    Packer.#spare = undefined;
    packer.#length = 0;
    packer.#open(Tag.Array);
    return packer;
  }

  /** The request, good until the next one is packed. */
  release(): Uint8Array {
    this.#close(HEADER_BYTES);
    if (this.#bytes.length <= KEPT_BYTES) Packer.#spare = this;
    return this.#bytes.subarray(0, this.#length);
  }

  value(value: unknown): this {
    return this.#structure(value, 0);
  }

  /** A row or a key. */
  columns(row: unknown): this {
    return this.#structure(row, 1);
  }

  rows(rows: unknown): this {
    return this.#structure(rows, 2);
  }

  /** An object whose fields may be rows or filters. */
  options(options: unknown): this {
    return this.#structure(options, 2);
  }

  /** An object in which a field that is `undefined` is not the same as none. */
  exactly(options: unknown): this {
    return this.#structure(options, 1, true);
  }

  operations(operations: unknown): this {
    return this.#structure(operations, 3);
  }

  /** The outer `levels` are the call's own lists and objects, and each thing within them is one value. */
  #structure(value: unknown, levels: number, isFilter = false): this {
    if (levels === 0 || typeof value !== "object" || value === null) {
      this.#bounded(value, isFilter);
    } else if (Array.isArray(value)) {
      const start = this.#open(Tag.Array);
      for (const item of value) this.#structure(item, levels - 1, isFilter);
      this.#close(start);
    } else if (isPlain(value)) {
      const start = this.#open(Tag.Object);
      for (const name of Object.keys(value)) {
        const field = value[name];
        if (field === undefined && !isFilter) continue;
        if (!this.#name(name)) this.#refused("a name with a lone surrogate");
        else
          this.#structure(field, levels - 1, isFilter || (levels > 1 && (name === "where" || name === "if")));
      }
      this.#close(start);
    } else {
      this.#bounded(value, isFilter);
    }
    return this;
  }

  /** In a filter `undefined` is kept, to be refused: dropping a clause would match too much. */
  #bounded(value: unknown, isFilter: boolean): void {
    if (typeof value !== "object") return this.#scalar(value);
    const start = this.#length;
    this.#valueEnd = start + VALUE_BYTES;
    this.#keepsUndefined = isFilter;
    try {
      this.#any(value);
      this.#checkSize();
    } catch (error) {
      this.#ancestors.length = 0;
      if (!(error instanceof Unstorable)) throw error;
      this.#length = start;
      this.#refused(error.message);
    }
  }

  #checkSize(): void {
    if (this.#length <= this.#valueEnd) return;
    throw new Unstorable(this.#keepsUndefined ? "more than 4 MiB" : "a value of more than 2 MiB");
  }

  #any(value: unknown): void {
    this.#checkSize();
    if (typeof value !== "object") return this.#scalar(value);
    if (value === null) return this.#tag(Tag.Null);
    const isArray = Array.isArray(value);
    if (!isArray && !isPlain(value)) return this.#instance(value);
    if (this.#ancestors.includes(value)) throw new Unstorable("a cyclic value");
    if (this.#ancestors.push(value) > NESTING)
      throw new Unstorable("a value nested more than 32 levels deep");
    const start = this.#open(isArray ? Tag.Array : Tag.Object);
    if (isArray) {
      for (const item of value) this.#any(item);
    } else {
      for (const name of Object.keys(value)) {
        const field = value[name];
        if (field === undefined && !this.#keepsUndefined) continue;
        if (this.#name(name)) this.#any(field);
        else this.#refused("a name with a lone surrogate");
      }
    }
    this.#close(start);
    this.#ancestors.pop();
  }

  #scalar(value: unknown): void {
    if (typeof value === "string") {
      this.#string(value);
    } else if (typeof value === "number") {
      if (isInt32(value)) {
        this.#tag(Tag.Int32);
        this.#varint(((value << 1) ^ (value >> 31)) >>> 0);
      } else {
        this.#float(Tag.Double, value);
      }
    } else if (typeof value === "boolean") {
      this.#tag(value ? Tag.True : Tag.False);
    } else if (typeof value === "bigint") {
      this.#bigint(value);
    } else if (value === undefined) {
      this.#tag(Tag.Absent);
    } else {
      this.#refused(`a ${typeof value}`);
    }
  }

  #instance(value: object): void {
    const kind = Object.prototype.toString.call(value).slice(8, -1);
    if (kind === "Date") {
      const time = (value as Date).getTime();
      const ticks = value instanceof PreciseDate ? value.ticks : 0;
      if (Number.isNaN(time)) return this.#refused("an invalid Date");
      this.#float(ticks === 0 ? Tag.Date : Tag.PreciseDate, time);
      if (ticks !== 0) this.#raw([ticks & 0xff, ticks >> 8]);
    } else if (kind === "Uint8Array") {
      const bytes = value as Uint8Array;
      if (bytes.length > VALUE_BYTES) return this.#refused("a value of more than 2 MiB");
      if (bytes.length === 0 && isDetached(bytes)) return this.#refused("a detached Uint8Array");
      this.#tag(Tag.Binary);
      this.#varint(bytes.length);
      this.#raw(bytes);
    } else if (kind === "RegExp") {
      this.#pattern(value as RegExp);
    } else if (value instanceof Double) {
      this.#float(Tag.Double, value.valueOf());
    } else if (value instanceof Guid) {
      this.#tag(Tag.Guid);
      this.#raw(Array.from(value.value.matchAll(/\w\w/g), ([pair]) => parseInt(pair, 16)));
    } else {
      this.#refused(`an instance of ${value.constructor?.name || kind}`);
    }
  }

  #pattern({ source, flags }: RegExp): void {
    // `g`, `d` and `u` do not change whether the engine finds a match.
    const kept = flags.replace(/[gdu]/g, "");
    if (/[^ims]/.test(kept)) return this.#refused(`a RegExp with the flags ${flags}`);
    this.#tagged(Tag.Pattern, kept === "" ? source : `(?${kept})${source}`);
  }

  #bigint(value: bigint): void {
    if (BigInt.asIntN(64, value) !== value) return this.#refused("a bigint that does not fit 64 bits");
    this.#tag(Tag.Int64);
    let rest = (value << 1n) ^ (value >> 63n);
    for (; rest >= 0x80n; rest >>= 7n) this.#bytes[this.#length++] = Number(rest & 0x7fn) | 0x80;
    this.#bytes[this.#length++] = Number(rest);
  }

  #string(text: string): void {
    if (text.length > VALUE_BYTES) return this.#refused("a value of more than 2 MiB");
    const start = this.#length;
    if (this.#text(text, Tag.ShortString)) return;
    this.#length = start;
    this.#refused("a string with a lone surrogate");
  }

  #name(name: string): boolean {
    return this.#text(name, 0);
  }

  /** Writes a size and UTF-8. Gives false if the text was not well formed, and so has been altered. */
  #text(text: string, shortBase: number): boolean {
    const length = text.length;
    this.#reserve(3 * length + 32);
    const bytes = this.#bytes;
    const start = this.#length;
    // The text goes where it belongs if it is short, and moves if its size needs more room.
    let size = 0;
    if (length < LONG_TEXT) {
      for (let code; size < length && (code = text.charCodeAt(size)) < 0x80;) bytes[start + ++size] = code;
    }
    if (size < length) size = encoder.encodeInto(text, bytes.subarray(start + 1)).written;
    if (size < 0x80) {
      bytes[this.#length++] = shortBase + size;
    } else {
      const sizeBytes = Math.ceil((32 - Math.clz32(size)) / 7) + (shortBase === 0 ? 0 : 1);
      bytes.copyWithin(start + sizeBytes, start + 1, start + 1 + size);
      if (shortBase !== 0) bytes[this.#length++] = Tag.String;
      this.#varint(size);
    }
    this.#length += size;
    return size === length || !LONE_SURROGATE.test(text);
  }

  #refused(description: string): void {
    this.#tagged(Tag.Refused, description);
  }

  #tagged(tag: Tag, text: string): void {
    this.#tag(tag);
    this.#name(text);
  }

  #float(tag: Tag, number: number): void {
    this.#tag(tag);
    this.#view.setFloat64(this.#length, number, true);
    this.#length += 8;
  }

  #raw(bytes: ArrayLike<number>): void {
    this.#reserve(bytes.length);
    this.#bytes.set(bytes, this.#length);
    this.#length += bytes.length;
  }

  #open(tag: Tag): number {
    this.#reserve(HEADER_BYTES);
    this.#bytes[this.#length] = tag;
    return (this.#length += HEADER_BYTES);
  }

  #close(start: number): void {
    this.#view.setUint32(start - 4, this.#length - start, true);
  }

  /** Also makes room for a number to follow. */
  #tag(tag: Tag): void {
    this.#reserve(16);
    this.#bytes[this.#length++] = tag;
  }

  #varint(number: number): void {
    for (; number >= 0x80; number >>>= 7) this.#bytes[this.#length++] = number | 0x80;
    this.#bytes[this.#length++] = number;
  }

  #reserve(more: number): void {
    const needed = this.#length + more;
    if (needed <= this.#bytes.length) return;
    if (needed > REQUEST_BYTES) {
      throw new TabletideError({ code: "LimitExceeded", message: "one call can carry at most 512 MiB" });
    }
    const grown = new Uint8Array(bufferFor(needed));
    grown.set(this.#bytes.subarray(0, this.#length));
    this.#bytes = grown;
    this.#view = new DataView(grown.buffer);
  }
}
