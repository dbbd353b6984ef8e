// One page of the session's shots.

import { byId, element, isTyping, say } from "./dom.js";
import { get, OtherSession, Refusal, repeat } from "./server.js";
import { server } from "./state.js";

const LOOK_AGAIN_MS = 5000;
const RESULT_BADGES = {
  good: ["Albedo", "good"], weak: ["Weak albedo", "weak"], forced: ["Forced albedo", "bad"], damaged: ["Result damaged", "bad"],
};
const container = byId("cards");
const buttons = new Map(); // kept across reloads, with their thumbnails and the focus
let shown = { cards: [], page: 0, pages: 1, matching: 0 };
let selected = null;
let asked = 0;
let isFetchingThumbnails = false;
let loadedAt = { time: 0, revision: null };

export const hooks = { onLoaded() {} };

const filter = () => ({ show: byId("show").value, search: byId("search").value });

async function load(page = shown.page) {
  const turn = ++asked;
  const query = new URLSearchParams({ page, ...filter() });
  shown.page = page;
  loadedAt = { time: performance.now(), revision: server.status?.revision };
  const answer = await get(`shots?${query}`);
  if (turn !== asked) return;
  const isFirst = !buttons.size;
  shown = answer;
  for (const [id, button] of buttons) {
    if (shown.cards.some((card) => card.shot_id === id)) continue;
    URL.revokeObjectURL(button.firstChild.src);
    button.remove();
    buttons.delete(id);
  }
  shown.cards.forEach((card, index) => {
    const button = buttonFor(card);
    if (container.children[index] !== button) container.insertBefore(button, container.children[index] ?? null);
  });
  byId("pager").hidden = shown.pages === 1 && shown.matching > 0;
  byId("newer").hidden = byId("older").hidden = shown.pages === 1;
  byId("newer").disabled = shown.page === 0;
  byId("older").disabled = shown.page === shown.pages - 1;
  say(byId("page-text"), shown.matching ? `${shown.page + 1}/${shown.pages}` : "No shots");
  if (isFirst && !isTyping({ target: document.activeElement })) select(selected);
  hooks.onLoaded(shown.cards[0]?.shot_id);
  fetchThumbnails();
}

export function select(shotId) {
  selected = shotId;
  for (const [id, button] of buttons) button.setAttribute("aria-current", id === shotId);
  buttons.get(shotId)?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// The next "older" or "newer" shot that passes the filter, whether or not this one still does.
export async function neighbour(shotId, step) {
  const found = await get(`shots/${shotId}/neighbour?${new URLSearchParams({ step, ...filter() })}`);
  if (found && found.page !== shown.page) await load(found.page);
  return found?.shot_id;
}

function buttonFor({ shot_id: id, note, tags, rejected, source_name: source, retake, problem, result }) {
  if (!buttons.has(id)) {
    const picture = Object.assign(element("img"), { alt: "" });
    const made = element("button", "card", picture, element("div", "name", id), element("div", "words"), element("span"));
    made.onclick = () => (location.hash = `review/${id}`);
    buttons.set(id, made);
  }
  const button = buttons.get(id);
  if (button.dataset.revision !== loadedAt.revision) delete button.dataset.damaged; // it may be mended
  button.dataset.revision = loadedAt.revision;
  if (problem) button.dataset.damaged = "true";
  button.classList.toggle("rejected", rejected);
  button.setAttribute("aria-current", id === selected);
  say(button.children[2], [tags.text, note.text, source].filter(Boolean).join(", ").slice(0, 80));
  if (rejected) badge(button, "Rejected", "");
  else if (button.dataset.damaged) badge(button, "Damaged", "bad");
  else if (retake) badge(button, "Retake", "bad");
  else badge(button, ...RESULT_BADGES[result] ?? ["", ""]);
  return button;
}

function badge(button, text, tone) {
  button.lastChild.className = `badge ${tone}`;
  say(button.lastChild, text);
}

// One at a time, which leaves the browser's few connections free for the shutter and the status.
async function fetchThumbnails() {
  if (isFetchingThumbnails) return;
  isFetchingThumbnails = true;
  const next = () => shown.cards.find(({ shot_id: id }) => !buttons.get(id).dataset.damaged && !buttons.get(id).firstChild.src);
  for (let card; !byId("review-view").hidden && (card = next()); ) {
    const button = buttons.get(card.shot_id);
    try {
      button.firstChild.src = URL.createObjectURL(await get(`shots/${card.shot_id}/thumbnail`));
    } catch (error) {
      if (!(error instanceof Refusal) || error instanceof OtherSession) break;
      button.dataset.damaged = "true";
      badge(button, "Damaged", "bad");
    }
  }
  isFetchingThumbnails = false;
}

export const turnTo = (page) => load(page).catch((error) => say(byId("page-text"), error.message));
byId("search").oninput = byId("show").onchange = () => turnTo(0);
byId("search").onkeydown = (event) => {
  if (event.key !== "Escape") return;
  event.target.value = "";
  turnTo(0);
};
byId("newer").onclick = () => turnTo(shown.page - 1);
byId("older").onclick = () => turnTo(shown.page + 1);

const isStale = () => server.status.revision !== loadedAt.revision || performance.now() - loadedAt.time > LOOK_AGAIN_MS;
repeat(() => !byId("review-view").hidden && server.status && isStale(), load);
