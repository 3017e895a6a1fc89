// The form of one rule.

/** @import { Child } from "../dom.js" */
/** @import { Rule, Store } from "../shapes.js" */
import { fill, h } from "../dom.js";
import { button, empty, field, input, select, textarea, tick } from "../widgets.js";
import { OPERATIONS, changeOf, parts } from "./draft.js";
import { back, editor } from "./trial.js";
import { keyField, refinements } from "./type-form.js";

/**
 * @param {HTMLElement} root
 * @param {Store} store
 * @param {Rule | undefined} rule None for a new one.
 */
export function ruleForm(root, store, rule) {
  if (!rule && store.tables.length === 0) {
    const none = empty(
      "This role owns no table",
      "A role writes rules on its own tables. Create one, or log in as their owner.",
      back(),
    );
    return fill(root, h("div", { class: "card" }, none));
  }
  const notifications = rule?.notifications ?? [];
  const [sent] = notifications;
  const type = store.types.find(({ name }) => name === sent?.type);
  const several = notifications.length > 1;
  const names = new Set([...store.tables.map(({ name }) => name), ...(rule ? [rule.relation] : [])]);
  const relation = select("relation", [...names], rule?.relation);
  const columns = () => store.tables.find(({ name }) => name === relation.value)?.columns ?? [];

  const condition = textarea("condition", rule?.condition, "NEW.total > 1000");
  const sources = (several ? notifications : [sent]).map((one) =>
    textarea("source", one?.source, "SELECT NEW.id, NEW.total", 3),
  );
  const action = textarea("action", rule?.action, "INSERT INTO audit VALUES (NEW.id)");
  const [chips, ticks] = [
    h("div", { class: "chips", role: "group", "aria-label": "Insert a column" }),
    h("div", { class: "ticks" }),
  ];
  let writing = condition;
  for (const area of [condition, ...sources, action]) {
    area.onfocus = () => {
      writing = area;
    };
  }

  /** @param {string} word */
  function insert(word) {
    writing.focus();
    writing.setRangeText(word, writing.selectionStart, writing.selectionEnd, "end");
    writing.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function showColumns() {
    const chip = (/** @type {{quoted: string, type: string}} */ { quoted, type }) =>
      h(
        "button",
        { type: "button", class: "chip", onclick: () => insert(`NEW.${quoted}`) },
        quoted,
        h("small", {}, type),
      );
    fill(chips, columns().map(chip));
    // A column that a watch does not publish stays private until somebody ticks it.
    const published = (/** @type {string} */ name) =>
      !rule || Boolean(type?.definition.attributes.some((one) => one.name === name));
    fill(
      ticks,
      columns().map(({ name }) => tick(name, { name: "column", value: name, checked: published(name) })),
    );
  }

  const watching = Boolean(rule?.watch);
  const kinds = [
    tick("Chosen changes", { type: "radio", name: "kind", value: "notify", checked: !watching }),
    tick("Every change to the table", { type: "radio", name: "kind", value: "watch", checked: watching }),
  ];
  const sourceHint = "A SELECT, which may join other tables. Each of its rows is one event.";
  const typeName = input("type", sent?.type, { placeholder: "BigOrder", readonly: watching });
  const body = [
    section(
      "When",
      rule ? input("kind", watching ? "watch" : "notify", { type: "hidden" }) : group("Publish", kinds),
      field("Table", relation),
      only(
        "notify",
        eventFields(rule),
        field("Condition", condition, "Optional. OLD and NEW are the row before and after."),
        chips,
      ),
      only(
        "watch",
        group("Columns that may leave the database", ticks),
        tick("Also their old values", { name: "old", checked: watching && /\bOLD\./.test(sent?.source ?? "") }),
      ),
    ),
    section(
      "Send",
      !several && h("div", { class: "pair" }, field("Type", typeName, "What subscribers ask for."), keyField(type)),
      only(
        "notify",
        sources.map((area, place) =>
          field(several ? `Source of ${notifications[place]?.type}` : "Source", area, sourceHint),
        ),
      ),
    ),
    h(
      "details",
      { class: "card padded" },
      h("summary", {}, "More options"),
      h(
        "div",
        { class: "stack" },
        only(
          "notify",
          field("Name of the rule", input("name", rule?.name, { readonly: Boolean(rule) }), "By default its type's."),
        ),
        field("Action", action, "One SQL statement, which runs whenever the rule fires."),
        firing(rule),
        !several && [
          refinements(store, type, (snapshot) => only("notify", snapshot)),
          only(
            "notify",
            tick("Its events remove their keys from the latest state", { name: "retracts", checked: sent?.retracts }),
          ),
        ],
      ),
    ),
  ];

  const renew = () => {
    [condition.value, action.value] = [rule?.today.condition ?? "", rule?.today.action ?? ""];
    sources.forEach((area, place) => {
      area.value = rule?.today.sources?.[notifications[place]?.type ?? ""] ?? area.value;
    });
    condition.dispatchEvent(new Event("input", { bubbles: true }));
  };
  relation.onchange = showColumns;
  showColumns();
  editor(root, {
    title: rule ? `Rule ${rule.name}` : "New rule",
    body,
    change: (fields) => changeOf(fields, rule, columns().length),
    objection: (fields) => (rule ? undefined : taken(fields, store)) ?? lacking(fields),
    remedy:
      rule &&
      !watching &&
      button("Was something renamed? Take the saved rule with today's names", renew, { class: "link wraps" }),
  });
}

/**
 * Saving would replace a rule that is there, as the shortcuts do.
 * @param {FormData} fields
 * @param {Store} store
 */
function taken(fields, { rules }) {
  const watching = fields.get("kind") === "watch";
  const name = String((!watching && fields.get("name")) || fields.get("type")).trim();
  const other = rules.find(
    (rule) => rule.name === name || (watching && rule.watch && rule.relation === fields.get("relation")),
  );
  return other && `This would replace the rule ${other.name}. Edit that one, or give this one another name.`;
}

/**
 * What is still to be filled in. The database would say it in the terms of SQL, and take no column for every column.
 * @param {FormData} fields
 */
function lacking(fields) {
  const blank = (/** @type {string} */ name) => !String(fields.get(name) ?? "").trim();
  if (fields.get("kind") === "watch") return blank("column") ? "Tick at least one column." : undefined;
  if (blank("operation")) return "Tick at least one of insert, update, delete and truncate.";
  if (blank("source") && (blank("action") || !blank("type"))) return "Write the source, a SELECT that gives the event.";
  if (fields.has("type") && blank("type") && !blank("source")) return "Name the type that subscribers will ask for.";
  return undefined;
}

/** @param {Rule | undefined} rule */
function eventFields(rule) {
  const { timing, operations, changed } = parts(rule?.event ?? "AFTER INSERT");
  /** @type {[string, string][]} */
  const timings = [
    ["AFTER", "After the statement"],
    ["AT COMMIT", "At commit"],
    ["BEFORE", "Before the row is written"],
  ];
  const ticks = OPERATIONS.map((value) =>
    tick(value.toLowerCase(), { name: "operation", value, checked: operations.includes(value) }),
  );
  const narrowed = field(
    "Only if one of these changed",
    input("changed", changed, { class: "mono", placeholder: "Any column" }),
  );
  narrowed.classList.add("for-update");
  return [
    group("On", ticks),
    h("div", { class: "pair" }, field("Timing", select("timing", timings, timing)), narrowed),
  ];
}

/** @param {Rule | undefined} rule */
function firing(rule) {
  /** @type {[string, string][]} */
  const timings = [
    ["before", "Before the events"],
    ["after", "After the events"],
  ];
  /** @type {[string, string][]} */
  const failures = [
    ["abort", "Fail the write"],
    ["skip", "Skip it, and record the error"],
  ];
  const during = input("active_during", rule?.active_during, {
    class: "mono",
    placeholder: "[2030-01-01, 2030-02-01)",
  });
  return [
    h(
      "div",
      { class: "pair" },
      field("The action runs", select("action_timing", timings, rule?.action_timing)),
      field("If the rule fails", select("on_error", failures, rule?.on_error)),
      field("Priority", input("priority", rule?.priority ?? 0, { type: "number" }), "Lower fires first."),
      field("Active during", during),
    ),
    tick("Also fire for changes that come by replication", { name: "on_replica", checked: rule?.on_replica }),
  ];
}

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
const section = (title, ...children) => h("section", { class: "card padded stack" }, h("h2", {}, title), children);

/** @type {(legend: string, ticks: Child) => HTMLElement} */
const group = (legend, ticks) => h("fieldset", {}, h("legend", {}, legend), h("div", { class: "ticks" }, ticks));

/**
 * Fields that only one kind of rule has. The style sheet hides the others.
 * @type {(kind: string, ...children: Child[]) => HTMLElement}
 */
const only = (kind, ...children) => h("div", { class: `stack for-${kind}` }, children);
