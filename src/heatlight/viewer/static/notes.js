// A shot's note, tags and rejection. What is typed is a draft, which the browser stores until the
// server has saved it. A draft names the version that it was made from, so it overwrites no other.
// It is { id, shot, field, value, version }, with `sent` until that is answered, and `theirs` in a conflict.

import { html, key, shotLink } from "./parts.js";
import { amend, post } from "./server.js";
import { newId, remember, remembered, route, state, whenever } from "./state.js";

const PAUSE_MS = 600;
const RETRY_MS = 1500;
const TEXTS = { note: "\n", tags: ", " }; // with what joins two of each
const { notes } = state;

const draftOf = (shot, field) => state.drafts.find((draft) => draft.shot === shot && draft.field === field);
const store = (draft) => remember(`draft/${draft.id}`, draft);
const trouble = () => (state.status ? notes.failure : "It is kept in this browser until heatlight is back.");

function drop(draft) {
  state.drafts = state.drafts.filter((each) => each !== draft);
  remember(`draft/${draft.id}`, null);
}

function change(card, field, value, pauseMs = 0) {
  const shot = card.id;
  if (!draftOf(shot, field)) state.drafts.push({ id: newId(), shot, field, version: card[field].version });
  store(Object.assign(draftOf(shot, field), { value, isInherited: false }));
  notes.dueAt = performance.now() + pauseMs;
}

const sendable = () => state.drafts.filter((draft) => !draft.theirs);
let saving = Promise.resolve();
const save = () => (saving = saving.then(saveAll));

async function saveAll() {
  let failure = "";
  for (const draft of sendable()) {
    await send(draft).catch((error) => {
      if (error.kind !== "silence") delete draft.sent;
      failure = error.message;
      notes.dueAt = performance.now() + RETRY_MS;
    });
  }
  notes.failure = failure;
}

// A change whose answer was lost is sent again first: it may have made the version now on disk.
async function send(draft) {
  const { shot, field, version } = draft;
  const value = (draft.sent ??= draft.value);
  store(draft);
  const { is_saved: isSaved, now } = await post(`shots/${shot}/${field}`, { value, version });
  delete draft.sent;
  amend(`shots/${shot}`, { [field]: now });
  if (!isSaved) return store(Object.assign(draft, { theirs: now }));
  draft.version = now.version;
  // The server tidies tags, but the field stays as it was typed.
  notes.saved[shot] = { ...notes.saved[shot], [field]: { value, version: now.version } };
  if (value === draft.value) drop(draft);
  else store(draft);
}

whenever(() => state.status && sendable().length && performance.now() >= notes.dueAt, save);
document.addEventListener("visibilitychange", save); // a phone may never wake this page again
addEventListener("beforeunload", (event) => state.drafts.length && event.preventDefault());
// The tab in which a draft was typed may still be open, and settle it.
addEventListener("storage", () => {
  for (const draft of state.drafts) if (draft.isInherited && !remembered("draft/")[draft.id]) drop(draft);
});

export function notesPanel(card) {
  const shot = card.id;
  const shown = (field) => {
    const saved = notes.saved[shot]?.[field];
    return (draftOf(shot, field) ?? (saved?.version === card[field].version ? saved : card[field])).value;
  };
  const isRejected = shown("rejected");
  const clash = state.drafts.find((draft) => draft.shot === shot && draft.theirs);
  const isUnsaved = state.drafts.some((draft) => draft.shot === shot);
  const progress = clash ? "Not saved." : isUnsaved ? (trouble() ? `This is not saved yet. ${trouble()}` : "Saving…")
    : notes.saved[shot] && (isRejected ? "Saved. Rejecting deletes nothing." : "Saved.");
  const text = (field) => ({
    id: field,
    value: shown(field),
    onInput: ({ target }) => change(card, field, target.value, PAUSE_MS),
    onChange: () => (notes.dueAt = 0),
  });
  return html`
    <section class="fields" key=${shot}>
      <button aria-pressed=${!isRejected} onClick=${() => change(card, "rejected", false)} ...${key("k")}>Keep</button>
      <button aria-pressed=${isRejected} onClick=${() => change(card, "rejected", true)} ...${key("x")}>Reject</button>
      <label class="wide">Tags<input ...${text("tags")} autocapitalize="none" /></label>
      <label class="wide">Note<textarea ...${text("note")} rows="2" /></label>
      <p id="note-state" class="wide ${clash || (isUnsaved && trouble()) ? "error" : "quiet"}" role="status">${progress}</p>
      ${clash && conflict(card, clash)}
    </section>`;
}

function conflict(card, draft) {
  const { field, value: mine } = draft;
  const { value: theirs, version } = card[field];
  const keep = (value) => {
    Object.assign(draft, { theirs: null, version });
    change(card, field, value);
  };
  return html`
    <div id="conflict" class="wide warning" role="alert">
      <p>Another window has changed the ${field} to:</p>
      <blockquote id="conflict-text">${theirs || "(nothing)"}</blockquote>
      <div class="row">
        <button class="primary" onClick=${() => keep([theirs, mine].filter(Boolean).join(TEXTS[field]))}>Keep both</button>
        <button onClick=${() => keep(mine)}>Mine</button>
        <button onClick=${() => keep(theirs)}>Theirs</button>
      </div>
    </div>`;
}

export function unsavedBanner() {
  const isInSight = (draft) => draft.shot === route().shotId && state.outage?.kind !== "other session";
  const stuck = state.drafts.filter((draft) => (draft.theirs || trouble()) && !isInSight(draft));
  return stuck.length > 0 && html`
    <p id="unsaved">
      Not saved yet, and kept in this browser:
      ${stuck.map(({ shot, field, value }) => [" ", shotLink(shot), field in TEXTS && ` (“${value}”)`])}
    </p>`;
}
