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

// Money has no unit of its own: it is in that of the app's prices, unless it is known to be dollars.
export function money(amount, currency, decimals = amount < 1 ? 4 : 2) {
  if (amount == null) return NOTHING;
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return (currency === "USD" ? "$" : "") + amount.toLocaleString("en", digits);
}

export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

// The zone that the reader chose.
export const ownZone = () =>
  display.utc ? "UTC" : Intl.DateTimeFormat().resolvedOptions().timeZone;

const clocks = new Map();

function offsetIn(zone, time) {
  if (!clocks.has(zone)) clocks.set(zone, clockOf(zone));
  const [, sign, hours = 0, minutes = 0] =
    clocks
      .get(zone)
      .format(time)
      .match(/GMT([+-])(\d+):(\d+)/) ?? [];
  return (sign === "-" ? -1 : 1) * (hours * 60 + Number(minutes)) * 60_000;
}

// A browser may not know a zone that the server does. Times then say truly that they are in UTC.
function clockOf(timeZone) {
  try {
    return new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  } catch {
    return clockOf("UTC");
  }
}

// "2027-01-31 14:05:09", for where the zone is named nearby.
export const wallClock = (time, zone = ownZone()) =>
  new Date(millis(time) + offsetIn(zone, millis(time)))
    .toISOString()
    .slice(0, 19)
    .replace("T", " ");

// "UTC" or "+05:30".
export function offset(time, zone = ownZone()) {
  const ms = offsetIn(zone, millis(time));
  return ms ? (ms < 0 ? "-" : "+") + new Date(Math.abs(ms)).toISOString().slice(11, 16) : "UTC";
}

// "2027-01-31 14:05:09 +05:30"
export const stamp = (time, zone) => `${wallClock(time, zone)} ${offset(time, zone)}`;

const TIME = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d)?(\.\d+)?)? ?(Z|UTC|[+-]\d\d:\d\d)?$/i;

// The first and last instant of the day, minute or second that `text` names, or null. Unless it has
// an offset, it is in the reader's zone.
export function readPeriod(text) {
  const [, day, minute, second, , given] = text.match(TIME) ?? [];
  const zone = given?.replace(/utc|z/i, "Z") ?? (display.utc ? "Z" : "");
  const [first, last] = [
    `${day}T${minute ?? "00:00"}${second ?? ":00"}.000${zone}`,
    `${day}T${minute ?? "23:59"}${second ?? ":59"}.999${zone}`,
  ].map((each) => new Date(each).toJSON());
  return day && first && { since: first, until: last };
}

// The milliseconds of a duration as pydantic writes it, such as "P1DT12H". Its year has 365 days.
export function readDuration(text) {
  const sizes = { Y: 365 * 86_400, D: 86_400, H: 3600, M: 60, S: 1 };
  return sum(
    [...text.matchAll(/([\d.]+)(\w)/g)],
    ([, number, unit]) => number * sizes[unit] * 1000,
  );
}
