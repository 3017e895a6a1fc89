// Asks for a token, on a broker that takes them.

import { fill, h } from "../dom.js";
import { sentence } from "../format.js";
import { keepToken, session } from "../session.js";
import { code, field, form, heading, input, note } from "../widgets.js";

/**
 * @param {HTMLElement} root
 * @param {() => void} proceed
 */
export function signIn(root, proceed) {
  const pattern = "\\s*(Bearer )?[!-~]+\\s*";
  const given = input("token", "", { type: "password", required: true, pattern, title: "A token has no spaces." });
  const submit = () => {
    keepToken(given.value.trim().replace(/^Bearer /, ""));
    proceed();
  };
  root.classList.add("narrow");
  fill(
    root,
    heading("Sign in", "This broker takes tokens. You will see what yours allows."),
    form(
      submit,
      { class: "card padded stack" },
      session.refusal && note("bad", sentence(session.refusal)),
      field("Token", given, "It is kept in this tab until you close it or sign out."),
      h("button", { class: "primary" }, "Sign in"),
    ),
    h("p", { class: "muted" }, "Get one from your identity provider, or from the network's secret:"),
    code("tidings token --secret-file secret --admin"),
  );
  given.focus();
}
