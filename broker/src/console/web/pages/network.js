// The brokers, and the way that a type's events take to this one.

/** @import { EventType, Explanation, Network, Visit } from "../shapes.js" */
import { Problem, get, route } from "../api.js";
import { fill, h } from "../dom.js";
import { filterBox } from "../filter-box.js";
import { address, count } from "../format.js";
import { map } from "../pictures/map.js";
import { session } from "../session.js";
import {
  attempt,
  badge,
  card,
  empty,
  failure,
  field,
  form,
  heading,
  living,
  muted,
  select,
  table,
} from "../widgets.js";

/** @param {Visit} visit */
export async function network({ root, path, query, signal }) {
  /** @type {{types: EventType[]}} */
  const { types } = await get("types", signal);
  const names = types.map(({ name }) => name);
  const chosen = select("type", names, path[0]);
  const filter = filterBox(query.get("filter") ?? "", () => chosen.value, signal);
  let asked = { type: chosen.value, filter: filter.box.value };

  const { element, refresh } = living(signal, async () => {
    /** @type {[Network | null, Explanation | Problem | null]} */
    const [members, answer] = await Promise.all([
      session.identity?.admin ? get("network", signal) : null,
      asked.type ? get(route`types/${asked.type}/explain?filter=${asked.filter}`, signal).catch(refusal) : null,
    ]);
    const plan = answer instanceof Problem ? null : answer;
    const without =
      answer instanceof Problem
        ? h("div", { class: "notes" }, failure(answer))
        : empty("No type to trace", "Routes appear here once there is a type to read.");
    const key = h(
      "ul",
      { class: "legend bare" },
      h("li", { class: "route" }, "route"),
      h("li", { class: "link" }, "open link"),
    );
    const alone = h("p", { class: "foot" }, "This broker is alone. Start another with --join and this one's URL.");
    const lone = members?.brokers.length === 1;
    return [
      members && card("Map", [map(members, plan, root.clientWidth), lone && alone], !lone && key),
      plan ? routes(asked.type, plan) : card("Routes", without),
      members ? card("Brokers", brokers(members)) : muted("Only an administrator sees the brokers themselves."),
    ];
  });
  const explain = async () => {
    if (!(await filter.check())) return;
    asked = { type: chosen.value, filter: filter.box.value };
    history.replaceState(null, "", address(["network", asked.type], { filter: asked.filter }));
    await attempt(refresh);
  };
  chosen.onchange = explain;
  const go = h("button", { class: "primary" }, "Show routes");
  fill(
    root,
    heading("Network", "The brokers, and the way that a subscription's events would take to this one."),
    types.length > 0 && form(explain, { class: "card padded toolbar" }, field("Type", chosen), filter.element, go),
    element,
  );
}

/**
 * A type that cannot be explained must not take the map away.
 * @param {unknown} error
 */
function refusal(error) {
  if (error instanceof Problem && error.status > 0) return error;
  throw error;
}

/**
 * @param {string} type
 * @param {Explanation} plan
 */
function routes(type, { sources, pruned, without_log, rendezvous }) {
  const rows = [
    ...sources.map(({ source, home, reachable, route: hops, republishers }) => {
      const way = reachable ? [...hops].reverse().join(" → ") : `Its home, ${home}, is out of reach`;
      const via = republishers?.[0] && muted(` (served by the republisher ${republishers[0]})`);
      return { key: source, cells: [source, badge(reachable ? "ok" : "unavailable"), [way, via]] };
    }),
    ...pruned.map(({ source, predicates }) => {
      const why = ["Not asked, since its events all satisfy ", h("code", {}, predicates.join(" OR "))];
      return { key: source, cells: [source, badge("ruled out"), why] };
    }),
    ...without_log.map((source) => ({ key: source, cells: [source, badge("no log"), "It has sent nothing yet"] })),
  ];
  const body =
    rows.length > 0
      ? table(["Source", "State", "Way of its events"], rows)
      : empty("No source has this type yet", "A route appears with the first event.");
  return card(`Routes of ${type}`, body, rendezvous.length > 0 && muted(`listed at ${rendezvous.join(", ")}`));
}

/** @param {Network} members */
function brokers({ name: own, brokers, links }) {
  const rows = brokers.map(({ name, url, state }) => {
    const link = links.find(({ peer }) => peer === name);
    const traffic = [link?.events_sent, link?.events_received].map((events) =>
      name === own ? "" : count(events ?? 0),
    );
    return {
      key: name,
      cells: [[name, name === own && muted(" (this one)")], badge(state), h("code", {}, url), ...traffic],
    };
  });
  return table(["Broker", "State", "URL", "#Events sent to it", "#Received from it"], rows);
}
