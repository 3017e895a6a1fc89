// Asks for a database login. All of it but the password is remembered while the tab is open.

/** @import { Visit } from "../shapes.js" */
import { asProblem } from "../api.js";
import { fill, h } from "../dom.js";
import { failure, field, form, heading, input, select } from "../widgets.js";
import { load } from "./database.js";

const PLACE = "tidings.database";

/** @type {[string, string][]} */
const ENCRYPTION = [
  ["prefer", "If the server offers it"],
  ["require", "Always"],
  ["verify-full", "Always, and check the certificate"],
];

/**
 * @param {Visit} visit
 * @param {() => unknown} proceed
 */
export function logIn({ root, query, signal }, proceed) {
  const known = { ...JSON.parse(sessionStorage.getItem(PLACE) ?? "{}"), ...Object.fromEntries(query) };
  const host = input("host", known.host ?? "localhost", { required: true });
  const port = input("port", known.port ?? 5432, { type: "number", min: 1, max: 65535, required: true });
  const name = input("database", known.database, { required: true });
  const user = input("user", known.user, { required: true });
  const password = input("password", "", { type: "password", required: true });
  const sslmode = select("sslmode", ENCRYPTION, known.sslmode);
  const [trouble, go] = [h("div"), h("button", { class: "primary" }, "Log in")];

  async function submit() {
    const place = {
      host: host.value.trim(),
      port: port.valueAsNumber,
      database: name.value,
      user: user.value,
      sslmode: sslmode.value,
    };
    sessionStorage.setItem(PLACE, JSON.stringify(place));
    go.disabled = true;
    fill(trouble);
    try {
      await load({ ...place, password: password.value }, signal);
      proceed();
    } catch (error) {
      if (!signal.aborted) fill(trouble, failure(asProblem(error)));
      go.disabled = false;
      password.select();
    }
  }

  root.classList.add("narrow");
  fill(
    root,
    heading("Rules", "Rules live in your database. Log in as a role that may write them, such as its owner."),
    form(
      submit,
      { class: "card padded stack" },
      trouble,
      h("div", { class: "pair" }, field("Host", host, "As the broker reaches it."), field("Port", port)),
      h("div", { class: "pair" }, field("Database", name), field("User", user)),
      field("Password", password, "It is stored nowhere, so you give it again after a reload."),
      field("TLS to the database", sslmode),
      go,
    ),
  );
  [name, user, password].find(({ value }) => !value)?.focus();
}
