// Numbers, durations and times as short text. "Now" is Redis's, since its clock decides.

export const NOTHING = "–";
const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
];
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

let skew = 0;
export const display = { utc: false };

export const now = () => Date.now() + skew;
export const millis = (time) => (typeof time === "number" ? time : Date.parse(time));

export function setNow(time) {
  skew = millis(time) - Date.now();
}

export const count = (value) => (value == null ? NOTHING : Math.round(value).toLocaleString("en"));
export const compact = (value) => COMPACT.format(value);
export const percent = (share) => (share == null ? NOTHING : `${Math.round(share * 100)}%`);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");

export function duration(ms) {
  if (ms == null) return NOTHING;
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 10_000) return `${Number((ms / 1000).toFixed(1))}s`;
  const whole = Math.round(ms / 1000) * 1000;
  const index = UNITS.findIndex(([, size]) => whole >= size);
  const [[unit, size], [nextUnit, nextSize] = []] = UNITS.slice(index);
  const rest = nextSize ? Math.floor((whole % size) / nextSize) : 0;
  return `${Math.floor(whole / size)}${unit}${rest ? ` ${rest}${nextUnit}` : ""}`;
}

export function relative(time) {
  const ahead = Math.round((millis(time) - now()) / 1000) * 1000;
  if (ahead === 0) return "now";
  return ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
}

// "2027-01-31 14:05:09", in the zone that the reader chose.
export function stamp(time) {
  const offset = display.utc ? 0 : new Date(millis(time)).getTimezoneOffset() * 60_000;
  return new Date(millis(time) - offset).toISOString().slice(0, 19).replace("T", " ");
}

export const zone = () => (display.utc ? "UTC" : "local time");

// The instant that the value of a datetime-local field stands for.
export const instant = (value) => new Date(display.utc ? `${value}Z` : value).toISOString();
