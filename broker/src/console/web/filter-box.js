// A field for a filter, which has the broker check it as it is typed, and underlines the mistake.

import { Problem, pause, post, route, send } from "./api.js";
import { fill, h } from "./dom.js";
import { session } from "./session.js";
import { input, newId } from "./widgets.js";

/**
 * @param {string} text
 * @param {() => string} type The type that it must fit now.
 * @param {AbortSignal} signal
 */
export function filterBox(text, type, signal) {
  const verdict = h("p", { class: "hint", id: newId(), "aria-live": "polite" });
  const placeholder = "A SQL condition, such as total > 100";
  const box = input("filter", text, { id: newId(), class: "mono", placeholder, "aria-describedby": verdict.id });
  // It lies over the field with the same text, which is invisible but for the mark.
  const overlay = h("div", { class: "overlay mono", "aria-hidden": "true" });
  let checking = new AbortController();

  /** Gives whether the filter fits. If the broker cannot say, it is left to the request that uses the filter. */
  async function check(delay = 0) {
    checking.abort();
    checking = new AbortController();
    const stop = AbortSignal.any([signal, checking.signal]);
    const filter = box.value;
    fill(overlay);
    await pause(delay, stop);
    const mistake = filter.trim() ? await mistakeIn(filter, type(), stop).catch(() => undefined) : undefined;
    if (stop.aborted) return false;
    const { message, start, end } = locate(mistake ?? "", filter);
    box.setAttribute("aria-invalid", String(Boolean(mistake)));
    verdict.className = `hint ${mistake ? "bad" : "good"}`;
    fill(verdict, mistake === null ? `This filter fits ${type()}.` : message);
    if (end > 0)
      fill(overlay, filter.slice(0, start), h("mark", {}, filter.slice(start, end) || " "), filter.slice(end));
    overlay.scrollLeft = box.scrollLeft;
    return !mistake;
  }

  box.oninput = () => check(250);
  box.onscroll = () => overlay.scrollTo(box.scrollLeft, 0);
  const label = h("label", { for: box.id }, "Filter");
  const element = h("div", { class: "field wide" }, label, h("div", { class: "marked" }, box, overlay), verdict);
  return { element, box, check };
}

/**
 * @param {string} filter
 * @param {string} type
 * @param {AbortSignal} signal
 * @returns {Promise<string | null>}
 */
async function mistakeIn(filter, type, signal) {
  if (session.identity?.admin) return (await post(route`types/${type}/check`, { filter }, signal)).detail;
  // A subscription that ends at once costs more, but it is checked against just what this token may see.
  try {
    await send(route`types/${type}/events?until=now&filter=${filter}`, { signal }, "application/x-ndjson").then(
      (answer) => answer.text(),
    );
    return null;
  } catch (error) {
    if (error instanceof Problem && [400, 403].includes(error.status)) return error.message;
    throw error;
  }
}

/**
 * Reads a message that has an excerpt of the filter and carets under it, each indented by two spaces.
 * @param {string} mistake
 * @param {string} filter
 */
function locate(mistake, filter) {
  const [first = "", quoted = "", pointer = ""] = mistake.split("\n");
  const [, indent = "", carets = "", hint = ""] = /^ {2}( *)(\^+) ?(.*)$/.exec(pointer) ?? [];
  const message = [first, hint].filter(Boolean).join(": ");
  const excerpt = [...quoted.slice(2)];
  const cut = excerpt[0] === "…" ? 1 : 0;
  const found = filter.indexOf(excerpt.slice(cut).join("").replace(/…$/, ""));
  if (!carets || found < 0) return { message, start: 0, end: 0 };
  const upTo = (/** @type {number} */ characters) => found + excerpt.slice(cut, characters).join("").length;
  return { message, start: upTo(indent.length), end: Math.max(1, upTo(indent.length + carets.length)) };
}
