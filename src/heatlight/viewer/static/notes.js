// A shot's note, tags and rejection. What is typed is a draft, which the browser stores until the
// server has saved it. A draft names the version that it was made from, so it overwrites no other.

import { byId, element, fill, link, say } from "./dom.js";
import { post, Refusal, repeat } from "./server.js";
import { browserMemory, newId, onStart, onStatus, server } from "./state.js";

const PAUSE_MS = 600;
const RETRY_MS = 1500;
const TEXTS = { note: "\n", tags: ", " }; // with what joins two of each
// { id, shot, field, value, version }, with `sent` until that is answered, and `theirs` in a conflict.
let drafts = [];
let inherited = new Set(); // those found in the browser at the start, and not changed here since
let shotId = null;
let versions = {}; // of the texts on show
let dueAt = 0;
let failure = "";
let hasSaved = false;

// A card that was asked for before the latest save is older than what is on show.
export let saves = 0;

const draftOf = (field) => drafts.find((draft) => draft.shot === shotId && draft.field === field);
const store = (draft) => browserMemory.write(`draft/${draft.id}`, draft);

function drop(draft) {
  drafts = drafts.filter((each) => each !== draft);
  browserMemory.write(`draft/${draft.id}`, null);
}

export function show(card) {
  const isAnother = card.shot_id !== shotId;
  if (isAnother) [shotId, versions, hasSaved] = [card.shot_id, {}, false];
  for (const field in TEXTS) {
    const draft = draftOf(field);
    if (draft?.theirs) draft.theirs = card[field];
    if (draft && byId(field).value !== draft.value) byId(field).value = draft.value;
    if (draft || versions[field] === card[field].version) continue;
    byId(field).value = card[field].text;
    versions[field] = card[field].version;
  }
  showRejected(draftOf("rejected")?.value ?? card.rejected);
  report();
}

function showRejected(rejected) {
  byId("keep").setAttribute("aria-pressed", !rejected);
  byId("reject").setAttribute("aria-pressed", rejected);
}

function change(field, value, pauseMs) {
  if (!draftOf(field)) drafts.push({ id: newId(), shot: shotId, field, version: versions[field] });
  inherited.delete(draftOf(field));
  dueAt = performance.now() + pauseMs;
  store(Object.assign(draftOf(field), { value }));
  report();
}

for (const field in TEXTS) {
  byId(field).oninput = () => change(field, byId(field).value, PAUSE_MS);
  byId(field).onchange = () => (dueAt = 0);
}
for (const [id, rejected] of [["keep", false], ["reject", true]]) {
  byId(id).onclick = () => {
    showRejected(rejected);
    change("rejected", rejected, 0);
  };
}

const sendable = () => drafts.filter((draft) => !draft.theirs);
let saving = Promise.resolve();
const save = () => (saving = saving.then(saveAll));

async function saveAll() {
  let trouble = "";
  for (const draft of sendable()) {
    await send(draft).catch((error) => {
      if (error instanceof Refusal) delete draft.sent;
      trouble = error.message;
      dueAt = performance.now() + RETRY_MS;
    });
  }
  failure = trouble;
  report();
}

// A change whose answer was lost is sent again first: it may have made the version now on disk.
async function send(draft) {
  const { shot, field, version } = draft;
  draft.sent ??= draft.value;
  store(draft);
  const answer = await (field in TEXTS ? post(`shots/${shot}/${field}`, { text: draft.sent, version })
    : post(`shots/${shot}/rejection`, { rejected: draft.sent }));
  const isWhole = draft.sent === draft.value;
  delete draft.sent;
  saves++;
  if (answer?.is_saved === false) return store(Object.assign(draft, { theirs: answer.now }));
  draft.version = answer?.now.version;
  if (draft === draftOf(field)) {
    hasSaved = true;
    // A draft from before a reload may be saved before it was ever shown.
    if (field in TEXTS && byId(field).value === draft.value) versions[field] = draft.version;
  }
  if (isWhole) drop(draft);
  else store(draft);
}

const conflict = () => Object.keys(TEXTS).map(draftOf).find((draft) => draft?.theirs);

for (const choice of ["both", "mine", "theirs"]) {
  byId(`keep-${choice}`).onclick = () => {
    const draft = conflict();
    const { field, value: mine, theirs: { text: theirs, version } } = draft;
    const both = [theirs, mine].filter(Boolean).join(TEXTS[field]);
    delete draft.theirs;
    draft.version = version;
    change(field, byId(field).value = { both, mine, theirs }[choice], 0);
  };
}

function report() {
  const [clash, isUnsaved] = [conflict(), drafts.some((draft) => draft.shot === shotId)];
  const trouble = server.status ? failure : "It is kept in this browser until heatlight is back.";
  const text = clash ? "Not saved." : isUnsaved ? (trouble ? `This is not saved yet. ${trouble}` : "Saving…")
    : !hasSaved ? "" : byId("reject").ariaPressed === "true" ? "Saved. Rejecting deletes nothing." : "Saved.";
  say(byId("note-state"), text);
  byId("note-state").classList.toggle("error", Boolean(clash || (isUnsaved && trouble)));
  byId("conflict").hidden = !clash;
  if (clash) {
    say(byId("conflict-field"), clash.field);
    say(byId("conflict-text"), clash.theirs.text || "(nothing)");
  }
  reportOutOfSight(trouble);
}

function reportOutOfSight(trouble) {
  const isInSight = (draft) => draft.shot === shotId && !byId("review-view").hidden && !server.isOnOtherSession;
  const stuck = drafts.filter((draft) => (draft.theirs || trouble) && !isInSight(draft));
  const describe = ({ shot, field, value }) =>
    element("span", "", link(shot, `#review/${shot}`), field in TEXTS ? ` (“${value}”) ` : " ");
  fill(byId("unsaved"), stuck.length ? ["Not saved yet, and kept in this browser: ", ...stuck.map(describe)] : []);
}

onStart(() => (inherited = new Set(drafts = browserMemory.readAll("draft/"))));
// The tab in which a draft was typed may still be open, and settle it.
addEventListener("storage", () => {
  const isSettled = (draft) => inherited.has(draft) && !browserMemory.read(`draft/${draft.id}`);
  for (const draft of drafts.filter(isSettled)) drop(draft);
});
onStatus(report);
repeat(() => server.status && sendable().length && performance.now() >= dueAt, save);
document.addEventListener("visibilitychange", save); // a phone may never wake this page again
addEventListener("beforeunload", (event) => drafts.length && event.preventDefault());
