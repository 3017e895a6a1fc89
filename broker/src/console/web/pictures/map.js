// The brokers on a ring, with this broker's open links and the routes of one type's events.

/** @import { Explanation, Network } from "../shapes.js" */
import { svg } from "../dom.js";
import { clipped } from "../format.js";
import { tone } from "../widgets.js";

/**
 * @param {Network} network
 * @param {Explanation | null} plan
 * @param {number} width
 */
export function map({ name: own, brokers, links }, plan, width) {
  const ring = [...brokers].sort((a, b) => Number(b.name === own) - Number(a.name === own));
  const crowded = ring.length > 12;
  const [radius, height] = [crowded ? 8 : 17, ring.length < 3 ? 170 : crowded ? 520 : 330];
  const reach = ring.length > 1 ? Math.min(width / 2 - 80, height) : 0;
  const places = new Map(
    ring.map(({ name }, place) => {
      const angle = (2 * Math.PI * place) / ring.length;
      return [
        name,
        { x: width / 2 + reach * Math.cos(angle), y: height / 2 - 14 + (height / 2 - 54) * Math.sin(angle) },
      ];
    }),
  );

  /** From the edge of one broker to that of another. */
  const line = (/** @type {string} */ from, /** @type {string} */ to, /** @type {string} */ kind) => {
    const [start, end] = [places.get(from), places.get(to)];
    if (!start || !end) return null;
    const length = Math.hypot(end.x - start.x, end.y - start.y) - radius - 6;
    const degrees = (Math.atan2(end.y - start.y, end.x - start.x) * 180) / Math.PI;
    const d = `M${radius + 6} 0H${length}${kind === "route" ? "m-9-6l9 6l-9 6" : ""}`;
    return svg("path", { class: kind, d, transform: `translate(${start.x} ${start.y}) rotate(${degrees})` });
  };
  const open = links.filter((link) => link.open).map(({ peer }) => line(own, peer, "line"));
  // A route is listed from this broker to the home, and events come the other way.
  const routes = plan?.sources.flatMap(({ route }) =>
    route.slice(1).map((hop, at) => line(hop, route[at] ?? "", "route")),
  );
  const shapes = ring.map(({ name, state }) => {
    const { x, y } = places.get(name) ?? { x: 0, y: 0 };
    const homed = plan?.sources.filter(({ home }) => home === name).map(({ source }) => source) ?? [];
    const remarks = [
      name === own && "this broker",
      state !== "alive" && state,
      homed[0] && `home of ${homed.join(", ")}`,
    ];
    const remark = remarks.filter(Boolean).join(" · ");
    return svg(
      "g",
      { class: `broker ${name === own ? "own" : ""}`, transform: `translate(${x} ${y})` },
      svg("title", {}, `${name}: ${remark || state}`),
      svg("circle", { class: "rim", r: radius }),
      svg("circle", { class: tone(state), r: radius / 3 }),
      svg("text", { y: radius + 18, class: "name" }, clipped(name, crowded ? 10 : 24)),
      !crowded && svg("text", { y: radius + 34 }, clipped(remark, 36)),
    );
  });
  const label = "Map of the brokers. The tables below say the same.";
  return svg(
    "svg",
    { class: "map", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    open,
    routes,
    shapes,
  );
}
