// Figures as people read them.

/** @type {(number: number) => string} */
export const digits = (number) => number.toLocaleString("en", { maximumFractionDigits: 1 });

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${digits(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(milliseconds: number) => string} */
export const duration = (milliseconds) => `${digits(milliseconds)} ms`;

/** @type {(milliseconds: number) => string} */
export const moment = (milliseconds) =>
  new Date(milliseconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @type {(bytes: number) => string} */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${digits(bytes / 1024 ** power)} ${units[power]}`;
}

/** @type {(text: string, length: number) => string} */
export const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
