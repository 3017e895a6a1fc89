// Numbers, times and addresses, as people read them.

const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} number */
export const count = (number) => WHOLE.format(number);

/** @param {number} number */
export const short = (number) => SHORT.format(Math.round(number * 100) / 100);

/**
 * @param {number} number
 * @param {string} noun One whose plural ends in s.
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds > 0 && seconds < 0.9995) return `${Math.ceil(seconds * 1000)} ms`;
  if (seconds < 120) return `${short(seconds)} s`;
  if (seconds < 7200) return `${short(seconds / 60)} min`;
  return seconds < 172800 ? `${short(seconds / 3600)} h` : `${short(seconds / 86400)} days`;
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${count(Math.round((size / 1024 ** power) * 10) / 10)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/**
 * In the browser's time zone, with the date unless that is today.
 * @param {string | number} time
 */
export function moment(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? "" : `${date.toLocaleDateString("sv")} `;
  return day + date.toLocaleTimeString("en-GB");
}

/**
 * @param {string} text
 * @param {number} most
 */
export function clipped(text, most) {
  const characters = [...text.slice(0, 2 * most + 2)];
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : text;
}

/**
 * The broker's messages begin in lower case and have no full stop.
 * @param {string} message
 */
export const sentence = (message) => message.charAt(0).toUpperCase() + message.slice(1);

/**
 * The address of a page of the console.
 * @param {string[]} path
 * @param {Record<string, string>} [query] Empty values are left out.
 */
export function address(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${path.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}
