// Draws a directed graph in columns, flowing from left to right. Cycles are allowed.

import { tip } from "./charts.js";
import { html, svg } from "./dom.js";

const [WIDTH, HEIGHT, COLUMN, ROW, MARGIN] = [164, 46, 214, 62, 4];
const LONGEST_LABEL = 19;
const MOST_COLUMNS_FITTED = 8;

// A node is { id, name, note, hint, tone, round, href, isCurrent }; an edge is { from, to, dashed }.
export function graph(nodes, edges, label) {
  const places = new Map(nodes.map((node) => [node.id, { node, before: [] }]));
  const columnOf = assignColumns(nodes, edges);
  const columns = [];
  function put(place, column) {
    columns[column] ??= [];
    columns[column].push(Object.assign(place, { x: MARGIN + column * COLUMN }));
  }
  for (const [id, place] of places) put(place, columnOf.get(id));

  // An edge that skips columns gets a row of its own in each, so that it passes behind no node.
  const routes = edges.map((edge) => {
    const isBack = columnOf.get(edge.from) > columnOf.get(edge.to);
    const [left, right] = isBack ? [edge.to, edge.from] : [edge.from, edge.to];
    const stops = [places.get(left)];
    for (let column = columnOf.get(left) + 1; column < columnOf.get(right); column++) {
      stops.push({ before: [stops.at(-1)] });
      put(stops.at(-1), column);
    }
    places.get(right).before.push(stops.at(-1));
    return { ...edge, isBack, stops: [...stops, places.get(right)] };
  });

  const height = assignRows(columns) + HEIGHT / 2 + MARGIN;
  const width = (columns.length - 1) * COLUMN + WIDTH + 2 * MARGIN;
  const arrow = svg(
    "marker",
    {
      id: "arrow",
      viewBox: "0 0 8 8",
      refX: 8,
      refY: 4,
      markerWidth: 6,
      markerHeight: 6,
      orient: "auto-start-reverse",
    },
    svg("path", { d: "M0 0L8 4L0 8z" }),
  );
  return html(
    "div",
    { class: columns.length <= MOST_COLUMNS_FITTED ? "graph fitted" : "graph" },
    svg(
      "svg",
      { width, height, viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": label },
      arrow,
      routes.map(drawEdge),
      [...places.values()].map(drawNode),
    ),
  );
}

// Each node goes one column past the furthest node that leads to it, leaving out edges that close a cycle.
function assignColumns(nodes, edges) {
  const [visited, order] = [new Set(), []];
  const targets = (id) => edges.filter((edge) => edge.from === id).map((edge) => edge.to);
  function visit(id) {
    if (visited.has(id)) return;
    visited.add(id);
    targets(id).forEach(visit);
    order.unshift(id);
  }
  const ids = nodes.map((node) => node.id);
  ids
    .filter((id) => !edges.some((edge) => edge.to === id))
    .concat(ids)
    .forEach(visit);
  const columnOf = new Map(ids.map((id) => [id, 0]));
  order.forEach((id, index) => {
    for (const target of targets(id).filter((each) => order.indexOf(each) > index)) {
      columnOf.set(target, Math.max(columnOf.get(target), columnOf.get(id) + 1));
    }
  });
  return columnOf;
}

// Each place goes level with what leads to it, or as near below as there is room. Returns the lowest.
function assignRows(columns) {
  const level = ({ before }) =>
    before.reduce((total, place) => total + place.y, 0) / (before.length || 1);
  let lowest = 0;
  for (const column of columns) {
    let free = MARGIN + HEIGHT / 2;
    for (const place of column.toSorted((a, b) => level(a) - level(b))) {
      place.y = Math.max(free, level(place));
      free = place.y + (place.node ? ROW : ROW * 0.6);
      lowest = Math.max(lowest, place.y);
    }
  }
  return lowest;
}

function drawEdge({ stops, isBack, dashed }) {
  const shift = isBack ? 9 : 0; // clear of an edge that runs the other way between the same two
  const curves = stops.slice(1).map((to, i) => {
    const [from, middle] = [stops[i], to.x - (COLUMN - WIDTH) / 2];
    return `${i ? "L" : "M"}${from.x + WIDTH} ${from.y + shift}C${middle} ${from.y + shift} ${middle} ${to.y + shift} ${to.x - 6} ${to.y + shift}h6`;
  });
  return svg("path", {
    d: curves.join(""),
    class: dashed ? "edge dashed" : "edge",
    [isBack ? "marker-start" : "marker-end"]: "url(#arrow)",
  });
}

function drawNode({ node, x, y }) {
  const letters = [...node.name];
  const name =
    letters.length > LONGEST_LABEL ? `${letters.slice(0, LONGEST_LABEL - 1).join("")}…` : node.name;
  return svg(
    "a",
    {
      href: node.href,
      class: node.tone,
      "aria-current": node.isCurrent && "true",
      "aria-label": node.hint,
    },
    tip(node.hint),
    svg("rect", {
      x,
      y: y - HEIGHT / 2,
      width: WIDTH,
      height: HEIGHT,
      rx: node.round ? HEIGHT / 2 : 6,
    }),
    svg("text", { x: x + WIDTH / 2, y: y - 3, class: "name" }, name),
    svg("text", { x: x + WIDTH / 2, y: y + 13 }, node.note),
  );
}
