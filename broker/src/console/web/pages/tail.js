// One type's events as they come.

/** @import { EventType, Visit } from "../shapes.js" */
import { get, pause } from "../api.js";
import { fill, h } from "../dom.js";
import { filterBox } from "../filter-box.js";
import { address } from "../format.js";
import { session } from "../session.js";
import { button, empty, field, form, heading, select } from "../widgets.js";
import { ago, results } from "./results.js";

/** @type {[string, string][]} */
const STARTS = [
  ["now", "Now"],
  ["15", "15 minutes ago"],
  ["start", "The oldest kept"],
  ["latest", "The latest of each key"],
];

/** @param {Visit} visit */
export async function tail({ root, path: [wanted], query, signal }) {
  const title = heading("Live tail", "Follow a type's events, just as a subscriber with this filter gets them.");
  const types = await onceThere(wanted, signal, (others) =>
    fill(root, title, h("div", { class: "card" }, missing(wanted, others))),
  );
  const names = types.map(({ name }) => name);
  const [chosen, from] = [select("type", names, wanted), select("from", STARTS, query.get("from"))];
  const filter = filterBox(query.get("filter") ?? "", () => chosen.value, signal);
  const [attributes, events] = [h("div", { class: "chips", role: "group", "aria-label": "Attributes" }), h("div")];
  let following = new AbortController();

  /** @param {string} name */
  function insert(name) {
    const word = /^[A-Za-z_]\w*$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`;
    filter.box.focus();
    filter.box.setRangeText(`${word} `, filter.box.selectionStart ?? 0, filter.box.selectionEnd ?? 0, "end");
  }

  async function start() {
    const type = types.find(({ name }) => name === chosen.value);
    if (!type) return;
    const chips = type.attributes.map(({ name, type: kind }) =>
      h("button", { type: "button", class: "chip", onclick: () => insert(name) }, name, h("small", {}, kind)),
    );
    fill(attributes, chips);
    following.abort();
    following = new AbortController();
    const stop = AbortSignal.any([signal, following.signal]);
    fill(events);
    if (!(await filter.check()) || stop.aborted) return;
    const asked = { filter: filter.box.value, from: from.value };
    history.replaceState(null, "", address(["tail", type.name], asked));
    const parameters = { ...asked, from: asked.from === "15" ? ago(15) : asked.from };
    const replay = () => {
      from.value = "start";
      start();
    };
    const nothing = () =>
      empty(
        "Waiting for events",
        `Each new ${type.name}${asked.filter.trim() && " that passes the filter"} appears here at once.`,
        asked.from !== "start" && button("Show earlier events", replay),
      );
    fill(events, results("Events", type, parameters, stop, nothing));
  }

  chosen.onchange = start;
  from.onchange = start;
  const controls = [
    field("Type", chosen),
    filter.element,
    field("From", from),
    h("button", { class: "primary" }, "Apply"),
  ];
  fill(root, title, form(start, { class: "card padded toolbar" }, controls, attributes), events);
  await start();
}

/**
 * The types, once they include the wanted one. A new rule's type takes a moment to arrive.
 * @param {string | undefined} wanted
 * @param {AbortSignal} signal
 * @param {(others: boolean) => void} waiting
 */
async function onceThere(wanted, signal, waiting) {
  for (let first = true; ; first = false) {
    /** @type {{types: EventType[]}} */
    const { types } = await get("types", signal);
    if (types.some(({ name }) => !wanted || name === wanted)) return types;
    if (first) waiting(types.length > 0);
    await pause(1000, signal);
  }
}

/**
 * @param {string | undefined} wanted
 * @param {boolean} others
 */
function missing(wanted, others) {
  const away = others && h("a", { class: "button", href: address(["tail"]) }, "Follow another type");
  if (!session.identity?.admin) {
    return empty(
      `Your token shows no type ${wanted ?? "yet"}`,
      "Ask an administrator for one that may subscribe.",
      away,
    );
  }
  if (wanted) {
    return empty(
      `Waiting for the type ${wanted}`,
      "A rule's type appears once its database has an adapter running.",
      away,
    );
  }
  const write = h("a", { class: "button primary", href: address(["rules"]) }, "Write a rule");
  return empty("There are no types yet", "A rule makes one, and so does tidings advertise.", write);
}
