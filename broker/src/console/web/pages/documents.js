// The list of active documents, and one document with its verdicts.

/** @import { ActiveDocument, Verdict, Visit } from "../shapes.js" */
import { asProblem, get, route } from "../api.js";
import { fill, h } from "../dom.js";
import { address, clipped, count, duration } from "../format.js";
import {
  badge,
  card,
  code,
  empty,
  facts,
  failure,
  field,
  form,
  heading,
  input,
  link,
  living,
  table,
  tiles,
} from "../widgets.js";
import { resultsOf } from "./results.js";
import { health, standing } from "./views.js";

/** @param {Visit} visit */
export async function documents({ root, path: [name], signal }) {
  if (!name) {
    const { element } = living(signal, async () => list((await get("documents", signal)).documents));
    return fill(
      root,
      heading("Documents", "XML that grows from streams, with the verdict of a pattern on it."),
      element,
    );
  }
  /** @type {() => Promise<ActiveDocument>} */
  const read = () => get(route`documents/${name}`, signal);
  const { for_each } = await read();
  const { element } = living(signal, async () => describe(await read()));
  const back = h("a", { href: address(["documents"]) }, "← All documents");
  fill(root, heading(name, back), element, for_each && lookup(name, for_each, signal));
  root.append(await resultsOf(name, signal));
}

/** @param {ActiveDocument[]} all */
function list(all) {
  const rows = all.map((one) => {
    const { name, pattern, select, instances, verdict, lag_seconds } = one;
    const asked = h("code", { class: "wraps" }, clipped(pattern ?? select ?? "", 140));
    const tally =
      instances && `${count(instances.open)} open, ${count(instances.true)} true, ${count(instances.false)} false`;
    const cells = [
      link("documents", name),
      standing(one),
      asked,
      tally ?? (verdict && badge(verdict)),
      duration(lag_seconds),
    ];
    return { key: name, cells };
  });
  const none = empty(
    "No documents to show",
    "An active document tells when a pattern over several streams holds, or no longer can.",
    code('tidings documents create Fulfilled orders.xml \\\n  --for-each Order --pattern "/order[Payment][Shipment]"'),
  );
  const columns = ["Name", "State", "Pattern", "Verdicts", "#Lag"];
  return h("div", { class: "card" }, rows.length > 0 ? table(columns, rows) : none);
}

/** @param {ActiveDocument} one */
function describe(one) {
  const { instances, pattern, select, for_each, xml = "" } = one;
  const asked = facts({
    Pattern: pattern && h("code", {}, pattern),
    Selects: select && h("code", {}, select),
    "For each": for_each && link("tail", for_each),
    ...verdictOf(one),
  });
  return [
    instances &&
      tiles([
        ["Open instances", count(instances.open)],
        ["True", count(instances.true)],
        ["False", count(instances.false)],
      ]),
    card("Definition", [h("div", { class: "inset" }, code(xml.trim())), asked, health(one)], standing(one)),
  ];
}

/** @param {Verdict} judged */
function verdictOf({ verdict, streams = [] }) {
  const useful = streams.filter((stream) => stream.useful).map(({ id }) => id);
  return { Verdict: verdict && badge(verdict), "Useful streams": useful.join(", ") || "None" };
}

/**
 * @param {string} name
 * @param {string} type
 * @param {AbortSignal} signal
 */
function lookup(name, type, signal) {
  const [key, answer] = [input("key", "", { required: true }), h("div", { class: "whole", "aria-live": "polite" })];
  const find = () =>
    get(route`documents/${name}/instances/${key.value}`, signal).then(
      (instance) => fill(answer, facts(verdictOf(instance))),
      (error) => signal.aborted || fill(answer, failure(asProblem(error))),
    );
  return form(
    find,
    { class: "card padded toolbar" },
    field(`Key of one ${type}`, key),
    h("button", {}, "Find its instance"),
    answer,
  );
}
