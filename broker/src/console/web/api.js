// Requests to the broker that served the page. Paths are relative, so a proxy may put it under any prefix.

/** @import { CloudEvent, Notice } from "./shapes.js" */
import { session, signOut, token } from "./session.js";

const POLL_MILLISECONDS = 2000;

/** A request that failed. Its status is 0 if the broker did not answer. */
export class Problem extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/**
 * A route under `/v1`, with each value escaped: route`types/${name}`.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export const route = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/**
 * @param {string} path
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export const get = async (path, signal) => (await send(path, { signal })).json();

/**
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export const post = async (path, body, signal) =>
  (await send(path, { method: "POST", body: JSON.stringify(body), signal })).json();

/**
 * @param {string} path
 * @param {RequestInit} options
 * @param {string} accept
 */
export async function send(path, options, accept = "application/json") {
  const headers = new Headers({ accept });
  if (token()) headers.set("authorization", `Bearer ${token()}`);
  const response = await fetch(`v1/${path}`, { ...options, headers, cache: "no-store" }).catch(() => {
    options.signal?.throwIfAborted();
    throw new Problem(0, "the broker does not answer");
  });
  if (response.ok) return response;
  const { detail = `the answer has status ${response.status}` } = await response.json().catch(() => ({}));
  if (response.status === 401 && session.identity) signOut(detail);
  throw new Problem(response.status, detail);
}

/**
 * Reads JSON that holds events. A long number in a `jsonb` value keeps its digits, for `JSON.stringify` to write.
 * @param {string} text
 */
export function parseEvents(text) {
  const { rawJSON } = /** @type {{rawJSON?: (text: string) => unknown}} */ (JSON);
  if (!rawJSON || !/[:,[]\s*-?[\d.]{16}/.test(text)) return JSON.parse(text);
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const exact = (_, value, { source = "" } = {}) =>
    typeof value === "number" && source.length >= 16 ? rawJSON(source) : value;
  return JSON.parse(text, exact);
}

/**
 * Waits until the tab is in view, or is not. Ends early if the signal is aborted.
 * @param {DocumentVisibilityState} state
 * @param {AbortSignal} signal
 */
function once(state, signal) {
  return new Promise((resolve) => {
    if (document.visibilityState === state || signal.aborted) return resolve(undefined);
    document.addEventListener("visibilitychange", resolve, { once: true, signal });
    signal.addEventListener("abort", resolve);
  });
}

/**
 * Ends early if the signal is aborted.
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 */
export function pause(milliseconds, signal) {
  const over = AbortSignal.any([signal, AbortSignal.timeout(milliseconds)]);
  return new Promise((resolve) => {
    if (over.aborted) resolve(undefined);
    over.addEventListener("abort", resolve);
  });
}

/**
 * Does some work now, and again after each pause while the tab is in view, until the signal is aborted.
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} work
 * @param {(problem: Problem | null) => void} report Hears how each round went.
 */
export async function poll(signal, work, report) {
  do {
    try {
      await work();
      report(null);
    } catch (error) {
      if (signal.aborted) return;
      report(asProblem(error));
    }
    await pause(POLL_MILLISECONDS, signal);
    await once("visible", signal);
  } while (!signal.aborted);
}

/** @param {unknown} error */
export function asProblem(error) {
  if (error instanceof Problem) return error;
  console.error(error);
  return new Problem(0, String(error));
}

/**
 * Subscribes, and goes on from the cursor when the connection breaks. It throws what trying again cannot mend.
 * `parameters.from` follows the cursor, so a later call with the same object goes on where this one ended.
 * A tab that is out of view lets go of its connection, since all tabs together have only six to one broker.
 * @param {string} type
 * @param {Record<string, string>} parameters
 * @param {AbortSignal} signal
 * @param {(line: CloudEvent | Notice) => void} take Also gets the notices `open` and `broken`.
 */
export async function follow(type, parameters, signal, take) {
  while (!signal.aborted) {
    await once("visible", signal);
    const round = new AbortController();
    const stop = AbortSignal.any([signal, round.signal]);
    once("hidden", stop).then(() => round.abort());
    try {
      const query = new URLSearchParams({ ...parameters, numbers: "string", on_gap: "skip", cursors: "true" });
      const path = `${route`types/${type}/events`}?${query}`;
      const response = await send(path, { signal: stop }, "application/x-ndjson");
      take({ notice: "open" });
      for await (const text of lines(response)) {
        const { cursor, ...line } = parseEvents(text);
        if (signal.aborted) return;
        if (cursor) parameters.from = cursor;
        if (line.fatal) {
          // If the cause is that the token has expired, this signs the user out.
          if (session.identity?.secured) await get("whoami", signal);
          throw new Problem(409, line.message);
        }
        take(line);
      }
    } catch (error) {
      if (error instanceof Problem && error.status >= 400 && error.status < 500) throw error;
    } finally {
      round.abort();
    }
    if (!signal.aborted) take({ notice: "broken" });
    await pause(1000, signal);
  }
}

/** @param {Response} response */
async function* lines(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const chunk = await reader?.read();
    if (!chunk || chunk.done) return;
    const whole = chunk.value.split("\n");
    whole[0] = rest + whole[0];
    rest = whole.pop() ?? "";
    yield* whole.filter((line) => line.trim());
  }
}
