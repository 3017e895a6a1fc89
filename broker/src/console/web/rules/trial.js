// What surrounds a form: trying its change, what the database said of it, its SQL, and saving.

/** @import { Child } from "../dom.js" */
/** @import { Change, EventType, Outcome } from "../shapes.js" */
import { asProblem } from "../api.js";
import { fill, h } from "../dom.js";
import { address, sentence } from "../format.js";
import { badge, button, card, code, empty, failure, form, heading, muted, note, table, toast } from "../widgets.js";
import { run } from "./database.js";

export const back = () => h("a", { href: address(["rules"]) }, "← All rules");

/** @param {NonNullable<Outcome["error"]>} error */
export const objection = ({ message, detail, hint }) =>
  note("bad", h("p", { class: "strong" }, sentence(message)), detail && h("pre", {}, detail), hint && h("p", {}, hint));

/**
 * A trial takes the locks that saving would, so it is made when the user asks and not at each keystroke.
 * @param {HTMLElement} root
 * @param {object} page
 * @param {string} page.title
 * @param {Child} page.body The fields.
 * @param {(fields: FormData) => Change} page.change
 * @param {(fields: FormData) => string | undefined} [page.objection] Why the change must not be sent.
 * @param {Child} [page.remedy] Offered with the database's errors.
 */
export function editor(root, page) {
  const untried = empty(
    "Not checked yet",
    "Check tries it in the database and rolls it back. You see the type, any error, and the SQL.",
  );
  const outcome = h(
    "div",
    { id: "outcome", class: "stack", "aria-live": "polite" },
    h("div", { class: "card" }, untried),
  );
  const buttons = [
    h("button", { name: "check", title: "Ctrl+Enter" }, "Check"),
    button("Save", () => whole.reportValidity() && submit(true), { name: "save", class: "primary" }),
  ];
  const side = h("div", { class: "stack beside" }, h("div", { class: "actions" }, buttons), outcome);
  const whole = form(() => submit(false), { class: "editor" }, h("div", { class: "stack" }, page.body), side);

  /** @param {boolean} commit */
  async function submit(commit) {
    if (whole.ariaBusy) return;
    const fields = new FormData(whole);
    const refusal = page.objection?.(fields);
    outcome.classList.remove("stale");
    if (refusal) return fill(outcome, note("bad", refusal));
    whole.ariaBusy = "true";
    try {
      const { sql, committed, types = [], error } = await run(page.change(fields), commit);
      if (committed) toast("Saved. It is in force now.");
      if (committed && root.isConnected) location.hash = address(["rules"]);
      const verdict = error
        ? [objection(error), page.remedy]
        : [note("good", "The database accepts it."), types.map(typeCard)];
      fill(outcome, verdict, migration(sql));
    } catch (error) {
      fill(outcome, failure(asProblem(error)));
    }
    whole.ariaBusy = null;
  }

  whole.oninput = () => outcome.classList.toggle("stale", !untried.isConnected);
  whole.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) whole.requestSubmit();
  };
  fill(root, heading(page.title, back()), whole);
}

/** @param {EventType} type */
function typeCard({ name, attributes, key }) {
  const rows = attributes.map((one) => ({
    key: one.name,
    cells: [[h("code", {}, one.name), key?.includes(one.name) && [" ", badge("key")]], h("code", {}, one.type)],
  }));
  return card("Type", table(["Attribute", "Data type"], rows), muted(name));
}

/** @param {string} sql */
function migration(sql) {
  const shown = code(sql);
  const copy = async () => {
    getSelection()?.selectAllChildren(shown);
    try {
      await navigator.clipboard.writeText(sql);
      toast("Copied.");
    } catch {
      toast("It is selected. Copy it with Ctrl+C.");
    }
  };
  return card("SQL for a migration", h("div", { class: "inset" }, shown), button("Copy", copy, { class: "small" }));
}
