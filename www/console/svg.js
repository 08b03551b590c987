// Charts in plain SVG. Each has its figures as text too.

import { box, element } from "./dom.js";
import { duration, shortened } from "./format.js";

const WIDTH = 460;
const BAR = { left: 126, room: 258, step: 24, height: 14 };
const PLOT = { left: 54, top: 10, height: 130 };

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => SVGElement} */
function shape(tag, attributes, ...children) {
  const made = /** @type {SVGElement} */ (document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/** @type {(label: string, height: number, shapes: SVGElement[]) => SVGElement} */
const chart = (label, height, shapes) =>
  shape(
    "svg",
    { class: "chart", role: "img", "aria-label": label, viewBox: `0 0 ${WIDTH} ${height}` },
    ...shapes,
  );

/**
 * @param {string} title
 * @param {{ label: string, parts: number[] }[]} bars The parts of one are stacked.
 * @param {(value: number) => string} format
 * @returns {SVGElement}
 */
export function barChart(title, bars, format) {
  const totals = bars.map(({ parts }) => parts.reduce((sum, part) => sum + part, 0));
  const scale = BAR.room / Math.max(...totals, 1);
  const captions = bars.map(({ label }, at) => `${label}: ${format(totals[at])}`);
  const rows = bars.map(({ label, parts }, at) => {
    let end = BAR.left;
    const pieces = parts.map((part, series) => {
      const x = end;
      end += part * scale;
      return shape("rect", { class: `series-${series}`, x, y: 5, width: end - x, height: BAR.height, rx: 2 });
    });
    return shape(
      "g",
      { transform: `translate(0 ${at * BAR.step})` },
      shape("title", {}, captions[at]),
      shape("text", { x: BAR.left - 8, y: 16, "text-anchor": "end" }, shortened(label, 15)),
      ...pieces,
      shape("text", { class: "figure", x: end + 6, y: 16 }, format(totals[at])),
    );
  });
  return chart(`${title}. ${captions.join(", ")}`, bars.length * BAR.step, rows);
}

/** @type {(names: string[]) => HTMLElement} */
export const legend = (names) =>
  box(
    "bar legend",
    names.map((name, series) => element("span", { className: `series-${series}` }, name)),
  );

/**
 * A column for each call, on a scale of powers of ten.
 * @param {import("./connection.js").Call[]} calls
 * @returns {SVGElement}
 */
export function latencyChart(calls) {
  const slowest = Math.max(...calls.map(({ milliseconds }) => milliseconds));
  const [lowest, highest] = [-1, Math.max(1, Math.ceil(Math.log10(slowest)))];
  const floor = PLOT.top + PLOT.height;
  /** @type {(power: number) => number} */
  const heightOf = (power) => (PLOT.height * Math.max(power - lowest, 0)) / (highest - lowest);
  const rules = Array.from({ length: highest - lowest + 1 }, (_, step) => {
    const y = floor - heightOf(lowest + step);
    return [
      shape("line", { x1: PLOT.left, x2: WIDTH, y1: y, y2: y }),
      shape(
        "text",
        { class: "figure", x: PLOT.left - 6, y: y + 4, "text-anchor": "end" },
        shortDuration(10 ** (lowest + step)),
      ),
    ];
  });
  const step = (WIDTH - PLOT.left) / Math.max(calls.length, 20);
  const columns = calls.map(({ name, milliseconds }, at) => {
    const height = Math.max(heightOf(Math.log10(milliseconds)), 1);
    const place = { x: PLOT.left + at * step, y: floor - height, width: step * 0.75, height };
    return shape(
      "rect",
      { class: "series-0", ...place },
      shape("title", {}, `${name}: ${duration(milliseconds)}`),
    );
  });
  return chart(`The last ${calls.length} calls. The slowest took ${duration(slowest)}`, floor + 8, [
    ...rules.flat(),
    ...columns,
  ]);
}

/** @type {(milliseconds: number) => string} */
const shortDuration = (milliseconds) =>
  milliseconds < 1000 ? duration(milliseconds) : `${milliseconds / 1000} s`;
