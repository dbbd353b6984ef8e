// The Review view: the open shot, kept up to date with whatever changes it, and its decompositions.

import { corrections, correctionsKey } from "./corrections.js";
import { galleryPanel, isBurst, move } from "./gallery.js";
import { notesPanel } from "./notes.js";
import { alert, badge, bound, capitalised, dateText, html, key, options, progress, readings, reasons } from "./parts.js";
import { asker, epoch, fetched, isPending } from "./server.js";
import { route, state } from "./state.js";

const LOOK_AGAIN_MS = 2000; // a change inside a result's folder is not in the session's revision
const DROPPED = "heatlight was restarted before this was decomposed.";
const { review, marking, kept } = state;

export function reviewKey(event) {
  const isStep = ["ArrowLeft", "ArrowRight"].includes(event.key) && !event.target.matches("[type=range], video");
  if (isStep && route().shotId) move(event.key === "ArrowRight");
  else correctionsKey(event);
}

// The card comes first, since it needs no pixels. What was fetched outlasts an outage, but not a refusal.
function opened(id) {
  const card = fetched(`shots/${id}`, { slot: "card", version: [state.status?.revision, epoch(LOOK_AGAIN_MS)] });
  const details = card.value && fetched(`shots/${id}/details`, { slot: "details", version: card.value.version });
  const error = card.error ?? details?.error;
  if (details?.value && !(error?.kind === "refusal" && state.status)) return { card: card.value, details: details.value };
  return { card: card.value, message: error?.message ?? `Opening ${id}…` };
}

export function reviewView() {
  const { shotId } = route();
  const { card, details, message } = shotId ? opened(shotId) : { message: review.whyNone };
  review.details = details;
  if (details) state.gallery.refused[details.version] = details.is_refused;
  return html`
    ${galleryPanel()}
    <section id="look" class=${marking.tool && details && !isBurst(shotId) ? "marking" : ""}>
      <p id="review-message">${message}</p>
      ${details && (isBurst(shotId) ? burstPlayer(shotId, details) : corrections(details))}
    </section>
    <aside id="shot" hidden=${!card}>${card && shotPanel(card, details)}</aside>`;
}

// Its first photograph stands in until it is decomposed.
function burstPlayer(id, { videos, version }) {
  const picture = !videos.length && fetched(`shots/${id}/thumbnail`, { slot: "burst", query: { large: true } }).value;
  if (!videos.length) return picture && html`<img id="burst-picture" src=${picture} alt="The burst's first photograph" />`;
  return html`
    <select id="video" aria-label="Video" ...${bound(review, "video")}>
      ${options(Object.fromEntries(videos.map((name) => [name, capitalised(name)])))}
    </select>
    <video id="burst-picture" key=${version} src="/api/shots/${id}/videos/${review.video}.mp4" controls autoplay muted loop playsinline />`;
}

function shotPanel(card, details) {
  const taken = card.taken_at ? [["Taken", dateText(card.taken_at)]] : [];
  return html`
    <section id="verdict">
      <h2>
        <span id="shot-name">${card.id}</span>
        ${details?.quality && badge(capitalised(details.quality), details.quality, "shot-quality")}
      </h2>
      ${reasons("shot-reasons", details?.reasons)}
    </section>
    ${notesPanel(card)}
    ${details && decomposing(details)}
    <section><dl id="shot-facts" class="facts">${readings([...taken, ...details?.facts ?? []])}</dl></section>`;
}

const ofOpenShot = (jobs) => jobs?.filter((job) => job.shot_id === route().shotId) ?? [];
const [ask, refusal] = asker(() =>
  [state.status?.run, review.details?.version, ofOpenShot(state.status?.jobs).map((job) => [job.id, isPending(job)])]);

function decomposing({ methods, version, method: madeWith, problem, is_refused: isRefused }) {
  const jobs = ofOpenShot(state.status?.jobs);
  const pending = jobs.filter(isPending);
  const method = methods.includes(review.method) ? review.method : methods[0];
  const decompose = (force) => ask(`shots/${route().shotId}/decompose`, { method, force });
  const named = (job) => (method ? `${job.method}: ` : "");
  // A failure goes when its method succeeds.
  const failures = (jobs.length ? jobs.filter((job) => job.state === "failed") : ofOpenShot(kept.jobs?.dropped))
    .filter((job) => job.method !== madeWith || job.shot_version === version)
    .map((job) => `${named(job)}${job.problem ?? DROPPED}`);
  const mayForce = isRefused || (!method && failures.length > 0); // a burst is judged as it is decomposed
  return html`
    <section id="decomposing" class="fields">
      <select id="method" aria-label="Method" hidden=${!method} ...${bound(review, "method")} value=${method}>
        ${methods.map((name) => html`<option>${name}</option>`)}
      </select>
      <button id="decompose" class="primary ${method ? "" : "wide"}" ...${key("d")}
        disabled=${isRefused || !state.status || (!method && pending.length > 0)} onClick=${() => decompose(false)}>Decompose</button>
      ${mayForce && html`<button id="force" class="wide" onClick=${() => decompose(true)}>Decompose anyway</button>`}
      <div id="jobs" class="wide" role="status" data-news=${String(pending.map((job) => job.id))}>
        ${pending.map(({ id, progress: [stage, done, total], ...job }) => html`
          <div key=${id} class="job">
            <p class="gauge">${named(job)}${stage}${total > 1 && `, ${done} of ${total}`}${progress(done, total)}</p>
            <button onClick=${() => ask(`jobs/${id}/cancel`)}>Cancel</button>
          </div>`)}
        ${jobs.at(-1)?.state === "cancelled" && !pending.length && "Cancelled."}
      </div>
      ${alert("result-warning", problem)}
      ${alert("job-error", refusal() || failures.join(" "))}
    </section>`;
}
