// The list of durable subscriptions.

/** @import { Subscription, Visit } from "../shapes.js" */
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { clipped, count, duration } from "../format.js";
import { badge, code, empty, heading, link, living, table } from "../widgets.js";
import { backlog, destination, subscription } from "./subscription.js";

/** @param {Visit} visit */
export function subscriptions({ root, path: [name], signal }) {
  if (name) return subscription(root, name, signal);
  const { element } = living(signal, async () => {
    /** @type {{subscriptions: Subscription[]}} */
    const { subscriptions: all } = await get("subscriptions", signal);
    const none = empty(
      "No subscriptions to show",
      "A durable subscription keeps a type's events until a worker, a webhook or RabbitMQ has taken each one.",
      code("tidings subscriptions create invoices Order --filter 'total > 100'"),
    );
    const columns = ["Name", "State", "Reads", "Sends to", "#Pending", "#Lag", "#Dead letters"];
    return h("div", { class: "card" }, all.length > 0 ? table(columns, all.map(row)) : none);
  });
  fill(root, heading("Subscriptions", "Durable queues of events, and what each has yet to deliver."), element);
}

/** @param {Subscription} one */
function row(one) {
  const { name, state, type, filter, lag_seconds, dead } = one;
  const reads = [type && link("tail", type), filter && h("code", { class: "under" }, clipped(filter, 60))];
  const letters = h("span", { class: dead > 0 ? "strong bad" : null }, count(dead));
  const cells = [
    link("subscriptions", name),
    badge(state),
    reads,
    destination(one),
    backlog(one),
    duration(lag_seconds),
    letters,
  ];
  return { key: name, cells };
}
