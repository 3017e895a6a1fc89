// Who is using the console. The token is kept for as long as the tab is open.

const TOKEN = "tidings.token";

export const session = {
  /** @type {import("./shapes.js").Identity | null} Null until the broker has accepted the user. */
  identity: null,
  /** Why the last token was refused. */
  refusal: "",
};

export const token = () => sessionStorage.getItem(TOKEN);

/** @param {string} given */
export function keepToken(given) {
  sessionStorage.setItem(TOKEN, given);
}

/**
 * Forgets the token, and tells the window, so that whatever it was shown goes too.
 * @param {string} [refusal]
 */
export function signOut(refusal = "") {
  sessionStorage.removeItem(TOKEN);
  Object.assign(session, { identity: null, refusal });
  dispatchEvent(new Event("signout"));
}
