// The list of views, and one view with its results.

/** @import { View, Visit } from "../shapes.js" */
import { get, route } from "../api.js";
import { fill, h } from "../dom.js";
import { address, bytes, clipped, count, duration, moment } from "../format.js";
import { badge, card, code, empty, facts, heading, link, living, note, table } from "../widgets.js";
import { resultsOf } from "./results.js";

/** @param {View} view */
export const standing = ({ state, ready }) => badge(state === "active" && !ready ? "catching up" : state);

/**
 * How a view or a document is doing.
 * @param {View} view
 */
export const health = ({ state, last_error, owner, lag_seconds, state_bytes, late, watermark }) => [
  h("div", { class: "notes" }, last_error && note(state === "stopped" ? "bad" : "warn", last_error)),
  facts({
    Broker: owner,
    Lag: duration(lag_seconds),
    Memory: bytes(state_bytes),
    "Late events": late > 0 && count(late),
    "Windows closed up to": watermark && moment(watermark),
  }),
];

/** @param {Visit} visit */
export async function views({ root, path: [name], signal }) {
  if (!name) {
    const { element } = living(signal, async () => list((await get("views", signal)).views));
    return fill(root, heading("Views", "SQL over events, which a broker keeps current."), element);
  }
  /** @type {() => Promise<View>} */
  const read = () => get(route`views/${name}`, signal);
  await read();
  const { element } = living(signal, async () => {
    const view = await read();
    return card("Definition", [h("div", { class: "inset" }, code(view.query ?? "")), health(view)], standing(view));
  });
  fill(root, heading(name, h("a", { href: address(["views"]) }, "← All views")), element);
  root.append(await resultsOf(name, signal));
}

/** @param {View[]} all */
function list(all) {
  const rows = all.map((view) => {
    const query = h("code", { class: "wraps" }, clipped(view.query ?? "", 140));
    const cells = [
      link("views", view.name),
      standing(view),
      query,
      duration(view.lag_seconds),
      bytes(view.state_bytes),
    ];
    return { key: view.name, cells };
  });
  const none = empty(
    "No views to show",
    "A view is a stored query. Its results are a type, which is subscribed to like any other.",
    code("tidings views create Spent \\\n  'SELECT customer, sum(total) FROM Order [LATEST] GROUP BY customer'"),
  );
  return h(
    "div",
    { class: "card" },
    rows.length > 0 ? table(["Name", "State", "Query", "#Lag", "#Memory"], rows) : none,
  );
}
