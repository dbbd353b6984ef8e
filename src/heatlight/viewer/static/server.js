// Talking to the server. Every request carries the header that no other site can send, and names the
// session that this window belongs to. An error's `kind` is "refusal" if the server did not do it,
// "other session" if it has moved on to one, and "silence" if nobody knows.

import { recall, state, update, whenever } from "./state.js";

const STATUS_EVERY_MS = 300;
const PATIENCE_MS = 5000;
const RETRY_MS = 2000;
const headers = { "x-heatlight": "1", "content-type": "application/json" };

function fail(kind, message = "heatlight does not answer.") {
  throw Object.assign(new Error(message), { kind });
}

// A picture comes back as a URL that an <img> can show.
async function request(path, timeoutMs = 60000, options = {}) {
  const [signal, silence] = [AbortSignal.timeout(timeoutMs), () => fail("silence")];
  const response = await fetch(`/api/${path}`, { ...options, headers, signal }).catch(silence);
  const type = response.headers.get("content-type");
  if (type?.startsWith("image/")) return URL.createObjectURL(await response.blob().catch(silence));
  if (type !== "application/json") fail("silence", "heatlight failed. Its terminal says why.");
  const answer = await response.json().catch(silence);
  return response.ok ? answer : fail(response.status === 409 ? "other session" : "refusal", answer.error);
}

export const get = (path, query, timeoutMs) => request(`${path}?${new URLSearchParams(query)}`, timeoutMs);
export const post = (path, form = {}, timeoutMs) => request(path, timeoutMs, { method: "POST", body: JSON.stringify(form) });

// Changes every `periodMs`, for what the server's revision does not cover.
export const epoch = (periodMs) => Math.floor(performance.now() / periodMs);
const busyLanes = new Set();
let amendments = 0;

// What a view needs from the server, asked for as it draws: { value, error }. The last value stays
// on show while a new `query` or `version` is fetched. A slot holds one path, and a lane one request.
export function fetched(path, { query, version, slot = path, lane = slot } = {}) {
  const last = state.fetched[slot]?.path === path ? state.fetched[slot] : {};
  // A failure is tried again when the session changes, since it may be mended, and a silence anyway.
  const keyOf = ({ error }) =>
    JSON.stringify([query, version, error && state.status?.revision, error?.kind === "silence" && epoch(RETRY_MS)]);
  async function refresh() {
    const before = amendments;
    busyLanes.add(lane);
    const outcome = await get(path, query).then((value) => ({ value }), (error) => ({ value: last.value, error }));
    const replaced = state.fetched[slot]?.value;
    if (amendments === before) state.fetched[slot] = { ...outcome, path, key: keyOf(outcome) };
    if (replaced !== state.fetched[slot]?.value && replaced?.startsWith?.("blob:")) URL.revokeObjectURL(replaced);
    busyLanes.delete(lane);
    update();
  }
  if (last.key !== keyOf(last) && (state.status || !last.path) && !busyLanes.has(lane) && !document.hidden) refresh();
  return last;
}

// Shows at once what this window has just changed. Answers that are on their way may be older, so they are dropped.
export function amend(path, changes) {
  amendments++;
  Object.assign(Object.values(state.fetched).find((each) => each.path === path)?.value ?? {}, changes);
}

// Returns `ask`, which posts and says whether that succeeded, and `refusal`, which gives the reason
// why not for as long as `situation` is unchanged.
export function asker(situation) {
  let refused = null;
  async function ask(path, form) {
    refused = null;
    await post(path, form).catch(({ message }) => (refused = { message, of: JSON.stringify(situation()) }));
    return !refused;
  }
  return [ask, () => refused?.of === JSON.stringify(situation()) && refused.message];
}

export const isPending = (job) => job.state === "waiting" || job.state === "running";

whenever(() => true, async () => {
  const isFirst = !state.lastStatus;
  const [status, outage] = await get("status", {}, PATIENCE_MS).then((value) => [value], (error) => [null, error]);
  Object.assign(state, { status, outage, lastStatus: status ?? state.lastStatus });
  if (!status) return STATUS_EVERY_MS;
  headers["x-heatlight-session"] = status.session_key;
  if (isFirst) recall();
  // Jobs end with their server's run, and only a window that saw them can say so.
  const { run, pending, dropped } = state.kept.jobs ?? {};
  state.kept.jobs = { run: status.run, pending: status.jobs.filter(isPending), dropped: run === status.run ? dropped : pending };
  return STATUS_EVERY_MS;
});
