// What the reader had at each entry of the tab's history, for when they go back or forward to it.
// It stays in memory, since a form may hold a secret.

const MOST_KEPT = 30;
const places = new Map();
let here;

history.scrollRestoration = "manual";

// Keeps `left` for the entry that the reader has just left. Returns what was kept for the new one.
export function swapPlace(left) {
  if (left) places.set(here, left);
  if (places.size > MOST_KEPT) places.delete(places.keys().next().value);
  here = history.state?.place ?? Math.random();
  history.replaceState({ place: here }, "");
  const found = places.get(here);
  places.delete(here);
  return found;
}
