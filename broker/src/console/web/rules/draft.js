// Between a rule as it is stored and the fields of its form.

/** @import { Change, Rule } from "../shapes.js" */

export const OPERATIONS = ["INSERT", "UPDATE", "DELETE", "TRUNCATE"];

/**
 * The parts of an event such as `AFTER INSERT OR UPDATE (a, b)`.
 * @param {string} event
 */
export function parts(event) {
  const list = /\(((?:"[^"]*"|[^")])*)\)/;
  const words = event.replace(list, " ").toUpperCase().split(/\W+/).filter(Boolean);
  return {
    timing: words[0] === "AT" ? "AT COMMIT" : words[0],
    operations: OPERATIONS.filter((operation) => words.includes(operation)),
    changed: list.exec(event)?.[1] ?? "",
  };
}

/**
 * What a type's form and a rule's have in common.
 * @param {FormData} fields
 */
export function typeOptions(fields) {
  const key = String(fields.get("key") ?? "").split(",");
  return {
    key: key.map((name) => name.trim()).filter(Boolean),
    extends: fields.get("extends"),
    publishes: fields.get("publishes"),
  };
}

/**
 * The change that saves the form. Defaults are left out, which keeps its SQL short.
 * @param {FormData} fields
 * @param {Rule | undefined} rule The one that is being edited.
 * @param {number} columnCount How many columns the chosen table has.
 * @returns {Change}
 */
export function changeOf(fields, rule, columnCount) {
  const text = (/** @type {string} */ name) => String(fields.get(name) ?? "").trim();
  const unless = (/** @type {string} */ name, /** @type {string} */ usual) =>
    text(name) === usual ? null : text(name);
  const flag = (/** @type {string} */ name) => fields.has(name) || null;
  const [relation, type, condition] = [text("relation"), text("type"), text("condition")];
  const options = {
    priority: Number(text("priority")) || null,
    active_during: text("active_during"),
    action: text("action"),
    action_timing: unless("action_timing", "before"),
    on_error: unless("on_error", "abort"),
    on_replica: flag("on_replica"),
  };
  if (text("kind") === "watch") {
    const columns = fields.getAll("column");
    const whole = columns.length === columnCount && !parts(rule?.event ?? "").changed;
    return {
      watch: { relation, type, columns: whole ? null : columns, old: flag("old"), ...typeOptions(fields), ...options },
    };
  }
  const narrowed = text("changed") && `UPDATE (${text("changed")})`;
  const operations = fields.getAll("operation").map((operation) => (operation === "UPDATE" && narrowed) || operation);
  const event = `${text("timing")} ${operations.join(" OR ")}`;
  // The shortcut would leave the rule with one notification.
  if (rule && rule.notifications.length > 1) {
    const sources = Object.fromEntries(
      rule.notifications.map((one, place) => [one.type, fields.getAll("source")[place]]),
    );
    return { update_rule: { name: rule.name, set: { relation, event, condition, ...options }, sources } };
  }
  const notification = { type, source: text("source"), snapshot: text("snapshot"), retracts: flag("retracts") };
  const name = unless("name", type);
  return { notify_when: { name, relation, event, condition, ...notification, ...typeOptions(fields), ...options } };
}
