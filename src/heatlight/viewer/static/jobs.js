// The open shot's decompositions: asking for one, watching it, and cancelling it.

import { byId, element, fill, say } from "./dom.js";
import { post } from "./server.js";
import { onStatus, server, windowMemory } from "./state.js";

const DROPPED = "heatlight was restarted before this shot was decomposed.";
const rows = new Map(); // by job, so that a Cancel button outlives each change of the progress
let shotId = null;
let details = null;
let refusal = null;

const isPending = ({ state }) => state === "waiting" || state === "running";
const jobsOfShot = () => server.status?.jobs.filter((job) => job.shot_id === shotId) ?? [];
// A refusal goes when the shot, its result or its jobs change.
const situation = () => JSON.stringify([server.status?.run, shotId, details?.version, jobsOfShot().map((job) => [job.id, isPending(job)])]);

export function show(id, newDetails) {
  [shotId, details] = [id, newDetails];
  const method = byId("method");
  if (details && String(details.methods) !== String([...method.options].map(({ value }) => value))) {
    const before = method.value;
    method.replaceChildren(...details.methods.map((name) => new Option(name, name, false, name === before)));
  }
  render();
}

function render() {
  const jobs = jobsOfShot();
  const pending = jobs.filter(isPending);
  byId("decompose").disabled = !details || details.is_refused || !server.status;
  byId("force").hidden = !details?.is_refused;
  for (const [id, row] of rows) {
    if (pending.some((job) => job.id === id)) continue;
    row.remove();
    rows.delete(id);
  }
  pending.forEach(showJob);
  if (refusal?.situation !== situation()) refusal = null;
  const dropped = jobs.length ? [] : windowMemory.read("dropped")?.filter((job) => job.shot_id === shotId) ?? [];
  const failures = [...jobs.filter(({ state }) => state === "failed"), ...dropped].filter((job) => details && !isMadeUpFor(job));
  say(byId("job-error"), refusal?.text || failures.map(({ method, problem }) => `${method}: ${problem ?? DROPPED}`).join(" "));
  say(byId("job-state"), jobs.at(-1)?.state === "cancelled" && !pending.length && "Cancelled.");
}

const isMadeUpFor = (job) => details.method === job.method && details.version !== job.shot_version;

function showJob({ id, method, progress: [stage, value, max] }) {
  if (!rows.has(id)) {
    const cancel = element("button", "", "Cancel");
    cancel.onclick = () => ask(`jobs/${id}/cancel`);
    rows.set(id, byId("jobs").appendChild(element("div", "job", element("label", "gauge"), cancel)));
  }
  const text = `${method}: ${stage}${max > 1 ? `, ${value} of ${max}` : ""}`;
  fill(rows.get(id).firstChild, [text, Object.assign(element("progress"), { max: max || 1, value })]);
}

async function ask(path, form) {
  refusal = await post(path, form).then(() => null, (error) => ({ text: error.message, situation: situation() }));
  render();
}

for (const id of ["decompose", "force"]) {
  byId(id).onclick = () => ask(`shots/${shotId}/decompose`, { method: byId("method").value, force: id === "force" });
}

// Jobs end with their server's run.
function noteDropped({ run, jobs }) {
  const before = windowMemory.read("jobs");
  if (before && before.run !== run) windowMemory.write("dropped", before.pending);
  windowMemory.write("jobs", { run, pending: jobs.filter(isPending) });
}

onStatus((status) => {
  if (status) noteDropped(status);
  render();
});
