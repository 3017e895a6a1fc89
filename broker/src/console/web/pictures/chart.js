// A line chart of the last minutes, with the greatest few of many series.

import { h, svg } from "../dom.js";
import { clipped, moment } from "../format.js";

/** @typedef {{time: number, values: Map<string, number>}} Sample */

export const WINDOW_MILLISECONDS = 300_000;
const LEAST_MILLISECONDS = 30_000;
/** A line is not drawn across a longer silence, in which nobody was looking. */
const GAP_MILLISECONDS = 15_000;
const SERIES = 5;
const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [156, 66, 18, 10, 26];

/**
 * @param {Sample[]} samples
 * @param {{width: number, unit: (value: number) => string, steps?: number[], title: string, idle: string}} options
 *   The axis ends at a round number of the greatest of the `steps` that the values pass, such as minutes.
 */
export function chart(samples, { width, unit, steps = [], title, idle }) {
  /** @type {Map<string, number>} */
  const peaks = new Map();
  for (const [name, value] of samples.flatMap(({ values }) => [...values])) {
    peaks.set(name, Math.max(value, peaks.get(name) ?? 0));
  }
  const greatest = [...peaks].sort((a, b) => b[1] - a[1]).slice(0, SERIES);
  const names = greatest.map(([name]) => name).sort();
  const peak = greatest[0]?.[1] || 1;
  const step = Math.max(1, ...steps.filter((size) => size < peak));
  const top = step * roundedUp(peak / step);
  const latest = samples.at(-1) ?? { time: Date.now(), values: new Map() };
  const span = Math.max(LEAST_MILLISECONDS, latest.time - (samples[0]?.time ?? latest.time));
  const x = (/** @type {number} */ time) => width - RIGHT - ((latest.time - time) / span) * (width - LEFT - RIGHT);
  const y = (/** @type {number} */ value) => HEIGHT - BOTTOM - (value / top) * (HEIGHT - TOP - BOTTOM);

  const levels = [0, top / 2, top].map((value) => [
    svg("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, unit(value)),
  ]);
  const times = ["start", "middle", "end"].map((anchor, place) => {
    const time = latest.time - span * (1 - place / 2);
    return svg("text", { x: x(time), y: HEIGHT - 7, "text-anchor": anchor }, moment(time));
  });
  const lines = names.map((name, place) => {
    const shapes = stretches(samples, name).map((points) => {
      const outline = points.map(({ time, value }) => `${x(time)},${y(value)}`).join(" ");
      const feet = [points.at(-1), points[0]].map((point) => `${x(point?.time ?? 0)},${y(0)}`).join(" ");
      return [svg("polygon", { points: `${outline} ${feet}` }), svg("polyline", { points: outline })];
    });
    const now = latest.values.get(name);
    const dot = now !== undefined && svg("circle", { cx: x(latest.time), cy: y(now), r: 3 });
    return svg("g", { class: `series series-${place}` }, shapes, dot);
  });
  const legend = names.map((name, place) =>
    h(
      "li",
      { class: `series-${place}`, title: name },
      clipped(name, 24),
      h("b", {}, unit(latest.values.get(name) ?? 0)),
    ),
  );
  const rest = peaks.size > SERIES && `and ${peaks.size - SERIES} more`;
  const remark = names.length > 0 ? rest : samples.length > 0 ? idle : "Measuring…";
  const label = `${title} over the last minutes. The list below has the present values.`;
  return [
    svg(
      "svg",
      { class: "chart", viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label },
      levels,
      times,
      lines,
    ),
    h("ul", { class: "legend" }, legend, remark && h("li", { class: "muted" }, remark)),
  ];
}

/**
 * The unbroken runs of one series.
 * @param {Sample[]} samples
 * @param {string} name
 */
function stretches(samples, name) {
  /** @type {{time: number, value: number}[][]} */
  const runs = [];
  for (const { time, values } of samples) {
    const value = values.get(name);
    if (value === undefined) continue;
    if (time - (runs.at(-1)?.at(-1)?.time ?? 0) > GAP_MILLISECONDS) runs.push([]);
    runs.at(-1)?.push({ time, value });
  }
  return runs;
}

/** @param {number} value */
function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 0.1)));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}
