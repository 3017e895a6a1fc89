// One durable subscription, with its dead letters.

/** @import { Letter, Subscription } from "../shapes.js" */
import { get, parseEvents, post, route, send } from "../api.js";
import { fill, h } from "../dom.js";
import { address, clipped, count, counted, duration, moment } from "../format.js";
import {
  attempt,
  badge,
  button,
  card,
  dialog,
  empty,
  facts,
  heading,
  link,
  living,
  muted,
  note,
  table,
  tiles,
  toast,
} from "../widgets.js";
import { inspect } from "./results.js";

const PAGE = 25;

/** @param {Subscription} one */
export const backlog = ({ pending, pending_exact }) => count(pending) + (pending_exact ? "" : "+");

/** @param {Subscription} one */
export const destination = ({ type, sink }) =>
  type && (sink?.webhook ? "Webhook" : sink?.amqp ? "RabbitMQ" : "Workers");

/**
 * @param {HTMLElement} root
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function subscription(root, name, signal) {
  const path = route`subscriptions/${name}`;
  /** @type {number[]} Where each page after the first begins, up to the one that is shown. */
  const starts = [];

  /**
   * The page that is shown, or an earlier one if it has no letter left.
   * @returns {Promise<{dead_letters: Letter[], next: number | null}>}
   */
  async function read() {
    const start = starts.at(-1);
    const after = start === undefined ? "" : `&after=${start}`;
    const answer = await send(`${path}/dead-letters?numbers=string&limit=${PAGE}${after}`, { signal });
    const page = parseEvents(await answer.text());
    if (page.dead_letters.length > 0 || start === undefined) return page;
    if (starts.at(-1) === start) starts.pop();
    return read();
  }

  const { element, refresh } = living(signal, async () => {
    /** @type {Promise<Subscription>} */
    const asking = get(path, signal);
    const [one, { dead_letters, next }] = await Promise.all([asking, read()]);
    const verb = one.state === "paused" ? "Resume" : "Pause";
    const toggle = () => attempt(() => post(`${path}/${verb.toLowerCase()}`, {}).then(refresh));
    const all = one.dead > 0 && [
      button("Discard all", () => discard({ all: true }, `all ${counted(one.dead, "dead letter")}`), {
        class: "small",
      }),
      button("Send all again", () => redrive({ all: true }), { class: "small primary" }),
    ];
    const turn = (/** @type {number | null} */ start) => () => {
      if (start === null) starts.pop();
      else starts.push(start);
      attempt(refresh);
    };
    const pages = [
      starts.length > 0 && button("Older", turn(null), { class: "small" }),
      next !== null && button("Newer", turn(next), { class: "small" }),
    ];
    const letters =
      dead_letters.length > 0
        ? table(["Given up", "Reason", "Event", "#Attempts", "_Actions"], dead_letters.map(row))
        : empty("No dead letters", `An event is set aside after ${counted(one.max_attempts ?? 0, "failed attempt")}.`);
    return [
      tiles([
        ["Pending", backlog(one)],
        ["In flight", count(one.in_flight)],
        ["Lag", duration(one.lag_seconds)],
        ["Dead letters", count(one.dead), one.dead > 0 ? "bad" : ""],
      ]),
      h(
        "div",
        {},
        one.last_error && note(one.state === "stopped" ? "bad" : "warn", h("b", {}, "Last error: "), one.last_error),
      ),
      card("Definition", definition(one), badge(one.state), button(verb, toggle, { class: "small" })),
      card("Dead letters", [letters, pages.some(Boolean) && h("div", { class: "foot actions" }, pages)], all),
    ];
  });

  /** @param {object} choice */
  const redrive = (choice) =>
    attempt(async () => {
      toast(`${counted((await post(`${path}/redrive`, choice)).count, "event")} will be sent again.`);
      await refresh();
    });

  /**
   * @param {object} choice
   * @param {string} what
   */
  const discard = (choice, what) =>
    attempt(async () => {
      if (!(await dialog(`Discard ${what}?`, h("p", {}, "This cannot be undone."), "Discard"))) return;
      toast(`${counted((await post(`${path}/discard`, choice)).count, "dead letter")} discarded.`);
      await refresh();
    });

  /** @param {Letter} letter */
  function row({ id, time, reason, event, attempts }) {
    const data = event && clipped(JSON.stringify(event.data), 90);
    const shown = event
      ? button(data ?? "", () => inspect(event), { class: "link mono wraps" })
      : muted("None to send");
    const actions = [
      button("Discard", () => discard({ ids: [id] }, "this dead letter"), { class: "small" }),
      event && button("Send again", () => redrive({ ids: [id] }), { class: "small", name: "redrive" }),
    ];
    return { key: id, cells: [moment(time), h("span", { class: "wraps" }, reason), shown, count(attempts), actions] };
  }

  fill(root, heading(name, h("a", { href: address(["subscriptions"]) }, "← All subscriptions")), element);
}

/** @param {Subscription} one */
function definition(one) {
  const url = Object.values(one.sink ?? {})[0]?.url;
  return facts({
    Type: one.type && link("tail", one.type),
    Filter: one.filter ? h("code", {}, one.filter) : "Every event",
    "Sends to": url ? h("code", {}, url) : destination(one),
    "Ordered by": one.ordered,
    Attempts: one.max_attempts,
    Lease: one.ack_wait,
    Broker: one.owner,
  });
}
