// The form of one type, and the fields that a rule's form shares with it.

/** @import { Child } from "../dom.js" */
/** @import { Store, StoredType } from "../shapes.js" */
import { h } from "../dom.js";
import { field, input, note, select, textarea } from "../widgets.js";
import { typeOptions } from "./draft.js";
import { editor } from "./trial.js";

/** @param {StoredType | undefined} type */
export const keyField = (type) =>
  field("Key", input("key", type?.key?.join(", "), { class: "mono" }), "Optional. Separate several by commas.");

/**
 * @param {Store} store
 * @param {StoredType | undefined} type
 * @param {(snapshot: HTMLElement) => Child} wrap
 */
export function refinements(store, type, wrap = (snapshot) => snapshot) {
  const others = store.types.filter((other) => other !== type).map(({ name }) => name);
  const publishes = textarea("publishes", type?.publishes, "region = 'EU'", 1);
  const snapshot = textarea("snapshot", type?.snapshot, "SELECT id, total FROM orders");
  return [
    h(
      "div",
      { class: "pair" },
      field("Extends", select("extends", [["", "No other type"], ...others], type?.extends)),
      field("All its events satisfy", publishes),
    ),
    wrap(field("Snapshot", snapshot, "Optional. A SELECT of the present state, for a backfill.")),
  ];
}

/**
 * @param {HTMLElement} root
 * @param {Store} store
 * @param {StoredType | undefined} type None for a new one.
 */
export function typeForm(root, store, type) {
  const name = input("name", type?.name, { required: true, readonly: Boolean(type), placeholder: "Alert" });
  const attributes = textarea("attributes", type?.attributes, "id bigint, note text", 4);
  attributes.required = true;
  const body = h(
    "section",
    { class: "card padded stack" },
    type?.inferred &&
      note("warn", "This type is inferred from its rule's source. To change its attributes, edit the rule."),
    h("div", { class: "pair" }, field("Name", name), keyField(type)),
    field("Attributes", attributes, "Names and SQL data types, as in CREATE TABLE."),
    refinements(store, type),
  );
  editor(root, {
    title: type ? `Type ${type.name}` : "New type",
    body,
    change: (fields) => {
      const set = { attributes: attributes.value, snapshot: fields.get("snapshot"), ...typeOptions(fields) };
      return type ? { update_type: { name: type.name, set } } : { create_type: { name: name.value.trim(), ...set } };
    },
  });
}
