// Talking to the server. Every request carries the header that no other site can send,
// and names the session that this window belongs to.

const token = new URLSearchParams(location.search).get("token") || "1";
const headers = { "x-heatlight": token, "content-type": "application/json" };

// The server did not do it.
export class Refusal extends Error {}
// The server has moved on to another session.
export class OtherSession extends Refusal {}
// Nobody knows whether the server did it.
export class Silence extends Error {}

function silence() {
  throw new Silence("heatlight does not answer.");
}

export const belongTo = (sessionKey) => (headers["x-heatlight-session"] = sessionKey);

async function request(path, { timeoutMs = 60000, ...options }) {
  const signal = AbortSignal.timeout(timeoutMs);
  const response = await fetch(`/api/${path}`, { ...options, headers, signal }).catch(silence);
  const type = response.headers.get("content-type");
  if (response.status === 204) return null;
  if (type?.startsWith("image/")) return response.blob().catch(silence);
  if (type !== "application/json") throw new Silence("heatlight failed. Its terminal says why.");
  const answer = await response.json().catch(silence);
  if (!response.ok) throw new (response.status === 409 ? OtherSession : Refusal)(answer.error);
  return answer;
}

export const get = (path, timeoutMs) => request(path, { timeoutMs });
export const post = (path, form = {}, timeoutMs) => request(path, { method: "POST", body: JSON.stringify(form), timeoutMs });

// All before any is drawn: the cameras' pictures then change together, in one repaint.
export const decodeJpegs = (jpegs, names) => Promise.all(names.map((name) => createImageBitmap(blobOf(jpegs[name]))));

export function blobOf(base64) {
  const text = atob(base64.replaceAll("-", "+").replaceAll("_", "/"));
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Blob([bytes]);
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// One request at a time, and none from a hidden page: a slow browser only gets fewer pictures.
// `step` may return a pause in milliseconds.
export async function repeat(isWanted, step) {
  for (;;) {
    const pauseMs = document.hidden || !isWanted() ? 100 : await step().catch(failed);
    if (pauseMs) await sleep(pauseMs);
  }
}

function failed(error) {
  if (!(error instanceof Silence || error instanceof Refusal)) console.error(error);
  return 500;
}
