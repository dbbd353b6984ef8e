// The open shot's decompositions: asking for one, watching it, and cancelling it.

import { byId, element, fill, say } from "./dom.js";
import { post } from "./server.js";
import { onStatus, server, windowMemory } from "./state.js";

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
  const last = jobs.at(-1);
  const isDropped = !jobs.length && windowMemory.read("dropped")?.[shotId] === details?.version && details;
  const failure = last?.state === "failed" && last.shot_version === details?.version && last.problem;
  say(byId("job-error"), refusal?.text || failure || (isDropped && "heatlight was restarted before this shot was decomposed."));
  say(byId("job-state"), last?.state === "cancelled" && !pending.length && "Cancelled.");
}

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
  windowMemory.write("jobs", { run, pending: Object.fromEntries(jobs.filter(isPending).map((job) => [job.shot_id, job.shot_version])) });
}

onStatus((status) => {
  if (status) noteDropped(status);
  render();
});
