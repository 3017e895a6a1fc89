// The pieces that pages are made of.

/** @import { Attributes, Child } from "./dom.js" */
/** @import { Problem } from "./api.js" */
import { asProblem, poll } from "./api.js";
import { byId, fill, h, patch, svg } from "./dom.js";
import { address, sentence } from "./format.js";

/** @type {Record<string, string>} */
const TONES = {
  ...Object.fromEntries(["active", "alive", "ok", "live", "connected", "true"].map((state) => [state, "good"])),
  ...Object.fromEntries(
    ["paused", "suspect", "suspended", "catching up", "reconnecting", "disconnected", "maybe"].map((s) => [s, "warn"]),
  ),
  ...Object.fromEntries(["stopped", "unavailable", "down", "broken", "false"].map((state) => [state, "bad"])),
};

let lastId = 0;
let toastTimer = 0;

export const newId = () => `id-${++lastId}`;

/** @param {string} state */
export const tone = (state) => TONES[state] ?? "plain";

/** @param {string} state */
export const badge = (state) => h("span", { class: `badge ${tone(state)}` }, state);

/** @param {string} outline A path on a grid of 24 by 24. */
export const icon = (outline) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: outline }));

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {Attributes} [attributes]
 */
export const button = (label, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, label);

/**
 * @param {string} page
 * @param {string} name
 */
export const link = (page, name) => h("a", { href: address([page, name]) }, name);

/** @param {string} text */
export const muted = (text) => h("span", { class: "muted" }, text);

/** @param {string} text */
export const code = (text) => h("pre", { class: "code", tabindex: 0 }, text);

/**
 * A page's title, which the window takes too.
 * @param {string} title
 * @param {Child} lead
 * @param {Child[]} actions
 */
export function heading(title, lead, ...actions) {
  document.title = `${title} · Tidings`;
  const words = h("div", {}, h("h1", {}, title), h("p", { class: "lead" }, lead));
  return h("div", { class: "heading" }, words, h("div", { class: "actions" }, actions));
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {Child[]} aside
 */
export const card = (title, body, ...aside) =>
  h(
    "section",
    { class: "card", "aria-label": title },
    h("div", { class: "card-head" }, h("h2", {}, title), h("div", { class: "actions" }, aside)),
    body,
  );

/**
 * @param {string} title
 * @param {Child} advice
 * @param {Child[]} more
 */
export const empty = (title, advice, ...more) =>
  h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, advice), more);

/**
 * @param {"good" | "warn" | "bad"} kind
 * @param {Child[]} children
 */
export const note = (kind, ...children) =>
  h("div", { class: `note ${kind}`, role: kind === "bad" ? "alert" : null }, children);

/** @param {Problem} problem */
export function failure({ status, message }) {
  const [first = "", ...pointer] = message.split("\n");
  const advice = status === 403 && h("p", {}, "Ask an administrator for a token that allows this.");
  return note("bad", h("p", {}, sentence(first)), pointer.length > 0 && h("pre", {}, pointer.join("\n")), advice);
}

/**
 * @param {string[]} columns One that begins with `#` holds numbers, and one that begins with `_` holds buttons.
 * @param {{key: string, cells: Child[]}[]} rows
 */
export function table(columns, rows) {
  const kinds = columns.map((name) => ({ "#": "number", _: "buttons" })[name.charAt(0)]);
  const title = (/** @type {string} */ name, /** @type {number} */ place) =>
    h("th", { scope: "col", class: kinds[place] }, h("span", {}, kinds[place] ? name.slice(1) : name));
  const cell = (/** @type {Child} */ child, /** @type {number} */ place) => h("td", { class: kinds[place] }, child);
  const body = rows.map(({ key, cells }) => h("tr", { "data-key": key }, cells.map(cell)));
  const whole = h("table", {}, h("thead", {}, h("tr", {}, columns.map(title))), h("tbody", {}, body));
  return h("div", { class: "scrolls" }, whole);
}

/** @param {Record<string, Child>} pairs Those without a value are left out. */
export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value || value === 0);
  const items = given.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value)));
  return h("dl", { class: "facts" }, items);
}

/** @param {[string, string, string?][]} figures Each one's label, value and tone. */
export function tiles(figures) {
  const items = figures.map(([label, value, kind]) =>
    h("div", {}, h("dt", {}, label), h("dd", { class: kind }, value)),
  );
  return h("dl", { class: "tiles" }, items);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  control.id ||= newId();
  const help = hint && h("p", { class: "hint", id: newId() }, hint);
  if (help) control.setAttribute("aria-describedby", help.id);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, help);
}

/**
 * @param {string} name
 * @param {string | number | null | undefined} value
 * @param {Attributes} [attributes]
 */
export const input = (name, value, attributes) =>
  h("input", { name, value, spellcheck: "false", autocomplete: "off", autocapitalize: "off", ...attributes });

/**
 * @param {string} name
 * @param {string | null | undefined} value
 * @param {string} placeholder
 */
export const textarea = (name, value, placeholder, rows = 2) =>
  h("textarea", { name, placeholder, rows, spellcheck: "false", autocapitalize: "off" }, value);

/**
 * @param {string} name
 * @param {(string | [string, string])[]} choices Each a value, or a value and its label.
 * @param {string | null | undefined} chosen
 */
export function select(name, choices, chosen) {
  const pairs = choices.map((choice) => (typeof choice === "string" ? [choice, choice] : choice));
  const options = pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { name }, options);
}

/**
 * @param {string} label
 * @param {Attributes} attributes
 */
export const tick = (label, attributes) =>
  h("label", { class: "tick" }, h("input", { type: "checkbox", ...attributes }), label);

/**
 * @param {() => unknown} submit
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function form(submit, attributes, ...children) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit();
  };
  return h("form", { onsubmit, ...attributes }, children);
}

/** @param {string} message */
export function toast(message) {
  fill(byId("toast"), h("p", {}, message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(byId("toast")), 5000);
}

/**
 * Shows something over the page. With `action` it is a question.
 * @param {string} title
 * @param {Child} body
 * @param {string} [action]
 * @returns {Promise<boolean>} Whether the user chose the action.
 */
export function dialog(title, body, action) {
  const shown = h("dialog", { "aria-label": title }, h("h2", {}, title), body);
  const close = button(action ? "Cancel" : "Close", () => shown.close(), { autofocus: true });
  const agree = action && button(action, () => shown.close("yes"), { class: "primary danger" });
  shown.append(h("div", { class: "actions" }, close, agree));
  byId("main").append(shown);
  shown.showModal();
  return new Promise((resolve) => {
    shown.onclose = () => {
      shown.remove();
      resolve(shown.returnValue === "yes");
    };
  });
}

/**
 * Does what a button is for, and says so if it fails.
 * @param {() => Promise<unknown>} work
 */
export const attempt = (work) => work().catch((error) => dialog("That did not work", failure(asProblem(error))));

/**
 * A part of a page that keeps itself current. While the broker fails, it says so above what it last had.
 * @param {AbortSignal} signal
 * @param {() => Promise<Child>} draw
 */
export function living(signal, draw) {
  const [trouble, body] = [h("div"), h("div", { class: "stack" }, h("p", { class: "loading" }, "Loading…"))];
  let latest = 0;
  const refresh = async () => {
    const turn = ++latest;
    const drawn = await draw();
    if (turn === latest) patch(body, drawn);
  };
  poll(signal, refresh, (problem) => {
    patch(trouble, problem && failure(problem));
    body.querySelector(".loading")?.remove();
  });
  return { element: h("div", { class: "stack" }, trouble, body), refresh };
}
