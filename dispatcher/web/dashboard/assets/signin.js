// Asking for the token, and forgetting it.

import { hasToken, setToken } from "./api.js";
import { html } from "./dom.js";
import { field } from "./forms.js";
import { reload } from "./routes.js";
import { code } from "./widgets.js";

export function askForToken(main) {
  // Coming back from a password manager asks again, and must not take away what was typed.
  if (main.querySelector(".login:not([data-sent])")) return;
  function onsubmit(event) {
    event.preventDefault();
    event.target.toggleAttribute("data-sent", true);
    setToken(event.target.elements.token.value.trim());
    reload();
  }
  main.replaceChildren(
    html(
      "form",
      { class: "card login", "data-key": "login", onsubmit },
      html("h1", {}, "This dashboard needs a token"),
      html(
        "p",
        {},
        ["Enter the value of ", code("DISPATCHER_TOKEN"), ", or to look only, that of "],
        [code("DISPATCHER_READ_TOKEN"), ". It is kept until you sign out or this tab closes."],
      ),
      hasToken() && html("p", { class: "error", role: "alert" }, "That token was refused."),
      field("Token", {
        name: "token",
        type: "password",
        required: true,
        autocomplete: "current-password",
      }),
      html("button", { class: "primary" }, "Open the dashboard"),
    ),
  );
  main.querySelector("input").focus();
}

// The tab also remembers searches. Loading the page anew drops all that it has fetched.
export function signOut() {
  for (const name of Object.keys(sessionStorage)) {
    if (name.startsWith("dispatcher.")) sessionStorage.removeItem(name);
  }
  location.reload();
}
