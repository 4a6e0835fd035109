// The address after the # says what is shown, so every view can be linked to and gone back to.

import { query } from "./api.js";

export const href = (page, params) => `#/${page}${query(params)}`;

export function current() {
  const [, page, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { page, params: Object.fromEntries(new URLSearchParams(search)) };
}

// Going to where the reader is starts that view afresh, which is how a search is repeated.
export function go(page, params) {
  if (location.hash === href(page, params)) dispatchEvent(new Event("dispatcher:restart"));
  else location.hash = href(page, params);
}

// Asks the shell to fetch the data again, or only to draw what it has.
export const reload = () => dispatchEvent(new Event("dispatcher:reload"));
export const redraw = () => dispatchEvent(new Event("dispatcher:redraw"));
