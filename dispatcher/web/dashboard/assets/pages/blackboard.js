// Who publishes and consumes what, and the artifacts themselves.

import { get } from "../api.js";
import { legend } from "../charts.js";
import { html } from "../dom.js";
import { compact, count, duration, plural, sum } from "../format.js";
import { graph } from "../graph.js";
import { obstacleFor } from "../pending.js";
import { href, redraw } from "../routes.js";
import {
  badge,
  card,
  code,
  columns,
  empty,
  filters,
  heading,
  json,
  link,
  muted,
  pager,
  subline,
  table,
  when,
} from "../widgets.js";
import { loadFailures } from "./failures.js";
import { waited } from "./queues.js";
import { runColumns } from "./runs.js";

const PAGE = 20;
const PREVIEW_LENGTH = 140;
const TRIGGERS = { timer: "on a schedule", artifact: "on artifacts", enqueue: "when enqueued" };

export async function load({ type, correlation_id, cursor }, { status }) {
  const [board, artifacts, trail, failed, lost] = await Promise.all([
    get("dashboard/api/board", { type }),
    get("v1/artifacts", { type, correlation_id, cursor, limit: PAGE }),
    correlation_id && get("dashboard/api/trail", { correlation_id }),
    loadFailures("failed", status),
    loadFailures("lost", status),
  ]);
  const agents = board.agents.map((agent) => {
    const ended = ({ groups }) =>
      sum(groups, (each) => (each.task === agent.name ? each.count : 0));
    return { ...agent, ...backlogOf(agent, status), failed: ended(failed), lost: ended(lost) };
  });
  const partlyRead = [failed, lost].find((each) => !each.complete)?.looked_at;
  return { ...board, agents, artifacts, trail, partlyRead };
}

// An artifact counts as read once a run has been made for it, which may be long before that starts.
function backlogOf({ name, trigger }, status) {
  const rows = status.queues.filter((row) => row.task === name);
  // A timer's next run waits ahead of its time, and is no backlog until it is due.
  const queued = sum(rows, (row) => (trigger === "timer" ? row.due : row.waiting));
  const obstacle = queued > 0 && obstacleFor({ task: name }, status);
  return { queued, obstacle, longest: Math.max(0, ...rows.map(waited)) };
}

export function render(board, { params, state, status }) {
  const { types, agents, artifacts, trail, hint, partlyRead } = board;
  const isFiltered = params.type || params.correlation_id;
  const list = [
    trail && trailCard(trail, status),
    card(
      "Artifacts",
      artifactTable(
        artifacts.items,
        state,
        isFiltered ? `No artifact matches.${hint}` : "Nothing has been published.",
      ),
      filters("blackboard", params, { type: "Type", correlation_id: "Correlation id" }),
    ),
    pager("blackboard", params, artifacts.cursor, "Older"),
  ];
  return [
    heading("Blackboard", `${plural(types.length, "type")}, ${plural(agents.length, "agent")}`),
    partlyRead &&
      html(
        "p",
        { class: "callout warn" },
        `Failures are counted among the newest ${plural(partlyRead, "run")} only. `,
        link("failures", { all: 1 }, "Count them all"),
      ),
    // What the reader asked for comes first.
    (isFiltered || params.cursor) && list,
    card(
      "Who publishes and consumes what",
      flow(types, agents, params.type),
      legend({ agent: "accent", "artifact type": "good" }),
    ),
    columns(card("Types", typeTable(types, agents)), card("Agents", agentTable(agents))),
    !(isFiltered || params.cursor) && list,
  ];
}

const inputsOf = (agent) => [...new Set(agent.consumes.flatMap((input) => input.types))];
const agentPage = ({ name, trigger }) =>
  trigger === "timer" ? ["schedule", { id: name }] : ["runs", { task: name }];

function flow(types, agents, chosen) {
  const counts = new Map(
    agents.flatMap((agent) => [...inputsOf(agent), ...agent.publishes]).map((name) => [name, 0]),
  );
  for (const type of types) counts.set(type.name, type.count);
  if (!counts.size && !agents.length)
    return empty("No agents are declared, and nothing has been published.");
  const typeNodes = [...counts].map(([name, number]) => ({
    id: `type ${name}`,
    name,
    tone: "good",
    round: true,
    note: `${compact(number)} on the board`,
    hint: `The type ${name}`,
    href: href("blackboard", { type: name }),
    isCurrent: name === chosen,
  }));
  const agentNodes = agents.map((agent) => ({
    id: `agent ${agent.name}`,
    name: agent.name,
    tone: agent.failed + agent.lost ? "bad" : agent.obstacle ? "warn" : "accent",
    note: headline(agent),
    hint: `${agent.name} consumes ${inputsOf(agent).join(", ") || "no declared type"} and publishes ${agent.publishes.join(", ") || "nothing"}`,
    href: href(...agentPage(agent)),
  }));
  const edges = agents.flatMap((agent) => [
    ...inputsOf(agent).map((name) => ({
      from: `type ${name}`,
      to: `agent ${agent.name}`,
      dashed: agent.trigger !== "artifact",
    })),
    ...agent.publishes.map((name) => ({ from: `agent ${agent.name}`, to: `type ${name}` })),
  ]);
  return [
    graph([...agentNodes, ...typeNodes], edges, "Agents and artifact types"),
    edges.some((edge) => edge.dashed) &&
      html(
        "div",
        { class: "subline lead" },
        "A dashed input is read by the agent but does not trigger it.",
      ),
  ];
}

function headline({ unread, queued, failed, lost, trigger }) {
  const figures = Object.entries({ failed: failed + lost, waiting: queued, unread });
  const [word, number] = figures.find(([, number]) => number > 0) ?? [];
  return word ? `${compact(number)} ${word}` : TRIGGERS[trigger];
}

// How far an agent is behind with one type. Its runs are counted whichever type started them.
function lagOf({ agent: name, unread, lag_seconds }, agent = {}) {
  const { queued, longest, obstacle } = agent;
  const runs = (status, number) =>
    link("runs", { status, task: name }, `${plural(number, "run")} ${status}`);
  const lines = [
    unread > 0 && `${count(unread)} unread, the oldest for ${duration(lag_seconds * 1000)}`,
    queued > 0 && [
      runs("waiting", queued),
      longest > 0 && `, the oldest for ${duration(longest)}`,
      obstacle && `: ${obstacle}`,
    ],
    ...["failed", "lost"].map(
      (each) => agent[each] > 0 && html("span", { class: "error" }, runs(each, agent[each])),
    ),
  ].filter(Boolean);
  return html(
    "div",
    {},
    name,
    (lines.length ? lines : ["up to date"]).map((line) => subline(line)),
  );
}

function trailCard({ runs, is_complete }, status) {
  if (!runs.length && is_complete) return null;
  const cut = "The search was cut short, so there may be more.";
  return card(
    "Unfinished runs of this correlation",
    table(runs, (run) => run.id, runColumns(status), "None were found."),
    !is_complete && muted(cut),
  );
}

const typeTable = (types, agents) =>
  table(
    types,
    (type) => type.name,
    [
      [
        "Type",
        (type) => [
          link("blackboard", { type: type.name }, type.name),
          subline(
            `kept ${duration(type.retention_seconds * 1000)}, at most ${compact(type.retention_count)}`,
          ),
        ],
        "main",
      ],
      [
        "Consumers",
        (type) =>
          type.consumers.map((each) =>
            lagOf(
              each,
              agents.find(({ name }) => name === each.agent),
            ),
          ),
      ],
      ["Count", (type) => count(type.count), "number"],
      ["Latest", (type) => when(type.last_published_at), "number"],
    ],
    "No types yet.",
  );

const agentTable = (agents) =>
  table(
    agents,
    (agent) => agent.name,
    [
      [
        "Agent",
        (agent) => [link(...agentPage(agent), agent.name), subline(agent.description)],
        "main",
      ],
      [
        "Consumes",
        (agent) =>
          agent.consumes.map((input) =>
            html("div", {}, input.types.join(" + "), subline(input.conditions)),
          ),
      ],
      ["In batches", (agent) => count(agent.waiting || null), "number"],
    ],
    "No agents are declared.",
  );

function payload({ id, payload: value }, state) {
  const text = JSON.stringify(value);
  // An open payload holds the list, or newer artifacts would push it away in mid-reading.
  function onclick(event) {
    state.opened ??= new Set();
    state.opened[event.currentTarget.parentNode.open ? "delete" : "add"](id);
    state.held = state.opened.size > 0;
    redraw();
  }
  return html(
    "details",
    {},
    html(
      "summary",
      { onclick },
      code(text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH)}…` : text),
    ),
    state.opened?.has(id) && json(value, `Payload of ${id}`),
  );
}

const artifactTable = (artifacts, state, whenEmpty) =>
  table(
    artifacts,
    (artifact) => artifact.id,
    [
      [
        "Type",
        ({ type, tags }) => [
          link("blackboard", { type }, type),
          html(
            "div",
            {},
            tags.map((tag) => [badge(tag, "plain"), " "]),
          ),
        ],
        "main",
      ],
      ["Payload", (artifact) => payload(artifact, state), "wide"],
      [
        "Producer",
        ({ producer, run_id }) => (run_id ? link("run", { id: run_id }, producer) : producer),
      ],
      [
        "Correlation",
        ({ correlation_id }) => link("blackboard", { correlation_id }, code(correlation_id)),
      ],
      ["Published", (artifact) => when(artifact.created_at), "number"],
    ],
    whenEmpty,
  );
