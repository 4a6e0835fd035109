// The shell: picks the page, keeps it fresh, and deals with a missing token or a missing Redis.
//
// A page is a module with `load(params, status)`, which fetches, and `render(data, view)`, which
// only builds nodes. `view` has the `params`, the fleet's `status`, and a `state` that lasts for as
// long as the address stays the same. A page that sets `state.held` is not fetched again meanwhile.

import { ApiError, get, hasToken, setToken } from "./api.js";
import { html, patch } from "./dom.js";
import { display, setNow, stamp } from "./format.js";
import * as blackboard from "./pages/blackboard.js";
import * as cadence from "./pages/cadence.js";
import * as overview from "./pages/overview.js";
import * as run from "./pages/run.js";
import * as runs from "./pages/runs.js";
import * as schedule from "./pages/schedule.js";
import * as schedules from "./pages/schedules.js";
import { current, href } from "./routes.js";
import { code, empty, field, heading, link } from "./widgets.js";

const REFRESH_MS = 2000;
const SECTIONS = {
  "": "Overview",
  schedules: "Schedules",
  runs: "Runs",
  blackboard: "Blackboard",
  cadence: "Cadence",
};
const SECTION_OF = new Map([
  ["run", "runs"],
  ["schedule", "schedules"],
]);
const PAGES = new Map(
  Object.entries({ "": overview, schedules, schedule, runs, run, blackboard, cadence }),
);

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
let view, timer;
let isLive = true;
let latestRefresh = 0;

function navigate() {
  const isSamePage = view?.page === current().page;
  if (view && !isSamePage) {
    main.replaceChildren(empty("Loading…"));
    main.focus();
    scrollTo(0, 0);
  }
  view = { ...current(), state: {}, isNew: true };
  const section = SECTION_OF.get(view.page) ?? view.page;
  document.title = `${view.params.id ?? (PAGES.has(section) ? SECTIONS[section] : "Not found")} · Dispatcher`;
  patch(
    document.querySelector(".bar nav"),
    Object.entries(SECTIONS).map(([page, title]) =>
      html("a", { href: href(page), "aria-current": page === section && "page" }, title),
    ),
  );
  refresh();
}

async function refresh() {
  const [mine, began] = [++latestRefresh, performance.now()];
  const isOvertaken = () => mine !== latestRefresh;
  clearTimeout(timer);
  try {
    if (!PAGES.has(view.page)) throw new ApiError(404, "The dashboard has no such page.");
    const status = await get("v1/status");
    if (isOvertaken()) return;
    setNow(status.now);
    byId("namespace").textContent = status.namespace;
    const data = view.state.held ? view.data : await PAGES.get(view.page).load(view.params, status);
    if (isOvertaken()) return;
    // A hold that began during the fetch is on what the reader was looking at.
    Object.assign(view, { status, data: view.state.held ? view.data : data });
    showOutage(null);
    draw();
  } catch (error) {
    if (isOvertaken()) return;
    if (error.status === 401) return askForToken();
    showFailure(error);
    // Looking for the nearest id is too much work to repeat unasked.
    if (error.status === 404) return;
  }
  // A slow answer means a busy Redis, which an open tab must not make busier.
  const isDown = !byId("outage").hidden;
  timer = setTimeout(
    poll,
    isDown ? REFRESH_MS : Math.max(REFRESH_MS, 4 * (performance.now() - began)),
  );
}

function poll() {
  if (!document.hidden && (isLive || !byId("outage").hidden)) refresh();
}

function draw() {
  if (!view.data) return;
  const focused = document.activeElement;
  patch(main, PAGES.get(view.page).render(view.data, view));
  // A node that had to move has lost the focus.
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  if (view.isNew) for (const form of main.querySelectorAll("form")) form.reset();
  view.isNew = false;
}

function showFailure(error) {
  if (error.status === 0 || error.status === 503) {
    showOutage(error);
    if (!view.data) patch(main, empty("Nothing to show until then."));
    return;
  }
  if (!(error instanceof ApiError)) console.error(error);
  showOutage(null);
  view.data = null;
  const section = SECTION_OF.get(view.page) ?? (PAGES.has(view.page) ? view.page : "");
  const title = error.status === 404 ? "Not found" : "This cannot be shown";
  patch(main, heading(title, error.message, link(section, {}, `Back to ${SECTIONS[section]}`)));
}

function showOutage(error) {
  byId("outage").hidden = !error;
  main.classList.toggle("stale", Boolean(error));
  patch(
    byId("outage"),
    error && [
      html(
        "strong",
        {},
        !error.status
          ? "No connection. "
          : error.code === "redis_unusable"
            ? "Redis cannot be used. "
            : "Redis is away. ",
      ),
      `${error.message} Trying again by itself.`,
      view.status && ` What you see is from ${stamp(view.status.now)}.`,
    ],
  );
}

function askForToken() {
  function onsubmit(event) {
    event.preventDefault();
    setToken(event.target.elements.token.value.trim());
    refresh();
  }
  view.data = null;
  view.state = {};
  showOutage(null);
  if (main.querySelector(".login")?.elements.token.value === "") return;
  main.replaceChildren(
    html(
      "form",
      { class: "card login", "data-key": "login", onsubmit },
      html("h1", {}, "This dashboard needs a token"),
      html(
        "p",
        {},
        "Enter the value of ",
        code("DISPATCHER_TOKEN"),
        ". It is kept until this tab closes.",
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

function applyPreferences() {
  display.utc = localStorage.getItem("dispatcher.zone") === "utc";
  byId("zone").textContent = display.utc ? "UTC" : "Local time";
  document.documentElement.dataset.theme = localStorage.getItem("dispatcher.theme") ?? "";
}

function prefer(name, value) {
  localStorage.setItem(`dispatcher.${name}`, value);
  applyPreferences();
  draw();
}

function onShortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("input:not([type=checkbox]), dialog")) return;
  if (event.key === "/") main.querySelector("input[type=search]")?.focus();
  else if (/^[1-5]$/.test(event.key)) location.hash = href(Object.keys(SECTIONS)[event.key - 1]);
  else return;
  event.preventDefault();
}

byId("skip").onclick = () => main.focus();
byId("zone").onclick = () => prefer("zone", display.utc ? "local" : "utc");
byId("theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark";
  prefer("theme", chosen === system ? "" : chosen);
};
byId("live").onclick = () => {
  isLive = !isLive;
  byId("live").setAttribute("aria-pressed", isLive);
  poll();
};
addEventListener("hashchange", navigate);
addEventListener("keydown", onShortcut);
addEventListener("dispatcher:reload", refresh);
addEventListener("dispatcher:redraw", draw);
document.addEventListener("visibilitychange", poll);
applyPreferences();
navigate();
