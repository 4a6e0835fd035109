// The shell: picks the page, keeps it fresh, and deals with a missing token or a missing Redis.
//
// A page is a module with `load(params, view)`, which fetches, and `render(data, view)`, which only
// builds nodes. `view` has the `params`, the fleet's `status`, and a `state` that lasts for as long
// as the address stays the same. A page that sets `state.held` is not fetched again meanwhile, and
// one that sets `state.hasMore` is fetched again at once.

import { ApiError, get, hasToken, mayAct } from "./api.js";
import { html, patch } from "./dom.js";
import { display, setNow, stamp } from "./format.js";
import * as blackboard from "./pages/blackboard.js";
import * as cadence from "./pages/cadence.js";
import * as failures from "./pages/failures.js";
import * as overview from "./pages/overview.js";
import * as queues from "./pages/queues.js";
import * as run from "./pages/run.js";
import * as runs from "./pages/runs.js";
import * as schedule from "./pages/schedule.js";
import * as scheduleForm from "./pages/schedule-form.js";
import * as schedules from "./pages/schedules.js";
import * as start from "./pages/start.js";
import { swapPlace } from "./places.js";
import { current, href } from "./routes.js";
import { askForToken, signOut } from "./signin.js";
import { drawKeepingRows, isListBehind } from "./stillness.js";
import { empty, heading, link } from "./widgets.js";

const REFRESH_MS = 2000;
const SLOW_MS = 3000;
const SECTIONS = {
  "": "Overview",
  failures: "Failures",
  queues: "Queues",
  runs: "Runs",
  schedules: "Schedules",
  blackboard: "Blackboard",
  cadence: "Cadence",
};
const SECTION_OF = new Map([
  ["run", "runs"],
  ["start", "runs"],
  ["schedule", "schedules"],
  ["schedule-form", "schedules"],
]);
const PAGES = new Map([
  ["", overview],
  ["schedule-form", scheduleForm],
  ...Object.entries({
    failures,
    queues,
    runs,
    run,
    start,
    schedules,
    schedule,
    blackboard,
    cadence,
  }),
]);

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
let view, timer;
let isLive = true;
let latestRefresh = 0;

function navigate() {
  const [last, next] = [view, current()];
  const isSamePage = last?.page === next.page;
  // The nodes themselves are kept, with all that was typed or opened in them.
  const nodes = isSamePage ? null : [...main.childNodes];
  const place = swapPlace(last?.data && { view, nodes, scrollY, focused: document.activeElement });
  view = place?.view ?? { ...next, state: {} };
  view.isNew = true;
  if (place?.nodes) {
    main.replaceChildren(...place.nodes);
  } else if (last && !isSamePage && !main.querySelector(".login")) {
    main.replaceChildren(empty("Loading…"));
    main.focus();
  }
  if (place) {
    draw();
    place.focused.focus({ preventScroll: true });
    scrollTo(0, place.scrollY);
  } else if (!isSamePage || last.params.cursor !== next.params.cursor) {
    scrollTo(0, 0);
  }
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

function restart() {
  view = { ...current(), state: {}, isNew: true };
  refresh();
}

async function refresh() {
  const [mine, began] = [++latestRefresh, performance.now()];
  const isOvertaken = () => mine !== latestRefresh;
  clearTimeout(timer);
  // A server that hangs must not leave old news looking fresh until the request gives up.
  timer = setTimeout(() => showStanding(`Waiting for the server.${age()}`), SLOW_MS);
  try {
    if (!PAGES.has(view.page)) throw new ApiError(404, "The dashboard has no such page.");
    const status = await get("v1/status");
    if (isOvertaken()) return;
    setNow(status.now);
    byId("namespace").textContent = status.namespace;
    byId("read-only").hidden = mayAct();
    byId("sign-out").hidden = !hasToken();
    const page = PAGES.get(view.page);
    const data = view.state.held ? view.data : await page.load(view.params, { ...view, status });
    if (isOvertaken()) return;
    // A hold that began during the fetch is on what the reader was looking at.
    Object.assign(view, { status, data: view.state.held ? view.data : data });
    clearTimeout(timer);
    showOutage(null);
    showStanding(null);
    draw();
  } catch (error) {
    if (isOvertaken()) return;
    clearTimeout(timer);
    showStanding(null);
    if (error.status === 401) return showSignIn();
    view.state.hasMore = false;
    showFailure(error);
    // Looking for the nearest id is too much work to repeat unasked.
    if (error.status === 404) return;
  }
  // A slow answer means a busy Redis, which an open tab must not make busier.
  const pause = byId("outage").hidden ? 4 * (performance.now() - began) : 0;
  const goesOn = view.state.hasMore && !view.state.held;
  timer = goesOn ? setTimeout(refresh) : setTimeout(poll, Math.max(REFRESH_MS, pause));
}

function poll() {
  if (!document.hidden && (isLive || !byId("outage").hidden)) refresh();
}

function draw() {
  if (!view.data) return;
  drawKeepingRows(PAGES.get(view.page).render(view.data, view), view.isNew);
  view.isNew = false;
  if (!isLive) showStanding(`Not live.${age()}`);
  else if (isListBehind())
    showStanding("The list has changed, and stands still until you leave it.");
  else showStanding(null);
}

const age = () => (view.status ? ` What you see is from ${stamp(view.status.now)}.` : "");

function showStanding(text) {
  Object.assign(byId("standing"), { hidden: !text, textContent: text });
}

function showSignIn() {
  Object.assign(view, { data: null, state: {} });
  showOutage(null);
  askForToken(main);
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
      `${error.message} Trying again by itself.${age()}`,
    ],
  );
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
  if (event.target.closest("input:not([type=checkbox]), textarea, select, dialog")) return;
  if (event.key === "/") main.querySelector("input[type=search]")?.focus();
  else if (/^[1-7]$/.test(event.key)) location.hash = href(Object.keys(SECTIONS)[event.key - 1]);
  else return;
  event.preventDefault();
}

byId("skip").onclick = () => main.focus();
byId("zone").onclick = () => {
  prefer("zone", display.utc ? "local" : "utc");
  refresh(); // a time in a filter means another instant now
};
byId("theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark";
  prefer("theme", chosen === system ? "" : chosen);
};
byId("live").onclick = () => {
  isLive = !isLive;
  byId("live").setAttribute("aria-pressed", isLive);
  draw();
  poll();
};
byId("sign-out").onclick = signOut;
addEventListener("hashchange", navigate);
addEventListener("keydown", onShortcut);
addEventListener("dispatcher:reload", refresh);
addEventListener("dispatcher:restart", restart);
addEventListener("dispatcher:redraw", draw);
document.addEventListener("visibilitychange", poll);
applyPreferences();
navigate();
