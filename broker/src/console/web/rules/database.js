// The database whose rules are being edited. The login is held in memory only, and goes with each request.

/** @import { Change, Login, Outcome, Store } from "../shapes.js" */
import { post } from "../api.js";

/** @type {{login: Login | null, store: Store | null}} */
export const database = { login: null, store: null };

export function logOut() {
  Object.assign(database, { login: null, store: null });
}
addEventListener("signout", logOut);

/**
 * Reads the store, and keeps the login if that works.
 * @param {Login | null} login
 * @param {AbortSignal} signal
 * @returns {Promise<Store>}
 */
export async function load(login, signal) {
  const store = await post("console/rules", { login }, signal);
  Object.assign(database, { login, store });
  return store;
}

/**
 * @param {Change} change
 * @param {boolean} commit If not, the change is only tried.
 * @returns {Promise<Outcome>}
 */
export const run = (change, commit) => post("console/rules", { login: database.login, change, commit });
