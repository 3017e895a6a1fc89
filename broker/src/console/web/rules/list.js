// The rules and types of one database, and the way to their forms.

/** @import { Change, Rule, Store, StoredType, Visit } from "../shapes.js" */
import { asProblem } from "../api.js";
import { fill, h, patch } from "../dom.js";
import { address, clipped } from "../format.js";
import {
  attempt,
  badge,
  button,
  card,
  code,
  dialog,
  empty,
  failure,
  heading,
  link,
  muted,
  table,
  toast,
} from "../widgets.js";
import { database, load, logOut, run } from "./database.js";
import { logIn } from "./login.js";
import { ruleForm } from "./rule-form.js";
import { objection } from "./trial.js";
import { typeForm } from "./type-form.js";

/** @param {Visit} visit */
export async function rules(visit) {
  const { root, signal } = visit;
  if (!database.login || !database.store) return logIn(visit, () => show(visit));
  fill(root, h("p", { class: "loading" }, "Loading…"));
  try {
    await load(database.login, signal);
  } catch (error) {
    signal.throwIfAborted();
    return fill(root, heading("Rules", null, leave(visit)), failure(asProblem(error)));
  }
  show(visit);
}

/** @param {Visit} visit */
function leave(visit) {
  return button("Log out", () => {
    logOut();
    rules(visit);
  });
}

/** @param {Visit} visit */
function show(visit) {
  const { root, path, signal } = visit;
  const { login, store } = database;
  if (!login || !store) return;
  root.classList.remove("narrow");
  const [kind, name] = path;
  const [rule, type] = [store.rules.find((one) => one.name === name), store.types.find((one) => one.name === name)];
  if (kind === "rule" && (rule || !name)) return ruleForm(root, store, rule);
  if (kind === "type" && (type || !name)) return typeForm(root, store, type);

  const lists = h("div", { class: "stack" });
  /** @type {Commit} */
  const commit = (change, done, question) =>
    attempt(async () => {
      if (question && !(await dialog(question.title, [h("p", {}, question.text)], "Remove"))) return;
      const { error, sql } = await run(change, true);
      if (error) return dialog("The database refused", [objection(error), code(sql)]);
      toast(done);
      patch(lists, cards(await load(login, signal), commit));
    });
  patch(lists, cards(store, commit));
  const where = [
    "In ",
    h("b", {}, login.database),
    ` at ${login.host}:${login.port}, as `,
    h("b", {}, login.user),
    ".",
  ];
  const create = h("a", { class: "button primary", id: "new-rule", href: address(["rules", "rule"]) }, "New rule");
  fill(root, heading("Rules", where, leave(visit), create), lists);
}

/** @typedef {(change: Change, done: string, question?: {title: string, text: string}) => unknown} Commit */

/**
 * @param {Store} store
 * @param {Commit} commit
 */
function cards({ rules, types }, commit) {
  const ruleRows = rules.map((rule) => ruleRow(rule, commit));
  const typeRows = types.map((type) => typeRow(type, commit));
  const noRule = empty(
    "No rules yet",
    "A rule picks changes to a table, and shapes an event from each. Begin with New rule.",
  );
  const noType = empty(
    "No types yet",
    "A rule infers its own type. Declare one here if several rules are to share it.",
  );
  return [
    card(
      "Rules",
      rules.length > 0 ? table(["Rule", "State", "Table", "Fires", "Sends", "_Actions"], ruleRows) : noRule,
    ),
    card(
      "Types",
      types.length > 0 ? table(["Type", "Attributes", "Key", "Origin", "_Actions"], typeRows) : noType,
      h("a", { class: "button small", id: "new-type", href: address(["rules", "type"]) }, "New type"),
    ),
  ];
}

/**
 * @param {Rule} rule
 * @param {Commit} commit
 */
function ruleRow({ name, state, problem, fix, relation, event, condition, watch, enabled, notifications }, commit) {
  const verb = enabled ? "Disable" : "Enable";
  const toggle = () => commit({ update_rule: { name, set: { enabled: !enabled } } }, `${verb}d ${name}.`);
  const text = "Its table sends no more of these events. Those already written are still delivered.";
  const remove = () => commit({ drop_rule: name }, `Removed ${name}.`, { title: `Remove the rule ${name}?`, text });
  const explain = () => dialog(`What is wrong with ${name}`, [h("p", {}, problem), fix && code(fix)]);
  const cells = [
    h("span", { class: "strong" }, name),
    [badge(state), problem && h("div", {}, button("Why?", explain, { class: "link" }))],
    h("code", {}, relation),
    [
      h("span", { class: "wraps" }, watch ? "On every change" : event),
      condition && h("code", { class: "under" }, clipped(condition, 90)),
    ],
    notifications.length > 0
      ? notifications.map(({ type }) => h("div", {}, link("tail", type)))
      : muted("Only an action"),
    [
      h("a", { class: "button small", href: address(["rules", "rule", name]), "aria-label": `Edit ${name}` }, "Edit"),
      button(verb, toggle, { class: "small", name: "toggle", "aria-label": `${verb} ${name}` }),
      button("Remove", remove, { class: "small", name: "remove", "aria-label": `Remove ${name}` }),
    ],
  ];
  return { key: name, cells };
}

/**
 * @param {StoredType} type
 * @param {Commit} commit
 */
function typeRow({ name, attributes, key, inferred, extends: parent }, commit) {
  const text = "It is withdrawn from the brokers. Its events can be read until they expire.";
  const remove = () => commit({ drop_type: name }, `Removed ${name}.`, { title: `Remove the type ${name}?`, text });
  const cells = [
    h("span", { class: "strong" }, name),
    h("code", { class: "wraps" }, clipped(attributes, 200)),
    key?.length ? h("code", {}, key.join(", ")) : muted("none"),
    [inferred ? "Inferred" : "Declared", parent && `, extends ${parent}`],
    [
      h("a", { class: "button small", href: address(["rules", "type", name]), "aria-label": `Edit ${name}` }, "Edit"),
      button("Remove", remove, { class: "small", name: "remove", "aria-label": `Remove ${name}` }),
    ],
  ];
  return { key: name, cells };
}
