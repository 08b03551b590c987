// Builds values from what `host/web/tape.rs` writes.
//
// No foreign code runs while a tape is read, so its state can live in the module, where even code
// that has not been optimised yet reaches it quickly.

import { Tag } from "./tags.js";
import { Double, Guid, PreciseDate, isInt32 } from "./values.js";

const END_OF_OBJECT = 0;
const SPELT_NAME = 1;

// By default a decoder drops a leading U+FEFF, which here is part of a value.
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const float = new Float64Array(1);
const floatBytes = new Uint8Array(float.buffer);
const NO_TAPE: Uint8Array = new Uint8Array();

let tape = NO_TAPE;
let at = 0;
let text = "";
let textAt = 0;
let names: string[] = [];

/** Appends the values on a tape to `values`. */
export function unpack(bytes: Uint8Array, utf8: Uint8Array, knownNames: string[], values: unknown[]): void {
  tape = bytes;
  text = decoder.decode(utf8);
  names = knownNames;
  at = textAt = 0;
  while (at < bytes.length) values.push(readValue());
  tape = NO_TAPE;
  text = "";
}

/** One function on purpose: V8 inlines smaller ones into each other, and then takes longer to compile them. */
function readValue(): unknown {
  const tag: Tag = tape[at++];
  if (tag >= Tag.ShortString) return text.slice(textAt, (textAt += tag - Tag.ShortString));
  switch (tag) {
    case Tag.Object: {
      const object: Record<string, unknown> = {};
      for (let code; (code = readVarint()) !== END_OF_OBJECT;) {
        if (code !== SPELT_NAME) object[names[code]] = readValue();
        else define(object, readValue() as string, readValue());
      }
      return object;
    }
    case Tag.Array: {
      const items: unknown[] = [];
      while (tape[at] !== Tag.EndOfArray) items.push(readValue());
      at++;
      return items;
    }
    case Tag.Int32: {
      const zigzag = readVarint();
      return (zigzag >>> 1) ^ -(zigzag & 1);
    }
    case Tag.Double: {
      const number = readFloat();
      return isInt32(number) ? new Double(number) : number;
    }
    case Tag.True:
      return true;
    case Tag.False:
      return false;
    case Tag.Null:
      return null;
    case Tag.String:
      return text.slice(textAt, (textAt += readVarint()));
    case Tag.Date:
      return new Date(readFloat());
    case Tag.PreciseDate:
      return new PreciseDate(readFloat(), tape[at++] | (tape[at++] << 8));
    case Tag.Int64:
      return readBigint();
    case Tag.Binary:
      return readBytes(readVarint());
    case Tag.Guid: {
      const hex = Array.from(readBytes(16), (byte) => byte.toString(16).padStart(2, "0")).join("");
      return new Guid(hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"));
    }
    case Tag.Pattern:
      return toPattern(readValue() as string);
    default:
      return undefined;
  }
}

/** A condition of a rejected write may have one. */
function toPattern(packed: string): RegExp | string {
  const [, flags, source] = /^(?:\(\?([ims]+)\))?(.*)$/s.exec(packed) ?? [];
  try {
    return new RegExp(source, flags);
  } catch {
    return packed;
  }
}

function define(object: Record<string, unknown>, name: string, value: unknown): void {
  if (name !== "__proto__") object[name] = value;
  else Object.defineProperty(object, name, { value, writable: true, enumerable: true, configurable: true });
}

function readBytes(length: number): Uint8Array {
  return tape.slice(at, (at += length));
}

function readVarint(): number {
  const byte = tape[at++];
  return byte < 0x80 ? byte : readLongVarint(byte);
}

function readLongVarint(first: number): number {
  let number = first & 0x7f;
  for (let shift = 7, byte = first; byte >= 0x80; shift += 7) {
    byte = tape[at++];
    number |= (byte & 0x7f) << shift;
  }
  return number;
}

function readBigint(): bigint {
  let zigzag = 0n;
  for (let shift = 0n, byte = 0x80; byte >= 0x80; shift += 7n) {
    byte = tape[at++];
    zigzag |= BigInt(byte & 0x7f) << shift;
  }
  return (zigzag >> 1n) ^ -(zigzag & 1n);
}

function readFloat(): number {
  for (let i = 0; i < 8; i++) floatBytes[i] = tape[at + i];
  at += 8;
  return float[0];
}
