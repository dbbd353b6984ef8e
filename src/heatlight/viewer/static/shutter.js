// The shutter button, and what became of each press.

import { byId, element, fill, link, list, say } from "./dom.js";
import { isUnderWay, onPresses, ownPresses, press } from "./presses.js";
import { post } from "./server.js";
import { rememberFields, server, windowMemory } from "./state.js";

const HEADLINES = {
  sent: "Hold still", taking: "Hold still", saved: "Checking", good: "Good", weak: "Weak", done: "Recorded",
  unchecked: "Not checked", retake: "Retake", failed: "Not taken", unknown: "Not known",
};
const UNANSWERED = "heatlight stopped answering. This says what became of the press as soon as it is back.";
const EARLIER_SHOWN = 3;
const view = byId("live-view");
const shutter = byId("shutter");
const isRelease = ({ kind }) => kind === "shot" || kind === "burst";
const runningBurst = () => server.status?.instrument?.presses.find((each) => each.kind === "burst" && isUnderWay(each));

rememberFields("next-tags", "next-note", "distance", "take", "burst");

// What the fields show goes with the press, so no shot can carry anything else.
function shoot() {
  const [kind, note, tags, distance, burst] = ["take", "next-note", "next-tags", "distance", "burst"].map((id) => byId(id).value);
  press(kind, { note, tags, distance, burst });
}

// Space belongs to a control that has the focus, and the button says so.
const takesSpace = (target) => target !== shutter && target.matches("button, input, select, textarea, summary");
const showKey = () => say(byId("shutter-key"), takesSpace(document.activeElement) ? "Esc, then space" : "space bar");
for (const type of ["focusin", "focusout"]) addEventListener(type, showKey);

shutter.onclick = shoot;
for (const type of ["keydown", "keyup"]) {
  addEventListener(type, (event) => {
    if (event.key !== " " || view.hidden || takesSpace(event.target)) return;
    event.preventDefault();
    if (type === "keydown" && !event.repeat) shoot();
  });
}
for (const input of view.querySelectorAll("input")) {
  input.addEventListener("keydown", (event) => event.key === "Enter" && input.blur());
}
byId("take").onchange = show;
byId("stop-burst").onclick = () => runningBurst() && post(`presses/${runningBurst().id}/stop`).catch(() => {});
byId("press-notice-close").onclick = () => {
  markSeen();
  show();
};
onPresses(show);

function show() {
  const rig = server.status?.instrument;
  const own = ownPresses().filter(isRelease).map(asFarAsKnown);
  const [latest] = own;
  const isBurst = byId("take").value === "burst";
  shutter.setAttribute("aria-disabled", !rig || rig.presses.some(isUnderWay) || isUnderWay(latest));
  say(byId("shutter-name"), isBurst ? "Record" : "Shoot");
  byId("burst-field").hidden = !isBurst;
  byId("stop-burst").hidden = !runningBurst();
  fill(byId("attempt"), latest ? describe(latest) : [element("strong", "", rig ? "Ready" : "Not ready")]);
  byId("attempt").dataset.press = latest?.id ?? "";
  say(byId("prompt"), rig && latest?.prompt);
  list(byId("attempt-reasons"), latest?.reasons ?? []);
  showLabels();
  showEarlier(own, rig?.presses.filter(isRelease) ?? []);
  showNotice(latest);
}

// On a phone the fields are out of sight, and may hold what was typed hours ago.
function showLabels() {
  const [distance, tags, note] = ["distance", "next-tags", "next-note"].map((id) => byId(id).value.trim());
  const labels = [distance.replace(/\d$/, "$& m"), tags, note].filter(Boolean);
  say(byId("next-labels"), labels.length && `Next: ${labels.join(" · ")}`);
}

// Without the server, a press that was under way is neither going on nor over.
function asFarAsKnown(press) {
  if (server.status) return press;
  if (isUnderWay(press)) return { ...press, state: "unknown", reasons: [UNANSWERED] };
  return press.state === "saved" ? { ...press, state: "unchecked" } : press;
}

function showEarlier(own, recent) {
  const others = recent.filter(({ id }) => !own.some((each) => each.id === id));
  const row = (press, whose) => {
    const badge = element("span", `badge ${press.state}`, isUnderWay(press) ? "Taking" : HEADLINES[press.state]);
    const why = press.saved_id ? [] : press.reasons.map((reason) => element("small", "", reason));
    const made = element("div", "", element("span", "", whose, ...fate(press)), badge, ...why);
    made.dataset.press = press.id;
    return made;
  };
  fill(byId("earlier-attempts"), [
    ...own.slice(1).filter((press, index) => index < EARLIER_SHOWN - 1 || press.state === "unknown").map((press) => row(press, "")),
    ...others.slice(0, own.length ? 1 : EARLIER_SHOWN).map((press) => row(press, "Another window: ")),
  ]);
}

const outcomeName = ({ id, state }) => `${id} ${state}`;
const markSeen = () => windowMemory.write("seen", outcomeName(asFarAsKnown(ownPresses().find(isRelease))));

// Bad news follows a user who has left the Live view.
function showNotice(latest) {
  const isBad = ["failed", "retake", "unknown", "unchecked"].includes(latest?.state);
  if (isBad && !view.hidden) markSeen();
  const isNews = isBad && windowMemory.read("seen") !== outcomeName(latest);
  byId("press-notice").hidden = !isNews;
  if (isNews) fill(byId("press-notice-text"), [`Your last press: ${HEADLINES[latest.state]}. `, ...fate(latest), ` ${latest.reasons[0] ?? ""}`]);
}

function describe(press) {
  const headline = element("strong", press.state, HEADLINES[press.state]);
  if (!isUnderWay(press)) return [headline, element("span", "", ...fate(press))];
  const [stage, value, max] = press.progress;
  return [headline, element("b", "", stage), Object.assign(element("progress"), { max: max || 1, value })];
}

function fate({ saved_id: id, state }) {
  if (id) return ["Saved ", link(id, `#review/${id}`)];
  return state === "failed" ? ["Nothing saved"] : [];
}
