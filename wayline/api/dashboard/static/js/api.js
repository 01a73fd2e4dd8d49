// Every request, with the key that this tab was given.

const KEY = "wayline-key";
export const session = { caller: null, skew: 0 };
export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => (value ? sessionStorage.setItem(KEY, value) : sessionStorage.removeItem(KEY)),
};
export const may = (role) => session.caller.roles.includes(role);
export const taskPath = (id) => `/tasks/${encodeURIComponent(id)}`;

/** Seconds since the epoch by the server's clock, which drew every time that is shown. */
export const now = () => Date.now() / 1000 + session.skew;

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export async function request(path, options = {}) {
  const headers = { ...options.headers, ...(key.get() && { Authorization: `Bearer ${key.get()}` }) };
  const response = await fetch(path, { cache: "no-store", ...options, headers }).catch(() => {
    throw new Problem(0, "The API does not answer. Check that it is running.");
  });
  // The Date header counts whole seconds, so a smaller difference says nothing.
  const skew = (Date.parse(response.headers.get("Date")) - Date.now()) / 1000;
  session.skew = Math.abs(skew) > 5 ? skew : 0;
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `The API answered ${response.status}. Look at its log.`);
}

export function address(path, query = {}) {
  const text = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return text ? `${path}?${text}` : path;
}

export const get = async (path, query) => (await request(address(path, query))).json();

/** Each field is JSON text already, so that a number goes out as it was typed. */
export async function post(path, fields = {}, method = "POST") {
  const pairs = Object.entries(fields).filter(([, text]) => text != null);
  const body = `{${pairs.map(([name, text]) => `"${name}":${text}`).join(",")}}`;
  return (await request(path, { method, body, headers: { "Content-Type": "application/json" } })).json();
}

/** A link cannot send the key, so the file is fetched first. */
export async function download(path, name) {
  const href = URL.createObjectURL(await (await request(path)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
