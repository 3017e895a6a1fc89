// Finds out who is there, and shows the page that the address names.

/** @import { Visit } from "./shapes.js" */
import { Problem, asProblem, get } from "./api.js";
import { byId, fill, h, patch } from "./dom.js";
import { address } from "./format.js";
import { documents } from "./pages/documents.js";
import { network } from "./pages/network.js";
import { overview } from "./pages/overview.js";
import { signIn } from "./pages/sign-in.js";
import { subscriptions } from "./pages/subscriptions.js";
import { tail } from "./pages/tail.js";
import { views } from "./pages/views.js";
import { rules } from "./rules/list.js";
import { session, signOut, token } from "./session.js";
import { button, empty, failure, heading, icon, select } from "./widgets.js";

/** @type {{id: string, title: string, show: (visit: Visit) => unknown, outline: string, admin?: boolean}[]} */
const PAGES = [
  { id: "overview", title: "Overview", show: overview, admin: true, outline: "M4 4v16h16M8 15l4-5 3 3 5-7" },
  { id: "rules", title: "Rules", show: rules, admin: true, outline: "M13 3L5 14h6l-1 7 9-11h-6z" },
  { id: "tail", title: "Live tail", show: tail, outline: "M3 12h4l3-7 4 14 3-7h4" },
  { id: "subscriptions", title: "Subscriptions", show: subscriptions, outline: "M4 13l3-8h10l3 8v6H4zh5l1 2h4l1-2h5" },
  { id: "views", title: "Views", show: views, admin: true, outline: "M4 5h16v14H4zM4 10h16M10 10v9" },
  { id: "documents", title: "Documents", show: documents, admin: true, outline: "M6 3h8l4 4v14H6zM9 12h6M9 16h6" },
  {
    id: "network",
    title: "Network",
    show: network,
    outline: "M9 4h6v5H9zM3 15h6v5H3zM15 15h6v5h-6zM12 9v3M6 15v-3h12v3",
  },
];
const THEME = "tidings.theme";

let leaving = new AbortController();

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const root = h("div", { class: "page stack" });
  fill(byId("main"), root);
  try {
    session.identity ??= await identify();
    if (signal.aborted) return;
    const open = PAGES.filter((page) => session.identity && (session.identity.admin || !page.admin));
    const [place = "", search] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
    const [id, ...path] = place.split("/").map(decoded);
    const page = id ? PAGES.find((page) => page.id === id) : open[0];
    drawSide(open, page?.id);
    if (!session.identity) return signIn(root, show);
    if (page && open.includes(page)) return await page.show({ root, path, query: new URLSearchParams(search), signal });
    const home = h("a", { class: "button", href: "#/" }, "Go to the first page");
    const why = page
      ? empty("This page is for administrators", "Sign in with a token from tidings token --admin to see it.", home)
      : empty("There is no such page", "The address may be misspelt.", home);
    fill(root, heading(page?.title ?? "Not found", null), h("div", { class: "card" }, why));
  } catch (error) {
    if (signal.aborted) return;
    fill(root, heading("This page cannot be shown", null, button("Try again", show)), failure(asProblem(error)));
  }
}

async function identify() {
  try {
    return await get("whoami");
  } catch (error) {
    if (!(error instanceof Problem && error.status === 401)) throw error;
    if (token()) signOut(error.message);
    return null;
  }
}

/** @param {string} part */
function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/**
 * @param {typeof PAGES} pages
 * @param {string | undefined} current
 */
function drawSide(pages, current) {
  const links = pages.map(({ id, title, outline }) =>
    h("a", { href: address([id]), "aria-current": id === current && "page" }, icon(outline), title),
  );
  patch(byId("pages"), links);
  const { secured, admin, subject } = session.identity ?? {};
  const who =
    secured && h("p", {}, h("strong", {}, subject || "Signed in"), admin ? "Administrator" : "Limited access");
  const leave = secured && button("Sign out", () => signOut(), { id: "sign-out" });
  fill(byId("account"), who, leave, themes);
}

const themes = select(
  "theme",
  [
    ["system", "System theme"],
    ["light", "Light theme"],
    ["dark", "Dark theme"],
  ],
  localStorage.getItem(THEME),
);
themes.ariaLabel = "Theme";
themes.onchange = () => {
  localStorage.setItem(THEME, themes.value);
  document.documentElement.dataset.theme = themes.value;
};
document.documentElement.dataset.theme = themes.value;

byId("skip").onclick = () => byId("main").focus();
addEventListener("hashchange", () => {
  byId("main").focus({ preventScroll: true });
  scrollTo(0, 0);
  show();
});
addEventListener("signout", show);
show();
