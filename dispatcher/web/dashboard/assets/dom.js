// Builds and updates the page. Strings only ever become text nodes or attribute values.

const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit"];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) =>
  children.flat(Infinity).filter((child) => child != null && child !== false);

export const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

// Makes the children of `parent` equal to `children` while keeping the nodes that are already
// there, so that a refresh takes away neither focus, selection, scroll nor half-typed text.
// A node with `data-key` is only ever reused for the same key, and one with `data-own` is left to
// look after itself. The lists in `still` keep their rows where they are.
export function patch(parent, children, still = []) {
  const spare = byIdentity(parent.childNodes);
  const nodes = present([children]).map((child) => {
    const wanted = child instanceof Node ? child : new Text(child);
    const old = spare.get(identity(wanted))?.shift();
    return old ? update(old, wanted, still) : wanted;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, index) => {
    const there = parent.childNodes[index];
    if (there !== node) parent.insertBefore(node, there ?? null);
  });
}

const byIdentity = (nodes) => Map.groupBy(nodes, identity);

function update(old, wanted, still) {
  if (old instanceof Text) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return old;
  }
  if (old.hasAttribute("data-own")) return old;
  if (still.includes(old)) return updateRows(old, wanted);
  // A field follows the address, unless it holds something that was typed and not yet sent.
  const isAsSent = old.tagName === "INPUT" && old.value.trim() === old.defaultValue;
  if (isAsSent && old.defaultValue !== wanted.defaultValue) old.value = wanted.value;
  for (const name of old.getAttributeNames()) {
    // Whether a <details> is open is the reader's choice.
    if (name !== "open" && !wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = wanted[name];
  if (old.type === "checkbox") old.checked = wanted.checked;
  patch(old, [...wanted.childNodes], still);
  return old;
}

// No row comes, goes or moves. One that is no longer wanted is marked, and its controls go dead.
function updateRows(list, wanted) {
  const rowsOf = (parent) => parent.querySelectorAll("tbody tr");
  const fresh = byIdentity(rowsOf(wanted));
  for (const row of rowsOf(list)) {
    const next = fresh.get(identity(row))?.shift();
    row.classList.toggle("gone", !next);
    if (next) update(row, next, []);
  }
  for (const control of list.querySelectorAll(".gone :is(button, input)")) {
    control.setAttribute("aria-disabled", true);
    control.onclick = (event) => event.preventDefault();
  }
  const hasNewRows = [...fresh.values()].some((rows) => rows.length);
  list.toggleAttribute("data-behind", hasNewRows || Boolean(list.querySelector(".gone")));
  return list;
}
