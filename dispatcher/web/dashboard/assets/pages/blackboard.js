// Who publishes and consumes what, and the artifacts themselves.

import { get } from "../api.js";
import { legend } from "../charts.js";
import { html } from "../dom.js";
import { compact, count, duration, plural } from "../format.js";
import { graph } from "../graph.js";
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

const PAGE = 20;
const PREVIEW_LENGTH = 140;
const TRIGGERS = { timer: "on a schedule", artifact: "on artifacts", enqueue: "when enqueued" };

export async function load({ type, correlation_id, cursor }) {
  const [board, artifacts] = await Promise.all([
    get("dashboard/api/board", { type }),
    get("v1/artifacts", { type, correlation_id, cursor, limit: PAGE }),
  ]);
  return { ...board, artifacts };
}

export function render({ types, agents, artifacts, hint }, { params, state }) {
  const isFiltered = params.type || params.correlation_id;
  const list = [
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
    card(
      "Who publishes and consumes what",
      flow(types, agents, params.type),
      legend({ agent: "accent", "artifact type": "good" }),
    ),
    // What the reader asked for comes first.
    (isFiltered || params.cursor) && list,
    columns(card("Types", typeTable(types)), card("Agents", agentTable(agents))),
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
    tone: "accent",
    note: agent.unread ? `${compact(agent.unread)} unread` : TRIGGERS[agent.trigger],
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

function lag({ consumers }) {
  const behind = consumers.filter((consumer) => consumer.unread > 0);
  if (!behind.length) return muted(consumers.length ? "all read" : "–");
  return behind.map(({ agent, unread, lag_seconds }) =>
    html(
      "div",
      {},
      `${count(unread)} by ${agent}`,
      subline(`the oldest for ${duration(lag_seconds * 1000)}`),
    ),
  );
}

const typeTable = (types) =>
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
      ["Unread", lag],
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
