// This window's presses. Each has an id from the start, and is followed until the server has said
// how it ended, across reloads and restarts. Nothing is ever pressed again on the user's behalf.

import { badge, html, progress, reasons, shotLink, spaced } from "./parts.js";
import { post } from "./server.js";
import { lastRig, newId, rig, route, state, update, whenever } from "./state.js";

const HEADLINES = {
  sent: "Hold still", taking: "Hold still", saved: "Checking", good: "Good", weak: "Weak", done: "Recorded",
  unchecked: "Not checked", retake: "Retake", failed: "Not taken", unknown: "Not known",
};
const NO_CONNECTION = "There was no connection to heatlight.";
const UNANSWERED = "heatlight stopped answering. This says what became of the press as soon as it is back.";
const STOP_LOST = "Stop has not reached heatlight, so the burst may still be running. It is being sent again.";
const PATIENCE_MS = 8000;
const STOP_PATIENCE_MS = 2000;
const FOLLOW_EVERY_MS = 120;
const REMEMBERED = 8;
const EARLIER_SHOWN = 3;
const { kept, shutter } = state;
const inFlight = new Set();

export const isUnderWay = (press) => ["sent", "taking"].includes(press?.state);
const isOver = (press) => !isUnderWay(press) && press.state !== "saved";
const isRelease = ({ kind }) => kind === "shot" || kind === "burst";
// Shots and bursts share a button. The dark frame and the grey card have one each.
const buttonOf = (press) => (isRelease(press) ? "shutter" : press.kind);
const pressesOf = (button) => kept.presses.filter((press) => buttonOf(press) === button).map(asFarAsKnown);
export const latestPress = (button) => pressesOf(button)[0];

// Without the server, a press that was under way is neither going on nor over.
function asFarAsKnown(press) {
  if (state.status) return press;
  if (isUnderWay(press)) return { ...press, state: "unknown", reasons: [UNANSWERED] };
  return press.state === "saved" ? { ...press, state: "unchecked" } : press;
}

export async function press(kind, fields = {}) {
  const run = state.status?.run;
  const made = { id: `${kept.windowId}-${newId()}`, run, kind, state: "sent", progress: ["Starting", 0, 1], reasons: [] };
  const before = latestPress(buttonOf(made));
  // A refusal of a second tap would hide how the first one ends.
  if (isUnderWay(before)) return (shutter.extraTapOn = before.id);
  // Forget old presses, finished measurements (now stale), and repeated "no connection" failures.
  const isSpent = (each, index) =>
    isOver(each) && (index >= REMEMBERED || !isRelease(each) || (!run && each.reasons[0] === NO_CONNECTION));
  kept.presses = [made, ...kept.presses.filter((each, index) => !isSpent(each, index))];
  const refuse = (reason) => Object.assign(made, { state: "failed", reasons: [reason] });
  if (!run) return refuse(NO_CONNECTION);
  inFlight.add(made);
  try {
    Object.assign(made, await post(`presses/${made.id}`, { run, kind, ...fields }, PATIENCE_MS));
  } catch (error) {
    if (error.kind !== "silence") refuse(error.message);
  }
  inFlight.delete(made);
  update();
}

const followed = () => kept.presses.filter((each) => !isOver(each) && !inFlight.has(each));

whenever(() => followed().length, async () => {
  for (const each of followed()) {
    const form = { kind: each.kind, was_accepted: each.state !== "sent" };
    Object.assign(each, await post(`presses/${each.id}/outcome`, form, PATIENCE_MS));
  }
  return FOLLOW_EVERY_MS;
});

// Any window's burst, by the last known status: it runs on while the connection is lost.
export const runningBurst = () => lastRig()?.presses.find((each) => each.kind === "burst" && isUnderWay(each));
export const stopBurst = () => (kept.stop = runningBurst()?.id);

whenever(() => kept.stop, async () => {
  const error = await post(`presses/${kept.stop}/stop`, {}, STOP_PATIENCE_MS).catch((error) => error);
  shutter.isStopLost = error?.kind === "silence";
  if (!shutter.isStopLost) kept.stop = null;
  return 300;
});

const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;

function fate({ saved_id: id, state }) {
  if (id) return ["Saved ", shotLink(id)];
  return state === "failed" && "Nothing saved";
}

// What became of the latest press, beside the shutter.
export function attempt() {
  const latest = latestPress("shutter");
  if (latest && !document.hidden) markSeen(latest);
  const [stage, done, total] = latest?.progress ?? [];
  const headline = isUnderWay(latest) && stage === "Burst" ? "Recording" : HEADLINES[latest?.state];
  return html`
    <div id="attempt" role="status" data-press=${latest?.id}>
      <strong class=${latest?.state}>${headline ?? (rig() ? "Ready" : "Not ready")}</strong>
      ${isUnderWay(latest) ? html`<b>${stage}</b>${progress(done, total)}` : latest && html`<span>${fate(latest)}</span>`}
    </div>`;
}

// In every view, and above all warnings, so that nothing can push Stop off the screen.
export function burstBar() {
  const [stage, doneTenths, totalTenths] = runningBurst()?.progress ?? [];
  const [elapsed, left] = [Math.floor(doneTenths / 10), Math.ceil((totalTenths - doneTenths) / 10)].map(clock);
  return stage && html`
    <div id="burst-bar" class="row">
      <button id="stop-burst" title="Key: Esc, in Live" onClick=${stopBurst}>${kept.stop ? "Stopping…" : "Stop and keep"}</button>
      <p id="stop-lost" role="alert">${shutter.isStopLost && STOP_LOST}</p>
      <p id="burst-time">${stage === "Burst" && !shutter.isStopLost && html`<b>${elapsed}</b> elapsed, <b>${left}</b> left`}</p>
    </div>`;
}

// What the latest press asks of the person, or why it got its verdict.
export function attemptMessages() {
  const latest = latestPress("shutter");
  const isExtraTap = isUnderWay(latest) && shutter.extraTapOn === latest.id;
  const lines = isExtraTap ? [`The second tap took nothing: this ${latest.kind} is still being taken.`]
    : shutter.hiddenReasons !== outcomeOf(latest) ? latest?.reasons : [];
  return html`
    <p id="prompt" role="alert">${isUnderWay(latest) && latest.prompt}</p>
    <div id="why" hidden=${!lines?.length}>
      <button onClick=${() => Object.assign(shutter, { hiddenReasons: outcomeOf(latest), extraTapOn: null })}>Hide</button>
      ${reasons("attempt-reasons", lines)}
    </div>`;
}

export function earlierAttempts() {
  const own = pressesOf("shutter");
  const others = rig()?.presses.filter((each) => isRelease(each) && !own.some(({ id }) => id === each.id)) ?? [];
  const shown = [
    ...own.slice(1).filter((each, index) => index < EARLIER_SHOWN - 1 || each.state === "unknown"),
    ...others.slice(0, own.length ? 1 : EARLIER_SHOWN),
  ];
  return shown.map((each) => html`
    <div key=${each.id} data-press=${each.id}>
      <span>${!each.id.startsWith(`${kept.windowId}-`) && "Another window: "}${fate(each)}</span>
      ${badge(isUnderWay(each) ? "Taking" : HEADLINES[each.state], each.state)}
      ${!each.saved_id && each.reasons.map((reason) => html`<small>${reason}</small>`)}
    </div>`);
}

const outcomeOf = (press) => `${press?.id} ${press?.state}`;
const isUnseenBadNews = (press) =>
  ["failed", "retake", "unknown", "unchecked"].includes(press?.state) && press.seen !== press.state;
const markSeen = (press) => (kept.presses.find(({ id }) => id === press.id).seen = press.state);

// A failure is also shown in the other views.
export function pressBanners() {
  const homes = { shutter: "live", "dark-frame": "calibrate", "grey-card": "calibrate" };
  const news = Object.keys(homes).filter((button) => homes[button] !== route().view).map(latestPress);
  return news.filter(isUnseenBadNews).map((each) => html`
    <p class="press-notice">
      <button onClick=${() => markSeen(each)}>Dismiss</button>
      Your last ${spaced(each.kind)}: ${HEADLINES[each.state]}. ${isRelease(each) && [fate(each), ". "]}${each.reasons[0]}
    </p>`);
}
