// The way of events from left to right: rules and sources, types, views and documents, subscriptions.

/** @import { Overview, Store } from "../shapes.js" */
import { h, svg } from "../dom.js";
import { address, clipped, count, counted, short } from "../format.js";
import { tone } from "../widgets.js";

/**
 * @typedef {object} Box One without a `kind` is only a place for a line to pass through a column.
 * @property {string} id
 * @property {string[]} from The ids of the boxes that feed it.
 * @property {string} [kind]
 * @property {string} [name]
 * @property {string} [detail]
 * @property {string} [state]
 * @property {string} [href]
 */
/** @typedef {Box & {column: number, y: number}} Placed */

const MOST_OF_A_KIND = 40;
const [HEIGHT, PASSAGE, SPACE, MARGIN] = [46, 6, 10, 18];

/**
 * @param {Overview} overview
 * @param {Store | null} store The rules of the database that the user has logged in to.
 * @param {Map<string, number>} rates By source.
 * @param {number} room
 */
export function flow(overview, store, rates, room) {
  const kinds = boxes(overview, store, rates);
  const columns = arrange(kinds.flatMap((all) => all.slice(0, MOST_OF_A_KIND)));
  const placed = new Map(columns.flat().map((box) => [box.id, box]));
  const width = Math.max(room - 2, columns.length * 190);
  const breadth = Math.min(210, (width - 2 * MARGIN) / columns.length - 36);
  const left = (/** @type {Placed} */ { column }) =>
    MARGIN + (column * (width - 2 * MARGIN - breadth)) / Math.max(1, columns.length - 1);
  const lines = [...placed.values()].flatMap((box) =>
    box.from.flatMap((id) => {
      const feeder = placed.get(id);
      if (!feeder) return [];
      const [start, end] = [left(feeder) + breadth, left(box)];
      const bend = `M${start} ${feeder.y}C${(start + end) / 2} ${feeder.y} ${(start + end) / 2} ${box.y} ${end} ${box.y}`;
      return svg("path", { class: "line", d: bend + (box.kind ? "m-6-4l6 4l-6 4" : `h${breadth}`) });
    }),
  );
  const shapes = [...placed.values()].map((box) => box.kind && draw(box, left(box), breadth));
  const height = Math.max(...[...placed.values()].map(({ y }) => y)) + HEIGHT / 2 + MARGIN;
  const picture = svg(
    "svg",
    { class: "flow", width, height, role: "group", "aria-label": "Flow of events" },
    lines,
    shapes,
  );
  const cut = kinds.some((all) => all.length > MOST_OF_A_KIND);
  return [
    h("div", { class: "scrolls" }, picture),
    cut && h("p", { class: "foot" }, `Only the first ${MOST_OF_A_KIND} of each kind are drawn.`),
  ];
}

/**
 * @param {Overview} overview
 * @param {Store | null} store
 * @param {Map<string, number>} rates
 * @returns {Box[][]}
 */
function boxes({ sources, types, views, documents, subscriptions, inputs }, store, rates) {
  const edited = sources.find(({ name, kind }) => kind === "database" && name === store?.source);
  const rules = (edited && store?.rules.filter((rule) => rule.notifications.length > 0)) || [];
  const plain = sources.filter((one) => one.kind !== "view" && one.types.length > 0 && !(one === edited && rules[0]));
  const derived = new Set([...views, ...documents].map(({ name }) => name));
  const rate = (/** @type {string} */ name) => (rates.has(name) ? `${short(rates.get(name) ?? 0)}/s` : "");
  const reader =
    (/** @type {string} */ kind) =>
    (/** @type {{name: string, state: string}} */ { name, state }) => {
      const from = (inputs[name] ?? []).map((type) => `type ${type}`);
      return { id: `type ${name}`, from, kind, name, state, detail: rate(name), href: address([`${kind}s`, name]) };
    };
  return [
    rules.map(({ name, relation, state }) => {
      const href = address(["rules", "rule", name]);
      return { id: `rule ${name}`, from: [], kind: "rule", name, state, detail: relation, href };
    }),
    plain.map(({ name, kind, available, connected }) => {
      const state = available ? (connected === false ? "disconnected" : "ok") : "unavailable";
      return { id: `source ${name}`, from: [], kind, name, state, detail: rate(name) };
    }),
    types
      .filter(({ name }) => !derived.has(name))
      .map(({ name, attributes }) => {
        const from = [
          ...rules.filter((rule) => rule.notifications.some(({ type }) => type === name)).map((r) => `rule ${r.name}`),
          ...plain.filter((source) => source.types.includes(name)).map((source) => `source ${source.name}`),
          ...types.filter((subtype) => subtype.extends === name).map((subtype) => `type ${subtype.name}`),
        ];
        const detail = counted(attributes.length, "attribute");
        return { id: `type ${name}`, from, kind: "type", name, detail, href: address(["tail", name]) };
      }),
    views.map(reader("view")),
    documents.map(reader("document")),
    subscriptions.map(({ name, type, state, pending, dead }) => ({
      id: `subscription ${name}`,
      from: [`type ${type}`],
      kind: "subscription",
      name,
      state: dead > 0 && state === "active" ? "broken" : state,
      detail: dead > 0 ? `${count(dead)} dead` : `${short(pending)} pending`,
      href: address(["subscriptions", name]),
    })),
  ];
}

/**
 * Puts each box to the right of all that feed it, and as level with them as its neighbours allow.
 * @param {Box[]} all
 */
function arrange(all) {
  /** @type {Map<string, Placed>} */
  const placed = new Map(all.map((box) => [box.id, { ...box, column: -1, y: 0 }]));
  const feeders = (/** @type {Box} */ box) => box.from.flatMap((id) => placed.get(id) ?? []);
  /** @type {(box: Placed) => number} */
  const depth = (box) => {
    if (box.column < 0) {
      box.column = /^(rule|source) /.test(box.id) ? 0 : 1;
      box.column = Math.max(box.column, ...feeders(box).map((feeder) => depth(feeder) + 1));
    }
    return box.column;
  };
  const real = [...placed.values()];
  const last = Math.max(...real.map(depth));
  for (const box of real) {
    if (box.kind === "subscription") box.column = last;
    box.from = feeders(box).map((feeder) => {
      let { id } = feeder;
      for (let column = feeder.column + 1; column < box.column; column++) {
        const from = [id];
        id = `${column} ${feeder.id}`;
        placed.set(id, { id, from, column, y: 0 });
      }
      return id;
    });
  }
  const columns = Array.from({ length: last + 1 }, (_, column) =>
    [...placed.values()].filter((b) => b.column === column),
  );
  const used = columns.filter((column) => column.length > 0);
  used.forEach((column, place) => {
    for (const box of column) box.column = place;
  });
  // Sweeping to and fro undoes most crossings.
  const fed = (/** @type {Placed} */ box) => used[box.column + 1]?.filter(({ from }) => from.includes(box.id)) ?? [];
  for (const column of used) stack(column, feeders);
  for (const column of used.toReversed().slice(1)) stack(column, fed);
  for (const column of used) stack(column, feeders);
  return used;
}

/**
 * @param {Placed[]} column
 * @param {(box: Placed) => Placed[]} neighbours
 */
function stack(column, neighbours) {
  const wishes = column.map((box) => {
    const levels = neighbours(box).map(({ y }) => y);
    return { box, wish: levels.length > 0 ? levels.reduce((a, b) => a + b) / levels.length : Number.MAX_VALUE };
  });
  let floor = SPACE / 2;
  for (const { box, wish } of wishes.sort((a, b) => a.wish - b.wish || a.box.y - b.box.y)) {
    const half = (box.kind ? HEIGHT : PASSAGE) / 2;
    box.y = Math.max(floor + half, wish === Number.MAX_VALUE ? 0 : wish);
    floor = box.y + half + SPACE;
  }
}

/**
 * @param {Placed} box
 * @param {number} x
 * @param {number} width
 */
function draw({ id, kind, name = "", detail, state, href, y }, x, width) {
  const caption = [kind, detail].filter(Boolean).join(" · ");
  return svg(
    href ? "a" : "g",
    { href, class: `box ${kind}`, transform: `translate(${x} ${y - HEIGHT / 2})`, "data-key": id },
    svg("title", {}, `${name}: ${caption}`),
    svg("rect", { width, height: HEIGHT, rx: 8 }),
    svg("text", { x: 12, y: 20, class: "name" }, clipped(name, Math.floor((width - (state ? 34 : 16)) / 8))),
    svg("text", { x: 12, y: 36 }, clipped(caption, Math.floor((width - 16) / 6))),
    state && svg("circle", { class: tone(state), cx: width - 13, cy: 15, r: 4 }),
  );
}
