// Calls the server. Addresses are relative, so a proxy may put the dashboard under any prefix.

const TOKEN = "dispatcher.token";

export class ApiError extends Error {
  constructor(status, message, code, fields = {}) {
    super(message);
    this.status = status;
    this.code = code;
    this.fields = fields;
  }
}

let isReadOnly = false;

// As of the latest answer. The server refuses the acts; this only spares the reader their buttons.
export const mayAct = () => !isReadOnly;
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
// No token has other characters, and with them `fetch` would fail as if the server were away.
export const setToken = (token) => sessionStorage.setItem(TOKEN, token.replace(/[^ -~]/g, "?"));

// A list repeats its name.
export function query(fields = {}) {
  const given = Object.entries(fields)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

// A tag for templates that escapes each value as one segment.
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

// With a `signal` it waits for as long as the reader does.
export const get = (address, fields, signal) => send(address + query(fields), { signal });

export const post = (address, body = {}) =>
  send(address, { method: "POST", body: JSON.stringify(body) });

export const remove = (address) => send(address, { method: "DELETE" });

async function send(address, options) {
  const headers = options.body ? { "Content-Type": "application/json" } : {};
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  // A write is re-sent to Redis for up to a minute, and its answer is worth waiting for.
  const signal = options.signal ?? AbortSignal.timeout(options.method ? 90_000 : 20_000);
  let response, text;
  try {
    response = await fetch(address, { ...options, headers, signal, cache: "no-store" });
    text = await response.text();
  } catch {
    throw new ApiError(0, "The dashboard's server does not answer.");
  }
  const answer = parse(text);
  if (response.ok) {
    isReadOnly = response.headers.get("Dispatcher-Access") === "read";
    return answer;
  }
  if (answer?.message)
    throw new ApiError(response.status, answer.message, answer.error, answer.fields);
  // Without our own explanation, a 502 to 504 comes from a proxy and says nothing about Redis.
  throw new ApiError(
    response.status > 501 ? 0 : response.status,
    `The server answered ${response.status}.`,
  );
}

// A double would change the last digits of a 64-bit id in someone's arguments.
function keepLargeIntegers(_key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context?.source ? JSON.rawJSON(context.source) : value;
}

export const parseJson = (text) =>
  JSON.parse(text, /\d{16}/.test(text) ? keepLargeIntegers : undefined);

function parse(text) {
  try {
    return parseJson(text);
  } catch {
    return null;
  }
}
