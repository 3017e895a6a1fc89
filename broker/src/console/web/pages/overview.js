// The whole network at a glance. The broker keeps no history for it: the charts are made of what this tab has seen.

/** @import { Overview, Source, Visit } from "../shapes.js" */
/** @import { Sample } from "../pictures/chart.js" */
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { address, bytes, count, duration, moment, short } from "../format.js";
import { WINDOW_MILLISECONDS, chart } from "../pictures/chart.js";
import { flow } from "../pictures/flow.js";
import { database } from "../rules/database.js";
import { badge, card, code, empty, heading, link, living, muted, table, tiles } from "../widgets.js";

/** @type {{rates: Sample[], lags: Sample[], last: Overview | null}} */
const seen = { rates: [], lags: [], last: null };
addEventListener("signout", () => Object.assign(seen, { rates: [], lags: [], last: null }));

/** @param {Visit} visit */
export function overview({ root, signal }) {
  const { element } = living(signal, async () => {
    /** @type {Overview} */
    const now = await get("console/overview", signal);
    record(now);
    const width = root.clientWidth > 760 ? (root.clientWidth - 16) / 2 : root.clientWidth;
    const rate = chart(seen.rates, { width, unit: short, title: "Events a second", idle: "No source yet" });
    const steps = [60, 3600, 86400];
    const lag = chart(seen.lags, { width, unit: duration, steps, title: "Lag", idle: "No subscription or view yet" });
    const charts = [
      card("Rate", rate, muted("events a second")),
      card("Lag", lag, muted("age of the oldest waiting event")),
    ];
    return [
      figures(now),
      troubles(now),
      h("div", { class: root.clientWidth > 760 ? "halves" : "stack" }, charts),
      card("Flow", picture(now, root.clientWidth), rulesHint(now)),
      now.sources.length > 0 && card("Sources", sources(now.sources)),
    ];
  });
  fill(root, heading("Overview", "What the whole network takes in, and who keeps up with it."), element);
}

/** @param {Overview} now */
function record(now) {
  const time = Date.parse(now.time);
  const seconds = (time - Date.parse(seen.last?.time ?? "")) / 1000;
  if (seconds > 0) {
    const before = new Map(seen.last?.sources.map((source) => [source.name, source]));
    const values = new Map();
    for (const { name, available, incarnation, last } of now.sources) {
      const earlier = before.get(name);
      const comparable = available && earlier?.available && earlier.incarnation === incarnation;
      values.set(name, comparable ? Math.max(0, last - earlier.last) / seconds : 0);
    }
    seen.rates.push({ time, values });
  }
  // A subscription may have a view's name.
  const lags = new Map(now.subscriptions.map(({ name, lag_seconds }) => [name, lag_seconds]));
  for (const { name, lag_seconds } of [...now.views, ...now.documents]) {
    lags.set(lags.has(name) ? `${name} (view)` : name, lag_seconds);
  }
  seen.lags.push({ time, values: lags });
  const recent = (/** @type {Sample} */ sample) => sample.time > time - WINDOW_MILLISECONDS;
  Object.assign(seen, { rates: seen.rates.filter(recent), lags: seen.lags.filter(recent), last: now });
}

/** @param {Overview} now */
function figures({ subscriptions, network }) {
  const sum = (/** @type {number[]} */ numbers) => numbers.reduce((total, number) => total + number, 0);
  const rates = seen.rates.at(-1)?.values;
  const dead = sum(subscriptions.map((one) => one.dead));
  const exact = subscriptions.every((one) => one.pending_exact || one.state === "unavailable");
  const members = network.brokers.filter((broker) => broker.state !== "left");
  const alive = members.filter((broker) => broker.state === "alive").length;
  return tiles([
    ["Events a second", rates ? short(sum([...rates.values()])) : "…"],
    ["Greatest lag", duration(Math.max(0, ...(seen.lags.at(-1)?.values.values() ?? [])))],
    ["Pending", count(sum(subscriptions.map((one) => one.pending))) + (exact ? "" : "+")],
    ["Dead letters", count(dead), dead > 0 ? "bad" : ""],
    ["Brokers alive", `${alive} of ${members.length}`, alive < members.length ? "bad" : ""],
  ]);
}

/** @param {Overview} now */
function troubles({ subscriptions, views, documents }) {
  const rows = Object.entries({ subscriptions, views, documents }).flatMap(([page, readers]) =>
    readers
      .filter(({ state }) => state === "stopped" || state === "unavailable")
      .map(({ name, state, owner, last_error }) => ({
        key: `${page} ${name}`,
        cells: [link(page, name), badge(state), last_error ?? `Its broker, ${owner}, does not answer.`],
      })),
  );
  return rows.length > 0 && card("Needs attention", table(["Name", "State", "Why"], rows));
}

/**
 * @param {Overview} now
 * @param {number} width
 */
function picture(now, width) {
  if (now.types.length > 0) return flow(now, database.store, seen.rates.at(-1)?.values ?? new Map(), width);
  return empty(
    "Nothing flows yet",
    ["Start the broker with --database and ", h("a", { href: address(["rules"]) }, "write a rule"), ", or publish:"],
    code(
      `tidings advertise Order 'id int, total numeric' --key id\necho '{"id": 1, "total": 250}' | tidings publish Order`,
    ),
  );
}

/** @param {Overview} now */
function rulesHint({ sources }) {
  const hidden = !database.store && sources.some(({ kind }) => kind === "database");
  return hidden && h("a", { href: address(["rules"]) }, "Log in to a database to see its rules here");
}

/** @param {Source[]} all */
function sources(all) {
  const rows = all.slice(0, 200).map(({ name, kind, home, available, connected, last, last_append, bytes: size }) => {
    const linked = connected === null ? "ok" : connected ? "connected" : "disconnected";
    const newest = last_append ? moment(last_append) : muted("none");
    return {
      key: name,
      cells: [name, kind, badge(available ? linked : "unavailable"), home, newest, count(last), bytes(size)],
    };
  });
  const more = all.length > rows.length && h("p", { class: "foot" }, `tidings sources lists all ${count(all.length)}.`);
  return [table(["Source", "Kind", "State", "Home", "Newest event", "#Position", "#On disk"], rows), more];
}
