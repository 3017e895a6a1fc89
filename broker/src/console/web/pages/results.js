// A table that follows a subscription: its newest events, or in state mode the present row of each key.

/** @import { Child } from "../dom.js" */
/** @import { CloudEvent, EventType, Notice } from "../shapes.js" */
import { asProblem, follow, get, route } from "../api.js";
import { h, patch } from "../dom.js";
import { address, clipped, count, counted, moment } from "../format.js";
import { badge, button, card, code, dialog, empty, failure, muted, note, table } from "../widgets.js";

const [MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS] = [200, 30, 120];
const DRAW_MILLISECONDS = 150;
const NATURAL = new Intl.Collator("en", { numeric: true });

/** @param {number} minutes */
export const ago = (minutes) => new Date(Date.now() - minutes * 60_000).toISOString();

/** @param {CloudEvent} event */
export const inspect = (event) => dialog(`Event of ${event.type}`, code(JSON.stringify(event, null, 2)));

/**
 * @param {string} title
 * @param {EventType} type
 * @param {Record<string, string>} parameters Those of the subscription.
 * @param {AbortSignal} signal
 * @param {() => Child} nothing What to show while there is no row.
 */
export function results(title, type, parameters, signal, nothing) {
  const element = h("div", { class: "results" });
  const keyed = parameters.mode === "state";
  /** @type {Map<string, CloudEvent>} */
  const rows = new Map();
  let [state, warning, received, overflowed, timer] = ["catching up", "", 0, false, 0];
  /** @type {Child} */
  let trouble = null;
  let reading = new AbortController();

  /** @param {CloudEvent | Notice} line */
  function take(line) {
    if ("notice" in line) {
      state = { open: "catching up", ready: "live", broken: "reconnecting" }[line.notice] ?? state;
      warning = line.message ?? warning;
    } else if (keyed) {
      const key = `${line.source} ${line.partitionkey}`;
      // Such a table shows a view, which has one source.
      if (line.change === "reset") rows.clear();
      else if (line.change === "remove") rows.delete(key);
      else if (rows.has(key) || rows.size < MOST_ROWS) rows.set(key, line);
      else overflowed = true;
    } else {
      rows.set(String(++received), line);
      overflowed = rows.delete(String(received - MOST_ROWS));
    }
    timer ||= setTimeout(draw, DRAW_MILLISECONDS);
  }

  function read() {
    reading = new AbortController();
    follow(type.name, parameters, AbortSignal.any([signal, reading.signal]), take).catch((error) => {
      [state, trouble] = ["stopped", failure(asProblem(error))];
      draw();
    });
  }

  function toggle() {
    state = state === "paused" ? "catching up" : "paused";
    if (state === "paused") reading.abort();
    else read();
    draw();
  }

  function draw() {
    timer = 0;
    const names = type.attributes.slice(0, MOST_COLUMNS).map(({ name }) => name);
    const ordered = keyed ? [...rows].sort(([a], [b]) => NATURAL.compare(a, b)) : [...rows].reverse();
    const drawn = ordered.map(([key, event]) => {
      const origin = keyed ? [] : [[event.source, event.retracts && [" ", badge(`retracts ${event.retracts}`)]]];
      const open = button(moment(event.time), () => inspect(event), { class: "link", title: "Show the whole event" });
      return { key, cells: [open, ...origin, ...names.map((name) => value(event.data?.[name]))] };
    });
    // The space keeps an attribute's first character from being read as the kind of its column.
    const columns = [...(keyed ? ["Changed"] : ["Time", "Source"]), ...names.map((name) => ` ${name}`)];
    const limit = keyed
      ? "Only some rows are shown; tidings subscribe --from latest gives all."
      : `The newest ${MOST_ROWS} are shown.`;
    const body = [
      h("div", { class: "notes" }, trouble, warning && note("warn", warning)),
      drawn.length > 0 ? table(columns, drawn) : !trouble && nothing(),
      overflowed && h("p", { class: "foot" }, limit),
    ];
    const total = keyed
      ? `${count(rows.size)}${overflowed ? "+" : ""} ${rows.size === 1 ? "row" : "rows"}`
      : counted(received, "event");
    const control = !trouble && button(state === "paused" ? "Resume" : "Pause", toggle, { class: "small" });
    patch(element, card(title, body, muted(total), h("span", { role: "status" }, badge(state)), control));
  }

  read();
  draw();
  return element;
}

/**
 * What a view or a document gives.
 * @param {string} name
 * @param {AbortSignal} signal
 */
export async function resultsOf(name, signal) {
  /** @type {EventType} */
  let type;
  try {
    type = await get(route`types/${name}`, signal);
  } catch (error) {
    signal.throwIfAborted();
    return failure(asProblem(error));
  }
  const earlier = () => h("a", { href: address(["tail", name], { from: "start" }) }, "the live tail");
  const nothing = () => empty("No results", ["They appear here as they come. Earlier ones are in ", earlier(), "."]);
  return type.key?.length
    ? results("Current results", type, { mode: "state" }, signal, nothing)
    : results("Results of the last hour", type, { from: ago(60) }, signal, nothing);
}

/** @param {unknown} given */
function value(given) {
  if (given === null || given === undefined) return muted("null");
  return h("code", {}, clipped(typeof given === "string" ? given : JSON.stringify(given), MOST_CHARACTERS));
}
