// The Review view: which shot is open, kept up to date with whatever changes it.

import * as corrections from "./corrections.js";
import { byId, capitalised, isTyping, list, say, showReadings } from "./dom.js";
import * as gallery from "./gallery.js";
import * as jobs from "./jobs.js";
import * as notes from "./notes.js";
import { get, Refusal, repeat } from "./server.js";
import { server } from "./state.js";
import * as wipe from "./wipe.js";

const LOOK_AGAIN_MS = 2000; // a change inside a result's folder is not in the session's revision
const BURST = "A burst is decomposed as shots. Make them after the day's work, with the “heatlight import” command.";
const isBurst = (id) => id.startsWith("burst-");
const view = byId("review-view");
const message = (text) => say(byId("review-message"), text);
let shotId = null;
let opened = null; // the shot and version whose details are on show
let lookedAt = { time: 0, revision: null };
let turn = 0;
let isCatchingUp = false;
let isNewestWanted = false;

// With no id, the newest.
export function enter(id) {
  isNewestWanted = !id;
  if (!id) return gallery.turnTo(0);
  if (id === shotId) return;
  [shotId, opened] = [id, null];
  gallery.select(id);
  wipe.hide();
  byId("shot").hidden = true;
  message(`Opening ${id}…`);
  look();
}

function goTo(id) {
  if (!id || view.hidden) return;
  history.replaceState(null, "", `#review/${id}`);
  enter(id);
}

// Only what has changed is touched, so that nothing moves under a note that is being typed.
async function look() {
  const [mine, id, saves] = [++turn, shotId, notes.saves];
  lookedAt = { time: performance.now(), revision: server.status?.revision };
  let card = null;
  try {
    card = await get(`shots/${id}`);
    if (mine !== turn) return;
    if (saves === notes.saves) notes.show(card);
    else if (byId("shot").hidden) return look();
    if (byId("shot").hidden) showFacts(card, null);
    if (opened === `${id} ${card.version}`) return;
    const details = await get(isBurst(id) ? `bursts/${id}` : `shots/${id}/details`);
    if (mine !== turn) return;
    opened = `${id} ${card.version}`;
    message(isBurst(id) && BURST);
    showFacts(card, details);
    if (isBurst(id)) return;
    wipe.show(id, details);
    corrections.show(id, details);
  } catch (error) {
    if (mine !== turn || (opened && !(error instanceof Refusal))) return;
    opened = null;
    wipe.hide();
    message(error.message);
  }
}

function showFacts({ shot_id: id, taken_at: takenAt }, details) {
  const badge = byId("shot-quality");
  byId("shot").hidden = false;
  say(byId("shot-name"), id);
  badge.className = `badge ${details?.quality}`;
  say(badge, details?.quality && capitalised(details.quality));
  list(byId("shot-reasons"), details?.reasons ?? []);
  say(byId("result-warning"), details?.problem);
  const taken = takenAt && new Date(takenAt).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  showReadings(byId("shot-facts"), [...(taken ? [{ name: "Taken", value: taken }] : []), ...(details?.facts ?? [])]);
  byId("decomposing").hidden = isBurst(id);
  jobs.show(id, isBurst(id) ? null : details);
}

const isStale = () => server.status.revision !== lookedAt.revision || performance.now() - lookedAt.time > LOOK_AGAIN_MS;
repeat(() => !view.hidden && server.status && shotId && !isCatchingUp && isStale(), look);

// No other look may cut this one short: the next step is made from the version that it shows.
corrections.hooks.onChanged = async () => {
  isCatchingUp = true;
  await look();
  isCatchingUp = false;
};
gallery.hooks.onLoaded = (firstId) => {
  if (!isNewestWanted) return;
  if (firstId) goTo(firstId);
  else if (!shotId) message(server.status?.shots ? "No shot matches." : "This session has no shots yet.");
};

// What lies above a field can grow, as when a result arrives. The field then stays where it was.
const anchored = byId("note").closest("section");
const offset = () => anchored.getBoundingClientRect().top - view.getBoundingClientRect().top + view.scrollTop + byId("shot").scrollTop;
let lastOffset = 0;
const growth = new ResizeObserver(() => {
  const moved = offset() - lastOffset;
  lastOffset += moved;
  if (anchored.contains(document.activeElement)) for (const each of [view, byId("shot")]) each.scrollTop += moved;
});
for (const above of [byId("gallery"), byId("look"), anchored.previousElementSibling]) growth.observe(above);

// In order, so that two quick presses move two shots.
let moving = Promise.resolve();
addEventListener("keydown", (event) => {
  const step = { ArrowRight: "older", ArrowLeft: "newer" }[event.key];
  if (!step || view.hidden || !shotId || event.defaultPrevented || event.altKey || event.metaKey) return;
  if (isTyping(event) || event.target.type === "range") return;
  moving = moving.then(() => gallery.neighbour(shotId, step)).then(goTo, () => {});
});
